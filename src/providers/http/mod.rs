//! The `http` data source: a body that is fetched once, pinned by its hash and kept.

pub mod fetch;

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use self::fetch::{DEFAULT_TIMEOUT_MS, fetch};
use crate::net::parse_url;
use crate::providers::canonical::whole_number;
use crate::providers::json::with;
use crate::providers::prelude::*;
use crate::providers::sha256::{is_sha256, sha256, sha256_text};
use crate::state::{create_private_folder, write_atomically};

const KIND: &str = "http";

pub fn provider() -> Provider {
    Provider::new("http", vec![Definition::data_source(schema(), Body)])
}

struct Body(Arc<Environment>);

#[async_trait]
impl LookUp for Body {
    async fn look_up(&self, query: &Attributes, pinning: Pinning<'_>) -> Result<Answer> {
        look_up(&self.0, query, pinning).await
    }
}

fn schema() -> Schema {
    let attributes = vec![
        Attribute::string("url", "An `http` or `https` URL. It is written to the lock file.")
            .required()
            .canonical(url),
        Attribute::string(
            "sha256",
            "The body's SHA-256, in hex. When it is set, any other body is an error.",
        )
        .optional_computed()
        .canonical(sha256_text),
        Attribute::string_map(
            "request_headers",
            "Sent to the URL's own host alone. A change does not move the pin.",
        )
        .sensitive()
        .login(),
        Attribute::string("ca_cert_pem", "Certificates to trust beside the system's.").login(),
        Attribute::number("request_timeout_ms", "The limit for the whole request, in milliseconds.")
            .default(DEFAULT_TIMEOUT_MS as i64)
            .canonical(|number| whole_number(number, 1, 3_600_000))
            .login(),
        Attribute::string("response_body", "The body, or null if it is not UTF-8.")
            .computed()
            .mistaken_for(&["body"]),
        Attribute::string("response_body_base64", "The body, in Base64.").computed(),
        Attribute::string("id", "The same as `sha256`.").computed(),
    ];
    let docs = "The body of a URL, of up to 16 MiB. It is pinned by its hash and kept under `.kplan/`, so only \
                `kplan update` changes it and a dead URL stops nothing. A status outside 200 to 299 is an error.";
    Schema::new(KIND, docs, attributes).pinned()
}

pub fn url(value: &Value) -> Checked {
    parse_url(value.as_str().unwrap_or_default()).map(|_| value.clone())
}

pub async fn look_up(environment: &Environment, query: &Attributes, pinning: Pinning<'_>) -> Result<Answer> {
    let update = || "If the new content is what you want, run `kplan update`.".to_owned();
    let expected = query.at("sha256").as_str();
    let pinned = match pinning {
        Pinning::Fresh => None,
        Pinning::Held(pin) | Pinning::Like(pin) => {
            Some(pin.at("sha256").as_str().filter(|text| is_sha256(text)).ok_or_else(|| {
                Error::new("its pin in the lock file has no valid sha256").hint("Run `kplan update`.")
            })?)
        }
    };
    let cached = expected.or(pinned).and_then(|wanted| {
        fs::read(cache_path(environment, wanted)).ok().filter(|body| sha256(body) == wanted)
    });
    let fetched = cached.is_none();
    let body = match cached {
        Some(body) => body,
        None => fetch(environment, query).await?,
    };
    let found = sha256(&body);
    if let Some(expected) = expected.filter(|&expected| expected != found) {
        return Err(Error::new(format!("the body's SHA-256 is {found}, not {expected}")).at("sha256"));
    }
    if let Some(pinned) = pinned.filter(|&pinned| pinned != found) {
        let message =
            format!("the content has changed since it was pinned: its SHA-256 is {found}, not {pinned}");
        return Err(Error::new(message).at("url").hint(update()));
    }
    if fetched {
        write_cache(environment, &found, &body)?;
    }
    let pin = with(&Attributes::new(), [("sha256", found.as_str().into())]);
    let answer = [
        ("response_body", std::str::from_utf8(&body).ok().into()),
        ("response_body_base64", BASE64.encode(&body).into()),
        ("sha256", found.as_str().into()),
        ("id", found.into()),
    ];
    Ok(Answer { attributes: with(query, answer), pin: Some(pin), notes: Vec::new() })
}

fn cache_folder(environment: &Environment) -> PathBuf {
    environment.data_folder.join("http")
}

fn cache_path(environment: &Environment, digest: &str) -> PathBuf {
    cache_folder(environment).join(digest)
}

fn write_cache(environment: &Environment, digest: &str, body: &[u8]) -> Result<()> {
    let path = cache_path(environment, digest);
    create_private_folder(&cache_folder(environment))
        .and_then(|()| write_atomically(&path, body, 0o600))
        .map_err(|cause| Error::new(format!("cannot keep the body in {}: {cause}", path.display())))
}
