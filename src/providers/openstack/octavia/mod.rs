//! Octavia: load balancers, and the listeners, pools, members and monitors in them.

mod balancer;
mod batch;
mod compatibility;
mod listener;
mod locking;
mod member;
mod monitor;
mod pool;
mod service;

use std::time::Duration;

use serde_json::Value as Json;

use super::api::{Batching, Collection, Marking, Phases, Service, escape};
use super::resource::Resource;
use crate::lang::Value;
use crate::providers::canonical::whole_number;
use crate::providers::{Attribute, Claim, ReadJson, Schema, identity};

pub use compatibility::check;

pub const RESOURCES: &[&dyn Resource] =
    &[&balancer::Balancer, &listener::Listener, &pool::Pool, &member::Member, &monitor::Monitor];

/// Not `operating_status`, which stays in ERROR until something answers behind the balancer.
const STATUS: &str = "provisioning_status";

fn collection(path: &'static str, one: &'static str, noun: &'static str) -> Collection {
    Collection {
        marking: Marking::Tags("tags"),
        batching: Batching::Stack,
        phases: Some(Phases { field: STATUS, ready: &["ACTIVE"], failed: &["ERROR"] }),
        ..Collection::new(Service::LoadBalancer, path, one, noun)
    }
}

pub fn balancers() -> Collection {
    collection("lbaas/loadbalancers", "loadbalancer", "load balancer")
}

fn listeners() -> Collection {
    collection("lbaas/listeners", "listener", "listener")
}

pub fn pools() -> Collection {
    collection("lbaas/pools", "pool", "pool")
}

fn monitors() -> Collection {
    collection("lbaas/healthmonitors", "healthmonitor", "health monitor")
}

pub fn members(pool: &str) -> Collection {
    let path = format!("lbaas/pools/{}/members", escape(pool));
    Collection { path, batching: Batching::All, ..collection("members", "member", "member") }
}

/// A document names its parent in a list, as in `"pools": [{"id": …}]`.
fn parent<'a>(document: &'a Json, list: &str) -> &'a str {
    document.items(list).first().map_or("", ReadJson::id)
}

/// The time limit includes the wait for the lock, behind every other part of a large balancer.
fn schema(kind: &'static str, docs: &'static str, attributes: Vec<Attribute>) -> Schema {
    Schema { timeout: Duration::from_secs(3600), ..Schema::new(kind, docs, attributes) }
}

fn port(name: &'static str, docs: &'static str) -> Attribute {
    Attribute::number(name, docs).canonical(|port| whole_number(port, 1, 65535))
}

/// A claim on what these values name together. None while one of them has no identity.
fn claim(what: &'static str, path: &str, values: &[&Value]) -> Option<Claim> {
    let name = |value: &&Value| match value.as_i64() {
        Some(number) => Some(number.to_string()),
        None => identity(value).map(String::from),
    };
    let names: Vec<_> = values.iter().map(name).collect::<Option<_>>()?;
    Some(Claim { key: format!("octavia {what} {}", names.join(" ")), path: path.into(), what })
}

/// A pool claims this by its `listener_id`, and a listener by its `default_pool_id`.
fn claim_default_pool(path: &str, listener: &Value) -> Option<Claim> {
    claim("the default pool of this listener", path, &[listener])
}
