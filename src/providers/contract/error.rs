//! The error of a call to a cloud, a cluster, a host or a forge.

use std::fmt;
use std::time::Duration;

use super::Problem;
use crate::lang::Path;
use crate::net::{ErrorKind, Pause, Policy, Retry};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Code decides by `kind` and `status`, and never by what kplan has written into `message`.
#[derive(Clone, Debug, PartialEq)]
pub struct Error {
    pub kind: ErrorKind,
    /// What failed, with the other side's own words. A plan shows just this, so that equal plans read alike.
    pub message: String,
    pub hint: Option<String>,
    /// The attribute that caused it, if one did.
    pub path: Option<Path>,
    /// Of the HTTP answer, if there was one.
    pub status: Option<u16>,
    /// `Display` adds it to the message.
    pub request_id: Option<String>,
    pub retry_after: Option<Duration>,
}

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Self {
            kind: ErrorKind::Failed,
            message: message.into(),
            hint: None,
            path: None,
            status: None,
            request_id: None,
            retry_after: None,
        }
    }

    /// Nothing was done, so a create that ends in this leaves nothing to look for.
    pub fn refused(message: impl Into<String>) -> Self {
        Self::new(message).of_kind(ErrorKind::Refused)
    }

    pub fn answered(status: u16, message: impl Into<String>) -> Self {
        Self { status: Some(status), ..Self::new(message).of_kind(ErrorKind::of_status(status)) }
    }

    #[must_use]
    pub fn of_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    pub fn has_status(&self, status: u16) -> bool {
        self.status == Some(status)
    }

    #[must_use]
    pub fn hint(self, hint: impl Hint) -> Self {
        Self { hint: hint.text(), ..self }
    }

    #[must_use]
    pub fn at(self, path: impl Into<Path>) -> Self {
        Self { path: Some(path.into()), ..self }
    }
}

/// What a `hint` is made from: text, or perhaps none.
pub trait Hint {
    fn text(self) -> Option<String>;
}

impl Hint for &str {
    fn text(self) -> Option<String> {
        Some(self.to_owned())
    }
}

impl Hint for String {
    fn text(self) -> Option<String> {
        Some(self)
    }
}

impl<T: Hint> Hint for Option<T> {
    fn text(self) -> Option<String> {
        self?.text()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.request_id.iter().try_for_each(|id| write!(f, " (request {id})"))
    }
}

impl std::error::Error for Error {}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Problem::new(error.path.unwrap_or_default(), error.message).hint(error.hint)
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        let advice: Vec<_> = problem.hint.into_iter().chain(problem.detail).collect();
        Self {
            hint: Some(advice.join(" ")).filter(|advice| !advice.is_empty()),
            path: Some(problem.path).filter(|path| !path.0.is_empty()),
            ..Self::refused(problem.headline)
        }
    }
}

/// Repeats `request` for as long as `policy` allows. `report` hears of each pause before it begins.
pub async fn retry<T, F: Future<Output = Result<T>>>(
    policy: Policy,
    mut request: impl FnMut() -> F,
    report: impl Fn(&Error, Pause),
) -> Result<T> {
    let mut retry = Retry::new(policy);
    loop {
        let error = match request().await {
            Err(error) => error,
            done => return done,
        };
        let Some(pause) = retry.after(error.kind, error.retry_after) else { return Err(error) };
        report(&error, pause);
        tokio::time::sleep(pause.length).await;
    }
}
