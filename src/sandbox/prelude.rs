//! What nearly every file of the sandbox needs.

pub use itertools::Itertools;
pub use serde_json::{Value, json};

pub use super::cloud::{Cloud, Kind, Object, new_hex, new_id, serial};
pub use super::events::{Event, schedule};
pub use super::fields::{COUNT, Field, Mode, POSITIVE, TEXT, Type, check_wsme, field, nullable, required};
pub use super::json::{Json, python_repr, python_str, tag_set};
pub(super) use super::listing::{self, Paging};
pub(super) use super::reply::{ApiError, Reply, Result, api_error, refuse};
pub use super::request::{Caller, Request};
