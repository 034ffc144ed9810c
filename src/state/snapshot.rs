//! Snapshots of local state, which are also its history: the full state after each command, by serial.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::files::{create_private_folder, if_present, read_if_present, write_private};
use super::lock::now;
use super::seal::{seal, unseal};
use super::wire::Document;
use super::{Error, Holder, Result, State};

pub(super) const FOLDER: &str = "snapshots";
pub const KEPT: usize = 20;

#[derive(Serialize, Deserialize)]
pub(super) struct Snapshot {
    /// In RFC 3339.
    written_at: String,
    written_by: Holder,
    pub state: Document,
}

/// The state as a command left it.
pub struct Revision {
    pub state: State,
    /// In RFC 3339.
    pub written_at: String,
    pub written_by: Holder,
}

pub(super) fn path(folder: &Path, serial: u64) -> PathBuf {
    folder.join(FOLDER).join(file_name(serial))
}

pub(super) fn file_name(serial: u64) -> String {
    format!("{serial:010}.json")
}

pub(super) fn number_in(name: &str) -> Option<u64> {
    name.strip_suffix(".json")?.parse().ok().filter(|&number| name == file_name(number))
}

/// Oldest first.
pub(super) fn serials(folder: &Path) -> Result<Vec<u64>> {
    let folder = folder.join(FOLDER);
    let entries = if_present(fs::read_dir(&folder)).map_err(Error::io("list", &folder))?;
    let mut serials = Vec::new();
    for entry in entries.into_iter().flatten() {
        let name = entry.map_err(Error::io("list", &folder))?.file_name();
        serials.extend(name.to_str().and_then(number_in));
    }
    serials.sort_unstable();
    Ok(serials)
}

/// `None` when it is damaged or gone.
pub(super) fn read(folder: &Path, serial: u64) -> Result<Option<State>> {
    Ok(revision(folder, serial)?.map(|revision| revision.state))
}

/// The revisions that are intact, oldest first.
pub(super) fn history(folder: &Path) -> Result<Vec<Revision>> {
    serials(folder)?.into_iter().filter_map(|serial| revision(folder, serial).transpose()).collect()
}

fn revision(folder: &Path, serial: u64) -> Result<Option<Revision>> {
    let path = path(folder, serial);
    let Some(bytes) = read_if_present(&path)? else { return Ok(None) };
    let revision = unseal(&bytes, &path)?.map(|Snapshot { written_at, written_by, state }| Revision {
        state: state.into(),
        written_at,
        written_by,
    });
    Ok(revision.filter(|revision| revision.state.serial == serial))
}

pub(super) fn write(folder: &Path, state: &State, author: &Holder) -> Result<()> {
    let snapshots = folder.join(FOLDER);
    create_private_folder(&snapshots).map_err(Error::io("create", &snapshots))?;
    let snapshot = Snapshot { written_at: now(), written_by: author.clone(), state: state.into() };
    write_private(&path(folder, state.serial), &seal(&snapshot)?)
}

/// Removes all but the newest [`KEPT`]. A failure does no harm, and is tried again next time.
pub(super) fn prune(folder: &Path) {
    for &serial in serials(folder).unwrap_or_default().iter().rev().skip(KEPT) {
        let _ = fs::remove_file(path(folder, serial));
    }
}
