//! Writes saved plans, exports, snapshots and kubeconfigs, and never over a file of another kind.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use serde_json::Value as Json;

use super::{LOCK_FILE, Result, Stack, VALUES_EXTENSION, read_limited};
use crate::lang::Diagnostic;
use crate::providers::kubernetes::kubeconfig;
use crate::state::{create_private_folder, folder_of, write_atomically};

const OWNER_ONLY: u32 = 0o600;
/// What the first page of a bbolt database, such as etcd's, has after its header.
const BOLT_MAGIC: [u8; 4] = 0xED0C_DAED_u32.to_le_bytes();
const BOLT_HEADER: usize = 16;

#[derive(Clone, Copy)]
pub enum FileKind {
    SavedPlan,
    Export,
    Snapshot,
}

fn is_of_another_kind(path: &Path, noun: &str) -> Diagnostic {
    Diagnostic::io("write", path, format!("it is there already, and is not {noun}"))
        .hint("Choose another name, or delete it.")
}

/// `None` where a write loses nothing: no file, an empty one, a device or a pipe.
fn existing_file(path: &Path) -> io::Result<Option<File>> {
    match fs::metadata(path) {
        Ok(found) if found.is_file() && found.len() > 0 => File::open(path).map(Some),
        Err(cause) if cause.kind() != ErrorKind::NotFound => Err(cause),
        _ => Ok(None),
    }
}

fn refuse_config_name(path: &Path) -> Result<()> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    match [".kp", VALUES_EXTENSION, LOCK_FILE].iter().any(|ending| name.ends_with(ending)) {
        true => Err(Diagnostic::io("write", path, "that is the name of a file of the config").into()),
        false => Ok(()),
    }
}

/// Writes a file that only its owner may read.
pub(super) fn write_secrets(path: &Path, bytes: &[u8]) -> Result<()> {
    Ok(write_atomically(path, bytes, OWNER_ONLY).map_err(|cause| Diagnostic::io("write", path, cause))?)
}

impl Stack {
    /// Refuses a path that has anything but an earlier file of this kind.
    pub fn check_may_overwrite(&self, path: &Path, kind: FileKind) -> Result<()> {
        refuse_config_name(path)?;
        let existing = existing_file(path).map_err(|cause| Diagnostic::io("write", path, cause))?;
        let Some(mut file) = existing else { return Ok(()) };
        let mut has_key = |key: &str| {
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes).ok()?;
            let document: Json = serde_json::from_slice(&self.decrypted(bytes, "it").ok()?).ok()?;
            document.get("format_version").and(document.get(key)).map(drop)
        };
        let (noun, is_same_kind) = match kind {
            FileKind::SavedPlan => ("a saved plan that can be read here", has_key("operations").is_some()),
            FileKind::Export => ("an export of state that can be read here", has_key("objects").is_some()),
            FileKind::Snapshot => {
                let mut start = [0; BOLT_HEADER + BOLT_MAGIC.len()];
                ("a snapshot of etcd", file.read_exact(&mut start).is_ok() && start.ends_with(&BOLT_MAGIC))
            }
        };
        if is_same_kind { Ok(()) } else { Err(is_of_another_kind(path, noun).into()) }
    }

    /// Adds the cluster of the kubeconfig `own` to the one at `path`.
    pub fn merge_kubeconfig(&self, path: &Path, own: &str) -> Result<()> {
        refuse_config_name(path)?;
        if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
            return write_secrets(path, own.as_bytes());
        }
        let failed = |cause| Diagnostic::io("write", path, cause);
        let folder = folder_of(path);
        create_private_folder(folder).map_err(failed)?;
        // kubectl takes the same lock while it changes the file.
        let _lock = tempfile::Builder::new()
            .prefix(path.file_name().unwrap_or_default())
            .rand_bytes(0)
            .suffix(".lock")
            .tempfile_in(folder)
            .map_err(|cause| match cause.kind() {
                ErrorKind::AlreadyExists => Diagnostic::io("write", path, "another program is changing it")
                    .hint(format!("If none is, delete `{}.lock`.", path.display())),
                _ => failed(cause),
            })?;
        let existing =
            existing_file(path).and_then(|file| file.map_or(Ok(Vec::new()), read_limited)).map_err(failed)?;
        let merged = String::from_utf8(existing).ok().and_then(|existing| kubeconfig::merge(&existing, own));
        write_secrets(path, merged.ok_or_else(|| is_of_another_kind(path, "a kubeconfig"))?.as_bytes())
    }
}
