//! Escapes and Unicode normalization in strings and names.

use std::borrow::Cow;

use unicode_normalization::{UnicodeNormalization, is_nfc};

use super::builder::{Built, syntax_error};
use crate::lang::{Diagnostic, Span};

/// Unicode's composed form, so that texts which look the same are equal.
pub fn normalized(text: &str) -> Cow<'_, str> {
    if text.is_ascii() || is_nfc(text) { text.into() } else { text.nfc().collect::<String>().into() }
}

/// Reads `$${` and `%%{`, the only escapes outside quotes.
pub fn unescape_templates(text: &str) -> String {
    text.replace("$${", "${").replace("%%{", "%{")
}

/// The value of literal text between quotes.
pub fn unescape(span: &Span) -> Built<String> {
    let mut value = String::new();
    let mut rest = span.text();
    while let Some((plain, escape)) = rest.split_once('\\') {
        value += &unescape_templates(plain);
        let (found, length) = read_escape(escape);
        let start = span.range().end - escape.len();
        value.push(found.ok_or_else(|| bad_escape(&Span::new(&span.file, start - 1..start + length)))?);
        rest = &escape[length..];
    }
    Ok(value + &unescape_templates(rest))
}

/// The character that the text after a backslash stands for, and how many bytes say so.
fn read_escape(text: &str) -> (Option<char>, usize) {
    let code_point = |wanted: usize| {
        let digits = text.bytes().skip(1).take(wanted).take_while(u8::is_ascii_hexdigit).count();
        let code = u32::from_str_radix(&text[1..=digits], 16).ok().filter(|_| digits == wanted);
        (code.and_then(char::from_u32), 1 + digits)
    };
    match text.chars().next() {
        Some('n') => (Some('\n'), 1),
        Some('r') => (Some('\r'), 1),
        Some('t') => (Some('\t'), 1),
        Some(same @ ('"' | '\\')) => (Some(same), 1),
        Some('u') => code_point(4),
        Some('U') => code_point(8),
        other => (None, other.map_or(0, char::len_utf8)),
    }
}

fn bad_escape(span: &Span) -> Diagnostic {
    let hint = match span.text().chars().nth(1) {
        Some('$' | '%') => {
            r"`$` and `%` need no backslash. For a literal `${` or `%{`, write `$${` or `%%{`."
        }
        Some('\'') => "A single quote needs no backslash.",
        _ => r"For a backslash itself, as in a regular expression or a Windows path, write `\\`.",
    };
    syntax_error(span, format!("`{}` is not a valid escape", span.text()))
        .detail(r#"The escapes are `\n`, `\r`, `\t`, `\"`, `\\`, and a character's code as `\uNNNN` or `\UNNNNNNNN`."#)
        .hint(hint)
}
