//! Messages for unbalanced brackets, and for unclosed strings and heredocs.

use super::{Line, Node, Rule, SyntaxError};
use crate::lang::syntax::builder::syntax_error;
use crate::lang::{Code, Diagnostic};

#[derive(Clone, Copy)]
pub struct Bracket {
    pub rule: Rule,
    pub start: usize,
    pub opener: &'static str,
    pub closer: &'static str,
}

impl Bracket {
    fn of(Node { rule, start }: Node) -> Option<Self> {
        let (opener, closer) = match rule {
            Rule::body | Rule::object | Rule::object_for => ("{", "}"),
            Rule::tuple | Rule::tuple_for | Rule::index | Rule::full_splat => ("[", "]"),
            Rule::group | Rule::arguments => ("(", ")"),
            Rule::interpolation => ("${", "}"),
            Rule::directive => ("%{", "}"),
            _ => return None,
        };
        Some(Self { rule, start, opener, closer })
    }

    pub fn is_in_text(&self) -> bool {
        matches!(self.rule, Rule::interpolation | Rule::directive)
    }
}

/// The offset of the `}` that ends `node`, if its indentation says that it was meant for an outer one.
pub fn outdented_brace(text: &str, node: Node, end: usize) -> Option<usize> {
    Bracket::of(node).filter(|bracket| bracket.opener == "{")?;
    let before = text[..end].strip_suffix('}')?;
    let margin = before.trim_end_matches([' ', '\t']);
    let is_outdented =
        margin.ends_with('\n') && before.len() - margin.len() < Line::around(text, node.start).indentation();
    is_outdented.then_some(before.len())
}

impl SyntaxError<'_> {
    /// The brackets that are open at the error, innermost first.
    pub(super) fn brackets(&self) -> impl Iterator<Item = Bracket> {
        self.open.iter().rev().copied().filter_map(Bracket::of)
    }

    pub fn is_stray_closer(&self) -> bool {
        self.missing == Rule::no_item && self.open.is_empty() && self.rest().starts_with([')', ']', '}'])
    }

    pub(super) fn unbalanced(&self) -> Option<Diagnostic> {
        let found = self.found();
        let is_closer = matches!(found.text(), ")" | "]" | "}");
        let stray = || {
            syntax_error(&found, format!("this `{}` closes nothing", found.text()))
                .hint("Remove it, or add the opening bracket.")
        };
        let Some(inner) = self.brackets().next() else { return is_closer.then(stray) };
        if is_closer && found.text() != inner.closer {
            let is_ours = self.line_at(inner.start).start == self.line().start || self.starts_line();
            return Some(match self.brackets().any(|outer| outer.closer == found.text()) {
                true => self.unclosed(inner),
                false if inner.rule == Rule::body || !is_ours => stray(),
                false => {
                    syntax_error(&found, format!("expected `{}`, found `{}`", inner.closer, found.text()))
                        .label(&self.span(inner.start, inner.opener.len()), "opened here")
                }
            });
        }
        let ends_string = found.text() == "\"" && self.brackets().any(|bracket| bracket.is_in_text());
        let is_cut_short = self.rest().is_empty() || self.starts_item_outside();
        (is_cut_short || ends_string && self.missing != Rule::no_comma).then(|| self.unclosed(inner))
    }

    pub(super) fn starts_line(&self) -> bool {
        self.line().start + self.line().indentation() == self.at
    }

    /// Whether the error's line, by its form and indentation, starts a new item after an unclosed bracket.
    pub fn starts_item_outside(&self) -> bool {
        let Some(inner) = self.brackets().next() else { return false };
        let (line, opening) = (self.line(), self.line_at(inner.start));
        let cannot_be_inside = match inner.rule {
            Rule::body => false,
            Rule::object => line.starts_block(),
            _ => line.starts_block() || line.starts_attribute(),
        };
        cannot_be_inside && line.start > opening.start && line.indentation() <= opening.indentation()
    }

    fn unclosed(&self, bracket: Bracket) -> Diagnostic {
        let Bracket { start, opener, closer, .. } = bracket;
        let error = Code::Syntax
            .error(format!("this `{opener}` is never closed"))
            .hint(format!("Add the missing `{closer}`."));
        match self.outdented {
            Some((node, brace)) if opener == "{" && node.start > start => error
                .at(&self.span(node.start, 1))
                .label(&self.span(brace, 1), "by its indentation, this closes an outer `{`"),
            _ if self.rest().is_empty() => error.at(&self.span(start, opener.len())),
            _ => error
                .at(&self.span(start, opener.len()))
                .label(&self.found(), format!("expected `{closer}` before this")),
        }
    }

    pub(super) fn unclosed_string(&self) -> Diagnostic {
        let start = self.parent_start();
        let content = &self.before()[start..];
        let curly = content.rfind(['“', '”']).map(|index| start + index);
        let lookalike = curly.or(self.rest().starts_with('\r').then_some(self.at));
        if let Some(error) = lookalike.and_then(|at| self.lookalike_at(at)) {
            return error;
        }
        let hint = if content.trim_end_matches([' ', ',', ')', ']']).ends_with("\\\"") {
            r#"`\"` is a quote inside the string. To end with a backslash, write `\\"`."#
        } else {
            r#"Add the closing `"`. For text of several lines, use `\n` or a heredoc (`<<EOT`)."#
        };
        syntax_error(&self.span(start, content.len()), "this string is never closed").hint(hint)
    }

    pub(super) fn unclosed_heredoc(&self) -> Diagnostic {
        let start = self.parent_start();
        let mut lines = self.before()[start..].lines();
        let opener = lines.next().unwrap_or_default();
        let marker = opener.trim_start_matches(['<', '-']);
        let error = syntax_error(&self.span(start, opener.len()), "this heredoc is never closed")
            .hint(format!("End it with a line that holds only `{marker}`."));
        let attempt =
            Line::all_from(self.before(), start).skip(1).find(|line| line.content().starts_with(marker));
        match attempt {
            Some(line) => {
                error.label(&self.span(line.start, line.text.len()), "this line holds more than that")
            }
            None => error,
        }
    }
}
