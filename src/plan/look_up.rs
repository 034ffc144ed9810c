//! Finds, makes and applies the pins of look-ups. A pin is an answer kept in `kplan.lock`, so that "the
//! newest image" does not change until someone asks for that.

use std::collections::BTreeMap;

use super::PinUse;
use super::attributes::{map_attributes, marked_by_schema};
use super::digest::sha256;
use crate::graph::Address;
use crate::lang::{Marks, Value};
use crate::providers::{Answer, Attributes, Schema, Secrets};
use crate::state::Pin;

/// The part of a config whose edit moves a pin. Defaults are left out, so that a kplan with more
/// attributes finds the same pin; credentials are, so that a new password does.
fn pinned_query(schema: &Schema, config: &Value) -> Attributes {
    let stored = |value: &Value| match value.holds_sensitive() {
        true => format!("sha256:{}", hex::encode(sha256(&value.to_json_text()))).into(),
        false => value.to_stored(),
    };
    let attributes = schema.block.attributes.iter().filter(|one| !one.login && !one.sensitive);
    let given = attributes.map(|one| (one, config.field(one.name)));
    let stated = given.filter(|(one, value)| !value.is_null() && !one.is_default(value));
    stated.map(|(one, value)| (one.name.to_owned(), stored(value))).collect()
}

/// The query of a pin that was taken over from Terraform. The first plan writes the real one in its place.
pub fn any_query() -> Attributes {
    Attributes::from_iter([("*".to_owned(), true.into())])
}

/// The pin for this query: the instance's own or, so that a rename moves nothing, any other's.
pub(super) fn find_pin<'a>(
    pins: &'a BTreeMap<String, Pin>,
    address: &Address,
    schema: &Schema,
    config: &Value,
) -> Option<&'a Pin> {
    let query = (schema.external.pinned || !schema.external.pinned_by.is_empty())
        .then(|| pinned_query(schema, config))?;
    let fits = |pin: &&Pin| pin.kind == schema.name && pin.query == query;
    let own = pins.get(&address.to_string());
    own.filter(|pin| fits(pin) || (pin.kind == schema.name && pin.query == any_query()))
        .or_else(|| pins.values().find(fits))
}

/// Follows the existing pin, if the query is still the one that it answers.
pub fn pin_use(pins: &BTreeMap<String, Pin>, address: &Address, schema: &Schema, config: &Value) -> PinUse {
    find_pin(pins, address, schema, config).map_or(PinUse::Fresh, |pin| PinUse::Held(pin.answer.clone()))
}

/// The pin that a look-up leaves.
pub fn pin_after(schema: &Schema, config: &Value, used: &PinUse, answer: &Answer) -> Option<Pin> {
    let answer = if let PinUse::Held(held) = used { held } else { answer.pin.as_ref()? };
    Some(Pin { kind: schema.name.to_owned(), query: pinned_query(schema, config), answer: answer.clone() })
}

/// The value of a data source: its config, with the rest from the answer.
pub fn answered(schema: &Schema, config: &Value, answer: &Answer) -> Value {
    let found = Secrets::of([config]).trace(&schema.value_of(&answer.attributes));
    let derived = derived_marks(schema, config);
    let found = found.map_children(|_, value| value.clone().marked(&derived));
    marked_by_schema(&schema.block, &laid_over(config, Some(&found)))
}

/// The part of a resource's config that its own look-up asks, if it has one.
pub(super) fn own_query(schema: &Schema, config: &Value) -> Option<Value> {
    let asked = schema.external.pinned_by;
    (!config.field(asked.first()?).is_null()).then(|| {
        map_attributes(&schema.block, config, |attribute, value| {
            if asked.contains(&attribute.name) { value.clone() } else { Value::null(value.ty()) }
        })
    })
}

/// `config`, with what it leaves null taken from `answer`.
pub fn laid_over(config: &Value, answer: Option<&Value>) -> Value {
    let Some(answer) = answer else { return config.clone() };
    config.map_children(|at, given| {
        at.key().filter(|_| given.is_null()).map_or(given, |name| answer.field(name)).clone()
    })
}

/// What is computed from the config alone is as sensitive as that is.
pub(super) fn derived_marks(schema: &Schema, config: &Value) -> Marks {
    if schema.state_only && config.holds_sensitive() { Marks::SENSITIVE } else { Marks::NONE }
}
