//! What Neutron would refuse of a plan, where that takes more than one object to see.

use std::net::IpAddr;

use futures::future::join_all;
use ipnet::IpNet;
use serde_json::Value as Json;

use super::edges::{is_readdressed, loses_gateway};
use super::group::{NO_DEFAULTS, RULE};
use super::group_rule::GROUP;
use super::subnet::{is_host, outside};
use super::topology::{BALANCER, INTERFACE, Member, PORT, ROUTER, SERVER, SUBNET, Topology};
use super::{rule, security_groups, subnets};
use crate::lang::{Path, Severity, Value};
use crate::providers::openstack::api::{Cloud, Lookup};
use crate::providers::openstack::attributes::parse_prefix;
use crate::providers::openstack::shared::EXCLUSIVE;
use crate::providers::{Finding, Peer, Problem};

const SECURITY_GROUP: &str = "openstack_security_group";
const GROUP_RULE: &str = "openstack_security_group_rule";

struct Plan<'a> {
    cloud: &'a Cloud,
    peers: &'a [Peer<'a>],
    before: Topology<'a>,
    after: Topology<'a>,
}

/// What cannot be read is not judged: the apply will tell.
pub async fn check(cloud: &Cloud, peers: &[Peer<'_>]) -> Vec<Finding> {
    let plan = &Plan { cloud, peers, before: Topology::before(peers), after: Topology::after(peers) };
    let each = peers.iter().enumerate().map(|(position, peer)| async move {
        let problems = match (peer.kind(), peer.planned) {
            (PORT, _) => plan.stray_addresses(peer, "fixed_ip").await,
            (SERVER, _) => plan.stray_addresses(peer, "network").await,
            (BALANCER, Some(balancer)) if peer.creates() => {
                let wish =
                    ["vip_address", "vip_subnet_id", "vip_network_id"].map(|name| balancer.field(name));
                Vec::from_iter(plan.stray_address("vip_address".into(), wish).await)
            }
            (SUBNET, Some(subnet)) if peer.creates() => Vec::from_iter(plan.overlap(position, subnet)),
            (GROUP_RULE, Some(rule)) if peer.creates() => Vec::from_iter(plan.twin(rule).await),
            _ => Vec::new(),
        };
        problems.into_iter().map(move |problem| (position, problem))
    });
    let found = join_all(each)
        .await
        .into_iter()
        .flatten()
        .chain(plan.stranded_ports())
        .chain(plan.stranded_floating_ips());
    found.map(|(peer, problem)| Finding { severity: Severity::Error, peer: Some(peer), problem }).collect()
}

fn cidr_of(subnet: &Value) -> Option<IpNet> {
    parse_prefix(subnet.field("cidr").as_str()?)
}

impl<'a> Plan<'a> {
    /// Of the blocks named `list`, where the plan sets them anew.
    async fn stray_addresses(&self, peer: &'a Peer<'a>, list: &str) -> Vec<Problem> {
        let Some((owner, blocks)) = peer.planned.zip(peer.newly(list)) else { return Vec::new() };
        let judged = blocks.children().enumerate().map(|(position, block)| {
            let network = block.get("network_id").unwrap_or(owner.field("network_id"));
            let wish = [block.field("ip_address"), block.field("subnet_id"), network];
            self.stray_address(Path::from(list).index(position).key("ip_address"), wish)
        });
        join_all(judged).await.into_iter().flatten().collect()
    }

    async fn stray_address(&self, path: Path, [address, subnet, network]: [&'a Value; 3]) -> Option<Problem> {
        let address = address.as_str()?.parse::<IpAddr>().ok()?;
        match self.cidrs(subnet, network).await?.as_slice() {
            cidrs if cidrs.is_empty() || cidrs.iter().any(|cidr| is_host(*cidr, address)) => None,
            [only] => Some(outside(path, address, *only)),
            several => {
                let listed = Vec::from_iter(several.iter().map(IpNet::to_string)).join(", ");
                let problem = Problem::new(path, format!("{address} is outside the subnets of its network"));
                Some(problem.detail(format!("They are: {listed}.")))
            }
        }
    }

    /// The prefix of the subnet, or if that is left out, those of the network's subnets.
    async fn cidrs(&self, subnet: &'a Value, network: &Value) -> Option<Vec<IpNet>> {
        let listed = |document: &Json| parse_prefix(document.string("cidr"));
        if let Some((_, planned)) = self.after.find(SUBNET, subnet) {
            return Some(vec![cidr_of(planned)?]);
        }
        if let Some(id) = subnet.as_str() {
            return Some(vec![listed(&self.cloud.read(&subnets(), id).await.ok()??)?]);
        }
        let planned = self.after.subnets_of(network).iter().map(|(_, subnet)| cidr_of(subnet));
        let mut cidrs = planned.collect::<Option<Vec<_>>>()?;
        if let Some(id) = network.as_str() {
            let existing = self.cloud.list_once(&subnets(), &[("network_id", id)]).await.ok()?;
            let is_unmanaged = |one: &&Json| self.before.named(SUBNET, one.id().to_owned().into()).is_none();
            cidrs.extend(existing.iter().filter(is_unmanaged).filter_map(listed));
        }
        cidrs.sort();
        Some(cidrs)
    }

    fn overlap(&self, position: usize, subnet: &Value) -> Option<Problem> {
        let cidr = cidr_of(subnet)?;
        let is_there_first = |other: usize| other < position || !self.peers[other].creates();
        let mut others = self
            .after
            .subnets_of(subnet.field("network_id"))
            .iter()
            .filter(|(other, _)| is_there_first(*other));
        others.find_map(|(other, value)| {
            let theirs = cidr_of(value).filter(|theirs| theirs.contains(&cidr) || cidr.contains(theirs))?;
            let problem = Problem::new("cidr", format!("{cidr} overlaps another subnet of its network"));
            Some(problem.detail(format!("{} has {theirs}.", self.peers[*other].address)))
        })
    }

    /// A new rule that its group has without kplan. Those that kplan makes are told by their claims.
    async fn twin(&self, new: &'a Value) -> Option<Problem> {
        let stored = Some(new.to_stored())
            .filter(|_| rule::claim_of(new, new.field(GROUP), Path::default()).is_some())?;
        let is_told =
            ["direction", "protocol", "remote_ip_prefix", "remote_group_id", "remote_address_group_id"];
        if is_told.iter().any(|name| new.field(name).is_unknown()) {
            return None;
        }
        let managed = self.after.find(SECURITY_GROUP, new.field(GROUP));
        let is_set =
            |name: &str| managed.is_some_and(|(_, group)| group.field(name).as_bool() != Some(false));
        let is_default = rule::is_open_egress(&stored);
        let problem = Problem::new(Path::default(), "the group has this rule already");
        if managed.is_some() && is_default && !is_set(NO_DEFAULTS) && new.field(GROUP).is_unknown() {
            let hint = "Remove this rule, or give the group `delete_default_rules = true`.";
            return Some(problem.detail("A new group admits all egress.").hint(hint.to_owned()));
        }
        if is_set(if is_default { NO_DEFAULTS } else { EXCLUSIVE }) {
            return None;
        }
        let group_id = new.field(GROUP).as_str()?;
        let key = rule::key(&stored, group_id);
        let group = self.cloud.read(&security_groups(), group_id).await.ok()??;
        let twin = group
            .items("security_group_rules")
            .iter()
            .find(|one| rule::key(&rule::decode(one), group_id) == key)?;
        let blocks = self
            .before
            .find(SECURITY_GROUP, new.field(GROUP))
            .into_iter()
            .flat_map(|(_, group)| group.field(RULE).children());
        let was_ours = self.before.named(GROUP_RULE, twin.id().to_owned().into()).is_some()
            || blocks.into_iter().any(|block| rule::key(&block.to_stored(), group_id) == key);
        let hint = format!("To manage it here, add an `import` block with the id `{}`.", twin.id());
        (!was_ours).then(|| problem.hint(hint))
    }

    /// Floating IPs that are to stay on their ports, while every way there goes.
    fn stranded_floating_ips(&self) -> impl Iterator<Item = (usize, Problem)> {
        self.before.floating().filter_map(|(position, ip)| {
            let peer = &self.peers[position];
            peer.planned
                .filter(|planned| !peer.replaced && planned.field("port_id") == ip.field("port_id"))?;
            let has_new_way = self.after.plug(ip.field("port_id")).is_some_and(|plug| {
                let is_early = |way: &Peer<'_>| !way.replaced || way.create_first;
                is_readdressed(&self.peers[plug.holder])
                    && self.after.interfaces_of(plug).iter().any(|(way, _)| is_early(&self.peers[*way]))
            });
            let cut = |(interface, value): Member<'a>| {
                let router =
                    self.before.find(ROUTER, value.field("router_id")).map(|(router, _)| &self.peers[router]);
                Some(&self.peers[interface])
                    .filter(|one| one.deletes() && !has_new_way)
                    .or(router.filter(|router| loses_gateway(router)))
            };
            let ways = self.before.interfaces_of(self.before.plug(ip.field("port_id"))?);
            let cause = ways.into_iter().map(cut).collect::<Option<Vec<_>>>()?.pop()?;
            let problem = Problem::new(
                "port_id",
                format!("{} stands in the way of the change to {}", peer.address, cause.address),
            )
            .detail("Neutron keeps the router interface and the gateway that a floating IP uses.")
            .hint("Take the floating IP off its port in this apply, and put it back in the next.".to_owned());
            Some((position, problem))
        })
    }

    /// Ports that are to stay, while what they stand on goes.
    fn stranded_ports(&self) -> Vec<(usize, Problem)> {
        let is_leaving = |&(position, _): &(usize, &Value)| self.peers[position].deletes();
        let stranded = |position: usize, cause: usize, what: &str| {
            let (port, cause) = (self.peers[position].address, &self.peers[cause]);
            let remedy = match cause.replaced {
                true => format!("Replace the port too:\n--replace '{port}'"),
                false => "Remove the port too.".to_owned(),
            };
            let problem = Problem::new(Path::default(), format!("{port} cannot outlive {}", cause.address));
            (position, problem.detail(what).hint(remedy))
        };
        let mut found = Vec::new();
        for &(position, port) in self.after.all(PORT) {
            let subnets = port.field("fixed_ip").children().map(|entry| entry.field("subnet_id"));
            let leaving = subnets.filter_map(|subnet| self.before.find(SUBNET, subnet)).find(is_leaving);
            found.extend(
                leaving.map(|(subnet, _)| stranded(position, subnet, "It has an address in that subnet.")),
            );
        }
        for &(interface, value) in self.before.all(INTERFACE).iter().filter(|one| is_leaving(one)) {
            let port = self.after.find(PORT, value.field("port_id"));
            found.extend(port.map(|(port, _)| {
                stranded(port, interface, "Neutron deletes a port with its router interface.")
            }));
        }
        found
    }
}
