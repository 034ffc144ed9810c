//! Converts values to and from `serde_json`'s, in which state holds them and providers exchange them.

use serde_json::{Map, Value as Json};

use super::{Data, Number, Type, Value};

/// The only key of an object that stands for a number which JSON readers would round.
const EXACT_NUMBER: &str = "$kplan:number";

impl Value {
    /// Secrets come out in clear. An unknown is left out of an object, and is null elsewhere.
    pub fn to_stored(&self) -> Json {
        match &self.data {
            Data::Null(_) | Data::Unknown(_) => Json::Null,
            Data::Bool(flag) => Json::Bool(*flag),
            Data::Number(number) => stored_number(number),
            Data::String(text) => Json::String(text.to_string()),
            Data::Sequence(sequence) => sequence.items().iter().map(Value::to_stored).collect(),
            Data::Mapping(_) => Json::Object(self.to_stored_map()),
        }
    }

    /// [`Value::to_stored`] for an object; empty for anything else.
    pub fn to_stored_map(&self) -> Map<String, Json> {
        let known = self.as_entries().unwrap_or_default().iter().filter(|(_, value)| !value.is_unknown());
        known.map(|(key, value)| (key.to_string(), value.to_stored())).collect()
    }

    /// Reads `json` as `ty`. A part that does not fit keeps its JSON type. An object type decides which
    /// attributes there are: missing ones are null and others are dropped.
    pub fn from_stored(json: &Json, ty: &Type) -> Value {
        let all = |items: &[Json], ty: &Type| -> Vec<Value> {
            items.iter().map(|item| Value::from_stored(item, ty)).collect()
        };
        match (json, ty) {
            (Json::Null, _) => Value::null(ty.clone()),
            (Json::Bool(flag), _) => Value::from(*flag),
            (Json::Number(number), _) => {
                number.to_string().parse::<Number>().map_or_else(|_| Value::null(ty.clone()), Value::from)
            }
            (Json::String(text), _) => Value::from(text.as_str()),
            (Json::Array(items), Type::List(element)) => {
                Value::list((**element).clone(), all(items, element))
            }
            (Json::Array(items), Type::Set(element)) => Value::set((**element).clone(), all(items, element)),
            (Json::Array(items), Type::Tuple(types)) if items.len() == types.len() => {
                Value::tuple(items.iter().zip(types.iter()).map(|(item, ty)| Value::from_stored(item, ty)))
            }
            (Json::Array(items), _) => Value::tuple(all(items, &Type::Any)),
            (Json::Object(entries), _) => Value::from_stored_map(entries, ty),
        }
    }

    pub fn from_stored_map(entries: &Map<String, Json>, ty: &Type) -> Value {
        let all = |ty: &Type| -> Vec<(&str, Value)> {
            entries.iter().map(|(key, json)| (key.as_str(), Value::from_stored(json, ty))).collect()
        };
        match ty {
            Type::Object(attributes) => Value::object(attributes.iter().map(|(name, ty)| {
                (name.clone(), Value::from_stored(entries.get(&**name).unwrap_or(&Json::Null), ty))
            })),
            Type::Map(element) => Value::map((**element).clone(), all(element)),
            _ => exact_number(entries).map_or_else(|| Value::object(all(&Type::Any)), Value::from),
        }
    }
}

fn stored_number(number: &Number) -> Json {
    if let Some(whole) = number.to_i64() {
        return whole.into();
    }
    let text = number.to_string();
    match text.parse::<serde_json::Number>() {
        Ok(rounded) if rounded.to_string().parse::<Number>().as_ref() == Ok(number) => Json::Number(rounded),
        _ => serde_json::json!({ EXACT_NUMBER: text }),
    }
}

fn exact_number(entries: &Map<String, Json>) -> Option<Number> {
    entries.get(EXACT_NUMBER).filter(|_| entries.len() == 1)?.as_str()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_survive_json_exactly() {
        for text in ["0.1", "-7", "123456789012345678901234567890", "0.333333333333333333333333333"] {
            let number = Value::from(text.parse::<Number>().unwrap());
            let json: Json = serde_json::from_str(&number.to_stored().to_string()).unwrap();
            assert_eq!(Value::from_stored(&json, &Type::Any), number, "{text}");
        }
    }
}
