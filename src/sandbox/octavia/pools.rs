//! Octavia's pools, and which protocols of a pool and its listener go together.

use super::balancers::{BALANCERS, require_support};
use super::listeners::LISTENERS;
use super::members::{self, MEMBERS};
use super::monitors::{self, MONITORS};
use super::{BALANCER, DESCRIPTION, Resource, invalid, provisioning, references};
use crate::sandbox::prelude::*;

const PROTOCOLS: &[&str] = &["TCP", "HTTP", "HTTPS", "PROXY", "PROXYV2", "UDP", "SCTP"];
const ALGORITHMS: &[&str] = &["ROUND_ROBIN", "LEAST_CONNECTIONS", "SOURCE_IP", "SOURCE_IP_PORT"];
const PERSISTENCE: &[Field] = &[
    required("type", Type::Choice(&["SOURCE_IP", "HTTP_COOKIE", "APP_COOKIE"])),
    nullable("cookie_name", TEXT),
    nullable("persistence_timeout", COUNT),
    nullable("persistence_granularity", Type::Ip),
];

pub const POOLS: Resource = Resource {
    kind: Kind::Pool,
    name: "pool",
    title: "Pool",
    fields: &[
        DESCRIPTION,
        nullable("loadbalancer_id", Type::Uuid).fixed(),
        nullable("listener_id", Type::Uuid).fixed(),
        required("protocol", Type::Choice(PROTOCOLS)).fixed(),
        required("lb_algorithm", Type::Choice(ALGORITHMS)),
        nullable("session_persistence", Type::Object(PERSISTENCE)),
        nullable("tls_enabled", Type::Flag),
        field("members", Type::List(&Type::Any)).fixed(),
        field("healthmonitor", Type::Any).fixed(),
    ],
    defaults: || {
        json!({
            "description": "", "session_persistence": null, "tls_enabled": false, "tls_container_ref": null,
            "ca_tls_container_ref": null, "crl_container_ref": null, "tls_ciphers": null, "tls_versions": null,
            "alpn_protocols": null,
        })
    },
    check,
    relations: |cloud, pool| {
        let mut relations = json!({
            "loadbalancers": [{"id": pool[BALANCER]}],
            "listeners": references(&cloud.referring(Kind::Listener, "default_pool_id", pool.id())),
            "members": references(&members::of(cloud, pool)),
        });
        if let Some(monitor) = monitors::of(cloud, pool) {
            relations.set("healthmonitor_id", monitor.id());
        }
        relations
    },
};

pub fn create(cloud: &mut Cloud, caller: &Caller, given: &Value) -> Result<Object> {
    let listener = given.non_empty("listener_id").map(|id| LISTENERS.find(cloud, caller, id)).transpose()?;
    let balancer =
        listener.as_ref().map(|listener| listener.text(BALANCER)).or(given.non_empty("loadbalancer_id"));
    let balancer =
        balancer.ok_or_else(|| invalid("Must provide at least one of: loadbalancer_id, listener_id"))?;
    let balancer = BALANCERS.find(cloud, caller, balancer)?;
    if let Some(listener) = &listener {
        check_pairing(listener, given)?;
        if listener.has_text("default_pool_id") {
            refuse!(409, "This listener already has a default pool");
        }
    }
    provisioning::lock(cloud, &balancer)?;
    let pool = insert(cloud, &balancer, given)?;
    cloud.patch(Kind::Listener, given.text("listener_id"), &json!({"default_pool_id": pool.id()}));
    Ok(pool)
}

/// Stores a pool with the members and the monitor that are defined inside it.
pub fn insert(cloud: &mut Cloud, balancer: &Value, given: &Value) -> Result<Object> {
    let pool = given.without(&["loadbalancer_id", "listener_id", "members", "healthmonitor"]);
    let pool = POOLS.insert(cloud, balancer, &pool)?;
    for member in given.items("members") {
        members::insert(cloud, balancer, &pool, &MEMBERS.parse(member, Mode::Create)?)?;
    }
    if !given["healthmonitor"].is_null() {
        let monitor = given["healthmonitor"].clone().with(&json!({"pool_id": pool.id()}));
        MONITORS.insert(cloud, balancer, &MONITORS.parse(&monitor, Mode::Create)?)?;
    }
    Ok(pool)
}

pub fn check_pairing(listener: &Value, pool: &Value) -> Result<()> {
    match (listener.text("protocol"), pool.text("protocol")) {
        ("TCP" | "HTTP" | "HTTPS", "PROXY" | "PROXYV2") | ("TCP", "HTTP" | "HTTPS") | ("HTTPS", "TCP") => {
            Ok(())
        }
        (of_listener, of_pool) if of_listener == of_pool => Ok(()),
        (of_listener, of_pool) => Err(invalid(format!(
            "The pool protocol '{of_pool}' is invalid while the listener protocol is '{of_listener}'."
        ))),
    }
}

fn check(cloud: &Cloud, mut pool: Value) -> Result<Value> {
    require_support(cloud, &pool, "lb_algorithm")?;
    require_support(cloud, &pool, "protocol")?;
    let persistence = &pool["session_persistence"];
    if (persistence["type"] == "APP_COOKIE") != persistence.has_text("cookie_name") {
        return Err(invalid(
            "Field \"cookie_name\" goes with, and only with, the \"APP_COOKIE\" session persistence type.",
        ));
    }
    if persistence.is_object() {
        let blank =
            json!({"cookie_name": null, "persistence_timeout": null, "persistence_granularity": null});
        pool.set("session_persistence", blank.with(persistence));
    }
    Ok(pool)
}
