//! The shape of a planned value, with hashes for its known parts, against which a later and more complete
//! value can be matched.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::fingerprint;
use crate::lang::{Data, Value};

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Pattern {
    /// The hash of a wholly known value.
    Known(String),
    /// With its symbol.
    Unknown(Option<String>),
    List(Vec<Pattern>),
    Set(Vec<Pattern>),
    Map(BTreeMap<String, Pattern>),
}

impl Pattern {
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
            Self::List(patterns) => value.as_items().is_some_and(|items| {
                items.len() == patterns.len()
                    && patterns.iter().zip(items).all(|(one, item)| one.admits(item))
            }),
            // Its elements may have changed places, or turned out equal.
            Self::Set(patterns) => value.as_items().is_some_and(|items| {
                items.len() <= patterns.len()
                    && items.iter().all(|item| patterns.iter().any(|one| one.admits(item)))
                    && patterns.iter().all(|one| items.iter().any(|item| one.admits(item)))
            }),
            Self::Map(patterns) => value.as_entries().is_some_and(|entries| {
                entries.len() == patterns.len()
                    && entries
                        .iter()
                        .all(|(key, entry)| patterns.get(&**key).is_some_and(|one| one.admits(entry)))
            }),
        }
    }
}
