//! The Kubernetes API, and what is put into a cluster through it.

mod access;
mod apply;
mod client;
mod discovery;
mod documents;
mod prune;

pub use access::Access;
pub use apply::apply_documents;
pub use client::{Client, accepted, segment};
pub use documents::{ObjectRef, check_documents};
