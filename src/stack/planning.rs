//! Makes a plan: loads, refreshes, and answers the planner's questions until it has none.

use super::load::{Loaded, Sources};
use super::pins::{self, Pins};
use super::{Links, Result, Stack, guards, observe, stragglers};
use crate::plan::{self, Inputs, Observations, Options, Outcome, Plan, tidy, upgraded};
use crate::providers::catalog;
use crate::state::{StackLock, State, random_id};

pub struct PlanRequest {
    pub options: Options,
    /// Whether to read what has become of the stored objects.
    pub refresh: bool,
    /// The lock file must have every pin, and is never written.
    pub locked: bool,
}

/// A plan, with all that saving or applying it takes. Errors in its `diagnostics` forbid both.
pub struct Planned {
    pub plan: Box<Plan>,
    pub(super) inputs: Inputs,
    pub(super) sources: Sources,
    pub(super) links: Links,
    /// Those that it uses, of data sources and modules.
    pub(super) pins: Pins,
    pub(super) locked: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Depth<'a> {
    /// Only the answers to look-ups matter, so state need not be there or be current.
    PinsOnly,
    Full,
    /// In full, and with the cluster of this id restored from this file.
    Restoring(&'a str, &'a std::path::Path),
}

impl Stack {
    /// Changes nothing but the lock file, to which it adds the stack's id and missing pins.
    pub async fn plan(&self, state: State, request: &PlanRequest) -> Result<Planned> {
        self.plan_at(state, request, Depth::Full).await
    }

    pub(super) async fn plan_at(
        &self,
        state: State,
        request: &PlanRequest,
        depth: Depth<'_>,
    ) -> Result<Planned> {
        let mut lock = self.read_lock()?;
        // Nobody could show later that the state which it starts is theirs.
        if request.locked && lock.id.is_none() && state.stack_id.is_none() && self.sharing.outside().is_some()
        {
            return Err(
                pins::outdated_lock(format!("It has no id for the stack \"{}\".", self.name())).into()
            );
        }
        let held = pins::in_force(&lock, &state);
        let mut planned = self.draft(upgraded(state, catalog())?, &mut lock, held, request, depth).await?;
        planned.check().await;
        // What the checks have found in the way may be the stack's own, made since the search for it.
        if planned.plan.diagnostics.has_errors() && stragglers::has_arrived(&planned).await {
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

    /// Gives `lock` an id if it has none.
    pub(super) async fn draft(
        &self,
        state: State,
        lock: &mut StackLock,
        held: Pins,
        request: &PlanRequest,
        depth: Depth<'_>,
    ) -> Result<Planned> {
        let loaded = self.load(self.sources(), &held)?;
        if request.options.destroy { self.check_declarations(&loaded) } else { self.check(&loaded) }?;
        let Loaded { config, sources, module_pins, .. } = loaded;
        let stack_id = guards::stack_id(self.name(), &state, lock)?.unwrap_or_else(random_id);
        self.refuse_copy(&state)?;
        let unclaimed = self.unclaimed(&state, lock);
        let mut links = self.links(&config, &state, lock, &stack_id).await?;
        let state = config.with_logins(state);
        links.inventory().load(&state, []);
        if let Depth::Restoring(cluster_id, snapshot) = depth {
            links.inventory().restore(cluster_id, snapshot);
        }
        links.open(state.providers()).await?;
        let mut observations = Observations::default();
        if depth != Depth::PinsOnly {
            let refresh = async {
                if request.refresh { observe::refresh(&links, &state).await } else { Ok(Default::default()) }
            };
            (observations.refreshed, observations.recovered) =
                tokio::try_join!(refresh, observe::recover(&links, &state))?;
        }
        let mut inputs = Inputs { config, state, pins: held, observations, options: request.options.clone() };
        let mut plan = converse(&mut inputs, &mut links).await.map_err(tidy)?;
        // A config that describes all of a state exactly is a checkout of it, with or without its lock file.
        let is_exact = depth != Depth::PinsOnly && !plan.partial && !plan.has_changes();
        if let Some(fault) = unclaimed.filter(|_| !is_exact) {
            return Err(fault.into());
        }
        if depth != Depth::PinsOnly {
            plan = with_leftovers(plan, &mut inputs, &mut links).await?;
            // A destroy or `--target` may not have met the providers whose objects would show lost state.
            links
                .open(lock.tenancies.keys().map(String::as_str).filter(|_| lock.id != inputs.state.stack_id))
                .await?;
            match guards::missing_state(self.name(), &inputs.state, lock, &links).await? {
                Some(fault) if !guards::only_adopts(&plan, &links) => return Err(fault.into()),
                Some(fault) => self.warn(
                    fault
                        .into_warning()
                        .hint("The plan imports, and creates nothing in the cloud, so it may go on."),
                ),
                None => {}
            }
        }
        lock.id = Some(stack_id.clone());
        let pins = settle_baseline(&mut plan, &inputs, stack_id, module_pins);
        Ok(Planned { plan, inputs, sources, links, pins, locked: request.locked })
    }
}

impl Planned {
    /// Adds what providers find wrong with the plan.
    async fn check(&mut self) {
        self.links.inventory().load(&self.plan.baseline, self.plan.doomed());
        let findings = observe::check(&self.links, &self.plan).await;
        self.plan.diagnostics.append(findings);
        self.plan.diagnostics = tidy(std::mem::take(&mut self.plan.diagnostics));
    }

    /// Plans again from `state` and a new look at the cloud, with the same config, pins and options.
    pub(super) async fn replan(&mut self, state: State) -> Result<()> {
        let Self { inputs, links, .. } = self;
        inputs.state = inputs.config.with_logins(state);
        inputs.pins.extend(self.pins.clone());
        links.inventory().load(&inputs.state, []);
        links.open(inputs.state.providers()).await?;
        let (refreshed, recovered) =
            tokio::try_join!(observe::refresh(links, &inputs.state), observe::recover(links, &inputs.state))?;
        inputs.observations = Observations { refreshed, recovered, ..Observations::default() };
        let plan = converse(inputs, links).await.map_err(tidy)?;
        let mut plan = with_leftovers(plan, inputs, links).await?;
        let stack_id = links.environment().stack_id.clone();
        self.pins = settle_baseline(&mut plan, inputs, stack_id, std::mem::take(&mut self.pins));
        self.plan = plan;
        self.check().await;
        Ok(())
    }
}

/// The plan that also deletes what the clusters that `plan` deletes would leave behind.
async fn with_leftovers(plan: Box<Plan>, inputs: &mut Inputs, links: &mut Links) -> Result<Box<Plan>> {
    inputs.observations.sweeps = observe::leftovers::sweeps(links, inputs, &plan).await?;
    if inputs.observations.sweeps.is_empty() { Ok(plan) } else { converse(inputs, links).await.map_err(tidy) }
}

async fn converse(inputs: &mut Inputs, links: &mut Links) -> Result<Box<Plan>> {
    loop {
        inputs.observations.tenancies = links.tenancies();
        match plan::plan(inputs)? {
            Outcome::Questions(questions) => {
                links.open(questions.iter().map(|question| question.provider.as_str())).await?;
                observe::answer(links, &questions, &inputs.state, &mut inputs.observations).await?;
            }
            Outcome::Plan(plan) => {
                links.open(plan.changes.iter().map(|change| change.provider.as_str())).await?;
                // Where objects are made bears on what they claim.
                if links.tenancies() == inputs.observations.tenancies {
                    return Ok(plan);
                }
            }
        }
    }
}

/// Adds what must be in state before the first operation. Returns all the pins in use.
pub(super) fn settle_baseline(plan: &mut Plan, inputs: &Inputs, stack_id: String, mut pins: Pins) -> Pins {
    pins.extend(plan.pins.clone());
    let managed = plan.changes.iter().filter(|change| change.address().mode == crate::graph::Mode::Managed);
    let providers: std::collections::BTreeSet<_> = managed.map(|change| &change.provider).collect();
    let tenancies = inputs.observations.tenancies.iter().filter(|(name, _)| providers.contains(name));
    plan.baseline.tenancies.extend(tenancies.map(|(name, tenancy)| (name.clone(), tenancy.clone())));
    plan.baseline.stack_id = Some(stack_id);
    stragglers::keep_watching(&mut plan.baseline, inputs);
    for (name, pin) in &pins {
        // A moved pin is recorded last, so that the plan after a failure can still name it as a cause.
        plan.baseline.pins.entry(name.clone()).or_insert_with(|| pin.clone());
    }
    pins
}
