//! Access to JSON objects that cannot panic: what is missing, or of another type, reads as empty.

use itertools::Itertools;
use serde_json::Value;

pub trait Json: Sized {
    fn text(&self, key: &str) -> &str;
    /// The text under `key`, unless it is missing, null or empty.
    fn non_empty(&self, key: &str) -> Option<&str>;
    fn int(&self, key: &str) -> i64;
    fn flag(&self, key: &str) -> bool;
    fn items(&self, key: &str) -> &[Value];
    fn texts(&self, key: &str) -> impl Iterator<Item = &str>;
    fn entries(&self) -> impl Iterator<Item = (&String, &Value)>;
    fn set(&mut self, key: &str, value: impl Into<Value>);
    fn unset(&mut self, key: &str) -> Option<Value>;
    /// Sets each key of `other`.
    fn merge(&mut self, other: &Value);
    fn has_id_or_name(&self, wanted: &str) -> bool;
    /// A copy with only these keys.
    fn pick(&self, keys: &[&str]) -> Value;
    /// A copy with only the entries that `keep` accepts.
    fn select(&self, keep: impl Fn(&str, &Value) -> bool) -> Value;

    fn id(&self) -> &str {
        self.text("id")
    }

    fn project(&self) -> &str {
        self.text("project_id")
    }

    fn has_text(&self, key: &str) -> bool {
        self.non_empty(key).is_some()
    }

    /// Whether the list under `key` has this text.
    fn lists(&self, key: &str, wanted: &str) -> bool {
        self.texts(key).any(|text| text == wanted)
    }

    /// A copy without these keys.
    fn without(&self, keys: &[&str]) -> Value {
        self.select(|key, _| !keys.contains(&key))
    }

    /// A copy without the sandbox's internal fields, whose keys start with `_`.
    fn public(&self) -> Value {
        self.select(|key, _| !key.starts_with('_'))
    }

    fn with(mut self, other: &Value) -> Self {
        self.merge(other);
        self
    }
}

impl Json for Value {
    fn text(&self, key: &str) -> &str {
        self[key].as_str().unwrap_or_default()
    }

    fn non_empty(&self, key: &str) -> Option<&str> {
        self[key].as_str().filter(|text| !text.is_empty())
    }

    fn int(&self, key: &str) -> i64 {
        self[key].as_i64().unwrap_or_default()
    }

    fn flag(&self, key: &str) -> bool {
        self[key] == true
    }

    fn items(&self, key: &str) -> &[Value] {
        self[key].as_array().map_or(&[], Vec::as_slice)
    }

    fn texts(&self, key: &str) -> impl Iterator<Item = &str> {
        self.items(key).iter().filter_map(Value::as_str)
    }

    fn entries(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.as_object().into_iter().flatten()
    }

    fn set(&mut self, key: &str, value: impl Into<Value>) {
        if let Some(object) = self.as_object_mut() {
            object.insert(key.to_owned(), value.into());
        }
    }

    fn unset(&mut self, key: &str) -> Option<Value> {
        self.as_object_mut()?.remove(key)
    }

    fn merge(&mut self, other: &Value) {
        for (key, value) in other.entries() {
            self.set(key, value.clone());
        }
    }

    fn has_id_or_name(&self, wanted: &str) -> bool {
        self.id() == wanted || self["name"] == wanted
    }

    fn pick(&self, keys: &[&str]) -> Value {
        keys.iter().filter_map(|key| Some((*key, self.get(key)?.clone()))).collect()
    }

    fn select(&self, keep: impl Fn(&str, &Value) -> bool) -> Value {
        let kept = self.entries().filter(|(key, value)| keep(key, value));
        kept.map(|(key, value)| (key.clone(), value.clone())).collect()
    }
}

/// A value as Python's `str` spells it, which is how the services quote it in messages.
pub fn python_str(value: &Value) -> String {
    value.as_str().map_or_else(|| python_repr(value), str::to_owned)
}

/// A value as Python's `repr` spells it.
pub fn python_repr(value: &Value) -> String {
    match value {
        Value::Null => "None".into(),
        Value::Bool(true) => "True".into(),
        Value::Bool(false) => "False".into(),
        Value::Number(number) => number.to_string(),
        Value::String(text) => format!("'{text}'"),
        Value::Array(items) => format!("[{}]", items.iter().map(python_repr).join(", ")),
        Value::Object(entries) => {
            let mut entries = entries.iter().map(|(key, value)| format!("'{key}': {}", python_repr(value)));
            format!("{{{}}}", entries.join(", "))
        }
    }
}

/// Tags as the services keep them: sorted, each once.
pub fn tag_set<'a>(tags: impl IntoIterator<Item = &'a str>) -> Value {
    tags.into_iter().sorted().dedup().collect()
}

/// Reads the Python literals that clients send for a map of texts, of which JSON is one spelling.
pub fn read_python(text: &str) -> Option<Value> {
    serde_json::from_str(text).or_else(|_| serde_json::from_str(&text.replace('\'', "\""))).ok()
}
