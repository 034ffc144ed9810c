//! Checks that the chosen stack exists, so that a typo in `--stack` does not start a new deployment.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use itertools::Itertools;

use super::{DEFAULT_STACK, LOCK_FILE, Result, Settings, Stack, VALUES_EXTENSION, VariableSource, names_in};
use crate::config::is_source_file;
use crate::lang::{Code, did_you_mean};
use crate::state::{self, LockFile};

impl Stack {
    pub fn open(settings: Settings) -> Result<Self> {
        let stack = Self::unchecked(settings)?;
        let name = &stack.settings.name;
        if name == DEFAULT_STACK {
            return Ok(stack);
        }
        let known = stack.names()?;
        if known.contains(name) {
            return Ok(stack);
        }
        let start = format!("To start a new one, create `{name}{VALUES_EXTENSION}`. It may be empty.");
        let hint =
            did_you_mean(name, &known).map_or_else(|| start.clone(), |guess| format!("{guess} {start}"));
        let detail = format!("The stacks of this folder are: {}.", known.iter().join(", "));
        Err(Code::UnknownName.error(format!("there is no stack `{name}`")).detail(detail).hint(hint).into())
    }

    /// For the default stack when no `--stack` was given: refuses it if the folder has only other stacks.
    pub fn require_in_use(&self) -> Result<()> {
        let values = |name: &str| format!("{name}{VALUES_EXTENSION}");
        let is_given_as_values = |name: &String| {
            let file = fs::canonicalize(self.settings.folder.join(values(name))).ok();
            self.settings.variables.iter().any(|source| {
                matches!(source, VariableSource::File { name, .. } if file.is_some() && fs::canonicalize(name).ok() == file)
            })
        };
        // A lock file that cannot be read is reported by whatever needs it.
        let Ok(mut others) = self.names() else { return Ok(()) };
        others.remove(DEFAULT_STACK);
        let applied: Vec<_> = others.iter().filter(|name| self.has_been_applied(name)).collect();
        let has_values = self.settings.folder.join(values(DEFAULT_STACK)).symlink_metadata().is_ok();
        if has_values
            || (applied.is_empty() && others.iter().all(is_given_as_values))
            || self.has_been_applied(DEFAULT_STACK)
            || self.locate().is_ok_and(|located| located.status.is_live)
        {
            return Ok(());
        }
        let choices: String = others.iter().map(|name| format!("\n--stack {name}")).collect();
        Err(Code::Usage
            .error("no stack is chosen, and this folder has no default one")
            .detail(format!("Its stacks are: {}.", others.iter().join(", ")))
            .hint(format!(
                "Choose one:{choices}\nTo start a default stack beside them, create `{}`. It may be empty.",
                values(DEFAULT_STACK)
            ))
            .into())
    }

    /// An id or pins in the lock file do not count: a mere plan writes those.
    fn has_been_applied(&self, name: &str) -> bool {
        let has_state = |folder: PathBuf| state::exists(&folder.join("stacks").join(name));
        let has_made_something = |path: PathBuf| {
            let entry = LockFile::read(&path).unwrap_or_default().stacks.remove(name).unwrap_or_default();
            !entry.tenancies.is_empty() || entry.state.is_some_and(|state| state.written)
        };
        [self.data_folder(), self.own_folder()].into_iter().any(has_state)
            || [self.settings.folder.join(LOCK_FILE), self.lock_path()].into_iter().any(has_made_something)
    }

    /// The stacks that have state, values or pins.
    fn names(&self) -> Result<BTreeSet<String>> {
        let mut names = BTreeSet::from([DEFAULT_STACK.to_owned()]);
        let files = names_in(&self.settings.folder).filter(|name| is_source_file(name, VALUES_EXTENSION));
        names.extend(files.filter_map(|file| Some(file.strip_suffix(VALUES_EXTENSION)?.to_owned())));
        for stacks in [self.data_folder(), self.own_folder()].map(|folder| folder.join("stacks")) {
            names.extend(names_in(&stacks).filter(|name| state::exists(&stacks.join(name))));
        }
        for path in [self.settings.folder.join(LOCK_FILE), self.lock_path()] {
            names.extend(LockFile::read(&path)?.stacks.into_keys());
        }
        Ok(names)
    }
}
