//! A server's security groups, which exist only on its ports.

use futures::future::try_join_all;

use crate::providers::openstack::neutron::port_groups::{self, Change};
use crate::providers::openstack::neutron::ports;
use crate::providers::openstack::prelude::*;
use crate::providers::openstack::shared_list::EXCLUSIVE;

pub const GROUPS: &str = "security_group_ids";

/// Whether a port, or a new one on a network, can have groups.
pub fn are_applied(port_or_network: &Json) -> bool {
    port_or_network["port_security_enabled"] != false
}

/// Takes a port from the groups that one state of the server has to those of another.
pub async fn set(cx: Context<'_>, port_id: &str, before: &Attributes, after: &Attributes) -> Result<()> {
    let wanted = after.at(GROUPS).is_array().then(|| after.strings(GROUPS));
    if wanted.is_none() && before.at(GROUPS).is_null() {
        return Ok(());
    }
    let change = Change::new(&cx, before.strings(GROUPS), wanted, after.flag(EXCLUSIVE)).await?;
    let fields = |port: &Json| if are_applied(port) { change.fields(port) } else { Attributes::new() };
    cx.modify(&ports(), port_id, fields).await.map(drop)
}

pub async fn update(cx: Context<'_>, prior: &Object, planned: &Attributes) -> Result<()> {
    if [GROUPS, EXCLUSIVE].iter().all(|name| prior.at(name) == planned.at(name)) {
        return Ok(());
    }
    let ports = planned.items("network").iter().map(|block| block.string("port_id"));
    try_join_all(ports.map(|port| set(cx, port, &prior.attributes, planned))).await.map(drop)
}

/// One of ours counts if it is on every port, and one that has to go counts if it is on any.
pub async fn observe(
    cx: Context<'_>,
    known: &Object,
    found: &[Option<Json>],
    observed: &mut Observed,
) -> Result<()> {
    if known.at(GROUPS).is_null() {
        return Ok(());
    }
    let (filtered, open): (Vec<_>, Vec<_>) = found.iter().flatten().partition(|port| are_applied(port));
    let ours = known.strings(GROUPS);
    let held = filtered.iter().map(|port| port_groups::read(&cx, port, &ours, known.flag(EXCLUSIVE)));
    let held = try_join_all(held).await?;
    let everywhere = ours.iter().copied().filter(|id| held.iter().all(|port| port.ours.contains(*id)));
    let unwanted =
        held.iter().flat_map(|port| &port.ours).map(String::as_str).filter(|id| !ours.contains(id));
    observed.object.set(GROUPS, Json::from_iter(everywhere.chain(unwanted)));
    observed.notes.extend(held.into_iter().filter_map(|port| port.note));
    observed.notes.dedup();
    for port in open.iter().filter(|_| !ours.is_empty()) {
        observed.notes.push(format!("Its port {} has no port security, so no group filters it.", port.id()));
    }
    Ok(())
}
