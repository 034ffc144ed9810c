//! A node's Node object: its labels, its taints and whether it is Ready.

use serde_json::{Value as Json, json};

use super::node::Node;
use super::node_schema::{format_taint, parse_taint};
use crate::net::ErrorKind;
use crate::providers::kubernetes::{Client, condition, retry, segment};
use crate::providers::{Error, Observed, Operation, ReadJson, Result};

/// An annotation of each Node that kplan has joined.
pub const NODE_ANNOTATION: &str = "kplan/node";

pub fn is_control_plane(live: &Json) -> bool {
    live["metadata"]["labels"].get("node-role.kubernetes.io/control-plane").is_some()
}

pub fn path(name: &str) -> String {
    format!("/api/v1/nodes/{}", segment(name))
}

pub fn taint_objects(taints: &[String]) -> Vec<Json> {
    let object = |[key, value, effect]: [&str; 3]| json!({"key": key, "value": value, "effect": effect});
    taints.iter().filter_map(|taint| parse_taint(taint)).map(object).collect()
}

/// Whether one of `taints` has the key and effect of `live`.
fn declares(taints: &[String], live: &Json) -> bool {
    taints
        .iter()
        .filter_map(|taint| parse_taint(taint))
        .any(|[key, _, effect]| live["key"] == key && live["effect"] == effect)
}

/// Whether the cluster has given up hearing from its kubelet.
pub fn has_stopped_reporting(live: &Json) -> bool {
    condition(live, "Ready")["status"] == "Unknown"
}

/// Why the Node is not Ready, in the kubelet's words.
pub fn not_ready_reason(live: &Json) -> Option<&str> {
    let condition = condition(live, "Ready");
    (condition["status"] != "True").then(|| {
        condition["message"].as_str().unwrap_or("the kubelet has not reported").trim_end_matches('.')
    })
}

/// Sets what `node` declares, and removes what only `prior` did.
pub async fn label_and_taint(
    client: &Client,
    prior: Option<&Node>,
    node: &Node,
    operation: &Operation,
) -> Result<()> {
    let path = path(&node.name);
    let dropped = prior.iter().flat_map(|prior| prior.labels.keys()).map(|key| (key.clone(), Json::Null));
    let labels: Json =
        dropped.chain(node.labels.iter().map(|(key, value)| (key.clone(), value.as_str().into()))).collect();
    let attempt = || async {
        let live = client.get(&path).await?.ok_or_else(|| {
            Error::new(format!("the Node {} is not registered", node.name)).of_kind(ErrorKind::Busy)
        })?;
        let is_foreign = |taint: &&Json| {
            !declares(&node.taints, taint) && !prior.is_some_and(|prior| declares(&prior.taints, taint))
        };
        let taints: Json = live["spec"]
            .items("taints")
            .iter()
            .filter(is_foreign)
            .cloned()
            .chain(taint_objects(&node.taints))
            .collect();
        // Controllers write the same list, so the patch holds only for the version that was read.
        let patch = json!({"metadata": {"labels": labels, "annotations": {NODE_ANNOTATION: node.id}, "resourceVersion": live["metadata"]["resourceVersion"]}, "spec": {"taints": taints}});
        client.merge_patch(&path, &patch).await
    };
    retry(operation, attempt).await.map(drop)
}

/// `node`, with what has become of the labels and taints that it declares.
pub fn observe(node: &Node, live: &Json) -> Observed {
    let labels = node
        .labels
        .keys()
        .filter_map(|key| Some((key.clone(), live["metadata"]["labels"].get(key)?.clone())));
    let own = live["spec"].items("taints").iter().filter(|taint| declares(&node.taints, taint));
    let mut taints: Vec<_> =
        own.map(|taint| format_taint(["key", "value", "effect"].map(|part| taint.string(part)))).collect();
    taints.sort();
    let mut observed = Observed::from(node.object.clone());
    observed.object.set_all(json!({"labels": Json::from_iter(labels), "taints": taints}));
    observed.notes.extend(
        not_ready_reason(live)
            .filter(|_| !has_stopped_reporting(live))
            .map(|why| format!("It is not Ready: {why}.")),
    );
    let running = live["status"]["nodeInfo"].string("kubeletVersion").trim_start_matches('v');
    observed.notes.extend(
        (running != node.version).then(|| format!("Its kubelet is {running}, and not {}.", node.version)),
    );
    observed
}

pub fn pods_path(name: &str) -> String {
    format!("/api/v1/pods?fieldSelector={}", segment(&format!("spec.nodeName={name}")))
}

pub fn pod_path(pod: &Json) -> String {
    let [namespace, name] = ["namespace", "name"].map(|field| segment(pod["metadata"].string(field)));
    format!("/api/v1/namespaces/{namespace}/pods/{name}")
}

/// Deletes the Node, and the records of its static pods: kubeadm would take those for a control plane.
pub async fn delete(client: &Client, name: &str, operation: &Operation) -> Result<()> {
    let (node, pods) = (path(name), pods_path(name));
    retry(operation, || client.delete(&node)).await?;
    let list = retry(operation, || client.get(&pods)).await?.unwrap_or_default();
    let is_static = |pod: &&Json| pod["metadata"]["annotations"]["kubernetes.io/config.mirror"].is_string();
    for pod in list.items("items").iter().filter(is_static) {
        let path = format!("{}?gracePeriodSeconds=0", pod_path(pod));
        retry(operation, || client.delete(&path)).await?;
    }
    Ok(())
}
