//! Error recovery: reads the rest of a file after a syntax error.
//!
//! pest stops at the first error. The items before it are built as usual, and parsing starts again at the next
//! line that looks like an item of the same body. If the broken item is a block, its inside is read in the same
//! way. Brackets cannot be trusted in broken text, so indentation decides where an item ends.

use std::mem;
use std::ops::Range;

use super::builder::{Builder, Built};
use super::errors::SyntaxError;
use super::line::Line;
use super::{Pair, Rule};
use crate::lang::ast::{Block, Body};
use crate::lang::{Diagnostic, Span};

impl Builder<'_> {
    /// The items in `range`, which are indented by `margin` at most.
    pub fn body_with_recovery(&mut self, range: Range<usize>, margin: usize) -> Body {
        let (mut body, mut start) = (Body::default(), range.start);
        while start < range.end && !self.has_enough_errors() {
            self.range = start..range.end;
            let parsed = self.parse(Rule::whole_file);
            let Some(items) = self.errors.keep(parsed) else { break };
            let error = SyntaxError::find(self, &items);
            let is_valid = |item: &Pair| {
                error.as_ref().is_none_or(|error| start + item.as_span().end() < error.item_start())
            };
            body.append(self.body(items.clone().take_while(is_valid)));
            let broken_block =
                items.into_iter().find(|item| !is_valid(item) && item.as_rule() == Rule::block);
            let Some(error) = error else { break };
            // Parsing may have resumed inside a block, whose end then seems to close nothing.
            if start == range.start || !error.is_stray_closer() {
                self.errors.push(error.explain());
            }
            start = next_item(&error, margin).unwrap_or(range.end);
            if let Some(block) = broken_block.filter(|_| error.missing != Rule::too_deep) {
                body.append(self.with_further_errors(|this| this.broken_block(block, start)));
            }
        }
        body
    }

    /// What can be read of a block with an error, up to `limit`. If it lacks its `}`, the items that pest took
    /// for its contents follow it in the result.
    fn broken_block(&mut self, pair: Pair, limit: usize) -> Built<Body> {
        let (kind, labels, braces) = self.header(pair)?;
        if braces.as_rule() != Rule::body {
            return Ok(Body::default());
        }
        let (file, opening) = (self.file, self.span(&braces).range().start);
        let text = &file.text[..limit];
        let margin = Line::around(text, kind.span.range().start).indentation();
        let lines = || Line::code_from(text, opening.min(limit)).skip(1);
        let is_closer = |line: &Line| line.content().starts_with('}');
        let last =
            lines().find(|line| line.indentation() <= margin && (is_closer(line) || line.starts_block()));
        let inside = lines().next().map_or(limit, |line| line.start)..last.map_or(limit, |line| line.start);
        let end = last.filter(is_closer).map_or(inside.end, |line| line.start + line.indentation() + 1);
        let first_item = lines().find(|line| line.starts_attribute() || line.starts_block());
        let span = Span::new(file, kind.span.range().start..end);
        self.nested(&span.clone(), |this| {
            let body = this.body_with_recovery(inside, first_item.map_or(margin, |line| line.indentation()));
            let mut items = Body { attributes: Vec::new(), blocks: vec![Block { kind, labels, body, span }] };
            items.append(this.body_with_recovery(end..limit, margin));
            Ok(items)
        })
    }

    /// Runs `read` on text that has an error already, and keeps its new errors apart from that one.
    fn with_further_errors(&mut self, read: impl FnOnce(&mut Self) -> Built<Body>) -> Body {
        let (known, earlier) = (mem::take(&mut self.errors), mem::take(&mut self.further_errors));
        let result = read(self);
        let body = self.errors.keep(result).unwrap_or_default();
        let mut found = mem::replace(&mut self.errors, known);
        found.append(mem::replace(&mut self.further_errors, earlier));
        let is_new = |error: &Diagnostic| self.errors.0.iter().all(|known| known.span() != error.span());
        self.further_errors.0.extend(found.0.into_iter().filter(is_new));
        body
    }
}

/// The next line after `error` that is indented by `margin` at most and is surely the start of an item.
fn next_item(error: &SyntaxError, margin: usize) -> Option<usize> {
    if error.is_fatal() {
        return None;
    }
    let (error_line, mut open_brackets) = (error.line().start, 0);
    for line in Line::code_from(error.text, error.item_start()) {
        let is_ahead = line.start > error_line || line.start == error_line && error.starts_item_outside();
        // Where nothing is indented, only the brackets tell an attribute from an object's entry.
        let is_item = || line.starts_block() || (margin > 0 || open_brackets <= 0) && line.starts_attribute();
        if is_ahead && line.indentation() <= margin && is_item() {
            return Some(line.start);
        }
        open_brackets += line.text.bytes().map(bracket_change).sum::<isize>();
    }
    None
}

fn bracket_change(byte: u8) -> isize {
    match byte {
        b'(' | b'[' | b'{' => 1,
        b')' | b']' | b'}' => -1,
        _ => 0,
    }
}
