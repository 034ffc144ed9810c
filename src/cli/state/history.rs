//! `kplan state history`, `restore`, `export` and `import`.

use std::path::Path;

use clap::Args;

use crate::cli::Context;
use crate::cli::terminal::eprint;
use crate::stack::{Differences, HistoryEntry, Result, Stack};
use crate::state::{Holder, State};

#[derive(Args)]
pub struct ReplaceArgs {
    /// Do not ask first
    #[arg(long)]
    auto_approve: bool,
    /// Go on even if the state is another deployment's, or has been moved away from here
    #[arg(long)]
    force: bool,
}

impl Context {
    pub(super) fn history(&self, stack: &Stack, serial: Option<u64>) -> Result<()> {
        if let Some(serial) = serial {
            let entry = stack.history_entry(serial)?;
            let changes = entry.differences.iter().flat_map(listed);
            return self.terminal.print_lines([headline(&entry)].into_iter().chain(changes));
        }
        let history = stack.history()?;
        if history.is_empty() {
            eprint("There is no history yet.\n");
        }
        self.terminal.print_lines(history.iter().rev().map(headline))
    }

    pub(super) fn export(&self, stack: &Stack, file: &Path, serial: Option<u64>, clear: bool) -> Result<()> {
        let is_encrypted = stack.export(file, serial, clear)?;
        let note =
            if is_encrypted { "It is encrypted as the state is." } else { "It holds secrets in clear." };
        eprint(&format!("The state is saved in {}. {note}\n", file.display()));
        Ok(())
    }

    pub(super) async fn replace_state(
        &self,
        stack: &Stack,
        command: &str,
        state: State,
        how: ReplaceArgs,
    ) -> Result<()> {
        let approve = |differences: &Differences| {
            self.terminal
                .print_lines(listed(differences).chain([format!("Records: {}.", counted(differences))]))?;
            if !differences.removed.is_empty() {
                eprint(
                    "What loses its record stays in the cloud, and needs an `import` block to come back.\n",
                );
            }
            self.terminal.confirm("Replace the state?", how.auto_approve)
        };
        let serial = stack.replace_state(command, state, how.force, approve).await?;
        self.terminal.print(&format!(
            "The state is replaced, as serial {serial}. `kplan plan` compares it with the cloud.\n"
        ))
    }
}

fn headline(HistoryEntry { revision, differences }: &HistoryEntry) -> String {
    let Holder { user, host, command, job, .. } = &revision.written_by;
    let who = job.clone().unwrap_or_else(|| format!("{user}@{host}"));
    let what =
        differences.as_ref().map_or_else(|| format!("{} in all", revision.state.objects.len()), counted);
    format!("{:<5} {}  {command:<13}  {what}  {who}", revision.state.serial, revision.written_at)
}

fn counted(Differences { added, changed, removed }: &Differences) -> String {
    format!("{} added, {} changed, {} removed", added.len(), changed.len(), removed.len())
}

fn listed(Differences { added, changed, removed }: &Differences) -> impl Iterator<Item = String> {
    let groups = [('+', added), ('~', changed), ('-', removed)].into_iter();
    groups.flat_map(|(sign, keys)| keys.iter().map(move |key| format!("  {sign} {key}")))
}
