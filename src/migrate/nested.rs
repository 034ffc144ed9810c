//! Converts nested blocks, static or `dynamic`, into the elements of a list expression.

use itertools::Itertools;

use super::edit::{Item, argument, nested_block};
use super::expression::Scope;
use crate::lang::ast::{Block, Expr};

/// One nested block. A `dynamic` one stands for any number.
#[derive(Clone)]
pub struct Nested<'a> {
    /// The block itself, or its `content`.
    pub content: &'a Block,
    /// The scope inside the content.
    pub scope: Scope<'a>,
    pub repeat: Option<Repeat<'a>>,
}

/// The loop of a `dynamic` block.
#[derive(Clone)]
pub struct Repeat<'a> {
    iterator: String,
    collection: &'a Expr,
    outside: Scope<'a>,
    uses_key: bool,
}

/// What a nested block adds to a list.
pub struct Element {
    /// As in `for rule in var.rules`.
    pub repeat: Option<String>,
    pub value: String,
    pub condition: Option<String>,
}

impl<'a> Nested<'a> {
    /// `None` for an attribute, and for a `dynamic` block that lacks a part.
    pub fn of(item: Item<'a>, scope: &Scope<'a>) -> Option<Self> {
        let Item::Block(block) = item else { return None };
        if &*block.kind.text != "dynamic" {
            return Some(Self { content: block, scope: scope.clone(), repeat: None });
        }
        let content = nested_block(&block.body, "content")?;
        let collection = argument(&block.body, "for_each")?;
        let iterator =
            argument(&block.body, "iterator").map_or(item.name(), |name| name.span.text().trim_matches('"'));
        let uses_key = content.span.text().contains(&format!("{iterator}.key"));
        let repeat = Repeat { iterator: iterator.to_owned(), collection, outside: scope.clone(), uses_key };
        Some(Self { content, scope: scope.with_iterator(iterator, collection), repeat: Some(repeat) })
    }

    pub fn element(&self, value: String) -> Element {
        Element { repeat: self.repeat.as_ref().map(|repeat| repeat.head(false)), value, condition: None }
    }
}

impl Repeat<'_> {
    pub fn head(&self, is_unrolled: bool) -> String {
        let (name, scope) =
            (&self.iterator, if is_unrolled { self.outside.unrolled() } else { self.outside.clone() });
        let key = if self.uses_key { format!("{name}_key, ") } else { String::new() };
        format!("for {key}{name} in {}", scope.operand(self.collection))
    }
}

impl Element {
    pub fn plain(value: String) -> Self {
        Self { repeat: None, value, condition: None }
    }

    /// Whether it adds exactly one element.
    pub fn is_certain(&self) -> bool {
        self.repeat.is_none() && self.condition.is_none()
    }
}

pub fn list(elements: &[Element]) -> String {
    let part = |run: &[Element]| match run {
        [one] if !one.is_certain() => {
            let condition =
                one.condition.as_ref().map(|condition| format!(" if {condition}")).unwrap_or_default();
            format!("[{} : {}{condition}]", one.repeat.as_deref().unwrap_or("for once in [1]"), one.value)
        }
        _ => format!("[{}]", run.iter().map(|one| &one.value).join(", ")),
    };
    let parts =
        Vec::from_iter(elements.chunk_by(|one, next| one.is_certain() && next.is_certain()).map(part));
    match parts.as_slice() {
        [only] => only.clone(),
        _ => format!("concat(\n{},\n)", parts.join(",\n")),
    }
}

/// An expression for the only element, or for null if there is none.
pub fn single(elements: &[Element]) -> String {
    match elements {
        [only] if only.is_certain() => only.value.clone(),
        _ => format!("one({})", list(elements)),
    }
}
