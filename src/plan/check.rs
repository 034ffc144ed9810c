//! What can be said of a config with no state and no cloud.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::planner::plan_for;
use super::secrets::marked_by_schema;
use super::walk::{Evaluation, NoNewInstances, Purpose, Visit, Visitor};
use super::{Config, Inputs, Outcome};
use crate::lang::ast::Expr;
use crate::lang::{Diagnostic, Diagnostics, Value};

/// Gives each instance a value of which only the types are known.
struct Shapes;

impl Visitor for Shapes {
    fn visit(&mut self, visit: &Visit<'_>) -> Result<Value, Diagnostics> {
        let block = &visit.instance.resource.schema.block;
        let unknowns =
            block.attributes.iter().map(|attribute| (attribute.name, Value::unknown(attribute.ty())));
        Ok(marked_by_schema(block, &Value::object(unknowns)))
    }
}

impl Config {
    pub(super) fn evaluation(&self, purpose: Purpose) -> Evaluation {
        Evaluation::new(purpose, &self.root, &self.stack, &self.variables, self.files.clone())
    }

    /// The faults that hold whatever the variables are. It costs one evaluation of each block.
    pub fn check(&self) -> Diagnostics {
        let evaluation = self.evaluation(Purpose::Check);
        let visitor = RefCell::new(Shapes);
        let walk = evaluation.walk(&visitor);
        walk.everything();
        walk.imports();
        walk.provider_settings();
        walk.state_settings();
        evaluation.take_faults()
    }

    /// The faults of a first plan, as far as they show without the cloud or the missing variables.
    pub fn validate(&self) -> Diagnostics {
        let inputs = Inputs {
            config: self.clone(),
            state: Default::default(),
            pins: BTreeMap::new(),
            observations: Default::default(),
            options: Default::default(),
        };
        let mut faults = match plan_for(Purpose::Validate, &inputs) {
            Ok(Outcome::Plan(plan)) => plan.diagnostics,
            Ok(Outcome::Questions(_)) => Diagnostics::default(),
            Err(faults) => faults,
        };
        faults.keep(self.state_settings_for(Purpose::Validate));
        faults
    }

    /// The errors for the root's variables that have no value.
    pub fn missing_variables(&self) -> Diagnostics {
        let unset =
            self.root.variables.iter().filter(|(name, variable)| {
                variable.default.is_none() && !self.variables.0.contains_key(*name)
            });
        Diagnostics(unset.map(|(name, variable)| variable.missing(name, &self.stack)).collect())
    }

    /// The value of each `provider` block, by the configuration's name.
    pub fn provider_settings(&self) -> Result<BTreeMap<String, Value>, Diagnostics> {
        let evaluation = self.evaluation(Purpose::Plan);
        let settings = evaluation.walk(&RefCell::new(NoNewInstances)).provider_settings();
        evaluation.take_faults().or(settings)
    }

    /// The value of the `state` block, if there is one.
    pub fn state_settings(&self) -> Result<Option<Value>, Diagnostics> {
        self.state_settings_for(Purpose::Plan)
    }

    fn state_settings_for(&self, purpose: Purpose) -> Result<Option<Value>, Diagnostics> {
        let evaluation = self.evaluation(purpose);
        let settings = evaluation.walk(&RefCell::new(Shapes)).state_settings();
        evaluation.take_faults().or(settings)
    }

    /// Evaluates an expression in the root module, with `stored` giving the values of resources.
    pub fn evaluate(&self, expr: &Expr, state: &crate::state::State) -> Result<Value, Diagnostics> {
        let evaluation = self.evaluation(Purpose::Plan);
        let result = evaluation.walk(&RefCell::new(Stored(state))).expression(expr);
        let mut faults = evaluation.take_faults();
        faults.keep(result).filter(|_| !faults.has_errors()).ok_or(faults)
    }
}

/// Gives each instance the value that it has in state.
pub(super) struct Stored<'a>(pub &'a crate::state::State);

impl Visitor for Stored<'_> {
    fn visit(&mut self, visit: &Visit<'_>) -> Result<Value, Diagnostics> {
        let instance = visit.instance;
        match self.0.objects.get(&instance.address.clone().into()) {
            Some(record) => Ok(super::value_of(instance.resource.schema, record)),
            None => Shapes.visit(visit),
        }
    }
}

/// Folds the faults that differ only in the instance that met them, and sorts all by place.
pub fn tidy(faults: Diagnostics) -> Diagnostics {
    let mut folded: BTreeMap<_, (Diagnostic, std::collections::BTreeSet<Vec<String>>)> = BTreeMap::new();
    for (position, fault) in faults.0.into_iter().enumerate() {
        let place = fault.span().map(|span| (span.file.name.clone(), span.range().start));
        // Those with no place keep their order.
        let headline = fault.headline.replace(|c: char| c.is_ascii_digit() && !fault.trace.is_empty(), "");
        let key = (place.is_none().then_some(position), place, headline);
        let trace = fault.trace.clone();
        let (first, traces) = folded.entry(key).or_insert_with(|| (fault.clone(), Default::default()));
        // A fault found with real values says more than the same one found while checking.
        if first.values.len() + first.trace.len() < fault.values.len() + fault.trace.len() {
            traces.clear();
            *first = fault;
        }
        traces.insert(trace);
    }
    let summarise = |(mut fault, traces): (Diagnostic, std::collections::BTreeSet<_>)| {
        fault.trace.extend((traces.len() > 1).then(|| format!("and likewise for {} more", traces.len() - 1)));
        fault
    };
    Diagnostics(folded.into_values().map(summarise).collect())
}
