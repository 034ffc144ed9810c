//! Converts the body of a resource, data source or provider, by `terraform.yaml` and kplan's schema.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::draft::Draft;
use super::edit::{
    Edits, Item, argument, bare, blank_as_null, constant_text, operand, parsed, simplified, with_lines,
};
use super::expression::Scope;
use super::names::Names;
use super::nested::{Element, Nested, Repeat, list, single};
use super::tfstate::Instance;
use super::{meta, server};
use crate::config::terraform::{Conversion, Rule};
use crate::lang::Span;
use crate::lang::ast::{Block, Expr, ExprKind};
use crate::providers::{self, Nesting, Presence, Shape};

pub struct Converter<'a, 'd> {
    pub draft: &'d mut Draft,
    pub names: &'a Names<'a>,
    /// The index of its module in the project.
    pub module: usize,
    pub block: &'a Block,
    pub rule: &'static Rule,
    /// The block's instances in Terraform's state.
    pub instances: Vec<&'a Instance>,
    /// The `dynamic` blocks around what is being converted.
    pub repeats: Vec<Repeat<'a>>,
    /// The text of the data sources that were added for the block.
    pub data_sources: &'d mut Vec<String>,
}

#[derive(Clone, Copy)]
pub struct BodyContext<'p> {
    /// Terraform's path of its block, with a final dot, or empty.
    pub within: &'p str,
    pub schema: &'static providers::Block,
    /// The body becomes an object literal, which can hold no blocks.
    pub is_object: bool,
}

/// By name, the text that replaces all items of that name.
pub type Overrides = BTreeMap<&'static str, String>;

impl<'a> Converter<'a, '_> {
    /// Converts the text between a block's braces.
    pub fn body(&mut self, block: &'a Block, context: BodyContext<'_>, scope: &Scope<'a>) -> String {
        let overrides = server::overrides(self, block, context.within, scope);
        let (mut edits, mut set) = (Edits::default(), BTreeSet::new());
        for name in Item::all(&block.body).map(Item::name).unique() {
            let group = Item::named(&block.body, name);
            let texts = match overrides.get(name) {
                Some(text) => vec![text.clone()],
                None if context.within.is_empty() && meta::NAMES.contains(&name) => {
                    group.iter().map(|item| meta::convert(self, *item, context.schema, scope)).collect()
                }
                None => self.group(block, &group, context, scope),
            };
            // Two of Terraform's names may have become one.
            let is_second =
                texts.iter().filter_map(|text| assigned(text)).any(|name| !set.insert(name.to_owned()));
            let texts = match is_second {
                true => group.iter().map(|item| self.unsupported(name, &item.span())).collect(),
                false => texts,
            };
            for (position, item) in group.iter().enumerate() {
                edits.replace(&item.span(), texts.get(position).map_or("", String::as_str));
            }
        }
        let text = edits.apply_inside(block);
        let added =
            if context.within.is_empty() { self.additions(&text, context.schema) } else { Vec::new() };
        with_lines(text, &added)
    }

    /// Converts the items of one name. Gives a text for each, or fewer if they are merged or dropped.
    fn group(
        &mut self,
        parent: &'a Block,
        group: &[Item<'a>],
        context: BodyContext<'_>,
        scope: &Scope<'a>,
    ) -> Vec<String> {
        let (old, rule) = (group[0].name(), self.rule);
        let nested: Option<Vec<_>> = group.iter().map(|item| Nested::of(*item, scope)).collect();
        let (name, template) = match (rule.conversion(context.within, old), &nested) {
            (Conversion::Unneeded, _) => {
                return group.iter().map(|item| self.unneeded(old, &item.span())).collect();
            }
            (Conversion::Flattened, Some(nested)) => return vec![self.flatten_block(old, nested)],
            (Conversion::Renamed { name, template }, _) => (name, template),
            (Conversion::Flattened, None) => (old, None),
        };
        let is_merged = |other: Item<'_>| matches!(rule.conversion(context.within, other.name()), Conversion::Renamed { template: Some(template), .. } if template.ends_with(&format!("@{old}")));
        if Item::all(&parent.body).any(is_merged) {
            return Vec::new();
        }
        let attribute =
            context.schema.attribute(name).filter(|one| !matches!(one.presence, Presence::Computed));
        match (group, attribute.map(|one| &one.shape), nested) {
            ([Item::Attribute(given)], Some(_), _) => {
                let value = match template {
                    Some(template) => {
                        let other = template.split_once('@');
                        let other =
                            other.and_then(|(_, name)| self.merged_argument(parent, name, context, scope));
                        fill(template, &scope.operand(&given.value), other)
                    }
                    None => self.unless_empty(context, old, &given.value, scope.value(&given.value)),
                };
                let is_required = attribute.is_some_and(|one| matches!(one.presence, Presence::Required));
                let may_be_blank = !is_required && self.may_be_blank(context.within, old, &given.value);
                vec![format!("{name} = {}", if may_be_blank { blank_as_null(name, &value) } else { value })]
            }
            ([Item::Block(map)], Some(Shape::Value(_)), _) if map.labels.is_empty() => {
                vec![format!("{name} = {}", meta::as_map(map, scope))]
            }
            (_, Some(Shape::Block(nesting, inner)), Some(nested)) => {
                let within = &format!("{}{old}.", context.within);
                let inside = BodyContext { within, schema: inner, is_object: false };
                match context.is_object || nested.iter().any(|one| one.repeat.is_some()) {
                    true => vec![format!("{name} = {}", self.as_value(&nested, *nesting, inside))],
                    false => {
                        nested.iter().map(|one| format!("{name} {{{}}}", self.nested(one, inside))).collect()
                    }
                }
            }
            _ => group.iter().map(|item| self.unsupported(old, &item.span())).collect(),
        }
    }

    /// Nested blocks as one object, or as a list of them.
    fn as_value(&mut self, nested: &[Nested<'a>], nesting: Nesting, inside: BodyContext<'_>) -> String {
        let inside = BodyContext { is_object: true, ..inside };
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
    fn merged_argument(
        &mut self,
        parent: &'a Block,
        name: &str,
        context: BodyContext<'_>,
        scope: &Scope<'a>,
    ) -> Option<String> {
        if let Some(given) = argument(&parent.body, name) {
            return Some(self.unless_empty(context, name, given, scope.operand(given)));
        }
        let blocks = Item::named(&parent.body, name).into_iter();
        let nested = Vec::from_iter(blocks.filter_map(|item| Nested::of(item, scope)));
        let Shape::Block(nesting, schema) = &context.schema.attribute(name)?.shape else { return None };
        let inside = BodyContext { within: &format!("{}{name}.", context.within), schema, is_object: true };
        (!nested.is_empty()).then(|| self.as_value(&nested, *nesting, inside))
    }

    /// Makes an empty list null, if Terraform's provider takes this argument's `[]` as unset.
    fn unless_empty(&self, context: BodyContext<'_>, name: &str, given: &Expr, text: String) -> String {
        match &bare(given).kind {
            _ if !self.rule.takes_empty_for_unset(&format!("{}{name}", context.within)) => text,
            ExprKind::Tuple(items) if items.is_empty() => "null".into(),
            ExprKind::Tuple(_) | ExprKind::Null => text,
            _ => format!("try(coalescelist(compact(flatten([{}]))), null)", operand(&text)),
        }
    }

    fn nested(&mut self, nested: &Nested<'a>, context: BodyContext<'_>) -> String {
        let depth = self.repeats.len();
        self.repeats.extend(nested.repeat.clone());
        let body = self.body(nested.content, context, &nested.scope);
        self.repeats.truncate(depth);
        body
    }

    fn flatten_block(&mut self, name: &str, nested: &[Nested<'a>]) -> String {
        let moves = BTreeMap::from_iter(self.rule.moved_out_of(name));
        let mut lines = Vec::new();
        for (old, new) in &moves {
            let value =
                |one: &Nested<'a>| Some(one.element(one.scope.operand(argument(&one.content.body, old)?)));
            let elements = Vec::from_iter(nested.iter().filter_map(value));
            lines.extend((!elements.is_empty()).then(|| format!("{new} = {}", single(&elements))));
        }
        let items = nested.iter().flat_map(|one| Item::all(&one.content.body));
        let others = items.filter(|item| !moves.contains_key(item.name()));
        lines.extend(others.map(|item| self.unsupported(&format!("{name}.{}", item.name()), &item.span())));
        lines.join("\n")
    }

    /// Whether the argument is an empty string (or a port of 0), which Terraform's provider takes as unset.
    /// For an expression that is not constant, Terraform's state tells.
    fn may_be_blank(&self, within: &str, name: &str, value: &Expr) -> bool {
        let blank = if name.starts_with("port_range_") { "0" } else { "" };
        let is_blank = |stored: &serde_json::Value| {
            stored.as_str() == Some("") || (blank == "0" && stored.as_i64() == Some(0))
        };
        // After an import these may be empty or unset alike. A record that is carried over must match.
        let may_differ_in_state = ["name", "description", "user_data"].contains(&name) && !self.rule.stored;
        let path = format!("{within}{name}");
        match constant_text(value) {
            _ if may_differ_in_state || !self.rule.is_in_the_cloud() => false,
            Some(text) => text == blank,
            None => self.instances.iter().flat_map(|instance| instance.values(&path)).any(is_blank),
        }
    }

    /// Lines for the arguments that are not set, but have another default in kplan or are required there.
    fn additions(&mut self, text: &str, schema: &providers::Block) -> Vec<String> {
        let has = |name: &str| {
            let mut rests = text.lines().filter_map(|line| line.trim_start().strip_prefix(name));
            rests.any(|rest| rest.trim_start().starts_with(['=', '{']))
        };
        let defaults = self.rule.add.iter().filter(|(name, _)| !has(name));
        let mut lines = Vec::from_iter(defaults.map(|(name, value)| format!("{name} = {value}")));
        lines.extend(server::additions(self));
        let required = schema.attributes.iter().filter(|one| matches!(one.presence, Presence::Required));
        for attribute in required.filter(|one| !has(one.name)) {
            let stored = match self.instances.as_slice() {
                [only] => only.attributes[attribute.name].as_str().map(crate::lang::quote),
                _ => None,
            };
            let why = format!("kplan needs `{}` to be stated.", attribute.name);
            let value = stored.unwrap_or_else(|| self.placeholder(attribute.name, &why, &self.block.span));
            lines.push(format!("{} = {value}", attribute.name));
        }
        lines
    }

    pub fn name(&self) -> &'a str {
        self.block.labels.last().map_or("", |label| &label.text)
    }

    pub fn placeholder(&mut self, name: &str, why: &str, span: &Span) -> String {
        let wanted = format!("{}_{name}", self.name());
        self.draft.placeholder(self.module, &wanted, why, (&span.file.name, span.line()))
    }

    pub fn unneeded(&mut self, name: &str, span: &Span) -> String {
        self.draft.unneeded(&format!("`{name}` is not needed."), span)
    }

    pub fn unsupported(&mut self, name: &str, span: &Span) -> String {
        self.draft.unsupported(name, "Objects that exist keep it. New ones will not have it.", span)
    }
}

/// Fills in a template of `terraform.yaml`: `value` for `$`, and `other` for `@name`.
pub fn fill(template: &str, value: &str, other: Option<String>) -> String {
    let (template, other) = match template.split_once('@') {
        Some((start, _)) => (start, other.unwrap_or("null".into())),
        None => (template, String::new()),
    };
    let filled = template.replace('$', &operand(value)) + &other;
    // A call that reads a file must not be folded into a constant: it is to be read when planning.
    if parsed(&filled).is_some() && !template.contains("file") { simplified(&filled) } else { filled }
}

/// The name that the text of an argument sets.
fn assigned(text: &str) -> Option<&str> {
    let (name, _) = text.lines().find(|line| !line.starts_with('#'))?.split_once(" = ")?;
    Some(name).filter(|name| !name.contains(' '))
}
