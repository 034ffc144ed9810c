//! Holds a block's arguments to its schema: checks them, converts their types, adds defaults and puts them
//! in canonical form.

use std::collections::BTreeMap;

use crate::config::Arguments;
use crate::lang::{
    Code, Diagnostics, KeySource, Marks, Path, PathStep, Recipe, Sort, Type, Value, convert, did_you_mean,
};
use crate::providers::{Attribute, Block, Fields, Nesting, Presence, Problem, Schema, Secrets, Shape};

pub struct Conformed {
    /// The arguments as they were written.
    pub given: Value,
    pub value: Value,
    /// The marks of all that was given, also of what the canonical form has dropped.
    pub marks: Marks,
    pub set_orders: SetOrders,
}

/// For each set of blocks, where each of its elements was written.
#[derive(Default)]
pub struct SetOrders(Vec<(Path, Vec<usize>)>);

impl SetOrders {
    /// Turns a path into the config into one into the source.
    pub fn as_written(&self, path: &Path) -> Path {
        let mut written = Path::default();
        for step in &path.0 {
            let order = self.0.iter().find(|(set, _)| *set == written).map(|(_, order)| order);
            written.0.push(match (step, order) {
                (PathStep::Index(index), Some(order)) => PathStep::Index(*order.get(*index).unwrap_or(index)),
                _ => step.clone(),
            });
        }
        written
    }
}

pub fn conform(given: &Value, schema: &Schema, arguments: &Arguments) -> Result<Conformed, Diagnostics> {
    let mut conformer = Conformer {
        kind: schema.name,
        given,
        arguments,
        errors: Diagnostics::default(),
        set_orders: SetOrders::default(),
    };
    let value = conformer.block(&schema.block, given, &Path::default());
    conformer.errors.or(Conformed {
        given: given.clone(),
        value,
        marks: given.deep_marks(),
        set_orders: conformer.set_orders,
    })
}

struct Conformer<'a> {
    kind: &'static str,
    given: &'a Value,
    arguments: &'a Arguments,
    errors: Diagnostics,
    set_orders: SetOrders,
}

impl Conformer<'_> {
    /// Reports an error, and returns an unknown so that the other attributes can be checked too.
    fn refuse(&mut self, problem: Problem, ty: Type) -> Value {
        let span = self.arguments.value_span(&problem.path);
        self.errors.push(Secrets::of([self.given]).hide_in_problem(problem).at(span));
        Value::unknown(ty)
    }

    fn wrong(&mut self, path: &Path, why: impl Into<String>, ty: Type) -> Value {
        self.refuse(Problem::new(path.clone(), format!("wrong value for `{path}`")).detail(why), ty)
    }

    fn block(&mut self, block: &Block, given: &Value, path: &Path) -> Value {
        if given.is_unknown() {
            return Value::unknown(block.ty().clone()).marked(&given.marks).standing_for(given);
        }
        let Some(entries) = given.as_entries() else {
            let why = format!("An object is required, but this is {}.", given.describe());
            return self.wrong(path, why, block.ty().clone());
        };
        let errors_before = self.errors.0.len();
        let mut misspelt = Vec::new();
        for (name, _) in entries.iter().filter(|(name, _)| block.attribute(name).is_none()) {
            misspelt.extend(block.meant_by(name).map(|meant| meant.name));
            self.unknown_attribute(block, name, given, path);
        }
        let mut fields = Fields::new();
        for attribute in &block.attributes {
            let own = given.field(attribute.name);
            let value = match own.is_null() {
                true if misspelt.contains(&attribute.name) => Value::unknown(attribute.ty()),
                true => self.absent(attribute, path).marked(&own.marks),
                false => {
                    self.attribute(attribute, own.clone().marked(&given.marks), &path.key(attribute.name))
                }
            };
            fields.insert(attribute.name.into(), value);
        }
        if let Some(refine) = block.refine.filter(|_| self.errors.0.len() == errors_before) {
            let before = fields.clone();
            for problem in refine(&mut fields) {
                let path = self.set_orders.as_written(&path.join(&problem.path));
                self.refuse(Problem { path, ..problem }, Type::Any);
            }
            name_derived(&before, &mut fields);
            // What a provider rewrites is as sensitive as before, and has the same origins.
            for (name, value) in &mut fields {
                let old = before.get(name).unwrap_or(Value::NULL);
                if old != value || old.holds_sensitive() != value.holds_sensitive() {
                    value.marks.add(&old.deep_marks());
                }
            }
        }
        Value::object(fields)
    }

    fn unknown_attribute(&mut self, block: &Block, name: &str, given: &Value, path: &Path) {
        let sensitive = given.marks.sensitive;
        let owner = path.0.iter().rev().find_map(|step| match step {
            PathStep::Key(key) => Some(key.as_str()),
            PathStep::Index(_) => None,
        });
        let meta = ["count", "for_each", "depends_on", "provider", "lifecycle", "timeouts"];
        let hint = (block.suggest(name))
            .or_else(|| did_you_mean(name, meta).filter(|_| owner.is_none() && !meta.contains(&name)))
            .unwrap_or_else(|| format!("To list its attributes:\nkplan schema {}", self.kind));
        let shown = if sensitive { "(sensitive)" } else { name };
        let headline = format!("`{}` has no attribute `{shown}`", owner.unwrap_or(self.kind));
        let error =
            Code::UnknownName.error(headline).at(self.arguments.name_span(&path.key(name))).hint(hint);
        self.errors.push(given.key_source(name).unwrap_or(&KeySource::Computed).locate(error, sensitive));
    }

    fn absent(&mut self, attribute: &Attribute, parent: &Path) -> Value {
        match (&attribute.presence, &attribute.shape) {
            (Presence::Required, _) => {
                let problem =
                    Problem::new(parent.key(attribute.name), format!("`{}` is required", attribute.name));
                self.refuse(problem.detail(attribute.docs), attribute.ty())
            }
            (Presence::Default(value), _) => value.clone(),
            (Presence::Optional, Shape::Block(Nesting::List | Nesting::Set, _)) => attribute.empty(),
            _ => Value::null(attribute.ty()),
        }
    }

    fn attribute(&mut self, attribute: &Attribute, given: Value, path: &Path) -> Value {
        if matches!(attribute.presence, Presence::Computed) {
            let problem =
                Problem::new(path.clone(), format!("`{}` is a result, and cannot be set", attribute.name));
            return self.refuse(problem.detail(attribute.docs), attribute.ty());
        }
        let given = &if attribute.sensitive { given.marked(&Marks::SENSITIVE) } else { given };
        let value = match &attribute.shape {
            Shape::Value(ty) => self.plain(given, ty, path),
            Shape::Block(Nesting::Single, block) => self.block(block, given, path),
            Shape::Block(nesting, block) => self.blocks(*nesting, block, given, path),
        };
        if let Some(text) =
            value.as_str().filter(|text| !attribute.choices.is_empty() && !attribute.choices.contains(text))
        {
            let problem =
                Problem::new(path.clone(), format!("`{}` cannot be {}", attribute.name, value.describe()))
                    .detail(format!("It is one of: {}.", attribute.choices.join(", ")))
                    .hint(did_you_mean(text, attribute.choices).filter(|_| !value.marks.sensitive));
            return self.refuse(problem, attribute.ty());
        }
        let canonical = attribute.canonical.filter(|_| value.is_wholly_known());
        match canonical.map(|canonical| canonical(&value.unmarked())) {
            None => value,
            Some(Ok(canonical)) if canonical == value => value,
            Some(Ok(canonical)) => canonical.marked(&value.deep_marks()),
            Some(Err(_)) if value.holds_sensitive() => {
                let why = format!("It is sensitive, and so not shown. {}", attribute.docs);
                self.wrong(path, why, attribute.ty())
            }
            Some(Err(why)) => self.wrong(path, why, attribute.ty()),
        }
    }

    fn plain(&mut self, given: &Value, ty: &Type, path: &Path) -> Value {
        let value = match convert(given, ty) {
            Ok(value) => value,
            Err(error) => {
                let mut why = error.message.chars();
                let why: String =
                    why.next().into_iter().flat_map(char::to_uppercase).chain(why).chain(['.']).collect();
                return self.wrong(&path.join(&error.path), why, ty.clone());
            }
        };
        match ty {
            Type::List(_) | Type::Set(_) if value.children().any(Value::is_null) => {
                self.wrong(path, "It holds a null. `compact(…)` leaves those out.", ty.clone())
            }
            Type::Map(element) if value.children().any(Value::is_null) => {
                let entries = value.entries().iter().filter(|(_, entry)| !entry.is_null());
                Value::map((**element).clone(), entries.cloned()).marked(&value.marks)
            }
            _ => value,
        }
    }

    /// Reports a duplicate. A set would drop it silently, though it was most likely meant to differ.
    fn repeated(&mut self, set: &Path, first: usize, second: usize) {
        let [first, second] = [first, second].map(|position| self.arguments.value_span(&set.index(position)));
        let error = Code::Duplicate.error(format!("the same `{set}` is given twice")).label(second, "again");
        let error = if first.range() == second.range() { error } else { error.label(first, "first") };
        self.errors
            .push(error.hint("Keep one of the two. They may be spelt differently, but mean the same."));
    }

    fn blocks(&mut self, nesting: Nesting, block: &Block, given: &Value, path: &Path) -> Value {
        let element = block.ty().clone();
        let ty =
            if nesting == Nesting::Set { Type::set(element.clone()) } else { Type::list(element.clone()) };
        // A set with unknowns has no positions yet.
        if given.is_unknown() || (nesting == Nesting::List && given.is_set() && !given.is_wholly_known()) {
            return Value::unknown(ty).marked(&given.deep_marks()).standing_for(given);
        }
        let Some(items) = given.as_items() else {
            let why = format!("A list of objects is required, but this is {}.", given.describe());
            return self.wrong(path, why, ty);
        };
        let conformed = |(index, item): (usize, &Value)| {
            self.block(block, &item.clone().marked(&given.marks), &path.index(index))
        };
        let items: Vec<_> = items.iter().enumerate().map(conformed).collect();
        if nesting == Nesting::List {
            return Value::list(element, items).marked(&given.marks);
        }
        let set = Value::set(element, items.iter().cloned());
        let mut first_positions = BTreeMap::new();
        for (position, item) in items.iter().enumerate() {
            let first = *first_positions.entry(item).or_insert(position);
            if first != position && item.same_as(&items[first]) {
                self.repeated(path, first, position);
            }
        }
        let order = set.children().filter_map(|member| first_positions.get(member).copied());
        self.set_orders.0.push((path.clone(), order.collect()));
        set.marked(&given.marks)
    }
}

/// In an offline plan, gives a term to each field that `refine` has left unknown, so that both sides of a
/// diff can compare as equal. A field derived from another attribute always gets the same term, since a
/// change shows in that other.
fn name_derived(given: &Fields, refined: &mut Fields) {
    let has_terms = given.values().any(|value| !value.is_wholly_known() && value.is_definite());
    for (name, value) in refined.iter_mut().filter(|(_, value)| has_terms && !value.is_definite()) {
        *value = match given.get(name) {
            Some(old) if !old.is_wholly_known() => value.clone().standing_for(old),
            old => Recipe::new(Sort::Expression, name, old).fill(value),
        };
    }
}
