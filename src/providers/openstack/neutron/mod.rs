//! Neutron: networks, routers, ports, security groups and floating IPs.

mod network;

use super::api::{Batching, Collection, Marking, Service};
use super::resource::{DataSource, Resource};

pub const RESOURCES: &[&dyn Resource] = &[&network::Network];

pub const DATA_SOURCES: &[&dyn DataSource] = &[];

fn collection(path: &'static str, one: &'static str, noun: &'static str) -> Collection {
    let plain = Collection::new(Service::Network, path, one, noun);
    Collection { marking: Marking::Description, batching: Batching::Ids, ..plain }
}

pub fn networks() -> Collection {
    collection("networks", "network", "network")
}

pub fn subnets() -> Collection {
    collection("subnets", "subnet", "subnet")
}

pub fn ports() -> Collection {
    collection("ports", "port", "port")
}

pub fn routers() -> Collection {
    collection("routers", "router", "router")
}

pub fn floating_ips() -> Collection {
    collection("floatingips", "floatingip", "floating IP")
}

pub fn security_groups() -> Collection {
    Collection {
        many: "security_groups",
        ..collection("security-groups", "security_group", "security group")
    }
}

pub fn rules() -> Collection {
    Collection {
        many: "security_group_rules",
        ..collection("security-group-rules", "security_group_rule", "rule")
    }
}
