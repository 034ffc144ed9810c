//! Holds an apply to the plan that was reviewed.

use super::{Planned, Result, Stack};
use crate::lang::Diagnostic;
use crate::plan::Plan;
use crate::plan::digest::{Digest, Key};

/// How a plan relates to the digest that was expected.
#[derive(Clone, Copy, PartialEq)]
pub enum Match {
    Whole,
    /// An earlier apply has made some of the changes, or all.
    Remainder,
}

impl Stack {
    pub fn digest(&self, plan: &Plan) -> Digest {
        let phrase = self.settings.environment.get("KPLAN_DIGEST_KEY").map_or("", String::as_str);
        Digest::of(plan, self.is_simulated(), Key::Phrase(phrase))
    }

    /// Fails unless the plan is the expected one.
    pub fn accept(&self, planned: &mut Planned, expected: Option<&Digest>) -> Result<Match> {
        if expected.is_some_and(|expected| *expected != self.digest(&planned.plan)) {
            return Err(Diagnostic::error("these are not the changes that were reviewed").into());
        }
        Ok(Match::Whole)
    }
}
