//! Availability zones, which Nova and Cinder list alike.

use super::unknown_name;
use crate::providers::openstack::prelude::*;

/// The names of a service's available zones, sorted.
pub async fn zones(cx: Context<'_>, service: Service) -> Result<Vec<String>> {
    let plain = Collection::new(service, "os-availability-zone", "", "list of zones");
    let all = cx.list_once(&Collection { many: "availabilityZoneInfo", ..plain }, &[]).await?;
    let available = all.iter().filter(|zone| zone["zoneState"].flag("available"));
    let mut names: Vec<_> = available.map(|zone| zone.string("zoneName").to_owned()).collect();
    names.sort();
    Ok(names)
}

pub async fn check_zone(
    cx: Context<'_>,
    service: Service,
    path: Path,
    zone: Option<&str>,
) -> Result<Option<Problem>> {
    let Some(zone) = zone else { return Ok(None) };
    let names = zones(cx, service).await?;
    let noun = format!("available {} zone", service.name());
    let is_missing = names.iter().all(|name| name != zone);
    Ok(is_missing.then(|| unknown_name(path, &noun, zone, names.iter().map(String::as_str))))
}
