//! One request, with its retries.

use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::future::BoxFuture;
use http::{HeaderValue, Method, StatusCode};
use serde::de::IgnoredAny;
use serde_json::Value as Json;

use super::{Cloud, Service, errors, transport};
use crate::net::{ErrorKind, Policy, in_real_time};
use crate::providers::{Error, Result, retry};

const TIMEOUT: Duration = Duration::from_secs(120);
/// How long what was just deleted may go on holding something.
const IN_USE_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_RENEWALS: usize = 5;

#[must_use]
pub struct Request<'a> {
    cloud: &'a Cloud,
    pub(super) service: Service,
    method: Method,
    /// Below the service's root, with any query.
    path: String,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
    repeatable: bool,
    is_opaque: bool,
}

impl Cloud {
    /// `path` has no leading slash, and users' text in it has been through [`escape`](super::escape).
    pub fn request(&self, service: Service, method: Method, path: impl Into<String>) -> Request<'_> {
        let repeatable = method != Method::POST;
        let headers = vec![("accept".to_owned(), "application/json".to_owned())];
        let request = Request {
            cloud: self,
            service,
            method,
            path: path.into(),
            headers,
            body: Vec::new(),
            repeatable,
            is_opaque: service == Service::ObjectStore,
        };
        match service.facts().microversion {
            Some(version) => request.header("openstack-api-version", version),
            None => request,
        }
    }

    pub fn get(&self, service: Service, path: impl Into<String>) -> Request<'_> {
        self.request(service, Method::GET, path)
    }

    pub fn post(&self, service: Service, path: impl Into<String>, body: &Json) -> Request<'_> {
        self.request(service, Method::POST, path).json(body)
    }

    pub fn put(&self, service: Service, path: impl Into<String>, body: &Json) -> Request<'_> {
        self.request(service, Method::PUT, path).json(body)
    }

    pub fn delete(&self, service: Service, path: impl Into<String>) -> Request<'_> {
        self.request(service, Method::DELETE, path)
    }
}

impl Request<'_> {
    pub fn json(self, body: &Json) -> Self {
        self.body(body.to_string().into_bytes()).header("content-type", "application/json")
    }

    pub fn body(self, body: Vec<u8>) -> Self {
        Self { body, ..self }
    }

    /// `name` is in lower case. It replaces an earlier header of that name.
    pub fn header(mut self, name: &str, value: impl Into<String>) -> Self {
        self.headers.retain(|(other, _)| *other != name);
        self.headers.push((name.to_owned(), value.into()));
        self
    }

    /// Whether it may be sent again when it may have been carried out. By default, all but POST may.
    pub fn repeatable(self, repeatable: bool) -> Self {
        Self { repeatable, ..self }
    }

    /// The answer's body is a user's data, as Swift's are, and may only look like JSON.
    pub fn opaque(self) -> Self {
        Self { is_opaque: true, ..self }
    }

    /// The answer's JSON; null when it has no body.
    pub async fn send(self) -> Result<Json> {
        self.json_of(&self.response().await?)
    }

    /// The answer's JSON, or `None` as for [`Self::optional_response`].
    pub async fn optional(self) -> Result<Option<Json>> {
        self.optional_response().await?.map(|response| self.json_of(&response)).transpose()
    }

    fn json_of(&self, response: &http::Response<Bytes>) -> Result<Json> {
        match serde_json::from_slice(response.body()) {
            Ok(json) => Ok(json),
            // Some actions are acknowledged in prose.
            Err(_) if self.method != Method::GET => Ok(Json::Null),
            Err(_) => Err(errors::answered(self.service, response.status().as_u16(), "this is not JSON")),
        }
    }

    /// `None` for a 404 from a service that is in good health.
    pub async fn optional_response(&self) -> Result<Option<http::Response<Bytes>>> {
        match self.response().await {
            Err(error) if error.has_status(404) => {
                self.cloud.confirm_not_found(self.service, &error).await.map(|()| None)
            }
            other => other.map(Some),
        }
    }

    /// The whole of a successful answer.
    pub fn response<'a>(&'a self) -> BoxFuture<'a, Result<http::Response<Bytes>>> {
        Box::pin(async move {
            let url = format!("{}/{}", self.cloud.session().endpoint(self.service)?, self.path);
            let policy = Policy {
                conflict: if self.method == Method::DELETE { IN_USE_TIMEOUT } else { Duration::ZERO },
                ..Policy::DEFAULT.idempotent(self.repeatable)
            };
            let report = |error: &Error, pause| {
                if error.kind != ErrorKind::Conflict {
                    self.cloud.0.health.report(self.service, error, pause);
                }
            };
            retry(policy, || self.attempt(&url), report).await
        })
    }

    fn attempt<'a>(&'a self, url: &'a str) -> BoxFuture<'a, Result<http::Response<Bytes>>> {
        Box::pin(async move {
            let throttle = self.cloud.0.throttles.entry(self.service.name());
            let slot = throttle.slot().await;
            let token = self.cloud.session().token().await?;
            let started = Instant::now();
            let result = match tokio::time::timeout(TIMEOUT, in_real_time(self.exchange(url, token))).await {
                Ok(Ok(response)) if response.status().is_success() => self.accept(response),
                Ok(Ok(response)) => Err(errors::from_response(self.service, &response)),
                Ok(Err(error)) if error.is_builder() => {
                    Err(Error::refused(format!("cannot make a request for {url}")))
                }
                Ok(Err(error)) => Err(errors::unanswered(self.service, url, &error)),
                Err(_) => Err(errors::timed_out(self.service, url, TIMEOUT)),
            };
            slot.release(result.as_ref().is_err_and(|error| error.has_status(429) || error.has_status(503)));
            let outcome =
                result.as_ref().map_or_else(errors::outcome, |response| response.status().as_str().into());
            tracing::debug!("{} {url} {outcome} ({} ms)", self.method, started.elapsed().as_millis());
            result
        })
    }

    fn accept(&self, response: http::Response<Bytes>) -> Result<http::Response<Bytes>> {
        let body = response.body();
        // A proxy may frame half of a body as if it were whole.
        let is_cut = !self.is_opaque
            && body.starts_with(b"{")
            && serde_json::from_slice::<IgnoredAny>(body).is_err_and(|error| error.is_eof());
        if is_cut {
            return Err(errors::cut_short(self.service));
        }
        self.cloud.0.health.has_answered(self.service);
        Ok(response)
    }

    /// After a 401 it logs in again. The 401 is the answer if that fails, or if no new token is accepted.
    async fn exchange(&self, url: &str, mut token: HeaderValue) -> reqwest::Result<http::Response<Bytes>> {
        let session = self.cloud.session();
        let send = |token: HeaderValue| {
            let request = session.http.request(self.method.clone(), url).header(transport::TOKEN, token);
            let request = self
                .headers
                .iter()
                .fold(request, |request, (name, value)| request.header(name, value.as_bytes()));
            request.body(self.body.clone()).send()
        };
        let mut renewals = 0;
        loop {
            let response = send(token.clone()).await?;
            if response.status() == StatusCode::UNAUTHORIZED
                && renewals < MAX_RENEWALS
                && let Ok(fresh) = session.token_after(&token).await
            {
                (token, renewals) = (fresh, renewals + 1);
                continue;
            }
            return transport::whole(response).await;
        }
    }
}
