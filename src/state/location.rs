//! Somewhere that may hold a stack's state, local or shared. It can be read, or locked to give a [`Store`].

use std::fmt;
use std::path::PathBuf;

use super::local::{self, Local};
use super::shared::{Header, Log, Writer};
use super::store::Inner;
use super::{Holder, Result, Revision, State, Store, lock, snapshot};

#[derive(Clone)]
pub enum Location {
    Local(PathBuf),
    Shared(Log),
}

/// What can be found out about a location without a key.
#[derive(Default)]
pub struct Status {
    /// The id of a shared log. Two locations with the same id are two names for one log.
    pub id: Option<String>,
    /// Something has been committed, and has not been moved away.
    pub is_live: bool,
    pub moved_to: Option<String>,
    /// The holder of the lock. For a shared log, that process may be dead.
    pub holder: Option<Holder>,
    /// The last entry of a shared log.
    pub(super) last: Option<Header>,
}

impl Location {
    pub fn status(&self) -> Result<Status> {
        match self {
            Self::Local(folder) => {
                let moved_to = local::moved_to(folder)?;
                let is_live = moved_to.is_none() && local::exists(folder);
                Ok(Status { id: None, is_live, moved_to, holder: lock::holder(folder), last: None })
            }
            Self::Shared(log) => log.status(),
        }
    }

    /// The state as of `status` or later, and whether it [needs a new key](Store::needs_rekey). It
    /// neither waits for a writer nor writes.
    pub fn read(&self, status: &Status) -> Result<(State, bool)> {
        match self {
            Self::Local(folder) if !local::exists(folder) => Ok(Default::default()),
            Self::Local(folder) => Ok((local::read(folder)?, false)),
            Self::Shared(log) => log
                .read(status.last.as_ref())
                .map(|(state, key)| (state, key.is_some_and(|key| log.needs_rekey(&key)))),
        }
    }

    /// Oldest first.
    pub fn history(&self) -> Result<Vec<Revision>> {
        match self {
            Self::Local(folder) => snapshot::history(folder),
            Self::Shared(log) => log.history(),
        }
    }

    /// Takes the lock, without waiting if `evicted` has the lease. `notify` shows the user any wait.
    pub fn open(&self, holder: Holder, evicted: Option<&Holder>, notify: fn(&str)) -> Result<Store> {
        Ok(Store(match self {
            Self::Local(folder) => Inner::Local(Local::open(folder, holder)?.into()),
            Self::Shared(log) => Inner::Shared(Writer::open(log, holder, evicted, notify)?.into()),
        }))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(folder) => write!(f, "{}", folder.strip_prefix(".").unwrap_or(folder).display()),
            Self::Shared(log) => f.write_str(&log.name),
        }
    }
}
