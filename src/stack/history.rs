//! The history of a stack's state, and exporting, importing and restoring it.

use std::path::Path;

use super::output_files::write_secrets;
use super::shared::while_locked;
use super::{FileKind, LOCK_FILE, Result, Stack};
use crate::lang::{Code, Diagnostic, Diagnostics};
use crate::plan::upgraded;
use crate::providers::catalog;
use crate::state::{ObjectKey, REVISIONS_KEPT, Revision, State, Store};

/// The limit for an import. It is far above any real one, and far below overflow.
const HIGHEST_SERIAL: u64 = 1 << 53;

pub struct HistoryEntry {
    pub revision: Revision,
    /// `None` when the state before it is no longer kept.
    pub differences: Option<Differences>,
}

pub struct Differences {
    pub added: Vec<ObjectKey>,
    pub changed: Vec<ObjectKey>,
    pub removed: Vec<ObjectKey>,
}

impl Differences {
    fn between(old: &State, new: &State) -> Self {
        let only_in = |one: &State, other: &State| {
            one.objects.keys().filter(|key| !other.objects.contains_key(key)).cloned().collect()
        };
        let differs =
            |key: &&ObjectKey| old.objects.get(key).is_some_and(|one| one.object != new.objects[key].object);
        let changed = new.objects.keys().filter(differs).cloned().collect();
        Self { added: only_in(new, old), changed, removed: only_in(old, new) }
    }
}

impl Stack {
    /// Oldest first. It can be read even where the state itself is missing.
    pub fn history(&self) -> Result<Vec<HistoryEntry>> {
        let revisions = self.locate()?.current().history()?;
        let mut before = (revisions.len() < REVISIONS_KEPT).then(State::default);
        let entry = |revision: Revision| {
            let old = before.replace(revision.state.clone());
            HistoryEntry { differences: old.map(|old| Differences::between(&old, &revision.state)), revision }
        };
        Ok(revisions.into_iter().map(entry).collect())
    }

    pub fn history_entry(&self, serial: u64) -> Result<HistoryEntry> {
        let found = self.history()?.into_iter().find(|entry| entry.revision.state.serial == serial);
        let error = Code::UnknownName.error(format!("the history has no serial {serial}"));
        found.ok_or_else(|| error.hint("`kplan state history` lists them.").into())
    }

    /// Saves the state, or an earlier one, as a JSON document. Unless `in_clear`, it is encrypted as the state is.
    /// Returns whether it is encrypted.
    pub fn export(&self, file: &Path, serial: Option<u64>, in_clear: bool) -> Result<bool> {
        self.check_may_overwrite(file, FileKind::Export)?;
        let state = match serial {
            Some(serial) => self.history_entry(serial)?.revision.state,
            None => self.read_state()?,
        };
        if state.serial == 0 {
            let headline = format!("the stack \"{}\" has no state to export", self.name());
            return Err(Code::State.error(headline).into());
        }
        let text = format!("{:#}\n", state.to_document()).into_bytes();
        let bytes = if in_clear { text.clone() } else { self.encrypted(text.clone())? };
        write_secrets(file, &bytes).map(|()| bytes != text)
    }

    /// Reads what [`Stack::export`] wrote, encrypted or not.
    pub fn read_export(&self, path: &Path) -> Result<State> {
        let name = format!("`{}`", path.display());
        let bytes = std::fs::read(path).map_err(|cause| Diagnostic::io("read", path, cause))?;
        let invalid = || {
            Code::State
                .error(format!("{name} is not a whole export of state"))
                .hint("`kplan state export FILE` makes one.")
        };
        let document = serde_json::from_slice(&self.decrypted(bytes, &name)?).map_err(|_| invalid())?;
        let state = State::from_document(document)
            .map_err(|error| Diagnostics::from(error).within(format!("in {name}")))?;
        if state.serial > HIGHEST_SERIAL || !state.stack_id.as_deref().is_some_and(super::guards::is_id) {
            return Err(invalid().into());
        }
        Ok(state)
    }

    /// Replaces the state, once `approve` has accepted the differences. Returns the new serial.
    pub async fn replace_state(
        &self,
        command: &str,
        state: State,
        force: bool,
        approve: impl FnOnce(&Differences) -> Result<()>,
    ) -> Result<u64> {
        // The state that is replaced may be missing.
        let replace = async |store: &mut Store| {
            let state = self.successor(store.state(), state, force)?;
            approve(&Differences::between(store.state(), &state))?;
            store.replace(state)?;
            self.adopt(store.state()).map(|()| store.state().serial)
        };
        while_locked(self.open_located(self.locate()?, command, force)?, replace).await
    }

    /// `state`, upgraded and with a serial after `current`'s. Without `force`, it must be this deployment's.
    fn successor(&self, current: &State, state: State, force: bool) -> Result<State> {
        if !force {
            self.require_own(current)?;
        }
        let own = current.stack_id.clone().or(self.read_lock()?.id);
        let ids = own.as_ref().zip(state.stack_id.as_ref());
        if let Some((own, other)) = ids.filter(|(own, other)| own != other && !force) {
            return Err(Code::WrongDeployment
                .error("that is the state of another deployment")
                .detail(format!("It has the id {other}, and the stack \"{}\" has {own}.", self.name()))
                .hint(format!(
                    "Check `--stack`. `--force` takes it anyway, and writes its id into {LOCK_FILE}."
                ))
                .into());
        }
        let remembered = self.history()?.last().map_or(0, |entry| entry.revision.state.serial);
        let serial = state.serial.max(current.serial).max(remembered).saturating_add(1);
        upgraded(State { serial, ..state }, catalog())
    }
}
