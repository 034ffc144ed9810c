//! `format` and `formatlist`, with the verbs of Go's `fmt` that Terraform has.

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, RoundingMode, Zero};
use unicode_segmentation::UnicodeSegmentation;

use super::signature::{Arguments, CallResult, Flow, Function, Kind, append, function, invalid, text};
use super::string::character_count;
use crate::lang::describe::{counted, quote_short};
use crate::lang::eval::budget::{Limit, SizeCounter, check_text};
use crate::lang::{Data, Number, Type, Value, convert};

const PARAMETERS: &[(&str, Kind)] = &[("format", Kind::String), ("values", Kind::Nullable)];

/// No number has more digits than this to show.
const MAX_PRECISION: usize = 10_000;

#[rustfmt::skip]
pub const FUNCTIONS: &[Function] = &[
    function("format", PARAMETERS, Kind::String,
        "The values, laid out by `%s`, `%q`, `%d`, `%b`, `%o`, `%x`, `%f`, `%e`, `%g`, `%t` and `%v`, as in `%03d`.",
        |a| text(format(a.text(0), &a[1..])?)).at_least(1),
    function("formatlist", PARAMETERS, Kind::Strings,
        "`format` for each position of the lists; a value that is no list is used every time.",
        formatlist).at_least(1).flow(Flow::Moves),
];

/// One `%…` of a format.
struct Verb<'a> {
    written: &'a str,
    flags: &'a str,
    width: usize,
    precision: Option<usize>,
    /// Counted from 1.
    index: Option<usize>,
    letter: char,
}

fn formatlist(a: &Arguments<'_>) -> CallResult {
    let mut lengths = a.iter().enumerate().filter_map(|(at, value)| Some((at, value.as_items()?.len())));
    let rows = lengths.next().map_or(1, |(_, length)| length);
    if let Some((at, length)) = lengths.find(|(_, length)| *length != rows) {
        return Err(invalid(
            at,
            format!("this has {}, but an earlier list has {rows}", counted(length, "element")),
        ));
    }
    let mut counter = SizeCounter::default();
    let lines = (0..rows).map(|row| {
        let values: Vec<_> =
            a[1..].iter().map(|v| v.as_items().map_or(v, |items| &items[row]).clone()).collect();
        let line = match values.iter().all(Value::is_wholly_known) {
            true => text(format(a.text(0), &values)?)?,
            false => Value::unknown(Type::String),
        };
        counter.add(&line)?;
        a.evaluator
            .budget
            .spend_on(line.size() + a[0].size() + values.iter().map(Value::size).sum::<u64>())?;
        Ok(line.marked(&Value::deep_marks_of(&values)))
    });
    Ok(Value::list(Type::String, lines.collect::<CallResult<Vec<_>>>()?))
}

/// In an error, the format is argument 0 and the values count from 1.
fn format(mut rest: &str, values: &[Value]) -> CallResult<String> {
    let (mut out, mut last, mut highest) = (String::new(), 0, 0);
    while let Some(start) = rest.find('%') {
        append(&mut out, &rest[..start])?;
        if let Some(after) = rest[start..].strip_prefix("%%") {
            out.push('%');
            rest = after;
            continue;
        }
        let verb = Verb::parse(&rest[start..]).ok_or_else(|| {
            invalid(0, format!("no verb starts at {}", quote_short(&rest[start..])))
                .hint("Write `%%` for a percent sign.")
        })?;
        rest = &rest[start + verb.written.len()..];
        last = verb.index.unwrap_or(last + 1);
        highest = highest.max(last);
        let value = values.get(last - 1).ok_or_else(|| {
            invalid(0, format!("`{}` needs value {last}, but there are only {}", verb.written, values.len()))
        })?;
        append(&mut out, &verb.apply(value, last)?)?;
    }
    if highest < values.len() {
        return Err(invalid(highest + 1, "the format has no verb for this value"));
    }
    append(&mut out, rest)?;
    Ok(out)
}

impl<'a> Verb<'a> {
    fn parse(source: &'a str) -> Option<Self> {
        let number = |text: &'a str| {
            let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
            (if digits.is_empty() { 0 } else { digits.parse().unwrap_or(usize::MAX) }, rest)
        };
        let after_flags = source[1..].trim_start_matches(['0', '#', '-', '+', ' ']);
        let flags = &source[1..source.len() - after_flags.len()];
        let (width, rest) = number(after_flags);
        let (precision, rest) =
            rest.strip_prefix('.').map(number).map_or((None, rest), |(n, rest)| (Some(n), rest));
        let (index, rest) = match rest.strip_prefix('[').filter(|rest| !rest.starts_with('0')).map(number) {
            Some((index @ 1.., rest)) => (Some(index), rest.strip_prefix(']')?),
            _ => (None, rest),
        };
        let letter = rest.chars().next().filter(|letter| "vtbdoxXeEfgGsq".contains(*letter))?;
        Some(Self { written: &source[..=source.len() - rest.len()], flags, width, precision, index, letter })
    }

    fn has(&self, flag: char) -> bool {
        self.flags.contains(flag)
    }

    fn apply(&self, value: &Value, at: usize) -> CallResult<String> {
        check_text(self.width)?;
        let bad_input = |reason: &str| invalid(at, format!("for `{}`, {reason}", self.written));
        let ty = match self.letter {
            'v' => Type::Any,
            _ if value.is_null() => return Err(bad_input("the value must not be null")),
            't' => Type::Bool,
            's' | 'q' => Type::String,
            _ => Type::Number,
        };
        let value = convert(value, &ty).map_err(|error| bad_input(&error.message))?;
        Ok(match (self.letter, &value.data) {
            ('v', Data::String(text)) if !self.has('#') => self.pad(text),
            ('v', Data::Number(number)) if !self.has('#') => {
                let sign = if number.is_negative() { "-" } else { "" };
                self.pad(&format!("{sign}{}", general(&number.decimal().abs(), None)))
            }
            ('v', _) => self.pad(&value.to_html_safe_json()?),
            (_, Data::String(text)) => {
                let longest = self.precision.filter(|precision| *precision > 0).unwrap_or(usize::MAX);
                let cut: String = text.graphemes(true).take(longest).collect();
                self.pad(&if self.letter == 'q' { Value::from(cut).to_html_safe_json()? } else { cut })
            }
            (_, Data::Number(_)) if self.precision > Some(MAX_PRECISION) => return Err(Limit::Digits.into()),
            ('b' | 'd' | 'o' | 'x' | 'X', Data::Number(number)) => self
                .integer(number, &number.to_bigint().ok_or_else(|| bad_input("a whole number is required"))?),
            (_, Data::Number(number)) => self.fraction(number),
            _ => value.to_json_text(),
        })
    }

    fn pad(&self, text: &str) -> String {
        let missing = if self.width == 0 { 0 } else { self.width.saturating_sub(character_count(text)) };
        let padding = if self.has('0') { "0" } else { " " }.repeat(missing);
        if self.has('-') { format!("{text}{padding}") } else { padding + text }
    }

    fn integer(&self, number: &Number, whole: &BigInt) -> String {
        let (radix, prefix) = match self.letter {
            'b' => (2, "0b"),
            'o' => (8, "0"),
            'd' => (10, ""),
            _ => (16, "0x"),
        };
        if whole.is_zero() && self.precision == Some(0) {
            return String::new();
        }
        let digits = whole.magnitude().to_str_radix(radix);
        let digits = "0".repeat(self.precision.unwrap_or(0).saturating_sub(digits.len())) + &digits;
        let zeros = self.has('0') && !self.has('-') && self.precision.is_none();
        self.pad_number(number, if self.has('#') { prefix } else { "" }, &digits, zeros)
    }

    fn fraction(&self, number: &Number) -> String {
        let decimals = self.precision.unwrap_or(6);
        let magnitude = number.abs().for_rounding();
        let digits = match self.letter {
            'f' => magnitude.with_scale_round(decimals as i64, RoundingMode::HalfEven).to_plain_string(),
            'e' | 'E' => scientific(&rounded(&magnitude, decimals + 1), decimals),
            _ if self.precision.is_none() => general(&number.decimal().abs(), None),
            _ => general(&rounded(&magnitude, decimals.max(1)), Some(decimals.max(1))),
        };
        self.pad_number(number, "", &digits, self.has('0'))
    }

    fn pad_number(&self, number: &Number, prefix: &str, digits: &str, zeros: bool) -> String {
        let sign = match number.is_negative() {
            true => "-",
            false => ["+", " "].into_iter().find(|flag| self.flags.contains(flag)).unwrap_or_default(),
        };
        let missing = self.width.saturating_sub(sign.len() + prefix.len() + digits.len());
        let padding = if zeros { "0" } else { " " }.repeat(missing);
        let padded = match (zeros, self.has('-')) {
            (true, _) => format!("{sign}{prefix}{padding}{digits}"),
            (_, true) => format!("{sign}{prefix}{digits}{padding}"),
            _ => format!("{padding}{sign}{prefix}{digits}"),
        };
        if self.letter.is_ascii_uppercase() { padded.to_ascii_uppercase() } else { padded }
    }
}

/// The significant digits, and the power of ten of the first.
fn significant(magnitude: &BigDecimal) -> (String, i64) {
    let (digits, scale) = magnitude.normalized().into_bigint_and_scale();
    let digits = digits.to_string();
    let exponent = digits.len() as i64 - scale - 1;
    (digits, exponent)
}

fn rounded(magnitude: &BigDecimal, digits: usize) -> BigDecimal {
    magnitude.with_scale_round(digits as i64 - 1 - significant(magnitude).1, RoundingMode::HalfEven)
}

fn scientific(magnitude: &BigDecimal, decimals: usize) -> String {
    let (digits, exponent) = significant(magnitude);
    let point = if decimals == 0 { "" } else { "." };
    format!("{}{point}{:0<decimals$}e{exponent:+03}", &digits[..1], &digits[1..])
}

/// With an exponent only when the number is very large or very small.
fn general(magnitude: &BigDecimal, precision: Option<usize>) -> String {
    let (digits, exponent) = significant(magnitude);
    if (-4..precision.unwrap_or(6) as i64).contains(&exponent) {
        magnitude.normalized().to_plain_string()
    } else {
        scientific(magnitude, digits.len() - 1)
    }
}
