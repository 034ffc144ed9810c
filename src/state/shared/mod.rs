//! State in an object store. The store need only offer a write that fails if the name is taken, or be Ceph.
//!
//! Everything is an entry of one numbered log: taking the lock, each commit, each renewal of the lease, the
//! release. Whoever takes over a lock takes the next number, so the next write of the earlier holder is
//! refused. The calls block, as those of a local folder do.

mod backend;
mod bucket;
mod ceph;
mod folder;
mod history;
mod lease;
mod log;
mod s3;
mod ticket;
mod writer;

pub use backend::{Backend, check_endpoint, check_name, check_prefix};
pub use bucket::{Bucket, Fetched, wait};
pub use ceph::CephSign;
pub use folder::Folder;
pub(super) use log::Header;
pub use log::{Log, LogOptions};
pub use s3::S3;
pub(super) use writer::Writer;
