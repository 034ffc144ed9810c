//! One sentence for each edit that a plan carries out. What only follows from another change gets none.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use itertools::Itertools;

use super::{Headline, Story, place};
use crate::graph::Mode;
use crate::lang::{Value, abridged};
use crate::plan::{Action, Reason, Source};
use crate::providers::{Attribute, Component, Meaning, ReadJson, Shape};
use crate::review::diff::{Pair, pairs};
use crate::review::exposure::describe_rule;
use crate::review::labels::labels;
use crate::review::sentence::{Sentence, counted, listed, name, plural};
use crate::review::shown::Shown;
use crate::review::{grouped, grouped_in_order};

const MAX_HEADLINES: usize = 10;
const MAX_NAMED: usize = 3;
const MAX_KINDS: usize = 4;
const LONGEST_VALUE: usize = 48;

/// Changes with the same topic share a sentence.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Topic {
    verb: &'static str,
    /// Objects that come or go are told together, whatever their types.
    kind: Option<&'static str>,
    /// The type's own sentence.
    told: Option<&'static str>,
    source: Source,
    /// It completes "because".
    cause: String,
}

type Entry<'a> = (&'a Shown<'a>, Option<&'static Attribute>);

fn verb(one: &Shown<'_>) -> &'static str {
    match one.change.action {
        _ if one.change.rotates() => "rotate keys of",
        Action::Nothing if one.change.history.imported.is_some() => "import",
        Action::Nothing => "move",
        action => action.name(),
    }
}

/// Those of a version, up to any suffix.
fn numbers(version: &Value) -> Vec<u64> {
    let release = version.as_str().and_then(|text| text.trim_start_matches('v').split(['-', '+']).next());
    let parts = release.into_iter().flat_map(|text| text.split('.'));
    parts.map(|part| part.parse().unwrap_or(u64::MAX)).collect()
}

fn topic(one: &Shown<'_>, Reason { attribute, source }: &Reason) -> Topic {
    let change = one.change;
    let created = change.schema.wording.created.filter(|_| change.action == Action::Create);
    let is_edit = matches!(change.action, Action::Update | Action::Replace);
    let cause = match attribute {
        Some(_) if *source == Source::Outside => "it was changed outside kplan".to_owned(),
        None if is_edit || *source == Source::Outside => change.causes.iter().join(", and "),
        _ => String::new(),
    };
    Topic {
        verb: if change.repairs && attribute.is_none() { "repair" } else { verb(one) },
        kind: (is_edit || created.is_some()).then_some(change.schema.name),
        told: created.or(attribute.and_then(|attribute| attribute.told)),
        source: source.clone(),
        cause,
    }
}

impl<'a> Story<'a> {
    pub(super) fn headlines(&self) -> Vec<Headline> {
        let plan = self.plan;
        let managed =
            Vec::from_iter(self.shown.iter().filter(|one| one.change.address().mode == Mode::Managed));
        let plain = |text: String| Headline { text: Sentence(text), source: None };
        if plan.destroy && !managed.is_empty() {
            return vec![plain(format!("destroy {}", self.objects(&managed, MAX_KINDS)))];
        }
        let (mut topics, mut followers, mut weights) = (Vec::new(), Vec::new(), Vec::new());
        for &one in &managed {
            let is_own = |reason: &&Reason| match reason.source {
                Source::Follows(at, _) => {
                    self.by_position.get(&at).is_none_or(|it| it.change.action == Action::Read)
                }
                _ => true,
            };
            let before = topics.len();
            topics.extend(
                one.reasons.iter().filter(is_own).map(|reason| (topic(one, reason), (one, reason.attribute))),
            );
            if topics.len() == before && !self.rolling.contains(&one.position) {
                followers.push(one);
            }
            let (root, reason) = self.root(one);
            weights.push((topic(root, reason), ()));
        }
        let (mut topics, weights) = (grouped_in_order(topics), grouped(weights));
        topics.sort_by_cached_key(|(topic, _)| {
            let names_plan = topic.told.is_some() && topic.verb == "create";
            (!names_plan, Reverse(weights.get(topic).map_or(0, Vec::len)))
        });
        let more = topics.split_off(topics.len().min(MAX_HEADLINES));
        let mut headlines = Vec::from_iter(topics.iter().map(|(topic, entries)| Headline {
            text: Sentence(self.sentence(topic, entries)),
            source: place(&topic.source),
        }));
        let rest =
            more.iter().flat_map(|(_, entries)| entries).map(|(one, _)| *one).unique_by(|one| one.position);
        headlines.extend(self.tally(rest).map(plain));
        headlines.extend(self.tally(followers).map(|text| plain(format!("{text}, in consequence"))));
        if headlines.is_empty() && plan.has_changes() {
            headlines.push(plain("only outputs change".into()));
        }
        headlines
    }

    /// As in "update 2 charts; replace 1 server".
    fn tally(&self, changes: impl IntoIterator<Item = &'a Shown<'a>>) -> Option<String> {
        let verbs = grouped(changes.into_iter().map(|one| (verb(one), one)));
        let parts = verbs.iter().map(|(verb, all)| format!("{verb} {}", self.objects(all, usize::MAX)));
        Some(parts.collect_vec().join("; ")).filter(|text| !text.is_empty())
    }

    fn sentence(&self, Topic { verb, told, cause, .. }: &Topic, entries: &[Entry<'a>]) -> String {
        let changes = Vec::from_iter(entries.iter().map(|(one, _)| *one).unique_by(|one| one.position));
        let subject = self.objects(&changes, if *verb == "create" { MAX_KINDS } else { usize::MAX });
        let filled = told
            .and_then(|told| entries.iter().map(|entry| self.filled(told, entry)).all_equal_value().ok()?);
        let mut text = filled.map_or_else(
            || format!("{verb} {subject}{}", self.differences(entries)),
            |text| text.replacen("{subject}", &subject, 1),
        );
        if let Some(phases) =
            changes.iter().map(|one| one.change.phases.len()).max().filter(|&phases| phases > 0)
        {
            text += &format!(", in {}", counted(phases, "phase"));
        }
        match cause.is_empty() {
            true => text,
            false => format!("{text}, because {}", crate::lang::printable(cause)),
        }
    }

    /// The type's sentence, but for its subject. `None` if it needs a value that cannot be shown.
    fn filled(&self, told: &str, (one, attribute): &Entry<'_>) -> Option<String> {
        let [before, after] = [&one.before, &one.after].map(|side| side.as_ref().unwrap_or(Value::NULL));
        let own = attribute.map_or("", |attribute| attribute.name);
        let (start, rest) = told.split_once('{').unwrap_or((told, ""));
        rest.split('{').filter(|part| !part.is_empty()).try_fold(start.to_owned(), |text, part| {
            let (hole, words) = part.split_once('}')?;
            let value = match hole {
                "subject" => "{subject}".to_owned(),
                "upgrade" if numbers(after.field(own)) < numbers(before.field(own)) => "downgrade".to_owned(),
                "upgrade" => "upgrade".to_owned(),
                "old" => self.spelt(before.field(own), after.field(own))?,
                "new" => self.spelt(after.field(own), before.field(own))?,
                other => self.spelt(after.field(other), Value::NULL)?,
            };
            Some(text + &value + words)
        })
    }

    /// A short value, and an id by the name of what was looked up. It is told apart from `other`.
    fn spelt(&self, value: &Value, other: &Value) -> Option<String> {
        let is_scalar =
            value.depth() == 0 && !value.is_null() && !value.is_unknown() && !value.marks.sensitive;
        let text = value.as_str().map_or_else(|| value.to_json_text(), str::to_owned);
        if !is_scalar || text.contains('\n') {
            return None;
        }
        let text = match [value, other].map(|one| self.looked_up(one.as_str()?)) {
            [Some(own), Some(theirs)] if own == theirs => {
                format!("{own} ({})", &text[..text.floor_char_boundary(8)])
            }
            [Some(own), _] => own.to_owned(),
            _ if text.is_empty() => "\"\"".to_owned(),
            _ => text,
        };
        (text.chars().count() <= LONGEST_VALUE).then(|| name(&text))
    }

    fn looked_up(&self, id: &str) -> Option<&'a str> {
        let pins = self.plan.pins.values().chain(self.plan.baseline.pins.values());
        pins.filter(|pin| pin.answer.id() == id)
            .find_map(|pin| pin.answer.text("name").or(pin.query.text("name")))
    }

    /// As in "the server web", "3 servers", or "2 nodes and 2 servers". `most` limits the types.
    fn objects(&self, changes: &[&Shown<'_>], most: usize) -> String {
        let rank = |one: &Shown<'_>| {
            let order = [
                Component::Cluster,
                Component::Node,
                Component::Server,
                Component::Volume,
                Component::LoadBalancer,
            ];
            order
                .iter()
                .position(|component| one.change.schema.component == Some(*component))
                .unwrap_or(order.len())
        };
        let mut kinds =
            Vec::from_iter(grouped(changes.iter().map(|one| (one.change.schema.name, *one))).into_values());
        kinds.sort_by_key(|all| (rank(all[0]), Reverse(all.len())));
        let more: usize = kinds.iter().skip(most).map(Vec::len).sum();
        let kind = |all: &Vec<&Shown<'_>>| {
            let (noun, blocks) = (all[0].change.schema.noun(), labels(all.iter().map(|one| one.change)));
            let is_pool =
                all.iter().any(|one| self.rolling.contains(&one.position) || one.change.schema.is_node());
            let names = Vec::from_iter(all.iter().filter_map(|one| one.name()).unique().map(name));
            match &all[..] {
                [only] if kinds.len() <= MAX_NAMED => {
                    let rule = only
                        .after
                        .as_ref()
                        .or(only.before.as_ref())
                        .filter(|_| only.change.schema.component == Some(Component::FirewallRule));
                    let rule = rule.and_then(|rule| describe_rule(only.change.schema.view(rule)));
                    let what = rule.map(|rule| format!(" ({})", name(&rule))).unwrap_or_default();
                    format!("the {noun} {}{what}", name(only.name().unwrap_or(&blocks[0])))
                }
                _ if kinds.len() == 1 && all.len() <= MAX_NAMED && !is_pool && names.len() == all.len() => {
                    format!("the {} {}", plural(&noun), listed(&names))
                }
                _ if kinds.len() == 1 && blocks.len() <= MAX_NAMED && !is_pool => {
                    format!(
                        "{} ({})",
                        counted(all.len(), &noun),
                        blocks.iter().map(|one| name(one)).join(", ")
                    )
                }
                _ => counted(all.len(), &noun),
            }
        };
        let mut parts = Vec::from_iter(kinds.iter().take(most).map(kind));
        parts.extend((more > 0).then(|| counted(more, "other object")));
        listed(&parts)
    }

    /// As in ": `size` 10 → 20". Where instances differ in that, it only names the attribute.
    fn differences(&self, entries: &[Entry<'_>]) -> String {
        let attributes = grouped_in_order(
            entries.iter().filter_map(|&(one, attribute)| Some((attribute?.name, (one, attribute?)))),
        );
        let mut parts = Vec::new();
        for (own, changes) in attributes {
            let told =
                changes.iter().map(|(one, attribute)| self.of_attribute(one, attribute)).all_equal_value();
            parts.extend(
                told.ok()
                    .filter(|told| !told.is_empty())
                    .unwrap_or_else(|| vec![format!("{} changes", name(own))]),
            );
        }
        if parts.is_empty() { String::new() } else { format!(": {}", abridged(parts, MAX_NAMED).join("; ")) }
    }

    fn of_attribute(&self, one: &Shown<'_>, attribute: &Attribute) -> Vec<String> {
        let [old, new] = [&one.before, &one.after].map(|side| side.as_ref().unwrap_or(Value::NULL));
        if attribute.meaning == Some(Meaning::Rules) && matches!(attribute.shape, Shape::Block(..)) {
            let rules = |value: &Option<Value>| -> Option<BTreeSet<_>> {
                let view = one
                    .change
                    .schema
                    .view(value.as_ref().filter(|value| !value.field(attribute.name).holds_sensitive())?);
                view.blocks(Meaning::Rules).into_iter().map(describe_rule).collect()
            };
            let Some((old, new)) = rules(&one.change.before).zip(rules(&one.change.after)) else {
                return Vec::new();
            };
            let opened = new.difference(&old).map(|rule| format!("opens {}", name(rule)));
            return opened.chain(old.difference(&new).map(|rule| format!("closes {}", name(rule)))).collect();
        }
        self.of_value(attribute.name, old.field(attribute.name), new.field(attribute.name))
    }

    fn of_value(&self, path: &str, old: &Value, new: &Value) -> Vec<String> {
        let own = name(path);
        let text = match (self.spelt(old, new), self.spelt(new, old)) {
            _ if old == new => return Vec::new(),
            _ if old.marks.sensitive || new.marks.sensitive || new.is_unknown() => format!("{own} changes"),
            (Some(old), Some(new)) => format!("{own} {old} → {new}"),
            (None, Some(new)) if old.is_null() => format!("{own} becomes {new}"),
            _ if old.as_entries().or(new.as_entries()).is_some() => {
                let entries = pairs(Some(old), Some(new)).into_iter();
                let inner = |(key, ..): Pair<'_>| {
                    self.of_value(&format!("{path}.{key}"), old.field(key), new.field(key))
                };
                return entries.flat_map(inner).collect();
            }
            _ if new.is_null() => format!("{own} is unset"),
            _ if new.as_items().is_some() => return self.of_list(path, old, new),
            _ => format!("{own} changes"),
        };
        vec![text]
    }

    fn of_list(&self, path: &str, old: &Value, new: &Value) -> Vec<String> {
        let only_in = |one: &Value, other: &Value| -> Option<Vec<_>> {
            one.children()
                .filter(|item| !other.children().contains(item))
                .map(|item| self.spelt(item, Value::NULL))
                .collect()
        };
        let lengths = [old, new].map(|list| list.children().count());
        match only_in(new, old).zip(only_in(old, new)) {
            Some((gained, lost)) => {
                let sides =
                    [("gains", gained), ("loses", lost)].into_iter().filter(|(_, items)| !items.is_empty());
                sides
                    .map(|(verb, items)| {
                        format!("{} {verb} {}", name(path), abridged(items, MAX_NAMED).join(", "))
                    })
                    .collect()
            }
            None if lengths[0] == lengths[1] && !new.is_set() => {
                let items = old.children().zip(new.children()).enumerate();
                items.flat_map(|(at, (old, new))| self.of_value(&format!("{path}[{at}]"), old, new)).collect()
            }
            None if lengths[0] == lengths[1] => Vec::new(),
            None => {
                vec![format!("{} goes from {} to {}", name(path), counted(lengths[0], "element"), lengths[1])]
            }
        }
    }
}
