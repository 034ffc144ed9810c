//! A stack is one deployment of a folder's config, with its own state, values and pins. This module joins the
//! pure parts (`config`, `plan`) to the disk, to state and to providers. The command line calls [`Stack`], to
//! which each file here adds methods.

mod applying;
mod cluster;
pub mod comparison;
mod connections;
mod disk;
mod etcd;
mod git;
mod guards;
mod history;
mod hosts;
mod late_requests;
mod load;
mod observe;
mod output_files;
mod ownership;
mod pins;
mod planning;
mod rebuild;
mod rehearsal;
pub mod review;
mod saved;
mod selection;
mod shared;
mod state_edits;
mod status;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

pub use applying::{ApplyUi, FurtherChanges};
use connections::Connections;
pub use disk::{folder_in_repository, names_in, read_file, read_limited};
pub use history::{Differences, HistoryEntry};
pub use load::VariableSource;
pub use load::editing::{EditedFolder, OpenFiles, SyntaxTrees};
pub use output_files::FileKind;
pub use planning::{PlanRequest, Planned};
pub use rebuild::{Findings, RebuildRequest};
pub use saved::SavedPlan;
pub use shared::Migration;
pub use state_edits::matching;

use crate::lang::{Code, Diagnostic, Diagnostics};
use crate::providers::Shared;
use crate::providers::openstack::api::Logins;
use crate::sandbox::Sandbox;
use crate::state::{self, LockFile, StackLock};

pub const DEFAULT_STACK: &str = "default";
const DATA_FOLDER: &str = ".kplan";
const LOCK_FILE: &str = "kplan.lock";
pub const VALUES_EXTENSION: &str = ".kpvars";
const LONGEST_NAME: usize = 64;

pub type Result<T, E = Diagnostics> = std::result::Result<T, E>;

/// All that a stack takes from outside its folder.
#[derive(Clone)]
pub struct Settings {
    /// The root module's folder.
    pub folder: PathBuf,
    pub name: String,
    pub sandbox: bool,
    /// The environment variables. A stack never reads the process's own.
    pub environment: BTreeMap<String, String>,
    /// From the command line, in its order.
    pub variables: Vec<VariableSource>,
    /// Shows a line that cannot wait for the command's end, such as that it is waiting for a lock.
    pub notify: fn(&str),
}

pub struct Stack {
    settings: Settings,
    warnings: RefCell<Diagnostics>,
    backends: shared::BackendCache,
    logins: Shared<Logins>,
    answers_ahead: RefCell<observe::ahead::Answers>,
    sandbox: tokio::sync::OnceCell<Sandbox>,
}

impl Stack {
    /// Checks the form of the name, but not that the stack exists.
    fn unchecked(settings: Settings) -> Result<Self> {
        let name = &settings.name;
        let plain = name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
        if !plain || !name.starts_with(char::is_alphanumeric) || name.chars().count() > LONGEST_NAME {
            let rule = format!(
                "It has up to {LONGEST_NAME} letters, digits, `-`, `_` and `.`, and starts with a letter or digit."
            );
            let error = Code::Usage.error(format!("`{name}` cannot be the name of a stack"));
            return Err(error.detail(rule).into());
        }
        Ok(Self {
            settings,
            warnings: RefCell::default(),
            backends: shared::BackendCache::default(),
            logins: Shared::default(),
            answers_ahead: RefCell::default(),
            sandbox: Default::default(),
        })
    }

    pub fn name(&self) -> &str {
        &self.settings.name
    }

    pub fn is_simulated(&self) -> bool {
        self.settings.sandbox
    }

    /// The warnings since the last call.
    pub fn take_warnings(&self) -> Diagnostics {
        self.warnings.take()
    }

    fn warn(&self, warnings: impl Into<Diagnostics>) {
        self.warnings.borrow_mut().append(warnings);
    }

    fn data_folder(&self) -> PathBuf {
        self.settings.folder.join(DATA_FOLDER)
    }

    /// Where this stack's data is. The sandbox shares nothing but fetched modules with real runs.
    fn own_folder(&self) -> PathBuf {
        if self.settings.sandbox { self.data_folder().join("sandbox") } else { self.data_folder() }
    }

    fn state_folder(&self) -> PathBuf {
        self.own_folder().join("stacks").join(&self.settings.name)
    }

    fn lock_path(&self) -> PathBuf {
        if self.settings.sandbox { self.own_folder() } else { self.settings.folder.clone() }.join(LOCK_FILE)
    }

    /// Where this folder's sandbox keeps its cloud.
    pub fn sandbox_folder(&self) -> Result<PathBuf> {
        self.prepare_data_folder()?;
        Ok(self.data_folder().join("sandbox").join("cloud"))
    }

    /// Creates `.kplan/` with its `.gitignore`. Call it before any write there, to keep secrets out of git.
    fn prepare_data_folder(&self) -> Result<()> {
        let ignore = self.data_folder().join(".gitignore");
        state::create_private_folder(&self.own_folder())
            .and_then(|()| if ignore.exists() { Ok(()) } else { fs::write(&ignore, "*\n") })
            .map_err(|cause| Diagnostic::io("create", DATA_FOLDER, cause).into())
    }

    fn read_lock(&self) -> Result<StackLock> {
        Ok(LockFile::read(&self.lock_path())?.stacks.remove(self.name()).unwrap_or_default())
    }

    fn write_lock(&self, entry: &StackLock) -> Result<()> {
        if self.settings.sandbox {
            self.prepare_data_folder()?;
        }
        LockFile::update(&self.lock_path(), self.name(), &self.backends.recorded_in(entry))?;
        Ok(())
    }
}
