//! Builds the architecture drawing of a plan: a box for each network, router, load balancer and pool of
//! servers, and arrows between them.

mod machines;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use super::drawing::{Drawing, Line, Shape};
use super::objects::{Index, Object, Objects, shown};
use super::openings::at_most;
use crate::graph::{Address, Mode};
use crate::plan::Plan;
use crate::providers::{Component, Meaning, View};

const MAX_LISTED: usize = 3;

struct Builder<'a> {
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
    let mut builder = Builder {
        objects,
        drawing: Drawing::default(),
        boxes: BTreeMap::new(),
        owners: Index::default(),
        subnets: objects.by(Component::Subnet, Component::Network),
        outside: BTreeMap::new(),
    };
    for object in objects.managed(Component::Network).chain(objects.managed(Component::Subnet)) {
        builder.network_box(object);
    }
    builder.routers();
    builder.servers();
    builder.hosts();
    builder.managed_clusters();
    builder.volumes();
    builder.balancers();
    builder.public_addresses();
    builder.drawing
}

impl<'a> Builder<'a> {
    fn add(&mut self, shape: Shape, parent: Option<usize>, title: String, objects: &[Object<'a>]) -> usize {
        let at = self.drawing.add(shape, parent, title);
        self.drawing.boxes[at].actions = objects.iter().map(|object| object.change.action).collect();
        self.boxes.extend(objects.iter().map(|object| (object.change.address(), at)));
        at
    }

    fn add_lines(&mut self, at: usize, lines: impl IntoIterator<Item = String>) {
        self.drawing.boxes[at].lines.extend(lines);
    }

    /// `part` belongs to the box, and has none of its own.
    fn include(&mut self, at: usize, part: Object<'a>) {
        self.drawing.boxes[at].touched |= part.changes();
    }

    /// The box of the object of this kind that `user` refers to.
    fn box_of(&self, user: Object<'_>, kind: Component) -> Option<usize> {
        self.boxes.get(self.objects.follow(user.view, kind)?.change.address()).copied()
    }

    /// The box of a network or subnet. One that is only looked up gets it when something is in it.
    fn network_box(&mut self, object: Object<'a>) -> usize {
        if let Some(&at) = self.boxes.get(object.change.address()) {
            return at;
        }
        let existing = if object.change.address().mode == Mode::Data { "existing " } else { "" };
        if object.change.schema.component == Some(Component::Network) {
            return self.add(Shape::Network, None, format!("{existing}network {}", object.name()), &[object]);
        }
        let network =
            self.objects.follow(object.view, Component::Network).map(|network| self.network_box(network));
        let title =
            format!("{existing}subnet {}", object.text(Meaning::Cidr).unwrap_or_else(|| object.name()));
        self.add(Shape::Subnet, network, title, &[object])
    }

    /// The box of the subnet, or else the network, that `user` is on, itself or through its port.
    fn locate(&mut self, user: View<'a>) -> Option<usize> {
        let port = self.objects.follow(user, Component::Port).map(|port| port.view);
        let first_address = port.and_then(|port| port.blocks(Meaning::Interfaces).first().copied());
        let subnet = self.objects.follow(first_address.unwrap_or(user), Component::Subnet);
        let network = port.unwrap_or(user).reference(Component::Network);
        let only_subnet = if let [only] = self.subnets.all(network) { Some(*only) } else { None };
        let found = subnet.or(only_subnet).or(self.objects.find(Component::Network, network));
        found.map(|found| self.network_box(found))
    }

    /// The box of the external network that `user` names, by its name or its id.
    fn outside(&mut self, user: Object<'a>) -> usize {
        let stated = user.text(Meaning::ExternalNetworkName).or(user.text(Meaning::ExternalNetwork));
        let name = match self.objects.find(Component::Network, user.view.get(Meaning::ExternalNetwork)) {
            Some(network) => network.own_name(),
            None => stated.filter(|name| name.parse::<uuid::Uuid>().is_err()),
        };
        // One that has no name is most likely the only one.
        let known = self.outside.get(&name).or(self.outside.values().next().filter(|_| name.is_none()));
        if let Some(&at) = known {
            return at;
        }
        let at = self.drawing.add(Shape::Outside, None, name.as_deref().unwrap_or("outside"));
        self.add_lines(at, ["external network".to_owned()]);
        self.outside.insert(name, at);
        at
    }

    fn routers(&mut self) {
        let objects = self.objects;
        let interfaces = || objects.managed(Component::RouterInterface);
        let attached = interfaces().filter_map(|interface| objects.follow(interface.view, Component::Router));
        for router in objects.managed(Component::Router).chain(attached) {
            if self.boxes.contains_key(router.change.address()) {
                continue;
            }
            let at = self.add(Shape::Router, None, format!("router {}", router.name()), &[router]);
            if !router.view.get(Meaning::ExternalNetwork).is_null() {
                let outside = self.outside(router);
                self.drawing.join(outside, at, Line::Attachment, None);
            }
        }
        for part in interfaces().chain(objects.managed(Component::Route)) {
            let Some(router) = self.box_of(part, Component::Router) else { continue };
            self.include(router, part);
            if let Some(subnet) = self.locate(part.view) {
                self.drawing.join(router, subnet, Line::Attachment, None);
            }
        }
    }

    fn balancers(&mut self) {
        let objects = self.objects;
        for balancer in objects.managed(Component::LoadBalancer) {
            let parent = self.locate(balancer.view);
            let at = self.add(Shape::Balancer, parent, format!("balancer {}", balancer.name()), &[balancer]);
            self.add_lines(at, ip_address(balancer));
            balancer.both(Meaning::Reference(Component::Port)).for_each(|port| self.owners.insert(port, at));
        }
        let mut listening: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for listener in objects.managed(Component::Listener) {
            let Some(at) = self.box_of(listener, Component::LoadBalancer) else { continue };
            self.include(at, listener);
            listening.entry(at).or_default().push(listens(listener.view));
        }
        listening.into_iter().for_each(|(at, lines)| self.add_lines(at, at_most(MAX_LISTED, lines)));
        let backends = objects.by(Component::Backend, Component::BackendPool);
        let monitors = objects.by(Component::HealthMonitor, Component::BackendPool);
        for pool in objects.managed(Component::BackendPool) {
            let owner = objects.follow(pool.view, Component::Listener).unwrap_or(pool);
            let Some(at) = self.box_of(owner, Component::LoadBalancer) else { continue };
            let (backends, monitors) = (backends.all(pool.id()), monitors.all(pool.id()));
            backends.iter().chain(monitors).chain([&pool]).for_each(|&part| self.include(at, part));
            for backend in backends {
                if let Some(&target) = self.owners.get(backend.view.get(Meaning::Address)) {
                    let port = backend.text(Meaning::FirstPort).map(|port| format!("port {port}"));
                    self.drawing.join(at, target, Line::Traffic, port);
                }
            }
        }
    }

    /// Those that lead to the same box are drawn as one.
    fn public_addresses(&mut self) {
        let associations = self.objects.by(Component::AddressAssociation, Component::PublicAddress);
        let mut grouped: BTreeMap<_, (Vec<_>, Vec<_>)> = BTreeMap::new();
        for ip in self.objects.managed(Component::PublicAddress) {
            let names = [ip.view.get(Meaning::Address), ip.id()];
            let association = names.into_iter().find_map(|name| associations.all(name).first().copied());
            let target = self.owners.get(association.unwrap_or(ip).view.reference(Component::Port)).copied();
            let (ips, parts) = grouped.entry((self.outside(ip), target)).or_default();
            ips.push(ip);
            parts.extend(association);
        }
        for ((outside, target), (ips, parts)) in grouped {
            let at = self.add(Shape::Address, None, several(ips.len(), "floating IP"), &ips);
            parts.into_iter().for_each(|part| self.include(at, part));
            let addresses = ips.iter().filter_map(|&ip| ip_address(ip)).collect();
            self.add_lines(at, at_most(MAX_LISTED, addresses));
            self.drawing.join(outside, at, Line::Traffic, None);
            if let Some(target) = target {
                self.drawing.join(at, target, Line::Traffic, None);
            }
        }
    }
}

fn listens(listener: View<'_>) -> String {
    let allowed = listener.get(Meaning::Source);
    let ranges: Vec<_> = allowed.children().map(|range| range.as_str().unwrap_or("?")).collect();
    let from = match ranges[..] {
        _ if allowed.holds_sensitive() || !(allowed.is_null() || allowed.as_items().is_some()) => {
            "?".to_owned()
        }
        _ if ranges.is_empty() || ranges.iter().any(|range| range.ends_with("/0")) => "anywhere".to_owned(),
        _ => listed(ranges.into_iter().map(str::to_owned)),
    };
    let [protocol, port] = [Meaning::Protocol, Meaning::FirstPort]
        .map(|part| shown(listener.value, listener.get(part)).unwrap_or("?".to_owned()));
    format!("open: {} {port} from {from}", protocol.to_lowercase())
}

fn ip_address(object: Object<'_>) -> Option<String> {
    object.text(Meaning::Address).filter(|text| text.parse::<IpAddr>().is_ok())
}

/// As in "router" and "3 routers".
fn several(count: usize, noun: &str) -> String {
    if count == 1 { noun.to_owned() } else { format!("{count} {noun}s") }
}

/// The first few that differ.
fn listed(texts: impl Iterator<Item = String>) -> String {
    at_most(MAX_LISTED, Vec::from_iter(texts.collect::<BTreeSet<_>>())).join(", ")
}
