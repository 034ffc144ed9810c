//! Functions on sets.

use std::collections::BTreeSet;

use super::signature::{Arguments, CallResult, Flow, Function, Kind, function, invalid_call, unknown_result};
use crate::lang::eval::budget::SizeCounter;
use crate::lang::{Type, Value, convert, unify};

const SETS: &[(&str, Kind)] = &[("sets", Kind::Set)];

#[rustfmt::skip]
pub const FUNCTIONS: &[Function] = &[
    function("setintersection", SETS, Kind::Set, "The elements that all the sets have.",
        |a| combine(a, |kept, next| kept.retain(|item| next.contains(item)))).at_least(1),
    function("setproduct", &[("sets", Kind::Sequence)], Kind::Any,
        "Every way to take one element from each: a list if all are lists, else a set.",
        setproduct).at_least(2).flow(Flow::Moves),
    function("setsubtract", &[("set", Kind::Set), ("unwanted", Kind::Set)], Kind::Set,
        "The elements of the first set that the second does not have.",
        |a| combine(a, |kept, next| kept.retain(|item| !next.contains(item)))),
    function("setunion", SETS, Kind::Set, "The elements that any of the sets has.",
        |a| combine(a, |kept, next| kept.extend(next))).at_least(1),
];

fn combine(a: &Arguments<'_>, step: for<'v> fn(&mut BTreeSet<&'v Value>, BTreeSet<&'v Value>)) -> CallResult {
    let untyped = Type::set(Type::Any);
    let typed = a.iter().filter(|set| set.children().next().is_some() || set.ty() != untyped);
    let types: Vec<_> = typed.map(Value::ty).collect();
    let common = if types.is_empty() { Some(untyped) } else { unify(&types) };
    let common = common.ok_or_else(|| invalid_call("the elements of all the sets must have one type"))?;
    let sets = a.all_converted(0..a.len(), &common)?;
    let mut kept = sets[0].children().collect();
    sets[1..].iter().for_each(|set| step(&mut kept, set.children().collect()));
    convert(&Value::tuple(kept.into_iter().cloned()), &common)
        .map_err(|error| invalid_call(error.to_string()))
}

fn setproduct(a: &Arguments<'_>) -> CallResult {
    let lists = a.all_converted(0..a.len(), &Type::list(Type::Any))?;
    if lists.iter().any(Value::is_unknown) {
        return unknown_result(Type::Any, a);
    }
    let factors: Vec<_> = lists.iter().map(|list| list.as_items().unwrap_or_default()).collect();
    let rows = factors.iter().fold(1usize, |rows, factor| rows.saturating_mul(factor.len()));
    let mut counter = SizeCounter::default();
    counter.add_values(rows as u64)?;
    for (list, factor) in lists.iter().zip(&factors) {
        counter.add_size((rows as u64).saturating_mul(list.size() / factor.len().max(1) as u64))?;
    }
    a.evaluator.budget.spend((rows * factors.len()) as u64)?;
    let row = |number: usize| {
        let mut stride = rows;
        Value::tuple(factors.iter().map(|factor| {
            stride /= factor.len();
            factor[number / stride % factor.len()].clone()
        }))
    };
    let ty = Type::Tuple(lists.iter().filter_map(|list| list.ty().element().cloned()).collect());
    Ok(match a.iter().any(Value::is_set) {
        true => Value::set(ty, (0..rows).map(row)),
        false => Value::list(ty, (0..rows).map(row)),
    })
}
