//! Changes that differ only in their instance's key, and in what they discard, are shown once.

use std::collections::{BTreeMap, HashMap};

use crate::graph::{InstanceKey, ModulePath};
use crate::lang::printable;
use crate::plan::{Action, Change, Plan};

/// Stand for a number and for the address. No line of a plan holds a control character.
const NUMBER: char = '\u{1}';
const ADDRESS: &str = "\u{2}";
const UNKNOWN: &str = "(known after apply)";
/// Bounds the work for a block whose instances all differ.
const GROUPS_TRIED: usize = 8;
const MOST_RANGES: usize = 6;

pub(super) struct Group<'a> {
    /// The position of the first member.
    pub position: usize,
    pub members: Vec<&'a Change>,
    /// The first member's own lines.
    patch: Vec<String>,
    /// The lines that all have in common, without their numbers.
    skeleton: String,
    /// The numbers of the first member, and of the last.
    first: Vec<String>,
    last: Vec<String>,
}

/// An address, cut at its innermost key.
struct Cut<'a> {
    around: (String, String),
    key: &'a InstanceKey,
}

impl<'a> Cut<'a> {
    fn of(change: &'a Change) -> Self {
        let (address, whole) = (change.address(), change.key.to_string());
        let keyed = address.module.0.iter().rposition(|step| step.key != InstanceKey::None);
        let (start, key) = match keyed.filter(|_| address.key == InstanceKey::None) {
            None => (address.with_key(InstanceKey::None).to_string(), &address.key),
            Some(at) => {
                let step = &address.module.0[at];
                (
                    ModulePath(address.module.0[..at].to_vec())
                        .child(&step.name, InstanceKey::None)
                        .to_string(),
                    &step.key,
                )
            }
        };
        let end = whole.get(start.len() + key.to_string().len()..).unwrap_or_default().to_owned();
        Self { around: (start, end), key }
    }
}

fn index(change: &Change) -> Option<i128> {
    if let InstanceKey::Index(index) = Cut::of(change).key { Some(*index as i128) } else { None }
}

/// The changes that a reviewer sees, by address.
pub(super) fn groups(plan: &Plan) -> Vec<Group<'_>> {
    let mut shown: Vec<_> = plan.changes.iter().enumerate().filter(|(_, change)| change.is_shown()).collect();
    shown.sort_by_key(|(_, change)| &change.key);
    let mut groups: Vec<Group<'_>> = Vec::new();
    let mut alike: HashMap<_, Vec<usize>> = HashMap::new();
    for (position, change) in shown {
        let (patch, cut) = (change.as_patch(), Cut::of(change));
        let (skeleton, numbers) = without_numbers(&general(change, cut.key, &patch));
        let candidates = alike.entry((cut.around, skeleton.clone())).or_default();
        match candidates
            .iter()
            .copied()
            .rev()
            .take(GROUPS_TRIED)
            .find(|&at| groups[at].fits(change, &numbers))
        {
            Some(at) => {
                groups[at].members.push(change);
                groups[at].last = numbers;
            }
            None => {
                candidates.push(groups.len());
                groups.push(Group {
                    position,
                    members: vec![change],
                    patch,
                    skeleton,
                    first: numbers.clone(),
                    last: numbers,
                });
            }
        }
    }
    groups
}

/// A change's lines, without its address, its key, and those old values that play no part in it.
fn general(change: &Change, key: &InstanceKey, patch: &[String]) -> String {
    let goes = matches!(change.action, Action::Delete | Action::Forget | Action::Nothing);
    let is_kept = |line: &&String| match goes {
        true => line.starts_with("@@") || (line.starts_with("# ") && !line.starts_with("#  ")),
        false => !line.starts_with("  id ") && !line.starts_with("  name "),
    };
    let without_old = |line: &String| {
        let (label, values) = line.split_once(" = ").filter(|_| line.starts_with('!'))?;
        let (_, new) =
            values.rsplit_once(" -> ").filter(|(_, new)| new.contains(UNKNOWN) && !new.contains('"'))?;
        Some(format!("{label} = … -> {new}"))
    };
    let lines: Vec<_> =
        patch.iter().filter(is_kept).map(|line| without_old(line).unwrap_or_else(|| line.clone())).collect();
    let text = lines.join("\n").replacen(&printable(&change.key.to_string()), ADDRESS, 1);
    match key {
        InstanceKey::Name(name) if !name.is_empty() => without_word(&text, &printable(name)),
        _ => text,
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
    let (mut skeleton, mut numbers) = (String::new(), Vec::<String>::new());
    for c in text.chars() {
        match numbers.last_mut().filter(|_| skeleton.ends_with(NUMBER)) {
            _ if !c.is_ascii_digit() => skeleton.push(c),
            Some(number) => number.push(c),
            None => {
                skeleton.push(NUMBER);
                numbers.push(c.into());
            }
        }
    }
    (skeleton, numbers)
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

    /// The lines of the change, with a range such as `{0..49}` where the members differ.
    pub fn lines(&self) -> Vec<String> {
        if self.members.len() == 1 {
            return self.patch.clone();
        }
        let mut numbers = self.first.iter().zip(&self.last).map(|(first, last)| match first == last {
            true => first.clone(),
            false => format!("{{{first}..{last}}}"),
        });
        let text: String = self
            .skeleton
            .split(NUMBER)
            .map(|part| part.to_owned() + &numbers.next().unwrap_or_default())
            .collect();
        text.replacen(ADDRESS, &printable(&self.label()), 1).lines().map(str::to_owned).collect()
    }
}

/// One name for each block among `changes`, which are in the order of their addresses.
pub(super) fn labels<'a>(changes: impl IntoIterator<Item = &'a Change>) -> Vec<(String, usize)> {
    let mut blocks: BTreeMap<_, Vec<_>> = BTreeMap::new();
    changes.into_iter().for_each(|change| blocks.entry(Cut::of(change).around).or_default().push(change));
    blocks.values().map(|members| (label(members), members.len())).collect()
}

/// As in `openstack_server.worker[0..49, 52]`.
fn label(members: &[&Change]) -> String {
    let [first, _, ..] = members else { return members.iter().map(|only| only.key.to_string()).collect() };
    let mut runs: Vec<(&InstanceKey, &InstanceKey)> = Vec::new();
    for key in members.iter().map(|member| Cut::of(member).key) {
        match (runs.last_mut(), key) {
            (Some(run), InstanceKey::Index(index @ 1..)) if *run.1 == InstanceKey::Index(index - 1) => {
                run.1 = key
            }
            _ => runs.push((key, key)),
        }
    }
    let bare = |key: &InstanceKey| key.to_string().trim_start_matches('[').trim_end_matches(']').to_owned();
    let mut ranges: Vec<_> = (runs.iter().take(MOST_RANGES))
        .map(|(from, to)| if from == to { bare(from) } else { format!("{}..{}", bare(from), bare(to)) })
        .collect();
    ranges.extend((runs.len() > MOST_RANGES).then(|| format!("… {} in all", members.len())));
    let (start, end) = Cut::of(first).around;
    format!("{start}[{}]{end}", ranges.join(", "))
}
