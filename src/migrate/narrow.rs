//! Narrows values to their variable's type. Terraform drops the keys that the type lacks, and kplan refuses
//! them. So they are commented out of literals, and filtered out of computed values.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;

use super::draft::Draft;
use super::edit::{Edits, argument, bare, commented_out, constant_text, operand, starts_line};
use super::project::{Module, Project};
use crate::lang::ast::{AccessorKind, Block, Expr, ExprKind};
use crate::lang::{Code, Diagnostics, Span, Type, TypeConstraint, quote};

pub const ADVICE: &str = "If it is a typo, correct it, and see what the plan then changes.";
const FILTERED: &str =
    "This value has keys that the variable's type lacks. Terraform ignored them, so they are filtered out.";

type Types = BTreeMap<Arc<str>, Type>;

/// The types of a module's variables in the new files.
pub fn types(module: &Module, draft: &Draft) -> Types {
    let typed = |block: &Block| {
        let constraint = TypeConstraint::from_expr(argument(&block.body, "type")?).ok()?;
        Some((block.labels.first()?.text.clone(), constraint.ty()))
    };
    draft.blocks(module).iter().filter(|block| &*block.kind.text == "variable").filter_map(typed).collect()
}

/// The edits of one value: each is a span, its new text and the reason.
#[derive(Default)]
pub struct Narrowing(Vec<(Span, String, String)>);

impl Narrowing {
    /// Narrows `expr` to `ty`. `variables` are those that `expr` may refer to.
    pub fn value(&mut self, expr: &Expr, ty: &Type, variables: &Types) {
        match (&bare(expr).kind, ty) {
            (ExprKind::Object(entries), Type::Object(attributes)) => {
                for (key, value) in entries {
                    let Some(name) = constant_text(key) else { continue };
                    match attributes.get(name.as_str()) {
                        Some(ty) => self.value(value, ty, variables),
                        None => self.drop_entry(&name, &key.span.to(&value.span)),
                    }
                }
            }
            (ExprKind::Object(entries), Type::Map(element)) => {
                entries.iter().for_each(|(_, value)| self.value(value, element, variables));
            }
            (ExprKind::Tuple(items), Type::List(element) | Type::Set(element)) => {
                items.iter().for_each(|item| self.value(item, element, variables));
            }
            (ExprKind::Tuple(items), Type::Tuple(types)) => {
                items.iter().zip(types.iter()).for_each(|(item, ty)| self.value(item, ty, variables));
            }
            // A variable with a wider type. `validate` does not report it while that variable has no value.
            _ if declared_type(bare(expr), variables).is_some_and(|own| is_wider(own, ty)) => {
                self.filter(expr, ty)
            }
            _ => {}
        }
    }

    fn drop_entry(&mut self, name: &str, entry: &Span) {
        let why = format!("The type has no attribute `{name}`, so Terraform ignored it.");
        let (source, range) = (&entry.file.text, entry.range());
        let rest = &source[range.end..];
        let rest = rest.trim_start_matches([' ', '\t']).strip_prefix(',').unwrap_or(rest);
        let line_end = |is_there: bool| if is_there { "" } else { "\n" };
        let (before, after) = (line_end(starts_line(source, range.start)), line_end(rest.starts_with('\n')));
        let text = format!("{before}{}{after}", commented_out(&why, entry));
        self.0.push((Span::new(&entry.file, range.start..source.len() - rest.len()), text, why));
    }

    fn filter(&mut self, expr: &Expr, ty: &Type) {
        self.0.push((expr.span.clone(), filtered(&operand(expr.span.text()), ty, 0), FILTERED.to_owned()));
    }

    /// Narrows the defaults of the `optional`s in a type.
    fn defaults(&mut self, ty: &Expr) {
        match &bare(ty).kind {
            ExprKind::Object(entries) => entries.iter().for_each(|(_, ty)| self.defaults(ty)),
            ExprKind::Tuple(items) => items.iter().for_each(|ty| self.defaults(ty)),
            ExprKind::Call(call) => match &call.arguments[..] {
                [ty, default] => match TypeConstraint::from_expr(ty) {
                    Ok(constraint) => self.value(default, &constraint.ty(), &Types::new()),
                    Err(_) => self.defaults(ty),
                },
                arguments => arguments.iter().for_each(|ty| self.defaults(ty)),
            },
            _ => {}
        }
    }

    pub fn add_to(self, edits: &mut Edits, mut report: impl FnMut(&Span, &str)) {
        for (span, text, why) in self.0 {
            report(&span, &why);
            edits.put(span.range(), text);
        }
    }
}

fn declared_type<'a>(expr: &Expr, variables: &'a Types) -> Option<&'a Type> {
    let ExprKind::Traversal(base, steps) = &expr.kind else { return None };
    let mut names = steps.iter().map(|step| match &step.kind {
        AccessorKind::Attribute(name) => Some(name),
        _ => None,
    });
    let variable = variables.get(names.next()??).filter(|_| base.span.text() == "var")?;
    names.try_fold(variable, |ty, name| match ty {
        Type::Object(attributes) => attributes.get(name?),
        _ => ty.element(),
    })
}

fn is_wider(own: &Type, wanted: &Type) -> bool {
    match (own, wanted) {
        (Type::Object(own), Type::Object(wanted)) => {
            own.iter().any(|(name, own)| wanted.get(name).is_none_or(|wanted| is_wider(own, wanted)))
        }
        _ => wanted.element().is_some_and(|wanted| own.children().iter().any(|own| is_wider(own, wanted))),
    }
}

fn holds_object(ty: &Type) -> bool {
    matches!(ty, Type::Object(_)) || ty.children().into_iter().any(holds_object)
}

/// An expression for `value` with only the keys that `ty` has.
fn filtered(value: &str, ty: &Type, depth: usize) -> String {
    let suffix = if depth == 0 { String::new() } else { (depth + 1).to_string() };
    let (key, item) = (format!("key{suffix}"), format!("value{suffix}"));
    let inner = |ty: &Type| filtered(&item, ty, depth + 1);
    let entries =
        |each: &str, filter: &str| format!("{{ for {key}, {item} in {value} : {key} => {each}{filter} }}");
    let narrowed = match ty {
        _ if !holds_object(ty) => return value.to_owned(),
        Type::Object(attributes) => {
            let (nested, plain): (Vec<_>, Vec<_>) = attributes.iter().partition(|(_, ty)| holds_object(ty));
            let names = plain.iter().map(|(name, _)| quote(name)).join(", ");
            let mut parts = vec![entries(&item, &format!(" if contains([{names}], {key})"))];
            parts.extend(
                nested.iter().map(|(name, ty)| entries(&inner(ty), &format!(" if {key} == {}", quote(name)))),
            );
            if nested.is_empty() { parts.concat() } else { format!("merge({})", parts.join(", ")) }
        }
        Type::Map(element) => entries(&inner(element), ""),
        Type::Tuple(types) => {
            let item = |(at, ty)| filtered(&format!("{value}[{at}]"), ty, depth);
            format!("[{}]", types.iter().enumerate().map(item).join(", "))
        }
        _ => format!("[for {item} in {value} : {}]", inner(ty.element().unwrap_or(&Type::Any))),
    };
    format!("({value} == null ? null : {narrowed})")
}

/// Narrows the defaults and module arguments that visibly have unknown keys, or that `errors` report for
/// them. Returns whether it changed any.
pub fn narrow(project: &Project, draft: &mut Draft, errors: &Diagnostics) -> bool {
    // The last label is the variable, and the one before it is in the argument that was refused.
    let refused = errors.0.iter().filter(|error| error.code == Code::UnknownKey);
    let refused = Vec::from_iter(refused.filter_map(|error| match &error.labels[..] {
        [.., (given, _), (variable, _)] if variable.text().starts_with("variable") => Some(given),
        _ => None,
    }));
    let types = Vec::from_iter(project.modules.iter().map(|module| types(module, draft)));
    let mut edits: BTreeMap<String, Edits> = BTreeMap::new();
    for (module, own) in project.modules.iter().zip(&types) {
        for block in draft.blocks(module) {
            let Some(label) = block.labels.first().map(|label| &label.text) else { continue };
            for attribute in &block.body.attributes {
                let (kind, name, value) = (&*block.kind.text, &attribute.name.text, &attribute.value);
                let mut narrowing = Narrowing::default();
                let ty = match (kind, &**name) {
                    ("variable", "default") => own.get(label),
                    ("module", _) => module.calls.get(&**label).and_then(|&called| types[called].get(name)),
                    _ => None,
                };
                match ty {
                    Some(ty) if refused.iter().any(|span| value.span.contains(span)) => {
                        narrowing.filter(value, ty)
                    }
                    Some(ty) => narrowing.value(value, ty, own),
                    None if (kind, &**name) == ("variable", "type") => narrowing.defaults(value),
                    None => {}
                }
                if !narrowing.0.is_empty() {
                    let file = &block.span.file.name;
                    let (origin, line) = draft.origin(file, &format!("{kind}.{label}.{name}"));
                    let report = |_: &Span, why: &str| draft.report.at(&origin, line, why, ADVICE);
                    narrowing.add_to(edits.entry(file.clone()).or_default(), report);
                }
            }
        }
    }
    draft.edit(edits)
}
