//! Calls a function. It checks the number and kinds of the arguments and handles nulls, unknowns, marks and
//! cost, so that no function's own code can forget one of them.

use std::borrow::Cow;

use super::signature::{
    Arguments, CallError, CallResult, Flow, Function, Kind, invalid, invalid_call, unknown_result,
};
use crate::lang::ast::Call;
use crate::lang::describe::counted;
use crate::lang::eval::Evaluator;
use crate::lang::eval::failure::{Evaluated, Failure, all};
use crate::lang::{Code, Marks, Span, Type, Value, convert};

const HIDDEN_REASON: &str = "the reason is not shown, since a sensitive value is involved";

impl Function {
    pub fn call(&self, given: &[Value], call: &Call, span: &Span, evaluator: &Evaluator<'_>) -> Evaluated {
        let fail =
            |error, secret| self.explain(error, secret, call, span).marked(&self.deciding_marks(given));
        self.check_count(given.len()).map_err(|error| fail(error, false))?;
        let values = all(given.iter().enumerate().map(|(at, value)| {
            let secret = value.marks.sensitive;
            convert_argument(value, self.parameter(at).1).map_err(|reason| fail(invalid(at, reason), secret))
        }))?;
        self.apply(&Arguments { values: &values, evaluator }).map_err(|error| {
            let secret = match error {
                CallError::Template(_) => given[0].marks.sensitive,
                _ if self.flow == Flow::Picks => given.iter().any(|value| value.marks.sensitive),
                _ => given.iter().any(Value::holds_sensitive),
            };
            fail(error, secret)
        })
    }

    fn check_count(&self, given: usize) -> CallResult<()> {
        let wanted = match self.arity {
            (least, most) if (least..=most).contains(&given) => return Ok(()),
            (least, usize::MAX) => format!("at least {}", counted(least, "argument")),
            (least, most) if least == most => counted(least, "argument"),
            (least, most) => format!("{least} to {most} arguments"),
        };
        Err(invalid_call(format!("it takes {wanted}, not {given}")).hint(format!("Call it as `{self}`.")))
    }

    fn apply(&self, arguments: &Arguments<'_>) -> CallResult {
        let budget = arguments.evaluator.budget;
        let handled = || {
            let is_raw = |at: usize| self.parameter(at).1 == Kind::Raw;
            arguments.iter().enumerate().filter(move |(at, _)| !is_raw(*at)).map(|(_, value)| value)
        };
        budget.spend(arguments.len() as u64)?;
        for value in arguments.iter() {
            match self.flow {
                Flow::Picks => {}
                Flow::Moves => budget.spend(width(value) / 4)?,
                _ if value.depth() == 0 => budget.spend_on(value.size())?,
                _ => budget.spend_on_scan(value.size())?,
            }
        }
        let waits = |value: &Value| match self.flow {
            Flow::Computes => !value.is_wholly_known(),
            _ => value.has_unknown_shape(),
        };
        if handled().any(waits) {
            return unknown_result(self.returns.ty(), arguments);
        }
        let result = match (self.run)(arguments) {
            Err(CallError::UnreadableFile) => return unknown_result(self.returns.ty(), arguments),
            result => result?,
        };
        match self.flow {
            Flow::Picks => {}
            Flow::Moves => budget.spend(width(&result) / 4)?,
            _ => budget.spend_on(result.size())?,
        }
        let marks = match self.flow {
            Flow::Computes | Flow::Searches => Value::deep_marks_of(handled()),
            Flow::Moves | Flow::Picks => handled().map(|value| &value.marks).collect(),
        };
        Ok(result.marked(&marks))
    }

    /// The marks that a failure of this function gets.
    fn deciding_marks(&self, arguments: &[Value]) -> Marks {
        match self.flow {
            Flow::Picks => arguments.iter().map(|value| &value.marks).collect(),
            _ => Value::deep_marks_of(arguments),
        }
    }

    /// Turns the error into a diagnostic. With `secret`, nothing that may quote an argument is shown.
    fn explain(&self, error: CallError, secret: bool, call: &Call, span: &Span) -> Failure {
        let name = self.name;
        match error {
            CallError::Limit(limit) => Failure::limit(limit, span),
            CallError::UnreadableFile => {
                Code::UnknownValue.error("this file is not to be read").at(span).into()
            }
            CallError::Template(failure) if secret => {
                let diagnostics =
                    Code::InvalidValue.error("the template has an error").label(span, HIDDEN_REASON).into();
                Failure { diagnostics, ..failure }
            }
            CallError::Template(mut failure) => {
                let step = format!("in the template that `{name}` renders at {span}");
                for diagnostic in failure.diagnostics.0.iter_mut().filter(|d| !d.trace.contains(&step)) {
                    diagnostic.trace.push(step.clone());
                }
                failure
            }
            CallError::Invalid { code, argument, reason, hint } => {
                let reason =
                    if secret && matches!(reason, Cow::Owned(_)) { HIDDEN_REASON.into() } else { reason };
                let given = argument.and_then(|at| call.arguments.get(at).or(call.arguments.last()));
                let headline = match argument {
                    Some(at) => format!("invalid argument `{}` of `{name}`", self.parameter(at).0),
                    None => format!("invalid call of `{name}`"),
                };
                let error = code.error(headline).label(given.map_or(span, |expr| &expr.span), reason);
                error.maybe_hint(hint.filter(|_| !secret)).into()
            }
        }
    }
}

/// Converts an argument to the parameter's kind. A borrowed reason is a constant, and quotes no secret.
fn convert_argument(value: &Value, kind: Kind) -> Result<Value, Cow<'static, str>> {
    if value.is_null() && !matches!(kind, Kind::Nullable | Kind::Raw) {
        return Err("this must not be null".into());
    }
    let wanted = match (kind, value.outer_type()) {
        (_, Type::Any)
        | (Kind::Ordered | Kind::Sequence, Type::List(_) | Type::Tuple(_))
        | (Kind::Sequence, Type::Set(_))
        | (Kind::Mapping, Type::Map(_) | Type::Object(_)) => None,
        (Kind::Ordered, Type::Set(_)) => {
            return Err("a set has no positions; make it a list with `tolist`".into());
        }
        (Kind::Ordered, _) => Some("a list"),
        (Kind::Sequence, _) => Some("a list or a set"),
        (Kind::Mapping, _) => Some("a map or an object"),
        _ => None,
    };
    match wanted {
        Some(wanted) => Err(format!("{wanted} is required, not {}", value.noun()).into()),
        None => convert(value, &kind.ty()).map_err(|error| error.to_string().into()),
    }
}

/// The number of direct children.
fn width(value: &Value) -> u64 {
    value.children().size_hint().0 as u64
}
