//! Statuses, and waiting for them. Magnum queues most requests and answers at once, so just after
//! one, an object may be missing or still show how the previous operation ended.

use std::time::{Duration, Instant};

use chrono::Utc;
use itertools::Itertools;
use serde_json::Value as Json;

use crate::net::Backoff;
use crate::providers::openstack::api::{Cloud, Collection, Request};
use crate::providers::{Attribute, Attributes, Error, Object, Operation, ReadJson, Result};

/// How long a request may sit in Magnum's queue. One that is dropped there leaves no trace.
pub const QUEUE_TIMEOUT: Duration = Duration::from_secs(120);
/// How long to look for what a create, whose answer was lost, may have queued.
pub const QUEUE_GRACE: Duration = Duration::from_secs(5);
const QUEUED_AT: &str = "queued_at";

pub fn attributes() -> [Attribute; 3] {
    [
        Attribute::string("status", "Magnum's status, such as `UPDATE_COMPLETE`.").volatile(),
        Attribute::string("status_reason", "Magnum's words on the status.").volatile(),
        Attribute::string(
            "unfinished",
            "What has failed or is under way, which the next apply sees through.",
        )
        .volatile(),
    ]
}

pub fn is_busy(document: &Json) -> bool {
    document.string("status").ends_with("_IN_PROGRESS")
}

pub fn has_failed(document: &Json) -> bool {
    let status = document.string("status");
    status.ends_with("_FAILED") || status == "ROLLBACK_COMPLETE"
}

/// Only these need a replacement. After a failed update it still runs its users' work.
pub fn is_beyond_repair(document: &Json) -> bool {
    document["status"] == "CREATE_FAILED" || document.string("status").starts_with("DELETE_")
}

/// As in "the cluster is in CREATE_FAILED: No valid host was found".
pub fn describe(noun: &str, document: &Json) -> String {
    let faults = document["faults"].as_object().into_iter().flatten();
    let mut faults =
        faults.filter_map(|(group, reason)| Some(format!("{group}: {}", reason.as_str()?.trim())));
    let reasons = match document.text("status_reason") {
        Some(reason) => reason.trim().to_owned(),
        None => faults.join("; "),
    };
    let colon = if reasons.is_empty() { "" } else { ": " };
    format!("the {noun} is in {}{colon}{reasons}", document.string("status"))
}

pub fn failure(noun: &str, document: &Json) -> Error {
    Error::refused(describe(noun, document))
}

/// One cluster or node group, being waited for.
pub struct Watcher<'a> {
    pub cloud: &'a Cloud,
    pub collection: Collection,
    pub id: &'a str,
    pub operation: &'a Operation,
}

impl Watcher<'_> {
    pub async fn read(&self) -> Result<Json> {
        self.cloud.require(&self.collection, self.id).await
    }

    pub async fn look(&self) -> Result<Option<Json>> {
        self.cloud.read(&self.collection, self.id).await
    }

    /// Waits for a sign that a request has left the queue. The object may not exist.
    pub async fn wait_dequeued(&self, sign: impl Fn(Option<&Json>) -> bool) -> Result<()> {
        self.operation.waiting_for("Magnum to take up the request");
        let started = Instant::now();
        let verdict = |document: Option<Json>| match document {
            _ if sign(document.as_ref()) => Ok(Some(())),
            _ if started.elapsed() < QUEUE_TIMEOUT => Ok(None),
            _ => {
                let noun = self.collection.noun;
                let now = document
                    .map_or_else(|| format!("there is no such {noun}"), |found| describe(noun, &found));
                Err(Error::new(format!("Magnum accepted the request but has not acted on it: {now}"))
                    .hint("Only the log of magnum-conductor says why. Ask the cloud's operator."))
            }
        };
        self.cloud.poll(&self.collection, self.id, verdict).await
    }

    /// Waits while `going_on`. `None` if the object is gone.
    async fn wait_while(&self, going_on: impl Fn(&Json) -> bool) -> Result<Option<Json>> {
        let verdict = |document: Option<Json>| match document {
            Some(found) if going_on(&found) => {
                self.operation.waiting_for(format!("Magnum: {}", describe(self.collection.noun, &found)));
                Ok(None)
            }
            settled => Ok(Some(settled)),
        };
        self.cloud.poll(&self.collection, self.id, verdict).await
    }

    /// The object once nothing is in progress, whether or not that has succeeded.
    pub async fn wait_idle(&self) -> Result<Json> {
        self.wait_while(is_busy).await?.ok_or_else(|| self.collection.not_found(self.id))
    }

    /// Waits for a cluster's status to catch up with that of one of its groups. Another group may keep it busy for ever.
    pub async fn catch_up(&self) -> Result<()> {
        let started = Instant::now();
        self.wait_while(|found| is_busy(found) && started.elapsed() < QUEUE_TIMEOUT).await.map(drop)
    }

    pub async fn completed(&self) -> Result<Json> {
        let document = self.wait_idle().await?;
        if has_failed(&document) { Err(failure(self.collection.noun, &document)) } else { Ok(document) }
    }

    pub async fn created(&self) -> Result<Json> {
        self.wait_dequeued(|document| document.is_some()).await?;
        self.completed().await
    }

    /// The object once it can take a change. Magnum drops those that come during its creation.
    pub async fn wait_created(&self) -> Result<Json> {
        match self.wait_while(|found| found["status"] == "CREATE_IN_PROGRESS").await? {
            None => Err(self.collection.not_found(self.id)),
            Some(found) if is_beyond_repair(&found) => Err(failure(self.collection.noun, &found)),
            Some(found) => Ok(found),
        }
    }

    pub fn deletion(&self) -> Request<'_> {
        self.cloud.delete(self.collection.service, self.collection.member(self.id))
    }

    pub async fn delete(&self) -> Result<()> {
        let Some(before) = self.look().await? else { return Ok(()) };
        if before["status"] != "DELETE_IN_PROGRESS" {
            self.deletion().optional().await?;
            let is_deleting = |now: &Json| *now != before && now.string("status").starts_with("DELETE_");
            self.wait_dequeued(|document| document.is_none_or(is_deleting)).await?;
        }
        match self.wait_while(|found| !has_failed(found)).await? {
            None => Ok(()),
            Some(left) => Err(failure(self.collection.noun, &left)),
        }
    }
}

/// Records that Magnum has accepted a create, which may then take a while to show.
pub async fn note_queued(operation: &Operation) -> Result<()> {
    operation.note(Attributes::from_iter([(QUEUED_AT.to_owned(), Utc::now().timestamp().into())])).await
}

/// For how much longer what an unfinished create asked for may still turn up.
pub fn time_left_in_queue(attempt: &Object) -> Duration {
    let age = Utc::now().timestamp().unsigned_abs().saturating_sub(attempt.private.count(QUEUED_AT));
    QUEUE_TIMEOUT.saturating_sub(Duration::from_secs(age)).max(QUEUE_GRACE)
}

/// Looks again and again for what a create may have queued.
pub async fn look_for<Found: Future<Output = Result<Option<Json>>>>(
    timeout: Duration,
    look: impl Fn() -> Found,
) -> Result<Option<Json>> {
    let (mut backoff, started, mut has_reported) = (Backoff::new(timeout), Instant::now(), false);
    loop {
        let found = look().await?;
        if found.is_some() || !backoff.wait().await {
            return Ok(found);
        }
        let left = timeout.saturating_sub(started.elapsed()).as_secs();
        if started.elapsed() > QUEUE_GRACE && left > 0 && !std::mem::replace(&mut has_reported, true) {
            tracing::warn!(
                "Waiting up to {left}s more for what Magnum has accepted to create, but does not list."
            );
        }
    }
}
