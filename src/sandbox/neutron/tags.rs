//! Tags, which Neutron sets only through a path of their own.

use super::{invalid_input, revise};
use crate::sandbox::fields::convert;
use crate::sandbox::prelude::*;

pub fn handle(
    cloud: &mut Cloud,
    request: &Request,
    kind: Kind,
    object: &Value,
    path: &[&str],
) -> Result<Reply> {
    if request.header("if-match").is_some() {
        refuse!(500, "Request Failed: internal server error while processing your request.");
    }
    let held = || object.texts("tags");
    let (tags, reply) = match (request.method.as_str(), path) {
        ("GET", []) => return Ok(Reply::ok(object.pick(&["tags"]))),
        ("GET" | "DELETE", [tag]) if !object.lists("tags", tag) => {
            refuse!(404, TagNotFound, "Tag {tag} could not be found.")
        }
        ("GET", [_]) => return Ok(Reply::empty(204)),
        ("PUT", []) => {
            check(&request.body["tags"])?;
            (tag_set(request.body.texts("tags")), Reply::ok(request.body.pick(&["tags"])))
        }
        ("PUT", [tag]) => {
            check(&json!([tag]))?;
            (tag_set(held().chain([*tag])), Reply::empty(201))
        }
        ("DELETE", []) => (json!([]), Reply::empty(204)),
        ("DELETE", [tag]) => (tag_set(held().filter(|held| held != tag)), Reply::empty(204)),
        _ => return Err(ApiError::no_route()),
    };
    revise(cloud, kind, object.id(), &json!({"tags": tags}));
    Ok(reply)
}

fn check(tags: &Value) -> Result<()> {
    convert("tags", Type::List(&TEXT), tags, 0)
        .map_err(|_| invalid_input("Tags must be a list of strings of at most 255 characters"))?;
    match tags.as_array().into_iter().flatten().duplicates().next() {
        Some(tag) => Err(invalid_input(format!("Duplicate items in the list: {}", python_repr(tag)))),
        None => Ok(()),
    }
}
