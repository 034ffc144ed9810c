//! Prunes the objects that a manifest no longer has: deletes them, or only gives up its fields in them.

use std::collections::HashSet;

use reqwest::Method;
use serde_json::{Value as Json, json};
use tokio::time::sleep;

use super::ObjectRef;
use super::apply::{Applier, MANAGER_PREFIX, POLL, managers, was_created_by_kplan};
use super::client::{JSON, Reply, retry};
use super::discovery::Location;
use crate::providers::{Error, Operation, ReadJson, Result};

#[derive(Debug, PartialEq)]
enum PruneAction {
    /// It was there before, or is no longer ours. Withdrawing our fields could break it.
    Leave,
    /// Another manifest or a chart wants it too, and the last to go deletes it.
    Withdraw,
    Delete,
}

fn prune_action(live: &Json, manager: &str) -> PruneAction {
    let is_other_owner =
        |other: &str| other != manager && (other.starts_with(MANAGER_PREFIX) || other == "helm");
    match was_created_by_kplan(live) && managers(live).any(|other| other == manager) {
        false => PruneAction::Leave,
        true if managers(live).any(is_other_owner) => PruneAction::Withdraw,
        true => PruneAction::Delete,
    }
}

impl Applier<'_> {
    /// Prunes what is in `previous` and not `kept`. Each rank is gone before the next is touched,
    /// so that an operator outlives the objects whose finalizers it must clear.
    pub async fn prune(
        &self,
        previous: &[ObjectRef],
        kept: &[Location],
        operation: &Operation,
    ) -> Result<()> {
        let mut settled: HashSet<_> = kept.iter().map(Location::identity).collect();
        let mut previous: Vec<_> = previous.iter().collect();
        previous.sort_by_key(|object| object.rank());
        previous.reverse();
        for stage in previous.chunk_by(|one, next| one.rank() == next.rank()) {
            let mut deleting = Vec::new();
            for object in stage {
                let location = retry(operation, || self.api.locate_in_any_version(object)).await?;
                let Some(location) = location.filter(|location| settled.insert(location.identity())) else {
                    continue;
                };
                let deleted = retry(operation, || self.prune_one(&location)).await;
                let failed = |error| Error::new(format!("cannot delete {}: {error}", location.object));
                if let Some(uid) = deleted.map_err(failed)? {
                    deleting.push((location, uid));
                }
            }
            for (location, uid) in deleting {
                self.await_gone(&location, &uid, operation).await?;
            }
        }
        Ok(())
    }

    /// Returns the object's uid, if it is being deleted. Each write holds only for the version that
    /// was judged, since another set may be taking or leaving the object just now.
    async fn prune_one(&self, location: &Location) -> Result<Option<Json>> {
        while let Some(live) = self.api.client.get(&location.path).await? {
            let metadata = &live["metadata"];
            let (answer, deleted) = match prune_action(&live, &self.manager) {
                PruneAction::Leave => break,
                PruneAction::Withdraw => (self.withdraw(location, &live).await?, None),
                PruneAction::Delete => {
                    let held =
                        json!({"uid": metadata["uid"], "resourceVersion": metadata["resourceVersion"]});
                    let options = json!({"propagationPolicy": "Background", "preconditions": held});
                    let answer =
                        self.api.client.request(Method::DELETE, &location.path, JSON, Some(&options));
                    (answer.await?, Some(metadata["uid"].clone()))
                }
            };
            match answer.status {
                404 | 409 => sleep(POLL / 5).await,
                _ => return answer.accepted().map(|_| deleted),
            }
        }
        Ok(None)
    }

    async fn withdraw(&self, location: &Location, live: &Json) -> Result<Reply> {
        let (object, version) = (&location.object, &live["metadata"]["resourceVersion"]);
        let metadata = json!({"name": object.name, "resourceVersion": version});
        let nothing = json!({"apiVersion": object.api_version, "kind": object.kind, "metadata": metadata});
        let answer = self.send(location, &nothing, "").await?;
        if answer.status != 422 {
            return Ok(answer);
        }
        // It is not valid without our fields, so they stay, with no owner.
        let entries = live["metadata"].items("managedFields").iter();
        let others: Vec<_> = entries.filter(|entry| entry["manager"] != *self.manager).collect();
        let patch = json!({"metadata": {"resourceVersion": version, "managedFields": others}});
        self.api
            .client
            .request(Method::PATCH, &location.path, "application/merge-patch+json", Some(&patch))
            .await
    }

    async fn await_gone(&self, location: &Location, uid: &Json, operation: &Operation) -> Result<()> {
        let read = || retry(operation, || self.api.client.get(&location.path));
        while let Some(live) = read().await?.filter(|live| live["metadata"]["uid"] == *uid) {
            let finalizers: Vec<_> =
                live["metadata"].items("finalizers").iter().filter_map(Json::as_str).collect();
            let held = (!finalizers.is_empty()).then(|| format!(" (finalizers: {})", finalizers.join(", ")));
            operation.waiting_for(format!("{} to go{}", location.object, held.unwrap_or_default()));
            sleep(POLL).await;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_kplan_made_and_nobody_else_wants_is_deleted() {
        for (created, managers, expected) in [
            (true, &["kplan-a", "kubectl-edit"][..], PruneAction::Delete),
            (true, &["kplan-a", "kplan-b"], PruneAction::Withdraw),
            (true, &["kplan-a", "helm"], PruneAction::Withdraw),
            (true, &["kplan-b"], PruneAction::Leave),
            (true, &["kubectl-create"], PruneAction::Leave),
            (false, &["kplan-a"], PruneAction::Leave),
        ] {
            let fields: Vec<_> = managers.iter().map(|manager| json!({"manager": manager})).collect();
            let annotations = if created { json!({"kplan/created": "true"}) } else { json!({}) };
            let live = json!({"metadata": {"annotations": annotations, "managedFields": fields}});
            assert_eq!(prune_action(&live, "kplan-a"), expected, "{managers:?}");
        }
    }
}
