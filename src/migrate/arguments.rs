//! Converts the body of a resource, a data source or a provider, by its rule and kplan's schema.

use std::collections::{BTreeMap, BTreeSet};

use super::draft::Draft;
use super::expression::Scope;
use super::names::Names;
use super::nested::{Element, Nested, Repeat, list, single};
use super::splice::{
    Edits, Item, argument, bare, blank_as_null, constant_text, operand, parsed, simplified, with_lines,
};
use super::tfstate::Instance;
use super::{meta, server};
use crate::config::terraform::{Fate, Rule};
use crate::lang::Span;
use crate::lang::ast::{Block, Expr, ExprKind};
use crate::providers::{self, Nesting, Presence, Shape};

pub struct Converter<'a, 'd> {
    pub draft: &'d mut Draft,
    pub names: &'a Names<'a>,
    /// The position of its module.
    pub module: usize,
    pub block: &'a Block,
    pub rule: &'static Rule,
    /// What state has of the block.
    pub instances: Vec<&'a Instance>,
    /// The `dynamic` blocks around what is being converted.
    pub repeats: Vec<Repeat<'a>>,
    /// Data sources that the block needs, to be written before it.
    pub look_ups: Vec<String>,
}

/// Where a body is.
#[derive(Clone, Copy)]
pub struct Place<'p> {
    /// Terraform's path of its block, with a final dot, or empty.
    pub within: &'p str,
    pub schema: &'static providers::Block,
    /// It becomes an object, which can hold no blocks.
    pub is_object: bool,
}

/// The text that takes the place of all items of a name.
pub type Overrides = BTreeMap<&'static str, String>;

impl<'a> Converter<'a, '_> {
    /// The text between the braces.
    pub fn body(&mut self, block: &'a Block, place: Place<'_>, scope: &Scope<'a>) -> String {
        let items = Item::all(&block.body);
        let overrides = server::overrides(self, block, place.within, scope);
        let (mut edits, mut seen, mut set) = (Edits::default(), BTreeSet::new(), BTreeSet::new());
        for name in items.iter().map(|item| item.name()).filter(|name| seen.insert(*name)) {
            let group = Vec::from_iter(items.iter().copied().filter(|item| item.name() == name));
            let texts = match overrides.get(name) {
                Some(text) => vec![text.clone()],
                None if place.within.is_empty() && meta::NAMES.contains(&name) => {
                    group.iter().map(|item| meta::convert(self, *item, place.schema, scope)).collect()
                }
                None => self.group(block, &group, place, scope),
            };
            // Two of Terraform's names may have become one.
            let is_second =
                texts.iter().filter_map(|text| assigned(text)).any(|name| !set.insert(name.to_owned()));
            let texts = match is_second {
                true => group.iter().map(|item| self.lost(name, &item.span())).collect(),
                false => texts,
            };
            for (position, item) in group.iter().enumerate() {
                edits.replace(&item.span(), texts.get(position).map_or("", String::as_str));
            }
        }
        let text = edits.apply_inside(block);
        let added = if place.within.is_empty() { self.additions(&text, place.schema) } else { Vec::new() };
        with_lines(text, &added)
    }

    /// The text for each item, or for the first few.
    fn group(
        &mut self,
        parent: &'a Block,
        group: &[Item<'a>],
        place: Place<'_>,
        scope: &Scope<'a>,
    ) -> Vec<String> {
        let (old, rule) = (group[0].name(), self.rule);
        let nested: Option<Vec<_>> = group.iter().map(|item| Nested::of(*item, scope)).collect();
        let (name, template) = match (rule.fate(place.within, old), &nested) {
            (Fate::Needless, _) => {
                return group.iter().map(|item| self.needless(old, &item.span())).collect();
            }
            (Fate::Dissolves, Some(nested)) => return vec![self.dissolve(old, nested)],
            (Fate::Becomes { name, template }, _) => (name, template),
            (Fate::Dissolves, None) => (old, None),
        };
        let is_taken_in = |other: Item<'_>| matches!(rule.fate(place.within, other.name()), Fate::Becomes { template: Some(template), .. } if template.ends_with(&format!("@{old}")));
        if Item::all(&parent.body).into_iter().any(is_taken_in) {
            return Vec::new();
        }
        let attribute =
            place.schema.attribute(name).filter(|one| !matches!(one.presence, Presence::Computed));
        match (group, attribute.map(|one| &one.shape), nested) {
            ([Item::Attribute(given)], Some(_), _) => {
                let value = match template {
                    Some(template) => {
                        let other = template
                            .split_once('@')
                            .and_then(|(_, other)| self.taken_in(parent, other, place, scope));
                        fill(template, &scope.operand(&given.value), other)
                    }
                    None => self.unless_empty(place, old, &given.value, scope.value(&given.value)),
                };
                let is_required = attribute.is_some_and(|one| matches!(one.presence, Presence::Required));
                let may_be_blank = !is_required && self.may_be_blank(place.within, old, &given.value);
                vec![format!("{name} = {}", if may_be_blank { blank_as_null(name, &value) } else { value })]
            }
            ([Item::Block(map)], Some(Shape::Value(_)), _) if map.labels.is_empty() => {
                vec![format!("{name} = {}", meta::as_map(map, scope))]
            }
            (_, Some(Shape::Block(nesting, inner)), Some(nested)) => {
                let inside =
                    Place { within: &format!("{}{old}.", place.within), schema: inner, is_object: false };
                match place.is_object || nested.iter().any(|one| one.repeat.is_some()) {
                    true => vec![format!("{name} = {}", self.as_value(&nested, *nesting, inside))],
                    false => {
                        nested.iter().map(|one| format!("{name} {{{}}}", self.nested(one, inside))).collect()
                    }
                }
            }
            _ => group.iter().map(|item| self.lost(old, &item.span())).collect(),
        }
    }

    /// Nested blocks as one object, or as a list of them.
    fn as_value(&mut self, nested: &[Nested<'a>], nesting: Nesting, inside: Place<'_>) -> String {
        let inside = Place { is_object: true, ..inside };
        let elements =
            Vec::from_iter(nested.iter().map(|one| one.element(format!("{{{}}}", self.nested(one, inside)))));
        match nesting {
            Nesting::Single => single(&elements),
            _ if self.rule.takes_empty_for_unset(inside.within)
                && !elements.iter().any(Element::is_certain) =>
            {
                format!("try(coalescelist({}), null)", list(&elements))
            }
            _ => list(&elements),
        }
    }

    /// The value of the argument or the blocks that a template names with `@`.
    fn taken_in(
        &mut self,
        parent: &'a Block,
        name: &str,
        place: Place<'_>,
        scope: &Scope<'a>,
    ) -> Option<String> {
        if let Some(given) = argument(&parent.body, name) {
            return Some(self.unless_empty(place, name, given, scope.operand(given)));
        }
        let blocks = Item::all(&parent.body).into_iter().filter(|item| item.name() == name);
        let nested = Vec::from_iter(blocks.filter_map(|item| Nested::of(item, scope)));
        let Shape::Block(nesting, schema) = &place.schema.attribute(name)?.shape else { return None };
        let inside = Place { within: &format!("{}{name}.", place.within), schema, is_object: true };
        (!nested.is_empty()).then(|| self.as_value(&nested, *nesting, inside))
    }

    /// `text` is that of a list of strings, or of something that the rule does not speak of.
    fn unless_empty(&self, place: Place<'_>, name: &str, given: &Expr, text: String) -> String {
        match &bare(given).kind {
            _ if !self.rule.takes_empty_for_unset(&format!("{}{name}", place.within)) => text,
            ExprKind::Tuple(items) if items.is_empty() => "null".into(),
            ExprKind::Tuple(_) | ExprKind::Null => text,
            _ => format!("try(coalescelist(compact(flatten([{}]))), null)", operand(&text)),
        }
    }

    fn nested(&mut self, nested: &Nested<'a>, place: Place<'_>) -> String {
        let depth = self.repeats.len();
        self.repeats.extend(nested.repeat.clone());
        let body = self.body(nested.content, place, &nested.scope);
        self.repeats.truncate(depth);
        body
    }

    fn dissolve(&mut self, name: &str, nested: &[Nested<'a>]) -> String {
        let moves = BTreeMap::from_iter(self.rule.moved_out_of(name));
        let mut lines = Vec::new();
        for (old, new) in &moves {
            let value =
                |one: &Nested<'a>| Some(one.element(one.scope.operand(argument(&one.content.body, old)?)));
            let elements = Vec::from_iter(nested.iter().filter_map(value));
            lines.extend((!elements.is_empty()).then(|| format!("{new} = {}", single(&elements))));
        }
        let others = nested
            .iter()
            .flat_map(|one| Item::all(&one.content.body))
            .filter(|item| !moves.contains_key(item.name()));
        lines.extend(others.map(|item| self.lost(&format!("{name}.{}", item.name()), &item.span())));
        lines.join("\n")
    }

    /// Whether it is given, and yet means nothing: by its text, or by what state shows of it.
    fn may_be_blank(&self, within: &str, name: &str, value: &Expr) -> bool {
        let blank = if name.starts_with("port_range_") { "0" } else { "" };
        let is_blank = |stored: &serde_json::Value| {
            stored.as_str() == Some("") || (blank == "0" && stored.as_i64() == Some(0))
        };
        // An import takes the config's spelling of these. A stored record has only its own.
        let is_spelt_freely = ["name", "description", "user_data"].contains(&name) && !self.rule.stored;
        match constant_text(value) {
            _ if is_spelt_freely || !self.rule.is_in_the_cloud() => false,
            Some(text) => text == blank,
            None => self
                .instances
                .iter()
                .any(|instance| instance.values(&format!("{within}{name}")).into_iter().any(is_blank)),
        }
    }

    /// What kplan would take another default for, or cannot do without.
    fn additions(&mut self, text: &str, schema: &providers::Block) -> Vec<String> {
        let has = |name: &str| {
            text.lines().any(|line| {
                line.trim_start()
                    .strip_prefix(name)
                    .is_some_and(|rest| rest.trim_start().starts_with(['=', '{']))
            })
        };
        let defaults = self.rule.add.iter().filter(|(name, _)| !has(name));
        let mut lines = Vec::from_iter(defaults.map(|(name, value)| format!("{name} = {value}")));
        lines.extend(server::additions(self));
        for attribute in schema
            .attributes
            .iter()
            .filter(|one| matches!(one.presence, Presence::Required) && !has(one.name))
        {
            let stored = match self.instances.as_slice() {
                [only] => only.attributes[attribute.name].as_str().map(crate::lang::quote),
                _ => None,
            };
            let why = format!("kplan needs `{}` to be stated.", attribute.name);
            let value = stored.unwrap_or_else(|| self.stand_in(attribute.name, &why, &self.block.span));
            lines.push(format!("{} = {value}", attribute.name));
        }
        lines
    }

    pub fn name(&self) -> &'a str {
        self.block.labels.last().map_or("", |label| &label.text)
    }

    pub fn stand_in(&mut self, name: &str, why: &str, span: &Span) -> String {
        let wanted = format!("{}_{name}", self.name());
        self.draft.stand_in(self.module, &wanted, why, (&span.file.name, span.line()))
    }

    pub fn needless(&mut self, name: &str, span: &Span) -> String {
        self.draft.needless(&format!("`{name}` is not needed."), span)
    }

    pub fn lost(&mut self, name: &str, span: &Span) -> String {
        self.draft.unsupported(name, "Objects that exist keep it. New ones will not have it.", span)
    }
}

/// A template of the table, with the argument's value and that of the one that it takes in.
pub fn fill(template: &str, value: &str, other: Option<String>) -> String {
    let (template, other) = match template.split_once('@') {
        Some((start, _)) => (start, other.unwrap_or("null".into())),
        None => (template, String::new()),
    };
    let filled = template.replace('$', &operand(value)) + &other;
    // A file must be read when planning, and not now.
    if parsed(&filled).is_some() && !template.contains("file") { simplified(&filled) } else { filled }
}

/// The name that the text of an argument sets.
fn assigned(text: &str) -> Option<&str> {
    let (name, _) = text.lines().find(|line| !line.starts_with('#'))?.split_once(" = ")?;
    Some(name).filter(|name| !name.contains(' '))
}
