//! Stdin, stdout and stderr. Results go to stdout, and everything else to stderr.

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::path::Path;

use console::Style;

use super::diagnostics;
use super::events::Event;
use crate::lang::{Code, Diagnostics, printable};
use crate::stack::{Result, read_file, read_limited};

#[derive(Clone, Copy)]
pub struct Terminal {
    pub colors_stdout: bool,
    pub colors_stderr: bool,
    /// Lines on stderr can be redrawn.
    pub can_redraw: bool,
    /// Stdout holds events alone, and results go to stderr.
    pub prints_json_events: bool,
}

impl Terminal {
    pub fn new(no_color: bool, prints_json_events: bool) -> Self {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        let dumb = variable("TERM").is_some_and(|term| term == "dumb");
        let forced = variable("CLICOLOR_FORCE").is_some_and(|value| value != "0");
        let colors = |is_terminal: bool| {
            !no_color && variable("NO_COLOR").is_none() && (forced || (is_terminal && !dumb))
        };
        let colors_stderr = colors(io::stderr().is_terminal());
        Self {
            colors_stdout: if prints_json_events {
                colors_stderr
            } else {
                colors(io::stdout().is_terminal())
            },
            colors_stderr,
            can_redraw: !prints_json_events
                && io::stderr().is_terminal()
                && !dumb
                && variable("TERM").is_some(),
            prints_json_events,
        }
    }

    /// An apply goes on whether or not its events can be written.
    pub fn emit(&self, event: &Event<'_>) {
        if self.prints_json_events {
            let _ = self.write_stdout(&event.line());
        }
    }

    pub fn print(&self, text: &str) -> Result<()> {
        if self.prints_json_events {
            eprint(text);
            return Ok(());
        }
        self.write_stdout(text)
    }

    /// A reader that has gone, as `head` does, is no error.
    fn write_stdout(&self, text: &str) -> Result<()> {
        let mut stdout = io::stdout().lock();
        match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
            Err(cause) if cause.kind() != ErrorKind::BrokenPipe => {
                Err(Code::Io.error(format!("cannot write to stdout: {cause}")).into())
            }
            _ => Ok(()),
        }
    }

    pub fn print_lines(&self, lines: impl IntoIterator<Item = String>) -> Result<()> {
        self.print(&lines.into_iter().map(|line| printable(&line) + "\n").collect::<String>())
    }

    /// `text` in this style, if stderr has colours.
    pub fn styled(&self, text: &str, style: Style) -> String {
        style.force_styling(self.colors_stderr).apply_to(text).to_string()
    }

    pub fn report(&self, diagnostics: &Diagnostics) {
        diagnostics.0.iter().for_each(|diagnostic| self.emit(&Event::Diagnostic(diagnostic.into())));
        eprint(&diagnostics::render(diagnostics, *self));
    }

    /// Fails unless the answer is "yes". It does not ask if the user has approved beforehand.
    pub fn confirm(&self, question: &str, is_approved: bool) -> Result<()> {
        if is_approved {
            return Ok(());
        }
        if !io::stdin().is_terminal() {
            return Err(Code::NotApproved
                .error("these changes need approval, and there is no terminal to ask on")
                .hint("Pass `--auto-approve`. An apply can also take a plan from `kplan plan --out FILE`.")
                .into());
        }
        eprint(&format!("\n{} Type yes to go on: ", self.styled(question, Style::new().bold())));
        let mut answer = String::new();
        match io::stdin().read_line(&mut answer) {
            Ok(_) if answer.trim().eq_ignore_ascii_case("yes") => Ok(()),
            _ => Err(Code::NotApproved.error("the answer was not yes, so nothing was changed").into()),
        }
    }
}

pub fn eprint(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

/// Prints one line on stderr, with escapes for whatever could move the cursor.
pub fn notify(line: &str) {
    eprint(&(printable(line) + "\n"));
}

/// Reads a file, or stdin for `-`.
pub fn read_input(path: &Path) -> Result<Vec<u8>> {
    if path != Path::new("-") {
        return Ok(read_file(path)?);
    }
    let bytes = read_limited(io::stdin().lock());
    bytes.map_err(|cause| Code::Io.error(format!("cannot read stdin: {cause}")).into())
}
