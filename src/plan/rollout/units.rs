//! Says how each instance of a pool changes.

use std::collections::BTreeSet;

use super::pools::{Member, Pool, disrupts_in_place};
use crate::graph::rollout::{Unit, Way};
use crate::graph::{Item, Link, Phase, Strength};
use crate::plan::decide::Traits;
use crate::plan::{Action, Change, Plan};
use crate::providers::{Disruption, NodeKind};

pub(super) struct Facts<'a> {
    pub plan: &'a Plan,
    pub traits: &'a [Traits],
    /// The replacements whose old and new object claim the same.
    pub contested: &'a BTreeSet<usize>,
}

impl Facts<'_> {
    /// In the order in which they are to change.
    pub fn units(&self, pool: &Pool, items: &[Item]) -> Vec<Unit> {
        let changes = &self.plan.changes;
        // A balancer that sends nothing to any of them has no say in the rollout.
        let healthy = pool.members.iter().flat_map(|member| &member.healthy);
        let trusted: BTreeSet<_> =
            healthy.map(|&at| changes[at].address()).map(|one| (&one.kind, &one.name)).collect();
        let mut units = Vec::new();
        for (number, member) in pool.members.iter().enumerate() {
            let spares = member
                .generations
                .iter()
                .filter(|one| **one != member.incumbent && changes[one[0]].action.deletes());
            for spare in spares {
                let own: Vec<_> = spare.iter().copied().filter(|at| !member.incumbent.contains(at)).collect();
                let checks = !self.plan.is_down(spare[0]);
                units.push(Unit { checks, ..self.leaving(Unit::new(Way::Clear, number), &own) });
            }
            if let Some(mut unit) = self.unit(pool, number, items) {
                unit.awaited_fronts.retain(|&at| {
                    trusted.contains(&(&changes[at].address().kind, &changes[at].address().name))
                });
                unit.paused_fronts.retain(|at| unit.awaited_fronts.contains(at));
                units.push(unit);
            }
        }
        units.sort_by_key(|unit| {
            let member = &pool.members[unit.member];
            let is_begun = member
                .items
                .iter()
                .any(|&at| self.plan.is_unfinished(at) || changes[at].key.deposed.is_some());
            // What is down costs nothing to replace, but cannot be changed in place.
            (unit.way.rank(), !is_begun, member.is_up != (unit.way == Way::InPlace))
        });
        units
    }

    fn select(&self, among: &[usize], wanted: impl Fn(&Change) -> bool) -> Vec<usize> {
        among.iter().copied().filter(|&at| wanted(&self.plan.changes[at])).collect()
    }

    /// `generation` starts with its lead.
    fn leaving(&self, unit: Unit, generation: &[usize]) -> Unit {
        let parts = &generation[1..];
        Unit {
            old: Some(generation[0]),
            deleted_fronts: self.select(parts, |one| one.action.deletes() && one.schema.is_member()),
            deleted_parts: self.select(parts, |one| one.action.deletes() && !one.schema.is_member()),
            ..unit
        }
    }

    fn unit(&self, pool: &Pool, number: usize, items: &[Item]) -> Option<Unit> {
        let (changes, member) = (&self.plan.changes, &pool.members[number]);
        let is_node = pool.node_kind.is_some();
        let new = Some(member.lead).filter(|&lead| changes[lead].after.is_some());
        let parts: Vec<_> = member.items.iter().copied().filter(|at| !member.leads.contains(at)).collect();
        let fronts = self.select(&parts, |one| one.schema.is_member() && one.after.is_some());
        let arriving = Unit {
            new,
            awaited: is_node,
            applied_fronts: self.select(&fronts, |one| one.action.applies()),
            applied_parts: self.select(&parts, |one| one.action.applies() && !one.schema.is_member()),
            paused_fronts: self.select(&member.incumbent, |one| {
                one.schema.is_member() && !one.action.deletes() && new.is_some()
            }),
            awaited_fronts: fronts.clone(),
            checks: true,
            ..Unit::new(Way::Add, number)
        };
        let disrupted = self.select(&member.incumbent, disrupts_in_place);
        if member.incumbent.first().is_some_and(|&old| changes[old].action.deletes()) {
            let (way, may_swap) =
                if new.is_some() { self.replacement(pool, member, items) } else { (Way::Remove, false) };
            Some(self.leaving(Unit { way, may_swap, drains: is_node, ..arriving }, &member.incumbent))
        } else if let Some(worst) = disrupted.iter().map(|&at| changes[at].disruption).max() {
            let drains = is_node && worst > Disruption::Restart;
            let mut unit = Unit { way: Way::InPlace, old: new, drains, applied_parts: disrupted, ..arriving };
            unit.applied_parts.retain(|&at| Some(at) != new);
            if !drains && pool.node_kind == Some(NodeKind::Worker) {
                unit.awaited_fronts.clear();
            }
            // A server that is switched off has no health to wait for.
            let stays_off = |&at: &usize| {
                changes[at].after.as_ref().is_some_and(|after| changes[at].schema.is_switched_off(after))
            };
            if member.incumbent.iter().any(stays_off) {
                unit.awaited = false;
                unit.awaited_fronts.clear();
            }
            Some(unit)
        } else {
            let is_coming = |&at: &usize| changes[at].action.creates() || self.plan.is_unfinished(at);
            (new.is_some() && new.iter().chain(&fronts).any(is_coming)).then_some(arriving)
        }
    }

    /// How an instance is replaced, and whether the budget may have the old one go first.
    fn replacement(&self, pool: &Pool, member: &Member, items: &[Item]) -> (Way, bool) {
        let changes = &self.plan.changes;
        if changes[member.lead].before.is_some() && !changes[member.lead].action.deletes() {
            // Its successor is there already.
            return (Way::Surge, false);
        }
        let going = self.select(&member.incumbent, |one| one.action.deletes());
        let stated = |wanted| {
            going
                .iter()
                .any(|&at| self.traits.get(at).is_some_and(|traits| traits.create_first == Some(wanted)))
        };
        let is_held = going.iter().any(|at| self.contested.contains(at))
            || member.items.iter().any(|&at| items[at].takes_from.iter().any(|other| going.contains(other)));
        let keeps_name = |one: &Change| {
            let names = one
                .before
                .as_ref()
                .zip(one.after.as_ref())
                .map(|(old, new)| (old.field("name"), new.field("name")));
            one.schema.is_machine() && names.is_some_and(|(old, new)| old == new)
        };
        let is_fresh = pool.wants_surge || stated(true) || self.select(&going, keeps_name).is_empty();
        if is_held || stated(false) || !is_fresh { (Way::Swap, false) } else { (Way::Surge, !stated(true)) }
    }

    /// Has each unit's replacements made in the order of its way, and what they share outlive them all.
    pub fn settle_replacements(&self, batches: &[Vec<Unit>], items: &mut [Item], links: &mut Vec<Link>) {
        let changes = &self.plan.changes;
        let stated = |at: usize| self.traits.get(at).and_then(|traits| traits.create_first);
        let own: BTreeSet<_> =
            batches.iter().flatten().flat_map(Unit::moments).map(|(item, _)| item).collect();
        for unit in batches.iter().flatten() {
            for &at in unit.old.iter().chain(&unit.deleted_fronts).chain(&unit.deleted_parts) {
                if changes[at].action == Action::Replace {
                    items[at].create_first =
                        unit.way == Way::Surge || (unit.way == Way::Swap && stated(at) == Some(true));
                }
                for other in items[at].needed.clone().into_iter().filter(|other| !own.contains(other)) {
                    let may_overlap = !self.contested.contains(&other) && stated(other).is_none();
                    items[other].create_first |=
                        batches.len() > 1 && changes[other].action == Action::Replace && may_overlap;
                }
            }
            // Nothing leaves service for a change whose inputs may yet fail.
            if let Some(old) = unit.old.filter(|_| unit.checks && unit.way != Way::Surge) {
                let needs = unit.new.iter().chain(&unit.applied_parts).flat_map(|&at| &items[at].needs);
                let shared = needs.filter(|&&other| !own.contains(&other) && items[other].applies);
                links.extend(
                    shared.map(|&other| (Strength::Preferred, (other, Phase::Apply), (old, Phase::Check))),
                );
            }
        }
    }
}
