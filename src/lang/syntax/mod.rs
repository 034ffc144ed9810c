//! Text to syntax tree. `grammar.pest` finds the structure, [`Builder`] makes the tree of it, and
//! [`errors`] explains where there is none.

mod body;
mod builder;
mod errors;
mod expression;
mod template;
#[cfg(test)]
pub(super) mod tests;
mod text;
pub(super) mod tokens;

pub use errors::lookalike;

use std::sync::Arc;

use self::builder::{Builder, Built};
use self::errors::Fault;
use super::ast::{Body, Expr};
use super::{Diagnostics, SourceFile, Span};

// The path holds both from `src/` and from `fuzz/`, which compiles this module too.
#[derive(pest_derive::Parser)]
#[grammar = "../src/lang/syntax/grammar.pest"]
struct Grammar;

type Pair<'a> = pest::iterators::Pair<'a, Rule>;
type Pairs<'a> = pest::iterators::Pairs<'a, Rule>;

/// A file of attributes and blocks. After an error, parsing goes on at the next top-level item.
pub fn parse_file(file: &Arc<SourceFile>) -> Result<Body, Diagnostics> {
    with_builder(file, |builder| {
        loop {
            let items = builder.parse(Rule::whole_file)?;
            let Some(fault) = Fault::find(builder, &items) else { return Ok(builder.body(items)) };
            let sound_length = fault.item_start() - builder.offset;
            builder.body(items.take_while(|item| item.as_span().end() < sound_length));
            // Parsing may have resumed inside a block, whose end then seems to close nothing.
            if builder.offset == 0 || !fault.is_stray_closer() {
                builder.errors.push(fault.explain());
            }
            match fault.next_item() {
                Some(next) if !builder.has_enough_errors() => builder.offset = next,
                _ => return Err(Diagnostics::already_reported()),
            }
        }
    })
}

/// A whole text as one expression, in which line breaks are mere space.
pub fn parse_expression(file: &Arc<SourceFile>) -> Result<Expr, Diagnostics> {
    with_builder(file, |builder| {
        let mut pairs = faultless(builder, Rule::whole_expression)?;
        builder.next_expression(&mut pairs)
    })
}

/// A whole text as a template, with no quotes around it.
pub fn parse_template(file: &Arc<SourceFile>) -> Result<Expr, Diagnostics> {
    with_builder(file, |builder| {
        let pairs = faultless(builder, Rule::whole_template)?;
        builder.template(pairs, Span::new(file, 0..file.text.len()))
    })
}

fn faultless<'a>(builder: &Builder<'a>, rule: Rule) -> Built<Pairs<'a>> {
    let pairs = builder.parse(rule)?;
    match Fault::find(builder, &pairs) {
        Some(fault) => Err(fault.explain().into()),
        None => Ok(pairs),
    }
}

/// Runs `build` with stack enough for the deepest nesting allowed, however deep the caller is.
fn with_builder<'a, T>(
    file: &'a Arc<SourceFile>,
    build: impl FnOnce(&mut Builder<'a>) -> Built<T>,
) -> Built<T> {
    stacker::maybe_grow(4 << 20, 8 << 20, || {
        let mut builder = Builder::new(file);
        let built = build(&mut builder);
        builder.finish(built)
    })
}
