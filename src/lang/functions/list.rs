//! Functions on lists and tuples.

use std::collections::BTreeSet;

use super::signature::{
    Arguments, CallResult, Flow, Function, Kind, count, function, invalid, invalid_call, strings,
    unknown_result,
};
use crate::lang::describe::counted;
use crate::lang::eval::budget::SizeCounter;
use crate::lang::eval::operators::equal;
use crate::lang::{Marks, Number, Type, Value, unify};

#[rustfmt::skip]
pub const FUNCTIONS: &[Function] = &[
    function("alltrue", &[("list", Kind::Bools)], Kind::Bool, "Whether every element is true.",
        |a| Ok(flag(any(a.items(0).iter().map(|item| is_true(item).map(|yes| !yes))).map(|some| !some))))
        .flow(Flow::Searches),
    function("anytrue", &[("list", Kind::Bools)], Kind::Bool, "Whether some element is true.",
        |a| Ok(flag(any(a.items(0).iter().map(is_true))))).flow(Flow::Searches),
    function("chunklist", &[("list", Kind::List), ("size", Kind::Number)], Kind::List,
        "The list in pieces of this size; the last may be shorter.", chunklist).flow(Flow::Moves),
    function("coalescelist", &[("lists", Kind::Raw)], Kind::Any,
        "The first list that is not empty.", coalescelist).at_least(1).flow(Flow::Picks),
    function("compact", &[("list", Kind::Strings)], Kind::Strings, "The list without nulls and empty strings.",
        |a| Ok(strings(a.items(0).iter().filter_map(Value::as_str).filter(|text| !text.is_empty())))),
    function("concat", &[("lists", Kind::Ordered)], Kind::Any,
        "The elements of all the lists, in order.", concat).at_least(1).flow(Flow::Moves),
    function("contains", &[("list", Kind::Sequence), ("value", Kind::Any)], Kind::Bool,
        "Whether the list or set has an element equal to the value.",
        |a| Ok(flag(any(a.items(0).iter().map(|item| equal(item, &a[1])))))).flow(Flow::Searches),
    function("distinct", &[("list", Kind::List)], Kind::List, "The list without repeats, in its order.", distinct),
    function("element", &[("list", Kind::Ordered), ("index", Kind::Number)], Kind::Any,
        "The element at the index, which wraps around at both ends.", element).flow(Flow::Picks),
    function("flatten", &[("list", Kind::Sequence)], Kind::Any,
        "One list of the elements of nested lists.", flatten).flow(Flow::Moves),
    function("index", &[("list", Kind::Ordered), ("value", Kind::Any)], Kind::Number,
        "The position of the first element equal to the value.", index).flow(Flow::Searches),
    function("matchkeys", &[("values", Kind::List), ("keys", Kind::List), ("wanted", Kind::List)], Kind::List,
        "The values whose key, at the same position, is among the wanted ones.", matchkeys).flow(Flow::Moves),
    function("one", &[("list", Kind::Sequence)], Kind::Any,
        "The only element, or null when there is none.", one).flow(Flow::Picks),
    function("range", &[("start", Kind::Number), ("end", Kind::Number), ("step", Kind::Number)], Kind::Numbers,
        "The numbers from the start up to, but without, the end. `range(n)` counts from 0 to below `n`.",
        range).requires(1),
    function("reverse", &[("list", Kind::Sequence)], Kind::Any, "The elements in reverse order.",
        |a| Ok(same_kind_as(&a[0], a.items(0).iter().rev().cloned()))).flow(Flow::Moves),
    function("slice", &[("list", Kind::Ordered), ("start", Kind::Number), ("end", Kind::Number)], Kind::Any,
        "The elements from the start up to, but without, the end.", slice).flow(Flow::Picks),
    function("sort", &[("list", Kind::Strings)], Kind::Strings, "The strings in the order of their code points.",
        sort),
];

/// A list if `model` has one type of element, else a tuple.
pub fn same_kind_as(model: &Value, items: impl IntoIterator<Item = Value>) -> Value {
    match model.outer_type().element() {
        Some(element) => Value::list(element.clone(), items),
        None => Value::tuple(items),
    }
}

/// A three-valued "or", in which `None` is unknown.
fn any(answers: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let mut result = Some(false);
    for answer in answers {
        match answer {
            Some(true) => return answer,
            Some(false) => {}
            None => result = None,
        }
    }
    result
}

fn is_true(value: &Value) -> Option<bool> {
    (!value.is_unknown()).then(|| value.as_bool() == Some(true))
}

fn flag(answer: Option<bool>) -> Value {
    answer.map_or_else(|| Value::unknown(Type::Bool), Value::from)
}

fn chunklist(a: &Arguments<'_>) -> CallResult {
    let size = match a.count(1)? {
        0 => usize::MAX,
        size => size,
    };
    Ok(Value::list(
        a[0].ty(),
        a.items(0).chunks(size).map(|chunk| same_kind_as(&a[0], chunk.iter().cloned())),
    ))
}

fn coalescelist(a: &Arguments<'_>) -> CallResult {
    let is_list = |value: &Value| match value.outer_type() {
        Type::Any => value.is_unknown(),
        ty => matches!(ty, Type::List(_) | Type::Tuple(_)),
    };
    if let Some(at) = a.iter().position(|value| !is_list(value)) {
        return Err(invalid(at, format!("a list is required, not {}", a[at].noun())));
    }
    match (0..a.len()).find(|at| a[*at].is_unknown() || !a.items(*at).is_empty()) {
        Some(at) if a[at].is_unknown() => unknown_result(Type::Any, a),
        Some(at) => Ok(a[at].clone().marked(&a[..at].iter().map(|empty| &empty.marks).collect())),
        None => Err(invalid_call("all the lists are empty")),
    }
}

fn concat(a: &Arguments<'_>) -> CallResult {
    let joined = |lists: &[Value]| lists.iter().flat_map(Value::children).cloned().collect::<Vec<_>>();
    let types: Vec<_> = a.iter().map(Value::outer_type).collect();
    let all_lists = types.iter().all(|ty| matches!(ty, Type::List(_)));
    let Some(common) = all_lists.then(|| unify(&types)).flatten() else {
        return Ok(Value::tuple(joined(a)));
    };
    let lists = a.all_converted(0..a.len(), &common)?;
    let types: Vec<_> = lists.iter().filter(|list| list.children().next().is_some()).map(Value::ty).collect();
    Ok(match types.first().unwrap_or(&common).element() {
        Some(element) if types.iter().all(|ty| *ty == types[0]) => {
            Value::list(element.clone(), joined(&lists))
        }
        _ => Value::tuple(joined(&lists)),
    })
}

fn distinct(a: &Arguments<'_>) -> CallResult {
    let mut seen = BTreeSet::new();
    Ok(same_kind_as(&a[0], a.items(0).iter().filter(|item| seen.insert(*item)).cloned()))
}

fn element(a: &Arguments<'_>) -> CallResult {
    let items = a.items(0);
    let position = a.whole(1)?.checked_rem_euclid(items.len() as i64);
    position.map(|at| items[at as usize].clone()).ok_or_else(|| invalid(0, "the list is empty"))
}

fn flatten(a: &Arguments<'_>) -> CallResult {
    let (mut leaves, mut shape_marks, mut pending) = (Vec::new(), Vec::new(), vec![&a[0]]);
    while let Some(value) = pending.pop() {
        a.evaluator.budget.spend(1)?;
        let ty = value.outer_type();
        if ty.is_sequence() || ty == Type::Any {
            if value.has_unknown_shape() {
                return unknown_result(Type::Any, a);
            }
            shape_marks.push(&value.marks);
        }
        match value.as_items() {
            Some(items) => pending.extend(items.iter().rev()),
            None => leaves.push(value.clone()),
        }
    }
    Ok(Value::tuple(leaves).marked(&shape_marks.into_iter().collect::<Marks>()))
}

fn index(a: &Arguments<'_>) -> CallResult {
    let mut answers = a.items(0).iter().map(|item| equal(item, &a[1])).enumerate();
    match answers.find(|(_, answer)| *answer != Some(false)) {
        Some((position, Some(_))) => Ok(count(position)),
        Some((_, None)) => Ok(Value::unknown(Type::Number)),
        None => {
            Err(invalid(1, "no element of the list is equal to this").hint("To test for it, use `contains`."))
        }
    }
}

fn matchkeys(a: &Arguments<'_>) -> CallResult {
    if a.items(0).len() != a.items(1).len() {
        return Err(invalid(1, "there must be as many keys as values"));
    }
    let common =
        unify(&[a[1].ty(), a[2].ty()]).ok_or_else(|| invalid(2, "these must have the type of the keys"))?;
    let lists = a.all_converted(1..3, &common)?;
    if !lists.iter().all(Value::is_wholly_known) {
        return unknown_result(a[0].ty(), a);
    }
    let wanted: BTreeSet<_> = lists[1].children().collect();
    let kept = a.items(0).iter().zip(lists[0].children()).filter(|(_, key)| wanted.contains(key));
    Ok(same_kind_as(&a[0], kept.map(|(value, _)| value.clone())).marked(&Value::deep_marks_of(&lists)))
}

fn one(a: &Arguments<'_>) -> CallResult {
    match a.items(0) {
        [] => Ok(Value::null(a[0].outer_type().element().cloned().unwrap_or(Type::Any))),
        [only] => Ok(only.clone()),
        many => Err(invalid(0, format!("it has {} elements, and may have one at most", many.len()))),
    }
}

fn range(a: &Arguments<'_>) -> CallResult {
    let zero = Number::from(0);
    let (start, end) = if a.len() == 1 { (&zero, a.number(0)?) } else { (a.number(0)?, a.number(1)?) };
    let step =
        if a.len() == 3 { a.number(2)?.clone() } else { Number::from(if end < start { -1 } else { 1 }) };
    if step == zero {
        return Err(invalid(2, "the step must not be zero"));
    }
    let steps = end.minus(start)?.divided_by(&step)?;
    if steps.is_negative() {
        return Err(invalid(2, "this step leads away from the end"));
    }
    let length = steps.ceil().to_i64().map_or(u64::MAX, i64::unsigned_abs);
    let mut counter = SizeCounter::default();
    counter.add_values(length)?;
    a.evaluator.budget.spend(length.saturating_mul(1 + (start.size() + step.size()) / 2))?;
    let (mut numbers, mut next) = (Vec::new(), start.clone());
    // A rounded step may fall short of the end once more than the quotient says.
    while numbers.len() as u64 <= length && next != *end && (next < *end) != step.is_negative() {
        let following = next.plus(&step)?;
        counter.add_size(next.size())?;
        numbers.push(std::mem::replace(&mut next, following).into());
    }
    Ok(Value::list(Type::Number, numbers))
}

fn slice(a: &Arguments<'_>) -> CallResult {
    let (items, start, end) = (a.items(0), a.count(1)?, a.count(2)?);
    if end > items.len() {
        return Err(invalid(2, format!("the list has only {}", counted(items.len(), "element"))));
    }
    let part = items.get(start..end).ok_or_else(|| invalid(1, "the start must not be after the end"))?;
    a.evaluator.budget.spend(part.len() as u64 / 4)?;
    Ok(same_kind_as(&a[0], part.iter().cloned()))
}

fn sort(a: &Arguments<'_>) -> CallResult {
    let mut texts = a.texts(0)?;
    texts.sort_unstable();
    Ok(strings(texts))
}
