//! `output` and `state`.

use super::Context;
use super::args::{OutputArgs, StateCommand};
use super::change::with_store;
use crate::graph::Selector;
use crate::lang::{Data, Diagnostic, Type, Value, did_you_mean, printable};
use crate::plan::text::{render_value, render_values};
use crate::plan::{schema_of, value_of, without_login};
use crate::providers::catalog;
use crate::stack::{self, Result, Stack};
use crate::state::State;

pub(super) fn list_outputs(state: &State, depth: usize) -> String {
    let values: Vec<_> =
        state.outputs.iter().map(|(name, output)| (name.as_str(), output.to_value())).collect();
    render_values(values.iter().map(|(name, value)| (*name, value)), depth)
}

impl Context {
    pub(super) fn output(&self, stack: &Stack, args: &OutputArgs) -> Result<()> {
        let state = stack.read_state()?;
        let Some(name) = &args.name else { return self.all_outputs(&state, args.json) };
        let output = state.outputs.get(name).ok_or_else(|| {
            let hint = did_you_mean(name, state.outputs.keys())
                .unwrap_or_else(|| "An output has a value once it is applied.".to_owned());
            Diagnostic::error(format!("the stack \"{}\" has no output `{name}`", stack.name())).hint(hint)
        })?;
        let value = output.to_value();
        let text = match &value.data {
            Data::String(text) if args.raw => text.to_string(),
            Data::Number(_) | Data::Bool(_) if args.raw => value.to_json_text(),
            _ if args.raw => {
                let headline =
                    format!("`--raw` prints a string, number or bool, and `{name}` is {}", value.noun());
                return Err(Diagnostic::error(headline).hint("Use `--json`.").into());
            }
            _ if args.json => value.to_json_pretty() + "\n",
            _ => render_value(&value),
        };
        self.terminal.print(&text)?;
        if output.sensitive && !args.raw && !args.json {
            self.terminal.tell("To print it, add `--raw` or `--json`.\n");
        }
        Ok(())
    }

    fn all_outputs(&self, state: &State, json: bool) -> Result<()> {
        if json {
            let entries = state.outputs.iter().map(|(name, output)| {
                let value = if output.sensitive { Value::null(Type::Any) } else { output.to_value() };
                (name.as_str(), Value::object([("sensitive", output.sensitive.into()), ("value", value)]))
            });
            return self.terminal.print(&(Value::object(entries).to_json_pretty() + "\n"));
        }
        if state.outputs.is_empty() {
            self.terminal.tell("There are no outputs.\n");
        }
        self.terminal.print(&list_outputs(state, 0))
    }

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
