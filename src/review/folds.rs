//! Folds like changes, so that fifty workers are shown once. A line that not all of them have says which do.
//!
//! Lines are alike if they differ only in the instance's key, in numbers that rise with its index, or in an old
//! value that gives way to an unknown.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::diff::{Diff, Line, Sign, key_width};
use super::labels::{around_key, innermost_key, keys, label, numbered};
use super::shown::Shown;
use super::{Detail, grouped, grouped_in_order};
use crate::graph::InstanceKey;
use crate::plan::{Action, Change, Plan};
use crate::providers::Disruption;

pub(super) struct Fold<'a> {
    pub members: Vec<&'a Change>,
    pub lines: Vec<Line>,
}

/// The lines of one attribute, or of one kind of remark.
struct Row {
    rank: (usize, String),
    lines: Vec<Line>,
    /// It only identifies the object, and so is left out where the instances differ in it.
    is_context: bool,
}

/// An instance, with its version of something.
type Version<'a, T> = (&'a Change, T);

pub(super) fn all<'a>(plan: &Plan, shown: &[Shown<'a>], detail: Detail) -> Vec<Fold<'a>> {
    let kind = |one: &Shown<'_>| {
        let (change, alone) = (one.change, (detail == Detail::Full).then_some(one.position));
        (around_key(change), title(change).2, alone)
    };
    let mut folds = Vec::new();
    for (_, mut members) in grouped_in_order(shown.iter().map(|one| (kind(one), one))) {
        members.sort_by_cached_key(|one| numbered(innermost_key(one.change)));
        let (together, apart) = fold(plan, &members, detail);
        // Instances that have little in common are easier to read one by one.
        match members.len() == 1 || 3 * (together.lines.len() + 2) <= 2 * apart {
            true => folds.push(together),
            false => folds.extend(members.iter().map(|one| fold(plan, &[one], detail).0)),
        }
    }
    folds
}

/// The symbol of a change, its sign, and what is said of it after its address.
pub(super) fn title(change: &Change) -> (&'static str, Sign, String) {
    let (symbol, sign, outcome) = match change.action {
        Action::Create => ("+", Sign::Add, "will be created"),
        Action::Read => ("<=", Sign::Change, "will be read during apply"),
        Action::Update => ("~", Sign::Change, "will be updated in place"),
        Action::Replace if change.create_first => {
            ("+/-", Sign::Remove, "will be replaced, the new one first")
        }
        Action::Replace => ("-/+", Sign::Remove, "will be replaced, the old one first"),
        Action::Delete => ("-", Sign::Remove, "will be deleted"),
        Action::Forget => (".", Sign::Change, "will be forgotten, and left in place"),
        Action::Nothing if change.history.imported.is_some() => ("<-", Sign::Add, "will be imported"),
        Action::Nothing => ("->", Sign::Change, "has a new address"),
    };
    let effect = match change.disruption {
        Disruption::Nothing => String::new(),
        // That a deleted node is gone goes without saying, and a replaced one has a successor.
        Disruption::Node if change.action.deletes() => String::new(),
        other => format!(" ({})", other.effect()),
    };
    (symbol, sign, format!("{outcome}{effect}"))
}

impl Fold<'_> {
    pub fn label(&self) -> String {
        label(&self.members)
    }
}

/// Also gives the number of lines that the members would take one by one.
fn fold<'a>(plan: &Plan, members: &[&Shown<'a>], detail: Detail) -> (Fold<'a>, usize) {
    let names: BTreeSet<_> =
        members.iter().flat_map(|one| one.attributes(detail)).map(|(name, ..)| name).collect();
    let width = key_width(names.into_iter());
    let rows = members
        .iter()
        .flat_map(|one| rows(plan, one, detail, width).into_iter().map(|row| (one.change, row)));
    let columns = grouped(rows.map(|(change, row)| (row.rank.clone(), (change, row))));
    let (mut lines, mut apart) = (Vec::new(), 2 * members.len());
    for column in columns.values() {
        apart += column.iter().map(|(_, row)| row.lines.len()).sum::<usize>();
        let mut folded = Vec::new();
        // Only rows of one shape can be compared line by line.
        let shape = |row: &Row| Vec::from_iter(row.lines.iter().map(|line| (line.sign, line.depth)));
        for (shape, rows) in grouped_in_order(column.iter().map(|(change, row)| (shape(row), (*change, row))))
        {
            for (at, (sign, depth)) in shape.iter().enumerate() {
                // A line that is inside another is for the same instances, unless it says otherwise.
                let all =
                    if at == 0 || (*sign, *depth) == (Sign::Comment, 1) { members.len() } else { rows.len() };
                let versions = Vec::from_iter(rows.iter().map(|(change, row)| (*change, &row.lines[at])));
                folded.extend(variants(&versions).into_iter().map(|(theirs, line)| Line {
                    only_for: (theirs.len() < all).then(|| keys(theirs)),
                    ..line
                }));
            }
        }
        let is_context = column.iter().all(|(_, row)| row.is_context);
        lines.extend(
            Some(folded)
                .filter(|lines| !is_context || lines.iter().all(|line| line.only_for.is_none()))
                .into_iter()
                .flatten(),
        );
    }
    (Fold { members: members.iter().map(|one| one.change).collect(), lines }, apart)
}

fn rows(plan: &Plan, shown: &Shown<'_>, detail: Detail, width: usize) -> Vec<Row> {
    let (change, own) = (shown.change, shown.change.address().to_string());
    let module = &change.address().module;
    let module =
        if module.is_root() || detail == Detail::Full { String::new() } else { format!("{module}.") };
    let remarks = shown.remarks(plan).into_iter().enumerate().map(|(at, texts)| Row {
        rank: (at, String::new()),
        lines: texts.into_iter().map(|text| Line::new(Sign::Comment, 1, text)).collect(),
        is_context: false,
    });
    let mut diff =
        Diff { forced_by: &change.forced_by, own: Some(&own), module: &module, ..Diff::of_values(detail) };
    let attributes = shown.attributes(detail).into_iter().map(|pair @ (name, old, new)| Row {
        rank: (usize::MAX - usize::from(name == "name"), name.to_owned()),
        lines: diff.attribute(pair, width),
        is_context: old == new || change.action == Action::Delete,
    });
    remarks.chain(attributes).filter(|row| !row.lines.is_empty()).collect()
}

/// The fewest lines that stand for all of these, each with its instances.
fn variants<'a>(versions: &[Version<'a, &Line>]) -> Vec<(Vec<&'a Change>, Line)> {
    let mut best = Vec::new();
    let has_old = versions.iter().any(|(_, line)| line.without_old.is_some());
    let ways = [(false, false), (false, true), (true, false), (true, true)];
    for (drops_old, generalises) in ways.into_iter().filter(|(drops_old, _)| has_old || !drops_old) {
        let text =
            |line: &Line| line.without_old.clone().filter(|_| drops_old).unwrap_or_else(|| line.text.clone());
        let mut texts = Vec::from_iter(versions.iter().map(|(change, line)| (*change, text(line))));
        let classes = if generalises { generalise(&mut texts) } else { vec![Vec::new(); texts.len()] };
        let all = versions.iter().zip(texts).zip(classes);
        let alike = grouped_in_order(
            all.map(|((version, (_, text)), class)| ((text, class, version.1.warning), *version)),
        );
        if best.is_empty() || alike.len() < best.len() {
            let line =
                |((general, class, _), members): ((String, Vec<Number>, _), Vec<Version<'a, &Line>>)| {
                    let (changes, first) = (Vec::from_iter(members.iter().map(|one| one.0)), members[0].1);
                    let is_same = members.iter().all(|(_, line)| line.text == first.text);
                    let text =
                        if is_same { first.text.clone() } else { with_numbers(&general, &class, &changes) };
                    (changes, Line { text, ..first.clone() })
                };
            best = alike.into_iter().map(line).collect();
        }
        if best.len() == 1 {
            break;
        }
    }
    best
}

/// Stands for a number in a generalised text.
const NUMBER: char = '\u{fdd0}';

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Number {
    Fixed(String),
    /// The instance's index plus this, with at least so many digits.
    Rising(i128, usize),
}

fn index(change: &Change) -> Option<i128> {
    if let InstanceKey::Index(index) = innermost_key(change) { Some(*index as i128) } else { None }
}

/// Takes each instance's key out of its text, or else the numbers, which it returns.
fn generalise(texts: &mut [Version<'_, String>]) -> Vec<Vec<Number>> {
    let mut numbers = Vec::new();
    for (change, text) in texts.iter_mut() {
        let mut own = Vec::new();
        match innermost_key(change) {
            InstanceKey::Name(name) if !name.is_empty() => *text = without_word(text, name),
            InstanceKey::Index(_) if !text.contains(NUMBER) => (*text, own) = without_numbers(text),
            _ => {}
        }
        numbers.push(own);
    }
    let mut classes = vec![Vec::new(); texts.len()];
    for alike in grouped(texts.iter().enumerate().map(|(at, (_, text))| (text, at))).values() {
        for (place, _) in numbers[alike[0]].iter().enumerate() {
            let width = alike.iter().map(|&at| numbers[at][place].len()).min().unwrap_or(1);
            let fixed = |at: usize| Number::Fixed(numbers[at][place].clone());
            let rising = |at: usize| {
                let digits = &numbers[at][place];
                let own =
                    digits.parse::<i64>().ok().filter(|_| digits.len() == width || !digits.starts_with('0'));
                own.zip(index(texts[at].0))
                    .map_or_else(|| fixed(at), |(own, index)| Number::Rising(i128::from(own) - index, width))
            };
            let rises = BTreeSet::from_iter(alike.iter().map(|&at| rising(at))).len()
                < BTreeSet::from_iter(alike.iter().map(|&at| &numbers[at][place])).len();
            alike.iter().for_each(|&at| classes[at].push(if rises { rising(at) } else { fixed(at) }));
        }
    }
    classes
}

fn without_word(text: &str, word: &str) -> String {
    let is_inner = |c: char| c.is_alphanumeric() || c == '_';
    let (mut result, mut copied) = (String::new(), 0);
    for (at, _) in text.match_indices(word) {
        let end = at + word.len();
        if !text[..at].ends_with(is_inner) && !text[end..].starts_with(is_inner) {
            result.extend([&text[copied..at], "{key}"]);
            copied = end;
        }
    }
    result + &text[copied..]
}

fn without_numbers(text: &str) -> (String, Vec<String>) {
    let (mut template, mut numbers, mut rest) = (String::with_capacity(text.len()), Vec::new(), text);
    while let Some(start) = rest.find(|c: char| c.is_ascii_digit()) {
        let after = rest[start..].trim_start_matches(|c: char| c.is_ascii_digit());
        template.push_str(&rest[..start]);
        template.push(NUMBER);
        numbers.push(rest[start..rest.len() - after.len()].to_owned());
        rest = after;
    }
    (template + rest, numbers)
}

/// A number that rises is shown by its first and its last value, as in `{10..59}`.
fn with_numbers(template: &str, numbers: &[Number], members: &[&Change]) -> String {
    if numbers.is_empty() {
        return template.to_owned();
    }
    let [first, last] =
        [members.first(), members.last()].map(|one| one.and_then(|one| index(one)).unwrap_or_default());
    let numbers = numbers.iter().map(|number| match *number {
        Number::Fixed(ref digits) => digits.clone(),
        Number::Rising(offset, width) => format!("{{{:0width$}..{:0width$}}}", first + offset, last + offset),
    });
    template.split(NUMBER).map(str::to_owned).interleave(numbers).collect()
}
