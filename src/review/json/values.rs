//! Values as Terraform's JSON has them, but with null for each secret.

use serde::{Serialize, Serializer, ser};
use serde_json::Value as Json;
use serde_json::value::RawValue;

use crate::lang::{Data, Path, Type, Value};

/// A value without its secrets. It is written with all the digits of its numbers.
pub(super) struct Redacted(Value);

/// An output's value.
#[derive(Serialize)]
pub struct Output {
    sensitive: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Redacted>,
}

/// Terraform's `change`.
#[derive(Serialize)]
pub(super) struct Difference {
    actions: Vec<&'static str>,
    before: Redacted,
    after: Redacted,
    after_unknown: Json,
    before_sensitive: Json,
    after_sensitive: Json,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub replace_paths: Vec<Path>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub importing: Option<Json>,
}

impl Redacted {
    pub fn of(value: &Value) -> Self {
        Self(redact(value))
    }
}

/// An unknown is left out of an object, and is null elsewhere.
fn redact(value: &Value) -> Value {
    match &value.data {
        _ if value.marks.sensitive => Value::null(Type::Any),
        Data::Sequence(_) => Value::tuple(value.children().map(redact)),
        Data::Mapping(mapping) => {
            let known = mapping.entries().iter().filter(|(_, entry)| !entry.is_unknown());
            Value::object(known.map(|(key, entry)| (key.clone(), redact(entry))))
        }
        _ => value.clone(),
    }
}

impl Serialize for Redacted {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        RawValue::from_string(self.0.to_json_text()).map_err(ser::Error::custom)?.serialize(serializer)
    }
}

impl Output {
    pub fn of(value: &Value) -> Self {
        let sensitive = value.holds_sensitive();
        Self { sensitive, value: (value.is_wholly_known() && !sensitive).then(|| Redacted::of(value)) }
    }
}

impl Difference {
    pub fn new(actions: Vec<&'static str>, before: Option<&Value>, after: Option<&Value>) -> Self {
        let [before, after] = [before, after].map(|side| side.unwrap_or(Value::NULL));
        Self {
            actions,
            after_unknown: match after.is_null() {
                true => Json::Object(Default::default()),
                false => mask(after, Value::is_unknown),
            },
            before_sensitive: sensitivity(before),
            after_sensitive: sensitivity(after),
            before: Redacted::of(before),
            after: Redacted::of(after),
            replace_paths: Vec::new(),
            importing: None,
        }
    }

    pub fn of_output(action: &'static str, before: Option<&Value>, after: Option<&Value>) -> Self {
        let sensitive = before.into_iter().chain(after).any(Value::holds_sensitive);
        let mut difference = Self::new(vec![action], before, after);
        if after.is_none_or(Value::is_wholly_known) {
            difference.after_unknown = false.into();
        }
        Self { before_sensitive: sensitive.into(), after_sensitive: sensitive.into(), ..difference }
    }
}

pub(super) fn sensitivity(value: &Value) -> Json {
    mask(value, |value| value.marks.sensitive)
}

/// The shape of `value`, with `true` where `applies` holds. The shape of a secret is secret too.
fn mask(value: &Value, applies: fn(&Value) -> bool) -> Json {
    match &value.data {
        _ if applies(value) => true.into(),
        _ if value.marks.sensitive => false.into(),
        Data::Sequence(_) => value.children().map(|item| mask(item, applies)).collect(),
        Data::Mapping(mapping) => {
            let entries =
                mapping.entries().iter().map(|(key, entry)| (key.to_string(), mask(entry, applies)));
            Json::Object(entries.filter(|(_, inner)| *inner != false).collect())
        }
        _ => false.into(),
    }
}
