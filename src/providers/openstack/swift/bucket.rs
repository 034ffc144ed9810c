//! A Swift container as a bucket.

use std::ops::Range;
use std::time::SystemTime;

use chrono::{DateTime, NaiveDateTime};
use http::Method;
use serde_json::Value as Json;

use crate::providers::openstack::api::{Cloud, Request, Service, escape};
use crate::providers::openstack::credentials::Credentials;
use crate::providers::{self, Attributes, Environment, ReadJson};
use crate::state::shared::{Bucket, CephSign, Fetched, wait};
use crate::state::{Error, Result};

pub struct Swift {
    cloud: Cloud,
    container: String,
    ceph: CephSign,
}

impl Swift {
    /// `login` is as in a `provider "openstack"` block.
    pub fn connect(container: &str, login: &Attributes, environment: &Environment) -> Result<Self> {
        let failed = |error: providers::Error| Error::Other {
            message: format!("cannot reach the state in the container `{container}`: {error}"),
            hint: error.hint,
        };
        let credentials = Credentials::find(login, environment).map_err(failed)?;
        let cloud = wait(async move || Cloud::connect(credentials, environment).await.map_err(failed))?;
        Ok(Self::new(cloud, container))
    }

    /// `cloud` must have been connected inside [`wait`].
    pub fn new(cloud: Cloud, container: &str) -> Self {
        Self { cloud, container: container.to_owned(), ceph: CephSign::default() }
    }

    fn object(&self, method: Method, name: &str) -> Request<'_> {
        let path: Vec<_> = [&*self.container].into_iter().chain(name.split('/')).map(escape).collect();
        self.cloud.request(Service::ObjectStore, method, path.join("/"))
    }

    /// `action` completes "cannot … NAME".
    fn failed(&self, action: &str, name: &str, failure: providers::Error) -> Error {
        let rights =
            "To read state, an account must read and list the container. To change it, also write there.";
        let taken = " On Ceph, projects often share one set of container names: if this one is not yours, choose another.";
        let rights = [rights, if self.is_ceph() { taken } else { "" }].concat();
        Error::Other {
            message: format!("cannot {action} swift://{}/{name}: {failure}", self.container),
            hint: failure.has_status(403).then_some(rights).or(failure.hint),
        }
    }

    /// False if it has not been stored. The container is made if it is missing.
    fn write(&self, name: &str, bytes: &[u8], only_new: bool) -> Result<bool> {
        wait(async || {
            let request = self.object(Method::PUT, name).header("content-type", "application/json");
            let request = request.body(bytes.to_vec());
            let request = if only_new { request.header("if-none-match", "*") } else { request };
            let mut answer = request.response().await;
            if answer.as_ref().is_err_and(|failure| failure.has_status(404)) {
                let container =
                    self.cloud.request(Service::ObjectStore, Method::PUT, escape(&self.container));
                container.response().await.map_err(|failure| self.failed("create", "", failure))?;
                answer = request.response().await;
            }
            match answer {
                // 202 says that a later write to this name has won.
                Ok(response) => Ok(response.status() != 202),
                Err(failure) if only_new && failure.has_status(412) => Ok(false),
                Err(failure) => Err(self.failed("write", name, failure)),
            }
        })
    }
}

impl Bucket for Swift {
    fn get(&self, name: &str) -> Result<Option<Fetched>> {
        wait(async || {
            let answer = self.object(Method::GET, name).header("x-newest", "true").optional_response().await;
            Ok(answer.map_err(|failure| self.failed("read", name, failure))?.map(|response| {
                let header = response.headers().get("last-modified").and_then(|time| time.to_str().ok());
                let modified =
                    header.and_then(|time| DateTime::parse_from_rfc2822(time).ok()).map(Into::into);
                Fetched { bytes: response.into_body().into(), modified }
            }))
        })
    }

    fn get_range(&self, name: &str, range: Range<u64>) -> Result<Vec<u8>> {
        let range = format!("bytes={}-{}", range.start, range.end.saturating_sub(1));
        wait(async || match self.object(Method::GET, name).header("range", range).response().await {
            Ok(response) => Ok(response.into_body().into()),
            // It ends before the range.
            Err(failure) if failure.has_status(416) => Ok(Vec::new()),
            Err(failure) => Err(self.failed("read", name, failure)),
        })
    }

    fn create(&self, name: &str, bytes: &[u8]) -> Result<bool> {
        self.write(name, bytes, true)
    }

    fn put(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.write(name, bytes, false).map(drop)
    }

    fn delete(&self, name: &str) -> Result<()> {
        wait(async || {
            let answer = self.object(Method::DELETE, name).optional().await;
            answer.map(drop).map_err(|failure| self.failed("delete", name, failure))
        })
    }

    fn list(&self, folder: &str) -> Result<Vec<(String, Option<SystemTime>)>> {
        let not_json =
            || Error::invalid(format!("the list of the container `{}`", self.container), "it is not JSON");
        let (mut found, mut marker) = (Vec::new(), String::new());
        loop {
            let [container, prefix, after] = [&*self.container, folder, &*marker].map(escape);
            let path = format!("{container}?format=json&prefix={prefix}&marker={after}");
            let page: Vec<Json> = wait(async || {
                let answer = self.cloud.get(Service::ObjectStore, path).response().await;
                self.ceph.note(match &answer {
                    Ok(response) => {
                        response.headers().get("x-openstack-request-id").and_then(|id| id.to_str().ok())
                    }
                    Err(failure) => failure.request_id.as_deref(),
                });
                match answer {
                    Ok(response) if response.body().is_empty() => Ok(Vec::new()),
                    Ok(response) => serde_json::from_slice(response.body()).map_err(|_| not_json()),
                    Err(failure) if failure.has_status(404) => {
                        let confirmed = self.cloud.confirm_not_found(Service::ObjectStore, &failure).await;
                        confirmed.map(|()| Vec::new()).map_err(|failure| self.failed("list", folder, failure))
                    }
                    Err(failure) => Err(self.failed("list", folder, failure)),
                }
            })?;
            match page.last().map(|object| object.string("name")) {
                Some(last) if last > marker.as_str() => last.clone_into(&mut marker),
                _ => return Ok(found),
            }
            found.extend(page.iter().filter_map(|object| {
                let time =
                    NaiveDateTime::parse_and_remainder(object.string("last_modified"), "%Y-%m-%dT%H:%M:%S");
                let name = object.string("name").strip_prefix(folder)?;
                Some((name.to_owned(), time.ok().map(|(time, _)| time.and_utc().into())))
            }));
        }
    }

    fn is_ceph(&self) -> bool {
        self.ceph.is_seen()
    }
}
