//! Checks a request's object against a table of its fields. Each service words the refusal itself.

use std::net::IpAddr;

use ipnet::IpNet;

use super::prelude::*;

#[derive(Clone, Copy, Debug)]
pub enum Type {
    /// At most this many characters.
    Text(usize),
    /// From 1 to 255 characters.
    Name,
    Flag,
    Int(i64, i64),
    Uuid,
    Ip,
    /// A prefix, or a bare address.
    Cidr,
    Choice(&'static [&'static str]),
    List(&'static Type),
    Map(&'static Type),
    Object(&'static [Field]),
    Any,
}

pub const TEXT: Type = Type::Text(255);
pub const COUNT: Type = Type::Int(0, i32::MAX as i64);
pub const POSITIVE: Type = Type::Int(1, i32::MAX as i64);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Create,
    Update,
}

#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub name: &'static str,
    kind: Type,
    required: bool,
    nullable: bool,
    only: Option<Mode>,
    since: u32,
}

/// An optional field that both a create and an update may set.
pub const fn field(name: &'static str, kind: Type) -> Field {
    Field { name, kind, required: false, nullable: false, only: None, since: 0 }
}

/// A field that a create must set.
pub const fn required(name: &'static str, kind: Type) -> Field {
    Field { required: true, ..field(name, kind) }
}

/// An optional field that may also be null.
pub const fn nullable(name: &'static str, kind: Type) -> Field {
    Field { nullable: true, ..field(name, kind) }
}

pub fn declares(fields: &[Field], name: &str) -> bool {
    fields.iter().any(|field| field.name == name)
}

impl Field {
    /// Cannot be changed later.
    pub const fn fixed(self) -> Self {
        Self { only: Some(Mode::Create), ..self }
    }

    pub const fn update_only(self) -> Self {
        Self { only: Some(Mode::Update), ..self }
    }

    /// Unknown before this microversion.
    pub const fn since(self, minor: u32) -> Self {
        Self { since: minor, ..self }
    }
}

#[derive(Debug)]
pub enum Violation {
    Unknown(String),
    /// Known, but not for this kind of request.
    NotSettable(String),
    Missing(&'static str),
    Invalid {
        name: String,
        value: Value,
        expected: Type,
    },
}

/// The object with its values converted, as the services do: `"5"` to `5` and `"true"` to `true`.
pub fn check(fields: &[Field], object: &Value, mode: Mode, minor: u32) -> Result<Value, Violation> {
    let lacking = |field: &&Field| mode == Mode::Create && field.required && object.get(field.name).is_none();
    if let Some(field) = fields.iter().find(lacking) {
        return Err(Violation::Missing(field.name));
    }
    let entries = object.entries().map(|(name, value)| {
        let value = match fields.iter().find(|field| field.name == name && field.since <= minor) {
            None => return Err(Violation::Unknown(name.clone())),
            Some(field) if field.only.is_some_and(|only| only != mode) => {
                return Err(Violation::NotSettable(name.clone()));
            }
            Some(field) if field.nullable && value.is_null() => Value::Null,
            Some(field) => convert(name, field.kind, value, minor)?,
        };
        Ok((name.clone(), value))
    });
    entries.collect()
}

pub fn convert(name: &str, kind: Type, value: &Value, minor: u32) -> Result<Value, Violation> {
    let text_if = |valid: &dyn Fn(&str) -> bool| value.as_str().filter(|text| valid(text)).map(Value::from);
    let converted = match (kind, value) {
        (Type::Any, _) => Some(value.clone()),
        (Type::Text(limit), _) => text_if(&|text| text.chars().count() <= limit),
        (Type::Name, _) => text_if(&|text| (1..=255).contains(&text.chars().count())),
        (Type::Uuid, _) => text_if(&is_uuid),
        (Type::Ip, _) => text_if(&|text| text.parse::<IpAddr>().is_ok()),
        (Type::Cidr, _) => text_if(&|text| prefix(text).is_some()),
        (Type::Choice(choices), _) => text_if(&|text| choices.contains(&text)),
        (Type::Flag, _) => match python_str(value).to_lowercase().as_str() {
            "true" | "1" => Some(json!(true)),
            "false" | "0" => Some(json!(false)),
            _ => None,
        },
        (Type::Int(low, high), _) => {
            let number = python_str(value).parse::<i64>().ok();
            number.filter(|number| (low..=high).contains(number)).map(Value::from)
        }
        (Type::List(item), Value::Array(items)) => {
            return items.iter().map(|value| convert(name, *item, value, minor)).collect();
        }
        (Type::Map(item), Value::Object(entries)) => {
            let entry = |(key, value)| Ok((String::clone(key), convert(key, *item, value, minor)?));
            return entries.iter().map(entry).collect();
        }
        (Type::Object(fields), Value::Object(_)) => return check(fields, value, Mode::Create, minor),
        _ => None,
    };
    converted.ok_or_else(|| Violation::Invalid {
        name: name.to_owned(),
        value: value.clone(),
        expected: kind,
    })
}

pub fn is_uuid(text: &str) -> bool {
    uuid::Uuid::try_parse(text).is_ok()
}

/// Reads a prefix with its host bits, or a bare address as the prefix of that one host.
pub fn prefix(text: &str) -> Option<IpNet> {
    text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from))
}

/// Like [`check`], for a body's argument, which counts as missing unless it is an object.
pub fn check_argument(
    fields: &[Field],
    object: &Value,
    name: &'static str,
    mode: Mode,
    minor: u32,
) -> Result<Value, Violation> {
    if object.is_object() { check(fields, object, mode, minor) } else { Err(Violation::Missing(name)) }
}

/// Converts one value, and refuses in the words of JSON Schema.
pub fn check_value(name: &str, kind: Type, value: &Value, minor: u32) -> Result<Value> {
    convert(name, kind, value, minor).map_err(|violation| violation.into_json_schema_error(name, value))
}

impl Violation {
    pub fn into_json_schema_error(self, key: &str, object: &Value) -> ApiError {
        let (name, value, reason) = match &self {
            Self::Unknown(name) | Self::NotSettable(name) => {
                (key, object, format!("Additional properties are not allowed ('{name}' was unexpected)"))
            }
            Self::Missing(name) => (key, object, format!("'{name}' is a required property")),
            Self::Invalid { name, value, expected } => {
                (name.as_str(), value, format!("{} {}", python_repr(value), schema_reason(*expected, value)))
            }
        };
        api_error!(400, "Invalid input for field/attribute {name}. Value: {}. {reason}", python_str(value))
    }
}

pub fn schema_reason(expected: Type, value: &Value) -> String {
    match (expected, value.as_i64()) {
        (Type::Name, _) if value == "" => "is too short".into(),
        (Type::Text(_) | Type::Name, _) if value.is_string() => "is too long".into(),
        (Type::Text(_) | Type::Name | Type::Any, _) => "is not of type 'string'".into(),
        (Type::Int(low, _), Some(number)) if number < low => format!("is less than the minimum of {low}"),
        (Type::Int(_, high), Some(_)) => format!("is greater than the maximum of {high}"),
        (Type::Int(..), None) => "is not of type 'integer'".into(),
        (Type::Flag, _) => "is not of type 'boolean'".into(),
        (Type::Uuid, _) => "is not a 'uuid'".into(),
        (Type::Ip, _) => "is not a 'ipv4' or 'ipv6'".into(),
        (Type::Cidr, _) => "is not a 'cidr'".into(),
        (Type::Choice(choices), _) => format!("is not one of {}", python_repr(&json!(choices))),
        (Type::List(_), _) => "is not of type 'array'".into(),
        (Type::Map(_) | Type::Object(_), _) => "is not of type 'object'".into(),
    }
}

/// Checks an object, and refuses in the words of WSME, as Octavia and Magnum do.
pub fn check_wsme(fields: &[Field], object: &Value, argument: &'static str, mode: Mode) -> Result<Value> {
    check_argument(fields, object, argument, mode, 0).map_err(|violation| {
        let (name, value, reason) = match &violation {
            Violation::Unknown(name) | Violation::NotSettable(name) => {
                return api_error!(400, "Unknown attribute for argument {argument}: {name}");
            }
            Violation::Missing(name) => (*name, &Value::Null, "Mandatory field missing.".into()),
            Violation::Invalid { name, value, expected } => {
                (name.as_str(), value, wsme_reason(*expected, value))
            }
        };
        api_error!(400, "Invalid input for field/attribute {name}. Value: '{}'. {reason}", python_str(value))
    })
}

fn wsme_reason(expected: Type, value: &Value) -> String {
    match (expected, value.as_i64()) {
        (Type::Choice(choices), _) => format!("Value should be one of: {}", choices.join(", ")),
        (Type::Int(low, _), Some(number)) if number < low => {
            format!("Value should be greater or equal to {low}")
        }
        (Type::Int(_, high), Some(_)) => format!("Value should be lower or equal to {high}"),
        _ => format!("Value {}", schema_reason(expected, value)),
    }
}
