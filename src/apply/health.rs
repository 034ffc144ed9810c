//! Reads the health of a rollout's other units again, before one leaves service.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::ConnectionMap;
use super::recorder::Recorder;
use crate::plan::{Change, Plan};
use crate::providers::{Connection, Health, Operation};
use crate::state::{ObjectKey, Record};

const POLL: Duration = Duration::from_secs(2);

/// Objects of one type, and the connection that reads their health.
pub(super) struct HealthGroup {
    connection: Arc<Connection>,
    objects: Vec<(ObjectKey, Arc<Record>)>,
}

pub(super) fn witnesses(
    plan: &Plan,
    change: &Change,
    recorder: &Recorder<'_>,
    connections: &ConnectionMap,
) -> Vec<HealthGroup> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for witness in &*change.witnesses {
        let other = &plan.changes[witness.change];
        let made = recorder.made.get(&witness.change).filter(|_| witness.renewed);
        if let Some(record) = made.or(plan.baseline.objects.get(&other.key)) {
            let group = groups.entry((&other.provider, other.schema.name)).or_default();
            group.push((other.key.clone(), record.clone()));
        }
    }
    let group = |((provider, _), objects)| {
        Some(HealthGroup { connection: connections.get(provider)?.clone(), objects })
    };
    groups.into_iter().filter_map(group).collect()
}

/// Returns once all are healthy in one reading. Unknown health counts as unhealthy.
pub(super) async fn await_all(groups: &[HealthGroup], operation: &Operation) {
    while let Some(problem) = first_unhealthy(groups).await {
        operation.waiting_for(problem);
        tokio::time::sleep(POLL).await;
    }
}

async fn first_unhealthy(groups: &[HealthGroup]) -> Option<String> {
    for HealthGroup { connection, objects } in groups {
        let stored: Vec<_> = objects.iter().map(|(_, record)| &record.object).collect();
        let health = async { connection.service(&objects[0].0.address.kind)?.health(&stored).await };
        let health = match health.await {
            Ok(health) => health,
            Err(error) => return Some(format!("the health of the others to be known ({error})")),
        };
        for ((key, _), health) in objects.iter().zip(health) {
            if let Health::Unhealthy(why) = health {
                return Some(format!("{key} to be healthy ({why})"));
            }
        }
    }
    None
}
