//! What becomes of a server's volumes when it is deleted or replaced.

use super::volumes::{EPHEMERAL, FAILED, GOES_WITH_SERVER, declared};
use crate::providers::deletion::{Cascade, Outgoing};
use crate::providers::openstack::prelude::*;

/// A volume holds nothing if Cinder could not make it, or if it was made for a server that was never asked for.
fn is_lasting(server: &Value, private: &Attributes, block: &Value) -> bool {
    let is_unused =
        server.field("id").as_str() == Some("") && block.field(GOES_WITH_SERVER).as_bool() == Some(true);
    block.field(EPHEMERAL).as_bool() == Some(false)
        && !is_unused
        && identity(block.field("volume_id")).is_some_and(|id| !private.strings(FAILED).contains(&*id))
}

pub fn cascades(server: &Outgoing<'_>) -> Vec<Cascade> {
    let cascade = |(path, block): (Path, &Value)| {
        let id = identity(block.field("volume_id"))?.into_owned();
        let next = server.successor.map_or(Value::NULL, |successor| successor.at(&path.0));
        let is_kept = |block: &Value| {
            block.field(GOES_WITH_SERVER).as_bool() == Some(false)
                && block.field(EPHEMERAL).as_bool() != Some(false)
        };
        let is_given = block.field("size").is_null();
        // Offline the flag of a given volume may not be known, and then it is false.
        if is_kept(block) || is_kept(next) || (is_given && block.field(GOES_WITH_SERVER).is_unknown()) {
            return None;
        }
        let what = match block.field("size").as_i64().filter(|_| !block.holds_sensitive()) {
            Some(size) => format!("the {size} GiB volume of its `{path}`"),
            None => format!("the volume of its `{path}`"),
        };
        // Once blocks come or go, the one in this position may stand for another volume.
        let count = |server: &Value| declared(server).count();
        let is_given_up = next.field(EPHEMERAL).as_bool() == Some(true)
            && next.field("size") == block.field("size")
            && server.successor.map(count) == Some(count(server.value));
        Some(Cascade {
            id,
            what,
            lasting: is_given || (is_lasting(server.value, server.private, block) && !is_given_up),
        })
    };
    declared(server.value).filter_map(cascade).collect()
}

/// Gives each lasting volume to a block that it fits: by its size first, since blocks may have been
/// added or removed before it, and then by its position.
pub fn inherits(old: &Predecessor<'_>, config: &Value) -> Vec<(Path, Value)> {
    let is_offered = |(_, block): &(Path, &Value)| !old.is_gone && is_lasting(old.value, old.private, block);
    let mut offered: Vec<_> = declared(old.value).filter(is_offered).collect();
    let mut wanting: Vec<_> =
        declared(config).filter(|(_, block)| block.field(EPHEMERAL).as_bool() == Some(false)).collect();
    let mut inherited = Vec::new();
    for (same_position, same_size) in [(true, true), (false, true), (true, false)] {
        wanting.retain(|(path, block)| {
            let fits = |(old_path, volume): &(Path, &Value)| {
                let agrees = |name| block.field(name).is_null() || block.field(name) == volume.field(name);
                let sizes = volume.field("size").as_i64().zip(block.field("size").as_i64());
                (!same_position || old_path == path)
                    && sizes.is_some_and(|(has, wanted)| if same_size { has == wanted } else { has < wanted })
                    && ["volume_type", "availability_zone"].into_iter().all(agrees)
            };
            let Some(found) = offered.iter().position(fits) else { return true };
            inherited.push((path.key("volume_id"), offered.remove(found).1.field("volume_id").clone()));
            false
        });
    }
    inherited.sort_by(|(one, _), (other, _)| one.cmp(other));
    inherited
}

/// In version 0 no volume was marked as lasting, so those of the built-in module's nodes are recognised
/// by the name and the metadata that the module gives its servers.
pub fn upgrade(_: u32, mut server: Object) -> Result<Object> {
    let metadata = server.at("metadata");
    let prefix = format!("{}-{}-", metadata.string("cluster"), metadata.string("pool"));
    let number = server.string("name_prefix").strip_prefix(&prefix).and_then(|rest| rest.strip_suffix('-'));
    if number.is_some_and(|number| number.parse::<u64>().is_ok())
        && server.string("user_data").contains("\"name\": \"kplan\"")
        && let Some(Json::Array(blocks)) = server.attributes.get_mut("data_volume")
    {
        for block in blocks.iter_mut().filter_map(Json::as_object_mut) {
            block.insert(EPHEMERAL.into(), false.into());
        }
    }
    Ok(server)
}
