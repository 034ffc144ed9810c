//! A running cluster keeps its pod network. Pods hold the addresses and routes that it gave them, so
//! another network, or another way of carrying their packets, cuts them off from each other.

use super::checks::Checker;
use crate::lang::Value;
use crate::providers::{Peer, Problem};

/// A pod network's name, and its mode if that is known.
type Network<'a> = (&'static str, Option<&'a str>);

/// The pod network that a chart or manifest installs, if it is one that the built-in module offers.
fn installed_by(resource: &Value) -> Option<Network<'_>> {
    let values = resource.field("values");
    let stated_or = |mode, default| {
        (!values.is_unknown() && !Value::is_unknown(mode)).then(|| mode.as_str().unwrap_or(default))
    };
    let file = resource.field("url").as_str().and_then(|url| url.rsplit('/').next());
    let chart = resource.field("chart").as_str().and_then(|chart| chart.rsplit('/').next());
    match (chart, file) {
        (Some("flannel"), _) => {
            Some(("flannel", stated_or(values.field("flannel").field("backend"), "vxlan")))
        }
        (Some("cilium"), _) => Some(("cilium", stated_or(values.field("routingMode"), "tunnel"))),
        (_, Some("calico.yaml")) => Some(("calico", Some("ipip"))),
        (_, Some("calico-vxlan.yaml")) => Some(("calico", Some("vxlan"))),
        _ => None,
    }
}

impl Checker<'_> {
    pub fn pod_network(&mut self, prior: &Value) {
        let peers = self.peers;
        // A network under which no node ever became Ready has no pods to cut off.
        if self.nodes().all(|node| peers[node].prior.is_none() || peers[node].unfinished) {
            return;
        }
        let Some((peer, change)) = self.exchange(prior).or_else(|| self.rerouting()) else { return };
        let problem = Problem::general("the pod network of a running cluster cannot be changed")
            .detail(format!("{change} Pods would lose each other until all of them are made anew."))
            .hint(format!(
                "Undo the change, and move the workloads to a new cluster. Or keep the old network with a `removed` \
                 block that says `destroy = false`, set `cni.name = \"custom\"` with the `ports` of both networks, and \
                 follow the new one's guide to migrating. To lose the cluster and make a new one, pass:\n--replace '{}'",
                peers[self.members.cluster].address
            ));
        self.refuse(peer, problem);
    }

    /// A chart or manifest that goes, changes its mode, or takes the place of `cni_manifest`.
    fn exchange(&self, cluster: &Value) -> Option<(usize, String)> {
        let networks = |side: for<'a> fn(&'a Peer<'a>) -> Option<&'a Value>| {
            let contents = self.members.contents.iter();
            Vec::from_iter(contents.filter_map(|&at| Some((at, installed_by(side(&self.peers[at])?)?))))
        };
        let (running, planned) = (networks(|peer| peer.prior), networks(|peer| peer.planned));
        for &(at, (name, mode)) in &running {
            let Some(&(next, (_, new_mode))) = planned.iter().find(|(_, (other, _))| *other == name) else {
                return Some((
                    at,
                    format!("{} would be deleted, and with it {name}.", self.peers[at].address),
                ));
            };
            if let Some((old, new)) = mode.zip(new_mode).filter(|(old, new)| old != new) {
                return Some((next, format!("The mode of {name} would change from {old} to {new}.")));
            }
        }
        let dropped = cluster
            .field("cni_manifest")
            .as_str()
            .filter(|_| self.cluster.field("cni_manifest").is_null())?;
        // A chart may take over the objects of the same network.
        let is_other = |&&(at, (name, _)): &&(usize, Network<'_>)| {
            self.peers[at].prior.is_none() && !dropped.contains(name)
        };
        let (at, (name, _)) = planned.iter().find(is_other)?;
        Some((*at, format!("{name} would be installed over the network of `cni_manifest`.")))
    }

    /// Nodes that move between ports which let the pods' own addresses through, and ports which do not.
    fn rerouting(&self) -> Option<(usize, String)> {
        let peers = self.peers;
        let ranges = self.cluster.field("pod_subnet").as_str()?;
        let is_routed = |port: &Value| {
            let mut pairs = port.field("allowed_address_pairs").children();
            pairs.any(|pair| ranges.split(',').any(|range| pair.field("ip_address").as_str() == Some(range)))
        };
        let before = peers.iter().any(|peer| peer.prior.is_some_and(is_routed));
        let after = peers.iter().any(|peer| peer.planned.is_some_and(is_routed));
        let node = self.nodes().find(|&node| peers[node].replaced).filter(|_| before != after)?;
        let ports = peers.iter().filter(|peer| peer.prior.into_iter().chain(peer.planned).any(is_routed));
        let is_exchanged = ports.clone().all(|port| port.prior.is_none() || port.planned.is_none());
        let (from, to) = if before { ("routing", "a tunnel") } else { ("a tunnel", "routing") };
        is_exchanged.then(|| (node, format!("The nodes would change from {from} to {to}.")))
    }
}
