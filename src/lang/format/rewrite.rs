//! Rewrites outdated syntax as `terraform fmt` does: `"${x}"`, bare labels and quoted types.

use std::ops::Range;

use crate::lang::Span;
use crate::lang::ast::{Body, Expr, ExprKind};
use crate::lang::syntax::tokens::{Kind, Token};

/// `tokens` and `body` are of the same file.
pub fn modernize<'a>(body: &Body, tokens: &[Token<'a>]) -> Vec<Token<'a>> {
    let mut rewriter = Rewriter { tokens, edits: Vec::new() };
    rewriter.body(body, Parent::File);
    rewriter.edits.sort_by_key(|(range, _)| range.start);
    let mut result = Vec::with_capacity(tokens.len());
    let mut copied = 0;
    for (range, replacement) in rewriter.edits {
        result.extend(&tokens[copied..range.start]);
        result.extend(replacement);
        copied = range.end;
    }
    result.extend(&tokens[copied..]);
    result
}

#[derive(Clone, Copy, PartialEq)]
enum Parent {
    File,
    Variable,
    OtherBlock,
}

struct Rewriter<'a, 't> {
    tokens: &'t [Token<'a>],
    edits: Vec<Edit<'a>>,
}

/// The indexes of some tokens, and their replacement.
type Edit<'a> = (Range<usize>, Vec<Token<'a>>);

impl<'a> Rewriter<'a, '_> {
    fn body(&mut self, body: &Body, parent: Parent) {
        for attribute in &body.attributes {
            let is_type = parent == Parent::Variable && &*attribute.name.text == "type";
            let edit =
                if is_type { self.old_type(&attribute.value) } else { self.unwrapped(&attribute.value) };
            self.edits.extend(edit);
        }
        for block in &body.blocks {
            for label in &block.labels {
                self.edits.extend(self.quoted_label(&label.span));
            }
            let is_variable = parent == Parent::File && &*block.kind.text == "variable";
            self.body(&block.body, if is_variable { Parent::Variable } else { Parent::OtherBlock });
        }
    }

    fn indexes(&self, span: &Span) -> Range<usize> {
        let index = |offset| self.tokens.partition_point(|token| token.start < offset);
        index(span.range().start)..index(span.range().end)
    }

    fn quoted_label(&self, label: &Span) -> Option<Edit<'a>> {
        let range = self.indexes(label);
        let [word] = self.tokens[range.clone()] else { return None };
        Some((range, vec![new(Kind::OpenText, "\""), new(Kind::Text, word.text), new(Kind::CloseText, "\"")]))
    }

    fn old_type(&self, value: &Expr) -> Option<Edit<'a>> {
        let (name, element) = match value.span.text() {
            "\"string\"" => ("string", None),
            "\"list\"" => ("list", Some("string")),
            "\"map\"" => ("map", Some("string")),
            "list" => ("list", Some("any")),
            "map" => ("map", Some("any")),
            "set" => ("set", Some("any")),
            _ => return None,
        };
        let mut tokens = vec![new(Kind::Word, name)];
        tokens.extend(element.map(|element| parenthesized(&[new(Kind::Word, element)])).unwrap_or_default());
        Some((self.indexes(&value.span), tokens))
    }

    /// `"${x}"` as `x`.
    fn unwrapped(&self, value: &Expr) -> Option<Edit<'a>> {
        let mut wrappers = Vec::new();
        let mut inner = value;
        while let ExprKind::Group(next) = &inner.kind
            && inner.span.text().starts_with('"')
        {
            let Range { start, end } = self.indexes(&inner.span);
            wrappers.extend([start, start + 1, end - 2, end - 1]);
            inner = next;
        }
        if wrappers.is_empty() {
            return None;
        }
        wrappers.sort_unstable();
        let range = self.indexes(&value.span);
        let kept = range.clone().filter(|index| wrappers.binary_search(index).is_err());
        let kept: Vec<_> = kept.map(|index| self.tokens[index]).collect();
        let tokens = trim_newlines(&kept);
        // A heredoc's last line cannot be followed by a bracket.
        if tokens.last().is_some_and(|last| last.kind == Kind::CloseText && last.text != "\"") {
            return None;
        }
        Some((range, if needs_parentheses(tokens) { parenthesized(tokens) } else { tokens.to_vec() }))
    }
}

fn new(kind: Kind, text: &str) -> Token<'_> {
    Token { kind, text, start: 0 }
}

fn parenthesized<'a>(tokens: &[Token<'a>]) -> Vec<Token<'a>> {
    [&[new(Kind::Symbol, "(")], tokens, &[new(Kind::Symbol, ")")]].concat()
}

fn trim_newlines<'a, 't>(tokens: &'t [Token<'a>]) -> &'t [Token<'a>] {
    let is_content = |token: &Token| token.kind != Kind::Newline;
    let start = tokens.iter().position(is_content).unwrap_or(0);
    let end = tokens.iter().rposition(is_content).map_or(0, |last| last + 1);
    &tokens[start..end]
}

/// Terraform parenthesizes an expression of several lines, unless it starts and ends with a parenthesis. They
/// are also needed wherever a line break outside brackets would end the attribute.
fn needs_parentheses(tokens: &[Token]) -> bool {
    let has_them = matches!(tokens, [first, .., last] if first.symbol() == "(" && last.symbol() == ")");
    let mut depth = 0;
    tokens.iter().any(|token| {
        depth += token.depth_change();
        token.kind == Kind::Newline && !has_them || token.ends_line() && depth == 0
    })
}
