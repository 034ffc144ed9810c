//! Evaluates a config with no cloud: to check and validate it, to read its `provider` and `state` blocks,
//! and for `kplan eval`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Config;
use super::attributes::marked_by_schema;
use super::walk::{Purpose, Visit, no_new_instances};
use crate::config::Variable;
use crate::lang::ast::Expr;
use crate::lang::{Diagnostic, Diagnostics, Value};
use crate::state::State;

/// Gives each instance a value of which only the types are known.
pub(super) fn unknown_value(visit: &Visit<'_>) -> Result<Value, Diagnostics> {
    let block = &visit.instance.resource.schema.block;
    let unknowns = block.attributes.iter().map(|attribute| (attribute.name, Value::unknown(attribute.ty())));
    Ok(marked_by_schema(block, &Value::object(unknowns)))
}

impl Config {
    /// The errors that hold whatever the variables are. It costs one evaluation of each block.
    pub fn check(&self) -> Diagnostics {
        let evaluation = self.evaluation(Purpose::Check);
        let walk = evaluation.walk(&unknown_value);
        walk.everything();
        walk.postconditions();
        walk.checks();
        walk.imports();
        walk.provider_settings();
        walk.state_settings();
        evaluation.take_errors()
    }

    /// The errors of a first plan, as far as they show without the cloud or the missing variables.
    pub fn validate(&self) -> Diagnostics {
        let planned = self.plan_without_cloud(Purpose::Validate, State::default(), BTreeMap::new());
        let mut errors = planned.map_or_else(|errors| errors, |plan| plan.diagnostics);
        errors.keep(self.state_settings_for(Purpose::Validate));
        errors
    }

    /// The errors for the root's variables that have no value.
    pub fn missing_variables(&self) -> Diagnostics {
        Diagnostics(
            self.unset_variables().map(|(name, variable)| variable.missing(name, &self.stack)).collect(),
        )
    }

    pub(super) fn unset_variables(&self) -> impl Iterator<Item = (&Arc<str>, &Variable)> {
        let all = self.root.variables.iter();
        all.filter(|(name, variable)| variable.default.is_none() && !self.variables.0.contains_key(*name))
    }

    /// The value of each `provider` block, by the configuration's name.
    pub fn provider_settings(&self) -> Result<BTreeMap<String, Value>, Diagnostics> {
        let evaluation = self.evaluation(Purpose::Plan);
        let settings = evaluation.walk(&no_new_instances).provider_settings();
        evaluation.take_errors().or(settings)
    }

    /// The value of the `state` block, if there is one.
    pub fn state_settings(&self) -> Result<Option<Value>, Diagnostics> {
        self.state_settings_for(Purpose::Plan)
    }

    fn state_settings_for(&self, purpose: Purpose) -> Result<Option<Value>, Diagnostics> {
        let evaluation = self.evaluation(purpose);
        let settings = evaluation.walk(&unknown_value).state_settings();
        evaluation.take_errors().or(settings)
    }

    /// Evaluates an expression in the root module, with the values that resources have in `state`.
    pub fn evaluate(&self, expr: &Expr, state: &State) -> Result<Value, Diagnostics> {
        let evaluation = self.evaluation(Purpose::Plan);
        let result = evaluation.walk(&|visit| stored_value(state, visit)).expression(expr);
        let mut errors = evaluation.take_errors();
        errors.keep(result).filter(|_| !errors.has_errors()).ok_or(errors)
    }
}

/// Gives each instance the value that it has in state.
pub(super) fn stored_value(state: &State, visit: &Visit<'_>) -> Result<Value, Diagnostics> {
    match state.objects.get(&visit.instance.address.clone().into()) {
        Some(record) => Ok(super::value_of(visit.instance.resource.schema, record)),
        None => unknown_value(visit),
    }
}

/// Merges the diagnostics that differ only in the instance that met them, and sorts all by source location.
pub fn tidy(errors: Diagnostics) -> Diagnostics {
    let mut folded: BTreeMap<_, (Diagnostic, BTreeSet<Vec<String>>)> = BTreeMap::new();
    for (position, error) in errors.0.into_iter().enumerate() {
        let location = error.span().map(|span| (span.file.name.clone(), span.range().start));
        // Those with no location keep their order.
        let headline = error.headline.replace(|c: char| c.is_ascii_digit() && !error.trace.is_empty(), "");
        let key = (location.is_none().then_some(position), location, headline);
        let trace = error.trace.clone();
        let (first, traces) = folded.entry(key).or_insert_with(|| (error.clone(), Default::default()));
        // An error found with real values says more than the same one found while checking.
        if first.values.len() + first.trace.len() < error.values.len() + error.trace.len() {
            traces.clear();
            *first = error;
        }
        traces.insert(trace);
    }
    let summarise = |(mut error, traces): (Diagnostic, BTreeSet<_>)| {
        error.trace.extend((traces.len() > 1).then(|| format!("and likewise for {} more", traces.len() - 1)));
        error
    };
    Diagnostics(folded.into_values().map(summarise).collect())
}
