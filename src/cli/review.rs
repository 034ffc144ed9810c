//! A plan in each format, and the check that it is the one that was reviewed.

use super::Context;
use super::args::Format;
use super::events::Event;
use crate::lang::{Diagnostics, Severity, printable};
use crate::plan::Plan;
use crate::plan::digest::Digest;
use crate::review::{json, markdown, text};
use crate::stack::review::Match;
use crate::stack::{Planned, Result, Stack};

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
        self.terminal.print(&match format {
            Format::Text => {
                let caveat = caveat.map(|caveat| format!("\n{}\n", printable(caveat)));
                match caveat {
                    // The usual words say that the stack matches its config, which may not be known.
                    Some(caveat) if !plan.has_changes() => format!("No changes.\n{caveat}"),
                    caveat => text::render(plan, self.terminal.colors_stdout) + &caveat.unwrap_or_default(),
                }
            }
            Format::Markdown => markdown::render(plan, digest, caveat),
            Format::Json => json::render(plan, digest, caveat),
        })
    }

    /// A pull request must not go on showing an older plan.
    pub(super) fn print_failure(&self, format: Format, faults: &Diagnostics) {
        if format == Format::Markdown {
            let _ = self.terminal.print(&markdown::failure(&self.settings.name, faults));
        }
    }

    /// Prints the plan, and then fails if it may not be applied.
    pub(super) fn review(&self, stack: &Stack, plan: &Plan, format: Format) -> Result<()> {
        let is_document = format != Format::Text;
        let digest = (is_document && !plan.diagnostics.has_errors()).then(|| stack.digest(plan));
        // The plan can still be applied without `--expect`.
        let digest = digest.transpose().unwrap_or_else(|mut faults| {
            faults.0.iter_mut().for_each(|fault| fault.severity = Severity::Warning);
            self.terminal.report(&faults);
            None
        });
        self.terminal.report(&stack.take_warnings());
        self.print_plan(
            plan,
            format,
            digest.as_ref(),
            (is_document && stack.is_simulated()).then_some(SIMULATION),
        )?;
        if self.terminal.has_events {
            self.terminal.emit(&Event::planned(plan));
        }
        if stack.is_simulated() {
            self.terminal.tell(&format!("\n{SIMULATION}\n"));
        }
        plan.diagnostics.clone().or(())?;
        self.terminal.report(&plan.diagnostics);
        Ok(())
    }

    pub(super) fn hold_to_review(
        &self,
        stack: &Stack,
        planned: &mut Planned,
        expected: Option<&Digest>,
    ) -> Result<()> {
        let matched = stack.accept(planned, expected)?;
        self.terminal.tell(match matched {
            _ if expected.is_none() => "",
            Match::Whole => "\nThese are the changes that were reviewed.\n",
            Match::Remainder if planned.plan.has_changes() => {
                "\nThis is the rest of the changes that were reviewed.\n"
            }
            Match::Remainder => "\nThe changes that were reviewed have been made already.\n",
        });
        Ok(())
    }
}
