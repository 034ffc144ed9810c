//! `--expect`: checks that an apply makes only the reviewed changes, and keeps the digest's key in state.

use serde::{Deserialize, Serialize};

use super::{Planned, Result, Stack};
use crate::lang::{Code, Diagnostic, Severity, abridged};
use crate::plan::digest::{Changes, Derivations, Digest, Key, Uploads};
use crate::plan::{Plan, tidy};
use crate::providers::Problem;
use crate::state::State;

const FORMAT_VERSION: u64 = 1;
/// The environment variable with the digest's key, until the first apply has stored one in state.
const KEY_VARIABLE: &str = "KPLAN_DIGEST_KEY";
const MAX_LISTED: usize = 10;

/// How a plan relates to the digest that was expected.
#[derive(Clone, Copy, PartialEq)]
pub enum Match {
    Whole,
    /// An earlier apply has made some of the changes, or all.
    Remainder,
}

/// What [`State::review`] holds.
#[derive(Serialize, Deserialize)]
struct Stored {
    format_version: u64,
    key: String,
    /// The reviewed plan of the last apply with `--expect`.
    accepted: Option<Accepted>,
}

#[derive(Serialize, Deserialize)]
struct Accepted {
    digest: Digest,
    /// Empty once they have all been made.
    changes: Changes,
}

impl Stored {
    /// Data that cannot be read counts as none, so that no remainder is accepted.
    fn read(state: &State) -> Option<Self> {
        let stored: Self = serde_json::from_value(state.review.clone()?.into()).ok()?;
        (stored.format_version == FORMAT_VERSION).then_some(stored)
    }

    fn write(&self, state: &mut State) {
        if let Ok(serde_json::Value::Object(stored)) = serde_json::to_value(self) {
            state.review = Some(stored);
        }
    }
}

impl Stack {
    fn key_phrase(&self) -> &str {
        self.settings.environment.get(KEY_VARIABLE).map_or("", String::as_str)
    }

    /// The digests of the local files that the plan's creates will upload.
    pub(super) fn uploads(&self, plan: &Plan) -> Result<Uploads> {
        let disk = self.sources().disk;
        let creates = plan.changes.iter().enumerate().filter(|(_, change)| change.action.creates());
        let uploads = creates.filter_map(|(position, change)| {
            let planned = change.after.as_ref()?;
            let attribute = change.schema.external.upload?(planned)?;
            let path = planned.field(attribute).as_str().ok_or("its name is not known until apply");
            Some(match path.map_err(String::from).and_then(|path| disk.sha256(path)) {
                Ok(hash) => Ok((change.key.to_string(), hash)),
                Err(why) => {
                    let problem =
                        Problem::new(attribute, format!("this file cannot be held to a review: {why}"));
                    Err(plan.diagnose(position, Severity::Error, problem).into())
                }
            })
        });
        uploads.collect()
    }

    pub(super) fn changes(&self, plan: &Plan) -> Result<Changes> {
        Ok(Changes::of(plan, Derivations::of(plan).map_err(tidy)?, self.uploads(plan)?))
    }

    /// Fails for a plan whose apply could read a file that a review cannot cover.
    pub fn digest(&self, plan: &Plan) -> Result<Digest> {
        Ok(self.digest_of(plan, &self.changes(plan)?))
    }

    fn digest_of(&self, plan: &Plan, changes: &Changes) -> Digest {
        let stored = Stored::read(&plan.baseline);
        let has_key = stored.is_some() || !self.key_phrase().is_empty();
        if !has_key && !self.is_simulated() && changes.hold_secrets(plan) {
            self.warn(
                Code::MissingValue.warning("the digest covers secrets, and has no key")
                    .detail("State has none until the first apply. Whoever sees the digest can test guesses at them, slowly.")
                    .hint(format!("Set {KEY_VARIABLE} to the same secret text for the plan and for the apply.")),
            );
        }
        let key = stored.as_ref().map_or(Key::Phrase(self.key_phrase()), |stored| Key::Random(&stored.key));
        Digest::of(plan, changes, self.is_simulated(), key)
    }

    /// Fails unless the plan is the expected one, or the rest of it. Adds to the plan's first commit
    /// what later digests and applies need.
    pub fn accept(&self, planned: &mut Planned, expected: Option<&Digest>) -> Result<Match> {
        let plan = &mut *planned.plan;
        let mut stored = Stored::read(&plan.baseline).unwrap_or_else(|| Stored {
            format_version: FORMAT_VERSION,
            key: hex::encode(rand::random::<[u8; 32]>()),
            accepted: None,
        });
        let begun = stored.accepted.take().filter(|accepted| Some(&accepted.digest) == expected);
        if let Some(expected) = expected {
            let changes = self.changes(plan)?;
            let found = self.digest_of(plan, &changes);
            if found != *expected {
                return match begun.map(|begun| begun.changes.exceeded_by(plan, &changes)) {
                    Some(excess) if excess.is_empty() => Ok(Match::Remainder),
                    excess => Err(self.refusal(plan, &changes, expected, &found, excess).into()),
                };
            }
            stored.accepted = Some(Accepted { digest: found, changes });
        }
        if plan.has_changes() {
            stored.write(&mut plan.baseline);
        }
        Ok(Match::Whole)
    }

    fn refusal(
        &self,
        plan: &Plan,
        changes: &Changes,
        expected: &Digest,
        found: &Digest,
        excess: Option<Vec<String>>,
    ) -> Diagnostic {
        let mut detail = format!("Reviewed: {expected}\nNow:      {found}\n");
        if let Some(excess) = excess {
            detail += "An earlier apply began the reviewed plan, and this is more than the rest of it:";
            detail.extend(abridged(excess, MAX_LISTED).iter().map(|line| format!("\n  {line}")));
        } else {
            detail +=
                "The config, a file, a variable, a flag, a pin, state or the cloud differs from the review.";
            if plan.baseline.review.is_none() && changes.hold_secrets(plan) {
                detail += &format!("\nUntil the first apply, {KEY_VARIABLE} must be the same as well.");
            }
        }
        let hint = format!(
            "Nothing was changed in the stack \"{}\". Review the plan above, and if it is right, pass:\n--expect {found}",
            self.name()
        );
        Code::NotApproved.error("these are not the changes that were reviewed").detail(detail).hint(hint)
    }
}

/// Records that all reviewed changes are made, so that their digest now matches only an empty plan.
pub(super) fn mark_complete(state: &mut State) {
    if let Some(mut stored) = Stored::read(state)
        && let Some(accepted) = &mut stored.accepted
    {
        accepted.changes = Changes::default();
        stored.write(state);
    }
}
