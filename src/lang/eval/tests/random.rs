//! Properties of evaluation. Each trial takes an expression of the cases, which call every function
//! and operator, and turns some of its constant parts into variables.

use std::fmt;
use std::ops::Range;
use std::sync::LazyLock;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::lang::ast::{AccessorKind, TemplatePart};
use crate::lang::unify::is_convertible;
use crate::lang::{Data, Origin};

/// Syntax that converts several values to one type. There, an untyped unknown may later turn a known `1`
/// beside it into `"1"`.
const UNIFYING: &[&str] =
    &[" ? ", "coalesce(", "tolist(", "tomap(", "toset(", "chunklist(", "setproduct(", "matchkeys("];

const SECRET_TEXT: &str = "hunter";
const SECRET_NUMBER: i64 = 86_753;

/// An expression, with the ranges and values of its constant parts.
struct Sample {
    text: String,
    constants: Vec<(Range<usize>, Value)>,
}

static SAMPLES: LazyLock<Vec<Sample>> = LazyLock::new(|| {
    let texts = cases::read(cases::BASIC).chain(cases::read(cases::MORE)).map(|(text, _)| text);
    let samples = texts.filter(|text| !text.contains("sensitive")).filter_map(|text| {
        let expr = parse(&text).ok()?;
        let (mut constants, mut pending) = (Vec::new(), parts(&expr));
        while let Some(part) = pending.pop() {
            // The `0` of `list.0` cannot become a variable.
            if let (Ok(value), false) =
                (evaluate(part, &NoScope), text[..part.span.range().start].ends_with('.'))
            {
                constants.push((part.span.range(), value));
            }
            pending.extend(parts(part));
        }
        (!constants.is_empty()).then_some(Sample { text, constants })
    });
    samples.collect()
});

fn parts(expr: &Expr) -> Vec<&Expr> {
    fn in_template(parts: &[TemplatePart]) -> Vec<&Expr> {
        let each = parts.iter().flat_map(|part| match part {
            TemplatePart::Literal(_) => vec![],
            TemplatePart::Interpolation(expr) => vec![expr],
            TemplatePart::If { condition, then, otherwise } => {
                [vec![condition], in_template(then), in_template(otherwise)].concat()
            }
            TemplatePart::For { iteration, body } => {
                [vec![&iteration.collection], in_template(body)].concat()
            }
        });
        each.collect()
    }
    match &expr.kind {
        ExprKind::Template(parts) => in_template(parts),
        ExprKind::Tuple(items) => items.iter().collect(),
        ExprKind::Object(entries) => entries.iter().flat_map(|(key, value)| [key, value]).collect(),
        ExprKind::Group(inner) | ExprKind::Unary(_, inner) => vec![inner],
        ExprKind::Traversal(base, steps) => {
            let indexes = steps.iter().filter_map(|step| match &step.kind {
                AccessorKind::Index(index) => Some(index),
                _ => None,
            });
            indexes.chain([&**base]).collect()
        }
        ExprKind::Call(call) => call.arguments.iter().collect(),
        ExprKind::Binary(first, rest) => rest.iter().map(|(_, operand)| operand).chain([&**first]).collect(),
        ExprKind::Conditional(it) => vec![&it.condition, &it.then, &it.otherwise],
        ExprKind::For(it) => {
            [&it.iteration.collection, &it.value].into_iter().chain(&it.key).chain(&it.condition).collect()
        }
        _ => vec![],
    }
}

/// An expression with the variables `v0`, `v1` and so on, and their values.
struct Trial {
    text: String,
    values: Vec<Value>,
}

impl fmt::Debug for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} with {}", self.text, shown(&Value::tuple(self.values.clone())))
    }
}

fn shown(value: &Value) -> String {
    format!("{} of {}", value.to_json_text(), value.ty())
}

fn trial() -> impl Strategy<Value = Trial> {
    (any::<Index>(), vec(any::<Index>(), 1..4)).prop_map(|(sample, picks)| {
        let sample = sample.get(&SAMPLES);
        let mut picks: Vec<_> = picks.iter().map(|pick| pick.get(&sample.constants)).collect();
        picks.sort_by_key(|(range, _)| range.start);
        let (mut trial, mut done) = (Trial { text: String::new(), values: Vec::new() }, 0);
        for (range, value) in picks {
            if range.start >= done {
                trial.text += &format!("{}(v{})", &sample.text[done..range.start], trial.values.len());
                trial.values.push(value.clone());
                done = range.end;
            }
        }
        trial.text += &sample.text[done..];
        trial
    })
}

impl Trial {
    /// Evaluates with the variable `which` exchanged. It has origin 0, and each other one of its own.
    fn eval(&self, which: Index, exchange: impl Fn(&Value) -> Value) -> Result<Value, Diagnostics> {
        let scope = self.values.iter().enumerate().fold(TestScope::default(), |scope, (at, value)| {
            let (value, origin) = match at == which.index(self.values.len()) {
                true => (exchange(value), 0),
                false => (value.clone(), at as u32 + 1),
            };
            scope.with(&format!("v{at}"), value.marked(&Marks::origin(Origin(origin))))
        });
        scope.eval(&self.text)
    }
}

/// Whether `early` may turn out to be `late`.
fn may_become(early: &Value, late: &Value) -> bool {
    let keys = |value: &Value| {
        value.as_entries().map(|all| all.iter().map(|(key, _)| key.clone()).collect::<Vec<_>>())
    };
    match &early.data {
        Data::Unknown(unknown) if late.depth() == 0 => {
            late.is_null() || [Type::Any, late.ty()].contains(&unknown.ty)
        }
        Data::Unknown(unknown) => is_convertible(&late.ty(), &unknown.ty),
        _ if early.is_wholly_known() => early == late,
        _ if early.is_set() => {
            late.is_set() && early.children().all(|a| late.children().any(|b| may_become(a, b)))
        }
        _ => {
            keys(early) == keys(late)
                && early.children().count() == late.children().count()
                && early.children().zip(late.children()).all(|(a, b)| may_become(a, b))
        }
    }
}

/// Another value of the same type. The higher the level, the less it is like the first.
fn altered(value: &Value, level: usize) -> Value {
    match &value.data {
        Data::Bool(flag) => (!flag).into(),
        Data::Number(number) => {
            number.plus(&[1, SECRET_NUMBER, -SECRET_NUMBER][level].into()).unwrap().into()
        }
        Data::String(text) => {
            [format!("{text}1"), format!("{text}{SECRET_TEXT}"), SECRET_TEXT.into()][level].clone().into()
        }
        Data::Sequence(list) if level == 2 && value.ty().element().is_some() => {
            Value::sequence(list.kind.clone(), value.children().skip(1).map(|item| altered(item, level)))
        }
        Data::Mapping(map) if level == 2 && value.ty().element().is_some() => {
            let entries =
                map.entries().iter().map(|(key, item)| (format!("{key}{SECRET_TEXT}"), item.clone()));
            Value::mapping(map.kind.clone(), entries)
        }
        _ => value.map_children(|_, child| altered(child, level)),
    }
}

/// Whether the two are equal wherever they lack the mark.
fn differ_only_under(has_mark: fn(&Marks) -> bool, a: &Value, b: &Value) -> bool {
    // Types are not secret, so a neighbour may turn a `1` into a `"1"`.
    let shape = |value: &Value| {
        convert(value, &Type::String).unwrap_or_else(|_| value.map_children(|_, _| true.into()))
    };
    (has_mark(&a.marks) && has_mark(&b.marks))
        || (shape(a) == shape(b)
            && a.children().zip(b.children()).all(|(a, b)| differ_only_under(has_mark, a, b)))
}

proptest! {
    #![proptest_config(Config {
        cases: 8_000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn unknowns_never_contradict_values(trial in trial(), which: Index, typed: bool) {
        if let Ok(late) = trial.eval(which, Value::clone) {
            let early = trial.eval(which, |value| Value::unknown(if typed { value.ty() } else { Type::Any }));
            let early = early.map_err(|errors| TestCaseError::fail(full_text(&errors)))?;
            // As in Terraform, values that must share one type get it from what is known so far.
            let unifies = UNIFYING.iter().any(|word| trial.text.contains(word));
            let converted = || convert(&early, &late.ty()).is_ok_and(|early| may_become(&early, &late));
            let agrees = may_become(&early, &late) || (unifies && (!typed || converted()));
            prop_assert!(agrees, "{} became {}", shown(&early), shown(&late));
            let (planned, needed) = (early.deep_marks(), late.deep_marks());
            prop_assert!(needed.origins().iter().all(|it| planned.origins().contains(it)), "{planned:?} lacks some of {needed:?}");
        }
    }

    #[test]
    fn marks_change_no_result(trial in trial(), which: Index) {
        let secret = trial.eval(which, |value| value.clone().marked(&Marks::SENSITIVE));
        prop_assert_eq!(secret.ok(), trial.eval(which, Value::clone).ok());
    }

    #[test]
    fn whatever_a_marked_value_decides_has_its_marks(trial in trial(), which: Index, level in 0..3usize) {
        let one = trial.eval(which, |value| value.clone().marked(&Marks::SENSITIVE));
        let other = trial.eval(which, |value| altered(value, level).marked(&Marks::SENSITIVE));
        if let (Ok(one), Ok(other)) = (one, other) {
            let marked = |marks: &Marks| marks.sensitive && marks.origins().contains(&Origin(0));
            prop_assert!(differ_only_under(marked, &one, &other), "{} and {}", shown(&one), shown(&other));
        }
    }

    #[test]
    fn no_error_shows_a_secret(trial in trial(), which: Index, level in 1..3usize) {
        if let Err(errors) = trial.eval(which, |value| altered(value, level).marked(&Marks::SENSITIVE)) {
            let text = full_text(&errors).to_lowercase();
            prop_assert!(!text.contains(SECRET_TEXT) && !text.contains(&(SECRET_NUMBER / 100).to_string()), "{text}");
        }
    }
}
