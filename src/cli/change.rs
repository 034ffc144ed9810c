//! `plan`, `apply`, `destroy`, `show` and `update`.

use std::path::Path;

use super::args::{ApplyArgs, Format, PlanArgs, Planning};
use super::operations::FurtherChanges;
use super::state::with_store;
use super::{Context, Exit};
use crate::graph::Selector;
use crate::lang::{Code, Type, Value};
use crate::plan::Options;
use crate::review::text;
use crate::stack::{FileKind, PlanRequest, Planned, Result, SavedPlan, Stack};
use crate::state::{Attributes, Store};

impl Planning {
    fn request(&self, destroy: bool) -> PlanRequest {
        let (targets, replace, allow_delete) =
            (self.target.clone(), self.replace.clone(), self.allow_delete.clone());
        let options = Options { destroy, targets, replace, allow_delete, repin: None };
        PlanRequest { options, refresh: !self.no_refresh, locked: self.locked }
    }

    pub(super) fn exit(&self, has_changes: bool) -> Exit {
        if self.detailed_exitcode && has_changes { Exit::Changes } else { Exit::Done }
    }
}

impl Context {
    pub(super) async fn plan(&self, stack: &Stack, args: PlanArgs) -> Result<Exit> {
        args.out.iter().try_for_each(|path| stack.require_room(path, FileKind::SavedPlan))?;
        let planned =
            async { stack.plan(stack.read_state_to_plan()?, &args.planning.request(args.destroy)).await };
        let planned = planned.await.inspect_err(|faults| self.print_failure(args.planning.format, faults))?;
        self.review(stack, &planned.plan, args.planning.format)?;
        if let Some(path) = &args.out {
            stack.save(&planned, path)?;
            self.terminal.tell(&format!("\nThe plan is saved in {}. It holds secrets.\n", path.display()));
        }
        Ok(args.planning.exit(planned.plan.has_changes()))
    }

    pub(super) async fn apply(&self, stack: &Stack, args: ApplyArgs, destroy: bool) -> Result<Exit> {
        // A digest does not cover a move of the state, so `--expect` is no consent to one.
        self.migrate_if_due(stack, args.auto_approve)?;
        with_store(stack, if destroy { "destroy" } else { "apply" }, async |store| {
            let planned = stack.plan(store.state().clone(), &args.planning.request(destroy)).await?;
            let further = match args.expect {
                Some(_) => FurtherChanges::Refuse,
                None if args.auto_approve => FurtherChanges::Make,
                None => FurtherChanges::Ask,
            };
            self.confirm_and_apply(stack, planned, store, &args, further).await
        })
        .await
    }

    pub(super) async fn apply_saved(&self, file: &Path, args: ApplyArgs) -> Result<Exit> {
        let (saved, stack) = self.open_saved(file)?;
        with_store(&stack, "apply", async |store| {
            let planned = saved.resume(&stack, store.state(), args.planning.locked).await?;
            let args = ApplyArgs { auto_approve: true, ..args };
            self.confirm_and_apply(&stack, planned, store, &args, FurtherChanges::Refuse).await
        })
        .await
    }

    /// Shows the plan, and applies it if it is approved or is the expected one.
    pub(super) async fn confirm_and_apply(
        &self,
        stack: &Stack,
        mut planned: Planned,
        store: &mut Store,
        args: &ApplyArgs,
        further: FurtherChanges,
    ) -> Result<Exit> {
        self.review(stack, &planned.plan, args.planning.format)?;
        self.hold_to_review(stack, &mut planned, args.expect.as_ref())?;
        let plan = &planned.plan;
        if plan.has_changes() && !args.auto_approve && args.expect.is_none() {
            self.terminal.confirm(if plan.destroy {
                "Delete all of this?"
            } else {
                "Make these changes?"
            })?;
        }
        self.carry_out(stack, planned, store, args, further).await
    }

    pub(super) fn show(&self, file: &Path, format: Format) -> Result<()> {
        let (saved, stack) = self.open_saved(file)?;
        self.review(&stack, &*saved.plan(&stack)?, format)
    }

    /// Flags that the plan would silently override are refused.
    fn open_saved(&self, file: &Path) -> Result<(SavedPlan, Stack)> {
        let saved = SavedPlan::open(file, &self.settings.environment)?;
        let conflict = if !self.settings.variables.is_empty() {
            "holds the values of its variables, so it takes no `--var` or `--var-file`".to_owned()
        } else if self.named_stack && self.settings.name != saved.stack_name() {
            format!("is for the stack `{}`, not `{}`", saved.stack_name(), self.settings.name)
        } else if self.settings.sandbox && !saved.is_for_sandbox() {
            "is for a real cloud, not for the sandbox".to_owned()
        } else {
            let stack = saved.stack(self.settings.clone())?;
            return Ok((saved, stack));
        };
        Err(Code::Usage.error(format!("`{}` {conflict}", file.display())).into())
    }

    pub(super) async fn update(
        &self,
        stack: &Stack,
        addresses: Vec<Selector>,
        from: Option<&str>,
    ) -> Result<()> {
        let moves = stack.update(addresses, from).await?;
        if moves.is_empty() {
            return self.terminal.print("No pin has moved.\n");
        }
        let value = |answer: &Option<Attributes>| {
            answer.as_ref().map(|answer| Value::from_stored_map(answer, &Type::Any))
        };
        let values: Vec<_> =
            moves.iter().map(|one| (one.name.as_str(), value(&one.from), value(&one.to))).collect();
        let changes = text::render_changes(
            values.iter().map(|(name, from, to)| (*name, from.as_ref(), to.as_ref())),
            self.terminal.colors_stdout,
        );
        self.terminal.print(&format!("Pins:\n{changes}\n`kplan plan` shows what this changes.\n"))
    }
}
