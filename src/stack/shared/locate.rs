//! Finds out where the state is, which after an edit of the `state` block is not where it should be.

use crate::lang::{Code, Diagnostic, Diagnostics};
use crate::stack::{LOCK_FILE, Result, Stack};
use crate::state::{self, Glance, Site, State, Whereabouts};

pub(in crate::stack) struct Located {
    /// The one that the config names.
    pub site: Site,
    /// Where the state has yet to be moved from.
    pub source: Option<Site>,
    /// Why the state should be somewhere, and is not. Only a restore or an import may go on.
    absence: Option<Diagnostic>,
    /// Of the one that has the state.
    pub glance: Glance,
}

impl Located {
    /// Where the state is now.
    pub fn current(&self) -> &Site {
        self.source.as_ref().unwrap_or(&self.site)
    }

    pub fn present(self) -> Result<Self> {
        self.absence.clone().map_or(Ok(self), |fault| Err(fault.into()))
    }
}

impl Stack {
    pub(in crate::stack) fn locate(&self) -> Result<Located> {
        let wanted = self.block()?.place.as_ref();
        let recorded = match self.read_lock() {
            Err(_) if wanted.is_none() && state::exists(&self.state_folder()) => None,
            lock => lock?.state,
        };
        let site = self.site(wanted)?;
        let glance = site.glance()?;
        let absence = glance.moved_to.as_ref().map(|destination| moved(&site, destination));
        let mut located = Located { site, source: None, absence, glance };
        match &recorded {
            Some(recorded) if Some(&recorded.place) != wanted => self.look_back(&mut located, recorded)?,
            Some(recorded) if recorded.written && located.glance.id.is_none() => {
                located.absence = Some(self.missing(&located.site));
            }
            _ => {}
        }
        if wanted.is_some() && located.source.is_none() {
            self.look_here(&mut located, recorded.is_some())?;
        }
        if located.source.is_none() && located.absence.is_none() {
            self.sharing.settle(wanted, located.glance.id.is_some());
        }
        self.sharing.note_found_in(located.current());
        Ok(located)
    }

    /// At the place in the lock file.
    fn look_back(&self, located: &mut Located, recorded: &Whereabouts) -> Result<()> {
        let looked = self.site(Some(&recorded.place)).and_then(|site| Ok((site.glance()?, site)));
        let (glance, site) = match looked {
            // After a move, the old place and its credentials may be long gone.
            Err(_) if located.glance.is_live && located.glance.id.is_some() => return Ok(()),
            Err(faults) => {
                return Err(faults.within(format!("{LOCK_FILE} says that the state was last kept there")));
            }
            Ok(looked) => looked,
        };
        if glance.id.is_some() && glance.id == located.glance.id {
            return Ok(());
        }
        if glance.is_live {
            return take_source(located, site, glance);
        }
        if !located.glance.is_live {
            let lost = (recorded.written && glance.id.is_none()).then(|| self.missing(&site));
            located.absence = glance.moved_to.map(|to| moved(&site, &to)).or(lost).or(located.absence.take());
        }
        Ok(())
    }

    /// At the stack's own folder, which may as well hold a copy from long ago.
    fn look_here(&self, located: &mut Located, is_recorded: bool) -> Result<()> {
        let site = self.site(None)?;
        let glance = site.glance()?;
        if glance.is_live && is_recorded && (located.glance.is_live || located.absence.is_some()) {
            let warning = Code::State
                .warning(format!("the state in {site} is not used"))
                .detail(format!("The stack's state belongs in {}.", located.site))
                .hint("Move that folder away.");
            self.warn_once(warning);
        } else if glance.is_live {
            take_source(located, site, glance)?;
        }
        Ok(())
    }

    fn missing(&self, site: &Site) -> Diagnostic {
        Code::State.error(format!("the state of the stack \"{}\" is missing from {site}", self.name()))
            .detail(format!("{LOCK_FILE} says that it has been written there."))
            .hint(format!(
                "Check that the credentials are for the right project. If the state is lost, use `kplan state restore` \
                 or `kplan state import`. To start afresh, delete the stack's `state` entry from {LOCK_FILE}."
            ))
    }
}

/// A state at both ends is a move that was cut short, unless the two differ.
fn take_source(located: &mut Located, site: Site, glance: Glance) -> Result<()> {
    if located.glance.is_live && !is_copy(&located.site.read()?.0, &site.read()?.0) {
        return Err(two_states(&site, &located.site));
    }
    (located.source, located.glance, located.absence) = (Some(site), glance, None);
    Ok(())
}

pub(super) fn is_copy(copy: &State, original: &State) -> bool {
    copy.serial >= original.serial && *original == State { serial: original.serial, ..copy.clone() }
}

pub(super) fn two_states(source: &Site, target: &Site) -> Diagnostics {
    Code::State.error(format!("there is a state in {source}, and another in {target}"))
        .detail("kplan overwrites neither.")
        .hint(format!(
            "If the second is another project's, choose another `prefix` or place. Otherwise move away the one that is \
             out of date. If {LOCK_FILE} names that one, it is enough to delete the stack's `state` entry there."
        ))
        .into()
}

pub(in crate::stack) fn moved(site: &Site, destination: &str) -> Diagnostic {
    Code::State.error(format!("the state has been moved from {site} to {destination}")).hint(
        "Bring this checkout up to date, or write the `state` block for the new place. If the state is lost there, \
         `kplan state restore --force` brings back what is left here.",
    )
}
