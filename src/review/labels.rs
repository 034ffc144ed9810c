//! Short names for sets of instances, as in `openstack_server.worker[0..49, 52]`, and for pools.

use std::collections::HashMap;

use itertools::Itertools;

use super::{grouped, grouped_in_order};
use crate::graph::{Address, InstanceKey, ModulePath};
use crate::lang::quote;
use crate::plan::{Change, Plan};
use crate::providers::rollout::pool_of;

/// The position of the module that has an address's innermost key, unless the instance has its own.
fn keyed_module(address: &Address) -> Option<usize> {
    let keyed = address.module.0.iter().rposition(|step| step.key != InstanceKey::None);
    keyed.filter(|_| address.key == InstanceKey::None)
}

pub(super) fn innermost_key(change: &Change) -> &InstanceKey {
    let address = change.address();
    keyed_module(address).map_or(&address.key, |at| &address.module.0[at].key)
}

/// The text of an address before and after its innermost key.
pub(super) fn around_key(change: &Change) -> (String, String) {
    let (address, whole) = (change.address(), change.key.to_string());
    let start = match keyed_module(address) {
        None => address.with_key(InstanceKey::None).to_string(),
        Some(at) => {
            let parent = ModulePath(address.module.0[..at].to_vec());
            parent.child(&address.module.0[at].name, InstanceKey::None).to_string()
        }
    };
    let end = whole.get(start.len() + innermost_key(change).to_string().len()..).unwrap_or_default();
    (start, end.to_owned())
}

/// A key's text before the number that it ends in, and that number. An index has no such text.
pub(super) fn numbered(key: &InstanceKey) -> (Option<&str>, Option<usize>) {
    match key {
        InstanceKey::None => (None, None),
        InstanceKey::Index(index) => (None, Some(*index)),
        InstanceKey::Name(name) => {
            let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
            let digits = &name[stem.len()..];
            match digits.parse::<usize>().ok().filter(|number| number.to_string() == digits) {
                Some(number) => (Some(stem), Some(number)),
                None => (Some(name), None),
            }
        }
    }
}

/// All of the keys, as in `"db-0..2", "web-1..598 by 3"`.
pub(super) fn keys<'a>(members: impl IntoIterator<Item = &'a Change>) -> String {
    let all = Vec::from_iter(members.into_iter().map(|one| numbered(innermost_key(one))).sorted().dedup());
    let (mut rest, mut texts) = (&all[..], Vec::new());
    while let [(stem, first), ..] = *rest {
        let pair =
            |two: &[(Option<&str>, Option<usize>)]| Some(two[1].1.filter(|_| two[1].0 == stem)? - two[0].1?);
        let stride = rest.windows(2).next().and_then(pair);
        let length = 1 + rest.windows(2).take_while(|two| stride.is_some() && pair(two) == stride).count();
        let (length, numbers) = match (first, rest[length - 1].1, stride) {
            (Some(first), Some(last), Some(1)) if length > 2 => (length, format!("{first}..{last}")),
            (Some(first), Some(last), Some(stride)) if length > 3 => {
                (length, format!("{first}..{last} by {stride}"))
            }
            _ => (1, first.iter().join("")),
        };
        texts.push(stem.map_or(numbers.clone(), |stem| quote(&format!("{stem}{numbers}"))));
        rest = &rest[length..];
    }
    texts.join(", ")
}

/// Of instances of one block.
pub(super) fn label(members: &[&Change]) -> String {
    let [first, _, ..] = members else { return members.iter().map(|only| only.key.to_string()).collect() };
    let (start, end) = around_key(first);
    format!("{start}[{}]{end}", keys(members.iter().copied()))
}

/// One for each block among `changes`.
pub(super) fn labels<'a>(changes: impl IntoIterator<Item = &'a Change>) -> Vec<String> {
    let blocks = grouped(changes.into_iter().map(|change| (around_key(change), change)));
    blocks.values().map(|members| label(members)).collect()
}

/// A plan's notes by subject. The instances of a block that have the same note are one subject.
pub(super) fn notes(plan: &Plan) -> Vec<(String, &str)> {
    let changes = plan.changes.iter().filter(|_| !plan.notes.is_empty());
    let changes: HashMap<_, _> = changes.map(|change| (change.key.to_string(), change)).collect();
    let alike = grouped_in_order(plan.notes.iter().map(|(subject, note)| {
        let change = changes.get(subject).copied();
        ((change.map_or((subject.clone(), String::new()), around_key), note.as_str()), change)
    }));
    let subject = |(((subject, _), note), changes): (((String, _), _), Vec<_>)| {
        let changes = Vec::from_iter(changes.into_iter().flatten());
        (if changes.is_empty() { subject } else { label(&changes) }, note)
    };
    alike.into_iter().map(subject).collect()
}

/// Names the pools of a plan.
pub struct Pools {
    has_several_clusters: bool,
}

impl Pools {
    pub fn of(plan: &Plan) -> Self {
        Self { has_several_clusters: plan.changes.iter().filter(|one| one.schema.is_cluster()).count() > 1 }
    }

    /// The pool that this node or server is in.
    pub fn name(&self, lead: &Change) -> String {
        let (address, value) = (lead.address(), lead.after.as_ref().or(lead.before.as_ref()));
        let modules = Vec::from_iter(address.module.0.iter().map(|step| &*step.name));
        match value.and_then(pool_of) {
            Some(label) if self.has_several_clusters && address.module.is_root() => {
                format!("{}/{label}", address.name)
            }
            Some(label) if self.has_several_clusters => {
                format!("{}/{label}", address.module).replace("module.", "")
            }
            Some(label) => label.to_owned(),
            None => modules.into_iter().chain([&*address.name]).join("/"),
        }
    }
}
