//! The ports that security groups open to what is outside the stack's own subnets.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;

use super::objects::{Index, Object, Objects, shown};
use crate::lang::Value;

const ANYWHERE: &str = "anywhere";
const MOST_LINES: usize = 4;
const MOST_PORTS: usize = 6;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Opening {
    from: String,
    protocol: String,
    /// The first port, by which to sort, and the range in words.
    ports: Option<(i64, String)>,
}

pub(super) struct Openings<'a> {
    objects: &'a Objects<'a>,
    rules: Index<Vec<Object<'a>>>,
    subnets: Vec<IpNet>,
}

impl<'a> Openings<'a> {
    pub fn new(objects: &'a Objects<'a>) -> Self {
        let mut rules = Index::<Vec<_>>::default();
        for rule in objects.managed("openstack_security_group_rule") {
            rule.both("security_group_id").for_each(|group| rules.push(group, rule));
        }
        let ranges = objects.managed("openstack_subnet").flat_map(|subnet| subnet.both("cidr"));
        Self { objects, rules, subnets: ranges.filter_map(|cidr| cidr.as_str()?.parse().ok()).collect() }
    }

    /// What is open on these servers and ports, and whether the plan changes that.
    pub fn describe(&self, holders: &[Object<'a>]) -> (Vec<String>, bool) {
        let before = self.at(holders, |object| object.change.before.as_ref());
        let after = self.at(holders, |object| object.change.after.as_ref());
        let exists = |side: fn(&Object<'a>) -> bool| holders.iter().any(side);
        if !exists(|one| one.change.before.is_some()) || !exists(|one| one.change.after.is_some()) {
            return (lines("open", before.union(&after)), false);
        }
        let all = [
            lines("open", before.intersection(&after)),
            lines("opens", after.difference(&before)),
            lines("closes", before.difference(&after)),
        ];
        (all.concat(), before != after)
    }

    fn at(&self, holders: &[Object<'a>], side: fn(Object<'a>) -> Option<&'a Value>) -> BTreeSet<Opening> {
        let values = holders.iter().filter_map(|&holder| side(holder));
        let ids: BTreeSet<_> =
            values.flat_map(|value| value.field("security_group_ids").children()).collect();
        let mut openings = BTreeSet::new();
        for id in ids {
            let group = self.objects.find("openstack_security_group", id).and_then(side);
            let inline = group.map(|group| group.field("rule")).filter(|rules| !rules.marks.sensitive);
            let separate = self.rules.all(id).iter().filter_map(|&rule| side(rule));
            let rules = inline.into_iter().flat_map(Value::children).chain(separate);
            openings.extend(rules.filter_map(|rule| self.opening(rule)));
        }
        openings
    }

    fn opening(&self, rule: &Value) -> Option<Opening> {
        let by_group = ["self", "remote_group_id", "remote_address_group_id"]
            .iter()
            .any(|name| !rule.field(name).is_null());
        if by_group || rule.field("direction").as_str() != Some("ingress") {
            return None;
        }
        let part = |name| (!rule.field(name).is_null()).then(|| shown(rule, name).unwrap_or("?".to_owned()));
        let from = part("remote_ip_prefix").filter(|prefix| !prefix.ends_with("/0"));
        let range = from.as_ref().and_then(|prefix| prefix.parse::<IpNet>().ok());
        if range.is_some_and(|range| self.subnets.iter().any(|subnet| subnet.contains(&range))) {
            return None;
        }
        let ports = part("port_range_min").map(|first| {
            let order = first.parse().unwrap_or(i64::MAX);
            let last = part("port_range_max").filter(|last| *last != first);
            (order, last.map_or(first.clone(), |last| format!("{first}-{last}")))
        });
        let protocol = part("protocol").unwrap_or("traffic".to_owned());
        Some(Opening { from: from.unwrap_or(ANYWHERE.to_owned()), protocol, ports })
    }
}

/// As in "open: tcp 22, 6443 from anywhere", the widest first.
fn lines<'o>(verb: &str, openings: impl Iterator<Item = &'o Opening>) -> Vec<String> {
    let mut grouped: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for Opening { from, protocol, ports } in openings {
        let key = (from != ANYWHERE, from, protocol, ports.is_some());
        grouped.entry(key).or_default().extend(ports.iter().map(|(_, range)| range.clone()));
    }
    let line = |((_, from, protocol, _), ports): ((bool, &String, &String, bool), Vec<String>)| match at_most(
        MOST_PORTS, ports,
    )
    .join(", ")
    {
        ports if ports.is_empty() => format!("{verb}: all {protocol} from {from}"),
        ports => format!("{verb}: {protocol} {ports} from {from}"),
    };
    at_most(MOST_LINES, grouped.into_iter().map(line).collect())
}

pub(super) fn at_most(limit: usize, mut texts: Vec<String>) -> Vec<String> {
    if texts.len() > limit {
        let more = texts.len() - limit + 1;
        texts.splice(limit - 1.., [format!("and {more} more")]);
    }
    texts
}
