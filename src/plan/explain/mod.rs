//! What a review tells of a plan beyond its values: where each new value comes from, and the known parts of
//! those that are not known. The config is evaluated once more for that, with the planned values as results.

mod errors;
mod sketch;
mod sources;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;

pub use sources::{Reason, Source};

use super::attributes::map_attributes;
use super::walk::{Trace, Tracer, Visit, scalar_text};
use super::{Action, Change, Plan};
use crate::graph::Address;
use crate::lang::{Origin, Path, PathStep, Recipe, Sort, Value};

pub struct Explanation<'a> {
    plan: &'a Plan,
    tracer: Rc<Tracer>,
    /// By the position of the change.
    arguments: HashMap<usize, Arguments>,
    /// The position of the change for each origin of the second evaluation.
    positions: Vec<Option<usize>>,
    /// The positions of the instances that are deleted.
    deleted: HashMap<&'a Address, usize>,
    outputs: BTreeMap<Arc<str>, Value>,
}

/// An instance's arguments, with a term for each unknown.
struct Arguments {
    given: Value,
    config: Value,
}

/// Whether `value` is a result that the apply of the instance at `address` gives.
pub fn is_result_of(address: &str, value: &Value) -> bool {
    value
        .as_symbol()
        .and_then(|symbol| symbol.strip_prefix(address))
        .is_some_and(|rest| rest.starts_with('.'))
}

impl<'a> Explanation<'a> {
    pub fn of(plan: &'a Plan) -> Self {
        let tracer = Rc::new(Tracer::default());
        let found = RefCell::new((HashMap::new(), Vec::new()));
        let planned = plan.changes.iter().enumerate().filter(|(_, change)| change.after.is_some());
        let planned: HashMap<_, _> = planned.map(|(at, change)| (change.address(), at)).collect();
        let replay = |visit: &Visit<'_>| {
            let (arguments, positions) = &mut *found.borrow_mut();
            let position = planned.get(&visit.instance.address).copied();
            positions.push(position);
            let Some(at) = position else {
                return Ok(Value::unknown(visit.instance.resource.schema.block.ty().clone()));
            };
            arguments.insert(at, Arguments { given: visit.given.clone(), config: visit.config.clone() });
            // In a diff, only the first evaluation still has the terms.
            let planned = plan.evaluation.value(Origin(at as u32)).unwrap_or_else(|| Value::NULL.clone());
            Ok(result(&tracer, at, &plan.changes[at], &planned.without_origins(), visit.given))
        };
        let mut outputs = BTreeMap::new();
        if plan.has_changes() && !plan.destroy {
            let evaluation = plan.evaluation.traced_by(tracer.clone());
            let walk = evaluation.walk(&replay);
            walk.everything();
            outputs = walk.outputs();
        }
        let (arguments, positions) = found.into_inner();
        let deleted = plan.changes.iter().zip(0..).filter(|(change, _)| change.action == Action::Delete);
        let deleted = deleted.map(|(change, at)| (change.address(), at)).collect();
        Self { plan, tracer, arguments, positions, deleted, outputs }
    }

    /// Whether the config leaves the attribute out. For one of a nested block, that must hold of all such blocks.
    pub fn is_unset(&self, position: usize, path: &Path) -> bool {
        fn is_unset(given: &Value, steps: &[PathStep]) -> bool {
            match steps {
                _ if given.is_null() || given.is_unknown() => given.is_null(),
                [] => false,
                _ if given.as_items().is_some() => given.children().all(|block| is_unset(block, steps)),
                [PathStep::Index(_), rest @ ..] => is_unset(given, rest),
                [PathStep::Key(name), rest @ ..] => is_unset(given.field(name), rest),
            }
        }
        self.arguments.get(&position).is_some_and(|arguments| is_unset(&arguments.given, &path.0))
    }

    /// Whether the user has written this value, for the attribute or for a part of it.
    pub fn is_written(&self, position: usize, attribute: &str, value: &Value) -> bool {
        let Some((arguments, text)) = self.arguments.get(&position).zip(scalar_text(value)) else {
            return false;
        };
        self.tracer
            .written(&arguments.given.field(attribute).deep_marks())
            .iter()
            .any(|one| one.texts == [&*text])
    }
}

/// What others read of an instance. An attribute that changes says so, and any other passes on where it was
/// written.
fn result(tracer: &Tracer, position: usize, change: &Change, planned: &Value, given: &Value) -> Value {
    let value = map_attributes(&change.schema.block, planned, |attribute, value| {
        let is_new = match change.sides() {
            Some((before, after)) => {
                change.action != Action::Nothing
                    && before.field(attribute.name) != after.field(attribute.name)
            }
            None => !value.is_definite(),
        };
        value.clone().marked(&match is_new {
            true => tracer.marks_for(Trace::Changed(position, attribute.name)),
            false => given.field(attribute.name).marks.clone().without_sensitivity(),
        })
    });
    Recipe::new(Sort::Attribute, &change.address().to_string(), []).fill(&value)
}
