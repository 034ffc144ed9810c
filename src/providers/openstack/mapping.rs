//! Turns attributes into the fields of a request, and a document into attributes.

use super::shared_list::EXCLUSIVE;
use crate::providers::prelude::*;

#[derive(Clone, Copy, Default)]
pub struct Mapping {
    /// Attributes, and the fields that they are.
    pub renamed: &'static [(&'static str, &'static str)],
    /// Attributes that are neither sent nor read: they keep their known value, unless the type's
    /// `encode` and `decode` deal with them.
    pub local: &'static [&'static str],
}

impl Mapping {
    pub fn field<'a>(&self, attribute: &'a str) -> Option<&'a str> {
        let renamed = self.renamed.iter().find(|(name, _)| *name == attribute);
        let is_local = attribute == EXCLUSIVE || self.local.contains(&attribute);
        (!is_local).then(|| renamed.map_or(attribute, |(_, field)| field))
    }

    /// The fields for a create, or with a `prior`, those that change.
    pub fn encode(&self, schema: &Schema, prior: Option<&Attributes>, planned: &Attributes) -> Attributes {
        let settable =
            schema.block.attributes.iter().filter(|one| !matches!(one.presence, Presence::Computed));
        let field = |attribute: &Attribute| {
            let value = planned.get(attribute.name)?;
            let sent = match prior.map(|prior| prior.at(attribute.name)) {
                // An empty value is left out, as its extension may be missing from this cloud.
                None if value.is_null() || (is_blank(value) && !attribute.is_computed()) => return None,
                Some(before) if before == value || (is_blank(before) && is_blank(value)) => return None,
                _ if value.is_null() => cleared(attribute),
                _ => without_nulls(value),
            };
            Some((self.field(attribute.name)?.to_owned(), sent))
        };
        settable.filter_map(field).collect()
    }

    pub fn decode(&self, schema: &Schema, document: &Json, known: &Attributes) -> Attributes {
        let value = |attribute: &Attribute| {
            let known = known.at(attribute.name);
            // A field is missing when the cloud lacks its extension, or hides it from us.
            let found = self.field(attribute.name).and_then(|field| document.get(field)).unwrap_or(known);
            match &attribute.presence {
                _ if !is_blank(found) => found.clone(),
                _ if is_blank(known) && !known.is_null() => known.clone(),
                Presence::Default(default) if known.is_null() && found.is_null() => default.to_stored(),
                Presence::Optional if !is_block(attribute) => Json::Null,
                _ => attribute.empty().to_stored(),
            }
        };
        schema
            .block
            .attributes
            .iter()
            .map(|attribute| (attribute.name.to_owned(), value(attribute)))
            .collect()
    }
}

fn is_block(attribute: &Attribute) -> bool {
    matches!(attribute.shape, Shape::Block(..))
}

/// OpenStack has several ways to say "not set", and uses them all.
pub fn is_blank(value: &Json) -> bool {
    match value {
        Json::Null => true,
        Json::String(text) => text.is_empty(),
        Json::Array(items) => items.is_empty(),
        Json::Object(entries) => entries.is_empty(),
        _ => false,
    }
}

/// What to send to unset a field.
fn cleared(attribute: &Attribute) -> Json {
    match attribute.ty() {
        Type::String if !attribute.name.ends_with("_id") => json!(""),
        _ => attribute.empty().to_stored(),
    }
}

/// Nested blocks have a null for each attribute left out, which the services would refuse.
pub fn without_nulls(value: &Json) -> Json {
    match value {
        Json::Array(items) => items.iter().map(without_nulls).collect(),
        Json::Object(entries) => {
            let set = entries.iter().filter(|(_, value)| !value.is_null());
            set.map(|(key, value)| (key.clone(), without_nulls(value))).collect()
        }
        other => other.clone(),
    }
}
