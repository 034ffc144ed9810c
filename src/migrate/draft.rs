//! The new config while it is being written: its files, its report, and the names that have been added to it.

use std::collections::{BTreeMap, BTreeSet};

use super::edit::{Edits, commented_out};
use super::names::{Names, address};
use super::project::{Module, Source};
use super::report::Report;
use crate::config::terraform;
use crate::graph::Mode;
use crate::lang::ast::Block;
use crate::lang::{SourceFile, Span, parse_file};

#[derive(Default)]
pub struct Draft {
    /// The text of each file, by path.
    pub files: BTreeMap<String, String>,
    pub report: Report,
    /// By variable name, the module that needs each placeholder, and why.
    pub placeholders: BTreeMap<String, (usize, String)>,
    /// By module and server: the data source for its `image_name`, and whether that has the name as its key.
    pub image_data_sources: BTreeMap<(usize, String), (String, bool)>,
    /// The name of each data source that has been added, by its module, type and arguments.
    data_sources: BTreeMap<(usize, String, Vec<String>), String>,
    /// The file and line in Terraform's config of each block and argument of a new file.
    origins: BTreeMap<(String, String), (String, usize)>,
}

impl Draft {
    /// Records where a part of a new file came from. `key` is the block's kind, its labels, and perhaps an
    /// argument, joined by dots.
    pub fn record_origin(&mut self, file: &str, key: &str, origin: &Span) {
        self.origins.insert((file.into(), key.into()), (origin.file.name.clone(), origin.line()));
    }

    /// The file and line in Terraform's config for `key`, or for the nearest block around it.
    pub fn origin(&self, file: &str, mut key: &str) -> (String, usize) {
        loop {
            match (self.origins.get(&(file.into(), key.into())), key.rsplit_once('.')) {
                (Some(origin), _) => return origin.clone(),
                (None, Some((shorter, _))) => key = shorter,
                (None, None) => return (file.into(), 1),
            }
        }
    }

    /// The top-level blocks of a module's new files.
    pub fn blocks(&self, module: &Module) -> Vec<Block> {
        let file = |source: &Source| Some(SourceFile::new(&source.target, self.files.get(&source.target)?));
        let bodies =
            module.sources.iter().filter_map(file).filter_map(|file| parse_file(&file).complete().ok());
        bodies.flat_map(|body| body.blocks).collect()
    }

    /// Makes the edits in each file. Returns whether a file has changed.
    pub fn edit(&mut self, edits: BTreeMap<String, Edits>) -> bool {
        let mut has_changed = false;
        for (name, edits) in edits {
            let Some(text) = self.files.get_mut(&name) else { continue };
            let edited = edits.apply_to(text);
            has_changed |= edited != *text;
            *text = edited;
        }
        has_changed
    }

    /// Reports that the text at `span` is left out, and returns it as a comment.
    pub fn leave_out(&mut self, why: &str, advice: &str, span: &Span) -> String {
        self.report.note(span, why, advice);
        commented_out(why, span)
    }

    /// [`Draft::leave_out`] for a type, block or argument that kplan lacks. The table may have better advice.
    pub fn unsupported(&mut self, name: &str, advice: &str, span: &Span) -> String {
        let advice = terraform::advice(name).unwrap_or(advice);
        self.leave_out(&format!("`{name}` has no counterpart."), advice, span)
    }

    /// [`Draft::leave_out`] where there is nothing for the user to do.
    pub fn unneeded(&mut self, why: &str, span: &Span) -> String {
        self.leave_out(why, "", span)
    }

    /// The name for a data source with these lines, and whether it is new. Equal data sources are shared.
    pub fn data_source(
        &mut self,
        module: usize,
        kind: &str,
        wanted: &str,
        lines: &[String],
        names: &Names<'_>,
    ) -> (String, bool) {
        let key = (module, kind.to_owned(), lines.to_vec());
        if let Some(name) = self.data_sources.get(&key) {
            return (name.clone(), false);
        }
        let added =
            self.data_sources.iter().filter(|((other, its_kind, _), _)| *other == module && its_kind == kind);
        let added = BTreeSet::from_iter(added.map(|(_, name)| name.as_str()));
        let name = first_free(&identifier(wanted), |name| {
            !added.contains(name) && !names.has(&address(Mode::Data, kind, name))
        });
        self.data_sources.insert(key, name.clone());
        (name, true)
    }
}

/// A valid name from any text, such as an image's name, or one of Terraform 0.11 that starts with a digit.
pub fn identifier(text: &str) -> String {
    let start = if text.starts_with(|c: char| c.is_alphabetic() || c == '_') { "" } else { "_" };
    format!("{start}{}", text.replace(|c: char| !c.is_alphanumeric() && c != '-', "_"))
}

/// `wanted`, or else the first of `wanted_2`, `wanted_3` and so on that is free.
pub fn first_free(wanted: &str, is_free: impl Fn(&str) -> bool) -> String {
    let mut candidates =
        std::iter::once(wanted.to_owned()).chain((2..).map(|number| format!("{wanted}_{number}")));
    candidates.find(|name| is_free(name)).unwrap_or_default()
}
