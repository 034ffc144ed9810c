//! Traces a destructive change back to the change, the source lines or the pin that caused it.

use itertools::Itertools;

use crate::config::Repetition;
use crate::lang::{Path, Span};
use crate::plan::{Action, Cause, Change, Plan};

const LOCK_FILE: &str = "kplan.lock";
const MAX_LOCATIONS: usize = 3;

/// The position of the change that has set off this replacement, through however many others.
pub fn root_of(plan: &Plan, change: &Change) -> Option<usize> {
    let upstream = |change: &Change| {
        let is_blamed = |&other: &usize| {
            change.causes.contains(&Cause::DependencyReplaced(plan.changes[other].key.clone()))
        };
        let blamed = || change.needs.iter().copied().find(is_blamed);
        (change.action == Action::Replace).then(|| change.triggered_by.or_else(blamed)).flatten()
    };
    // A change comes after all that it needs, so this ends.
    std::iter::successors(upstream(change), |&at| upstream(&plan.changes[at])).last()
}

/// The source locations behind a change, as in "main.kp:12". The user's own lines come before those of a
/// module.
pub(super) fn locations(plan: &Plan, position: usize) -> Vec<String> {
    let change = &plan.changes[position];
    if change.causes.iter().any(|cause| matches!(cause, Cause::PinMoved | Cause::DependencyPinMoved(_))) {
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
    let spans = if behind.is_empty() { own } else { behind.iter().collect() };
    spans.into_iter().map(Span::to_string).unique().take(MAX_LOCATIONS).collect()
}

/// The arguments that an update changes: those that disrupt, if any does.
pub(super) fn updated(change: &Change) -> Vec<Path> {
    let Some((before, after)) = change.sides() else { return Vec::new() };
    let known = change.schema.block.attributes.iter().filter(|one| !after.field(one.name).is_unknown());
    let changed = known.filter(|one| !one.login && before.field(one.name) != after.field(one.name));
    changed.max_set_by_key(|one| one.disruption).iter().map(|one| one.name.into()).collect()
}
