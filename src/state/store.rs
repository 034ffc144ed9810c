//! [`Store`]: a stack's state, locked for writing, whether it is local or shared.

use std::path::Path;

use super::journal::Commit;
use super::local::Local;
use super::shared::Writer;
use super::{Error, Holder, Mutation, Result, State};

/// Dropping it without [`Store::close`] loses nothing that was committed.
pub struct Store(pub(super) Backend);

pub(super) enum Backend {
    Local(Box<Local>),
    Shared(Box<Writer>),
}

impl Store {
    /// Takes the lock of a local folder, in the name of `command`.
    pub fn open(folder: &Path, command: &str) -> Result<Self> {
        Ok(Self(Backend::Local(Local::open(folder, Holder::new(command, &Default::default()))?.into())))
    }

    pub fn state(&self) -> &State {
        match &self.0 {
            Backend::Local(local) => local.state(),
            Backend::Shared(writer) => writer.state(),
        }
    }

    /// A sentence on each thing that was repaired on opening.
    pub fn repairs(&self) -> &[String] {
        match &self.0 {
            Backend::Local(local) => local.repairs(),
            Backend::Shared(_) => &[],
        }
    }

    /// Whether the last holder of the lock ended without giving it up.
    pub fn follows_kill(&self) -> bool {
        match &self.0 {
            Backend::Local(local) => local.follows_kill(),
            Backend::Shared(writer) => writer.follows_kill,
        }
    }

    /// Makes all of the mutations durable under the next serial, or none of them. Success also shows
    /// that the lock is still held, even with no mutations.
    pub fn commit(&mut self, mutations: Vec<Mutation>) -> Result<()> {
        match &mut self.0 {
            Backend::Local(local) => local.commit(mutations),
            Backend::Shared(writer) => writer.commit(mutations),
        }
    }

    /// Replaces the whole state, even one that was marked as moved. The serial is raised if need be: one that
    /// came twice would let a stale saved plan pass for current.
    pub fn replace(&mut self, mut state: State) -> Result<()> {
        let next = Commit::after(self.state(), self.state().mutations_to(&state))?;
        if state != *self.state() {
            state.serial = state.serial.max(next.serial);
        }
        match &mut self.0 {
            Backend::Local(local) => local.replace(state),
            Backend::Shared(writer) => writer.replace(state),
        }
    }

    /// Marks the state as moved, for everyone who still looks here. The state itself stays, as a backup.
    pub fn retire(&mut self, destination: &str) -> Result<()> {
        match &mut self.0 {
            Backend::Local(local) => local.retire(destination),
            Backend::Shared(writer) => writer.retire(destination),
        }
    }

    /// Where the state went, if it is marked as moved.
    pub fn moved_to(&self) -> Result<Option<String>> {
        match &self.0 {
            Backend::Local(local) => local.moved_to(),
            Backend::Shared(writer) => Ok(writer.moved_to()),
        }
    }

    /// Whether it is encrypted otherwise than the config and the environment say.
    pub fn needs_rekey(&self) -> bool {
        matches!(&self.0, Backend::Shared(writer) if writer.needs_rekey())
    }

    /// Encrypts the state and its history under a new key, if it has one.
    pub fn rekey(&mut self) -> Result<()> {
        match &mut self.0 {
            Backend::Local(_) => Ok(()),
            Backend::Shared(writer) => writer.rekey(),
        }
    }

    /// A future that ends once the lock is lost. It checks each time that it is polled.
    pub fn lost(&self) -> impl Future<Output = Error> + use<> {
        let lease = match &self.0 {
            Backend::Local(_) => None,
            Backend::Shared(writer) => Some(writer.lease()),
        };
        async move {
            match lease {
                Some(lease) => lease.lost().await,
                None => std::future::pending().await,
            }
        }
    }

    /// Adds to the history if anything was committed, and frees the lock.
    pub fn close(self) -> Result<()> {
        match self.0 {
            Backend::Local(local) => local.close(),
            Backend::Shared(writer) => writer.close(),
        }
    }
}
