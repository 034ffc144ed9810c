//! The `openstack_flavor` data source.

use std::sync::Arc;

use super::flavors;
use crate::providers::canonical::whole_number;
use crate::providers::openstack::checks::unknown_name;
use crate::providers::openstack::pins::{held, pinned};
use crate::providers::openstack::prelude::*;

const SIZES: [&str; 3] = ["vcpus", "ram", "disk"];

pub struct Flavor;

#[async_trait]
impl DataSource for Flavor {
    fn schema(&self) -> Schema {
        let size =
            |name, docs| Attribute::number(name, docs).canonical(|size| whole_number(size, 0, i64::MAX));
        let attributes = vec![
            Attribute::string("name", "The flavor's name.").optional_computed(),
            Attribute::string("flavor_id", "Its id."),
            size("vcpus", "Its number of cores.").optional_computed(),
            size("ram", "Its memory, in MiB.").optional_computed(),
            size("disk", "Its root disk, in GiB. With 0, it is meant for a `boot_volume`.")
                .optional_computed(),
            size("min_vcpus", "The fewest cores that will do."),
            size("min_ram", "The least memory that will do, in MiB."),
            size("min_disk", "The smallest root disk that will do, in GiB."),
            Attribute::string_map("extra_specs", "Its extra specs, if the cloud shows them.").computed(),
        ];
        let docs = "A Nova flavor: of those that match, the one with the fewest cores, then the least memory, \
                    then the smallest disk. It is pinned, so a new flavor resizes nothing until `kplan update`.";
        Schema::new("openstack_flavor", docs, attributes).pinned()
    }

    async fn look_up(&self, cloud: &Cloud, query: &Attributes, pinning: Pinning<'_>) -> Result<Answer> {
        let preferred = match pinning {
            Pinning::Held(pin) => return held(pin),
            Pinning::Like(pin) => pin.text("name"),
            Pinning::Fresh => None,
        };
        let all = all(cloud).await?;
        let best = all.iter().filter(|flavor| fits(flavor, query)).min_by_key(|flavor| {
            (flavor.text("name") != preferred, SIZES.map(|size| flavor.count(size)), flavor.string("name"))
        });
        let Some(flavor) = best else {
            return Err(
                match query.text("name").filter(|name| all.iter().all(|flavor| flavor["name"] != *name)) {
                    Some(name) => unknown(cloud, "name", name).await?.into(),
                    None => Error::new("no flavor matches all of the arguments"),
                },
            );
        };
        Ok(pinned(json!({
            "id": flavor["id"], "name": flavor["name"], "vcpus": flavor["vcpus"], "ram": flavor["ram"],
            "disk": flavor["disk"], "extra_specs": flavor.get("extra_specs").unwrap_or(&json!({})),
        })))
    }
}

fn fits(flavor: &Json, query: &Attributes) -> bool {
    let agrees = |wanted: &str, field: &str| query.at(wanted).is_null() || *query.at(wanted) == flavor[field];
    agrees("name", "name")
        && agrees("flavor_id", "id")
        && SIZES
            .iter()
            .all(|size| agrees(size, size) && flavor.count(size) >= query.count(&format!("min_{size}")))
}

/// An operator sees the private ones only by asking.
async fn all(cloud: &Cloud) -> Result<Arc<[Json]>> {
    cloud.list_once(&flavors(), &[("is_public", "None")]).await
}

/// The flavor whose `name` or `id` is this.
pub async fn find(cloud: &Cloud, field: &str, wanted: Option<&str>) -> Result<Option<Json>> {
    let Some(wanted) = wanted else { return Ok(None) };
    Ok(all(cloud).await?.iter().find(|flavor| flavor[field] == wanted).cloned())
}

/// The flavor that a server is planned with.
pub async fn require(cloud: &Cloud, server: &Attributes) -> Result<Json> {
    let field = if server.text("flavor_id").is_some() { "id" } else { "name" };
    let attribute = format!("flavor_{field}");
    match find(cloud, field, server.text(&attribute)).await? {
        Some(flavor) => Ok(flavor),
        None => Err(unknown(cloud, &attribute, server.string(&attribute)).await?.into()),
    }
}

pub async fn unknown(cloud: &Cloud, attribute: &str, wanted: &str) -> Result<Problem> {
    Ok(unknown_name(
        attribute,
        "flavor",
        wanted,
        all(cloud).await?.iter().map(|flavor| flavor.string("name")),
    ))
}
