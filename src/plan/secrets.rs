//! Marks the attributes that a schema calls sensitive, and blanks those that must not be shown or compared.

use crate::lang::{Marks, Value};
use crate::providers::{Block, Nesting, Shape};

/// Marks the attributes that the schema calls sensitive.
pub fn marked_by_schema(block: &Block, value: &Value) -> Value {
    rewrite(block, value, |attribute| attribute.sensitive, &|value| match value.is_null() {
        true => value.clone(),
        false => value.clone().marked(&Marks::SENSITIVE),
    })
}

/// Blanks the attributes that say how we log in, and those that others summarise.
pub fn without_login(block: &Block, value: &Value) -> Value {
    rewrite(block, value, |attribute| attribute.login || attribute.summarised, &|value| {
        Value::null(value.ty())
    })
}

type Selected = fn(&crate::providers::Attribute) -> bool;

/// Whether any attribute, at any depth, is selected.
pub(super) fn reaches(block: &Block, selected: Selected) -> bool {
    block
        .attributes
        .iter()
        .any(|one| selected(one) || matches!(&one.shape, Shape::Block(_, inner) if reaches(inner, selected)))
}

fn rewrite(block: &Block, value: &Value, selected: Selected, change: &dyn Fn(&Value) -> Value) -> Value {
    if !reaches(block, selected) {
        return value.clone();
    }
    value.map_children(|at, child| {
        match at.key().and_then(|name| block.attribute(name)).map(|one| (selected(one), &one.shape)) {
            Some((true, _)) => change(child),
            Some((_, Shape::Block(Nesting::Single, inner))) => rewrite(inner, child, selected, change),
            Some((_, Shape::Block(_, inner))) => {
                child.map_children(|_, element| rewrite(inner, element, selected, change))
            }
            _ => child.clone(),
        }
    })
}
