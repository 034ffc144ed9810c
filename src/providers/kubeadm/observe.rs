//! Refreshes nodes and join tokens. If the cluster does not answer they are taken as recorded, so that
//! an outage never plans a replacement.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::Value as Json;
use tokio::sync::OnceCell;

use super::cluster::Cluster;
use super::node::Node;
use super::node_object;
use super::removal::LEAVING;
use super::{api, certificates, etcd, token};
use crate::providers::kubernetes::Client;
use crate::providers::rollout::set_down;
use crate::providers::ssh::{self, Wait};
use crate::providers::{Environment, Memo, Object, Observed, ReadJson, Result, Shared};

/// The clusters that could not be read, by id.
pub type Outages = BTreeMap<String, Outage>;

#[derive(Clone)]
pub struct Outage {
    pub cause: String,
    /// Members of its etcd say that they have no leader.
    pub lost_quorum: bool,
}

/// A cluster that answers, with the list of its Nodes.
type Reading = Shared<(Client, Json)>;

/// Lets all objects of one cluster share one reading of it.
#[derive(Default)]
pub struct Readings(Memo<OnceCell<Result<Reading, Outage>>>);

impl Readings {
    /// `None` if the object's cluster does not answer, or is not to be read.
    async fn of(&self, environment: &Environment, object: &Object) -> Option<Reading> {
        let id = Some(cluster_id(object)).filter(|_| is_read(environment, object))?;
        self.0.entry(id).get_or_init(|| read_cluster(environment, id)).await.clone().ok()
    }

    /// Ends a refresh, which closes its tunnels.
    pub fn finish(&self) -> Outages {
        self.0.take().into_iter().filter_map(|(id, cell)| Some((id, cell.get()?.clone().err()?))).collect()
    }
}

fn cluster_id(object: &Object) -> &str {
    object.string("cluster_id")
}

/// The sandbox has no cluster to read, and one that is being restored has nothing true to say.
fn is_read(environment: &Environment, object: &Object) -> bool {
    environment.sandbox.is_none() && environment.inventory.snapshot_for(cluster_id(object)).is_none()
}

pub async fn node(environment: &Environment, readings: &Readings, prior: &Object) -> Observed {
    let Ok(mut node) = Node::of(prior) else { return prior.clone().into() };
    // Certificates are read over SSH, since the API does not answer once they have expired.
    let read_certificates = async {
        if node.is_control_plane()
            && node.has_joined()
            && is_read(environment, prior)
            && let Ok(host) = ssh::host_of(environment, prior, Wait::Briefly).await
        {
            let _ = certificates::record(&host, &mut node.object).await;
        }
    };
    let (reading, ()) = futures::join!(readings.of(environment, prior), read_certificates);
    observe_node(environment, &node, reading.as_ref().map(|reading| &reading.1))
}

async fn read_cluster(environment: &Environment, id: &str) -> Result<Reading, Outage> {
    let cluster = Cluster::find(&environment.inventory, id);
    let api_nodes =
        cluster.as_ref().map(|cluster| cluster.control_planes(&environment.inventory)).unwrap_or_default();
    let read = async {
        let client = Client::new(
            api::reach(environment, cluster.as_ref().map_err(Clone::clone)?, &api_nodes).await?,
            environment,
        )?;
        let nodes = client.get("/api/v1/nodes").await?.unwrap_or_default();
        Result::<_>::Ok((client, nodes))
    };
    let error = match read.await {
        Ok(reading) => return Ok(Shared::new(reading)),
        Err(error) => error,
    };
    let lost_quorum = match &cluster {
        Ok(cluster) if cluster.external_etcd.is_none() => {
            etcd::has_lost_quorum(environment, cluster, &api_nodes).await
        }
        _ => false,
    };
    Err(Outage { cause: error.message.split_whitespace().join(" "), lost_quorum })
}

fn observe_node(environment: &Environment, node: &Node, nodes: Option<&Json>) -> Observed {
    let is_named = |live: &&Json| live["metadata"]["name"] == node.name.as_str();
    let live = nodes.map(|nodes| nodes.items("items").iter().find(is_named));
    let mut observed =
        live.flatten().map_or(node.object.clone().into(), |live| node_object::observe(node, live));
    let broken = if node.is_control_plane() && environment.inventory.snapshot_for(&node.cluster_id).is_some()
    {
        Some("etcd is restored from a snapshot")
    } else if node.object.private.contains_key(LEAVING) {
        Some("its removal did not finish")
    } else {
        (node.has_joined() && live == Some(None)).then_some("it is no longer in the cluster")
    };
    observed.broken = broken.map(String::from);
    let has_stopped_reporting =
        live.map_or(node.is_down(), |live| live.is_none_or(node_object::has_stopped_reporting));
    let is_down = broken.is_some()
        || !node.has_joined()
        || has_stopped_reporting
        || certificates::have_expired(&node.object.private);
    set_down(&mut observed.object, is_down);
    observed
}

pub async fn token(environment: &Environment, readings: &Readings, prior: &Object) -> Observed {
    let path = token::path(prior.string("token"));
    let mut observed = Observed::from(prior.clone());
    if let Some(reading) = readings.of(environment, prior).await
        && reading.0.get(&path).await == Ok(None)
    {
        observed.notes.push("Its token has expired or was revoked. `--replace` makes a new one.".into());
    }
    observed
}
