//! Reads the git repository around a folder. Nothing here writes to it, fetches, or runs a hook or filter.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::lang::Code;
use crate::stack::{Result, read_limited};

const LINK_MODE: &str = "120000";
const SUBMODULE_MODE: &str = "160000";

pub(super) struct Repository {
    /// Absolute, and through no link.
    pub top: PathBuf,
    /// From the top to the working directory. It is empty, or ends in a slash.
    pub prefix: String,
    environment: BTreeMap<String, String>,
}

/// Files and links, by their paths from the top.
pub(super) type Entries = BTreeMap<String, Entry>;

#[derive(Clone)]
pub(super) struct Entry {
    pub is_link: bool,
    /// The folder of the blob's repository or submodule, and its id. `None` for a file on the disk.
    blob: Option<(String, String)>,
}

impl Repository {
    pub fn around(folder: &Path, environment: &BTreeMap<String, String>) -> Result<Self> {
        let mut environment = environment.clone();
        // A git hook that runs kplan has the `GIT_` paths set relative to its own folder.
        environment.retain(|name, _| {
            !["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"].contains(&&**name)
                && !name.ends_with("_PATHSPECS")
        });
        let here = Self { top: folder.to_owned(), prefix: String::new(), environment };
        let failed = |why: String| Code::Git.error("cannot find the git repository").detail(why);
        let answer = here.git("", &["rev-parse", "--show-toplevel", "--show-prefix"]).map_err(failed)?;
        let (top, prefix) =
            answer.strip_suffix('\n').and_then(|lines| lines.split_once('\n')).unwrap_or_default();
        let top = fs::canonicalize(top).map_err(|cause| failed(cause.to_string()))?;
        Ok(Self { top, prefix: prefix.to_owned(), ..here })
    }

    /// The commit that `revision` names or, with `merge_base`, the last that it shares with `HEAD`.
    pub fn commit(&self, revision: &str, merge_base: bool) -> Result<String> {
        let fetch = "CI often clones only one commit. Fetch the history first, as `fetch-depth: 0` or `GIT_DEPTH: 0` does.";
        let named = format!("{revision}^{{commit}}");
        let commit = self.git("", &["rev-parse", "--quiet", "--verify", "--end-of-options", &named]);
        let commit = commit.ok().filter(|id| id.trim().bytes().all(|byte| byte.is_ascii_hexdigit()));
        let commit =
            commit.ok_or_else(|| Code::Git.error(format!("git has no commit `{revision}`")).hint(fetch))?;
        if !merge_base {
            return Ok(commit.trim().to_owned());
        }
        let base = self.git("", &["merge-base", commit.trim(), "HEAD"]);
        let unrelated =
            |_| Code::Git.error(format!("`{revision}` and `HEAD` have no commit in common")).hint(fetch);
        Ok(base.map_err(unrelated)?.trim().to_owned())
    }

    pub fn entries_at(&self, commit: &str) -> Result<Entries> {
        listing(|entries| self.add_commit("", commit, entries))
    }

    /// The files of the working tree that are tracked, or are not ignored.
    pub fn working_entries(&self) -> Result<Entries> {
        listing(|entries| self.add_working("", entries))
    }

    fn add_commit(&self, within: &str, commit: &str, entries: &mut Entries) -> Result<(), String> {
        for line in self.git(within, &["ls-tree", "-r", "-z", commit])?.split_terminator('\0') {
            let Some((facts, name)) = line.split_once('\t') else { continue };
            let [mode, _, id] = facts.split(' ').collect::<Vec<_>>()[..] else { continue };
            let path = format!("{within}{name}");
            if mode != SUBMODULE_MODE {
                let blob = Some((within.to_owned(), id.to_owned()));
                entries.insert(path, Entry { is_link: mode == LINK_MODE, blob });
            } else if self.is_submodule(&path) {
                // A submodule that lacks the commit counts as empty, which matters only if it is used.
                _ = self.add_commit(&format!("{path}/"), id, entries);
            }
        }
        Ok(())
    }

    fn add_working(&self, within: &str, entries: &mut Entries) -> Result<(), String> {
        let names = self.git(within, &["ls-files", "-z", "--cached", "--others", "--exclude-standard"])?;
        for name in names.split_terminator('\0') {
            let path = format!("{within}{}", name.trim_end_matches('/'));
            match self.on_disk(&path) {
                Some(entry) => drop(entries.insert(path, entry)),
                None if self.is_submodule(&path) => _ = self.add_working(&format!("{path}/"), entries),
                None => {}
            }
        }
        Ok(())
    }

    /// All that is under a folder on the disk, even if git ignores it. `None` if there is no such folder.
    pub fn entries_under(&self, folder: &str) -> Option<Entries> {
        let (mut entries, mut pending) = (Entries::new(), vec![folder.to_owned()]);
        self.is_plain(folder).then_some(())?;
        while let Some(folder) = pending.pop() {
            for found in fs::read_dir(self.top.join(&folder)).ok()?.flatten() {
                let path = format!("{folder}/{}", found.file_name().to_string_lossy());
                match self.on_disk(&path) {
                    Some(entry) => drop(entries.insert(path, entry)),
                    None => pending.push(path),
                }
            }
        }
        Some(entries)
    }

    fn on_disk(&self, path: &str) -> Option<Entry> {
        let found = fs::symlink_metadata(self.top.join(path)).ok()?;
        (found.is_file() || found.is_symlink()).then(|| Entry { is_link: found.is_symlink(), blob: None })
    }

    /// Whether the path exists, and has no symbolic link in it.
    fn is_plain(&self, path: &str) -> bool {
        let location = self.top.join(path);
        fs::canonicalize(&location).is_ok_and(|real| real == location)
    }

    fn is_submodule(&self, path: &str) -> bool {
        self.is_plain(&format!("{path}/.git"))
    }

    pub fn ignores(&self, path: &str) -> bool {
        self.git("", &["check-ignore", "--quiet", "--no-index", "--", &format!("./{path}")]).is_ok()
    }

    /// The bytes of a file, or the target of a link.
    pub fn content(&self, path: &str, entry: &Entry) -> Result<Vec<u8>, String> {
        let location = self.top.join(path);
        let bytes = match &entry.blob {
            Some((within, id)) => {
                return self.run(within, &["cat-file", "blob", id], |out| read_limited(out));
            }
            None if entry.is_link => {
                fs::read_link(location).map(|target| target.into_os_string().into_encoded_bytes())
            }
            None if self.is_plain(path) => fs::File::open(location).and_then(read_limited),
            None => Err(io::Error::other("it is behind a link that git does not know")),
        };
        bytes.map_err(|cause| cause.to_string())
    }

    fn git(&self, within: &str, arguments: &[&str]) -> Result<String, String> {
        let all = |out: &mut dyn Read| {
            let mut bytes = Vec::new();
            out.read_to_end(&mut bytes).map(|_| bytes)
        };
        Ok(String::from_utf8_lossy(&self.run(within, arguments, all)?).into_owned())
    }

    fn run(
        &self,
        within: &str,
        arguments: &[&str],
        read: impl FnOnce(&mut dyn Read) -> io::Result<Vec<u8>>,
    ) -> Result<Vec<u8>, String> {
        let mut command = Command::new("git");
        command.current_dir(self.top.join(within)).env_clear().envs(&self.environment);
        // A partial clone would fetch what it lacks, and a file monitor is a program.
        command.env("GIT_NO_LAZY_FETCH", "1").env("GIT_ALLOW_PROTOCOL", "").env("GIT_OPTIONAL_LOCKS", "0");
        command.args(["-c", "core.fsmonitor=false"]);
        // A branch can commit a bare repository, whose config would name any folder as its work tree.
        command.args(["-c", "safe.bareRepository=explicit"]).args(arguments);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(|cause| format!("`git` could not be run: {cause}"))?;
        let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
        let (bytes, stderr_text) = std::thread::scope(|scope| {
            let stderr_text = scope.spawn(|| stderr.and_then(|stderr| read_limited(stderr).ok()));
            (stdout.map_or(Ok(Vec::new()), |mut stdout| read(&mut stdout)), stderr_text.join())
        });
        let succeeded = child.wait().is_ok_and(|status| status.success());
        let bytes = bytes.map_err(|cause| cause.to_string())?;
        let stderr_text = stderr_text.ok().flatten().unwrap_or_default();
        if succeeded { Ok(bytes) } else { Err(String::from_utf8_lossy(&stderr_text).trim().to_owned()) }
    }
}

fn listing(add: impl FnOnce(&mut Entries) -> Result<(), String>) -> Result<Entries> {
    let mut entries = Entries::new();
    add(&mut entries)
        .map_err(|why| Code::Git.error("cannot list the files of the repository").detail(why))?;
    Ok(entries)
}
