//! What is refused, or worth a warning, in a plan for a cluster that runs.

use std::collections::BTreeMap;

use super::checks::Checker;
use super::cluster::Cluster;
use super::node::Node;
use super::observe::Outages;
use super::version::{MAX_SKEW, Version};
use super::{CLUSTER, NODE, certificates, etcd, in_place, settings};
use crate::graph::{Address, InstanceKey};
use crate::lang::{Severity, Value};
use crate::providers::{Finding, Inventory, Peer, Problem};

fn problem(headline: String) -> Problem {
    Problem::general(headline)
}

fn version_of(value: Option<&Value>) -> Option<Version> {
    Version::parse(value?.field("version").as_str()?)
}

/// Refuses a plan for a cluster that has lost its quorum or its nodes. It reads state, since `--target` or `removed` may have left the cluster out of the plan.
pub fn check_quorum(inventory: &Inventory, outages: &Outages, peers: &[Peer<'_>]) -> Vec<Finding> {
    let finding = |severity, address: &Address, problem| Finding {
        severity,
        peer: peers.iter().position(|peer| peer.address == address),
        problem,
    };
    let mut findings = Vec::new();
    for stored in inventory.of_kind(CLUSTER).into_iter().filter(|cluster| !cluster.to_delete) {
        let Ok(cluster) = Cluster::of(&stored.record.object) else { continue };
        let (address, nodes, outage) =
            (&stored.address, cluster.control_planes(inventory), outages.get(&cluster.id));
        let has_run = cluster.was_initialised() || cluster.nodes(inventory).iter().any(Node::has_joined);
        let left = nodes.iter().filter(|node| !node.lost).count();
        let is_started = |peer: &Peer<'_>| {
            let id = peer.prior.and_then(|server| server.field("id").as_str());
            peer.newly("power_state").is_some()
                && nodes.iter().any(|node| id.is_some() && node.server_id.as_deref() == id)
        };
        if has_run && cluster.nodes(inventory).is_empty() && inventory.snapshot_for(&cluster.id).is_none() {
            findings.extend(
                second_init(&cluster, address, peers).map(|why| finding(Severity::Error, address, why)),
            );
            continue;
        }
        let why = if !has_run
            || cluster.external_etcd.is_some()
            || inventory.snapshot_for(&cluster.id).is_some()
        {
            None
        } else if left == 0 {
            Some("Its control planes are gone, or no longer in the cluster.".to_owned())
        } else if !etcd::keeps_quorum(nodes.len(), left) {
            Some(format!("Of its {} control planes, only {left} can still be a member of etcd.", nodes.len()))
        } else {
            let is_lost = outage.is_some_and(|outage| outage.lost_quorum) && !peers.iter().any(is_started);
            is_lost.then(|| "The members of etcd that answer have no leader.".to_owned())
        };
        if let Some(why) = why {
            let problem = problem(format!("{address} has lost its quorum, and a cluster is initialised once"))
                .detail(why)
                .hint(format!(
                    "If the hosts can be brought back, do that, and restart the kubelet of one whose Node was deleted. \
                     Or bring the data back from a snapshot:\nkplan etcd restore FILE\n\
                     To lose the cluster and make a new one, pass:\n--replace '{address}'"
                ));
            findings.push(finding(Severity::Error, address, problem));
        } else if let Some(outage) = outage.filter(|_| has_run) {
            let problem = problem(format!("{address} could not be read, so its nodes are taken as recorded"));
            findings.push(finding(Severity::Warning, address, problem.detail(format!("{}.", outage.cause))));
        }
    }
    let is_abandoned = |node: Node| node.has_joined() && inventory.find(CLUSTER, &node.cluster_id).is_none();
    let mut to_delete = inventory.of_kind(NODE).into_iter().filter(|node| node.to_delete);
    if let Some(node) = to_delete.find(|node| Node::of(&node.record.object).is_ok_and(is_abandoned)) {
        let problem =
            problem(format!("{} would be reset, though its cluster is only forgotten", node.address))
                .hint("Forget the nodes too, with `removed` blocks that say `destroy = false`.");
        findings.push(finding(Severity::Error, &node.address, problem));
    }
    findings
}

/// With its nodes forgotten, the next control plane would initialise the cluster beside the running one.
fn second_init(cluster: &Cluster, address: &Address, peers: &[Peer<'_>]) -> Option<Problem> {
    let joins = |peer: &Peer<'_>| {
        let cluster_id = peer.planned.and_then(|node| node.field("cluster_id").as_str());
        peer.creates() && cluster_id == Some(&cluster.id)
    };
    (cluster.external_etcd.is_none() && peers.iter().any(joins)).then(|| {
        problem(format!("{address} has run, but state has none of its nodes, and a cluster is initialised once")).hint(format!(
            "If they still run, bring their records back with `kplan state history` and `kplan state restore`, or with \
             `import` blocks. If they are gone, bring the data back from a snapshot:\nkplan etcd restore FILE\n\
             To lose the cluster and make a new one, pass:\n--replace '{address}'"
        ))
    })
}

impl Checker<'_> {
    pub fn running(&mut self) {
        let (at, peers) = (self.members.cluster, self.peers);
        let Some(prior) = peers[at].prior.filter(|_| !self.joined.is_empty()) else { return };
        for name in settings::unchangeable(prior, self.cluster) {
            let hint = format!(
                "Undo the change. To lose the cluster and make a new one, pass:\n--replace '{}'",
                peers[at].address
            );
            let mut problem =
                Problem::new(name, format!("`{name}` cannot be changed on a running cluster")).hint(hint);
            problem.detail = match name {
                "external_etcd" => {
                    Some("Its endpoints and certificates can, but the data cannot move in or out.".into())
                }
                _ => settings::changed_part(prior, self.cluster, name)
                    .map(|part| format!("Other parts of it can, but not `{part}`.")),
            };
            self.refuse(at, problem);
        }
        self.pod_network(prior);
        self.renamed_nodes();
        self.skew();
        self.unresponsive_nodes();
        self.expiry();
    }

    /// A node block that was renamed without `moved` would be drained and reset, only to join again.
    fn renamed_nodes(&mut self) {
        let peers = self.peers;
        let identity = |node: &Value| {
            [node.field("name"), node.field("role"), node.field("ssh").field("host"), node.field("server_id")]
                .map(|part| part.as_str().map(String::from))
        };
        let leaving = self.nodes().filter(|&node| {
            peers[node].planned.is_none() && self.stored(node).is_some_and(|stored| !stored.lost)
        });
        let leaving: BTreeMap<_, _> =
            leaving.filter_map(|node| Some((identity(peers[node].prior?), peers[node].address))).collect();
        for node in Vec::from_iter(self.nodes().filter(|&node| peers[node].prior.is_none())) {
            let to = peers[node].address;
            let from = peers[node].planned.and_then(|planned| leaving.get(&identity(planned)));
            let Some(&from) = from.filter(|from| **from != to) else { continue };
            let [old, new] = [from, to].map(|one| match from.key == to.key {
                true => one.with_key(InstanceKey::None),
                false => one.clone(),
            });
            let problem = problem(format!("{to} is the running node {from}, whose host would be reset"))
                .hint(format!("To rename it, add:\nmoved {{\n  from = {old}\n  to   = {new}\n}}"));
            self.refuse(node, problem);
        }
    }

    /// Upstream's policy must hold at every moment of the rollout, and not only at its end.
    fn skew(&mut self) {
        let (at, peers) = (self.members.cluster, self.peers);
        let serving = self.joined.iter().filter(|node| node.is_control_plane() && !node.lost);
        let newest = serving.clone().filter_map(in_place::furthest_version).max();
        let oldest = serving.filter_map(|node| Version::parse(&node.version)).min();
        let Some(wanted) = version_of(Some(self.cluster)) else {
            let hint = "Write it in the config, or take it from a variable.";
            let problem =
                Problem::new("version", "the version of a running cluster must be known when planning");
            return self.refuse(at, problem.hint(hint));
        };
        if let Some(newest) = newest.filter(|newest| newest.minor > wanted.minor) {
            let problem = Problem::new("version", format!("a cluster cannot go back from 1.{} to 1.{}", newest.minor, wanted.minor))
                .hint("To undo an upgrade, restore the snapshot from before it with this version set:\nkplan etcd restore FILE");
            return self.refuse(at, problem);
        }
        if let Some(oldest) = oldest.filter(|oldest| oldest.minor + 1 < wanted.minor) {
            let problem = Problem::new(
                "version",
                format!("an upgrade from 1.{} cannot skip a minor version", oldest.minor),
            )
            .hint(format!("Upgrade to 1.{} first.", oldest.minor + 1));
            return self.refuse(at, problem);
        }
        let servers = self.members.control_planes.iter().filter_map(|&node| version_of(peers[node].planned));
        let oldest_server = servers.min();
        for node in self.members.workers.clone() {
            let old = version_of(peers[node].prior)
                .filter(|_| self.stored(node).is_some_and(|stored| !stored.lost));
            let new = version_of(peers[node].planned);
            let address = peers[node].address;
            let (headline, hint) = match (old, new) {
                (Some(old), _) if old.minor + MAX_SKEW < wanted.minor => (
                    format!(
                        "{address} would be more than {MAX_SKEW} minor versions behind the control planes, which go first"
                    ),
                    "Upgrade it in an apply of its own before the cluster.".to_owned(),
                ),
                (Some(old), Some(new)) if new.minor < old.minor && !peers[node].replaced => (
                    "a running node cannot go back a minor version".to_owned(),
                    format!("To make it anew at that version, pass:\n--replace '{address}'"),
                ),
                (_, Some(new))
                    if old != Some(new) && oldest_server.is_some_and(|server| server.minor < new.minor) =>
                {
                    (
                        "a node cannot be newer than a control plane".to_owned(),
                        "Plan the control planes with it.".to_owned(),
                    )
                }
                _ => continue,
            };
            self.refuse(node, Problem::new("version", headline).hint(hint));
        }
    }

    fn unresponsive_nodes(&mut self) {
        let peers = self.peers;
        let joins = self.members.control_planes.iter().any(|&node| peers[node].creates());
        for node in Vec::from_iter(self.nodes()) {
            let Some(stored) = self.stored(node).filter(|stored| stored.is_down() && !stored.lost) else {
                continue;
            };
            if certificates::have_expired(&stored.object.private) || peers[node].deletes() {
                continue;
            }
            let (address, blocks) = (peers[node].address, joins && stored.is_control_plane());
            let is_under = |other: &&Peer<'_>| {
                other.prior.is_some_and(|server| {
                    stored.server_id.is_some() && server.field("id").as_str() == stored.server_id.as_deref()
                })
            };
            let whole = peers.iter().find(is_under).map_or(address, |server| server.address);
            let problem = problem(format!("{address} does not answer"))
                .hint(format!("If it is dead for good, pass:\n--replace '{whole}'"));
            match blocks && self.cluster.field("external_etcd").is_null() {
                true => self
                    .refuse(node, problem.detail("No control plane can join while etcd has a dead member.")),
                false => {
                    self.warn(node, problem.detail("Its kubelet has stopped reporting. It is left as it is."))
                }
            }
        }
    }

    fn expiry(&mut self) {
        let renew_before = certificates::renew_before(self.cluster.field("renew_before").as_str());
        let near = self
            .joined
            .iter()
            .filter(|node| !node.to_delete && certificates::is_near(&node.object.private, renew_before));
        let date =
            |node: &&Node| node.object.attributes.get(certificates::EXPIRY)?.as_str().map(String::from);
        let Some(first) = near.min_by_key(date) else { return };
        let headline =
            format!("the certificates of {} expire at {}", first.name, date(&first).unwrap_or_default());
        let detail = match certificates::is_due(&first.object.private, renew_before) {
            true => {
                "That is within `renew_before`, so they are due for renewal, one control plane at a time."
            }
            false => {
                "A plan renews them once that is within `renew_before`. To renew them now, make that longer."
            }
        };
        self.warn(self.members.cluster, problem(headline).detail(detail));
    }
}
