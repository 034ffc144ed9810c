//! Functions on RFC 3339 timestamps. None of them reads the clock.

use chrono::{DateTime, FixedOffset, SecondsFormat, TimeDelta, Timelike};

use super::signature::{Arguments, CallResult, Function, Kind, append, function, invalid, text};
use crate::lang::Number;
use crate::lang::describe::quote_short;

type Time = DateTime<FixedOffset>;

#[rustfmt::skip]
pub const FUNCTIONS: &[Function] = &[
    function("formatdate", &[("format", Kind::String), ("timestamp", Kind::String)], Kind::String,
        "The time in a layout such as `YYYY-MM-DD hh:mm:ss ZZZ`; plain text goes in single quotes.", formatdate),
    function("timeadd", &[("timestamp", Kind::String), ("duration", Kind::String)], Kind::String,
        "The time after a duration such as `1h30m` or `-10s`.", timeadd),
    function("timecmp", &[("first", Kind::String), ("second", Kind::String)], Kind::Number,
        "-1, 0 or 1, as the first time is before, at or after the second.",
        |a| Ok((timestamp(a, 0)?.cmp(&timestamp(a, 1)?) as i64).into())),
];

pub fn rfc3339(time: &Time) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}

fn timestamp(a: &Arguments<'_>, at: usize) -> CallResult<Time> {
    // chrono also takes a blank, lower case and leap seconds, which Terraform refuses.
    let strict = |time: &Time| !a.text(at).contains([' ', 't', 'z']) && time.nanosecond() < 1_000_000_000;
    let time = DateTime::parse_from_rfc3339(a.text(at)).ok().filter(strict);
    time.ok_or_else(|| invalid(at, "a timestamp such as \"2030-01-31T12:00:00Z\" is required"))
}

fn timeadd(a: &Arguments<'_>) -> CallResult {
    let start = timestamp(a, 0)?;
    let end = nanoseconds(a.text(1))
        .and_then(|duration| start.checked_add_signed(TimeDelta::nanoseconds(duration)));
    let reason =
        "a duration such as \"1h30m\" is required, in h, m, s, ms, us or ns and of less than 292 years";
    text(rfc3339(&end.ok_or_else(|| invalid(1, reason))?))
}

fn nanoseconds(duration: &str) -> Option<i64> {
    let mut rest = duration.strip_prefix(['+', '-']).unwrap_or(duration);
    if rest == "0" {
        return Some(0);
    }
    let numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut total = 0i64;
    loop {
        let (amount, tail) = rest.split_at(rest.find(|c| !numeric(c))?);
        let (unit, tail) = tail.split_at(tail.find(numeric).unwrap_or(tail.len()));
        let unit = match unit {
            "ns" => 1,
            // The micro sign, and the Greek letter.
            "us" | "µs" | "μs" => 1_000,
            "ms" => 1_000_000,
            "s" => 1_000_000_000,
            "m" => 60_000_000_000,
            "h" => 3_600_000_000_000,
            _ => return None,
        };
        total =
            total.checked_add(amount.parse::<Number>().ok()?.times(&unit.into()).ok()?.floor().to_i64()?)?;
        rest = tail;
        if rest.is_empty() {
            return Some(if duration.starts_with('-') { -total } else { total });
        }
    }
}

fn formatdate(a: &Arguments<'_>) -> CallResult {
    let time = timestamp(a, 1)?;
    let (mut out, mut rest, mut quoted) = (String::new(), a.text(0), false);
    while let Some(c) = rest.chars().next() {
        let mut length = c.len_utf8();
        if rest.starts_with("''") {
            out.push('\'');
            length = 2;
        } else if c == '\'' {
            quoted = !quoted;
        } else if quoted || !c.is_ascii_alphabetic() {
            out.push(c);
        } else {
            length = rest.len() - rest.trim_start_matches(c).len();
            append(&mut out, &field(&time, &rest[..length])?)?;
        }
        rest = &rest[length..];
    }
    if quoted { Err(invalid(0, "a single quote is never closed")) } else { text(out) }
}

fn field(time: &Time, letters: &str) -> CallResult<String> {
    let utc = time.offset().local_minus_utc() == 0;
    let layout = match letters {
        "YYYY" => "%Y",
        "YY" => "%y",
        "MMMM" => "%B",
        "MMM" => "%b",
        "MM" => "%m",
        "M" => "%-m",
        "DD" => "%d",
        "D" => "%-d",
        "EEEE" => "%A",
        "EEE" => "%a",
        // As in Terraform, `hh` counts to 24 and `HH` to 12.
        "hh" => "%H",
        "h" => "%-H",
        "HH" => "%I",
        "H" => "%-I",
        "AA" => "%p",
        "aa" => "%P",
        "mm" => "%M",
        "m" => "%-M",
        "ss" => "%S",
        "s" => "%-S",
        "Z" if utc => "Z",
        "ZZZ" if utc => "UTC",
        "ZZZ" | "ZZZZ" => "%z",
        "Z" | "ZZZZZ" => "%:z",
        _ => {
            let error = invalid(0, format!("{} stands for no part of a date", quote_short(letters)));
            return Err(error.hint("Put plain text in single quotes, as in `YYYY-MM-DD'T'hh:mm`."));
        }
    };
    Ok(time.format(layout).to_string())
}
