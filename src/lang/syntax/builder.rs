//! The [`Builder`], which makes the syntax tree from pest's pairs. The other files here add its methods.

use std::ops::Range;
use std::sync::Arc;

use pest::Parser;

use super::text::normalized;
use super::{Grammar, Pair, Pairs, Rule};
use crate::lang::ast::Name;
use crate::lang::limits::{MAX_NESTING, MAX_SYNTAX_ERRORS};
use crate::lang::{Code, Diagnostic, Diagnostics, SourceFile, Span};

pub type Built<T> = Result<T, Diagnostics>;

/// Builds the syntax tree from pairs that have no syntax error, and checks what the grammar does not.
pub struct Builder<'a> {
    pub file: &'a Arc<SourceFile>,
    /// The part of the file that pest is given.
    pub range: Range<usize>,
    depth: usize,
    pub errors: Diagnostics,
    /// See [`Parsed::further_errors`](super::Parsed::further_errors).
    pub further_errors: Diagnostics,
}

impl<'a> Builder<'a> {
    pub fn new(file: &'a Arc<SourceFile>) -> Self {
        let (errors, further_errors) = Default::default();
        Self { file, range: 0..file.text.len(), depth: 0, errors, further_errors }
    }

    pub fn has_enough_errors(&self) -> bool {
        self.errors.0.len() >= MAX_SYNTAX_ERRORS
    }

    /// The grammar accepts every text, so only a lack of stack can make this fail.
    pub fn parse(&self, rule: Rule) -> Built<Pairs<'a>> {
        Grammar::parse(rule, &self.file.text[self.range.clone()])
            .map_err(|_| too_deep(&Span::new(self.file, self.range.clone())).into())
    }

    pub fn span(&self, pair: &Pair) -> Span {
        let span = pair.as_span();
        Span::new(self.file, self.range.start + span.start()..self.range.start + span.end())
    }

    pub fn name(&self, pair: &Pair) -> Name {
        Name { text: normalized(pair.as_str()).into(), span: self.span(pair) }
    }

    /// Runs `build` for the children of the node at `span`, unless that nests too deeply.
    pub fn nested<T>(&mut self, span: &Span, build: impl FnOnce(&mut Self) -> Built<T>) -> Built<T> {
        if self.depth >= MAX_NESTING {
            return Err(too_deep(span).into());
        }
        self.depth += 1;
        let built = build(self);
        self.depth -= 1;
        built
    }

    /// A child that the grammar guarantees.
    pub fn child<'i>(&self, pairs: &mut Pairs<'i>) -> Built<Pair<'i>> {
        pairs.next().ok_or_else(|| self.mismatch())
    }

    /// The error for a tree that the grammar should not have produced.
    pub fn mismatch(&self) -> Diagnostics {
        Code::Internal
            .error(format!("cannot parse `{}`", self.file.name))
            .detail("This is a bug in kplan. Please report it with the file.")
            .into()
    }
}

pub fn too_deep(span: &Span) -> Diagnostic {
    let start = span.range().start;
    Code::Limit
        .error("this is nested too deeply")
        .at(&Span::new(&span.file, start..start))
        .detail(format!("Blocks and expressions may be nested {MAX_NESTING} levels deep."))
        .hint("Move inner parts into `locals`.")
}

pub fn syntax_error(span: &Span, headline: impl Into<String>) -> Diagnostic {
    Code::Syntax.error(headline).at(span)
}
