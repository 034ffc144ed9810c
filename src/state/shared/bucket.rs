//! The trait that an object store implements, and helpers for calling one from blocking code.

use std::sync::OnceLock;
use std::time::SystemTime;
use std::{io, panic, thread};

use tokio::runtime::{Builder, Runtime};

use crate::state::{Error, Result};

/// The most requests at a time.
const CONCURRENCY: usize = 8;
const STACK_BYTES: usize = 16 << 20;

pub struct Fetched {
    pub bytes: Vec<u8>,
    /// By the store's clock, to the second.
    pub modified: Option<SystemTime>,
}

/// Each call retries transient errors. A read must see every finished write, while a list may lag.
pub trait Bucket: Send + Sync {
    fn get(&self, name: &str) -> Result<Option<Fetched>>;

    /// False if the name is taken, perhaps by an earlier try of this same call.
    fn create(&self, name: &str, bytes: &[u8]) -> Result<bool>;

    fn put(&self, name: &str, bytes: &[u8]) -> Result<()>;

    fn delete(&self, name: &str) -> Result<()>;

    /// The names that follow `folder`, which ends in a slash, with the times of their last writes.
    fn list(&self, folder: &str) -> Result<Vec<(String, Option<SystemTime>)>>;
}

/// Runs `work` on a runtime of its own, so that it may be called from inside another, and so that a
/// lease is renewed while that one is busy.
pub fn wait<T: Send>(work: impl AsyncFnOnce() -> Result<T> + Send) -> Result<T> {
    static RUNTIME: OnceLock<io::Result<Runtime>> = OnceLock::new();
    let runtime = RUNTIME.get_or_init(|| Builder::new_multi_thread().worker_threads(1).enable_all().build());
    let runtime = runtime.as_ref().map_err(no_thread)?;
    thread::scope(|scope| {
        let worker = thread::Builder::new().stack_size(STACK_BYTES);
        let worker = worker.spawn_scoped(scope, move || runtime.block_on(work()));
        worker.map_err(|cause| no_thread(&cause))?.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
    })
}

pub(super) fn no_thread(cause: &io::Error) -> Error {
    Error::Other { message: format!("cannot start a thread: {cause}"), hint: None }
}

/// The results are in the order of `items`.
pub(super) fn in_parallel<I: Sync, T: Send>(
    items: &[I],
    work: impl Fn(&I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let work = &work;
    thread::scope(|scope| {
        let share = items.len().div_ceil(CONCURRENCY).max(1);
        let mut workers = Vec::new();
        for share in items.chunks(share) {
            let all = move || share.iter().map(work).collect::<Result<Vec<_>>>();
            let worker = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, all);
            workers.push(worker.map_err(|cause| no_thread(&cause))?);
        }
        let mut results = Vec::new();
        for worker in workers {
            results.extend(worker.join().unwrap_or_else(|cause| panic::resume_unwind(cause))?);
        }
        Ok(results)
    })
}
