//! Creates that come at the same moment share a request, where the service takes a list.

use std::sync::{Arc, Mutex};

use futures::future::join_all;
use serde_json::{Value as Json, json};
use tokio::sync::oneshot;

use super::{Cloud, Collection, Mark, errors, locked};
use crate::net::ErrorKind;
use crate::providers::{Attributes, Error, ReadJson};

/// Few enough that a busy service answers before a proxy in front of it gives up.
const MOST_IN_A_REQUEST: usize = 25;

pub(super) type Orders = Mutex<Vec<Order>>;

pub(super) struct Order {
    body: Attributes,
    mark: Mark,
    reply: oneshot::Sender<Fate>,
}

pub(super) enum Fate {
    Made(Json),
    /// It had no company, or the list was refused. On its own, it gets an error of its own.
    NotMade,
    InDoubt(Error),
}

impl Cloud {
    /// `body` bears `mark`.
    pub(super) async fn create_in_bulk(
        &self,
        collection: &Collection,
        body: &Attributes,
        mark: &Mark,
    ) -> Fate {
        let Some(field) = collection.bulk_by else { return Fate::NotMade };
        let orders = self.0.orders.entry(&format!("{} {}", collection.key(), body.string(field)));
        let (reply, answer) = oneshot::channel();
        let is_first = {
            let mut waiting = locked(&orders);
            waiting.push(Order { body: body.clone(), mark: mark.clone(), reply });
            waiting.len() == 1
        };
        if is_first {
            // A task of its own, since any caller may be dropped while others wait.
            tokio::spawn(self.clone().send_orders(collection.clone(), orders));
        }
        answer.await.unwrap_or_else(|_| Fate::InDoubt(errors::cut_short(collection.service)))
    }

    async fn send_orders(self, collection: Collection, orders: Arc<Orders>) {
        self.gather(|| locked(&orders).len()).await;
        let mut orders = std::mem::take(&mut *locked(&orders));
        orders.retain(|order| !order.reply.is_closed());
        let mut requests = Vec::new();
        while !orders.is_empty() {
            let rest = orders.split_off(orders.len().min(MOST_IN_A_REQUEST));
            requests.push(self.send_list(&collection, std::mem::replace(&mut orders, rest)));
        }
        join_all(requests).await;
    }

    async fn send_list(&self, collection: &Collection, orders: Vec<Order>) {
        let body = json!({ collection.many: Vec::from_iter(orders.iter().map(|order| &order.body)) });
        let answer = match orders.len() {
            1 => None,
            _ => Some(self.post(collection.service, &collection.path, &body).send().await),
        };
        for Order { mark, reply, .. } in orders {
            let is_its_own = |one: &&Json| {
                !collection.id_of(one).is_empty() && collection.marking.find(one).as_ref() == Some(&mark)
            };
            let fate = match &answer {
                Some(Ok(answer)) => match answer.items(collection.many).iter().find(is_its_own) {
                    Some(document) => Fate::Made(document.clone()),
                    None => Fate::InDoubt(errors::cut_short(collection.service)),
                },
                Some(Err(error)) if error.kind == ErrorKind::Uncertain => Fate::InDoubt(error.clone()),
                _ => Fate::NotMade,
            };
            // The caller may have been dropped.
            let _ = reply.send(fate);
        }
    }
}
