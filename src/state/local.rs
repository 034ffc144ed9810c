//! State in a local folder. One process writes it, and any number may read it meanwhile.

use std::fs;
use std::path::{Path, PathBuf};

use super::database::{self, Database};
use super::files::{
    create_parent, create_private_folder, if_present, read_if_present, remove_temporaries, write_private,
};
use super::journal::{self, Commit, Journal};
use super::lock::{self, Lock, LockState};
use super::recovery::{JsonCopy, RESTORE, Source};
use super::{Error, Holder, Mutation, Result, State, snapshot};

/// Where damaged files are kept once they have been replaced.
const DAMAGED: &str = "damaged";
/// A file that says where the state has been moved to. The state beside it is then only a backup.
const MOVED: &str = "moved";

pub(super) struct Local {
    pub folder: PathBuf,
    pub state: State,
    pub repairs: Vec<String>,
    /// Started by the first commit.
    journal: Option<Journal>,
    /// `None` before a new stack's first commit, and after sled has failed.
    database: Option<Database>,
    /// Last, so that it is dropped last.
    pub lock: Lock,
}

/// Whether anything was ever committed in this folder.
pub fn exists(folder: &Path) -> bool {
    [journal::FILE, snapshot::FOLDER, database::FOLDER, RESTORE].iter().any(|name| folder.join(name).exists())
}

/// The state as of some recent commit. It neither waits for a writer nor changes the folder.
pub fn read(folder: &Path) -> Result<State> {
    let mut json_copy = JsonCopy::of(folder)?;
    // A read that overlaps a first commit, or the pruning of a snapshot, can look like damage. So try again.
    for _ in 0..2 {
        if !json_copy.damage.is_empty() {
            json_copy = JsonCopy::of(folder)?;
        }
    }
    let in_doubt =
        !json_copy.damage.is_empty() || matches!(lock::probe(folder), Some(LockState::Interrupted));
    let sled = match in_doubt.then(|| Database::peek(folder)) {
        // If sled cannot be read, an intact JSON copy is enough.
        Some(Err(Error::Io { .. })) if json_copy.damage.is_empty() => None,
        peeked => peeked.transpose()?.flatten(),
    };
    Ok(json_copy.reconcile(sled.as_ref())?.0)
}

pub(super) fn moved_to(folder: &Path) -> Result<Option<String>> {
    Ok(read_if_present(&folder.join(MOVED))?.map(|text| String::from_utf8_lossy(&text).trim().to_owned()))
}

impl Local {
    /// Takes the lock, and repairs whichever copy needs it.
    pub fn open(folder: &Path, holder: Holder) -> Result<Self> {
        create_private_folder(folder).map_err(Error::io("create", folder))?;
        let lock = Lock::take(folder, holder)?;
        let mut json_copy = JsonCopy::of(folder)?;
        let (database, in_sled) = Database::open(folder)?.unzip();
        let (state, source) = json_copy.reconcile(in_sled.as_ref())?;
        let mut store =
            Self { folder: folder.into(), state, repairs: Vec::new(), journal: None, database, lock };
        remove_temporaries(folder);
        remove_temporaries(&folder.join(snapshot::FOLDER));
        // In this order, one intact copy exists at every moment.
        store.repair_json(&json_copy, source)?;
        store.repair_sled(in_sled.as_ref(), source)?;
        Ok(store)
    }

    fn repair_json(&mut self, json_copy: &JsonCopy, source: Source) -> Result<()> {
        json_copy.damaged_files.iter().try_for_each(|path| self.keep_damaged(path))?;
        if source != Source::Json || !json_copy.is_checkpointed {
            let interrupted = self.lock.interrupted.as_ref().filter(|_| source == Source::Json);
            self.checkpoint(interrupted.unwrap_or(&self.lock.holder))?;
        }
        let repair = match source {
            Source::Json if !json_copy.torn => return Ok(()),
            Source::Json => {
                format!("The last line of {} was only partly written, and was dropped.", journal::FILE)
            }
            Source::Sled => {
                format!("The state was recovered from sled, because {}.", json_copy.damage.join(" and "))
            }
            Source::Restore => {
                let path = self.folder.join(RESTORE);
                fs::remove_file(&path).map_err(Error::io("remove", &path))?;
                format!("The state was replaced with the snapshot in {RESTORE}.")
            }
        };
        self.repairs.push(repair);
        Ok(())
    }

    fn repair_sled(&mut self, in_sled: Option<&State>, source: Source) -> Result<()> {
        let agrees = in_sled == Some(&self.state);
        let is_new = self.state.serial == 0 && self.database.is_none();
        if is_new || (agrees && !self.database.as_ref().is_some_and(Database::is_bloated)) {
            return Ok(());
        }
        self.database = None;
        self.database = Some(Database::create(&self.folder, &self.state)?);
        // A kill between the journal's write and sled's is no damage.
        let missed_one = in_sled.is_some_and(|sled| sled.serial.checked_add(1) == Some(self.state.serial));
        if source == Source::Json && !agrees && !(missed_one && self.lock.interrupted.is_some()) {
            self.repairs
                .push("The sled database was missing or damaged, and was rebuilt from the JSON copy.".into());
        }
        Ok(())
    }

    fn keep_damaged(&self, path: &Path) -> Result<()> {
        let (Some(bytes), Some(name)) = (read_if_present(path)?, path.file_name()) else { return Ok(()) };
        let copy = self.folder.join(DAMAGED).join(name);
        create_parent(&copy)?;
        write_private(&copy, &bytes)
    }

    pub fn commit(&mut self, mutations: Vec<Mutation>) -> Result<()> {
        if mutations.is_empty() {
            return Ok(());
        }
        let commit = Commit::after(&self.state, mutations)?;
        let journal = match &mut self.journal {
            Some(journal) => journal,
            None => {
                let journal = Journal::start(&self.folder, self.state.serial)?;
                if self.database.is_none() {
                    self.database = Some(Database::create(&self.folder, &self.state)?);
                }
                self.journal.insert(journal)
            }
        };
        journal.append(&commit)?;
        // The commit is safe by now. If sled fails, the next open rebuilds it and says so.
        if let Some(failed) = self.database.take_if(|database| database.write(&commit).is_err()) {
            failed.discard();
        }
        commit.apply_to(&mut self.state);
        Ok(())
    }

    pub fn replace(&mut self, state: State) -> Result<()> {
        (self.state, self.journal, self.database) = (state, None, None);
        self.checkpoint(&self.lock.holder)?;
        self.database = Some(Database::create(&self.folder, &self.state)?);
        let marker = self.folder.join(MOVED);
        if_present(fs::remove_file(&marker)).map(drop).map_err(Error::io("remove", &marker))
    }

    pub fn mark_moved(&self, destination: &str) -> Result<()> {
        write_private(&self.folder.join(MOVED), format!("{destination}\n").as_bytes())
    }

    /// Writes a snapshot if anything was committed. After an error the journal still holds it all.
    pub fn close(mut self) -> Result<()> {
        if self.journal.take().is_some() {
            self.checkpoint(&self.lock.holder)?;
        }
        if let Some(database) = self.database.take() {
            database.keep_private();
        }
        self.lock.release(&self.folder);
        Ok(())
    }

    fn checkpoint(&self, author: &Holder) -> Result<()> {
        snapshot::write(&self.folder, &self.state, author)?;
        Journal::reset(&self.folder, self.state.serial)?;
        snapshot::prune(&self.folder);
        Ok(())
    }
}
