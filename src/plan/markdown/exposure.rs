//! What a plan opens to the world.

use crate::graph::Mode;
use crate::lang::Value;
use crate::plan::{Change, Plan};

/// A change's value before the apply, or after it.
type Side = fn(&Change) -> Option<&Value>;
const SIDES: [Side; 2] = [|change| change.before.as_ref(), |change| change.after.as_ref()];

/// Each with a few words on what is opened, which hold nothing secret. By address.
pub fn openings(plan: &Plan) -> Vec<(&Change, String)> {
    let managed = |change: &&Change| change.address().mode == Mode::Managed && change.action.applies();
    let mut found = Vec::new();
    for change in plan.shown().into_iter().filter(managed) {
        let [mut before, mut after] = SIDES.map(|side| open(plan, change, side));
        if leads_elsewhere(change) {
            before.clear();
        }
        after.retain(|what| !before.contains(what));
        after.dedup();
        found.extend(after.into_iter().map(|what| (change, what)));
    }
    found
}

/// Whether what was open already now applies to another object that exists.
fn leads_elsewhere(change: &Change) -> bool {
    change.before.as_ref().zip(change.after.as_ref()).is_some_and(|(before, after)| {
        let has_moved = |name| !after.field(name).is_unknown() && before.field(name) != after.field(name);
        ["port_id", "security_group_id"].into_iter().any(has_moved)
    })
}

fn open(plan: &Plan, change: &Change, side: Side) -> Vec<String> {
    let Some(value) = side(change) else { return Vec::new() };
    let only = |is_open: bool, what: &str| Vec::from_iter(is_open.then(|| what.to_owned()));
    match &*change.address().kind {
        "openstack_security_group" => {
            let rules = value.field("rule");
            rules.children().filter_map(|one| rule(one, rules.marks.sensitive)).collect()
        }
        "openstack_security_group_rule" => rule(value, false).into_iter().collect(),
        "openstack_floating_ip" | "openstack_floating_ip_association" => {
            only(!value.field("port_id").is_null(), "a public address")
        }
        "openstack_port" => {
            only(value.field("port_security_enabled").as_bool() == Some(false), "no security groups")
        }
        "openstack_lb_listener" => {
            let (allowed, port) = (value.field("allowed_cidrs"), value.field("protocol_port"));
            let admits_all = !allowed.is_unknown()
                && (allowed.children().next().is_none() || allowed.children().any(is_anywhere));
            let port = port
                .as_i64()
                .filter(|_| !port.marks.sensitive)
                .map_or("a port".into(), |port| format!("port {port}"));
            only(admits_all && is_public(plan, side, value.field("loadbalancer_id")), &port)
        }
        _ => Vec::new(),
    }
}

fn is_anywhere(prefix: &Value) -> bool {
    prefix.as_str().map_or(prefix.is_null(), |prefix| prefix.ends_with("/0"))
}

/// What a rule admits, if that is from anywhere.
fn rule(rule: &Value, sensitive: bool) -> Option<String> {
    let remotes = ["remote_group_id", "remote_address_group_id", "self"];
    let is_open = rule.field("direction").as_str() == Some("ingress")
        && is_anywhere(rule.field("remote_ip_prefix"))
        && remotes.iter().all(|name| rule.field(name).is_null());
    if !is_open || sensitive || rule.holds_sensitive() {
        return is_open.then(|| "a sensitive rule".into());
    }
    let protocol = rule.field("protocol").as_str().unwrap_or("any protocol");
    let ports = match (rule.field("port_range_min").as_i64(), rule.field("port_range_max").as_i64()) {
        (Some(first), Some(last)) if first != last && !protocol.contains("icmp") => {
            format!(" {first} to {last}")
        }
        (Some(first), _) => format!(" {first}"),
        (None, _) if ["tcp", "udp"].contains(&protocol) => " on any port".into(),
        (None, _) => String::new(),
    };
    let family = if rule.field("ethertype").as_str() == Some("IPv6") { " over IPv6" } else { "" };
    Some(format!("{protocol}{ports}{family}"))
}

/// Whether a floating IP of this stack leads to the balancer.
fn is_public(plan: &Plan, side: Side, balancer: &Value) -> bool {
    let planned = |kind: &'static str| {
        let changes = plan.changes.iter().filter(move |change| change.address().kind.starts_with(kind));
        changes.filter_map(side)
    };
    let mut found = planned("openstack_load_balancer").filter(|one| one.field("id").same_as(balancer));
    found.any(|one| {
        planned("openstack_floating_ip").any(|ip| ip.field("port_id").same_as(one.field("vip_port_id")))
    })
}
