//! Adds a cluster to a kubeconfig that may hold others.

use serde_json::{Map, Value as Json};

const LISTS: [&str; 3] = ["clusters", "users", "contexts"];
const OTHER_KEYS: [&str; 5] = ["apiVersion", "kind", "current-context", "preferences", "extensions"];

/// `None` for what is no kubeconfig. The parser's own words could quote a key.
fn parse(text: &str) -> Option<Map<String, Json>> {
    let Json::Object(config) = serde_saphyr::from_str(text).ok()? else { return None };
    let is_known = |key: &String| LISTS.contains(&key.as_str()) || OTHER_KEYS.contains(&key.as_str());
    let is_config = config.get("kind").map_or_else(|| config.keys().all(is_known), |kind| kind == "Config");
    let mut lists = LISTS.iter().filter_map(|list| config.get(*list));
    (is_config && lists.all(|list| list.is_null() || list.is_array())).then_some(config)
}

/// `existing` with the entries of `own` in the place of their namesakes, and with its context as the
/// current one. `None` if `existing` is no kubeconfig.
pub fn merge(existing: &str, own: &str) -> Option<String> {
    if existing.trim().is_empty() {
        return Some(own.to_owned());
    }
    let mut config = parse(existing)?;
    for (key, value) in parse(own)? {
        match (config.get_mut(&key), value) {
            (Some(Json::Array(entries)), Json::Array(added)) => {
                entries.retain(|entry| added.iter().all(|new| new["name"] != entry["name"]));
                entries.extend(added);
            }
            (_, value) => drop(config.insert(key, value)),
        }
    }
    serde_saphyr::to_string(&config).ok()
}
