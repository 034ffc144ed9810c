//! The part of a schema that says how an object is replaced.

use crate::lang::{Path, Value};
use crate::state::Attributes;

#[derive(Default)]
pub struct Replacement {
    /// The new object is created before the old one is deleted, unless `lifecycle` says otherwise.
    pub create_first: bool,
    /// If something that it depends on is deleted first, so is this object. Without this, `create_first`
    /// spreads to that dependency.
    pub create_first_yields: bool,
    pub inherits: Option<Inherits>,
}

/// Given a new object's config, what it takes over from the old one, such as an address or a volume.
/// Each value fills in what the config leaves null.
pub type Inherits = fn(&Predecessor<'_>, &Value) -> Vec<(Path, Value)>;

/// An object that is being replaced.
pub struct Predecessor<'a> {
    pub value: &'a Value,
    pub private: &'a Attributes,
    /// Someone else has deleted it, with all that it held.
    pub is_gone: bool,
    /// The config asks that it stay until the new one is made.
    pub overlaps: bool,
}
