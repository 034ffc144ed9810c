//! `patches`: parts of objects, merged over those of a text that somebody else publishes.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use crate::providers::kubernetes::documents::{Document, parse};

/// The error is a sentence.
pub fn apply(mut documents: Vec<Document>, patches: &str) -> Result<Vec<Document>, String> {
    for patch in parse(patches)? {
        let target = documents.iter_mut().find(|document| document.written == patch.written);
        let missing = || format!("The text has no {} of `{}`.", patch.written, patch.written.api_version);
        merge(&mut target.ok_or_else(missing)?.body, &patch.body);
    }
    Ok(documents)
}

fn merge(base: &mut Json, patch: &Json) {
    match (base, patch) {
        (Json::Object(fields), Json::Object(changes)) => {
            for (key, change) in changes {
                if change.is_null() {
                    fields.remove(key);
                } else {
                    merge(fields.entry(key).or_insert(Json::Null), change);
                }
            }
        }
        (Json::Array(items), Json::Array(changes)) if are_named(items) && are_named(changes) => {
            for change in changes {
                match items.iter_mut().find(|item| item["name"] == change["name"]) {
                    Some(item) => merge(item, change),
                    None => items.push(change.clone()),
                }
            }
        }
        (base, _) => base.clone_from(patch),
    }
}

/// As containers, variables and volumes are: each by a name of its own.
fn are_named(items: &[Json]) -> bool {
    let names: BTreeSet<_> = items.iter().filter_map(|item| item["name"].as_str()).collect();
    !items.is_empty() && names.len() == items.len()
}
