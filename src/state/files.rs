//! File helpers for state: atomic and durable writes, private modes, and locks.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use super::{Error, Result, random_id};

pub(super) const PRIVATE_FILE: u32 = 0o600;
pub(super) const PRIVATE_FOLDER: u32 = 0o700;
const TEMPORARY_PREFIX: &str = ".kplan-tmp-";

/// Replaces the file at `path`, or the one that it links to, durably and in one step. It gets
/// exactly `mode`, whatever the umask. A device or a pipe is written to, not replaced.
pub fn write_atomically(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
        return fs::write(path, bytes);
    }
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let folder = folder_of(&path);
    let temporary = folder.join(format!("{TEMPORARY_PREFIX}{}", random_id()));
    let mut file = OpenOptions::new().write(true).create_new(true).mode(PRIVATE_FILE).open(&temporary)?;
    file.write_all(bytes)
        .and_then(|()| file.set_permissions(Permissions::from_mode(mode)))
        .and_then(|()| file.sync_all())
        .and_then(|()| fs::rename(&temporary, &path))
        .inspect_err(|_| drop(fs::remove_file(&temporary)))?;
    sync_folder(folder)
}

/// Creates the folder and its missing parents, durably and for their owner alone.
pub fn create_private_folder(folder: &Path) -> io::Result<()> {
    let missing = folder.ancestors().take_while(|one| !one.as_os_str().is_empty() && !one.exists());
    let missing: Vec<_> = missing.collect();
    DirBuilder::new().recursive(true).mode(PRIVATE_FOLDER).create(folder)?;
    missing.into_iter().try_for_each(|made| sync_folder(folder_of(made)))
}

pub(super) fn sync_folder(folder: &Path) -> io::Result<()> {
    match File::open(folder).and_then(|folder| folder.sync_all()) {
        // Some network and shared-folder file systems cannot sync a folder.
        Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => Ok(()),
        result => result,
    }
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Removes what killed writers left. Nobody else may be writing in the folder.
pub(super) fn remove_temporaries(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(TEMPORARY_PREFIX) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

pub(super) fn write_private(path: &Path, bytes: &[u8]) -> Result<()> {
    write_atomically(path, bytes, PRIVATE_FILE).map_err(Error::io("write", path))
}

pub(super) fn create_parent(path: &Path) -> Result<()> {
    create_private_folder(folder_of(path)).map_err(Error::io("create", folder_of(path)))
}

/// A folder that is missing counts as empty.
pub(super) fn list(folder: &Path) -> Result<Vec<fs::DirEntry>> {
    let entries = if_present(fs::read_dir(folder)).and_then(|found| found.into_iter().flatten().collect());
    entries.map_err(Error::io("list", folder))
}

pub(super) fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>> {
    if_present(fs::read(path)).map_err(Error::io("read", path))
}

pub(super) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Locks the folder for a short operation, waiting if need be, until the result is dropped.
pub(super) fn lock_folder(folder: &Path) -> io::Result<LockedFile> {
    let file = File::open(folder)?;
    file.lock()?;
    Ok(LockedFile(file))
}

/// A file on which this process has a lock.
pub(super) struct LockedFile(pub File);

impl Drop for LockedFile {
    fn drop(&mut self) {
        // Closing is not enough while a child that is being started shares the descriptor.
        let _ = self.0.unlock();
    }
}
