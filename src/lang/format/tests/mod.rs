//! Tests of the formatter against `tests/cases/format.txt`.

mod random;

use super::*;

const CASES: &str = include_str!("../../../../tests/cases/format.txt");

fn formatted(text: &str) -> String {
    format(&SourceFile::new("test.kp", text)).unwrap_or_else(|errors| panic!("{text}\n{errors}"))
}

#[test]
fn every_case_gets_its_layout_and_keeps_it() {
    for case in CASES.split("\n=== ").skip(1) {
        let (title, case) = case.split_once('\n').unwrap();
        let (text, expected) = case.split_once("---\n").unwrap();
        assert_eq!(formatted(text), expected, "{title}");
        assert_eq!(formatted(expected), expected, "{title}, again");
    }
}

#[test]
fn the_ends_of_lines_and_of_the_file_are_kept() {
    let cases = [
        ("", ""),
        ("a=1", "a = 1"),
        ("a=1 \t\n \n\n ", "a = 1\n\n\n "),
        ("\u{FEFF}a=<<E\r\n x\r\nE\r\n# c\r\n", "a = <<E\r\n x\r\nE\r\n# c\r\n"),
    ];
    for (saved, expected) in cases {
        assert_eq!(format_bytes("test.kp", saved.as_bytes()).unwrap(), expected);
    }
}

#[test]
fn invalid_text_is_refused() {
    let errors = format_bytes("test.kp", b"a = [").unwrap_err();
    assert_eq!(errors.0[0].headline, "this `[` is never closed");
}
