//! Cinder: its routes, volume types, zone and limits.

mod volumes;

use serde_json::{Value, json};

use super::cloud::{Cloud, Kind, Object};
use super::json::Json;
use super::quota::Quotas;
use super::reply::{Fault, Reply, Result, refuse};
use super::request::Request;
use super::service::{Microversions, Service, keyed_error, version};

pub use volumes::{begin, create, detached, finish};

pub const DEFAULT_TYPE: &str = "__DEFAULT__";
const ZONE: &str = "nova";

pub const SERVICE: Service = Service {
    prefix: "volume",
    name: "cinderv3",
    catalog_type: "volumev3",
    catalog_path: "/v3/{project}",
    microversions: Some(Microversions { major: 3, oldest: 0, newest: 70 }),
    open: |_, request, path| path.is_empty().then(|| Ok(Reply::wrapped(300, "versions", versions(request)))),
    handle,
    error_body: keyed_error,
};

pub const QUOTAS: Quotas = Quotas {
    service: "volume",
    defaults: &[
        ("volumes", 10),
        ("gigabytes", 1000),
        ("snapshots", 10),
        ("per_volume_gigabytes", -1),
        ("backups", 10),
        ("backup_gigabytes", 1000),
        ("groups", 10),
    ],
};

fn versions(request: &Request) -> Value {
    json!([version(request, "v3.0", "/v3/", &json!({"version": "3.70", "min_version": "3.0"}))])
}

fn handle(cloud: &mut Cloud, request: &Request, path: &[&str]) -> Result<Reply> {
    let path = match path {
        ["v3"] => return Ok(Reply::wrapped(200, "versions", versions(request))),
        ["v3", project, rest @ ..] if *project == request.caller.project => rest,
        ["v3", project, ..] if hex::decode(project).is_ok() => refuse!(400, "Malformed request url"),
        ["v3", rest @ ..] => rest,
        _ => return Err(Fault::no_route()),
    };
    match (request.method.as_str(), path) {
        (_, ["volumes", rest @ ..]) => volumes::handle(cloud, request, rest),
        ("GET", ["types"]) => Ok(Reply::wrapped(
            200,
            "volume_types",
            cloud.all(Kind::VolumeType).map(|kind| kind.public()).collect::<Value>(),
        )),
        ("GET", ["types", id]) => {
            let found = if *id == "default" {
                find_type(cloud, DEFAULT_TYPE)
            } else {
                cloud.get(Kind::VolumeType, id)
            };
            let Some(found) = found else { refuse!(404, "Volume type {id} could not be found.") };
            Ok(Reply::wrapped(200, "volume_type", found.public()))
        }
        ("GET", ["os-availability-zone"]) => Ok(Reply::wrapped(
            200,
            "availabilityZoneInfo",
            json!([{"zoneName": ZONE, "zoneState": {"available": true}}]),
        )),
        ("GET", ["limits"]) => Ok(limits(cloud, &request.caller.project)),
        ("GET" | "PUT", ["os-quota-sets", project]) => {
            let mut quotas = QUOTAS.read_or_write(cloud, request, project, "quota_set")?;
            if request.param_is_true("usage") {
                let used = usage(cloud, project);
                quotas = QUOTAS.details(cloud, project, "in_use", |name| used.int(name));
            }
            Ok(Reply::wrapped(200, "quota_set", quotas.with(&json!({"id": project}))))
        }
        _ => Err(Fault::no_route()),
    }
}

/// By name or id.
pub fn find_type(cloud: &Cloud, wanted: &str) -> Option<Object> {
    cloud.all(Kind::VolumeType).find(|kind| kind.id() == wanted || kind["name"] == wanted)
}

fn usage(cloud: &Cloud, project: &str) -> Value {
    let volumes = cloud.referring(Kind::Volume, "project_id", project);
    let size = |volume: &Object| volume.int("size").max(volume.int("_new_size"));
    json!({"volumes": volumes.len(), "gigabytes": volumes.iter().map(size).sum::<i64>()})
}

/// Refuses if the project cannot have this many more volumes and GiB.
fn reserve(cloud: &Cloud, project: &str, volumes: i64, gigabytes: i64) -> Result<()> {
    let used = usage(cloud, project);
    if let Some(limit) = QUOTAS.exceeded(cloud, project, "gigabytes", used.int("gigabytes") + gigabytes) {
        refuse!(
            413,
            "VolumeSizeExceedsAvailableQuota: Requested volume or snapshot exceeds allowed gigabytes quota. \
             Requested {gigabytes}G, quota is {limit}G and {}G has been consumed.",
            used["gigabytes"]
        );
    }
    match QUOTAS.exceeded(cloud, project, "volumes", used.int("volumes") + volumes) {
        Some(limit) if volumes > 0 => refuse!(
            413,
            "VolumeLimitExceeded: Maximum number of volumes allowed ({limit}) exceeded for quota 'volumes'."
        ),
        _ => Ok(()),
    }
}

fn limits(cloud: &Cloud, project: &str) -> Reply {
    let (limits, used) = (QUOTAS.limits(cloud, project), usage(cloud, project));
    let absolute = json!({
        "maxTotalVolumes": limits["volumes"], "maxTotalVolumeGigabytes": limits["gigabytes"],
        "maxTotalSnapshots": limits["snapshots"], "maxTotalBackups": limits["backups"],
        "maxTotalBackupGigabytes": limits["backup_gigabytes"],
        "totalVolumesUsed": used["volumes"], "totalGigabytesUsed": used["gigabytes"],
        "totalSnapshotsUsed": 0, "totalBackupsUsed": 0, "totalBackupGigabytesUsed": 0,
    });
    Reply::wrapped(200, "limits", json!({"rate": [], "absolute": absolute}))
}
