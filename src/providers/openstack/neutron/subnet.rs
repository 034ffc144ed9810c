//! `openstack_subnet`: a subnet, with checks of its gateway and allocation pools.

use std::net::IpAddr;

use ipnet::IpNet;

use super::route::ROUTES;
use super::{canonicalized, reference};
use crate::providers::canonical::{
    at_least_one_of, at_most_one_of, each, ip_address, is_configured, parse_prefix, prefix, whole_number,
};
use crate::providers::openstack::attributes::{description, exclusive, name, tags};
use crate::providers::openstack::prelude::*;
use crate::providers::openstack::shared_list::SharedList;

const GATEWAY: &str = "gateway_ip";
pub const POOLS: &str = "allocation_pool";
const NAMESERVERS: &str = "dns_nameservers";
const HOST_ROUTES: SharedList = SharedList { attribute: "host_routes", field: "host_routes", ..ROUTES };
const IPV6_MODES: &[&str] = &["slaac", "dhcpv6-stateful", "dhcpv6-stateless"];

pub struct Subnet;

#[async_trait]
impl Resource for Subnet {
    fn schema(&self) -> Schema {
        let address = |name, docs| Attribute::string(name, docs).canonical(ip_address);
        let pool = Block::new(vec![
            address("start", "The first address.").required(),
            address("end", "The last address.").required(),
        ]);
        let fixed = |attribute: Attribute| attribute.optional_computed().replaces();
        let attributes = vec![
            name(),
            description(),
            tags(),
            reference("network_id", "The network.").refers_to(Component::Network).required().replaces(),
            fixed(Attribute::string("cidr", "Its addresses, as in `192.0.2.0/24`.").means(Meaning::Cidr)).canonical(prefix),
            fixed(Attribute::number("ip_version", "4 or 6. It follows `cidr`.")).canonical(|version| {
                require(matches!(version.as_i64(), Some(4 | 6)), version, "It is 4 or 6.")
            }),
            fixed(reference("subnetpool_id", "A subnet pool to take the addresses from.")),
            Attribute::number("prefix_length", "How much to take from the subnet pool, in place of `cidr`.")
                .replaces()
                .canonical(|length| whole_number(length, 1, 128)),
            address(GATEWAY, "The default route of its ports. Defaults to the first address.")
                .optional_computed(),
            Attribute::bool("no_gateway", "Give its ports no default route.").default(false),
            Attribute::block(
                POOLS,
                Nesting::Set,
                pool,
                "What ports get addresses from. Defaults to all but the gateway; with `[]`, each port states its address.",
            )
            .optional_computed()
            .mistaken_for(&["allocation_pools"]),
            Attribute::bool("enable_dhcp", "Whether DHCP serves it.").default(true),
            Attribute::string_list(
                NAMESERVERS,
                "DNS servers, best first. Left out, they are the cloud's to set.",
            )
            .canonical(nameservers),
            Attribute::block(
                HOST_ROUTES.attribute,
                Nesting::Set,
                Block::new(super::route::attributes().into()),
                "Routes that DHCP hands out.",
            ),
            exclusive("Remove the host routes and tags that others add."),
            fixed(Attribute::string("ipv6_address_mode", "How ports get IPv6 addresses.")).one_of(IPV6_MODES),
            fixed(Attribute::string("ipv6_ra_mode", "What the router advertises.")).one_of(IPV6_MODES),
        ];
        Schema::new("openstack_subnet", "A range of addresses on a network.", attributes)
            .component(Component::Subnet)
            .refined_by(refine)
            .adjusted_by(adjust)
            .claiming(|subnet| {
                let parts = [subnet.field("network_id"), subnet.field("cidr")];
                Vec::from_iter(Claim::on("subnet", &parts, "cidr", "one prefix of a network"))
            })
            .part_of(&["network_id"])
    }

    fn collection(&self, _: &Attributes) -> Collection {
        Collection { quota: Some(Quota::SUBNETS), ..super::subnets() }
    }

    fn mapping(&self) -> Mapping {
        Mapping {
            renamed: &[(POOLS, "allocation_pools"), ("prefix_length", "prefixlen")],
            local: &["no_gateway", HOST_ROUTES.attribute],
        }
    }

    fn encode(&self, prior: Option<&Object>, planned: &Attributes, body: &mut Attributes) {
        if planned.flag("no_gateway") && prior.is_none_or(|prior| !prior.flag("no_gateway")) {
            body.insert(GATEWAY.into(), Json::Null);
        }
        if prior.is_none() {
            HOST_ROUTES.write(&Json::Null, &Object::default(), planned, body);
        } else if prior.is_some_and(|prior| prior.at(NAMESERVERS).is_null())
            && planned.at(NAMESERVERS).is_array()
        {
            // Even `[]` is a change, since what the cloud had set was not read.
            body.insert(NAMESERVERS.into(), planned.at(NAMESERVERS).clone());
        }
    }

    async fn decode(&self, _: Context<'_>, found: Found<'_>, observed: &mut Observed) -> Result<()> {
        let Found { document: subnet, known } = found;
        HOST_ROUTES.read(subnet, known, observed);
        let address = |text: &Json| canonicalized(text, ip_address);
        let pool = |pool: &Json| json!({"start": address(&pool["start"]), "end": address(&pool["end"])});
        let nameservers = known
            .at(NAMESERVERS)
            .is_array()
            .then(|| Json::from_iter(subnet.items(NAMESERVERS).iter().map(address)));
        observed.object.set_all(json!({
            GATEWAY: address(&subnet[GATEWAY]), "no_gateway": subnet[GATEWAY].is_null(),
            POOLS: Json::from_iter(subnet.items("allocation_pools").iter().map(pool)), NAMESERVERS: nameservers,
        }));
        Ok(())
    }

    async fn create(&self, cx: Context<'_>, planned: &Attributes, operation: &Operation) -> Result<Object> {
        let made = lifecycle::create(cx, planned, operation).await?;
        if planned.at(POOLS) != &json!([]) || made.items(POOLS).is_empty() {
            return Ok(made);
        }
        // In a create, Neutron takes an empty list of pools for one that is left out.
        let mut wanted = made.attributes.clone();
        wanted.insert(POOLS.into(), json!([]));
        self.update(cx, Update { prior: &made, planned: &wanted, operation }).await
    }

    async fn update(&self, cx: Context<'_>, update: Update<'_>) -> Result<Object> {
        let Update { prior, planned, .. } = update;
        lifecycle::modify(cx, update, |subnet, body| HOST_ROUTES.write(subnet, prior, planned, body)).await
    }
}

fn nameservers(list: &Value) -> Checked {
    let list = each(list, ip_address)?;
    let repeated =
        list.children().enumerate().find(|(at, one)| list.children().take(*at).any(|other| other == *one));
    match repeated.and_then(|(_, one)| one.as_str()) {
        Some(address) => Err(format!("It has {address} twice.")),
        None => Ok(list.clone()),
    }
}

fn refine(fields: &mut Fields) -> Vec<Problem> {
    let mut problems = Vec::from_iter(at_least_one_of(fields, &["cidr", "subnetpool_id"]));
    problems.extend(at_most_one_of(fields, &["cidr", "prefix_length"]));
    if fields["no_gateway"].as_bool() == Some(true) && is_configured(fields, GATEWAY) {
        problems.push(Problem::new(GATEWAY, "`no_gateway` and `gateway_ip` exclude each other"));
    }
    let version = match fields["cidr"].as_str().and_then(parse_prefix) {
        Some(cidr) => Value::from(if cidr.addr().is_ipv4() { 4 } else { 6 }),
        None if fields["cidr"].is_unknown() => Value::unknown(Type::Number),
        None if fields["ip_version"].is_null() => Value::from(4),
        None => return problems,
    };
    match (fields["ip_version"].as_i64(), version.as_i64()) {
        (Some(stated), Some(actual)) if stated != actual => {
            problems.push(Problem::new("ip_version", format!("`cidr` is an IPv{actual} prefix")));
        }
        _ if fields["ip_version"].is_null() => drop(fields.insert("ip_version".into(), version)),
        _ => {}
    }
    problems
}

fn adjust(draft: &mut Draft<'_>) {
    // A replacement is planned again, without the old gateway and pools.
    if !draft.replace.is_empty() {
        return;
    }
    let cidr = draft.planned["cidr"].as_str().and_then(parse_prefix);
    if draft.config.field(GATEWAY).is_null() {
        let gateway = match draft.planned["no_gateway"].as_bool() {
            Some(true) => Some(Value::null(Type::String)),
            Some(false) if draft.planned[GATEWAY].is_null() => cidr
                .and_then(|cidr| cidr.hosts().find(|host| is_host(cidr, *host)))
                .map(|host| host.to_string().into()),
            Some(false) => None,
            None => Some(Value::unknown(Type::String)),
        };
        draft.planned.extend(gateway.map(|gateway| (GATEWAY.into(), gateway)));
    }
    if let Some(cidr) =
        cidr.filter(|_| draft.prior.is_none() || draft.changes(GATEWAY) || draft.changes(POOLS))
    {
        draft.problems.extend(check_layout(draft, cidr));
    }
}

fn check_layout(draft: &Draft<'_>, cidr: IpNet) -> Vec<Problem> {
    let address = |value: &Value| value.as_str()?.parse::<IpAddr>().ok();
    let gateway = address(&draft.planned[GATEWAY]);
    // For IPv6, Neutron's own choice is the prefix's zero address.
    let is_outside =
        |gateway: &IpAddr| !(is_host(cidr, *gateway) || (gateway.is_ipv6() && cidr.contains(gateway)));
    let mut problems =
        Vec::from_iter(gateway.filter(is_outside).map(|gateway| outside(GATEWAY, gateway, cidr)));
    let mut earlier: Vec<(IpAddr, IpAddr)> = Vec::new();
    for (position, pool) in draft.planned[POOLS].children().enumerate() {
        let Some((start, end)) = address(pool.field("start")).zip(address(pool.field("end"))) else {
            continue;
        };
        let path = Path::from(POOLS).index(position);
        let stray = [("start", start), ("end", end)].into_iter().find(|(_, bound)| !is_host(cidr, *bound));
        if let Some((name, bound)) = stray {
            problems.push(outside(path.key(name), bound, cidr));
        } else if start > end {
            problems.push(Problem::new(path, "this pool ends before it starts"));
        } else if let Some((first, last)) =
            earlier.iter().find(|(first, last)| *first <= end && start <= *last)
        {
            problems.push(Problem::new(path, format!("this pool overlaps the one from {first} to {last}")));
        } else if let Some(gateway) = gateway.filter(|gateway| (start..=end).contains(gateway)) {
            let problem =
                Problem::new(GATEWAY, format!("the gateway {gateway} is in the pool from {start} to {end}"));
            problems.push(problem.hint("Give `allocation_pool` blocks that leave it out."));
        }
        earlier.push((start, end));
    }
    problems
}

/// Whether a port may have this address.
pub fn is_host(cidr: IpNet, address: IpAddr) -> bool {
    let is_reserved = address == cidr.network() || (address.is_ipv4() && address == cidr.broadcast());
    cidr.contains(&address) && (!is_reserved || cidr.max_prefix_len() - cidr.prefix_len() < 2)
}

pub fn outside(path: impl Into<Path>, address: IpAddr, cidr: IpNet) -> Problem {
    let headline = match cidr.contains(&address) {
        true => format!("{address} is reserved in the subnet {cidr}"),
        false => format!("{address} is outside the subnet {cidr}"),
    };
    Problem::new(path, headline)
}
