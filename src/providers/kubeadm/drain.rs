//! Moves the pods off a node, as `kubectl drain` does.

use http::Method;
use serde_json::{Value as Json, json};
use tokio::time::sleep;

use super::api::{POLL, insist};
use super::registration::{self, items};
use crate::providers::kubernetes::{Client, accepted, segment};
use crate::providers::{Operation, Result};

/// What belongs to the node itself, or has ended, needs no other place.
fn must_move(pod: &Json) -> bool {
    let is_bound = items(pod, "/metadata/ownerReferences")
        .iter()
        .any(|owner| owner["kind"] == "DaemonSet" || owner["kind"] == "Node");
    !is_bound && pod["status"]["phase"] != "Succeeded" && pod["status"]["phase"] != "Failed"
}

/// Evicts, so that disruption budgets hold. Only a node that is `alive` can report its pods gone.
pub async fn drain(client: &Client, name: &str, alive: bool, operation: &Operation) -> Result<()> {
    let (node, cordon) = (registration::path(name), json!({"spec": {"unschedulable": true}}));
    insist(operation, || client.merge_patch(&node, &cordon)).await?;
    let query = format!("/api/v1/pods?fieldSelector={}", segment(&format!("spec.nodeName={name}")));
    loop {
        let list = insist(operation, || client.get(&query)).await?.unwrap_or_default();
        let mut obstacles = Vec::new();
        for pod in items(&list, "/items").iter().filter(|pod| must_move(pod)) {
            let [namespace, name] =
                ["namespace", "name"].map(|field| pod["metadata"][field].as_str().unwrap_or_default());
            let refusal = match pod["metadata"]["deletionTimestamp"].is_null() {
                true => insist(operation, || evict(client, namespace, name)).await?,
                false => None,
            };
            match refusal {
                Some(why) => {
                    obstacles.insert(0, format!("the eviction of the pod {namespace}/{name} ({why})"))
                }
                None if alive => obstacles.push(format!("the pod {namespace}/{name} to end")),
                None => {}
            }
        }
        let Some(obstacle) = obstacles.first() else { return Ok(()) };
        operation.waiting_for(obstacle);
        sleep(POLL).await;
    }
}

/// Returns why not, if a budget forbids it for now.
async fn evict(client: &Client, namespace: &str, name: &str) -> Result<Option<String>> {
    let path = format!("/api/v1/namespaces/{}/pods/{}/eviction", segment(namespace), segment(name));
    let body = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name, "namespace": namespace}});
    match client.request(Method::POST, &path, "application/json", Some(&body)).await? {
        (404, _) => Ok(None),
        (429, status) => {
            let cause = items(&status, "/details/causes").first().unwrap_or(&status);
            Ok(Some(cause["message"].as_str().unwrap_or("too many requests").to_owned()))
        }
        answer => accepted(answer).map(|_| None),
    }
}
