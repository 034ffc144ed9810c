//! What files have in common, here or on a host: a content in one of three attributes, and a mode.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use crate::lang::{Type, Value};
use crate::providers::canonical::Checked;
use crate::providers::sha256::sha256;
use crate::providers::{Attribute, Attributes, Draft, Fields, Problem, ReadJson, field, sensitive_if};

pub const NAMES: [&str; 3] = ["content", "sensitive_content", "content_base64"];
/// In `private`, from a file's creation on: its mode for when the config gives none and it holds no secret.
pub const USUAL_MODE: &str = "usual_mode";
pub const READABLE: &str = "0644";
const PRIVATE: &str = "0600";

pub fn attributes() -> [Attribute; 3] {
    [
        Attribute::string("content", "The text. Give exactly one of the three content attributes."),
        Attribute::string("sensitive_content", "Text that is never shown.").sensitive(),
        Attribute::string("content_base64", "Any bytes, in Base64.")
            .canonical(base64)
            .mistaken_for(&["source"]),
    ]
}

fn base64(value: &Value) -> Checked {
    let packed: String = value.as_str().unwrap_or_default().split_ascii_whitespace().collect();
    BASE64.decode(&packed).map(|_| packed.into()).map_err(|_| "It is not valid Base64.".into())
}

/// Checks that there is one content.
pub fn refine(fields: &mut Fields) -> Vec<Problem> {
    let possible: Vec<_> = NAMES.into_iter().filter(|name| !field(fields, name).is_null()).collect();
    let certain: Vec<_> = possible.iter().filter(|name| !field(fields, name).is_unknown()).collect();
    let problem = match certain[..] {
        [_, second, ..] => Problem::new(*second, "the file has more than one content"),
        _ if possible.is_empty() => Problem::general("the file has no content"),
        _ => return Vec::new(),
    };
    vec![problem.hint("Set exactly one of `content`, `sensitive_content` and `content_base64`.")]
}

/// Plans `content_sha256`, and the attribute `mode` if the config leaves it out. `usual` is the mode of a new
/// file that holds no secret.
pub fn plan(draft: &mut Draft<'_>, mode: &str, usual: Value) {
    let contents = Value::object(NAMES.map(|name| (name, field(&draft.planned, name))));
    let digest = match bytes(&contents.to_stored_map()) {
        Some(bytes) if contents.is_wholly_known() => sha256(&bytes).into(),
        _ => Value::unknown(Type::String),
    };
    // The digest of a short secret gives the secret away.
    let secret = contents.holds_sensitive() || !contents.field("sensitive_content").is_null();
    let noted = draft.private.and_then(|private| private.at(USUAL_MODE).as_str());
    // A file without the note is from before secrets got a mode of their own, and keeps its mode until it is written.
    let stays_readable = noted.is_none()
        && contents.field("sensitive_content").is_null()
        && draft.prior.is_some_and(|prior| {
            prior.field(mode).as_str() == Some(READABLE)
                && prior.field("content_sha256").as_str() == digest.as_str()
        });
    let may_be_either = contents.field("sensitive_content").is_unknown()
        && contents.children().filter(|content| !content.is_null()).count() > 1;
    let default = match draft.prior {
        _ if may_be_either => Value::unknown(Type::String),
        _ if secret && !stays_readable => PRIVATE.into(),
        Some(_) => noted.unwrap_or(READABLE).into(),
        None => usual,
    };
    if draft.config.field(mode).is_null() {
        draft.planned.insert(mode.into(), default);
    }
    draft.planned.insert("content_sha256".into(), sensitive_if(secret, digest));
}

pub fn bytes(attributes: &Attributes) -> Option<Vec<u8>> {
    let plain = attributes.at("content").as_str().or_else(|| attributes.at("sensitive_content").as_str());
    plain.map(Vec::from).or_else(|| BASE64.decode(attributes.at("content_base64").as_str()?).ok())
}
