//! The retry policy: which errors are transient, how long to pause, and when to give up.

use std::collections::BTreeMap;
use std::time::Duration;

use http::HeaderMap;
use tokio::time::{Instant, sleep};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const MAX_PAUSE: Duration = Duration::from_secs(4);

/// Why a call failed, as far as that decides whether it may have had an effect and whether to repeat it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ErrorKind {
    /// Nothing was done, and a repeat would get the same answer.
    Refused,
    /// The request did not reach the server.
    Unreachable,
    /// A rate limit, or an object that is in the middle of another change.
    Busy,
    /// A 409: another object, or another writer, is in the way.
    Conflict,
    /// A 404 that may come from a proxy which has lost its route.
    Misrouted,
    /// No answer, or a server's error: the request may have been carried out.
    Uncertain,
    /// Anything else. Part of the work may be done, and a repeat would not help.
    Failed,
}

impl ErrorKind {
    /// For an answer that is not a success.
    pub fn of_status(status: u16) -> Self {
        match status {
            409 => Self::Conflict,
            429 => Self::Busy,
            // "Not implemented" is no outage: Octavia says it of what a provider does not support.
            501 => Self::Refused,
            408 | 500.. => Self::Uncertain,
            _ => Self::Refused,
        }
    }

    /// For a request that got no whole answer.
    pub fn of_transport(error: &(dyn std::error::Error + 'static)) -> Self {
        let causes = || std::iter::successors(Some(error), |error| error.source());
        // reqwest has no type for a certificate that either side does not trust.
        let said = causes().last().map(ToString::to_string).unwrap_or_default();
        if ["certificate", "Certificate", "UnknownCA", "HandshakeFailure"]
            .iter()
            .any(|sign| said.contains(sign))
        {
            Self::Refused
        } else if causes().filter_map(|cause| cause.downcast_ref()).any(reqwest::Error::is_connect) {
            Self::Unreachable
        } else {
            Self::Uncertain
        }
    }

    /// Whether nothing can still come of the call.
    pub fn had_no_effect(self) -> bool {
        !matches!(self, Self::Uncertain | Self::Failed)
    }
}

/// For how long each kind of error is retried, counted from the first of its kind.
#[derive(Clone, Copy)]
pub struct Policy {
    pub unreachable: Duration,
    /// Zero for a request that must not take effect twice.
    pub uncertain: Duration,
    /// Also the longest that any `Retry-After` is waited for.
    pub busy: Duration,
    pub conflict: Duration,
    pub misrouted: Duration,
}

impl Policy {
    pub const DEFAULT: Self = Self {
        unreachable: Duration::from_secs(30),
        uncertain: Duration::from_secs(30),
        busy: Duration::from_secs(300),
        conflict: Duration::ZERO,
        misrouted: Duration::from_secs(2),
    };

    #[must_use]
    pub fn idempotent(self, idempotent: bool) -> Self {
        Self { uncertain: if idempotent { self.uncertain } else { Duration::ZERO }, ..self }
    }

    fn timeout(&self, kind: ErrorKind) -> Duration {
        match kind {
            ErrorKind::Unreachable => self.unreachable,
            ErrorKind::Uncertain => self.uncertain,
            ErrorKind::Busy => self.busy,
            ErrorKind::Conflict => self.conflict,
            ErrorKind::Misrouted => self.misrouted,
            ErrorKind::Refused | ErrorKind::Failed => Duration::ZERO,
        }
    }
}

/// The retries of one request.
pub struct Retry {
    policy: Policy,
    backoffs: BTreeMap<ErrorKind, Backoff>,
}

impl Retry {
    pub fn new(policy: Policy) -> Self {
        Self { policy, backoffs: BTreeMap::new() }
    }

    /// The pause before the next attempt. `None` means give up.
    pub fn after(&mut self, kind: ErrorKind, retry_after: Option<Duration>) -> Option<Pause> {
        let backoff = self.backoffs.entry(kind).or_insert_with(|| Backoff::new(self.policy.timeout(kind)));
        let pause = backoff.next()?;
        let Some(asked) = retry_after else { return Some(pause) };
        (pause.waited.saturating_add(asked) <= self.policy.busy)
            .then(|| Pause { length: asked + pause.length, ..pause })
    }
}

/// Pauses that double, with jitter so that parallel callers drift apart.
pub struct Backoff {
    timeout: Duration,
    began: Option<Instant>,
    length: Duration,
}

#[derive(Clone, Copy)]
pub struct Pause {
    pub length: Duration,
    /// Since the first pause began.
    pub waited: Duration,
    /// Until the timeout.
    pub left: Duration,
}

impl Backoff {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, began: None, length: FIRST_PAUSE }
    }

    /// Pauses. False if it is time to give up instead.
    pub async fn wait(&mut self) -> bool {
        let Some(pause) = self.next() else { return false };
        sleep(pause.length).await;
        true
    }

    fn next(&mut self) -> Option<Pause> {
        let waited = self.began.get_or_insert_with(Instant::now).elapsed();
        let left = self.timeout.checked_sub(waited).filter(|left| !left.is_zero())?;
        let length = self.length.mul_f64(rand::random_range(0.5..1.0));
        self.length = (self.length * 2).min(MAX_PAUSE);
        Some(Pause { length, waited, left })
    }
}

/// `Retry-After` is seconds or a date.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = headers.get(http::header::RETRY_AFTER)?.to_str().ok()?;
    header.trim().parse().map(Duration::from_secs).ok().or_else(|| {
        (chrono::DateTime::parse_from_rfc2822(header).ok()?.to_utc() - chrono::Utc::now()).to_std().ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_retried(policy: Policy, status: u16) -> bool {
        Retry::new(policy).after(ErrorKind::of_status(status), None).is_some()
    }

    #[test]
    fn only_transient_answers_are_retried_and_an_uncertain_one_only_if_that_is_safe() {
        let statuses = [400, 404, 408, 409, 429, 500, 501, 502, 503, 504];
        let retried = |policy| Vec::from_iter(statuses.into_iter().filter(|&one| is_retried(policy, one)));
        assert_eq!(retried(Policy::DEFAULT), [408, 429, 500, 502, 503, 504]);
        assert_eq!(retried(Policy::DEFAULT.idempotent(false)), [429]);
    }

    #[test]
    fn retry_after_is_heeded_unless_it_outlasts_the_policy() {
        let pause = |seconds| {
            let asked = Some(Duration::from_secs(seconds));
            Retry::new(Policy::DEFAULT).after(ErrorKind::Busy, asked).map(|pause| pause.length.as_secs())
        };
        assert_eq!([7, 299, 301, u64::MAX].map(pause), [Some(7), Some(299), None, None]);
    }

    #[test]
    fn pauses_double_up_to_a_limit() {
        let mut backoff = Backoff::new(Duration::MAX);
        for longest in [100, 200, 400, 800, 1600, 3200, 4000, 4000] {
            let length = backoff.next().unwrap().length.as_millis();
            assert!((longest / 2..=longest).contains(&length), "{length} of {longest}");
        }
    }
}
