//! The events that `apply --json` prints, one JSON object a line. No event holds a secret.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use crate::apply::{self, Report, Verb};
use crate::plan::{Counts, Plan};
use crate::providers::Progress;
use crate::review::json::{JsonDiagnostic, Output, actions};
use crate::state::{ObjectKey, State};

const FORMAT_VERSION: u64 = 1;

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event<'a> {
    Planned {
        stack: &'a str,
        counts: Counts,
        changes: Vec<Planned>,
    },
    Begun {
        operations: usize,
    },
    Started(Subject),
    Waiting {
        #[serde(flatten)]
        subject: Subject,
        #[serde(rename = "for")]
        what: &'a str,
    },
    Notice {
        #[serde(flatten)]
        subject: Subject,
        text: &'a str,
    },
    Transferring {
        #[serde(flatten)]
        subject: Subject,
        bytes: u64,
        total: Option<u64>,
    },
    Succeeded {
        #[serde(flatten)]
        subject: Subject,
        id: Option<&'a str>,
    },
    Failed {
        #[serde(flatten)]
        subject: Subject,
        reason: &'a str,
    },
    Stopping,
    Diagnostic(JsonDiagnostic),
    Ended {
        complete: bool,
        counts: Counts,
        failed: usize,
        left: usize,
        outputs: BTreeMap<&'a str, Output>,
    },
}

#[derive(Serialize)]
pub struct Planned {
    address: String,
    actions: Vec<&'static str>,
}

/// The operation that an event is about.
#[derive(Serialize)]
pub struct Subject {
    step: usize,
    address: String,
    operation: &'static str,
    elapsed_ms: u64,
}

impl Subject {
    pub fn new(step: usize, key: &ObjectKey, verb: Verb, elapsed: Duration) -> Self {
        let elapsed_ms = elapsed.as_millis().try_into().unwrap_or(u64::MAX);
        Self { step, address: key.to_string(), operation: verb.forms()[0], elapsed_ms }
    }
}

impl<'a> Event<'a> {
    pub fn planned(plan: &'a Plan) -> Self {
        let changes = plan.shown().into_iter();
        let changes =
            changes.map(|change| Planned { address: change.key.to_string(), actions: actions(change) });
        Self::Planned { stack: &plan.stack, counts: plan.counts(), changes: changes.collect() }
    }

    /// The JSON form of an executor's event. `running` describes a step that has started.
    pub fn of(event: &'a apply::Event, running: impl Fn(usize) -> Option<Subject>) -> Option<Self> {
        Some(match event {
            apply::Event::Begun(operations) => Self::Begun { operations: *operations },
            apply::Event::Started { step, key, verb } => {
                Self::Started(Subject::new(*step, key, *verb, Duration::ZERO))
            }
            apply::Event::Progress { step, progress } => {
                let subject = running(*step)?;
                match progress {
                    Progress::Waiting(what) => Self::Waiting { subject, what },
                    Progress::Notice(text) => Self::Notice { subject, text },
                    &Progress::Transfer { done, total } => Self::Transferring { subject, bytes: done, total },
                }
            }
            apply::Event::Succeeded { step, id } => {
                Self::Succeeded { subject: running(*step)?, id: id.as_deref() }
            }
            apply::Event::Failed { step, reason } => Self::Failed { subject: running(*step)?, reason },
            apply::Event::Stopping => Self::Stopping,
        })
    }

    pub fn ended(report: &Report, state: &'a State) -> Self {
        let outputs =
            state.outputs.iter().map(|(name, output)| (name.as_str(), Output::of(&output.to_value())));
        Self::Ended {
            complete: report.is_complete(),
            counts: report.counts,
            failed: report.failed,
            left: report.left,
            outputs: outputs.collect(),
        }
    }

    pub fn line(&self) -> String {
        #[derive(Serialize)]
        struct Line<'a> {
            format_version: u64,
            #[serde(flatten)]
            event: &'a Event<'a>,
        }
        let line = serde_json::to_string(&Line { format_version: FORMAT_VERSION, event: self });
        line.map(|line| line + "\n").unwrap_or_default()
    }
}
