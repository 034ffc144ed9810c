//! [`Backend`]: the part of a `state` block that says where the state is, and the checks of its settings.

use std::path::{Component, Path};

use serde::{Deserialize, Serialize};
use url::Url;

/// This is also its form in `kplan.lock`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Backend {
    Swift {
        container: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        prefix: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        cloud: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        region: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        endpoint: Option<String>,
    },
    S3 {
        bucket: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        prefix: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        region: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        endpoint: Option<String>,
    },
    Local {
        path: String,
    },
}

impl Backend {
    /// What the names of a stack's objects start with, final slash included.
    pub fn root(&self, stack: &str) -> String {
        match self {
            Self::Swift { prefix: Some(prefix), .. } | Self::S3 { prefix: Some(prefix), .. } => {
                format!("{prefix}/{stack}/")
            }
            _ => format!("{stack}/"),
        }
    }

    /// Whether it is under the root module's folder, so that a copy of that has its own.
    pub fn is_in_folder(&self) -> bool {
        let stays = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        matches!(self, Self::Local { path } if Path::new(path).components().all(stays))
    }

    /// For messages, as in `swift://kplan/shop/prod`.
    pub fn name(&self, stack: &str) -> String {
        let (start, host) = match self {
            Self::Swift { container, cloud, region, endpoint, .. } => {
                (format!("swift://{container}"), endpoint.as_ref().or(cloud.as_ref()).or(region.as_ref()))
            }
            Self::S3 { bucket, endpoint, .. } => (format!("s3://{bucket}"), endpoint.as_ref()),
            Self::Local { path } => (path.clone(), None),
        };
        let host = host.map(|host| format!(" at {host}")).unwrap_or_default();
        format!("{start}/{}{host}", self.root(stack).trim_end_matches('/'))
    }
}

pub fn check_name(text: &str) -> Result<(), &'static str> {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    let is_name = is_plain && text.chars().any(|c| c != '.');
    is_name.then_some(()).ok_or("It must be a name of letters, digits, `-`, `_` and `.`.")
}

pub fn check_prefix(text: &str) -> Result<(), &'static str> {
    let checked = text.split('/').try_for_each(check_name);
    checked.map_err(|_| "It must be names of letters, digits, `-`, `_` and `.`, with a `/` between two.")
}

pub fn check_endpoint(text: &str) -> Result<(), &'static str> {
    let is_bare = |url: Url| ["http", "https"].contains(&url.scheme()) && url.has_host();
    let is_plain = text.parse::<http::Uri>().is_ok() && !text.contains(['@', '?', '#']);
    (is_plain && Url::parse(text).is_ok_and(is_bare))
        .then_some(())
        .ok_or("It must be an http or https URL, with no credentials or query in it.")
}
