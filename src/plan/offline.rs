//! Plans from files alone, for `kplan diff` and `kplan graph`.
//!
//! The older config is taken to have been applied. Whatever only a cloud could tell becomes a term: an
//! unknown that records how it is computed. The planner then runs on the newer config, with that result as
//! its state.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

pub use super::walk::STUBS;
use super::walk::{Purpose, no_new_instances};
use super::{Config, OutputChange, Plan, tidy};
use crate::config::Supplied;
use crate::lang::{Diagnostics, Marks, Recipe, Severity, Sort, Type, Value};
use crate::providers::{Attributes, Object, Schema, Secrets};
use crate::state::{Output, Pin, Record, State};

/// The private note of a record in which some strings stand for terms. It is a digest of its config.
const HOLDS_TERMS: &str = "kplan:terms";
/// Starts such a string.
const STORED_TERM: char = '\0';

/// One side of a diff: a config with its pins.
pub struct Side {
    pub config: Config,
    pub pins: BTreeMap<String, Pin>,
}

/// The objects and pins that a side would have once it is applied.
pub struct Applied(Box<Plan>, BTreeMap<String, Pin>);

impl Side {
    /// Makes a term of each variable that has no value, and returns their names.
    pub fn assume_variables(&mut self) -> Vec<Arc<str>> {
        let unset: Vec<_> = self.config.unset_variables().map(|(name, _)| name.clone()).collect();
        for name in &unset {
            let value = Recipe::new(Sort::Expression, &format!("var.{name}"), []).term(Type::Any);
            self.config.variables.0.insert(name.clone(), Supplied::new(value, "no one"));
        }
        unset
    }

    /// The values of its `provider` and `state` blocks, which no change shows.
    pub fn settings(&self) -> BTreeMap<String, Value> {
        let evaluation = self.config.evaluation(Purpose::AsApplied);
        let walk = evaluation.walk(&no_new_instances);
        let providers =
            walk.provider_settings().into_iter().map(|(name, value)| (format!("provider {name}"), value));
        providers.chain(walk.state_settings().map(|value| ("state".to_owned(), value))).collect()
    }

    /// The values of its sensitive variables.
    pub fn secrets(&self) -> Secrets {
        let Config { root, variables, .. } = &self.config;
        let sensitive =
            variables.0.iter().filter(|(name, _)| root.variables.get(*name).is_some_and(|one| one.sensitive));
        Secrets::of(
            &sensitive.map(|(_, given)| given.value.clone().marked(&Marks::SENSITIVE)).collect::<Vec<_>>(),
        )
    }

    pub fn as_applied(&self) -> Result<Applied, Diagnostics> {
        let state = State { pins: self.pins.clone(), ..State::default() };
        Ok(Applied(self.plan(Purpose::AsApplied, state)?, self.pins.clone()))
    }

    /// What applying this side after `earlier` would change. Terms are replaced by their text.
    pub fn changes_since(&self, earlier: &Applied) -> Result<Box<Plan>, Diagnostics> {
        let mut plan = self.plan(Purpose::Diff, earlier.state())?;
        plan.outputs.iter_mut().for_each(|output| {
            output.before = output.before.take().map(|old| with_terms_restored(&old, &Type::Any))
        });
        plan.outputs.retain(OutputChange::differs);
        // Consent may yet be given on the command line of the apply.
        plan.diagnostics.0.iter_mut().for_each(|refusal| refusal.severity = Severity::Warning);
        plan.diagnostics = tidy(std::mem::take(&mut plan.diagnostics));
        Ok(with_terms_as_text(plan))
    }

    fn plan(&self, purpose: Purpose, state: State) -> Result<Box<Plan>, Diagnostics> {
        self.config
            .plan_without_cloud(purpose, state, self.pins.clone())
            .map_err(|errors| self.config.tidy(errors))
    }
}

impl Applied {
    /// A plan that has every instance, and changes none.
    pub fn into_plan(self) -> Box<Plan> {
        let mut plan = with_terms_as_text(self.0);
        plan.outputs.clear();
        plan
    }

    fn state(&self) -> State {
        let outputs = self.0.outputs.iter().filter_map(|output| {
            let value = output.after.as_ref()?;
            let stored = Output { value: stored(value), sensitive: value.holds_sensitive() };
            Some((output.name.to_string(), stored))
        });
        State {
            objects: self.0.baseline.objects.clone(),
            outputs: outputs.collect(),
            pins: self.1.clone(),
            ..State::default()
        }
    }
}

/// The stored object of an instance that exists just as `config` describes it.
pub(super) fn object_of(schema: &Schema, value: &Value, config: &Value) -> Object {
    let mut private = schema.private_once_made.map(|notes| notes()).unwrap_or_default();
    private.insert(HOLDS_TERMS.to_owned(), digest(config));
    Object { attributes: stored_entries(value), private }
}

pub(super) fn is_made_from(record: &Record, config: &Value) -> bool {
    config.is_definite() && record.object.private.get(HOLDS_TERMS) == Some(&digest(config))
}

fn digest(config: &Value) -> serde_json::Value {
    stored(&Recipe::new(Sort::Expression, "", [config]).term(Type::Any))
}

/// Sets keep their order, since nothing sorts those of an output again.
fn stored(value: &Value) -> serde_json::Value {
    match value.as_items() {
        Some(items) => items.iter().map(stored).collect(),
        None if value.as_entries().is_some() => stored_entries(value).into(),
        None => {
            value.as_term().map_or_else(|| value.to_stored(), |term| format!("{STORED_TERM}{term}").into())
        }
    }
}

fn stored_entries(value: &Value) -> Attributes {
    value.entries().iter().map(|(key, value)| (key.to_string(), stored(value))).collect()
}

/// A record's attributes, with the terms that it may hold.
pub(super) fn attributes_of(schema: &Schema, record: &Record) -> Value {
    let value = schema.value_of(&record.object.attributes);
    let holds_terms = record.object.private.contains_key(HOLDS_TERMS);
    if holds_terms { with_terms_restored(&value, schema.block.ty()) } else { value }
}

fn with_terms_restored(value: &Value, ty: &Type) -> Value {
    if let Some(symbol) = value.as_str().and_then(|text| text.strip_prefix(STORED_TERM)) {
        return Value::symbol(ty.clone(), symbol).marked(&value.marks);
    }
    value.map_children(|at, child| with_terms_restored(child, ty.child(at.key())))
}

/// Replaces each term by its text, so that only what an apply will tell is left unknown. Different terms
/// with the same text are numbered.
fn with_terms_as_text(mut plan: Box<Plan>) -> Box<Plan> {
    let mut variants: HashMap<String, HashMap<String, usize>> = HashMap::new();
    let mut spell = |unknown: &Value| {
        let Some((symbol, text)) = unknown.as_term().zip(unknown.term_text()) else { return unknown.clone() };
        let known = variants.entry(text.to_owned()).or_default();
        let next = known.len() + 1;
        match *known.entry(symbol.to_owned()).or_insert(next) {
            1 => text.into(),
            number => format!("{text} ‹variant {number}›").into(),
        }
    };
    let Plan { changes, outputs, baseline, .. } = &mut *plan;
    let changes_of = changes.iter_mut().map(|change| (&mut change.before, &mut change.after));
    let (befores, afters): (Vec<_>, Vec<_>) =
        changes_of.chain(outputs.iter_mut().map(|output| (&mut output.before, &mut output.after))).unzip();
    for value in befores.into_iter().chain(afters).flatten() {
        *value = value.map_unknowns(&mut spell);
    }
    for change in changes.iter() {
        if let Some((record, before)) = baseline.objects.get_mut(&change.key).zip(change.before.as_ref()) {
            Arc::make_mut(record).object = Object { attributes: before.to_stored_map(), ..Object::default() };
        }
    }
    for output in baseline.outputs.values_mut() {
        output.value =
            with_terms_restored(&output.to_value(), &Type::Any).map_unknowns(&mut spell).to_stored();
    }
    plan
}
