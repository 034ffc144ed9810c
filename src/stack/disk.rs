//! Reads files from the disk. [`Disk`] gives them to evaluation and caches each answer, so that apply sees
//! what plan saw and a saved plan can carry it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use aws_lc_rs::digest::{Context, SHA256};

use crate::lang::{Diagnostic, Files};

const MAX_FILE_BYTES: u64 = 64 << 20;
/// The most files and folders that one listing looks at.
const MAX_LISTED: usize = 200_000;

#[derive(Clone, Default)]
pub(super) struct DiskCache {
    /// `None` where nothing was.
    pub files: BTreeMap<String, Option<Arc<[u8]>>>,
    /// By folder and depth.
    pub listings: BTreeMap<(String, usize), Vec<String>>,
    pub home: Option<String>,
}

#[derive(Clone)]
pub(super) struct Disk {
    pub folder: PathBuf,
    pub seen: Rc<RefCell<DiskCache>>,
    /// For `validate`: a missing file outside the folder, such as a key in the home folder, is unknown and not an
    /// error. It may exist on the machine that plans.
    pub is_portable: bool,
}

/// Reads `source` to its end, and fails if that is more than [`MAX_FILE_BYTES`].
pub fn read_limited(source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20)));
    }
    Ok(bytes)
}

/// Reads a file that the user has named.
pub fn read_file(path: &Path) -> Result<Vec<u8>, Diagnostic> {
    File::open(path).and_then(read_limited).map_err(|cause| Diagnostic::io("read", path, cause))
}

/// The names in a folder. One that cannot be read counts as empty.
pub fn names_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name().to_string_lossy().into_owned())
}

/// The path of the working directory from the top of its git repository. Empty for the top, and outside one.
pub fn folder_in_repository() -> String {
    let folder = std::env::current_dir().unwrap_or_default();
    let top = folder.ancestors().find(|above| above.join(".git").exists()).unwrap_or(&folder);
    folder.strip_prefix(top).unwrap_or(&folder).to_string_lossy().into_owned()
}

/// `None` if opening `path` has failed because nothing is there. A dangling link is an error: it may lead to a
/// disk that is not mounted.
fn unless_absent<T>(path: &Path, opened: io::Result<T>) -> io::Result<Option<T>> {
    match opened {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
        opened => return opened.map(Some),
    }
    let dangling = path.components().as_path().ancestors().take_while(|step| !step.exists());
    match dangling.filter_map(|step| fs::read_link(step).ok()).next() {
        Some(target) => Err(io::Error::other(broken_link(&target.to_string_lossy()))),
        None => Ok(None),
    }
}

/// `None` when nothing is there.
fn open(path: &Path) -> io::Result<Option<File>> {
    match unless_absent(path, fs::metadata(path))? {
        None => Ok(None),
        Some(found) if found.is_dir() => Err(io::Error::other("it is a folder")),
        // Opening a pipe could wait for ever.
        Some(found) if !found.is_file() => Err(io::Error::other("it is not a regular file")),
        Some(_) => File::open(path).map(Some),
    }
}

pub(super) fn broken_link(target: &str) -> String {
    format!("it is behind a link to `{target}`, which does not exist")
}

/// Emacs locks a file with a link that leads nowhere.
pub(super) fn is_editor_lock(path: &str) -> bool {
    path.rsplit('/').next().is_some_and(|name| name.starts_with(".#"))
}

impl Disk {
    pub fn new(folder: PathBuf, seen: DiskCache) -> Self {
        Self { folder, seen: Rc::new(RefCell::new(seen)), is_portable: false }
    }

    /// The digest of a file of any size, which is not cached. `None` when nothing is there.
    pub fn sha256(&self, path: &str) -> Result<Option<String>, String> {
        let hash = |mut file: File| {
            let (mut context, mut chunk) = (Context::new(&SHA256), vec![0; 1 << 20]);
            loop {
                match file.read(&mut chunk)? {
                    0 => return Ok(hex::encode(context.finish())),
                    length => context.update(&chunk[..length]),
                }
            }
        };
        self.read_with(path, hash)
    }

    fn read_with<T>(&self, path: &str, read: impl Fn(File) -> io::Result<T>) -> Result<Option<T>, String> {
        open(&self.locate(path)?)
            .and_then(|file| file.map(read).transpose())
            .map_err(|error| error.to_string())
    }

    fn locate(&self, path: &str) -> Result<PathBuf, String> {
        Ok(match path.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/')) {
            Some(rest) => PathBuf::from(self.home()? + rest),
            None => self.folder.join(path),
        })
    }
}

impl Files for Disk {
    fn read(&self, path: &str) -> Result<Option<Arc<[u8]>>, String> {
        if let Some(known) = self.seen.borrow().files.get(path) {
            return Ok(known.clone());
        }
        let bytes = self.read_with(path, read_limited)?.map(Arc::from);
        self.seen.borrow_mut().files.insert(path.to_owned(), bytes.clone());
        Ok(bytes)
    }

    fn list(&self, folder: &str, depth: usize) -> Result<Vec<String>, String> {
        let key = (folder.to_owned(), depth);
        if let Some(known) = self.seen.borrow().listings.get(&key) {
            return Ok(known.clone());
        }
        let names = files_under(&self.locate(folder)?, depth).map_err(|error| error.to_string())?;
        self.seen.borrow_mut().listings.insert(key, names.clone());
        Ok(names)
    }

    fn home(&self) -> Result<String, String> {
        self.seen.borrow().home.clone().ok_or_else(|| "HOME is not set".to_owned())
    }

    fn withholds(&self, path: &str) -> bool {
        self.is_portable && path.starts_with(['~', '/']) && self.read(path) == Ok(None)
    }
}

fn files_under(root: &Path, depth: usize) -> io::Result<Vec<String>> {
    let (mut names, mut looked_at) = (Vec::new(), 0);
    let mut pending = vec![(String::new(), depth)];
    while let Some((prefix, depth)) = pending.pop() {
        let folder = root.join(&prefix);
        let Some(entries) = unless_absent(&folder, fs::read_dir(&folder))? else { continue };
        for entry in entries {
            let entry = entry?;
            looked_at += 1;
            if looked_at > MAX_LISTED {
                return Err(io::Error::other(format!("it holds more than {MAX_LISTED} files")));
            }
            let name = format!("{prefix}{}", entry.file_name().to_string_lossy());
            // kplan's own files change with every apply, and a link to a folder may lead in a circle.
            if entry.file_type()?.is_dir() && depth > 0 && entry.file_name() != super::DATA_FOLDER {
                pending.push((name + "/", depth - 1));
            } else if fs::metadata(entry.path())
                .map_or_else(|_| !is_editor_lock(&name), |found| found.is_file())
            {
                // A dangling link is listed too, so that reading it gives an error.
                names.push(name);
            }
        }
    }
    names.sort();
    Ok(names)
}
