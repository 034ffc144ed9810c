//! A planned value, kept only so far that a later one can be held against it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::fingerprint;
use crate::lang::{Data, Value};

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Sketch {
    /// The hash of a wholly known value.
    Known(String),
    /// With its symbol.
    Unknown(Option<String>),
    List(Vec<Sketch>),
    Set(Vec<Sketch>),
    Map(BTreeMap<String, Sketch>),
}

impl Sketch {
    pub fn of(value: &Value) -> Self {
        let items = || value.children().map(Self::of).collect();
        match &value.data {
            _ if value.is_wholly_known() => Self::Known(fingerprint(&value.to_json_text())),
            Data::Sequence(_) if value.is_set() => Self::Set(items()),
            Data::Sequence(_) => Self::List(items()),
            Data::Mapping(mapping) => Self::Map(
                mapping.entries().iter().map(|(key, one)| (key.to_string(), Self::of(one))).collect(),
            ),
            _ => Self::Unknown(value.as_symbol().map(str::to_owned)),
        }
    }

    /// Whether `value` is what this could have become, as more of it became known.
    pub fn admits(&self, value: &Value) -> bool {
        match self {
            Self::Known(_) => *self == Self::of(value),
            Self::Unknown(symbol) => {
                symbol.as_deref().zip(value.as_symbol()).is_none_or(|(old, new)| old == new)
            }
            Self::List(sketches) => value.as_items().is_some_and(|items| {
                items.len() == sketches.len()
                    && sketches.iter().zip(items).all(|(one, item)| one.admits(item))
            }),
            // Its elements may have changed places, or turned out equal.
            Self::Set(sketches) => value.as_items().is_some_and(|items| {
                items.len() <= sketches.len()
                    && items.iter().all(|item| sketches.iter().any(|one| one.admits(item)))
                    && sketches.iter().all(|one| items.iter().any(|item| one.admits(item)))
            }),
            Self::Map(sketches) => value.as_entries().is_some_and(|entries| {
                entries.len() == sketches.len()
                    && entries
                        .iter()
                        .all(|(key, entry)| sketches.get(&**key).is_some_and(|one| one.admits(entry)))
            }),
        }
    }
}
