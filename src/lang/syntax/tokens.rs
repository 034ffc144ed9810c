//! Splits a valid file into tokens, comments included, for the formatter.

use std::sync::Arc;

use super::{Rule, with_builder};
use crate::lang::{Diagnostics, SourceFile};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Word,
    Number,
    /// A line comment includes its line break.
    Comment,
    /// A line break outside literal text.
    Newline,
    /// `"` or `<<EOT` with its line break.
    OpenText,
    Text,
    CloseText,
    /// `${` or `%{`.
    OpenSequence,
    CloseSequence,
    /// An operator, a separator or a bracket.
    Symbol,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub start: usize,
}

impl Token<'_> {
    /// The text of a symbol, and otherwise empty.
    pub fn symbol(&self) -> &str {
        if self.kind == Kind::Symbol { self.text } else { "" }
    }

    pub fn ends_line(&self) -> bool {
        matches!(self.kind, Kind::Newline | Kind::Comment) && self.text.ends_with('\n')
    }

    pub fn opens_heredoc(&self) -> bool {
        self.kind == Kind::OpenText && self.text != "\""
    }

    /// 1 for an opening bracket of any kind, -1 for a closing one.
    pub fn depth_change(&self) -> isize {
        match (self.kind, self.symbol()) {
            (Kind::OpenSequence, _) | (_, "(" | "[" | "{") => 1,
            (Kind::CloseSequence, _) | (_, ")" | "]" | "}") => -1,
            _ => 0,
        }
    }
}

/// `file` must have parsed without error.
pub fn tokenize(file: &Arc<SourceFile>) -> Result<Vec<Token<'_>>, Diagnostics> {
    let pairs = with_builder(file, |builder| builder.parse(Rule::whole_tokens))?;
    let tokens = pairs.map(|pair| {
        let kind = match pair.as_rule() {
            Rule::identifier => Kind::Word,
            Rule::number => Kind::Number,
            Rule::comment => Kind::Comment,
            Rule::newline => Kind::Newline,
            Rule::open_quote | Rule::heredoc_start => Kind::OpenText,
            Rule::quoted_text | Rule::line_text | Rule::line_break => Kind::Text,
            Rule::close_quote | Rule::heredoc_end => Kind::CloseText,
            Rule::open_sequence => Kind::OpenSequence,
            Rule::close_sequence => Kind::CloseSequence,
            _ => Kind::Symbol,
        };
        Token { kind, text: pair.as_str(), start: pair.as_span().start() }
    });
    Ok(tokens.collect())
}
