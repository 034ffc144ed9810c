//! The new config while it is being written.

use std::collections::{BTreeMap, BTreeSet};

use super::names::{Names, address};
use super::report::Report;
use super::splice::marked;
use crate::graph::Mode;
use crate::lang::Span;

/// Starts the name of each variable that takes the place of a value which could not be converted.
pub const STAND_IN: &str = "todo_";

#[derive(Default)]
pub struct Draft {
    /// By path.
    pub files: BTreeMap<String, String>,
    pub report: Report,
    /// The module that needs each stand-in, and why, by the variable's name.
    pub stand_ins: BTreeMap<String, (usize, String)>,
    /// By module and server: the data source for its `image_name`, and whether that has the name as its key.
    pub image_look_ups: BTreeMap<(usize, String), (String, bool)>,
    /// The name of each data source that has been added, by its module, type and arguments.
    look_ups: BTreeMap<(usize, String, Vec<String>), String>,
    /// The file and line in Terraform's config of each block and argument of a new file.
    origins: BTreeMap<(String, String), (String, usize)>,
}

impl Draft {
    /// `key` is the kind of the new block, its labels, and perhaps an argument, with dots between.
    pub fn remember(&mut self, file: &str, key: &str, origin: &Span) {
        self.origins.insert((file.into(), key.into()), (origin.file.name.clone(), origin.line()));
    }

    pub fn origin(&self, file: &str, mut key: &str) -> (String, usize) {
        loop {
            match (self.origins.get(&(file.into(), key.into())), key.rsplit_once('.')) {
                (Some(origin), _) => return origin.clone(),
                (None, Some((shorter, _))) => key = shorter,
                (None, None) => return (file.into(), 1),
            }
        }
    }

    /// Gives the text as a comment.
    pub fn needless(&mut self, why: &str, span: &Span) -> String {
        self.report.note(span, why, "");
        marked(why, span)
    }

    /// Gives a reference to a variable with no default, so that nothing is planned until the user has looked.
    pub fn stand_in(
        &mut self,
        module: usize,
        wanted: &str,
        why: &str,
        (file, line): (&str, usize),
    ) -> String {
        let wanted = format!("{STAND_IN}{}", wanted.replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
        let name = first_free(&wanted, |name| !self.stand_ins.contains_key(name));
        self.report.at(
            file,
            line,
            why,
            &format!("Write the value in place of `var.{name}`, or set that variable."),
        );
        self.stand_ins.insert(name.clone(), (module, why.to_owned()));
        format!("var.{name}")
    }

    /// The name of a data source with these lines, and whether it has yet to be written.
    pub fn look_up(
        &mut self,
        module: usize,
        kind: &str,
        wanted: &str,
        lines: &[String],
        names: &Names<'_>,
    ) -> (String, bool) {
        let key = (module, kind.to_owned(), lines.to_vec());
        if let Some(name) = self.look_ups.get(&key) {
            return (name.clone(), false);
        }
        let added =
            self.look_ups.iter().filter(|((other, its_kind, _), _)| *other == module && its_kind == kind);
        let added = BTreeSet::from_iter(added.map(|(_, name)| name.as_str()));
        let name = first_free(&identifier(wanted), |name| {
            !added.contains(name) && !names.has(&address(Mode::Data, kind, name))
        });
        self.look_ups.insert(key, name.clone());
        (name, true)
    }
}

/// Terraform 0.11 let a name start with a digit, and the name of an image can be anything.
pub fn identifier(text: &str) -> String {
    let start = if text.starts_with(|c: char| c.is_alphabetic() || c == '_') { "" } else { "_" };
    format!("{start}{}", text.replace(|c: char| !c.is_alphanumeric() && c != '-', "_"))
}

pub fn first_free(wanted: &str, is_free: impl Fn(&str) -> bool) -> String {
    let mut candidates =
        std::iter::once(wanted.to_owned()).chain((2..).map(|number| format!("{wanted}_{number}")));
    candidates.find(|name| is_free(name)).unwrap_or_default()
}
