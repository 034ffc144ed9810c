//! From a stack's folder to a checked config.

pub(super) mod unread;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use super::disk::{Disk, Seen};
use super::git::Git;
use super::{Result, Stack, VALUES_EXTENSION, pins};
use crate::config::{self, Module, Variables, WithBuiltIns, is_source_file};
use crate::lang::ast::Expr;
use crate::lang::{Diagnostic, Diagnostics, Files, Severity, Value};
use crate::plan::{Config, tidy};
use crate::providers::catalog;
use crate::state::{Pin, State};

#[derive(Clone)]
pub enum VariableSource {
    /// `NAME=VALUE`.
    Assignment(String),
    File {
        name: String,
        bytes: Arc<[u8]>,
    },
}

/// What a config is made from, apart from the pins of its modules.
#[derive(Clone)]
pub(super) struct Sources {
    pub disk: Disk,
    /// The environment variables that give values.
    pub environment: BTreeMap<String, String>,
    pub variables: Vec<VariableSource>,
    pub from_saved_plan: bool,
}

pub(super) struct Loaded {
    pub config: Config,
    pub sources: Sources,
    pub module_pins: BTreeMap<String, Pin>,
    /// Those of the declarations and of the values, which leave the rest fit to be checked.
    faults: Diagnostics,
}

/// The files of a config that is only validated. One outside its folder, such as a key in the home folder,
/// may be missing here and be there when it is planned.
struct AnyMachine(Rc<dyn Files>);

impl Files for AnyMachine {
    fn read(&self, path: &str) -> std::result::Result<Option<Arc<[u8]>>, String> {
        self.0.read(path)
    }

    fn list(&self, folder: &str, depth: usize) -> std::result::Result<Vec<String>, String> {
        self.0.list(folder, depth)
    }

    fn home(&self) -> std::result::Result<String, String> {
        self.0.home()
    }

    fn withholds(&self, path: &str) -> bool {
        self.0.withholds(path) || (path.starts_with(['~', '/']) && self.0.read(path) == Ok(None))
    }
}

impl Stack {
    pub(super) fn sources(&self) -> Sources {
        let seen = Seen { home: self.settings.environment.get("HOME").cloned(), ..Seen::default() };
        Sources {
            disk: Disk { folder: self.settings.folder.clone(), seen: Rc::new(RefCell::new(seen)) },
            environment: self.settings.environment.clone(),
            variables: self.settings.variables.clone(),
            from_saved_plan: false,
        }
    }

    pub(super) fn load(&self, mut sources: Sources, pins: &BTreeMap<String, Pin>) -> Result<Loaded> {
        let files = Rc::new(WithBuiltIns(sources.disk.clone()));
        let git = Git { stack: self, held: pins, offline: sources.from_saved_plan, used: RefCell::default() };
        let (root, mut faults) = config::load(&*files, &git, catalog())?;
        // What a saved plan holds was accepted when it was made.
        let spare = if sources.from_saved_plan { Severity::Warning } else { Severity::Error };
        let Sources { disk, environment, variables, .. } = &sources;
        let variables = self.variables(&root, disk, environment, variables, spare, &mut faults);
        faults.append(variables.misspelt_in(&root, &sources.environment));
        sources.environment.retain(|name, _| Variables::is_set_by(&root, name));
        let config = Config { catalog: catalog(), root, stack: self.name().to_owned(), variables, files };
        Ok(Loaded { config, sources, module_pins: git.used.take(), faults })
    }

    pub(super) fn variables(
        &self,
        root: &Module,
        files: &dyn Files,
        environment: &BTreeMap<String, String>,
        given: &[VariableSource],
        spare: Severity,
        faults: &mut Diagnostics,
    ) -> Variables {
        let mut variables = Variables::default();
        faults.append(variables.read_environment(root, environment));
        let own_file = format!("{}{VALUES_EXTENSION}", self.name());
        match files.read(&own_file) {
            Ok(None) => {}
            Ok(Some(bytes)) => faults.append(variables.read_file(root, &own_file, &bytes, spare)),
            Err(why) => faults.push(Diagnostic::io("read", &own_file, why)),
        }
        for source in given {
            match source {
                VariableSource::Assignment(text) => _ = faults.keep(variables.read_assignment(root, text)),
                VariableSource::File { name, bytes } => {
                    faults.append(variables.read_file(root, name, bytes, spare))
                }
            }
        }
        variables
    }

    /// Keeps warnings, and fails with all of `faults` if one is an error.
    pub(super) fn pass(&self, faults: Diagnostics) -> Result<()> {
        if faults.has_errors() {
            return Err(tidy(faults));
        }
        self.warn(tidy(faults));
        Ok(())
    }

    /// Refuses a config whose declarations cannot all be read.
    pub(super) fn check_declarations(&self, loaded: &Loaded) -> Result<()> {
        self.pass(loaded.faults.clone())
    }

    /// Refuses a config that cannot be planned, with as many of its faults as show without a cloud.
    pub(super) fn check(&self, loaded: &Loaded) -> Result<()> {
        let mut faults = loaded.faults.clone();
        // A variable whose value could not be read is not missing.
        if faults.errors().all(|fault| fault.span().is_some()) {
            faults.append(loaded.config.missing_variables());
        }
        faults.append(unread::sources(&loaded.config));
        faults.append(unread::values(&loaded.config, &loaded.sources.variables));
        faults.append(loaded.config.check());
        if faults.has_errors() {
            faults.append(loaded.config.validate());
        }
        self.pass(faults)
    }

    pub(super) fn load_for(&self, state: &State) -> Result<Loaded> {
        self.load(self.sources(), &pins::in_force(&self.read_lock()?, state))
    }

    /// Finds what is wrong with the config, with no state, credentials or values needed.
    pub fn validate(&self) -> Result<()> {
        let Loaded { mut config, mut faults, .. } = self.load_for(&State::default())?;
        config.files = Rc::new(AnyMachine(config.files));
        faults.append(unread::sources(&config));
        faults.append(config.check());
        faults.append(config.validate());
        self.pass(faults)
    }

    /// Evaluates `expr` in the root module, if there is one. Resources have their values in state.
    pub fn evaluate(&self, expr: &Expr) -> Result<Value> {
        let disk = self.sources().disk;
        let has_config = disk.list(".", 0).unwrap_or_default().iter().any(|name| is_source_file(name, ".kp"));
        let (root, stack, variables) = (Module::empty_root(), self.name().to_owned(), Variables::default());
        let bare = Config { catalog: catalog(), root, stack, variables, files: Rc::new(disk) };
        match bare.evaluate(expr, &State::default()) {
            Err(_) if has_config => {}
            // What refers to nothing does not need the config to be sound.
            result => return result,
        }
        if let Some(value) = self.evaluate_unshared(expr) {
            return Ok(value);
        }
        let state = self.read_state()?;
        let loaded = self.load_for(&state)?;
        self.check_declarations(&loaded)?;
        loaded.config.evaluate(expr, &state).map_err(tidy)
    }
}
