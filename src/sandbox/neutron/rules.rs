//! Security group rules: how Neutron normalises them, and which it counts as duplicates.

use super::input::DESCRIPTION;
use super::{GROUPS, Resource, revise, standard_fields};
use crate::sandbox::fields::prefix;
use crate::sandbox::prelude::*;

const ICMP: u8 = 1;
const ICMPV6: u8 = 58;
const WITH_PORTS: [u8; 5] = [6, 17, 33, 132, 136];
const IPV6_ONLY: [u8; 6] = [41, 43, 44, ICMPV6, 59, 60];
const PROTOCOLS: [(&str, u8); 25] = [
    ("ah", 51),
    ("dccp", 33),
    ("egp", 8),
    ("esp", 50),
    ("gre", 47),
    ("hopopt", 0),
    ("icmp", ICMP),
    ("igmp", 2),
    ("ip", 0),
    ("ipip", 4),
    ("ipv6-encap", 41),
    ("ipv6-frag", 44),
    ("ipv6-icmp", ICMPV6),
    ("icmpv6", ICMPV6),
    ("ipv6-nonxt", 59),
    ("ipv6-opts", 60),
    ("ipv6-route", 43),
    ("ospf", 89),
    ("pgm", 113),
    ("rsvp", 46),
    ("sctp", 132),
    ("tcp", 6),
    ("udp", 17),
    ("udplite", 136),
    ("vrrp", 112),
];

pub const RULES: Resource = Resource {
    kind: Kind::Rule,
    name: "security_group_rule",
    fields: &[
        DESCRIPTION,
        required("security_group_id", TEXT).fixed(),
        required("direction", Type::Choice(&["ingress", "egress"])).fixed(),
        field("ethertype", TEXT).fixed(),
        field("protocol", Type::Any).fixed(),
        nullable("port_range_min", Type::Int(0, 65535)).fixed(),
        nullable("port_range_max", Type::Int(0, 65535)).fixed(),
        nullable("remote_ip_prefix", Type::Cidr).fixed(),
        nullable("remote_group_id", TEXT).fixed(),
        field("description", TEXT).fixed(),
    ],
    computed: &["normalized_cidr", "remote_address_group_id"],
    missing: |id| api_error!(404, SecurityGroupRuleNotFound, "Security group rule {id} does not exist"),
    create,
    update: |_, _, old, _| Ok(old.clone()),
    delete: |cloud, _, rule| {
        revise(cloud, Kind::SecurityGroup, rule.text("security_group_id"), &Value::Null);
        Ok(())
    },
    view: |_, rule| rule.public().without(&["tags"]),
};

fn with_defaults(given: &Value) -> Value {
    json!({
        "ethertype": "IPv4", "protocol": null, "port_range_min": null, "port_range_max": null,
        "remote_ip_prefix": null, "normalized_cidr": null, "remote_group_id": null,
        "remote_address_group_id": null,
    })
    .with(given)
    .with(&json!({"revision_number": 0}))
}

/// Adds, for both families, a rule that a new group comes with.
pub fn add_preset(cloud: &mut Cloud, group: &Value, rule: &Value) {
    for ethertype in ["IPv4", "IPv6"] {
        let own = json!({"security_group_id": group.id(), "ethertype": ethertype, "description": null});
        cloud.put(Kind::Rule, with_defaults(&standard_fields(cloud, group.project()).with(rule).with(&own)));
    }
}

pub fn check_batch(batch: &[Value]) -> Result<()> {
    if !batch.iter().map(|rule| &rule["security_group_id"]).all_equal() {
        refuse!(
            400,
            SecurityGroupNotSingleGroupRules,
            "Only allowed to update rules for one security profile at a time"
        );
    }
    if !batch.iter().filter_map(|rule| canonical(rule).ok()).map(|rule| identity(&rule)).all_unique() {
        refuse!(409, DuplicateSecurityGroupRuleInPost, "Duplicate Security Group Rule in POST.");
    }
    Ok(())
}

fn create(cloud: &mut Cloud, caller: &Caller, given: Value) -> Result<Value> {
    let rule = canonical(&given)?;
    if let Some(remote) = rule.non_empty("remote_group_id") {
        GROUPS.find(cloud, caller, remote)?;
    }
    let group = GROUPS.find(cloud, caller, rule.text("security_group_id"))?;
    let siblings = cloud.referring(Kind::Rule, "security_group_id", group.id());
    let wanted = identity(&rule);
    let mut alike = siblings.iter().filter(|other| other["port_range_min"] == rule["port_range_min"]);
    if let Some(id) = alike.find(|other| identity(other) == wanted).map(|other| other.id()) {
        refuse!(409, SecurityGroupRuleExists, "Security group rule already exists. Rule id is {id}.");
    }
    revise(cloud, Kind::SecurityGroup, group.id(), &Value::Null);
    Ok(rule)
}

fn protocol_number(protocol: &str) -> Option<u8> {
    let named = PROTOCOLS.iter().find(|(name, _)| *name == protocol);
    named.map(|(_, number)| *number).or_else(|| protocol.parse().ok())
}

/// The fields by which Neutron detects a duplicate.
fn identity(rule: &Value) -> Value {
    let remote = rule.non_empty("remote_ip_prefix").filter(|remote| !["0.0.0.0/0", "::/0"].contains(remote));
    rule.pick(&["direction", "ethertype", "port_range_min", "port_range_max", "remote_group_id"])
        .with(&json!({"protocol": protocol_number(rule.text("protocol")), "remote": remote}))
}

fn canonical(given: &Value) -> Result<Value> {
    let mut rule = with_defaults(given);
    let ethertype = match rule.text("ethertype").to_lowercase().as_str() {
        "ipv4" => "IPv4",
        "ipv6" => "IPv6",
        other => refuse!(400, "Invalid input for ethertype. Reason: {other} is not in valid_values."),
    };
    rule.set("ethertype", ethertype);
    if !rule["protocol"].is_null() {
        rule.set("protocol", canonical_protocol(&python_str(&rule["protocol"]).to_lowercase(), ethertype)?);
    }
    check_ports(&rule)?;
    if rule["port_range_min"] == 1 && rule["port_range_max"] == 65535 {
        rule.merge(&json!({"port_range_min": null, "port_range_max": null}));
    }
    if let Some(remote) = prefix(rule.text("remote_ip_prefix")) {
        if rule.has_text("remote_group_id") {
            refuse!(
                400,
                SecurityGroupMultipleRemoteEntites,
                "Only one of remote_ip_prefix or remote_group_id or remote_address_group_id may be provided."
            );
        }
        if remote.addr().is_ipv4() != (ethertype == "IPv4") {
            refuse!(
                400,
                SecurityGroupRuleParameterConflict,
                "Conflicting value ethertype {ethertype} for CIDR {remote}"
            );
        }
        rule.set("remote_ip_prefix", remote.to_string());
        rule.set("normalized_cidr", remote.trunc().to_string());
    }
    Ok(rule)
}

fn canonical_protocol(protocol: &str, ethertype: &str) -> Result<String> {
    let Some(number) = protocol_number(protocol) else {
        refuse!(
            400,
            SecurityGroupRuleInvalidProtocol,
            "Security group rule protocol {protocol} not supported. Only protocol values [None, '{}'] and \
             integer representations [0 to 255] are supported.",
            PROTOCOLS.map(|(name, _)| name).join("', '")
        )
    };
    Ok(match (ethertype, protocol) {
        ("IPv4", _) if IPV6_ONLY.contains(&number) => refuse!(
            400,
            SecurityGroupEthertypeConflictWithProtocol,
            "Invalid ethertype {ethertype} for protocol {protocol}."
        ),
        ("IPv6", "icmp" | "icmpv6") => "ipv6-icmp".into(),
        ("IPv6", "1") => ICMPV6.to_string(),
        _ => protocol.into(),
    })
}

fn check_ports(rule: &Value) -> Result<()> {
    let (low, high) = (rule["port_range_min"].as_i64(), rule["port_range_max"].as_i64());
    if low.is_none() && high.is_none() {
        return Ok(());
    }
    match protocol_number(rule.text("protocol")) {
        None => refuse!(
            400,
            SecurityGroupProtocolRequiredWithPorts,
            "Must also specify protocol if port range is given."
        ),
        Some(number) if WITH_PORTS.contains(&number) => match (low, high) {
            (Some(0), _) | (_, Some(0)) => {
                refuse!(400, SecurityGroupInvalidPortValue, "Invalid value for port 0")
            }
            (Some(low), Some(high)) if low <= high => Ok(()),
            _ => refuse!(
                400,
                SecurityGroupInvalidPortRange,
                "For TCP/UDP protocols, port_range_min must be <= port_range_max"
            ),
        },
        Some(ICMP | ICMPV6) => match (low, high) {
            (Some(value @ 256..), _) => Err(bad_icmp("type (port_range_min)", value)),
            (_, Some(value @ 256..)) => Err(bad_icmp("code (port_range_max)", value)),
            (None, Some(code)) => refuse!(
                400,
                SecurityGroupMissingIcmpType,
                "ICMP code (port-range-max) {code} is provided but ICMP type (port-range-min) is missing."
            ),
            _ => Ok(()),
        },
        Some(_) => refuse!(
            400,
            SecurityGroupInvalidProtocolForPort,
            "Ports cannot be specified for protocol {}. Ports are only supported for DCCP, SCTP, TCP, UDP, UDPLITE.",
            rule.text("protocol")
        ),
    }
}

fn bad_icmp(part: &str, value: i64) -> ApiError {
    let message = format!("Invalid value for ICMP {part} {value}. It must be 0 to 255.");
    api_error!(400, SecurityGroupInvalidIcmpValue, "{message}")
}
