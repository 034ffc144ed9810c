//! What a deletion takes along in the cloud, beside the object itself.

use serde_json::Value as Json;

use super::{Attributes, Object};
use crate::lang::Value;

/// In the `private` of an object that is handed to `delete`.
const RELEASED: &str = "released";

/// An object on its way out.
pub struct Outgoing<'a> {
    pub value: &'a Value,
    pub private: &'a Attributes,
    /// The planned value of the object that replaces it.
    pub successor: Option<&'a Value>,
}

/// Something that would be deleted with an object.
#[derive(Clone, Debug, PartialEq)]
pub struct Cascade {
    /// Its [`identity`](super::identity).
    pub id: String,
    /// As in "its `boot_volume` of 20 GiB".
    pub what: String,
    /// It holds data that is meant to last, so losing it needs consent.
    pub lasting: bool,
}

/// Tells a `delete` what the plan has named as going with the object.
pub fn release(object: &mut Object, ids: impl IntoIterator<Item = String>) {
    object.private.insert(RELEASED.into(), ids.into_iter().collect());
}

/// A `delete` spares whatever can outlive the object and is not released.
pub fn is_released(object: &Object, id: &str) -> bool {
    object.private.get(RELEASED).and_then(Json::as_array).is_some_and(|ids| ids.iter().any(|one| one == id))
}
