//! The order of a set's elements, which shows when it is turned into a list.

use std::fmt::Write;

use super::{Data, Value};

/// Collections are sorted by a text form of their contents, as in Terraform, so that `{port = 443}` comes
/// before `{port = 80}` in both.
pub fn sort_and_dedup(items: &mut Vec<Value>) {
    items.sort();
    items.dedup_by(|a, b| a.same_as(b));
    let collections = items.partition_point(|item| !item.is_unknown() && !item.is_null());
    if items.first().is_some_and(|first| first.depth() > 0) {
        items[..collections].sort_by_cached_key(|item| {
            let mut key = String::new();
            write_sort_key(item, &mut key);
            key
        });
    }
}

fn write_sort_key(value: &Value, out: &mut String) {
    match &value.data {
        Data::Null(_) => out.push('~'),
        Data::Unknown(_) => out.push('?'),
        Data::Bool(flag) => out.push(if *flag { 'T' } else { 'F' }),
        Data::Number(number) => _ = write!(out, "{number}"),
        Data::String(text) => _ = write!(out, "{text:?}"),
        Data::Sequence(sequence) => {
            out.push('[');
            for item in sequence.items() {
                write_sort_key(item, out);
                out.push(';');
            }
            out.push(']');
        }
        Data::Mapping(mapping) => {
            out.push('{');
            for (key, value) in mapping.entries() {
                _ = write!(out, "{key:?}:");
                write_sort_key(value, out);
                out.push(';');
            }
            out.push('}');
        }
    }
}
