//! Whether a node serves, and putting one back into service.

use serde_json::{Value as Json, json};
use tokio::time::sleep;

use super::api::{self, POLL};
use super::cluster::Cluster;
use super::drain::CORDON_ANNOTATION;
use super::node::Node;
use super::node_object::{self, not_ready_reason};
use super::{Context, certificates, etcd};
use crate::providers::kubernetes::{Client, condition, retry, segment};
use crate::providers::ssh::{self, Wait};
use crate::providers::{Environment, Health, Operation, ReadJson, Result};

/// An annotation of the static pods, which is new at each restart.
pub const RESTART_ANNOTATION: &str = "kplan/restart";

#[derive(Clone, Copy, PartialEq)]
pub enum Wanted<'a> {
    /// It can take work. The pods of a new control plane need not have passed their probes yet.
    Ready,
    Healthy,
    /// Its kubelet has reported since now, at its version, and its static pods have this mark.
    Restarted(Option<&'a str>),
}

/// Why the node is not as wanted. Causes are checked before their symptoms, so that the message names one.
async fn problem(
    environment: &Environment,
    cluster: &Cluster,
    client: &Client,
    node: &Node,
    live: Option<&Json>,
    wanted: Wanted<'_>,
) -> Result<Option<String>> {
    let Some(live) = live else { return Ok(Some("it is not in the cluster".into())) };
    if node_object::has_stopped_reporting(live) {
        return Ok(Some("its kubelet has stopped reporting".into()));
    }
    if node.is_control_plane()
        && let Some(why) = control_plane_problem(environment, cluster, client, node, wanted).await?
    {
        return Ok(Some(why));
    }
    let version = live["status"]["nodeInfo"].string("kubeletVersion");
    if matches!(wanted, Wanted::Restarted(_)) && version.trim_start_matches('v') != node.version {
        return Ok(Some(format!("its kubelet is still {version}")));
    }
    Ok(not_ready_reason(live).filter(|_| node.wait_for_ready).map(|why| format!("it is not Ready: {why}")))
}

async fn control_plane_problem(
    environment: &Environment,
    cluster: &Cluster,
    client: &Client,
    node: &Node,
    wanted: Wanted<'_>,
) -> Result<Option<String>> {
    if let Err(error) = ssh::host_of(environment, &node.object, Wait::Briefly).await {
        // The pods' probes lag. That will do to end an update, but not to take another node down.
        return match wanted {
            Wanted::Ready => static_pod_problem(client, node, wanted).await,
            _ => Ok(Some(format!("its etcd and API server cannot be asked without SSH: {error}"))),
        };
    }
    if cluster.external_etcd.is_none() && !etcd::is_healthy(environment, cluster, node).await {
        return Ok(Some("its etcd does not answer, or has no leader".into()));
    }
    if let Err(error) = api::reach_through(environment, cluster, node).await {
        return Ok(Some(format!("its API server is not ready: {error}")));
    }
    if wanted == Wanted::Ready { Ok(None) } else { static_pod_problem(client, node, wanted).await }
}

async fn static_pod_problem(client: &Client, node: &Node, wanted: Wanted<'_>) -> Result<Option<String>> {
    let on_node = segment(&format!("spec.nodeName={}", node.name));
    let query = format!(
        "/api/v1/namespaces/kube-system/pods?labelSelector=tier%3Dcontrol-plane&fieldSelector={on_node}"
    );
    let list = client.get(&query).await?.unwrap_or_default();
    let problem = |component: &str| {
        let pod = list.items("items").iter().find(|pod| pod["metadata"]["labels"]["component"] == component);
        let Some(pod) = pod else { return (component != "etcd").then(|| format!("it has no {component}")) };
        if matches!(wanted, Wanted::Restarted(Some(mark)) if pod["metadata"]["annotations"][RESTART_ANNOTATION] != mark)
        {
            return Some(format!("its {component} has not restarted yet"));
        }
        let reason = pod["status"]["containerStatuses"][0]["state"]["waiting"]["reason"].as_str();
        (condition(pod, "Ready")["status"] != "True")
            .then(|| format!("its {component} is {}", reason.unwrap_or("not ready")))
    };
    Ok(["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"].into_iter().find_map(problem))
}

/// The health of each of these nodes of one cluster.
pub async fn of_nodes(environment: &Environment, cluster: &Cluster, nodes: &[Node]) -> Result<Vec<Health>> {
    let access = api::reach(environment, cluster, &cluster.control_planes(&environment.inventory)).await?;
    let client = Client::new(access, environment)?;
    let list = client.get("/api/v1/nodes").await?.unwrap_or_default();
    let each = nodes.iter().map(|node| {
        let live = list.items("items").iter().find(|live| live["metadata"]["name"] == node.name.as_str());
        problem(environment, cluster, &client, node, live, Wanted::Healthy)
    });
    Ok(futures::future::try_join_all(each).await?.into_iter().map(Health::unless).collect())
}

/// With most certificates expired, no API answers until enough control planes have been renewed.
pub fn awaits_renewals(environment: &Environment, cluster: &Cluster, node: &Node) -> bool {
    let others = cluster.other_control_planes(&environment.inventory, node);
    let valid = others.iter().filter(|other| !certificates::have_expired(&other.object.private)).count();
    node.is_control_plane() && !etcd::keeps_quorum(others.len() + 1, valid + 1)
}

/// Waits through restarts of the API too. Returns a client that works, and the Node.
pub async fn wait(cx: Context<'_>, node: &Node, wanted: Wanted<'_>) -> Result<(Client, Json)> {
    let lease =
        format!("/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/{}", segment(&node.name));
    // A new kubelet reports first, and may restart the static pods just after that.
    let renewals = if node.is_control_plane() && wanted == Wanted::Restarted(None) { 2 } else { 1 };
    let (mut kept, mut reports) = (None, std::collections::BTreeSet::new());
    loop {
        let look = async {
            let client = match kept.take() {
                Some(client) => client,
                None => {
                    let api_nodes = cx.cluster.api_nodes_for(&cx.environment.inventory, node);
                    Client::new(api::reach(cx.environment, cx.cluster, &api_nodes).await?, cx.environment)?
                }
            };
            let live = client.get(&node_object::path(&node.name)).await?;
            let mut why = problem(cx.environment, cx.cluster, &client, node, live.as_ref(), wanted).await?;
            // For most of a minute after a kubelet has stopped, its Node still says that it is Ready.
            let was_away = live
                .as_ref()
                .is_some_and(|live| live["metadata"]["annotations"][CORDON_ANNOTATION].is_string());
            if was_away || matches!(wanted, Wanted::Restarted(_)) {
                reports
                    .insert(client.get(&lease).await?.unwrap_or_default()["spec"]["renewTime"].to_string());
                let is_stale = reports.len() <= renewals;
                why = why.or(is_stale.then(|| "its kubelet has not reported yet".to_owned()));
            }
            Result::<_>::Ok((client, live.unwrap_or_default(), why))
        };
        match look.await {
            Ok((client, live, None)) => return Ok((client, live)),
            Ok((client, _, Some(why))) => {
                cx.operation.waiting_for(format!("the node to be Ready ({why})"));
                kept = Some(client);
            }
            Err(error) => cx.operation.waiting_for(format!("the API ({error})")),
        }
        sleep(POLL).await;
    }
}

/// Waits until it is Ready, and uncordons it if it was kplan that cordoned it.
pub async fn return_to_service(environment: &Environment, node: &Node, operation: &Operation) -> Result<()> {
    let cluster = Cluster::find(&environment.inventory, &node.cluster_id)?;
    if awaits_renewals(environment, &cluster, node) {
        return Ok(());
    }
    let cx = Context { environment, cluster: &cluster, operation };
    let (client, live) = wait(cx, node, Wanted::Ready).await?;
    let Some(mark) = live["metadata"]["annotations"][CORDON_ANNOTATION].as_str() else { return Ok(()) };
    let patch = json!({"metadata": {"annotations": {CORDON_ANNOTATION: null}}, "spec": {"unschedulable": mark != "kplan"}});
    let path = node_object::path(&node.name);
    retry(operation, || client.merge_patch(&path, &patch)).await.map(drop)
}
