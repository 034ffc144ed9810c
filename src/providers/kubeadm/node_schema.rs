//! The attributes of `kubeadm_node`.

use std::net::IpAddr;
use std::time::Duration;

use super::cluster_schema::{CLOUD_PROVIDER_ADDED, domain, is_domain, kubelet_flags, networks, overlap};
use super::node::{self, Phase};

use super::version::{self, MAX_SKEW, Version};
use super::{CLUSTER, CONTROL_PLANE, NODE, backup, certificates, holdings, settings};
use crate::providers::kubernetes::is_label;
use crate::providers::prelude::*;
use crate::providers::rollout::HOST_CLAIM;
use crate::providers::ssh::login_attribute;
use crate::state::State;

const CONTROL_PLANE_TAINT: &str = "node-role.kubernetes.io/control-plane:NoSchedule";
const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];

pub fn schema() -> Schema {
    let attributes = vec![
        Attribute::string("cluster_id", "The `id` of a `kubeadm_cluster` of this stack.").refers_to(Component::Cluster).required().replaces(),
        Attribute::string("role", "What it runs.").means(Meaning::NodeRole).required().one_of(&[CONTROL_PLANE, "worker"]).replaces(),
        Attribute::string("name", "The Node's name.").required().canonical(domain).replaces(),
        login_attribute(false),
        Attribute::string("server_id", "The server under it. A new server is a new node, even at the same address.").refers_to(Component::Server).replaces(),
        Attribute::string("address", "Its address inside the cluster. By default `ssh.host` if the host has that, else that of its default route.")
            .optional_computed()
            .canonical(address)
            .replaces(),
        Attribute::string("version", "Of kubeadm, kubelet and kubectl. By default the cluster's. A change upgrades it in place.").means(Meaning::Version).optional_computed().canonical(version::canonical).told("{upgrade} {subject}, {old} → {new}"),
        Attribute::string_map("labels", "Labels of the Node. Those of others are left alone. Workers that differ in `kplan/pool` roll apart.").default_empty().canonical(labels),
        Attribute::string_set("taints", "Each is `KEY[=VALUE]:EFFECT`. By default a control plane has the usual one; `[]` lets it run workloads.").canonical(taints),
        Attribute::string_map("kubelet_args", "Flags for its kubelet, without `--`. They win over the cluster's.").default_empty().canonical(kubelet_flags),
        Attribute::string_set("authorized_keys", "More public keys for `ssh.user`. Other keys of that user are left alone.").default_empty().canonical(keys),
        Attribute::string(
            "install_script",
            "Bash that installs a container runtime, kubeadm and the kubelet, given `KUBERNETES_VERSION`. It runs if they are missing.",
        ),
        Attribute::bool("wait_for_ready", "Whether apply waits until the Node is Ready.").default(true),
        Attribute::string("reboot", "Any text. When it changes, the node is drained, takes its system's updates and reboots.").told("upgrade the OS packages of {subject}, and reboot"),
        Attribute::string("containerd_version", "The cluster's.").computed(),
        Attribute::bool(CLOUD_PROVIDER_ADDED, "The cluster's. A node that has joined before must join again.").computed(),
        Attribute::string("host_settings", "A digest of the cluster's settings for hosts.").digest_of(settings::reaches_hosts),
        Attribute::string("kubeadm_settings", "A digest of the cluster's settings that kubeadm writes on it.").digest_of(settings::reaches_kubeadm),
        Attribute::string("backup_settings", "On a control plane, a digest of the cluster's `backups`.").digest_of(|name| name == "backups"),
        Attribute::string("certificates_expire", "When the first of a control plane's certificates expires.").volatile().told("renew the certificates of {subject}"),
    ];
    let docs = "A node of a `kubeadm_cluster`, on any host that answers SSH. Its changes always roll. Deleting it \
                drains the node, takes it out of etcd and resets the host.";
    Schema {
        resumable: true,
        timeout: Duration::from_secs(20 * 60),
        adjust: Some(adjust),
        claims: Some(claims),
        private_once_made: Some(|| Phase::Joined.notes()),
        deletion: Deletion {
            loss: Disruption::Node,
            cascades: Some(holdings::cascades),
            forgotten: Some(remember_cluster),
            ..Default::default()
        },
        ..Schema::new(NODE, docs, attributes).component(Component::Node).refined_by(refine)
    }
}

pub fn kind(node: &Value, cluster: &Value) -> NodeKind {
    match node.field("role").as_str() {
        Some(CONTROL_PLANE) if cluster.field("external_etcd").is_null() => NodeKind::EtcdMember,
        Some(CONTROL_PLANE) => NodeKind::ControlPlane,
        _ => NodeKind::Worker,
    }
}

/// Without its nodes, a cluster that has run would be taken for a new one.
fn remember_cluster(node: &Object, state: &mut State) {
    let cluster_id = node.attributes.get("cluster_id").filter(|_| node::has_joined(&node.private));
    for (key, record) in &mut state.objects {
        if &*key.address.kind == CLUSTER && cluster_id.is_some_and(|id| id == record.object.id()) {
            backup::mark_initialised(&mut std::sync::Arc::make_mut(record).object);
        }
    }
}

fn refine(fields: &mut Fields) -> Vec<Problem> {
    if field(fields, "taints").is_null() {
        let default = match field(fields, "role").as_str() {
            Some(role) => {
                Value::set(Type::String, (role == CONTROL_PLANE).then(|| CONTROL_PLANE_TAINT.into()))
            }
            None => Value::unknown(Type::set(Type::String)),
        };
        fields.insert("taints".into(), default);
    }
    let renamed = !field(fields, "server_id").is_null()
        && field(fields, "name").as_str().is_some_and(|name| !is_label(name));
    let problem = Problem::new("name", "Nova would turn this name into another hostname")
        .detail("The cloud controller finds a node's server by name, so it must have no dot and at most 63 characters.");
    Vec::from_iter(renamed.then_some(problem))
}

/// The cluster that `cluster_id` refers to. A wrong reference is added to the draft's problems.
pub fn cluster_of(draft: &mut Draft<'_>) -> Option<Value> {
    let cluster = draft.referent("cluster_id").filter(|cluster| cluster.get("ca_cert_hash").is_some());
    if cluster.is_none() && identity(draft.config.field("cluster_id")).is_some() {
        let hint = "Write `cluster_id = kubeadm_cluster.NAME.id`, or pass that through locals and variables.";
        draft
            .problems
            .push(Problem::new("cluster_id", "this does not refer to a `kubeadm_cluster`").hint(hint));
    }
    cluster
}

fn adjust(draft: &mut Draft<'_>) {
    let config = draft.config;
    let host = config.field("ssh").get("host").unwrap_or(config.field("ssh"));
    // With a server to go by, another address may lead to the same host.
    if draft
        .prior
        .is_some_and(|prior| config.field("server_id").is_null() && prior.field("ssh").field("host") != host)
    {
        draft.replace.push(Path::from("ssh").key("host"));
    }
    let Some(cluster) = &cluster_of(draft) else { return };
    if config.field("version").is_null() {
        draft.planned.insert("version".into(), cluster.field("version").without_origins());
    }
    let minor = |value: &Value| Some(Version::parse(value.as_str()?)?.minor);
    let versions =
        draft.prior.and_then(|prior| minor(prior.field("version"))).zip(minor(cluster.field("version")));
    let control_plane = config.field("role").as_str() != Some("worker");
    // Only a restore takes a cluster back a minor version, and kubeadm cannot take its workers along.
    if !control_plane && versions.is_some_and(|(own, clusters)| own > clusters) {
        draft.replace.push("version".into());
    }
    draft.planned.insert("containerd_version".into(), cluster.field("containerd_version").without_origins());
    draft.planned.insert(CLOUD_PROVIDER_ADDED.into(), cluster.field(CLOUD_PROVIDER_ADDED).without_origins());
    if draft.changes(CLOUD_PROVIDER_ADDED) {
        draft.replace.push(CLOUD_PROVIDER_ADDED.into());
    }
    draft.planned.insert("host_settings".into(), settings::host_digest(cluster));
    let digest = match config.field("role").is_unknown() {
        true => Value::unknown(Type::String),
        false => settings::kubeadm_digest(cluster, control_plane),
    };
    draft.planned.insert("kubeadm_settings".into(), digest);
    draft.planned.insert("backup_settings".into(), super::backups::digest(config, cluster));
    if control_plane {
        plan_renewal(draft, cluster);
    } else {
        draft.planned.insert(certificates::EXPIRY.into(), Value::null(Type::String));
    }
    draft.disruption = disruption(draft);
    draft.problems.extend(skew(config, cluster));
    for (path, address) in
        [(Path::from("address"), config.field("address")), (Path::from("ssh").key("host"), host)]
    {
        draft.problems.extend(overlapping_range(cluster, address).map(|(range, whose)| {
            Problem::new(path, format!("this address is in the {whose} range, {range}"))
        }));
    }
}

/// Whatever restarts all of a control plane's pods gives them new certificates, as new settings may.
fn plan_renewal(draft: &mut Draft<'_>, cluster: &Value) {
    let Some(private) = draft.private else { return };
    let renew_before = certificates::renew_before(cluster.field("renew_before").as_str());
    let is_due = !cluster.field("renew_before").is_unknown() && certificates::is_due(private, renew_before);
    if is_due
        || Phase::of(private).is_changing()
        || draft.changes("version")
        || draft.changes("kubeadm_settings")
    {
        draft.planned.insert(certificates::EXPIRY.into(), Value::unknown(Type::String));
    }
}

fn disruption(draft: &Draft<'_>) -> Disruption {
    // Certificates that have expired are renewed by a repair, which takes no turn in a rollout.
    let is_renewed =
        draft.changes(certificates::EXPIRY) && !draft.private.is_some_and(certificates::have_expired);
    let has_new_runtime =
        draft.changes("containerd_version") && !field(&draft.planned, "containerd_version").is_null();
    let restarting = ["host_settings", "kubelet_args", "kubeadm_settings"];
    if !draft.private.is_some_and(node::has_joined) {
        Disruption::Nothing
    } else if draft.changes("reboot") && !field(&draft.planned, "reboot").is_null() {
        Disruption::Reboot
    } else if draft.changes("version") || has_new_runtime {
        Disruption::Drain
    } else if draft.private.is_some_and(|private| Phase::of(private).is_changing())
        || is_renewed
        || restarting.iter().any(|name| draft.changes(name))
    {
        Disruption::Restart
    } else {
        Disruption::Nothing
    }
}

/// The range of the cluster that has addresses in common with `addresses`, and whose it is.
pub fn overlapping_range(cluster: &Value, addresses: &Value) -> Option<(ipnet::IpNet, &'static str)> {
    let ranges = [("pod_subnet", "pods'"), ("service_subnet", "Services'")];
    ranges
        .into_iter()
        .find_map(|(name, whose)| Some((overlap(cluster.field(name), &networks(addresses))?.0, whose)))
}

fn skew(node: &Value, cluster: &Value) -> Option<Problem> {
    let [own, wanted] = [node, cluster].map(|one| one.field("version").as_str().and_then(Version::parse));
    let (own, wanted) = own.zip(wanted)?;
    let headline = match node.field("role").as_str()? {
        CONTROL_PLANE if own != wanted => "a control plane must have the cluster's version".to_owned(),
        _ if own > wanted => "a node cannot be newer than its cluster".to_owned(),
        _ if wanted.minor - own.minor > MAX_SKEW => {
            format!("a node can be at most {MAX_SKEW} minor versions behind its cluster")
        }
        _ => return None,
    };
    Some(
        Problem::new("version", headline)
            .detail(format!("The cluster's is {}.", cluster.field("version").describe())),
    )
}

fn claims(node: &Value) -> Vec<Claim> {
    let (cluster, ssh) = (node.field("cluster_id"), node.field("ssh"));
    let port = Value::from(ssh.field("port").as_i64().unwrap_or_default());
    let name = Claim::on("node", &[cluster, node.field("name")], "name", "this name in the cluster");
    let host = Claim::on(
        HOST_CLAIM,
        &[cluster, ssh.field("host"), &port],
        Path::from("ssh").key("host"),
        "this host",
    );
    name.into_iter().chain(host.filter(|_| !ssh.field("host").is_null())).collect()
}

fn address(value: &Value) -> Checked {
    let parsed = value.as_str().and_then(|text| text.parse::<IpAddr>().ok());
    parsed.map(|address| address.to_string().into()).ok_or_else(|| "It must be an IP address.".into())
}

fn is_label_value(text: &str) -> bool {
    let plain = is_alphanumeric_or("-_.", text);
    plain && text.len() <= 63 && text.trim_matches(['-', '_', '.']) == text
}

fn check_pair(key: &str, value: &str) -> Result<(), String> {
    let name = key.split_once('/').filter(|(prefix, _)| is_domain(prefix)).map_or(key, |(_, name)| name);
    match !name.is_empty() && is_label_value(name) && is_label_value(value) {
        true => Ok(()),
        false => Err("A key is `[DOMAIN/]NAME`. A name or value has up to 63 letters, digits, `-`, `_` and `.`, and a letter or digit at each end.".into()),
    }
}

fn labels(map: &Value) -> Checked {
    let check = |(key, value): &(std::sync::Arc<str>, Value)| {
        check_pair(key, value.as_str().ok_or("A label cannot be null.")?)
    };
    map.as_entries().unwrap_or_default().iter().try_for_each(check).map(|()| map.clone())
}

/// The key, value and effect.
pub fn parse_taint(text: &str) -> Option<[&str; 3]> {
    let (pair, effect) = text.rsplit_once(':').filter(|(_, effect)| EFFECTS.contains(effect))?;
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    Some([key, value, effect])
}

pub fn format_taint([key, value, effect]: [&str; 3]) -> String {
    format!("{key}{}{value}:{effect}", if value.is_empty() { "" } else { "=" })
}

fn taints(set: &Value) -> Checked {
    let mut formatted = std::collections::BTreeMap::new();
    for taint in set.children() {
        let parsed = taint.as_str().and_then(parse_taint);
        let [key, value, effect] = parsed
            .ok_or_else(|| format!("A taint is `KEY[=VALUE]:EFFECT`, with one of {}.", EFFECTS.join(", ")))?;
        check_pair(key, value)?;
        if formatted.insert((key, effect), format_taint([key, value, effect])).is_some() {
            return Err("Two taints have the same key and effect.".into());
        }
    }
    Ok(Value::set(Type::String, formatted.into_values().map(Value::from)))
}

fn keys(set: &Value) -> Checked {
    let line = |key: &Value| {
        let text = key.as_str().unwrap_or_default().trim();
        let parsed = text
            .parse::<russh::keys::ssh_key::authorized_keys::Entry>()
            .ok()
            .filter(|_| !text.contains(char::is_control));
        parsed.map(|_| Value::from(text)).ok_or_else(|| {
            "Each must be one line of `authorized_keys`, such as \"ssh-ed25519 AAAA…\".".to_owned()
        })
    };
    Ok(Value::set(Type::String, set.children().map(line).collect::<Result<Vec<_>, _>>()?))
}
