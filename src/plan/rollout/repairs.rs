//! Plans the repair of nodes that are down. Repairs come before any rollout, which then counts on those nodes.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;

use super::pools::{self, Pool, disrupts_in_place};
use crate::graph::rollout::{Strategy, Unit};
use crate::graph::{Address, Item, Link, Phase, Strength};
use crate::plan::{Action, Cause, Change, Plan};
use crate::providers::NodeKind;
use crate::providers::rollout::{HOST_CLAIM, Repair, is_down, is_needed, repair_of, set_down};

/// Gives its repair to each node that has one, of the changes for which `is_planned` holds.
pub fn assign(plan: &mut Plan, is_planned: impl Fn(usize) -> bool) {
    let machines = plan.changes.iter().enumerate().filter(|(_, change)| change.schema.is_machine());
    let machines = machines.map(|(at, change)| (change.address().clone(), at)).into_group_map();
    for node in 0..plan.changes.len() {
        if !plan.changes[node].schema.is_node() {
            continue;
        }
        let machine = machine_under(plan, &machines, node).map(|machine| &plan.changes[machine]);
        let is_off = machine.is_some_and(|machine| is_off(machine, &machine.before));
        let repair = choose(plan, &plan.changes[node], machine).filter(|_| is_planned(node));
        let change = &mut plan.changes[node];
        // The cluster takes most of a minute to miss a node.
        if let Some(record) = plan.baseline.objects.get_mut(&change.key).filter(|_| is_off) {
            set_down(&mut Arc::make_mut(record).object, true);
        }
        if let Some(repair) = repair {
            change.repairs = true;
            change.causes.push(Cause::Repair(repair.reason));
            if change.action == Action::Nothing {
                change.action = Action::Update;
            }
        }
    }
}

fn is_off(machine: &Change, value: &Option<crate::lang::Value>) -> bool {
    value.as_ref().is_some_and(|value| machine.schema.is_switched_off(value))
}

fn machine_under(plan: &Plan, machines: &HashMap<Address, Vec<usize>>, node: usize) -> Option<usize> {
    let change = &plan.changes[node];
    let (record, value) = plan.record_of(change).zip(change.before.as_ref())?;
    let is_under =
        |at: &usize| plan.changes[*at].before.as_ref().is_some_and(|one| change.schema.is_tied(value, one));
    record
        .dependencies
        .iter()
        .filter_map(|address| machines.get(address))
        .flatten()
        .copied()
        .filter(is_under)
        .min()
}

fn choose(plan: &Plan, node: &Change, machine: Option<&Change>) -> Option<Repair> {
    let record = plan.record_of(node).filter(|record| record.tainted.is_none())?;
    let found = repair_of(&record.object);
    let repair = match machine {
        Some(machine) if is_off(machine, &machine.after) => None,
        // A change that reboots or replaces the machine sees to it in its turn, unless the quorum cannot wait.
        Some(machine) if is_off(machine, &machine.before) => {
            let is_started = machine.action == Action::Update && !disrupts_in_place(machine);
            let has_served = found.is_some() || !(record.unfinished && is_down(&record.object));
            let reason = "its server is switched off".to_owned();
            let is_vital = is_needed(&record.object);
            ((is_started || is_vital) && has_served).then_some(Repair { reason, is_vital })
        }
        _ => found,
    }?;
    let loses_cluster = || {
        pools::node_kind(&plan.changes, node).and_then(|kind| kind.1).is_some_and(|one| one.action.deletes())
    };
    // A successor could not join from a host that is still stuck. `--replace` is the way around a repair.
    let keeps_host = node.causes.iter().all(|cause| matches!(cause, Cause::Immutable(_)))
        && machine.is_none_or(|machine| !machine.action.deletes())
        && node.kept_claims().iter().any(|claim| claim.is_of(HOST_CLAIM));
    let stays = matches!(node.action, Action::Nothing | Action::Update) || keeps_host;
    (stays || (repair.is_vital && node.action.deletes() && !loses_cluster())).then_some(repair)
}

/// The links that put the repairs in a chain of pools before its batches.
pub(super) fn links(plan: &Plan, chain: &[(Pool, Vec<Vec<Unit>>)], items: &[Item]) -> Vec<Link> {
    let (changes, mut links) = (&plan.changes, Vec::new());
    for (pool, batches) in chain {
        let is_worker = pool.node_kind == Some(NodeKind::Worker);
        let cleared = batches.iter().flatten().filter(|unit| unit.strategy == Strategy::Clear);
        let dead = Vec::from_iter(
            cleared.filter_map(|unit| unit.old).filter(|&old| !is_worker && plan.is_down(old)),
        );
        let leads = pool.replicas.iter().flat_map(|replica| &replica.leads);
        for &node in leads.filter(|&&node| changes[node].repairs) {
            let repair = (node, Phase::Repair);
            // A dead member counts against the quorum that a reboot needs, so it goes first if it can.
            let cannot_wait = plan.record_of(&changes[node]).is_some_and(|record| is_needed(&record.object));
            let first = if cannot_wait { &[][..] } else { &dead };
            let mut earlier = Vec::from_iter(first.iter().map(|&old| (old, Phase::Delete)));
            let mut later = vec![(node, Phase::Apply), (node, Phase::Delete)];
            for &other in &items[node].old_needs {
                if changes[other].schema.is_cluster() {
                    // Whatever is in the cluster waits for the cluster, and so for its control planes.
                    later.extend((!is_worker && first.is_empty()).then_some((other, Phase::Apply)));
                } else if is_way_to_a_node(&changes[other]) {
                    earlier.push((other, Phase::Apply));
                }
            }
            // A worker that cannot be repaired holds up only what would take more out of service.
            let units = chain.iter().flat_map(|(_, batches)| batches.iter().flatten());
            let steps =
                units.filter(|unit| !is_worker || unit.strategy > Strategy::Add).flat_map(Unit::step_ids);
            let is_first = |(item, phase): &(usize, Phase)| first.contains(item) && *phase == Phase::Delete;
            later.extend(steps.filter(|step| changes[step.0].schema.is_node() && !is_first(step)));
            links.extend(earlier.into_iter().map(|step| (Strength::Rolling, step, repair)));
            links.extend(later.into_iter().map(|step| (Strength::Rolling, repair, step)));
        }
    }
    links
}

/// Whether it is a change after which an old node is still there, and may only then be reached: the start of
/// its machine, or a new bastion behind the old address.
pub(super) fn is_way_to_a_node(change: &Change) -> bool {
    let is_quiet = matches!(change.action, Action::Create | Action::Update) && !disrupts_in_place(change);
    is_quiet && change.schema.role().is_some() && !change.schema.is_node() && !change.schema.is_member()
}
