//! Availability zones, which Nova and Cinder list alike.

use super::unknown_name;
use crate::providers::openstack::prelude::*;

/// The names of a service's available zones, sorted.
pub async fn zones(cloud: &Cloud, service: Service) -> Result<Vec<String>> {
    let plain = Collection::new(service, "os-availability-zone", "", "list of zones");
    let all = cloud.list_once(&Collection { many: "availabilityZoneInfo", ..plain }, &[]).await?;
    let available = all.iter().filter(|zone| zone["zoneState"].flag("available"));
    Ok(available.map(|zone| zone.string("zoneName").to_owned()).sorted().collect())
}

pub async fn check_zone(
    cloud: &Cloud,
    service: Service,
    path: Path,
    zone: Option<&str>,
) -> Result<Option<Problem>> {
    let Some(zone) = zone else { return Ok(None) };
    let names = zones(cloud, service).await?;
    let noun = format!("available {} zone", service.name());
    let is_missing = names.iter().all(|name| name != zone);
    Ok(is_missing.then(|| unknown_name(path, &noun, zone, names.iter().map(String::as_str))))
}
