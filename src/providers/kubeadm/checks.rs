//! What is refused, or worth a warning, in a plan for a whole cluster.

use std::collections::BTreeSet;

use super::cluster::Cluster;
use super::cluster_schema::HOST_SETTINGS;
use super::edges::{Family, families};
use super::node::Node;
use super::node_schema::clash;
use super::{CLUSTER, CONTROL_PLANE, NODE, etcd, without_port};
use crate::graph::Address;
use crate::lang::{Path, Severity, Value};
use crate::providers::{Finding, Inventory, Peer, Problem};

struct Checker<'a> {
    peers: &'a [Peer<'a>],
    family: Family,
    cluster: &'a Value,
    /// The stored nodes that have joined, unless the cluster itself is replaced.
    joined: Vec<Node>,
    findings: Vec<Finding>,
}

pub fn run(inventory: &Inventory, peers: &[Peer<'_>]) -> Vec<Finding> {
    let check = |family: Family| {
        let peer = &peers[family.cluster];
        let stored = peer
            .prior
            .filter(|_| !peer.replaced)
            .and_then(|prior| Cluster::find(inventory, prior.field("id").as_str()?).ok());
        let mut joined = stored.map(|cluster| cluster.nodes(inventory)).unwrap_or_default();
        joined.retain(Node::has_joined);
        let mut checker = Checker { peers, cluster: peer.planned?, family, joined, findings: Vec::new() };
        checker.shape();
        checker.ranges();
        checker.settings_of_a_running_cluster();
        checker.replacements();
        Some(checker.findings)
    };
    let findings = families(peers).into_iter().filter_map(check).flatten();
    findings.chain(survival(inventory, peers)).collect()
}

/// Goes by what is stored, since `--target` or `removed` may have left the cluster out of the plan.
fn survival(inventory: &Inventory, peers: &[Peer<'_>]) -> Vec<Finding> {
    let refusal = |address: &Address, problem| Finding {
        severity: Severity::Error,
        peer: peers.iter().position(|peer| peer.address == address),
        problem,
    };
    let mut findings = Vec::new();
    for stored in inventory.of_kind(CLUSTER).into_iter().filter(|cluster| !cluster.doomed) {
        let mut nodes = Cluster::of(&stored.record.object)
            .map(|cluster| cluster.control_planes(inventory))
            .unwrap_or_default();
        let existed = !nodes.is_empty();
        nodes.retain(|node| !node.doomed);
        let keeps_server = |node: &&Node| {
            node.server_id
                .as_ref()
                .and_then(|id| inventory.find("openstack_server", id))
                .is_none_or(|server| !server.doomed)
        };
        // A node that is deleted leaves etcd first. One whose server goes from under it does not.
        if existed && !etcd::keeps_quorum(nodes.len(), nodes.iter().filter(keeps_server).count()) {
            let problem = Problem::new(Path::default(), format!("{} would be left with no control plane that works", stored.address))
                .detail("A cluster is initialised once. Its data is on its control planes, and a new one can only join the old ones.")
                .hint(format!("Change one of several control planes at a time. To lose the cluster and make a new one, pass:\n--replace '{}'", stored.address));
            findings.push(refusal(&stored.address, problem));
        }
    }
    let is_abandoned = |node: Node| node.has_joined() && inventory.find(CLUSTER, &node.cluster_id).is_none();
    let mut doomed = inventory.of_kind(NODE).into_iter().filter(|node| node.doomed);
    if let Some(node) = doomed.find(|node| Node::of(&node.record.object).is_ok_and(is_abandoned)) {
        let problem = Problem::new(
            Path::default(),
            format!("{} would be reset, though its cluster is only forgotten", node.address),
        )
        .hint("Forget the nodes too, with `removed` blocks that say `destroy = false`.".to_owned());
        findings.push(refusal(&node.address, problem));
    }
    findings
}

impl Checker<'_> {
    fn add(&mut self, severity: Severity, peer: usize, problem: Problem) {
        self.findings.push(Finding { severity, peer: Some(peer), problem });
    }

    fn nodes(&self) -> impl Iterator<Item = usize> + '_ {
        self.family.control_planes.iter().chain(&self.family.workers).copied()
    }

    fn has_joined(&self, node: usize) -> bool {
        self.peers[node]
            .prior
            .is_some_and(|prior| self.joined.iter().any(|one| prior.field("id").as_str() == Some(&one.id)))
    }

    fn shape(&mut self) {
        let (peers, at) = (self.peers, self.family.cluster);
        let planned = self.family.control_planes.iter().filter_map(|&node| peers[node].planned);
        let planned: Vec<_> =
            planned.filter(|node| node.field("role").as_str() == Some(CONTROL_PLANE)).collect();
        let new_user = self
            .family
            .workers
            .iter()
            .chain(&self.family.contents)
            .copied()
            .find(|&user| peers[user].creates());
        if let Some(user) = new_user.filter(|_| planned.is_empty() && self.joined.is_empty()) {
            let hint =
                "Add a `kubeadm_node` with `role = \"control_plane\"`. With `--target`, name that too."
                    .to_owned();
            self.add(
                Severity::Error,
                user,
                Problem::new("cluster_id", "this cluster has no control plane").hint(hint),
            );
        }
        if !self.family.control_planes.iter().any(|&node| peers[node].creates() || peers[node].deletes()) {
            return;
        }
        // `--target` may have left some out.
        let count = planned.len().max(
            self.joined.iter().filter(|node| node.is_control_plane() && !node.doomed).count()
                + usize::from(self.family.control_planes.iter().any(|&node| peers[node].creates())),
        );
        let endpoint = self.cluster.field("endpoint");
        let is_endpoint = |node: &&Value| {
            [node.field("address"), node.field("ssh").field("host")]
                .iter()
                .any(|own| own.as_str().is_some_and(|own| Some(own) == endpoint.as_str().map(without_port)))
        };
        let remedy =
            "Set `endpoint` to a balancer, a virtual address or a DNS name that outlives any one node."
                .to_owned();
        if count > 1 && endpoint.is_null() {
            self.add(
                Severity::Error,
                at,
                Problem::new(Path::default(), "several control planes need a stable `endpoint`").hint(remedy),
            );
        } else if count > 1 && planned.iter().any(is_endpoint) {
            let problem = Problem::new(
                "endpoint",
                "the endpoint is one control plane, so the cluster is down whenever that one is",
            );
            self.add(Severity::Warning, at, problem.hint(remedy));
        }
        if planned.len() == count
            && count > 0
            && count.is_multiple_of(2)
            && self.cluster.field("external_etcd").is_null()
        {
            let headline =
                format!("{count} control planes survive no more failures than {} would", count - 1);
            self.add(
                Severity::Warning,
                at,
                Problem::new(Path::default(), headline).hint("etcd wants an odd number.".to_owned()),
            );
        }
        let waits = planned.iter().any(|node| node.field("wait_for_ready").as_bool() != Some(false));
        if waits
            && self.joined.is_empty()
            && self.cluster.field("cni_manifest").is_null()
            && self.family.contents.is_empty()
        {
            let hint =
                "Set `cni_manifest`, add a manifest or chart, or set `wait_for_ready = false` on the nodes."
                    .to_owned();
            self.add(
                Severity::Warning,
                at,
                Problem::new(Path::default(), "no node becomes Ready without a pod network").hint(hint),
            );
        }
    }

    /// The subnets that new nodes are made from.
    fn ranges(&mut self) {
        let mut pending: Vec<_> = self.nodes().filter(|&node| self.peers[node].creates()).collect();
        let mut seen = BTreeSet::new();
        while let Some(position) = pending.pop() {
            pending.extend(
                self.peers[position]
                    .needs
                    .iter()
                    .filter(|&&other| self.peers[other].kind() != CLUSTER && seen.insert(other)),
            );
        }
        for peer in seen
            .into_iter()
            .map(|position| &self.peers[position])
            .filter(|peer| peer.kind() == "openstack_subnet")
        {
            let cidr = peer.planned.map_or(Value::NULL, |subnet| subnet.field("cidr"));
            if let Some((range, whose)) = clash(self.cluster, cidr) {
                let headline = format!(
                    "the {whose} range {range} overlaps the nodes' range {}",
                    cidr.as_str().unwrap_or_default()
                );
                let path = if whose == "pods'" { "pod_subnet" } else { "service_subnet" };
                self.add(
                    Severity::Error,
                    self.family.cluster,
                    Problem::new(path, headline).detail(format!("That is {}.", peer.address)),
                );
            }
        }
    }

    fn settings_of_a_running_cluster(&mut self) {
        let (at, peers) = (self.family.cluster, self.peers);
        let Some(prior) = peers[at].prior.filter(|_| !self.joined.is_empty()) else { return };
        let is_fixed =
            |name: &str| !["cni_manifest", "node_subnet"].contains(&name) && !HOST_SETTINGS.contains(&name);
        let changed: Vec<_> = prior
            .as_entries()
            .unwrap_or_default()
            .iter()
            .filter(|(name, old)| is_fixed(name) && self.cluster.field(name) != old)
            .collect();
        for (name, _) in &changed {
            let hint = format!(
                "Undo the change. To lose the cluster and make a new one, pass:\n--replace '{}'",
                peers[at].address
            );
            self.add(
                Severity::Error,
                at,
                Problem::new(&**name, format!("`{name}` cannot be changed on a running cluster")).hint(hint),
            );
        }
        let is_upgraded = |&node: &usize| {
            self.has_joined(node) && !peers[node].replaced && peers[node].newly("version").is_some()
        };
        for node in Vec::from_iter(self.nodes().filter(is_upgraded).filter(|_| changed.is_empty())) {
            let hint =
                format!("To make the node anew at that version, pass:\n--replace '{}'", peers[node].address);
            self.add(
                Severity::Error,
                node,
                Problem::new("version", "the version of a running node cannot be changed").hint(hint),
            );
        }
    }

    fn replacements(&mut self) {
        let (at, peers) = (self.family.cluster, self.peers);
        let replaced: Vec<_> =
            self.nodes().filter(|&node| peers[node].replaced && self.has_joined(node)).collect();
        if let [first, _, ..] = replaced[..] {
            let problem = Problem::new(
                Path::default(),
                format!("{} nodes of {} would be replaced at once", replaced.len(), peers[at].address),
            )
            .detail("The cluster could not be relied on to serve meanwhile.")
            .hint(format!(
                "Replace them one by one, starting with:\nkplan apply --target '{}'",
                peers[first].address
            ));
            self.add(Severity::Error, at, problem);
        }
    }
}
