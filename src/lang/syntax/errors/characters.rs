//! Messages for characters that come from a word processor, a merge conflict or another language.

use super::{Rule, SyntaxError};
use crate::lang::Diagnostic;
use crate::lang::syntax::builder::syntax_error;

impl SyntaxError<'_> {
    pub(super) fn merge_conflict(&self) -> Option<Diagnostic> {
        let line = self.line();
        let marker =
            ["<<<<<<<", "|||||||", "=======", ">>>>>>>"].into_iter().find(|it| line.text.starts_with(it))?;
        Some(
            syntax_error(&self.span(line.start, marker.len()), "unresolved merge conflict")
                .hint("Keep the lines you want, and delete those with `<<<<<<<`, `=======` and `>>>>>>>`."),
        )
    }

    pub(super) fn foreign_character(&self) -> Option<Diagnostic> {
        let in_text = self.brackets().next().is_some_and(|bracket| bracket.is_in_text());
        let (length, headline, hint) = match self.rest().as_bytes() {
            [b'/', b'*', ..] => (2, "this comment is never closed", "End it with `*/`."),
            [b'\'', ..] => (1, "single quotes do not make a string", "Use double quotes: `\"text\"`."),
            [b'`', ..] => (1, "backticks do not make a string", "Use double quotes, or a heredoc (`<<EOT`)."),
            _ if in_text => return self.lookalike_at(self.at),
            [b';', ..] => {
                (1, "semicolons are not used", "Remove it, and put each attribute on its own line.")
            }
            [b'<', b'<', ..] if self.missing == Rule::no_value => (
                2,
                "invalid start of a heredoc",
                "Write `<<EOT` or `<<-EOT` with no quotes or spaces, and nothing after it on the line.",
            ),
            [b'$', b'{', ..] => {
                (2, "`${ }` works only inside a string", "Write the expression by itself, as in `var.name`.")
            }
            [b'%', b'{', ..] => {
                (2, "`%{ }` works only inside a string", "Use `condition ? a : b`, `for`, or `count`.")
            }
            [b'\\', b'\n', ..] => {
                (1, "a backslash does not continue a line", "Put parentheses around the whole expression.")
            }
            _ => return self.lookalike_at(self.at),
        };
        Some(syntax_error(&self.span(self.at, length), headline).hint(hint))
    }

    /// Names a character that cannot be seen, or that passes for another.
    pub(super) fn lookalike_at(&self, at: usize) -> Option<Diagnostic> {
        let character = self.text[at..].chars().next()?;
        let Lookalike { name, hint, .. } = lookalike(character)?;
        let headline = format!("found {name} (U+{:04X})", u32::from(character));
        Some(syntax_error(&self.span(at, character.len_utf8()), headline).hint(hint))
    }
}

/// A character that cannot be seen, or that passes for another.
pub struct Lookalike {
    pub kind: LookalikeKind,
    /// As in "a curly quote".
    pub name: &'static str,
    pub hint: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
pub enum LookalikeKind {
    Quote,
    /// A space of any width, or a formatting mark.
    Blank,
    Other,
}

pub fn lookalike(character: char) -> Option<Lookalike> {
    use LookalikeKind::{Blank, Other, Quote};
    const QUOTE: &str = "Replace it with a straight double quote: `\"`.";
    const SPACE: &str = "Replace it with an ordinary space.";
    const HYPHEN: &str = "Replace it with a hyphen: `-`.";
    const DELETE: &str = "It is invisible. Delete it, or type the line again.";
    let (kind, name, hint) = match character {
        '\n' | '\t' | ' ' => return None,
        '‘'..='‟' => (Quote, "a curly quote", QUOTE),
        '«' | '»' | '″' | '′' | '´' | '＂' => (Quote, "a typographic quote", QUOTE),
        '\u{A0}' | '\u{2007}' | '\u{202F}' => (Blank, "a non-breaking space", SPACE),
        '\u{200B}' | '\u{2060}' => (Blank, "a zero-width space", DELETE),
        '\u{FEFF}' => (Blank, "a byte-order mark", DELETE),
        '\u{AD}' => (Other, "a soft hyphen", DELETE),
        '\u{200C}'..='\u{200F}' | '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}' => {
            (Blank, "a text-formatting mark", DELETE)
        }
        '–' => (Other, "an en dash", HYPHEN),
        '—' => (Other, "an em dash", HYPHEN),
        '‐'..='‒' | '−' => (Other, "a typographic dash", HYPHEN),
        '…' => (Other, "an ellipsis character", "Replace it with three dots: `...`."),
        '！'..='～' => (Other, "a full-width character", "Replace it with its ASCII form."),
        '\r' => (Other, "a carriage return without a line feed", "Save the file with LF or CRLF line ends."),
        '\0' => (Other, "a zero byte", "If this is a text file, save it as UTF-8."),
        _ if character.is_control() => (Other, "a control character", DELETE),
        _ if character.is_whitespace() => (Blank, "an unusual kind of space", SPACE),
        _ => return None,
    };
    Some(Lookalike { kind, name, hint })
}
