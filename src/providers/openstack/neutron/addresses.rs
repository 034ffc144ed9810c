//! The IP addresses that a plan allocates: whether they are free, and in which order to allocate them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::IpAddr;
use std::sync::Arc;

use futures::future::join_all;
use ipnet::IpNet;

use super::subnet::{POOLS, is_host, outside};
use super::topology::{Allocation, Name, SUBNET, Topology};
use super::{label, ports, subnets};
use crate::providers::canonical::parse_prefix;
use crate::providers::openstack::checks::Demand;
use crate::providers::openstack::prelude::*;

/// A peer's position, and what is wrong with it.
type Found = (usize, Problem);

/// A subnet as it will be, whether or not the stack manages it.
struct Range {
    id: String,
    /// Its network, if the subnet exists already and so may have ports.
    existing_in: Option<String>,
    cidr: IpNet,
    /// `None` while Neutron has yet to choose them.
    pools: Option<Vec<(IpAddr, IpAddr)>>,
    has_gateway: bool,
    has_dhcp: bool,
}

fn pools_of(pools: &[Json]) -> Option<Vec<(IpAddr, IpAddr)>> {
    pools
        .iter()
        .map(|pool| Some((pool.text("start")?.parse().ok()?, pool.text("end")?.parse().ok()?)))
        .collect()
}

fn number(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => u32::from(address).into(),
        IpAddr::V6(address) => address.into(),
    }
}

impl Range {
    fn planned(subnet: &Value) -> Option<Self> {
        let pools = subnet.field(POOLS);
        Some(Self {
            id: identity(subnet.field("id"))?.into_owned(),
            existing_in: subnet
                .field("id")
                .as_str()
                .and(subnet.field("network_id").as_str())
                .map(str::to_owned),
            cidr: parse_prefix(subnet.field("cidr").as_str()?)?,
            pools: pools.to_stored().as_array().and_then(|pools| pools_of(pools)),
            has_gateway: subnet.field("no_gateway").as_bool() == Some(false),
            has_dhcp: subnet.field("enable_dhcp").as_bool() == Some(true),
        })
    }

    fn listed(subnet: &Json) -> Option<Self> {
        Some(Self {
            id: subnet.id().to_owned(),
            existing_in: subnet.text("network_id").map(str::to_owned),
            cidr: parse_prefix(subnet.string("cidr"))?,
            pools: subnet["allocation_pools"].as_array().and_then(|pools| pools_of(pools)),
            has_gateway: !subnet["gateway_ip"].is_null(),
            has_dhcp: subnet.flag("enable_dhcp"),
        })
    }

    fn hands_out(&self, address: IpAddr) -> bool {
        let is_pooled = |pools: &Vec<_>| pools.iter().any(|&(start, end)| (start..=end).contains(&address));
        self.cidr.contains(&address) && self.pools.as_ref().is_none_or(is_pooled)
    }

    fn size(&self) -> u64 {
        let span = |start, end| number(end).saturating_sub(number(start)).saturating_add(1);
        let size = match &self.pools {
            Some(pools) => {
                pools.iter().fold(0u128, |size, &(start, end)| size.saturating_add(span(start, end)))
            }
            None => {
                let ends = BTreeSet::from([self.cidr.network(), self.cidr.broadcast()]);
                let reserved = ends.into_iter().filter(|end| !is_host(self.cidr, *end)).count();
                let gateway = self.has_gateway && self.cidr.addr().is_ipv4();
                span(self.cidr.network(), self.cidr.broadcast())
                    .saturating_sub(reserved as u128 + u128::from(gateway))
            }
        };
        size.try_into().unwrap_or(u64::MAX)
    }
}

/// The allocations that the plan makes anew.
fn new_allocations<'t, 'a>(peers: &[Peer<'a>], after: &'t Topology<'a>) -> Vec<&'t Allocation<'a>> {
    let is_new = |allocation: &&Allocation<'_>| {
        let peer = &peers[allocation.holder];
        let kept = peer.prior.map(|prior| prior.field("fixed_ip").children()).into_iter().flatten();
        let mut kept = kept.map(|entry| entry.field("ip_address"));
        peer.creates()
            || (peer.newly("fixed_ip").is_some() && !kept.any(|address| address == allocation.address))
    };
    after.allocations().iter().filter(is_new).collect()
}

/// A port that lets Neutron choose its address waits for those with a fixed one in the same pool. Otherwise
/// it might be given theirs.
pub fn precedence<'a>(peers: &'a [Peer<'a>]) -> Vec<(usize, usize)> {
    let after = Topology::after(peers);
    let allocations = new_allocations(peers, &after);
    let subnet_of =
        |allocation: &Allocation<'a>| after.find(SUBNET, allocation.subnet).map(|(_, subnet)| subnet);
    let network_of = |allocation: &Allocation<'a>| {
        subnet_of(allocation).map_or(allocation.network, |subnet| subnet.field("network_id"))
    };
    let may_meet = |one: &Allocation<'a>, other: &Allocation<'a>| {
        let differ = |a: Option<Name<'_>>, b: Option<Name<'_>>| a.zip(b).is_some_and(|(a, b)| a != b);
        !differ(identity(one.subnet), identity(other.subnet))
            && !differ(identity(network_of(one)), identity(network_of(other)))
    };
    let mut edges = BTreeSet::new();
    let choosing =
        Vec::from_iter(allocations.iter().copied().filter(|allocation| allocation.stated().is_none()));
    for &stated in &allocations {
        let Some(address) = stated.stated() else { continue };
        if subnet_of(stated).and_then(Range::planned).is_none_or(|range| range.hands_out(address)) {
            let rivals =
                choosing.iter().filter(|other| other.holder != stated.holder && may_meet(stated, other));
            edges.extend(rivals.map(|other| (other.holder, stated.holder)));
        }
    }
    edges.into_iter().collect()
}

pub(super) struct Addresses<'p, 'a> {
    pub cloud: &'a Cloud,
    pub peers: &'a [Peer<'a>],
    pub before: &'p Topology<'a>,
    pub after: &'p Topology<'a>,
}

/// The allocations that take from the same subnets.
struct Group<'p, 'a> {
    ranges: Vec<Range>,
    allocations: Vec<&'p Allocation<'a>>,
}

impl<'p, 'a> Addresses<'p, 'a> {
    pub async fn check(&self) -> Vec<Found> {
        let mut by_subnet: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for allocation in new_allocations(self.peers, self.after) {
            by_subnet
                .entry((identity(allocation.subnet), identity(allocation.network)))
                .or_default()
                .push(allocation);
        }
        let groups = by_subnet.into_values().map(|allocations| async move {
            Some(Group {
                ranges: self.ranges(allocations[0]).await.filter(|ranges| !ranges.is_empty())?,
                allocations,
            })
        });
        let groups = Vec::from_iter(join_all(groups).await.into_iter().flatten());
        let mut found = Vec::new();
        let mut counted = BTreeSet::new();
        for group in &groups {
            let ports = self.ports_in(&group.ranges).await.unwrap_or_default();
            found.extend(
                group
                    .allocations
                    .iter()
                    .filter_map(|allocation| self.unavailable(allocation, &group.ranges, &ports)),
            );
            // A port that names only its network takes one address of each IP version.
            for is_ipv4 in [true, false] {
                let family = Vec::from_iter(
                    group.ranges.iter().filter(|range| range.cidr.addr().is_ipv4() == is_ipv4),
                );
                if !family.is_empty() && counted.insert(Vec::from_iter(family.iter().map(|range| &range.id)))
                {
                    found.extend(self.shortage(&family, &groups, &ports));
                }
            }
        }
        found
    }

    /// The subnet of an allocation, or if that is left out, those of its network.
    async fn ranges(&self, allocation: &Allocation<'a>) -> Option<Vec<Range>> {
        if let Some((_, planned)) = self.after.find(SUBNET, allocation.subnet) {
            return Some(vec![Range::planned(planned)?]);
        }
        if let Some(id) = allocation.subnet.as_str() {
            return Some(vec![Range::listed(&self.cloud.read_once(&subnets(), id).await.ok()??)?]);
        }
        let planned =
            self.after.subnets_of(allocation.network).iter().map(|(_, subnet)| Range::planned(subnet));
        let mut ranges = planned.collect::<Option<Vec<_>>>()?;
        if let Some(id) = allocation.network.as_str() {
            let existing = self.cloud.list_once(&subnets(), &[("network_id", id)]).await.ok()?;
            let is_unmanaged = |one: &&Json| self.before.named(SUBNET, one.id().to_owned().into()).is_none();
            ranges.extend(existing.iter().filter(is_unmanaged).filter_map(Range::listed));
        }
        ranges.sort_by_key(|range| range.cidr);
        Some(ranges)
    }

    /// The ports of the network that these subnets are in.
    async fn ports_in(&self, ranges: &[Range]) -> Option<Arc<[Json]>> {
        let network = ranges.iter().find_map(|range| range.existing_in.as_deref())?;
        self.cloud.list_once(&ports(), &[("network_id", network)]).await.ok()
    }

    /// Whether the plan deletes this port of the cloud's, or gives it other addresses.
    pub fn releases(&self, port: &Json) -> bool {
        let holder = self.before.port_use(&port.id().into()).map(|port_use| &self.peers[port_use.holder]);
        let is_its_owner = |peer: &Peer<'_>| {
            let own = peer.prior.and_then(|prior| prior.field("id").as_str());
            own.is_some_and(|own| own == port.id() || port.string("device_id").ends_with(own))
        };
        match holder {
            Some(holder) => holder.deletes() || holder.newly("fixed_ip").is_some(),
            None => self.peers.iter().any(|peer| peer.deletes() && is_its_owner(peer)),
        }
    }

    /// Why an allocation cannot have its fixed address.
    fn unavailable(&self, allocation: &Allocation<'a>, ranges: &[Range], ports: &[Json]) -> Option<Found> {
        let (address, path) = (allocation.stated()?, allocation.path.clone());
        let problem = match (ranges.iter().find(|range| is_host(range.cidr, address)), ranges) {
            (Some(range), _) => {
                let port =
                    ports.iter().find(|port| addresses_in(port, &range.id).any(|held| held == address));
                let port = port.filter(|port| !self.releases(port))?;
                let owner = port
                    .text("device_owner")
                    .map(|owner| format!(", which is {owner}'s"))
                    .unwrap_or_default();
                Problem::new(path, format!("{address} is taken"))
                    .detail(format!("The port {} has it{owner}.", label(port)))
                    .hint(match self.before.port_use(&port.id().into()) {
                        Some(port_use) => format!(
                            "State another address, or pass:\n--replace '{}'",
                            self.peers[port_use.holder].address
                        ),
                        None => "State another address.".to_owned(),
                    })
            }
            (None, [only]) => outside(path, address, only.cidr),
            (None, several) => Problem::new(path, format!("{address} is outside the subnets of its network"))
                .detail(format!("They are: {}.", prefixes(several.iter()))),
        };
        Some((allocation.holder, problem))
    }

    /// Counts as a quota is counted, at the plan's peak.
    fn shortage(&self, ranges: &[&Range], groups: &[Group<'p, 'a>], ports: &[Json]) -> Option<Found> {
        let is_counted = |range: &Range| ranges.iter().any(|own| own.id == range.id);
        let is_pooled = |address| ranges.iter().any(|range| range.hands_out(address));
        let mut takers: BTreeMap<usize, (u64, &Path)> = BTreeMap::new();
        for group in groups {
            let family = group
                .ranges
                .iter()
                .filter(|range| range.cidr.addr().is_ipv4() == ranges[0].cidr.addr().is_ipv4());
            let has_no_choice = family.clone().next().is_some() && family.clone().all(is_counted);
            let is_taker = |allocation: &&&Allocation<'_>| match allocation.stated() {
                Some(address) => {
                    group.ranges.iter().any(|range| is_counted(range) && range.hands_out(address))
                }
                None => has_no_choice,
            };
            for allocation in group.allocations.iter().filter(is_taker) {
                takers.entry(allocation.holder).or_insert((0, &allocation.path)).0 += 1;
            }
        }
        let mut held: HashMap<usize, u64> = HashMap::new();
        for allocation in
            self.before.allocations().iter().filter(|allocation| allocation.stated().is_some_and(is_pooled))
        {
            let is_here = ranges.iter().any(|range| allocation.subnet.as_str() == Some(&range.id));
            let peer = &self.peers[allocation.holder];
            let is_kept = || {
                let planned =
                    peer.planned.into_iter().flat_map(|planned| planned.field("fixed_ip").children());
                !peer.replaced
                    && planned.into_iter().any(|entry| entry.field("ip_address") == allocation.address)
            };
            *held.entry(allocation.holder).or_default() += u64::from(is_here && !is_kept());
        }
        let mut demand = Demand::default();
        for (&holder, (count, _)) in &takers {
            demand.add(holder, &self.peers[holder], held.get(&holder).copied().unwrap_or_default(), *count);
        }
        let used_in = |range: &&Range| match range.existing_in {
            Some(_) => ports
                .iter()
                .flat_map(|port| addresses_in(port, &range.id))
                .filter(|held| range.hands_out(*held))
                .count() as u64,
            None => u64::from(range.has_dhcp),
        };
        let size = ranges.iter().fold(0u64, |size, range| size.saturating_add(range.size()));
        let used = ranges.iter().map(used_in).sum::<u64>().min(size);
        let (culprit, need) = demand.excess(used, size)?;
        let problem = Problem::new(
            takers[&culprit].1.clone(),
            format!("not enough addresses in {}", prefixes(ranges.iter().copied())),
        )
        .detail(format!("{need}; the allocation pools have {size}, and ports and DHCP use {used}."))
        .hint("Use a larger `cidr` or `allocation_pool`, or add a subnet to the network.");
        Some((culprit, problem))
    }
}

pub(super) fn addresses_in<'j>(port: &'j Json, subnet: &'j str) -> impl Iterator<Item = IpAddr> + 'j {
    let entries = port.items("fixed_ips").iter().filter(move |entry| entry["subnet_id"] == subnet);
    entries.filter_map(|entry| entry.string("ip_address").parse().ok())
}

fn prefixes<'r>(ranges: impl Iterator<Item = &'r Range>) -> String {
    ranges.map(|range| range.cidr.to_string()).join(", ")
}
