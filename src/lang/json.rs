//! Values as JSON text, with exact numbers.

use std::collections::BTreeMap;
use std::fmt::Write;

use serde_json::value::RawValue;
use unicode_normalization::UnicodeNormalization;

use super::describe::composed;
use super::eval::budget::{Limit, MAX_DEPTH, Tally, check_text};
use super::{Data, Number, Type, Value};

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Compact,
    Pretty,
    /// Compact, with what could end a script in a web page escaped.
    HtmlSafe,
}

impl Value {
    /// Secrets come out in clear, and an unknown as null.
    pub fn to_json_text(&self) -> String {
        self.to_json(Style::Compact)
    }

    /// [`Value::to_json_text`], indented by two spaces.
    pub fn to_json_pretty(&self) -> String {
        self.to_json(Style::Pretty)
    }

    /// What `jsonencode` gives.
    pub(super) fn to_html_safe_json(&self) -> Result<String, Limit> {
        let text = self.to_json(Style::HtmlSafe);
        check_text(text.len()).map(|()| text)
    }

    fn to_json(&self, style: Style) -> String {
        let mut text = String::new();
        write_value(&mut text, self, style, 0);
        text
    }

    /// Arrays become tuples. The error gives a reason and a position, and none of the text.
    pub fn from_json_text(text: &str) -> Result<Value, String> {
        read(parse(text)?, 0, &mut Tally::default())
    }
}

fn write_value(out: &mut String, value: &Value, style: Style, depth: usize) {
    match &value.data {
        Data::Null(_) | Data::Unknown(_) => out.push_str("null"),
        Data::Bool(flag) => _ = write!(out, "{flag}"),
        Data::Number(number) => _ = write!(out, "{number}"),
        Data::String(text) => write_string(out, text, style),
        Data::Sequence(sequence) => {
            write_members(out, ['[', ']'], sequence.items().iter().map(|item| (None, item)), style, depth);
        }
        Data::Mapping(mapping) => {
            let members = mapping.entries().iter().map(|(key, value)| (Some(&**key), value));
            write_members(out, ['{', '}'], members, style, depth);
        }
    }
}

fn write_members<'a>(
    out: &mut String,
    [open, close]: [char; 2],
    members: impl ExactSizeIterator<Item = (Option<&'a str>, &'a Value)>,
    style: Style,
    depth: usize,
) {
    let broken = style == Style::Pretty && members.len() > 0;
    let new_line = |out: &mut String, depth: usize| {
        if broken {
            out.push('\n');
            out.extend(std::iter::repeat_n("  ", depth));
        }
    };
    out.push(open);
    for (position, (key, value)) in members.enumerate() {
        if position > 0 {
            out.push(',');
        }
        new_line(out, depth + 1);
        if let Some(key) = key {
            write_string(out, key, style);
            out.push_str(if broken { ": " } else { ":" });
        }
        write_value(out, value, style, depth + 1);
    }
    new_line(out, depth);
    out.push(close);
}

fn write_string(out: &mut String, text: &str, style: Style) {
    let unsafe_in_html =
        |c| style == Style::HtmlSafe && matches!(c, '<' | '>' | '&' | '\u{2028}' | '\u{2029}');
    out.push('"');
    for c in text.chars() {
        if style == Style::HtmlSafe && check_text(out.len()).is_err() {
            return;
        }
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            '\u{8}' => out.push_str("\\b"),
            '\u{c}' => out.push_str("\\f"),
            _ if c < ' ' || unsafe_in_html(c) => _ = write!(out, "\\u{:04x}", u32::from(c)),
            _ => out.push(c),
        }
    }
    out.push('"');
}

fn parse<'a, T: serde::Deserialize<'a>>(text: &'a str) -> Result<T, String> {
    serde_json::from_str(text).map_err(|error| error.to_string())
}

/// Goes down one level at a time, since only a raw value keeps all the digits of a number.
fn read(raw: &RawValue, depth: u32, tally: &mut Tally) -> Result<Value, String> {
    if depth > MAX_DEPTH {
        return Err(format!("it is nested more than {MAX_DEPTH} levels deep"));
    }
    tally.add_values(1).map_err(|limit| limit.to_string())?;
    let text = raw.get();
    Ok(match text.as_bytes().first() {
        Some(b'[') => {
            let items = parse::<Vec<&RawValue>>(text)?.into_iter().map(|item| read(item, depth + 1, tally));
            Value::tuple(items.collect::<Result<Vec<_>, _>>()?)
        }
        Some(b'{') => {
            let entries = parse::<BTreeMap<String, &RawValue>>(text)?.into_iter();
            let entries = entries
                .map(|(key, value)| Ok((key.nfc().collect::<String>(), read(value, depth + 1, tally)?)));
            Value::object(entries.collect::<Result<Vec<_>, String>>()?)
        }
        Some(b'"') => composed(&parse::<String>(text)?),
        Some(b't') => true.into(),
        Some(b'f') => false.into(),
        Some(b'n') => Value::null(Type::Any),
        _ => text.parse::<Number>()?.into(),
    })
}
