//! Builds attributes and blocks.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use super::builder::{Builder, Built, syntax_error};
use super::text::{normalized, unescape};
use super::{Pair, Rule};
use crate::lang::ast::{Attribute, Block, Body, Name};
use crate::lang::{Code, Span};

impl Builder<'_> {
    /// Builds each item. One with an error is left out, and its error is added to `self.errors`.
    pub fn body<'i>(&mut self, items: impl Iterator<Item = Pair<'i>>) -> Body {
        let mut body = Body::default();
        let mut seen = HashMap::new();
        for item in items {
            let added = match item.as_rule() {
                Rule::attribute => self.attribute(item, &mut seen).map(|found| body.attributes.push(found)),
                _ => self.block(item).map(|found| body.blocks.push(found)),
            };
            self.errors.keep(added);
            if self.has_enough_errors() {
                break;
            }
        }
        body
    }

    fn attribute(&mut self, pair: Pair, seen: &mut HashMap<Arc<str>, Span>) -> Built<Attribute> {
        let mut children = pair.into_inner();
        let name = self.name(&self.child(&mut children)?);
        match seen.entry(name.text.clone()) {
            Entry::Vacant(entry) => drop(entry.insert(name.span.clone())),
            Entry::Occupied(first) => self.errors.push(
                Code::Duplicate
                    .error(format!("`{}` is set twice", name.text))
                    .label(&name.span, "set again here")
                    .label(first.get(), "first set here")
                    .hint("Remove one of them."),
            ),
        }
        Ok(Attribute { name, value: self.next_expression(&mut children)? })
    }

    fn block(&mut self, pair: Pair) -> Built<Block> {
        let span = self.span(&pair);
        let (kind, labels, items) = self.header(pair)?;
        let body = self.nested(&span, |this| Ok(this.body(items.into_inner())))?;
        Ok(Block { kind, labels, body, span })
    }

    /// A block's kind and labels, and the pair that follows them.
    pub fn header<'i>(&self, block: Pair<'i>) -> Built<(Name, Vec<Name>, Pair<'i>)> {
        let mut children = block.into_inner();
        let kind = self.name(&self.child(&mut children)?);
        let body = children.next_back().ok_or_else(|| self.mismatch())?;
        Ok((kind, children.map(|label| self.label(label)).collect::<Built<_>>()?, body))
    }

    fn label(&self, pair: Pair) -> Built<Name> {
        if pair.as_rule() == Rule::identifier {
            return Ok(self.name(&pair));
        }
        let span = self.span(&pair);
        let mut text = String::new();
        for part in pair.into_inner() {
            if part.as_rule() != Rule::quoted_text {
                return Err(syntax_error(&self.span(&part), "a block's label cannot be computed")
                    .detail("Labels are fixed text.")
                    .hint("To make several blocks from a list or map, use `for_each`.")
                    .into());
            }
            text += &unescape(&self.span(&part))?;
        }
        Ok(Name { text: normalized(&text).into(), span })
    }
}
