//! Reads and writes `kplan.lock`, which is committed to git and holds each stack's id and pins.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::files::{folder_of, lock_folder, read_if_present, write_atomically};
use super::wire::Version;
use super::{Backend, Error, Pin, Result, Tenancy};
use crate::lang::decode_text;

const FORMAT_VERSION: u64 = 1;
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<RecordedBackend>,
}

/// Where a `state` block has put the state, so that any checkout finds it after the block is edited.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecordedBackend {
    #[serde(flatten)]
    pub backend: Backend,
    /// State has been seen there, so finding none is an error.
    pub written: bool,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format_version: u64,
    revision: u64,
    stacks: BTreeMap<String, StackLock>,
}

impl LockFile {
    /// Gives an empty one if the file does not exist.
    pub fn read(path: &Path) -> Result<Self> {
        if path.is_symlink() && !path.exists() {
            return Err(invalid(path, "it is a link to a file that is not there"));
        }
        read_if_present(path)?.map_or(Ok(Self::default()), |bytes| Self::parse(path, &bytes))
    }

    /// `path` is for messages.
    pub fn parse(path: &Path, bytes: &[u8]) -> Result<Self> {
        let text = decode_text(bytes).map_err(|cause| invalid(path, cause))?;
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
        let _folder_lock = lock_folder(folder).map_err(Error::io("lock", folder))?;
        let mut stacks = Self::read(path)?.stacks;
        let empty = StackLock::default();
        if stacks.remove(stack).as_ref().unwrap_or(&empty) == entry {
            return Ok(false);
        }
        if *entry != empty {
            stacks.insert(stack.into(), entry.clone());
        }
        // Revision 1 adds `state`. A file without it stays as it was.
        let revision = stacks.values().any(|entry| entry.state.is_some()).into();
        let stored = Stored { format_version: FORMAT_VERSION, revision, stacks };
        let text = serde_json::to_string_pretty(&stored).map_err(|cause| invalid(path, cause))? + "\n";
        let mode = fs::metadata(path).map_or(NEW_FILE_MODE, |old| old.permissions().mode() & 0o777);
        write_atomically(path, text.as_bytes(), mode).map_err(Error::io("write", path))?;
        Ok(true)
    }
}

fn invalid(path: &Path, cause: impl ToString) -> Error {
    Error::LockFile { path: path.into(), cause: cause.to_string() }
}

#[cfg(test)]
mod tests {
    use super::super::samples::{expected, sample};
    use super::*;

    fn entry() -> StackLock {
        let state = expected(0);
        StackLock { id: state.stack_id, tenancies: state.tenancies, pins: state.pins, state: None }
    }

    fn read(bytes: impl AsRef<[u8]>) -> Result<LockFile> {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, bytes).unwrap();
        LockFile::read(file.path())
    }

    #[test]
    fn it_is_written_as_the_sample_and_only_when_it_changes() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("kplan.lock");
        assert!(!LockFile::update(&path, "default", &StackLock::default()).unwrap());
        assert!(!path.exists());
        assert!(LockFile::update(&path, "default", &entry()).unwrap());
        assert_eq!(fs::read_to_string(&path).unwrap(), fs::read_to_string(sample("kplan.lock")).unwrap());
        assert!(!LockFile::update(&path, "default", &entry()).unwrap());
        assert!(LockFile::update(&path, "default", &StackLock::default()).unwrap());
        assert_eq!(LockFile::read(&path).unwrap(), LockFile::default());
    }

    #[test]
    fn it_is_read_however_it_was_saved() {
        let text = fs::read_to_string(sample("kplan.lock")).unwrap();
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes(), windows.as_bytes(), &utf16] {
            assert_eq!(read(bytes).unwrap().stacks, [("default".into(), entry())].into());
        }
    }

    #[test]
    fn what_cannot_be_read_is_named() {
        for (text, cause) in [
            ("{\n<<<<<<< HEAD\n=======\n>>>>>>> topic\n}", "merge conflict at line 2"),
            (r#"{"format_version": 2, "stacks": 7}"#, "has format version 2"),
            (r#"{"format_version": 1, "revision": 0}"#, "missing field `stacks`"),
            ("", "is not a valid lock file"),
        ] {
            let error = read(text).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn stacks_that_run_at_once_keep_each_other_s_entries() {
        let folder = tempfile::tempdir().unwrap();
        let path = &folder.path().join("kplan.lock");
        std::thread::scope(|scope| {
            for stack in 0..8 {
                scope.spawn(move || LockFile::update(path, &stack.to_string(), &entry()).unwrap());
            }
        });
        assert_eq!(LockFile::read(path).unwrap().stacks.len(), 8);
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }
}
