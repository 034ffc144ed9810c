//! Loads a stack's config and variables from its folder, and checks them.

pub(super) mod editing;
pub(super) mod ignored;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use super::disk::{Disk, DiskCache};
use super::git::Git;
use super::pins::{Pins, effective};
use super::{Result, Stack, VALUES_EXTENSION};
use crate::config::{self, Module, Supplied, Variables, WithBuiltIns, is_source_file};
use crate::lang::ast::Expr;
use crate::lang::{Diagnostic, Diagnostics, Files, Severity, Type, Value};
use crate::plan::{Config, tidy};
use crate::providers::catalog;
use crate::state::State;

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
    pub module_pins: Pins,
    /// What is wrong with the declarations and values. The rest of the config can be checked despite it.
    diagnostics: Diagnostics,
}

impl Stack {
    pub(super) fn sources(&self) -> Sources {
        let seen = DiskCache { home: self.settings.environment.get("HOME").cloned(), ..DiskCache::default() };
        Sources {
            disk: Disk::new(self.settings.folder.clone(), seen),
            environment: self.settings.environment.clone(),
            variables: self.settings.variables.clone(),
            from_saved_plan: false,
        }
    }

    pub(super) fn load(&self, mut sources: Sources, pins: &Pins) -> Result<Loaded> {
        let files = Rc::new(WithBuiltIns(sources.disk.clone()));
        let git =
            Git { stack: self, pinned: pins, offline: sources.from_saved_plan, used: RefCell::default() };
        let (root, mut diagnostics) = config::load(&*files, &git, catalog())?;
        // A saved plan's values were accepted when it was made, perhaps by an older kplan.
        let if_undeclared = if sources.from_saved_plan { Severity::Warning } else { Severity::Error };
        let Sources { disk, environment, variables, .. } = &sources;
        let variables = self.variables(&root, disk, environment, variables, if_undeclared, &mut diagnostics);
        diagnostics.append(variables.misspelt_in(&root, &sources.environment));
        sources.environment.retain(|name, _| Variables::is_set_by(&root, name));
        let config = Config { catalog: catalog(), root, stack: self.name().to_owned(), variables, files };
        Ok(Loaded { config, sources, module_pins: git.used.take(), diagnostics })
    }

    pub(super) fn variables(
        &self,
        root: &Module,
        files: &dyn Files,
        environment: &BTreeMap<String, String>,
        given: &[VariableSource],
        if_undeclared: Severity,
        diagnostics: &mut Diagnostics,
    ) -> Variables {
        let mut variables = Variables::default();
        diagnostics.append(variables.read_environment(root, environment));
        let own_file = format!("{}{VALUES_EXTENSION}", self.name());
        let own = files.read(&own_file).map_err(|why| Diagnostic::io("read", &own_file, why).into());
        let own = diagnostics.keep(own).flatten().map(|bytes| VariableSource::File { name: own_file, bytes });
        for source in own.iter().chain(given) {
            match source {
                VariableSource::Assignment(text) => {
                    _ = diagnostics.keep(variables.read_assignment(root, text))
                }
                VariableSource::File { name, bytes } => {
                    diagnostics.append(variables.read_file(root, name, bytes, if_undeclared))
                }
            }
        }
        variables
    }

    /// Fails with all of `diagnostics` if one is an error, and otherwise keeps them as warnings.
    fn fail_or_warn(&self, diagnostics: Diagnostics) -> Result<()> {
        if diagnostics.has_errors() {
            return Err(tidy(diagnostics));
        }
        self.warn(tidy(diagnostics));
        Ok(())
    }

    /// Refuses a config whose declarations cannot all be read.
    pub(super) fn check_declarations(&self, loaded: &Loaded) -> Result<()> {
        self.fail_or_warn(loaded.diagnostics.clone())
    }

    /// Refuses a config that cannot be planned, with all the errors that show without a cloud.
    pub(super) fn check(&self, loaded: &Loaded) -> Result<()> {
        let mut diagnostics = loaded.diagnostics.clone();
        // A variable whose value could not be read is not missing.
        if diagnostics.errors().all(|diagnostic| diagnostic.span().is_some()) {
            diagnostics.append(loaded.config.missing_variables());
        }
        diagnostics.append(ignored::sources(&loaded.config));
        diagnostics.append(ignored::values(&loaded.config, &loaded.sources.variables));
        diagnostics.append(loaded.config.check());
        if diagnostics.has_errors() {
            diagnostics.append(loaded.config.validate());
        }
        self.fail_or_warn(loaded.config.tidy(diagnostics))
    }

    pub(super) fn load_for(&self, state: &State) -> Result<Loaded> {
        self.load(self.sources(), &effective(&self.read_lock()?, state))
    }

    /// The config, for a command that works on what is in `state`.
    pub(super) fn config_for(&self, state: &State) -> Result<Config> {
        let loaded = self.load_for(state)?;
        self.check_declarations(&loaded).map(|()| loaded.config)
    }

    /// Finds what is wrong with the config, with no state, credentials or values needed.
    pub fn validate(&self) -> Result<()> {
        self.validate_with(|_| {})
    }

    /// Like [`Stack::validate`], for the errors that no values of the root's variables would end.
    pub fn validate_for_any_values(&self) -> Result<()> {
        self.validate_with(|config| {
            let unknown = || Supplied::new(Value::unknown(Type::Any), "any value");
            config.variables.0 = config.root.variables.keys().map(|name| (name.clone(), unknown())).collect();
        })
    }

    fn validate_with(&self, amend: impl FnOnce(&mut Config)) -> Result<()> {
        let mut sources = self.sources();
        sources.disk.is_portable = true;
        let Loaded { mut config, mut diagnostics, .. } = self.load(sources, &self.read_lock()?.pins)?;
        amend(&mut config);
        diagnostics.append(ignored::sources(&config));
        diagnostics.append(config.check());
        diagnostics.append(config.validate());
        self.fail_or_warn(config.tidy(diagnostics))
    }

    /// The module that a call with this `source` would get.
    pub fn module(&self, source: &str) -> Result<Arc<Module>> {
        let pins = self.read_lock()?.pins;
        let git = Git { stack: self, pinned: &pins, offline: false, used: RefCell::default() };
        config::load_source(source, &WithBuiltIns(self.sources().disk), &git, catalog())
    }

    /// Evaluates `expr` in the root module, if there is one. Resources have their values in state.
    pub fn evaluate(&self, expr: &Expr) -> Result<Value> {
        let disk = self.sources().disk;
        let has_config = disk.list(".", 0).unwrap_or_default().iter().any(|name| is_source_file(name, ".kp"));
        let (root, stack, variables) = (Module::empty_root(), self.name().to_owned(), Variables::default());
        let bare = Config { catalog: catalog(), root, stack, variables, files: Rc::new(disk) };
        match bare.evaluate(expr, &State::default()) {
            Err(_) if has_config => {}
            // An expression that refers to nothing works even if the config is broken.
            result => return result,
        }
        if let Some(value) = self.evaluate_unshared(expr) {
            return Ok(value);
        }
        let state = self.read_state()?;
        self.config_for(&state)?.evaluate(expr, &state).map_err(tidy)
    }
}
