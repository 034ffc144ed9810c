//! What kplan remembers between runs. It knows nothing of resource types.
//!
//! A stack's folder holds its state twice: as a JSON snapshot with a journal of later commits, and
//! in sled. Each copy can tell when it is damaged, and is then made anew from the other. A `state` block
//! puts it in a [`shared`] log instead. A [`Site`] is either.

mod database;
mod error;
mod files;
mod journal;
mod keys;
mod local;
mod lock;
mod lock_file;
mod model;
mod recovery;
#[cfg(test)]
mod samples;
mod seal;
pub mod shared;
mod site;
mod snapshot;
mod store;
#[cfg(test)]
mod tests;
mod wire;

pub use error::{Error, Result};
pub use files::{create_private_folder, write_atomically};
pub use keys::{Encryption, Keyring, check_recipient};
pub use local::{exists, read};
pub use lock::Holder;
pub use lock_file::{LockFile, StackLock, Whereabouts};
pub use model::{
    Attributes, Intent, Mutation, Object, ObjectKey, Output, Pin, Record, State, Tenancy, random_id,
};
pub use shared::Place;
pub use site::{Glance, Site};
pub use snapshot::{KEPT as REVISIONS_KEPT, Revision};
pub use store::Store;
pub use wire::Version;
