//! One line for each pool that changes: what is done to how many, at what pace, and what serves meanwhile.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::Story;
use crate::graph::Phase;
use crate::graph::audit::Availability;
use crate::graph::rollout::Strategy;
use crate::plan::{Action, Change, Rollout, Unit};
use crate::providers::{Disruption, Meaning, NodeKind};
use crate::review::labels::Pools;
use crate::review::rollouts::{pool_name, units};
use crate::review::sentence::{Sentence, counted, name};
use crate::review::shown::Shown;
use crate::review::{grouped, grouped_in_order};

impl Story<'_> {
    pub(super) fn pools(&self) -> Vec<(String, Sentence)> {
        let (plan, pools) = (self.plan, Pools::of(self.plan));
        let rolled =
            plan.rollouts.iter().map(|rollout| (pool_name(plan, &pools, rollout), self.rolled(rollout)));
        // Nodes that are only added need no rollout.
        let is_added = |one: &&Shown<'_>| {
            one.change.schema.is_node()
                && one.change.action == Action::Create
                && !self.rolling.contains(&one.position)
        };
        let added =
            grouped(self.shown.iter().filter(is_added).map(|one| (pools.name(one.change), one.change)));
        let added = added.into_iter().map(|(pool, nodes)| {
            let kept = plan.changes.iter().filter(|one| one.schema.is_node() && one.after.is_some());
            let size = kept.filter(|one| pools.name(one) == pool).count();
            (pool, self.added(&nodes, size))
        });
        rolled.chain(added).map(|(pool, text)| (pool, Sentence(text))).collect()
    }

    fn added(&self, nodes: &[&Change], size: usize) -> String {
        let machines = nodes.iter().flat_map(|node| &node.needs).map(|&at| &self.plan.changes[at]);
        let flavors =
            machines.filter_map(|one| Some(one.schema.view(one.after.as_ref()?).get(Meaning::Flavor)));
        let flavors = flavors.filter(|flavor| !flavor.marks.sensitive).filter_map(|flavor| flavor.as_str());
        let flavor =
            flavors.unique().exactly_one().map(|flavor| format!(" on {}", name(flavor))).unwrap_or_default();
        let total = if size > nodes.len() { format!(", which makes {size}") } else { String::new() };
        format!("{} added{flavor}{total}", counted(nodes.len(), "node"))
    }

    fn rolled(&self, rollout: &Rollout) -> String {
        let changes = &self.plan.changes;
        let done = |unit: &Unit| match unit.strategy {
            Strategy::Add => "added",
            Strategy::Surge => "replaced, the new one first",
            Strategy::Swap => "replaced, the old one first",
            Strategy::Clear | Strategy::Remove => "removed",
            Strategy::InPlace => {
                let applied = unit
                    .steps
                    .iter()
                    .filter(|step| step.id.1 == Phase::Apply)
                    .map(|step| &changes[step.id.0]);
                let is_drained = unit.steps.iter().any(|step| step.id == (unit.lead, Phase::Withdraw));
                match applied.map(|one| one.disruption).max() {
                    Some(Disruption::Reboot) => "rebooted",
                    _ if is_drained => "drained",
                    _ => "restarted, services only",
                }
            }
        };
        let kinds =
            grouped_in_order(units(rollout).map(|unit| (done(unit), changes[unit.lead].schema.noun())));
        let paced = rollout.batches.iter().filter(|batch| batch[0].strategy > Strategy::Add);
        let pace = match paced.clone().map(Vec::len).max() {
            _ if paced.count() == 1 => " all at once".to_owned(),
            Some(most @ 2..) => format!(" {most} at a time"),
            _ => " one at a time".to_owned(),
        };
        let Availability { before, least, after } = rollout.in_service;
        let service = match rollout.node_kind {
            _ if before == 0 => "none is in service now".to_owned(),
            _ if after < before && least == after => {
                format!("{after} of {before} {}", if after == 1 { "is left" } else { "are left" })
            }
            Some(NodeKind::EtcdMember) => format!("etcd keeps {least} of {before}"),
            _ if least >= before => "none is out of service".to_owned(),
            _ => format!("{least} of {before} stay in service"),
        };
        let kind = |(done, nouns): &(&str, Vec<String>)| {
            let (verb, manner) = done.split_at(done.find(',').unwrap_or(done.len()));
            let pace = if nouns.len() > 1 && verb != "added" { &pace } else { "" };
            format!("{} {verb}{pace}{manner}", counted(nouns.len(), &nouns[0]))
        };
        let company = rollout.shared.map(|most| format!("beside other pools, {most} nodes at most"));
        [kinds.iter().map(kind).join(", and "), service]
            .into_iter()
            .chain(company)
            .chain(self.disks(rollout))
            .join("; ")
    }

    /// What goes with the machines, and what stays.
    fn disks(&self, rollout: &Rollout) -> Option<String> {
        let steps = units(rollout).flat_map(|unit| &unit.steps).map(|step| step.id.0);
        let changes = BTreeSet::from_iter(steps).into_iter().map(|at| &self.plan.changes[at]);
        let (mut root_disks, mut going, mut staying) = (0, 0, 0);
        for machine in changes.filter(|one| one.schema.is_machine() && one.action.deletes()) {
            let view = machine.schema.view(machine.before.as_ref()?);
            let volumes = view.blocks(Meaning::Disks).iter().filter(|disk| !disk.value.is_null()).count();
            root_disks += usize::from(loses_root_disk(machine));
            going += machine.cascades.len();
            staying += volumes.saturating_sub(machine.cascades.len());
        }
        let told = |count: usize, noun: &str, verb: &str| match count {
            0 => None,
            1 => Some(format!("a {noun} {verb}{}", if verb == "go" { "es" } else { "s" })),
            _ => Some(format!("{noun}s {verb}")),
        };
        let parts = [
            told(root_disks, "root disk", "go"),
            told(going, "volume", "go"),
            told(staying, if going > 0 { "further volume" } else { "volume" }, "stay"),
        ];
        Some(parts.into_iter().flatten().join(", ")).filter(|text| !text.is_empty())
    }
}

pub(super) fn loses_root_disk(change: &Change) -> bool {
    let old = change.schema.wording.has_root_disk.zip(change.before.as_ref());
    change.action.deletes() && old.is_some_and(|(has_root_disk, value)| has_root_disk(value))
}
