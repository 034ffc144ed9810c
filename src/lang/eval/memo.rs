//! Evaluates once what is the same for every instance of a block, or every turn of a `for`.
//! Otherwise `element(a[*].id, count.index)` would be quadratic.

use std::cell::RefCell;
use std::collections::HashMap;

use super::Evaluator;
use super::failure::Evaluated;
use crate::lang::{Span, Value};

/// Values by the address of their syntax, which must outlive them.
#[derive(Default)]
pub struct Memo(RefCell<HashMap<usize, Entry>>);

#[derive(Clone)]
struct Entry {
    value: Value,
    /// So that an error further out explains itself in the same words.
    seen: Vec<(Span, Value)>,
    /// What the work has added to the operands of a term.
    operands: Vec<Value>,
    epoch: u64,
}

/// How far outside itself an expression has looked for something that varies.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reach {
    Instance,
    /// The loop variable at this position.
    Binding(usize),
    Nowhere,
}

impl Evaluator<'_> {
    /// The result of `work`, which evaluates `syntax`.
    pub(super) fn once<T>(&mut self, syntax: &T, work: impl FnOnce(&mut Self) -> Evaluated) -> Evaluated {
        let shared = self.scope.memo();
        if self.is_veiled() || (shared.is_none() && self.bindings.is_empty()) {
            return work(self);
        }
        let (key, epoch) = (std::ptr::from_ref(syntax).addr(), shared.map_or(0, |(_, epoch)| epoch));
        let known = shared.map_or(&self.memo, |(memo, _)| memo).0.borrow().get(&key).cloned();
        if let Some(entry) = known.filter(|entry| entry.epoch == epoch || entry.value.is_wholly_known()) {
            self.seen.extend(entry.seen);
            entry.operands.into_iter().for_each(|operand| self.note_operand(|| operand));
            return Ok(entry.value);
        }
        let (outer, start) = (self.reach.replace(Reach::Nowhere), self.seen.len());
        let noted = self.operands().len();
        let result = work(self);
        let reach = self.reach.get();
        self.reach.set(outer.min(reach));
        if let Some(value) = result.as_ref().ok().filter(|_| reach >= Reach::Binding(self.bindings.len())) {
            let entry = Entry {
                value: value.clone(),
                seen: self.seen[start..].to_vec(),
                operands: self.operands()[noted..].to_vec(),
                epoch,
            };
            shared.map_or(&self.memo, |(memo, _)| memo).0.borrow_mut().insert(key, entry);
        }
        result
    }

    pub(super) fn has_reached(&self, reach: Reach) {
        self.reach.set(self.reach.get().min(reach));
    }
}
