//! Reading a server together with its ports and volumes.

use super::{groups, ports, power, user_data, volumes};
use crate::providers::json::entries;
use crate::providers::openstack::metadata;
use crate::providers::openstack::nova::{flavor, server_groups, servers};
use crate::providers::openstack::prelude::*;
use crate::providers::rollout::set_down;

/// The private note of a description that nobody asked for: to an old client, Nova gives the name as one.
const UNASKED: &str = "unasked_description";

/// All three kinds are asked for at once, so that the reads of all servers share three requests.
pub async fn read(cx: Context<'_>, known: &Object) -> Result<Option<Observed>> {
    let collection = servers();
    let (document, ports, volumes) = futures::try_join!(
        cx.read(&collection, known.id()),
        ports::read(cx, known),
        volumes::read(cx, known)
    )?;
    let Some(document) = document else {
        let has_left = ports::any_owned(known, &ports) || volumes::any_left(known, &volumes);
        let mut left = has_left.then(|| leftovers(cx, known));
        if let Some(left) = &mut left {
            volumes::note_missing(&mut left.object, &volumes);
            set_down(&mut left.object, true);
        }
        return Ok(left);
    };
    let mut observed = lifecycle::observe(cx, document.clone(), known).await?;
    set_down(&mut observed.object, power::is_deleting(&document));
    if power::is_deleting(&document) {
        observed.broken = Some("the server is being deleted outside kplan".to_owned());
    }
    observed.object.attributes.extend(own_fields(cx, &document, known).await?);
    if known.text("description").is_none() && known.private.get(UNASKED) == document.get("description") {
        observed.object.attributes.remove("description");
    }
    ports::observe(&document, known, &ports, &mut observed);
    groups::observe(cx, known, &ports, &mut observed).await?;
    volumes::observe(cx, &document, known, &volumes, &mut observed).await?;
    observed.object.attributes = cx.schema.value_of(&observed.object.attributes).to_stored_map();
    Ok(Some(observed))
}

/// The server after a write, which must not have left it broken.
pub async fn read_back(cx: Context<'_>, known: &Object) -> Result<Object> {
    let observed = read(cx, known).await?.ok_or_else(|| servers().not_found(known.id()))?;
    observed.broken.map_or(Ok(observed.object), |why| Err(Error::new(why)))
}

pub async fn import(cx: Context<'_>, id: &str, config: &Attributes) -> Result<Option<Observed>> {
    let (id, digest) =
        id.split_once(user_data::DIGEST_IN_ID).map_or((id, None), |(id, digest)| (id, Some(digest)));
    let Some(document) = cx.read(&servers(), id).await? else { return Ok(None) };
    let groups = cx.list_once(&server_groups(), &[]).await?;
    let group = groups.iter().find(|group| group.strings("members").contains(id));
    let prefix = config.text("name_prefix").filter(|prefix| document.string("name").starts_with(prefix));
    let mut known = lifecycle::stub(id, config);
    known.set_all(json!({"server_group_id": group.map(ReadJson::id), "name_prefix": prefix}));
    if document.text("description") == document.text("name") {
        known.private.insert(UNASKED.into(), document["name"].clone());
    }
    let parts = futures::try_join!(ports::import(cx, id, config), volumes::import(cx, &document, config))?;
    known.attributes.extend(parts.0.into_iter().chain(parts.1));
    let note = digest.and_then(|digest| user_data::verify(&mut known.attributes, digest));
    let mut observed = read(cx, &known).await?;
    observed.iter_mut().for_each(|observed| observed.notes.extend(note.clone()));
    Ok(observed)
}

/// A server that is gone stays on record for as long as its ports or volumes do, so that they are
/// deleted or handed on. With no flavor and no group, it counts for nothing in Nova's quotas.
fn leftovers(cx: Context<'_>, known: &Object) -> Observed {
    let why = match known.id() {
        "" => "of its unfinished creation, only ports or volumes are left",
        _ => "the server was deleted outside kplan, and has left ports or volumes behind",
    };
    let mut object = known.clone();
    object.set_all(json!({"flavor_name": null, "flavor_id": null, "server_group_id": null}));
    object.attributes = cx.schema.value_of(&object.attributes).to_stored_map();
    Observed { broken: Some(why.to_owned()), ..object.into() }
}

async fn own_fields(cx: Context<'_>, document: &Json, known: &Object) -> Result<Attributes> {
    let flavor_name = &document["flavor"]["original_name"];
    // Nova does not tell the flavor's id, and the flavor may be gone.
    let flavor_id = match known.text("flavor_id") {
        Some(id) if known.at("flavor_name") == flavor_name => json!(id),
        id => match flavor::find(&cx, "name", flavor_name.as_str()).await? {
            Some(flavor) => flavor["id"].clone(),
            None => json!(id.filter(|_| known.at("flavor_name").is_null())),
        },
    };
    // An operator may ask for `zone:host`. A server has no zone until it is scheduled.
    let asked_zone = known.text("availability_zone");
    let zone = document.text("OS-EXT-AZ:availability_zone");
    let zone =
        zone.filter(|zone| asked_zone.and_then(|asked| asked.split(':').next()) != Some(zone)).or(asked_zone);
    // A cloud may force a config drive on a server that asked for none.
    let config_drive = document.text("config_drive").is_some() && known.at("config_drive") != false;
    Ok(entries(json!({
        "flavor_name": flavor_name, "flavor_id": flavor_id, "availability_zone": zone,
        "config_drive": config_drive, "image_id": document["image"]["id"],
        "power_state": power::state(document).unwrap_or_else(|| known.string("power_state").to_owned()),
        "metadata": metadata::observed(document, known),
    })))
}
