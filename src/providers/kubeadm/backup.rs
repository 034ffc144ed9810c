//! Snapshots of etcd: taking them, and starting a cluster's control plane anew from one.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use aws_lc_rs::digest::{self, SHA256, SHA256_OUTPUT_LEN};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures::future::{join_all, try_join_all};
use itertools::Itertools;
use serde_json::Value as Json;

use super::Context;
use super::cluster::{Cluster, INITIALISED, no_control_plane};
use super::etcd;
use super::host::{self, NodeHost};
use super::node::Node;
use super::node_object::{self, NODE_ANNOTATION};
use super::setup::Inputs;
use crate::providers::kubernetes::{Client, retry};
use crate::providers::ssh::{self, Host, Wait};
use crate::providers::{Environment, Error, Object, Operation, Progress, ReadJson, Result};
use crate::state::random_id;

const DATA: &str = "/var/lib/etcd";
const FOLDER: &str = "/var/backups/kplan";
/// A snapshot travels in parts of this many bytes, so that neither side holds all of it.
const PART: usize = 2 << 20;
/// A database is made of pages, and its checksum follows them.
const PAGE: u64 = 512;

fn on_file(path: &str) -> Inputs {
    Inputs::default().var("file", path)
}

fn own_etcd(cluster: &Object) -> Result<Cluster> {
    let cluster = Cluster::of(cluster)?;
    let external = || Error::new("its etcd is external").hint("Use that etcd's own tools.");
    if cluster.external_etcd.is_some() { Err(external()) } else { Ok(cluster) }
}

/// Leaves a snapshot on each control plane that is up.
pub(super) async fn before_upgrade(cx: Context<'_>) -> Result<()> {
    let mut nodes = cx.cluster.control_planes(&cx.environment.inventory);
    nodes.retain(|node| {
        !node.is_down() && node.version != cx.cluster.version && cx.cluster.external_etcd.is_none()
    });
    let path = &format!("{FOLDER}/etcd-before-v{}.db", cx.cluster.version);
    let save = async |node: &Node| {
        let machine = NodeHost::connect(cx.environment, node, cx.operation, Wait::Briefly).await?;
        machine.step("take a snapshot of etcd", "snapshot", &on_file(path)).await
    };
    try_join_all(nodes.iter().map(save)).await?;
    if !nodes.is_empty() {
        let names = nodes.iter().map(|node| node.name.as_str()).join(", ");
        cx.operation.notice(format!("a snapshot of etcd is in {path} on {names}"));
    }
    Ok(())
}

/// Writes a snapshot to `out`, from the first control plane that gives one. Returns that one's name.
pub async fn download(environment: &Environment, cluster: &Object, out: &mut File) -> Result<String> {
    let cluster = own_etcd(cluster)?;
    let mut nodes = cluster.control_planes(&environment.inventory);
    // A member that is cut off has old data, which is still better than none.
    let health = join_all(nodes.iter().map(|node| etcd::is_healthy(environment, &cluster, node))).await;
    let mut health = health.into_iter();
    let healthy = Vec::from_iter(nodes.extract_if(.., |_| health.next() == Some(true)));
    let (path, mut first_error) = (format!("{FOLDER}/download-{}.db", random_id()), None);
    for node in healthy.into_iter().chain(nodes) {
        let taken = async {
            let host = ssh::host_of(environment, &node.object, Wait::Briefly).await?;
            host::call(&host, "take a snapshot of etcd", "snapshot", &on_file(&path)).await.map(|_| host)
        };
        match taken.await {
            Ok(host) => {
                let copied = copy_from(&host, &path, out).await;
                let removed = host::call(&host, "remove the snapshot", "remove_file", &on_file(&path)).await;
                return copied.and(removed).map(|_| node.name);
            }
            Err(error) => _ = first_error.get_or_insert(error),
        }
    }
    Err(first_error.unwrap_or_else(no_control_plane))
}

async fn copy_from(host: &Host, path: &str, out: &mut File) -> Result<()> {
    let mut part = 0usize;
    loop {
        let inputs = on_file(path).var("size", PART.to_string()).var("part", part.to_string());
        let text = host::call(host, "read the snapshot", "read_part", &inputs).await?;
        let bytes = STANDARD
            .decode(text.trim())
            .map_err(|_| Error::new("the host sent something else than the snapshot"))?;
        out.write_all(&bytes).map_err(|cause| Error::new(format!("cannot write it: {cause}")))?;
        if bytes.len() < PART {
            return Ok(());
        }
        part += 1;
    }
}

/// Verifies a snapshot by the checksum at its end. Returns whether it has the certificate of `cluster`,
/// which each namespace keeps a copy of.
pub fn inspect(path: &Path, cluster: &Object) -> Result<bool> {
    let cluster = own_etcd(cluster)?;
    let patched =
        cluster.config_patches.pointer("/ClusterConfiguration/etcd/local/dataDir").and_then(Json::as_str);
    let folder = cluster.etcd_args.get("data-dir").map(String::as_str).or(patched);
    if folder.is_some_and(|folder| folder != DATA) || cluster.etcd_args.contains_key("wal-dir") {
        return Err(Error::new(format!("a restore needs all of etcd's data in {DATA}")));
    }
    let authority = cluster.ca().cert_pem;
    let needle = authority.lines().nth(2).unwrap_or(&authority);
    let needle =
        regex::bytes::Regex::new(&regex::escape(needle)).map_err(|cause| Error::new(cause.to_string()))?;
    let read = || {
        let mut file = File::open(path)?;
        let length = file.metadata()?.len();
        if length < PAGE || length % PAGE != SHA256_OUTPUT_LEN as u64 {
            return Ok(None);
        }
        let (mut digest, mut is_ours) = (digest::Context::new(&SHA256), false);
        let mut pages = (&mut file).take(length - SHA256_OUTPUT_LEN as u64);
        while let Some(part) = next_part(&mut pages)? {
            digest.update(&part);
            is_ours |= needle.is_match(&part);
        }
        io::Result::<_>::Ok(
            (next_part(&mut file)?.as_deref() == Some(digest.finish().as_ref())).then_some(is_ours),
        )
    };
    let damaged = || Error::new("it is not a whole snapshot of etcd: it does not end in its checksum");
    read().map_err(|cause| Error::new(cause.to_string()))?.ok_or_else(damaged)
}

fn next_part(reader: &mut impl Read) -> io::Result<Option<Vec<u8>>> {
    let mut part = Vec::new();
    Ok((reader.take(PART as u64).read_to_end(&mut part)? > 0).then_some(part))
}

/// For a cluster that is left without control planes in state, which must not be taken for a new one.
pub fn mark_initialised(cluster: &mut Object) {
    cluster.private.insert(INITIALISED.into(), true.into());
}

/// Resets a control plane whose data is about to be replaced, but only once that data has been kept.
pub async fn back_up_and_reset(machine: &NodeHost<'_>, node: &Node, operation: &Operation) -> Result<()> {
    machine.step("check that it can restore", "require_ctr", &Inputs::default()).await?;
    let stem = format!("{FOLDER}/etcd-before-restore-{}", chrono::Utc::now().format("%Y%m%dT%H%M%SZ"));
    let mut path = format!("{stem}.db");
    if machine.step("take a snapshot of etcd", "snapshot", &on_file(&path)).await.is_err() {
        path = stem;
        machine.step("copy etcd's data", "copy_data", &on_file(&path)).await?;
    }
    operation.notice(format!("the data that it had is in {path} on {}", node.name));
    machine.reset(&node.cluster_id).await
}

/// Gives a blank host the data of `snapshot`, as the only member of a new etcd.
pub async fn unpack(
    machine: &NodeHost<'_>,
    cluster: &Cluster,
    node: &Node,
    snapshot: &Path,
    operation: &Operation,
) -> Result<()> {
    let unreadable = |cause: io::Error| Error::new(format!("cannot read `{}`: {cause}", snapshot.display()));
    let (path, mut file) = (format!("{FOLDER}/upload.db"), File::open(snapshot).map_err(unreadable)?);
    let total = Some(file.metadata().map_err(unreadable)?.len());
    let mut part = 0;
    while let Some(bytes) = next_part(&mut file).map_err(unreadable)? {
        operation.reporter.progress(Progress::Transfer { done: (part * PART) as u64, total });
        let inputs = on_file(&path).var("part", part.to_string()).var("text", STANDARD.encode(bytes));
        host::call(machine.host(), "write the snapshot", "write_part", &inputs).await?;
        part += 1;
    }
    let inputs = |inputs: Inputs, _: &mut _| {
        let member =
            inputs.var("name", &node.name).var("peer", etcd::peer_url(node)).var("fresh", random_id());
        member.var("owner", &cluster.id).var("file", path)
    };
    machine.configured_step("restore the snapshot", "unpack_snapshot", (cluster, node), inputs).await
}

/// Restored data lists the Nodes that existed then. Deletes those that no longer do, and registers the
/// current workers again.
pub(super) async fn reconcile_nodes(cx: Context<'_>, client: &Client, first: &Node) -> Result<()> {
    let mut workers = cx.cluster.nodes(&cx.environment.inventory);
    workers.retain(|node| !node.is_control_plane() && node.has_joined());
    let list = retry(cx.operation, || client.get("/api/v1/nodes")).await?.unwrap_or_default();
    let name = |live: &Json| live["metadata"].string("name").to_owned();
    // An imported control plane has no annotation of ours.
    let is_ours = |live: &&Json| {
        live["metadata"]["annotations"][NODE_ANNOTATION].is_string() || node_object::is_control_plane(live)
    };
    for live in list.items("items").iter().filter(is_ours) {
        if !workers.iter().chain([first]).any(|node| node.name == name(live)) {
            node_object::delete(client, &name(live), cx.operation).await?;
        }
    }
    workers.retain(|node| !node.to_delete && !list.items("items").iter().any(|live| name(live) == node.name));
    let register = async |node: &Node| {
        let machine = NodeHost::connect(cx.environment, node, cx.operation, Wait::Briefly).await?;
        machine.step("register again", "register_again", &Inputs::default()).await?;
        node_object::label_and_taint(client, None, node, cx.operation).await
    };
    // One that fails shows in the next plan, as no longer in the cluster.
    join_all(workers.iter().map(register)).await;
    Ok(())
}
