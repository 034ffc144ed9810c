//! `kplan.lock`: each stack's identity and pins, in a form made for git and for review.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::files::{folder_of, read_if_present, take_turn, write_atomically};
use super::wire::Version;
use super::{Error, Pin, Result, Tenancy};
use crate::lang::decode_text;

const FORMAT_VERSION: u64 = 1;
const REVISION: u64 = 0;
const NEW_FILE_MODE: u32 = 0o644;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LockFile {
    pub stacks: BTreeMap<String, StackLock>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StackLock {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tenancies: BTreeMap<String, Tenancy>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub pins: BTreeMap<String, Pin>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format_version: u64,
    revision: u64,
    stacks: BTreeMap<String, StackLock>,
}

impl LockFile {
    /// An empty one when there is no file.
    pub fn read(path: &Path) -> Result<Self> {
        let Some(bytes) = read_if_present(path)? else { return Ok(Self::default()) };
        let text = decode_text(&bytes).map_err(|cause| invalid(path, cause))?;
        let is_marker =
            |line: &str| ["<<<<<<<", "=======", ">>>>>>>"].iter().any(|mark| line.starts_with(mark));
        if let Some(index) = text.lines().position(is_marker) {
            return Err(Error::Conflict { path: path.into(), line: index + 1 });
        }
        let version: Version = serde_json::from_str(&text).map_err(|cause| invalid(path, cause))?;
        version.refuse_newer(FORMAT_VERSION, path.display())?;
        let stored: Stored = serde_json::from_str(&text).map_err(|cause| invalid(path, cause))?;
        Ok(Self { stacks: stored.stacks })
    }

    /// Sets one stack's entry, or drops it if it is empty, and tells whether that changed the file.
    pub fn update(path: &Path, stack: &str, entry: &StackLock) -> Result<bool> {
        let folder = folder_of(path);
        let _turn = take_turn(folder).map_err(Error::io("lock", folder))?;
        let mut stacks = Self::read(path)?.stacks;
        let empty = StackLock::default();
        if stacks.remove(stack).as_ref().unwrap_or(&empty) == entry {
            return Ok(false);
        }
        if *entry != empty {
            stacks.insert(stack.into(), entry.clone());
        }
        let stored = Stored { format_version: FORMAT_VERSION, revision: REVISION, stacks };
        let text = serde_json::to_string_pretty(&stored).map_err(|cause| invalid(path, cause))? + "\n";
        let mode = fs::metadata(path).map_or(NEW_FILE_MODE, |old| old.permissions().mode() & 0o777);
        write_atomically(path, text.as_bytes(), mode).map_err(Error::io("write", path))?;
        Ok(true)
    }
}

fn invalid(path: &Path, cause: impl ToString) -> Error {
    Error::LockFile { path: path.into(), cause: cause.to_string() }
}
