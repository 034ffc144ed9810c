//! The members of Octavia's pools, created one by one or set in a batch.

use std::net::IpAddr;

use super::{POOL, PORT, Resource, invalid, provisioning};
use crate::sandbox::neutron::SUBNETS;
use crate::sandbox::prelude::*;

pub const MEMBERS: Resource = Resource {
    kind: Kind::Member,
    name: "member",
    title: "Member",
    fields: &[
        required("address", Type::Ip).fixed(),
        required("protocol_port", PORT).fixed(),
        nullable("subnet_id", Type::Uuid).fixed(),
        nullable("weight", Type::Int(0, 256)),
        nullable("backup", Type::Flag),
        nullable("monitor_address", Type::Ip),
        nullable("monitor_port", PORT),
    ],
    defaults: || {
        json!({
            "weight": 1, "backup": false, "subnet_id": null, "monitor_address": null, "monitor_port": null,
            "operating_status": "NO_MONITOR",
        })
    },
    check,
    relations: |_, _| Value::Null,
};

pub fn of(cloud: &Cloud, pool: &Value) -> Vec<Object> {
    cloud.referring(Kind::Member, POOL, pool.id())
}

/// What identifies a member within its pool.
fn endpoint(member: &Value) -> (Option<IpAddr>, i64) {
    (member.text("address").parse().ok(), member.int("protocol_port"))
}

fn duplicate(member: &Value) -> ApiError {
    let (address, port) = (member.text("address"), member.int("protocol_port"));
    api_error!(409, "Another member on this pool is already using ip {address} on protocol_port {port}")
}

fn check(cloud: &Cloud, member: Value) -> Result<Value> {
    if member["provisioning_status"] == "PENDING_CREATE"
        && let Some(id) = member.non_empty("subnet_id")
        && SUBNETS.find(cloud, &Caller::member(member.project()), id).is_err()
    {
        refuse!(400, "Subnet {id} not found.");
    }
    let siblings = cloud.referring(Kind::Member, POOL, member.text(POOL));
    if siblings.iter().any(|other| other.id() != member.id() && endpoint(other) == endpoint(&member)) {
        return Err(duplicate(&member));
    }
    Ok(member)
}

pub fn insert(cloud: &mut Cloud, balancer: &Value, pool: &Value, given: &Value) -> Result<Object> {
    MEMBERS.insert(cloud, balancer, &given.clone().with(&json!({POOL: pool.id()})))
}

/// The batch update: sets the whole list, or with `additive_only` adds to it.
pub fn replace(cloud: &mut Cloud, request: &Request, pool: &Value) -> Result<Reply> {
    let sent =
        request.body["members"].as_array().ok_or_else(|| invalid("The body needs a list of members."))?;
    let wanted: Vec<_> =
        sent.iter().map(|member| MEMBERS.parse(member, Mode::Create)).collect::<Result<_>>()?;
    let endpoints: Vec<_> = wanted.iter().map(endpoint).collect();
    let repeated = endpoints.iter().duplicates().next();
    if let Some(member) = wanted.iter().find(|member| Some(&endpoint(member)) == repeated) {
        return Err(duplicate(member));
    }
    let balancer = provisioning::lock(cloud, pool)?;
    let present = of(cloud, pool);
    for member in &wanted {
        match present.iter().find(|old| endpoint(old) == endpoint(member)) {
            // The fields that have a default go back to it; the others stay as they are.
            Some(old) => {
                let reset = json!({"weight": null, "backup": null, "admin_state_up": null, "monitor_address": null, "monitor_port": null});
                MEMBERS.change(cloud, old, &reset.with(member))?
            }
            None => insert(cloud, &balancer, pool, member)?,
        };
    }
    if !request.param_is_true("additive_only") {
        for old in present.iter().filter(|old| !endpoints.contains(&endpoint(old))) {
            provisioning::mark_for_deletion(cloud, Kind::Member, old.id());
        }
    }
    Ok(Reply::empty(202))
}
