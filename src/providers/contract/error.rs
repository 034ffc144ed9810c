//! The error of a call to a provider.

use std::fmt;

use super::Problem;
use crate::lang::Path;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq)]
pub struct Error {
    /// What failed, with the other side's own words and request id.
    pub message: String,
    pub hint: Option<String>,
    /// The attribute at fault, if one is.
    pub path: Option<Path>,
    /// The other side answered no, so nothing can still come of the request.
    pub refused: bool,
}

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), hint: None, path: None, refused: false }
    }

    #[must_use]
    pub fn hint(self, text: impl Into<Option<String>>) -> Self {
        Self { hint: text.into(), ..self }
    }

    #[must_use]
    pub fn at(self, path: impl Into<Path>) -> Self {
        Self { path: Some(path.into()), ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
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
            message: problem.headline,
            hint: Some(advice.join(" ")).filter(|advice| !advice.is_empty()),
            path: Some(problem.path).filter(|path| !path.0.is_empty()),
            refused: true,
        }
    }
}
