//! Tests of the messages against `tests/cases/syntax-errors.txt`.

use std::fmt::Write;

use itertools::Itertools;

use crate::lang::limits::MAX_SYNTAX_ERRORS;
use crate::lang::syntax::Parsed;
use crate::lang::{Diagnostics, SourceFile, parse_file};

const CASES: &str = include_str!("../../../../tests/cases/syntax-errors.txt");

fn errors(text: &str) -> Diagnostics {
    parse_file(&SourceFile::new("test.kp", text)).errors
}

fn report(text: &str) -> String {
    let mut report = String::new();
    for error in errors(text).0 {
        let mut positions = error.labels.iter().map(|(span, _)| {
            let line_so_far = text[..span.range().start].rsplit('\n').next().unwrap();
            format!("{}:{}", span.line(), line_so_far.chars().count() + 1)
        });
        writeln!(report, "{} {}", positions.join(" "), error.headline).unwrap();
        if let Some(hint) = error.hint {
            writeln!(report, "  {hint}").unwrap();
        }
    }
    report
}

/// Replaces each `<U+XXXX>` by its character.
fn with_characters(text: &str) -> String {
    let mut parts = text.split("<U+");
    let first = parts.next().unwrap().to_owned();
    parts.fold(first, |text, part| {
        let (code, rest) = part.split_once('>').unwrap();
        format!("{text}{}{rest}", char::from_u32(u32::from_str_radix(code, 16).unwrap()).unwrap())
    })
}

#[test]
fn every_case_gives_its_errors() {
    let mut wrong = String::new();
    for case in CASES.split("\n=== ").skip(1) {
        let (title, case) = case.split_once('\n').unwrap();
        let (text, expected) = case.split_once("\n---").unwrap();
        let actual = report(&with_characters(&format!("{text}\n")));
        if actual.trim() != expected.trim() || actual.is_empty() {
            writeln!(wrong, "=== {title}\n{text}\n---\n{actual}").unwrap();
        }
    }
    assert!(wrong.is_empty(), "these cases now give:\n{wrong}");
}

#[test]
fn the_number_of_errors_is_limited() {
    assert_eq!(errors(&"a = @\n".repeat(500)).0.len(), MAX_SYNTAX_ERRORS);
    assert_eq!(errors(&"a = 1\n".repeat(500)).0.len(), MAX_SYNTAX_ERRORS);
}

#[test]
fn no_cut_of_any_case_panics_or_fails_silently() {
    for case in CASES.split("\n=== ").filter_map(|case| case.split_once('\n')?.1.split_once("\n---")) {
        let text = with_characters(case.0);
        for (cut, _) in text.char_indices() {
            let Parsed { errors, further_errors, .. } = parse_file(&SourceFile::new("test.kp", &text[..cut]));
            assert!(errors.has_errors() || further_errors.0.is_empty(), "{text}");
            assert!(errors.0.iter().chain(&further_errors.0).all(|it| it.span().is_some()), "{text}");
        }
    }
}
