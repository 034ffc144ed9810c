//! `state migrate` and `state rekey`: moves the state to the backend that the `state` block names, and
//! encrypts it as the block says.

use super::close_after;
use super::locate::{Located, is_copy, moved, two_states};
use crate::lang::{Code, Diagnostic};
use crate::stack::ownership::advice_for_a_copy;
use crate::stack::{Result, Stack};
use crate::state::{Backend, Location, Store};

/// What must be done before the state can be written to again.
pub struct Migration {
    /// In whole sentences.
    pub description: String,
    /// An apply may do it on the way. That excludes taking the state out of a shared backend, since this
    /// folder may be a copy of the one that owns it. It also excludes a saved plan, whose `state` block may
    /// be outdated.
    pub is_routine: bool,
    source: Option<Location>,
    target: Location,
}

impl Stack {
    pub fn pending_migration(&self) -> Result<Option<Migration>> {
        let located = self.locate_present()?;
        // Reading local state twice would cost time, and it has no key.
        let has_key = matches!(located.location, Location::Shared(_));
        let is_due = located.source.is_some() || (has_key && located.location.read(&located.status)?.1);
        is_due.then(|| self.migration(located)).transpose()
    }

    /// A change of the key that the user asks for, though the config has not changed.
    pub fn rotation(&self) -> Result<Migration> {
        let located = self.locate_present()?;
        if matches!(located.location, Location::Local(_)) {
            return Err(Code::Usage
                .error("without a `state` block, the state has no key to change")
                .hint("To encrypt it on this machine, add `state \"local\" {}` to the config.")
                .into());
        }
        self.migration(located)
    }

    fn migration(&self, Located { source, location: target, .. }: Located) -> Result<Migration> {
        let block = self.block()?;
        let kept = &block.options.encryption;
        let description = match &source {
            Some(source) => {
                format!("The state is in {source}. It is to be moved to {target}, and kept {kept}.")
            }
            None => format!("The state in {target} and its history are to be written anew, and kept {kept}."),
        };
        let unshares = matches!(source, Some(Location::Shared(_)))
            && (self.backends.outside().is_some()
                || matches!(block.backend, None | Some(Backend::Local { .. })));
        let is_routine = !unshares && self.backends.saved_config.is_none();
        Ok(Migration { description, is_routine, source, target })
    }

    /// The error for a state that needs a migration.
    pub(super) fn unmigrated(&self, located: Located) -> Result<Diagnostic> {
        let Migration { description, is_routine, .. } = self.migration(located)?;
        let hint = match is_routine {
            true => "`kplan apply` does that first, and `kplan state migrate` does only that.".to_owned(),
            false => format!(
                "To move it, run `kplan state migrate`. If that is not wanted, correct the `state` block.\n{}",
                advice_for_a_copy()
            ),
        };
        Ok(Code::State.error("the state is not yet kept as the config says").detail(description).hint(hint))
    }

    /// Returns what it has done, in whole sentences.
    pub fn migrate(&self, Migration { source, target, .. }: &Migration) -> Result<String> {
        let Some(source) = source else {
            self.with_lock(target, "state rekey", |store| {
                self.require_own(store.state())?;
                Ok(store.rekey()?)
            })?;
            return Ok(format!("The state in {target} has been written anew."));
        };
        let objects = self.with_lock(source, "state migrate", |from| {
            if let Some(destination) = from.moved_to()? {
                return Err(moved(source, &destination).into());
            }
            self.require_own(from.state())?;
            self.with_lock(target, "state migrate", |to| {
                if to.state().serial > 0 && to.moved_to()?.is_none() && !is_copy(to.state(), from.state()) {
                    return Err(two_states(source, target));
                }
                if to.needs_rekey() {
                    to.rekey()?;
                }
                to.replace(from.state().clone())?;
                if !is_copy(&target.read(&target.status()?)?.0, from.state()) {
                    to.mark_moved(&source.to_string())?;
                    let error = Code::State
                        .error(format!("the copy in {target} does not read back as it was written"));
                    return Err(error.detail(format!("The state stays in {source}.")).into());
                }
                // Only the id in the lock file shows which folder owns a shared state.
                if self.read_lock()?.id.is_none() {
                    self.adopt(from.state())?;
                }
                from.mark_moved(&target.to_string())?;
                Ok(to.state().objects.len())
            })
        })?;
        self.backends.settle(self.block()?.backend.as_ref(), true);
        Ok(format!(
            "The state, with {objects} objects, is now in {target}, and the copy has been checked.\n\
             The old one and its history stay in {source} until you delete them. They hold secrets."
        ))
    }

    /// Makes the lock file say where the state is.
    pub fn record_backend(&self) -> Result<()> {
        self.write_lock(&self.read_lock()?)
    }

    fn with_lock<T>(
        &self,
        location: &Location,
        command: &str,
        work: impl FnOnce(&mut Store) -> Result<T>,
    ) -> Result<T> {
        let mut store = self.lock(location, command, None)?;
        let result = work(&mut store);
        close_after(store, result)
    }
}
