//! The state as each command left it. Every object here can be read by itself, even with the log lost.

use serde::{Deserialize, Serialize};

use super::Log;
use super::bucket::in_parallel;
use super::log::Whole;
use crate::state::keys::DataKey;
use crate::state::lock::now;
use crate::state::snapshot::{KEPT, file_name};
use crate::state::{Holder, Result, Revision, State};

const FOLDER: &str = "history/";

#[derive(Serialize, Deserialize)]
struct Stored {
    written_at: String,
    written_by: Holder,
    whole: Whole,
}

fn name(serial: u64) -> String {
    format!("{FOLDER}{}", file_name(serial))
}

impl Log {
    /// Those that are whole, oldest first.
    pub(in crate::state) fn history(&self) -> Result<Vec<Revision>> {
        let found = in_parallel(&self.list(FOLDER)?, |&(serial, _)| {
            let Some(Stored { written_at, written_by, whole }) = self.get(&name(serial))? else {
                return Ok(None);
            };
            let state = self.open(&whole)?.map(|(state, _)| state).filter(|state| state.serial == serial);
            Ok(state.map(|state| Revision { state, written_at, written_by }))
        })?;
        Ok(found.into_iter().flatten().collect())
    }

    pub(super) fn remembers(&self, serial: u64) -> Result<bool> {
        Ok(self.get::<Stored>(&name(serial))?.is_some())
    }

    pub(super) fn remember(&self, state: &State, author: &Holder, key: &DataKey) -> Result<()> {
        let stored = Stored { written_at: now(), written_by: author.clone(), whole: Whole::new(state, key)? };
        self.put(&name(state.serial), &stored)
    }

    pub(super) fn prune_history(&self) -> Result<()> {
        let spare: Vec<_> =
            self.list(FOLDER)?.into_iter().rev().skip(KEPT).map(|(serial, _)| serial).collect();
        self.delete(FOLDER, &spare)
    }

    pub(super) fn rekey_history(&self, key: &DataKey) -> Result<()> {
        let rewrite = |Revision { state, written_at, written_by }: &Revision| {
            let (written_at, written_by) = (written_at.clone(), written_by.clone());
            self.put(&name(state.serial), &Stored { written_at, written_by, whole: Whole::new(state, key)? })
        };
        in_parallel(&self.history()?, rewrite).map(drop)
    }
}
