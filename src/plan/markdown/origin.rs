//! Traces a destructive change to the lines, or the pin, that it comes from.

use crate::config::Repetition;
use crate::lang::{Path, Span};
use crate::plan::{Action, Change, Plan};
use crate::providers::Disruption;

const LOCK_FILE: &str = "kplan.lock";
const MOST_PLACES: usize = 3;

/// The position of the change that has set off this replacement, through however many others.
pub fn root_of(plan: &Plan, change: &Change) -> Option<usize> {
    let upstream = |change: &Change| {
        let is_blamed = |&other: &usize| {
            let other = &plan.changes[other];
            other.action == Action::Replace && change.causes.contains(&format!("{} is replaced", other.key))
        };
        let blamed = || change.needs.iter().copied().find(is_blamed);
        (change.action == Action::Replace).then(|| change.triggered_by.or_else(blamed)).flatten()
    };
    // A change comes after all that it needs, so this ends.
    std::iter::successors(upstream(change), |&at| upstream(&plan.changes[at])).last()
}

/// As in "main.kp:12". The user's own lines come before those of a module.
pub(super) fn places(plan: &Plan, position: usize) -> Vec<String> {
    let change = &plan.changes[position];
    if change.causes.iter().any(|cause| cause.starts_with("the pin of ") || cause == "its pin has moved") {
        return vec![LOCK_FILE.to_owned()];
    }
    // What is deleted has no config, but its block may have other instances.
    let is_sibling = |other: &Change| {
        let (theirs, own) = (other.address(), change.address());
        other.after.is_some()
            && (&theirs.name, &theirs.kind, &theirs.module) == (&own.name, &own.kind, &own.module)
    };
    let instance =
        plan.instance(position).or_else(|| plan.instance(plan.changes.iter().position(is_sibling)?));
    let Some(instance) = instance.filter(|_| change.key.deposed.is_none()) else { return Vec::new() };
    let own: Vec<&Span> = match (change.action, &instance.resource.repetition) {
        (Action::Delete, Repetition::Count(keys) | Repetition::ForEach(keys)) => vec![&keys.span],
        (Action::Update, _) => updated(change).iter().map(|path| instance.span(path)).collect(),
        _ => change.forced_by.iter().map(|path| instance.span(path)).collect(),
    };
    let behind: Vec<_> = own.iter().flat_map(|span| instance.inputs_behind(span)).collect();
    let mut places = Vec::new();
    for place in
        if behind.is_empty() { own } else { behind.iter().collect() }.into_iter().map(Span::to_string)
    {
        if places.len() < MOST_PLACES && !places.contains(&place) {
            places.push(place);
        }
    }
    places
}

/// The arguments that an update changes: those that disrupt, if any does.
pub(super) fn updated(change: &Change) -> Vec<Path> {
    let Some((before, after)) = change.before.as_ref().zip(change.after.as_ref()) else { return Vec::new() };
    let attributes = change.schema.block.attributes.iter();
    let changed: Vec<_> = attributes
        .filter(|one| {
            !one.login
                && !after.field(one.name).is_unknown()
                && before.field(one.name) != after.field(one.name)
        })
        .collect();
    let worst = changed.iter().map(|one| one.disruption).max().unwrap_or(Disruption::Nothing);
    changed.iter().filter(|one| one.disruption == worst).map(|one| one.name.into()).collect()
}
