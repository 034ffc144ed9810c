//! Draws servers, hosts and the nodes of managed clusters, with one box for each pool, and their volumes.

use super::{Builder, ip_address, listed, several};
use crate::graph::{Address, InstanceKey};
use crate::providers::{Component, Meaning, POOL_KEY};
use crate::review::grouped;
use crate::review::picture::drawing::{Line, Shape};
use crate::review::picture::objects::{Index, Object, shown};
use crate::review::picture::openings::Openings;

impl<'a> Builder<'a> {
    /// A pool is the servers of one block that have the same networks, role and `pool` in their metadata.
    pub(super) fn servers(&mut self) {
        let nodes = self.objects.by(Component::Node, Component::Server);
        let nodes_on = |server: &Object<'a>| nodes.all(server.id()).iter().copied();
        let pools = grouped(self.objects.managed(Component::Server).map(|server| {
            let interfaces = server.view.blocks(Meaning::Interfaces).into_iter();
            let network_boxes: Vec<_> = interfaces.map(|interface| self.locate(interface)).collect();
            let role = nodes_on(&server).next().and_then(|node| node.text(Meaning::NodeRole));
            let metadata = server.view.get(Meaning::Metadata);
            ((block(server), shown(metadata, metadata.field(POOL_KEY)), role, network_boxes), server)
        }));
        let openings = Openings::new(self.objects);
        for ((_, pool, _, network_boxes), servers) in pools {
            let parent = network_boxes.first().copied().flatten();
            let at = self.add(Shape::Servers, parent, pool.unwrap_or_else(|| title(&servers)), &servers);
            for other in network_boxes.into_iter().flatten().filter(|&other| Some(other) != parent) {
                self.drawing.join(at, other, Line::Attachment, None);
            }
            let flavors = listed(staying(&servers).filter_map(|server| server.text(Meaning::Flavor)));
            let flavors = if flavors.is_empty() { "server".to_owned() } else { flavors };
            self.add_lines(at, [format!("{} × {flavors}", size(&servers))]);
            if let [only] = servers[..] {
                self.add_lines(at, ip_address(only));
            }
            self.nodes(at, &servers.iter().flat_map(nodes_on).collect::<Vec<_>>());
            let ports = self.own_interfaces(at, &servers);
            let (lines, changed) = openings.describe(&[servers, ports].concat());
            self.add_lines(at, lines);
            self.drawing.boxes[at].touched |= changed;
        }
    }

    /// Notes that the servers' ports and addresses lead to their box. Returns the ports that they were given.
    fn own_interfaces(&mut self, at: usize, servers: &[Object<'a>]) -> Vec<Object<'a>> {
        let mut ports = Vec::new();
        for &server in servers {
            let interfaces: Vec<_> =
                server.sides().flat_map(|side| side.blocks(Meaning::Interfaces)).collect();
            ports.extend(
                interfaces.iter().filter_map(|&interface| self.objects.follow(interface, Component::Port)),
            );
            for view in interfaces.into_iter().chain(server.sides()) {
                self.owners.insert(view.reference(Component::Port), at);
                self.owners.insert(view.get(Meaning::Address), at);
            }
            server.ids().for_each(|id| self.owners.insert(id, at));
        }
        for &port in &ports {
            port.both(Meaning::Address).for_each(|address| self.owners.insert(address, at));
            self.include(at, port);
        }
        ports
    }

    fn nodes(&mut self, at: usize, nodes: &[Object<'a>]) {
        let versions = listed(staying(nodes).filter_map(|node| node.text(Meaning::Version)));
        let role = nodes.first().and_then(|node| node.text(Meaning::NodeRole));
        let line = role.map(|role| format!("{} {versions}", role.replace('_', " ")).trim_end().to_owned());
        self.add_lines(at, line);
        for &node in nodes {
            self.include(at, node);
            self.boxes.insert(node.change.address(), at);
        }
    }

    /// The nodes that are on no server of the stack.
    pub(super) fn hosts(&mut self) {
        let nodes = self.objects.managed(Component::Node);
        let undrawn = nodes.filter(|node| !self.boxes.contains_key(node.change.address()));
        let pools = grouped(undrawn.map(|node| ((block(node), node.text(Meaning::NodeRole)), node)));
        for nodes in pools.into_values() {
            let cluster = self.objects.follow(nodes[0].view, Component::Cluster);
            let cluster = cluster.map(|cluster| self.cluster(cluster, "cluster"));
            let at = self.add(Shape::Servers, cluster, title(&nodes), &nodes);
            self.add_lines(at, [format!("{} × host", size(&nodes))]);
            self.nodes(at, &nodes);
        }
    }

    fn cluster(&mut self, cluster: Object<'a>, noun: &str) -> usize {
        if let Some(&at) = self.boxes.get(cluster.change.address()) {
            return at;
        }
        let parent = self.locate(cluster.view);
        self.add(Shape::Cluster, parent, format!("{noun} {}", cluster.name()), &[cluster])
    }

    pub(super) fn managed_clusters(&mut self) {
        let line = |object: Object<'_>, count, flavor| {
            let bounds = object.text(Meaning::MinNodeCount).zip(object.text(Meaning::MaxNodeCount));
            let bounds = bounds
                .filter(|_| count == Meaning::NodeCount)
                .map(|(least, most)| format!("{least} to {most}"));
            let count = bounds.or(object.text(count)).unwrap_or("?".to_owned());
            format!("{count} × {}", object.text(flavor).unwrap_or("server".to_owned()))
        };
        // Clusters sort before node groups, so each has its box by the time that a group needs it.
        for object in self.objects.all_managed() {
            match object.change.schema.component {
                Some(Component::ManagedCluster(service)) => {
                    let frame = self.cluster(object, &format!("{service} cluster"));
                    for (title, count, flavor) in [
                        ("masters", Meaning::ControlPlaneCount, Meaning::ControlPlaneFlavor),
                        ("workers", Meaning::NodeCount, Meaning::Flavor),
                    ] {
                        let at = self.drawing.add(Shape::Servers, Some(frame), title);
                        self.add_lines(at, [line(object, count, flavor)]);
                    }
                }
                Some(Component::NodeGroup(service)) => {
                    let cluster = self.box_of(object, Component::ManagedCluster(service));
                    let at = self.add(Shape::Servers, cluster, object.name(), &[object]);
                    self.add_lines(at, [line(object, Meaning::NodeCount, Meaning::Flavor)]);
                }
                _ => {}
            }
        }
    }

    pub(super) fn volumes(&mut self) {
        let attachments = self.objects.by(Component::VolumeAttachment, Component::Volume);
        let users = Index::grouping(self.objects.managed(Component::Server).flat_map(|server| {
            let disks = server.view.blocks(Meaning::Disks).into_iter();
            disks.map(move |disk| (disk.reference(Component::Volume), server))
        }));
        let blocks = grouped(self.objects.managed(Component::Volume).map(|volume| (block(volume), volume)));
        for volumes in blocks.into_values() {
            let at = self.add(Shape::Volumes, None, title(&volumes), &volumes);
            let sizes = volumes.iter().filter_map(|volume| volume.text(Meaning::Size));
            let lines = [several(volumes.len(), "volume"), listed(sizes.map(|size| size + " GiB"))];
            self.add_lines(at, lines.into_iter().filter(|line| !line.is_empty()));
            for id in volumes.iter().map(|volume| volume.id()) {
                attachments.all(id).iter().for_each(|&attachment| self.include(at, attachment));
                let attached =
                    attachments.all(id).iter().map(|attachment| attachment.view.reference(Component::Server));
                for server in attached.chain(users.all(id).iter().map(|server| server.id())) {
                    if let Some(&server) = self.owners.get(server) {
                        self.drawing.join(server, at, Line::Attachment, None);
                    }
                }
            }
        }
    }
}

fn block(object: Object<'_>) -> Address {
    object.change.address().with_key(InstanceKey::None)
}

/// One object goes by its name, and several by that of their block.
fn title(objects: &[Object<'_>]) -> String {
    let address = objects[0].change.address();
    match (objects, address.module.0.last()) {
        ([only], _) if only.own_name().is_some() && !has_unknown_keys(*only) => only.name(),
        (_, Some(call)) => format!("{}{}.{}", call.name, call.key, address.name),
        _ => address.name.to_string(),
    }
}

/// Those that are there after the plan, or all if none is.
fn staying<'s, 'a>(objects: &'s [Object<'a>]) -> impl Iterator<Item = Object<'a>> + 's {
    let all_go = objects.iter().all(|object| object.change.after.is_none());
    objects.iter().copied().filter(move |object| all_go || object.change.after.is_some())
}

fn size(objects: &[Object<'_>]) -> String {
    match staying(objects).any(has_unknown_keys) {
        true => "?".to_owned(),
        false => staying(objects).count().to_string(),
    }
}

/// Offline, one instance stands for all those of a block whose keys are not known.
fn has_unknown_keys(object: Object<'_>) -> bool {
    matches!(&object.change.address().key, InstanceKey::Name(key) if key.starts_with('‹'))
}
