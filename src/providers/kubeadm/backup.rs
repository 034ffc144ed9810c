//! Snapshots of etcd: taking them, fetching them, and checking that they can be restored.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use aws_lc_rs::digest::{self, SHA256, SHA256_OUTPUT_LEN};
use futures::future::join_all;
use itertools::Itertools;
use serde_json::Value as Json;

use super::cluster::{Cluster, INITIALISED, no_control_plane};
use super::cluster_schema::AUTHORITIES;
use super::node::Node;
use super::rotation::EARLIER_AUTHORITIES;
use super::session::Kubeadm;
use super::site::{self, Host, Task, Wait};
use super::steps::{Run, connect, etcd, run_on};
use super::version::Version;
use super::{Context, procedures};
use crate::graph::Address;
use crate::lang::Severity;
use crate::providers::kubernetes::retry;
use crate::providers::tls::pki;
use crate::providers::{Environment, Error, Object, Operation, Problem, ReadJson, Result};
use crate::state::random_id;

const DATA: &str = "/var/lib/etcd";
pub(super) const FOLDER: &str = "/var/backups/kplan";
/// A snapshot travels in parts of this many bytes, so that neither side holds all of it.
pub(super) const PART: usize = 2 << 20;
/// A database is made of pages, and its checksum follows them.
const PAGE: u64 = 512;

/// Where control planes keep the way back from an upgrade.
pub(super) fn before_upgrade_to(version: &str) -> String {
    format!("{FOLDER}/etcd-before-v{version}.db")
}

fn own_etcd(cluster: &Object) -> Result<Cluster> {
    let cluster = Cluster::of(cluster)?;
    let external = || Error::new("its etcd is external").hint("Use that etcd's own tools.");
    if cluster.external_etcd.is_some() { Err(external()) } else { Ok(cluster) }
}

/// Leaves a snapshot on each control plane. One that is down may fail to take it, as long as another does.
pub(super) async fn before_upgrade(cx: Context<'_>) -> Result<()> {
    let mut nodes = cx.cluster.control_planes(&cx.environment.inventory);
    nodes.retain(|node| {
        !node.lost && node.version != cx.cluster.version && cx.cluster.external_etcd.is_none()
    });
    let (file, authority) = (&before_upgrade_to(&cx.cluster.version), &cx.cluster.etcd_ca());
    let save = async |node: &Node| {
        run_on(cx, &*connect(cx, node, Wait::Briefly).await?, Task::Snapshot { file, authority }).await
    };
    // The same apply may be replacing the bastion.
    let persist = async |node: &Node| {
        if node.is_down() { save(node).await } else { retry(cx.operation, || save(node)).await }
    };
    let results = join_all(nodes.iter().map(persist)).await;
    let (has_any, mut names) = (results.iter().any(Result::is_ok), Vec::new());
    for (node, result) in nodes.iter().zip(results) {
        match result {
            Ok(()) => names.push(node.name.as_str()),
            Err(_) if node.is_down() && has_any => {}
            Err(error) => return Err(error),
        }
    }
    if has_any {
        cx.operation.notice(format!("a snapshot of etcd is in {file} on {}", names.join(", ")));
    }
    Ok(())
}

/// Writes a snapshot to `out`, from the first control plane that gives one: a new one, or the one from before the
/// upgrade to the version `before`. Returns that control plane's name.
pub async fn download(
    environment: &Environment,
    cluster: &Object,
    before: Option<&str>,
    out: &mut File,
) -> Result<String> {
    let cluster = own_etcd(cluster)?;
    let mut nodes = cluster.control_planes(&environment.inventory);
    // A member that is cut off has old data, which is still better than none.
    let health = join_all(nodes.iter().map(|node| etcd::is_healthy(environment, &cluster, node))).await;
    let mut health = health.into_iter();
    let healthy = Vec::from_iter(nodes.extract_if(.., |_| health.next() == Some(true)));
    let before = before.map(|version| version.trim_start_matches('v'));
    let file = &before.map_or_else(|| format!("{FOLDER}/download-{}.db", random_id()), before_upgrade_to);
    let mut first_error = None;
    for node in healthy.into_iter().chain(nodes) {
        let found = async {
            let host = site::of(environment).host(environment, &node, Wait::Briefly).await?;
            match before {
                None => host.run(Task::Snapshot { file, authority: &cluster.etcd_ca() }).await?,
                Some(_) if host.has_file(file).await? => {}
                Some(version) => {
                    let hint = "Give the version that the cluster was upgraded to.";
                    return Err(Error::new(format!("it has no snapshot from before {version}")).hint(hint));
                }
            }
            Ok(host)
        };
        match found.await {
            Ok(host) => {
                let copied = copy_from(&*host, file, out).await;
                let removed = if before.is_none() { host.run(Task::RemoveFile(file)).await } else { Ok(()) };
                return copied.and(removed).map(|()| node.name);
            }
            Err(error) => _ = first_error.get_or_insert(error),
        }
    }
    Err(first_error.unwrap_or_else(no_control_plane))
}

async fn copy_from(host: &dyn Host, path: &str, out: &mut File) -> Result<()> {
    for part in 0.. {
        let bytes = host.read_part(path, part, PART).await?;
        out.write_all(&bytes).map_err(|cause| Error::new(format!("cannot write it: {cause}")))?;
        if bytes.len() < PART {
            break;
        }
    }
    Ok(())
}

/// Has the first control plane that answers unpack the snapshot on trial, with the tools that the planned
/// `cluster` will have. With none left there is nothing to lose.
///
/// A silent one would stop the restore after others have been reset, if the plan leaves its server as it is.
pub async fn prove_restore(
    environment: &Environment,
    cluster: &Object,
    is_left: impl Fn(&Address) -> bool,
) -> Result<()> {
    let (session, cluster, operation) =
        (Kubeadm::new(environment), Cluster::of(cluster)?, Operation::outside_apply());
    let (cx, inventory) = (session.context(&cluster, &operation), &environment.inventory);
    let nodes = cluster.control_planes(inventory);
    let hosts = join_all(nodes.iter().map(|node| connect(cx, node, Wait::Briefly))).await;
    let Some((node, host)) =
        nodes.iter().zip(&hosts).find_map(|(node, host)| Some((node, host.clone().ok()?)))
    else {
        return Ok(());
    };
    let stays = |node: &&Node| node.server(inventory).is_some_and(|server| is_left(&server.address));
    let silent = nodes.iter().zip(&hosts).filter(|(_, host)| host.is_err()).map(|(node, _)| node);
    let silent = Vec::from_iter(silent.filter(stays));
    if !silent.is_empty() {
        let names = silent.iter().map(|node| &node.name).join(", ");
        let flags = silent.iter().filter_map(|node| node.replacement_flag(inventory)).join("\n");
        return Err(Error::new(format!(
            "there is no answer from {names}, which could go on serving the old data"
        ))
        .hint(format!("Bring each back, or if it is dead for good, pass:\n{flags}")));
    }
    let node = Node { version: cluster.version.clone(), ..node.clone() };
    Run::new(cx, &node, None, Some(host)).perform(procedures::prove_restore()).await
}

/// Whose a snapshot is, by the CA that each of its namespaces keeps a copy of.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    ThisCluster,
    BeforeRotation,
    Another { has_encrypted_secrets: bool },
}

pub struct Snapshot {
    pub source: Source,
    /// The minor versions that kubeadm's config has in it. Old revisions and free pages may add to the true one.
    minors: BTreeSet<u32>,
}

impl Snapshot {
    /// An API server reads what its own minor version has written, and the one before. That is an error if none
    /// that the snapshot may be from fits, and a warning if its newest does not.
    pub fn misfit(&self, version: &str) -> Option<(Severity, Problem)> {
        let (wanted, newest) = (Version::parse(version)?.minor, *self.minors.last()?);
        let readable = wanted.saturating_sub(1)..=wanted;
        if readable.contains(&newest) {
            return None;
        }
        let (severity, is) = match self.minors.range(readable).next() {
            Some(_) => (Severity::Warning, "may be"),
            None => (Severity::Error, "is"),
        };
        let problem = Problem::new(
            "version",
            format!("the snapshot {is} of Kubernetes 1.{newest}, and the config has {version}"),
        )
        .detail("An API server reads only what its own minor version has written, or the one before.")
        .hint(format!("Set the version to a patch of 1.{newest}, or restore another snapshot."));
        Some((severity, problem))
    }
}

/// Verifies a snapshot by the checksum at its end.
pub fn inspect(path: &Path, cluster: &Object) -> Result<Snapshot> {
    let earlier = cluster.private.strings(EARLIER_AUTHORITIES);
    let cluster = own_etcd(cluster)?;
    let patched =
        cluster.config_patches.pointer("/ClusterConfiguration/etcd/local/dataDir").and_then(Json::as_str);
    let folder = cluster.etcd_args.get("data-dir").map(String::as_str).or(patched);
    if folder.is_some_and(|folder| folder != DATA) || cluster.etcd_args.contains_key("wal-dir") {
        return Err(Error::new(format!("a restore needs all of etcd's data in {DATA}")));
    }
    // The last whole line is of the signature, which no other certificate has.
    let line = |pem: &str| {
        regex::escape(pki::split(pem).next().and_then(|one| one.lines().nth_back(2)).unwrap_or(pem))
    };
    let own = line(cluster.pem(AUTHORITIES[0][0]));
    let needles = [own, "k8s:enc:".to_owned()].into_iter().chain(earlier.into_iter().map(line));
    let needles = regex::bytes::RegexSet::new(needles).map_err(|cause| Error::new(cause.to_string()))?;
    let version = regex::bytes::Regex::new(r"kubernetesVersion: v1\.([0-9]{1,3})\.").expect("it is valid");
    let read = || {
        let mut file = File::open(path)?;
        let length = file.metadata()?.len();
        if length < PAGE || length % PAGE != SHA256_OUTPUT_LEN as u64 {
            return Ok(None);
        }
        let (mut digest, mut found, mut minors) =
            (digest::Context::new(&SHA256), BTreeSet::new(), BTreeSet::new());
        let mut pages = (&mut file).take(length - SHA256_OUTPUT_LEN as u64);
        while let Some(part) = next_part(&mut pages)? {
            digest.update(&part);
            found.extend(needles.matches(&part));
            minors.extend(
                version
                    .captures_iter(&part)
                    .filter_map(|one| str::from_utf8(&one[1]).ok()?.parse::<u32>().ok()),
            );
        }
        let source = match found.last() {
            _ if found.contains(&0) => Source::ThisCluster,
            Some(2..) => Source::BeforeRotation,
            last => Source::Another { has_encrypted_secrets: last.is_some() },
        };
        let is_whole = next_part(&mut file)?.as_deref() == Some(digest.finish().as_ref());
        io::Result::<_>::Ok(is_whole.then_some(Snapshot { source, minors }))
    };
    let damaged = || Error::new("it is not a whole snapshot of etcd: it does not end in its checksum");
    read().map_err(|cause| Error::new(cause.to_string()))?.ok_or_else(damaged)
}

pub(super) fn next_part(reader: &mut impl Read) -> io::Result<Option<Vec<u8>>> {
    let mut part = Vec::new();
    Ok((reader.take(PART as u64).read_to_end(&mut part)? > 0).then_some(part))
}

/// For a cluster that is left without control planes in state, which must not be taken for a new one.
pub fn mark_initialised(cluster: &mut Object) {
    cluster.private.insert(INITIALISED.into(), true.into());
}
