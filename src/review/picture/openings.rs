//! The ports that security groups open to what is outside the stack's own subnets.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;

use super::objects::{Index, Object, Objects, shown};
use crate::lang::Value;
use crate::providers::{Component, Meaning, View};
use crate::review::exposure::admits_by_address;

const ANYWHERE: &str = "anywhere";
const MAX_LINES: usize = 4;
const MAX_PORTS: usize = 6;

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
        let rules = Index::grouping(objects.managed(Component::FirewallRule).flat_map(|rule| {
            rule.both(Meaning::Reference(Component::Firewall)).map(move |firewall| (firewall, rule))
        }));
        let ranges = objects.managed(Component::Subnet).flat_map(|subnet| subnet.both(Meaning::Cidr));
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
        let view = |object: Object<'a>| Some(object.change.schema.view(side(object)?));
        let holders = holders.iter().copied().filter_map(view);
        let ids: BTreeSet<_> = holders.flat_map(|holder| holder.get(Meaning::Firewalls).children()).collect();
        let mut openings = BTreeSet::new();
        for id in ids {
            let firewall = self.objects.find(Component::Firewall, id).and_then(view);
            let firewall = firewall.filter(|firewall| !firewall.get(Meaning::Rules).marks.sensitive);
            let inline = firewall.into_iter().flat_map(|firewall| firewall.blocks(Meaning::Rules));
            let separate = self.rules.all(id).iter().copied().filter_map(view);
            openings.extend(inline.chain(separate).filter_map(|rule| self.opening(rule)));
        }
        openings
    }

    fn opening(&self, rule: View<'_>) -> Option<Opening> {
        if !admits_by_address(rule) {
            return None;
        }
        let part = |meaning| {
            let value = rule.get(meaning);
            (!value.is_null()).then(|| shown(rule.value, value).unwrap_or("?".to_owned()))
        };
        let from = part(Meaning::Source).filter(|prefix| !prefix.ends_with("/0"));
        let range = from.as_ref().and_then(|prefix| prefix.parse::<IpNet>().ok());
        if range.is_some_and(|range| self.subnets.iter().any(|subnet| subnet.contains(&range))) {
            return None;
        }
        let ports = part(Meaning::FirstPort).map(|first| {
            let order = first.parse().unwrap_or(i64::MAX);
            let last = part(Meaning::LastPort).filter(|last| *last != first);
            (order, last.map_or(first.clone(), |last| format!("{first}-{last}")))
        });
        let protocol = part(Meaning::Protocol).unwrap_or("traffic".to_owned());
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
    let line = |((_, from, protocol, _), ports): (_, Vec<String>)| match ports.is_empty() {
        true => format!("{verb}: all {protocol} from {from}"),
        false => format!("{verb}: {protocol} {} from {from}", at_most(MAX_PORTS, ports).join(", ")),
    };
    at_most(MAX_LINES, grouped.into_iter().map(line).collect())
}

pub(super) fn at_most(limit: usize, mut texts: Vec<String>) -> Vec<String> {
    if texts.len() > limit {
        let more = texts.len() - limit + 1;
        texts.splice(limit - 1.., [format!("and {more} more")]);
    }
    texts
}
