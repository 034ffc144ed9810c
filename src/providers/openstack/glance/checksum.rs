//! The checksum of an image's source, written `sha256:<hex>` or `sha512:<hex>`.

use aws_lc_rs::digest::{Context, SHA256, SHA512};

use crate::providers::openstack::prelude::*;

pub fn canonical(value: &Value) -> Checked {
    let text = value.as_str().unwrap_or_default().trim().to_ascii_lowercase();
    let (named, digits) = text.split_once(':').map_or((None, &*text), |(name, digits)| (Some(name), digits));
    match (named, hex::decode(digits).map_or(0, |bytes| bytes.len())) {
        (None | Some("sha256"), 32) => Ok(format!("sha256:{digits}").into()),
        (None | Some("sha512"), 64) => Ok(format!("sha512:{digits}").into()),
        _ => Err("This is neither a SHA-256 (64 hex digits) nor a SHA-512 (128 hex digits).".into()),
    }
}

pub struct Checksum<'a> {
    expected: Option<&'a str>,
    name: &'static str,
    digest: Context,
}

impl<'a> Checksum<'a> {
    pub fn new(expected: Option<&'a str>) -> Self {
        let is_long = expected.is_some_and(|expected| expected.starts_with("sha512:"));
        let (name, algorithm) = if is_long { ("sha512", &SHA512) } else { ("sha256", &SHA256) };
        Self { expected, name, digest: Context::new(algorithm) }
    }

    pub fn add(&mut self, bytes: &[u8]) {
        self.digest.update(bytes);
    }

    /// The checksum of all that was added, unless another was expected.
    pub fn verify(self) -> Result<String> {
        let found = format!("{}:{}", self.name, hex::encode(self.digest.finish()));
        match self.expected.filter(|expected| *expected != found) {
            None => Ok(found),
            Some(expected) => Err(Error::new(format!("the source has the checksum {found}, not {expected}"))
                .hint("`source_checksum` is that of the file as it is published, before it is unpacked.")
                .at("source_checksum")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_algorithm_follows_from_the_length_and_must_agree_with_it() {
        let formatted = |text: String| canonical(&text.into()).ok();
        assert_eq!(
            formatted(format!("{}\n", "AB".repeat(32))),
            Some(format!("sha256:{}", "ab".repeat(32)).into())
        );
        assert_eq!(formatted("0".repeat(128)), Some(format!("sha512:{}", "0".repeat(128)).into()));
        for wrong in [format!("sha512:{}", "0".repeat(64)), "0".repeat(32), "g".repeat(64), String::new()] {
            assert_eq!(formatted(wrong), None);
        }
    }
}
