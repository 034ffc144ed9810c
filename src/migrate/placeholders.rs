//! Placeholders: variables named `todo_…` that replace values which could not be converted. They have no default,
//! so nothing is planned until the user has looked at them.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::draft::{Draft, first_free};
use super::edit::{Edits, argument, inside, label, with_lines};
use super::project::{Module, Project};
use crate::lang::ast::Expr;
use crate::lang::quote;

const PREFIX: &str = "todo_";
/// The file of each module that declares its placeholders.
const FILE: &str = "kplan_todo.kp";

pub fn is_placeholder(value: &Expr) -> bool {
    value.span.text().starts_with(&format!("var.{PREFIX}"))
}

impl Draft {
    /// Adds and reports a placeholder, and returns a reference to it.
    pub fn placeholder(
        &mut self,
        module: usize,
        wanted: &str,
        why: &str,
        (file, line): (&str, usize),
    ) -> String {
        let wanted = format!("{PREFIX}{}", wanted.replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
        let name = first_free(&wanted, |name| !self.placeholders.contains_key(name));
        let advice = format!("Write the value in place of `var.{name}`, or set that variable.");
        self.report.at(file, line, why, &advice);
        self.placeholders.insert(name.clone(), (module, why.to_owned()));
        format!("var.{name}")
    }

    /// Declares each placeholder in its module, and passes it down from the root.
    pub fn declare_placeholders(&mut self, Project { modules, .. }: &Project) {
        let needs = self.placeholders_by_module(modules);
        let mut edits = BTreeMap::<String, Edits>::new();
        for (module, own) in modules.iter().zip(&needs) {
            let declare = |name: &String| {
                format!("variable \"{name}\" {{\ndescription = {}\n}}\n", quote(&self.placeholders[name].1))
            };
            let path = format!("{}{FILE}", module.folder);
            if !own.is_empty() || self.files.contains_key(&path) {
                self.files.insert(path, own.iter().map(declare).join("\n"));
            }
            for call in self.blocks(module).iter().filter(|block| &*block.kind.text == "module") {
                let Some(&called) = label(call).and_then(|name| module.calls.get(name)) else { continue };
                let missing = needs[called].iter().filter(|name| argument(&call.body, name).is_none());
                let lines = Vec::from_iter(missing.map(|name| format!("{name} = var.{name}")));
                let text = with_lines(call.span.file.text[inside(call)].to_owned(), &lines);
                edits.entry(call.span.file.name.clone()).or_default().put(inside(call), text);
            }
        }
        self.edit(edits);
    }

    /// The placeholders that are still used in each module, or in one that it calls.
    fn placeholders_by_module(&self, modules: &[Module]) -> Vec<BTreeSet<String>> {
        let mut needs = vec![BTreeSet::new(); modules.len()];
        for (name, &(module, _)) in &self.placeholders {
            let texts = modules[module].sources.iter().filter_map(|source| self.files.get(&source.target));
            let mut code =
                texts.flat_map(|text| text.lines()).filter(|line| !line.trim_start().starts_with('#'));
            let mut pending =
                Vec::from_iter(code.any(|line| line.ends_with(&format!("var.{name}"))).then_some(module));
            while let Some(module) = pending.pop() {
                if needs[module].insert(name.clone()) {
                    let calls_it =
                        |caller: &usize| modules[*caller].calls.values().any(|&called| called == module);
                    pending.extend((0..modules.len()).filter(calls_it));
                }
            }
        }
        needs
    }
}
