//! A security group rule, in a group's `rule` block or on its own: its attributes, their canonical
//! form, and which rules Neutron counts as the same.

use itertools::Itertools;
use serde_json::{Value as Json, json};

use super::{canonicalized, reference};
use crate::lang::{Path, Type, Value, did_you_mean};
use crate::providers::canonical::{Checked, at_most_one_of, parse_prefix, prefix, whole_number};
use crate::providers::json::entries;
use crate::providers::openstack::attributes::description;
use crate::providers::openstack::mapping::without_nulls;
use crate::providers::{Attribute, Attributes, Claim, Fields, Meaning, Problem, ReadJson};

const MIN: &str = "port_range_min";
const MAX: &str = "port_range_max";
const PREFIX: &str = "remote_ip_prefix";
const GROUP: &str = "remote_group_id";
const ADDRESS_GROUP: &str = "remote_address_group_id";

const PROTOCOLS: [(&str, u8); 23] = [
    ("hopopt", 0),
    ("icmp", 1),
    ("igmp", 2),
    ("ipip", 4),
    ("tcp", 6),
    ("egp", 8),
    ("udp", 17),
    ("dccp", 33),
    ("ipv6-encap", 41),
    ("ipv6-route", 43),
    ("ipv6-frag", 44),
    ("rsvp", 46),
    ("gre", 47),
    ("esp", 50),
    ("ah", 51),
    ("ipv6-icmp", 58),
    ("ipv6-nonxt", 59),
    ("ipv6-opts", 60),
    ("ospf", 89),
    ("vrrp", 112),
    ("pgm", 113),
    ("sctp", 132),
    ("udplite", 136),
];
const WITH_PORTS: [&str; 5] = ["tcp", "udp", "sctp", "dccp", "udplite"];
const ICMP: [&str; 2] = ["icmp", "ipv6-icmp"];

pub fn attributes() -> Vec<Attribute> {
    let port = |name, docs| Attribute::number(name, docs).canonical(|port| whole_number(port, 0, 65535));
    vec![
        Attribute::string("direction", "The traffic that it admits.")
            .means(Meaning::Direction)
            .default("ingress")
            .one_of(&["ingress", "egress"]),
        Attribute::string(
            "ethertype",
            "`IPv4` or `IPv6`. It follows the prefix or the protocol, and is otherwise `IPv4`.",
        )
        .means(Meaning::IpVersion)
        .canonical(ethertype),
        Attribute::string("protocol", "A name, such as `tcp`, `udp` or `icmp`, or a number. Left out, any.")
            .means(Meaning::Protocol)
            .canonical(protocol)
            .mistaken_for(&["ip_protocol"]),
        port(MIN, "The first port, or the ICMP type. Left out, any.")
            .means(Meaning::FirstPort)
            .mistaken_for(&["from_port", "port"]),
        port(MAX, "The last port, or the ICMP code.").means(Meaning::LastPort).mistaken_for(&["to_port"]),
        Attribute::string(
            PREFIX,
            "The other side: an address or a CIDR prefix. With no other side, it is anyone.",
        )
        .means(Meaning::Source)
        .canonical(prefix)
        .equivalent(|stored, config| is_anywhere(stored) && is_anywhere(config))
        .mistaken_for(&["cidr"]),
        reference(GROUP, "The other side: the ports of this security group.").means(Meaning::SourceGroup),
        reference(ADDRESS_GROUP, "The other side: the addresses of this address group.")
            .means(Meaning::SourceGroup),
        Attribute::bool("self", "The other side is the ports of the rule's own group.")
            .means(Meaning::SourceGroup),
        description(),
    ]
}

fn is_anywhere(prefix: &Value) -> bool {
    prefix.is_null() || prefix.as_str().is_some_and(|prefix| prefix.ends_with("/0"))
}

fn ethertype(text: &Value) -> Checked {
    let named = ["IPv4", "IPv6"]
        .into_iter()
        .find(|name| text.as_str().is_some_and(|text| text.eq_ignore_ascii_case(name)));
    named.map(Value::from).ok_or("It is `IPv4` or `IPv6`.".into())
}

/// A name where there is one, and null for any.
fn protocol(text: &Value) -> Checked {
    let text = text.as_str().unwrap_or_default().to_lowercase();
    let number = text.parse::<u8>().ok();
    let named = PROTOCOLS.iter().find(|(name, known)| *name == text || Some(*known) == number);
    match (named, number, text.as_str()) {
        (Some((name, _)), ..) => Ok((*name).into()),
        (_, Some(number), _) => Ok(number.to_string().into()),
        (.., "icmpv6") => Ok("ipv6-icmp".into()),
        (.., "any" | "") => Ok(Value::null(Type::String)),
        _ => {
            let advice = did_you_mean(&text, PROTOCOLS.map(|(name, _)| name))
                .unwrap_or("Leave it out for any.".into());
            Err(format!("This is neither a protocol's name nor a number up to 255. {advice}"))
        }
    }
}

pub fn refine(fields: &mut Fields) -> Vec<Problem> {
    if fields["self"].as_bool() == Some(false) {
        fields.insert("self".into(), Value::null(Type::Bool));
    }
    if fields["description"].as_str() == Some("") {
        fields.insert("description".into(), Value::null(Type::String));
    }
    let remote = at_most_one_of(fields, &[PREFIX, GROUP, ADDRESS_GROUP, "self"]);
    [remote, resolve_family(fields), resolve_ports(fields)].into_iter().flatten().collect()
}

fn resolve_family(fields: &mut Fields) -> Option<Problem> {
    let of_prefix = fields[PREFIX]
        .as_str()
        .and_then(parse_prefix)
        .map(|net| if net.addr().is_ipv4() { "IPv4" } else { "IPv6" });
    let of_protocol =
        fields["protocol"].as_str().is_some_and(|name| name.starts_with("ipv6-")).then_some("IPv6");
    if fields["ethertype"].is_null() {
        let family = match of_prefix.or(of_protocol) {
            None if fields[PREFIX].is_unknown() || fields["protocol"].is_unknown() => {
                Value::unknown(Type::String)
            }
            family => family.unwrap_or("IPv4").into(),
        };
        fields.insert("ethertype".into(), family);
    }
    let family = fields["ethertype"].clone();
    if fields["protocol"].as_str() == Some("icmp") && family.as_str() != Some("IPv4") {
        fields.insert(
            "protocol".into(),
            if family.is_unknown() { Value::unknown(Type::String) } else { "ipv6-icmp".into() },
        );
    }
    let family = family.as_str()?;
    let (name, _) = [(PREFIX, of_prefix), ("protocol", of_protocol)]
        .into_iter()
        .find(|(_, of)| of.is_some_and(|of| of != family))?;
    Some(
        Problem::new(name, format!("this does not fit a rule for {family}"))
            .detail("A rule is for IPv4 or for IPv6."),
    )
}

fn resolve_ports(fields: &mut Fields) -> Option<Problem> {
    let range = (fields[MIN].as_i64(), fields[MAX].as_i64());
    // Neutron stores the whole range as none, so an end of it is not settled until the other is.
    let settled = match range {
        (Some(1), Some(65535)) => Some(Value::null(Type::Number)),
        (Some(1), None) if fields[MAX].is_unknown() => Some(Value::unknown(Type::Number)),
        (None, Some(65535)) if fields[MIN].is_unknown() => Some(Value::unknown(Type::Number)),
        _ => None,
    };
    let is_known = [MIN, MAX, "protocol"].iter().all(|name| !fields[*name].is_unknown());
    let problem = check_ports(fields["protocol"].as_str(), range).filter(|_| is_known);
    fields.extend(settled.into_iter().flat_map(|end| [(MIN.into(), end.clone()), (MAX.into(), end)]));
    problem
}

fn check_ports(protocol: Option<&str>, range: (Option<i64>, Option<i64>)) -> Option<Problem> {
    let stated = if range.0.is_some() { MIN } else { MAX };
    let (path, headline, detail) = match (protocol, range) {
        (_, (None, None)) => return None,
        (None, _) => (stated, "ports need a `protocol`".into(), "Add one, such as `tcp` or `udp`."),
        (Some(name), range) if ICMP.contains(&name) => match range {
            (None, _) => (MAX, "an ICMP code needs a type".into(), "The type is `port_range_min`."),
            (Some(256..), _) => (MIN, "an ICMP type is at most 255".into(), "Leave it out for any."),
            (_, Some(256..)) => (MAX, "an ICMP code is at most 255".into(), "Leave it out for any."),
            _ => return None,
        },
        (Some(name), _) if !WITH_PORTS.contains(&name) => {
            (stated, format!("the protocol `{name}` has no ports"), "Leave them out.")
        }
        (_, (None, _) | (_, None)) => {
            (stated, "a port range needs both ends".into(), "For one port, give it as both.")
        }
        (_, (Some(0), _)) => (MIN, "ports start at 1".into(), "For all ports, leave both ends out."),
        (_, (min, max)) if min > max => {
            (MAX, "this range ends before it starts".into(), "Exchange the two ends.")
        }
        _ => return None,
    };
    Some(Problem::new(path, headline).detail(detail))
}

/// Two rules with one claim are the same to Neutron.
pub fn claim_of(rule: &Value, group_id: &Value, path: Path) -> Option<Claim> {
    let (anywhere, is_own) = (Value::null(Type::String), rule.field("self"));
    let mut parts = vec![group_id];
    parts
        .extend(["direction", "ethertype", "protocol", MIN, MAX, ADDRESS_GROUP].map(|name| rule.field(name)));
    parts.push(if is_anywhere(rule.field(PREFIX)) { &anywhere } else { rule.field(PREFIX) });
    parts.push(if is_own.is_null() { rule.field(GROUP) } else { group_id });
    Claim::on("rule", &parts, path, "one security group rule")
        .filter(|_| !rule.is_unknown() && !is_own.is_unknown())
}

/// [`claim_of`] for a stored rule.
pub fn key(rule: &Json, group_id: &str) -> String {
    let claim = claim_of(&Value::from_stored(rule, &Type::Any), &group_id.into(), Path::default());
    claim.map(|claim| claim.key).unwrap_or_default()
}

/// The fields that create a rule.
pub fn encode(rule: &Json, group_id: &str) -> Attributes {
    let mut fields = entries(without_nulls(rule));
    if fields.remove("self").is_some() {
        fields.insert(GROUP.into(), group_id.into());
    }
    // Every release and firewall driver knows the numbers, but not all the names.
    let is_rare = |name: &str| !ICMP.contains(&name) && !WITH_PORTS.contains(&name);
    if let Some((_, number)) = PROTOCOLS.iter().find(|(name, _)| rule["protocol"] == *name && is_rare(name)) {
        fields.insert("protocol".into(), number.to_string().into());
    }
    fields.insert("security_group_id".into(), group_id.into());
    fields
}

/// A rule's document, without its marker, in canonical form.
pub fn decode(document: &Json) -> Json {
    let is_own = document.text(GROUP).is_some() && document[GROUP] == document["security_group_id"];
    let protocol = match canonicalized(&document["protocol"], protocol) {
        name if name == "icmp" && document["ethertype"] == "IPv6" => json!("ipv6-icmp"),
        other => other,
    };
    let bound = |name: &str| Some(&document[name]).filter(|_| document[MIN] != 1 || document[MAX] != 65535);
    json!({
        "direction": document["direction"], "ethertype": document["ethertype"], "protocol": protocol,
        MIN: bound(MIN), MAX: bound(MAX), PREFIX: canonicalized(&document[PREFIX], prefix),
        GROUP: document.text(GROUP).filter(|_| !is_own), ADDRESS_GROUP: document.text(ADDRESS_GROUP),
        "self": is_own.then_some(true), "description": document.text("description"),
    })
}

/// `actual`, with its other side spelt as in `known`, which is the same rule.
pub fn with_remote_of(actual: &Json, known: &impl ReadJson) -> Json {
    let mut rule = entries(actual.clone());
    rule.extend([PREFIX, GROUP, "self"].map(|name| (name.to_owned(), known.at(name).clone())));
    rule.into()
}

/// Whether it is one of the two rules that a new group has on most clouds.
pub fn is_open_egress(rule: &Json) -> bool {
    key(rule, "") == key(&json!({"direction": "egress", "ethertype": rule["ethertype"]}), "")
}

/// As in "ingress IPv4 tcp 22 from 0.0.0.0/0".
pub fn describe(rule: &Json) -> String {
    let ports = match (rule[MIN].as_u64(), rule[MAX].as_u64()) {
        (Some(min), Some(max)) if min != max => Some(format!("{min}-{max}")),
        (min, _) => min.map(|min| min.to_string()),
    };
    let remote = [PREFIX, GROUP, ADDRESS_GROUP].iter().find_map(|name| rule.text(name));
    let remote = remote.or(rule.flag("self").then_some("this group"));
    let way = remote.map(|_| if rule["direction"] == "egress" { "to" } else { "from" });
    let words = [
        rule.text("direction"),
        rule.text("ethertype"),
        rule.text("protocol"),
        ports.as_deref(),
        way,
        remote,
    ];
    words.into_iter().flatten().join(" ")
}
