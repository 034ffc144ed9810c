//! Characters that come from a word processor, a merge or another language.

use super::{Fault, Rule};
use crate::lang::Diagnostic;

impl Fault<'_> {
    pub(super) fn merge_conflict(&self) -> Option<Diagnostic> {
        let line = self.line();
        let marker =
            ["<<<<<<<", "|||||||", "=======", ">>>>>>>"].into_iter().find(|it| line.text.starts_with(it))?;
        Some(
            Diagnostic::error("unresolved merge conflict")
                .at(&self.span(line.start, marker.len()))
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
        Some(Diagnostic::error(headline).at(&self.span(self.at, length)).hint(hint))
    }

    /// Names a character that cannot be seen, or that passes for another.
    pub(super) fn lookalike_at(&self, at: usize) -> Option<Diagnostic> {
        let character = self.file.text[at..].chars().next()?;
        let (name, hint) = lookalike(character)?;
        let headline = format!("found {name} (U+{:04X})", u32::from(character));
        Some(Diagnostic::error(headline).at(&self.span(at, character.len_utf8())).hint(hint))
    }
}

/// What to call a character that cannot be seen or that passes for another, and what to do about it.
pub fn lookalike(character: char) -> Option<(&'static str, &'static str)> {
    const QUOTE: &str = "Replace it with a straight double quote: `\"`.";
    const SPACE: &str = "Replace it with an ordinary space.";
    const HYPHEN: &str = "Replace it with a hyphen: `-`.";
    const DELETE: &str = "It is invisible. Delete it, or type the line again.";
    Some(match character {
        '\n' | '\t' | ' ' => return None,
        '‘'..='‟' => ("a curly quote", QUOTE),
        '«' | '»' | '″' | '′' | '´' | '＂' => ("a typographic quote", QUOTE),
        '\u{A0}' | '\u{2007}' | '\u{202F}' => ("a non-breaking space", SPACE),
        '\u{200B}' | '\u{2060}' => ("a zero-width space", DELETE),
        '\u{FEFF}' => ("a byte-order mark", DELETE),
        '\u{AD}' => ("a soft hyphen", DELETE),
        '\u{200C}'..='\u{200F}' | '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}' => {
            ("a text-formatting mark", DELETE)
        }
        '–' => ("an en dash", HYPHEN),
        '—' => ("an em dash", HYPHEN),
        '‐'..='‒' | '−' => ("a typographic dash", HYPHEN),
        '…' => ("an ellipsis character", "Replace it with three dots: `...`."),
        '！'..='～' => ("a full-width character", "Replace it with its ASCII form."),
        '\r' => ("a carriage return without a line feed", "Save the file with LF or CRLF line ends."),
        '\0' => ("a zero byte", "If this is a text file, save it as UTF-8."),
        _ if character.is_control() => ("a control character", DELETE),
        _ if character.is_whitespace() => ("an unusual kind of space", SPACE),
        _ => return None,
    })
}
