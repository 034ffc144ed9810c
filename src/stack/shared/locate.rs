//! Finds the state. After an edit of the `state` block, it is still in the old backend until it is migrated.

use crate::lang::{Code, Diagnostic, Diagnostics};
use crate::stack::{LOCK_FILE, Result, Stack};
use crate::state::{self, Location, RecordedBackend, State, Status};

pub(in crate::stack) struct Located {
    /// The location that the config names.
    pub location: Location,
    /// Where the state has yet to be moved from.
    pub source: Option<Location>,
    /// The error if the state is missing or has been moved away. Only a restore or an import may go on then.
    absence: Option<Diagnostic>,
    /// The status of [`Located::current`].
    pub status: Status,
}

impl Located {
    /// Where the state is now.
    pub fn current(&self) -> &Location {
        self.source.as_ref().unwrap_or(&self.location)
    }

    /// Fails if the state is missing or has been moved away.
    pub(super) fn present(self) -> Result<Self> {
        self.absence.clone().map_or(Ok(self), |error| Err(error.into()))
    }
}

impl Stack {
    pub(super) fn locate_present(&self) -> Result<Located> {
        self.locate()?.present()
    }

    pub(in crate::stack) fn locate(&self) -> Result<Located> {
        let location = self.location(self.block()?.backend.as_ref())?;
        let status = location.status()?;
        self.locate_from(location, status)
    }

    /// `location` is the one that the config names.
    pub(super) fn locate_from(&self, location: Location, status: Status) -> Result<Located> {
        let wanted = self.block()?.backend.as_ref();
        let recorded = match self.read_lock() {
            Err(_) if wanted.is_none() && state::exists(&self.state_folder()) => None,
            lock => lock?.state,
        };
        let absence = status.moved_to.as_ref().map(|destination| moved(&location, destination));
        let mut located = Located { location, source: None, absence, status };
        match &recorded {
            Some(recorded) if Some(&recorded.backend) != wanted => {
                self.check_recorded_backend(&mut located, recorded)?
            }
            Some(recorded) if recorded.written && located.status.id.is_none() => {
                located.absence = Some(self.missing(&located.location));
            }
            _ => {}
        }
        if wanted.is_some() && located.source.is_none() {
            self.check_local_folder(&mut located, recorded.is_some())?;
        }
        if located.source.is_none() && located.absence.is_none() {
            self.backends.settle(wanted, located.status.id.is_some());
        }
        self.backends.note_found_in(located.current());
        Ok(located)
    }

    /// Looks for the state in the backend that the lock file names.
    fn check_recorded_backend(&self, located: &mut Located, recorded: &RecordedBackend) -> Result<()> {
        let with_status = |location: Location| Ok((location.status()?, location));
        let (status, location) = match self.location(Some(&recorded.backend)).and_then(with_status) {
            // After a move, the old backend and its credentials may be long gone.
            Err(_) if located.status.is_live && located.status.id.is_some() => return Ok(()),
            Err(errors) => {
                return Err(errors.within(format!("{LOCK_FILE} says that the state was last kept there")));
            }
            Ok(found) => found,
        };
        if status.id.is_some() && status.id == located.status.id {
            return Ok(());
        }
        if status.is_live {
            return take_source(located, location, status);
        }
        if !located.status.is_live {
            let lost = (recorded.written && status.id.is_none()).then(|| self.missing(&location));
            located.absence =
                status.moved_to.map(|to| moved(&location, &to)).or(lost).or(located.absence.take());
        }
        Ok(())
    }

    /// Looks for the state in the stack's own folder, which may also hold an outdated copy.
    fn check_local_folder(&self, located: &mut Located, is_recorded: bool) -> Result<()> {
        let location = self.location(None)?;
        let status = location.status()?;
        if status.is_live && is_recorded && (located.status.is_live || located.absence.is_some()) {
            let warning = Code::State
                .warning(format!("the state in {location} is not used"))
                .detail(format!("The stack's state belongs in {}.", located.location))
                .hint("Move that folder away.");
            self.warn_once(warning);
        } else if status.is_live {
            take_source(located, location, status)?;
        }
        Ok(())
    }

    fn missing(&self, location: &Location) -> Diagnostic {
        Code::State.error(format!("the state of the stack \"{}\" is missing from {location}", self.name()))
            .detail(format!("{LOCK_FILE} says that it has been written there."))
            .hint(format!(
                "Check that the credentials are for the right project. If the state is lost, use `kplan state restore`, \
                 `kplan state import` or `kplan state rebuild`. To start afresh, delete the stack's `state` entry from {LOCK_FILE}."
            ))
    }
}

/// Records that the state is to be moved from `location`. Equal states in both locations mean an interrupted
/// move, and different ones are an error.
fn take_source(located: &mut Located, location: Location, status: Status) -> Result<()> {
    if located.status.is_live
        && !is_copy(&located.location.read(&located.status)?.0, &location.read(&status)?.0)
    {
        return Err(two_states(&location, &located.location));
    }
    (located.source, located.status, located.absence) = (Some(location), status, None);
    Ok(())
}

pub(super) fn is_copy(copy: &State, original: &State) -> bool {
    copy.serial >= original.serial && *original == State { serial: original.serial, ..copy.clone() }
}

pub(super) fn two_states(source: &Location, target: &Location) -> Diagnostics {
    Code::State.error(format!("there is a state in {source}, and another in {target}"))
        .detail("kplan overwrites neither.")
        .hint(format!(
            "If the second is another project's, choose another `prefix` or place. Otherwise move away the one that is \
             out of date. If {LOCK_FILE} names that one, it is enough to delete the stack's `state` entry there."
        ))
        .into()
}

pub(in crate::stack) fn moved(location: &Location, destination: &str) -> Diagnostic {
    Code::State.error(format!("the state has been moved from {location} to {destination}")).hint(
        "Bring this checkout up to date, or write the `state` block for the new place. If the state is lost there, \
         `kplan state restore --force` brings back what is left here.",
    )
}
