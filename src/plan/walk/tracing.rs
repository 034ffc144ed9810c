//! Marks each value with the places in the user's own files that have gone into it, so that a review can point
//! at a line. A place is an [`Origin`] beyond those of instances, and so follows a value as they do.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

use super::{Frame, Instance};
use crate::config::Variable;
use crate::graph::ModulePath;
use crate::lang::ast::{Expr, ExprKind, TemplatePart};
use crate::lang::{KeySource, Marks, Origin, Span, Value};

const FIRST_ORIGIN: u32 = 1 << 30;

#[derive(Default)]
pub struct Tracer {
    traces: RefCell<Vec<Trace>>,
    /// By the address of a syntax node, which is evaluated once for each instance.
    known: RefCell<HashMap<usize, Marks>>,
    /// The value of each `count` and `for_each`, by the module and the name of its block.
    keys: RefCell<HashMap<(ModulePath, Arc<str>), Keys>>,
    /// Places in arguments, each with the values that its argument has had.
    watched: Vec<(Span, RefCell<Vec<Value>>)>,
}

#[derive(Clone)]
pub struct Keys {
    pub value: Value,
    /// Of the expression, if that is the user's.
    pub span: Option<Span>,
}

#[derive(Clone)]
pub enum Trace {
    Written(Rc<Written>),
    /// An attribute that the change at this position gives a new value.
    Changed(usize, &'static str),
}

pub struct Written {
    place: Place,
    variable: Option<Arc<str>>,
    /// A scalar as text, or the fixed parts of a template. A collection has none.
    pub texts: Vec<String>,
    pub is_number: bool,
    pub size: u64,
    line: OnceCell<Line>,
}

#[derive(Clone)]
enum Place {
    Span(Span),
    /// As in `--var`.
    Named(String),
}

/// Where the user has supplied a value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Line {
    pub variable: Option<Arc<str>>,
    /// As in `prod.kpvars:2`.
    pub place: String,
}

impl Line {
    pub fn at(span: &Span) -> Self {
        Self { variable: None, place: span.to_string() }
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.variable.iter().try_for_each(|name| write!(f, "var.{name}, "))?;
        f.write_str(&self.place)
    }
}

/// A known string, number or bool, as it would be interpolated.
pub fn scalar_text(value: &Value) -> Option<String> {
    let is_scalar = value.depth() == 0 && !value.is_null() && !value.is_unknown();
    value.as_str().map(str::to_owned).or_else(|| is_scalar.then(|| value.to_json_text()))
}

impl Written {
    fn new(place: Place, variable: Option<Arc<str>>, value: &Value) -> Self {
        let (texts, is_number) = (Vec::from_iter(scalar_text(value)), value.as_number().is_some());
        Self { place, variable, texts, is_number, size: value.size(), line: OnceCell::new() }
    }

    pub fn is_inside(&self, outer: &Self) -> bool {
        match (&self.place, &outer.place) {
            _ if self.variable.is_some() => self.variable == outer.variable,
            (Place::Span(own), Place::Span(theirs)) => theirs.contains(own),
            _ => false,
        }
    }

    /// Its place in a config, unless it is a variable's value.
    pub fn expression(&self) -> Option<&Span> {
        match &self.place {
            Place::Span(span) if self.variable.is_none() => Some(span),
            _ => None,
        }
    }

    pub fn line(&self) -> Line {
        let place = || match &self.place {
            Place::Span(span) => span.to_string(),
            Place::Named(name) => name.clone(),
        };
        self.line.get_or_init(|| Line { variable: self.variable.clone(), place: place() }).clone()
    }
}

impl Trace {
    fn into_written(self) -> Option<Rc<Written>> {
        if let Self::Written(one) = self { Some(one) } else { None }
    }
}

impl Tracer {
    pub fn watching(spans: Vec<Span>) -> Self {
        Self {
            watched: spans.into_iter().map(|span| (span, RefCell::default())).collect(),
            ..Self::default()
        }
    }

    /// What the argument around a watched place was, in each instance.
    pub fn values_at(&self, span: &Span) -> Vec<Value> {
        let found = self.watched.iter().find(|(watched, _)| watched == span);
        found.map(|(_, values)| values.borrow().clone()).unwrap_or_default()
    }

    pub(super) fn note_argument(&self, expr: &Expr, value: &Value) {
        let inside = self.watched.iter().filter(|(span, _)| expr.span.contains(span));
        inside.for_each(|(_, values)| values.borrow_mut().push(value.clone()));
    }

    pub fn written(&self, marks: &Marks) -> Vec<Rc<Written>> {
        self.traces(marks).into_iter().filter_map(Trace::into_written).collect()
    }

    pub fn all_written(&self) -> Vec<Rc<Written>> {
        self.traces.borrow().iter().cloned().filter_map(Trace::into_written).collect()
    }

    pub fn marks_for(&self, trace: Trace) -> Marks {
        let mut traces = self.traces.borrow_mut();
        traces.push(trace);
        Marks::origin(Origin(FIRST_ORIGIN + traces.len() as u32 - 1))
    }

    pub fn traces(&self, marks: &Marks) -> Vec<Trace> {
        let (traces, own) = (self.traces.borrow(), |origin: &Origin| origin.0.checked_sub(FIRST_ORIGIN));
        marks.origins().iter().filter_map(own).map(|at| traces[at as usize].clone()).collect()
    }

    /// `block` is the name of a module's call, or a resource's address within its module.
    pub fn keys(&self, module: &ModulePath, block: &str) -> Option<Keys> {
        self.keys.borrow().get(&(module.clone(), block.into())).cloned()
    }

    pub(super) fn note_keys(&self, frame: &Frame, block: &Arc<str>, expr: &Expr, value: &Value) {
        let keys = Keys { value: value.clone(), span: frame.is_users().then(|| expr.span.clone()) };
        self.keys.borrow_mut().insert((frame.path.clone(), block.clone()), keys);
    }

    pub(super) fn expression(&self, expr: &Expr, value: Value) -> Value {
        let mut known = self.known.borrow_mut();
        let marks = known.entry(std::ptr::from_ref(expr).addr()).or_insert_with(|| {
            let mut written = Written::new(Place::Span(expr.span.clone()), None, &value);
            if let ExprKind::Template(parts) = &expr.kind {
                let fixed = |part: &TemplatePart| match part {
                    TemplatePart::Literal(text) => Some(text.clone()),
                    _ => None,
                };
                written.texts = parts.iter().filter_map(fixed).collect();
            }
            self.marks_for(Trace::Written(Rc::new(written)))
        });
        value.marked(marks)
    }

    /// `source` is as in `prod.kpvars:3`.
    pub(super) fn supplied(&self, name: &Arc<str>, source: &str, value: &Value) -> Value {
        self.variable(name, Place::Named(source.to_owned()), value)
    }

    pub(super) fn default_of(&self, name: &Arc<str>, variable: &Variable, value: &Value) -> Value {
        let span = variable.default_span.as_ref().unwrap_or(&variable.header);
        self.variable(name, Place::Span(span.clone()), value)
    }

    /// Each entry of an object has the line of its own key.
    fn variable(&self, name: &Arc<str>, place: Place, value: &Value) -> Value {
        let inside = value.map_children(|at, child| match at.key().and_then(|key| value.key_source(key)) {
            Some(KeySource::Written(span)) => self.variable(name, Place::Span(span.clone()), child),
            _ => self.variable(name, place.clone(), child),
        });
        inside.marked(&self.marks_for(Trace::Written(Rc::new(Written::new(
            place,
            Some(name.clone()),
            value,
        )))))
    }
}

impl Frame {
    /// Whether its files are the user's to edit, and neither built in nor fetched.
    pub(super) fn is_users(&self) -> bool {
        self.caller.as_ref().is_none_or(|caller| {
            caller.call.git.is_none()
                && !crate::config::is_built_in(&self.module.folder)
                && caller.frame.is_users()
        })
    }
}

impl Instance {
    pub fn is_users(&self) -> bool {
        self.frame.is_users()
    }
}
