//! What every call goes through: the count and kinds of the arguments, nulls, unknowns, marks and
//! cost. A function's own code can therefore not forget any of them.

use std::borrow::Cow;

use super::signature::{Arguments, Fault, Flow, Function, Kind, Outcome, invalid, invalid_call, undecided};
use crate::lang::ast::Call;
use crate::lang::describe::counted;
use crate::lang::eval::Evaluator;
use crate::lang::eval::failure::{Evaluated, Failure, all};
use crate::lang::{Code, Marks, Span, Type, Value, convert};

const WITHHELD: &str = "the reason is not shown, since a sensitive value is involved";

impl Function {
    pub fn call(&self, given: &[Value], call: &Call, span: &Span, evaluator: &Evaluator<'_>) -> Evaluated {
        let fail =
            |fault, secret| self.explain(fault, secret, call, span).marked(&self.deciding_marks(given));
        self.check_count(given.len()).map_err(|fault| fail(fault, false))?;
        let values = all(given.iter().enumerate().map(|(at, value)| {
            let secret = value.marks.sensitive;
            admit(value, self.parameter(at).1).map_err(|reason| fail(invalid(at, reason), secret))
        }))?;
        self.apply(&Arguments { values: &values, evaluator }).map_err(|fault| {
            let secret = match fault {
                Fault::Template(_) => given[0].marks.sensitive,
                _ if self.flow == Flow::Picks => given.iter().any(|value| value.marks.sensitive),
                _ => given.iter().any(Value::holds_sensitive),
            };
            fail(fault, secret)
        })
    }

    fn check_count(&self, given: usize) -> Outcome<()> {
        let wanted = match self.arity {
            (least, most) if (least..=most).contains(&given) => return Ok(()),
            (least, usize::MAX) => format!("at least {}", counted(least, "argument")),
            (least, most) if least == most => counted(least, "argument"),
            (least, most) => format!("{least} to {most} arguments"),
        };
        Err(invalid_call(format!("it takes {wanted}, not {given}")).hint(format!("Call it as `{self}`.")))
    }

    fn apply(&self, arguments: &Arguments<'_>) -> Outcome {
        let budget = arguments.evaluator.budget;
        let handled = || {
            let untouched = |at: usize| self.parameter(at).1 == Kind::Untouched;
            arguments.iter().enumerate().filter(move |(at, _)| !untouched(*at)).map(|(_, value)| value)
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
            return undecided(self.returns.ty(), arguments);
        }
        let result = match (self.run)(arguments) {
            Err(Fault::Withheld) => return undecided(self.returns.ty(), arguments),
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

    fn deciding_marks(&self, arguments: &[Value]) -> Marks {
        match self.flow {
            Flow::Picks => arguments.iter().map(|value| &value.marks).collect(),
            _ => Value::deep_marks_of(arguments),
        }
    }

    fn explain(&self, fault: Fault, secret: bool, call: &Call, span: &Span) -> Failure {
        let name = self.name;
        match fault {
            Fault::Limit(limit) => Failure::limit(limit, span),
            Fault::Withheld => Code::UnknownValue.error("this file is not to be read").at(span).into(),
            Fault::Template(failure) if secret => {
                let diagnostics =
                    Code::InvalidValue.error("the template has an error").label(span, WITHHELD).into();
                Failure { diagnostics, ..failure }
            }
            Fault::Template(mut failure) => {
                let step = format!("in the template that `{name}` renders at {span}");
                for diagnostic in failure.diagnostics.0.iter_mut().filter(|d| !d.trace.contains(&step)) {
                    diagnostic.trace.push(step.clone());
                }
                failure
            }
            Fault::Invalid { code, argument, reason, hint } => {
                let reason = if secret && matches!(reason, Cow::Owned(_)) { WITHHELD.into() } else { reason };
                let place = argument.and_then(|at| call.arguments.get(at).or(call.arguments.last()));
                let headline = match argument {
                    Some(at) => format!("invalid argument `{}` of `{name}`", self.parameter(at).0),
                    None => format!("invalid call of `{name}`"),
                };
                let fault = code.error(headline).label(place.map_or(span, |expr| &expr.span), reason);
                fault.maybe_hint(hint.filter(|_| !secret)).into()
            }
        }
    }
}

/// The argument as the parameter wants it. A reason that is a constant is fit for secrets.
fn admit(value: &Value, kind: Kind) -> Result<Value, Cow<'static, str>> {
    if value.is_null() && !matches!(kind, Kind::Nullable | Kind::Untouched) {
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

fn width(value: &Value) -> u64 {
    value.children().size_hint().0 as u64
}
