//! Evaluates the arithmetic, comparison and logical operators.

use super::budget::Limit;
use super::failure::{Evaluated, Failure, FailureKind, both};
use super::{Evaluator, limit_at, required};
use crate::lang::ast::{BinaryOp, Expr, UnaryOp};
use crate::lang::{ArithmeticError, Code, Data, Marks, Number, Span, Type, Value, convert};

impl Evaluator<'_> {
    pub(super) fn unary(&mut self, operator: UnaryOp, operand: &Expr) -> Evaluated {
        let ty = if operator == UnaryOp::Not { Type::Bool } else { Type::Number };
        let operand = self.eval_as(operand, &ty, "operand")?;
        let result = match &operand.data {
            Data::Bool(flag) => Value::from(!flag),
            Data::Number(number) => number.negated().into(),
            _ => Value::unknown(ty),
        };
        Ok(result.marked(&operand.marks))
    }

    pub(super) fn binary(&mut self, first: &Expr, rest: &[(BinaryOp, Expr)]) -> Evaluated {
        let (mut left, mut left_span) = (self.eval(first), first.span.clone());
        for (operator, right) in rest {
            let span = left_span.to(&right.span);
            left = match operator {
                BinaryOp::And | BinaryOp::Or => {
                    self.logic(*operator == BinaryOp::Or, left, &left_span, right)
                }
                BinaryOp::Equal | BinaryOp::NotEqual => both(left, self.eval(right)).and_then(|(a, b)| {
                    limit_at(self.budget.spend_on_scan(a.size().min(b.size())), &span)?;
                    Ok(equality(&a, &b, *operator == BinaryOp::Equal))
                }),
                _ => {
                    let left = left.and_then(|left| number(&left, *operator, &left_span));
                    let right = self.eval(right).and_then(|value| number(&value, *operator, &right.span));
                    both(left, right).and_then(|(a, b)| {
                        // Long numbers take far more time than their size suggests.
                        let size = |value: &Value| value.as_number().map_or(0, Number::size);
                        limit_at(self.budget.spend((size(&a) + size(&b)) / 2), &span)?;
                        arithmetic(*operator, &a, &b, &span)
                    })
                }
            };
            left_span = span;
        }
        left
    }

    /// `||` if `decisive`, else `&&`. An operand equal to `decisive` is the result, even if the other fails.
    fn logic(&mut self, decisive: bool, left: Evaluated, left_span: &Span, right: &Expr) -> Evaluated {
        let operand = |value: Evaluated, span: &Span| match value {
            Ok(value) if value.is_null() && convert(&value, &Type::Bool).is_ok() => Ok(match decisive {
                true => required(&value, &Type::Bool, "operand", span),
                // As in Terraform, `&&` takes null for false.
                false => Ok(Value::from(false).marked(&value.marks)),
            }),
            Ok(value) => required(&value, &Type::Bool, "operand", span).map(Ok),
            Err(failure) if failure.kind == FailureKind::Undeclared => Err(failure),
            Err(failure) => Ok(Err(failure)),
        };
        let settles = |side: &Evaluated| side.as_ref().is_ok_and(|value| value.as_bool() == Some(decisive));
        let open = |side: &Evaluated| side.as_ref().is_ok_and(Value::is_unknown);
        let marks = |side: &Evaluated| side.as_ref().map_or_else(|f| f.marks.clone(), |v| v.marks.clone());

        let left = operand(left, left_span);
        let right_value = match left.as_ref().is_ok_and(|left| settles(left) || open(left)) {
            true => self.without_hints(|this| this.eval(right)),
            false => self.eval(right),
        };
        let (left, right) = both(left, operand(right_value, &right.span))?;
        let (result, right_marks) = match &left {
            _ if settles(&left) => (decisive.into(), marks(&right).sensitivity()),
            Err(failure) if failure.kind != FailureKind::Catchable => return left,
            _ if settles(&right) => (decisive.into(), marks(&right)),
            _ if open(&left) || open(&right) => (Value::unknown(Type::Bool), marks(&right)),
            _ => {
                let all_marks = [marks(&left), marks(&right)].iter().collect();
                both(left, right).map_err(|failure| failure.marked(&all_marks))?;
                return Ok(Value::from(!decisive).marked(&all_marks));
            }
        };
        Ok(Value::marked(result, &marks(&left)).marked(&right_marks))
    }
}

fn number(value: &Value, operator: BinaryOp, span: &Span) -> Evaluated {
    required(value, &Type::Number, "operand", span).map_err(|mut failure| {
        let hint = match value.outer_type() {
            Type::String => "To join strings, write \"${a}${b}\".",
            Type::List(_) | Type::Tuple(_) => "To join lists, use `concat`.",
            Type::Map(_) | Type::Object(_) => "To join maps, use `merge`.",
            _ => return failure,
        };
        if let (BinaryOp::Add, Some(diagnostic)) = (operator, failure.diagnostics.0.first_mut()) {
            diagnostic.hint = Some(hint.into());
        }
        failure
    })
}

fn arithmetic(operator: BinaryOp, left: &Value, right: &Value, span: &Span) -> Evaluated {
    let mut marks = left.marks.clone();
    marks.add(&right.marks);
    let operands = left.as_number().zip(right.as_number());
    let compare = |test: fn(&Number, &Number) -> bool| {
        Ok(operands.map_or_else(|| Value::unknown(Type::Bool), |(a, b)| test(a, b).into()))
    };
    let compute = |operation: fn(&Number, &Number) -> Result<Number, ArithmeticError>| {
        operands.map_or_else(|| Ok(Value::unknown(Type::Number)), |(a, b)| operation(a, b).map(Value::from))
    };
    let result = match operator {
        BinaryOp::Less => compare(Number::lt),
        BinaryOp::LessOrEqual => compare(Number::le),
        BinaryOp::Greater => compare(Number::gt),
        BinaryOp::GreaterOrEqual => compare(Number::ge),
        BinaryOp::Add => compute(Number::plus),
        BinaryOp::Subtract => compute(Number::minus),
        BinaryOp::Multiply => compute(Number::times),
        BinaryOp::Divide => compute(Number::divided_by),
        _ => compute(Number::remainder),
    };
    match result {
        Ok(value) => Ok(value.marked(&marks)),
        Err(ArithmeticError::TooManyDigits) => Err(Failure::limit(Limit::Digits, span)),
        Err(ArithmeticError::DivisionByZero) => {
            Err(Failure::from(Code::InvalidValue.error("division by zero").at(span)).marked(&marks))
        }
    }
}

fn equality(a: &Value, b: &Value, wanted: bool) -> Value {
    // A test for null does not look inside.
    let marks: Marks = match a.is_null() || b.is_null() {
        true => [&a.marks, &b.marks].into_iter().collect(),
        false => Value::deep_marks_of([a, b]),
    };
    equal(a, b).map_or_else(|| Value::unknown(Type::Bool), |equal| (equal == wanted).into()).marked(&marks)
}

/// The result of `==`: types must match, except between two nulls. `None` if it depends on an unknown.
pub fn equal(a: &Value, b: &Value) -> Option<bool> {
    if a.is_wholly_known() && b.is_wholly_known() {
        return Some(a == b && (a.depth() == 0 || a.ty() == b.ty()));
    }
    surely_differ(a, b).then_some(false)
}

fn surely_differ(a: &Value, b: &Value) -> bool {
    let any_child_differs = || a.children().zip(b.children()).any(|(a, b)| surely_differ(a, b));
    match (&a.data, &b.data) {
        (Data::Unknown(_), _) | (_, Data::Unknown(_)) => false,
        _ if a.has_unknown_shape() || b.has_unknown_shape() => !(a.is_set() && b.is_set()),
        (Data::Sequence(a), Data::Sequence(b)) => a.items().len() != b.items().len() || any_child_differs(),
        (Data::Mapping(a), Data::Mapping(b)) => {
            !a.entries().iter().map(|(key, _)| key).eq(b.entries().iter().map(|(key, _)| key))
                || any_child_differs()
        }
        _ => a != b,
    }
}
