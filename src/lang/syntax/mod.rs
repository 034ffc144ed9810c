//! Text to syntax tree. `grammar.pest` finds the structure and [`Builder`] makes the tree of it.

mod body;
mod builder;
mod expression;
mod fault;
mod template;
#[cfg(test)]
pub(super) mod tests;
mod text;

use std::sync::Arc;

use pest::Parser;

use self::builder::Builder;
use self::fault::Fault;
use super::ast::{Body, Expr};
use super::{Diagnostics, SourceFile};

#[derive(pest_derive::Parser)]
#[grammar = "lang/syntax/grammar.pest"]
struct Grammar;

type Pair<'a> = pest::iterators::Pair<'a, Rule>;
type Pairs<'a> = pest::iterators::Pairs<'a, Rule>;

/// A file of attributes and blocks.
pub fn parse_file(file: &Arc<SourceFile>) -> Result<Body, Diagnostics> {
    parse_whole(file, Rule::whole_file, |builder, pairs| Ok(builder.body(pairs)))
}

/// A whole text as one expression, in which line breaks are mere space.
pub fn parse_expression(file: &Arc<SourceFile>) -> Result<Expr, Diagnostics> {
    parse_whole(file, Rule::whole_expression, |builder, mut pairs| builder.next_expression(&mut pairs))
}

/// A whole text as a template, with no quotes around it.
pub fn parse_template(file: &Arc<SourceFile>) -> Result<Expr, Diagnostics> {
    parse_whole(file, Rule::whole_template, |builder, pairs| {
        builder.template(pairs, super::Span::new(file, 0..file.text.len()))
    })
}

fn parse_whole<T>(
    file: &Arc<SourceFile>,
    rule: Rule,
    build: impl FnOnce(&mut Builder, Pairs) -> builder::Built<T>,
) -> Result<T, Diagnostics> {
    with_stack(|| {
        let mut builder = Builder::new(file);
        let pairs =
            Grammar::parse(rule, &file.text).map_err(|_| builder::too_deep(&super::Span::new(file, 0..0)))?;
        if let Some(fault) = Fault::find(file, &pairs) {
            return Err(fault.explain().into());
        }
        let built = build(&mut builder, pairs);
        builder.finish(built)
    })
}

/// Leaves room for the deepest nesting allowed, however deep the caller is.
fn with_stack<T>(parse: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(4 << 20, 8 << 20, parse)
}
