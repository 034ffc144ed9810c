//! The parser. pest matches `grammar.pest`, [`Builder`] turns its pairs into the syntax tree, [`errors`] words
//! the syntax errors, and [`recovery`] goes on after one.

mod body;
mod builder;
mod errors;
mod expression;
mod line;
mod recovery;
mod template;
#[cfg(test)]
pub(super) mod tests;
mod text;
pub(super) mod tokens;

pub use errors::{Lookalike, LookalikeKind, lookalike};

pub(super) use text::normalized;

use std::sync::Arc;

use self::builder::{Builder, Built};
use self::errors::SyntaxError;
use super::ast::{Body, Expr};
use super::limits::MAX_SYNTAX_ERRORS;
use super::{Diagnostics, SourceFile, Span};

#[derive(pest_derive::Parser)]
#[grammar = "lang/syntax/grammar.pest"]
struct Grammar;

type Pair<'a> = pest::iterators::Pair<'a, Rule>;
type Pairs<'a> = pest::iterators::Pairs<'a, Rule>;

/// A file's syntax tree and its errors.
pub struct Parsed {
    /// Every attribute and block that could be read, at any depth. An attribute with an error is left out.
    pub body: Body,
    /// The errors to report: after a syntax error, none from the same top-level item.
    pub errors: Diagnostics,
    /// The other errors in such an item. They may be mere consequences of the first.
    pub further_errors: Diagnostics,
}

impl Parsed {
    /// The tree, unless the file has an error. Whatever acts on a file must use this: a plan from a partial
    /// tree would delete what is missing from it.
    pub fn complete(self) -> Result<Body, Diagnostics> {
        self.errors.or(self.body)
    }
}

/// Parses a file of attributes and blocks.
pub fn parse_file(file: &Arc<SourceFile>) -> Parsed {
    with_builder(file, |builder| {
        let body = builder.body_with_recovery(0..file.text.len(), 0);
        let [errors, further_errors] = [&mut builder.errors, &mut builder.further_errors].map(|errors| {
            errors.0.truncate(MAX_SYNTAX_ERRORS);
            std::mem::take(errors)
        });
        Parsed { body, errors, further_errors }
    })
}

/// A whole text as one expression, in which line breaks are mere space.
pub fn parse_expression(file: &Arc<SourceFile>) -> Result<Expr, Diagnostics> {
    with_builder(file, |builder| {
        let mut pairs = parse_valid(builder, Rule::whole_expression)?;
        builder.next_expression(&mut pairs)
    })
}

/// A whole text as a template, with no quotes around it.
pub fn parse_template(file: &Arc<SourceFile>) -> Result<Expr, Diagnostics> {
    with_builder(file, |builder| {
        let pairs = parse_valid(builder, Rule::whole_template)?;
        builder.template(pairs, Span::new(file, 0..file.text.len()))
    })
}

fn parse_valid<'a>(builder: &Builder<'a>, rule: Rule) -> Built<Pairs<'a>> {
    let pairs = builder.parse(rule)?;
    match SyntaxError::find(builder, &pairs) {
        Some(error) => Err(error.explain().into()),
        None => Ok(pairs),
    }
}

/// Runs `build` with stack enough for the deepest nesting allowed, however deep the caller is.
fn with_builder<'a, T>(file: &'a Arc<SourceFile>, build: impl FnOnce(&mut Builder<'a>) -> T) -> T {
    stacker::maybe_grow(4 << 20, 8 << 20, || build(&mut Builder::new(file)))
}
