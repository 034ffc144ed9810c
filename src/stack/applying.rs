//! What goes around an apply: the lock file before it, and pins and tenancies after.

use super::{Planned, Result, Stack, review, stragglers};
use crate::apply::{self, Controls, Report};
use crate::plan::tidy;
use crate::state::{State, Store};

impl Stack {
    /// `store` must hold the state that the plan was made from.
    pub async fn apply(&self, planned: &Planned, store: &mut Store, controls: Controls) -> Result<Report> {
        let Planned { plan, inputs, links, .. } = planned;
        plan.diagnostics.clone().or(())?;
        // First, so that even a killed run leaves the guard against other credentials and lost state.
        self.record_in_lock(planned, &plan.baseline, false)?;
        self.record_origin()?;
        links.inventory().load(&plan.baseline, plan.doomed());
        let began = tokio::time::Instant::now();
        let mut report =
            apply::apply(plan, &inputs.pins, links.all(), links.inventory(), store, controls).await;
        let mut state = store.state().clone();
        if report.is_complete() {
            stragglers::look_again(links, plan, began, &mut state).await;
        }
        let finished = self.finish(planned, store, state, &report);
        report.faults.keep(finished);
        report.faults = tidy(report.faults);
        Ok(report)
    }

    fn finish(&self, planned: &Planned, store: &mut Store, mut state: State, report: &Report) -> Result<()> {
        if state.stack_id.is_none() {
            // Not even the first commit was made, and that has been reported.
            return Ok(());
        }
        let whole = report.is_complete() && !planned.plan.partial && !planned.plan.destroy;
        if whole {
            state.pins.clone_from(&planned.pins);
        }
        if report.is_complete() && !planned.plan.partial {
            review::close(&mut state);
        }
        state.pins.extend(report.pins.clone());
        let in_use = store.state().providers();
        state.tenancies.retain(|provider, _| in_use.contains(provider.as_str()));
        store.commit(store.state().mutations_to(&state))?;
        self.record_in_lock(planned, &state, whole)
    }

    fn record_in_lock(&self, planned: &Planned, state: &State, prune: bool) -> Result<()> {
        if planned.locked {
            return Ok(());
        }
        let mut lock = self.read_lock()?;
        lock.id.clone_from(&state.stack_id);
        lock.tenancies.clone_from(&state.tenancies);
        if prune {
            lock.pins.retain(|name, _| state.pins.contains_key(name));
        }
        for (name, pin) in &state.pins {
            // The file may have been updated since a saved plan was made, and then it wins.
            if lock.pins.get(name).is_none_or(|locked| prune && locked.query != pin.query) {
                lock.pins.insert(name.clone(), pin.clone());
            }
        }
        self.write_lock(&lock)
    }
}
