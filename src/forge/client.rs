//! Requests to a forge's API: pages, redirects, rate limits and outages.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use reqwest::header::{CONTENT_TYPE, HeaderMap};
use reqwest::{Method, StatusCode};
use serde_json::Value as Json;
use url::Url;

use crate::lang::{Diagnostic, duration};
use crate::providers::Environment;
use crate::providers::local::fetch::{builder, retry_after, root_cause};

const TIMEOUT: Duration = Duration::from_secs(60);
pub(super) const ATTEMPTS: u32 = 5;
const MOST_PAGES: usize = 1_000;
/// GitHub asks for at least this, and more each time, when a limit names no time.
const BLIND_WAIT: Duration = Duration::from_secs(60);
const LONGEST_WAIT: Duration = Duration::from_secs(15 * 60);
const OUTAGE_WAIT: Duration = Duration::from_millis(500);
const LONGEST_MESSAGE: usize = 300;

pub(super) struct Client<'a> {
    http: reqwest::Client,
    api: Url,
    token: String,
    tell: &'a dyn Fn(&str),
}

pub(super) struct Failure {
    /// `None` if no answer came.
    pub status: Option<StatusCode>,
    /// The request may have been carried out all the same.
    pub in_doubt: bool,
    message: String,
}

struct Reply {
    status: StatusCode,
    headers: HeaderMap,
    body: Json,
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self { status: None, in_doubt: false, message: message.into() }
    }

    pub fn diagnose(self, headline: String, permissions: &str) -> Diagnostic {
        let is_refused = self.status.is_some_and(|status| matches!(status.as_u16(), 401 | 403 | 404));
        Diagnostic::error(headline)
            .detail(self.message)
            .maybe_hint(is_refused.then(|| permissions.to_owned()))
    }
}

impl<'a> Client<'a> {
    /// `headers` hold the token, and go to no other server than that of `api`.
    pub fn new(
        variables: &BTreeMap<String, String>,
        api: Url,
        token: &str,
        headers: HeaderMap,
        tell: &'a dyn Fn(&str),
    ) -> Result<Self, Diagnostic> {
        let environment = Environment { variables: variables.clone(), ..Environment::default() };
        let builder = builder(&environment).map_err(|error| Diagnostic::error(error.message))?;
        let http = builder.default_headers(headers).timeout(TIMEOUT).build();
        let http =
            http.map_err(|error| Diagnostic::error(format!("cannot set up TLS: {}", root_cause(error))))?;
        Ok(Self { http, api, token: token.to_owned(), tell })
    }

    /// Each of `path` is one segment, whatever it holds.
    pub fn url(&self, path: &[&str]) -> Url {
        let mut url = self.api.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        url
    }

    pub async fn send(&self, method: Method, url: Url, body: Option<&Json>) -> Result<Json, Failure> {
        Ok(self.exchange(method, url, body).await?.body)
    }

    /// All pages of a list.
    pub async fn list(&self, mut url: Url) -> Result<Vec<Json>, Failure> {
        url.query_pairs_mut().append_pair("per_page", "100");
        let mut items = Vec::new();
        for _ in 0..MOST_PAGES {
            let reply = self.exchange(Method::GET, url.clone(), None).await?;
            let next = reply.next_page().map(|link| self.follow(&url, link)).transpose()?;
            let Json::Array(page) = reply.body else {
                return Err(Failure::new(format!("GET {} did not answer with a list.", url.path())));
            };
            items.extend(page);
            match next {
                Some(next) => url = next,
                None => return Ok(items),
            }
        }
        Err(Failure::new(format!("The list has more than {MOST_PAGES} pages.")))
    }

    fn follow(&self, from: &Url, link: &str) -> Result<Url, Failure> {
        let next = from.join(link).ok().filter(|next| next.origin() == self.api.origin());
        next.ok_or_else(|| Failure::new("The API points to another server, to which the token is not sent."))
    }

    async fn exchange(&self, method: Method, mut url: Url, body: Option<&Json>) -> Result<Reply, Failure> {
        let mut attempt = 0;
        loop {
            attempt += 1;
            let request = format!("{method} {}", url.path());
            let (failure, wait) = match self.once(&method, &url, body).await {
                Ok(reply) if reply.status.is_success() => return Ok(reply),
                Ok(reply) => match reply.header("location").filter(|_| reply.status.is_redirection()) {
                    Some(location) if attempt < ATTEMPTS => {
                        url = self.follow(&url, location)?;
                        continue;
                    }
                    _ => (self.refusal(&request, &reply), reply.limit(attempt)),
                },
                Err(error) => {
                    let message = format!(
                        "{request} got no answer from {}: {}.",
                        self.api.origin().ascii_serialization(),
                        root_cause(error)
                    );
                    (Failure { in_doubt: true, ..Failure::new(message) }, None)
                }
            };
            match wait {
                Some(wait) if wait > LONGEST_WAIT || attempt == ATTEMPTS => {
                    let message = format!(
                        "{}\nThe rate limit lasts for {} more.",
                        failure.message,
                        duration::show(wait)
                    );
                    return Err(Failure::new(message));
                }
                Some(wait) => {
                    (self.tell)(&format!("Waiting {} for the rate limit to end.\n", duration::show(wait)));
                    tokio::time::sleep(wait).await;
                }
                // A second POST could make a second comment.
                None if failure.in_doubt && method != Method::POST && attempt < ATTEMPTS => {
                    pause(attempt).await
                }
                None => return Err(failure),
            }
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
        Ok(Reply {
            status,
            headers,
            body: serde_json::from_slice(&response.bytes().await?).unwrap_or_default(),
        })
    }

    fn refusal(&self, request: &str, reply: &Reply) -> Failure {
        let said: String =
            reply.message().replace(&self.token, "(sensitive)").chars().take(LONGEST_MESSAGE).collect();
        let message = format!("{request} was answered with {}. {said}", reply.status).trim_end().to_owned();
        Failure { status: Some(reply.status), in_doubt: reply.status.is_server_error(), message }
    }
}

/// Waits out an outage, for longer after each attempt.
pub(super) async fn pause(attempt: u32) {
    tokio::time::sleep(OUTAGE_WAIT * (1 << (attempt - 1))).await;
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
    fn limit(&self, attempt: u32) -> Option<Duration> {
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
        let blind = is_limit.then(|| BLIND_WAIT * (1 << (attempt - 1)));
        self.header("retry-after").and_then(retry_after).or(until_reset).or(blind)
    }
}
