//! Neutron's networks. Deleting one deletes its subnets.

use super::input::{ADMIN_STATE, DESCRIPTION, NAME};
use super::{Resource, disallowed, groups, invalid_input, ports, subnets};
use crate::sandbox::prelude::*;

const MTU: i64 = 1450;

pub const NETWORKS: Resource = Resource {
    kind: Kind::Network,
    name: "network",
    fields: &[
        DESCRIPTION,
        NAME,
        ADMIN_STATE,
        field("shared", Type::Flag),
        field("router:external", Type::Flag),
        field("port_security_enabled", Type::Flag),
        field("mtu", COUNT),
        field("availability_zone_hints", Type::List(&TEXT)).fixed(),
    ],
    computed: &["status", "subnets", "availability_zones"],
    missing: |id| api_error!(404, NetworkNotFound, "Network {id} could not be found."),
    create,
    update: |_, caller, old, changes| check(caller, changes, "update").map(|()| old.clone().with(changes)),
    delete,
    view,
};

fn check(caller: &Caller, given: &Value, action: &str) -> Result<()> {
    if let Some(key) = ["shared", "router:external"].iter().find(|key| given.flag(key) && !caller.admin) {
        return Err(disallowed(&format!("{action}_network:{key}")));
    }
    if given.int("mtu") > MTU {
        return Err(invalid_input(format!("Requested MTU is too big, maximum is {MTU}")));
    }
    Ok(())
}

fn create(cloud: &mut Cloud, caller: &Caller, given: Value) -> Result<Value> {
    check(caller, &given, "create")?;
    let network = json!({
        "name": "", "admin_state_up": true, "status": "ACTIVE", "shared": false, "router:external": false,
        "port_security_enabled": true, "mtu": MTU, "availability_zone_hints": [], "availability_zones": [],
        "is_default": false, "ipv4_address_scope": null, "ipv6_address_scope": null,
    })
    .with(&given);
    if !network.flag("router:external") {
        groups::default_group(cloud, network.project());
    }
    Ok(network)
}

fn delete(cloud: &mut Cloud, _: &Caller, network: &Value) -> Result<()> {
    let id = network.id();
    let ports = cloud.referring(Kind::Port, "network_id", id);
    if ports.iter().any(|port| port["device_owner"] != subnets::DHCP) {
        refuse!(
            409,
            NetworkInUse,
            "Unable to complete operation on network {id}. There are one or more ports still in use on the network."
        );
    }
    for port in ports {
        ports::remove(cloud, port.id());
    }
    cloud.remove_referring(Kind::Subnet, "network_id", id);
    Ok(())
}

fn view(cloud: &Cloud, network: &Value) -> Value {
    let subnets = cloud.referring(Kind::Subnet, "network_id", network.id());
    network.public().with(&json!({"subnets": subnets.iter().map(|subnet| subnet.id()).collect::<Value>()}))
}
