//! Rewrites the references and the outdated calls in an expression.

use std::sync::Arc;

use itertools::{Itertools, chain};

use super::edit::{Edits, bare, operand};
use super::names::Names;
use crate::config::terraform::Rule;
use crate::lang::ast::{Accessor, AccessorKind, Call, Expr, ExprKind, Iteration, TemplatePart};

/// How far a chain of local values is followed.
const MAX_LOCALS_DEPTH: usize = 6;
const LIST_FUNCTIONS: [&str; 10] =
    ["compact", "concat", "distinct", "formatlist", "keys", "list", "slice", "sort", "split", "values"];

/// A variable of a `for` or a `dynamic` block.
#[derive(Clone)]
struct Binding {
    name: Arc<str>,
    /// It is the iterator of a `dynamic` block, with a `key` and a `value`.
    is_iterator: bool,
    /// The resource type of the objects in it.
    object_type: Option<&'static Rule>,
}

/// What the names in an expression refer to, as far as that decides how they are rewritten.
#[derive(Clone)]
pub struct Scope<'a> {
    names: &'a Names<'a>,
    bound: Vec<Binding>,
    /// The resource type of `each.value`.
    each_type: Option<&'static Rule>,
    /// `count` and `each` are the variables of a `for`, as [`Scope::unrolled`] names them.
    is_unrolled: bool,
    /// In objects of this type, the first attribute is read as the second.
    swap: Option<(&'static str, &'static str, &'static str)>,
}

/// The leading `.name` steps.
fn words(accessors: &[Accessor]) -> Vec<&str> {
    let steps = accessors.iter().map(|step| &step.kind);
    steps
        .map_while(|step| if let AccessorKind::Attribute(name) = step { Some(&**name) } else { None })
        .collect()
}

fn reads_an_attribute(accessors: &[Accessor]) -> bool {
    accessors.iter().any(|step| match &step.kind {
        AccessorKind::Attribute(_) => true,
        AccessorKind::Index(_) => false,
        AccessorKind::Splat(inner) => reads_an_attribute(inner),
    })
}

/// The leading steps of a traversal that name something, such as `data.TYPE.NAME`.
struct Start {
    /// Their replacement, if they change.
    text: Option<String>,
    /// The number of steps.
    length: usize,
    object_type: Option<&'static Rule>,
}

impl<'a> Scope<'a> {
    pub fn new(names: &'a Names<'a>) -> Self {
        Self { names, bound: Vec::new(), each_type: None, is_unrolled: false, swap: None }
    }

    pub fn with_each(self, for_each: Option<&Expr>) -> Self {
        Self { each_type: for_each.and_then(|expr| self.object_type(expr, 0)), ..self }
    }

    /// Inside a `dynamic` block, whose `NAME.key` becomes `NAME_key`, and `NAME.value` just `NAME`.
    pub fn with_iterator(&self, name: &str, collection: &Expr) -> Self {
        let (mut inner, object_type) = (self.clone(), self.object_type(collection, 0));
        inner.bound.push(Binding { name: name.into(), is_iterator: true, object_type });
        inner
    }

    /// Inside `for count_index in …` or `for each_key, each_value in …`.
    pub fn unrolled(&self) -> Self {
        Self { is_unrolled: true, ..self.clone() }
    }

    pub fn swapping(&self, kind: &'static str, from: &'static str, to: &'static str) -> Self {
        Self { swap: Some((kind, from, to)), ..self.clone() }
    }

    pub fn render(&self, expr: &Expr) -> String {
        let mut edits = Edits::default();
        self.walk(expr, &mut edits);
        edits.apply(&expr.span.file.text, expr.span.range())
    }

    pub fn operand(&self, expr: &Expr) -> String {
        operand(&self.render(expr))
    }

    /// Like [`Scope::render`] for an argument's value, in which Terraform 0.11 flattened nested lists.
    pub fn value(&self, expr: &Expr) -> String {
        let is_list = |item: &Expr| match &bare(item).kind {
            _ if !item.span.text().starts_with('"') => false,
            ExprKind::Call(call) => LIST_FUNCTIONS.contains(&&*call.name.text),
            ExprKind::Traversal(base, steps) => match (&base.kind, words(steps).as_slice()) {
                (ExprKind::Variable(root), [name]) if &**root == "var" && steps.len() == 1 => {
                    self.names.is_list_variable(name)
                }
                _ => steps.last().is_some_and(|last| matches!(last.kind, AccessorKind::Splat(_))),
            },
            _ => false,
        };
        match &expr.kind {
            ExprKind::Tuple(items) if items.iter().any(is_list) => format!("flatten({})", self.render(expr)),
            _ => self.render(expr),
        }
    }

    /// Whether the expression is made of nothing but this attribute of objects of this type.
    pub fn only_reads(&self, expr: &Expr, kind: &str, attribute: &str) -> bool {
        let all = |items: &[Expr]| items.iter().all(|item| self.only_reads(item, kind, attribute));
        match &bare(expr).kind {
            ExprKind::Null => true,
            ExprKind::String(text) => text.is_empty(),
            ExprKind::Tuple(items) => all(items),
            ExprKind::Conditional(choice) => all(&[choice.then.clone(), choice.otherwise.clone()]),
            ExprKind::Call(call) if &*call.name.text == "element" => {
                all(call.arguments.get(..1).unwrap_or_default())
            }
            ExprKind::Call(call) => {
                ["concat", "compact", "flatten", "distinct", "toset", "one", "try"]
                    .contains(&&*call.name.text)
                    && all(&call.arguments)
            }
            ExprKind::For(repeated) => {
                self.inside(&repeated.iteration).only_reads(&repeated.value, kind, attribute)
            }
            ExprKind::Traversal(base, steps) => {
                let start = self.start(base, steps, 0);
                let is_index = |step: &&Accessor| matches!(step.kind, AccessorKind::Index(_));
                let last = steps[start.length..].iter().rfind(|step| !is_index(step));
                let reads_it = match last.map(|step| &step.kind) {
                    Some(AccessorKind::Attribute(name)) => &**name == attribute,
                    Some(AccessorKind::Splat(inner)) => words(inner) == [attribute],
                    _ => false,
                };
                start.object_type.is_some_and(|rule| rule.to == kind) && reads_it
            }
            _ => false,
        }
    }

    fn inside(&self, iteration: &Iteration) -> Self {
        let mut inner = self.clone();
        let bind =
            |name: &Arc<str>, object_type| Binding { name: name.clone(), is_iterator: false, object_type };
        inner.bound.extend(iteration.key.iter().map(|key| bind(&key.text, None)));
        inner.bound.push(bind(&iteration.value.text, self.object_type(&iteration.collection, 0)));
        inner
    }

    fn lookup(&self, name: &str) -> Option<&Binding> {
        self.bound.iter().rev().find(|bound| &*bound.name == name)
    }

    /// The resource type of the objects that an expression gives, alone or in a collection.
    fn object_type(&self, expr: &Expr, depth: usize) -> Option<&'static Rule> {
        let any = |items: &[Expr]| items.iter().find_map(|item| self.object_type(item, depth));
        match &bare(expr).kind {
            ExprKind::Variable(name) => self.lookup(name)?.object_type,
            ExprKind::Tuple(items) => any(items),
            ExprKind::Call(call) => any(&call.arguments),
            ExprKind::Conditional(choice) => {
                self.object_type(&choice.then, depth).or_else(|| self.object_type(&choice.otherwise, depth))
            }
            ExprKind::For(repeated) if matches!(&repeated.value.kind, ExprKind::Variable(name) if *name == repeated.iteration.value.text) => {
                self.object_type(&repeated.iteration.collection, depth)
            }
            ExprKind::Traversal(base, steps) => {
                let start = self.start(base, steps, depth);
                start.object_type.filter(|_| !reads_an_attribute(&steps[start.length..]))
            }
            _ => None,
        }
    }

    fn start(&self, base: &Expr, steps: &[Accessor], depth: usize) -> Start {
        let start = |text: Option<String>, length, object_type| Start { text, length, object_type };
        let ExprKind::Variable(root) = &base.kind else {
            return start(None, 0, self.object_type(base, depth));
        };
        let target = |address: String, length| match self.names.target(&address) {
            Some(target) => start(Some(target.address.clone()), length, Some(target.rule)),
            None => start(None, 0, None),
        };
        let unrolled = |name: &str| self.is_unrolled.then(|| format!("{root}_{name}"));
        match (self.lookup(root), &**root, words(steps).as_slice()) {
            (Some(bound), _, ["value", ..]) if bound.is_iterator => {
                start(Some(root.to_string()), 1, bound.object_type)
            }
            (Some(bound), _, ["key", ..]) if bound.is_iterator => start(Some(format!("{root}_key")), 1, None),
            (Some(bound), ..) => start(None, 0, bound.object_type),
            (_, "count", ["index", ..]) => start(unrolled("index"), 1, None),
            (_, "each", ["key", ..]) => start(unrolled("key"), 1, None),
            (_, "each", ["value", ..]) => start(unrolled("value"), 1, self.each_type),
            (_, "terraform", ["workspace" | "env", ..]) => start(Some("kplan.stack".into()), 1, None),
            (_, "path", ["cwd", ..]) => start(Some("path.root".into()), 1, None),
            (_, "var", [name, ..]) => {
                start(self.names.renamed_variable(name).map(|name| format!("var.{name}")), 1, None)
            }
            (_, "local", [name, ..]) => {
                let value = self.names.locals.get(name).filter(|_| depth < MAX_LOCALS_DEPTH);
                start(None, 1, value.and_then(|value| Scope::new(self.names).object_type(value, depth + 1)))
            }
            (_, "data", [kind, name, ..]) => target(format!("data.{kind}.{name}"), 2),
            (_, kind, [name, ..]) => target(format!("{kind}.{name}"), 1),
            _ => start(None, 0, None),
        }
    }

    fn walk(&self, expr: &Expr, edits: &mut Edits) {
        let walk = |expr| self.walk(expr, edits);
        match &expr.kind {
            ExprKind::Null
            | ExprKind::Bool(_)
            | ExprKind::Number(_)
            | ExprKind::String(_)
            | ExprKind::Variable(_) => {}
            ExprKind::Group(inner) | ExprKind::Unary(_, inner) => self.walk(inner, edits),
            ExprKind::Tuple(items) => items.iter().for_each(|item| self.element(item, edits)),
            ExprKind::Object(entries) => entries.iter().for_each(|(key, value)| {
                self.walk(key, edits);
                self.element(value, edits);
            }),
            ExprKind::Binary(first, rest) => {
                chain([&**first], rest.iter().map(|(_, next)| next)).for_each(walk)
            }
            ExprKind::Conditional(choice) => {
                [&choice.condition, &choice.then, &choice.otherwise].into_iter().for_each(walk)
            }
            ExprKind::Template(parts) => self.template(parts, edits),
            ExprKind::Call(call) => match self.outdated_call(call) {
                Some(text) => edits.put(expr.span.range(), text),
                None => call.arguments.iter().for_each(walk),
            },
            ExprKind::For(repeated) => {
                self.walk(&repeated.iteration.collection, edits);
                let inner = self.inside(&repeated.iteration);
                let parts = repeated.key.iter().chain([&repeated.value]).chain(&repeated.condition);
                parts.for_each(|expr| inner.walk(expr, edits));
            }
            ExprKind::Traversal(base, steps) => {
                let Start { text, length, object_type } = self.start(base, steps, 0);
                match text.zip(steps[..length].last()) {
                    Some((text, last)) => edits.put(base.span.to(&last.span).range(), text),
                    None => self.walk(base, edits),
                }
                self.steps(&steps[length..], object_type, &mut String::new(), edits);
            }
        }
    }

    /// Rewrites an element of a collection, and unwraps a `"${…}"`, which `fmt` does only for a whole value.
    fn element(&self, expr: &Expr, edits: &mut Edits) {
        match expr.kind {
            ExprKind::Group(_) if expr.span.text().starts_with('"') && !expr.span.text().contains('\n') => {
                edits.put(expr.span.range(), self.operand(expr));
            }
            _ => self.walk(expr, edits),
        }
    }

    /// Renames the attributes that are read from an object. `path` has those read so far, each with a dot.
    fn steps(&self, steps: &[Accessor], object_type: Option<&Rule>, path: &mut String, edits: &mut Edits) {
        for step in steps {
            match &step.kind {
                AccessorKind::Index(key) => self.walk(key, edits),
                AccessorKind::Splat(inner) => self.steps(inner, object_type, path, edits),
                AccessorKind::Attribute(name) => {
                    path.push_str(name);
                    let swapped = self.swap.filter(|(kind, from, _)| {
                        object_type.is_some_and(|rule| rule.to == *kind) && from == path
                    });
                    let new = swapped.map(|(.., to)| to).or_else(|| Some(object_type?.reads.get(path)?));
                    let end = step.span.range().end;
                    match new {
                        Some("") => edits.put(step.span.file.text[..end].rfind('.').unwrap_or(end)..end, ""),
                        Some(new) => edits.put(end - name.len()..end, new),
                        None => {}
                    }
                    path.push('.');
                }
            }
        }
    }

    fn template(&self, parts: &[TemplatePart], edits: &mut Edits) {
        for part in parts {
            match part {
                TemplatePart::Literal(_) => {}
                TemplatePart::Interpolation(expr) => self.walk(expr, edits),
                TemplatePart::If { condition, then, otherwise } => {
                    self.walk(condition, edits);
                    [then, otherwise].into_iter().for_each(|parts| self.template(parts, edits));
                }
                TemplatePart::For { iteration, body } => {
                    self.walk(&iteration.collection, edits);
                    self.inside(iteration).template(body, edits);
                }
            }
        }
    }

    /// Rewrites `list(…)` and `map(…)`, which Terraform 0.15 removed.
    fn outdated_call(&self, call: &Call) -> Option<String> {
        let mut arguments = call.arguments.iter().map(|argument| self.operand(argument));
        match &*call.name.text {
            "list" => Some(format!("[{}]", arguments.join(", "))),
            "map" if call.arguments.len().is_multiple_of(2) => {
                let mut entries = arguments.tuples().map(|(key, value)| format!("({key}) = {value}"));
                Some(format!("{{ {} }}", entries.join(", ")))
            }
            _ => None,
        }
    }
}
