//! A server's ports: those that it asks for at boot, and those attached or detached later.

use serde_json::{Value, json};

use super::servers::require_state;
use crate::sandbox::cloud::{Cloud, Kind, Object};
use crate::sandbox::events::{Event, schedule};
use crate::sandbox::fields::{Field, Mode, TEXT, Type, Violation, check_json_schema, convert, field};
use crate::sandbox::json::{Json, first_repeat, plain};
use crate::sandbox::neutron::{self, NETWORKS, PORTS};
use crate::sandbox::reply::{ApiError, Reply, Result, refuse};
use crate::sandbox::request::{Caller, Request};

const NETWORK: &[Field] = &[
    field("uuid", Type::Uuid),
    field("port", Type::Uuid).nullable(),
    field("fixed_ip", Type::Ip),
    field("tag", TEXT).since(42),
];
const ATTACHMENT: &[Field] = &[
    field("net_id", Type::Uuid),
    field("port_id", Type::Uuid),
    field("fixed_ips", Type::List(&Type::Object(&[field("ip_address", Type::Ip).required()]))),
    field("tag", TEXT).since(49),
];

/// In the order they were plugged in.
pub fn ports_of(cloud: &Cloud, server: &Value) -> Vec<Object> {
    let mut ports = cloud.referring(Kind::Port, "device_id", server.id());
    ports.sort_by_key(|port| port.int("_plugged"));
    ports
}

/// Checks a new server's `networks`, and gives them as a list.
pub fn check_requested(cloud: &Cloud, request: &Request, server: &Value) -> Result<Value> {
    let caller = &request.caller;
    let requested = match server.get("networks") {
        None if request.minor >= 37 => {
            return Err(Violation::Missing("networks").as_json_schema_error("server", server));
        }
        Some(word) if word == "none" => return Ok(json!([])),
        Some(list) if list != "auto" => {
            convert("networks", Type::List(&Type::Object(NETWORK)), list, request.minor)
                .map_err(|violation| violation.as_json_schema_error("networks", list))?
        }
        _ => only_network(cloud, caller)?.into_iter().collect(),
    };
    let entries = requested.as_array().map_or(&[][..], Vec::as_slice);
    let ports: Vec<_> = entries.iter().filter_map(|entry| entry.given("port")).collect();
    if let Some(port) = first_repeat(&ports) {
        refuse!(400, "Port ID '{port}' was specified twice: you cannot attach a port multiple times.");
    }
    for entry in entries {
        check(cloud, caller, entry)
            .map_err(|error| if error.status == 404 { error.with_status(400) } else { error })?;
    }
    let needed =
        cloud.count(Kind::Port, "project_id", &caller.project) + (entries.len() - ports.len()) as i64;
    if entries.len() > ports.len()
        && neutron::QUOTAS.exceeded(cloud, &caller.project, "port", needed).is_some()
    {
        refuse!(403, "Maximum number of ports exceeded");
    }
    Ok(requested)
}

fn only_network(cloud: &Cloud, caller: &Caller) -> Result<Option<Value>> {
    let mut usable = cloud
        .all(Kind::Network)
        .filter(|network| network.project() == caller.project || network.flag("shared"));
    match (usable.next(), usable.next()) {
        (only, None) => Ok(only.map(|network| json!({"uuid": network.id()}))),
        _ => refuse!(409, "Multiple possible networks found, use a Network ID to be more specific."),
    }
}

fn check(cloud: &Cloud, caller: &Caller, wanted: &Value) -> Result<()> {
    if let Some(id) = wanted.given("port") {
        match caller.find(cloud, Kind::Port, id) {
            None => refuse!(404, "Port id {id} could not be found."),
            Some(port) if port.given("device_id").is_some() => refuse!(409, "Port {id} is still in use."),
            Some(port) if port.items("fixed_ips").is_empty() => {
                refuse!(400, "Port {id} requires a FixedIP in order to be used.")
            }
            Some(_) => return Ok(()),
        }
    }
    let id = wanted.text("uuid");
    let network = NETWORKS.find(cloud, caller, id)?;
    let subnets = cloud.referring(Kind::Subnet, "network_id", id);
    if subnets.is_empty() {
        refuse!(400, "Network {id} requires a subnet in order to boot instances on.");
    }
    if !caller.owns(&network) && !network.flag("shared") {
        refuse!(403, "It is not allowed to create an interface on external network {id}");
    }
    let address = plain(&wanted["fixed_ip"]);
    match subnets.iter().find_map(|subnet| neutron::address_holder(cloud, subnet.id(), &address)) {
        Some(port) => {
            refuse!(400, "Fixed IP {address} is already in use on instance {}.", port.text("device_id"))
        }
        None => Ok(()),
    }
}

/// Binds a port to the server. The server's groups go only on a port that Nova makes itself.
pub fn plug(cloud: &mut Cloud, server: &Value, wanted: &Value) -> Result<Object> {
    let owner = Caller { admin: false, ..Caller::service(server.project()) };
    check(cloud, &owner, wanted)?;
    let mut binding = json!({
        "device_id": server.id(), "device_owner": format!("compute:{}", server.text("availability_zone")),
        "status": "ACTIVE", "_plugged": cloud.next_serial(), "_made_by_nova": wanted.given("port").is_none(),
    });
    if let Some(id) = wanted.given("port") {
        let port = PORTS.find(cloud, &owner, id)?;
        return neutron::update(cloud, &owner, &PORTS, &port, &binding);
    }
    binding.set("network_id", wanted.text("uuid"));
    if let Some(address) = wanted.given("fixed_ip") {
        binding.set("fixed_ips", json!([{"ip_address": address}]));
    }
    if !server.items("groups").is_empty() {
        binding.set("security_groups", server.items("groups"));
    }
    neutron::create(cloud, &owner, &PORTS, binding)
}

pub fn unplug(cloud: &mut Cloud, port: &Value) {
    if port.flag("_made_by_nova") {
        neutron::remove_port(cloud, port.id());
    } else {
        neutron::revise(
            cloud,
            Kind::Port,
            port.id(),
            &json!({"device_id": "", "device_owner": "", "status": "DOWN"}),
        );
    }
}

/// Ends a detachment, unless the port has gone elsewhere since.
pub fn finish_detach(cloud: &mut Cloud, port: &str, server: &str) {
    if let Some(port) = cloud.get(Kind::Port, port).filter(|port| port["device_id"] == server) {
        unplug(cloud, &port);
    }
}

pub fn handle(cloud: &mut Cloud, request: &Request, server: &Value, path: &[&str]) -> Result<Reply> {
    const KEY: &str = "interfaceAttachment";
    let ports = ports_of(cloud, server);
    let find = |id: &str| match ports.iter().find(|port| port.id() == id) {
        Some(port) => Ok(port),
        None => refuse!(404, "Port {id} is not attached"),
    };
    match (request.method.as_str(), path) {
        ("GET", []) => Ok(Reply::wrapped(
            200,
            "interfaceAttachments",
            ports.iter().map(|port| view(port)).collect::<Value>(),
        )),
        ("GET", [id]) => Ok(Reply::wrapped(200, KEY, view(find(id)?))),
        ("POST", []) => {
            let given = check_json_schema(ATTACHMENT, &request.body, KEY, Mode::Create, request.minor)?;
            if given.given("net_id").is_some() && given.given("port_id").is_some() {
                refuse!(400, "Must not input both network_id and port_id");
            }
            require_state(server, "attach_interface", &["active", "stopped"])?;
            let address = &given["fixed_ips"][0]["ip_address"];
            let wanted = json!({"uuid": given["net_id"], "port": given["port_id"], "fixed_ip": address});
            let port = plug(cloud, &server.clone().with(&json!({"groups": []})), &wanted)?;
            Ok(Reply::wrapped(200, KEY, view(&port)))
        }
        ("DELETE", [id]) => {
            require_state(server, "detach_interface", &["active", "stopped"])?;
            schedule(cloud, find(id)?.id(), Event::PortDetached { server: server.id().to_owned() });
            Ok(Reply::empty(202))
        }
        _ => Err(ApiError::no_route()),
    }
}

fn view(port: &Value) -> Value {
    json!({
        "port_id": port.id(), "net_id": port["network_id"], "mac_addr": port["mac_address"],
        "port_state": port["status"], "fixed_ips": port["fixed_ips"], "tag": null,
    })
}
