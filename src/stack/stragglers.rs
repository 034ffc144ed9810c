//! A create may still be on its way through the cloud when the next run looks for its object. So an
//! intent of which nothing is found is kept, and looked for once more when an apply has ended.

use super::{Links, observe};
use crate::lang::{Diagnostic, Diagnostics};
use crate::plan::{Inputs, is_recorded};
use crate::providers::catalog;
use crate::state::State;

/// Keeps those of a cloud. Whatever comes of one is tainted, since another object has its place.
pub(super) fn keep_watching(baseline: &mut State, inputs: &Inputs) {
    let observations = &inputs.observations;
    for (token, _) in observations.recovered.iter().filter(|(_, found)| found.is_none()) {
        let intent = inputs.state.intents.get(token);
        if let Some(intent) = intent.filter(|one| observations.tenancies.contains_key(&one.record.provider)) {
            let mut intent = intent.clone();
            intent.record.tainted = Some("the cloud carried out an earlier run's request late".into());
            baseline.intents.insert(token.clone(), intent);
        }
    }
}

/// Drops the intents of which there is still nothing. If the look fails, the next run has another.
pub(super) async fn look_again(links: &Links, state: &mut State) -> Diagnostics {
    let mut faults = Diagnostics::default();
    for (token, found) in observe::recover(links, state).await.unwrap_or_default() {
        let Some(address) = state.intents.get(&token).map(|intent| intent.address.clone()) else { continue };
        if found.is_none_or(|found| is_recorded(catalog(), state, &address.kind, &found.object)) {
            state.intents.remove(&token);
            continue;
        }
        let fault =
            Diagnostic::error(format!("an earlier run's request for {address} has been carried out late"));
        faults.push(fault.hint("Run this again: it finds that object, and deletes it."));
    }
    faults
}
