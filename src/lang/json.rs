//! Converts between values and JSON text, keeping every digit of a number.

use std::collections::BTreeMap;
use std::io;

use serde::ser::{Error, Serialize, Serializer};
use serde_json::value::RawValue;

use super::eval::budget::{Limit, MAX_DEPTH, SizeCounter, check_text};
use super::syntax::normalized;
use super::{Data, Number, Type, Value};

/// A value as `serde_json` writes it: secrets in clear, and an unknown as null.
struct Json<'a>(&'a Value);

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match &self.0.data {
            Data::Null(_) | Data::Unknown(_) => out.serialize_none(),
            Data::Bool(flag) => out.serialize_bool(*flag),
            Data::Number(number) => {
                RawValue::from_string(number.to_string()).map_err(S::Error::custom)?.serialize(out)
            }
            Data::String(text) => out.serialize_str(text),
            Data::Sequence(sequence) => out.collect_seq(sequence.items().iter().map(Json)),
            Data::Mapping(mapping) => {
                out.collect_map(mapping.entries().iter().map(|(key, value)| (key, Json(value))))
            }
        }
    }
}

/// Collects JSON with what could end a script in a web page escaped. It fails at the limit on a string's length.
struct HtmlSafe(String);

impl io::Write for HtmlSafe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for c in String::from_utf8_lossy(bytes).chars() {
            match c {
                '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => self.0 += &format!("\\u{:04x}", u32::from(c)),
                _ => self.0.push(c),
            }
            check_text(self.0.len()).map_err(io::Error::other)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Value {
    /// Secrets come out in clear, and an unknown as null.
    pub fn to_json_text(&self) -> String {
        serde_json::to_string(&Json(self)).unwrap_or_default()
    }

    /// [`Value::to_json_text`], indented by two spaces.
    pub fn to_json_pretty(&self) -> String {
        serde_json::to_string_pretty(&Json(self)).unwrap_or_default()
    }

    /// What `jsonencode` gives.
    pub(super) fn to_html_safe_json(&self) -> Result<String, Limit> {
        let mut out = HtmlSafe(String::new());
        serde_json::to_writer(&mut out, &Json(self)).map_err(|_| Limit::Text)?;
        Ok(out.0)
    }

    /// Arrays become tuples. The error gives a reason and a position, and none of the text.
    pub fn from_json_text(text: &str) -> Result<Value, String> {
        read(parse(text)?, 0, &mut SizeCounter::default())
    }
}

fn parse<'a, T: serde::Deserialize<'a>>(text: &'a str) -> Result<T, String> {
    serde_json::from_str(text).map_err(|error| error.to_string())
}

/// Goes down one level at a time, since only a raw value keeps all the digits of a number.
fn read(raw: &RawValue, depth: u32, counter: &mut SizeCounter) -> Result<Value, String> {
    if depth > MAX_DEPTH {
        return Err(format!("it is nested more than {MAX_DEPTH} levels deep"));
    }
    counter.add_values(1).map_err(|limit| limit.to_string())?;
    let text = raw.get();
    Ok(match text.as_bytes().first() {
        Some(b'[') => {
            let items = parse::<Vec<&RawValue>>(text)?.into_iter().map(|item| read(item, depth + 1, counter));
            Value::tuple(items.collect::<Result<Vec<_>, _>>()?)
        }
        Some(b'{') => {
            let entries = parse::<BTreeMap<String, &RawValue>>(text)?.into_iter();
            let entries = entries
                .map(|(key, value)| Ok((normalized(&key).into_owned(), read(value, depth + 1, counter)?)));
            Value::object(entries.collect::<Result<Vec<_>, String>>()?)
        }
        Some(b'"') => Value::normalized(&parse::<String>(text)?),
        Some(b't') => true.into(),
        Some(b'f') => false.into(),
        Some(b'n') => Value::null(Type::Any),
        _ => text.parse::<Number>()?.into(),
    })
}
