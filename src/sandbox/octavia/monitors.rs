//! Octavia's health monitors. A pool has at most one, of a type that fits its protocol.

use serde_json::{Value, json};

use super::balancers::require_support;
use super::pools::POOLS;
use super::{Part, invalid, provisioning};
use crate::sandbox::cloud::{Cloud, Kind, Object};
use crate::sandbox::fields::{COUNT, TEXT, Type, field};
use crate::sandbox::json::Json;
use crate::sandbox::reply::{Result, refuse};
use crate::sandbox::request::Caller;

const TYPES: &[&str] = &["HTTP", "HTTPS", "PING", "TCP", "TLS-HELLO", "UDP-CONNECT", "SCTP"];
const METHODS: &[&str] = &["GET", "HEAD", "POST", "PUT", "DELETE", "TRACE", "OPTIONS", "CONNECT", "PATCH"];
const RETRIES: Type = Type::Int(1, 10);
const HTTP_DEFAULTS: [(&str, &str); 3] =
    [("http_method", "GET"), ("url_path", "/"), ("expected_codes", "200")];

pub const MONITORS: Part = Part {
    kind: Kind::Monitor,
    name: "healthmonitor",
    title: "Health Monitor",
    fields: &[
        field("pool_id", Type::Uuid).required().fixed(),
        field("type", Type::Choice(TYPES)).required().fixed(),
        field("delay", COUNT).required(),
        field("timeout", COUNT).required(),
        field("max_retries", RETRIES).required(),
        field("max_retries_down", RETRIES).nullable(),
        field("http_method", Type::Choice(METHODS)).nullable(),
        field("url_path", TEXT).nullable(),
        field("expected_codes", TEXT).nullable(),
        field("http_version", Type::Any),
        field("domain_name", TEXT).nullable(),
    ],
    defaults: || json!({"max_retries_down": 3, "http_version": null, "domain_name": null}),
    check,
    relations: |_, monitor| json!({"pools": [{"id": monitor["_pool_id"]}]}),
};

pub fn create(cloud: &mut Cloud, caller: &Caller, given: &Value) -> Result<Object> {
    let pool = POOLS.find(cloud, caller, given.text("pool_id"))?;
    let balancer = provisioning::lock(cloud, &pool)?;
    MONITORS.insert(cloud, &balancer, given)
}

fn check(cloud: &Cloud, mut monitor: Value) -> Result<Value> {
    if let Some(pool) = monitor.unset("pool_id") {
        monitor.set("_pool_id", pool);
    }
    let pool = cloud.get(Kind::Pool, monitor.text("_pool_id")).unwrap_or_default();
    let kind = monitor.text("type").to_owned();
    match (["UDP", "SCTP"].contains(&pool.text("protocol")), kind.as_str()) {
        (false, "UDP-CONNECT" | "SCTP") => {
            return Err(invalid(&format!("The {kind} type is only supported for pools of type UDP/SCTP.")));
        }
        (true, "HTTPS" | "PING" | "TLS-HELLO") => {
            return Err(invalid(&format!(
                "A {} pool cannot have a {kind} health monitor.",
                pool.text("protocol")
            )));
        }
        _ => {}
    }
    let is_http = kind.starts_with("HTTP");
    for (key, default) in HTTP_DEFAULTS {
        match monitor.given(key) {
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
    if cloud.referring(Kind::Monitor, "_pool_id", pool.id()).iter().any(|other| other.id() != monitor.id()) {
        refuse!(409, "This pool already has a health monitor");
    }
    require_support(cloud, &monitor, "type", |provider, kind| {
        provider != "ovn" || ["TCP", "UDP-CONNECT"].contains(&kind)
    })?;
    Ok(monitor)
}
