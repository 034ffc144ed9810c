//! A place that may hold a stack's state.

use std::fmt;
use std::path::PathBuf;

use super::local::{self, Local};
use super::shared::{Log, Writer};
use super::store::Backend;
use super::{Holder, Result, Revision, State, Store, lock, snapshot};

#[derive(Clone)]
pub enum Site {
    Local(PathBuf),
    Shared(Log),
}

/// What can be told without a key.
#[derive(Default)]
pub struct Glance {
    /// That of a shared log. Two sites with one id are two ways to the same place.
    pub id: Option<String>,
    /// Something has been committed, and has not been moved away.
    pub is_live: bool,
    pub moved_to: Option<String>,
    /// For a shared log, it may be dead.
    pub holder: Option<Holder>,
}

impl Site {
    pub fn glance(&self) -> Result<Glance> {
        match self {
            Self::Local(folder) => {
                let moved_to = local::moved_to(folder)?;
                let is_live = moved_to.is_none() && local::exists(folder);
                Ok(Glance { id: None, is_live, moved_to, holder: lock::holder(folder) })
            }
            Self::Shared(log) => log.glance(),
        }
    }

    /// The state as of some recent commit, and whether it [needs a new key](Store::needs_rekey). It
    /// neither waits for a writer nor writes.
    pub fn read(&self) -> Result<(State, bool)> {
        match self {
            Self::Local(folder) if !local::exists(folder) => Ok(Default::default()),
            Self::Local(folder) => Ok((local::read(folder)?, false)),
            Self::Shared(log) => {
                log.read().map(|(state, key)| (state, key.is_some_and(|key| log.needs_rekey(&key))))
            }
        }
    }

    /// Oldest first.
    pub fn history(&self) -> Result<Vec<Revision>> {
        match self {
            Self::Local(folder) => snapshot::history(folder),
            Self::Shared(log) => log.history(),
        }
    }

    /// Takes the lock, at once if `evicted` has the lease. `announce` is told of any wait.
    pub fn open(&self, holder: Holder, evicted: Option<&Holder>, announce: fn(&str)) -> Result<Store> {
        Ok(Store(match self {
            Self::Local(folder) => Backend::Local(Local::open(folder, holder)?.into()),
            Self::Shared(log) => Backend::Shared(Writer::open(log, holder, evicted, announce)?.into()),
        }))
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(folder) => write!(f, "{}", folder.strip_prefix(".").unwrap_or(folder).display()),
            Self::Shared(log) => f.write_str(&log.name),
        }
    }
}
