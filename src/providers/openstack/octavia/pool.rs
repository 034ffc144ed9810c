//! `openstack_lb_pool`: a group of members behind a listener.

use super::locking::{self, BalancerLock};
use super::{claim_default_pool, listeners, parent, pools};
use crate::providers::canonical::{at_least_one_of, is_configured};
use crate::providers::json::entries;
use crate::providers::openstack::attributes::{admin_state_up, description, name, tags};
use crate::providers::openstack::parts;
use crate::providers::openstack::prelude::*;

pub const KIND: &str = "openstack_lb_pool";
const LISTENER: &str = "listener_id";

pub struct Pool;

#[async_trait]
impl Resource for Pool {
    fn schema(&self) -> Schema {
        let persistence = Block::new(vec![
            Attribute::string("type", "What tells clients apart.").required().one_of(&[
                "SOURCE_IP",
                "HTTP_COOKIE",
                "APP_COOKIE",
            ]),
            Attribute::string("cookie_name", "For `APP_COOKIE`: the application's cookie."),
        ]);
        let attributes = vec![
            name(),
            description(),
            tags(),
            admin_state_up(),
            Attribute::string(
                LISTENER,
                "The listener whose default pool it is. This or `loadbalancer_id` is needed.",
            )
            .refers_to(Component::Listener)
            .replaces(),
            Attribute::string(
                "loadbalancer_id",
                "Its load balancer, for a pool that listeners name in `default_pool_id`.",
            )
            .refers_to(Component::LoadBalancer)
            .optional_computed()
            .replaces()
            .mistaken_for(&["load_balancer_id"]),
            Attribute::string("protocol", "What it speaks to its members.")
                .required()
                .one_of(&["TCP", "UDP", "SCTP", "HTTP", "HTTPS", "PROXY", "PROXYV2"])
                .replaces(),
            Attribute::string("lb_method", "How a member is chosen. `SOURCE_IP_PORT` is the one for OVN.")
                .required()
                .one_of(&["ROUND_ROBIN", "LEAST_CONNECTIONS", "SOURCE_IP", "SOURCE_IP_PORT"])
                .mistaken_for(&["lb_algorithm", "algorithm"]),
            Attribute::block(
                "persistence",
                Nesting::Single,
                persistence.refined_by(refine_persistence),
                "Keeps a client with one member.",
            )
            .mistaken_for(&["session_persistence"]),
        ];
        Schema {
            adjust: Some(adjust),
            claims: Some(|pool| Vec::from_iter(claim_default_pool(LISTENER, pool.field(LISTENER)))),
            deletion: Deletion {
                cascades: Some(parts::cascades),
                part_of: &["loadbalancer_id"],
                ..Default::default()
            },
            ..super::schema(
                KIND,
                "A group of members, among which a load balancer shares connections.",
                attributes,
            )
            .component(Component::BackendPool)
        }
        .refined_by(refine)
    }

    fn collection(&self, _: &Attributes) -> Collection {
        Collection {
            quota: Some(Quota::POOLS),
            parts: &[("members", "member"), ("healthmonitor_id", "health monitor")],
            ..pools()
        }
    }

    fn mapping(&self) -> Mapping {
        Mapping {
            renamed: &[("lb_method", "lb_algorithm"), ("persistence", "session_persistence")],
            local: &[],
        }
    }

    /// An update sets the listener on the listener.
    fn encode(&self, prior: Option<&Object>, _: &Attributes, body: &mut Attributes) {
        body.retain(|field, _| prior.is_none() || field != LISTENER);
    }

    async fn decode(&self, _: Context<'_>, found: Found<'_>, observed: &mut Observed) -> Result<()> {
        let Found { document, known } = found;
        let serves = |id: &&str| document.items("listeners").iter().any(|listener| listener.id() == *id);
        let pool = &mut observed.object.attributes;
        pool.insert("loadbalancer_id".into(), parent(document, "loadbalancers").into());
        pool.insert(LISTENER.into(), known.text(LISTENER).filter(serves).into());
        Ok(())
    }

    async fn create(&self, cx: Context<'_>, planned: &Attributes, operation: &Operation) -> Result<Object> {
        locking::create(cx, planned, operation).await
    }

    async fn update(&self, cx: Context<'_>, update: Update<'_>) -> Result<Object> {
        let Update { prior, planned, operation } = update;
        if let Some(listener) = planned.text(LISTENER).filter(|_| prior.text(LISTENER).is_none()) {
            let body = entries(json!({"default_pool_id": prior.id()}));
            BalancerLock::take(cx, planned, operation).await?.put(&listeners(), listener, body).await?;
        }
        locking::update(cx, update).await
    }

    async fn delete(&self, cx: Context<'_>, prior: &Object, operation: &Operation) -> Result<()> {
        locking::delete(cx, prior, operation).await
    }
}

fn refine(fields: &mut Fields) -> Vec<Problem> {
    let protocol =
        fields.get("protocol").and_then(Value::as_str).filter(|name| ["UDP", "SCTP"].contains(name));
    let persistence = fields.get("persistence").and_then(|block| block.field("type").as_str());
    let cookies = protocol.filter(|_| persistence.is_some_and(|kind| kind != "SOURCE_IP")).map(|protocol| {
        Problem::new(Path::from("persistence").key("type"), format!("a {protocol} pool sees no cookies"))
    });
    at_least_one_of(fields, &[LISTENER, "loadbalancer_id"]).into_iter().chain(cookies).collect()
}

fn refine_persistence(fields: &mut Fields) -> Vec<Problem> {
    match fields.get("type").and_then(Value::as_str) {
        Some("APP_COOKIE") if fields.get("cookie_name").is_none_or(Value::is_null) => {
            vec![Problem::new("type", "APP_COOKIE needs `cookie_name`")]
        }
        Some(other) if other != "APP_COOKIE" && is_configured(fields, "cookie_name") => {
            vec![Problem::new("cookie_name", "`cookie_name` needs the type APP_COOKIE")]
        }
        _ => Vec::new(),
    }
}

/// A pool that serves no listener, as after someone has unset that, can be given an existing one.
fn adjust(draft: &mut Draft<'_>) {
    let is_free = draft.prior.is_some_and(|prior| prior.field(LISTENER).is_null());
    if is_free && !draft.config.field(LISTENER).is_unknown() {
        draft.replace.retain(|path| *path != Path::from(LISTENER));
    }
}
