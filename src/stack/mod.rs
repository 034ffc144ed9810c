//! One deployment of a folder. This joins the pure parts to the disk and to providers, and is what
//! the command line calls.

mod applying;
mod choice;
mod cluster;
pub mod comparison;
mod connect;
mod disk;
mod etcd;
mod git;
mod guards;
mod history;
mod hosts;
mod load;
mod observe;
mod output_files;
mod ownership;
mod pins;
mod planning;
pub mod review;
mod saved;
mod shared;
mod stragglers;
mod surgery;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use connect::Links;
pub use disk::{folder_in_repository, names_in, read_file, read_limited};
pub use history::{Differences, HistoryEntry};
pub use load::VariableSource;
pub use output_files::FileKind;

pub use applying::{ApplyUi, FurtherChanges};
pub use planning::{PlanRequest, Planned};
pub use saved::SavedPlan;
pub use shared::Migration;
pub use surgery::matching;

use crate::lang::{Code, Diagnostic, Diagnostics};
use crate::state::{self, LockFile, StackLock};

pub const DEFAULT_STACK: &str = "default";
const DATA_FOLDER: &str = ".kplan";
const LOCK_FILE: &str = "kplan.lock";
const VALUES_EXTENSION: &str = ".kpvars";
const LONGEST_NAME: usize = 64;

pub type Result<T> = std::result::Result<T, Diagnostics>;

/// All that a stack takes from outside its folder.
#[derive(Clone)]
pub struct Settings {
    /// The root module's.
    pub folder: PathBuf,
    pub name: String,
    pub sandbox: bool,
    /// The process's own is never read.
    pub environment: BTreeMap<String, String>,
    /// From the command line, in its order.
    pub variables: Vec<VariableSource>,
    /// Shows a line that cannot wait for the command's end, such as that it is waiting for a lock.
    pub notify: fn(&str),
}

pub struct Stack {
    settings: Settings,
    warnings: RefCell<Diagnostics>,
    sharing: shared::Sharing,
}

impl Stack {
    fn unchecked(settings: Settings) -> Result<Self> {
        let name = &settings.name;
        let plain = name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
        if !plain || !name.starts_with(char::is_alphanumeric) || name.chars().count() > LONGEST_NAME {
            let rule = format!(
                "It has up to {LONGEST_NAME} letters, digits, `-`, `_` and `.`, and starts with a letter or digit."
            );
            return Err(Code::Usage
                .error(format!("`{name}` cannot be the name of a stack"))
                .detail(rule)
                .into());
        }
        Ok(Self { settings, warnings: RefCell::default(), sharing: shared::Sharing::default() })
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

    /// The sandbox shares nothing but fetched modules with the real thing.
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

    /// Comes before every write there, so that git never sees a secret.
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
        LockFile::update(&self.lock_path(), self.name(), &self.sharing.recorded_in(entry))?;
        Ok(())
    }
}
