//! Runs a plan's operations, each as soon as those before it have succeeded. It decides nothing,
//! and reports only through [`Event`]s.

mod call;
mod event;
mod executor;
mod health;
mod prepare;
mod recorder;
mod schedule;
mod timings;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use event::{Event, Verb};
pub use executor::apply;
pub use timings::TimedOperation;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::watch;

use crate::lang::Diagnostics;
use crate::plan::Counts;
use crate::providers::Connection;
use crate::state::Pin;

/// High enough that the cloud, and not this number, sets the pace.
pub const DEFAULT_PARALLELISM: usize = 500;

/// By the name of the provider configuration.
pub type ConnectionMap = BTreeMap<String, Arc<Connection>>;

pub struct Controls {
    /// The most operations at a time.
    pub parallelism: usize,
    pub events: UnboundedSender<Event>,
    /// Once true, nothing new is started.
    pub stop: watch::Receiver<bool>,
}

#[derive(Default)]
pub struct Report {
    /// The changes that were made in full.
    pub counts: Counts,
    pub failed: usize,
    /// The changes that were not made, or only in part, because of a failure or a stop.
    pub left: usize,
    pub errors: Diagnostics,
    /// The pins of the data sources that were read.
    pub pins: BTreeMap<String, Pin>,
    pub critical_path: Vec<TimedOperation>,
}

impl Report {
    pub fn is_complete(&self) -> bool {
        self.failed == 0 && self.left == 0 && !self.errors.has_errors()
    }
}
