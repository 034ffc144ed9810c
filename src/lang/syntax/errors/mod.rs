//! Finds and words the syntax error in pest's pairs. `tests/cases/syntax-errors.txt` has an example of each.

mod brackets;
mod characters;
mod expected;

#[cfg(test)]
mod tests;

pub use characters::{Lookalike, LookalikeKind, lookalike};

use std::sync::Arc;

use pest::Token;

use super::builder::{Builder, too_deep};
use super::line::Line;
use super::{Pairs, Rule};
use crate::lang::{Diagnostic, SourceFile, Span};

/// Where a parse went wrong, and what surrounds it.
pub struct SyntaxError<'a> {
    file: &'a Arc<SourceFile>,
    /// The file, up to the end of what was parsed.
    pub text: &'a str,
    at: usize,
    /// The `no_…` rule that says what should have come.
    pub missing: Rule,
    /// The constructs that had started and not ended, outermost first.
    open: Vec<Node>,
    /// The first `{` in this item whose `}` stands further left than its line, and that `}`.
    outdented: Option<(Node, usize)>,
}

#[derive(Clone, Copy)]
struct Node {
    rule: Rule,
    start: usize,
}

impl<'a> SyntaxError<'a> {
    /// The first error in `pairs`, which the builder has just parsed.
    pub fn find(builder: &Builder<'a>, pairs: &Pairs) -> Option<Self> {
        let (file, offset) = (builder.file, builder.range.start);
        let text = &file.text[..builder.range.end];
        let mut open: Vec<Node> = Vec::new();
        let mut outdented = None;
        for token in pairs.clone().tokens() {
            match token {
                Token::Start { rule: Rule::skipped, .. } => {
                    let Node { rule: missing, start: at } = open.pop()?;
                    return Some(Self { file, text, at, missing, open, outdented });
                }
                Token::Start { rule, pos } => open.push(Node { rule, start: offset + pos.pos() }),
                Token::End { pos, .. } => {
                    let node = open.pop()?;
                    let end = offset + pos.pos();
                    outdented = outdented
                        .or_else(|| Some((node, brackets::outdented_brace(text, node, end)?)))
                        .filter(|_| !open.is_empty());
                }
            }
        }
        None
    }

    /// The most specific explanation that fits.
    pub fn explain(&self) -> Diagnostic {
        match self.missing {
            Rule::too_deep => too_deep(&self.found()),
            Rule::no_quote => self.unclosed_string(),
            Rule::no_heredoc_end => self.unclosed_heredoc(),
            _ => self
                .merge_conflict()
                .or_else(|| self.foreign_character())
                .or_else(|| self.unbalanced())
                .unwrap_or_else(|| self.unexpected()),
        }
    }

    /// The start of the outermost item that has the error, or else of the error's line.
    pub fn item_start(&self) -> usize {
        self.open.first().map_or(self.line().start, |item| item.start)
    }

    /// Whether nothing after the error can be trusted to be code of this file.
    pub fn is_fatal(&self) -> bool {
        self.missing == Rule::too_deep || self.merge_conflict().is_some() || self.rest().starts_with("/*")
    }

    fn before(&self) -> &'a str {
        &self.text[..self.at]
    }

    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn line_at(&self, at: usize) -> Line<'a> {
        Line::around(self.text, at)
    }

    pub fn line(&self) -> Line<'a> {
        self.line_at(self.at)
    }

    fn span(&self, start: usize, length: usize) -> Span {
        Span::new(self.file, start..start + length)
    }

    /// The word, operator or character at the error. At the end of a line it is empty.
    fn found(&self) -> Span {
        const OPERATORS: [&str; 10] = ["...", "==", "!=", "=>", "<=", ">=", "&&", "||", "::", ":="];
        let rest = self.rest();
        let word = rest.len() - rest.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_').len();
        let length = match rest.chars().next() {
            None | Some('\n') => 0,
            _ if word > 0 => word,
            Some(first) => {
                OPERATORS.iter().find(|it| rest.starts_with(**it)).map_or(first.len_utf8(), |it| it.len())
            }
        };
        self.span(self.at, length)
    }

    /// Where the construct that lacks something starts.
    fn parent_start(&self) -> usize {
        self.open.last().map_or(self.at, |node| node.start)
    }
}
