//! Lines with signs, indentation and colour. No text that passes through can steer a terminal.

use console::Style;

use crate::lang::printable;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sign {
    Add,
    Remove,
    Change,
    Same,
    /// On a page that has no column for signs.
    Bare,
}

pub(super) struct Page {
    text: String,
    color: bool,
    /// Each line starts with its sign, as in a patch, so that a forge colours it.
    patch: bool,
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
    pub fn new(color: bool) -> Self {
        Self { text: String::new(), color, patch: false }
    }

    pub fn patch() -> Self {
        Self { patch: true, ..Self::new(false) }
    }

    fn patch_line(&mut self, sign: char, depth: usize, text: &str) {
        let indent = "  ".repeat(depth.saturating_sub(1));
        self.write(&[(&format!("{sign} {indent}{text}"), Style::new())]);
    }

    pub fn finish(self) -> String {
        self.text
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

    pub fn alarm(&mut self, text: &str) {
        self.write(&[(text, Style::new().red().bold())]);
    }

    pub fn title(&mut self, symbol: &str, sign: Sign, subject: &str, fate: &str) {
        if self.patch {
            return self.heading(&format!("@@ {subject} {fate} @@"));
        }
        let (symbol, fate) = (format!("{symbol:>3} "), format!(" {fate}"));
        self.write(&[(&symbol, sign.style().bold()), (subject, Style::new().bold()), (&fate, sign.style())]);
    }

    pub fn paragraph(&mut self, text: &str) {
        for (position, line) in text.lines().enumerate() {
            self.write(&[(if position == 0 { "  " } else { "    " }, Style::new()), (line, Style::new())]);
        }
    }

    pub fn comment(&mut self, depth: usize, text: &str) {
        if self.patch {
            return self.patch_line('#', depth, text);
        }
        self.write(&[(&format!("{}  # {text}", "    ".repeat(depth)), Style::new().dim())]);
    }

    /// `warning` follows the text, and stands out.
    pub fn line(&mut self, sign: Sign, depth: usize, text: &str, warning: &str) {
        if self.patch {
            return self.patch_line(sign.in_patch(), depth, &format!("{text}{warning}"));
        }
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
