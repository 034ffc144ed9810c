//! How an object differs from its document.
//!
//! A dry run of the apply says what the object would be, with the server's defaults and spellings.
//! Where that equals the live object, the document holds.

use serde_json::Value as Json;

use crate::providers::kubernetes::Reply;
use crate::providers::kubernetes::apply::{Applier, counterpart, is_terminating};
use crate::providers::kubernetes::documents::Document;
use crate::providers::{Error, Result};

/// An object that changes between the read and the dry run is read again.
const ATTEMPTS: usize = 5;

/// The document with the cluster's values where they differ; `None` if the object is missing.
pub async fn read(applier: &Applier<'_>, document: &Document) -> Result<Option<Json>> {
    let failed = |error: Error| {
        let message = format!("{} cannot be read: {}", document.written, document.redact(&error.message));
        Error { message, ..error }
    };
    compare(applier, document).await.map_err(failed)
}

async fn compare(applier: &Applier<'_>, document: &Document) -> Result<Option<Json>> {
    let Some(location) = applier.api.locate(&document.reference(applier.default_namespace)).await? else {
        return Ok(None);
    };
    let mut attempts = 0;
    loop {
        let Some(live) = applier.api.client.get(&location.path).await?.filter(|live| !is_terminating(live))
        else {
            let clears_itself = document.written.is("batch", "Job")
                && document.body["spec"]["ttlSecondsAfterFinished"].is_number();
            return Ok(clears_itself.then(|| document.body.clone()));
        };
        let sent = applier.body(document, &location, Some(&live));
        let applied = match applier.send(&location, &sent, "&dryRun=All").await? {
            // It cannot be changed back, so it differs, and the text is all there is to compare with.
            Reply { status: 400..=403 | 422, .. } => {
                return Ok(Some(overlay(&document.body, &simulated_apply(&sent, &live), &live)));
            }
            answer => answer.accepted()?,
        };
        attempts += 1;
        if applied["metadata"]["resourceVersion"] == live["metadata"]["resourceVersion"]
            || attempts == ATTEMPTS
        {
            return Ok(Some(overlay(&document.body, &applied, &live)));
        }
    }
}

/// For when a dry run is refused: `live`, with the fields that `sent` sets.
fn simulated_apply(sent: &Json, live: &Json) -> Json {
    match (sent, live) {
        (Json::Object(fields), Json::Object(others)) => {
            let stated = fields.iter().map(|(key, value)| (key.clone(), simulated_apply(value, &live[key])));
            others.clone().into_iter().chain(stated).collect()
        }
        (Json::Array(elements), Json::Array(_)) => (elements.iter().enumerate())
            .map(|(at, element)| {
                simulated_apply(element, counterpart(live, element, at).unwrap_or(&Json::Null))
            })
            .collect(),
        _ => sent.clone(),
    }
}

/// `written`, with the value of `live` wherever applying it would change that to `applied`.
fn overlay(written: &Json, applied: &Json, live: &Json) -> Json {
    match (written, live) {
        _ if applied == live => written.clone(),
        (Json::Object(fields), Json::Object(live_fields)) => {
            let ours = fields.iter().filter(|(key, _)| applied[key].is_null() || !live[key].is_null());
            let ours = ours.map(|(key, value)| (key.clone(), overlay(value, &applied[key], &live[key])));
            // Only a mapping that is owned as a whole, such as a selector, loses what others add.
            let lost = live_fields
                .iter()
                .filter(|(key, _)| !fields.contains_key(*key) && applied.get(key).is_none());
            ours.chain(lost.map(|(key, value)| (key.clone(), value.clone()))).collect()
        }
        (Json::Array(elements), Json::Array(live_elements)) => {
            let pairs = elements.iter().enumerate().map(|(at, element)| {
                Some(overlay(element, counterpart(applied, element, at)?, counterpart(live, element, at)?))
            });
            let paired = pairs.collect::<Option<Json>>();
            let named = elements.iter().all(|element| element["name"].is_string());
            let aligned = applied.as_array().map(Vec::len) == Some(live_elements.len())
                && (named || elements.len() == live_elements.len());
            paired.filter(|_| aligned).unwrap_or_else(|| live.clone())
        }
        _ => live.clone(),
    }
}

/// Fails if something has changed an object straight after it was applied.
pub fn require_as_written(document: &Document, seen: Option<&Json>) -> Result<()> {
    let object = &document.written;
    let seen =
        seen.ok_or_else(|| Error::new(format!("{object} was applied, but something has deleted it")))?;
    let Some(path) = first_difference(&document.body, seen) else { return Ok(()) };
    let path = path.join(".");
    Err(Error::new(format!("{object} was applied, but something has changed its `{path}`"))
        .hint(format!("Leave the field out, or add `ignore_fields = [{}]`.", Json::from(path))))
}

/// The keys that lead to a place where the two differ.
pub fn first_difference<'a>(one: &'a Json, other: &'a Json) -> Option<Vec<&'a str>> {
    match (one, other) {
        _ if one == other => None,
        (Json::Object(fields), Json::Object(others)) => fields
            .keys()
            .chain(others.keys())
            .find_map(|key| Some([vec![key.as_str()], first_difference(&one[key], &other[key])?].concat())),
        (Json::Array(elements), Json::Array(others)) if elements.len() == others.len() => {
            elements.iter().zip(others).find_map(|(one, other)| first_difference(one, other))
        }
        _ => Some(Vec::new()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn defaults_spellings_and_the_fields_of_others_are_no_drift() {
        let written = json!({"replicas": 1, "empty": null, "containers": [{"name": "a", "cpu": 0.5}]});
        let object = |replicas| {
            let containers = json!([{"name": "sidecar"}, {"name": "a", "cpu": "500m", "pull": "Always"}]);
            json!({"replicas": replicas, "containers": containers, "strategy": "Rolling"})
        };
        assert_eq!(overlay(&written, &object(1), &object(1)), written);
        let mut scaled = written.clone();
        scaled["replicas"] = 3.into();
        assert_eq!(overlay(&written, &object(1), &object(3)), scaled);
    }

    #[test]
    fn what_an_apply_would_undo_is_shown_in_the_documents_shape() {
        let written =
            json!({"gone": 1, "selector": {"a": "1"}, "args": ["x"], "pods": [{"name": "a", "image": "1"}]});
        let mut applied = written.clone();
        applied["pods"][0]["pull"] = "Always".into();
        let pods = json!([{"name": "a", "image": "2", "pull": "Always"}]);
        let live = json!({"selector": {"a": "1", "b": "2"}, "args": ["x", "y"], "pods": pods});
        let seen = overlay(&written, &applied, &live);
        let pods = json!([{"name": "a", "image": "2"}]);
        assert_eq!(seen, json!({"selector": {"a": "1", "b": "2"}, "args": ["x", "y"], "pods": pods}));
        assert_eq!(first_difference(&written["pods"], &seen["pods"]), Some(vec!["image"]));
    }

    #[test]
    fn without_a_dry_run_only_stated_fields_are_compared() {
        let written = json!({"spec": {"selector": "a", "ports": [{"port": 80}]}});
        let live = json!({"spec": {"selector": "b", "ports": [{"port": 80, "protocol": "TCP"}], "ip": "x"}});
        let seen = overlay(&written, &simulated_apply(&written, &live), &live);
        assert_eq!(seen, json!({"spec": {"selector": "b", "ports": [{"port": 80}]}}));
    }
}
