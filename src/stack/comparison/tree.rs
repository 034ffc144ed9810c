//! The [`Files`] of one version of a repository. Symbolic links are resolved through its own entries, and
//! never by the operating system, so that no path can lead out of it.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use super::repository::{Entries, Repository};
use crate::lang::Files;
use crate::stack::DATA_FOLDER;
use crate::stack::disk::{broken_link, is_editor_lock};

const MAX_LINKS: usize = 40;
const OUTSIDE: &str = "It is outside the repository, and `kplan diff` reads nothing there.";

pub(super) struct Tree {
    repository: Rc<Repository>,
    /// From the top to the root module.
    folder: String,
    entries: RefCell<Entries>,
    contents: RefCell<BTreeMap<String, Arc<[u8]>>>,
    /// The text of each module stub, by the folder that evaluation sees it in.
    stubs: RefCell<BTreeMap<String, Arc<[u8]>>>,
    /// The answers of [`Files::withholds`].
    withheld: RefCell<BTreeMap<String, bool>>,
}

impl Tree {
    pub fn new(repository: &Rc<Repository>, folder: &str, entries: Entries) -> Rc<Self> {
        Rc::new(Self {
            repository: repository.clone(),
            folder: folder.to_owned(),
            entries: RefCell::new(entries),
            contents: RefCell::default(),
            stubs: RefCell::default(),
            withheld: RefCell::default(),
        })
    }

    /// The path from the top that a config's `path` leads to. `None` if that is outside.
    fn locate(&self, path: &str) -> Option<String> {
        let is_absolute = path.starts_with('/') || path == "~" || path.starts_with("~/");
        (!is_absolute).then(|| self.follow(&format!("{}/{path}", self.folder)))?
    }

    fn follow(&self, path: &str) -> Option<String> {
        let steps = |path: &str| path.rsplit('/').map(str::to_owned).collect::<Vec<_>>();
        let (mut pending, mut reached, mut links) = (steps(path), Vec::new(), 0);
        while let Some(step) = pending.pop() {
            match step.as_str() {
                "" | "." => continue,
                ".." => {
                    reached.pop()?;
                    continue;
                }
                // It may hold the token of a CI job.
                name if name.eq_ignore_ascii_case(".git") => return None,
                _ => reached.push(step),
            }
            let here = reached.join("/");
            if self.entries.borrow().get(&here).is_some_and(|entry| entry.is_link) {
                let target = String::from_utf8_lossy(&self.content(&here).ok()??).into_owned();
                links += 1;
                if target.starts_with('/') || links > MAX_LINKS {
                    return None;
                }
                reached.pop();
                pending.extend(steps(&target));
            }
        }
        Some(reached.join("/"))
    }

    fn content(&self, path: &str) -> Result<Option<Arc<[u8]>>, String> {
        let Some(entry) = self.entries.borrow().get(path).cloned() else { return Ok(None) };
        if let Some(bytes) = self.contents.borrow().get(path) {
            return Ok(Some(bytes.clone()));
        }
        let bytes: Arc<[u8]> = self.repository.content(path, &entry)?.into();
        self.contents.borrow_mut().insert(path.to_owned(), bytes.clone());
        Ok(Some(bytes))
    }

    /// The paths of the entries under a folder, from there.
    fn under(&self, folder: &str) -> Vec<String> {
        let start = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        let entries = self.entries.borrow();
        let paths = entries.range(start.clone()..).map_while(|(path, _)| path.strip_prefix(&start));
        paths.map(str::to_owned).collect()
    }

    /// Whether there is neither a file nor a folder at this path from the top.
    fn is_absent(&self, path: &str) -> bool {
        !self.entries.borrow().contains_key(path) && self.under(path).is_empty()
    }

    /// Whether this path from the top is a file or a link here.
    pub fn has(&self, path: &str) -> bool {
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        let path = self.follow(folder).map(|folder| format!("{folder}/{name}"));
        path.is_some_and(|path| self.entries.borrow().contains_key(path.trim_start_matches('/')))
    }

    /// The file at this path from the top.
    pub fn read_from_top(&self, path: &str) -> Result<Option<Arc<[u8]>>, String> {
        match self.content(&self.follow(path).ok_or(OUTSIDE)?)? {
            None => self.require_absent(path).map(|()| None),
            content => Ok(content),
        }
    }

    /// Fails if a link on this path from the top leads nowhere, and not to something that git ignores.
    fn require_absent(&self, path: &str) -> Result<(), String> {
        let steps = path.match_indices('/').map(|(end, _)| &path[..end]).chain([path]);
        let mut targets = steps.filter(|step| self.has(step)).filter_map(|link| self.follow(link));
        match targets.find(|target| self.is_absent(target) && !self.repository.ignores(target)) {
            Some(target) => Err(broken_link(&target)),
            None => Ok(()),
        }
    }

    /// Adds a folder of the disk that git ignores, and returns whether it exists.
    pub fn add_ignored_folder(&self, folder: &str) -> bool {
        let found = self.locate(folder).and_then(|path| self.repository.entries_under(&path));
        found.map(|entries| self.entries.borrow_mut().extend(entries)).is_some()
    }

    /// Adds a module stub, which appears as `main.kp` in every folder whose path starts with `folder`.
    pub fn add_stub(&self, folder: &str, text: &str) {
        self.stubs.borrow_mut().insert(folder.to_owned(), text.as_bytes().into());
    }

    fn stub(&self, path: &str) -> Option<Arc<[u8]>> {
        let stubs = self.stubs.borrow();
        stubs.iter().find(|(folder, _)| path.starts_with(*folder)).map(|(_, bytes)| bytes.clone())
    }

    /// The source files that have been read, with their paths.
    pub fn sources(&self) -> Vec<(String, Arc<[u8]>)> {
        self.contents.borrow().clone().into_iter().filter(|(path, _)| path.ends_with(".kp")).collect()
    }

    pub fn withheld(&self) -> BTreeSet<String> {
        let answers = self.withheld.borrow();
        answers.iter().filter(|(_, withheld)| **withheld).map(|(path, _)| path.clone()).collect()
    }
}

impl Files for Rc<Tree> {
    fn read(&self, path: &str) -> Result<Option<Arc<[u8]>>, String> {
        match self.stub(path) {
            None if self.locate(path).is_none() => Err(OUTSIDE.to_owned()),
            None => self.read_from_top(&format!("{}/{path}", self.folder)),
            stub => Ok(stub),
        }
    }

    fn list(&self, folder: &str, depth: usize) -> Result<Vec<String>, String> {
        if self.stub(folder).is_some() {
            return Ok(vec!["main.kp".to_owned()]);
        }
        self.require_absent(&format!("{}/{folder}", self.folder))?;
        let folder = self.locate(folder).ok_or(OUTSIDE)?;
        let mut names = self.under(&folder);
        names.retain(|name| {
            // A link that leads outside or nowhere is listed too, so that reading it gives an error.
            let is_file = || {
                self.follow(&format!("{folder}/{name}")).is_none_or(|path| {
                    self.entries.borrow().contains_key(&path)
                        || (self.is_absent(&path) && !is_editor_lock(name))
                })
            };
            name.matches('/').count() <= depth
                && !name.split('/').any(|step| step == DATA_FOLDER)
                && is_file()
        });
        Ok(names)
    }

    fn home(&self) -> Result<String, String> {
        Ok("~".to_owned())
    }

    /// What git ignores is in no revision, and is often a secret, so it counts as outside.
    fn withholds(&self, path: &str) -> bool {
        let is_ignored = |path: String| self.is_absent(&path) && self.repository.ignores(&path);
        let known = self.withheld.borrow().get(path).copied();
        let withheld = known.unwrap_or_else(|| self.locate(path).is_none_or(is_ignored));
        self.withheld.borrow_mut().insert(path.to_owned(), withheld);
        withheld
    }
}
