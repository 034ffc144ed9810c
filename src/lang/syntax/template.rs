//! Builds templates from quoted strings, heredocs and template files.

use std::vec;

use super::builder::{Builder, Built, syntax_error};
use super::text::{normalized, unescape, unescape_templates};
use super::{Pair, Pairs, Rule};
use crate::lang::ast::{Expr, ExprKind, TemplatePart};
use crate::lang::{Diagnostic, Span};

/// Text is kept line by line, since a `~` strips no further than one line.
enum Piece<'i> {
    Text(String),
    /// `${ }` or `%{ }`.
    Sequence(Sequence<'i>),
}

struct Sequence<'i> {
    content: Pair<'i>,
    span: Span,
    strip_before: bool,
    strip_after: bool,
}

type Pieces<'i> = vec::IntoIter<Piece<'i>>;

impl Builder<'_> {
    pub fn template(&mut self, pairs: Pairs, span: Span) -> Built<Expr> {
        let is_flush = pairs
            .peek()
            .is_some_and(|first| first.as_rule() == Rule::heredoc_start && first.as_str().starts_with("<<-"));
        let mut pieces = self.pieces(pairs)?;
        strip_space(&mut pieces);
        if is_flush {
            remove_indentation(&mut pieces);
        }
        let kind = match pieces.as_slice() {
            [Piece::Sequence(only)] if only.content.as_rule() == Rule::expression => {
                ExprKind::Group(Box::new(self.nested(&span, |this| this.expression(only.content.clone()))?))
            }
            _ => self.text_template(pieces.into_iter(), &span)?,
        };
        Ok(Expr { kind, span })
    }

    fn pieces<'i>(&self, pairs: Pairs<'i>) -> Built<Vec<Piece<'i>>> {
        let mut pieces = Vec::new();
        for pair in pairs {
            match (pair.as_rule(), pieces.last_mut()) {
                (Rule::heredoc_start | Rule::heredoc_end, _) => {}
                (Rule::line_break, Some(Piece::Text(line))) if !line.ends_with('\n') => line.push('\n'),
                (Rule::line_break | Rule::line_text, _) => {
                    pieces.push(Piece::Text(unescape_templates(pair.as_str())))
                }
                (Rule::quoted_text, _) => pieces.push(Piece::Text(unescape(&self.span(&pair))?)),
                _ => pieces.push(Piece::Sequence(self.sequence(pair)?)),
            }
        }
        Ok(pieces)
    }

    fn sequence<'i>(&self, pair: Pair<'i>) -> Built<Sequence<'i>> {
        let span = self.span(&pair);
        let mut children = pair.into_inner();
        let has = |rule| children.clone().any(|child| child.as_rule() == rule);
        let (strip_before, strip_after) = (has(Rule::strip_before), has(Rule::strip_after));
        let content = children.nth(strip_before.into()).ok_or_else(|| self.mismatch())?;
        Ok(Sequence { content, span, strip_before, strip_after })
    }

    fn text_template(&mut self, mut pieces: Pieces, span: &Span) -> Built<ExprKind> {
        let (parts, stray) = self.parts(&mut pieces, span)?;
        if let Some(stray) = stray {
            return Err(unopened(&stray).into());
        }
        Ok(match parts.as_slice() {
            [] => ExprKind::String("".into()),
            [TemplatePart::Literal(text)] => ExprKind::String(text.as_str().into()),
            _ => ExprKind::Template(parts),
        })
    }

    /// The parts of `parent`, and the `else`, `endif` or `endfor` that ends them.
    fn parts<'i>(
        &mut self,
        pieces: &mut Pieces<'i>,
        parent: &Span,
    ) -> Built<(Vec<TemplatePart>, Option<Sequence<'i>>)> {
        let mut parts = Vec::new();
        loop {
            let mut text = String::new();
            let sequence = pieces.find_map(|piece| match piece {
                Piece::Text(more) => {
                    text += &more;
                    None
                }
                Piece::Sequence(sequence) => Some(sequence),
            });
            if !text.is_empty() {
                parts.push(TemplatePart::Literal(normalized(&text).into_owned()));
            }
            match sequence {
                Some(open) if open.content.as_rule() != Rule::keyword => {
                    parts.push(self.nested(parent, |this| this.part(&open, pieces))?);
                }
                end => return Ok((parts, end)),
            }
        }
    }

    fn part(&mut self, open: &Sequence, pieces: &mut Pieces) -> Built<TemplatePart> {
        match open.content.as_rule() {
            Rule::condition => self.if_directive(open, pieces),
            Rule::iteration => self.for_directive(open, pieces),
            _ => self.expression(open.content.clone()).map(TemplatePart::Interpolation),
        }
    }

    fn if_directive(&mut self, open: &Sequence, pieces: &mut Pieces) -> Built<TemplatePart> {
        let condition = self.next_expression(&mut open.content.clone().into_inner())?;
        let (then, end) = self.parts(pieces, &open.span)?;
        let (otherwise, end) = match end {
            Some(end) if end.content.as_str() == "else" => self.parts(pieces, &open.span)?,
            end => (Vec::new(), end),
        };
        check_end("if", open, end)?;
        Ok(TemplatePart::If { condition, then, otherwise })
    }

    fn for_directive(&mut self, open: &Sequence, pieces: &mut Pieces) -> Built<TemplatePart> {
        let iteration = Box::new(self.iteration(open.content.clone())?);
        let (body, end) = self.parts(pieces, &open.span)?;
        check_end("for", open, end)?;
        Ok(TemplatePart::For { iteration, body })
    }
}

fn check_end(keyword: &str, open: &Sequence, end: Option<Sequence>) -> Built<()> {
    let error = match end {
        Some(end) if end.content.as_str().strip_prefix("end") == Some(keyword) => return Ok(()),
        Some(end) => syntax_error(
            &end.span,
            format!("expected `%{{ end{keyword} }}`, found `%{{ {} }}`", end.content.as_str()),
        )
        .label(&open.span, "this is still open"),
        None => syntax_error(&open.span, format!("this `%{{ {keyword} }}` is never closed"))
            .hint(format!("Add `%{{ end{keyword} }}` before the end of the text.")),
    };
    Err(error.into())
}

fn unopened(end: &Sequence) -> Diagnostic {
    let keyword = end.content.as_str();
    let opener = keyword.strip_prefix("end").unwrap_or("if");
    syntax_error(&end.span, format!("this `%{{ {keyword} }}` has no `%{{ {opener} }}` before it"))
}

/// Applies `~`.
fn strip_space(pieces: &mut [Piece]) {
    for second in 1..pieces.len() {
        match &mut pieces[second - 1..=second] {
            [Piece::Text(text), Piece::Sequence(next)] if next.strip_before => {
                text.truncate(text.trim_end().len());
            }
            [Piece::Sequence(previous), Piece::Text(text)] if previous.strip_after => {
                *text = text.trim_start().to_owned();
            }
            _ => {}
        }
    }
}

/// Removes the indentation that all lines of a `<<-` heredoc share. Blank lines do not count and
/// stay as they are. This comes after `~`, so text whose line break was stripped starts no line.
fn remove_indentation(pieces: &mut [Piece]) {
    let mut lines = Vec::new();
    let mut starts_line = true;
    for piece in pieces {
        match piece {
            Piece::Sequence(_) if starts_line => return,
            Piece::Sequence(_) => {}
            Piece::Text(text) => {
                let ends_line = text.ends_with('\n');
                if starts_line && !(ends_line && text.trim_start().is_empty()) {
                    lines.push(text);
                }
                starts_line = ends_line;
            }
        }
    }
    let indentation = |line: &str| line.chars().take_while(|c| c.is_whitespace()).count();
    let shared = lines.iter().map(|line| indentation(line)).min().unwrap_or(0);
    for line in lines {
        *line = line.chars().skip(shared).collect();
    }
}
