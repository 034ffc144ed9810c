//! Functions on numbers. Floats go through `libm`, whose last digit is the same on every machine.

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, Pow};

use super::signature::{Arguments, CallResult, Function, Kind, function, invalid, invalid_call};
use crate::lang::eval::budget::Limit;
use crate::lang::{Number, Type, Value};

const NUMBER: &[(&str, Kind)] = &[("number", Kind::Number)];
const NUMBERS: &[(&str, Kind)] = &[("numbers", Kind::Number)];

/// More digits than this are beyond the limit on numbers in any base.
const LONGEST_INTEGER: usize = 4_000;

#[rustfmt::skip]
pub const FUNCTIONS: &[Function] = &[
    function("abs", NUMBER, Kind::Number, "The number without its sign.",
        |a| Ok(a.number(0)?.abs().into())),
    function("ceil", NUMBER, Kind::Number, "The nearest whole number that is not less.",
        |a| Ok(a.number(0)?.ceil().into())),
    function("floor", NUMBER, Kind::Number, "The nearest whole number that is not greater.",
        |a| Ok(a.number(0)?.floor().into())),
    function("log", &[("number", Kind::Number), ("base", Kind::Number)], Kind::Number,
        "The logarithm, to about 16 digits.",
        |a| from_float(libm::log(a.number(0)?.to_f64()) / libm::log(a.number(1)?.to_f64()))),
    function("max", NUMBERS, Kind::Number, "The greatest of the numbers.",
        |a| Ok(a.iter().fold(&a[0], Ord::max).clone())).at_least(1),
    function("min", NUMBERS, Kind::Number, "The least of the numbers.",
        |a| Ok(a.iter().fold(&a[0], Ord::min).clone())).at_least(1),
    function("parseint", &[("digits", Kind::Any), ("base", Kind::Number)], Kind::Number,
        "The whole number that a string spells in a base from 2 to 62.", parseint),
    function("pow", &[("number", Kind::Number), ("exponent", Kind::Number)], Kind::Number,
        "The power: exact for whole numbers, else to about 16 digits.", pow),
    function("signum", NUMBER, Kind::Number, "-1, 0 or 1, by the sign of a whole number.",
        |a| Ok(a.whole(0)?.signum().into())),
    function("sum", &[("list", Kind::Sequence)], Kind::Number, "The sum of one or more numbers.", sum),
];

fn from_float(float: f64) -> CallResult {
    let number = format!("{float:e}").parse::<Number>();
    number.map(Value::from).map_err(|_| invalid_call("the result is not a finite number"))
}

fn parseint(a: &Arguments<'_>) -> CallResult {
    let text = a[0].as_str().ok_or_else(|| invalid(0, "a string is required"))?;
    let base = u32::try_from(a.whole(1)?).ok().filter(|base| (2..=62).contains(base));
    let base = base.ok_or_else(|| invalid(1, "a base is between 2 and 62"))?;
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    if unsigned.len() > LONGEST_INTEGER {
        return Err(Limit::Digits.into());
    }
    let digit = |c: char| {
        let capitals_follow = if base > 36 && c.is_ascii_uppercase() { 26 } else { 0 };
        Some(c.to_digit(36)? + capitals_follow).filter(|digit| *digit < base)
    };
    let magnitude = unsigned.chars().try_fold(BigInt::ZERO, |sum, c| Some(sum * base + digit(c)?));
    let magnitude = magnitude
        .filter(|_| !unsigned.is_empty())
        .ok_or_else(|| invalid(0, format!("{} is not a whole number in base {base}", a[0].describe())))?;
    Ok(Number::new(BigDecimal::from(if text.starts_with('-') { -magnitude } else { magnitude }))?.into())
}

fn pow(a: &Arguments<'_>) -> CallResult {
    let (base, exponent) = (a.number(0)?, a.number(1)?);
    let rough = from_float(float_power(base.to_f64(), exponent.to_f64()))?;
    match (base.to_bigint(), exponent.to_i64().and_then(|exponent| u16::try_from(exponent).ok())) {
        (Some(base), Some(exponent)) => Ok(Number::new(base.pow(exponent).into())?.into()),
        _ => Ok(rough),
    }
}

/// Squares and multiplies as Terraform's runtime does, so that the last digit agrees with it.
fn float_power(base: f64, exponent: f64) -> f64 {
    let magnitude = exponent.abs();
    let power = if magnitude == 0.5 {
        base.sqrt()
    } else if base == 0.0 || magnitude > f64::from(u32::MAX) {
        libm::pow(base, magnitude)
    } else {
        let whole = if magnitude.fract() > 0.5 { magnitude.ceil() } else { magnitude.floor() };
        let mut power =
            if whole == magnitude { 1.0 } else { libm::exp((magnitude - whole) * libm::log(base)) };
        let (mut square, mut bits) = (base, whole as u64);
        while bits != 0 {
            power *= if bits & 1 == 1 { square } else { 1.0 };
            (square, bits) = (square * square, bits >> 1);
        }
        power
    };
    if exponent < 0.0 { power.recip() } else { power }
}

fn sum(a: &Arguments<'_>) -> CallResult {
    if a.items(0).is_empty() {
        return Err(invalid(0, "an empty list has no sum").hint("To get 0 for it, sum `concat([0], list)`."));
    }
    let numbers = a.converted(0, &Type::list(Type::Number))?;
    let total = numbers.children().try_fold(Number::from(0), |total, item| -> CallResult<Number> {
        Ok(total.plus(item.as_number().ok_or_else(|| invalid(0, "no element may be null"))?)?)
    });
    total.map(Value::from)
}
