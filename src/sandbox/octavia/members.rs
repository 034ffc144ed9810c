//! The members of Octavia's pools, created one by one or set in a batch.

use std::net::IpAddr;

use serde_json::{Value, json};

use super::{PORT, Part, invalid, provisioning};
use crate::sandbox::cloud::{Cloud, Kind, Object};
use crate::sandbox::fields::{Mode, Type, field};
use crate::sandbox::json::{Json, first_repeat};
use crate::sandbox::neutron::SUBNETS;
use crate::sandbox::reply::{ApiError, Reply, Result, refuse};
use crate::sandbox::request::{Caller, Request};

pub const MEMBERS: Part = Part {
    kind: Kind::Member,
    name: "member",
    title: "Member",
    fields: &[
        field("address", Type::Ip).required().fixed(),
        field("protocol_port", PORT).required().fixed(),
        field("subnet_id", Type::Uuid).nullable().fixed(),
        field("weight", Type::Int(0, 256)).nullable(),
        field("backup", Type::Flag).nullable(),
        field("monitor_address", Type::Ip).nullable(),
        field("monitor_port", PORT).nullable(),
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

/// What identifies a member within its pool.
fn endpoint(member: &Value) -> (Option<IpAddr>, i64) {
    (member.text("address").parse().ok(), member.int("protocol_port"))
}

fn duplicate(member: &Value) -> ApiError {
    let (address, port) = (member.text("address"), member.int("protocol_port"));
    ApiError::new(
        409,
        format!("Another member on this pool is already using ip {address} on protocol_port {port}"),
    )
}

fn check(cloud: &Cloud, member: Value) -> Result<Value> {
    let owner = Caller { project: member.project().to_owned(), ..Caller::default() };
    let is_new = member["provisioning_status"] == "PENDING_CREATE";
    if let Some(id) =
        member.given("subnet_id").filter(|id| is_new && SUBNETS.find(cloud, &owner, id).is_err())
    {
        refuse!(400, "Subnet {id} not found.");
    }
    let siblings = cloud.referring(Kind::Member, "_pool_id", member.text("_pool_id"));
    if siblings.iter().any(|other| other.id() != member.id() && endpoint(other) == endpoint(&member)) {
        return Err(duplicate(&member));
    }
    Ok(member)
}

pub fn create(cloud: &mut Cloud, pool: &Value, given: &Value) -> Result<Object> {
    let balancer = provisioning::lock(cloud, pool)?;
    MEMBERS.insert(cloud, &balancer, &given.clone().with(&json!({"_pool_id": pool.id()})))
}

/// The batch update: sets the whole list, or with `additive_only` adds to it.
pub fn replace(cloud: &mut Cloud, request: &Request, pool: &Value) -> Result<Reply> {
    let sent =
        request.body["members"].as_array().ok_or_else(|| invalid("The body needs a list of members."))?;
    let wanted: Vec<_> =
        sent.iter().map(|member| MEMBERS.parse(member, Mode::Create)).collect::<Result<_>>()?;
    let endpoints: Vec<_> = wanted.iter().map(endpoint).collect();
    if let Some(twice) =
        first_repeat(&endpoints).and_then(|at| wanted.iter().find(|member| endpoint(member) == *at))
    {
        return Err(duplicate(twice));
    }
    let balancer = provisioning::lock(cloud, pool)?;
    let present = cloud.referring(Kind::Member, "_pool_id", pool.id());
    for member in &wanted {
        match present.iter().find(|old| endpoint(old) == endpoint(member)) {
            // The fields that have a default go back to it; the others stay as they are.
            Some(old) => {
                let reset = json!({"weight": null, "backup": null, "admin_state_up": null, "monitor_address": null, "monitor_port": null});
                MEMBERS.change(cloud, old, &reset.with(member))?
            }
            None => {
                MEMBERS.insert(cloud, &balancer, &member.clone().with(&json!({"_pool_id": pool.id()})))?
            }
        };
    }
    if !request.param_is_true("additive_only") {
        for old in present.iter().filter(|old| !endpoints.contains(&endpoint(old))) {
            provisioning::mark_for_deletion(cloud, Kind::Member, old.id());
        }
    }
    Ok(Reply::empty(202))
}
