//! Checks that a state belongs to this folder. State outside the folder belongs to every checkout whose lock
//! file has its id. State inside belongs to the folder that last applied it, and not to a copy of that
//! folder.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{DATA_FOLDER, LOCK_FILE, Result, Stack, guards};
use crate::lang::{Code, Diagnostic};
use crate::state::{LockFile, StackLock, State, create_private_folder, write_atomically};

/// The hint for a folder that has another's state or lock file because it was copied.
pub(super) fn advice_for_a_copy() -> String {
    format!(
        "If this folder is a copy that is to be a deployment of its own, delete {LOCK_FILE} and `{DATA_FOLDER}/` \
         here, and give any `state` block a place or a `prefix` of its own."
    )
}

impl Stack {
    /// Refuses a state that is another deployment's, or that nothing shows to be this one's.
    pub(super) fn require_own(&self, state: &State) -> Result<()> {
        let lock = self.read_lock()?;
        guards::stack_id(self.name(), state, &lock)?;
        self.refuse_copy(state)?;
        self.unowned_state_error(state, &lock).map_or(Ok(()), |error| Err(error.into()))
    }

    /// The error for objects in a shared state that the lock file does not name.
    pub(super) fn unowned_state_error(&self, state: &State, lock: &StackLock) -> Option<Diagnostic> {
        let location =
            self.backends.outside().filter(|_| lock.id.is_none() && !state.providers().is_empty())?;
        let error = Code::WrongDeployment
            .error(format!("the state in {location} is not known to be this folder's"))
            .detail(format!(
                "It has {} objects, and {LOCK_FILE} has no id for the stack \"{}\".",
                state.objects.len(),
                self.name()
            ))
            .hint(format!(
                "For a deployment of its own, give the `state` block another place or `prefix`.\n\
                 If this is a checkout of that deployment, take {LOCK_FILE} from version control, or run \
                 `kplan state adopt` and commit the file."
            ));
        Some(error)
    }

    /// The file in which `folder` records its own path. In a copy of the folder, it still names the original.
    fn origin_file(&self, folder: &Path) -> PathBuf {
        folder.join(DATA_FOLDER).join("origins").join(self.name())
    }

    fn is_kept_in_folder(&self) -> bool {
        self.backends.outside().is_none() && !self.is_simulated()
    }

    /// Refuses a copy of a folder whose original still has the same stack. A folder that was moved or
    /// restored has no original left, and passes.
    pub(super) fn refuse_copy(&self, state: &State) -> Result<()> {
        let here = &self.settings.folder;
        let Ok(recorded) = fs::read(self.origin_file(here)) else { return Ok(()) };
        let origin = Path::new(OsStr::from_bytes(&recorded));
        let inode = |folder| fs::metadata(self.origin_file(folder)).map(|file| (file.dev(), file.ino())).ok();
        let has_same_stack = || {
            let stacks = LockFile::read(&origin.join(LOCK_FILE)).unwrap_or_default().stacks;
            stacks.get(self.name()).is_some_and(|theirs| theirs.id == state.stack_id)
        };
        let is_another = inode(origin).is_some() && inode(origin) != inode(here);
        if !(self.is_kept_in_folder() && !state.providers().is_empty() && is_another && has_same_stack()) {
            return Ok(());
        }
        Err(Code::WrongDeployment
            .error(format!("the state here is a copy of that in {}", origin.display()))
            .detail("Both folders would change and delete the same objects.")
            .hint(format!(
                "{}\nIf it is to take the other's place, run `kplan state adopt`, and stop using the other.",
                advice_for_a_copy()
            ))
            .into())
    }

    pub(super) fn record_origin(&self) -> Result<()> {
        let file = self.origin_file(&self.settings.folder);
        let write = || {
            let path = fs::canonicalize(&self.settings.folder)?.into_os_string();
            if fs::read(&file).is_ok_and(|recorded| recorded == path.as_bytes()) {
                return Ok(());
            }
            file.parent().map_or(Ok(()), create_private_folder)?;
            write_atomically(&file, path.as_bytes(), 0o600)
        };
        let written = if self.is_kept_in_folder() { write() } else { Ok(()) };
        Ok(written.map_err(|cause| Code::Io.error(format!("cannot write {}: {cause}", file.display())))?)
    }

    /// Makes `state` this folder's: the lock file gets its id.
    pub fn adopt(&self, state: &State) -> Result<()> {
        let mut lock = self.read_lock()?;
        if lock.id != state.stack_id {
            lock.id.clone_from(&state.stack_id);
            lock.tenancies.clone_from(&state.tenancies);
        }
        self.write_lock(&lock)?;
        self.record_origin()
    }
}
