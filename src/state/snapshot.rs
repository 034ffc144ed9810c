//! The whole state as it was after a command, in one file named by its serial.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::files::{create_private_folder, if_present, read_if_present, write_private};
use super::lock::now;
use super::seal::{seal, unseal};
use super::wire::Document;
use super::{Error, Holder, Result, State};

pub(super) const FOLDER: &str = "snapshots";
pub(super) const KEPT: usize = 20;

#[derive(Serialize, Deserialize)]
pub(super) struct Snapshot {
    /// In RFC 3339.
    written_at: String,
    written_by: Holder,
    pub state: Document,
}

pub(super) fn path(folder: &Path, serial: u64) -> PathBuf {
    folder.join(FOLDER).join(file_name(serial))
}

fn file_name(serial: u64) -> String {
    format!("{serial:010}.json")
}

/// Oldest first.
pub(super) fn serials(folder: &Path) -> Result<Vec<u64>> {
    let folder = folder.join(FOLDER);
    let mut serials = Vec::new();
    for entry in if_present(fs::read_dir(&folder)).map_err(Error::io("list", &folder))?.into_iter().flatten()
    {
        let name = entry.map_err(Error::io("list", &folder))?.file_name();
        let serial = name.to_str().and_then(|name| name.strip_suffix(".json")?.parse().ok());
        serials.extend(serial.filter(|&serial| name == *file_name(serial)));
    }
    serials.sort_unstable();
    Ok(serials)
}

/// `None` when it is damaged or gone.
pub(super) fn read(folder: &Path, serial: u64) -> Result<Option<State>> {
    let path = path(folder, serial);
    let Some(bytes) = read_if_present(&path)? else { return Ok(None) };
    let state = unseal(&bytes, &path)?.map(|snapshot: Snapshot| State::from(snapshot.state));
    Ok(state.filter(|state| state.serial == serial))
}

pub(super) fn write(folder: &Path, state: &State, author: &Holder) -> Result<()> {
    let snapshots = folder.join(FOLDER);
    create_private_folder(&snapshots).map_err(Error::io("create", &snapshots))?;
    let snapshot = Snapshot { written_at: now(), written_by: author.clone(), state: state.into() };
    write_private(&path(folder, state.serial), &seal(&snapshot)?)
}

/// One that cannot be removed does no harm, and is tried again next time.
pub(super) fn prune(folder: &Path) {
    for &serial in serials(folder).unwrap_or_default().iter().rev().skip(KEPT) {
        let _ = fs::remove_file(path(folder, serial));
    }
}
