//! A release's values.

use serde_json::{Map, Value as Json};

use crate::lang::{Type, Value};
use crate::providers::canonical::Checked;
use crate::providers::kubernetes::client::yaml_safe;
use crate::providers::kubernetes::documents::read_yaml;

/// The canonical form: one object. One that is written so keeps the marks of its parts.
pub fn merged(values: &Value) -> Checked {
    if values.as_entries().is_some() {
        return Ok(values.clone());
    }
    let mut all = Map::new();
    for part in values.as_items().unwrap_or(std::slice::from_ref(values)) {
        for layer in part.as_str().map_or_else(|| Ok(vec![part.to_stored()]), read_yaml)? {
            match layer {
                Json::Object(layer) => merge(&mut all, layer),
                Json::Null => {}
                _ => {
                    return Err(
                        "Values are an object, or YAML that holds one. For a file, use `file(…)`.".into()
                    );
                }
            }
        }
    }
    Ok(Value::from_stored_map(&all, &Type::Any))
}

fn merge(base: &mut Map<String, Json>, layer: Map<String, Json>) {
    for (key, value) in layer {
        match (base.get_mut(&key), value) {
            (Some(Json::Object(inner)), Json::Object(layer)) => merge(inner, layer),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

/// Stored values as Helm reads them.
pub fn as_input(stored: &Json) -> String {
    yaml_safe(&Value::from_stored(stored, &Type::Any).to_json_text())
}

/// Whether Helm's record holds the stored values. It rounds numbers to floats, and drops some nulls.
pub fn same(stored: &Json, recorded: &Json) -> bool {
    fn alike(one: &Json, other: &Json) -> bool {
        match (one, other) {
            (Json::Object(fields), Json::Object(others)) => {
                fields.keys().chain(others.keys()).all(|key| alike(&one[key], &other[key]))
            }
            (Json::Array(items), Json::Array(others)) => {
                items.len() == others.len() && items.iter().zip(others).all(|(one, other)| alike(one, other))
            }
            (Json::Number(one), Json::Number(other)) => one.as_f64() == other.as_f64(),
            _ => one == other,
        }
    }
    serde_json::from_str(&as_input(stored)).is_ok_and(|sent| alike(&sent, recorded))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn later_layers_win_key_by_key() {
        let object = Value::from_stored(&json!({"a": {"list": [3], "c": null}}), &Type::Any);
        let layers =
            Value::tuple(["a: {b: 1, list: [1, 2], c: 1}\nd: 0644".into(), "# empty".into(), object]);
        assert_eq!(
            merged(&layers).unwrap().to_stored(),
            json!({"a": {"b": 1, "list": [3], "c": null}, "d": 420})
        );
        assert!(merged(&"values.yaml".into()).unwrap_err().contains("file(…)"));
    }

    #[test]
    fn rounding_is_no_drift() {
        let stored =
            Value::from_json_text(r#"{"big": 12345678901234567890123, "one": 1, "no": null}"#).unwrap();
        assert!(same(&stored.to_stored(), &json!({"big": 1.2345678901234568e22, "one": 1.0})));
        assert!(!same(&stored.to_stored(), &json!({"big": 1.2345678901234568e22, "one": "1"})));
        assert!(!same(&json!({}), &json!({"added": false})));
    }
}
