//! The steps of a unit, as a plan lists them.

use std::collections::BTreeMap;

use super::pools::Pool;
use crate::graph::rollout::{Unit, Way};
use crate::graph::{Moment, Order, Phase};
use crate::plan::{Action, Plan};
use crate::providers::{Disruption, NodeKind};

/// Where each step that does something is in the order.
pub(super) type Positions = BTreeMap<Moment, usize>;

pub(super) fn positions(order: &Order) -> Positions {
    let steps = order.steps.iter().enumerate().filter(|(_, step)| !step.barrier);
    steps.map(|(at, step)| ((step.item, step.phase), at)).collect()
}

pub(super) fn steps(plan: &Plan, positions: &Positions, pool: &Pool, unit: &Unit) -> Vec<String> {
    let mut steps: Vec<_> =
        unit.moments().into_iter().filter_map(|one| Some((positions.get(&one)?, one))).collect();
    steps.sort_unstable();
    let word = |(item, phase): Moment| {
        let change = &plan.changes[item];
        let (key, is_node) = (&change.key, change.schema.is_node());
        let old = if change.action == Action::Replace { "the old " } else { "" };
        match phase {
            Phase::Prepare | Phase::Apply => match change.action {
                Action::Update if change.disruption == Disruption::Nothing => format!("update {key}"),
                Action::Update => format!("update {key} ({})", change.disruption.effect()),
                _ if is_node => format!("install and join {key}"),
                _ => format!("create {key}"),
            },
            Phase::Await if is_node && unit.way == Way::InPlace && unit.drains => {
                format!("wait until {key} is Ready, and uncordon it")
            }
            Phase::Await if is_node => format!("wait until {key} is Ready"),
            Phase::Await if positions.contains_key(&(item, Phase::Withdraw)) => {
                format!("enable {key}, and wait until it is healthy")
            }
            Phase::Await => format!("wait until {key} is healthy"),
            Phase::Check => "check that the others are healthy".to_owned(),
            Phase::Withdraw if is_node => format!("cordon and drain {old}{key}"),
            Phase::Withdraw => format!("disable {key}"),
            Phase::Delete if is_node && pool.node_kind == Some(NodeKind::EtcdMember) => {
                format!("remove {old}{key} from etcd and the cluster, and reset it")
            }
            Phase::Delete if is_node => format!("remove {old}{key} from the cluster, and reset it"),
            Phase::Delete => format!("delete {old}{key}"),
        }
    };
    steps.into_iter().map(|(_, moment)| word(moment)).collect()
}
