//! `state`, and the lock that every command holds while it changes state.

use clap::Subcommand;

use super::Context;
use crate::graph::Selector;
use crate::lang::printable;
use crate::plan::text::render_values;
use crate::plan::{schema_of, value_of, without_login};
use crate::providers::catalog;
use crate::stack::{self, Result, Stack};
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
}

/// Holds the stack's lock for the length of `work`.
pub(super) async fn with_store<T>(
    stack: &Stack,
    command: &str,
    work: impl AsyncFnOnce(&mut Store) -> Result<T>,
) -> Result<T> {
    let mut store = stack.open_store(command)?;
    let result = work(&mut store).await;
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
        };
        self.terminal.print_lines(lines)
    }
}

/// Commits what `change` does to state, and passes on its lines.
async fn edit(
    stack: &Stack,
    command: &str,
    change: impl FnOnce(&mut State) -> Result<Vec<String>>,
) -> Result<Vec<String>> {
    with_store(stack, command, async |store| {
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
