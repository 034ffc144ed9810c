//! Writes that are safe to repeat, and safe beside other writers.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::Value as Json;

use super::bulk::BulkOutcome;
use super::{Cloud, Collection, Request};
use crate::net::{Backoff, ErrorKind, Policy, Retry};
use crate::providers::json::entries;
use crate::providers::{Attributes, Error, Marker, Operation, ReadJson, Result};

/// How long a write is repeated that other writers keep getting ahead of.
const LOST_RACE_TIMEOUT: Duration = Duration::from_secs(30);

impl Cloud {
    /// Sends a request that must not take effect twice. When its outcome is unknown, it is repeated
    /// only if `effect`, which looks for its result in the cloud, finds nothing. Gives the answer, or that result.
    pub async fn send_once<'a, Found: Future<Output = Result<Option<Json>>>>(
        &'a self,
        request: impl Fn() -> Request<'a>,
        effect: impl Fn() -> Found,
    ) -> Result<Json> {
        self.send_once_after(None, request, effect).await
    }

    /// `earlier` is the failure of a first attempt that was made in some other way.
    async fn send_once_after<'a, Found: Future<Output = Result<Option<Json>>>>(
        &'a self,
        mut earlier: Option<Error>,
        request: impl Fn() -> Request<'a>,
        effect: impl Fn() -> Found,
    ) -> Result<Json> {
        let (mut retry, mut is_repeat) = (Retry::new(Policy::DEFAULT), false);
        loop {
            let request = request().repeatable(false);
            let service = request.service;
            let result = match earlier.take() {
                Some(error) => Err(error),
                None => request.send().await,
            };
            let error = match result {
                // A refusal of the repeat may mean that the first request got through after all.
                Err(error) if error.kind == ErrorKind::Uncertain || is_repeat => error,
                certain => return certain,
            };
            let pause =
                retry.after(error.kind, error.retry_after).filter(|_| error.kind == ErrorKind::Uncertain);
            if let Some(pause) = pause {
                self.0.health.report(service, &error, pause);
                tokio::time::sleep(pause.length).await;
            }
            match effect().await {
                Ok(Some(found)) => return Ok(found),
                Ok(None) if pause.is_some() => is_repeat = true,
                _ => return Err(error.of_kind(ErrorKind::Uncertain)),
            }
        }
    }

    /// Creates an object with a marker, and never a duplicate of it. Gives the document as first answered.
    pub async fn create(&self, collection: &Collection, body: Attributes, marker: &Marker) -> Result<Json> {
        self.create_beside(collection, body, Attributes::new(), marker).await
    }

    /// [`Cloud::create`] with more in the request than the object, such as scheduler hints.
    pub async fn create_beside(
        &self,
        collection: &Collection,
        mut body: Attributes,
        mut beside: Attributes,
        marker: &Marker,
    ) -> Result<Json> {
        let description = body.string("description").to_owned();
        collection.marking.put(&mut body, marker);
        let earlier = match self.create_in_bulk(collection, &body, marker).await {
            BulkOutcome::Made(document) => return Ok(document),
            BulkOutcome::NotMade => None,
            BulkOutcome::InDoubt(error) => Some(error),
        };
        beside.extend(entries(collection.wrap(body)));
        let body = Json::Object(beside);
        let repeated = AtomicBool::new(false);
        let marked = || self.list_marked(collection, marker, &description);
        let effect = || async {
            repeated.store(true, Ordering::Relaxed);
            Ok(marked().await?.pop().map(|found| collection.wrap(entries(found))))
        };
        let answer = self
            .send_once_after(earlier, || self.post(collection.service, &collection.path, &body), effect)
            .await?;
        let document = collection.open(answer)?;
        if repeated.into_inner() {
            // A request that was given up on may have been carried out late.
            for twin in
                marked().await?.iter().filter(|one| collection.id_of(one) != collection.id_of(&document))
            {
                self.delete(collection.service, collection.member(collection.id_of(twin))).optional().await?;
            }
        }
        Ok(document)
    }

    /// Reads a Neutron object, and writes the fields that `change` gives unless someone else has
    /// written in between. Gives the object as it is then; `None` if it is gone.
    pub async fn modify(
        &self,
        collection: &Collection,
        id: &str,
        change: impl Fn(&Json) -> Attributes,
    ) -> Result<Option<Json>> {
        let path = collection.member(id);
        let _lock = self.lock(&path).await;
        let mut backoff = Backoff::new(LOST_RACE_TIMEOUT);
        loop {
            let Some(document) = self.read(collection, id).await? else { return Ok(None) };
            let body = change(&document);
            if body.is_empty() {
                return Ok(Some(document));
            }
            let mut request = self.put(collection.service, &path, &collection.wrap(body));
            if let Some(revision) = document["revision_number"].as_u64() {
                request = request.header("if-match", format!("revision_number={revision}"));
            }
            match request.send().await {
                Ok(_) => return self.read(collection, id).await,
                Err(error) if error.has_status(412) && backoff.wait().await => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// Deletes an object, and returns once it is gone.
    pub async fn remove(&self, collection: &Collection, id: &str, operation: &Operation) -> Result<()> {
        if id.is_empty() {
            return Ok(());
        }
        let accepted = self.delete(collection.service, collection.member(id)).optional().await?;
        match (accepted, collection.phases) {
            (Some(_), Some(_)) => self.wait_gone(collection, id, operation).await,
            _ => Ok(()),
        }
    }
}
