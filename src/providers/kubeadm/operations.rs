//! The operations on a node. Each gathers facts, has [`procedures`] choose the steps, and runs them.

use std::sync::Arc;

use serde_json::json;

use super::cluster::Cluster;
use super::node::{Node, Phase};
use super::procedures::{self, Attempt, Leaving, Origin, Reconfiguring, Step};
use super::session::Kubeadm;
use super::site::{self, Facts, Host, Readers, Task, Wait};
use super::steps::{self, Run, connect};
use super::{CLUSTER, Context, api, certificates, readers};
use crate::providers::json::with;
use crate::providers::kubernetes::retry;
use crate::providers::rollout::{is_machine_gone, mark_repaired};
use crate::providers::ssh::Login;
use crate::providers::{Attributes, Error, NodeKind, Object, Operation, ReadJson, Result};

/// In the notes of a create: its address.
pub const ADDRESS: &str = "address";

/// A host that is ready for work, and that no other cluster or node has.
async fn claim(cx: Context<'_>, node: &Node) -> Result<(Arc<dyn Host>, Facts)> {
    let host = connect(cx, node, Wait::ForBoot(cx.operation)).await?;
    cx.operation.waiting_for("the host to be idle");
    let facts = host.facts().await?;
    if let Some(file) = facts.used.as_ref().filter(|_| facts.owner != cx.cluster.id) {
        let hint = "kplan never resets such a host. If that cluster is of no use, run `kubeadm reset` there.";
        return Err(Error::new(format!("{} is part of another cluster: it has {file}", node.host()))
            .at("ssh")
            .hint(hint));
    }
    let mut words = facts.membership.split_whitespace();
    let Some(name) = words.next().filter(|_| words.next() != Some(&node.id)) else {
        return Ok((host, facts));
    };
    let others = cx.cluster.control_planes(&cx.environment.inventory);
    // It was deleted while its host could not be reached.
    if !others.is_empty() && !is_registered(cx, &others, name).await? {
        return Ok((host, facts));
    }
    Err(Error::new(format!("{} is the node {name} of this cluster already, but not in state as this one", node.host()))
        .at("ssh")
        .hint("To rename a block, use `moved`. To make the node anew, drain and delete it with kubectl, and stop its kubelet."))
}

async fn is_registered(cx: Context<'_>, control_planes: &[Node], name: &str) -> Result<bool> {
    let look_up = || async { api::reach(cx.environment, cx.cluster, control_planes).await?.node(name).await };
    Ok(retry(cx.operation, look_up).await?.is_some())
}

fn choose_address(facts: &Facts, node: &Node) -> Result<String> {
    let choices = if node.address.is_empty() {
        vec![node.host(), &facts.default_address]
    } else {
        vec![&*node.address]
    };
    let found = choices.into_iter().find(|choice| facts.addresses.iter().any(|own| own == choice));
    let lacks = || {
        Error::new(format!("{} has only these addresses: {}", node.host(), facts.addresses.join(", ")))
            .at("address")
    };
    found.map(String::from).ok_or_else(lacks)
}

/// Installs the software, which all hosts do at once.
pub async fn prepare(cx: Context<'_>, node: &Node) -> Result<()> {
    // What answered at this address before may have been another server.
    cx.environment.hosts.forget(&Login::from_block(node.ssh())?);
    let (host, facts) = claim(cx, node).await?;
    choose_address(&facts, node)?;
    Run::new(cx, node, None, Some(host)).perform(procedures::install(cx.cluster.kind_of(node))).await
}

/// The node is reached as it is now, since its new login may not work yet.
pub async fn fetch(cx: Context<'_>, prior: &Node, planned: &Attributes) -> Result<()> {
    let is_new = |name| planned.text(name).is_some_and(|new| prior.object.text(name) != Some(new));
    let software = ["version", "containerd_version", "install_script"];
    let mut object = prior.object.clone();
    object
        .attributes
        .extend(software.iter().filter_map(|&name| Some((name.into(), planned.get(name)?.clone()))));
    let node = Node::of(&object)?;
    let steps = procedures::fetch(is_new("version") || is_new("containerd_version"), is_new("reboot"));
    Run::new(cx, &node, Some(prior), None).perform(steps).await
}

pub async fn create(cx: Context<'_>, mut node: Node) -> Result<Object> {
    // Before the note, since a node that is recorded may later be reset.
    let (host, facts) = claim(cx, &node).await?;
    let (address, inventory) = (choose_address(&facts, &node)?, &cx.environment.inventory);
    // A cluster is initialised once, so any other node rules that out, even one that has not joined.
    let others = || match cx.origin() {
        Origin::Nothing => cx.cluster.nodes(inventory),
        Origin::Snapshot | Origin::ExternalEtcd => cx.cluster.control_planes(inventory),
    };
    node.enter(Phase::Joining { is_founder: node.is_control_plane() && others().is_empty() });
    host.record_keys(cx.environment, &mut node.object);
    cx.operation.note(with(&node.object.private, [(ADDRESS, address.as_str().into())])).await?;
    node.object.set_all(json!({ADDRESS: address, "id": cx.operation.marker.token}));
    init_or_join(cx, host, &facts, Node::of(&node.object)?).await
}

async fn init_or_join(cx: Context<'_>, host: Arc<dyn Host>, facts: &Facts, mut node: Node) -> Result<Object> {
    let (others, run) =
        (cx.cluster.control_planes(&cx.environment.inventory), Run::new(cx, &node, None, Some(host.clone())));
    let attempt = |membership: String| match facts.owner == cx.cluster.id {
        _ if facts.membership == membership => Attempt::Succeeded,
        true => Attempt::Stale,
        false => Attempt::None,
    };
    let steps = match node.phase() {
        Phase::Joining { is_founder: true } if others.is_empty() => {
            procedures::init(attempt(run.init_membership()?), cx.origin())
        }
        _ => {
            let attempt = match attempt(node.membership()) {
                Attempt::Succeeded if !is_registered(cx, &others, &node.name).await? => Attempt::Stale,
                attempt => attempt,
            };
            procedures::join(cx.cluster.kind_of(&node), attempt, is_first(&node, &others))
        }
    };
    run.perform(steps).await?;
    if node.is_control_plane() {
        certificates::record_new(cx, &*host, &mut node.object).await?;
        node.object = readers::record(cx.cluster, &node);
    }
    node.enter(Phase::Joined);
    Ok(node.object)
}

/// Whether no other control plane has its version.
fn is_first(node: &Node, others: &[Node]) -> bool {
    !others.iter().any(|other| other.version == node.version)
}

pub async fn update(cx: Context<'_>, prior: &Node, mut node: Node) -> Result<Object> {
    mark_repaired(&mut node.object);
    let kind = cx.cluster.kind_of(&node);
    let is_upgraded = prior.version != node.version;
    let has_new_settings = prior.kubeadm_settings != node.kubeadm_settings || prior.phase().is_changing();
    // A plan asks for a renewal by making the expiry unknown. An expiry that was never read is unknown too, and
    // asks for nothing.
    let asks_for_renewal = kind != NodeKind::Worker
        && !node.object.attributes.contains_key(certificates::EXPIRY)
        && prior.object.attributes.get(certificates::EXPIRY).is_some_and(|date| !date.is_null())
        // New settings make it unknown too, since they may restart all.
        && (!has_new_settings || certificates::is_due(&prior.object.private, cx.cluster.renew_before()));
    let has_new_software = (&prior.host_settings, &prior.kubelet_args)
        != (&node.host_settings, &node.kubelet_args)
        || (node.containerd_version.is_some() && prior.containerd_version != node.containerd_version);
    let has_new_login = (&prior.authorized_keys, prior.ssh()) != (&node.authorized_keys, node.ssh());
    let restarts = is_upgraded || has_new_settings || has_new_software;
    let reboots = node.reboot.is_some() && prior.reboot != node.reboot;
    if !node.has_joined() || restarts || reboots || asks_for_renewal || has_new_login {
        let (host, mut facts) = claim(cx, &node).await?;
        host.record_keys(cx.environment, &mut node.object);
        let perform = async |node: &Node, steps| {
            Run::new(cx, node, Some(prior), Some(host.clone())).perform(steps).await
        };
        if !node.has_joined() {
            perform(&node, procedures::install(kind)).await?;
            // A join that a killed run left running has used the old settings. A worker may have pods by now, so
            // it is changed in place. A control plane joins again, since a restart could cost a small etcd its quorum.
            let is_outdated = restarts && facts.membership == node.membership();
            if is_outdated && node.is_control_plane() {
                facts.membership.clear();
            }
            node = Node::of(&init_or_join(cx, host.clone(), &facts, node).await?)?;
            if !is_outdated || node.is_control_plane() {
                return Ok(node.object);
            }
        }
        perform(&node, vec![Step::Authorize]).await?;
        if is_upgraded {
            let others = cx.cluster.other_control_planes(&cx.environment.inventory, &node);
            perform(&node, procedures::upgrade(kind, is_first(&node, &others))).await?;
        }
        let mut is_due_for_renewal = asks_for_renewal;
        // A repair has renewed them. So has an upgrade, but only those of the pods that it changes.
        if kind != NodeKind::Worker && (is_upgraded || certificates::have_expired(&prior.object.private)) {
            certificates::record_new(cx, &*host, &mut node.object).await?;
            is_due_for_renewal &=
                is_upgraded && certificates::is_due(&node.object.private, cx.cluster.renew_before());
        }
        if restarts || is_due_for_renewal {
            // After a change that was cut short, nothing is known of what the host has.
            let is_known = kind != NodeKind::Worker && !is_upgraded && !prior.phase().is_changing();
            let readers = has_new_settings.then(|| match is_known {
                true => readers::changed(cx.cluster, &node, &prior.object.private),
                false => Readers::ALL,
            });
            let facts = Reconfiguring { kind, is_upgraded, has_new_software, readers, is_due_for_renewal };
            perform(&node, procedures::reconfigure(facts)).await?;
            if kind != NodeKind::Worker {
                match is_due_for_renewal || readers.is_some_and(|readers| readers.all) {
                    true => certificates::record_new(cx, &*host, &mut node.object).await?,
                    false => {
                        certificates::record(cx.environment, host.certificates().await?, &mut node.object)
                    }
                }
                if has_new_settings || is_upgraded {
                    node.object = readers::record(cx.cluster, &node);
                }
            }
        }
        if reboots {
            let others = cx.cluster.other_control_planes(&cx.environment.inventory, &node);
            perform(&node, procedures::reboot(kind, others.len())).await?;
        }
        node.enter(Phase::Joined);
    }
    if prior.backup_settings != node.backup_settings {
        Run::new(cx, &node, Some(prior), None).perform(vec![Step::ScheduleBackups]).await?;
    }
    if (&prior.labels, &prior.taints) != (&node.labels, &node.taints) {
        Run::new(cx, &node, Some(prior), None).perform(vec![Step::LabelAndTaint]).await?;
    }
    Ok(node.object)
}

pub async fn repair(cx: Context<'_>, node: &Node) -> Result<()> {
    let host = Run::new(cx, node, None, None).wake().await?;
    let diagnosis = host.diagnose(&cx.cluster.join_endpoint(&cx.environment.inventory)?).await?;
    let now = site::of(cx.environment).now().timestamp();
    let has_expired = node.is_control_plane() && host.certificates().await?.not_after <= now;
    Run::new(cx, node, None, Some(host))
        .perform(procedures::repair(node.phase(), diagnosis, has_expired))
        .await
}

pub async fn delete(session: &Kubeadm, mut node: Node, operation: &Operation) -> Result<()> {
    let (environment, inventory) = (&session.environment, &session.environment.inventory);
    node.to_delete = true;
    let stored = inventory.find(CLUSTER, &node.cluster_id);
    let cluster_stays = stored.as_ref().is_some_and(|cluster| !cluster.to_delete);
    let cluster = &stored.map(|stored| Cluster::of(&stored.record.object)).transpose()?.unwrap_or_default();
    let (cx, kind) = (Context { environment, session, cluster, operation }, cluster.kind_of(&node));
    let others = cluster.other_control_planes(inventory, &node);
    // `None` for a server that is not in state, which may be gone.
    let server_goes = node.server(inventory).map(|server| server.to_delete);
    let reach = || connect(cx, &node, Wait::Briefly);
    if kind != NodeKind::Worker && cx.origin() == Origin::Snapshot {
        return match reach().await {
            Ok(host) => {
                Run::new(cx, &node, None, Some(host)).perform(procedures::make_way_for_restore()).await
            }
            // It could go on serving the old data.
            Err(error) if server_goes == Some(false) => Err(error.hint(node.replacement_hint(inventory))),
            Err(error) => {
                note_unreset(&node, &error, operation);
                Ok(())
            }
        };
    }
    if cluster_stays && others.is_empty() && node.has_joined() && kind == NodeKind::EtcdMember {
        return Err(Error::new("it is the last control plane, and holds all the cluster's data"));
    }
    if !cluster_stays || others.iter().all(|other| other.lost) {
        // No cluster is left to update. The host needs a reset only if its server stays.
        if server_goes == Some(true) {
            return Ok(());
        }
        return match reach().await {
            Ok(host) => steps::run_on(cx, &*host, Task::Reset { owner: &node.cluster_id }).await,
            Err(_) if node.server_id.is_some() && server_goes.is_none() => Ok(()),
            Err(error) => Err(unreachable(error)),
        };
    }
    let look_up = || async { api::reach(environment, cluster, &others).await?.node(&node.name).await };
    // The cluster takes most of a minute to miss a node.
    let is_dead = is_machine_gone(&node.object.private) || node.phase() == Phase::Leaving;
    let is_alive =
        !is_dead && retry(operation, look_up).await?.is_some_and(|live| !live.has_stopped_reporting());
    // A kubelet that runs on would bring the node back, so a live host must be reached first.
    let host = match reach().await {
        Err(error) if is_alive && server_goes != Some(true) => return Err(unreachable(error)),
        host => host.inspect_err(|error| note_unreset(&node, error, operation)).ok(),
    };
    let steps = procedures::leave(Leaving { kind, is_alive, host_answers: host.is_some() });
    Run::new(cx, &node, None, host).perform(steps).await
}

/// Its kubelet would register again as it starts. A server goes with its node.
fn note_unreset(node: &Node, error: &Error, operation: &Operation) {
    if node.server_id.is_none() {
        operation.notice(format!("it could not be reset, so its host must stay off: {}", error.message));
    }
}

fn unreachable(error: Error) -> Error {
    let way_out = "If the host is gone for good, forget this node with `kplan state rm`.";
    let hint = error.hint.as_ref().map_or(way_out.into(), |hint| format!("{hint}\n{way_out}"));
    error.hint(hint)
}
