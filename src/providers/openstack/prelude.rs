//! The [providers' prelude](crate::providers::prelude), with the types that every OpenStack type needs.

pub use super::api::{Cloud, Collection, Quota, Service};
pub use super::checks::Usage;
pub(super) use super::lifecycle;
pub use super::mapping::Mapping;
pub use super::resource::{Context, DataSource, Found, Resource, Update};
pub(crate) use crate::providers::prelude::*;
