//! Groups similar changes, so that fifty workers are shown as one diff with ranges such as `{0..49}`.
//!
//! Changes are similar if their diffs differ only in the instance's key, in numbers that rise with its
//! index, and in old values that are discarded.

use std::collections::HashMap;

use itertools::Itertools;

use crate::graph::{InstanceKey, ModulePath};
use crate::lang::printable;
use crate::plan::{Action, Cause, Change, Plan};
use crate::review::grouped;
use crate::review::text::{self, LineKind, PatchLine};

/// Placeholders in a template. No line of a plan holds a control character.
const NUMBER: char = '\u{1}';
const ADDRESS: &str = "\u{2}";
/// Bounds the work for a block whose instances all differ.
const GROUPS_TRIED: usize = 8;
const MAX_RANGES: usize = 6;

pub(super) struct Group<'a> {
    /// The position of the first member.
    pub position: usize,
    pub members: Vec<&'a Change>,
    /// The first member's own lines.
    patch: Vec<PatchLine>,
    /// The lines that all have in common, without their numbers.
    template: String,
    /// Of each line of the template.
    kinds: Vec<LineKind>,
    /// The numbers of the first member, and of the last.
    first: Vec<String>,
    last: Vec<String>,
}

/// An address, split into its innermost key and the text around that.
struct SplitAddress<'a> {
    around: (String, String),
    key: &'a InstanceKey,
}

impl<'a> SplitAddress<'a> {
    fn of(change: &'a Change) -> Self {
        let (address, whole) = (change.address(), change.key.to_string());
        let keyed = address.module.0.iter().rposition(|step| step.key != InstanceKey::None);
        let (start, key) = match keyed.filter(|_| address.key == InstanceKey::None) {
            None => (address.with_key(InstanceKey::None).to_string(), &address.key),
            Some(at) => {
                let step = &address.module.0[at];
                let parent = ModulePath(address.module.0[..at].to_vec());
                (parent.child(&step.name, InstanceKey::None).to_string(), &step.key)
            }
        };
        let end = whole.get(start.len() + key.to_string().len()..).unwrap_or_default().to_owned();
        Self { around: (start, end), key }
    }
}

fn index(change: &Change) -> Option<i128> {
    if let InstanceKey::Index(index) = SplitAddress::of(change).key { Some(*index as i128) } else { None }
}

/// The groups of the changes that a reviewer sees, by address.
pub(super) fn groups(plan: &Plan) -> Vec<Group<'_>> {
    let shown = plan.changes.iter().enumerate().filter(|(_, change)| change.is_shown());
    let mut groups: Vec<Group<'_>> = Vec::new();
    let mut alike: HashMap<_, Vec<usize>> = HashMap::new();
    for (position, change) in shown.sorted_by_key(|(_, change)| &change.key) {
        let (patch, split) = (text::patch(change), SplitAddress::of(change));
        let (kinds, generalised) = generalised(change, split.key, &patch);
        let (template, numbers) = without_numbers(&generalised);
        let candidates = alike.entry((split.around, template.clone())).or_default();
        let mut latest = candidates.iter().copied().rev().take(GROUPS_TRIED);
        if let Some(at) = latest.find(|&at| groups[at].fits(change, &numbers)) {
            groups[at].members.push(change);
            groups[at].last = numbers;
        } else {
            candidates.push(groups.len());
            let (members, first) = (vec![change], numbers.clone());
            groups.push(Group { position, members, patch, template, kinds, first, last: numbers });
        }
    }
    groups
}

/// A change's lines, without its address, its key, and those old values that play no part in it.
fn generalised(change: &Change, key: &InstanceKey, patch: &[PatchLine]) -> (Vec<LineKind>, String) {
    let has_new_value = !matches!(change.action, Action::Delete | Action::Forget | Action::Nothing);
    let kept = patch.iter().filter_map(|line| match &line.kind {
        LineKind::Title | LineKind::Cause | LineKind::Remark => Some((line.kind.clone(), &*line.text)),
        LineKind::Context => None,
        LineKind::BecomesUnknown(without_old) => has_new_value.then_some((LineKind::Other, &**without_old)),
        LineKind::Other => has_new_value.then_some((LineKind::Other, &*line.text)),
    });
    let (kinds, lines): (Vec<_>, Vec<_>) = kept.unzip();
    let text = lines.join("\n").replacen(&printable(&change.key.to_string()), ADDRESS, 1);
    match key {
        InstanceKey::Name(name) if !name.is_empty() => (kinds, without_word(&text, &printable(name))),
        _ => (kinds, text),
    }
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
    let (mut template, mut numbers) = (String::new(), Vec::<String>::new());
    for c in text.chars() {
        match numbers.last_mut().filter(|_| template.ends_with(NUMBER)) {
            _ if !c.is_ascii_digit() => template.push(c),
            Some(number) => number.push(c),
            None => {
                template.push(NUMBER);
                numbers.push(c.into());
            }
        }
    }
    (template, numbers)
}

impl<'a> Group<'a> {
    pub fn example(&self) -> &'a Change {
        self.members[0]
    }

    /// Whether each number is the same in all members, or in all rises with the index.
    fn fits(&self, change: &Change, numbers: &[String]) -> bool {
        let distance = index(change).zip(index(self.example())).map(|(own, first)| own - first);
        let rises = |first: &str, own: &str| {
            distance.is_some()
                && own.parse::<i128>().ok().zip(first.parse::<i128>().ok()).map(|(own, first)| own - first)
                    == distance
        };
        let is_open = self.members.len() == 1;
        self.first.iter().zip(&self.last).zip(numbers).all(|((first, last), own)| match first == own {
            true => first == last,
            false => (is_open || first != last) && rises(first, own),
        })
    }

    pub fn label(&self) -> String {
        label(&self.members)
    }

    pub fn patch(&self) -> String {
        self.lines().iter().join("\n")
    }

    pub fn causes(&self) -> Vec<String> {
        self.lines().into_iter().filter(|line| line.kind == LineKind::Cause).map(|line| line.text).collect()
    }

    /// Whether this is the one cause of every member.
    pub fn has_only(&self, cause: &Cause) -> bool {
        self.members.iter().all(|member| member.causes == std::slice::from_ref(cause))
    }

    /// The lines of the change, with a range such as `{0..49}` where the members differ.
    fn lines(&self) -> Vec<PatchLine> {
        if self.members.len() == 1 {
            return self.patch.clone();
        }
        let numbers = self.first.iter().zip(&self.last).map(|(first, last)| match first == last {
            true => first.clone(),
            false => format!("{{{first}..{last}}}"),
        });
        let text: String = self.template.split(NUMBER).map(str::to_owned).interleave(numbers).collect();
        let text = text.replacen(ADDRESS, &printable(&self.label()), 1);
        let lines = self.kinds.iter().zip(text.lines());
        lines.map(|(kind, text)| PatchLine { kind: kind.clone(), text: text.to_owned() }).collect()
    }
}

/// One name for each block among `changes`, which are in the order of their addresses.
pub(super) fn labels<'a>(changes: impl IntoIterator<Item = &'a Change>) -> Vec<(String, usize)> {
    let blocks = grouped(changes.into_iter().map(|change| (SplitAddress::of(change).around, change)));
    blocks.values().map(|members| (label(members), members.len())).collect()
}

/// As in `openstack_server.worker[0..49, 52]`.
fn label(members: &[&Change]) -> String {
    let [first, _, ..] = members else { return members.iter().map(|only| only.key.to_string()).collect() };
    let mut runs: Vec<(&InstanceKey, &InstanceKey)> = Vec::new();
    for key in members.iter().map(|member| SplitAddress::of(member).key) {
        match (runs.last_mut(), key) {
            (Some(run), InstanceKey::Index(index @ 1..)) if *run.1 == InstanceKey::Index(index - 1) => {
                run.1 = key
            }
            _ => runs.push((key, key)),
        }
    }
    let bare = |key: &InstanceKey| key.to_string().trim_start_matches('[').trim_end_matches(']').to_owned();
    let mut ranges: Vec<_> = (runs.iter().take(MAX_RANGES))
        .map(|(from, to)| if from == to { bare(from) } else { format!("{}..{}", bare(from), bare(to)) })
        .collect();
    ranges.extend((runs.len() > MAX_RANGES).then(|| format!("… {} in all", members.len())));
    let (start, end) = SplitAddress::of(first).around;
    format!("{start}[{}]{end}", ranges.join(", "))
}
