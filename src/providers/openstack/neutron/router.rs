//! `openstack_router`: a router and its external gateway. Interfaces and routes are types of their own.

use super::route::{self, ROUTES};
use super::{external_network, fixed_ips, reference};
use crate::providers::canonical::is_configured;
use crate::providers::locked;
use crate::providers::openstack::attributes::{admin_state_up, description, exclusive, name, tags};
use crate::providers::openstack::mapping::without_nulls;
use crate::providers::openstack::prelude::*;
use crate::providers::openstack::shared_list::{EXCLUSIVE, left_alone};

pub const NETWORK: &str = "external_network_id";
const SNAT: &str = "enable_snat";
const ADDRESSES: &str = "external_fixed_ip";
/// An attribute, and a private note that has them whether or not the router is exclusive.
const STRAYS: &str = "stray_routes";

pub struct Router;

#[async_trait]
impl Resource for Router {
    fn schema(&self) -> Schema {
        let attributes = vec![
            name(),
            description(),
            tags(),
            admin_state_up(),
            reference(NETWORK, "The external network that is its gateway.")
                .means(Meaning::ExternalNetwork)
                .mistaken_for(&["external_gateway"]),
            Attribute::bool(
                SNAT,
                "Whether it translates outgoing traffic. Most clouds let only operators set it.",
            )
            .optional_computed(),
            fixed_ips::attribute(
                ADDRESSES,
                "Its addresses on the external network. Most clouds let only operators set them.",
            ),
            Attribute::bool("distributed", "For operators: whether it runs on every compute host.")
                .optional_computed()
                .replaces(),
            Attribute::string_set("availability_zone_hints", "The zones in which to run it.")
                .optional_computed()
                .replaces(),
            exclusive(
                "Remove the tags that others add, and the routes that are no `openstack_router_route` of this stack.",
            ),
            Attribute::string_set(STRAYS, "The routes that `exclusive` is about to remove.").computed(),
        ];
        let schema =
            Schema::new("openstack_router", "A router between subnets and to the outside.", attributes)
                .component(Component::Router);
        schema.refined_by(refine).adjusted_by(adjust)
    }

    fn collection(&self, _: &Attributes) -> Collection {
        Collection { quota: Some(Quota::ROUTERS), ..super::routers() }
    }

    fn mapping(&self) -> Mapping {
        Mapping { renamed: &[], local: &[NETWORK, SNAT, ADDRESSES, STRAYS] }
    }

    fn encode(&self, prior: Option<&Object>, planned: &Attributes, body: &mut Attributes) {
        let is_new = |name: &str| planned.at(name) != prior.map_or(&Json::Null, |prior| prior.at(name));
        let mut gateway = Attributes::new();
        if let Some(network) = planned.text(NETWORK) {
            gateway.insert("network_id".into(), network.into());
            // Merely naming these takes an operator's rights. But unnamed, translation is switched on.
            if planned.at(SNAT) == false || (planned.flag(SNAT) && (is_new(SNAT) || is_new(NETWORK))) {
                gateway.insert(SNAT.into(), planned.at(SNAT).clone());
            }
            if !planned.items(ADDRESSES).is_empty() && is_new(ADDRESSES) {
                gateway.insert("external_fixed_ips".into(), without_nulls(planned.at(ADDRESSES)));
            }
        }
        if is_new(NETWORK) || (!gateway.is_empty() && (is_new(SNAT) || is_new(ADDRESSES))) {
            body.insert("external_gateway_info".into(), gateway.into());
        }
    }

    async fn decode(&self, cx: Context<'_>, found: Found<'_>, observed: &mut Observed) -> Result<()> {
        let Found { document: router, known } = found;
        let gateway = &router["external_gateway_info"];
        let known_addresses =
            if gateway["network_id"] == *known.at(NETWORK) { known.at(ADDRESSES) } else { &Json::Null };
        let (addresses, _) = fixed_ips::divide(gateway.items("external_fixed_ips"), known_addresses);
        let is_unmanaged = |one: &Json| !locked(cx.managed).contains(&route::id_of(router.id(), one));
        let strays: Vec<_> = route::routes_of(router).filter(is_unmanaged).collect();
        let mut described: Vec<_> = strays.iter().map(ROUTES.describe).collect();
        if !known.flag(EXCLUSIVE) {
            observed.notes.extend(left_alone(ROUTES.plural, std::mem::take(&mut described)));
        }
        observed.object.private.insert(STRAYS.into(), strays.into());
        observed.object.set_all(json!({
            NETWORK: gateway["network_id"], SNAT: gateway[SNAT], ADDRESSES: addresses, STRAYS: described,
        }));
        Ok(())
    }

    async fn update(&self, cx: Context<'_>, update: Update<'_>) -> Result<Object> {
        let Update { prior, planned, .. } = update;
        if planned.flag(EXCLUSIVE) {
            // Only a refresh can tell which routes are this stack's. One may have been imported since.
            let is_unmanaged = |one: &&Json| !locked(cx.managed).contains(&route::id_of(prior.id(), *one));
            let strays: Vec<_> = prior.private.items(STRAYS).iter().filter(is_unmanaged).cloned().collect();
            route::exchange(&cx, prior.id(), &strays, &[]).await?;
        }
        let mut router = lifecycle::update(cx, update).await?;
        router.set(STRAYS, json!([]));
        router.private.remove(STRAYS);
        Ok(router)
    }

    async fn check(&self, cx: Context<'_>, peer: &Peer<'_>, _: &[Peer<'_>]) -> Result<Vec<Problem>> {
        let Some(id) = peer.newly(NETWORK).and_then(Value::as_str) else { return Ok(Vec::new()) };
        Ok(match external_network(&cx, Some(id), NETWORK).await? {
            Ok(network) if network.id() == id => Vec::new(),
            Ok(_) => vec![
                Problem::new(NETWORK, format!("`{id}` is the network's name, and not its id"))
                    .hint("Look the id up with a `data \"openstack_network\"` block."),
            ],
            Err(problem) => vec![problem],
        })
    }
}

fn refine(fields: &mut Fields) -> Vec<Problem> {
    let dependent =
        [SNAT, ADDRESSES].into_iter().filter(|name| is_configured(fields, name) && fields[NETWORK].is_null());
    dependent.map(|name| Problem::new(name, format!("`{name}` needs `{NETWORK}`"))).collect()
}

fn adjust(draft: &mut Draft<'_>) {
    fixed_ips::adjust(draft, ADDRESSES);
    if draft.changes(NETWORK) {
        draft.recompute(SNAT);
        draft.recompute(ADDRESSES);
    }
    draft.planned.insert(STRAYS.into(), Value::set(Type::String, []));
}
