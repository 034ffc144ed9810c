//! Attributes that many OpenStack types share.

use super::api::{DESCRIPTION_LIMIT, Mark};
use super::shared::EXCLUSIVE;
use crate::lang::{Path, Value};
use crate::providers::canonical::at_most;
use crate::providers::{Attribute, Draft, identity};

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
