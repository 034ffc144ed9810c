//! Prints a plan in the chosen format.

use super::Context;
use super::args::Format;
use super::events::Event;
use super::terminal::eprint;
use crate::lang::{Diagnostic, Diagnostics, printable};
use crate::plan::Plan;
use crate::plan::digest::Digest;
use crate::review::{json, markdown, text};
use crate::stack::{Result, Stack};

const SIMULATION: &str = "This is the sandbox, a simulation: nothing real is touched.";

impl Context {
    /// `caveat` is what a reader must know of how the plan was made.
    pub(super) fn print_plan(
        &self,
        plan: &Plan,
        format: Format,
        digest: Option<&Digest>,
        caveat: Option<&str>,
    ) -> Result<()> {
        let note = caveat.map(|caveat| format!("\n{}\n", printable(caveat))).unwrap_or_default();
        self.terminal.print(&match format {
            // The usual words say that the stack matches its config, which may not be known.
            Format::Text if caveat.is_some() && !plan.has_changes() => format!("No changes.\n{note}"),
            Format::Text => text::render(plan, self.terminal.colors_stdout) + &note,
            Format::Markdown => markdown::render(plan, digest, caveat),
            Format::Json => json::render(plan, digest, caveat),
        })
    }

    /// Prints the errors as Markdown too, so that a pull request does not go on showing an older plan.
    pub(super) fn print_failure(&self, format: Format, errors: &Diagnostics) {
        if format == Format::Markdown {
            let _ = self.terminal.print(&markdown::failure(&self.settings.name, errors));
        }
    }

    /// Prints the plan, and then fails if it may not be applied.
    pub(super) fn print_and_check_plan(&self, stack: &Stack, plan: &Plan, format: Format) -> Result<()> {
        let is_document = format != Format::Text;
        let digest = (is_document && !plan.diagnostics.has_errors()).then(|| stack.digest(plan));
        // Without a digest the plan can still be applied, though not with `--expect`. So this only warns.
        let digest = digest.transpose().unwrap_or_else(|errors| {
            self.terminal.report(&Diagnostics(errors.0.into_iter().map(Diagnostic::into_warning).collect()));
            None
        });
        self.terminal.report(&stack.take_warnings());
        let caveat = (is_document && stack.is_simulated()).then_some(SIMULATION);
        self.print_plan(plan, format, digest.as_ref(), caveat)?;
        if self.terminal.prints_json_events {
            self.terminal.emit(&Event::planned(plan));
        }
        if stack.is_simulated() {
            eprint(&format!("\n{SIMULATION}\n"));
        }
        plan.diagnostics.clone().or(())?;
        self.terminal.report(&plan.diagnostics);
        Ok(())
    }
}
