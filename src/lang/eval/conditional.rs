//! Evaluates `condition ? then : otherwise`. The result has the common type of both branches.

use super::budget::{SizeCounter, check_value};
use super::failure::{Evaluated, Failure, FailureKind, all, both};
use super::{Evaluator, limit_at, object_of};
use crate::lang::ast::{BinaryOp, Conditional, Expr, ExprKind, UnaryOp};
use crate::lang::{Code, Type, Value, convert, unify};

/// The longest type that an error spells out.
const LONGEST_TYPE: usize = 80;

impl Evaluator<'_> {
    pub(super) fn conditional(&mut self, conditional: &Conditional) -> Evaluated {
        let Conditional { condition, then, otherwise } = conditional;
        let decision = self.eval_as(condition, &Type::Bool, "condition")?;
        self.choose(decision.as_bool(), then, otherwise)
            .map(|value| value.marked(&decision.marks))
            .map_err(|failure| failure.marked(&decision.marks))
    }

    fn choose(&mut self, decision: Option<bool>, then: &Expr, otherwise: &Expr) -> Evaluated {
        let mut branch = |expr: &Expr, taken_if: bool| match decision == Some(taken_if) {
            true => self.eval(expr),
            false => self.without_hints(|this| this.eval_untaken(expr)),
        };
        let (yes, no) = both(branch(then, true), branch(otherwise, false))?;
        let mismatch = |reason: String| {
            let error = Code::InvalidValue
                .error("the two results of this condition have different types")
                .label(&then.span, type_label(&yes))
                .label(&otherwise.span, type_label(&no))
                .detail(reason);
            Failure::from(error).marked(&Value::deep_marks_of([&yes, &no]))
        };
        let untyped = |value: &Value| value.outer_type() == Type::Any;
        let nothing_to_agree_with = [&yes, &no].into_iter().any(|value| value.is_unknown() && untyped(value))
            || decision.is_some_and(|first| untyped(if first { &no } else { &yes }));
        let undecided = yes.holds_untyped_unknown() || no.holds_untyped_unknown();
        let ty = if nothing_to_agree_with {
            Type::Any
        } else {
            limit_at(self.budget.spend_on_scan(yes.size().saturating_add(no.size())), &then.span)?;
            match (yes.ty(), no.ty()) {
                (Type::Any, ty) | (ty, Type::Any) => ty,
                (a, b) => unify(&[a, b])
                    .or(undecided.then_some(Type::Any))
                    .ok_or_else(|| mismatch("Both must convert to one type.".into()))?,
            }
        };
        let (taken, other) = match decision {
            Some(true) => (&yes, &no),
            Some(false) => (&no, &yes),
            None => {
                let ty = if ty.is_open() { Type::Any } else { ty };
                return Ok(Value::unknown(ty).marked(&Value::deep_marks_of([&yes, &no])));
            }
        };
        let converted = convert(taken, &ty)
            .or_else(|error| if undecided { Ok(taken.clone()) } else { Err(error) })
            .map_err(|error| match other.holds_sensitive() {
                true => mismatch("Both must convert to one type.".into()),
                false => mismatch(format!("Both must convert to one type, but {error}.")),
            })?;
        Ok(converted.marked(&other.marks.sensitivity()))
    }

    /// The value of a branch that is not taken, or not yet. Parts of it that fail become unknowns.
    fn eval_untaken(&mut self, expr: &Expr) -> Evaluated {
        let mut counter = SizeCounter::default();
        let mut part = |this: &mut Self, expr: &Expr| {
            let value = this.eval_untaken(expr)?;
            limit_at(this.budget.spend(1).and(counter.add(&value)), &expr.span).map(|()| value)
        };
        let result = match &expr.kind {
            ExprKind::Group(inner) => self.eval_untaken(inner),
            ExprKind::Tuple(items) => all(items.iter().map(|item| part(self, item))).map(Value::tuple),
            ExprKind::Object(entries) => {
                let entries = entries
                    .iter()
                    .map(|(key, value)| both(self.eval_as(key, &Type::String, "key"), part(self, value)));
                all(entries).map(|entries| object_of(&entries))
            }
            _ => self.eval(expr),
        };
        // The elements are operands one by one. Their number keeps `[[a], b]` and `[[a, b]]` apart.
        match &expr.kind {
            ExprKind::Tuple(items) => self.record_operand(|| format!("tuple of {}", items.len()).into()),
            ExprKind::Object(entries) => {
                self.record_operand(|| format!("object of {}", entries.len()).into())
            }
            _ => {}
        }
        let checked = result.and_then(|value| limit_at(check_value(&value), &expr.span).map(|()| value));
        checked.or_else(|failure| match failure.kind {
            FailureKind::Undeclared => Err(failure),
            _ => Ok(Value::unknown(syntactic_type(expr)).marked(&failure.marks)),
        })
    }
}

/// The type that an expression must have by its syntax alone.
fn syntactic_type(expr: &Expr) -> Type {
    use BinaryOp::{Add, Divide, Modulo, Multiply, Subtract};
    match &expr.kind {
        ExprKind::Template(_) => Type::String,
        ExprKind::Unary(UnaryOp::Negate, _) => Type::Number,
        ExprKind::Binary(_, rest)
            if matches!(rest[..], [(Add | Subtract | Multiply | Divide | Modulo, _), ..]) =>
        {
            Type::Number
        }
        ExprKind::Unary(..) | ExprKind::Binary(..) => Type::Bool,
        _ => Type::Any,
    }
}

fn type_label(value: &Value) -> String {
    let spelled = (!value.holds_sensitive()).then(|| value.ty().to_string());
    match spelled.filter(|text| text.len() <= LONGEST_TYPE && !text.contains(char::is_control)) {
        Some(text) => format!("this is `{text}`"),
        None => format!("this is {}", value.outer_type().noun()),
    }
}
