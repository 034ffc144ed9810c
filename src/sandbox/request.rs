//! A parsed request and its authenticated caller, as the simulated services see them.

use aws_lc_rs::digest;
use http::HeaderMap;
use md5::{Digest, Md5};
use serde_json::Value;

use super::cloud::{Cloud, Kind, Object, serial};
use super::json::Json;

/// Whom a token stands for.
#[derive(Clone, Debug, Default)]
pub struct Caller {
    pub user: String,
    /// Empty for an unscoped token.
    pub project: String,
    pub admin: bool,
    /// Logged in with an application credential that may not make or delete others.
    pub restricted: bool,
}

impl Caller {
    /// A service acting in a project, as Nova does when it makes a server's port.
    pub fn service(project: &str) -> Self {
        Self { project: project.to_owned(), admin: true, ..Self::default() }
    }

    pub fn owns(&self, object: &Value) -> bool {
        self.admin || object.project() == self.project
    }

    /// The object, if it exists and is the caller's.
    pub fn find(&self, cloud: &Cloud, kind: Kind, id: &str) -> Option<Object> {
        cloud.get(kind, id).filter(|object| self.owns(object))
    }
}

/// The size and digests of a body that was not kept.
#[derive(Debug)]
pub struct Upload {
    pub size: u64,
    pub md5: String,
    pub sha512: String,
}

/// Makes an [`Upload`] of a stream, in constant memory.
pub struct Hasher {
    size: u64,
    md5: Md5,
    sha512: digest::Context,
}

impl Default for Hasher {
    fn default() -> Self {
        Self { size: 0, md5: Md5::new(), sha512: digest::Context::new(&digest::SHA512) }
    }
}

impl Hasher {
    pub fn add(&mut self, chunk: &[u8]) {
        self.size += chunk.len() as u64;
        self.md5.update(chunk);
        self.sha512.update(chunk);
    }

    pub fn finish(self) -> Upload {
        let Self { size, md5, sha512 } = self;
        Upload { size, md5: hex::encode(md5.finalize()), sha512: hex::encode(sha512.finish()) }
    }
}

pub struct Request {
    pub method: String,
    /// The service's URL, without a version.
    pub root: String,
    /// The path below the root, as sent.
    pub path: String,
    pub query: Vec<(String, String)>,
    pub headers: HeaderMap,
    pub body: Value,
    pub upload: Option<Upload>,
    pub caller: Caller,
    /// The part of the microversion after the dot.
    pub minor: u32,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn param(&self, name: &str) -> Option<&str> {
        self.params(name).last()
    }

    pub fn params(&self, name: &str) -> impl Iterator<Item = &str> {
        self.query.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub fn param_is_true(&self, name: &str) -> bool {
        self.param(name).is_some_and(|value| value == "1" || value.eq_ignore_ascii_case("true"))
    }

    /// The caller's objects, or with `all_tenants` an administrator's view of everybody's; newest first.
    pub fn newest_first(&self, cloud: &Cloud, kind: Kind) -> Vec<Object> {
        let everybody = self.caller.admin && self.param_is_true("all_tenants");
        let mut objects: Vec<_> =
            cloud.all(kind).filter(|object| everybody || object.project() == self.caller.project).collect();
        objects.sort_by_cached_key(|object| std::cmp::Reverse(serial(object)));
        objects
    }
}
