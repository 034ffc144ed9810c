//! A server's volumes: block device mappings at boot, and attachments later.

use super::servers::require_state;
use crate::sandbox::prelude::*;
use crate::sandbox::{cinder, glance};

pub const MAPPING: &[Field] = &[
    required("source_type", Type::Choice(&["volume", "image", "snapshot", "blank"])),
    field("destination_type", Type::Choice(&["local", "volume"])),
    field("uuid", Type::Name),
    nullable("boot_index", Type::Int(i32::MIN as i64, i32::MAX as i64)),
    field("volume_size", POSITIVE),
    nullable("volume_type", TEXT).since(67),
    field("delete_on_termination", Type::Flag),
    field("device_name", TEXT),
    field("device_type", TEXT),
    field("disk_bus", TEXT),
    field("guest_format", TEXT),
    field("tag", TEXT).since(42),
];
const ATTACHMENT: &[Field] = &[
    required("volumeId", Type::Uuid),
    nullable("device", TEXT),
    field("tag", TEXT).since(49),
    field("delete_on_termination", Type::Flag).since(79),
];
const ROOT_DEVICE: &str = "/dev/sda";

pub fn of(cloud: &Cloud, server: &Value) -> Vec<Object> {
    let volumes = cloud.referring(Kind::Volume, "_server_id", server.id()).into_iter();
    volumes.sorted_by_key(|volume| volume.text("_device").to_owned()).collect()
}

pub fn is_root(mapping: &Value) -> bool {
    mapping["boot_index"] == 0
}

pub fn check_mappings(cloud: &Cloud, caller: &Caller, mappings: &[Value]) -> Result<()> {
    const INVALID: &str = "Block Device Mapping is Invalid:";
    for mapping in mappings.iter().filter(|mapping| mapping["destination_type"] == "volume") {
        let (source, size) = (mapping.text("uuid"), mapping.int("volume_size"));
        match mapping.text("source_type") {
            "snapshot" => return Err(ApiError::not_simulated("snapshots")),
            "volume" => match caller.find(cloud, Kind::Volume, "Volume", source).ok() {
                None => refuse!(400, "{INVALID} failed to get volume {source}."),
                Some(volume) if is_root(mapping) && volume["bootable"] != "true" => {
                    refuse!(400, "Block Device {source} is not bootable.")
                }
                Some(_) => {}
            },
            "image" => match glance::find(cloud, caller, source) {
                None => refuse!(400, "{INVALID} failed to get image {source}."),
                Some(_) if size == 0 => refuse!(
                    400,
                    "Images with destination_type 'volume' need to have a non-zero size specified"
                ),
                Some(image) if image["status"] != "active" => refuse!(400, "Image {source} is not active."),
                Some(image) if size < image.int("min_disk") => refuse!(
                    400,
                    "Volume is smaller than the minimum size specified in image metadata. Volume size is {} \
                     bytes, minimum size is {} bytes.",
                    size << 30,
                    image.int("min_disk") << 30
                ),
                Some(_) => {}
            },
            _ if size == 0 => {
                refuse!(400, "Blank volumes (source: 'blank', dest: 'volume') need to have non-zero size")
            }
            _ => {}
        }
        let volume_type = mapping.non_empty("volume_type");
        if let Some(name) = volume_type.filter(|name| cinder::find_type(cloud, name).is_none()) {
            refuse!(400, "Volume type {name} could not be found.");
        }
    }
    Ok(())
}

/// The mappings of existing volumes, or else of those to create, each with its device.
fn mapped(server: &Value, existing: bool) -> Vec<(&Value, String)> {
    let mut devices = data_devices();
    let volumes = server.items("mappings").iter().filter(|mapping| mapping["destination_type"] == "volume");
    let device =
        |mapping| Some((mapping, if is_root(mapping) { ROOT_DEVICE.to_owned() } else { devices.next()? }));
    let all = volumes.filter_map(device);
    all.filter(|(mapping, _)| (mapping["source_type"] == "volume") == existing).collect()
}

fn data_devices() -> impl Iterator<Item = String> {
    let pairs =
        ('a'..='z').flat_map(|first| ('a'..='z').map(move |second| format!("/dev/sd{first}{second}")));
    ('b'..='z').map(|letter| format!("/dev/sd{letter}")).chain(pairs)
}

/// Holds the volumes that a new server names, until it is built.
pub fn reserve_existing(cloud: &mut Cloud, server: &Value) -> Result<()> {
    for (mapping, device) in mapped(server, true) {
        reserve(cloud, server, mapping.text("uuid"), &device, mapping)?;
    }
    Ok(())
}

/// Makes the volumes that a new server asks for, and attaches all of its volumes.
pub fn map_all(cloud: &mut Cloud, server: &Value) -> Result<()> {
    let owner = Caller { user: server.text("user_id").to_owned(), ..Caller::service(server.project()) };
    for (mapping, device) in mapped(server, false) {
        let wanted = json!({
            "name": "", "description": "", "size": mapping["volume_size"], "volume_type": mapping["volume_type"],
            "imageRef": mapping["uuid"],
        });
        let volume = cinder::create(cloud, &owner, &wanted)?;
        cinder::finish(cloud, volume.id(), "creating");
        reserve(cloud, server, volume.id(), &device, mapping)?;
    }
    for volume in of(cloud, server) {
        cinder::finish(cloud, volume.id(), "reserved");
    }
    Ok(())
}

fn reserve(cloud: &mut Cloud, server: &Value, id: &str, device: &str, options: &Value) -> Result<Object> {
    let volume = Caller::member(server.project()).find(cloud, Kind::Volume, "Volume", id)?;
    if volume["_server_id"] == server.id() {
        refuse!(400, "Invalid volume: volume {id} already attached");
    }
    if volume["status"] != "available" {
        refuse!(
            400,
            "Invalid input received: Invalid volume: Volume {id} status must be available or downloading to \
             reserve, but the current status is {}.",
            volume.text("status")
        );
    }
    let attachment = json!({
        "status": "reserved", "_server_id": server.id(), "_device": device, "_attachment": new_id(),
        "_goes_with_server": options.flag("delete_on_termination"),
    });
    Ok(cloud.put(Kind::Volume, Value::clone(&volume).with(&attachment)))
}

pub fn release_all(cloud: &mut Cloud, server: &Value) {
    for volume in of(cloud, server) {
        cloud.patch(Kind::Volume, volume.id(), &cinder::detached());
        if volume.flag("_goes_with_server") {
            cinder::begin(cloud, volume.id(), "deleting");
        }
    }
}

pub fn handle(cloud: &mut Cloud, request: &Request, server: &Value, path: &[&str]) -> Result<Reply> {
    const KEY: &str = "volumeAttachment";
    const STATES: &[&str] = &["active", "stopped", "resized"];
    let attached = of(cloud, server);
    let find = |id: &str| match attached.iter().find(|volume| volume.id() == id) {
        Some(volume) => Ok(volume),
        None => refuse!(404, "Instance {} is not attached to volume {id}", server.id()),
    };
    let view = |volume: &Object| {
        let view = json!({
            "id": volume.id(), "volumeId": volume.id(), "serverId": server.id(), "device": volume["_device"], "tag": null,
        });
        request.versioned(view, &[(79, json!({"delete_on_termination": volume.flag("_goes_with_server")}))])
    };
    match (request.method.as_str(), path) {
        ("GET", []) => Ok(Reply::list("volumeAttachments", attached.iter().map(view))),
        ("GET", [id]) => Ok(Reply::show(KEY, view(find(id)?))),
        ("POST", []) => {
            let given = request.check(ATTACHMENT, KEY, Mode::Create)?;
            require_state(server, "attach_volume", STATES)?;
            let mut free =
                data_devices().filter(|device| attached.iter().all(|volume| volume["_device"] != *device));
            let Some(device) = free.next() else {
                refuse!(403, "The maximum allowed number of disk devices has been exceeded.")
            };
            let volume = reserve(cloud, server, given.text("volumeId"), &device, &given)?;
            cinder::begin(cloud, volume.id(), "reserved");
            Ok(Reply::show(KEY, view(&volume)))
        }
        ("PUT", [id]) if request.minor >= 85 => {
            let given = request.check(ATTACHMENT, KEY, Mode::Create)?;
            if given["volumeId"] != find(id)?.id() {
                return Err(ApiError::not_simulated("swapping volumes"));
            }
            if let Some(delete) = given["delete_on_termination"].as_bool() {
                cloud.patch(Kind::Volume, id, &json!({"_goes_with_server": delete}));
            }
            Ok(Reply::empty(202))
        }
        ("DELETE", [id]) => {
            let volume = find(id)?;
            if volume["_device"] == ROOT_DEVICE {
                refuse!(400, "Cannot detach a root device volume");
            }
            require_state(server, "detach_volume", STATES)?;
            if volume["status"] != "in-use" {
                refuse!(
                    400,
                    "Invalid volume: Invalid input received: Invalid volume: Unable to detach volume. Volume \
                     status must be 'in-use' and attach_status must be 'attached' to detach."
                );
            }
            cinder::begin(cloud, id, "detaching");
            Ok(Reply::empty(202))
        }
        _ => Err(ApiError::no_route()),
    }
}
