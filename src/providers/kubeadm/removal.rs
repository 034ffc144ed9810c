//! Takes a node out of service, and out of its cluster.

use super::cluster::Cluster;
use super::host::NodeHost;
use super::node::Node;
use super::setup::Inputs;
use super::{CLUSTER, Context, api, backup, drain, etcd, node_object, publish};
use crate::providers::kubernetes::retry;
use crate::providers::ssh::Wait;
use crate::providers::{Attributes, Environment, Error, Object, Operation, Result};

/// In `private`: its removal has gone too far for it to serve again.
pub const LEAVING: &str = "leaving";

pub async fn withdraw(environment: &Environment, node: &Node, operation: &Operation) -> Result<()> {
    let cluster = Cluster::find(&environment.inventory, &node.cluster_id)?;
    let cx = Context { environment, cluster: &cluster, operation };
    let api_nodes = cluster.api_nodes_for(&environment.inventory, node);
    drain::drain(&api::client(cx, &api_nodes).await?, &node.name, operation).await
}

pub async fn delete(environment: &Environment, prior: &Object, operation: &Operation) -> Result<()> {
    let (inventory, node) = (&environment.inventory, Node::of(prior)?);
    let staying = inventory.find(CLUSTER, &node.cluster_id).filter(|cluster| !cluster.to_delete);
    let cluster = staying.map(|cluster| Cluster::of(&cluster.record.object)).transpose()?;
    let others =
        cluster.as_ref().map(|cluster| cluster.other_control_planes(inventory, &node)).unwrap_or_default();
    let server = node.server_id.as_ref().and_then(|id| inventory.find("openstack_server", id));
    let connect = || NodeHost::connect(environment, &node, operation, Wait::Briefly);
    if node.is_control_plane() && inventory.snapshot_for(&node.cluster_id).is_some() {
        return match connect().await {
            Ok(machine) => backup::back_up_and_reset(&machine, &node, operation).await,
            // It could go on serving the old data.
            Err(error) if server.as_ref().is_some_and(|server| !server.to_delete) => Err(unreachable(error)),
            Err(error) => {
                let notice = format!("it could not be reset, so its host must stay off: {}", error.message);
                if node.server_id.is_none() {
                    operation.notice(notice);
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
        // No cluster is left to update. The host needs a reset only if its server stays.
        return match (server, &node.server_id) {
            (Some(server), _) if server.to_delete => Ok(()),
            (None, Some(_)) => match connect().await {
                Ok(machine) => machine.reset(&node.cluster_id).await,
                Err(_) => Ok(()),
            },
            _ => connect().await.map_err(unreachable)?.reset(&node.cluster_id).await,
        };
    };
    let cx = Context { environment, cluster: &cluster, operation };
    let client = api::client(cx, &others).await?;
    let path = node_object::path(&node.name);
    let live = retry(operation, || client.get(&path)).await?;
    let alive =
        !node.is_down() && live.as_ref().is_some_and(|live| !node_object::has_stopped_reporting(live));
    // A kubelet that runs on would bring the node back, so a live host must be reached first.
    let machine = match connect().await {
        Err(error) if alive && !server.is_some_and(|server| server.to_delete) => {
            return Err(unreachable(error));
        }
        machine => machine.ok(),
    };
    if alive {
        drain::drain(&client, &node.name, operation).await?;
    }
    if holds_data(&cluster) {
        etcd::prepare_removal(cx, &others, &node).await?;
    }
    operation.note(Attributes::from_iter([(LEAVING.into(), true.into())])).await?;
    if let Some(machine) = machine.as_ref().filter(|_| node.is_control_plane()) {
        machine.step("stop its API server", "stop_api", &Inputs::default().var("owner", &cluster.id)).await?;
    }
    if holds_data(&cluster) {
        etcd::remove_member(cx, &others, &node).await?;
    }
    if let Some(machine) = machine {
        machine.reset(&node.cluster_id).await?;
    }
    node_object::delete(&client, &node.name, operation).await?;
    match node.is_control_plane() {
        true => publish::add_ons(cx, &client, &others).await,
        false => Ok(()),
    }
}

fn unreachable(error: Error) -> Error {
    let way_out = "If the host is gone for good, forget this node with `kplan state rm`.";
    let hint = error.hint.as_ref().map_or(way_out.into(), |hint| format!("{hint}\n{way_out}"));
    error.hint(hint)
}
