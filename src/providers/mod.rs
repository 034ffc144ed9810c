//! Every resource type and data source, and the [`contract`] between them and the engine. Providers
//! never see syntax or the store.

mod canonical;
mod catalog;
mod contract;
mod file_content;
mod http;
mod inventory;
mod json;
pub mod kubeadm;
pub mod kubernetes;
pub mod leftovers;
pub mod local;
mod memo;
pub mod openstack;
mod prelude;
pub mod reference;
mod secrets;
mod sha256;
mod shared;
mod simulated;
pub mod ssh;
pub mod tls;

pub use catalog::Catalog;
pub use contract::*;
pub use inventory::{Inventory, StoredObject};
pub use json::ReadJson;
pub use memo::{Memo, locked};
pub use secrets::{Secrets, sensitive_if};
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
                http::provider(),
            ]
            .into_iter()
            .chain(local::providers())
            .collect(),
        )
    })
}
