//! `kplan plan`, `show` and `update`.

use std::path::Path;
use std::process::ExitCode;

use super::args::{Layout, PlanArgs, Planning};
use super::suggestions;
use super::terminal::eprint;
use super::{Context, exit_code};
use crate::graph::Selector;
use crate::lang::{Type, Value};
use crate::plan::Options;
use crate::review::text;
use crate::stack::{FileKind, PlanRequest, Result, SavedPlan, Stack};
use crate::state::Attributes;

impl Planning {
    pub(super) fn request(&self, destroy: bool) -> PlanRequest {
        let (targets, replace, allow_delete) =
            (self.target.clone(), self.replace.clone(), self.allow_delete.clone());
        let options = Options { destroy, targets, replace, allow_delete, ..Options::default() };
        PlanRequest { options, no_refresh: self.no_refresh, locked: self.locked }
    }
}

impl Context {
    pub(super) async fn plan(&self, stack: &Stack, args: PlanArgs) -> Result<ExitCode> {
        args.out.iter().try_for_each(|path| stack.check_may_overwrite(path, FileKind::SavedPlan))?;
        let request = args.planning.request(args.destroy);
        let planning = async { stack.plan(stack.read_state_to_plan(&request).await?, &request).await };
        let planned =
            planning.await.inspect_err(|errors| self.print_failure(args.planning.layout, false, errors))?;
        self.print_and_check_plan(stack, &planned.plan, args.planning.layout)?;
        if let Some(path) = &args.out {
            stack.save(&planned, path)?;
            eprint(&format!("\nThe plan is saved in {}. It holds secrets.\n", path.display()));
        }
        Ok(exit_code(args.planning.detailed_exitcode, planned.plan.has_changes()))
    }

    pub(super) fn show(&self, file: &Path, layout: Layout) -> Result<()> {
        let (saved, stack) = self.open_saved(file)?;
        self.print_and_check_plan(&stack, &*saved.plan(&stack)?, layout)
    }

    pub(super) fn open_saved(&self, file: &Path) -> Result<(SavedPlan, Stack)> {
        let saved = SavedPlan::open(file, &self.settings.environment)?;
        let stack = saved.stack(self.settings.clone(), self.has_stack_flag)?;
        suggestions::refer_to(&stack);
        Ok((saved, stack))
    }

    pub(super) async fn update(&self, addresses: Vec<Selector>, from: Option<String>) -> Result<()> {
        let moved_pins = self.stack_in_use()?.update(addresses, from.as_deref()).await?;
        if moved_pins.is_empty() {
            return self.terminal.print("No pin has moved.\n");
        }
        let value = |answer: &Option<Attributes>| {
            answer.as_ref().map(|answer| Value::from_stored_map(answer, &Type::Any))
        };
        let values: Vec<_> =
            moved_pins.iter().map(|one| (one.name.as_str(), value(&one.from), value(&one.to))).collect();
        let changes = text::render_changes(
            values.iter().map(|(name, from, to)| (*name, from.as_ref(), to.as_ref())),
            self.terminal.colors_stdout,
        );
        let next = suggestions::with_flags("`kplan plan` shows what this changes.");
        self.terminal.print(&format!("Pins:\n{changes}\n{next}\n"))
    }
}
