//! The marker on each object that we create, by which it is found after a crash.

use serde_json::{Value as Json, json};

use crate::providers::json::entries;
use crate::providers::{Attributes, Marker, ReadJson};

const PREFIX: &str = "kplan:";
const STACK_KEY: &str = "kplan_stack";
const MARK_KEY: &str = "kplan_marker";

/// What is left of Neutron's 255 characters beside a marker.
pub const DESCRIPTION_LIMIT: usize = 213;

/// A marker as text: `kplan:<stack>:<token>`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mark(String);

impl Mark {
    pub fn parse(text: &str) -> Option<Self> {
        let (stack, token) = text.strip_prefix(PREFIX)?.split_once(':')?;
        (is_id(stack) && is_id(token)).then(|| Self(text.to_owned()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn stack_id(&self) -> &str {
        self.0.split(':').nth(1).unwrap_or_default()
    }
}

impl From<&Marker> for Mark {
    fn from(marker: &Marker) -> Self {
        Self(format!("{PREFIX}{}:{}", marker.stack_id, marker.token))
    }
}

/// Where a kind of object can be given a marker in the very call that creates it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Marking {
    None,
    /// In brackets at the end of `description`.
    Description,
    /// Two entries of `tags`: the marker, and the stack alone. It holds the list filter's name.
    Tags(&'static str),
    /// Two entries of the map with this name: the marker, and the stack alone.
    Map(&'static str),
}

impl Marking {
    /// The field that holds the marker.
    pub fn field(self) -> Option<&'static str> {
        match self {
            Self::None => None,
            Self::Description => Some("description"),
            Self::Tags(_) => Some("tags"),
            Self::Map(field) => Some(field),
        }
    }

    /// Adds the marker to what `body` has in the field.
    pub fn put(self, body: &mut Attributes, mark: &Mark) {
        let Some(field) = self.field() else { return };
        let marked = match self {
            Self::Tags(_) => {
                let ours = [json!(stack_tag(mark.stack_id())), json!(mark.0)];
                body.items(field).iter().cloned().chain(ours).collect()
            }
            Self::Map(_) => {
                let mut map = entries(body.at(field).clone());
                map.extend([(STACK_KEY.into(), json!(mark.stack_id())), (MARK_KEY.into(), json!(mark.0))]);
                Json::Object(map)
            }
            _ => json!(described(body.string(field), mark)),
        };
        body.insert(field.to_owned(), marked);
    }

    pub fn find(self, document: &Json) -> Option<Mark> {
        match self {
            Self::None => None,
            Self::Description => Some(split(document.string("description"))?.1),
            Self::Tags(_) => document.strings("tags").into_iter().find_map(Mark::parse),
            Self::Map(field) => Mark::parse(document[field].string(MARK_KEY)),
        }
    }

    /// Takes the marker out of a document.
    pub fn take(self, document: &mut Json) -> Option<Mark> {
        let mark = self.find(document);
        let is_ours = |tag: &str| Mark::parse(tag).is_some() || tag.strip_prefix(PREFIX).is_some_and(is_id);
        match (self, document.get_mut(self.field()?)?) {
            (Self::Description, Json::String(text)) => *text = split(text)?.0,
            (Self::Tags(_), Json::Array(tags)) => tags.retain(|tag| !tag.as_str().is_some_and(is_ours)),
            (Self::Map(_), Json::Object(map)) => map.retain(|key, _| key != STACK_KEY && key != MARK_KEY),
            _ => {}
        }
        mark
    }

    /// The list filter for the objects that were created with this marker and description.
    pub(super) fn filter(self, mark: &Mark, description: &str) -> Option<(&'static str, String)> {
        match self {
            Self::Description => Some(("description", described(description, mark))),
            Self::Tags(filter) => Some((filter, mark.0.clone())),
            Self::Map(field @ "metadata") => Some((field, json!({ MARK_KEY: mark.0 }).to_string())),
            _ => None,
        }
    }

    /// The list filter for all objects of a stack.
    pub(super) fn stack_filter(self, stack_id: &str) -> Option<(&'static str, String)> {
        match self {
            Self::Tags(filter) => Some((filter, stack_tag(stack_id))),
            Self::Map(field @ "metadata") => Some((field, json!({ STACK_KEY: stack_id }).to_string())),
            _ => None,
        }
    }
}

fn is_id(text: &str) -> bool {
    text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn stack_tag(stack_id: &str) -> String {
    format!("{PREFIX}{stack_id}")
}

fn described(text: &str, mark: &Mark) -> String {
    if text.is_empty() { format!("[{}]", mark.0) } else { format!("{text} [{}]", mark.0) }
}

/// A description without its marker, which someone may have typed more text after.
fn split(description: &str) -> Option<(String, Mark)> {
    let (before, rest) = description.split_at(description.rfind(&format!("[{PREFIX}"))?);
    let (mark, after) = rest.strip_prefix('[')?.split_once(']')?;
    Some((format!("{}{after}", before.strip_suffix(' ').unwrap_or(before)), Mark::parse(mark)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mark() -> Mark {
        Mark::from(&Marker { stack_id: "0123456789abcdef".into(), token: "fedcba9876543210".into() })
    }

    #[test]
    fn a_marker_comes_off_without_a_trace() {
        for (marking, original) in [
            (Marking::Description, json!({"description": ""})),
            (Marking::Description, json!({"description": "ends in a space "})),
            (Marking::Description, json!({"description": "naïve [kplan:mine]"})),
            (Marking::Tags("tags"), json!({"tags": ["a", "kplan:mine"]})),
            (Marking::Map("metadata"), json!({"metadata": {"a": "b"}})),
        ] {
            assert_eq!(marking.find(&original), None);
            let mut body = entries(original.clone());
            marking.put(&mut body, &mark());
            let mut document = Json::Object(body);
            assert_eq!(marking.take(&mut document), Some(mark()));
            assert_eq!(document, original);
        }
    }

    #[test]
    fn the_longest_description_fills_neutrons_field() {
        assert_eq!(described(&"x".repeat(DESCRIPTION_LIMIT), &mark()).len(), 255);
    }
}
