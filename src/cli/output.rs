//! `kplan output`: prints the outputs in state.

use super::Context;
use super::args::OutputArgs;
use super::terminal::eprint;
use crate::lang::{Code, Data, Type, Value, did_you_mean};
use crate::review::text::{render_value, render_values};
use crate::stack::{Result, Stack};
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
            Code::UnknownName
                .error(format!("the stack \"{}\" has no output `{name}`", stack.name()))
                .hint(hint)
        })?;
        let value = output.to_value();
        let text = match &value.data {
            Data::String(text) if args.raw => text.to_string(),
            Data::Number(_) | Data::Bool(_) if args.raw => value.to_json_text(),
            _ if args.raw => {
                let headline =
                    format!("`--raw` prints a string, number or bool, and `{name}` is {}", value.noun());
                return Err(Code::Usage.error(headline).hint("Use `--json`.").into());
            }
            _ if args.json => value.to_json_pretty() + "\n",
            _ => render_value(&value),
        };
        self.terminal.print(&text)?;
        if output.sensitive && !args.raw && !args.json {
            eprint("To print it, add `--raw` or `--json`.\n");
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
            eprint("There are no outputs.\n");
        }
        self.terminal.print(&list_outputs(state, 0))
    }
}
