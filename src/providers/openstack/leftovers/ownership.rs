//! Decides which of a project's objects are a cluster's. If that is not certain, the object is kept.

use serde_json::Value as Json;

use super::naming::{self, Owner};
use crate::providers::ReadJson;
use crate::providers::leftovers::{Holdings, Trace};
use crate::providers::openstack::api::Marking;
use crate::providers::openstack::neutron::label;

pub struct Candidates<'a> {
    pub trace: &'a Trace,
    pub holdings: &'a Holdings,
    pub balancers: Vec<Balancer>,
    pub ports: Vec<Json>,
    pub floating_ips: Vec<Json>,
    pub groups: Vec<Json>,
    pub volumes: Vec<Json>,
}

pub struct Balancer {
    pub document: Json,
    /// Of all its pools.
    pub members: Vec<Json>,
}

pub struct Found<'a> {
    pub kind: &'static str,
    pub service: String,
    pub document: &'a Json,
    pub uses: Vec<&'a str>,
}

impl Balancer {
    fn subnet_of<'a>(&'a self, member: &'a Json) -> &'a str {
        member.text("subnet_id").unwrap_or(self.document.string("vip_subnet_id"))
    }

    fn leads_to(&self, port: &Json) -> bool {
        let is_at = |member: &Json, address: &Json| {
            address["ip_address"] == member["address"] && address["subnet_id"] == self.subnet_of(member)
        };
        self.members.iter().any(|member| port.items("fixed_ips").iter().any(|address| is_at(member, address)))
    }
}

impl Candidates<'_> {
    /// What is to be deleted. `notes` gets a sentence on each thing of the cluster's that is not.
    pub fn to_delete(&self, notes: &mut Vec<String>) -> Vec<Found<'_>> {
        let mut balancers = self.balancers_to_delete(notes);
        let groups = self.groups_to_delete(&balancers, notes);
        let floating_ips = self.floating_ips_to_delete(&balancers, notes);
        for balancer in &mut balancers {
            let port = self.ports.iter().find(|port| port["id"] == balancer.document["vip_port_id"]);
            balancer.uses.extend(port.into_iter().flat_map(|port| port.strings("security_groups")));
        }
        notes.extend(self.volumes.iter().filter_map(|volume| self.note_on(volume)));
        floating_ips.into_iter().chain(balancers).chain(groups).collect()
    }

    fn is_host(&self, port: &Json) -> bool {
        ["id", "device_id"].iter().any(|key| self.trace.hosts.contains(port.string(key)))
    }

    /// By this stack or by another.
    fn is_managed(&self, document: &Json) -> bool {
        self.holdings.all.contains(document.id())
            || [Marking::Description, Marking::Tags("tags")].iter().any(|way| way.find(document).is_some())
    }

    /// Two clusters with one name may share a subnet, and then only the members tell them apart.
    fn serves_us(&self, balancer: &Balancer, cluster: &str) -> bool {
        let (trace, document) = (self.trace, &balancer.document);
        let targets = || self.ports.iter().filter(|port| balancer.leads_to(port));
        let is_on_our_subnet =
            trace.is_named(cluster) && trace.subnets.contains(document.string("vip_subnet_id"));
        let serves_others = targets().any(|port| port.string("device_owner").starts_with("compute:"));
        let is_likely = is_on_our_subnet || trace.found.contains(document.id());
        trace.may_be_named(cluster)
            && (targets().any(|port| self.is_host(port)) || (is_likely && !serves_others))
    }

    fn balancers_to_delete(&self, notes: &mut Vec<String>) -> Vec<Found<'_>> {
        let mut found = Vec::new();
        for balancer in
            self.balancers.iter().filter(|one| !self.holdings.to_delete.contains(one.document.id()))
        {
            let document = &balancer.document;
            let is_ours = |purpose: &Owner<'_>| self.serves_us(balancer, purpose.cluster);
            let own = naming::of_balancer(document).filter(is_ours);
            if own.is_none() && !naming::tenants(document).any(|tenant| is_ours(&tenant)) {
                continue;
            }
            let stays = |part: &Json| {
                self.holdings.all.contains(part.id()) && !self.holdings.to_delete.contains(part.id())
            };
            let is_shared =
                |own: &Owner<'_>| naming::tenants(document).any(|other| other.cluster != own.cluster);
            let why = match own {
                _ if self.is_managed(document) => "kplan manages it",
                None => "the cluster's controller did not make it",
                Some(own) if is_shared(&own) => "another cluster uses it too",
                _ if ["listeners", "pools"].iter().flat_map(|key| document.items(key)).any(stays) => {
                    "kplan manages a part of it"
                }
                Some(Owner { service, .. }) => {
                    let mut uses =
                        Vec::from(["vip_subnet_id", "vip_port_id"].map(|key| document.string(key)));
                    uses.extend(balancer.members.iter().map(|member| balancer.subnet_of(member)));
                    found.push(Found { kind: "openstack_load_balancer", service, document, uses });
                    continue;
                }
            };
            notes.push(format!("The load balancer {} serves it, and is kept: {why}.", label(document)));
        }
        found
    }

    fn floating_ips_to_delete<'a>(
        &'a self,
        balancers: &[Found<'a>],
        notes: &mut Vec<String>,
    ) -> Vec<Found<'a>> {
        let mut found = Vec::new();
        for ip in self.floating_ips.iter().filter(|ip| !self.is_managed(ip)) {
            let (port, purpose) = (ip.text("port_id"), naming::of_floating_ip(ip));
            let holder = balancers.iter().find(|one| port == Some(one.document.string("vip_port_id")));
            let why = match (holder.map(|one| one.document), purpose) {
                (Some(balancer), Some(purpose)) if was_made_with(balancer, &purpose) => {
                    let (service, uses) = (purpose.service, vec![balancer.id()]);
                    found.push(Found { kind: "openstack_floating_ip", service, document: ip, uses });
                    continue;
                }
                (Some(_), _) => "the controller did not make it for the balancer that has it",
                // The controller leaves one unattached when a Service asks to keep it.
                (None, Some(purpose)) if port.is_none() && self.trace.is_named(purpose.cluster) => {
                    "it is on no balancer, and may have been kept on purpose"
                }
                _ => continue,
            };
            notes.push(format!("The floating IP {} is kept: {why}.", ip.string("floating_ip_address")));
        }
        found
    }

    fn groups_to_delete<'a>(&'a self, balancers: &[Found<'a>], notes: &mut Vec<String>) -> Vec<Found<'a>> {
        let is_vip = |port: &Json| balancers.iter().any(|one| one.document["vip_port_id"] == port["id"]);
        let goes =
            |port: &Json| is_vip(port) || (self.is_host(port) && self.holdings.to_delete.contains(port.id()));
        let mut found = Vec::new();
        for group in self.groups.iter().filter(|group| !self.is_managed(group)) {
            let purpose = naming::of_group(group).filter(|purpose| self.trace.may_be_named(purpose.cluster));
            let Some(purpose) = purpose else { continue };
            let holders: Vec<_> = self
                .ports
                .iter()
                .filter(|port| port.strings("security_groups").contains(group.id()))
                .collect();
            let is_ours = self.trace.found.contains(group.id())
                || holders.iter().any(|port| self.is_host(port) || is_vip(port))
                || (holders.is_empty() && self.has_no_namesake(&purpose, balancers));
            let why = match holders.iter().filter(|port| !goes(port)).map(|port| port.id()).min() {
                None if is_ours => {
                    let service = purpose.service;
                    found.push(Found {
                        kind: "openstack_security_group",
                        service,
                        document: group,
                        uses: Vec::new(),
                    });
                    continue;
                }
                Some(port) if is_ours => format!("the port {port} stays, and is in it"),
                None if holders.is_empty() && self.trace.is_named(purpose.cluster) => {
                    "it is on no port, and may be that of another cluster with this name".to_owned()
                }
                _ => continue,
            };
            notes.push(format!("The security group {} is kept: {why}.", label(group)));
        }
        found
    }

    /// Whether the name is unique, or the Service has balancers and all of them are ours.
    fn has_no_namesake(&self, purpose: &Owner<'_>, ours: &[Found<'_>]) -> bool {
        let documents = self.balancers.iter().map(|one| &one.document);
        let mut alike = documents.filter(|one| naming::of_balancer(one).as_ref() == Some(purpose)).peekable();
        purpose.cluster.ends_with(&self.trace.suffix())
            || (alike.peek().is_some()
                && alike.all(|one| ours.iter().any(|own| own.document.id() == one.id())))
    }

    fn note_on(&self, volume: &Json) -> Option<String> {
        let cluster = naming::cluster_of_volume(volume).filter(|_| !self.is_managed(volume))?;
        let is_ours = match volume.items("attachments") {
            [] => self.trace.volume_names.contains(cluster),
            some => some.iter().any(|one| self.trace.hosts.contains(one.string("server_id"))),
        };
        let claim = naming::claim_of_volume(volume).map(|claim| format!(" for the claim {claim}"));
        let (name, size) = (label(volume), volume.count("size"));
        is_ours.then(|| format!("The volume {name}, of {size} GiB{}, is kept.", claim.unwrap_or_default()))
    }
}

fn was_made_with(balancer: &Json, purpose: &Owner<'_>) -> bool {
    [naming::of_balancer(balancer), naming::as_created(balancer)].iter().flatten().any(|own| own == purpose)
}
