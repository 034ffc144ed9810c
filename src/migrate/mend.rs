//! Takes out of the new config what `validate` refuses, each time the smallest part that will do.

use std::collections::{BTreeMap, BTreeSet};

use super::draft::{Draft, STAND_IN};
use super::meta::NAMES as META;
use super::project::Project;
use super::server::{ANY_NAME, SERVER};
use super::splice::{Edits, Item, argument, blank_as_null, inside, marked, with_lines};
use crate::lang::ast::{Block, Body, ExprKind};
use crate::lang::{Code, Diagnostic, Diagnostics, SourceFile, Span, parse_file, quote};

/// The file of each module that declares its stand-ins.
const STAND_INS: &str = "kplan_todo.kp";

pub struct Mender<'a> {
    pub project: &'a Project,
    pub draft: &'a mut Draft,
    /// The arguments that have had their gentle cure.
    pub cured: BTreeSet<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Means {
    /// Only changes that lose nothing.
    Gentle,
    Any,
}

fn is_setting(path: &[Item<'_>]) -> bool {
    path.len() > 2 && ["lifecycle", "timeouts", "validation"].contains(&path[1].name())
}

/// Tells apart the arguments of like blocks too.
fn cure_key(path: &[Item<'_>]) -> String {
    let [top, .., last] = path else { return String::new() };
    format!("{} {} {}", top.span().file.name, key_of(path), last.span().line() - top.span().line())
}

/// The items around a span, from the top-level block inwards.
fn around<'b>(body: &'b Body, span: &Span) -> Vec<Item<'b>> {
    let Some(item) = Item::all(body).into_iter().find(|item| item.span().contains(span)) else {
        return Vec::new();
    };
    let inner = if let Item::Block(block) = item { around(&block.body, span) } else { Vec::new() };
    [item].into_iter().chain(inner).collect()
}

fn key_of(path: &[Item<'_>]) -> String {
    let words = path.iter().flat_map(|item| {
        let labels = if let Item::Block(block) = item { block.labels.as_slice() } else { &[] };
        [item.name()].into_iter().chain(labels.iter().map(|label| &*label.text))
    });
    Vec::from_iter(words).join(".")
}

fn add_lines(edits: &mut Edits, block: &Block, lines: &[String]) {
    edits.put(inside(block), with_lines(block.span.file.text[inside(block)].to_owned(), lines));
}

impl Mender<'_> {
    /// Makes one change in each top-level block that has a fault. Whether it has made any.
    pub fn mend(&mut self, faults: &Diagnostics, means: Means) -> bool {
        let mut by_file: BTreeMap<&str, Vec<(&Span, &Diagnostic)>> = BTreeMap::new();
        // A missing file says something about this machine, and nothing about the config.
        for fault in faults.errors().filter(|fault| fault.code != Code::MissingFile) {
            // Of a server and its port that both claim the groups, it is the port's that Terraform applied.
            let spans = || fault.labels.iter().map(|(span, _)| span);
            let of_server = spans().find(|span| spans().count() > 1 && self.is_in_server(span));
            if let Some(span) = of_server.or(fault.span()) {
                by_file.entry(&span.file.name).or_default().push((span, fault));
            }
        }
        let mut has_changed = false;
        for (name, faults) in by_file {
            let file = faults[0].0.file.clone();
            let Some(body) =
                parse_file(&file).complete().ok().filter(|_| self.draft.files.contains_key(name))
            else {
                continue;
            };
            let (mut edits, mut touched) = (Edits::default(), BTreeSet::new());
            for (span, fault) in faults {
                let path = around(&body, span);
                let gentle = self.gentle_cure(&path, span, fault);
                if gentle.is_none() && means == Means::Gentle {
                    continue;
                }
                if let Some(Item::Block(top)) =
                    path.first().filter(|top| touched.insert(top.span().range().start))
                {
                    let mut inner = Edits::default();
                    let whole = match gentle {
                        Some(text) => {
                            self.cured.insert(cure_key(&path));
                            replace(&mut inner, &path, &text);
                            None
                        }
                        None => self.take_out(top, &path, (span, fault), &mut inner),
                    };
                    let header = &file.text[top.span.range().start..inside(top).start];
                    edits.replace(
                        &top.span,
                        &whole.unwrap_or_else(|| format!("{header}{}}}", inner.apply_inside(top))),
                    );
                }
            }
            let text = edits.apply(&file.text, 0..file.text.len());
            has_changed |= text != file.text;
            self.draft.files.insert(name.to_owned(), text);
        }
        has_changed
    }

    fn is_in_server(&self, span: &Span) -> bool {
        parse_file(&span.file)
            .complete()
            .is_ok_and(|body| key_of(&around(&body, span)).starts_with(&format!("resource.{SERVER}.")))
    }

    /// The argument at the end of `path`, put so that it means what it meant to Terraform.
    fn gentle_cure(&self, path: &[Item<'_>], span: &Span, fault: &Diagnostic) -> Option<String> {
        let ([Item::Block(top), .., Item::Attribute(given)], false) = (path, is_setting(path)) else {
            return None;
        };
        let (name, value) = (&*given.name.text, given.value.span.text());
        let is_blank = fault.values.iter().any(|value| value.is_blank) || name.starts_with("port_range_");
        let is_about_its_value = given.value.span.contains(span) && fault.labels.len() == 1;
        if !["resource", "data"].contains(&&*top.kind.text)
            || self.cured.contains(&cure_key(path))
            || value.starts_with(&format!("var.{STAND_IN}"))
        {
            None
        } else if name == "name" && fault.hint.as_ref().is_some_and(|hint| hint.contains(ANY_NAME)) {
            Some(format!("name = {}\n{ANY_NAME}", value.trim_end()))
        } else {
            (is_blank && is_about_its_value && !META.contains(&name))
                .then(|| format!("{name} = {}", blank_as_null(name, value)))
        }
    }

    /// Edits the inside of `top`, or gives the text that takes its place.
    fn take_out(
        &mut self,
        top: &Block,
        path: &[Item<'_>],
        (span, fault): (&Span, &Diagnostic),
        edits: &mut Edits,
    ) -> Option<String> {
        let (file, key, kind) = (span.file.name.as_str(), key_of(path), &*top.kind.text);
        let (origin, line) = self.draft.origin(file, &key);
        let why = format!("It is not valid here: {}.", fault.headline);
        let mut item = *path.last()?;
        if kind == "variable" && item.name() == "default" {
            item = Item::all(&top.body).into_iter().find(|item| item.name() == "type").unwrap_or(item);
        }
        let is_setting = is_setting(path);
        match item {
            Item::Attribute(listed) if item.name() == "depends_on" => {
                let ExprKind::Tuple(items) = &listed.value.kind else {
                    return self.comment(&why, (&origin, line), path, edits);
                };
                let kept = Vec::from_iter(
                    items.iter().filter(|one| !one.span.contains(span)).map(|one| one.span.text()),
                );
                let new = (kept.len() < items.len()).then(|| format!("\ndepends_on = [{}]", kept.join(", ")));
                self.draft.report.at(&origin, line, &why, "Check that the order does not matter.");
                edits.replace(&item.span(), &(marked(&why, &item.span()) + &new.unwrap_or_default()));
            }
            Item::Attribute(given)
                if ["resource", "data", "module"].contains(&kind)
                    && !is_setting
                    && given.value.span.contains(span)
                    && fault.labels.len() == 1 =>
            {
                let (name, value) = (item.name(), given.value.span.text());
                if value.starts_with(&format!("var.{STAND_IN}"))
                    || ["source", "provider", "providers"].contains(&name)
                {
                    return self.comment(&why, (&origin, line), path, edits);
                }
                let module = self
                    .project
                    .modules
                    .iter()
                    .position(|module| module.sources.iter().any(|source| source.target == file))?;
                let wanted = format!("{}_{name}", top.labels.last().map_or("", |label| &label.text));
                let stand_in = self.draft.stand_in(module, &wanted, &why, (&origin, line));
                replace(edits, path, &format!("{}\n{name} = {stand_in}", marked(&why, &item.span())));
            }
            _ if kind == "output" || ["moved", "import", "removed"].contains(&kind) => {
                return self.comment(&why, (&origin, line), &path[..1], edits);
            }
            _ if is_setting && path[1].name() == "validation" => {
                return self.comment(&why, (&origin, line), &path[..2], edits);
            }
            _ => {
                return self.comment(
                    &why,
                    (&origin, line),
                    &[&path[..path.len() - 1], &[item]].concat(),
                    edits,
                );
            }
        }
        None
    }

    fn comment(
        &mut self,
        why: &str,
        (file, line): (&str, usize),
        path: &[Item<'_>],
        edits: &mut Edits,
    ) -> Option<String> {
        self.draft.report.at(
            file,
            line,
            why,
            "It is a comment in the new file. Write it anew there, or do without.",
        );
        let text = marked(why, &path.last()?.span());
        if path.len() == 1 {
            return Some(text);
        }
        replace(edits, path, &text);
        None
    }

    /// Declares each stand-in in its module, and passes it down from the root.
    pub fn pass_stand_ins(&mut self) {
        let modules = &self.project.modules;
        let mut needs = vec![BTreeSet::new(); modules.len()];
        let is_used = |module: usize, name: &str| {
            let texts =
                modules[module].sources.iter().filter_map(|source| self.draft.files.get(&source.target));
            texts
                .flat_map(|text| text.lines())
                .any(|line| !line.trim_start().starts_with('#') && line.ends_with(&format!("var.{name}")))
        };
        for (name, (module, _)) in
            self.draft.stand_ins.iter().filter(|(name, (module, _))| is_used(*module, name))
        {
            let mut pending = vec![*module];
            while let Some(module) = pending.pop() {
                if needs[module].insert(name.clone()) {
                    pending
                        .extend((0..modules.len()).filter(|&caller| {
                            modules[caller].calls.values().any(|&called| called == module)
                        }));
                }
            }
        }
        for (module, own) in modules.iter().zip(&needs) {
            let declare = |name: &String| {
                format!(
                    "variable \"{name}\" {{\ndescription = {}\n}}\n",
                    quote(&self.draft.stand_ins[name].1)
                )
            };
            let (path, text) =
                (format!("{}{STAND_INS}", module.folder), Vec::from_iter(own.iter().map(declare)).join("\n"));
            if !own.is_empty() || self.draft.files.contains_key(&path) {
                self.draft.files.insert(path, text);
            }
            for source in &module.sources {
                let Some(text) = self.draft.files.get_mut(&source.target) else { continue };
                let file = SourceFile::new("", text.as_str());
                let mut edits = Edits::default();
                for call in parse_file(&file)
                    .complete()
                    .unwrap_or_default()
                    .blocks
                    .iter()
                    .filter(|block| &*block.kind.text == "module")
                {
                    let called = call.labels.first().and_then(|name| module.calls.get(&*name.text));
                    let missing = called
                        .into_iter()
                        .flat_map(|&called| &needs[called])
                        .filter(|name| argument(&call.body, name).is_none());
                    add_lines(
                        &mut edits,
                        call,
                        &Vec::from_iter(missing.map(|name| format!("{name} = var.{name}"))),
                    );
                }
                *text = edits.apply(&file.text, 0..file.text.len());
            }
        }
    }
}

/// Puts lines in the place of the last item, whose block may have been on one line.
fn replace(edits: &mut Edits, path: &[Item<'_>], lines: &str) {
    let [.., parent, item] = path else { return };
    match parent.span().text().contains('\n') {
        true => edits.replace(&item.span(), lines),
        false => edits.put(item.span().range(), format!("\n{lines}\n")),
    }
}
