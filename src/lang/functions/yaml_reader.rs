//! `yamldecode`. It reads the parser's events, since scalars must get the types that Terraform gives them.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::{DateTime, NaiveDate, NaiveDateTime};
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, ScanError, Span, Tag};

use super::encoding::from_base64;
use super::signature::{CallError, CallResult, invalid};
use super::time::rfc3339;
use crate::lang::eval::budget::{Limit, MAX_DEPTH, SizeCounter};
use crate::lang::{Data, Number, Type, Value, convert};

struct Reader<'a, I: Iterator<Item = Result<(Event<'a>, Span), ScanError>>> {
    events: I,
    anchors: HashMap<usize, Value>,
    /// Counts an alias's value at each use, so that a short text cannot grow into a vast value.
    counter: SizeCounter,
    line: usize,
    /// The length of the text in characters, if its last line has content and no line break.
    open_end: Option<usize>,
    at_open_end: bool,
}

pub fn read(text: &str) -> CallResult {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let open_end = (!text.trim_end_matches(' ').ends_with(['\n', '\r'])).then(|| text.chars().count());
    let events = Parser::new_from_str(text);
    let mut reader = Reader {
        events,
        anchors: HashMap::new(),
        counter: SizeCounter::default(),
        line: 1,
        open_end,
        at_open_end: false,
    };
    let first = reader.next()?.ok_or_else(|| invalid(0, "this holds no YAML document"))?;
    let value = reader.node(first, 0)?;
    match reader.next()? {
        None => Ok(value),
        Some(_) => Err(reader.error("there must be only one document")),
    }
}

impl<'a, I: Iterator<Item = Result<(Event<'a>, Span), ScanError>>> Reader<'a, I> {
    fn error(&self, reason: &str) -> CallError {
        invalid(0, format!("in line {} of this YAML, {reason}", self.line))
    }

    /// The start of the next node; `None` at the end of a collection or of the text.
    fn next(&mut self) -> CallResult<Option<Event<'a>>> {
        for item in self.events.by_ref() {
            let (event, span) = item.map_err(|error| invalid(0, format!("this is not YAML: {error}")))?;
            self.line = span.start.line();
            self.at_open_end = self.open_end == Some(span.end.index());
            match event {
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => break,
                _ if event.is_node() => return Ok(Some(event)),
                _ => {}
            }
        }
        Ok(None)
    }

    fn node(&mut self, event: Event<'a>, depth: u32) -> CallResult {
        if depth > MAX_DEPTH {
            return Err(Limit::Depth.into());
        }
        let tag = event.tag().map(Tag::core_suffix);
        let value = match (&event, tag) {
            (Event::Scalar { value, style, .. }, _) => {
                let block = matches!(style, ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. });
                // The parser makes up a line break for a block whose last line ends the text without one.
                let cut = value.strip_suffix('\n').filter(|_| block && self.at_open_end);
                let plain = matches!(style, ScalarStyle::Plain { .. });
                scalar(cut.unwrap_or(value), plain, event.tag()).map_err(|reason| self.error(reason))?
            }
            (Event::SequenceStart { .. }, None | Some(Some("seq"))) => self.sequence(depth + 1)?,
            (Event::MappingStart { .. }, None | Some(Some("map"))) => self.mapping(depth + 1)?,
            (_, Some(_)) => return Err(self.error("the tag is not supported")),
            _ => {
                let anchored = event.alias_id().and_then(|id| self.anchors.get(&id)).cloned();
                let value =
                    anchored.ok_or_else(|| self.error("an alias must follow the whole of its anchor"))?;
                self.counter.add(&value)?;
                if value.depth() + depth > MAX_DEPTH {
                    return Err(Limit::Depth.into());
                }
                return Ok(value);
            }
        };
        self.counter.add_values(1)?;
        self.anchors.extend(event.anchor_id().map(|id| (id, value.clone())));
        Ok(value)
    }

    fn sequence(&mut self, depth: u32) -> CallResult {
        let mut items = Vec::new();
        while let Some(event) = self.next()? {
            items.push(self.node(event, depth)?);
        }
        Ok(Value::tuple(items))
    }

    fn mapping(&mut self, depth: u32) -> CallResult {
        let mut entries: Vec<(Arc<str>, Value)> = Vec::new();
        while let Some(event) = self.next()? {
            let merges = match event.tag() {
                Some(tag) => tag.original() == "!!merge",
                None => matches!(event.scalar(), Some(("<<", ScalarStyle::Plain { .. }))),
            };
            let key = if merges { None } else { Some(self.node(event, depth)?) };
            let event = self.next()?.ok_or_else(|| self.error("a key has no value"))?;
            let value = self.node(event, depth)?;
            match key.map(|key| convert(&key, &Type::String).map(|key| key.data)) {
                Some(Ok(Data::String(key))) => entries.push((key, value)),
                Some(_) => return Err(self.error("a key must be a string")),
                None => entries.extend_from_slice(
                    value.as_entries().ok_or_else(|| self.error("`<<` merges only one mapping"))?,
                ),
            }
        }
        Ok(Value::object(entries))
    }
}

fn scalar(text: &str, plain: bool, tag: Option<&Tag>) -> Result<Value, &'static str> {
    let original = tag.map(Tag::original);
    let tagged = match original
        .as_deref()
        .map(|tag| tag.trim_start_matches("!<tag:yaml.org,2002:").trim_end_matches('>'))
    {
        None if !plain => return Ok(Value::normalized(text)),
        None => return Ok(implicit(text)?.unwrap_or_else(|| Value::normalized(text))),
        Some(tag) => tag.trim_start_matches("!!"),
    };
    let value = match tagged {
        "str" => Some(Value::normalized(text)),
        "binary" => from_base64(text).ok().map(|_| text.into()),
        "null" | "bool" | "int" | "float" | "timestamp" if !plain => Some(Value::normalized(text)),
        "null" => Some(Value::null(Type::Any)),
        "bool" => implicit(text)?.filter(|value| value.as_bool().is_some()),
        "int" | "float" => number(&text.replace('_', "")),
        "timestamp" => timestamp(text),
        _ => return Err("the tag is not supported"),
    };
    value.ok_or("the value does not fit its tag")
}

/// What a scalar without quotes or a tag means, unless it is just text.
fn implicit(text: &str) -> Result<Option<Value>, &'static str> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Value::null(Type::Any)),
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
            Some(true.into())
        }
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            Some(false.into())
        }
        _ if matches!(
            text.trim_start_matches(['+', '-']),
            ".inf" | ".Inf" | ".INF" | ".nan" | ".NaN" | ".NAN"
        ) =>
        {
            return Err("a number must be finite");
        }
        _ => timestamp(text).or_else(|| number(text)),
    })
}

fn number(text: &str) -> Option<Value> {
    let in_base = |prefix: &str, base: u32| {
        let digits = text.strip_prefix(prefix).filter(|digits| !digits.starts_with('+'))?;
        u64::from_str_radix(digits, base).ok().map(|whole| whole.to_string())
    };
    let decimal = in_base("0x", 16).or_else(|| in_base("0o", 8));
    decimal.as_deref().unwrap_or(text).parse::<Number>().ok().map(Value::from)
}

fn timestamp(text: &str) -> Option<Value> {
    let (year, rest) = text.split_at_checked(4)?;
    if !year.bytes().all(|byte| byte.is_ascii_digit()) || !rest.starts_with('-') {
        return None;
    }
    let zoned = || {
        let text = text.replace('t', "T").replace('Z', "+00:00");
        DateTime::parse_from_str(&text, "%Y-%m-%dT%H:%M:%S%.f%:z").ok().filter(|_| !text.contains(' '))
    };
    let local = NaiveDateTime::parse_from_str(text, "%Y-%m-%d %H:%M:%S%.f").ok();
    let local = local.or_else(|| NaiveDate::parse_from_str(text, "%Y-%m-%d").ok()?.and_hms_opt(0, 0, 0));
    local.map(|time| time.and_utc().fixed_offset()).or_else(zoned).map(|time| rfc3339(&time).into())
}
