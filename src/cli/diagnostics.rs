//! Errors and warnings as a person reads them. Nothing is wrapped, so commands can be copied.

use console::Style;

use super::excerpt;
use super::terminal::Terminal;
use crate::lang::{Diagnostic, Diagnostics, Severity, printable};

const MOST_SHOWN: usize = 100;

pub fn render(faults: &Diagnostics, terminal: Terminal) -> String {
    // Errors come last, where the eye is, and are the last to be left out.
    let mut sorted: Vec<_> = faults.0.iter().collect();
    sorted.sort_by_key(|fault| fault.severity == Severity::Warning);
    let left_out = sorted.split_off(MOST_SHOWN.min(sorted.len())).len();
    sorted.sort_by_key(|fault| fault.severity == Severity::Error);
    let mut text: String = sorted.into_iter().map(|fault| one(fault, terminal)).collect();
    if left_out > 0 {
        text += &format!("\nand {left_out} more\n");
    }
    text
}

fn one(fault: &Diagnostic, terminal: Terminal) -> String {
    let (word, style) = match fault.severity {
        Severity::Error => ("Error:", Style::new().red().bold()),
        Severity::Warning => ("Warning:", Style::new().yellow().bold()),
    };
    let headline = terminal.styled(&printable(&fault.headline), Style::new().bold());
    let mut text = format!("\n{} {headline}\n", terminal.styled(word, style));
    text += &excerpt::render(&fault.labels, terminal.colors_stderr);
    for line in fault.notes().flat_map(|part| part.lines()) {
        text += &format!("  {}\n", printable(line));
    }
    for (position, line) in fault.hint.iter().flat_map(|hint| hint.lines()).enumerate() {
        let lead = if position == 0 {
            terminal.styled("Hint:", Style::new().cyan())
        } else {
            " ".repeat("Hint:".len())
        };
        text += &format!("  {lead} {}\n", printable(line));
    }
    text
}
