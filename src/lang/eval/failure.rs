//! Why an expression has no value.

use super::budget::Limit;
use crate::lang::{Code, Diagnostic, Diagnostics, Marks, Span};

pub type Evaluated<T = crate::lang::Value> = Result<T, Failure>;

/// What may pass over a failure, from most to least forgiving.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gravity {
    /// `try` and `can` catch it.
    Ordinary,
    /// A limit, or a fault reported elsewhere. Only a branch that is not taken may have it.
    Uncatchable,
    /// A name that does not exist is wrong wherever it stands.
    Undeclared,
}

#[derive(Debug)]
pub struct Failure {
    pub diagnostics: Diagnostics,
    pub gravity: Gravity,
    /// The marks of whatever decided that it fails. They pass to the value that `try` gives instead.
    pub marks: Marks,
    /// The diagnostics have yet to be told what the references held.
    pub lacks_values: bool,
}

impl Failure {
    pub fn limit(limit: Limit, span: &Span) -> Self {
        let diagnostic = Code::Limit
            .error("this expression computes too much")
            .label(span, limit.to_string())
            .hint("Look for a loop or a repetition that is far larger than intended.");
        Self { gravity: Gravity::Uncatchable, ..diagnostic.into() }
    }

    #[must_use]
    pub fn marked(mut self, marks: &Marks) -> Self {
        self.marks.add(marks);
        self
    }

    #[must_use]
    pub fn and(mut self, other: Failure) -> Self {
        self.diagnostics.append(other.diagnostics);
        self.gravity = self.gravity.max(other.gravity);
        self.lacks_values |= other.lacks_values;
        self.marked(&other.marks)
    }
}

impl From<Diagnostics> for Failure {
    fn from(diagnostics: Diagnostics) -> Self {
        Self { diagnostics, gravity: Gravity::Ordinary, marks: Marks::NONE, lacks_values: true }
    }
}

impl From<Diagnostic> for Failure {
    fn from(diagnostic: Diagnostic) -> Self {
        Diagnostics::from(diagnostic).into()
    }
}

/// Both values, or the failures of both.
pub fn both<A, B>(a: Evaluated<A>, b: Evaluated<B>) -> Evaluated<(A, B)> {
    match (a, b) {
        (Ok(a), Ok(b)) => Ok((a, b)),
        (Err(a), Err(b)) => Err(a.and(b)),
        (Err(failure), _) | (_, Err(failure)) => Err(failure),
    }
}

/// All the values, or all the failures up to the first that nothing may catch.
pub fn all<T>(results: impl IntoIterator<Item = Evaluated<T>>) -> Evaluated<Vec<T>> {
    let mut collected = Ok(Vec::new());
    for result in results {
        let hopeless =
            matches!(&result, Err(f) if f.gravity == Gravity::Uncatchable && f.diagnostics.has_errors());
        collected = both(collected, result).map(|(mut values, value)| {
            values.push(value);
            values
        });
        if hopeless {
            break;
        }
    }
    collected
}
