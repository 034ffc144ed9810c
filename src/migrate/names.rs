//! Maps the addresses and variable names of a Terraform module to those of the new one.

use std::collections::{BTreeMap, BTreeSet};

use super::draft::{first_free, identifier};
use super::edit::{argument, label};
use super::project::Module;
use crate::config::Resource;
use crate::config::terraform::{self, LOCAL, Rule};
use crate::graph::Mode;
use crate::lang::ast::{Block, Expr, ExprKind};

/// Terraform 0.11 let a module have variables of these names.
const RESERVED: [&str; 3] = ["count", "for_each", "depends_on"];

/// What a `resource` or `data` block becomes.
pub struct Target {
    pub rule: &'static Rule,
    pub name: String,
    /// As in `data.openstack_image.node`.
    pub address: String,
}

#[derive(Default)]
pub struct Names<'a> {
    /// By Terraform's address.
    targets: BTreeMap<String, Target>,
    /// The addresses of the blocks that have no counterpart.
    unsupported: BTreeSet<String>,
    taken: BTreeSet<String>,
    pub locals: BTreeMap<&'a str, &'a Expr>,
    variables: BTreeMap<&'a str, &'a Block>,
}

pub fn address(mode: Mode, kind: &str, name: &str) -> String {
    Resource::id_of(if kind == LOCAL { Mode::Managed } else { mode }, kind, name)
}

/// The mode, type and name of a `resource` or `data` block.
pub fn labels(block: &Block) -> Option<(Mode, &str, &str)> {
    let mode = match &*block.kind.text {
        "resource" => Mode::Managed,
        "data" => Mode::Data,
        _ => return None,
    };
    let [kind, name] = block.labels.as_slice() else { return None };
    Some((mode, &kind.text, &name.text))
}

impl<'a> Names<'a> {
    pub fn of(module: &'a Module) -> Self {
        let mut names = Self::default();
        for attribute in module.blocks("locals").flat_map(|block| &block.body.attributes) {
            names.locals.insert(&attribute.name.text, &attribute.value);
            names.taken.insert(format!("{LOCAL}.{}", attribute.name.text));
        }
        names.variables.extend(module.blocks("variable").filter_map(|block| Some((label(block)?, block))));
        for (mode, kind, name) in module.resources() {
            let old = address(mode, kind, name);
            let Some(rule) = terraform::rule(mode, kind) else {
                names.unsupported.insert(old);
                continue;
            };
            // Two of Terraform's types may have become one.
            let name = first_free(&identifier(name), |name| !names.has(&address(mode, &rule.to, name)));
            names.taken.insert(address(mode, &rule.to, &name));
            names.targets.insert(old, Target { rule, address: address(mode, &rule.to, &name), name });
        }
        let calls = module.blocks("module").filter_map(label);
        let missing = calls.filter(|name| !module.calls.contains_key(*name));
        names.unsupported.extend(missing.map(|name| format!("module.{name}")));
        names
    }

    /// Whether a block of the new module has this address.
    pub fn has(&self, new_address: &str) -> bool {
        self.taken.contains(new_address)
    }

    pub fn target(&self, old_address: &str) -> Option<&Target> {
        self.targets.get(old_address)
    }

    /// Whether a reference leads to a block that has no counterpart.
    pub fn is_unsupported(&self, reference: &str) -> bool {
        let mut rests = self.unsupported.iter().filter_map(|address| reference.strip_prefix(address));
        rests.any(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
    }

    /// The new name of a variable that cannot keep its own.
    pub fn renamed_variable(&self, name: &str) -> Option<String> {
        (RESERVED.contains(&name) && self.variables.contains_key(name)).then(|| format!("{name}_"))
    }

    pub fn is_list_variable(&self, name: &str) -> bool {
        self.variables.get(name).is_some_and(|block| match argument(&block.body, "type") {
            Some(written) => written.span.text().trim_matches('"').starts_with("list"),
            None => argument(&block.body, "default")
                .is_some_and(|default| matches!(default.kind, ExprKind::Tuple(_))),
        })
    }
}
