//! Which boxes a plan's objects make, and what joins them.

mod machines;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use super::drawing::{Drawing, Form, Line};
use super::objects::{Index, Object, Objects, shown};
use super::openings::at_most;
use crate::graph::{Address, Mode};
use crate::lang::Value;
use crate::plan::Plan;

const NETWORK: &str = "openstack_network";
const SUBNET: &str = "openstack_subnet";
const PORT: &str = "openstack_port";
const MOST_LISTED: usize = 3;

struct Architect<'a> {
    objects: &'a Objects<'a>,
    drawing: Drawing,
    /// The box of each object that has one.
    boxes: BTreeMap<&'a Address, usize>,
    /// The box behind each port, fixed address and server id.
    owners: Index<usize>,
    subnets: Index<Vec<Object<'a>>>,
    outside: BTreeMap<Option<String>, usize>,
}

pub(super) fn draw(plan: &Plan) -> Drawing {
    let objects = &Objects::of(plan);
    let mut architect = Architect {
        objects,
        drawing: Drawing::default(),
        boxes: BTreeMap::new(),
        owners: Index::default(),
        subnets: objects.by(SUBNET, "network_id"),
        outside: BTreeMap::new(),
    };
    objects.managed(NETWORK).chain(objects.managed(SUBNET)).for_each(|place| _ = architect.place(place));
    architect.routers();
    architect.servers();
    architect.hosts();
    architect.magnum_clusters();
    architect.volumes();
    architect.balancers();
    architect.floating_ips();
    architect.drawing
}

impl<'a> Architect<'a> {
    fn add(&mut self, form: Form, parent: Option<usize>, title: String, objects: &[Object<'a>]) -> usize {
        let at = self.drawing.add(form, parent, title);
        self.drawing.boxes[at].actions = objects.iter().map(|object| object.change.action).collect();
        self.boxes.extend(objects.iter().map(|object| (object.change.address(), at)));
        at
    }

    fn say(&mut self, at: usize, lines: impl IntoIterator<Item = String>) {
        self.drawing.boxes[at].lines.extend(lines);
    }

    /// `part` belongs to the box, and has none of its own.
    fn include(&mut self, at: usize, part: Object<'a>) {
        self.drawing.boxes[at].touched |= part.changes();
    }

    fn box_of(&self, kind: &str, id: &Value) -> Option<usize> {
        self.boxes.get(self.objects.find(kind, id)?.change.address()).copied()
    }

    /// The box of a network or subnet. One that is only looked up gets it when something is in it.
    fn place(&mut self, place: Object<'a>) -> usize {
        if let Some(&at) = self.boxes.get(place.change.address()) {
            return at;
        }
        let existing = if place.change.address().mode == Mode::Data { "existing " } else { "" };
        if place.change.schema.name == NETWORK {
            return self.add(Form::Network, None, format!("{existing}network {}", place.name()), &[place]);
        }
        let network =
            self.objects.find(NETWORK, place.field("network_id")).map(|network| self.place(network));
        let title = format!("{existing}subnet {}", place.text("cidr").unwrap_or_else(|| place.name()));
        self.add(Form::Subnet, network, title, &[place])
    }

    /// Where an interface is that names any of these.
    fn locate(&mut self, subnet: &Value, network: &Value, port: &Value) -> Option<usize> {
        let port = self.objects.find(PORT, port);
        let first_address = port.and_then(|port| port.field("fixed_ip").children().next());
        let subnet = first_address.map_or(subnet, |address| address.field("subnet_id"));
        let network = port.map_or(network, |port| port.field("network_id"));
        let only_subnet = if let [only] = self.subnets.all(network) { Some(*only) } else { None };
        let place = self.objects.find(SUBNET, subnet).or(only_subnet).or(self.objects.find(NETWORK, network));
        place.map(|place| self.place(place))
    }

    /// The box of an external network, which `attribute` of `user` names by its name or id.
    fn outside(&mut self, user: Object<'a>, attribute: &str) -> usize {
        let name = match self.objects.find(NETWORK, user.field(attribute)) {
            Some(network) => network.text("name"),
            None => user
                .text("network_name")
                .or(user.text(attribute))
                .filter(|name| name.parse::<uuid::Uuid>().is_err()),
        };
        // One that has no name is most likely the only one.
        let known = self.outside.get(&name).or(self.outside.values().next().filter(|_| name.is_none()));
        if let Some(&at) = known {
            return at;
        }
        let at = self.drawing.add(Form::Outside, None, name.as_deref().unwrap_or("outside"));
        self.say(at, ["external network".to_owned()]);
        self.outside.insert(name, at);
        at
    }

    fn routers(&mut self) {
        const ROUTER: &str = "openstack_router";
        let objects = self.objects;
        let interfaces = || objects.managed("openstack_router_interface");
        let attached =
            interfaces().filter_map(|interface| objects.find(ROUTER, interface.field("router_id")));
        for router in objects.managed(ROUTER).chain(attached) {
            if self.boxes.contains_key(router.change.address()) {
                continue;
            }
            let at = self.add(Form::Router, None, format!("router {}", router.name()), &[router]);
            if !router.field("external_network_id").is_null() {
                let outside = self.outside(router, "external_network_id");
                self.drawing.join(outside, at, Line::Attachment, None);
            }
        }
        for part in interfaces().chain(objects.managed("openstack_router_route")) {
            let Some(router) = self.box_of(ROUTER, part.field("router_id")) else { continue };
            self.include(router, part);
            if let Some(subnet) = self.locate(part.field("subnet_id"), Value::NULL, part.field("port_id")) {
                self.drawing.join(router, subnet, Line::Attachment, None);
            }
        }
    }

    fn balancers(&mut self) {
        const BALANCER: &str = "openstack_load_balancer";
        const LISTENER: &str = "openstack_lb_listener";
        let objects = self.objects;
        for balancer in objects.managed(BALANCER) {
            let [subnet, network, port] =
                ["vip_subnet_id", "vip_network_id", "vip_port_id"].map(|name| balancer.field(name));
            let place = self.locate(subnet, network, port);
            let at = self.add(Form::Balancer, place, format!("balancer {}", balancer.name()), &[balancer]);
            self.say(at, ip_address(balancer, "vip_address"));
            balancer.both("vip_port_id").for_each(|port| self.owners.insert(port, at));
        }
        let mut listening: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for listener in objects.managed(LISTENER) {
            let Some(at) = self.box_of(BALANCER, listener.field("loadbalancer_id")) else { continue };
            self.include(at, listener);
            listening.entry(at).or_default().push(listens(listener));
        }
        listening.into_iter().for_each(|(at, lines)| self.say(at, at_most(MOST_LISTED, lines)));
        let members = objects.by("openstack_lb_member", "pool_id");
        let monitors = objects.by("openstack_lb_monitor", "pool_id");
        for pool in objects.managed("openstack_lb_pool") {
            let owner = objects.find(LISTENER, pool.field("listener_id")).unwrap_or(pool);
            let Some(at) = self.box_of(BALANCER, owner.field("loadbalancer_id")) else { continue };
            let (members, monitors) = (members.all(pool.field("id")), monitors.all(pool.field("id")));
            members.iter().chain(monitors).chain([&pool]).for_each(|&part| self.include(at, part));
            for member in members {
                if let Some(&target) = self.owners.get(member.field("address")) {
                    let port = member.text("protocol_port").map(|port| format!("port {port}"));
                    self.drawing.join(at, target, Line::Traffic, port);
                }
            }
        }
    }

    /// Those that lead to one box share one.
    fn floating_ips(&mut self) {
        let associations = self.objects.by("openstack_floating_ip_association", "floating_ip");
        let mut grouped: BTreeMap<_, (Vec<_>, Vec<_>)> = BTreeMap::new();
        for ip in self.objects.managed("openstack_floating_ip") {
            let association =
                ["address", "id"].iter().find_map(|name| associations.all(ip.field(name)).first().copied());
            let target = self.owners.get(association.unwrap_or(ip).field("port_id")).copied();
            let (ips, parts) = grouped.entry((self.outside(ip, "pool"), target)).or_default();
            ips.push(ip);
            parts.extend(association);
        }
        for ((outside, target), (ips, parts)) in grouped {
            let at = self.add(Form::Address, None, several(ips.len(), "floating IP"), &ips);
            parts.into_iter().for_each(|part| self.include(at, part));
            let addresses = ips.iter().filter_map(|&ip| ip_address(ip, "address")).collect();
            self.say(at, at_most(MOST_LISTED, addresses));
            self.drawing.join(outside, at, Line::Traffic, None);
            if let Some(target) = target {
                self.drawing.join(at, target, Line::Traffic, None);
            }
        }
    }
}

fn listens(listener: Object<'_>) -> String {
    let allowed = listener.field("allowed_cidrs");
    let ranges: Vec<_> = allowed.children().map(|range| range.as_str().unwrap_or("?")).collect();
    let from = match ranges[..] {
        _ if allowed.holds_sensitive() || !(allowed.is_null() || allowed.as_items().is_some()) => {
            "?".to_owned()
        }
        _ if ranges.is_empty() || ranges.iter().any(|range| range.ends_with("/0")) => "anywhere".to_owned(),
        _ => listed(ranges.into_iter().map(str::to_owned)),
    };
    let [protocol, port] =
        ["protocol", "protocol_port"].map(|name| shown(listener.value, name).unwrap_or("?".to_owned()));
    format!("open: {} {port} from {from}", protocol.to_lowercase())
}

fn ip_address(object: Object<'_>, attribute: &str) -> Option<String> {
    object.text(attribute).filter(|text| text.parse::<IpAddr>().is_ok())
}

/// As in "router" and "3 routers".
fn several(count: usize, noun: &str) -> String {
    if count == 1 { noun.to_owned() } else { format!("{count} {noun}s") }
}

/// The first few that differ.
fn listed(texts: impl Iterator<Item = String>) -> String {
    at_most(MOST_LISTED, Vec::from_iter(texts.collect::<BTreeSet<_>>())).join(", ")
}
