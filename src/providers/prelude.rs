//! The types and traits that nearly every provider file needs.

pub use async_trait::async_trait;
pub use serde_json::{Value as Json, json};

pub use super::canonical::Checked;
pub use super::contract::*;
pub use super::{Attributes, Object, ReadJson};
pub(crate) use crate::lang::{Path, Severity, Type, Value};
