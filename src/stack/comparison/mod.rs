//! `kplan diff`: compares the working tree with a git revision, with no state, credentials or network.

mod preview;
mod repository;
mod tree;
mod unfetched;

use std::collections::BTreeSet;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use repository::Repository;
use tree::Tree;
use unfetched::{Offline, Unfetched};

use super::load::ignored;
use super::pins::{Pins, effective};
use super::{DEFAULT_STACK, LOCK_FILE, Result, Settings, Stack, VALUES_EXTENSION, VariableSource};
use crate::config::{self, Module, WithBuiltIns, is_source_file};
use crate::lang::{Code, Diagnostic, Diagnostics, Files, Severity, abridged};
use crate::plan::offline::Side;
use crate::plan::{Config, Plan, tidy};
use crate::providers::catalog;
use crate::state::{LockFile, StackLock, State};

const MAX_LISTED: usize = 8;

/// What the working tree is compared with.
pub struct Base<'a> {
    pub revision: &'a str,
    /// Use the revision's last commit in common with `HEAD`.
    pub merge_base: bool,
    /// The root module's folder, relative to that of the settings. It need not exist.
    pub folder: &'a str,
}

pub struct Comparison {
    pub plan: Box<Plan>,
    /// What it is compared with, and all that has not been looked at, in one paragraph.
    pub caveat: String,
    /// The warnings of the config. The plan has its own.
    pub warnings: Diagnostics,
}

/// The stack in one tree.
struct Version {
    tree: Rc<Tree>,
    lock: StackLock,
    /// The folder has a config, and it has this stack.
    exists: bool,
}

/// Reads the repository, and runs no program but git.
pub fn compare(settings: Settings, base: &Base<'_>) -> Result<Comparison> {
    let stack = Stack::unchecked(settings)?;
    let repository = Rc::new(Repository::around(&stack.settings.folder, &stack.settings.environment)?);
    let commit = repository.commit(base.revision, base.merge_base)?;
    let short = &commit[..commit.len().min(12)];
    let name = match base.merge_base {
        true => format!("{short}, where this branch leaves {}", base.revision),
        false if commit.starts_with(base.revision) => short.to_owned(),
        false => format!("{} ({short})", base.revision),
    };
    let in_old_files = |errors: Diagnostics| errors.within(format!("in the files of {name}"));
    let folder = from_top(&repository, base.folder)
        .ok_or_else(|| Code::Usage.error(format!("`{}` is outside the repository", base.folder)))?;
    let version = |entries| stack.version(Tree::new(&repository, &folder, entries));
    let old = version(repository.entries_at(&commit)?).map_err(in_old_files)?;
    let new = version(repository.working_entries()?)?;
    if !old.exists && !new.exists {
        return Err(stack.nothing_to_compare(&name).into());
    }
    // A side that lacks a pin uses the other's, which a real plan would find in state or add.
    let pins = |own: &Version, other: &Version| {
        effective(&own.lock, &State { pins: other.lock.pins.clone(), ..State::default() })
    };
    let (old_pins, new_pins) = (pins(&old, &new), pins(&new, &old));
    let unfetched = Unfetched::default();
    // If one side needs a stub for a module, the other gets one too. So load both until no new stub appears.
    let (old_root, new_root) = loop {
        let known = unfetched.borrow().clone();
        let roots = (old.root(&old_pins, &unfetched), new.root(&new_pins, &unfetched));
        if *unfetched.borrow() == known {
            break (roots.0.map_err(in_old_files)?, roots.1?);
        }
    };
    let pair =
        Pair { stack: &stack, repository: &repository, versions: [(&old, &old_root.0), (&new, &new_root.0)] };
    let (mut before, _) =
        pair.side(&old, old_root.clone(), old_pins, Severity::Warning).map_err(in_old_files)?;
    let (mut after, warnings) = pair.side(&new, new_root.clone(), new_pins, Severity::Error)?;
    if new.exists {
        ignored::sources(&after.config).or(())?;
        ignored::values(&after.config, &stack.settings.variables).or(())?;
    }
    let unset = [before.assume_variables(), after.assume_variables()].concat();
    let plan = after.changes_since(&before.as_applied().map_err(in_old_files)?)?;

    let (old_blocks, new_blocks) = (before.settings(), after.settings());
    let blocks = old_blocks.keys().chain(new_blocks.keys());
    let differing =
        blocks.filter(|name| old.exists && new.exists && old_blocks.get(*name) != new_blocks.get(*name));
    let limits = [
        listed("Variables with no value, and so shown as ‹symbols›", unset.iter().map(|name| &**name)),
        listed(
            "Files that are ignored or outside the repository, and so not read",
            &(&old.tree.withheld() | &new.tree.withheld()),
        ),
        listed(
            "Modules that are not fetched, and so compared by their source and inputs",
            unfetched.borrow().keys(),
        ),
        listed("Blocks whose settings differ", differing),
    ];
    let caveat =
        format!("Compared with {name}. kplan has not looked at the cloud or the state.{}", limits.concat());
    // A secret may have gone into a path.
    let caveat = before.secrets().hide(&after.secrets().hide(&caveat));
    Ok(Comparison { plan, caveat, warnings })
}

/// The path from the top of the repository for one from the working directory.
fn from_top(repository: &Repository, path: &str) -> Option<String> {
    match Path::new(path).is_absolute() {
        true => Some(Path::new(path).strip_prefix(&repository.top).ok()?.to_str()?.to_owned()),
        false => Some(format!("{}{path}", repository.prefix)),
    }
}

/// A sentence with a space before it, or nothing if there are no names.
fn listed(what: &str, names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let names: BTreeSet<_> = names.into_iter().map(|name| name.as_ref().to_owned()).collect();
    match names.len() {
        0 => String::new(),
        _ => format!(" {what}: {}.", abridged(names, MAX_LISTED).join(", ")),
    }
}

impl Version {
    fn root(&self, pins: &Pins, unfetched: &Unfetched) -> Result<(Arc<Module>, Diagnostics)> {
        if !self.exists {
            return Ok((Module::empty_root(), Diagnostics::default()));
        }
        let checkouts = Offline { tree: &self.tree, pins, unfetched };
        config::load(&WithBuiltIns(self.tree.clone()), &checkouts, catalog())
    }
}

struct Pair<'a> {
    stack: &'a Stack,
    repository: &'a Repository,
    versions: [(&'a Version, &'a Arc<Module>); 2],
}

impl Pair<'_> {
    /// One side of the comparison, with its warnings.
    fn side(
        &self,
        version: &Version,
        (root, mut errors): (Arc<Module>, Diagnostics),
        pins: Pins,
        if_undeclared: Severity,
    ) -> Result<(Side, Diagnostics)> {
        let Settings { name, environment, variables, .. } = &self.stack.settings;
        let given = variables.iter().filter_map(|source| errors.keep(self.as_of(version, &root, source))?);
        let given: Vec<_> = given.collect();
        let read =
            || self.stack.variables(&root, &version.tree, environment, &given, if_undeclared, &mut errors);
        let variables = version.exists.then(read).unwrap_or_default();
        let files = Rc::new(WithBuiltIns(version.tree.clone()));
        let config = Config { catalog: catalog(), root, stack: name.clone(), variables, files };
        let errors = tidy(errors);
        errors.clone().or((Side { config, pins }, errors))
    }

    /// `source` as it applies to one side. A `--var` applies to the sides that declare the variable, and a
    /// `--var-file` in the repository is read from each side's own tree.
    fn as_of(
        &self,
        version: &Version,
        root: &Module,
        source: &VariableSource,
    ) -> Result<Option<VariableSource>> {
        match source {
            VariableSource::Assignment(text) => {
                let declares = |root: &Module| {
                    root.variables.contains_key(text.split('=').next().unwrap_or_default().trim())
                };
                let is_others = !declares(root) && self.versions.iter().any(|(_, root)| declares(root));
                Ok((!is_others).then(|| source.clone()))
            }
            VariableSource::File { name, .. } => {
                let is_held = |path: &String| self.versions.iter().any(|(version, _)| version.tree.has(path));
                let Some(path) = from_top(self.repository, name).filter(is_held) else {
                    return Ok(Some(source.clone()));
                };
                let bytes = version.tree.read_from_top(&path).map_err(|why| unreadable(name, why))?;
                Ok(bytes.map(|bytes| VariableSource::File { name: name.clone(), bytes }))
            }
        }
    }
}

fn unreadable(name: &str, why: String) -> Diagnostic {
    Code::Io.error(format!("cannot read `{name}`")).detail(why)
}

impl Stack {
    fn version(&self, tree: Rc<Tree>) -> Result<Version> {
        let read = |name: &str| tree.read(name).map_err(|why| unreadable(name, why));
        let names = tree.list(".", 0).map_err(|why| unreadable(".", why))?;
        let locks =
            read(LOCK_FILE)?.map(|bytes| LockFile::parse(Path::new(LOCK_FILE), &bytes)).transpose()?;
        let lock = locks.and_then(|mut locks| locks.stacks.remove(self.name()));
        let values = format!("{}{VALUES_EXTENSION}", self.name());
        let has_values = tree.withholds(&values) || read(&values)?.is_some();
        let is_named = self.name() == DEFAULT_STACK || lock.is_some() || has_values;
        let exists = is_named && names.iter().any(|name| is_source_file(name, ".kp"));
        Ok(Version { tree, lock: lock.unwrap_or_default(), exists })
    }

    fn nothing_to_compare(&self, revision: &str) -> Diagnostic {
        let name = self.name();
        if name == DEFAULT_STACK {
            return Code::MissingFile
                .error(format!("there is no `.kp` file in this folder, now or in {revision}"))
                .detail("Files that git ignores do not count.")
                .hint("Name another folder with `-C FOLDER`.");
        }
        Code::UnknownName
            .error(format!("there is no stack `{name}` in this folder, now or in {revision}"))
            .detail(format!(
                "It would have `.kp` files, and `{name}{VALUES_EXTENSION}` or an entry in {LOCK_FILE}."
            ))
    }
}
