//! Fetches git modules. A reference is pinned to a commit, and each commit is checked out into a folder.

use std::cell::RefCell;
use std::fs;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::pins::Pins;
use super::{DATA_FOLDER, Result, Stack};
use crate::config::{Checkouts, GitSource};
use crate::lang::{Code, Diagnostic};
use crate::providers::ReadJson;
use crate::state::{Attributes, Pin};

pub(super) const KIND: &str = "git";
/// Hands git the credentials of a URL, which must not stand in a command line.
const CREDENTIAL_HELPER: &str = r#"credential.helper=!f() { printf 'username=%s\npassword=%s\n' "$KPLAN_GIT_USER" "$KPLAN_GIT_PASSWORD"; }; f"#;

pub(super) struct Git<'a> {
    pub stack: &'a Stack,
    /// A source that has no pin here is resolved afresh.
    pub pinned: &'a Pins,
    /// The files come from a saved plan, so nothing is fetched.
    pub offline: bool,
    pub used: RefCell<Pins>,
}

impl Checkouts for Git<'_> {
    fn folder(&self, source: &GitSource) -> Result<String> {
        let name = source.pin_name();
        let pin = self.used.borrow().get(&name).or(self.pinned.get(&name)).cloned();
        let commit = match pin.as_ref().map(|pin| commit_of(&name, pin)).transpose()? {
            Some(commit) if self.offline || self.stack.settings.folder.join(folder_of(commit)).is_dir() => {
                commit.to_owned()
            }
            pinned => Fetch::new(self.stack, source)?.check_out(pinned)?,
        };
        let one = |key: &str, value: &str| Attributes::from_iter([(key.to_owned(), value.into())]);
        let pin =
            Pin { kind: KIND.into(), query: one("ref", &source.reference), answer: one("commit", &commit) };
        self.used.borrow_mut().insert(name, pin);
        Ok(folder_of(&commit))
    }
}

pub(super) fn folder_of(commit: &str) -> String {
    format!("{DATA_FOLDER}/modules/{commit}")
}

fn is_commit(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub(super) fn commit_of<'a>(name: &str, pin: &'a Pin) -> Result<&'a str> {
    pin.answer.text("commit").filter(|commit| is_commit(commit)).ok_or_else(|| {
        Code::Git.error(format!("the pin of `{name}` names no commit")).hint("Run `kplan update`.").into()
    })
}

/// A temporary repository, with a work tree beside it.
struct Fetch<'a> {
    stack: &'a Stack,
    source: &'a GitSource,
    folder: TempDir,
}

impl<'a> Fetch<'a> {
    fn new(stack: &'a Stack, source: &'a GitSource) -> Result<Self> {
        stack.prepare_data_folder()?;
        let modules = stack.data_folder().join("modules");
        let create = || {
            fs::create_dir_all(&modules)?;
            let folder = TempDir::with_prefix_in("fetching-", &modules)?;
            fs::create_dir(folder.path().join("tree")).map(|()| folder)
        };
        Ok(Self { stack, source, folder: create().map_err(|cause| cannot_fetch(source, cause))? })
    }

    /// Returns the commit.
    fn check_out(&self, pinned: Option<&str>) -> Result<String> {
        let (url, wanted) = (self.source.public_url(), pinned.unwrap_or(&self.source.reference));
        self.git(&["init", "--quiet", "--bare"])?;
        let revision = match self.git(&["fetch", "--quiet", "--depth=1", "--", &url, wanted]) {
            Ok(_) => "FETCH_HEAD",
            // Not every server gives a commit by its id, and none does by a shortened one.
            Err(_) if wanted.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
                self.git(&["fetch", "--quiet", "--tags", "--", &url, "+refs/heads/*:refs/remotes/origin/*"])?;
                wanted
            }
            Err(error) => return Err(error.into()),
        };
        let commit = self.git(&["rev-parse", "--quiet", "--verify", &format!("{revision}^{{commit}}")]);
        let commit = commit.ok().filter(|text| is_commit(text)).ok_or_else(|| {
            let hint = pinned
                .map(|_| "Its history may have been rewritten. Check it, and run `kplan update`.".to_owned());
            cannot_fetch(self.source, format!("It has no commit {wanted}.")).maybe_hint(hint)
        })?;
        let (tree, target) =
            (self.folder.path().join("tree"), self.stack.settings.folder.join(folder_of(&commit)));
        self.git(&[&format!("--work-tree={}", tree.display()), "read-tree", "--reset", "-u", &commit])?;
        match fs::rename(tree, &target) {
            Err(cause) if !target.is_dir() => Err(cannot_fetch(self.source, cause).into()),
            _ => Ok(commit),
        }
    }

    fn git(&self, arguments: &[&str]) -> Result<String, Diagnostic> {
        let mut command = Command::new("git");
        command.current_dir(&self.stack.settings.folder).stdin(Stdio::null());
        command.env_clear().envs(&self.stack.settings.environment).env("GIT_TERMINAL_PROMPT", "0");
        // A git hook that runs kplan has these set for another repository.
        for name in ["GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"] {
            command.env_remove(name);
        }
        command.env("GIT_DIR", self.folder.path().join("repository"));
        command.args(["-c", "core.autocrlf=false", "-c", "protocol.ext.allow=never", "-c", "gc.auto=0"]);
        if let Some((user, password)) = self.source.credentials() {
            command.args(["-c", "credential.helper=", "-c", CREDENTIAL_HELPER]);
            command.env("KPLAN_GIT_USER", user).env("KPLAN_GIT_PASSWORD", password);
        }
        let output = command.args(arguments).output().map_err(|cause| {
            cannot_fetch(self.source, format!("`git` could not be run: {cause}"))
                .hint("Modules from git need it on the PATH.")
        })?;
        match output.status.success() {
            true => Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned()),
            false => Err(cannot_fetch(self.source, String::from_utf8_lossy(&output.stderr).trim())),
        }
    }
}

fn cannot_fetch(source: &GitSource, why: impl ToString) -> Diagnostic {
    Code::Git.error(format!("cannot fetch the module from `{}`", source.public_url())).detail(why.to_string())
}
