//! Talks to OpenStack's services. It knows collections of JSON documents, and no resource type.
//!
//! The futures that everything else awaits are boxed. Otherwise the compiler proves anew, for every
//! method of every type, that the SDK's huge ones are `Send`.

mod bulk;
mod collection;
mod failure;
mod health;
mod json;
mod login;
mod marking;
mod reader;
mod request;
mod service;
mod session;
mod throttle;
mod transport;
mod upload;
mod writer;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::Value as Json;
use tokio::sync::{OnceCell, OwnedMutexGuard};

pub use collection::{Batching, Collection, Phases, escape};
pub use failure::Failure;
pub use json::{Lookup, entries};
pub use marking::{DESCRIPTION_LIMIT, Mark, Marking};
pub use request::{Backoff, Request};
pub use service::Service;
pub use session::{Scope, Session};

use super::credentials::Credentials;
use crate::providers::{Result, Shared};

/// A logged-in cloud. Clones share everything.
#[derive(Clone)]
pub struct Cloud(Shared<Inner>);

struct Inner {
    session: Session,
    stack_id: String,
    health: health::Health,
    throttles: Registry<throttle::Throttle>,
    orders: Registry<bulk::Orders>,
    readers: Registry<reader::Queue>,
    crowd: reader::Crowd,
    lists: Registry<OnceCell<Arc<[Json]>>>,
    locks: Registry<tokio::sync::Mutex<()>>,
}

impl Cloud {
    pub async fn connect(credentials: Credentials, stack_id: &str) -> Result<Self> {
        Ok(Self(Shared::new(Inner {
            session: Session::open(credentials).await?,
            stack_id: stack_id.to_owned(),
            health: Default::default(),
            throttles: Registry::new(throttle::Throttle::new),
            orders: Registry::new(Default::default),
            readers: Registry::new(Default::default),
            crowd: Mutex::default(),
            lists: Registry::new(OnceCell::new),
            locks: Registry::new(Default::default),
        })))
    }

    pub fn session(&self) -> &Session {
        &self.0.session
    }

    /// Who we are, and where.
    pub fn scope(&self) -> &Scope {
        &self.0.session.scope
    }

    pub fn stack_id(&self) -> &str {
        &self.0.stack_id
    }

    /// Makes writers to one thing take turns, in their order of arrival.
    pub async fn lock(&self, key: &str) -> OwnedMutexGuard<()> {
        self.0.locks.entry(key).lock_owned().await
    }

    /// [`Cloud::list`], asked once per run. For what a run does not change, such as flavors.
    pub async fn list_once(&self, collection: &Collection, query: &[(&str, &str)]) -> Result<Arc<[Json]>> {
        let cell = self.0.lists.entry(&format!("{}?{query:?}", collection.key()));
        cell.get_or_try_init(|| async { Ok(self.list(collection, query).await?.into()) }).await.cloned()
    }

    /// [`Cloud::read`], asked once per run.
    pub async fn read_once(&self, collection: &Collection, id: &str) -> Result<Option<Json>> {
        let cell = self.0.lists.entry(&format!("{}/{id:?}", collection.key()));
        let read = || async { Result::Ok(self.read(collection, id).await?.into_iter().collect()) };
        Ok(cell.get_or_try_init(read).await?.first().cloned())
    }
}

/// Shared things by name, each made at its first use.
struct Registry<T> {
    entries: Mutex<HashMap<String, Arc<T>>>,
    make: fn() -> T,
}

impl<T> Registry<T> {
    fn new(make: fn() -> T) -> Self {
        Self { entries: Mutex::default(), make }
    }

    fn entry(&self, key: &str) -> Arc<T> {
        locked(&self.entries).entry(key.to_owned()).or_insert_with(|| Arc::new((self.make)())).clone()
    }
}

/// None of our critical sections can leave its data half changed, so poison is of no concern.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
