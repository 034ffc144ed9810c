//! Functions on strings. Lengths and positions count what a reader sees as one character.

use unicode_segmentation::UnicodeSegmentation;

use super::signature::{Arguments, CallResult, Function, Kind, append, function, strings, text};
use crate::lang::eval::budget::{SizeCounter, check_text};

pub const STRING: &[(&str, Kind)] = &[("string", Kind::String)];
const PREFIXED: &[(&str, Kind)] = &[("string", Kind::String), ("prefix", Kind::String)];
const SUFFIXED: &[(&str, Kind)] = &[("string", Kind::String), ("suffix", Kind::String)];

#[rustfmt::skip]
pub const FUNCTIONS: &[Function] = &[
    function("chomp", STRING, Kind::String, "The string without the line breaks at its end.",
        |a| text(a.text(0).trim_end_matches(['\r', '\n']))),
    function("endswith", SUFFIXED, Kind::Bool, "Whether the string ends with the suffix.",
        |a| Ok(a.text(0).ends_with(a.text(1)).into())),
    function("indent", &[("spaces", Kind::Number), ("string", Kind::String)], Kind::String,
        "The string with spaces before every line but the first.", indent),
    function("join", &[("separator", Kind::String), ("lists", Kind::Strings)], Kind::String,
        "The elements of the lists, with the separator between them.", join).at_least(2),
    function("lower", STRING, Kind::String, "The string in lower case.",
        |a| text(a.text(0).chars().filter_map(|c| c.to_lowercase().next()).collect::<String>())),
    function("split", &[("separator", Kind::String), ("string", Kind::String)], Kind::Strings,
        "The pieces of the string between the separators.", split),
    function("startswith", PREFIXED, Kind::Bool, "Whether the string starts with the prefix.",
        |a| Ok(a.text(0).starts_with(a.text(1)).into())),
    function("strcontains", &[("string", Kind::String), ("part", Kind::String)], Kind::Bool,
        "Whether the part occurs in the string.",
        |a| Ok(a.text(0).contains(a.text(1)).into())),
    function("strrev", STRING, Kind::String, "The characters in reverse order.",
        |a| text(a.text(0).graphemes(true).rev().collect::<String>())),
    function("substr", &[("string", Kind::String), ("offset", Kind::Number), ("length", Kind::Number)],
        Kind::String, "A part of the string. A negative offset counts from the end; a length of -1 takes the rest.",
        substr),
    function("title", STRING, Kind::String, "The string with a capital at the start of each word.", title),
    function("trim", &[("string", Kind::String), ("characters", Kind::String)], Kind::String,
        "The string without any of these characters at either end.", trim),
    function("trimprefix", PREFIXED, Kind::String, "The string without the prefix, if it has it.",
        |a| text(a.text(0).strip_prefix(a.text(1)).unwrap_or(a.text(0)))),
    function("trimspace", STRING, Kind::String, "The string without white space at either end.",
        |a| text(a.text(0).trim())),
    function("trimsuffix", SUFFIXED, Kind::String, "The string without the suffix, if it has it.",
        |a| text(a.text(0).strip_suffix(a.text(1)).unwrap_or(a.text(0)))),
    function("upper", STRING, Kind::String, "The string in upper case.",
        |a| text(a.text(0).chars().map(capital).collect::<String>())),
];

pub fn character_count(text: &str) -> usize {
    text.graphemes(true).count()
}

/// Upper case that keeps one character one, as Go's does: `ß` stays as it is.
fn capital(c: char) -> char {
    let mut upper = c.to_uppercase();
    match c {
        _ if upper.len() == 1 => upper.next(),
        'ᾀ'..='ᾇ' | 'ᾐ'..='ᾗ' | 'ᾠ'..='ᾧ' => char::from_u32(u32::from(c) + 8),
        'ᾳ' | 'ῃ' | 'ῳ' => char::from_u32(u32::from(c) + 9),
        _ => None,
    }
    .unwrap_or(c)
}

/// Title case. Georgian has none, and a digraph capitalises only its first half.
fn initial(c: char) -> char {
    match c {
        'ა'..='ჿ' => c,
        'Ǆ'..='ǆ' => 'ǅ',
        'Ǉ'..='ǉ' => 'ǈ',
        'Ǌ'..='ǌ' => 'ǋ',
        'Ǳ'..='ǳ' => 'ǲ',
        _ => capital(c),
    }
}

fn indent(a: &Arguments<'_>) -> CallResult {
    let (spaces, original) = (a.count(0)?, a.text(1));
    let breaks = original.matches('\n').count();
    check_text(spaces.saturating_mul(breaks.max(1)).saturating_add(original.len()))?;
    text(original.replace('\n', &format!("\n{}", " ".repeat(spaces * breaks.min(1)))))
}

fn join(a: &Arguments<'_>) -> CallResult {
    let lists = (1..a.len()).map(|at| a.texts(at)).collect::<CallResult<Vec<_>>>()?;
    let mut joined = String::new();
    for (position, piece) in lists.iter().flatten().enumerate() {
        append(&mut joined, if position == 0 { "" } else { a.text(0) })?;
        append(&mut joined, piece)?;
    }
    text(joined)
}

fn split(a: &Arguments<'_>) -> CallResult {
    let separator = a.text(0);
    let pieces = || a.text(1).split(separator).filter(|piece| !separator.is_empty() || !piece.is_empty());
    SizeCounter::default().add_values(pieces().count() as u64)?;
    Ok(strings(pieces()))
}

fn substr(a: &Arguments<'_>) -> CallResult {
    let (original, offset) = (a.text(0), a.whole(1)?);
    let distance = usize::try_from(offset.unsigned_abs()).unwrap_or(usize::MAX);
    let start = if offset < 0 { character_count(original).saturating_sub(distance) } else { distance };
    let length = match a.whole(2)? {
        // Terraform takes the rest in this case, too.
        0 if offset < 0 => usize::MAX,
        length => usize::try_from(length).unwrap_or(usize::MAX),
    };
    text(original.graphemes(true).skip(start).take(length).collect::<String>())
}

fn title(a: &Arguments<'_>) -> CallResult {
    let separates =
        |c: char| if c.is_ascii() { !c.is_ascii_alphanumeric() && c != '_' } else { c.is_whitespace() };
    let pairs = std::iter::once(' ').chain(a.text(0).chars()).zip(a.text(0).chars());
    text(pairs.map(|(before, c)| if separates(before) { initial(c) } else { c }).collect::<String>())
}

fn trim(a: &Arguments<'_>) -> CallResult {
    let unwanted: std::collections::BTreeSet<char> = a.text(1).chars().collect();
    text(a.text(0).trim_matches(|c| unwanted.contains(&c)))
}
