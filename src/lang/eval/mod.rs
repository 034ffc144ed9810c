//! Expressions to values.
//!
//! Two rules about marks hold throughout. What is only moved keeps the marks that sit on it and
//! gains those of its container. An unknown result has the marks of all that may come to decide
//! it, so the parts that an unknown makes us skip are evaluated for their marks.

mod access;
pub(super) mod budget;
mod call;
mod conditional;
pub(super) mod failure;
mod iteration;
mod memo;
mod naming;
pub(super) mod operators;
mod template;
#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::Arc;

use self::budget::{Budget, Limit, MAX_STEPS, Tally, check_value};
use self::failure::{Evaluated, Failure, Gravity, all, both};
pub use self::memo::Memo;
use self::memo::Reach;
use super::ast::{Expr, ExprKind};
use super::{
    Code, Diagnostic, Diagnostics, Files, KeySource, Marks, Reference, ReferenceValue, Resolved, Scope, Span,
    Type, Value, convert,
};

/// The most references whose values one diagnostic shows.
const MAX_VALUES_SHOWN: usize = 6;

pub fn evaluate(expr: &Expr, scope: &dyn Scope) -> Result<Value, Diagnostics> {
    evaluate_within(expr, scope, MAX_STEPS)
}

fn evaluate_within(expr: &Expr, scope: &dyn Scope, steps: u64) -> Result<Value, Diagnostics> {
    let budget = Budget::new(steps);
    let result = Evaluator::new(scope, &budget, 0).eval(expr);
    budget.spend(0).map_err(|limit| Failure::limit(limit, &expr.span)).and(result).map_err(|f| f.diagnostics)
}

/// For constants: it has no names and no files.
pub struct NoScope;

const NO_FILES: &str = "files cannot be read here, where a constant is required";

impl Scope for NoScope {
    fn resolve(&self, reference: &Reference<'_>) -> Result<Resolved, Diagnostics> {
        Err(Code::UnknownName
            .error(format!("`{}` cannot be used here", reference.root))
            .label(reference.span, "a constant is required")
            .hint("If this is meant as text, put it in double quotes.")
            .into())
    }

    fn files(&self) -> &dyn Files {
        self
    }
}

impl Files for NoScope {
    fn read(&self, _: &str) -> Result<Option<Arc<[u8]>>, String> {
        Err(NO_FILES.into())
    }

    fn list(&self, _: &str, _: usize) -> Result<Vec<String>, String> {
        Err(NO_FILES.into())
    }

    fn home(&self) -> Result<String, String> {
        Err(NO_FILES.into())
    }
}

pub(super) struct Evaluator<'a> {
    pub scope: &'a dyn Scope,
    pub budget: &'a Budget,
    /// How many template files are being rendered around this evaluation.
    pub template_depth: u32,
    /// The variables of the enclosing `for`s, innermost last.
    bindings: Vec<(Arc<str>, Value)>,
    /// What the references met so far held.
    seen: Vec<(Span, Value)>,
    /// Failures are likely to be dropped, so no effort goes into their hints.
    pub quiet: bool,
    /// Only where the scope has terms.
    naming: Option<naming::Naming>,
    /// For a scope that has none.
    memo: Memo,
    reach: Cell<Reach>,
}

impl<'a> Evaluator<'a> {
    pub fn new(scope: &'a dyn Scope, budget: &'a Budget, template_depth: u32) -> Self {
        let naming = scope.has_terms().then(Default::default);
        let (bindings, seen, memo, reach) = (Vec::new(), Vec::new(), Memo::default(), Reach::Nowhere.into());
        Self { scope, budget, template_depth, bindings, seen, quiet: false, naming, memo, reach }
    }

    pub fn eval(&mut self, expr: &Expr) -> Evaluated {
        if self.naming.is_some() { self.eval_and_name(expr) } else { self.eval_unnamed(expr) }
    }

    fn eval_unnamed(&mut self, expr: &Expr) -> Evaluated {
        self.explaining(|this| {
            within(this.budget.spend(1), &expr.span)?;
            stacker::maybe_grow(512 << 10, 4 << 20, || this.eval_kind(expr))
        })
    }

    fn eval_kind(&mut self, expr: &Expr) -> Evaluated {
        let value = match &expr.kind {
            ExprKind::Null => Value::null(Type::Any),
            ExprKind::Bool(flag) => (*flag).into(),
            ExprKind::Number(number) => number.clone().into(),
            ExprKind::String(text) => {
                within(self.budget.spend_on_scan(text.len() as u64), &expr.span)?;
                Value::normalized(text)
            }
            ExprKind::Group(inner) => return self.eval(inner),
            ExprKind::Variable(_) => return self.traversal(expr, &[]),
            ExprKind::Traversal(base, accessors) => return self.splats_and_steps(base, accessors),
            ExprKind::Template(parts) => self.template(parts, &expr.span)?,
            ExprKind::Tuple(items) => Value::tuple(self.eval_all(items)?),
            ExprKind::Object(entries) => self.object(entries)?,
            ExprKind::Call(call) => self.once(expr, |this| this.call(call, &expr.span))?,
            ExprKind::Unary(operator, operand) => self.unary(*operator, operand)?,
            ExprKind::Binary(first, rest) => self.binary(first, rest)?,
            ExprKind::Conditional(conditional) => self.conditional(conditional)?,
            ExprKind::For(expression) => self.once(expr, |this| this.for_expression(expression))?,
        };
        within(check_value(&value), &expr.span)?;
        Ok(value)
    }

    fn eval_all(&mut self, exprs: &[Expr]) -> Evaluated<Vec<Value>> {
        let mut tally = Tally::default();
        all(exprs.iter().map(|expr| self.eval_counted(expr, &mut tally)))
    }

    fn eval_counted(&mut self, expr: &Expr, tally: &mut Tally) -> Evaluated {
        let value = self.eval(expr)?;
        within(tally.add(&value), &expr.span)?;
        Ok(value)
    }

    /// A value of type `ty` that is not null. `role` names it, as in "condition".
    fn eval_as(&mut self, expr: &Expr, ty: &Type, role: &str) -> Evaluated {
        self.explaining(|this| required(&this.eval(expr)?, ty, role, &expr.span))
    }

    fn object(&mut self, entries: &[(Expr, Expr)]) -> Evaluated {
        let mut tally = Tally::default();
        let evaluated = all(entries
            .iter()
            .map(|(key, value)| both(self.object_key(key), self.eval_counted(value, &mut tally))))?;
        let places: HashMap<_, _> = evaluated
            .iter()
            .zip(entries)
            .filter_map(|((key, _), (expr, _))| Some((key.as_str()?, &expr.span)))
            .collect();
        Ok(object_of(&evaluated)
            .with_key_sources(|key| Some(KeySource::Written((*places.get(key)?).clone()))))
    }

    fn object_key(&mut self, key: &Expr) -> Evaluated {
        if key.is_ambiguous_key() {
            let text = key.span.text();
            return Err(Code::Syntax
                .error("this key could be a reference or a name")
                .at(&key.span)
                .hint(format!("For the value of `{text}`, write `({text})`. For a name, use double quotes."))
                .into());
        }
        self.eval_as(key, &Type::String, "key")
    }

    /// Adds to a new failure of `work` what the references that it evaluated held.
    fn explaining<T>(&mut self, work: impl FnOnce(&mut Self) -> Evaluated<T>) -> Evaluated<T> {
        let start = self.seen.len();
        work(self).map_err(|mut failure| {
            if std::mem::take(&mut failure.lacks_values) && !self.quiet {
                let unexplained = failure.diagnostics.0.iter_mut().filter(|d| d.values.is_empty());
                unexplained
                    .for_each(|diagnostic| diagnostic.values = values_for(diagnostic, &self.seen[start..]));
            }
            failure
        })
    }

    fn quietly<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let (was_quiet, seen) = (std::mem::replace(&mut self.quiet, true), self.seen.len());
        let result = work(self);
        self.quiet = was_quiet;
        self.seen.truncate(seen);
        result
    }

    /// Works on an element of a collection with these marks. The element is not marked, or the mark
    /// would stay inside the result after `nonsensitive`; but an error must not give it away, so
    /// after a failure the work is repeated with the marks that `work` is to put on the element.
    fn discreetly<T>(
        &mut self,
        marks: &Marks,
        span: &Span,
        mut work: impl FnMut(&mut Self, &Marks) -> Evaluated<T>,
    ) -> Evaluated<T> {
        let seen = self.seen.len();
        let was_veiled = self.veil(|veiled| veiled || marks.sensitive);
        let mut result = self.explaining(|this| work(this, &Marks::NONE));
        self.veil(|_| was_veiled);
        self.seen.truncate(seen);
        if result.is_err() && marks.sensitive {
            let repeated = self.explaining(|this| work(this, &Marks::SENSITIVE));
            self.seen.truncate(seen);
            let vague = || {
                Code::InvalidValue.error("an element of a sensitive value causes an error").at(span).into()
            };
            result = Err(repeated.err().unwrap_or_else(vague));
        }
        result
    }

    /// The marks of a part that may or may not be needed once more is known.
    fn possible_marks(&mut self, work: impl FnOnce(&mut Self) -> Evaluated<Marks>) -> Evaluated<Marks> {
        self.quietly(work).or_else(|failure| match failure.gravity {
            Gravity::Undeclared => Err(failure),
            _ => Ok(failure.marks),
        })
    }
}

/// An object, or an unknown while a key is one. Keys decide its shape, so their marks cover it.
fn object_of(entries: &[(Value, Value)]) -> Value {
    let known = entries.iter().map(|(key, value)| Some((key.as_str()?, value.clone())));
    match known.collect::<Option<Vec<_>>>() {
        Some(known) => Value::object(known).marked(&entries.iter().map(|(key, _)| &key.marks).collect()),
        None => {
            Value::unknown(Type::Any).marked(&Value::deep_marks_of(entries.iter().flat_map(|(k, v)| [k, v])))
        }
    }
}

fn required(value: &Value, ty: &Type, role: &str, span: &Span) -> Evaluated {
    let reason = match convert(value, ty) {
        Ok(converted) if !converted.is_null() => return Ok(converted),
        Ok(_) if value.marks.sensitive => {
            format!("{} is required, and this sensitive value is not one", ty.noun())
        }
        Ok(_) => format!("{} is required, not null", ty.noun()),
        Err(error) => error.to_string(),
    };
    Err(Failure::from(Code::InvalidValue.error(format!("invalid {role}")).label(span, reason))
        .marked(&value.marks))
}

fn within<T>(checked: Result<T, Limit>, span: &Span) -> Evaluated<T> {
    checked.map_err(|limit| Failure::limit(limit, span))
}

/// The references in the underlined places; failing that, all in the expression.
fn values_for(diagnostic: &Diagnostic, seen: &[(Span, Value)]) -> Vec<ReferenceValue> {
    let underlined = |span: &Span| {
        let overlaps =
            |label: &Span| label.range().start <= span.range().end && span.range().start < label.range().end;
        diagnostic.labels.iter().any(|(label, _)| overlaps(label))
    };
    let any_underlined = seen.iter().any(|(span, _)| underlined(span));
    let mut lines = Vec::new();
    for (span, value) in seen.iter().filter(|(span, _)| !any_underlined || underlined(span)) {
        let line = ReferenceValue::new(span.text(), value);
        if !line.text.contains('\n') && !lines.contains(&line) {
            lines.push(line);
        }
        if lines.len() == MAX_VALUES_SHOWN {
            break;
        }
    }
    lines
}
