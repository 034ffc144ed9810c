//! Takes a node out of its cluster.

use super::cluster::Cluster;
use super::host::Machine;
use super::node::Node;
use super::{CLUSTER, api, drain, etcd, registration};
use crate::providers::ssh::Patience;
use crate::providers::{Environment, Error, Object, Operation, Result};

pub async fn delete(environment: &Environment, prior: &Object, operation: &Operation) -> Result<()> {
    let (inventory, node) = (&environment.inventory, Node::of(prior)?);
    let staying = inventory.find(CLUSTER, &node.cluster_id).filter(|cluster| !cluster.doomed);
    let cluster = staying.map(|cluster| Cluster::of(&cluster.record.object)).transpose()?;
    let mut others = cluster.as_ref().map(|cluster| cluster.control_planes(inventory)).unwrap_or_default();
    others.retain(|other| other.id != node.id);
    let server = node.server_id.as_ref().and_then(|id| inventory.find("openstack_server", id));
    let connect = || Machine::connect(environment, &node, operation, Patience::Brief);
    let Some(cluster) = cluster.filter(|_| !others.is_empty()) else {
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
    let live = api::insist(operation, || client.get(&path)).await?;
    let alive = live.as_ref().is_some_and(|live| registration::unready(live).is_none());
    // A kubelet that runs on would bring the node back, so a live host must be reached first.
    let machine = match connect().await {
        Err(error) if alive && !server.is_some_and(|server| server.doomed) => return Err(unreachable(error)),
        machine => machine.ok(),
    };
    if live.is_some() {
        drain::drain(&client, &node.name, alive, operation).await?;
    }
    if node.is_control_plane() && cluster.external_etcd.is_none() {
        etcd::remove_member(environment, &cluster, &others, &node, operation).await?;
    }
    if let Some(machine) = machine {
        machine.reset(&node.cluster_id).await?;
    }
    api::insist(operation, || client.delete(&path)).await
}

fn unreachable(error: Error) -> Error {
    let way_out = "If the host is gone for good, forget this node with `kplan state rm`.";
    let hint = error.hint.as_ref().map_or(way_out.into(), |hint| format!("{hint}\n{way_out}"));
    error.hint(hint)
}
