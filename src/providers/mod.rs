//! Resource types. Each has a pure half, its [`Schema`], which is all that the planner sees, and
//! the calls behind a [`Connection`]. Providers never see syntax or the store.

pub mod cascade;
mod catalog;
mod connection;
mod inventory;
pub mod kubeadm;
pub mod kubernetes;
pub mod leftovers;
pub mod local;
pub mod openstack;
mod peer;
mod progress;
pub mod reference;
mod schema;
mod secrets;
pub mod service;
mod shared;
pub mod simulated;
pub mod ssh;
pub mod tls;

pub use catalog::{Catalog, Provider};
pub use connection::{
    Answer, Connection, Connector, Environment, Error, Marker, Observed, Operation, Pinning, Reporter, Result,
};
pub use inventory::{Inventory, Neighbour};
pub use peer::{Finding, Peer, identity};
pub use progress::Progress;
pub use schema::{
    Attribute, Block, Claim, Disruption, Draft, Fields, Nesting, Predecessor, Presence, Problem, Schema,
    Shape,
};

pub use secrets::Secrets;
pub use service::{Role, Standing};
pub use shared::Shared;

pub use crate::state::{Attributes, Object, Tenancy};

/// Every provider that kplan has.
pub fn catalog() -> &'static Catalog {
    static CATALOG: std::sync::OnceLock<Catalog> = std::sync::OnceLock::new();
    CATALOG.get_or_init(|| {
        Catalog::new(
            [
                openstack::provider(),
                kubeadm::provider(),
                kubernetes::provider(),
                ssh::provider(),
                tls::provider(),
            ]
            .into_iter()
            .chain(local::providers())
            .collect(),
        )
    })
}
