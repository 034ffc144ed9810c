//! `openstack_server`: a Nova server, with the ports and volumes that are made for it.
//!
//! Nova applies a server's security groups only to ports that it makes itself, and marks nothing
//! that it makes. So every port and volume is made here first, and the server boots on them.

mod check;
mod create;
mod groups;
mod local_disks;
mod observe;
mod ports;
mod power;
mod replacement;
mod schema;
mod user_data;
mod volumes;

use aws_lc_rs::digest::{SHA256, digest};

use super::servers;
use crate::providers::json::entries;
use crate::providers::openstack::connection::OpenStack;
use crate::providers::openstack::metadata;
use crate::providers::openstack::prelude::*;
use crate::providers::openstack::shared_list::TAGS;

pub use schema::is_host_name;
pub use user_data::with_user_data_digest;

pub struct Server;

#[async_trait]
impl Resource for Server {
    fn schema(&self) -> Schema {
        schema::schema()
    }

    fn collection(&self, _: &Attributes) -> Collection {
        servers()
    }

    fn mapping(&self) -> Mapping {
        Mapping {
            renamed: &[("key_pair", "key_name")],
            local: &[
                "user_data",
                user_data::SUBSTITUTIONS,
                "config_drive",
                "any_name",
                local_disks::LOCAL_DISKS,
            ],
        }
    }

    async fn decode(&self, _: Context<'_>, found: Found<'_>, observed: &mut Observed) -> Result<()> {
        let Found { document, known } = found;
        TAGS.read(document, known, observed);
        Ok(())
    }

    async fn create(&self, cx: Context<'_>, planned: &Attributes, operation: &Operation) -> Result<Object> {
        create::create(cx, planned, operation).await
    }

    async fn read(&self, cx: Context<'_>, known: &Object) -> Result<Option<Observed>> {
        observe::read(cx, known).await
    }

    async fn update(&self, cx: Context<'_>, update: Update<'_>) -> Result<Object> {
        let Update { prior, planned, operation } = update;
        let (collection, id) = (servers(), prior.id());
        // Nova refuses most changes to a server that is busy, suspended or shelved.
        let document = power::reach(&cx, id, planned.string("power_state"), operation).await?;
        let mut body = lifecycle::body(cx, Some(prior), planned);
        let (mut unmarked, marking) = (document.clone(), collection.marking);
        let marker = marking.take(&mut unmarked).or_else(|| lifecycle::marker_of(prior));
        if let Some(tags) = TAGS.merged(&unmarked, &prior.attributes, planned) {
            let mut tags = entries(json!({ "tags": tags }));
            marker.iter().for_each(|marker| marking.put(&mut tags, marker));
            cx.put(Service::Compute, format!("{}/tags", collection.member(id)), &tags.into()).send().await?;
        }
        body.retain(|field, _| ["name", "description"].contains(&field.as_str()));
        if !body.is_empty() {
            cx.put(Service::Compute, collection.member(id), &collection.wrap(body)).send().await?;
        }
        metadata::update(&cx, &collection, update).await?;
        groups::update(cx, prior, planned).await?;
        volumes::update(cx, &document, update).await?;
        power::resize(&cx, &document, update).await?;
        observe::read_back(cx, &lifecycle::expected(Some(prior), planned)).await
    }

    async fn delete(&self, cx: Context<'_>, prior: &Object, operation: &Operation) -> Result<()> {
        let id = create::id_of(cx, prior).await?;
        let prior = &Object { private: prior.private.clone(), ..lifecycle::stub(&id, &prior.attributes) };
        volumes::keep_unreleased(cx, prior, operation).await?;
        power::terminate(&cx, prior.id(), operation).await?;
        let (ports, volumes) =
            futures::join!(ports::release(cx, prior, operation), volumes::release(cx, prior, operation));
        ports.and(volumes)
    }

    async fn recover(&self, cx: Context<'_>, marker: &Marker, attempt: &Object) -> Result<Option<Observed>> {
        observe::read(cx, &create::partial(cx, marker, attempt).await?).await
    }

    fn import_id(&self) -> &'static str {
        "<id>, or <id>,user_data_sha1=<digest>"
    }

    async fn import(&self, cx: Context<'_>, id: &str, config: &Attributes) -> Result<Option<Observed>> {
        observe::import(cx, id, config).await
    }

    fn capabilities(&self, definition: Definition<OpenStack>) -> Definition<OpenStack> {
        definition.rebootable(power::Servers)
    }

    fn services(&self, planned: &Value) -> Vec<Service> {
        let volumes = volumes::declared(planned).next().map(|_| Service::Volume);
        [Service::Compute, Service::Network].into_iter().chain(volumes).collect()
    }

    async fn usage(&self, cx: Context<'_>, server: &Value) -> Result<Usage> {
        check::usage(cx, server).await
    }

    async fn check(&self, cx: Context<'_>, peer: &Peer<'_>, plan: &[Peer<'_>]) -> Result<Vec<Problem>> {
        check::check(cx, peer, plan).await
    }

    async fn warnings(&self, cx: Context<'_>, peer: &Peer<'_>, _: &[Peer<'_>]) -> Result<Vec<Problem>> {
        check::missing_disk(cx, peer).await.map(Vec::from_iter)
    }
}

/// Each port and volume has a marker of its own, so that none is taken for a duplicate of another.
fn part_marker(marker: &Marker, part: &str) -> Marker {
    let token = hex::encode(&digest(&SHA256, format!("{} {part}", marker.token).as_bytes()).as_ref()[..8]);
    Marker { token, ..marker.clone() }
}

/// A block with these fields set.
fn with_fields(block: &Json, fields: Json) -> Json {
    let all = [block, &fields].into_iter().filter_map(Json::as_object).flatten();
    all.map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// Gives each block of an import one of the `found` objects: the one it names, else the first that
/// `suits` it, else any.
fn pair_up(
    blocks: &[Json],
    id: &str,
    mut found: Vec<Json>,
    suits: impl Fn(&Json, &Json) -> bool,
) -> Vec<(Json, Json)> {
    let is_named = |block: &Json, one: &Json| block[id] == one["id"];
    type Fits<'a> = &'a dyn Fn(&Json, &Json) -> bool;
    let rounds: [Fits<'_>; 3] = [&is_named, &suits, &|_, _| true];
    let mut partners = vec![None; blocks.len()];
    for fits in rounds {
        for (block, partner) in blocks.iter().zip(&mut partners).filter(|(_, partner)| partner.is_none()) {
            *partner = found.iter().position(|one| fits(block, one)).map(|position| found.remove(position));
        }
    }
    blocks.iter().zip(partners).filter_map(|(block, partner)| Some((block.clone(), partner?))).collect()
}
