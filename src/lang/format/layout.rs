//! Lays tokens out in lines: indentation, and the alignment of `=` and of comments.

use unicode_segmentation::UnicodeSegmentation;

use super::spacing::space_after;
use crate::lang::syntax::tokens::{Kind, Token};

const INDENT: usize = 2;

/// A line in three cells, any of which may be empty. A heredoc counts as part of one line.
struct Line<'a> {
    lead: &'a [Token<'a>],
    /// From `=` on, if the value ends on this line.
    assignment: &'a [Token<'a>],
    comment: &'a [Token<'a>],
}

pub fn lay_out(tokens: &[Token]) -> String {
    let lines: Vec<_> = tokens.split_inclusive(Token::ends_line).map(Line::new).collect();
    let mut indentation = Indentation::default();
    let mut rows: Vec<_> = lines.iter().map(|line| indentation.of(line) + &spaced(line.lead)).collect();
    append_aligned(&mut rows, lines.iter().map(|line| line.assignment));
    append_aligned(&mut rows, lines.iter().map(|line| line.comment));
    rows.concat()
}

impl<'a> Line<'a> {
    fn new(tokens: &'a [Token<'a>]) -> Self {
        let has_comment = matches!(tokens, [_, .., last] if last.kind == Kind::Comment);
        let (code, comment) = tokens.split_at(tokens.len() - usize::from(has_comment));
        let equals = code.iter().skip(1).position(|token| token.symbol() == "=").map(|index| index + 1);
        let split = equals.filter(|&index| depth_change(&code[index..]) == 0).unwrap_or(code.len());
        let (lead, assignment) = code.split_at(split);
        Self { lead, assignment, comment }
    }
}

fn depth_change<'a>(tokens: impl IntoIterator<Item = &'a Token<'a>>) -> isize {
    tokens.into_iter().map(Token::depth_change).sum()
}

/// A line indents what follows by one level, however many brackets it opens.
#[derive(Default)]
struct Indentation {
    /// How many brackets are still open at each level.
    levels: Vec<usize>,
}

impl Indentation {
    fn of(&mut self, line: &Line) -> String {
        if line.lead.first().is_some_and(|first| first.kind == Kind::Newline) {
            return String::new();
        }
        let change = depth_change(line.lead.iter().take_while(|token| !token.opens_heredoc()));
        if change < 0 {
            self.close(change.unsigned_abs());
        }
        let margin = " ".repeat(INDENT * self.levels.len());
        if change > 0 {
            self.levels.push(change.unsigned_abs());
        }
        margin
    }

    fn close(&mut self, mut brackets: usize) {
        while let Some(open) = self.levels.pop() {
            if open > brackets {
                self.levels.push(open - brackets);
                return;
            }
            brackets -= open;
        }
    }
}

fn spaced(tokens: &[Token]) -> String {
    let mut text = String::new();
    for (index, token) in tokens.iter().enumerate() {
        if index > 0 && space_after(tokens, index - 1) {
            text.push(' ');
        }
        text.push_str(token.text);
    }
    text
}

/// Adds a cell to each row. In a run of rows that all have the cell, it starts in one column.
fn append_aligned<'a>(rows: &mut [String], cells: impl Iterator<Item = &'a [Token<'a>]>) {
    let mut rows: Vec<_> = rows.iter_mut().zip(cells).collect();
    for run in rows.split_mut(|(_, cell)| cell.is_empty()) {
        let widths: Vec<_> = run.iter().map(|(row, _)| width(row)).collect();
        let column = widths.iter().max().map_or(0, |widest| widest + 1);
        for ((row, cell), width) in run.iter_mut().zip(widths) {
            row.push_str(&" ".repeat(column - width));
            row.push_str(&spaced(cell));
        }
    }
}

fn width(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.graphemes(true).count() }
}
