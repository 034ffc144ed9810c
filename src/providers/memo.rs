//! What concurrent calls of one run share: values by name, and the lock around them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Shared values by name, each made at its first use. With a `OnceCell` as the value, all who ask for
/// one name share one request.
#[derive(Default)]
pub struct Memo<T>(Mutex<HashMap<String, Arc<T>>>);

impl<T: Default> Memo<T> {
    pub fn entry(&self, name: &str) -> Arc<T> {
        locked(&self.0).entry(name.to_owned()).or_default().clone()
    }

    /// Empties it, and gives what it held.
    pub fn take(&self) -> HashMap<String, Arc<T>> {
        std::mem::take(&mut locked(&self.0))
    }
}

/// None of our critical sections can leave its data half changed, so a poisoned lock is still good.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
