//! Collects lines with signs, indentation and colour, for a terminal or as a patch. Control characters are
//! escaped, so that no value can steer a terminal.

use std::fmt;

use console::Style;

use crate::lang::printable;
use crate::plan::Cause;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sign {
    Add,
    Remove,
    Change,
    Same,
    /// On a page that has no column for signs.
    Bare,
}

#[derive(Default)]
pub(super) struct Page {
    color: bool,
    pub text: String,
    /// The lines that describe changes, once more. Only [`Page::patch_of`] collects them.
    patch: Option<Vec<PatchLine>>,
}

/// A line that starts with its sign, as in a patch, so that a forge colours it.
#[derive(Clone)]
pub struct PatchLine {
    pub kind: LineKind,
    /// For a cause, only the words after "because".
    pub text: String,
}

#[derive(Clone, PartialEq)]
pub enum LineKind {
    Title,
    Cause,
    /// A comment on the change as a whole.
    Remark,
    /// An attribute that does not change, and is shown to identify the object.
    Context,
    /// An attribute whose old value gives way to an unknown, with the same line without the old value.
    BecomesUnknown(String),
    Other,
}

impl fmt::Display for PatchLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.kind == LineKind::Cause { "# because " } else { "" }, self.text)
    }
}

impl Sign {
    fn style(self) -> Style {
        match self {
            Self::Add => Style::new().green(),
            Self::Remove => Style::new().red(),
            Self::Change => Style::new().yellow(),
            Self::Same | Self::Bare => Style::new(),
        }
    }

    fn symbol(self) -> &'static str {
        match self {
            Self::Add => "  + ",
            Self::Remove => "  - ",
            Self::Change => "  ~ ",
            Self::Same => "    ",
            Self::Bare => "",
        }
    }

    fn in_patch(self) -> char {
        match self {
            Self::Add => '+',
            Self::Remove => '-',
            Self::Change => '!',
            Self::Same | Self::Bare => ' ',
        }
    }

    /// The sign for the lines inside, or at the end of, a value that has this one.
    pub fn quiet(self) -> Sign {
        if self == Self::Bare { self } else { Self::Same }
    }
}

impl Page {
    pub fn of(color: bool, write: impl FnOnce(&mut Self)) -> Self {
        let mut page = Self { color, ..Self::default() };
        write(&mut page);
        page
    }

    pub fn patch_of(write: impl FnOnce(&mut Self)) -> Vec<PatchLine> {
        let mut page = Self { patch: Some(Vec::new()), ..Self::default() };
        write(&mut page);
        page.patch.unwrap_or_default()
    }

    fn add_to_patch(&mut self, kind: LineKind, text: impl FnOnce() -> String) {
        if let Some(patch) = &mut self.patch {
            patch.push(PatchLine { kind, text: text() });
        }
    }

    fn write(&mut self, parts: &[(&str, Style)]) {
        for (text, style) in parts.iter().filter(|(text, _)| !text.is_empty()) {
            match self.color {
                true => self.text += &style.clone().force_styling(true).apply_to(printable(text)).to_string(),
                false => self.text += &printable(text),
            }
        }
        self.text.push('\n');
    }

    pub fn blank(&mut self) {
        self.write(&[]);
    }

    pub fn heading(&mut self, text: &str) {
        self.write(&[(text, Style::new().bold())]);
    }

    /// A heading after a blank line.
    pub fn section(&mut self, text: &str) {
        self.blank();
        self.heading(text);
    }

    pub fn alarm(&mut self, text: &str) {
        self.write(&[(text, Style::new().red().bold())]);
    }

    pub fn title(&mut self, symbol: &str, sign: Sign, subject: &str, outcome: &str) {
        self.add_to_patch(LineKind::Title, || printable(&format!("@@ {subject} {outcome} @@")));
        let (symbol, outcome) = (format!("{symbol:>3} "), format!(" {outcome}"));
        self.write(&[
            (&symbol, sign.style().bold()),
            (subject, Style::new().bold()),
            (&outcome, sign.style()),
        ]);
    }

    pub fn paragraph(&mut self, text: &str) {
        for (position, line) in text.lines().enumerate() {
            self.write(&[(if position == 0 { "  " } else { "    " }, Style::new()), (line, Style::new())]);
        }
    }

    pub fn cause(&mut self, cause: &Cause) {
        self.comment(1, &format!("because {cause}"));
        if let Some(line) = self.patch.iter_mut().flatten().next_back() {
            *line = PatchLine { kind: LineKind::Cause, text: printable(&cause.to_string()) };
        }
    }

    pub fn comment(&mut self, depth: usize, text: &str) {
        let kind = if depth <= 1 { LineKind::Remark } else { LineKind::Other };
        self.add_to_patch(kind, || patch_text('#', depth, text));
        self.write(&[(&format!("{}  # {text}", "    ".repeat(depth)), Style::new().dim())]);
    }

    /// Writes the [`Sign::Change`] line `label = old -> new`, where `new` is not known yet.
    pub fn becomes_unknown(&mut self, depth: usize, label: &str, old: &str, new: &str, warning: &str) {
        self.line(Sign::Change, depth, &format!("{label}{old} -> {new}"), warning);
        if let Some(line) = self.patch.iter_mut().flatten().next_back() {
            line.kind =
                LineKind::BecomesUnknown(patch_text('!', depth, &format!("{label}… -> {new}{warning}")));
        }
    }

    /// Marks the first of the lines that `write` adds as [`LineKind::Context`].
    pub fn context(&mut self, write: impl FnOnce(&mut Self)) {
        let first = self.patch.as_ref().map_or(0, Vec::len);
        write(self);
        if let Some(line) = self.patch.iter_mut().flatten().nth(first) {
            line.kind = LineKind::Context;
        }
    }

    /// `warning` follows the text, and stands out.
    pub fn line(&mut self, sign: Sign, depth: usize, text: &str, warning: &str) {
        self.add_to_patch(LineKind::Other, || {
            patch_text(sign.in_patch(), depth, &format!("{text}{warning}"))
        });
        let indent = if sign == Sign::Bare { "  " } else { "    " }.repeat(depth);
        let body = if matches!(sign, Sign::Add | Sign::Remove) { sign.style() } else { Style::new() };
        self.write(&[
            (&indent, Style::new()),
            (sign.symbol(), sign.style()),
            (text, body),
            (warning, Style::new().red().bold()),
        ]);
    }
}

fn patch_text(sign: char, depth: usize, text: &str) -> String {
    format!("{sign} {}{}", "  ".repeat(depth.saturating_sub(1)), printable(text))
}
