//! Reads what has become of nodes and tokens. Silence is never a reason to replace anything.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use serde_json::Value as Json;

use super::cluster::Cluster;
use super::leave::LEAVING;
use super::node::Node;
use super::registration::{self, items};
use super::{JOIN, api, certificates, etcd, token};
use crate::providers::kubernetes::Client;
use crate::providers::local::text;
use crate::providers::service::set_down;
use crate::providers::ssh::{self, Patience};
use crate::providers::{Environment, Object, Observed, Result};

/// The clusters that could not be read, by id.
pub type Outages = BTreeMap<String, Outage>;

#[derive(Clone)]
pub struct Outage {
    pub cause: String,
    /// Members of its etcd say that they have no leader.
    pub lost_quorum: bool,
}

/// A cluster that answers, with the list of its Nodes.
type Reading = (Client, Json);

fn cluster_id(object: &Object) -> &str {
    text(&object.attributes, "cluster_id").unwrap_or_default()
}

/// Gives the objects in their order. A simulated one is as it was recorded.
pub async fn refresh(
    environment: &Environment,
    objects: &[(&str, &Object)],
    simulated: bool,
) -> (Vec<Observed>, Outages) {
    let is_read = |id: &&str| !simulated && environment.inventory.snapshot_for(id).is_none();
    let ids: BTreeSet<_> = objects.iter().map(|(_, object)| cluster_id(object)).filter(is_read).collect();
    // Apart from the API, which expired certificates would have taken away.
    let with_certificates = async |&(kind, prior): &(&str, &Object)| {
        let mut object = prior.clone();
        let is_control_plane =
            kind != JOIN && Node::of(prior).is_ok_and(|node| node.is_control_plane() && node.has_joined());
        if is_control_plane
            && ids.contains(cluster_id(prior))
            && let Ok(host) = ssh::host_of(environment, prior, Patience::Brief).await
        {
            let _ = certificates::record(&host, &mut object).await;
        }
        object
    };
    let (readings, known) = futures::join!(
        join_all(ids.iter().map(|id| read_cluster(environment, id))),
        join_all(objects.iter().map(with_certificates)),
    );
    let readings: BTreeMap<_, _> = ids.iter().copied().zip(readings).collect();
    let mut seen = Vec::new();
    for (&(kind, _), object) in objects.iter().zip(known) {
        let reading = readings.get(cluster_id(&object)).and_then(|reading| reading.as_ref().ok());
        seen.push(match Node::of(&object) {
            Ok(node) if kind != JOIN => observe_node(environment, &node, reading),
            _ => observe_token(object, reading).await,
        });
    }
    let outages = readings.into_iter().filter_map(|(id, reading)| Some((id.to_owned(), reading.err()?)));
    (seen, outages.collect())
}

async fn read_cluster(environment: &Environment, id: &str) -> std::result::Result<Reading, Outage> {
    let cluster = Cluster::find(&environment.inventory, id);
    let ways =
        cluster.as_ref().map(|cluster| cluster.control_planes(&environment.inventory)).unwrap_or_default();
    let read = async {
        let client = Client::new(
            api::reach(environment, cluster.as_ref().map_err(Clone::clone)?, &ways).await?,
            environment,
        )?;
        let nodes = client.get("/api/v1/nodes").await?.unwrap_or_default();
        Result::Ok((client, nodes))
    };
    let error = match read.await {
        Ok(reading) => return Ok(reading),
        Err(error) => error,
    };
    let lost_quorum = match &cluster {
        Ok(cluster) if cluster.external_etcd.is_none() => {
            etcd::has_lost_quorum(environment, cluster, &ways).await
        }
        _ => false,
    };
    Err(Outage { cause: Vec::from_iter(error.message.split_whitespace()).join(" "), lost_quorum })
}

fn observe_node(environment: &Environment, node: &Node, reading: Option<&Reading>) -> Observed {
    let is_named = |live: &&Json| live["metadata"]["name"] == node.name.as_str();
    let live = reading.map(|(_, nodes)| items(nodes, "/items").iter().find(is_named));
    let mut observed =
        live.flatten().map_or(node.object.clone().into(), |live| registration::observe(node, live));
    let broken = if node.is_control_plane() && environment.inventory.snapshot_for(&node.cluster_id).is_some()
    {
        Some("etcd is restored from a snapshot")
    } else if node.object.private.contains_key(LEAVING) {
        Some("its removal did not finish")
    } else {
        (node.has_joined() && live == Some(None)).then_some("it is no longer in the cluster")
    };
    observed.broken = broken.map(String::from);
    let is_silent = live.map_or(node.is_down(), |live| live.is_none_or(registration::is_silent));
    let is_down = broken.is_some()
        || !node.has_joined()
        || is_silent
        || certificates::have_expired(&node.object.private);
    set_down(&mut observed.object, is_down);
    observed
}

async fn observe_token(object: Object, reading: Option<&Reading>) -> Observed {
    let path = token::path(text(&object.attributes, "token").unwrap_or_default());
    let mut observed = Observed::from(object);
    if let Some((client, _)) = reading
        && client.get(&path).await == Ok(None)
    {
        observed.notes.push("Its token has expired or was revoked. `--replace` makes a new one.".into());
    }
    observed
}
