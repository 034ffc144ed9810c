//! Evaluates `for`, in expressions and in templates.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::budget::SizeCounter;
use super::failure::{Evaluated, Failure, both};
use super::{Evaluator, limit_at};
use crate::lang::ast::{Expr, For, Iteration};
use crate::lang::{Code, Data, Marks, Type, Value};

/// The result of a `for` expression so far.
#[derive(Default)]
struct ForResult {
    items: Vec<Value>,
    groups: BTreeMap<Arc<str>, Vec<Value>>,
    /// The marks of the conditions and keys, which decide the shape of the result.
    shape_marks: Vec<Marks>,
    shape_unknown: bool,
    counter: SizeCounter,
}

impl Evaluator<'_> {
    pub(super) fn for_expression(&mut self, expression: &For) -> Evaluated {
        let collection = self.collection(&expression.iteration)?;
        let mut collected = ForResult { shape_marks: vec![collection.marks.clone()], ..ForResult::default() };
        let outcome = if collection.has_unknown_shape() {
            collected.shape_unknown = true;
            let parts = [expression.condition.as_ref(), expression.key.as_ref(), Some(&expression.value)];
            self.with_unknown_element(&expression.iteration, &collection, |this| {
                this.add_marks_of(&parts, &mut collected)
            })
        } else if let (None, Some(condition)) = (collection.children().next(), &expression.condition) {
            // A condition that no element could satisfy is an error even without elements.
            self.with_unknown_element(&expression.iteration, &collection, |this| {
                this.eval_as(condition, &Type::Bool, "condition").map(drop)
            })
        } else {
            self.each_element(&expression.iteration, &collection, |this| {
                this.add_element(expression, &mut collected)
            })
        };
        let marks: Marks = collected.shape_marks.iter().collect();
        outcome.map_err(|failure| failure.marked(&marks))?;

        let result = if collected.shape_unknown {
            let values = collected.items.iter().chain(collected.groups.values().flatten());
            Value::unknown(Type::Any).marked(&Value::deep_marks_of(values))
        } else if expression.key.is_none() {
            Value::tuple(collected.items)
        } else {
            Value::object(collected.groups.into_iter().filter_map(|(key, mut group)| {
                Some((key, if expression.grouped { Value::tuple(group) } else { group.pop()? }))
            }))
        };
        Ok(result.marked(&marks))
    }

    fn add_element(&mut self, expression: &For, collected: &mut ForResult) -> Evaluated<()> {
        if let Some(condition) = &expression.condition {
            let decision = self.eval_as(condition, &Type::Bool, "condition")?;
            collected.shaped_by(&decision);
            match decision.as_bool() {
                Some(true) => {}
                Some(false) => return Ok(()),
                None => {
                    return self.add_marks_of(&[expression.key.as_ref(), Some(&expression.value)], collected);
                }
            }
        }
        let key = expression.key.as_ref().map(|key| self.eval_as(key, &Type::String, "key")).transpose();
        let (key, value) = both(key, self.eval_counted(&expression.value, &mut collected.counter))?;
        key.iter().for_each(|key| collected.shaped_by(key));
        let (Some(key @ Value { data: Data::String(name), .. }), Some(key_expr)) = (&key, &expression.key)
        else {
            collected.items.push(value);
            return Ok(());
        };
        limit_at(collected.counter.add(key), &key_expr.span)?;
        let group = collected.groups.entry(name.clone()).or_default();
        group.push(value);
        if group.len() > 1 && !expression.grouped {
            let secret = collected.shape_marks.iter().any(|marks| marks.sensitive);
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

    /// Evaluates parts that are skipped because of an unknown, only for their marks.
    fn add_marks_of(&mut self, parts: &[Option<&Expr>], collected: &mut ForResult) -> Evaluated<()> {
        for part in parts.iter().flatten() {
            collected.shape_marks.push(self.possible_marks(|this| Ok(this.eval(part)?.deep_marks()))?);
        }
        Ok(())
    }

    /// Evaluates what is iterated over, which must be a collection or an unknown that may be one.
    pub(super) fn collection(&mut self, iteration: &Iteration) -> Evaluated {
        self.with_reference_values(|this| {
            let value = this.eval(&iteration.collection)?;
            let ty = value.outer_type();
            if !value.is_null() && !matches!(ty, Type::Bool | Type::Number | Type::String) {
                return Ok(value);
            }
            let error = Code::InvalidValue
                .error(format!("`for` cannot go through {}", value.noun()))
                .label(&iteration.collection.span, "a list, set, map or object is required")
                .maybe_hint((ty == Type::Number).then(|| "To count up to a number, use `range`.".into()));
            Err(Failure::from(error).marked(&value.marks))
        })
    }

    /// Runs `body` with the loop variables bound to each element. It stops at the first failure, since the
    /// other elements would mostly repeat that error.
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
            self.on_element(&collection.marks, &iteration.collection.span, |this, marks| {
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
        limit_at(self.budget.spend(1), &iteration.collection.span)?;
        let (bindings, seen) = (self.bindings.len(), self.seen.len());
        self.bindings.extend(iteration.key.as_ref().map(|name| (name.text.clone(), key())));
        self.bindings.push((iteration.value.text.clone(), value));
        let result = self.with_reference_values(body);
        self.bindings.truncate(bindings);
        self.seen.truncate(seen);
        result
    }
}

impl ForResult {
    fn shaped_by(&mut self, value: &Value) {
        self.shape_unknown |= value.is_unknown();
        if !value.marks.is_empty() && self.shape_marks.last() != Some(&value.marks) {
            self.shape_marks.push(value.marks.clone());
        }
    }
}
