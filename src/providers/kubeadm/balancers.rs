//! The members of the stack's balancers through which a control plane's API server gets its traffic.

use super::node::Node;
use super::{API_PORT, SERVER};
use crate::providers::{Inventory, ReadJson, StoredObject};

pub const MEMBER: &str = "openstack_lb_member";

pub fn members(inventory: &Inventory, node: &Node) -> Vec<StoredObject> {
    let server = node.server(inventory);
    let mut members = inventory.of_kind(MEMBER);
    members.retain(|StoredObject { record, .. }| {
        // Two networks of one stack may have the same addresses.
        let is_for_another = server.as_ref().is_some_and(|server| {
            let servers = Vec::from_iter(record.dependencies.iter().filter(|one| &*one.kind == SERVER));
            !servers.is_empty() && !servers.contains(&&server.address)
        });
        record.object.string("address") == node.address
            && record.object.count("protocol_port") == u64::from(API_PORT)
            && !is_for_another
    });
    members
}
