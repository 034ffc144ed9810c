//! Finds the one line, pin or other change that is behind each change.
//!
//! Many lines go into a value, and the config of the last apply is not kept. So the line is taken that holds
//! what the value has gained. Where none stands out, none is named.

use std::collections::BTreeSet;
use std::rc::Rc;

use itertools::Itertools;

use super::{Explanation, is_result_of};
use crate::graph::{InstanceKey, Mode, ModulePath};
use crate::lang::{KeySource, Marks, PathStep, Value};
use crate::plan::walk::{Line, Trace, Written, scalar_text};
use crate::plan::{Action, Cause, Change, without_login};
use crate::providers::{Attribute, Presence};

#[derive(Clone)]
pub struct Reason {
    /// `None` if it is about the object as a whole.
    pub attribute: Option<&'static Attribute>,
    pub source: Source,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Line(Line),
    Pin,
    /// The change at this position, and the attribute of it if that is known.
    Follows(usize, Option<&'static str>),
    /// Someone has changed the object.
    Outside,
    Unknown,
}

impl Explanation<'_> {
    /// There is at least one.
    pub fn reasons(&self, position: usize) -> Vec<Reason> {
        let change = &self.plan.changes[position];
        let whole = |source| Reason { attribute: None, source };
        let own = |attribute| Reason { attribute: Some(attribute), source: self.source(position, attribute) };
        let mut reasons = match change.action {
            Action::Create if change.history.gone => vec![whole(Source::Outside)],
            Action::Create | Action::Delete => {
                Vec::from_iter(self.existence(change).map(Source::Line).map(whole))
            }
            Action::Update => updated(change).into_iter().map(own).collect(),
            Action::Replace => {
                let forces = |one: &Attribute| {
                    change
                        .forced_by
                        .iter()
                        .any(|path| path.0.first() == Some(&PathStep::Key(one.name.into())))
                };
                let mut changed =
                    Vec::from_iter(change.schema.block.attributes.iter().filter(|one| forces(one)));
                let forcing = changed.len();
                changed.extend(updated(change).into_iter().filter(|one| !forces(one)));
                let edits = changed.into_iter().map(own).enumerate();
                let edits = edits.filter(|(at, one)| *at < forcing || matches!(one.source, Source::Line(_)));
                let whole = (forcing == 0).then(|| whole(self.replaced_with(change)));
                whole.into_iter().chain(edits.map(|(_, reason)| reason)).collect()
            }
            Action::Nothing | Action::Read | Action::Forget => Vec::new(),
        };
        if reasons.is_empty() || change.repairs {
            reasons.insert(0, whole(Source::Unknown));
        }
        reasons
    }

    fn replaced_with(&self, change: &Change) -> Source {
        let is_machine =
            |&at: &usize| change.causes.contains(&Cause::MachineReplaced(self.plan.changes[at].key.clone()));
        let machine = || change.needs.iter().copied().find(is_machine);
        let upstream = change.triggered_by.or_else(|| change.schema.is_node().then(machine)?);
        upstream.map_or(Source::Unknown, |at| Source::Follows(at, None))
    }

    fn source(&self, position: usize, attribute: &'static Attribute) -> Source {
        let (changes, name) = (&self.plan.changes, attribute.name);
        let change = &changes[position];
        let Some(((before, after), arguments)) = change.sides().zip(self.arguments.get(&position)) else {
            return Source::Unknown;
        };
        let given = arguments.given.field(name);
        if change.history.drifted.iter().any(|drifted| drifted == name) {
            return Source::Outside;
        }
        if given.is_null() && change.annotations.pin_moved && attribute.is_computed() {
            return Source::Pin;
        }
        if given.is_null() && attribute.is_computed() {
            let taken = change.needs.iter().find_map(|&at| {
                let mut theirs = updated(&changes[at]).into_iter().map(|one| one.name);
                let found = theirs
                    .find(|&theirs| attribute.digest_of.map_or(theirs == name, |covers| covers(theirs)));
                Some(Source::Follows(at, Some(found?)))
            });
            if taken.is_some() || matches!(attribute.presence, Presence::Computed) {
                return taken.unwrap_or(Source::Unknown);
            }
        }
        let (old, marks) = (before.field(name), given.deep_marks());
        let new = if after.field(name).is_wholly_known() { after.field(name) } else { given };
        let looked_up = marks.origins().iter().filter_map(|origin| *self.positions.get(origin.0 as usize)?);
        let looked_up = Vec::from_iter(looked_up.filter(|&at| changes[at].address().mode == Mode::Data));
        let upstream = || {
            self.tracer.traces(&marks).into_iter().find_map(|trace| match trace {
                Trace::Changed(at, name) => Some(Source::Follows(at, Some(name))),
                Trace::Written(_) => None,
            })
        };
        let candidates = self.tracer.written(&marks);
        let asked = || {
            let queries = looked_up.iter().filter_map(|at| Some(&self.arguments.get(at)?.given));
            let marks = Value::deep_marks_of(queries.clone().chain([given]));
            let mut texts = queries.flat_map(Value::children).filter_map(Value::as_str);
            texts.find_map(|text| equal(&self.tracer.written(&marks), text))
        };
        let nearest = || match self.plan.instance(position).filter(|instance| instance.is_users()) {
            Some(instance) => Some(Line::at(instance.span(&name.into()))),
            None => smallest_collection(&candidates),
        };
        let is_pinned = looked_up.iter().any(|&at| changes[at].annotations.pin_moved);
        let (mut gained, had) = (Vec::new(), BTreeSet::from_iter(leaves(old)));
        collect_gained(old, new, given, &mut gained);
        // What the value had in another place, as a second rule's protocol, says less than what is new to it.
        let supplier = |was_there: bool| {
            let mut texts = gained.iter().filter(|(text, _)| had.contains(text) == was_there);
            texts.find_map(|(text, marks)| equal(&self.tracer.written(marks), text)).map(Source::Line)
        };
        supplier(false)
            .or_else(upstream)
            .or_else(|| self.deleted_supplier(change, old).filter(|_| gained.is_empty()))
            .or_else(|| supplier(true))
            .or(is_pinned.then_some(Source::Pin))
            .or_else(|| {
                asked().or_else(|| gained_text(&candidates, old, new)).or_else(nearest).map(Source::Line)
            })
            .unwrap_or(Source::Unknown)
    }

    /// The deletion of the object from which the old value came.
    fn deleted_supplier(&self, change: &Change, old: &Value) -> Option<Source> {
        let (had, dependencies) = (leaves(old), &self.plan.record_of(change)?.dependencies);
        let gave_it = |at: &&usize| {
            let theirs =
                self.plan.changes[**at].before.iter().flat_map(Value::children).filter_map(Value::as_str);
            // An address may have been given a port.
            theirs
                .filter(|text| !text.is_empty())
                .any(|text| had.iter().any(|own| own.split(':').next() == Some(text) || own == text))
        };
        dependencies
            .iter()
            .filter_map(|address| self.deleted.get(address))
            .find(gave_it)
            .map(|&at| Source::Follows(at, None))
    }

    /// The line by which an instance comes or goes.
    fn existence(&self, change: &Change) -> Option<Line> {
        let address = change.address();
        let is_decided = change.key.deposed.is_none() && !matches!(change.causes[..], [Cause::LeftBehind(_)]);
        if !is_decided || self.plan.baseline.objects.is_empty() {
            return None;
        }
        let steps = &address.module.0;
        let calls = steps
            .iter()
            .enumerate()
            .map(|(at, step)| (ModulePath(steps[..at].to_vec()), step.name.to_string(), &step.key));
        let own = (address.module.clone(), format!("{}.{}", address.kind, address.name), &address.key);
        let mut repeated = calls.chain([own]).filter(|(.., key)| **key != InstanceKey::None).rev();
        let (keys, key) =
            repeated.find_map(|(module, block, key)| Some((self.tracer.keys(&module, &block)?, key)))?;
        self.supplier_of_key(&keys.value, key, change.action == Action::Delete)
            .or(keys.span.as_ref().map(Line::at))
    }

    fn supplier_of_key(&self, value: &Value, key: &InstanceKey, is_dropped: bool) -> Option<Line> {
        let candidates = self.tracer.written(&value.marks);
        let InstanceKey::Name(name) = key else {
            return only(candidates.iter().filter(|one| one.is_number)).or_else(|| only(candidates.iter()));
        };
        if let Some(line) = equal(&candidates, name) {
            return Some(line);
        }
        if let Some(KeySource::Written(span)) = value.key_source(name) {
            return Some(Line::at(span)).filter(|_| !crate::config::is_built_in(&span.file.name));
        }
        // Of the numbers that decide the keys, only those count that an entry of the same pool has too.
        let stem = |key: &str| key.trim_end_matches(|c: char| c.is_ascii_digit()).to_owned();
        let siblings = Vec::from_iter(value.entries().iter().filter(|(other, _)| stem(other) == stem(name)));
        let theirs =
            self.tracer.written(&siblings.first().map(|(_, entry)| entry.deep_marks()).unwrap_or_default());
        let is_shared =
            |one: &&Rc<Written>| value.is_set() || theirs.iter().any(|other| Rc::ptr_eq(one, other));
        let numbers =
            Vec::from_iter(candidates.iter().filter(|one| one.is_number).filter(is_shared).cloned());
        // A key is dropped by its own number, as by `skip`, and otherwise comes or goes with the size of its pool.
        (only(numbers.iter()))
            .or_else(|| equal(&numbers, &name[stem(name).len()..]).filter(|_| is_dropped))
            .or_else(|| equal(&numbers, &siblings.len().to_string()))
            .or_else(|| smallest_collection(&self.tracer.written(&siblings.first()?.1.marks)))
    }
}

/// The attributes that a change gives another value. Results count only if nothing else does.
fn updated(change: &Change) -> Vec<&'static Attribute> {
    let Some((before, after)) = change.sides().filter(|_| change.action.applies()) else { return Vec::new() };
    let (block, address) = (&change.schema.block, change.address().to_string());
    let shown = [before, after].map(|value| without_login(block, value));
    let changed = block.attributes.iter().filter(|one| {
        let [old, new] = if one.summarised { [before, after] } else { shown.each_ref() };
        differs(old.field(one.name), new.field(one.name), &address)
    });
    let is_telling = |one: &&Attribute| {
        !matches!(one.presence, Presence::Computed) || one.digest_of.is_some() || one.told.is_some()
    };
    let renewed = block.attributes.iter().filter(|one| {
        change.action == Action::Update && one.told.is_some() && is_result_of(&address, after.field(one.name))
    });
    let tiers = [changed.clone().filter(is_telling).collect_vec(), changed.collect(), renewed.collect()];
    tiers.into_iter().find(|found| !found.is_empty()).unwrap_or_default()
}

/// Apart from the results that the apply gives anew.
fn differs(old: &Value, new: &Value, address: &str) -> bool {
    match new {
        _ if is_result_of(address, new) => false,
        _ if new.is_wholly_known() || new.is_unknown() || new.is_set() => old != new,
        _ => {
            old.children().count() != new.children().count()
                || old.children().zip(new.children()).any(|(old, new)| differs(old, new, address))
        }
    }
}

pub(super) fn leaves(value: &Value) -> Vec<String> {
    let own = value.term_text().map(str::to_owned).or_else(|| scalar_text(value));
    let keys = value.entries().iter().map(|(key, _)| key.to_string());
    own.into_iter().chain(keys).chain(value.children().flat_map(leaves)).collect()
}

/// Each scalar that `new` has and `old` has not, with the marks of the part of `given` that holds it.
fn collect_gained(old: &Value, new: &Value, given: &Value, gained: &mut Vec<(String, Marks)>) {
    if old == new {
        return;
    }
    gained.extend(scalar_text(new).map(|text| (text, given.deep_marks())));
    for (key, entry) in new.entries() {
        collect_gained(old.field(key), entry, given.get(key).unwrap_or(given), gained);
    }
    for (at, item) in new.as_items().unwrap_or_default().iter().enumerate() {
        if !old.children().contains(item) {
            let earlier = if new.is_set() { Value::NULL } else { old.at(&[PathStep::Index(at)]) };
            collect_gained(earlier, item, given, gained);
        }
    }
}

/// A variable comes before a literal, which may only have been compared with it.
fn equal(candidates: &[Rc<Written>], text: &str) -> Option<Line> {
    let lines = candidates.iter().filter(|one| one.texts == [text]).map(|one| one.line());
    lines.min_by_key(|line| line.variable.is_none())
}

fn only<'a>(candidates: impl Iterator<Item = &'a Rc<Written>>) -> Option<Line> {
    candidates.map(|one| one.line()).all_equal_value().ok()
}

/// The line with the longest text that the new value has more often than the old.
fn gained_text(candidates: &[Rc<Written>], old: &Value, new: &Value) -> Option<Line> {
    let [old, new] = [old, new].map(|value| leaves(value).join("\n"));
    let texts = candidates.iter().flat_map(|one| one.texts.iter().map(move |text| (one, text)));
    let gained =
        texts.filter(|(_, text)| !text.is_empty() && new.matches(*text).count() > old.matches(*text).count());
    gained.max_by_key(|(_, text)| text.len()).map(|(one, _)| one.line())
}

/// What a value has lost was written in there, unless the value draws on collections that are apart.
fn smallest_collection(candidates: &[Rc<Written>]) -> Option<Line> {
    let mut collections = candidates.iter().filter(|one| one.texts.is_empty());
    let smallest = collections.clone().min_by_key(|one| one.size)?;
    collections.all(|other| smallest.is_inside(other)).then(|| smallest.line())
}
