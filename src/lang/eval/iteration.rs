//! `for`, in expressions and in templates.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::budget::Tally;
use super::failure::{Evaluated, Failure, both};
use super::{Evaluator, within};
use crate::lang::ast::{Expr, For, Iteration};
use crate::lang::{Code, Data, Marks, Type, Value};

/// What a `for` expression has gathered so far.
#[derive(Default)]
struct Gathered {
    items: Vec<Value>,
    groups: BTreeMap<Arc<str>, Vec<Value>>,
    /// The marks of the conditions and keys, which decide the shape of the result.
    shape_marks: Vec<Marks>,
    shape_unknown: bool,
    tally: Tally,
}

impl Evaluator<'_> {
    pub(super) fn for_expression(&mut self, expression: &For) -> Evaluated {
        let collection = self.collection(&expression.iteration)?;
        let mut gathered = Gathered { shape_marks: vec![collection.marks.clone()], ..Gathered::default() };
        let outcome = if collection.has_unknown_shape() {
            gathered.shape_unknown = true;
            let parts = [expression.condition.as_ref(), expression.key.as_ref(), Some(&expression.value)];
            self.with_unknown_element(&expression.iteration, &collection, |this| {
                this.note(&parts, &mut gathered)
            })
        } else if let (None, Some(condition)) = (collection.children().next(), &expression.condition) {
            // A condition that no element could satisfy is an error even without elements.
            self.with_unknown_element(&expression.iteration, &collection, |this| {
                this.eval_as(condition, &Type::Bool, "condition").map(drop)
            })
        } else {
            self.each_element(&expression.iteration, &collection, |this| {
                this.gather(expression, &mut gathered)
            })
        };
        let marks: Marks = gathered.shape_marks.iter().collect();
        outcome.map_err(|failure| failure.marked(&marks))?;

        let result = if gathered.shape_unknown {
            let values = gathered.items.iter().chain(gathered.groups.values().flatten());
            Value::unknown(Type::Any).marked(&Value::deep_marks_of(values))
        } else if expression.key.is_none() {
            Value::tuple(gathered.items)
        } else {
            Value::object(gathered.groups.into_iter().filter_map(|(key, mut group)| {
                Some((key, if expression.grouped { Value::tuple(group) } else { group.pop()? }))
            }))
        };
        Ok(result.marked(&marks))
    }

    fn gather(&mut self, expression: &For, gathered: &mut Gathered) -> Evaluated<()> {
        if let Some(condition) = &expression.condition {
            let decision = self.eval_as(condition, &Type::Bool, "condition")?;
            gathered.shaped_by(&decision);
            match decision.as_bool() {
                Some(true) => {}
                Some(false) => return Ok(()),
                None => return self.note(&[expression.key.as_ref(), Some(&expression.value)], gathered),
            }
        }
        let key = expression.key.as_ref().map(|key| self.eval_as(key, &Type::String, "key")).transpose();
        let (key, value) = both(key, self.eval_counted(&expression.value, &mut gathered.tally))?;
        key.iter().for_each(|key| gathered.shaped_by(key));
        let (Some(key @ Value { data: Data::String(name), .. }), Some(key_expr)) = (&key, &expression.key)
        else {
            gathered.items.push(value);
            return Ok(());
        };
        within(gathered.tally.add(key), &key_expr.span)?;
        let group = gathered.groups.entry(name.clone()).or_default();
        group.push(value);
        if group.len() > 1 && !expression.grouped {
            let secret = gathered.shape_marks.iter().any(|marks| marks.sensitive);
            let shown = if secret { "a sensitive value".into() } else { key.describe() };
            return Err(Code::InvalidValue
                .error("two elements give the same key")
                .label(&key_expr.span, format!("this is {shown} twice"))
                .hint(
                    "Make the keys distinct, or put `...` after the value to gather the values of each key.",
                )
                .into());
        }
        Ok(())
    }

    /// Keeps the marks of parts that an unknown makes us skip.
    fn note(&mut self, parts: &[Option<&Expr>], gathered: &mut Gathered) -> Evaluated<()> {
        for part in parts.iter().flatten() {
            gathered.shape_marks.push(self.possible_marks(|this| Ok(this.eval(part)?.deep_marks()))?);
        }
        Ok(())
    }

    /// What is iterated over: a collection, or an unknown that may be one.
    pub(super) fn collection(&mut self, iteration: &Iteration) -> Evaluated {
        self.explaining(|this| {
            let value = this.eval(&iteration.collection)?;
            let ty = value.outer_type();
            if !value.is_null() && !matches!(ty, Type::Bool | Type::Number | Type::String) {
                return Ok(value);
            }
            let fault = Code::InvalidValue
                .error(format!("`for` cannot go through {}", value.noun()))
                .label(&iteration.collection.span, "a list, set, map or object is required")
                .maybe_hint((ty == Type::Number).then(|| "To count up to a number, use `range`.".into()));
            Err(Failure::from(fault).marked(&value.marks))
        })
    }

    /// Stops at the first element that fails, since the others would mostly repeat its error.
    pub(super) fn each_element(
        &mut self,
        iteration: &Iteration,
        collection: &Value,
        mut body: impl FnMut(&mut Self) -> Evaluated<()>,
    ) -> Evaluated<()> {
        for (position, value) in collection.children().enumerate() {
            let key = || match collection.as_entries() {
                Some(entries) => Data::String(entries[position].0.clone()).into(),
                None if collection.is_set() => value.clone(),
                None => Value::from(position as i64),
            };
            self.discreetly(&collection.marks, &iteration.collection.span, |this, marks| {
                this.with_element(iteration, || key().marked(marks), value.clone().marked(marks), &mut body)
            })?;
        }
        Ok(())
    }

    pub(super) fn with_unknown_element(
        &mut self,
        iteration: &Iteration,
        collection: &Value,
        body: impl FnOnce(&mut Self) -> Evaluated<()>,
    ) -> Evaluated<()> {
        let [key, value] = ["key", "value"]
            .map(|role| self.any_element(collection, role).marked(&collection.marks.sensitivity()));
        self.with_element(iteration, || key, value, body)
    }

    fn with_element(
        &mut self,
        iteration: &Iteration,
        key: impl FnOnce() -> Value,
        value: Value,
        body: impl FnOnce(&mut Self) -> Evaluated<()>,
    ) -> Evaluated<()> {
        within(self.budget.spend(1), &iteration.collection.span)?;
        let (bindings, seen) = (self.bindings.len(), self.seen.len());
        self.bindings.extend(iteration.key.as_ref().map(|name| (name.text.clone(), key())));
        self.bindings.push((iteration.value.text.clone(), value));
        let result = self.explaining(body);
        self.bindings.truncate(bindings);
        self.seen.truncate(seen);
        result
    }
}

impl Gathered {
    fn shaped_by(&mut self, value: &Value) {
        self.shape_unknown |= value.is_unknown();
        if !value.marks.is_empty() && self.shape_marks.last() != Some(&value.marks) {
            self.shape_marks.push(value.marks.clone());
        }
    }
}
