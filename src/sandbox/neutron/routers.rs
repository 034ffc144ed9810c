//! Routers: their gateways, interfaces and routes.

use super::addresses::{cidr, is_host};
use super::input::{self, ADMIN_STATE, DESCRIPTION, FIXED_IPS, NAME, ROUTES};
use super::{NETWORKS, PORTS, Resource, SUBNETS, bad_request, disallowed, ports, revise, subnets};
use crate::sandbox::prelude::*;

pub const INTERFACE: &str = "network:router_interface";
pub const GATEWAY: &str = "network:router_gateway";
const GATEWAY_INFO: &str = "external_gateway_info";
const MAX_ROUTES: usize = 30;
const GATEWAY_FIELDS: &[Field] = &[
    field("network_id", Type::Uuid),
    field("enable_snat", Type::Flag),
    field("external_fixed_ips", FIXED_IPS),
];

pub const ROUTERS: Resource = Resource {
    kind: Kind::Router,
    name: "router",
    fields: &[
        DESCRIPTION,
        NAME,
        ADMIN_STATE,
        nullable(GATEWAY_INFO, Type::Object(GATEWAY_FIELDS)),
        nullable("routes", ROUTES).update_only(),
        field("availability_zone_hints", Type::List(&TEXT)).fixed(),
    ],
    computed: &["status", "availability_zones", "flavor_id"],
    missing: |id| api_error!(404, RouterNotFound, "Router {id} could not be found"),
    create,
    update,
    delete,
    view: |_, router| router.public(),
};

fn ports_of(cloud: &Cloud, router: &str, owner: &str) -> Vec<Object> {
    let mut ports = cloud.referring(Kind::Port, "device_id", router);
    ports.retain(|port| port["device_owner"] == owner);
    ports
}

pub fn interface_on(cloud: &Cloud, router: &str, subnet: &str) -> Option<Object> {
    let is_on = |port: &Object| port.items("fixed_ips").iter().any(|address| address["subnet_id"] == subnet);
    ports_of(cloud, router, INTERFACE).into_iter().find(is_on)
}

fn subnets_of(cloud: &Cloud, ports: &[Object]) -> Vec<Object> {
    let addresses = ports.iter().flat_map(|port| port.items("fixed_ips"));
    addresses.filter_map(|address| cloud.get(Kind::Subnet, address.text("subnet_id"))).collect()
}

fn create(cloud: &mut Cloud, caller: &Caller, given: Value) -> Result<Value> {
    let mut router = json!({
        "name": "", "admin_state_up": true, "status": "ACTIVE", "routes": [], "flavor_id": null,
        "availability_zone_hints": [], "availability_zones": [],
    })
    .with(&given);
    router.set(GATEWAY_INFO, Value::Null);
    router.set(GATEWAY_INFO, set_gateway(cloud, caller, &router, &given[GATEWAY_INFO], "create")?);
    Ok(router)
}

fn update(cloud: &mut Cloud, caller: &Caller, old: &Value, changes: &Value) -> Result<Value> {
    let mut router = old.clone().with(changes);
    if let Some(wanted) = changes.get(GATEWAY_INFO) {
        router.set(GATEWAY_INFO, set_gateway(cloud, caller, old, wanted, "update")?);
    }
    if changes.get("routes").is_some() {
        check_routes(cloud, old.id(), changes.items("routes"))?;
        router.set("routes", changes.items("routes"));
    }
    Ok(router)
}

fn delete(cloud: &mut Cloud, caller: &Caller, router: &Value) -> Result<()> {
    let interfaces = ports_of(cloud, router.id(), INTERFACE);
    if !interfaces.is_empty() {
        let ids = interfaces.iter().map(|port| port.id()).join(", ");
        refuse!(409, RouterInUse, "Router {} has ports still attached: {ids}", router.id());
    }
    set_gateway(cloud, caller, router, &Value::Null, "update").map(drop)
}

/// Makes, keeps or removes the gateway's port, and gives the router's `external_gateway_info`.
fn set_gateway(
    cloud: &mut Cloud,
    caller: &Caller,
    router: &Value,
    wanted: &Value,
    action: &str,
) -> Result<Value> {
    let for_admins = ["enable_snat", "external_fixed_ips"];
    if let Some(key) = for_admins.iter().find(|key| wanted.get(key).is_some() && !caller.admin) {
        return Err(disallowed(&format!("{action}_router:{GATEWAY_INFO}:{key}")));
    }
    let (id, current) = (router.id(), &router[GATEWAY_INFO]);
    let info = |port: &Value| {
        let snat = wanted["enable_snat"] != false;
        json!({"network_id": port["network_id"], "enable_snat": snat, "external_fixed_ips": port["fixed_ips"]})
    };
    if current["network_id"] == wanted["network_id"] {
        let Some(port) = ports_of(cloud, id, GATEWAY).pop() else { return Ok(Value::Null) };
        let addresses = json!({"fixed_ips": wanted.get("external_fixed_ips").unwrap_or(&port["fixed_ips"])});
        return Ok(info(&*PORTS.change(cloud, &Caller::service(""), &port, &addresses)?));
    }
    if cloud.count(Kind::FloatingIp, "router_id", id) > 0 {
        refuse!(
            409,
            RouterExternalGatewayInUseByFloatingIp,
            "Gateway cannot be updated for router {id}, since a gateway to external network {} is required \
             by one or more floating IPs.",
            current.text("network_id")
        );
    }
    for port in ports_of(cloud, id, GATEWAY) {
        ports::remove(cloud, port.id());
    }
    let Some(network) = wanted.non_empty("network_id") else { return Ok(Value::Null) };
    if !NETWORKS.find(cloud, caller, network)?.flag("router:external") {
        return Err(bad_request("router", format!("Network {network} is not an external network")));
    }
    let port = json!({
        "network_id": network, "device_id": id, "device_owner": GATEWAY, "fixed_ips": wanted["external_fixed_ips"],
    });
    Ok(info(&*PORTS.insert(cloud, &Caller::service(""), port)?))
}

fn check_routes(cloud: &Cloud, router: &str, routes: &[Value]) -> Result<()> {
    if routes.len() > MAX_ROUTES {
        refuse!(
            400,
            RoutesExhausted,
            "Unable to complete operation for {router}. The number of routes exceeds the maximum {MAX_ROUTES}."
        );
    }
    if let Some(route) = routes.iter().duplicates().next() {
        refuse!(400, "Invalid input for routes. Reason: Duplicate hostroute '{}'.", python_repr(route));
    }
    let ports = cloud.referring(Kind::Port, "device_id", router);
    let subnets = subnets_of(cloud, &ports);
    for route in routes {
        let hop = route.text("nexthop");
        let reason = if !subnets.iter().any(|subnet| is_host(cidr(subnet), hop)) {
            "the nexthop is not connected with router"
        } else if ports.iter().flat_map(|port| port.items("fixed_ips")).any(|own| own["ip_address"] == hop) {
            "the nexthop is used by router"
        } else {
            continue;
        };
        refuse!(400, InvalidRoutes, "Invalid format for routes: {}, {reason}", python_repr(&json!(routes)));
    }
    Ok(())
}

pub fn act(cloud: &mut Cloud, request: &Request, router: &Value, action: &str) -> Result<Reply> {
    let (caller, body) = (&request.caller, &request.body);
    let has_target = body.has_text("port_id") || body.has_text("subnet_id");
    let port = match action {
        "add_extraroutes" | "remove_extraroutes" => return edit_routes(cloud, request, router, action),
        "add_router_interface" | "remove_router_interface" if !has_target => {
            return Err(bad_request("router", "Either subnet_id or port_id must be specified"));
        }
        "add_router_interface" => add_interface(cloud, caller, router, body)?,
        "remove_router_interface" => remove_interface(cloud, router, body)?,
        _ => return Err(ApiError::no_route()),
    };
    revise(cloud, Kind::Router, router.id(), &Value::Null);
    let subnets: Vec<_> = port.items("fixed_ips").iter().map(|address| &address["subnet_id"]).collect();
    Ok(Reply::ok(json!({
        "id": router.id(), "tenant_id": port.project(), "port_id": port.id(), "network_id": port["network_id"],
        "subnet_id": subnets.first(), "subnet_ids": subnets,
    })))
}

/// Adding a route that exists, or removing one that does not, is no error.
fn edit_routes(cloud: &mut Cloud, request: &Request, router: &Value, action: &str) -> Result<Reply> {
    let asked = input::check(&ROUTERS, &request.body["router"], Mode::Update)?;
    let mut routes = router.items("routes").to_vec();
    routes.retain(|route| !asked.items("routes").contains(route));
    if action == "add_extraroutes" {
        routes.extend_from_slice(asked.items("routes"));
    }
    let router = ROUTERS.change(cloud, &request.caller, router, &json!({"routes": routes}))?;
    Ok(Reply::show("router", router.public()))
}

fn add_interface(cloud: &mut Cloud, caller: &Caller, router: &Value, body: &Value) -> Result<Object> {
    let attachment = json!({"device_id": router.id(), "device_owner": INTERFACE, "status": "ACTIVE"});
    let service = Caller::service(router.project());
    let Some(id) = body.non_empty("port_id") else {
        let subnet = SUBNETS.find(cloud, caller, body.text("subnet_id"))?;
        let Some(gateway) = subnet.non_empty("gateway_ip") else {
            return Err(bad_request("router", "Subnet for router interface must have a gateway IP"));
        };
        check_new_subnet(cloud, router, &subnet)?;
        let fixed_ips = json!([{"subnet_id": subnet.id(), "ip_address": gateway}]);
        let port = json!({"network_id": subnet["network_id"], "fixed_ips": fixed_ips}).with(&attachment);
        return PORTS.insert(cloud, &service, port);
    };
    if body.has_text("subnet_id") {
        return Err(bad_request("router", "Cannot specify both subnet-id and port-id"));
    }
    let port = PORTS.find(cloud, caller, id)?;
    if let Some(device) = port.non_empty("device_id") {
        refuse!(
            409,
            PortInUse,
            "Unable to complete operation on port {id} for network {}. Port already has an attached device {device}.",
            port.text("network_id")
        );
    }
    if port.items("fixed_ips").is_empty() {
        return Err(bad_request("router", "Router port must have at least one fixed IP"));
    }
    for subnet in subnets_of(cloud, std::slice::from_ref(&port)) {
        check_new_subnet(cloud, router, &subnet)?;
    }
    PORTS.change(cloud, &service, &port, &attachment)
}

fn check_new_subnet(cloud: &Cloud, router: &Value, subnet: &Value) -> Result<()> {
    let (id, net) = (subnet.id(), cidr(subnet));
    let present = subnets_of(cloud, &cloud.referring(Kind::Port, "device_id", router.id()));
    let message = match present.iter().find(|other| subnets::overlap(cidr(other), net)) {
        None => return Ok(()),
        Some(other) if other.id() == id => format!("Router already has a port on subnet {id}"),
        Some(other) => {
            format!("Cidr {net} of subnet {id} overlaps with cidr {} of subnet {}", cidr(other), other.id())
        }
    };
    Err(bad_request("router", message))
}

/// Deletes the interface's port, even one that the client made.
fn remove_interface(cloud: &mut Cloud, router: &Value, body: &Value) -> Result<Object> {
    let (id, subnet) = (router.id(), body.text("subnet_id"));
    let mut interfaces = ports_of(cloud, id, INTERFACE).into_iter();
    let port = match body.non_empty("port_id") {
        Some(wanted) => interfaces.find(|port| port.id() == wanted).ok_or_else(|| {
            let message = format!("Router {id} does not have an interface with id {wanted}");
            api_error!(404, RouterInterfaceNotFound, "{message}")
        })?,
        None => interface_on(cloud, id, subnet).ok_or_else(|| {
            let message = format!("Router {id} has no interface on subnet {subnet}");
            api_error!(404, RouterInterfaceNotFoundForSubnet, "{message}")
        })?,
    };
    let floating_ips = cloud.referring(Kind::FloatingIp, "router_id", id);
    for subnet in subnets_of(cloud, std::slice::from_ref(&port)) {
        let needs = |object: &Value, key| is_host(cidr(&subnet), object.text(key));
        let (kind, users) = if floating_ips.iter().any(|ip| needs(ip, "fixed_ip_address")) {
            ("RouterInterfaceInUseByFloatingIP", "floating IPs")
        } else if router.items("routes").iter().any(|route| needs(route, "nexthop")) {
            ("RouterInterfaceInUseByRoute", "routes")
        } else {
            continue;
        };
        let message = format!(
            "Router interface for subnet {} on router {id} cannot be deleted, as it is required by one or more {users}.",
            subnet.id()
        );
        return Err(ApiError { status: 409, kind: Some(kind), message });
    }
    ports::remove(cloud, port.id());
    Ok(port)
}
