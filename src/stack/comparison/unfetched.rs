//! Git modules in a comparison, which has no network. A module that is not on the disk is replaced by a stub,
//! whose only resource holds the module's source and inputs, so that a change of either shows.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::sync::Arc;

use super::tree::Tree;
use crate::config::{CALL_ARGUMENTS, Checkouts, GitSource};
use crate::lang::ast::{Block, ExprKind};
use crate::lang::{decode, parse_file, quote};
use crate::plan::offline::STUBS;
use crate::stack::Result;
use crate::stack::git::{commit_of, folder_of};
use crate::stack::pins::Pins;

/// By URL, the repositories that either side lacks a commit of, with the inputs of their calls.
/// Both sides get stubs for these, or all that is in the one would seem to be gone from the other.
pub(super) type Unfetched = RefCell<BTreeMap<String, BTreeSet<Arc<str>>>>;

pub(super) struct Offline<'a> {
    pub tree: &'a Tree,
    pub pins: &'a Pins,
    pub unfetched: &'a Unfetched,
}

impl Checkouts for Offline<'_> {
    fn folder(&self, source: &GitSource) -> Result<String> {
        let (name, url) = (source.pin_name(), source.public_url());
        let commit = self.pins.get(&name).map(|pin| commit_of(&name, pin)).transpose()?;
        let mut unfetched = self.unfetched.borrow_mut();
        let fetched = commit
            .map(folder_of)
            .filter(|folder| !unfetched.contains_key(&url) && self.tree.add_ignored_folder(folder));
        if let Some(folder) = fetched {
            return Ok(folder);
        }
        let inputs = unfetched.entry(url).or_default();
        inputs.extend(inputs_of_calls(self.tree, source));
        let folder = format!("{STUBS}/{}-", hex::encode(&name));
        self.tree.add_stub(&folder, &stub(&name, commit, inputs));
        Ok(folder)
    }
}

/// The inputs of all calls of this repository, which its stub must declare.
fn inputs_of_calls(tree: &Tree, source: &GitSource) -> Vec<Arc<str>> {
    let calls_it = |block: &Block| {
        let mut sources = block.body.attributes.iter().filter(|one| &*one.name.text == "source");
        let is_another =
            |kind: &ExprKind| matches!(kind, ExprKind::String(text) if !text.contains(&source.url));
        &*block.kind.text == "module" && sources.any(|one| !is_another(&one.value.kind))
    };
    let files = tree.sources().into_iter().filter_map(|(path, bytes)| decode(&path, &bytes).ok());
    let bodies = files.filter_map(|file| parse_file(&file).complete().ok());
    let attributes =
        bodies.flat_map(|body| body.blocks).filter(calls_it).flat_map(|block| block.body.attributes);
    attributes.map(|one| one.name.text).filter(|name| !CALL_ARGUMENTS.contains(&&**name)).collect()
}

fn stub(source: &str, commit: Option<&str>, inputs: &BTreeSet<Arc<str>>) -> String {
    let (mut text, mut entries) = (String::new(), String::new());
    for name in inputs {
        _ = writeln!(text, "variable {} {{ default = null }}", quote(name));
        _ = write!(entries, "{} = var.{name}, ", quote(name));
    }
    let (source, commit) = (quote(source), commit.map_or("null".to_owned(), quote));
    let input =
        format!("{{ source = {source}, commit = {commit}, folder = local.folder, inputs = {{ {entries}}} }}");
    _ = writeln!(text, "locals {{ folder = one(regex(\"-/?(.*)\", path.module)) }}");
    _ = writeln!(text, "resource \"local_value\" \"unfetched\" {{ input = {input} }}");
    text + "output \"input\" { value = local_value.unfetched.input }\n"
}
