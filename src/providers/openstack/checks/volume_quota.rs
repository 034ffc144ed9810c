//! Cinder's limits for each volume type, and for the size of one volume.

use std::collections::BTreeMap;

use super::is_written;
use super::quota::{Demand, in_use};
use crate::providers::openstack::cinder;
use crate::providers::openstack::prelude::*;

/// What kplan makes of a volume resource, or of a server's blocks.
fn volumes(object: Option<&Value>) -> Vec<(Path, &Value)> {
    let Some(object) = object else { return Vec::new() };
    let data = object.field("data_volume").children().enumerate();
    let all = [(Path::default(), object), ("boot_volume".into(), object.field("boot_volume"))]
        .into_iter()
        .chain(data.map(|(index, block)| (Path::from("data_volume").index(index), block)));
    all.filter(|(_, one)| one.get("volume_type").is_some() && !one.field("size").is_null()).collect()
}

/// An unknown size counts for the least it can be.
fn size(volume: &Value) -> u64 {
    volume.field("size").as_i64().map_or(1, i64::unsigned_abs)
}

/// The volumes that are made or grow.
fn changing<'a>(peer: &Peer<'a>) -> Vec<(Path, &'a Value)> {
    let before = volumes(peer.prior.filter(|_| !peer.replaced));
    let is_kept = |(path, volume): &(Path, &Value)| {
        before.iter().any(|(at, old)| at == path && size(old) >= size(volume))
    };
    volumes(peer.planned).into_iter().filter(|volume| !is_kept(volume)).collect()
}

pub fn is_concerned(peer: &Peer<'_>) -> bool {
    !changing(peer).is_empty()
}

pub async fn check(cloud: &Cloud, peers: &[Peer<'_>], limits: &Json) -> Result<Vec<Finding>> {
    let written = || peers.iter().enumerate().filter(|(_, peer)| is_written(peer));
    let mut findings = Vec::new();
    // A negative limit is none.
    if let Some(limit) = limits["per_volume_gigabytes"]["limit"].as_u64() {
        for (position, peer) in written() {
            for (path, volume) in changing(peer).into_iter().filter(|(_, volume)| size(volume) > limit) {
                let problem =
                    Problem::new(path.key("size"), "the volume is larger than the quota allows for one")
                        .detail(format!("It has {} GiB, and the limit is {limit}.", size(volume)));
                findings.push(Finding::error(position, problem));
            }
        }
    }
    let quotas = [Quota::VOLUMES, Quota::GIGABYTES];
    let is_by_type = |key: &str| quotas.iter().any(|quota| key.starts_with(&format!("{}_", quota.key)));
    if !limits
        .as_object()
        .into_iter()
        .flatten()
        .any(|(key, entry)| is_by_type(key) && entry["limit"].is_u64())
    {
        return Ok(findings);
    }
    let collection = cinder::types();
    let types = cloud.list_once(&collection, &[]).await?;
    let default = cloud.get(collection.service, collection.member("default")).optional().await?;
    let type_of = |volume: &Value| match volume.field("volume_type").as_str() {
        Some(wanted) => types.iter().find(|one| one["id"] == wanted || one["name"] == wanted)?.text("name"),
        // A copy has the type of its source.
        None if ["snapshot_id", "source_vol_id"]
            .iter()
            .any(|source| volume.field(source).as_str().is_some()) =>
        {
            None
        }
        None => default.as_ref()?["volume_type"].text("name"),
    };
    for quota in quotas {
        let amounts = |object| {
            let mut amounts: BTreeMap<&str, u64> = BTreeMap::new();
            for (name, volume) in
                volumes(object).into_iter().filter_map(|(_, volume)| Some((type_of(volume)?, volume)))
            {
                let amount = amounts.entry(name).or_default();
                *amount = amount.saturating_add(if quota == Quota::VOLUMES { 1 } else { size(volume) });
            }
            amounts
        };
        let mut demands: BTreeMap<&str, Demand> = BTreeMap::new();
        for (position, peer) in written() {
            let before = amounts(peer.prior);
            for (name, amount) in amounts(peer.planned) {
                demands.entry(name).or_default().add(
                    position,
                    peer,
                    before.get(name).copied().unwrap_or_default(),
                    amount,
                );
            }
        }
        findings.extend(demands.iter().filter_map(|(name, demand)| {
            let entry = &limits[format!("{}_{name}", quota.key)];
            demand.check_limit(
                quota,
                &format!(" of the type `{name}`"),
                peers,
                in_use(entry),
                entry["limit"].as_u64()?,
            )
        }));
    }
    Ok(findings)
}
