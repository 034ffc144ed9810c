//! What kplan remembers between runs. It knows nothing of resource types.
//!
//! A stack's folder holds its state twice: as a JSON snapshot with a journal of later commits, and
//! in sled. Each copy can tell when it is damaged, and is then made anew from the other.

mod database;
mod error;
mod files;
mod journal;
mod lock;
mod lock_file;
mod model;
mod recovery;
#[cfg(test)]
mod samples;
mod seal;
mod snapshot;
mod store;
#[cfg(test)]
mod tests;
mod wire;

pub use error::{Error, Result};
pub use files::{create_private_folder, write_atomically};
pub use lock::{Holder, holder};
pub use lock_file::{LockFile, StackLock};
pub use model::{
    Attributes, Intent, Mutation, Object, ObjectKey, Output, Pin, Record, State, Tenancy, random_id,
};
pub use store::{Store, exists, read};
pub use wire::Version;
