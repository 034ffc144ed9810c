//! Load balancers, their VIP ports, and creating a whole tree in one request.

use serde_json::{Value, json};

use super::listeners::LISTENERS;
use super::members::MEMBERS;
use super::pools::{self, POOLS};
use super::{BALANCER, DESCRIPTION, Part, SERVICE, invalid, provisioning, references};
use crate::sandbox::cloud::{Cloud, Kind, Object, new_id};
use crate::sandbox::fields::{Mode, TEXT, Type, field};
use crate::sandbox::json::{Json, first_repeat};
use crate::sandbox::neutron::{self, NETWORKS, PORTS, SUBNETS};
use crate::sandbox::reply::{ApiError, Reply, Result, refuse};
use crate::sandbox::request::{Caller, Request};

pub const PROVIDERS: [&str; 2] = ["amphora", "ovn"];
pub const PORT_OWNER: &str = "Octavia";

pub const BALANCERS: Part = Part {
    kind: Kind::Balancer,
    name: "loadbalancer",
    title: "Load Balancer",
    fields: &[
        DESCRIPTION,
        field("vip_address", Type::Ip).nullable().fixed(),
        field("vip_port_id", Type::Uuid).nullable().fixed(),
        field("vip_subnet_id", Type::Uuid).nullable().fixed(),
        field("vip_network_id", Type::Uuid).nullable().fixed(),
        field("vip_qos_policy_id", Type::Uuid).nullable(),
        field("provider", TEXT).nullable().fixed(),
        field("flavor_id", Type::Uuid).nullable().fixed(),
        field("availability_zone", TEXT).nullable().fixed(),
        field("listeners", Type::List(&Type::Any)).fixed(),
        field("pools", Type::List(&Type::Any)).fixed(),
    ],
    defaults: || {
        json!({
            "description": "", "provider": "amphora", "flavor_id": null, "availability_zone": null,
            "vip_qos_policy_id": null, "additional_vips": [],
        })
    },
    check,
    relations: |cloud, balancer| {
        let parts = |kind| references(&cloud.referring(kind, BALANCER, balancer.id()));
        json!({"listeners": parts(Kind::Listener), "pools": parts(Kind::Pool)})
    },
};

fn check(_: &Cloud, balancer: Value) -> Result<Value> {
    if !PROVIDERS.contains(&balancer.text("provider")) {
        refuse!(400, "Provider '{}' is not enabled.", balancer.text("provider"));
    }
    // Like the lab, the sandbox offers none of these.
    match ["flavor_id", "availability_zone", "vip_qos_policy_id"]
        .iter()
        .find(|key| balancer.given(key).is_some())
    {
        Some(key) => Err(invalid(&format!("Invalid {key}."))),
        None => Ok(balancer),
    }
}

pub fn require_status(balancer: &Value, allowed: &[&str]) -> Result<()> {
    let status = balancer.text("provisioning_status");
    if !allowed.contains(&status) {
        refuse!(409, "Invalid state {status} of loadbalancer resource {}", balancer.id());
    }
    Ok(())
}

/// Refuses a part that the balancer's provider cannot make.
pub fn require_support(
    cloud: &Cloud,
    part: &Value,
    key: &str,
    supports: impl Fn(&str, &str) -> bool,
) -> Result<()> {
    let balancer = cloud.get(Kind::Balancer, part.text(BALANCER)).unwrap_or_default();
    let (provider, value) = (balancer.text("provider"), part.text(key));
    if !supports(provider, value) {
        let (title, what) =
            (if provider == "ovn" { "OVN" } else { "Amphora" }, key.trim_start_matches("lb_"));
        refuse!(
            501,
            "Provider '{provider}' does not support a requested option: {title} provider does not support {value} {what}."
        );
    }
    Ok(())
}

pub fn create(cloud: &mut Cloud, request: &Request) -> Result<Reply> {
    let caller = &request.caller;
    let mut given = BALANCERS.parse(&request.body[BALANCERS.name], Mode::Create)?;
    let listeners = given.items("listeners").to_vec();
    let pools = given.items("pools").to_vec();
    given.unset("listeners");
    given.unset("pools");
    let identity = json!({"id": new_id(), "project_id": caller.project});
    given.merge(&identity);
    given.merge(&make_vip(cloud, caller, &given)?);
    let balancer = BALANCERS.insert(cloud, &identity, &given)?;
    if let Err(error) = cloud.attempt(|cloud| populate(cloud, &balancer, listeners, pools)) {
        // Not a rollback: Octavia leaves the VIP's port behind when it refuses a tree.
        cloud.remove(Kind::Balancer, balancer.id());
        return Ok(SERVICE.refusal(&error));
    }
    provisioning::start(cloud, balancer.id());
    Ok(Reply::wrapped(201, BALANCERS.name, tree(cloud, &balancer)))
}

/// Finds or makes the VIP's port, and gives the balancer's `vip_*` fields.
fn make_vip(cloud: &mut Cloud, caller: &Caller, given: &Value) -> Result<Value> {
    let missing = |what: &str, id: &str| ApiError::new(400, format!("{what} {id} not found."));
    let port = match (given.given("vip_port_id"), given.given("vip_subnet_id"), given.given("vip_network_id"))
    {
        (Some(id), ..) => PORTS.find(cloud, caller, id).map_err(|_| missing("Port", id))?,
        (None, Some(id), _) => {
            let subnet = SUBNETS.find(cloud, caller, id).map_err(|_| missing("Subnet", id))?;
            make_port(cloud, given, &subnet)?
        }
        (None, None, Some(id)) => {
            NETWORKS.find(cloud, caller, id).map_err(|_| missing("Network", id))?;
            let subnet = cloud.referring(Kind::Subnet, "network_id", id).into_iter().next();
            make_port(
                cloud,
                given,
                &*subnet.ok_or_else(|| invalid("Supplied network does not contain a subnet."))?,
            )?
        }
        (None, None, None) => {
            return Err(invalid("VIP must contain one of: vip_port_id, vip_network_id, vip_subnet_id."));
        }
    };
    let wanted = |address: &&Value| given.given("vip_subnet_id").is_none_or(|id| address["subnet_id"] == id);
    let address = port.items("fixed_ips").iter().find(wanted);
    let address = address.ok_or_else(|| invalid("The VIP port has no address in the VIP subnet."))?;
    Ok(json!({
        "vip_port_id": port.id(), "vip_network_id": port["network_id"],
        "vip_subnet_id": address["subnet_id"], "vip_address": address["ip_address"],
    }))
}

fn make_port(cloud: &mut Cloud, balancer: &Value, subnet: &Value) -> Result<Object> {
    let mut address = json!({"subnet_id": subnet.id()});
    if let Some(wanted) = balancer.given("vip_address") {
        address.set("ip_address", wanted);
    }
    let port = json!({
        "name": format!("octavia-lb-{}", balancer.id()), "network_id": subnet["network_id"], "fixed_ips": [address],
        "admin_state_up": false, "device_id": format!("lb-{}", balancer.id()), "device_owner": PORT_OWNER,
    });
    neutron::create(cloud, &Caller::service(balancer.project()), &PORTS, port)
}

fn populate(cloud: &mut Cloud, balancer: &Value, listeners: Vec<Value>, mut pools: Vec<Value>) -> Result<()> {
    const TREE: &str = "when creating a fully populated loadbalancer.";
    let default_pools = listeners.iter().filter_map(|listener| listener.get("default_pool"));
    for pool in default_pools.filter(|pool| !pool.is_null()) {
        if pool.given("name").is_none() {
            return Err(invalid(&format!("Pools must be named {TREE}")));
        }
        // A name alone refers to a pool that is defined elsewhere.
        if pool.entries().count() > 1 {
            pools.push(pool.clone());
        }
    }
    if first_repeat(&pools.iter().map(|pool| pool.text("name")).collect::<Vec<_>>()).is_some() {
        return Err(invalid(&format!("Pool names must be unique {TREE}")));
    }
    let made = pools.iter().map(|pool| pools::insert(cloud, balancer, &POOLS.parse(pool, Mode::Create)?));
    let made: Vec<_> = made.collect::<Result<_>>()?;
    for mut listener in listeners {
        if let Some(name) = listener.unset("default_pool").unwrap_or_default().given("name") {
            let pool = made.iter().find(|pool| pool["name"] == name);
            let pool = pool.ok_or_else(|| {
                invalid(&format!("Pool '{name}' was referenced but no full definition was found."))
            })?;
            listener.set("default_pool_id", pool.id());
        }
        listener.set("loadbalancer_id", balancer.id());
        LISTENERS.insert(cloud, balancer, &LISTENERS.parse(&listener, Mode::Create)?)?;
    }
    Ok(())
}

/// The reply to a create, which spells the parts out. Octavia leaves monitors out of it.
fn tree(cloud: &Cloud, balancer: &Value) -> Value {
    let view = |part: &Part, object: &Value| {
        let mut view = part.view(cloud, object);
        view.unset("loadbalancers");
        view.unset("healthmonitor_id");
        view
    };
    let pool_view = |pool: &Object| {
        let members = cloud.referring(Kind::Member, "_pool_id", pool.id());
        let members: Value = members.iter().map(|member| view(&MEMBERS, member)).collect();
        view(&POOLS, pool).with(&json!({"members": members, "healthmonitor": null}))
    };
    let parts = |kind| cloud.referring(kind, BALANCER, balancer.id());
    balancer.public().with(&json!({
        "listeners": parts(Kind::Listener).iter().map(|listener| view(&LISTENERS, listener)).collect::<Value>(),
        "pools": parts(Kind::Pool).iter().map(pool_view).collect::<Value>(),
    }))
}

pub fn delete(cloud: &mut Cloud, request: &Request, balancer: &Value) -> Result<Reply> {
    let id = balancer.id();
    let children = cloud.count(Kind::Listener, BALANCER, id) + cloud.count(Kind::Pool, BALANCER, id);
    if children > 0 && !request.param_is_true("cascade") {
        return Err(invalid(&format!("Cannot delete Load Balancer {id} - it has children")));
    }
    require_status(balancer, &["ACTIVE", "ERROR"])?;
    provisioning::mark_for_deletion(cloud, Kind::Balancer, id);
    provisioning::start(cloud, id);
    Ok(Reply::empty(204))
}
