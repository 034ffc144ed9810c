//! Reading and building JSON, be it stored attributes or a server's answer. It may have any shape, so
//! nothing here can panic.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use crate::state::{Attributes, Object};

pub trait ReadJson {
    /// Null when there is no such key.
    fn at(&self, key: &str) -> &Json;

    /// `None` for the empty string too, which is how OpenStack says "not set".
    fn text(&self, key: &str) -> Option<&str> {
        self.at(key).as_str().filter(|text| !text.is_empty())
    }

    /// Empty when it is not set.
    fn string(&self, key: &str) -> &str {
        self.text(key).unwrap_or_default()
    }

    fn id(&self) -> &str {
        self.string("id")
    }

    fn flag(&self, key: &str) -> bool {
        self.at(key) == true
    }

    /// Zero when it is not set.
    fn count(&self, key: &str) -> u64 {
        self.at(key).as_u64().unwrap_or_default()
    }

    fn items(&self, key: &str) -> &[Json] {
        self.at(key).as_array().map_or(&[], Vec::as_slice)
    }

    fn strings(&self, key: &str) -> BTreeSet<&str> {
        self.items(key).iter().filter_map(Json::as_str).collect()
    }
}

impl ReadJson for Json {
    fn at(&self, key: &str) -> &Json {
        &self[key]
    }
}

impl ReadJson for Attributes {
    fn at(&self, key: &str) -> &Json {
        self.get(key).unwrap_or(&Json::Null)
    }
}

impl ReadJson for Object {
    fn at(&self, key: &str) -> &Json {
        self.attributes.at(key)
    }
}

impl Object {
    pub(super) fn set(&mut self, attribute: &str, value: impl Into<Json>) {
        self.attributes.insert(attribute.to_owned(), value.into());
    }

    /// Sets an attribute for each entry of a JSON object.
    pub(super) fn set_all(&mut self, attributes: Json) {
        self.attributes.extend(entries(attributes));
    }
}

/// The entries of a JSON object; none for anything else.
pub fn entries(json: Json) -> Attributes {
    if let Json::Object(entries) = json { entries } else { Attributes::new() }
}

/// `base` with these attributes set.
pub fn with<const N: usize>(base: &Attributes, entries: [(&str, Json); N]) -> Attributes {
    base.clone().into_iter().chain(entries.map(|(name, value)| (name.to_owned(), value))).collect()
}

impl From<Attributes> for Object {
    fn from(attributes: Attributes) -> Self {
        Self { attributes, ..Self::default() }
    }
}
