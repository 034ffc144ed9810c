//! A server's actions, such as stop, resize and rebuild: `POST /servers/{id}/action`.

use super::servers::{require_state, show};
use super::transitions::{Transition, begin};
use super::{boot, check_quota, find_flavor, interfaces};
use crate::sandbox::neutron;
use crate::sandbox::prelude::*;

pub fn act(cloud: &mut Cloud, request: &Request, server: &Value) -> Result<Reply> {
    let Some((action, details)) = request.body.entries().next() else {
        refuse!(400, "Malformed request body")
    };
    let (transition, states, status): (_, &[&str], _) = match action.as_str() {
        "os-stop" => (Transition::Stop, &["active", "error"], 202),
        "os-start" => (Transition::Start, &["stopped"], 202),
        "reboot" if details["type"] == "HARD" => (Transition::Reboot, &["active", "stopped"], 202),
        "reboot" => (Transition::Reboot, &["active"], 202),
        "confirmResize" => (Transition::ConfirmResize, &["resized"], 204),
        "revertResize" => (Transition::RevertResize, &["resized"], 202),
        "resize" => return resize(cloud, server, details.text("flavorRef")),
        "rebuild" => return rebuild(cloud, request, server, details),
        "addSecurityGroup" => return set_group(cloud, request, server, details.text("name"), true),
        "removeSecurityGroup" => return set_group(cloud, request, server, details.text("name"), false),
        "os-getConsoleOutput" => return Ok(Reply::show("output", "")),
        other => refuse!(400, "There is no such action: {other}"),
    };
    require_state(server, action.trim_start_matches("os-"), states)?;
    begin(cloud, server, transition);
    Ok(Reply::empty(status))
}

fn resize(cloud: &mut Cloud, server: &Value, flavor: &str) -> Result<Reply> {
    require_state(server, "resize", &["active", "stopped"])?;
    let old = &server["flavor"];
    let new = find_flavor(cloud, flavor).map_err(|_| ApiError::new(400, "Invalid flavorRef provided."))?;
    if new.id() == old.id() {
        refuse!(400, "When resizing, instances must change flavor!");
    }
    if new["disk"] == 0 && old["disk"] != 0 && server.has_text("image_id") {
        refuse!(
            400,
            "Server disk was unable to be resized because: Resize to zero disk flavor is not allowed."
        );
    }
    let growth = |key| new.int(key) - old.int(key);
    check_quota(cloud, server.project(), [0, growth("vcpus"), growth("ram")])?;
    begin(cloud, &server.clone().with(&json!({"next_flavor": new.public()})), Transition::Resize);
    Ok(Reply::empty(202))
}

fn rebuild(cloud: &mut Cloud, request: &Request, server: &Value, details: &Value) -> Result<Reply> {
    require_state(server, "rebuild", &["active", "stopped"])?;
    if !server.has_text("image_id") {
        return Err(ApiError::not_simulated("rebuilding a server that boots from a volume"));
    }
    let image = boot::bootable_image(cloud, &request.caller, details.text("imageRef"), &server["flavor"])?;
    let changes = details.pick(&["name", "description", "metadata", "key_name", "user_data"]);
    let rebuilt = server.clone().with(&changes).with(&json!({"image_id": image.id()}));
    let rebuilt = begin(cloud, &rebuilt, Transition::Rebuild);
    Ok(show(cloud, request, &rebuilt, 202))
}

/// Adds a security group to every port of the server, or removes it.
fn set_group(cloud: &mut Cloud, request: &Request, server: &Value, name: &str, add: bool) -> Result<Reply> {
    let group = boot::find_group(cloud, &request.caller, name)?;
    let ports = interfaces::ports_of(cloud, server);
    if !add && !ports.iter().any(|port| port.lists("security_groups", &group)) {
        refuse!(404, "Security group {name} not associated with the instance {}", server.id());
    }
    for port in ports {
        let others = port.texts("security_groups").filter(|held| *held != group);
        let groups: Value = others.chain(add.then_some(group.as_str())).collect();
        neutron::PORTS.change(cloud, &request.caller, &port, &json!({"security_groups": groups}))?;
    }
    Ok(Reply::empty(202))
}
