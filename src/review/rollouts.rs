//! Tells the steps of rollouts: once for all like units, or in full for each batch.

use itertools::Itertools;

use super::labels::{Pools, innermost_key, keys, labels};
use super::sentence::{Sentence, name};
use super::{Detail, grouped_in_order};
use crate::graph::InstanceKey;
use crate::graph::audit::Availability;
use crate::plan::{Change, Plan, Rollout, Unit};

pub(super) struct Told {
    pub title: Sentence,
    /// Some units, and their steps.
    pub parts: Vec<(Sentence, Vec<String>)>,
}

/// None for a plan that is refused, since they will not run.
pub(super) fn all(plan: &Plan, detail: Detail) -> Vec<Told> {
    let pools = Pools::of(plan);
    let tell = |rollout: &Rollout| {
        let Availability { before, least, after } = rollout.in_service;
        let (pool, parts) = match detail {
            Detail::Short => (pool_name(plan, &pools, rollout), short(plan, rollout)),
            Detail::Full => (rollout.name.clone(), full(plan, rollout)),
        };
        let title = format!(
            "Rollout of {}: {before} in service, never fewer than {least}, {after} at the end.",
            name(&pool)
        );
        Told { title: Sentence(title), parts }
    };
    plan.rollouts.iter().filter(|_| !plan.diagnostics.has_errors()).map(tell).collect()
}

pub(super) fn units(rollout: &Rollout) -> impl Iterator<Item = &Unit> + Clone {
    rollout.batches.iter().flatten()
}

pub(super) fn pool_name(plan: &Plan, pools: &Pools, rollout: &Rollout) -> String {
    units(rollout).map(|unit| pools.name(&plan.changes[unit.lead])).unique().join(", ")
}

fn short(plan: &Plan, rollout: &Rollout) -> Vec<(Sentence, Vec<String>)> {
    let steps = |unit: &Unit| Vec::from_iter(unit.steps.iter().map(|step| step.short.clone()).dedup());
    let alike = grouped_in_order(units(rollout).map(|unit| (steps(unit), &plan.changes[unit.lead])));
    let part = |(steps, leads): (_, Vec<&Change>)| {
        let is_named = leads.iter().all(|lead| matches!(innermost_key(lead), InstanceKey::Name(_)));
        let blocks = labels(leads.iter().copied());
        (Sentence(name(&if is_named && blocks.len() == 1 { keys(leads) } else { blocks.join(", ") })), steps)
    };
    alike.into_iter().map(part).collect()
}

fn full(plan: &Plan, rollout: &Rollout) -> Vec<(Sentence, Vec<String>)> {
    let batches = rollout.batches.iter().zip(1..);
    let part = |(unit, number): (&Unit, usize)| {
        let lead = name(&plan.changes[unit.lead].address().to_string());
        (Sentence(format!("Batch {number}: {lead}")), unit.steps.iter().map(ToString::to_string).collect())
    };
    batches.flat_map(|(units, number)| units.iter().map(move |unit| (unit, number))).map(part).collect()
}
