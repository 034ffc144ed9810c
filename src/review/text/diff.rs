//! Writes the difference between two values as lines on a [`Page`].

use std::collections::BTreeSet;

use console::measure_text_width;
use itertools::Itertools;
use similar::{Algorithm, ChangeTag, TextDiff};

use super::page::{Page, Sign};
use crate::lang::{Data, Path, PathStep, Value, quote};

/// A collection that is no longer than this goes on one line.
const INLINE_WIDTH: usize = 72;
const CONTEXT_LINES: usize = 2;
const FORCES: &str = "  # forces replacement";

pub(super) struct Diff<'a> {
    pub page: &'a mut Page,
    pub forced_by: &'a [Path],
    /// The address whose own results need not be named.
    pub own: Option<&'a str>,
}

/// A name, with its old and its new value.
pub type Pair<'v> = (&'v str, Option<&'v Value>, Option<&'v Value>);

impl<'a> Diff<'a> {
    /// For values that are not the attributes of a resource.
    pub fn of_values(page: &'a mut Page) -> Self {
        Self { page, forced_by: &[], own: None }
    }

    /// A resource's attributes: those that change, and its name and id to identify it.
    pub fn object(&mut self, before: Option<&Value>, after: Option<&Value>) {
        let (before, after) = match (before, after) {
            (Some(before), Some(after)) => {
                (Some(as_secret_as(before, after)), Some(as_secret_as(after, before)))
            }
            _ => (before.cloned(), after.cloned()),
        };
        let stated = |value: &&Value| !is_blank(value);
        let mut pairs: Vec<Pair<'_>> = pairs(before.as_ref(), after.as_ref());
        pairs.retain(|(_, old, new)| old.filter(stated).or(new.filter(stated)).is_some());
        pairs.sort_by_key(|(name, ..)| *name != "name");
        let forced = |name: &str| self.forced_by.contains(&Path::from(name));
        let results = pairs
            .extract_if(.., |(name, _, new)| new.is_some_and(|new| self.is_own_result(new)) && !forced(name));
        let results: Vec<_> = results.map(|(name, ..)| name).collect();
        let is_context = |name: &str| name == "name" || name == "id";
        let unchanged = pairs.extract_if(.., |(name, old, new)| old == new && !is_context(name)).count();
        self.entries(1, &pairs, &Path::default(), true);
        if !results.is_empty() {
            self.page.comment(1, &format!("known after apply: {}", results.join(", ")));
        }
        self.folded(1, unchanged, "attribute");
    }

    /// Pairs that all count as changed.
    pub fn changes<'v>(&mut self, pairs: impl Iterator<Item = Pair<'v>>) {
        self.entries(0, &pairs.collect::<Vec<_>>(), &Path::default(), false);
    }

    pub fn listing<'v>(&mut self, depth: usize, values: impl IntoIterator<Item = (&'v str, &'v Value)>) {
        let values: Vec<_> = values.into_iter().collect();
        let width = key_width(values.iter().map(|(name, _)| *name));
        values.iter().for_each(|(name, value)| self.whole(Sign::Bare, depth, &label(name, width), value, ""));
    }

    fn is_own_result(&self, value: &Value) -> bool {
        let rest = value.as_symbol().zip(self.own).and_then(|(symbol, own)| symbol.strip_prefix(own));
        rest.is_some_and(|rest| rest.starts_with('.'))
    }

    fn folded(&mut self, depth: usize, count: usize, noun: &str) {
        if count > 0 {
            self.page
                .comment(depth, &format!("{count} unchanged {noun}{}", if count == 1 { "" } else { "s" }));
        }
    }

    fn entries(&mut self, depth: usize, pairs: &[Pair<'_>], path: &Path, equal_is_context: bool) {
        let width = key_width(pairs.iter().map(|(name, ..)| *name));
        for &(name, old, new) in pairs {
            match new {
                Some(new) if equal_is_context && old == Some(new) => self.page.context(|page| {
                    Diff { own: self.own, ..Diff::of_values(page) }.whole(
                        Sign::Same,
                        depth,
                        &label(name, width),
                        new,
                        "",
                    )
                }),
                _ => self.pair(depth, &label(name, width), old, new, &path.key(name)),
            }
        }
    }

    fn pair(&mut self, depth: usize, label: &str, old: Option<&Value>, new: Option<&Value>, path: &Path) {
        let warning = |forces: bool| if forces { FORCES } else { "" };
        let here = warning(self.forced_by.contains(path));
        let within = warning(self.forced_by.iter().any(|forced| forced.0.starts_with(&path.0)));
        match (old, new) {
            (Some(old), Some(new)) if !old.is_null() && !new.is_null() => {
                if old.marks.sensitive
                    || new.marks.sensitive
                    || !(self.collections(depth, label, old, new, path, here)
                        || self.texts(depth, label, old, new, within))
                {
                    self.arrow(depth, label, old, new, path, within);
                }
            }
            (Some(old), new) if !old.is_null() || new.is_none() => {
                self.whole(Sign::Remove, depth, label, old, within)
            }
            (_, new) => self.whole(Sign::Add, depth, label, new.unwrap_or(Value::NULL), within),
        }
    }

    /// One line with an old and a new value.
    fn arrow(&mut self, depth: usize, label: &str, old: &Value, new: &Value, path: &Path, warning: &str) {
        let is_secret = old.marks.sensitive || new.marks.sensitive;
        let is_unknown = if is_secret { new.is_unknown() } else { !new.is_wholly_known() };
        let old = match self.inline(old) {
            _ if is_secret => "(sensitive)".to_owned(),
            text if is_long(old, &text) && new.is_unknown() => "…".to_owned(),
            text => text,
        };
        let new = if is_secret && !is_unknown { "(sensitive)".to_owned() } else { self.inline(new) };
        // A quoted string or key in the new value may set this instance apart from its siblings.
        if is_unknown && !new.contains('"') && matches!(path.0.last(), Some(PathStep::Key(_))) {
            self.page.becomes_unknown(depth, label, &old, &new, warning);
        } else {
            self.page.line(Sign::Change, depth, &format!("{label}{old} -> {new}"), warning);
        }
    }

    /// Returns false unless both are collections of one kind.
    fn collections(
        &mut self,
        depth: usize,
        label: &str,
        old: &Value,
        new: &Value,
        path: &Path,
        warning: &str,
    ) -> bool {
        match (&old.data, &new.data) {
            (Data::Mapping(_), Data::Mapping(_)) => {
                self.page.line(Sign::Change, depth, &format!("{label}{{"), warning);
                let mut pairs = pairs(Some(old), Some(new));
                pairs.retain(|(_, old, new)| !(old.is_some_and(Value::is_null) && old == new));
                let unchanged = pairs.extract_if(.., |(_, old, new)| old == new).count();
                self.entries(depth + 1, &pairs, path, false);
                self.folded(depth + 1, unchanged, "attribute");
                self.page.line(Sign::Same, depth, "}", "");
            }
            (Data::Sequence(before), Data::Sequence(after)) => {
                self.page.line(Sign::Change, depth, &format!("{label}["), warning);
                let by_position = !new.is_set()
                    && (old.holds_sensitive()
                        || new.holds_sensitive()
                        || new.children().any(|item| item.as_entries().is_some()));
                let unchanged = match by_position {
                    true => self.positions(depth + 1, before.items(), after.items(), path),
                    false => self.members(depth + 1, before.items(), after.items()),
                };
                self.folded(depth + 1, unchanged, "element");
                self.page.line(Sign::Same, depth, "]", "");
            }
            _ => return false,
        }
        true
    }

    /// Returns the number of elements that are the same.
    fn positions(&mut self, depth: usize, old: &[Value], new: &[Value], path: &Path) -> usize {
        let length = old.len().max(new.len());
        let changed: Vec<_> = (0..length).filter(|&index| old.get(index) != new.get(index)).collect();
        for &index in &changed {
            self.pair(depth, &format!("[{index}] "), old.get(index), new.get(index), &path.index(index));
        }
        length - changed.len()
    }

    /// Returns the number of elements that are the same.
    fn members(&mut self, depth: usize, old: &[Value], new: &[Value]) -> usize {
        let texts = |items: &[Value]| {
            items.iter().map(|item| (item.is_wholly_known(), item.to_json_text())).collect::<Vec<_>>()
        };
        let mut unchanged = 0;
        for operation in similar::capture_diff_slices(Algorithm::Myers, &texts(old), &texts(new)) {
            let (tag, removed, added) = operation.as_tag_tuple();
            if tag == similar::DiffTag::Equal {
                unchanged += removed.len();
                continue;
            }
            old[removed].iter().for_each(|item| self.whole(Sign::Remove, depth, "", item, ""));
            new[added].iter().for_each(|item| self.whole(Sign::Add, depth, "", item, ""));
        }
        unchanged
    }

    /// Returns false unless both are strings, and one has several lines.
    fn texts(&mut self, depth: usize, label: &str, old: &Value, new: &Value, warning: &str) -> bool {
        let Some((before, after)) =
            old.as_str().zip(new.as_str()).filter(|_| is_multiline(old) || is_multiline(new))
        else {
            return false;
        };
        self.page.line(Sign::Change, depth, &format!("{label}<<-EOT"), warning);
        let diff = TextDiff::from_lines(before, after);
        let mut shown_to = 0;
        for group in diff.grouped_ops(CONTEXT_LINES) {
            let skipped = group.first().map_or(0, |first| first.old_range().start - shown_to);
            self.folded(depth + 1, skipped, "line");
            for change in group.iter().flat_map(|operation| diff.iter_changes(operation)) {
                let sign = match change.tag() {
                    ChangeTag::Delete => Sign::Remove,
                    ChangeTag::Insert => Sign::Add,
                    ChangeTag::Equal => Sign::Same,
                };
                let unended = change.missing_newline() && before.ends_with('\n') != after.ends_with('\n');
                let line = change.value().strip_suffix('\n').unwrap_or(change.value());
                self.page.line(sign, depth + 1, line, if unended { "  # no line end" } else { "" });
            }
            shown_to = group.last().map_or(shown_to, |last| last.old_range().end);
        }
        self.folded(depth + 1, before.lines().count().saturating_sub(shown_to), "line");
        self.page.line(Sign::Same, depth, "EOT", "");
        true
    }

    /// A value that is added, removed or kept as a whole.
    pub fn whole(&mut self, sign: Sign, depth: usize, label: &str, value: &Value, warning: &str) {
        let inline = self.inline(value);
        if value.marks.sensitive || !is_long(value, &inline) {
            return self.page.line(sign, depth, &format!("{label}{inline}"), warning);
        }
        let (open, close) = match &value.data {
            Data::Mapping(_) => ("{", "}"),
            Data::Sequence(_) => ("[", "]"),
            _ => ("<<-EOT", "EOT"),
        };
        self.page.line(sign, depth, &format!("{label}{open}"), warning);
        let entries: Vec<_> = self.stated_entries(value).collect();
        let width = key_width(entries.iter().map(|(name, _)| *name));
        for (name, entry) in entries {
            self.whole(sign, depth + 1, &self::label(name, width), entry, "");
        }
        for item in value.as_items().unwrap_or_default() {
            self.whole(sign, depth + 1, "", item, "");
        }
        for line in value.as_str().unwrap_or_default().split_terminator('\n') {
            self.page.line(sign, depth + 1, line, "");
        }
        self.page.line(sign.quiet(), depth, close, "");
    }

    /// Inside a resource, a null attribute is one that is not set.
    fn stated_entries<'v>(&self, value: &'v Value) -> impl Iterator<Item = (&'v str, &'v Value)> + use<'v> {
        let in_resource = self.own.is_some();
        let stated = value.entries().iter().filter(move |(_, entry)| !(in_resource && entry.is_null()));
        stated.map(|(name, entry)| (&**name, entry))
    }

    pub fn inline(&self, value: &Value) -> String {
        match &value.data {
            Data::Unknown(_) => match value.as_symbol().filter(|_| !self.is_own_result(value)) {
                Some(symbol) => format!("{symbol} (known after apply)"),
                None => "(known after apply)".to_owned(),
            },
            _ if value.marks.sensitive => "(sensitive)".to_owned(),
            Data::String(text) => quote(text),
            Data::Sequence(_) => {
                format!("[{}]", value.children().map(|item| self.inline(item)).join(", "))
            }
            Data::Mapping(_) => {
                let entry = |(name, entry)| label(name, 0) + &self.inline(entry);
                let entries = self.stated_entries(value).map(entry).join(", ");
                if entries.is_empty() { "{}".to_owned() } else { format!("{{ {entries} }}") }
            }
            _ => value.to_json_text(),
        }
    }
}

/// What is secret on one side of a change is not shown on the other.
fn as_secret_as(value: &Value, other: &Value) -> Value {
    value.clone().with_sensitive_paths(&other.sensitive_paths())
}

fn pairs<'v>(old: Option<&'v Value>, new: Option<&'v Value>) -> Vec<Pair<'v>> {
    let entries = [old, new].into_iter().flatten().flat_map(|value| value.entries());
    let names: BTreeSet<&str> = entries.map(|(name, _)| &**name).collect();
    let pair = |name| (name, old.and_then(|old| old.get(name)), new.and_then(|new| new.get(name)));
    names.into_iter().map(pair).collect()
}

fn is_blank(value: &Value) -> bool {
    value.is_null() || value.as_str() == Some("") || (value.depth() > 0 && value.children().next().is_none())
}

fn is_multiline(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.trim_end_matches('\n').contains('\n'))
}

fn is_long(value: &Value, inline: &str) -> bool {
    is_multiline(value) || (value.depth() > 0 && inline.len() > INLINE_WIDTH)
}

fn key(name: &str) -> String {
    let bare = name.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
    if bare { name.to_owned() } else { quote(name) }
}

fn key_width<'n>(names: impl Iterator<Item = &'n str>) -> usize {
    names.map(|name| measure_text_width(&key(name))).max().unwrap_or(0)
}

fn label(name: &str, width: usize) -> String {
    let key = key(name);
    format!("{key}{} = ", " ".repeat(width.saturating_sub(measure_text_width(&key))))
}
