//! Attributes, canonical forms and checks that many types share.

use std::net::IpAddr;

use ipnet::IpNet;

use super::api::{DESCRIPTION_LIMIT, Mark};
use super::shared::EXCLUSIVE;
use crate::lang::{Path, Value};
use crate::providers::{Attribute, Draft, Fields, Problem, identity};

type Checked = Result<Value, String>;

pub fn name() -> Attribute {
    Attribute::string("name", "The name. It need not be unique.").canonical(|name| at_most(255, name))
}

pub fn description() -> Attribute {
    Attribute::string("description", "A description.").canonical(|text| at_most(DESCRIPTION_LIMIT, text))
}

pub fn tags() -> Attribute {
    Attribute::string_set("tags", "Tags.").default_empty().canonical(|tags| {
        let unfit = |tag: &str| {
            !(1..=60).contains(&tag.chars().count()) || tag.contains(['/', ',']) || Mark::parse(tag).is_some()
        };
        match tags.children().any(|tag| tag.as_str().is_none_or(unfit)) {
            true => Err("A tag has 1 to 60 characters, and no `/` or `,`.".into()),
            false => Ok(tags.clone()),
        }
    })
}

/// Goes with any [`SharedList`](super::shared::SharedList).
pub fn exclusive(docs: &'static str) -> Attribute {
    Attribute::bool(EXCLUSIVE, docs).default(false)
}

pub fn admin_state_up() -> Attribute {
    Attribute::bool("admin_state_up", "Whether it is switched on.").default(true)
}

pub fn at_most(limit: usize, text: &Value) -> Checked {
    match text.as_str().unwrap_or_default().chars().count() {
        length if length > limit => Err(format!("This has {length} characters, and at most {limit} fit.")),
        _ => Ok(text.clone()),
    }
}

pub fn whole_number(number: &Value, least: i64, most: i64) -> Checked {
    match number.as_i64() {
        Some(whole) if (least..=most).contains(&whole) => Ok(number.clone()),
        _ => Err(format!("This must be a whole number from {least} to {most}.")),
    }
}

pub fn positive(number: &Value) -> Checked {
    whole_number(number, 1, i32::MAX.into())
}

pub fn ip_address(text: &Value) -> Checked {
    let address = text.as_str().and_then(|text| text.parse::<IpAddr>().ok());
    address
        .map(|address| address.to_string().into())
        .ok_or("This is not an IP address, such as 192.0.2.7.".into())
}

/// A prefix without host bits. A bare address is a prefix of full length.
pub fn parse_prefix(text: &str) -> Option<IpNet> {
    text.parse::<IpNet>().ok().or_else(|| Some(text.parse::<IpAddr>().ok()?.into())).map(|net| net.trunc())
}

pub fn prefix(text: &Value) -> Checked {
    let prefix = text.as_str().and_then(parse_prefix);
    prefix
        .map(|prefix| prefix.to_string().into())
        .ok_or("This is not a CIDR prefix, such as 192.0.2.0/24.".into())
}

/// A canonical form for each item of a list or set.
pub fn each(items: &Value, canonical: fn(&Value) -> Checked) -> Checked {
    items.children().try_for_each(|item| canonical(item).map(drop))?;
    Ok(items.map_children(|_, item| canonical(item).unwrap_or_else(|_| item.clone())))
}

/// Whether the config gives the attribute a value that is known not to be null.
pub fn is_stated(fields: &Fields, name: &str) -> bool {
    fields.get(name).is_some_and(|value| !value.is_null() && !value.is_unknown())
}

pub fn at_most_one_of(fields: &Fields, names: &[&str]) -> Option<Problem> {
    // An unknown that has a name is some object's attribute, which is all but sure to be set.
    let named = |name: &str| fields.get(name).is_some_and(|value| value.as_symbol().is_some());
    let mut stated = names.iter().filter(|name| is_stated(fields, name) || named(name));
    let (first, second) = (stated.next()?, stated.next()?);
    Some(
        Problem::new(*second, format!("`{first}` and `{second}` exclude each other"))
            .detail("Set only one of them."),
    )
}

pub fn at_least_one_of(fields: &Fields, names: &[&str]) -> Option<Problem> {
    let choices = names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(" or ");
    let missing = names.iter().all(|name| fields.get(*name).is_none_or(Value::is_null));
    missing.then(|| Problem::new(Path::default(), format!("{choices} is needed")))
}

pub fn exactly_one_of(fields: &Fields, names: &[&str]) -> Option<Problem> {
    at_most_one_of(fields, names).or_else(|| at_least_one_of(fields, names))
}

/// Whether an update gives the attribute another value, or may.
pub fn changes(draft: &Draft<'_>, name: &str) -> bool {
    draft.prior.zip(draft.planned.get(name)).is_some_and(|(prior, planned)| prior.field(name) != planned)
}

/// Leaves it to the apply to tell an attribute, unless the config states it.
pub fn recompute(draft: &mut Draft<'_>, name: &str) {
    if let Some(value) = draft.planned.get_mut(name).filter(|_| draft.config.field(name).is_null()) {
        *value = Value::unknown(value.ty());
    }
}

/// A zone that was taken from a server says where to make an object. Nova may move that server, or
/// its replacement, and that is no reason to replace the object. A new server in a stated zone is one.
pub fn keep_zone_of_server(draft: &mut Draft<'_>) {
    const ZONE: &str = "availability_zone";
    let (Some(prior), zone) = (draft.prior, draft.config.field(ZONE)) else { return };
    let is_its_source = |other: &Value| {
        other.get("flavor_name").is_some()
            && identity(zone).is_some_and(|zone| identity(other.field(ZONE)) == Some(zone))
            && (zone.is_unknown() || !other.field("id").is_unknown())
    };
    if !zone.marks.origins().is_empty() && draft.upstream.iter().any(is_its_source) {
        draft.planned.insert(ZONE.into(), prior.field(ZONE).clone());
        draft.replace.retain(|path| *path != Path::from(ZONE));
    }
}
