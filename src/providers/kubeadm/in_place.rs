//! Changes a node that has joined: upgrades it, writes its settings anew, renews its certificates.

use serde_json::json;

use super::config::{Files, PATCHES};
use super::health::{self, RESTART_ANNOTATION, Wanted};
use super::host::NodeHost;
use super::node::Node;
use super::setup::Inputs;
use super::version::Version;
use super::{Context, api, certificates, publish};
use crate::providers::kubernetes::retry;
use crate::providers::{Attributes, Result};

/// In `private`: its host may be anywhere between the old settings and the new. It has the version that
/// kubeadm has been told to upgrade to, if any.
const CHANGING: &str = "changing";
const STATIC_PODS: [&str; 4] = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"];

pub fn was_interrupted(private: &Attributes) -> bool {
    private.contains_key(CHANGING)
}

/// The newest version that it may be running.
pub fn furthest_version(node: &Node) -> Option<Version> {
    let attempted = node.object.private.get(CHANGING).and_then(|note| Version::parse(note.as_str()?));
    Version::parse(&node.version).max(attempted)
}

/// What an update has to do, beyond running the host's set-up again.
pub struct Work {
    upgrades: bool,
    /// kubeadm's settings have changed.
    reconfigures: bool,
    renews: bool,
}

impl Work {
    pub fn between(prior: &Node, node: &Node) -> Option<Self> {
        let work = Self {
            upgrades: prior.version != node.version,
            reconfigures: prior.kubeadm_settings != node.kubeadm_settings
                || was_interrupted(&prior.object.private),
            // A plan asks for a renewal by making the expiry unknown. An expiry that was never read is
            // unknown too, and asks for nothing.
            renews: node.is_control_plane()
                && !node.object.attributes.contains_key(certificates::EXPIRY)
                && prior.object.attributes.get(certificates::EXPIRY).is_some_and(|date| !date.is_null()),
        };
        let on_host =
            (&prior.host_settings, &prior.kubelet_args) != (&node.host_settings, &node.kubelet_args);
        (work.upgrades || work.reconfigures || work.renews || on_host).then_some(work)
    }

    pub async fn run(
        &self,
        cx: Context<'_>,
        machine: &NodeHost<'_>,
        prior: &Node,
        node: &mut Node,
    ) -> Result<()> {
        if !was_interrupted(&prior.object.private) {
            cx.operation.note(Attributes::from_iter([(CHANGING.into(), true.into())])).await?;
        }
        if self.upgrades {
            upgrade(cx, machine, prior, node).await?;
        }
        machine.set_up(cx.cluster, node).await?;
        let mut mark = None;
        if node.is_control_plane() {
            if self.upgrades {
                certificates::record_new(machine.host(), cx.cluster, &mut node.object).await?;
            }
            // An upgrade renews the certificates of the pods that it changes, which may not be all.
            let renew_before = certificates::renew_before(cx.cluster.renew_before.as_deref());
            let renews =
                self.renews && (!self.upgrades || certificates::is_due(&node.object.private, renew_before));
            if self.reconfigures || renews {
                mark = Some(cx.operation.marker.token.as_str());
                let restarts = |inputs, files: &mut Files| {
                    files.extend(restart_patches(&cx.operation.marker.token));
                    inputs
                };
                let what = "write the certificates and static pods";
                machine.configured_step(what, "reconfigure", (cx.cluster, &*node), restarts).await?;
                certificates::record_new(machine.host(), cx.cluster, &mut node.object).await?;
            }
        }
        if !health::awaits_renewals(cx.environment, cx.cluster, node) {
            health::wait(cx, node, Wanted::Restarted(mark)).await?;
            self.finish(cx, machine, node).await?;
        }
        node.object.private.remove(CHANGING);
        Ok(())
    }

    /// What needs the API, which a bad setting may have taken away until now.
    async fn finish(&self, cx: Context<'_>, machine: &NodeHost<'_>, node: &Node) -> Result<()> {
        if node.is_control_plane() && (self.upgrades || self.reconfigures || self.renews) {
            machine.step("check the certificates that it serves", "check_served", &Inputs::default()).await?;
            let mut all = cx.cluster.api_nodes_for(&cx.environment.inventory, node);
            let client = api::client(cx, &all).await?;
            publish::config(cx, &client, node).await?;
            all.reverse();
            publish::add_ons(cx, &client, &all).await?;
        }
        if self.reconfigures && !self.upgrades {
            let what = "write the kubelet's configuration";
            machine
                .configured_step(what, "update_kubelet_config", (cx.cluster, node), |inputs, _| inputs)
                .await?;
            health::wait(cx, node, Wanted::Restarted(None)).await?;
        }
        Ok(())
    }
}

async fn upgrade(cx: Context<'_>, machine: &NodeHost<'_>, prior: &Node, node: &Node) -> Result<()> {
    machine.install_kubeadm(cx.cluster, node).await?;
    let mut action = "node".to_owned();
    if node.is_control_plane() {
        let api_nodes = cx.cluster.api_nodes_for(&cx.environment.inventory, node);
        let client = api::client(cx, &api_nodes).await?;
        publish::config(cx, &client, node).await?;
        if !api_nodes.iter().any(|other| other.id != node.id && other.version == node.version) {
            action = format!("apply --yes v{}", node.version);
        }
        if api_nodes.len() > 1 && cx.cluster.external_etcd.is_none() {
            restart_api_server(cx, machine, node).await?;
        }
    }
    cx.operation.note(Attributes::from_iter([(CHANGING.into(), node.version.as_str().into())])).await?;
    // The files are in the forms that the old version reads, since kubeadm may roll back to it.
    let inputs = |inputs: Inputs, _: &mut Files| inputs.var("action", action);
    machine.configured_step("run `kubeadm upgrade`", "upgrade", (cx.cluster, prior), inputs).await
}

/// kubeadm restarts etcd under a running API server, which then stalls for up to a minute. A kubelet keeps its
/// connection, even to a member that has left the balancer, so its node and all its pods would turn not Ready.
async fn restart_api_server(cx: Context<'_>, machine: &NodeHost<'_>, node: &Node) -> Result<()> {
    // After an upgrade that was cut short, it may be down until kubeadm has run again.
    if api::reach_through(cx.environment, cx.cluster, node).await.is_ok() {
        machine.step("restart its API server", "restart_api", &Inputs::default()).await?;
        retry(cx.operation, || api::reach_through(cx.environment, cx.cluster, node)).await?;
    }
    Ok(())
}

/// The kubelet restarts a static pod only when its manifest changes.
fn restart_patches(mark: &str) -> Files {
    let patch = json!({"metadata": {"annotations": {RESTART_ANNOTATION: mark}}}).to_string();
    STATIC_PODS.iter().map(|pod| (format!("{PATCHES}/{pod}-kplan+merge.json"), patch.clone())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_upgrade_that_was_cut_short_may_have_reached_its_version() {
        let furthest = |note: serde_json::Value| {
            let mut node = Node { version: "1.33.4".into(), ..Node::default() };
            node.object.private.insert(CHANGING.into(), note);
            furthest_version(&node).map(|version| version.minor)
        };
        assert_eq!([furthest(true.into()), furthest("1.34.3".into())], [Some(33), Some(34)]);
    }
}
