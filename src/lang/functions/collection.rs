//! Functions on maps and objects, and on collections of any kind.

use std::collections::BTreeMap;

use super::list::same_kind_as;
use super::signature::{
    Arguments, CallResult, Flow, Function, Kind, count, function, invalid, strings, unknown_result,
};
use super::string::character_count;
use crate::lang::describe::{other_keys, quote_short};
use crate::lang::eval::budget::SizeCounter;
use crate::lang::{Data, Type, Value, convert};

const MAP: &[(&str, Kind)] = &[("map", Kind::Mapping)];

#[rustfmt::skip]
pub const FUNCTIONS: &[Function] = &[
    function("keys", MAP, Kind::Any, "The keys, sorted.", keys).flow(Flow::Moves),
    function("length", &[("value", Kind::Any)], Kind::Number,
        "The number of elements of a collection, or of characters of a string.", length).flow(Flow::Picks),
    function("lookup", &[("map", Kind::Mapping), ("key", Kind::String), ("default", Kind::Raw)], Kind::Any,
        "The value under the key, or the default when there is no such key.", lookup).requires(2).flow(Flow::Picks),
    function("merge", &[("maps", Kind::Nullable)], Kind::Any,
        "The entries of all the maps; of two with one key, the later wins.", merge).at_least(0).flow(Flow::Moves),
    function("transpose", &[("map", Kind::Mapping)], Kind::Any,
        "A map of lists of strings, with keys and strings exchanged.", transpose),
    function("values", MAP, Kind::Any, "The values, in the order of their keys.",
        |a| Ok(same_kind_as(&a[0], a[0].children().cloned()))).flow(Flow::Moves),
    function("zipmap", &[("keys", Kind::Strings), ("values", Kind::Ordered)], Kind::Any,
        "A map of each key to the value at the same position.", zipmap).flow(Flow::Moves),
];

fn keys(a: &Arguments<'_>) -> CallResult {
    let keys = a.entries(0).iter().map(|(key, _)| Data::String(key.clone()).into());
    Ok(if a[0].outer_type().element().is_some() {
        Value::list(Type::String, keys)
    } else {
        Value::tuple(keys)
    })
}

fn length(a: &Arguments<'_>) -> CallResult {
    match &a[0].data {
        Data::Sequence(sequence) => Ok(count(sequence.items().len())),
        Data::Mapping(mapping) => Ok(count(mapping.entries().len())),
        Data::String(text) => {
            a.evaluator.budget.spend_on(text.len() as u64)?;
            Ok(count(character_count(text)))
        }
        _ => Err(invalid(0, format!("{} has no length", a[0].noun()))),
    }
}

fn lookup(a: &Arguments<'_>) -> CallResult {
    let element = a[0].outer_type().element().cloned().unwrap_or(Type::Any);
    let default = a.get(2).map(|default| convert(default, &element)).transpose();
    let default = default.map_err(|_| invalid(2, "the default must have the type of the map's elements"))?;
    a[0].get(a.text(1)).cloned().or(default).ok_or_else(|| {
        let error = invalid(1, format!("there is no key {}", quote_short(a.text(1))));
        if a.evaluator.quiet {
            return error;
        }
        error.hint(other_keys(a.text(1), &a.entries(0).iter().map(|(key, _)| &**key).collect::<Vec<_>>()))
    })
}

fn merge(a: &Arguments<'_>) -> CallResult {
    let types: Vec<_> = a.iter().map(Value::outer_type).collect();
    if let Some(at) = types.iter().position(|ty| !matches!(ty, Type::Any | Type::Map(_) | Type::Object(_))) {
        let error = invalid(at, format!("a map or an object is required, not {}", types[at].noun()));
        return Err(if types[at].is_sequence() {
            error.hint("To merge a list of maps, write `merge(list...)`.")
        } else {
            error
        });
    }
    let entries = (0..a.len()).flat_map(|at| a.entries(at)).cloned();
    let merged = match types.first() {
        Some(first @ Type::Map(element)) if types.iter().all(|ty| ty == first) => {
            Value::map((**element).clone(), entries)
        }
        _ => Value::object(entries),
    };
    Ok(merged.with_keys_of(a.values))
}

fn transpose(a: &Arguments<'_>) -> CallResult {
    let element = Type::list(Type::String);
    let map = a.converted(0, &Type::map(element.clone()))?;
    let (mut transposed, mut counter) = (BTreeMap::<_, Vec<_>>::new(), SizeCounter::default());
    for (key, list) in map.as_entries().unwrap_or_default() {
        for item in list.as_items().ok_or_else(|| invalid(0, "no list may be null"))? {
            counter.add_size(key.len() as u64)?;
            transposed
                .entry(item.as_str().ok_or_else(|| invalid(0, "no string may be null"))?)
                .or_default()
                .push(key);
        }
    }
    Ok(Value::map(element, transposed.into_iter().map(|(key, list)| (key, strings(list)))))
}

fn zipmap(a: &Arguments<'_>) -> CallResult {
    let (keys, values) = (a.items(0).len(), a.items(1).len());
    if keys != values {
        return Err(invalid(1, format!("there must be as many values as keys: {keys}, not {values}")));
    }
    if !a[0].is_wholly_known() {
        return unknown_result(Type::Any, a);
    }
    let entries = a.texts(0)?.into_iter().zip(a.items(1).iter().cloned());
    let zipped = match a[1].outer_type().element() {
        Some(element) => Value::map(element.clone(), entries),
        None => Value::object(entries),
    };
    Ok(zipped.marked(&a[0].deep_marks()))
}
