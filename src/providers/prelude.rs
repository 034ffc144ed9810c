//! What nearly every provider file needs.

pub(crate) use async_trait::async_trait;
pub(crate) use itertools::Itertools;
pub(crate) use serde_json::{Value as Json, json};

pub(crate) use super::canonical::{Checked, is_alphanumeric_or, require, require_text};
pub(crate) use super::contract::*;
pub(crate) use super::{Attributes, Object, ReadJson};
pub(crate) use crate::lang::{Path, Severity, Type, Value};
