//! `yamlencode`, byte for byte as Terraform's, since a digest of it may decide whether a server is replaced.

use std::fmt::Write;

use crate::lang::eval::budget::{Limit, check_text};
use crate::lang::{Data, Value};

/// A quoted string is folded at the first space after this column.
const WIDTH: usize = 80;

/// A longer key goes on a line of its own, after a `?`.
const LONGEST_SIMPLE_KEY: usize = 128;

/// What precedes a node on its line.
#[derive(Clone, Copy, PartialEq)]
enum Position {
    Document,
    /// After `key:`.
    AfterKey,
    /// After `-`, `?` or a `:` that starts its line, where a collection may begin at once.
    AfterIndicator,
}

#[derive(Default)]
struct Writer {
    text: String,
    column: usize,
}

pub fn write(value: &Value) -> Result<String, Limit> {
    let mut writer = Writer::default();
    writer.node(value, 0, Position::Document)?;
    writer.start_line(0)?;
    if matches!(value.data, Data::Null(_) | Data::Bool(_) | Data::Number(_)) {
        writer.text.push_str("...\n");
    }
    Ok(writer.text)
}

impl Writer {
    /// `indent` is where the members of the value, or its further lines, start.
    fn node(&mut self, value: &Value, indent: usize, start: Position) -> Result<(), Limit> {
        let empty = value.children().next().is_none();
        if start == Position::AfterIndicator || (start == Position::AfterKey && empty) {
            self.put(' ');
        }
        let on_new_line = |position: usize| position > 0 || start == Position::AfterKey;
        match &value.data {
            Data::Sequence(sequence) if !empty => {
                let indent = if start == Position::AfterKey { indent - 2 } else { indent };
                for (position, item) in sequence.items().iter().enumerate() {
                    if on_new_line(position) {
                        self.start_line(indent)?;
                    }
                    self.put('-');
                    self.node(item, indent + 2, Position::AfterIndicator)?;
                }
            }
            Data::Mapping(mapping) if !empty => {
                for (position, (key, value)) in mapping.entries().iter().enumerate() {
                    if on_new_line(position) {
                        self.start_line(indent)?;
                    }
                    self.entry(key, value, indent)?;
                }
            }
            Data::String(text) if is_literal(text) => self.literal(text, indent.max(2))?,
            Data::String(text) => self.quoted(text, Some(indent.max(2)))?,
            _ => value.to_json_text().chars().for_each(|c| self.put(c)),
        }
        Ok(())
    }

    fn entry(&mut self, key: &str, value: &Value, indent: usize) -> Result<(), Limit> {
        let simple = key.len() <= LONGEST_SIMPLE_KEY && !key.contains(is_break);
        if simple {
            self.quoted(key, None)?;
        } else {
            self.put('?');
            self.node(&key.into(), indent + 2, Position::AfterIndicator)?;
            self.start_line(indent)?;
        }
        self.put(':');
        self.node(value, indent + 2, if simple { Position::AfterKey } else { Position::AfterIndicator })
    }

    fn literal(&mut self, text: &str, indent: usize) -> Result<(), Limit> {
        self.put('|');
        if text.starts_with(|c| c == ' ' || is_break(c)) {
            self.put('2');
        }
        if is_open_ended(text) {
            self.put('+');
        } else if !text.ends_with(is_break) {
            self.put('-');
        }
        self.put('\n');
        for c in text.chars() {
            if self.column == 0 && !is_break(c) {
                self.start_line(indent)?;
            }
            self.put(c);
        }
        Ok(())
    }

    /// Long lines are folded when there is an `indent` for them.
    fn quoted(&mut self, text: &str, indent: Option<usize>) -> Result<(), Limit> {
        self.put('"');
        for (at, c) in text.char_indices() {
            check_text(self.text.len())?;
            let folds = c == ' '
                && self.column > WIDTH
                && at > 0
                && at + 1 < text.len()
                && !text[..at].ends_with(' ');
            match indent {
                Some(indent) if folds => {
                    self.start_line(indent)?;
                    if text[at + 1..].starts_with(' ') {
                        self.put('\\');
                    }
                }
                _ if is_printable(c) && !is_break(c) && c != '"' && c != '\\' => self.put(c),
                _ => self.escape(c),
            }
        }
        self.put('"');
        Ok(())
    }

    fn escape(&mut self, c: char) {
        const NAMED: &str = "\0\x07\x08\t\n\x0b\x0c\r\x1b\"\\\u{85}\u{2028}\u{2029}";
        const NAMES: &str = "0abtnvfre\"\\NLP";
        let before = self.text.len();
        _ = match (NAMED.chars().zip(NAMES.chars()).find(|(named, _)| *named == c), u32::from(c)) {
            (Some((_, name)), _) => write!(self.text, "\\{name}"),
            (_, code @ ..=0xff) => write!(self.text, "\\x{code:02X}"),
            (_, code @ ..=0xffff) => write!(self.text, "\\u{code:04X}"),
            (_, code) => write!(self.text, "\\U{code:08X}"),
        };
        self.column += self.text.len() - before;
    }

    fn start_line(&mut self, indent: usize) -> Result<(), Limit> {
        if self.column > 0 {
            self.put('\n');
        }
        (0..indent).for_each(|_| self.put(' '));
        check_text(self.text.len())
    }

    fn put(&mut self, c: char) {
        self.text.push(c);
        self.column = if is_break(c) { 0 } else { self.column + 1 };
    }
}

fn is_break(c: char) -> bool {
    matches!(c, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

fn is_printable(c: char) -> bool {
    matches!(c, '\n' | ' '..='~' | '\u{a0}'..='\u{fffd}') && c != '\u{feff}'
}

/// Whether the text goes in a `|` block, which can hold neither escapes nor spaces at a line's end.
fn is_literal(text: &str) -> bool {
    text.contains('\n')
        && text.chars().all(is_printable)
        && !text.split(is_break).any(|line| line.ends_with(' '))
}

/// Whether the text ends in an empty line.
fn is_open_ended(text: &str) -> bool {
    text.strip_suffix(is_break).is_some_and(|rest| rest.is_empty() || rest.ends_with(is_break))
}
