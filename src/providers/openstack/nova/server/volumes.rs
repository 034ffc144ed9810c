//! A server's `boot_volume` and `data_volume` blocks. One with a `size` makes its volume.

use futures::future::{join_all, try_join_all};

use super::{local_disks, pair_up, part_marker, power, with_fields};
use crate::providers::deletion;
use crate::providers::json::entries;
use crate::providers::openstack::checks::zones;
use crate::providers::openstack::cinder::{self, volumes};
use crate::providers::openstack::mapping::without_nulls;
use crate::providers::openstack::nova::{servers, volume_attachment};
use crate::providers::openstack::prelude::*;

pub const GOES_WITH_SERVER: &str = "delete_on_termination";
pub const EPHEMERAL: &str = "ephemeral";
/// In `private`: the ids of its own volumes that Cinder could not make.
pub const FAILED: &str = "failed_volumes";
const ATTACHED: &str = "os-extended-volumes:volumes_attached";

#[derive(Clone, Copy, PartialEq)]
enum Slot {
    Boot,
    Data(usize),
}

impl Slot {
    fn name(self) -> String {
        match self {
            Self::Boot => "boot".to_owned(),
            Self::Data(index) => format!("data-{index}"),
        }
    }

    fn path(self) -> Path {
        match self {
            Self::Boot => "boot_volume".into(),
            Self::Data(index) => Path::from("data_volume").index(index),
        }
    }
}

/// The blocks of a prior or planned value, the boot volume first.
pub fn declared(server: &Value) -> impl Iterator<Item = (Path, &Value)> {
    let boot = Some((Slot::Boot, server.field("boot_volume"))).filter(|(_, block)| !block.is_null());
    let data =
        server.field("data_volume").children().enumerate().map(|(index, block)| (Slot::Data(index), block));
    boot.into_iter().chain(data).map(|(slot, block)| (slot.path(), block))
}

fn blocks(server: &impl ReadJson) -> impl Iterator<Item = (Slot, &Json)> {
    let boot = Some((Slot::Boot, server.at("boot_volume"))).filter(|(_, block)| !block.is_null());
    boot.into_iter().chain(
        server.items("data_volume").iter().enumerate().map(|(index, block)| (Slot::Data(index), block)),
    )
}

fn as_attributes(blocks: Vec<(Slot, Json)>) -> Attributes {
    let (boot, data): (Vec<_>, Vec<_>) = blocks.iter().partition(|(slot, _)| *slot == Slot::Boot);
    let data: Vec<_> = data.iter().map(|(_, block)| block).collect();
    entries(json!({"boot_volume": boot.first().map(|(_, block)| block), "data_volume": data}))
}

fn is_made(block: &Json) -> bool {
    !block["size"].is_null()
}

fn goes_with_server(block: &Json) -> bool {
    block[GOES_WITH_SERVER].as_bool().unwrap_or(is_made(block) && block[EPHEMERAL] != false)
}

/// Whether a create makes the volume of this planned block, which is neither given nor inherited.
fn is_new(block: &Json) -> bool {
    is_made(block) && block.text("volume_id").is_none()
}

/// Nova's flag for a volume, if the server has that.
fn flag_in(document: &Json, volume: &str) -> Option<bool> {
    document.items(ATTACHED).iter().find(|one| one.id() == volume)?[GOES_WITH_SERVER].as_bool()
}

/// Makes the server's own volumes, and waits until all of them can be attached.
pub async fn prepare(cx: Context<'_>, server: &Object, operation: &Operation) -> Result<Attributes> {
    let prepared = blocks(server).map(|(slot, block)| async move {
        let volume = async {
            let id = match block.text("volume_id") {
                Some(id) => id.to_owned(),
                None => make(cx, server, slot, block, &operation.marker).await?.id().to_owned(),
            };
            if is_made(block) && !is_new(block) {
                cinder::grow(&cx, &id, block.count("size"), operation).await?;
            }
            cx.wait_ready(&volumes(), &id, operation).await
        };
        let volume = volume.await.map_err(|error| error.at(slot.path()))?;
        Ok((
            slot,
            with_fields(block, json!({"volume_id": volume["id"], GOES_WITH_SERVER: goes_with_server(block)})),
        ))
    });
    join_all(prepared).await.into_iter().collect::<Result<_>>().map(as_attributes)
}

async fn make(cx: Context<'_>, server: &Object, slot: Slot, block: &Json, marker: &Marker) -> Result<Json> {
    let zone = match (block.text("availability_zone"), server.text("availability_zone")) {
        // Some clouds attach a volume only within its zone.
        (None, Some(zone)) => {
            zones(&cx, Service::Volume).await?.iter().any(|name| name == zone).then_some(zone)
        }
        (stated, _) => stated,
    };
    let body = without_nulls(&json!({
        "name": format!("{}-{}", server.string("name"), slot.name()), "size": block["size"],
        "volume_type": block["volume_type"], "availability_zone": zone,
        "imageRef": server.text("image_id").filter(|_| slot == Slot::Boot),
    }));
    cx.create(&volumes(), entries(body), &part_marker(marker, &slot.name())).await
}

/// Nova's block device mappings for a server whose volumes are prepared.
pub fn mappings(server: &Object) -> Vec<Json> {
    let volumes = blocks(server).map(|(slot, block)| {
        json!({
            "source_type": "volume", "destination_type": "volume", "uuid": block["volume_id"],
            "boot_index": if slot == Slot::Boot { 0 } else { -1 }, GOES_WITH_SERVER: block[GOES_WITH_SERVER],
        })
    });
    // Beside other mappings, Nova wants one for the flavor's own disk too.
    let others = Vec::from_iter(local_disks::mappings(server).into_iter().chain(volumes));
    let local = (server.at("boot_volume").is_null() && !others.is_empty()).then(|| {
        json!({
            "source_type": "image", "destination_type": "local", "uuid": server.at("image_id"),
            "boot_index": 0, GOES_WITH_SERVER: true,
        })
    });
    local.into_iter().chain(others).collect()
}

pub fn makes_any_to_keep(planned: &Object) -> bool {
    blocks(planned).any(|(_, block)| is_new(block) && !goes_with_server(block))
}

/// The blocks, with the ids of the volumes that were made under this marker. If the attempt has no server, no
/// given volume is ours to delete, and its own hold data only if a server `was_asked` for.
pub async fn find(cx: Context<'_>, server: &Object, marker: &Marker, was_asked: bool) -> Result<Attributes> {
    let found = blocks(server).map(|(slot, block)| async move {
        let goes = match server.id() {
            "" => is_new(block) && (!was_asked || goes_with_server(block)),
            _ => goes_with_server(block),
        };
        let id = match is_new(block) {
            true => cx
                .list_marked(&volumes(), &part_marker(marker, &slot.name()), "")
                .await?
                .pop()
                .map(|one| one["id"].clone()),
            false => Some(block["volume_id"].clone()),
        };
        Ok((slot, with_fields(block, json!({"volume_id": id, GOES_WITH_SERVER: goes}))))
    });
    try_join_all(found).await.map(as_attributes)
}

/// Lets the deletion of what a refused create has left take the volumes that it made.
pub fn release_new(planned: &Attributes, partial: &mut Object) {
    let new = blocks(planned).zip(blocks(partial)).filter(|((_, block), _)| is_new(block));
    let ids: Vec<_> = new.map(|(_, (_, found))| found.string("volume_id").to_owned()).collect();
    deletion::release(partial, ids);
}

/// The blocks of an imported server. Attached volumes that have no block are someone else's.
pub async fn import(cx: Context<'_>, document: &Json, config: &Attributes) -> Result<Attributes> {
    let attached = document.items(ATTACHED).iter().map(|attached| async move {
        let volume = cx.require(&volumes(), attached.id()).await?;
        let device =
            cinder::attachment(&volume, document.id()).map_or("", |attachment| attachment.string("device"));
        Result::<_>::Ok(with_fields(attached, json!({"size": volume["size"], "device": device})))
    });
    let mut attached = try_join_all(attached).await?;
    attached.sort_by_key(|volume| (volume.string("device").len(), volume.string("device").to_owned()));
    let boots_from_volume = document["image"].text("id").is_none() && !attached.is_empty();
    let boot =
        boots_from_volume.then(|| (Slot::Boot, (config.at("boot_volume").clone(), attached.remove(0))));
    let data = pair_up(config.items("data_volume"), "volume_id", attached, |block, volume| {
        block["size"] == volume["size"]
    });
    let paired =
        boot.into_iter().chain(data.into_iter().enumerate().map(|(index, pair)| (Slot::Data(index), pair)));
    let adopted = paired.map(|(slot, (block, volume))| {
        (
            slot,
            with_fields(
                &block,
                json!({"volume_id": volume["id"], GOES_WITH_SERVER: volume[GOES_WITH_SERVER]}),
            ),
        )
    });
    Ok(as_attributes(adopted.collect()))
}

/// The volume of each block.
pub async fn read(cx: Context<'_>, known: &Object) -> Result<Vec<Option<Json>>> {
    let collection = volumes();
    try_join_all(blocks(known).map(|(_, block)| cx.read(&collection, block.string("volume_id")))).await
}

/// Whether a volume that was to go with the server, or to its successor, is still there.
pub fn any_left(known: &Object, found: &[Option<Json>]) -> bool {
    let is_ours = |block: &Json| goes_with_server(block) || block[EPHEMERAL] == false;
    blocks(known).zip(found).any(|((_, block), volume)| is_ours(block) && volume.is_some())
}

/// Keeps a successor from inheriting one of the server's own volumes that is gone or was never whole.
pub fn note_missing(server: &mut Object, found: &[Option<Json>]) {
    let (mut all, mut failed) = (Vec::new(), Vec::new());
    for ((slot, block), volume) in blocks(server).zip(found) {
        let is_gone = is_made(block) && volume.as_ref().is_none_or(|volume| volume["status"] == "deleting");
        all.push((
            slot,
            if is_gone { with_fields(block, json!({"volume_id": null})) } else { block.clone() },
        ));
        let is_failed =
            |volume: &&Json| is_made(block) && volume["status"] == "error" && block["device"].is_null();
        failed.extend(volume.iter().filter(is_failed).map(|volume| volume["id"].clone()));
    }
    server.attributes.extend(as_attributes(all));
    server.private.remove(FAILED);
    server.private.extend((!failed.is_empty()).then(|| (FAILED.into(), failed.into())));
}

/// Of a given volume only the attachment is shown: the rest is its own resource's to change.
pub async fn observe(
    cx: Context<'_>,
    document: &Json,
    known: &Object,
    found: &[Option<Json>],
    observed: &mut Observed,
) -> Result<()> {
    let mut described = Vec::new();
    for ((slot, block), volume) in blocks(known).zip(found) {
        let mut fields = Attributes::new();
        if let Some(volume) = volume {
            let device = cinder::attachment(volume, known.id()).map(|attachment| attachment.string("device"));
            fields.insert("device".into(), device.into());
            fields.extend(flag_in(document, volume.id()).map(|flag| (GOES_WITH_SERVER.into(), flag.into())));
        } else {
            observed
                .broken
                .get_or_insert(format!("the volume of its `{}` was deleted outside kplan", slot.path()));
        }
        if let Some(volume) = volume.as_ref().filter(|_| is_made(block)) {
            fields.extend(entries(json!({
                "size": volume["size"], "availability_zone": volume["availability_zone"],
                "volume_type": cinder::type_of(&cx, volume, &block["volume_type"]).await?,
            })));
        }
        if slot == Slot::Boot {
            let image = volume.as_ref().and_then(|volume| volume["volume_image_metadata"].text("image_id"));
            let image = known.text("image_id").map(|known| image.unwrap_or(known));
            observed.object.set("image_id", image);
        }
        described.push((slot, with_fields(block, Json::Object(fields))));
    }
    observed.object.attributes.extend(as_attributes(described));
    note_missing(&mut observed.object, found);
    Ok(())
}

pub async fn update(cx: Context<'_>, document: &Json, update: Update<'_>) -> Result<()> {
    let Update { prior, planned, operation } = update;
    for ((slot, before), (_, after)) in blocks(prior).zip(blocks(planned)) {
        let id = before.string("volume_id");
        if slot != Slot::Boot && before["device"].is_null() {
            volume_attachment::attach(&cx, prior.id(), id, operation).await?;
        }
        if after.count("size") > before.count("size") {
            cinder::grow(&cx, id, after.count("size"), operation).await?;
        }
        let is_configured = !after[GOES_WITH_SERVER].is_null();
        let goes = goes_with_server(if is_configured || before[EPHEMERAL] != after[EPHEMERAL] {
            after
        } else {
            before
        });
        if flag_in(document, id).unwrap_or(false) != goes
            && !volume_attachment::set_goes_with_server(&cx, prior.id(), id, goes).await?
            && is_configured
        {
            return Err(too_old(id).at(slot.path().key(GOES_WITH_SERVER)));
        }
    }
    Ok(())
}

fn too_old(volume: &str) -> Error {
    Error::new(format!("this cloud cannot change whether the volume {volume} goes with its server"))
        .hint("That takes Nova's API 2.85, which Ussuri and later have.")
}

/// Keeps Nova from deleting any volume with the server that the plan has not named, whoever attached it.
pub async fn keep_unreleased(cx: Context<'_>, server: &Object, operation: &Operation) -> Result<()> {
    let Some(document) = cx.read(&servers(), server.id()).await?.filter(|found| !power::is_deleting(found))
    else {
        return Ok(());
    };
    let to_delete =
        document.items(ATTACHED).iter().filter(|one| one.flag(GOES_WITH_SERVER)).map(ReadJson::id);
    for id in to_delete.filter(|id| !deletion::is_released(server, id)) {
        if volume_attachment::set_goes_with_server(&cx, server.id(), id, false).await? {
            continue;
        }
        if server.at("boot_volume")["volume_id"] == id {
            return Err(too_old(id));
        }
        volume_attachment::detach(&cx, server.id(), id, operation).await?;
    }
    Ok(())
}

/// Deletes the volumes that go with a server which is gone, unless Nova does so first.
pub async fn release(cx: Context<'_>, prior: &Object, operation: &Operation) -> Result<()> {
    let ids = blocks(prior).map(|(_, block)| block.string("volume_id"));
    let released = ids.filter(|id| deletion::is_released(prior, id));
    join_all(released.map(|id| cinder::remove(&cx, id, operation))).await.into_iter().collect()
}
