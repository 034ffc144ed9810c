//! Loads and checks a folder as an editor has it: with files that are not saved, and files that do not parse.
//! It reads no state, fetches nothing and writes nothing.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError};

use super::ignored;
use crate::config::{self, Checkouts, GitSource, Module, Variables, WithBuiltIns};
use crate::lang::{
    Code, Diagnostic, Diagnostics, Files, Parsed, Severity, SourceFile, clean_path, parse_file,
};
use crate::plan::Config;
use crate::providers::catalog;
use crate::stack::disk::{Disk, DiskCache};
use crate::stack::{LOCK_FILE, Result, VALUES_EXTENSION, git};
use crate::state::LockFile;

/// The text of each file that the editor has open, by its absolute path.
pub type OpenFiles = BTreeMap<String, Arc<[u8]>>;

/// The last syntax tree of each file, so that an edit costs the parsing of one. Clones share them.
#[derive(Clone, Default)]
pub struct SyntaxTrees(Arc<Mutex<BTreeMap<String, SyntaxTree>>>);

type SyntaxTree = (Arc<SourceFile>, Arc<Parsed>);

impl SyntaxTrees {
    fn of(&self, folder: &str, file: &Arc<SourceFile>) -> Arc<Parsed> {
        let mut trees = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let path = format!("{folder}/{}", file.name);
        if trees.get(&path).is_none_or(|(known, _)| known != file) {
            trees.insert(path.clone(), (file.clone(), parse_file(file).into()));
        }
        trees[&path].1.clone()
    }
}

pub struct EditedFolder {
    /// Absolute.
    pub folder: String,
    pub root: Arc<Module>,
    pub files: Rc<dyn Files>,
    /// The files with syntax errors, of which `root` has what could be read.
    pub broken: Vec<Arc<SourceFile>>,
    /// What is wrong with the declarations.
    pub errors: Diagnostics,
    trees: SyntaxTrees,
}

impl EditedFolder {
    pub fn load(folder: &str, open: OpenFiles, trees: SyntaxTrees, home: Option<String>) -> Result<Self> {
        let disk = Disk {
            is_portable: true,
            ..Disk::new(folder.into(), DiskCache { home, ..DiskCache::default() })
        };
        let files = Rc::new(WithBuiltIns(Overlay { folder: folder.to_owned(), disk, open }));
        let broken = RefCell::new(Vec::new());
        let recover = |file: &Arc<SourceFile>| {
            let parsed = trees.of(folder, file);
            broken.borrow_mut().extend(parsed.errors.has_errors().then(|| file.clone()));
            Ok(parsed.body.clone())
        };
        let (root, errors) = config::load_with(&recover, &*files, &Fetched(folder), catalog())?;
        Ok(Self { folder: folder.to_owned(), root, files, broken: broken.take(), errors, trees })
    }

    pub fn parse(&self, file: &Arc<SourceFile>) -> Arc<Parsed> {
        self.trees.of(&self.folder, file)
    }

    /// The absolute path of a file or a folder, by its name in the config.
    pub fn path_of(&self, name: &str) -> String {
        clean_path(&format!("{}/{name}", self.folder))
    }

    /// What `kplan validate` finds for a stack, but for syntax errors in `.kp` files.
    pub fn validate(&self, stack: &str) -> Diagnostics {
        let (mut found, mut variables) = (self.errors.clone(), Variables::default());
        let values = format!("{stack}{VALUES_EXTENSION}");
        match self.files.read(&values) {
            Ok(None) => {}
            Ok(Some(bytes)) => {
                found.append(variables.read_file(&self.root, &values, &bytes, Severity::Error))
            }
            Err(why) => found.push(Diagnostic::io("read", &values, why)),
        }
        let (root, files) = (self.root.clone(), self.files.clone());
        let config = Config { catalog: catalog(), root, stack: stack.to_owned(), variables, files };
        found.append(ignored::sources(&config));
        found.append(config.check());
        // Real values would carry what is missing from a broken block into sound ones.
        if self.broken.is_empty() {
            found.append(config.validate());
        }
        config.tidy(found)
    }
}

/// The disk, with the editor's text in place of what is saved.
struct Overlay {
    folder: String,
    disk: Disk,
    open: OpenFiles,
}

impl Files for Overlay {
    fn read(&self, path: &str) -> Result<Option<Arc<[u8]>>, String> {
        match self.open.get(&clean_path(&format!("{}/{path}", self.folder))) {
            Some(text) => Ok(Some(text.clone())),
            None => self.disk.read(path),
        }
    }

    fn list(&self, folder: &str, depth: usize) -> Result<Vec<String>, String> {
        let wanted = clean_path(&format!("{}/{folder}", self.folder));
        let open = self.open.keys().filter_map(|path| path.rsplit_once('/'));
        let mut names = self.disk.list(folder, depth)?;
        names.extend(open.filter(|(folder, _)| *folder == wanted).map(|(_, name)| name.to_owned()));
        names.sort();
        names.dedup();
        Ok(names)
    }

    fn home(&self) -> Result<String, String> {
        self.disk.home()
    }

    fn withholds(&self, path: &str) -> bool {
        self.disk.withholds(path)
    }
}

/// The git modules that a plan in this folder has pinned and checked out, for whichever stack.
struct Fetched<'a>(&'a str);

impl Checkouts for Fetched<'_> {
    fn folder(&self, source: &GitSource) -> Result<String> {
        let (root, name) = (std::path::Path::new(self.0), source.pin_name());
        let lock = LockFile::read(&root.join(LOCK_FILE))?;
        let commits =
            lock.stacks.values().filter_map(|stack| git::commit_of(&name, stack.pins.get(&name)?).ok());
        commits.map(git::folder_of).find(|folder| root.join(folder).is_dir()).ok_or_else(|| {
            let warning = Code::Git.warning("this module has not been fetched, so its call is not checked");
            warning.hint("`kplan plan` fetches and pins it.").into()
        })
    }
}
