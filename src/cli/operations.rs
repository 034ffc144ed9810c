//! Runs an approved plan, and tells how that went.

use tokio::sync::watch;

use super::args::{ApplyArgs, Format};
use super::events::Event;
use super::{Context, Exit, progress, signals, timings};
use crate::apply::{Controls, DEFAULT_PARALLELISM, Report};
use crate::lang::{Code, Diagnostics};
use crate::plan::{Counts, Plan};
use crate::review::text;
use crate::stack::{CatchUp, Planned, Result, Stack};
use crate::state::Store;

/// What an apply may do about changes that it has not shown, when an earlier run's requests call for them.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum FurtherChanges {
    Make,
    Ask,
    Refuse,
    /// It cannot be planned a second time, so they are left to the next apply.
    Leave,
}

impl Context {
    /// One pass over a plan's operations, with their progress.
    async fn run_operations(
        &self,
        stack: &Stack,
        planned: &Planned,
        store: &mut Store,
        args: &ApplyArgs,
        stop: &watch::Receiver<bool>,
    ) -> Result<Report> {
        let (events, received) = tokio::sync::mpsc::unbounded_channel();
        let parallelism = args.planning.parallelism.map_or(DEFAULT_PARALLELISM, usize::from);
        if planned.plan.has_changes() {
            self.terminal.tell("\n");
        }
        // On a task of its own, so that a slow terminal delays no operation's result.
        let progress = tokio::spawn(progress::show(self.terminal, received));
        let report = stack.apply(planned, store, Controls { parallelism, events, stop: stop.clone() }).await;
        let _ = progress.await;
        let report = report?;
        if args.timings {
            self.terminal.tell(&timings::render(&report.critical_path));
        }
        Ok(report)
    }

    /// Shows a plan that catches up with the cloud, and fails unless it may be applied.
    fn admit(&self, plan: &Plan, excess: &[String], further: FurtherChanges) -> Result<()> {
        self.terminal
            .tell("\nA request of an earlier run has taken effect meanwhile. This is left to do:\n\n");
        self.terminal.tell(&text::render(plan, self.terminal.colors_stderr));
        self.terminal.emit(&Event::planned(plan));
        plan.diagnostics.clone().or(())?;
        match further {
            FurtherChanges::Ask if !excess.is_empty() => self.terminal.confirm("Make these changes too?"),
            FurtherChanges::Refuse if !excess.is_empty() => Err(Code::NotApproved
                .error("what is left to do is more than was reviewed")
                .detail(excess.join("\n"))
                .hint("Plan again.")
                .into()),
            _ => Ok(()),
        }
    }

    pub(super) async fn carry_out(
        &self,
        stack: &Stack,
        mut planned: Planned,
        store: &mut Store,
        args: &ApplyArgs,
        further: FurtherChanges,
    ) -> Result<Exit> {
        let (planning, mut has_changes) = (&args.planning, planned.plan.has_changes());
        let stop = signals::stop_requests(self.terminal)?;
        let mut catch_up = CatchUp::of(&planned, store).filter(|_| further != FurtherChanges::Leave);
        if let Some(catch_up) = catch_up.as_mut().filter(|_| further != FurtherChanges::Make) {
            catch_up.hold_to(stack, &planned.plan);
        }
        let mut report = self.run_operations(stack, &planned, store, args, &stop).await?;
        while let Some(catch_up) = catch_up.as_mut().filter(|_| !*stop.borrow()) {
            let needed = catch_up.is_needed(&mut planned, store.state(), report.is_complete()).await;
            if report.faults.keep(needed) != Some(true) {
                break;
            }
            let admitted = self.admit(&planned.plan, &catch_up.excess(stack, &planned.plan), further);
            if report.faults.keep(admitted).is_none() {
                break;
            }
            has_changes |= planned.plan.has_changes();
            let next = self.run_operations(stack, &planned, store, args, &stop).await?;
            report = Report { counts: sum(report.counts, next.counts), ..next };
        }
        let plan = &planned.plan;
        self.terminal.report(&report.faults);
        self.terminal.emit(&Event::ended(&report, store.state()));
        // In the other formats, stdout holds the plan alone.
        let print = |text: String| {
            if planning.format == Format::Text {
                return self.terminal.print(&text);
            }
            self.terminal.tell(&text);
            Ok(())
        };
        if has_changes || !report.is_complete() {
            print(format!("\n{}\n", summary(plan, &report)))?;
        }
        if !report.is_complete() {
            return Err(Diagnostics::already_reported());
        }
        if !store.state().outputs.is_empty() {
            print(format!("\nOutputs:\n{}", super::inspect::list_outputs(store.state(), 1)))?;
        }
        Ok(planning.exit(has_changes))
    }
}

fn sum(first: Counts, second: Counts) -> Counts {
    Counts {
        create: first.create + second.create,
        update: first.update + second.update,
        replace: first.replace + second.replace,
        delete: first.delete + second.delete,
        import: first.import + second.import,
        moved: first.moved + second.moved,
        forget: first.forget + second.forget,
    }
}

fn summary(plan: &Plan, report: &Report) -> String {
    let done = report.counts.sentence([
        "created",
        "updated",
        "replaced",
        "deleted",
        "imported",
        "moved",
        "forgotten",
    ]);
    let command = if plan.destroy { "Destroy" } else { "Apply" };
    if report.is_complete() {
        return format!("{command} complete: {done}.");
    }
    let (failed, left) = (report.failed, report.left);
    format!(
        "{command} did not finish: {done}; {failed} failed, {left} not done.\nNothing that was made is lost. Run it again to go on."
    )
}
