//! Deciding what the state is, from what is left of its two copies. Nothing here writes.

use std::path::{Path, PathBuf};

use super::files::read_if_present;
use super::journal::{self, Commit, Contents};
use super::seal::unseal_whole;
use super::snapshot::{self, Snapshot};
use super::{Error, Result, State, database};

/// A snapshot that the user has put here is taken as the state, whatever else there is.
pub(super) const RESTORE: &str = "restore.json";

/// What the newest snapshot and the journal say.
pub(super) struct Survey {
    folder: PathBuf,
    /// The snapshot, with the commits that follow it without a gap.
    replayed: Option<State>,
    /// The journal's other commits.
    stranded: Vec<Commit>,
    /// The highest serial of which there is any sign. A state before it is not complete.
    last_serial: u64,
    snapshot_serial: u64,
    restored: Option<State>,
    /// Each completes a sentence.
    pub faults: Vec<String>,
    pub damaged_files: Vec<PathBuf>,
    pub torn: bool,
    /// The journal holds no commit, whole or torn, and continues the newest snapshot.
    pub settled: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    Json,
    Sled,
    Restore,
}

impl Survey {
    pub fn of(folder: &Path) -> Result<Self> {
        // A writer saves the snapshot before it resets the journal. Reading in the opposite order
        // never gives a journal that is ahead of its snapshot.
        let journal = Contents::read(folder)?;
        let newest = snapshot::serials(folder)?.last().copied();
        let serial = newest.unwrap_or(0);
        let mut survey = Self {
            folder: folder.into(),
            replayed: newest.map_or(Ok(Some(State::default())), |serial| snapshot::read(folder, serial))?,
            stranded: Vec::new(),
            last_serial: serial,
            snapshot_serial: serial,
            restored: read_restore(folder)?,
            faults: Vec::new(),
            damaged_files: Vec::new(),
            torn: false,
            settled: true,
        };
        if survey.replayed.is_none() {
            survey.found_damaged(snapshot::path(folder, serial), "");
        }
        match journal {
            Some(journal) => survey.add_journal(journal),
            None if newest.is_none() && !folder.join(database::FOLDER).exists() => {}
            None => survey.faults.push(format!("{} is missing", journal::FILE)),
        }
        Ok(survey)
    }

    fn add_journal(&mut self, journal: Contents) {
        let snapshot = self.snapshot_serial;
        self.last_serial = journal.last_serial(snapshot);
        self.torn = journal.torn;
        self.settled = journal.commits.is_empty() && !journal.torn && journal.follows == Some(snapshot);
        if let Some(line) = journal.damaged_line {
            self.found_damaged(self.folder.join(journal::FILE), &format!(" at line {line}"));
        }
        if let Some(follows) = journal.follows.filter(|&follows| follows > snapshot) {
            self.faults.push(format!("{} is missing", snapshot::path(Path::new(""), follows).display()));
        }
        self.stranded = journal.commits;
        if let Some(state) = &mut self.replayed {
            self.stranded = replay(state, std::mem::take(&mut self.stranded));
        }
        if self.faults.is_empty() && !self.stranded.is_empty() {
            self.found_damaged(self.folder.join(journal::FILE), ": commits are missing from it");
        }
    }

    fn found_damaged(&mut self, path: PathBuf, detail: &str) {
        let name = path.strip_prefix(&self.folder).unwrap_or(&path);
        self.faults.push(format!("{} is damaged{detail}", name.display()));
        self.damaged_files.push(path);
    }

    /// The state, given what sled holds if that is whole. sled alone can show that a journal was
    /// cut at the end of a line, by being ahead of it.
    pub fn decide(&mut self, sled: Option<&State>) -> Result<(State, Source)> {
        if let Some(mut state) = self.restored.take() {
            // Serials never go back, or a saved plan could be taken for a current one.
            let highest = self.last_serial.max(state.serial).max(sled.map_or(0, |sled| sled.serial));
            state.serial = highest.saturating_add(1);
            return Ok((state, Source::Restore));
        }
        let json = self.replayed.take();
        if let Some(json) = json.as_ref().filter(|_| self.faults.is_empty())
            && let Some(sled) = sled.filter(|sled| sled.serial > json.serial)
        {
            self.faults.push(format!(
                "{} ends at serial {}, before {}",
                journal::FILE,
                json.serial,
                sled.serial
            ));
        }
        let ids =
            json.as_ref().and_then(|json| json.stack_id.as_ref()).zip(sled.and_then(|s| s.stack_id.as_ref()));
        let foreign = ids.is_some_and(|(ours, its)| ours != its);
        let partial = match json {
            Some(json) if self.faults.is_empty() => return Ok((json, Source::Json)),
            partial => partial,
        };
        let Some(mut state) = sled.filter(|_| !foreign).cloned() else {
            return Err(self.refusal(if foreign {
                "belongs to another stack"
            } else {
                "is missing or damaged"
            }));
        };
        // A sled older than the snapshot is damaged itself, and vouches for nothing.
        let vouches = state.serial >= self.snapshot_serial;
        if let Some(further) = partial.filter(|partial| vouches && partial.serial > state.serial) {
            state = further;
        }
        replay(&mut state, std::mem::take(&mut self.stranded));
        if state.serial < self.last_serial {
            return Err(
                self.refusal(&format!("ends at serial {}, before {}", state.serial, self.last_serial))
            );
        }
        Ok((state, Source::Sled))
    }

    fn refusal(&self, sled_fault: &str) -> Error {
        let serials = snapshot::serials(&self.folder).unwrap_or_default();
        let is_whole = |&serial: &u64| matches!(snapshot::read(&self.folder, serial), Ok(Some(_)));
        Error::Damaged {
            folder: self.folder.clone(),
            causes: self.faults.iter().cloned().chain([format!("the sled database {sled_fault}")]).collect(),
            fallback: serials.into_iter().rfind(is_whole).map(|serial| snapshot::path(&self.folder, serial)),
        }
    }
}

/// Applies the commits that follow `state` without a gap, and returns those after the gap.
fn replay(state: &mut State, commits: Vec<Commit>) -> Vec<Commit> {
    let mut stranded = Vec::new();
    for commit in commits {
        match commit.serial.checked_sub(state.serial) {
            None | Some(0) => {}
            Some(1) => commit.apply_to(state),
            Some(_) => stranded.push(commit),
        }
    }
    stranded
}

fn read_restore(folder: &Path) -> Result<Option<State>> {
    let path = folder.join(RESTORE);
    let Some(bytes) = read_if_present(&path)? else { return Ok(None) };
    Ok(Some(unseal_whole::<Snapshot>(&bytes, &path)?.state.into()))
}
