//! `templatefile` and `templatestring`.

use super::files::{basename, clean_path, read_text};
use super::signature::{Arguments, CallError, CallResult, Flow, Function, Kind, function, invalid};
use crate::lang::describe::{other_keys, quote_short};
use crate::lang::eval::Evaluator;
use crate::lang::eval::budget::{Limit, MAX_TEMPLATE_DEPTH};
use crate::lang::eval::failure::{Failure, FailureKind};
use crate::lang::{
    Audit, Code, Diagnostics, Files, Reference, Resolved, Scope, SourceFile, Value, parse_template,
};

#[rustfmt::skip]
pub const FUNCTIONS: &[Function] = &[
    function("templatefile", &[("path", Kind::String), ("variables", Kind::Mapping)], Kind::Any,
        "The file, read as a template that sees these variables.", templatefile).flow(Flow::Moves),
    function("templatestring", &[("template", Kind::String), ("variables", Kind::Mapping)], Kind::Any,
        "The string, read as a template that sees these variables.",
        |a| render(a, "<template>", a.text(0))).flow(Flow::Moves),
];

/// The scope of a template, which has only the variables that were passed to it.
struct Variables<'a> {
    variables: &'a Value,
    outer: &'a dyn Scope,
}

impl Scope for Variables<'_> {
    fn resolve(&self, reference: &Reference<'_>) -> Result<Resolved, Diagnostics> {
        let secrecy = self.variables.marks.sensitivity();
        if let Some(value) = self.variables.get(reference.root) {
            return Ok(Resolved { value: value.clone().marked(&secrecy), steps_taken: 0 });
        }
        let names: Vec<_> =
            self.variables.as_entries().unwrap_or_default().iter().map(|(name, _)| &**name).collect();
        Err(Code::UnknownName
            .error(format!("the template was given no variable `{}`", reference.root))
            .at(reference.span)
            .detail(
                "A template sees only the map that is passed with it. To keep `${…}` as text, write `$${…}`.",
            )
            .maybe_hint((!secrecy.sensitive).then(|| other_keys(reference.root, &names)))
            .into())
    }

    fn files(&self) -> &dyn Files {
        self.outer.files()
    }

    fn has_terms(&self) -> bool {
        self.outer.has_terms()
    }

    fn audit(&self) -> Option<&Audit> {
        self.outer.audit()
    }
}

fn templatefile(a: &Arguments<'_>) -> CallResult {
    let path = clean_path(a.text(0));
    render(a, if path.starts_with('/') { basename(&path) } else { &path }, &read_text(a)?)
}

fn render(a: &Arguments<'_>, name: &str, source: &str) -> CallResult {
    let outer = a.evaluator;
    if outer.template_depth == MAX_TEMPLATE_DEPTH {
        return Err(Limit::TemplateDepth.into());
    }
    if let Some((key, _)) = a.entries(1).iter().find(|(key, _)| !is_name(key)) {
        return Err(invalid(1, format!("{} cannot be the name of a variable", quote_short(key))));
    }
    outer.budget.spend(100 + source.len() as u64 / 4)?;
    let template = parse_template(&SourceFile::new(name, source))
        .map_err(|errors| CallError::Template(errors.into()))?;
    let scope = Variables { variables: &a[1], outer: outer.scope };
    Evaluator::new(&scope, outer.budget, outer.template_depth + 1).eval(&template).map_err(|failure| {
        // A variable that the template lacks is an error in the caller's arguments, so `try` may catch it.
        let kind =
            if failure.kind == FailureKind::Undeclared { FailureKind::Catchable } else { failure.kind };
        CallError::Template(Failure { kind, ..failure })
    })
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_alphanumeric() || "_-".contains(c))
}
