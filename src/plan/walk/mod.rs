//! Evaluates a config on demand, each named thing once.
//!
//! Every instance's value is marked with its [`Origin`]. The origins on an instance's config are
//! therefore its edges, whatever locals, module inputs and outputs lie between.

mod conditions;
mod instances;
mod placeholders;
mod repetition;
mod scope;
mod tracing;
mod variables;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;

pub use instances::{Instance, Visit};
pub use placeholders::STUBS;
use repetition::{Expansion, Repeated};
pub use tracing::{Line, Trace, Tracer, Written, scalar_text};

use super::Config;
use crate::config::{Call, Module, Output};
use crate::graph::{InstanceKey, ModulePath, Selector};
use crate::lang::ast::Expr;
use crate::lang::{Allowance, Audit, Code, Diagnostic, Diagnostics, Marks, Origin, Span, Value};
use crate::providers::{CycleHints, Schema};

const MAX_REFERENCE_CHAIN: usize = 5_000;

/// Decides what value an instance has. A visit never begins inside another.
pub type Visitor<'a> = &'a dyn Fn(&Visit<'_>) -> Result<Value, Diagnostics>;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Every variable is unknown and every block has one instance, so that an error shows even in a
    /// block with a `count` of zero or in a branch not taken.
    Check,
    /// What has no value yet is unknown, and a block whose keys are unknown is left out.
    Validate,
    Plan,
    /// The older side of an offline diff: each instance is taken to exist as it is written. What only a
    /// cloud could tell is a term, and one placeholder stands for the instances whose keys are terms.
    AsApplied,
    /// The newer side of an offline diff, whose state is the result of `AsApplied`.
    Diff,
    /// A finished plan's config once more, with a term for each unknown, for its digest.
    Digest,
}

impl Purpose {
    pub fn has_terms(self) -> bool {
        matches!(self, Self::AsApplied | Self::Diff | Self::Digest)
    }
}

/// The memoised results of evaluating one config. Apply goes on with the one that planning leaves.
pub struct Evaluation {
    purpose: Purpose,
    config: Config,
    root: Rc<Frame>,
    frames: Cell<usize>,
    /// By origin.
    instances: RefCell<Vec<(Rc<Instance>, Value)>>,
    values: Memo<Value>,
    expansion: Memo<Rc<Expansion>>,
    /// The references being followed, outermost first.
    following: RefCell<Vec<Followed>>,
    errors: RefCell<Diagnostics>,
    /// Counts the results that apply has published.
    generation: Cell<u64>,
    /// A value that has unknowns and is older than this generation is computed again.
    fresh_from: Cell<u64>,
    allowance: Allowance,
    /// An apply computes again what the allowance has let through, and must not be stopped halfway.
    is_applying: Cell<bool>,
    pub audit: Audit,
    tracer: Option<Rc<Tracer>>,
}

/// A reference that is being followed, with the type that it names if it names a resource.
struct Followed {
    span: Span,
    schema: Option<&'static Schema>,
}

/// One instance of a module.
struct Frame {
    id: usize,
    module: Arc<Module>,
    path: ModulePath,
    caller: Option<Caller>,
    /// What the instances of its blocks have in common.
    shared: crate::lang::Memo,
    /// The origins of all instances in it, once they have been asked for.
    origins: OnceCell<Marks>,
}

struct Caller {
    frame: Rc<Frame>,
    call: Arc<Call>,
    key: InstanceKey,
}

/// What is memoised under a name.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum MemoKind {
    /// A variable before its validations.
    Input,
    Variable,
    Local,
    Output,
    /// The value of a block's `count` or `for_each`.
    Keys,
    Expansion,
    /// All instances of a block as one value.
    Whole,
    /// What the call of a module makes everything in it wait for.
    Waits,
}

enum Slot<T> {
    /// Holds the number of references that were being followed when it began.
    Computing(usize),
    Done(T, u64),
    Failed,
}

type Memo<T> = RefCell<HashMap<(usize, MemoKind, Arc<str>), Slot<T>>>;

/// An evaluation together with the visitor that gives new instances their values.
pub struct Walk<'a> {
    evaluation: &'a Evaluation,
    visitor: Visitor<'a>,
}

impl Config {
    pub(super) fn evaluation(&self, purpose: Purpose) -> Evaluation {
        let (module, path) = (self.root.clone(), ModulePath::default());
        let (shared, origins) = Default::default();
        Evaluation {
            purpose,
            config: self.clone(),
            root: Rc::new(Frame { id: 0, module, path, caller: None, shared, origins }),
            frames: Cell::new(1),
            instances: RefCell::default(),
            values: RefCell::default(),
            expansion: RefCell::default(),
            following: RefCell::default(),
            errors: RefCell::default(),
            generation: Cell::new(0),
            fresh_from: Cell::new(0),
            allowance: Allowance::default(),
            is_applying: Cell::new(false),
            audit: Audit::default(),
            tracer: None,
        }
    }

    /// An evaluation with terms, in which values say where they were written.
    pub(super) fn traced_by(&self, tracer: Rc<Tracer>) -> Evaluation {
        Evaluation { tracer: Some(tracer), ..self.evaluation(Purpose::Diff) }
    }
}

impl Evaluation {
    /// A new evaluation of the same config, values and files.
    pub fn anew(&self, purpose: Purpose) -> Self {
        self.config.evaluation(purpose)
    }

    pub fn traced_by(&self, tracer: Rc<Tracer>) -> Self {
        self.config.traced_by(tracer)
    }

    pub fn walk<'a>(&'a self, visitor: Visitor<'a>) -> Walk<'a> {
        Walk { evaluation: self, visitor }
    }

    pub fn instance(&self, origin: Origin) -> Option<Rc<Instance>> {
        self.instances.borrow().get(origin.0 as usize).map(|(instance, _)| instance.clone())
    }

    /// An instance's value: as planned, until it is published.
    pub fn value(&self, origin: Origin) -> Option<Value> {
        self.instances.borrow().get(origin.0 as usize).map(|(_, value)| value.clone())
    }

    /// The errors found since the last call.
    pub fn take_errors(&self) -> Diagnostics {
        self.errors.take()
    }

    /// Puts what apply has made in the place of an instance's planned value.
    pub fn publish(&self, origin: Origin, value: &Value) {
        if let Some((_, slot)) = self.instances.borrow_mut().get_mut(origin.0 as usize) {
            *slot = instances::published(value, origin);
        }
        self.is_applying.set(true);
        self.generation.set(self.generation.get() + 1);
    }

    /// The config of an instance, from the results published so far.
    pub fn final_config(&self, instance: &Instance) -> Result<Value, Diagnostics> {
        self.with_results(|walk| instance.config(walk))
    }

    /// The value of a root output, from the results published so far.
    pub fn final_output(&self, name: &Arc<str>) -> Result<Value, Diagnostics> {
        self.with_results(|walk| walk.output(&self.root, name))
    }

    /// Tries the memoised values first, which usually hold all that is needed. If the result has unknowns,
    /// computes them again from the published results.
    fn with_results(
        &self,
        compute: impl Fn(&Walk<'_>) -> Result<Value, Diagnostics>,
    ) -> Result<Value, Diagnostics> {
        self.is_applying.set(true);
        let walk = self.walk(&no_new_instances);
        let mut result = compute(&walk);
        if result.as_ref().is_ok_and(|value| !value.is_wholly_known()) {
            self.fresh_from.set(self.generation.get());
            result = compute(&walk);
        }
        result.map_err(|mut errors| {
            errors.append(self.take_errors());
            errors
        })
    }
}

/// For evaluation that must get by with the instances that there are.
pub fn no_new_instances(visit: &Visit<'_>) -> Result<Value, Diagnostics> {
    let headline = format!("{} is needed, but is not part of the plan", visit.instance.address);
    Err(Code::Internal.error(headline).at(&visit.instance.resource.header).into())
}

impl Walk<'_> {
    /// Evaluates all that is declared. Errors are kept in the evaluation.
    pub fn everything(&self) {
        self.frame(&self.evaluation.root);
    }

    fn frame(&self, frame: &Rc<Frame>) {
        let module = &frame.module;
        module.variables.keys().for_each(|name| drop(self.variable(frame, name)));
        module.locals.keys().for_each(|name| drop(self.local(frame, name)));
        for resource in module.resources.values() {
            drop(self.expansion(frame, Repeated::Resource(resource)));
        }
        for call in module.calls.values() {
            let expansion = self.expansion(frame, Repeated::Call(call));
            for child in expansion.iter().flat_map(|expansion| expansion.frames()) {
                drop(self.waits(child));
                self.frame(child);
            }
        }
        module.outputs.keys().for_each(|name| drop(self.output(frame, name)));
    }

    /// Evaluates the blocks that `selector` reaches into, and what they need.
    pub fn selected(&self, selector: &Selector) {
        let mut frames = vec![self.evaluation.root.clone()];
        for step in &selector.module().0 {
            let called = |frame: &Rc<Frame>| {
                self.expansion(frame, Repeated::Call(frame.module.calls.get(&step.name)?)).ok()
            };
            let expansion: Vec<_> = frames.iter().filter_map(called).collect();
            let wanted = |child: &&Rc<Frame>| {
                step.key == InstanceKey::None
                    || child.caller.as_ref().is_some_and(|caller| caller.key == step.key)
            };
            frames =
                expansion.iter().flat_map(|expansion| expansion.frames()).filter(wanted).cloned().collect();
        }
        for frame in &frames {
            match selector {
                Selector::Module(_) => drop(self.origins_within(frame)),
                Selector::Resource(address) => {
                    let resource = self.evaluation.root.module.resource(address);
                    drop(resource.map(|resource| self.expansion(frame, Repeated::Resource(resource))));
                }
            }
        }
    }

    /// The root outputs that could be evaluated.
    pub fn outputs(&self) -> BTreeMap<Arc<str>, Value> {
        let root = &self.evaluation.root;
        let size_of = |value: &Option<Value>| value.as_ref().map_or(0, Value::size);
        let output = |(name, output): (&Arc<str>, &Output)| {
            let value = self.evaluation.allowance.keep_whole(
                &output.value.span,
                || self.output(root, name).ok(),
                size_of,
            );
            Some((name.clone(), value.map_err(|error| self.report(root, error)).ok()??))
        };
        root.module.outputs.iter().filter_map(output).collect()
    }

    /// Stores errors in the evaluation, with the module calls that led to them. Returns an empty error, so
    /// that callers fail without repeating them.
    fn report(&self, frame: &Frame, errors: impl Into<Diagnostics>) -> Diagnostics {
        self.evaluation.errors.borrow_mut().append(frame.traced(errors.into()));
        Diagnostics::already_reported()
    }

    fn remember_value(
        &self,
        frame: &Frame,
        key: (MemoKind, &Arc<str>),
        compute: impl FnOnce() -> Result<Value, Diagnostics>,
    ) -> Result<Value, Diagnostics> {
        self.remember(&self.evaluation.values, frame, key, Value::is_wholly_known, compute)
    }

    /// Computes a named value once, and reports a cycle if it is asked for while it is being computed.
    fn remember<T: Clone>(
        &self,
        memo: &Memo<T>,
        frame: &Frame,
        (kind, name): (MemoKind, &Arc<str>),
        is_final: fn(&T) -> bool,
        compute: impl FnOnce() -> Result<T, Diagnostics>,
    ) -> Result<T, Diagnostics> {
        let evaluation = self.evaluation;
        let key = (frame.id, kind, name.clone());
        match memo.borrow().get(&key) {
            Some(Slot::Done(value, generation))
                if is_final(value) || *generation >= evaluation.fresh_from.get() =>
            {
                return Ok(value.clone());
            }
            Some(Slot::Failed) => return Err(Diagnostics::already_reported()),
            Some(Slot::Computing(depth)) => {
                return Err(self.report(frame, cycle(&evaluation.following.borrow()[*depth..])));
            }
            Some(Slot::Done(..)) | None => {}
        }
        let depth = evaluation.following.borrow().len();
        if let Some(Followed { span, .. }) = evaluation.following.borrow().get(MAX_REFERENCE_CHAIN) {
            let headline = format!("a chain of references is more than {MAX_REFERENCE_CHAIN} long");
            return Err(self.report(frame, Code::Limit.error(headline).at(span)));
        }
        memo.borrow_mut().insert(key.clone(), Slot::Computing(depth));
        // One expression at the nesting limit needs up to 2 MB of stack in a debug build.
        let result = stacker::maybe_grow(3 << 20, 16 << 20, compute);
        // It may be made of memoised values that are as old as this, whatever has been published since.
        let generation = evaluation.fresh_from.get();
        let slot = result.as_ref().map_or(Slot::Failed, |value| Slot::Done(value.clone(), generation));
        memo.borrow_mut().insert(key, slot);
        result.map_err(|errors| self.report(frame, errors))
    }
}

impl Frame {
    fn traced(&self, errors: Diagnostics) -> Diagnostics {
        let frames =
            std::iter::successors(Some(self), |frame| frame.caller.as_ref().map(|caller| &*caller.frame));
        frames.fold(errors, |errors, frame| match &frame.caller {
            Some(caller) if !errors.0.is_empty() => {
                errors.within(format!("in {}, called at {}", frame.path, caller.call.header))
            }
            _ => errors,
        })
    }
}

/// An error that points at `expr`, and says what its value is.
fn unfit(code: Code, headline: impl Into<String>, expr: &Expr, value: &Value) -> Diagnostic {
    code.error(headline).label(&expr.span, format!("this is {}", value.describe()))
}

/// The error for references that lead from something back to itself.
fn cycle(followed: &[Followed]) -> Diagnostic {
    const SHOWN: usize = 8;
    let references: Vec<_> = followed.iter().map(|one| &one.span).collect();
    let mut names: Vec<_> =
        references.last().into_iter().chain(&references).map(|span| span.text()).collect();
    if names.len() > SHOWN + 1 {
        names.splice(SHOWN..names.len() - 1, ["…"]);
    }
    // A type may know a better way out of a cycle among its own objects.
    let schema = followed.first().and_then(|first| first.schema);
    let is_one_type = followed.iter().all(|one| one.schema.map(|own| own.name) == schema.map(|own| own.name));
    let hints = schema.filter(|_| is_one_type).and_then(|schema| schema.cycle_hints).unwrap_or(CycleHints {
        to_itself: "Put the value that is shared in a local, and refer to that.",
        to_others: "Remove one of these references, or put the value that is shared in a local.",
    });
    let hint = if followed.len() == 1 { hints.to_itself } else { hints.to_others };
    let error = Code::Cycle
        .error("these references form a cycle")
        .detail(format!("Each needs the next to exist first: {}.", names.join(" → ")))
        .hint(hint);
    let closing = references.iter().rev().take(1).map(|span| (span, "this closes the cycle"));
    let others = references.iter().rev().skip(1).take(SHOWN).map(|span| (span, "part of the cycle"));
    closing.chain(others).fold(error, |error, (span, label)| error.label(span, label))
}
