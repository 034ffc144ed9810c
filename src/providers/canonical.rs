//! Checks that attributes of many types share. The first kind gives one attribute its canonical form.
//! The second, for a block's `refine`, relates several.

use std::net::IpAddr;

use ipnet::IpNet;
use itertools::Itertools;

use super::{Fields, Problem};
use crate::lang::Value;

/// The canonical value, or a sentence that says what is wrong.
pub type Checked = Result<Value, String>;

/// `value` as it is, if it `fits`. Otherwise `rule`, which says what would.
pub fn require(fits: bool, value: &Value, rule: impl Into<String>) -> Checked {
    if fits { Ok(value.clone()) } else { Err(rule.into()) }
}

/// [`require`] for a string.
pub fn require_text(value: &Value, fits: impl Fn(&str) -> bool, rule: impl Into<String>) -> Checked {
    require(value.as_str().is_some_and(fits), value, rule)
}

/// Whether `text` has only ASCII letters, digits and these other characters.
pub fn is_alphanumeric_or(others: &str, text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
}

pub fn at_most(limit: usize, text: &Value) -> Checked {
    match text.as_str().unwrap_or_default().chars().count() {
        length if length > limit => Err(format!("This has {length} characters, and at most {limit} fit.")),
        _ => Ok(text.clone()),
    }
}

pub fn whole_number(number: &Value, least: i64, most: i64) -> Checked {
    let fits = number.as_i64().is_some_and(|whole| (least..=most).contains(&whole));
    require(fits, number, format!("This must be a whole number from {least} to {most}."))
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
    for item in items.children() {
        canonical(item).map_err(|why| match item.as_str() {
            Some(text) => format!("It holds `{text}`. {why}"),
            None => why,
        })?;
    }
    Ok(items.map_children(|_, item| canonical(item).unwrap_or_else(|_| item.clone())))
}

/// Whether the config gives the attribute a value that is known not to be null.
pub fn is_configured(fields: &Fields, name: &str) -> bool {
    fields.get(name).is_some_and(|value| !value.is_null() && !value.is_unknown())
}

pub fn at_most_one_of(fields: &Fields, names: &[&str]) -> Option<Problem> {
    // An unknown with a symbol is some object's attribute, which is almost always set.
    let named = |name: &str| fields.get(name).is_some_and(|value| value.as_symbol().is_some());
    let mut stated = names.iter().filter(|name| is_configured(fields, name) || named(name));
    let (first, second) = (stated.next()?, stated.next()?);
    Some(
        Problem::new(*second, format!("`{first}` and `{second}` exclude each other"))
            .detail("Set only one of them."),
    )
}

pub fn at_least_one_of(fields: &Fields, names: &[&str]) -> Option<Problem> {
    let choices = names.iter().map(|name| format!("`{name}`")).join(" or ");
    let missing = names.iter().all(|name| fields.get(*name).is_none_or(Value::is_null));
    missing.then(|| Problem::general(format!("{choices} is needed")))
}

pub fn exactly_one_of(fields: &Fields, names: &[&str]) -> Option<Problem> {
    at_most_one_of(fields, names).or_else(|| at_least_one_of(fields, names))
}
