//! Reads and locks the state, wherever the `state` block puts it.

mod locate;
mod migrate;
mod state_block;

use std::cell::{OnceCell, RefCell};
use std::panic::resume_unwind;

use locate::Located;
pub use migrate::Migration;
use state_block::Block;

use super::load::Sources;
use super::pins::Pins;
use super::{PlanRequest, Result, Stack};
use crate::lang::ast::Expr;
use crate::lang::{Code, Diagnostic, Value};
use crate::plan::upgraded;
use crate::providers::catalog;
use crate::state::{Backend, Holder, Location, RecordedBackend, StackLock, State, Store};

/// What this command has found out about where the state is.
#[derive(Default)]
pub(super) struct BackendCache {
    /// The config of a saved plan, which counts instead of the folder's.
    pub saved_config: Option<(Sources, Pins)>,
    block: OnceCell<Block>,
    locations: RefCell<Vec<(Backend, Location)>>,
    /// What the lock file should say, once the state is known to be where the config wants it.
    settled: RefCell<Option<Option<RecordedBackend>>>,
    /// The name of the location in which the state was found, unless that is inside the folder.
    outside: RefCell<Option<String>>,
}

impl BackendCache {
    pub fn outside(&self) -> Option<String> {
        self.outside.borrow().clone()
    }

    fn note_found_in(&self, location: &Location) {
        let (name, locations) = (location.to_string(), self.locations.borrow());
        let is_outside =
            locations.iter().any(|(backend, known)| known.to_string() == name && !backend.is_in_folder());
        self.outside.replace(is_outside.then_some(name));
    }

    fn settle(&self, backend: Option<&Backend>, written: bool) {
        let recorded = backend.map(|backend| RecordedBackend { backend: backend.clone(), written });
        self.settled.replace(Some(recorded));
    }

    pub fn recorded_in(&self, entry: &StackLock) -> StackLock {
        let state = self.settled.borrow().clone().unwrap_or_else(|| entry.state.clone());
        StackLock { state, ..entry.clone() }
    }
}

impl Stack {
    /// The state as of a recent commit, even while another command writes. It writes nothing.
    pub fn read_state(&self) -> Result<State> {
        self.read_located(self.locate_present()?, None)
    }

    /// Like [`Stack::read_state`], but fails if the `state` block names another shared backend than the state
    /// is in. This folder may then be a mere copy of the one that owns the state.
    ///
    /// While a shared state is fetched and decrypted, it asks the plan's first look-ups.
    pub async fn read_state_to_plan(&self, request: &PlanRequest) -> Result<State> {
        let Block { backend: Some(backend), config: Some(config), .. } = self.block()? else {
            return self.read_state();
        };
        let location = self.location(Some(backend))?;
        let fetching = tokio::task::spawn_blocking(move || {
            location.status().map(|status| (location.read(&status), location, status))
        });
        let reading = async {
            let (read, location, status) =
                fetching.await.unwrap_or_else(|failed| resume_unwind(failed.into_panic()))?;
            let located = self.locate_from(location, status)?.present()?;
            match located.source {
                Some(_) if self.backends.outside().is_some() => Err(self.unmigrated(located)?.into()),
                Some(_) => self.read_located(located, None),
                None => self.read_located(located, Some(read?)),
            }
        };
        // An error of the state comes first, and waits for no cloud.
        let asking = async { Result::<_>::Ok(self.look_up_ahead(config, request).await) };
        let (state, asked) = futures::try_join!(reading, asking)?;
        asked.map(|()| state)
    }

    /// `read` is what [`Location::read`] has given, if it has been called.
    fn read_located(&self, located: Located, read: Option<(State, bool)>) -> Result<State> {
        if let Some(holder) = &located.status.holder {
            let warning = Code::State.warning("the state is being changed");
            self.warn_once(warning.detail(format!("It is locked by {holder}.")));
        }
        let (state, needs_rekey) = read.map_or_else(|| located.current().read(&located.status), Ok)?;
        if located.source.is_some() || needs_rekey {
            self.warn_once(self.unmigrated(located)?.into_warning());
        }
        upgraded(state, catalog())
    }

    /// Runs `work` while holding the lock, in the name of `command`.
    pub async fn with_store<T>(
        &self,
        command: &str,
        work: impl AsyncFnOnce(&mut Store) -> Result<T>,
    ) -> Result<T> {
        while_locked(self.open_store(command)?, work).await
    }

    pub(super) fn open_store(&self, command: &str) -> Result<Store> {
        self.open_located(self.locate_present()?, command, false)
    }

    /// With `revive`, it takes the lock even if the state has been moved away.
    pub(super) fn open_located(&self, located: Located, command: &str, revive: bool) -> Result<Store> {
        if located.source.is_some() {
            return Err(self.unmigrated(located)?.into());
        }
        let store = self.lock(&located.location, command, None)?;
        // The state may have been moved or re-encrypted during the wait for the lock.
        let error = match store.moved_to()?.filter(|_| !revive) {
            Some(destination) => locate::moved(&located.location, &destination),
            None if store.needs_rekey() => self.unmigrated(located)?,
            None => {
                self.backends.settle(self.block()?.backend.as_ref(), true);
                return Ok(store);
            }
        };
        store.close()?;
        Err(error.into())
    }

    fn lock(&self, location: &Location, command: &str, evicted: Option<&Holder>) -> Result<Store> {
        self.prepare_data_folder()?;
        let store =
            location.open(Holder::new(command, &self.settings.environment), evicted, self.settings.notify)?;
        for repair in store.repairs() {
            self.warn(Code::State.warning("the state has been repaired").detail(repair));
        }
        Ok(store)
    }

    /// The holder of a lease on shared state. A local lock cannot be taken away, so that is an error.
    pub fn lease_holder(&self) -> Result<Option<Holder>> {
        let located = self.locate_present()?;
        match (located.current(), located.status.holder.clone()) {
            (Location::Local(_), Some(holder)) => Err(Code::State
                .error(format!("the state is locked by {holder}"))
                .detail("That process is alive: a local lock ends with its process, even one that is killed.")
                .hint("Wait for it, or end it.")
                .into()),
            (_, holder) => Ok(holder),
        }
    }

    /// Ends the lease of `holder`, and of nobody who has come since.
    pub fn unlock(&self, holder: &Holder) -> Result<()> {
        Ok(self.lock(self.locate_present()?.current(), "state unlock", Some(holder))?.close()?)
    }

    /// The value of an expression that needs nothing from shared state, and so no credentials.
    pub(super) fn evaluate_unshared(&self, expr: &Expr) -> Option<Value> {
        let config = self.has_state_block().then(|| self.config_without_state())?.ok()?;
        config.evaluate(expr, &State::default()).ok().filter(Value::is_wholly_known)
    }

    /// `bytes` as an age file, if the state is encrypted.
    pub(super) fn encrypted(&self, bytes: Vec<u8>) -> Result<Vec<u8>> {
        let block = self.block()?;
        Ok(block.keys.encrypt(&block.options.encryption, bytes)?)
    }

    pub(super) fn decrypted(&self, bytes: Vec<u8>, what: &str) -> Result<Vec<u8>> {
        Ok(self.block()?.keys.decrypt(bytes, what)?)
    }

    fn warn_once(&self, warning: Diagnostic) {
        if !self.warnings.borrow().0.contains(&warning) {
            self.warn(warning);
        }
    }
}

/// Runs `work` and closes the store. If the lease is lost meanwhile, `work` is cancelled.
pub(super) async fn while_locked<T>(
    mut store: Store,
    work: impl AsyncFnOnce(&mut Store) -> Result<T>,
) -> Result<T> {
    let lost = store.lost();
    // The lease is checked first, so that after a pause of the process no operation takes one more step.
    let result = tokio::select! {
        biased;
        error = lost => Err(error.into()),
        result = work(&mut store) => result,
    };
    close_after(store, result)
}

/// An error in `result` wins over one in closing.
fn close_after<T>(store: Store, result: Result<T>) -> Result<T> {
    let closed = store.close();
    result.and_then(|value| Ok(closed.map(|()| value)?))
}
