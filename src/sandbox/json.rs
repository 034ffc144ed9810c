//! Access to JSON objects that cannot panic: what is missing, or of another type, reads as empty.

use serde_json::Value;

pub trait Json {
    fn text(&self, key: &str) -> &str;
    /// The text under `key`, unless it is missing, null or empty.
    fn given(&self, key: &str) -> Option<&str>;
    fn int(&self, key: &str) -> i64;
    fn flag(&self, key: &str) -> bool;
    fn items(&self, key: &str) -> &[Value];
    fn texts(&self, key: &str) -> impl Iterator<Item = &str>;
    fn entries(&self) -> impl Iterator<Item = (&String, &Value)>;
    fn set(&mut self, key: &str, value: impl Into<Value>);
    fn unset(&mut self, key: &str) -> Option<Value>;
    /// Sets each key of `other`.
    fn merge(&mut self, other: &Value);
    /// A copy with only these keys.
    fn pick(&self, keys: &[&str]) -> Value;
    /// A copy without the sandbox's own notes, whose keys start with `_`.
    fn public(&self) -> Value;
    fn without_nulls(self) -> Self;

    fn id(&self) -> &str {
        self.text("id")
    }

    fn project(&self) -> &str {
        self.text("project_id")
    }

    fn with(mut self, other: &Value) -> Self
    where
        Self: Sized,
    {
        self.merge(other);
        self
    }
}

impl Json for Value {
    fn text(&self, key: &str) -> &str {
        self[key].as_str().unwrap_or_default()
    }

    fn given(&self, key: &str) -> Option<&str> {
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

    fn pick(&self, keys: &[&str]) -> Value {
        keys.iter().filter_map(|key| Some((*key, self.get(key)?.clone()))).collect()
    }

    fn without_nulls(mut self) -> Self {
        if let Some(object) = self.as_object_mut() {
            object.retain(|_, value| !value.is_null());
        }
        self
    }

    fn public(&self) -> Value {
        let shown = self.entries().filter(|(key, _)| !key.starts_with('_'));
        shown.map(|(key, value)| (key.clone(), value.clone())).collect()
    }
}

/// A value as Python's `str` spells it, which is how the services quote it in messages.
pub fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => python(other),
    }
}

/// A value as Python's `repr` spells it.
pub fn python(value: &Value) -> String {
    match value {
        Value::Null => "None".into(),
        Value::Bool(true) => "True".into(),
        Value::Bool(false) => "False".into(),
        Value::Number(number) => number.to_string(),
        Value::String(text) => format!("'{text}'"),
        Value::Array(items) => format!("[{}]", items.iter().map(python).collect::<Vec<_>>().join(", ")),
        Value::Object(entries) => {
            let entries: Vec<_> =
                entries.iter().map(|(key, value)| format!("'{key}': {}", python(value))).collect();
            format!("{{{}}}", entries.join(", "))
        }
    }
}

/// The first item that equals an earlier one.
pub fn first_repeat<T: PartialEq>(items: &[T]) -> Option<&T> {
    let repeats = |(index, item): &(usize, &T)| items.iter().take(*index).any(|earlier| earlier == *item);
    items.iter().enumerate().find(repeats).map(|(_, item)| item)
}

/// Tags as the services keep them: sorted, each once.
pub fn tag_set<'a>(tags: impl IntoIterator<Item = &'a str>) -> Value {
    tags.into_iter().collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

/// Reads the Python literals that clients send for a map of texts, of which JSON is one spelling.
pub fn read_python(text: &str) -> Option<Value> {
    serde_json::from_str(text).or_else(|_| serde_json::from_str(&text.replace('\'', "\""))).ok()
}
