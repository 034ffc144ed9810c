//! A server's ports: those that it asks for at boot, and those attached or detached later.

use super::servers::require_state;
use crate::sandbox::fields::Violation;
use crate::sandbox::neutron::{self, NETWORKS, PORTS};
use crate::sandbox::prelude::*;

const NETWORK: &[Field] = &[
    field("uuid", Type::Uuid),
    nullable("port", Type::Uuid),
    field("fixed_ip", Type::Ip),
    field("tag", TEXT).since(42),
];
const ATTACHMENT: &[Field] = &[
    field("net_id", Type::Uuid),
    field("port_id", Type::Uuid),
    field("fixed_ips", Type::List(&Type::Object(&[required("ip_address", Type::Ip)]))),
    field("tag", TEXT).since(49),
];

/// In the order they were plugged in.
pub fn ports_of(cloud: &Cloud, server: &Value) -> Vec<Object> {
    let ports = cloud.referring(Kind::Port, "device_id", server.id()).into_iter();
    ports.sorted_by_key(|port| port.int("_plugged")).collect()
}

/// Checks a new server's `networks`, and gives them as a list.
pub fn check_requested(cloud: &Cloud, request: &Request, server: &Value) -> Result<Value> {
    let caller = &request.caller;
    let requested = match server.get("networks") {
        None if request.minor >= 37 => {
            return Err(Violation::Missing("networks").into_json_schema_error("server", server));
        }
        Some(word) if word == "none" => return Ok(json!([])),
        Some(list) if list != "auto" => {
            check_value("networks", Type::List(&Type::Object(NETWORK)), list, request.minor)?
        }
        _ => only_network(cloud, caller)?.into_iter().collect(),
    };
    let entries = requested.as_array().map_or(&[][..], Vec::as_slice);
    let ports: Vec<_> = entries.iter().filter_map(|entry| entry.non_empty("port")).collect();
    if let Some(port) = ports.iter().duplicates().next() {
        refuse!(400, "Port ID '{port}' was specified twice: you cannot attach a port multiple times.");
    }
    for entry in entries {
        check(cloud, caller, entry)
            .map_err(|error| if error.status == 404 { error.with_status(400) } else { error })?;
    }
    let new_ports = (entries.len() - ports.len()) as i64;
    let total = cloud.count(Kind::Port, "project_id", &caller.project) + new_ports;
    if new_ports > 0 && neutron::QUOTAS.exceeded(cloud, &caller.project, "port", total).is_some() {
        refuse!(403, "Maximum number of ports exceeded");
    }
    Ok(requested)
}

fn only_network(cloud: &Cloud, caller: &Caller) -> Result<Option<Value>> {
    let is_usable = |network: &Object| network.project() == caller.project || network.flag("shared");
    match cloud.all(Kind::Network).filter(is_usable).at_most_one() {
        Ok(only) => Ok(only.map(|network| json!({"uuid": network.id()}))),
        Err(_) => refuse!(409, "Multiple possible networks found, use a Network ID to be more specific."),
    }
}

fn check(cloud: &Cloud, caller: &Caller, wanted: &Value) -> Result<()> {
    if let Some(id) = wanted.non_empty("port") {
        let port = caller.find(cloud, Kind::Port, "Port id", id)?;
        if port.has_text("device_id") {
            refuse!(409, "Port {id} is still in use.");
        }
        if port.items("fixed_ips").is_empty() {
            refuse!(400, "Port {id} requires a FixedIP in order to be used.");
        }
        return Ok(());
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
    let address = python_str(&wanted["fixed_ip"]);
    match subnets.iter().find_map(|subnet| neutron::address_holder(cloud, subnet.id(), &address)) {
        Some(port) => {
            refuse!(400, "Fixed IP {address} is already in use on instance {}.", port.text("device_id"))
        }
        None => Ok(()),
    }
}

/// Binds a port to the server. The server's groups go only on a port that Nova makes itself.
pub fn plug(cloud: &mut Cloud, server: &Value, wanted: &Value) -> Result<Object> {
    let owner = Caller::member(server.project());
    check(cloud, &owner, wanted)?;
    let mut binding = json!({
        "device_id": server.id(), "device_owner": format!("compute:{}", server.text("availability_zone")),
        "status": "ACTIVE", "_plugged": cloud.next_serial(), "_made_by_nova": !wanted.has_text("port"),
    });
    if let Some(id) = wanted.non_empty("port") {
        let port = PORTS.find(cloud, &owner, id)?;
        return PORTS.change(cloud, &owner, &port, &binding);
    }
    binding.set("network_id", wanted.text("uuid"));
    if let Some(address) = wanted.non_empty("fixed_ip") {
        binding.set("fixed_ips", json!([{"ip_address": address}]));
    }
    if !server.items("groups").is_empty() {
        binding.set("security_groups", server.items("groups"));
    }
    PORTS.insert(cloud, &owner, binding)
}

pub fn unplug(cloud: &mut Cloud, port: &Value) {
    if port.flag("_made_by_nova") {
        neutron::remove_port(cloud, port.id());
    } else {
        let unbound = json!({"device_id": "", "device_owner": "", "status": "DOWN"});
        neutron::revise(cloud, Kind::Port, port.id(), &unbound);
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
        ("GET", []) => Ok(Reply::list("interfaceAttachments", ports.iter().map(|port| view(port)))),
        ("GET", [id]) => Ok(Reply::show(KEY, view(find(id)?))),
        ("POST", []) => {
            let given = request.check(ATTACHMENT, KEY, Mode::Create)?;
            if given.has_text("net_id") && given.has_text("port_id") {
                refuse!(400, "Must not input both network_id and port_id");
            }
            require_state(server, "attach_interface", &["active", "stopped"])?;
            let address = &given["fixed_ips"][0]["ip_address"];
            let wanted = json!({"uuid": given["net_id"], "port": given["port_id"], "fixed_ip": address});
            let port = plug(cloud, &server.clone().with(&json!({"groups": []})), &wanted)?;
            Ok(Reply::show(KEY, view(&port)))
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
