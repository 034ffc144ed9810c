//! Octavia's listeners, with the checks of their protocol, port and allowed ranges.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::balancers::{BALANCERS, require_support};
use super::{BALANCER, DESCRIPTION, PORT, Part, invalid, pools, provisioning};
use crate::sandbox::cloud::{Cloud, Kind, Object};
use crate::sandbox::fields::{Mode, TEXT, Type, field, prefix};
use crate::sandbox::json::Json;
use crate::sandbox::reply::{ApiError, Result, refuse};
use crate::sandbox::request::Caller;

const PROTOCOLS: &[&str] = &["PROMETHEUS", "SCTP", "TCP", "UDP", "HTTP", "HTTPS", "TERMINATED_HTTPS"];
const TIMEOUT: Type = Type::Int(0, i32::MAX as i64);

pub const LISTENERS: Part = Part {
    kind: Kind::Listener,
    name: "listener",
    title: "Listener",
    fields: &[
        DESCRIPTION,
        field("loadbalancer_id", Type::Uuid).required().fixed(),
        field("protocol", Type::Choice(PROTOCOLS)).required().fixed(),
        field("protocol_port", PORT).required().fixed(),
        field("connection_limit", Type::Int(-1, i32::MAX as i64)).nullable(),
        field("default_pool_id", Type::Uuid).nullable(),
        field("default_pool", Type::Any).fixed(),
        field("insert_headers", Type::Map(&TEXT)).nullable(),
        field("timeout_client_data", TIMEOUT).nullable(),
        field("timeout_member_connect", TIMEOUT).nullable(),
        field("timeout_member_data", TIMEOUT).nullable(),
        field("timeout_tcp_inspect", TIMEOUT).nullable(),
        field("allowed_cidrs", Type::List(&Type::Cidr)).nullable(),
        field("default_tls_container_ref", TEXT).nullable(),
        field("sni_container_refs", Type::List(&TEXT)).nullable(),
        field("client_authentication", Type::Choice(&["NONE"])).nullable(),
    ],
    defaults: || {
        json!({
            "description": "", "connection_limit": -1, "default_pool_id": null, "insert_headers": {},
            "timeout_client_data": 50000, "timeout_member_connect": 5000, "timeout_member_data": 50000,
            "timeout_tcp_inspect": 0, "l7policies": [], "default_tls_container_ref": null, "sni_container_refs": [],
            "client_ca_tls_container_ref": null, "client_authentication": "NONE", "client_crl_container_ref": null,
            "tls_ciphers": null, "tls_versions": null, "alpn_protocols": null,
        })
    },
    check,
    relations: |_, listener| json!({"loadbalancers": [{"id": listener[BALANCER]}]}),
};

pub fn create(cloud: &mut Cloud, caller: &Caller, given: &Value) -> Result<Object> {
    let balancer = BALANCERS.find(cloud, caller, given.text("loadbalancer_id"))?;
    provisioning::lock(cloud, &balancer)?;
    let mut listener = given.clone();
    if let Some(pool) = listener.unset("default_pool").filter(|pool| !pool.is_null()) {
        let pool = pools::insert(cloud, &balancer, &pools::POOLS.parse(&pool, Mode::Create)?)?;
        listener.set("default_pool_id", pool.id());
    }
    LISTENERS.insert(cloud, &balancer, &listener)
}

/// What two listeners on one port must differ in.
fn transport(listener: &Value) -> &str {
    Some(listener.text("protocol")).filter(|protocol| ["UDP", "SCTP"].contains(protocol)).unwrap_or("TCP")
}

pub fn ovn_carries(provider: &str, protocol: &str) -> bool {
    provider != "ovn" || ["TCP", "UDP", "SCTP"].contains(&protocol)
}

fn check(cloud: &Cloud, mut listener: Value) -> Result<Value> {
    listener.unset("loadbalancer_id");
    let (protocol, port) = (listener.text("protocol"), &listener["protocol_port"]);
    if protocol == "TERMINATED_HTTPS" || listener.given("default_tls_container_ref").is_some() {
        return Err(ApiError::not_simulated("TLS termination"));
    }
    if let Some((header, _)) = listener["insert_headers"].entries().next().filter(|_| protocol != "HTTP") {
        refuse!(400, "{header} is not a valid option for a {protocol} protocol listener.");
    }
    let siblings = cloud.referring(Kind::Listener, BALANCER, listener.text(BALANCER));
    let mut others = siblings.iter().filter(|other| other.id() != listener.id());
    if let Some(twin) =
        others.find(|other| other["protocol_port"] == *port && transport(other) == transport(&listener))
    {
        refuse!(
            409,
            "Another Listener on this Load Balancer is already using protocol {} and protocol_port {port}",
            twin.text("protocol")
        );
    }
    if let Some(id) = listener.given("default_pool_id") {
        match cloud.get(Kind::Pool, id).filter(|pool| pool[BALANCER] == listener[BALANCER]) {
            Some(pool) => pools::check_pairing(&listener, &pool)?,
            None => refuse!(404, "Pool {id} not found."),
        }
    }
    require_support(cloud, &listener, "protocol", ovn_carries)?;
    let cidrs = allowed_cidrs(cloud, &listener)?;
    listener.set("allowed_cidrs", cidrs);
    Ok(listener)
}

/// Masked and sorted, or null if there are none.
fn allowed_cidrs(cloud: &Cloud, listener: &Value) -> Result<Option<Value>> {
    let balancer = cloud.get(Kind::Balancer, listener.text(BALANCER)).unwrap_or_default();
    let vip = balancer.text("vip_address");
    let cidrs: BTreeSet<_> =
        listener.texts("allowed_cidrs").filter_map(prefix).map(|net| net.trunc().to_string()).collect();
    if let Some(cidr) = cidrs.iter().find(|cidr| cidr.contains(':') != vip.contains(':')) {
        return Err(invalid(&format!("CIDR {cidr} IP version incompatible with VIP {vip} IP version.")));
    }
    Ok((!cidrs.is_empty()).then(|| cidrs.into_iter().collect()))
}
