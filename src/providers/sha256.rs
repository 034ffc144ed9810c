//! SHA-256 digests, in hex.

use aws_lc_rs::digest::{SHA256, digest};

use crate::lang::Value;

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(digest(&SHA256, bytes))
}

pub fn is_sha256(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The canonical form of an attribute that holds one.
pub fn sha256_text(value: &Value) -> Result<Value, String> {
    let digest = value.as_str().filter(|text| is_sha256(text));
    digest.map(|text| text.to_ascii_lowercase().into()).ok_or_else(|| "A SHA-256 is 64 hex digits.".into())
}
