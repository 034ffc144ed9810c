//! Checks the bodies and filters of requests to Neutron, and words the errors as Neutron does.

use super::Resource;
use crate::sandbox::fields::{self, Violation};
use crate::sandbox::prelude::*;

pub const NAME: Field = field("name", TEXT);
pub const DESCRIPTION: Field = field("description", TEXT);
pub const ADMIN_STATE: Field = field("admin_state_up", Type::Flag);
pub const ROUTES: Type =
    Type::List(&Type::Object(&[required("destination", Type::Cidr), required("nexthop", Type::Ip)]));
pub const FIXED_IPS: Type =
    Type::List(&Type::Object(&[field("subnet_id", Type::Uuid), field("ip_address", Type::Ip)]));

const STANDARD: [Field; 2] = [field("project_id", TEXT).fixed(), field("tenant_id", TEXT).fixed()];
const COMPUTED: [&str; 5] = ["id", "tags", "created_at", "updated_at", "revision_number"];

fn is_computed(resource: &Resource, name: &str) -> bool {
    COMPUTED.contains(&name) || resource.computed.contains(&name)
}

pub fn check(resource: &Resource, object: &Value, mode: Mode) -> Result<Value> {
    if !object.is_object() {
        refuse!(400, "Unable to find '{}' in request body", resource.name);
    }
    let fields = [resource.fields, &STANDARD].concat();
    fields::check(&fields, object, mode, 0).map_err(|violation| refusal(resource, violation, mode))
}

fn refusal(resource: &Resource, violation: Violation, mode: Mode) -> ApiError {
    let message = match violation {
        Violation::Unknown(name) if !is_computed(resource, &name) => {
            format!("Unrecognized attribute(s) '{name}'")
        }
        Violation::Unknown(name) | Violation::NotSettable(name) => match mode {
            Mode::Create => format!("Attribute '{name}' not allowed in POST"),
            Mode::Update => format!("Cannot update read-only attribute {name}"),
        },
        Violation::Missing(name) => {
            format!("Failed to parse request. Required attribute '{name}' not specified")
        }
        Violation::Invalid { name, value, expected } => {
            let reason = match expected {
                Type::Text(limit) if value.is_string() => format!("exceeds maximum length of {limit}"),
                Type::Text(_) | Type::Name | Type::Any => "is not a valid string".into(),
                Type::Flag => "cannot be converted to boolean".into(),
                Type::Int(low, high) => format!("is not an integer from {low} to {high}"),
                Type::Uuid => "is not a valid UUID".into(),
                Type::Ip => "is not a valid IP address".into(),
                Type::Cidr => "is not a valid IP subnet".into(),
                Type::Choice(choices) => format!("is not in {}", python_repr(&json!(choices))),
                Type::List(_) => "is not a list".into(),
                Type::Map(_) | Type::Object(_) => "is not a dictionary".into(),
            };
            format!("Invalid input for {name}. Reason: '{}' {reason}.", python_str(&value))
        }
    };
    ApiError::new(400, message)
}

pub fn check_filters(resource: &Resource, request: &Request) -> Result<()> {
    let is_known = |key: &str| {
        let mut fields = resource.fields.iter().chain(&STANDARD);
        CONTROLS.contains(&key) || is_computed(resource, key) || fields.any(|field| field.name == key)
    };
    match request.query.iter().find(|(key, _)| !is_known(key)) {
        Some((key, _)) => refuse!(400, "['{key}'] is invalid attribute for filtering"),
        None => Ok(()),
    }
}
