//! Creates that come at the same moment share a request, where the service takes a list.

use std::sync::{Arc, Mutex};

use futures::future::join_all;
use serde_json::{Value as Json, json};
use tokio::sync::oneshot;

use super::{Cloud, Collection, errors, locked};
use crate::net::ErrorKind;
use crate::providers::{Attributes, Error, Marker, ReadJson};

/// Few enough that a busy service answers before a proxy in front of it gives up.
const MAX_IN_A_REQUEST: usize = 25;

pub(super) type PendingCreates = Mutex<Vec<PendingCreate>>;

pub(super) struct PendingCreate {
    body: Attributes,
    marker: Marker,
    reply: oneshot::Sender<BulkOutcome>,
}

pub(super) enum BulkOutcome {
    Made(Json),
    /// It was the only one, or the list was refused. The caller sends it alone, and so gets its own error.
    NotMade,
    InDoubt(Error),
}

impl Cloud {
    /// `marker` is in `body`, and identifies the object in the answer.
    pub(super) async fn create_in_bulk(
        &self,
        collection: &Collection,
        body: &Attributes,
        marker: &Marker,
    ) -> BulkOutcome {
        let Some(field) = collection.bulk_by else { return BulkOutcome::NotMade };
        let queue = self.0.queue.entry(&format!("{} {}", collection.key(), body.string(field)));
        let (reply, answer) = oneshot::channel();
        let is_first = {
            let mut waiting = locked(&queue);
            waiting.push(PendingCreate { body: body.clone(), marker: marker.clone(), reply });
            waiting.len() == 1
        };
        if is_first {
            // A task of its own, since any caller may be dropped while others wait.
            tokio::spawn(self.clone().send_queued(collection.clone(), queue));
        }
        answer.await.unwrap_or_else(|_| BulkOutcome::InDoubt(errors::cut_short(collection.service)))
    }

    async fn send_queued(self, collection: Collection, queue: Arc<PendingCreates>) {
        self.wait_for_batch(|| locked(&queue).len()).await;
        let mut queue = std::mem::take(&mut *locked(&queue));
        queue.retain(|pending| !pending.reply.is_closed());
        let mut requests = Vec::new();
        while !queue.is_empty() {
            let rest = queue.split_off(queue.len().min(MAX_IN_A_REQUEST));
            requests.push(self.send_list(&collection, std::mem::replace(&mut queue, rest)));
        }
        join_all(requests).await;
    }

    async fn send_list(&self, collection: &Collection, queue: Vec<PendingCreate>) {
        let body = json!({ collection.many: Vec::from_iter(queue.iter().map(|pending| &pending.body)) });
        let answer = match queue.len() {
            1 => None,
            _ => Some(self.post(collection.service, &collection.path, &body).send().await),
        };
        for PendingCreate { marker, reply, .. } in queue {
            let is_its_own = |one: &&Json| {
                !collection.id_of(one).is_empty() && collection.marking.find(one).as_ref() == Some(&marker)
            };
            let fate = match &answer {
                Some(Ok(answer)) => match answer.items(collection.many).iter().find(is_its_own) {
                    Some(document) => BulkOutcome::Made(document.clone()),
                    None => BulkOutcome::InDoubt(errors::cut_short(collection.service)),
                },
                Some(Err(error)) if error.kind == ErrorKind::Uncertain => BulkOutcome::InDoubt(error.clone()),
                _ => BulkOutcome::NotMade,
            };
            // The caller may have been dropped.
            let _ = reply.send(fate);
        }
    }
}
