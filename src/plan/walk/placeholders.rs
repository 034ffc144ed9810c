//! Placeholders for an offline plan: one instance that stands for all those of a block whose keys are
//! unknown, and a stub for a git module that has not been fetched.

use std::sync::Arc;

use itertools::Itertools;

use super::repetition::Repeated;
use crate::config::{Module, Repetition};
use crate::graph::{Mode, ModulePath};
use crate::lang::{Recipe, Sort, Type, Value};

/// The folder of the modules that stand for git modules which are not fetched. Each has one output,
/// which holds its source and its inputs.
pub const STUBS: &str = "<unfetched>";
const OWN_KEYS: [&str; 2] = ["‹count.index›", "‹each.key›"];

pub(super) fn is_stub(module: &Module) -> bool {
    module.folder.starts_with(STUBS)
}

/// One term for all that the real module would give.
pub(super) fn outputs_of_stub(path: &ModulePath, inputs: &Value) -> Value {
    term_of(&path.to_string(), Type::Any, inputs).marked(&inputs.deep_marks().without_sensitivity())
}

/// A term that is made of `source`, unless that waits for an apply.
fn term_of(text: &str, ty: Type, source: &Value) -> Value {
    if source.is_definite() {
        Recipe::new(Sort::Expression, text, [source]).term(ty)
    } else {
        Value::unknown(ty)
    }
}

/// The key for a string that may be a term, or for all the keys that a term gives.
pub(super) fn key_for(value: &Value) -> Arc<str> {
    if let Some(text) = value.as_str() {
        return text.into();
    }
    let spelling = value.spelt();
    let is_name = spelling.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
    // A spelling leaves things out, so a part of the digest tells those apart that are spelt alike.
    let term = term_of("", Type::Any, value);
    match term.as_term().filter(|_| !is_name && !value.holds_sensitive()) {
        Some(symbol) => format!("‹{spelling}› {}", &symbol[symbol.len() - 4..]).into(),
        None => format!("‹{spelling}›").into(),
    }
}

/// The keys of a set of which some elements are terms.
pub(super) fn keys_of_set(set: &Value) -> Option<Vec<Arc<str>>> {
    let is_listed = set.is_set() && set.is_definite() && !set.marks.sensitive;
    Some(set.as_items().filter(|_| is_listed)?.iter().map(key_for).sorted().dedup().collect())
}

/// `count.index`, `each.key` or `each.value`, where `keys` is not wholly known.
pub(super) fn element(block: Repeated<'_>, keys: &Value, key: &str, wants_value: bool) -> Value {
    let listed = keys.children().filter(|_| keys.is_definite()).find(|element| &*key_for(element) == key);
    match (listed, block.repetition()) {
        (Some(element), _) => element.clone(),
        (_, Repetition::Count(_)) => term_of("count.index", Type::Number, keys),
        _ if wants_value => term_of("each.value", Type::Any, keys).marked(&keys.marks),
        _ => term_of("each.key", Type::String, keys),
    }
}

/// A term for all the instances of a block, from the value of the one which stands for them.
pub(super) fn whole(module: &ModulePath, block: Repeated<'_>, keys: Value, value: &Value) -> Value {
    let (name, essence) = match block {
        // An update in place leaves resources the same ones.
        Repeated::Resource(resource) if resource.mode == Mode::Managed => {
            (resource.id.to_string(), value.field("id"))
        }
        Repeated::Resource(resource) => (resource.id.to_string(), value),
        Repeated::Call(call) => (format!("module.{}", call.name), value),
    };
    term_of(&module.qualify(name), Type::Any, &Value::tuple([keys, essence.clone()]))
}

/// The value of the instance at `index`, derived from that of the placeholder. The placeholder itself stands
/// for index 0, and for the key of another placeholder.
pub(super) fn at_index(value: Value, index: &Value) -> Value {
    if index.as_i64() == Some(0) || index.term_text().is_some_and(|text| OWN_KEYS.contains(&text)) {
        return value;
    }
    value.map_unknowns(&mut |unknown| {
        let text = format!("{} at {}", unknown.spelt(), index.spelt());
        term_of(&text, unknown.ty(), &Value::tuple([unknown.clone(), index.clone()]))
    })
}
