//! Making a server, and finding what an unfinished attempt has left.

use super::schema::SUFFIX_LENGTH;
use super::{Server, observe, ports, power, user_data, volumes};
use crate::providers::json::entries;
use crate::providers::openstack::mapping::is_blank;
use crate::providers::openstack::nova::{flavor, servers};
use crate::providers::openstack::prelude::*;

/// An attempt's note that its server may have been asked for, and so may have run and been deleted since.
const ASKED: &str = "asked";

pub async fn create(cx: Context<'_>, planned: &Attributes, operation: &Operation) -> Result<Object> {
    let mut server = named(planned, &operation.marker);
    if let Err(error) = boot(cx, &mut server, operation).await {
        if error.kind.had_no_effect() {
            // Whatever this fails to delete, the engine finds by its marker and records.
            let _ = clean_up(cx, planned, operation).await;
        }
        return Err(error);
    }
    power::reach(&cx, server.id(), planned.string("power_state"), operation).await?;
    observe::read_back(cx, &server).await
}

/// The planned server, with the ids of whatever was made for it under this marker.
pub async fn partial(cx: Context<'_>, marker: &Marker, attempt: &Object) -> Result<Object> {
    let mut server = named(&attempt.attributes, marker);
    server.private.insert(lifecycle::MARKER.into(), marker.to_string().into());
    server.set("id", id_of(cx, &server).await?);
    let volumes = volumes::find(cx, &server, marker, attempt.private.flag(ASKED));
    let parts = futures::try_join!(ports::find(cx, &server, marker), volumes)?;
    server.attributes.extend(parts.0.into_iter().chain(parts.1));
    Ok(server)
}

/// Empty if there is no server. One that was recorded without an id may have been made late.
pub async fn id_of(cx: Context<'_>, server: &Object) -> Result<String> {
    let Some(marker) = lifecycle::marker_of(server).filter(|_| server.id().is_empty()) else {
        return Ok(server.id().to_owned());
    };
    Ok(cx.list_marked(&servers(), &marker, "").await?.first().map_or("", ReadJson::id).to_owned())
}

/// The suffix comes from the marker, so that `recover` arrives at the same name.
fn named(planned: &Attributes, marker: &Marker) -> Object {
    let mut server = Object::from(planned.clone());
    if planned.text("name").is_none() {
        let suffix: String = marker.token.chars().take(SUFFIX_LENGTH).collect();
        server.set("name", format!("{}{suffix}", planned.string("name_prefix")));
    }
    server
}

async fn boot(cx: Context<'_>, server: &mut Object, operation: &Operation) -> Result<()> {
    let flavor = flavor::require(&cx, &server.attributes).await?;
    // Neither is dropped when the other fails, so that no request is left in flight.
    let (ports, volumes) =
        futures::join!(ports::prepare(cx, server, operation), volumes::prepare(cx, server, operation));
    let keeps_any = volumes::makes_any_to_keep(server);
    server.attributes.extend(ports?.into_iter().chain(volumes?));
    if keeps_any {
        operation.note(entries(json!({ASKED: true}))).await?;
    }
    let (collection, marker) = (servers(), &operation.marker);
    let hints = server
        .text("server_group_id")
        .map(|group| ("os:scheduler_hints".to_owned(), json!({ "group": group })));
    let created =
        cx.create_beside(&collection, body(server, &flavor), hints.into_iter().collect(), marker).await?;
    server.set("id", created["id"].clone());
    Ok(())
}

fn body(server: &Object, flavor: &Json) -> Attributes {
    let ports = server.items("network").iter().map(|block| json!({"port": block["port_id"]}));
    let mut body = entries(json!({
        "name": server.at("name"), "description": server.at("description"), "flavorRef": flavor["id"],
        "imageRef": server.text("image_id").filter(|_| server.at("boot_volume").is_null()),
        "key_name": server.at("key_pair"), "user_data": user_data::encode(&user_data::substituted(&server.attributes)),
        "config_drive": server.at("config_drive"), "availability_zone": server.at("availability_zone"),
        "metadata": server.at("metadata"), "tags": server.at("tags"),
        "networks": Vec::from_iter(ports), "block_device_mapping_v2": volumes::mappings(server),
    }));
    body.retain(|_, value| !is_blank(value));
    body
}

async fn clean_up(cx: Context<'_>, planned: &Attributes, operation: &Operation) -> Result<()> {
    let mut partial = partial(cx, &operation.marker, &planned.clone().into()).await?;
    volumes::release_new(planned, &mut partial);
    Server.delete(cx, &partial, operation).await
}
