//! Takes a node out of service, and out of its cluster.

use super::cluster::Cluster;
use super::host::Machine;
use super::node::Node;
use super::setup::Inputs;
use super::{CLUSTER, api, backup, drain, etcd, publish, registration};
use crate::providers::kubernetes::retry;
use crate::providers::ssh::Wait;
use crate::providers::{Attributes, Environment, Error, Object, Operation, Progress, Result};

/// In `private`: its removal has gone too far for it to serve again.
pub const LEAVING: &str = "leaving";

pub async fn withdraw(environment: &Environment, node: &Node, operation: &Operation) -> Result<()> {
    let cluster = Cluster::find(&environment.inventory, &node.cluster_id)?;
    let ways = cluster.ways_around(&environment.inventory, node);
    drain::drain(&api::client(environment, &cluster, &ways, operation).await?, &node.name, operation).await
}

pub async fn delete(environment: &Environment, prior: &Object, operation: &Operation) -> Result<()> {
    let (inventory, node) = (&environment.inventory, Node::of(prior)?);
    let staying = inventory.find(CLUSTER, &node.cluster_id).filter(|cluster| !cluster.doomed);
    let cluster = staying.map(|cluster| Cluster::of(&cluster.record.object)).transpose()?;
    let others =
        cluster.as_ref().map(|cluster| cluster.control_planes_beside(inventory, &node)).unwrap_or_default();
    let server = node.server_id.as_ref().and_then(|id| inventory.find("openstack_server", id));
    let connect = || Machine::connect(environment, &node, operation, Wait::Briefly);
    if node.is_control_plane() && inventory.snapshot_for(&node.cluster_id).is_some() {
        return match connect().await {
            Ok(machine) => backup::make_way(&machine, &node, operation).await,
            // It could go on serving the old data.
            Err(error) if server.as_ref().is_some_and(|server| !server.doomed) => Err(unreachable(error)),
            Err(error) => {
                let notice = format!("it could not be reset, so its host must stay off: {}", error.message);
                if node.server_id.is_none() {
                    operation.reporter.progress(Progress::Notice(notice));
                }
                Ok(())
            }
        };
    }
    let holds_data = |cluster: &Cluster| node.is_control_plane() && cluster.external_etcd.is_none();
    if others.is_empty() && node.has_joined() && cluster.as_ref().is_some_and(holds_data) {
        return Err(Error::new("it is the last control plane, and holds all the cluster's data"));
    }
    let Some(cluster) = cluster.filter(|_| others.iter().any(|other| !other.lost)) else {
        // Nothing is left to tell. A server that goes, or is gone, takes its disk along.
        return match (server, &node.server_id) {
            (Some(server), _) if server.doomed => Ok(()),
            (None, Some(_)) => match connect().await {
                Ok(machine) => machine.reset(&node.cluster_id).await,
                Err(_) => Ok(()),
            },
            _ => connect().await.map_err(unreachable)?.reset(&node.cluster_id).await,
        };
    };
    let client = api::client(environment, &cluster, &others, operation).await?;
    let path = registration::path(&node.name);
    let live = retry(operation, || client.get(&path)).await?;
    let alive = !node.is_down() && live.as_ref().is_some_and(|live| !registration::is_silent(live));
    // A kubelet that runs on would bring the node back, so a live host must be reached first.
    let machine = match connect().await {
        Err(error) if alive && !server.is_some_and(|server| server.doomed) => return Err(unreachable(error)),
        machine => machine.ok(),
    };
    if alive {
        drain::drain(&client, &node.name, operation).await?;
    }
    if holds_data(&cluster) {
        etcd::prepare_removal(environment, &cluster, &others, &node, operation).await?;
    }
    operation.note(Attributes::from_iter([(LEAVING.into(), true.into())])).await?;
    if let Some(machine) = machine.as_ref().filter(|_| node.is_control_plane()) {
        machine.step("stop its API server", "stop_api", &Inputs::default().var("owner", &cluster.id)).await?;
    }
    if holds_data(&cluster) {
        etcd::remove_member(environment, &cluster, &others, &node, operation).await?;
    }
    if let Some(machine) = machine {
        machine.reset(&node.cluster_id).await?;
    }
    registration::delete(&client, &node.name, operation).await?;
    match node.is_control_plane() {
        true => publish::add_ons(environment, &client, &cluster, &others, operation).await,
        false => Ok(()),
    }
}

fn unreachable(error: Error) -> Error {
    let way_out = "If the host is gone for good, forget this node with `kplan state rm`.";
    let hint = error.hint.as_ref().map_or(way_out.into(), |hint| format!("{hint}\n{way_out}"));
    error.hint(hint)
}
