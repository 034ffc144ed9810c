//! The lock on local state. It is an `flock`, which ends with its process. The file only names the holder.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::{self, File, OpenOptions, TryLockError};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::files::{LockedFile, PRIVATE_FILE, lock_folder};
use super::seal::{seal, unseal};
use super::{Error, Result};

const FILE: &str = "lock";

/// A run of kplan that has, or had, the lock.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holder {
    pub user: String,
    pub host: String,
    pub pid: u32,
    pub command: String,
    /// In RFC 3339.
    pub since: String,
    /// The CI job that it is part of, whose user and host say little.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
}

/// Each CI system, with its variables for the job, for who started it and for the commit.
const CI_SYSTEMS: [(&str, [&str; 3]); 2] = [
    ("GitHub run", ["GITHUB_RUN_ID", "GITHUB_ACTOR", "GITHUB_SHA"]),
    ("GitLab job", ["CI_JOB_ID", "GITLAB_USER_LOGIN", "CI_COMMIT_SHA"]),
];

impl Holder {
    /// This process.
    pub fn new(command: &str, environment: &BTreeMap<String, String>) -> Self {
        let job = CI_SYSTEMS.iter().find_map(|(system, variables)| {
            let [job, actor, commit] = variables.map(|name| environment.get(name));
            Some(format!("{system} {} by {}, commit {:.10}", job?, actor?, commit?))
        });
        Self {
            user: whoami::fallible::username().unwrap_or_else(|_| "an unknown user".into()),
            host: whoami::fallible::hostname().unwrap_or_else(|_| "an unknown host".into()),
            pid: std::process::id(),
            command: command.into(),
            since: now(),
            job,
        }
    }
}

pub(super) struct Lock {
    file: LockedFile,
    pub holder: Holder,
    /// The last holder, if it ended without closing the store.
    pub interrupted: Option<Holder>,
}

pub(super) fn holder(folder: &Path) -> Option<Holder> {
    match probe(folder)? {
        LockState::Running(holder) => Some(holder),
        LockState::Interrupted => None,
    }
}

/// What the lock file says about a run that has not closed the store.
pub(super) enum LockState {
    Running(Holder),
    Interrupted,
}

pub(super) fn probe(folder: &Path) -> Option<LockState> {
    // Probing takes the lock for an instant. `Lock::take` locks the folder too, so it never meets that.
    let _folder_lock = lock_folder(folder).ok()?;
    let path = folder.join(FILE);
    let file = LockedFile(File::open(&path).ok()?);
    match file.0.try_lock_shared() {
        Err(TryLockError::WouldBlock) => Some(LockState::Running(read_holder(&path).unwrap_or_default())),
        _ => read_holder(&path).map(|_| LockState::Interrupted),
    }
}

/// `None` when the file is empty. Text that cannot be read names an unknown holder.
fn read_holder(path: &Path) -> Option<Holder> {
    let text = fs::read(path).ok().filter(|text| !text.is_empty())?;
    Some(unseal(&text, path).ok().flatten().unwrap_or_default())
}

impl Lock {
    pub fn take(folder: &Path, holder: Holder) -> Result<Self> {
        let path = folder.join(FILE);
        let _folder_lock = lock_folder(folder).map_err(Error::io("lock", folder))?;
        let file = OpenOptions::new().write(true).create(true).truncate(false).mode(PRIVATE_FILE).open(&path);
        let file = LockedFile(file.map_err(Error::io("open", &path))?);
        let locked = file.0.try_lock();
        let previous = read_holder(&path);
        locked.map_err(|error| match error {
            TryLockError::WouldBlock => {
                Error::Locked { folder: folder.into(), holder: previous.clone().unwrap_or_default().into() }
            }
            TryLockError::Error(cause) => Error::io("lock", &path)(cause),
        })?;
        let text = seal(&holder)?;
        let written = file.0.write_all_at(&text, 0).and_then(|()| file.0.set_len(text.len() as u64));
        written.map_err(Error::io("write", &path))?;
        Ok(Self { file, holder, interrupted: previous })
    }

    /// Frees the lock and erases the holder. A mere drop leaves the holder, which tells readers that the run
    /// was interrupted.
    pub fn release(self, folder: &Path) {
        let _folder_lock = lock_folder(folder);
        let _ = self.file.0.set_len(0);
        drop(self.file);
    }
}

pub(super) fn now() -> String {
    chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Secs, true)
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { user, host, pid, command, since, job } = self;
        if *pid == 0 {
            return f.write_str("another process");
        }
        write!(f, "{user} on {host} (pid {pid}), running `{command}` since {since}")?;
        job.iter().try_for_each(|job| write!(f, " in {job}"))
    }
}
