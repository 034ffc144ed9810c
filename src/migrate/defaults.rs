//! Removes the variable defaults that make the config invalid. Modules often have defaults that work only
//! once they are overridden: `terraform validate` does not evaluate them, and `kplan validate` does.

use std::collections::BTreeMap;

use super::draft::Draft;
use super::edit::{Edits, Item, commented_out, label, starts_line};
use super::project::Module;
use crate::lang::ast::Block;
use crate::lang::{Diagnostics, Span};
use crate::stack::Result;

const WHY: &str = "The config is not valid with this default.";

type Files = BTreeMap<String, String>;

/// The variable's name, and its `default` argument.
type VariableDefault = (String, Span);

/// Removes as few of the root's defaults as will end all errors that defaults cause, and returns whether it
/// removed any. The draft has `errors` now, and `count_errors` validates a set of files.
pub fn drop_invalid(
    root: &Module,
    draft: &mut Draft,
    errors: &Diagnostics,
    count_errors: impl Fn(&Files) -> Result<usize>,
) -> Result<bool> {
    let mut dropped = defaults(root, draft);
    let fewest = count_errors(&without(&dropped, &draft.files))?;
    if fewest >= errors.errors().count() {
        return Ok(false);
    }
    // Most defaults are harmless, so they are put back in runs, and a run is halved only if it adds errors.
    let mut runs = vec![dropped.clone()];
    while let Some(run) = runs.pop() {
        let mut rest = dropped.clone();
        rest.retain(|(name, _)| run.iter().all(|(restored, _)| restored != name));
        if count_errors(&without(&rest, &draft.files))? <= fewest {
            dropped = rest;
        } else if run.len() > 1 {
            runs.extend(run.chunks(run.len().div_ceil(2)).map(<[VariableDefault]>::to_vec));
        }
    }
    for (name, span) in &dropped {
        let (file, line) = draft.origin(&span.file.name, &format!("variable.{name}.default"));
        draft.report.at(&file, line, WHY, &format!("Set `{name}`, which now has none."));
    }
    draft.files = without(&dropped, &draft.files);
    Ok(!dropped.is_empty())
}

fn defaults(root: &Module, draft: &Draft) -> Vec<VariableDefault> {
    let default =
        |block: &Block| Some((label(block)?.to_owned(), Item::named(&block.body, "default").first()?.span()));
    draft.blocks(root).iter().filter(|block| &*block.kind.text == "variable").filter_map(default).collect()
}

fn without(dropped: &[VariableDefault], files: &Files) -> Files {
    let edited = |(name, text): (&String, &String)| {
        let mut edits = Edits::default();
        for (_, span) in dropped.iter().filter(|(_, span)| span.file.name == *name) {
            match starts_line(text, span.range().start) {
                true => edits.replace(span, &commented_out(WHY, span)),
                false => edits.put(span.range(), format!("\n{}\n", commented_out(WHY, span))),
            }
        }
        (name.clone(), edits.apply_to(text))
    };
    files.iter().map(edited).collect()
}
