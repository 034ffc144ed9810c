//! Finds what a plan newly opens to the whole internet: firewall rules, listeners and public addresses.

use crate::graph::Mode;
use crate::lang::Value;
use crate::plan::{Change, Plan};
use crate::providers::{Component, Meaning, View};

/// A change's value before the apply, or after it.
type Side = fn(&Change) -> Option<&Value>;
const SIDES: [Side; 2] = [|change| change.before.as_ref(), |change| change.after.as_ref()];

/// Something that anyone can reach.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Opening {
    /// The text does not say which traffic gets in. These sort last.
    is_vague: bool,
    /// A few words, with no secret in them.
    pub text: String,
}

impl Opening {
    fn exact(text: String) -> Self {
        Self { is_vague: false, text }
    }

    fn vague(text: &str) -> Self {
        Self { is_vague: true, text: text.to_owned() }
    }
}

/// What each change opens that was not open before, by address.
pub fn openings(plan: &Plan) -> Vec<(&Change, Opening)> {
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
    change.sides().is_some_and(|(before, after)| {
        let [before, after] = [before, after].map(|value| change.schema.view(value));
        let has_moved = |target| {
            !after.reference(target).is_unknown() && before.reference(target) != after.reference(target)
        };
        [Component::Port, Component::Firewall].into_iter().any(has_moved)
    })
}

fn open(plan: &Plan, change: &Change, side: Side) -> Vec<Opening> {
    let Some(object) = side(change).map(|value| change.schema.view(value)) else { return Vec::new() };
    let only = |is_open: bool, opening| Vec::from_iter(is_open.then_some(opening));
    match change.schema.component {
        Some(Component::Firewall) => {
            let is_sensitive = object.get(Meaning::Rules).marks.sensitive;
            object.blocks(Meaning::Rules).into_iter().filter_map(|one| rule(one, is_sensitive)).collect()
        }
        Some(Component::FirewallRule) => rule(object, false).into_iter().collect(),
        Some(Component::PublicAddress | Component::AddressAssociation) => {
            only(!object.reference(Component::Port).is_null(), Opening::vague("a public address"))
        }
        Some(Component::Port) => only(
            object.get(Meaning::Filtered).as_bool() == Some(false),
            Opening::exact("no security groups".into()),
        ),
        Some(Component::Listener) => {
            let (allowed, port) = (object.get(Meaning::Source), object.get(Meaning::FirstPort));
            let admits_all = !allowed.is_unknown()
                && (allowed.children().next().is_none() || allowed.children().any(is_anywhere));
            let port = port.as_i64().filter(|_| !port.marks.sensitive);
            let opening =
                port.map_or(Opening::vague("a port"), |port| Opening::exact(format!("port {port}")));
            only(admits_all && is_public(plan, side, object.reference(Component::LoadBalancer)), opening)
        }
        _ => Vec::new(),
    }
}

/// Whether a firewall's rule admits traffic by its source address, and not from the members of a group.
pub fn admits_by_address(rule: View<'_>) -> bool {
    rule.get(Meaning::Direction).as_str() == Some("ingress")
        && rule.all(Meaning::SourceGroup).all(Value::is_null)
}

fn is_anywhere(prefix: &Value) -> bool {
    prefix.as_str().map_or(prefix.is_null(), |prefix| prefix.ends_with("/0"))
}

/// What a rule admits, if that is from anywhere.
fn rule(rule: View<'_>, sensitive: bool) -> Option<Opening> {
    let is_open = admits_by_address(rule) && is_anywhere(rule.get(Meaning::Source));
    if !is_open || sensitive || rule.value.holds_sensitive() {
        return is_open.then(|| Opening::vague("a sensitive rule"));
    }
    let protocol = rule.get(Meaning::Protocol).as_str().unwrap_or("any protocol");
    let ports = match (rule.get(Meaning::FirstPort).as_i64(), rule.get(Meaning::LastPort).as_i64()) {
        (Some(first), Some(last)) if first != last && !protocol.contains("icmp") => {
            format!(" {first} to {last}")
        }
        (Some(first), _) => format!(" {first}"),
        (None, _) if ["tcp", "udp"].contains(&protocol) => " on any port".into(),
        (None, _) => String::new(),
    };
    let family = if rule.get(Meaning::IpVersion).as_str() == Some("IPv6") { " over IPv6" } else { "" };
    Some(Opening::exact(format!("{protocol}{ports}{family}")))
}

/// Whether a public address of this stack leads to the load balancer with this id.
fn is_public(plan: &Plan, side: Side, balancer: &Value) -> bool {
    let all = |component| {
        let changes = plan.changes.iter().filter(move |change| change.schema.component == Some(component));
        changes.filter_map(move |change| Some(change.schema.view(side(change)?)))
    };
    all(Component::LoadBalancer).filter(|one| one.value.field("id").same_as(balancer)).any(|one| {
        let mut addresses = all(Component::PublicAddress).chain(all(Component::AddressAssociation));
        addresses.any(|address| address.reference(Component::Port).same_as(one.reference(Component::Port)))
    })
}
