//! What kplan remembers between runs, and how that is stored. It knows nothing of resource types.
//!
//! By default a stack's state is in a local folder, twice: as a JSON snapshot with a journal of later
//! commits, and in sled. Each copy can detect its own damage, and is then rebuilt from the other. With a
//! `state` block, it is in a [`shared`] log instead. A [`Location`] is either of the two, and a [`Store`] is one
//! that is locked for writing.

mod database;
mod error;
mod files;
mod journal;
mod keys;
mod local;
mod location;
mod lock;
mod lock_file;
mod model;
mod recovery;
#[cfg(test)]
mod samples;
mod seal;
pub mod shared;
mod snapshot;
mod store;
#[cfg(test)]
mod tests;
mod wire;

pub use error::{Error, Result};
pub use files::{create_private_folder, folder_of, write_atomically};
pub use keys::{Encryption, Keyring, check_recipient};
pub use local::{exists, read};
pub use location::{Location, Status};
pub use lock::Holder;
pub use lock_file::{LockFile, RecordedBackend, StackLock};
pub use model::{
    Attributes, Intent, Mutation, Object, ObjectKey, Output, Pin, Record, State, Tenancy, random_id,
};
pub use shared::Backend;
pub use snapshot::{KEPT as REVISIONS_KEPT, Revision};
pub use store::Store;
pub use wire::Version;
