//! Collects the edges between a plan's changes (from references, state, claims and providers), and has
//! [`graph::order`] sort them.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::rollout::Schedule;
use super::{Action, Change, Inputs, Plan};
use crate::graph::{self, Address, Item, Mode};
use crate::lang::{Code, Diagnostic, Diagnostics, Group, PerGroup, Severity, Value};
use crate::providers::rollout::holds;
use crate::providers::{Claim, Problem};
use crate::state::Dependencies;

/// Sets the plan's order, and each change's dependencies.
pub(super) fn order_changes(plan: &mut Plan, inputs: &Inputs) -> Result<(), Diagnostics> {
    let mut items = items(plan);
    add_implied_edges(plan, inputs, &mut items);
    let reclaimed = add_claim_edges(plan, inputs, &mut items)?;
    let dependencies = stored_dependencies(plan, &items);
    let contested = reclaimed.iter().map(|(change, _)| *change).collect();
    let schedule = Schedule::new(plan, &contested, &mut items);
    let is_explicit = |change: usize| plan.changes[change].annotations.create_first == Some(true);
    reclaimed.iter().for_each(|(change, _)| items[*change].create_first &= is_explicit(*change));
    for change in 0..items.len() {
        let is_deleted_first =
            |&other: &usize| items[other].applies && items[other].deletes && !items[other].create_first;
        if items[change].create_first && plan.changes[change].schema.replacement.create_first_yields {
            items[change].create_first =
                is_explicit(change) || !items[change].old_needs.iter().any(is_deleted_first);
        }
    }
    for (change, blamed) in graph::spread_create_first(&mut items) {
        let note = format!(
            "It is created before the old one is deleted, because {} is and depends on it.",
            plan.changes[blamed].key
        );
        plan.notes.push((plan.changes[change].key.to_string(), note));
    }
    for (change, claim) in reclaimed.into_iter().filter(|(change, _)| items[*change].create_first) {
        let headline =
            format!("{} cannot be created before the old one is deleted", plan.changes[change].key);
        let hint = "Change this too, or remove `create_before_destroy` here and from what depends on it.";
        let problem = Problem::new(claim.path, headline)
            .detail(format!("Both would hold {}.", claim.what))
            .hint(hint.to_owned());
        plan.diagnostics.push(plan.diagnose(change, Severity::Error, problem));
    }
    plan.order = schedule.order(&items);
    plan.order.rotate_last(plan.changes.iter().positions(Change::rotates));
    // No cloud refuses anything for the sake of what is in state alone, or of what is left as it is.
    let acts = |at: usize| plan.changes[at].action != Action::Nothing && !plan.changes[at].schema.state_only;
    for &(first, second) in plan.order.unmet.iter().filter(|(first, second)| acts(*first) && acts(*second)) {
        let (first, second) = (&plan.changes[first].key, &plan.changes[second].key);
        plan.diagnostics.push(
            Code::Order.warning(format!("{first} should be dealt with before {second}, but no order allows it"))
                .hint("If apply fails there, make these changes in two steps, or replace with `create_before_destroy`."),
        );
    }
    for ((change, item), dependencies) in plan.changes.iter_mut().zip(&items).zip(dependencies) {
        (change.create_first, change.dependencies) = (item.create_first, dependencies);
    }
    schedule.conclude(plan, &items);
    Ok(())
}

fn items(plan: &Plan) -> Vec<Item> {
    let by_address = plan.changes.iter().map(Change::address).zip(0..).into_group_map();
    let at = |address: &Address| by_address.get(address).into_iter().flatten().copied();
    // Which of several objects at one address is meant differs from user to user.
    let (certain, uncertain) = (PerGroup::default(), PerGroup::default());
    let old_needs = |change: &Change, dependencies: &Dependencies| {
        let has_several = |address: &&Address| at(address).count() > 1;
        let several = |all: &[Address]| Group::new(all.iter().filter(has_several).cloned());
        let doubtful =
            Vec::from_iter(dependencies.groups().iter().map(|group| uncertain.get(group, several)));
        let doubtful = doubtful.iter().flat_map(|group| group.iter());
        let doubtful = doubtful.chain(dependencies.loose().iter().filter(has_several));
        let mut needs = dependencies.flat_map(&certain, |address| at(address).exactly_one().ok());
        needs.extend(doubtful.flat_map(|address| made_from(plan, change, at(address).collect())));
        needs
    };
    let item = |(position, change): (usize, &Change)| Item {
        applies: change.action.applies(),
        deletes: change.action.deletes(),
        create_first: change.create_first,
        prepares: change.schema.is_node() && change.action.creates(),
        awaited: change.action.applies()
            && (change.schema.is_node()
                || (change.schema.is_member() && !change.action.creates() && plan.is_unfinished(position))),
        needs: change.needs.clone(),
        old_needs: plan
            .record_of(change)
            .map(|record| old_needs(change, &record.dependencies))
            .unwrap_or_default(),
        successor: change
            .key
            .deposed
            .and_then(|_| at(change.address()).find(|&other| plan.changes[other].after.is_some())),
        ..Item::default()
    };
    plan.changes.iter().enumerate().map(item).collect()
}

/// Picks, among the current and deposed objects at one address, those that `user`'s old value mentions. If
/// it mentions none, all count.
fn made_from(plan: &Plan, user: &Change, objects: Vec<usize>) -> Vec<usize> {
    let Some(user) = user.before.as_ref().filter(|_| objects.len() > 1) else { return objects };
    let values = || objects.iter().filter_map(|&at| Some((at, plan.changes[at].before.as_ref()?)));
    let is_mentioned = |(at, object): &(usize, &Value)| {
        let is_its_own = |text: &&str| !values().any(|(other, value)| other != *at && holds(value, text));
        object.children().filter_map(Value::as_str).filter(is_its_own).any(|text| holds(user, text))
    };
    let mentioned: Vec<_> = values().filter(is_mentioned).map(|(at, _)| at).collect();
    if mentioned.is_empty() { objects } else { mentioned }
}

fn add_implied_edges(plan: &Plan, inputs: &Inputs, items: &mut [Item]) {
    for (name, (positions, peers)) in plan.peers(inputs.config.catalog) {
        let Some(provider) = inputs.config.catalog.provider(name) else { continue };
        for (later, earlier) in (provider.precedence)(&peers) {
            items[positions[later]].yields_to.push(positions[earlier]);
        }
        let mut old_needs = Vec::new();
        for (dependent, dependency) in (provider.implied_edges)(&peers) {
            let item = &mut items[positions[dependent]];
            if peers[dependent].planned.is_some() && peers[dependency].planned.is_some() {
                item.implied.push(positions[dependency]);
            }
            if peers[dependent].prior.is_some() && peers[dependency].prior.is_some() {
                old_needs.push((positions[dependent], positions[dependency]));
            }
        }
        old_needs
            .into_iter()
            .into_group_map()
            .into_iter()
            .for_each(|(at, all)| items[at].old_needs.extend(all));
    }
}

/// Refuses two claims on one thing, and lets the old holder go before the new. Returns the
/// replacements whose old and new object claim the same.
fn add_claim_edges(
    plan: &Plan,
    inputs: &Inputs,
    items: &mut [Item],
) -> Result<Vec<(usize, Claim)>, Diagnostics> {
    let claims = |position: usize, value: &Option<Value>| {
        let change = &plan.changes[position];
        let tenancy = inputs.observations.tenancies.get(&change.provider);
        let project =
            tenancy.map_or((change.provider.as_str(), ""), |tenancy| (&tenancy.project_id, &tenancy.region));
        let claims = change.schema.claims.zip(value.as_ref()).map(|(claims, value)| claims(value));
        claims.unwrap_or_default().into_iter().map(move |claim| ((project, claim.key.clone()), claim))
    };
    let mut holders: BTreeMap<_, (usize, Claim)> = BTreeMap::new();
    let mut errors = Diagnostics::default();
    for (position, change) in plan.changes.iter().enumerate() {
        for (key, claim) in claims(position, &change.after) {
            match holders.get(&key) {
                Some(first) => errors.push(contested(plan, first, &(position, claim))),
                None => drop(holders.insert(key, (position, claim))),
            }
        }
    }
    let mut reclaimed = Vec::new();
    let releases = |change: &Change| change.action.deletes() || change.action == Action::Update;
    for (position, change) in plan.changes.iter().enumerate().filter(|(_, change)| releases(change)) {
        for (holder, _) in claims(position, &change.before).filter_map(|(key, _)| holders.get(&key)) {
            if *holder != position {
                items[*holder].takes_from.push(position);
            }
        }
        if change.action == Action::Replace {
            reclaimed.extend(change.kept_claims().into_iter().map(|claim| (position, claim)));
        }
    }
    errors.or(reclaimed)
}

fn contested(plan: &Plan, first: &(usize, Claim), second: &(usize, Claim)) -> Diagnostic {
    let name = |(change, _): &(usize, Claim)| &plan.changes[*change].key;
    let headline = match first.0 == second.0 {
        true => format!("{} claims {} twice", name(first), first.1.what),
        false => format!("{} and {} both claim {}", name(first), name(second), first.1.what),
    };
    let error = Code::Conflict.error(headline).hint("It can have only one owner. Keep one of the two.");
    [second, first].into_iter().fold(error, |error, holder| match plan.instance(holder.0) {
        Some(instance) => error.label(instance.span(&holder.1.path), format!("claimed for {}", name(holder))),
        None => error,
    })
}

/// The managed instances behind each change's edges. Data sources are not in state, so they are
/// looked through.
fn stored_dependencies(plan: &Plan, items: &[Item]) -> Vec<Dependencies> {
    let (mut all, of_groups) = (Vec::<Dependencies>::with_capacity(items.len()), PerGroup::default());
    for item in items {
        let behind = |others: &[usize]| {
            let address = |other: &usize| plan.changes[*other].address();
            let (managed, data): (Vec<_>, Vec<_>) =
                others.iter().partition(|at| address(at).mode == Mode::Managed);
            let managed = managed.into_iter().map(address).cloned().collect();
            Dependencies::union(data.into_iter().filter_map(|&at| all.get(at)).chain([&managed]))
        };
        let mut parts = Vec::from_iter(item.needs.groups().iter().map(|group| of_groups.get(group, behind)));
        parts.push(behind(&[item.needs.loose(), &item.implied].concat()));
        all.push(Dependencies::union(&parts));
    }
    all
}
