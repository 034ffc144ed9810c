//! The routes and limits of a server's metadata and tags.

use super::QUOTAS;
use super::servers::{require_state, save};
use crate::sandbox::metadata;
use crate::sandbox::prelude::*;

const MAX_TAGS: usize = 50;

pub fn metadata(cloud: &mut Cloud, request: &Request, server: &Value, path: &[&str]) -> Result<Reply> {
    let (reply, changed) = metadata::handle(request, &server["metadata"], path)?;
    if let Some(metadata) = changed {
        require_state(server, "update metadata", &["active", "stopped"])?;
        check_metadata(cloud, server.project(), &metadata)?;
        save(cloud, server, &json!({"metadata": metadata}));
    }
    Ok(reply)
}

pub fn check_metadata(cloud: &Cloud, project: &str, metadata: &Value) -> Result<()> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_:. ".contains(c);
    let is_key = |key: &str| (1..=255).contains(&key.len()) && key.chars().all(is_allowed);
    if let Some((key, _)) = metadata.entries().find(|(key, _)| !is_key(key)) {
        refuse!(
            400,
            "Invalid input for field/attribute metadata. Value: {}. '{key}' does not match any of the \
             regexes: '^[a-zA-Z0-9-_:. ]{{1,255}}$'",
            python_repr(metadata)
        );
    }
    match QUOTAS.exceeded(cloud, project, "metadata_items", metadata.entries().count() as i64) {
        Some(limit) => refuse!(403, "Maximum number of metadata items exceeds {limit}"),
        None => Ok(()),
    }
}

pub fn tags(cloud: &mut Cloud, request: &Request, server: &Value, path: &[&str]) -> Result<Reply> {
    let held = || server.texts("tags");
    let has = |tag: &str| server.lists("tags", tag);
    let (tags, status) = match (request.method.as_str(), path) {
        ("GET", []) => return Ok(Reply::ok(server.pick(&["tags"]))),
        ("GET" | "DELETE", [tag]) if !has(tag) => refuse!(404, "Instance {} has no tag '{tag}'", server.id()),
        ("GET" | "PUT", [tag]) if has(tag) => return Ok(Reply::empty(204)),
        ("PUT", []) => (request.body["tags"].clone(), 200),
        ("PUT", [tag]) => (held().chain([*tag]).collect(), 201),
        ("DELETE", []) => (json!([]), 204),
        ("DELETE", [tag]) => (held().filter(|held| held != tag).collect(), 204),
        _ => return Err(ApiError::no_route()),
    };
    check_tags(&tags)?;
    if !["active", "stopped"].contains(&server.text("vm_state")) {
        require_state(server, "update tags", &[])?;
    }
    let changes = json!({"tags": tag_set(json!({"tags": tags}).texts("tags"))});
    save(cloud, server, &changes);
    Ok(if status == 200 { Reply::ok(changes) } else { Reply::empty(status) })
}

pub fn check_tags(tags: &Value) -> Result<()> {
    check_value("tags", Type::List(&Type::Text(60)), tags, 0)?;
    for (index, tag) in tags.as_array().into_iter().flatten().filter_map(Value::as_str).enumerate() {
        if index == MAX_TAGS {
            refuse!(
                400,
                "Invalid input for field/attribute tags. The list of more than {MAX_TAGS} tags is too long"
            );
        }
        if tag.is_empty() || tag.contains([',', '/']) {
            refuse!(
                400,
                "Invalid input for field/attribute {index}. Value: {tag}. '{tag}' does not match '^[^,/]*$'"
            );
        }
    }
    Ok(())
}
