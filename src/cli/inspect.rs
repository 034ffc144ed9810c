//! `kplan validate`, `eval` and `schema`, which need no credentials.

use super::Context;
use crate::config::kplan_type_for;
use crate::graph::Mode;
use crate::lang::{Code, Value, decode, did_you_mean, parse_expression};
use crate::providers::{catalog, reference};
use crate::stack::{Result, Stack};

impl Context {
    pub(super) fn validate(&self, stack: &Stack) -> Result<()> {
        stack.validate()?;
        self.terminal.report(&stack.take_warnings());
        self.terminal.print("The config is valid.\n")
    }

    pub(super) fn eval(&self, stack: &Stack, expression: &str) -> Result<()> {
        let bytes =
            if expression == "-" { self.terminal.read_input("-".as_ref())? } else { expression.into() };
        let expr = parse_expression(&decode("<expression>", &bytes)?)?;
        let value = stack.evaluate(&expr)?;
        if !value.is_wholly_known() {
            let detail = "It depends on a data source, or on a resource that is not in state.";
            return Err(Code::UnknownValue
                .error("this has no value yet")
                .at(&expr.span)
                .detail(detail)
                .into());
        }
        self.terminal.print(&(redacted(&value).to_json_pretty() + "\n"))
    }

    pub(super) fn schema(&self, kind: Option<&str>) -> Result<()> {
        let types: Vec<_> = reference::types(catalog()).collect();
        let full_name =
            |mode: Mode, name: &str| format!("{}{name}", if mode == Mode::Data { "data." } else { "" });
        let Some(kind) = kind else {
            let width =
                types.iter().map(|(mode, schema)| full_name(*mode, schema.name).len()).max().unwrap_or(0);
            let lines = types.iter().map(|(mode, schema)| {
                format!("{:width$}  {}", full_name(*mode, schema.name), reference::summary(schema))
            });
            return self.terminal.print_lines(lines);
        };
        let named = types
            .iter()
            .filter(|(mode, schema)| schema.name == kind || full_name(*mode, schema.name) == kind);
        let mut entries: Vec<_> = named
            .map(|(mode, schema)| reference::describe(&reference::title(*mode, schema), schema))
            .collect();
        let providers =
            catalog().providers().iter().filter(|provider| provider.name == kind && entries.is_empty());
        entries.extend(Vec::from_iter(
            providers
                .map(|provider| reference::describe(&format!("provider \"{kind}\""), &provider.settings)),
        ));
        if entries.is_empty() {
            let names = types.iter().map(|(mode, schema)| full_name(*mode, schema.name));
            let hint = did_you_mean(kplan_type_for(kind).unwrap_or(kind), names)
                .unwrap_or_else(|| "`kplan schema` lists them.".to_owned());
            return Err(Code::UnknownName.error(format!("there is no type `{kind}`")).hint(hint).into());
        }
        self.terminal.print(&entries.join("\n"))
    }
}

fn redacted(value: &Value) -> Value {
    match value.marks.sensitive {
        true => "(sensitive)".into(),
        false if value.holds_sensitive() => value.map_children(|_, child| redacted(child)),
        false => value.clone(),
    }
}
