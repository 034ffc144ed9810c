//! Rewrites an object's attributes by what its schema says of them: marks those that are sensitive, and
//! blanks those that must not be shown or compared.

use crate::lang::{Marks, Value};
use crate::providers::{Attribute, Block, Nesting, Shape};

/// `value`, with each attribute of `block` exchanged.
pub(super) fn map_attributes(
    block: &Block,
    value: &Value,
    map: impl Fn(&Attribute, &Value) -> Value,
) -> Value {
    value.map_children(|at, child| {
        at.key().and_then(|name| block.attribute(name)).map_or_else(|| child.clone(), |one| map(one, child))
    })
}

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

type Selected = fn(&Attribute) -> bool;

/// Whether any attribute, at any depth, is selected.
pub(super) fn reaches(block: &Block, selected: Selected) -> bool {
    let holds_it = |one: &Attribute| matches!(&one.shape, Shape::Block(_, inner) if reaches(inner, selected));
    block.attributes.iter().any(|one| selected(one) || holds_it(one))
}

fn rewrite(block: &Block, value: &Value, selected: Selected, change: &dyn Fn(&Value) -> Value) -> Value {
    if !reaches(block, selected) {
        return value.clone();
    }
    map_attributes(block, value, |attribute, child| match &attribute.shape {
        _ if selected(attribute) => change(child),
        Shape::Block(Nesting::Single, inner) => rewrite(inner, child, selected, change),
        Shape::Block(_, inner) => child.map_children(|_, element| rewrite(inner, element, selected, change)),
        Shape::Value(_) => child.clone(),
    })
}
