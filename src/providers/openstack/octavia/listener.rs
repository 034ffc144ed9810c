//! `openstack_lb_listener`: a port on which a load balancer listens.

use super::{claim, claim_default_pool, listeners, locking, parent, port};
use crate::providers::canonical::{each, is_configured, prefix, whole_number};
use crate::providers::openstack::attributes::{admin_state_up, description, name, tags};
use crate::providers::openstack::prelude::*;

pub const KIND: &str = "openstack_lb_listener";
const PROTOCOLS: &[&str] = &["TCP", "UDP", "SCTP", "HTTP", "HTTPS", "TERMINATED_HTTPS", "PROMETHEUS"];
const CERTIFICATE: &str = "default_tls_container_ref";

pub struct Listener;

#[async_trait]
impl Resource for Listener {
    fn schema(&self) -> Schema {
        let timeout = |name, docs| {
            Attribute::number(name, docs)
                .optional_computed()
                .canonical(|time| whole_number(time, 0, i32::MAX.into()))
        };
        let attributes = vec![
            name(),
            description(),
            tags(),
            admin_state_up(),
            Attribute::string("loadbalancer_id", "Its load balancer.")
                .refers_to(Component::LoadBalancer)
                .required()
                .replaces()
                .mistaken_for(&["load_balancer_id"]),
            Attribute::string("protocol", "What clients speak. `HTTPS` passes TLS through.")
                .means(Meaning::Protocol)
                .required()
                .one_of(PROTOCOLS)
                .replaces(),
            port("protocol_port", "The port that it listens on.")
                .means(Meaning::FirstPort)
                .required()
                .replaces()
                .mistaken_for(&["port"]),
            Attribute::string(
                "default_pool_id",
                "The pool that it sends to. Leave it out if a pool has this listener as its `listener_id`.",
            ),
            Attribute::string_set("allowed_cidrs", "The prefixes that may connect. Empty, everyone may.")
                .means(Meaning::Source)
                .default_empty()
                .canonical(|prefixes| each(prefixes, prefix)),
            Attribute::number(
                "connection_limit",
                "The most connections at a time, or -1 for the provider's limit.",
            )
            .default(-1)
            .canonical(|limit| whole_number(limit, -1, i32::MAX.into())),
            timeout(
                "timeout_client_data",
                "How long a client may be idle, in milliseconds. Normally 50,000.",
            ),
            timeout(
                "timeout_member_data",
                "How long a member may be idle, in milliseconds. Normally 50,000.",
            ),
            timeout("timeout_member_connect", "How long connecting to a member may take, in milliseconds."),
            timeout("timeout_tcp_inspect", "How long to wait for content to inspect, in milliseconds."),
            Attribute::string_map(
                "insert_headers",
                "Headers to add to HTTP requests, as in `{ X-Forwarded-For = true }`.",
            )
            .default_empty(),
            Attribute::string(CERTIFICATE, "For `TERMINATED_HTTPS`: the Barbican URL of its certificate."),
            Attribute::string_set(
                "sni_container_refs",
                "For `TERMINATED_HTTPS`: those of further certificates.",
            )
            .default_empty(),
        ];
        super::schema(KIND, "A port on which a load balancer listens.", attributes)
            .component(Component::Listener)
            .claiming(claims)
            .part_of(&["loadbalancer_id"])
            .refined_by(refine)
    }

    fn collection(&self, _: &Attributes) -> Collection {
        Collection { quota: Some(Quota::LISTENERS), ..listeners() }
    }

    async fn decode(&self, _: Context<'_>, found: Found<'_>, observed: &mut Observed) -> Result<()> {
        let Found { document, known } = found;
        let listener = &mut observed.object.attributes;
        listener.insert("loadbalancer_id".into(), parent(document, "loadbalancers").into());
        // Unless it is stated here, the field belongs to the pool that names this listener.
        if known.text("default_pool_id").is_none() {
            listener.insert("default_pool_id".into(), Json::Null);
        }
        Ok(())
    }

    async fn create(&self, cx: Context<'_>, planned: &Attributes, operation: &Operation) -> Result<Object> {
        locking::create(cx, planned, operation).await
    }

    async fn update(&self, cx: Context<'_>, update: Update<'_>) -> Result<Object> {
        locking::update(cx, update).await
    }

    async fn delete(&self, cx: Context<'_>, prior: &Object, operation: &Operation) -> Result<()> {
        locking::delete(cx, prior, operation).await
    }
}

fn refine(fields: &mut Fields) -> Vec<Problem> {
    let Some(protocol) = fields.get("protocol").and_then(Value::as_str) else { return Vec::new() };
    let has_any = |name: &str| fields.get(name).is_some_and(|value| value.children().next().is_some());
    let terminates = protocol == "TERMINATED_HTTPS";
    let misplaced = [
        (
            "insert_headers",
            has_any("insert_headers") && !terminates && protocol != "HTTP",
            "HTTP or TERMINATED_HTTPS",
        ),
        (CERTIFICATE, is_configured(fields, CERTIFICATE) && !terminates, "TERMINATED_HTTPS"),
        ("sni_container_refs", has_any("sni_container_refs") && !terminates, "TERMINATED_HTTPS"),
    ];
    let misplaced = misplaced.into_iter().filter(|(_, wrong, _)| *wrong);
    let mut problems: Vec<_> = misplaced
        .map(|(name, _, needed)| Problem::new(name, format!("`{name}` needs the protocol {needed}")))
        .collect();
    if terminates && fields.get(CERTIFICATE).is_none_or(Value::is_null) && !has_any("sni_container_refs") {
        problems.push(Problem::new("protocol", format!("TERMINATED_HTTPS needs `{CERTIFICATE}`")));
    }
    problems
}

fn claims(listener: &Value) -> Vec<Claim> {
    let transport = listener.field("protocol").as_str().map(|protocol| match protocol {
        "UDP" | "SCTP" => Value::from(protocol),
        _ => Value::from("TCP"),
    });
    let port = transport.and_then(|transport| {
        let values = [listener.field("loadbalancer_id"), &transport, listener.field("protocol_port")];
        claim("this port of the load balancer", "protocol_port", &values)
    });
    let pool = claim_default_pool("default_pool_id", listener.field("id"));
    port.into_iter().chain(pool.filter(|_| !listener.field("default_pool_id").is_null())).collect()
}
