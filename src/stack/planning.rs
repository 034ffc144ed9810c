//! Makes a plan: loads, refreshes, and answers the planner's questions until it has none.

use std::collections::BTreeSet;
use std::path::Path;

use itertools::Itertools;

use super::load::{Loaded, Sources};
use super::pins::{self, Pins};
use super::{Connections, Result, Stack, guards, late_requests, observe};
use crate::lang::Code;
use crate::plan::{self, Inputs, Observations, Options, Outcome, Plan, upgraded};
use crate::providers::catalog;
use crate::state::{StackLock, State, random_id};

#[derive(Default)]
pub struct PlanRequest {
    pub options: Options,
    /// Trust state, and do not read what has become of the stored objects.
    pub no_refresh: bool,
    /// The lock file must have every pin, and is never written.
    pub locked: bool,
}

/// A plan, with all that saving or applying it takes. Errors in its `diagnostics` forbid both.
pub struct Planned {
    pub plan: Box<Plan>,
    pub(super) inputs: Inputs,
    pub(super) sources: Sources,
    pub(super) connections: Connections,
    /// The pins that the plan uses, of data sources and modules.
    pub(super) pins: Pins,
    pub(super) locked: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum PlanMode<'a> {
    /// Only the answers to look-ups matter, so state need not be there or be current.
    PinsOnly,
    Full,
    /// In full, and with the cluster of this id restored from this file.
    Restoring(&'a str, &'a Path),
}

impl Stack {
    /// Changes nothing but the lock file, to which it adds the stack's id and missing pins.
    pub async fn plan(&self, state: State, request: &PlanRequest) -> Result<Planned> {
        self.plan_in_mode(state, request, PlanMode::Full).await
    }

    pub(super) async fn plan_in_mode(
        &self,
        state: State,
        request: &PlanRequest,
        mode: PlanMode<'_>,
    ) -> Result<Planned> {
        let mut lock = self.read_lock()?;
        // Without an id in the lock file, no checkout could show later that the new shared state is its own.
        let has_id = lock.id.is_some() || state.stack_id.is_some();
        if request.locked && !has_id && self.backends.outside().is_some() {
            let detail = format!("It has no id for the stack \"{}\".", self.name());
            return Err(pins::outdated_lock(detail).into());
        }
        let pins = pins::effective(&lock, &state);
        let mut planned =
            self.plan_unchecked(upgraded(state, catalog())?, &mut lock, pins, request, mode).await?;
        planned.check().await;
        // An object that the checks found in the way may be the stack's own, made by a killed run's request
        // after the search for it.
        if planned.plan.diagnostics.has_errors() && late_requests::has_arrived(&planned).await {
            planned.replan(planned.inputs.state.clone()).await?;
        }
        if request.locked {
            pins::require_locked(&lock, &planned.pins)?;
        } else if !request.options.destroy {
            lock.pins.extend(planned.pins.clone());
            self.write_lock(&lock)?;
        }
        Ok(planned)
    }

    /// Plans without the providers' checks, and writes no lock file. Gives `lock` an id if it has none.
    pub(super) async fn plan_unchecked(
        &self,
        state: State,
        lock: &mut StackLock,
        pins: Pins,
        request: &PlanRequest,
        mode: PlanMode<'_>,
    ) -> Result<Planned> {
        let loaded = self.load(self.sources(), &pins)?;
        if request.options.destroy { self.check_declarations(&loaded) } else { self.check(&loaded) }?;
        let Loaded { config, sources, module_pins, .. } = loaded;
        let stack_id = guards::stack_id(self.name(), &state, lock)?.unwrap_or_else(random_id);
        self.refuse_copy(&state)?;
        let unowned_state_error = self.unowned_state_error(&state, lock);
        let mut connections = self.connections(&config, &state, lock, &stack_id).await?;
        let state = config.with_logins(state);
        connections.inventory().load(&state, []);
        if let PlanMode::Restoring(cluster_id, snapshot) = mode {
            connections.inventory().restore(cluster_id, snapshot);
        }
        connections.open(state.providers()).await?;
        let observations = match mode {
            PlanMode::PinsOnly => Observations::default(),
            _ => observe::stored(&connections, &state, !request.no_refresh).await?,
        };
        let mut inputs = Inputs { config, state, pins, observations, options: request.options.clone() };
        let mut plan = plan_with_answers(&mut inputs, &mut connections).await?;
        // A config that matches a state exactly is a checkout of its deployment, even with no lock file.
        let is_exact = mode != PlanMode::PinsOnly && !plan.partial && !plan.has_changes();
        if let Some(error) = unowned_state_error.filter(|_| !is_exact) {
            return Err(error.into());
        }
        if mode != PlanMode::PinsOnly {
            plan = with_leftovers(plan, &mut inputs, &mut connections).await?;
            // A destroy or `--target` may not have met the providers whose objects would show lost state.
            let locked = lock.tenancies.keys().filter(|_| lock.id != inputs.state.stack_id);
            connections.open(locked.map(String::as_str)).await?;
            if let Some(error) = guards::missing_state(self.name(), &inputs.state, lock, &connections).await?
            {
                if !guards::only_adopts(&plan, &connections) {
                    return Err(error.into());
                }
                let hint = "The plan imports, and creates nothing in the cloud, so it may go on.";
                self.warn(error.into_warning().hint(hint));
            }
        }
        lock.id = Some(stack_id.clone());
        let pins = complete_baseline(&mut plan, &inputs, stack_id, module_pins);
        Ok(Planned { plan, inputs, sources, connections, pins, locked: request.locked })
    }
}

impl Planned {
    /// Adds what providers find wrong with the plan.
    async fn check(&mut self) {
        self.connections.inventory().load(&self.plan.baseline, self.plan.deleted_keys());
        let findings = observe::check(&self.connections, &self.plan).await;
        let Plan { diagnostics, facts, .. } = &mut *self.plan;
        diagnostics.append(findings);
        *facts = diagnostics
            .0
            .extract_if(.., |one| one.code == Code::Fact)
            .map(|one| one.headline)
            .sorted()
            .collect();
        // How a refused plan would run is beside the point.
        if diagnostics.has_errors() {
            diagnostics.0.retain(|one| !matches!(one.code, Code::Order | Code::Blocker));
        }
        *diagnostics = self.inputs.config.tidy(std::mem::take(diagnostics));
    }

    /// Plans again from `state` and a new look at the cloud, with the same config, pins and options.
    pub(super) async fn replan(&mut self, state: State) -> Result<()> {
        let Self { inputs, connections, .. } = self;
        inputs.state = inputs.config.with_logins(state);
        inputs.pins.extend(self.pins.clone());
        connections.inventory().load(&inputs.state, []);
        connections.open(inputs.state.providers()).await?;
        inputs.observations = observe::stored(connections, &inputs.state, true).await?;
        let plan = plan_with_answers(inputs, connections).await?;
        let mut plan = with_leftovers(plan, inputs, connections).await?;
        let stack_id = connections.environment.stack_id.clone();
        self.pins = complete_baseline(&mut plan, inputs, stack_id, std::mem::take(&mut self.pins));
        self.plan = plan;
        self.check().await;
        Ok(())
    }
}

/// The plan that also deletes what the clusters that `plan` deletes would leave behind.
async fn with_leftovers(
    plan: Box<Plan>,
    inputs: &mut Inputs,
    connections: &mut Connections,
) -> Result<Box<Plan>> {
    inputs.observations.sweeps = observe::leftovers::sweeps(connections, inputs, &plan).await?;
    if inputs.observations.sweeps.is_empty() {
        return Ok(plan);
    }
    plan_with_answers(inputs, connections).await
}

/// Calls the planner, and answers its questions from the providers until it has none.
pub(super) async fn plan_with_answers(
    inputs: &mut Inputs,
    connections: &mut Connections,
) -> Result<Box<Plan>> {
    loop {
        inputs.observations.tenancies = connections.tenancies();
        match plan::plan(inputs).map_err(|errors| inputs.config.tidy(errors))? {
            Outcome::Questions(questions) => {
                connections.open(questions.iter().map(|question| question.provider.as_str())).await?;
                observe::answer(connections, &questions, &inputs.state, &mut inputs.observations).await?;
            }
            Outcome::Plan(plan) => {
                connections.open(plan.changes.iter().map(|change| change.provider.as_str())).await?;
                // Claims depend on tenancies, so the plan is made again if a login has added one.
                if connections.tenancies() == inputs.observations.tenancies {
                    return Ok(plan);
                }
            }
        }
    }
}

/// Adds what must be in state before the first operation. Returns all the pins in use.
pub(super) fn complete_baseline(plan: &mut Plan, inputs: &Inputs, stack_id: String, mut pins: Pins) -> Pins {
    pins.extend(plan.pins.clone());
    let managed = plan.changes.iter().filter(|change| change.address().mode == crate::graph::Mode::Managed);
    let providers: BTreeSet<_> = managed.map(|change| &change.provider).collect();
    let tenancies = inputs.observations.tenancies.iter().filter(|(name, _)| providers.contains(name));
    plan.baseline.tenancies.extend(tenancies.map(|(name, tenancy)| (name.clone(), tenancy.clone())));
    plan.baseline.stack_id = Some(stack_id);
    late_requests::keep_intents(&mut plan.baseline, inputs);
    for (name, pin) in &pins {
        // A moved pin is recorded last, so that the plan after a failure can still name it as a cause.
        plan.baseline.pins.entry(name.clone()).or_insert_with(|| pin.clone());
    }
    pins
}
