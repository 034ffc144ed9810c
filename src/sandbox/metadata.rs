//! The `metadata` paths, which servers and volumes share.

use serde_json::{Value, json};

use super::fields::{TEXT, Type, convert};
use super::json::Json;
use super::reply::{ApiError, Reply, Result, refuse};
use super::request::Request;

/// Gives the reply and, if the request changes it, the new metadata.
pub fn handle(request: &Request, current: &Value, path: &[&str]) -> Result<(Reply, Option<Value>)> {
    let sent = |key: &str| {
        convert(key, Type::Map(&TEXT), &request.body[key], 0)
            .map_err(|violation| violation.as_json_schema_error(key, &request.body))
    };
    let whole = |metadata: Value| (Reply::ok(json!({"metadata": metadata})), Some(metadata));
    Ok(match (request.method.as_str(), path) {
        ("GET", []) => (Reply::wrapped(200, "metadata", current.clone()), None),
        ("PUT", []) => whole(sent("metadata")?),
        ("POST", []) => whole(current.clone().with(&sent("metadata")?)),
        ("GET" | "DELETE", [key]) if current.get(key).is_none() => {
            refuse!(404, "Metadata item was not found")
        }
        ("GET", [key]) => (Reply::wrapped(200, "meta", current.pick(&[key])), None),
        ("PUT", [key]) => {
            let item = sent("meta")?;
            if !item.entries().map(|(sent, _)| sent).eq([key]) {
                refuse!(400, "Request body and URI mismatch");
            }
            (Reply::ok(json!({"meta": item})), Some(current.clone().with(&item)))
        }
        ("DELETE", [key]) => {
            let mut rest = current.clone();
            rest.unset(key);
            (Reply::empty(204), Some(rest))
        }
        _ => return Err(ApiError::no_route()),
    })
}
