//! What the cluster itself keeps of its settings: kubeadm's configuration, CoreDNS and kube-proxy.
//! A ConfigMap says what they were last made from, so that they are written only when they differ.

use serde_json::{Value as Json, json};

use super::Context;
use super::cluster::Cluster;
use super::config;
use super::host::NodeHost;
use super::node::Node;
use super::setup::Inputs;
use crate::providers::kubernetes::{Client, retry};
use crate::providers::sha256::sha256;
use crate::providers::ssh::Wait;
use crate::providers::{Operation, Result};

const CONFIG_MAPS: &str = "/api/v1/namespaces/kube-system/configmaps";
const RECORD: &str = "kplan-settings";
const CORE_DNS: &str = "/apis/apps/v1/namespaces/kube-system/deployments/coredns";
const KUBE_PROXY: &str = "/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy";

pub fn record_path(name: &str) -> String {
    format!("{CONFIG_MAPS}/{name}")
}

/// The data of one of kplan's own ConfigMaps, or null.
pub async fn read_record(client: &Client, name: &str, operation: &Operation) -> Result<Json> {
    let path = record_path(name);
    Ok(retry(operation, || client.get(&path)).await?.unwrap_or_default()["data"].take())
}

/// Sets these keys, and keeps the others.
pub async fn write_record(client: &Client, name: &str, data: Json, operation: &Operation) -> Result<()> {
    let (path, body) = (record_path(name), json!({"metadata": {"name": name}, "data": data}));
    let write = || async {
        match client.get(&path).await? {
            Some(_) => client.merge_patch(&path, &body).await,
            None => client.post(CONFIG_MAPS, &body).await,
        }
    };
    retry(operation, write).await.map(drop)
}

fn config_digest(cluster: &Cluster, node: &Node) -> String {
    sha256(config::shared(cluster, node).as_bytes())
}

fn add_ons_digest(cluster: &Cluster) -> String {
    let patches = &cluster.config_patches;
    let dns_patches = Vec::from_iter(cluster.patches.iter().filter(|(name, _)| name.starts_with("coredns")));
    let (proxy, dns) = (&patches["KubeProxyConfiguration"], &patches["ClusterConfiguration"]["dns"]);
    sha256(json!([cluster.version, cluster.image_repository, proxy, dns, dns_patches]).to_string().as_bytes())
}

/// Once they have all been written, as by `kubeadm init`.
pub async fn record_all(
    client: &Client,
    cluster: &Cluster,
    node: &Node,
    operation: &Operation,
) -> Result<()> {
    let data = json!({"config": config_digest(cluster, node), "add-ons": add_ons_digest(cluster)});
    write_record(client, RECORD, data, operation).await
}

async fn run(cx: Context<'_>, on: &Node, add_ons: &str) -> Result<()> {
    let machine = NodeHost::connect(cx.environment, on, cx.operation, Wait::Briefly).await?;
    // The files that the host's API server reads stay as they are until its turn.
    let inputs = |inputs: Inputs, files: &mut config::Files| {
        *files = config::patches(cx.cluster);
        inputs.var("add_ons", add_ons)
    };
    machine.configured_step("store the cluster's configuration", "publish", (cx.cluster, on), inputs).await
}

/// Before anything that reads kubeadm's configuration from the cluster. `on` is a control plane.
pub async fn config(cx: Context<'_>, client: &Client, on: &Node) -> Result<()> {
    let wanted = config_digest(cx.cluster, on);
    if read_record(client, RECORD, cx.operation).await?["config"] != wanted {
        run(cx, on, "").await?;
        write_record(client, RECORD, json!({"config": wanted}), cx.operation).await?;
    }
    Ok(())
}

/// Updates the add-ons that the cluster has, once all `control_planes` have its version.
pub async fn add_ons(cx: Context<'_>, client: &Client, control_planes: &[Node]) -> Result<()> {
    let are_upgraded = control_planes.iter().all(|node| node.version == cx.cluster.version);
    let (Some(on), wanted) = (control_planes.first().filter(|_| are_upgraded), add_ons_digest(cx.cluster))
    else {
        return Ok(());
    };
    if read_record(client, RECORD, cx.operation).await?["add-ons"] == wanted {
        return Ok(());
    }
    let mut present = Vec::new();
    for (name, path) in [("coredns", CORE_DNS), ("kube-proxy", KUBE_PROXY)] {
        present.extend(retry(cx.operation, || client.get(path)).await?.map(|_| name));
    }
    run(cx, on, &present.join(" ")).await?;
    let proxy = &cx.cluster.config_patches["KubeProxyConfiguration"];
    if present.contains(&"kube-proxy") && !proxy.is_null() {
        // kube-proxy reads its configuration only as it starts.
        let annotations = json!({"kplan/config": sha256(proxy.to_string().as_bytes())});
        let patch = json!({"spec": {"template": {"metadata": {"annotations": annotations}}}});
        retry(cx.operation, || client.merge_patch(KUBE_PROXY, &patch)).await?;
    }
    record_all(client, cx.cluster, on, cx.operation).await
}
