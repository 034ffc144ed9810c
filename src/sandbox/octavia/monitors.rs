//! Octavia's health monitors. A pool has at most one, of a type that fits its protocol.

use super::balancers::require_support;
use super::pools::POOLS;
use super::{POOL, Resource, invalid, provisioning};
use crate::sandbox::prelude::*;

const TYPES: &[&str] = &["HTTP", "HTTPS", "PING", "TCP", "TLS-HELLO", "UDP-CONNECT", "SCTP"];
const METHODS: &[&str] = &["GET", "HEAD", "POST", "PUT", "DELETE", "TRACE", "OPTIONS", "CONNECT", "PATCH"];
const RETRIES: Type = Type::Int(1, 10);
const HTTP_DEFAULTS: [(&str, &str); 3] =
    [("http_method", "GET"), ("url_path", "/"), ("expected_codes", "200")];

pub const MONITORS: Resource = Resource {
    kind: Kind::Monitor,
    name: "healthmonitor",
    title: "Health Monitor",
    fields: &[
        required("pool_id", Type::Uuid).fixed(),
        required("type", Type::Choice(TYPES)).fixed(),
        required("delay", COUNT),
        required("timeout", COUNT),
        required("max_retries", RETRIES),
        nullable("max_retries_down", RETRIES),
        nullable("http_method", Type::Choice(METHODS)),
        nullable("url_path", TEXT),
        nullable("expected_codes", TEXT),
        field("http_version", Type::Any),
        nullable("domain_name", TEXT),
    ],
    defaults: || json!({"max_retries_down": 3, "http_version": null, "domain_name": null}),
    check,
    relations: |_, monitor| json!({"pools": [{"id": monitor[POOL]}]}),
};

pub fn of(cloud: &Cloud, pool: &Value) -> Option<Object> {
    cloud.referring(Kind::Monitor, POOL, pool.id()).into_iter().next()
}

pub fn create(cloud: &mut Cloud, caller: &Caller, given: &Value) -> Result<Object> {
    let pool = POOLS.find(cloud, caller, given.text("pool_id"))?;
    let balancer = provisioning::lock(cloud, &pool)?;
    MONITORS.insert(cloud, &balancer, given)
}

fn check(cloud: &Cloud, mut monitor: Value) -> Result<Value> {
    if let Some(pool) = monitor.unset("pool_id") {
        monitor.set(POOL, pool);
    }
    let pool = cloud.get(Kind::Pool, monitor.text(POOL)).unwrap_or_default();
    let (kind, protocol) = (monitor.text("type").to_owned(), pool.text("protocol"));
    match (["UDP", "SCTP"].contains(&protocol), kind.as_str()) {
        (false, "UDP-CONNECT" | "SCTP") => {
            return Err(invalid(format!("The {kind} type is only supported for pools of type UDP/SCTP.")));
        }
        (true, "HTTPS" | "PING" | "TLS-HELLO") => {
            return Err(invalid(format!("A {protocol} pool cannot have a {kind} health monitor.")));
        }
        _ => {}
    }
    let is_http = kind.starts_with("HTTP");
    for (key, default) in HTTP_DEFAULTS {
        match monitor.non_empty(key) {
            Some(_) if !is_http => {
                refuse!(400, "{key} is not a valid option for health monitors of type {kind}")
            }
            Some(_) => {}
            None => monitor.set(key, is_http.then_some(default)),
        }
    }
    if is_http && !monitor.text("url_path").starts_with('/') {
        refuse!(400, "Invalid input for field/attribute url_path. Value must be a valid URL path");
    }
    if of(cloud, &pool).is_some_and(|other| other.id() != monitor.id()) {
        refuse!(409, "This pool already has a health monitor");
    }
    require_support(cloud, &monitor, "type")?;
    Ok(monitor)
}
