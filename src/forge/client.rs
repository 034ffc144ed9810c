//! Requests to a forge's API: pages, redirects, rate limits and outages.

use std::cell::Cell;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use reqwest::header::{CONTENT_TYPE, HeaderMap};
use reqwest::{Method, StatusCode};
use serde_json::Value as Json;
use url::Url;

use crate::lang::{Code, Diagnostic, duration};
use crate::net::{self, ErrorKind, Pause, Policy, Variables, retry_after, root_cause};
use crate::providers::{Error, Result, retry};

const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REDIRECTS: usize = 4;
const MAX_PAGES: usize = 1_000;
/// GitHub asks for at least this, and more each time, when a rate limit names no time.
const FIRST_GUESSED_WAIT: Duration = Duration::from_secs(60);
const POLICY: Policy = Policy { busy: Duration::from_secs(15 * 60), ..Policy::DEFAULT };
const MAX_MESSAGE: usize = 300;

pub(super) struct Client {
    http: reqwest::Client,
    api: Url,
    token: String,
    report: fn(&str),
}

struct Reply {
    status: StatusCode,
    headers: HeaderMap,
    body: Json,
}

impl Client {
    /// `headers` hold the token, and go to no other server than that of `api`.
    pub fn new(
        variables: &Variables,
        api: Url,
        token: &str,
        headers: HeaderMap,
        report: fn(&str),
    ) -> Result<Self, Diagnostic> {
        let builder = net::builder(variables).map_err(|why| Code::Forge.error(why))?;
        let http = builder.default_headers(headers).timeout(TIMEOUT).build();
        let http =
            http.map_err(|error| Code::Forge.error(format!("cannot set up TLS: {}", root_cause(error))))?;
        Ok(Self { http, api, token: token.to_owned(), report })
    }

    /// Each of `path` is one segment, whatever it holds.
    pub fn url(&self, path: &[&str]) -> Url {
        let mut url = self.api.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        url
    }

    pub async fn send(&self, method: Method, url: Url, body: Option<&Json>) -> Result<Json> {
        Ok(self.exchange(method, url, body).await?.body)
    }

    /// All pages of a list.
    pub async fn list(&self, mut url: Url) -> Result<Vec<Json>> {
        url.query_pairs_mut().append_pair("per_page", "100");
        let mut items = Vec::new();
        for _ in 0..MAX_PAGES {
            let reply = self.exchange(Method::GET, url.clone(), None).await?;
            let next = reply.next_page().map(|link| self.follow(&url, link)).transpose()?;
            let Json::Array(page) = reply.body else {
                return Err(Error::new(format!("GET {} did not answer with a list.", url.path())));
            };
            items.extend(page);
            match next {
                Some(next) => url = next,
                None => return Ok(items),
            }
        }
        Err(Error::new(format!("The list has more than {MAX_PAGES} pages.")))
    }

    fn follow(&self, from: &Url, link: &str) -> Result<Url> {
        let next = from.join(link).ok().filter(|next| next.origin() == self.api.origin());
        next.ok_or_else(|| Error::new("The API points to another server, to which the token is not sent."))
    }

    /// A POST whose answer is lost is not repeated, since it could make a second comment.
    async fn exchange(&self, method: Method, url: Url, body: Option<&Json>) -> Result<Reply> {
        let guessed_wait = Cell::new(FIRST_GUESSED_WAIT);
        let report = |error: &Error, pause: Pause| {
            if error.kind == ErrorKind::Busy {
                guessed_wait.set(guessed_wait.get().saturating_mul(2));
                let wait = duration::show(pause.length);
                (self.report)(&format!("Waiting {wait} for the rate limit to end.\n"));
            }
        };
        let attempt = || self.attempt(&method, url.clone(), body, guessed_wait.get());
        retry(POLICY.idempotent(method != Method::POST), attempt, report).await.map_err(|error| {
            match error.retry_after.filter(|_| error.kind == ErrorKind::Busy).map(duration::show) {
                Some(wait) => Error::refused(format!("{error}\nThe rate limit lasts for {wait} more.")),
                None => error,
            }
        })
    }

    /// Redirects are followed here, since reqwest would turn a POST into a GET.
    async fn attempt(
        &self,
        method: &Method,
        mut url: Url,
        body: Option<&Json>,
        guessed_wait: Duration,
    ) -> Result<Reply> {
        let mut redirects = 0;
        loop {
            let request = format!("{method} {}", url.path());
            let reply = self.once(method, &url, body).await.map_err(|error| {
                let (kind, server) =
                    (ErrorKind::of_transport(&error), self.api.origin().ascii_serialization());
                Error::new(format!("{request} got no answer from {server}: {}.", root_cause(error)))
                    .of_kind(kind)
            })?;
            match reply.header("location").filter(|_| reply.status.is_redirection()) {
                Some(location) if redirects < MAX_REDIRECTS => url = self.follow(&url, location)?,
                _ if reply.status.is_success() => return Ok(reply),
                _ => return Err(self.error_of(&request, &reply, guessed_wait)),
            }
            redirects += 1;
        }
    }

    async fn once(&self, method: &Method, url: &Url, body: Option<&Json>) -> reqwest::Result<Reply> {
        let mut request = self.http.request(method.clone(), url.clone());
        if let Some(body) = body {
            request = request.header(CONTENT_TYPE, "application/json").body(body.to_string());
        }
        let response = request.send().await?;
        let (status, headers) = (response.status(), response.headers().clone());
        tracing::debug!("{method} {} {status}", url.path());
        let body = serde_json::from_slice(&response.bytes().await?).unwrap_or_default();
        Ok(Reply { status, headers, body })
    }

    fn error_of(&self, request: &str, reply: &Reply, guessed_wait: Duration) -> Error {
        let said: String =
            reply.message().replace(&self.token, "(sensitive)").chars().take(MAX_MESSAGE).collect();
        let message = format!("{request} was answered with {}. {said}", reply.status).trim_end().to_owned();
        let error = Error::answered(reply.status.as_u16(), message);
        match reply.rate_limit(guessed_wait) {
            Some(wait) => Error { retry_after: Some(wait), ..error.of_kind(ErrorKind::Busy) },
            None => error,
        }
    }
}

impl Reply {
    fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    fn message(&self) -> &str {
        self.body["message"].as_str().or(self.body["error"].as_str()).unwrap_or_default()
    }

    fn next_page(&self) -> Option<&str> {
        let mut links = self.header("link")?.split('<').filter_map(|link| link.split_once('>'));
        links.find(|(_, parameters)| parameters.contains("rel=\"next\"")).map(|(target, _)| target)
    }

    /// How long to wait, if this is a rate limit's answer.
    fn rate_limit(&self, guessed_wait: Duration) -> Option<Duration> {
        if !matches!(self.status.as_u16(), 403 | 429) {
            return None;
        }
        // GitHub's names, and GitLab's.
        let until_reset = ["x-ratelimit", "ratelimit"].into_iter().find_map(|prefix| {
            self.header(&format!("{prefix}-remaining")).filter(|left| *left == "0")?;
            let reset = Duration::from_secs(self.header(&format!("{prefix}-reset"))?.parse().ok()?);
            let now = SystemTime::now().duration_since(UNIX_EPOCH).ok()?;
            Some(reset.saturating_sub(now).max(Duration::from_secs(1)))
        });
        let is_limit = self.status == StatusCode::TOO_MANY_REQUESTS || self.message().contains("rate limit");
        retry_after(&self.headers).or(until_reset).or(is_limit.then_some(guessed_wait))
    }
}
