//! Servers, hosts and Magnum's nodes by pool, and their volumes.

use std::collections::BTreeMap;

use super::{Architect, PORT, ip_address, listed, several};
use crate::graph::{Address, InstanceKey};
use crate::lang::Value;
use crate::plan::picture::drawing::{Form, Line};
use crate::plan::picture::objects::{Index, Object, shown};
use crate::plan::picture::openings::Openings;

const NODE: &str = "kubeadm_node";

impl<'a> Architect<'a> {
    /// A pool is the servers of one block that have the same place, role and `pool` in their metadata.
    pub(super) fn servers(&mut self) {
        let nodes = self.objects.by(NODE, "server_id");
        let nodes_on = |server: &Object<'a>| nodes.all(server.field("id")).iter().copied();
        let mut pools: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for server in self.objects.managed("openstack_server") {
            let places: Vec<_> = (server.field("network").children())
                .map(|at| self.locate(at.field("subnet_id"), at.field("network_id"), at.field("port_id")))
                .collect();
            let role = nodes_on(&server).next().and_then(|node| node.text("role"));
            let key = (block(server), shown(server.field("metadata"), "pool"), role, places);
            pools.entry(key).or_default().push(server);
        }
        let openings = Openings::new(self.objects);
        for ((_, pool, _, places), servers) in pools {
            let place = places.first().copied().flatten();
            let at = self.add(Form::Servers, place, pool.unwrap_or_else(|| title(&servers)), &servers);
            for other in places.into_iter().flatten().filter(|&other| Some(other) != place) {
                self.drawing.join(at, other, Line::Attachment, None);
            }
            let flavors = listed(staying(&servers).filter_map(|server| server.text("flavor_name")));
            let flavors = if flavors.is_empty() { "server".to_owned() } else { flavors };
            self.say(at, [format!("{} × {flavors}", size(&servers))]);
            if let [only] = servers[..] {
                self.say(at, ip_address(only, "address"));
            }
            self.nodes(at, &servers.iter().flat_map(nodes_on).collect::<Vec<_>>());
            let ports = self.own_interfaces(at, &servers);
            let (lines, changed) = openings.describe(&[servers, ports].concat());
            self.say(at, lines);
            self.drawing.boxes[at].touched |= changed;
        }
    }

    /// Notes that the servers' ports and addresses lead to their box. Returns the ports that they were given.
    fn own_interfaces(&mut self, at: usize, servers: &[Object<'a>]) -> Vec<Object<'a>> {
        let mut ports = Vec::new();
        for &server in servers {
            for interface in server.both("network").flat_map(Value::children) {
                ["port_id", "ip_address"]
                    .iter()
                    .for_each(|name| self.owners.insert(interface.field(name), at));
                ports.extend(self.objects.find(PORT, interface.field("port_id")));
            }
            let names = ["id", "port_id", "address"].into_iter().flat_map(|name| server.both(name));
            names.for_each(|name| self.owners.insert(name, at));
        }
        for &port in &ports {
            port.both("address").for_each(|address| self.owners.insert(address, at));
            self.include(at, port);
        }
        ports
    }

    fn nodes(&mut self, at: usize, nodes: &[Object<'a>]) {
        let versions = listed(staying(nodes).filter_map(|node| node.text("version")));
        let role = nodes.first().and_then(|node| node.text("role"));
        self.say(at, role.map(|role| format!("{} {versions}", role.replace('_', " ")).trim_end().to_owned()));
        for &node in nodes {
            self.include(at, node);
            self.boxes.insert(node.change.address(), at);
        }
    }

    /// The nodes that are on no server of the stack.
    pub(super) fn hosts(&mut self) {
        let mut pools: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for node in self.objects.managed(NODE).filter(|node| !self.boxes.contains_key(node.change.address()))
        {
            pools.entry((block(node), node.text("role"))).or_default().push(node);
        }
        for nodes in pools.into_values() {
            let cluster = self.objects.find("kubeadm_cluster", nodes[0].field("cluster_id"));
            let cluster = cluster.map(|cluster| self.cluster(cluster, "cluster"));
            let at = self.add(Form::Servers, cluster, title(&nodes), &nodes);
            self.say(at, [format!("{} × host", size(&nodes))]);
            self.nodes(at, &nodes);
        }
    }

    fn cluster(&mut self, cluster: Object<'a>, noun: &str) -> usize {
        if let Some(&at) = self.boxes.get(cluster.change.address()) {
            return at;
        }
        let place = self.locate(cluster.field("fixed_subnet"), cluster.field("fixed_network"), Value::NULL);
        self.add(Form::Cluster, place, format!("{noun} {}", cluster.name()), &[cluster])
    }

    pub(super) fn magnum_clusters(&mut self) {
        let line = |object: Object<'_>, count: &str, flavor: &str| {
            let bounds = object.text("min_node_count").zip(object.text("max_node_count"));
            let bounds =
                bounds.filter(|_| count == "node_count").map(|(least, most)| format!("{least} to {most}"));
            let count = bounds.or(object.text(count)).unwrap_or("?".to_owned());
            format!("{count} × {}", object.text(flavor).unwrap_or("server".to_owned()))
        };
        for cluster in self.objects.managed("magnum_cluster") {
            let frame = self.cluster(cluster, "Magnum cluster");
            for (title, count, flavor) in
                [("masters", "master_count", "master_flavor"), ("workers", "node_count", "flavor")]
            {
                let at = self.drawing.add(Form::Servers, Some(frame), title);
                self.say(at, [line(cluster, count, flavor)]);
            }
        }
        for group in self.objects.managed("magnum_node_group") {
            let cluster = self.box_of("magnum_cluster", group.field("cluster_id"));
            let at = self.add(Form::Servers, cluster, group.name(), &[group]);
            self.say(at, [line(group, "node_count", "flavor_id")]);
        }
    }

    pub(super) fn volumes(&mut self) {
        let attachments = self.objects.by("openstack_volume_attachment", "volume_id");
        let mut users = Index::<Vec<_>>::default();
        for server in self.objects.managed("openstack_server") {
            let disks = server.field("data_volume").children().chain([server.field("boot_volume")]);
            disks.for_each(|disk| users.push(disk.field("volume_id"), server));
        }
        let mut blocks: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for volume in self.objects.managed("openstack_volume") {
            blocks.entry(block(volume)).or_default().push(volume);
        }
        for volumes in blocks.into_values() {
            let at = self.add(Form::Volumes, None, title(&volumes), &volumes);
            let sizes =
                listed(volumes.iter().filter_map(|volume| Some(format!("{} GiB", volume.text("size")?))));
            self.say(
                at,
                [several(volumes.len(), "volume"), sizes].into_iter().filter(|line| !line.is_empty()),
            );
            for id in volumes.iter().map(|volume| volume.field("id")) {
                attachments.all(id).iter().for_each(|&attachment| self.include(at, attachment));
                let attached = attachments.all(id).iter().map(|attachment| attachment.field("instance_id"));
                for server in attached.chain(users.all(id).iter().map(|server| server.field("id"))) {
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
        ([only], _) if only.text("name").is_some() && !has_unknown_keys(*only) => only.name(),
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
