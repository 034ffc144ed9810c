//! The `metadata` paths, which servers and volumes share.

use super::prelude::*;

/// Gives the reply and, if the request changes it, the new metadata.
pub fn handle(request: &Request, current: &Value, path: &[&str]) -> Result<(Reply, Option<Value>)> {
    let sent = |key: &str| check_value(key, Type::Map(&TEXT), &request.body[key], 0);
    let whole = |metadata: Value| (Reply::ok(json!({"metadata": metadata})), Some(metadata));
    Ok(match (request.method.as_str(), path) {
        ("GET", []) => (Reply::show("metadata", current.clone()), None),
        ("PUT", []) => whole(sent("metadata")?),
        ("POST", []) => whole(current.clone().with(&sent("metadata")?)),
        ("GET" | "DELETE", [key]) if current.get(key).is_none() => {
            refuse!(404, "Metadata item was not found")
        }
        ("GET", [key]) => (Reply::show("meta", current.pick(&[key])), None),
        ("PUT", [key]) => {
            let item = sent("meta")?;
            if !item.entries().map(|(sent, _)| sent).eq([key]) {
                refuse!(400, "Request body and URI mismatch");
            }
            (Reply::ok(json!({"meta": item})), Some(current.clone().with(&item)))
        }
        ("DELETE", [key]) => (Reply::empty(204), Some(current.without(&[key]))),
        _ => return Err(ApiError::no_route()),
    })
}
