//! `state`, and the lock that every command holds while it changes state.

mod history;

use std::path::PathBuf;

use clap::Subcommand;
use history::Replacing;

use super::Context;
use super::terminal::Terminal;
use crate::graph::Selector;
use crate::lang::printable;
use crate::plan::{schema_of, value_of, without_login};
use crate::providers::catalog;
use crate::review::text::render_values;
use crate::stack::{self, Migration, Result, Stack};
use crate::state::{State, Store};

#[derive(Subcommand)]
pub enum StateCommand {
    /// Print one address a line
    #[command(after_help = "Example:\n  kplan state list openstack_server.worker")]
    List { addresses: Vec<Selector> },
    /// Print the attributes of objects
    #[command(after_help = "Example:\n  kplan state show 'openstack_server.worker[0]'")]
    Show { address: Selector },
    /// Give objects a new address. A `moved` block does the same under review
    #[command(after_help = "Example:\n  kplan state mv openstack_network.a module.net.openstack_network.a")]
    Mv { from: Selector, to: Selector },
    /// Forget objects, and leave them in the cloud
    #[command(after_help = "Example:\n  kplan state rm openstack_volume.data")]
    Rm {
        #[arg(required = true)]
        addresses: Vec<Selector>,
    },
    /// List who changed the state and when, newest first
    #[command(after_help = "Examples:\n  kplan state history\n  kplan state history 42")]
    History {
        /// List the objects that this one changed
        serial: Option<u64>,
    },
    /// Go back to an earlier state. It changes nothing in the cloud
    #[command(after_help = "Example:\n  kplan state restore 42")]
    Restore {
        /// From `kplan state history`
        serial: u64,
        #[command(flatten)]
        how: Replacing,
    },
    /// Save the state in a file, encrypted if the state is
    #[command(after_help = "Example:\n  kplan state export prod.backup")]
    Export {
        file: PathBuf,
        /// An earlier state, from `kplan state history`
        #[arg(long)]
        serial: Option<u64>,
        /// Write JSON, with every secret in clear
        #[arg(long)]
        unencrypted: bool,
    },
    /// Replace the state with an exported one. To adopt an object, use an `import` block
    #[command(after_help = "Example:\n  kplan state import prod.backup")]
    Import {
        file: PathBuf,
        #[command(flatten)]
        how: Replacing,
    },
    /// Take the lock away from a command, without waiting for its lease to lapse
    #[command(after_help = "Example:\n  kplan state unlock --stack prod")]
    Unlock {
        /// Do not ask first
        #[arg(long)]
        auto_approve: bool,
    },
    /// Move the state, or change its keys, after an edit of the `state` block
    #[command(after_help = "Example:\n  kplan state migrate --stack prod")]
    Migrate {
        /// Do not ask first
        #[arg(long)]
        auto_approve: bool,
    },
    /// Declare the state to be this folder's, and write its id into kplan.lock
    #[command(after_help = "Example:\n  kplan state adopt --stack prod")]
    Adopt {
        /// Do not ask first
        #[arg(long)]
        auto_approve: bool,
    },
    /// Encrypt the state and its history under a new key
    #[command(
        after_help = "Example:\n  KPLAN_STATE_OLD_PASSPHRASE=$old KPLAN_STATE_PASSPHRASE=$new kplan state rekey"
    )]
    Rekey {
        /// Do not ask first
        #[arg(long)]
        auto_approve: bool,
    },
}

/// Holds the stack's lock for the length of `work`.
pub(super) async fn with_store<T>(
    stack: &Stack,
    command: &str,
    work: impl AsyncFnOnce(&mut Store) -> Result<T>,
) -> Result<T> {
    holding(stack.open_store(command, announce)?, work).await
}

fn announce(wait: &str) {
    Terminal::new(true).tell(&format!("{}\n", printable(wait)));
}

async fn holding<T>(mut store: Store, work: impl AsyncFnOnce(&mut Store) -> Result<T>) -> Result<T> {
    let lost = store.lost();
    // In this order, so that after a pause of the process no operation takes one more step.
    let result = tokio::select! {
        biased;
        error = lost => Err(error.into()),
        result = work(&mut store) => result,
    };
    let closed = store.close();
    result.and_then(|value| Ok(closed.map(|()| value)?))
}

impl Context {
    pub(super) async fn state(&self, stack: &Stack, command: StateCommand) -> Result<()> {
        let lines = match command {
            StateCommand::List { addresses } => {
                stack::matching(&stack.read_state()?, &addresses)?.iter().map(ToString::to_string).collect()
            }
            StateCommand::Show { address } => {
                return self.terminal.print(&describe(&stack.read_state()?, address)?);
            }
            StateCommand::Mv { from, to } => {
                edit(stack, "state mv", |state| {
                    Ok(stack::relocate(state, &from, &to)?
                        .iter()
                        .map(|(old, new)| format!("Moved {old} to {new}."))
                        .collect())
                })
                .await?
            }
            StateCommand::Rm { addresses } => {
                edit(stack, "state rm", |state| {
                    let addresses = stack::matching(state, &addresses)?;
                    stack::forget(state, &addresses);
                    Ok(addresses
                        .iter()
                        .map(|address| format!("Forgot {address}. It is left as it is."))
                        .collect())
                })
                .await?
            }
            StateCommand::History { serial } => return self.history(stack, serial),
            StateCommand::Export { file, serial, unencrypted } => {
                return self.export(stack, &file, serial, unencrypted);
            }
            StateCommand::Restore { serial, how } => {
                let state = stack.history_entry(serial)?.revision.state;
                return self.replace_state(stack, "state restore", state, how).await;
            }
            StateCommand::Import { file, how } => {
                return self.replace_state(stack, "state import", stack.read_export(&file)?, how).await;
            }
            StateCommand::Unlock { auto_approve } => vec![self.unlock(stack, auto_approve)?],
            StateCommand::Adopt { auto_approve } => vec![self.adopt(stack, auto_approve)?],
            StateCommand::Migrate { auto_approve } => {
                match stack.pending_migration()? {
                    Some(migration) => self.migrate(stack, &migration, auto_approve)?,
                    None => self.terminal.tell("The state is kept as the config says.\n"),
                }
                return stack.record_whereabouts();
            }
            StateCommand::Rekey { auto_approve } => {
                return self.migrate(stack, &stack.rotation()?, auto_approve);
            }
        };
        self.terminal.print_lines(lines)
    }

    /// What an edit of the `state` block has made due, before an apply.
    pub fn migrate_if_due(&self, stack: &Stack, approved: bool) -> Result<()> {
        let due = stack.pending_migration()?.filter(|migration| migration.is_routine);
        due.map_or(Ok(()), |migration| self.migrate(stack, &migration, approved))
    }

    fn migrate(&self, stack: &Stack, migration: &Migration, approved: bool) -> Result<()> {
        announce(&migration.description);
        if !approved {
            self.terminal.confirm("Do that now?")?;
        }
        stack.migrate(migration, announce)?.lines().for_each(announce);
        Ok(())
    }

    fn adopt(&self, stack: &Stack, approved: bool) -> Result<String> {
        let state = stack.read_state()?;
        let Some(id) = &state.stack_id else { return Ok("There is no state to adopt.".to_owned()) };
        announce(&format!("The state has the id {id}, and these objects:"));
        state.objects.keys().for_each(|key| announce(&format!("  {key}")));
        announce("From then on, an apply here deletes those that this config does not have.");
        if !approved {
            self.terminal.confirm("Is it this folder's?")?;
        }
        stack.adopt(&state)?;
        Ok("The state is this folder's. Commit kplan.lock.".to_owned())
    }

    fn unlock(&self, stack: &Stack, approved: bool) -> Result<String> {
        let Some(holder) = stack.lease_holder()? else { return Ok("The state is not locked.".to_owned()) };
        announce(&format!("The state is locked by {holder}."));
        announce(
            "If that command is alive, it goes on with what it has begun until its next write to the state.",
        );
        if !approved {
            self.terminal.confirm("Take the lock away?")?;
        }
        stack.unlock(&holder, announce)?;
        Ok("The state is unlocked.".to_owned())
    }
}

/// Commits what `change` does to state, and passes on its lines.
async fn edit(
    stack: &Stack,
    command: &str,
    change: impl FnOnce(&mut State) -> Result<Vec<String>>,
) -> Result<Vec<String>> {
    with_store(stack, command, async |store| {
        stack.require_own(store.state())?;
        let mut state = store.state().clone();
        let lines = change(&mut state)?;
        store.commit(store.state().mutations_to(&state))?;
        Ok(lines)
    })
    .await
}

fn describe(state: &State, selector: Selector) -> Result<String> {
    stack::matching(state, std::slice::from_ref(&selector))?;
    let mut parts = Vec::new();
    for (key, record) in state.objects.iter().filter(|(key, _)| selector.contains(&key.address)) {
        let schema = schema_of(catalog(), &key.address)?;
        let value = without_login(&schema.block, &value_of(schema, record));
        let secrets = crate::providers::Secrets::of([&value]);
        let tainted =
            record.tainted.as_ref().map(|why| format!("  # to be replaced, because {}", secrets.hide(why)));
        let entries = value.as_entries().unwrap_or_default().iter().filter(|(_, value)| !value.is_null());
        let attributes = render_values(entries.map(|(name, value)| (&**name, value)), 1);
        parts.push(format!("{}\n{attributes}", printable(&format!("{key}{}", tainted.unwrap_or_default()))));
    }
    Ok(parts.join("\n"))
}
