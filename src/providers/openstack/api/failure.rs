//! A request that did not succeed, in the service's own words.

use std::time::Duration;

use bytes::Bytes;
use serde_json::Value as Json;

use super::{Lookup, Service};
use crate::providers::Error;
use crate::providers::local::fetch::retry_after;

const LONGEST_MESSAGE: usize = 1000;

#[derive(Clone, Debug)]
pub struct Failure {
    /// `None` when no answer came.
    pub status: Option<u16>,
    /// Neutron's name for the fault, such as `SubnetInUse`. Empty for other services.
    pub kind: String,
    pub message: String,
    pub hint: Option<String>,
    pub(super) retry_after: Option<Duration>,
    reach: Reach,
    /// The answer has neither a request id nor JSON, so it may be that of a proxy.
    anonymous: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Reach {
    /// It was not sent, and trying again would not help.
    Impossible,
    NotSent,
    Sent,
}

impl Failure {
    fn new(message: String, reach: Reach) -> Self {
        Self {
            status: None,
            kind: String::new(),
            message,
            hint: None,
            retry_after: None,
            reach,
            anonymous: false,
        }
    }

    pub(super) fn answered(service: Service, status: u16, words: String) -> Self {
        let colon = if words.is_empty() { "" } else { ": " };
        let message = format!("{} answered {status}{colon}{words}", service.name());
        Self { status: Some(status), ..Self::new(message, Reach::Sent) }
    }

    pub fn from_response(service: Service, response: &http::Response<Bytes>) -> Self {
        let header = |name: &str| response.headers().get(name)?.to_str().ok();
        let body: Json = serde_json::from_slice(response.body()).unwrap_or_default();
        let words = words_in(&body).map_or_else(|| without_markup(response.body()), str::to_owned);
        let words = words.split_whitespace().collect::<Vec<_>>().join(" ");
        let words = words.chars().filter(|c| !c.is_control()).take(LONGEST_MESSAGE).collect();
        let mut failure = Self::answered(service, response.status().as_u16(), words);
        match header("x-openstack-request-id").or(header("x-compute-request-id")) {
            Some(id) => failure.message += &format!(" (request {id})"),
            None => failure.anonymous = !body.is_object(),
        }
        failure.hint = header("location").filter(|_| response.status().is_redirection()).map(|target| {
            format!(
                "It redirects to {}, and the token goes to no other server. If that is the cloud's, give it \
                 as the service's endpoint override.",
                origin(target)
            )
        });
        failure.kind = body["NeutronError"].string("type").to_owned();
        failure.retry_after = header("retry-after").and_then(retry_after);
        failure
    }

    pub fn unanswered(service: Service, url: &str, error: &(dyn std::error::Error + 'static)) -> Self {
        let causes = || std::iter::successors(Some(error), |error| error.source());
        let cause = causes().last().map(ToString::to_string).unwrap_or_default();
        let unsent = causes().filter_map(|cause| cause.downcast_ref()).any(reqwest::Error::is_connect);
        let (reach, hint) = if cause.contains("certificate") {
            let hint = "If the cloud has its own certificate authority, name that file as `cacert` in clouds.yaml, \
                        OS_CACERT, or the provider's `cacert_file`.";
            (Reach::Impossible, hint)
        } else {
            let hint = "Check the address, your network or VPN, and any proxy in `https_proxy`.";
            (if unsent { Reach::NotSent } else { Reach::Sent }, hint)
        };
        let message = format!("no answer from {} at {}: {cause}", service.name(), origin(url));
        Self { hint: Some(hint.to_owned()), ..Self::new(message, reach) }
    }

    pub(super) fn timed_out(service: Service, url: &str, limit: Duration) -> Self {
        let message =
            format!("no answer from {} at {} in {} s", service.name(), origin(url), limit.as_secs());
        Self::new(message, Reach::Sent)
    }

    pub(super) fn cut_short(service: Service) -> Self {
        Self::new(format!("the answer of {} was cut short", service.name()), Reach::Sent)
    }

    pub fn is(&self, status: u16) -> bool {
        self.status == Some(status)
    }

    /// The service may have done what was asked all the same.
    pub fn is_uncertain(&self) -> bool {
        self.reach == Reach::Sent && self.status.is_none_or(|status| status == 408 || status >= 500)
    }

    /// The same request may well succeed in a moment.
    pub(super) fn is_transient(&self) -> bool {
        self.reach == Reach::NotSent || self.is(429) || (self.is_uncertain() && !self.is(501))
    }

    /// It may not have got as far as the service.
    pub(super) fn is_stray(&self) -> bool {
        self.is(404) && self.anonymous
    }

    /// Something is there, whether or not it has answered.
    pub(super) fn was_sent(&self) -> bool {
        self.reach == Reach::Sent
    }

    /// Whether it is worth starting again on a request that cannot simply be repeated.
    pub fn may_pass(&self) -> bool {
        self.is_transient() || self.is_busy() || self.is_stray() || self.is(401)
    }

    /// The object is in the middle of another change.
    pub(super) fn is_busy(&self) -> bool {
        let signs = ["immutable", "PENDING_", "task_state", "vm_state building", "oncurrent"];
        // Magnum cannot show a cluster, or any list that holds it, just before its node groups are
        // stored and just after they are deleted.
        let lacks_groups = self.is(400) && self.message.contains("master_count. Value: '0'");
        lacks_groups || (self.is(409) && signs.iter().any(|sign| self.message.contains(sign)))
    }

    /// For a log line.
    pub(super) fn outcome(&self) -> String {
        self.status.map_or_else(|| "no answer".to_owned(), |status| status.to_string())
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self { refused: !failure.is_uncertain(), message: failure.message, hint: failure.hint, path: None }
    }
}

/// For a request that cannot be made at all.
impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { hint: error.hint, ..Self::new(error.message, Reach::Impossible) }
    }
}

fn origin(url: &str) -> String {
    url::Url::parse(url).map_or_else(|_| url.to_owned(), |url| url.origin().ascii_serialization())
}

/// Each service wraps its message in its own way.
fn words_in(body: &Json) -> Option<&str> {
    let listed = body.items("errors").first().and_then(|error| error.text("detail").or(error.text("title")));
    let wrapped = || body.as_object()?.values().find_map(|inner| inner.text("message"));
    body.text("faultstring")
        .or(listed)
        .or(body.text("message"))
        .or_else(wrapped)
        .or(body.text("NeutronError"))
}

fn without_markup(body: &[u8]) -> String {
    let text = String::from_utf8_lossy(body);
    let pieces = text.split('<').map(|piece| piece.split_once('>').map_or(piece, |(_, after)| after));
    pieces.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(status: u16, body: &'static str) -> Error {
        let response = http::Response::builder().status(status).header("x-openstack-request-id", "req-1");
        Failure::from_response(Service::Network, &response.body(Bytes::from(body)).unwrap()).into()
    }

    #[test]
    fn every_services_wrapping_is_taken_off() {
        for body in [
            r#"{"NeutronError": {"type": "X", "message": "It is full."}}"#,
            r#"{"forbidden": {"code": 403, "message": "It is\n full."}}"#,
            r#"{"faultstring": "It is full.", "debuginfo": null}"#,
            r#"{"errors": [{"title": "It is", "detail": "It is full."}]}"#,
            "<html><p>It is full.</p></html>",
        ] {
            assert_eq!(error(409, body).message, "Neutron answered 409: It is full. (request req-1)");
        }
    }

    #[test]
    fn only_a_definite_answer_is_a_refusal() {
        assert_eq!(
            [400, 409, 408, 500, 504].map(|status| error(status, "").refused),
            [true, true, false, false, false]
        );
    }
}
