//! Renders errors and warnings for the terminal. Nothing is wrapped, so commands can be copied.

use console::Style;

use super::excerpt;
use super::suggestions::with_flags;
use super::terminal::Terminal;
use crate::lang::{Diagnostic, Diagnostics, Severity, printable};

const MAX_SHOWN: usize = 100;

pub fn render(diagnostics: &Diagnostics, terminal: Terminal) -> String {
    // If there are too many, warnings are left out first. Errors are printed last, nearest the prompt.
    let mut sorted: Vec<_> = diagnostics.0.iter().collect();
    sorted.sort_by_key(|diagnostic| diagnostic.severity == Severity::Warning);
    let left_out = sorted.split_off(MAX_SHOWN.min(sorted.len())).len();
    sorted.sort_by_key(|diagnostic| diagnostic.severity == Severity::Error);
    let mut text: String = sorted.into_iter().map(|diagnostic| one(diagnostic, terminal)).collect();
    if left_out > 0 {
        text += &format!("\nand {left_out} more\n");
    }
    text
}

fn one(diagnostic: &Diagnostic, terminal: Terminal) -> String {
    let (word, style) = match diagnostic.severity {
        Severity::Error => ("Error:", Style::new().red().bold()),
        Severity::Warning => ("Warning:", Style::new().yellow().bold()),
    };
    let headline = terminal.styled(&printable(&diagnostic.headline), Style::new().bold());
    let mut text = format!("\n{} {headline}\n", terminal.styled(word, style));
    text += &excerpt::render(&diagnostic.labels, terminal.colors_stderr);
    for line in diagnostic.notes().flat_map(|part| part.lines()) {
        text += &format!("  {}\n", printable(line));
    }
    let mut lead = terminal.styled("Hint:", Style::new().cyan());
    for line in with_flags(diagnostic.hint.as_deref().unwrap_or_default()).lines() {
        text += &format!("  {lead} {}\n", printable(line));
        lead = " ".repeat("Hint:".len());
    }
    text
}
