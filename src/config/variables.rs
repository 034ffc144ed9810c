//! Values for the root module's variables. They may be secrets, so no message quotes their source.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Module;
use crate::lang::ast::Expr;
use crate::lang::{
    Code, Diagnostic, Diagnostics, NoScope, Severity, SourceFile, Type, Value, decode, did_you_mean,
    evaluate, near_miss, parse_expression, parse_file,
};

#[derive(Clone)]
pub struct Supplied {
    /// Not yet converted to the variable's type.
    pub value: Value,
    /// As in `prod.kpvars:3` or `--var`.
    pub source: String,
}

/// Later values win.
#[derive(Clone, Default)]
pub struct Variables(pub BTreeMap<Arc<str>, Supplied>);

const ENVIRONMENT_PREFIXES: [&str; 2] = ["TF_VAR_", "KPLAN_VAR_"];
/// Shorter names are all near misses of each other.
const SHORTEST_GUESS: usize = 4;

impl Variables {
    /// Whether the environment variable `name` gives a value.
    pub fn is_set_by(root: &Module, name: &str) -> bool {
        ENVIRONMENT_PREFIXES
            .iter()
            .filter_map(|prefix| name.strip_prefix(prefix))
            .any(|name| root.variables.contains_key(name))
    }

    pub fn read_environment(&mut self, root: &Module, environment: &BTreeMap<String, String>) -> Diagnostics {
        let mut faults = Diagnostics::default();
        for prefix in ENVIRONMENT_PREFIXES {
            for name in root.variables.keys() {
                let source = format!("{prefix}{name}");
                if let Some(text) = environment.get(&source) {
                    faults.keep(self.read_text(root, name, text, &source));
                }
            }
        }
        faults
    }

    /// Reads the `NAME=VALUE` of `--var`.
    pub fn read_assignment(&mut self, root: &Module, assignment: &str) -> Result<(), Diagnostics> {
        let (name, text) = assignment.split_once('=').ok_or_else(|| {
            Code::Usage.error("`--var` takes NAME=VALUE").hint("For a file of values, use `--var-file`.")
        })?;
        self.read_text(root, name.trim(), text, "--var")
    }

    fn read_text(&mut self, root: &Module, name: &str, text: &str, source: &str) -> Result<(), Diagnostics> {
        let variable = root.variables.get(name).ok_or_else(|| undeclared(root, name, source))?;
        let value = match variable.constraint.as_ref().map(|constraint| constraint.ty()) {
            None | Some(Type::String | Type::Number | Type::Bool) => Value::from(text),
            Some(ty) => parse_expression(&SourceFile::new(source, text))
                .and_then(|expr| evaluate(&expr, &NoScope))
                .map_err(|faults| {
                    let why = faults
                        .0
                        .first()
                        .filter(|_| !variable.sensitive)
                        .map(|fault| format!(": {}", fault.headline));
                    Code::InvalidValue
                        .error(format!(
                            "cannot read the value of `{name}` from {source}{}",
                            why.unwrap_or_default()
                        ))
                        .hint(format!(
                            "Its type is {ty}, so the value is an expression such as [\"a\"] or {{a = 1}}. \
                             In a shell, put single quotes around it."
                        ))
                })?,
        };
        self.0.insert(name.into(), Supplied { value, source: source.to_owned() });
        Ok(())
    }

    /// The errors for environment variables that seem meant for a variable which now has no value.
    /// Others may be for another config.
    pub fn misspelt_in(&self, root: &Module, environment: &BTreeMap<String, String>) -> Diagnostics {
        let unset = || {
            root.variables.keys().filter(|name| !self.0.contains_key(*name) && name.len() >= SHORTEST_GUESS)
        };
        let misspelt = environment.keys().filter_map(|source| {
            let name = ENVIRONMENT_PREFIXES.iter().find_map(|prefix| source.strip_prefix(prefix))?;
            near_miss(name, unset()).filter(|_| !root.variables.contains_key(name))?;
            Some(undeclared(root, name, source))
        });
        Diagnostics(misspelt.collect())
    }

    /// Reads JSON if `name` ends in `.json`, and attributes otherwise. A value for no variable has the severity `spare`.
    pub fn read_file(&mut self, root: &Module, name: &str, bytes: &[u8], spare: Severity) -> Diagnostics {
        let mut faults = Diagnostics::default();
        let entries = decode(name, bytes).and_then(|file| match name.to_lowercase().ends_with(".json") {
            true => json_entries(&file),
            false => attribute_entries(root, &file),
        });
        for (variable, supplied) in faults.keep(entries.map_err(without_source)).unwrap_or_default() {
            if root.variables.contains_key(&variable) {
                self.0.insert(variable, supplied);
            } else {
                faults.push(Diagnostic { severity: spare, ..undeclared(root, &variable, &supplied.source) });
            }
        }
        faults
    }
}

type Entries = Vec<(Arc<str>, Supplied)>;

fn json_entries(file: &SourceFile) -> Result<Entries, Diagnostics> {
    let refuse = |why: String| Code::Syntax.error(format!("cannot read `{}` as JSON", file.name)).detail(why);
    let value = Value::from_json_text(&file.text).map_err(refuse)?;
    let entries = value
        .as_entries()
        .ok_or_else(|| refuse("It must hold one object, with a key for each variable.".into()))?;
    let supplied = |value: &Value| Supplied { value: value.clone(), source: file.name.clone() };
    Ok(entries.iter().map(|(name, value)| (name.clone(), supplied(value))).collect())
}

fn attribute_entries(root: &Module, file: &Arc<SourceFile>) -> Result<Entries, Diagnostics> {
    let body = parse_file(file).complete()?;
    let mut faults = Diagnostics::default();
    for block in &body.blocks {
        let hint = match &*block.kind.text {
            "variable" => "Variables are declared in a `.kp` file. Here, write `name = value`.".to_owned(),
            other => format!("Write `{other} = {{ … }}`."),
        };
        faults.push(
            Code::InvalidDeclaration
                .error("a file of values holds attributes only")
                .at(&block.header())
                .hint(hint),
        );
    }
    let value = |name: &str, expr: &Expr| {
        evaluate(expr, &NoScope).map_err(|faults| match root.variables.get(name) {
            // An unquoted secret would be named as an unknown reference.
            Some(variable) if variable.sensitive => Code::InvalidValue
                .error(format!("the value of `{name}` is not a constant"))
                .at(&expr.span)
                .hint("Text needs double quotes.")
                .into(),
            _ => faults,
        })
    };
    let entries = body.attributes.iter().filter_map(|attribute| {
        let value = faults.keep(value(&attribute.name.text, &attribute.value))?;
        Some((attribute.name.text.clone(), Supplied { value, source: attribute.name.span.to_string() }))
    });
    let entries = entries.collect();
    faults.or(entries)
}

/// Puts a file and line in the place of each excerpt.
pub fn without_source(mut faults: Diagnostics) -> Diagnostics {
    for fault in &mut faults.0 {
        let places = fault.labels.drain(..).map(|(span, label)| match label.is_empty() {
            true => format!("at {span}"),
            false => format!("at {span}: {label}"),
        });
        fault.trace.extend(places);
    }
    faults
}

fn undeclared(root: &Module, name: &str, source: &str) -> Diagnostic {
    Code::UnknownName
        .error(format!("{source} sets `{name}`, but there is no such variable"))
        .maybe_hint(did_you_mean(name, root.variables.keys()))
}
