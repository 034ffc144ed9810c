//! The history of shared state: a copy of the state as each command left it. Each copy can be read by itself,
//! even if the log is lost.

use serde::{Deserialize, Serialize};

use super::Log;
use super::bucket::in_parallel;
use super::log::{FullState, numbered};
use crate::state::keys::DataKey;
use crate::state::snapshot::KEPT;
use crate::state::{Holder, Result, Revision, State};

const FOLDER: &str = "history/";

#[derive(Serialize, Deserialize)]
struct Stored {
    written_at: String,
    written_by: Holder,
    whole: FullState,
}

impl Log {
    /// The revisions that are intact, oldest first.
    pub(in crate::state) fn history(&self) -> Result<Vec<Revision>> {
        let found = in_parallel(&self.list(FOLDER)?, |&(serial, _)| {
            let Some(Stored { written_at, written_by, whole }) = self.get(&numbered(FOLDER, serial))? else {
                return Ok(None);
            };
            let state = self.open(&whole)?.map(|(state, _)| state).filter(|state| state.serial == serial);
            Ok(state.map(|state| Revision { state, written_at, written_by }))
        })?;
        Ok(found.into_iter().flatten().collect())
    }

    pub(super) fn is_in_history(&self, serial: u64) -> Result<bool> {
        Ok(self.get::<Stored>(&numbered(FOLDER, serial))?.is_some())
    }

    pub(super) fn add_to_history(&self, state: &State, at: &str, by: &Holder, key: &DataKey) -> Result<()> {
        let stored =
            Stored { written_at: at.into(), written_by: by.clone(), whole: FullState::new(state, key)? };
        self.put(&numbered(FOLDER, state.serial), &stored)
    }

    pub(super) fn prune_history(&self) -> Result<()> {
        let unneeded: Vec<_> =
            self.list(FOLDER)?.into_iter().rev().skip(KEPT).map(|(serial, _)| serial).collect();
        self.delete(FOLDER, &unneeded)
    }

    pub(super) fn rekey_history(&self, key: &DataKey) -> Result<()> {
        let rewrite = |old: &Revision| self.add_to_history(&old.state, &old.written_at, &old.written_by, key);
        in_parallel(&self.history()?, rewrite).map(drop)
    }
}
