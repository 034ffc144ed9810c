//! Handles the requests of a killed run that the cloud carries out only after the next run has looked. An
//! intent for which no object is found is kept, and an apply that follows a kill plans again at its end.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::{Connections, Planned, Result, observe};
use crate::graph::{Address, Selector};
use crate::plan::{Inputs, Plan, is_recorded};
use crate::providers::{Marker, catalog};
use crate::state::{Intent, State, Store};

/// How long to wait for an earlier run's create that this run has not repeated. If it was repeated, that took
/// as long as the original.
const GRACE: Duration = Duration::from_secs(3);

/// Keeps the intents in a cloud for which no object was found. An object that still appears is tainted, since
/// another may have been created at its address.
pub(super) fn keep_intents(baseline: &mut State, inputs: &Inputs) {
    let observations = &inputs.observations;
    let unseen = observations.recovered.iter().filter(|(_, found)| found.is_none());
    let unseen =
        unseen.filter_map(|(token, _)| Some((token.as_str(), inputs.state.intents.get(token)?.clone())));
    // Neutron may roll back a create that has shown its object, and then make it again under another id.
    let gone = observations.refreshed.iter().filter(|(_, seen)| seen.is_none());
    let gone = gone.filter_map(|(key, _)| {
        let record = inputs.state.objects.get(key)?;
        let intent = Intent { address: key.address.clone(), record: (**record).clone() };
        Some((Marker::noted_on(&record.object)?, intent))
    });
    for (token, mut intent) in unseen.chain(gone) {
        if observations.tenancies.contains_key(&intent.record.provider) {
            intent.record.tainted = Some("the cloud carried out an earlier run's request late".into());
            baseline.intents.insert(token.to_owned(), intent);
        }
    }
}

/// Whether the object of an intent has appeared since the plan looked for it.
pub(super) async fn has_arrived(Planned { connections, plan, .. }: &Planned) -> bool {
    observe::recover(connections, &plan.baseline).await.is_ok_and(|found| found.values().any(Option::is_some))
}

/// Drops the intents whose object is still missing, or is in state. After an error, the next run does.
pub(super) async fn drop_resolved_intents(
    connections: &Connections,
    plan: &Plan,
    began: Instant,
    state: &mut State,
) {
    let is_repeated = |intent: &Intent| {
        plan.changes.iter().any(|change| change.action.creates() && *change.address() == intent.address)
    };
    if !state.intents.values().all(is_repeated) {
        sleep_until(began + GRACE).await;
    }
    for (token, found) in observe::recover(connections, state).await.unwrap_or_default() {
        let Some(kind) = state.intents.get(&token).map(|intent| intent.address.kind.clone()) else {
            continue;
        };
        if found.is_none_or(|found| is_recorded(catalog(), state, &kind, &found.object)) {
            state.intents.remove(&token);
        }
    }
}

/// Whether a request of an earlier run may still take effect while `planned` is applied.
pub(super) fn are_possible(planned: &Planned, store: &Store) -> bool {
    (store.follows_kill() || !planned.plan.baseline.intents.is_empty())
        && !planned.connections.tenancies().is_empty()
}

/// Plans again from `state`, in which the apply of `planned` has ended. Returns whether the cloud has changed
/// during that apply, so that the new plan must be applied too.
pub(super) async fn replan(planned: &mut Planned, state: &State, complete: bool) -> Result<bool> {
    planned.inputs.options.replace = still_to_replace(planned, state);
    if let Err(errors) = planned.replan(state.clone()).await {
        // The apply's own outcome stands, unless it would hide that an object may have appeared late.
        return if complete && !state.intents.is_empty() { Err(errors) } else { Ok(false) };
    }
    let (plan, observations) = (&planned.plan, &planned.inputs.observations);
    let watched = state.intents.iter().filter(|(_, intent)| intent.record.tainted.is_some());
    let arrived: BTreeSet<&Address> = watched
        .filter(|(token, _)| observations.recovered.get(*token).is_some_and(Option::is_some))
        .map(|(_, intent)| &intent.address)
        .collect();
    let is_overtaken = plan.changes.iter().any(|change| {
        let history = &change.history;
        let has_news = history.gone || !history.drifted.is_empty() || arrived.contains(change.address());
        history.late || (has_news && change.is_shown())
    });
    Ok(is_overtaken || (!complete && observations.refreshed.values().any(Option::is_none)))
}

/// `--replace` must not replace the replacement.
fn still_to_replace(Planned { plan, inputs, .. }: &Planned, state: &State) -> Vec<Selector> {
    let is_asked = |address| inputs.options.replace.iter().any(|selector| selector.contains(address));
    let attributes = |state: &State, key| state.objects.get(key).map(|one| one.object.attributes.clone());
    plan.deleted_keys()
        .filter(|key| is_asked(&key.address) && attributes(state, key) == attributes(&plan.baseline, key))
        .map(|key| Selector::Resource(key.address.clone()))
        .collect()
}
