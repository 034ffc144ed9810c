//! `kplan apply` and `destroy`: asks for approval, shows the progress, and prints the outcome.

use std::process::ExitCode;

use tokio::sync::watch;

use super::args::{ApplyArgs, Format};
use super::events::Event;
use super::position::Position;
use super::suggestions::with_flags;
use super::terminal::{Terminal, eprint};
use super::{Context, exit_code, progress, signals};
use crate::apply::{Controls, DEFAULT_PARALLELISM, Report};
use crate::lang::Diagnostics;
use crate::plan::Plan;
use crate::review::text;
use crate::stack::review::Match;
use crate::stack::{ApplyUi, FurtherChanges, Planned, Result, SavedPlan, Stack};
use crate::state::Store;

struct TerminalUi<'a> {
    terminal: Terminal,
    args: &'a ApplyArgs,
    stop: watch::Receiver<bool>,
}

impl ApplyUi for TerminalUi<'_> {
    async fn run(&self, plan: &Plan, apply: impl AsyncFnOnce(Controls) -> Result<Report>) -> Result<Report> {
        let (events, received) = tokio::sync::mpsc::unbounded_channel();
        let parallelism = self.args.planning.parallelism.map_or(DEFAULT_PARALLELISM, usize::from);
        if plan.has_changes() {
            eprint("\n");
        }
        // On a task of its own, so that a slow terminal delays no operation's result.
        let progress =
            tokio::spawn(progress::show(self.terminal, Position::at_start(plan, parallelism), received));
        let report = apply(Controls { parallelism, events, stop: self.stop.clone() }).await;
        let _ = progress.await;
        let report = report?;
        if self.args.timings {
            eprint(&progress::critical_path(&report.critical_path));
        }
        Ok(report)
    }

    fn is_stopping(&self) -> bool {
        *self.stop.borrow()
    }

    fn show_further(&self, plan: &Plan) {
        eprint("\nA request of an earlier run has taken effect meanwhile. This is left to do:\n\n");
        eprint(&text::render(self.args.planning.layout.review(plan), self.terminal.colors_stderr));
        self.terminal.emit(&Event::planned(plan));
    }

    fn confirm_further(&self) -> Result<()> {
        self.terminal.confirm("Make these changes too?", false)
    }
}

impl Context {
    pub(super) async fn apply(&self, stack: &Stack, args: ApplyArgs, destroy: bool) -> Result<ExitCode> {
        if let Some(migration) = stack.pending_migration()?.filter(|migration| migration.is_routine) {
            // A digest does not cover a move of the state, so `--expect` is no consent to one.
            self.migrate(stack, &migration, args.auto_approve)?;
        }
        let further = match args.expect {
            Some(_) => FurtherChanges::Refuse,
            None if args.auto_approve => FurtherChanges::Make,
            None => FurtherChanges::Ask,
        };
        let apply = async |store: &mut Store| {
            let planned = stack.plan(store.state().clone(), &args.planning.request(destroy)).await?;
            self.confirm_and_apply(stack, planned, store, &args, further).await
        };
        stack.with_store(if destroy { "destroy" } else { "apply" }, apply).await
    }

    pub(super) async fn apply_saved(
        &self,
        saved: &SavedPlan,
        stack: &Stack,
        args: ApplyArgs,
    ) -> Result<ExitCode> {
        let args = ApplyArgs { auto_approve: true, ..args };
        let apply = async |store: &mut Store| {
            let planned = saved.resume(stack, store.state(), args.planning.locked).await?;
            self.confirm_and_apply(stack, planned, store, &args, FurtherChanges::Refuse).await
        };
        stack.with_store("apply", apply).await
    }

    /// Shows the plan, applies it if it is approved or is the expected one, and prints how that went.
    pub(super) async fn confirm_and_apply(
        &self,
        stack: &Stack,
        mut planned: Planned,
        store: &mut Store,
        args: &ApplyArgs,
        further: FurtherChanges,
    ) -> Result<ExitCode> {
        let planning = &args.planning;
        self.print_and_check_plan(stack, &planned.plan, planning.layout)?;
        let matched = stack.accept(&mut planned, args.expect.as_ref())?;
        if args.expect.is_some() {
            eprint(match matched {
                Match::Whole => "\nThese are the changes that were reviewed.\n",
                Match::Remainder if planned.plan.has_changes() => {
                    "\nThis is the rest of the changes that were reviewed.\n"
                }
                Match::Remainder => "\nThe changes that were reviewed have been made already.\n",
            });
        } else if planned.plan.has_changes() {
            let question = if planned.plan.destroy { "Delete all of this?" } else { "Make these changes?" };
            self.terminal.confirm(question, args.auto_approve)?;
        }
        let ui = TerminalUi { terminal: self.terminal, args, stop: signals::stop_requests()? };
        let (report, has_changes) = stack.apply(&mut planned, store, further, &ui).await?;
        self.terminal.report(&report.errors);
        self.terminal.emit(&Event::ended(&report, store.state()));
        // In the other formats, stdout holds the plan alone.
        let print = |text: String| {
            if planning.layout.format == Format::Text {
                return self.terminal.print(&text);
            }
            eprint(&text);
            Ok(())
        };
        if has_changes || !report.is_complete() {
            print(format!("\n{}\n", summary(&planned.plan, &report)))?;
        }
        if !report.is_complete() {
            return Err(Diagnostics::already_reported());
        }
        if !store.state().outputs.is_empty() {
            print(format!("\nOutputs:\n{}", super::output::list_outputs(store.state(), 1)))?;
        }
        eprint(&with_flags(&next_steps(stack, &planned.plan)));
        Ok(exit_code(planning.detailed_exitcode, has_changes))
    }
}

/// What to do after an apply that is complete.
fn next_steps(stack: &Stack, plan: &Plan) -> String {
    let staying = || plan.changes.iter().filter(|change| change.action.applies());
    let has_new_keys =
        staying().any(|change| change.schema.is_cluster() && (change.action.creates() || change.rotates()));
    let has_new_nodes = staying().any(|change| change.schema.is_node()) || !plan.rollouts.is_empty();
    let has_nodes = plan.changes.iter().any(|change| change.schema.is_node() && change.after.is_some());
    let is_first = plan.baseline.objects.is_empty() && !plan.baseline.tenancies.is_empty() && !plan.destroy;
    let steps = [
        (is_first && !stack.is_simulated(), "Commit kplan.lock, if you have not yet."),
        (has_new_keys && !stack.is_simulated(), "`kplan kubeconfig --out FILE` gives kubectl its login."),
        (has_nodes && (has_new_nodes || has_new_keys), "`kplan status` shows the cluster's health."),
    ];
    let steps = Vec::from_iter(
        steps.into_iter().filter(|(applies, _)| *applies).map(|(_, step)| format!("  {step}\n")),
    );
    if steps.is_empty() { String::new() } else { format!("\nNext:\n{}", steps.concat()) }
}

fn summary(plan: &Plan, report: &Report) -> String {
    let verbs = ["created", "updated", "replaced", "deleted", "imported", "moved", "forgotten"];
    let done = report.counts.sentence(verbs);
    let command = if plan.destroy { "Destroy" } else { "Apply" };
    if report.is_complete() {
        return format!("{command} complete: {done}.");
    }
    let (failed, left) = (report.failed, report.left);
    format!(
        "{command} did not finish: {done}; {failed} failed, {left} not done.\nNothing that was made is lost. Run it again to go on."
    )
}
