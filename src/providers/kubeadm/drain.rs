//! Moves the pods off a node, as `kubectl drain` does.

use http::Method;
use serde_json::{Value as Json, json};
use tokio::time::sleep;

use super::api::POLL;
use super::node_object;
use crate::providers::kubernetes::{Client, Reply, retry};
use crate::providers::{Operation, ReadJson, Result};

/// An annotation of a Node that kplan has drained: `kplan`, or `user` if it was cordoned already.
pub const CORDON_ANNOTATION: &str = "kplan/cordoned-by";

/// Pods of DaemonSets, static pods and those that have ended are not evicted.
fn must_move(pod: &Json) -> bool {
    let is_bound = pod["metadata"]
        .items("ownerReferences")
        .iter()
        .any(|owner| owner["kind"] == "DaemonSet" || owner["kind"] == "Node");
    !is_bound && pod["status"]["phase"] != "Succeeded" && pod["status"]["phase"] != "Failed"
}

/// Evicts, so that disruption budgets hold. A node that is not in the cluster needs no drain.
pub async fn drain(client: &Client, name: &str, operation: &Operation) -> Result<()> {
    let (node, query) = (node_object::path(name), node_object::pods_path(name));
    let Some(live) = retry(operation, || client.get(&node)).await? else { return Ok(()) };
    let by = if live["spec"]["unschedulable"] == true { "user" } else { "kplan" };
    let by = live["metadata"]["annotations"][CORDON_ANNOTATION].as_str().unwrap_or(by);
    let cordon =
        json!({"metadata": {"annotations": {CORDON_ANNOTATION: by}}, "spec": {"unschedulable": true}});
    retry(operation, || client.merge_patch(&node, &cordon)).await?;
    let two = retry(operation, || client.get("/api/v1/nodes?limit=2")).await?.unwrap_or_default();
    if two.items("items").len() < 2 {
        // No other node could take the pods, so a disruption budget would block the drain for ever.
        return Ok(());
    }
    loop {
        // The pods of a dead node serve no one and never end, and their budget may never let them go.
        if retry(operation, || client.get(&node))
            .await?
            .is_none_or(|live| node_object::has_stopped_reporting(&live))
        {
            return Ok(());
        }
        let list = retry(operation, || client.get(&query)).await?.unwrap_or_default();
        let mut obstacles = Vec::new();
        for pod in list.items("items").iter().filter(|pod| must_move(pod)) {
            let [namespace, name] = ["namespace", "name"].map(|field| pod["metadata"].string(field));
            let refusal = match pod["metadata"]["deletionTimestamp"].is_null() {
                true => retry(operation, || evict(client, pod)).await?,
                false => None,
            };
            match refusal {
                Some(why) => {
                    obstacles.insert(0, format!("the eviction of the pod {namespace}/{name} ({why})"))
                }
                None => obstacles.push(format!("the pod {namespace}/{name} to end")),
            }
        }
        let Some(obstacle) = obstacles.first() else { return Ok(()) };
        operation.waiting_for(obstacle);
        sleep(POLL).await;
    }
}

/// Returns why not, if a budget forbids it for now.
async fn evict(client: &Client, pod: &Json) -> Result<Option<String>> {
    let path = format!("{}/eviction", node_object::pod_path(pod));
    let (name, namespace) = (&pod["metadata"]["name"], &pod["metadata"]["namespace"]);
    let body = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name, "namespace": namespace}});
    match client.request(Method::POST, &path, "application/json", Some(&body)).await? {
        Reply { status: 404, .. } => Ok(None),
        Reply { status: 429, body, .. } => {
            let cause = body["details"].items("causes").first().unwrap_or(&body);
            Ok(Some(cause["message"].as_str().unwrap_or("too many requests").to_owned()))
        }
        reply => reply.accepted().map(|_| None),
    }
}
