//! `openstack_volume`: a Cinder volume with a life of its own.

use std::time::Duration;

use super::volumes;
use crate::providers::canonical::{at_most_one_of, positive};
use crate::providers::openstack::attributes::{description, keep_zone_of_server, name};
use crate::providers::openstack::checks::{check_zone, disk_needed, usable_image};
use crate::providers::openstack::metadata;
use crate::providers::openstack::prelude::*;

const SOURCES: [&str; 3] = ["image_id", "snapshot_id", "source_vol_id"];

pub struct Volume;

#[async_trait]
impl Resource for Volume {
    fn schema(&self) -> Schema {
        let fixed = |name, docs| Attribute::string(name, docs).optional_computed().replaces();
        let attributes = vec![
            name(),
            description(),
            Attribute::number("size", "In GiB. It grows in place, also while attached; less replaces it.")
                .means(Meaning::Size)
                .required()
                .canonical(positive),
            fixed("volume_type", "The name or id of its type."),
            fixed("availability_zone", "One of Cinder's zones, which need not be Nova's."),
            fixed("image_id", "The image to fill it with."),
            fixed("snapshot_id", "The snapshot to fill it with."),
            fixed("source_vol_id", "The volume to copy."),
            metadata::attribute(),
        ];
        let docs = "A Cinder volume that outlives servers. Deleting or replacing it needs consent.";
        Schema {
            timeout: Duration::from_secs(1800),
            adjust: Some(adjust),
            deletion: Deletion { loss: Disruption::Data, protected: true, ..Default::default() },
            ..Schema::new("openstack_volume", docs, attributes).component(Component::Volume).attachment(&[])
        }
        .refined_by(|fields| Vec::from_iter(at_most_one_of(fields, &SOURCES)))
    }

    fn collection(&self, _: &Attributes) -> Collection {
        volumes()
    }

    fn mapping(&self) -> Mapping {
        Mapping { renamed: &[("image_id", "imageRef"), ("source_vol_id", "source_volid")], local: &[] }
    }

    fn encode(&self, prior: Option<&Object>, _: &Attributes, body: &mut Attributes) {
        body.retain(|field, _| prior.is_none() || ["name", "description"].contains(&field.as_str()));
    }

    async fn decode(&self, cx: Context<'_>, found: Found<'_>, observed: &mut Observed) -> Result<()> {
        let Found { document, known } = found;
        observed.object.set_all(json!({
            "metadata": metadata::observed(document, known),
            "volume_type": super::type_of(&cx, document, known.at("volume_type")).await?,
            "image_id": document["volume_image_metadata"].text("image_id").or(known.text("image_id")),
        }));
        if let Some(status) = document.text("status").filter(|status| status.starts_with("error_")) {
            observed.notes.push(format!("Cinder has it in {status}, which the cloud's operator can reset."));
        }
        Ok(())
    }

    async fn update(&self, cx: Context<'_>, update: Update<'_>) -> Result<Object> {
        let Update { prior, planned, operation } = update;
        if planned.count("size") > prior.count("size") {
            super::grow(&cx, prior.id(), planned.count("size"), operation).await?;
        }
        metadata::update(&cx, &volumes(), update).await?;
        lifecycle::update(cx, update).await
    }

    async fn delete(&self, cx: Context<'_>, prior: &Object, operation: &Operation) -> Result<()> {
        super::remove(&cx, prior.id(), operation).await
    }

    async fn usage(&self, _: Context<'_>, volume: &Value) -> Result<Usage> {
        Ok(super::usage(volume.field("size")))
    }

    async fn check(&self, cx: Context<'_>, peer: &Peer<'_>, _: &[Peer<'_>]) -> Result<Vec<Problem>> {
        let Some(volume) = peer.planned.filter(|_| peer.creates()) else { return Ok(Vec::new()) };
        let (kind, zone, image) = futures::try_join!(
            super::check_type(&cx, "volume_type".into(), volume.field("volume_type")),
            check_zone(
                &cx,
                Service::Volume,
                "availability_zone".into(),
                volume.field("availability_zone").as_str()
            ),
            usable_image(cx, volume.field("image_id")),
        )?;
        let image = image
            .map_or_else(Some, |image| disk_needed(&image?, "size".into(), volume.field("size").as_i64()?));
        Ok([kind, zone, image].into_iter().flatten().collect())
    }
}

fn adjust(draft: &mut Draft<'_>) {
    keep_zone_of_server(draft);
    let sizes =
        draft.prior.and_then(|prior| prior.field("size").as_i64()).zip(draft.config.field("size").as_i64());
    if sizes.is_some_and(|(before, after)| after < before) {
        draft.replace.push("size".into());
    }
}
