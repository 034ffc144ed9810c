//! Chooses how each instance of a pool changes (added, removed, replaced or updated in place), and which of
//! its objects take part.

use std::collections::BTreeSet;

use super::pools::{Pool, Replica, disrupts_in_place};
use super::repairs::is_way_to_a_node;
use crate::graph::rollout::{Strategy, Unit};
use crate::graph::{Item, Link, Phase, Strength};
use crate::plan::{Action, Change, Plan};
use crate::providers::rollout::is_unreached;
use crate::providers::{Disruption, NodeKind};

pub(super) struct Context<'a> {
    pub plan: &'a Plan,
    /// The replacements whose old and new object claim the same.
    pub contested: &'a BTreeSet<usize>,
}

impl Context<'_> {
    /// The units of a pool, in the order in which they are to change.
    pub fn units(&self, pool: &Pool, items: &[Item]) -> Vec<Unit> {
        let changes = &self.plan.changes;
        // The rollout waits only for the members of blocks that have a healthy member now. Otherwise a load
        // balancer that is down would block it for ever.
        let healthy = pool.replicas.iter().flat_map(|replica| &replica.healthy);
        let trusted: BTreeSet<_> =
            healthy.map(|&at| changes[at].address()).map(|one| (&one.kind, &one.name)).collect();
        let mut units = Vec::new();
        for (number, replica) in pool.replicas.iter().enumerate() {
            let spares = replica.generations.iter().filter(|one| **one != replica.current);
            for spare in spares.filter(|one| changes[one[0]].action.deletes()) {
                let own: Vec<_> = spare.iter().copied().filter(|at| !replica.current.contains(at)).collect();
                let checks = !self.plan.is_down(spare[0]);
                let unit = Unit { strategy: Strategy::Clear, replica: number, checks, ..Unit::default() };
                units.push(self.leaving(unit, &own));
            }
            if let Some(mut unit) = self.unit(pool, number, items) {
                unit.awaited_members.retain(|&at| {
                    trusted.contains(&(&changes[at].address().kind, &changes[at].address().name))
                });
                unit.paused_members.retain(|at| unit.awaited_members.contains(at));
                units.push(unit);
            }
        }
        units.sort_by_key(|unit| {
            let replica = &pool.replicas[unit.replica];
            let is_half_done = |&at: &usize| self.plan.is_unfinished(at) || changes[at].key.deposed.is_some();
            let is_begun = replica.items.iter().any(is_half_done);
            // What is down costs nothing to replace, but cannot be changed in place unless that starts it.
            let is_started = unit.applied_parts.iter().any(|&at| changes[at].schema.is_machine());
            let goes_last_if_down = unit.strategy == Strategy::InPlace && !is_started;
            let is_urgent = !replica.is_up && (is_begun || !goes_last_if_down);
            // A member of etcd that is down may still vote, and be needed to take a dead one out.
            let old = unit.old.and_then(|old| self.plan.record_of(&changes[old]));
            let is_silent =
                unit.strategy == Strategy::Clear && old.is_some_and(|old| is_unreached(&old.object));
            (unit.strategy.rank(), !is_silent, !is_urgent, !is_begun, replica.is_up != goes_last_if_down)
        });
        units
    }

    fn select(&self, among: &[usize], wanted: impl Fn(&Change) -> bool) -> Vec<usize> {
        among.iter().copied().filter(|&at| wanted(&self.plan.changes[at])).collect()
    }

    /// Adds to `unit` the deletion of an old object and of what belongs to it. `generation` starts with its
    /// lead.
    fn leaving(&self, unit: Unit, generation: &[usize]) -> Unit {
        let parts = &generation[1..];
        Unit {
            old: Some(generation[0]),
            deleted_members: self.select(parts, |one| one.action.deletes() && one.schema.is_member()),
            deleted_parts: self.select(parts, |one| one.action.deletes() && !one.schema.is_member()),
            ..unit
        }
    }

    fn unit(&self, pool: &Pool, number: usize, items: &[Item]) -> Option<Unit> {
        let (changes, replica) = (&self.plan.changes, &pool.replicas[number]);
        let is_node = pool.node_kind.is_some();
        let new = Some(replica.lead).filter(|&lead| changes[lead].after.is_some());
        let parts: Vec<_> = replica.items.iter().copied().filter(|at| !replica.leads.contains(at)).collect();
        let lb_members = self.select(&parts, |one| one.schema.is_member() && one.after.is_some());
        let arriving = Unit {
            new,
            awaited: is_node,
            applied_members: self.select(&lb_members, |one| one.action.applies()),
            applied_parts: self.select(&parts, |one| one.action.applies() && !one.schema.is_member()),
            paused_members: self.select(&replica.current, |one| {
                one.schema.is_member() && !one.action.deletes() && new.is_some()
            }),
            awaited_members: lb_members.clone(),
            checks: true,
            replica: number,
            ..Unit::default()
        };
        let disrupted = self.select(&replica.current, disrupts_in_place);
        if replica.current.first().is_some_and(|&old| changes[old].action.deletes()) {
            let (strategy, may_swap) = if new.is_some() {
                self.replacement(pool, replica, items)
            } else {
                (Strategy::Remove, false)
            };
            Some(self.leaving(Unit { strategy, may_swap, drains: is_node, ..arriving }, &replica.current))
        } else if let Some(worst) = disrupted.iter().map(|&at| changes[at].disruption).max() {
            let drains = is_node && worst > Disruption::Restart;
            let mut unit =
                Unit { strategy: Strategy::InPlace, old: new, drains, applied_parts: disrupted, ..arriving };
            unit.applied_parts.retain(|&at| Some(at) != new);
            if !drains && pool.node_kind == Some(NodeKind::Worker) {
                unit.awaited_members.clear();
            }
            // A server that is switched off has no health to wait for.
            let stays_off = |&at: &usize| {
                changes[at].after.as_ref().is_some_and(|after| changes[at].schema.is_switched_off(after))
            };
            if replica.current.iter().any(stays_off) {
                unit.awaited = false;
                unit.awaited_members.clear();
            }
            Some(unit)
        } else {
            let is_coming = |&at: &usize| changes[at].action.creates() || self.plan.is_unfinished(at);
            (new.is_some() && new.iter().chain(&lb_members).any(is_coming)).then_some(arriving)
        }
    }

    /// How an instance is replaced, and whether the budget may have the old one go first.
    fn replacement(&self, pool: &Pool, replica: &Replica, items: &[Item]) -> (Strategy, bool) {
        let changes = &self.plan.changes;
        if changes[replica.lead].before.is_some() && !changes[replica.lead].action.deletes() {
            // Its successor is there already.
            return (Strategy::Surge, false);
        }
        let going = self.select(&replica.current, |one| one.action.deletes());
        let stated = |wanted| going.iter().any(|&at| changes[at].annotations.create_first == Some(wanted));
        let is_held = going.iter().any(|at| self.contested.contains(at))
            || replica.items.iter().any(|&at| items[at].takes_from.iter().any(|other| going.contains(other)));
        let keeps_name = |one: &Change| {
            one.schema.is_machine()
                && one.sides().is_some_and(|(old, new)| old.field("name") == new.field("name"))
        };
        let is_fresh = pool.wants_surge || stated(true) || self.select(&going, keeps_name).is_empty();
        if is_held || stated(false) || !is_fresh {
            (Strategy::Swap, false)
        } else {
            (Strategy::Surge, !stated(true))
        }
    }

    /// Sets `create_first` on each unit's replacements to match its strategy. What several batches share is
    /// replaced by creating first, so that the old one outlives them all.
    pub fn order_replacements(&self, batches: &[Vec<Unit>], items: &mut [Item], links: &mut Vec<Link>) {
        let changes = &self.plan.changes;
        let stated = |at: usize| changes[at].annotations.create_first;
        let own: BTreeSet<_> =
            batches.iter().flatten().flat_map(Unit::step_ids).map(|(item, _)| item).collect();
        for unit in batches.iter().flatten() {
            for &at in unit.old.iter().chain(&unit.deleted_members).chain(&unit.deleted_parts) {
                if changes[at].action == Action::Replace {
                    items[at].create_first = unit.strategy == Strategy::Surge
                        || (unit.strategy == Strategy::Swap && stated(at) == Some(true));
                }
                for other in items[at].old_needs.clone().into_iter().filter(|other| !own.contains(other)) {
                    let may_overlap = !self.contested.contains(&other) && stated(other).is_none();
                    items[other].create_first |=
                        batches.len() > 1 && changes[other].action == Action::Replace && may_overlap;
                }
            }
            if let Some(old) = unit.old.filter(|&old| changes[old].schema.is_node()) {
                let first = (old, if unit.checks { Phase::Check } else { Phase::Delete });
                let shared = items[old].old_needs.iter().filter(|&other| !own.contains(other));
                let ways = shared.filter(|&&other| is_way_to_a_node(&changes[other]));
                links.extend(ways.map(|&other| (Strength::Pacing, (other, Phase::Apply), first)));
                // Its successor may take over its machine, once that has been resized.
                let is_rebooted = |other: &&usize| {
                    unit.strategy == Strategy::Clear
                        && changes[**other].schema.is_machine()
                        && disrupts_in_place(&changes[**other])
                };
                let rebooted = items[old].old_needs.iter().filter(is_rebooted);
                links.extend(
                    rebooted.map(|&other| (Strength::Rolling, (old, Phase::Delete), (other, Phase::Apply))),
                );
            }
            // Nothing leaves service for a change whose inputs may yet fail.
            if let Some(old) = unit.old.filter(|_| unit.checks && unit.strategy != Strategy::Surge) {
                let needs = unit.new.iter().chain(&unit.applied_parts).flat_map(|&at| &items[at].needs);
                let shared = needs.filter(|&&other| !own.contains(&other) && items[other].applies);
                links.extend(
                    shared.map(|&other| (Strength::Preferred, (other, Phase::Apply), (old, Phase::Check))),
                );
            }
        }
    }
}
