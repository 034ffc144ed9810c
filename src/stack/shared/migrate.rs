//! Brings the state in line with the `state` block: to its place, and under its keys.

use super::close_after;
use super::locate::{is_copy, moved, two_states};
use crate::lang::Code;
use crate::stack::{Result, Stack};
use crate::state::{Place, Site, Store};

/// What must be done before the state can be written to again.
pub struct Migration {
    /// In whole sentences.
    pub description: String,
    /// An apply may do it on the way. It may not take the state out of a shared place, where it may be that
    /// of the folder which this one was copied from, nor follow a saved plan, whose block may be older than
    /// the last migration.
    pub(super) is_routine: bool,
    source: Option<Site>,
    target: Site,
}

impl Stack {
    pub fn pending_migration(&self) -> Result<Option<Migration>> {
        let located = self.locate()?.present()?;
        // Reading local state twice would cost time, and it has no key.
        let has_key = matches!(located.site, Site::Shared(_));
        let is_due = located.source.is_some() || (has_key && located.site.read()?.1);
        is_due.then(|| self.migration(located.source, located.site)).transpose()
    }

    /// The pending migration, if an apply may do it on the way.
    pub fn routine_migration(&self) -> Result<Option<Migration>> {
        Ok(self.pending_migration()?.filter(|migration| migration.is_routine))
    }

    /// A change of the key that nothing has made due.
    pub fn rotation(&self) -> Result<Migration> {
        let located = self.locate()?.present()?;
        if matches!(located.site, Site::Local(_)) {
            return Err(Code::Usage
                .error("without a `state` block, the state has no key to change")
                .hint("To encrypt it on this machine, add `state \"local\" {}` to the config.")
                .into());
        }
        self.migration(located.source, located.site)
    }

    pub(super) fn migration(&self, source: Option<Site>, target: Site) -> Result<Migration> {
        let block = self.block()?;
        let kept = &block.terms.encryption;
        let description = match &source {
            Some(source) => {
                format!("The state is in {source}. It is to be moved to {target}, and kept {kept}.")
            }
            None => format!("The state in {target} and its history are to be written anew, and kept {kept}."),
        };
        let unshares = matches!(source, Some(Site::Shared(_)))
            && (self.sharing.outside().is_some() || matches!(block.place, None | Some(Place::Local { .. })));
        let is_routine = !unshares && self.sharing.saved_config.is_none();
        Ok(Migration { description, is_routine, source, target })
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
                if !is_copy(&target.read()?.0, from.state()) {
                    to.retire(&source.to_string())?;
                    let fault = Code::State
                        .error(format!("the copy in {target} does not read back as it was written"));
                    return Err(fault.detail(format!("The state stays in {source}.")).into());
                }
                // Once it is shared, only its id in the lock file shows whose it is.
                if self.read_lock()?.id.is_none() {
                    self.adopt(from.state())?;
                }
                from.retire(&target.to_string())?;
                Ok(to.state().objects.len())
            })
        })?;
        self.sharing.settle(self.block()?.place.as_ref(), true);
        Ok(format!(
            "The state, with {objects} objects, is now in {target}, and the copy has been checked.\n\
             The old one and its history stay in {source} until you delete them. They hold secrets."
        ))
    }

    /// Makes the lock file say where the state is.
    pub fn record_whereabouts(&self) -> Result<()> {
        self.write_lock(&self.read_lock()?)
    }

    fn with_lock<T>(
        &self,
        site: &Site,
        command: &str,
        work: impl FnOnce(&mut Store) -> Result<T>,
    ) -> Result<T> {
        let mut store = self.lock(site, command, None)?;
        let result = work(&mut store);
        close_after(store, result)
    }
}
