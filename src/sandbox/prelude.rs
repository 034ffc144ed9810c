//! The names that the sandbox's services share.

pub use itertools::Itertools;
pub use serde_json::{Value, json};

pub use super::cloud::{Cloud, Kind, Object, new_hex, new_id, serial};
pub use super::events::{Event, schedule};
pub use super::fields::{
    COUNT, Field, Mode, POSITIVE, TEXT, Type, check_value, check_wsme, declares, field, nullable, required,
};
pub use super::json::*;
pub(super) use super::listing::{self, CONTROLS, Paging, equals};
pub(super) use super::reply::{ApiError, Reply, Result, api_error, refuse};
pub use super::request::{Caller, Request};
pub use super::service::{Service, links, version};
