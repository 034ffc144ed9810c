//! `local_value`: a value kept in state, like Terraform's `terraform_data`.

use super::{Generated, Local};
use crate::lang::Type;
use crate::providers::json::with;
use crate::providers::{Attribute, Attributes, Definition, Draft, Marker, Result, Schema, field};

pub(super) fn definition() -> Definition<Local> {
    Definition::resource(schema(), |_| Generated(create))
}

fn schema() -> Schema {
    let attributes = vec![
        Attribute::new("input", Type::Any, "Any value. It is changed in place."),
        Attribute::new("output", Type::Any, "A copy of `input`, known as soon as that is.").computed(),
        Attribute::new("triggers_replace", Type::Any, "Any value. A change of it replaces the resource.")
            .replaces()
            .mistaken_for(&["triggers"]),
        Attribute::string("id", "Random, and new after each replacement.").computed(),
    ];
    let docs = "A value kept in state, for example to name in `replace_triggered_by`.";
    Schema::new("local_value", docs, attributes).state_only().adjusted_by(copy_input)
}

fn copy_input(draft: &mut Draft<'_>) {
    draft.planned.insert("output".into(), field(&draft.planned, "input"));
}

fn create(planned: &Attributes, marker: &Marker) -> Result<Attributes> {
    Ok(with(planned, [("id", marker.token.as_str().into())]))
}
