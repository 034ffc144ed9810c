//! The order of a set's elements, which shows when it is turned into a list.

use std::fmt::Write;

use super::{Data, Value};

/// Sorts and drops repeats. Collections are ordered by a spelling of their contents, as Terraform
/// orders them, so that `{port = 443}` comes before `{port = 80}` in both.
pub fn arrange(items: &mut Vec<Value>) {
    items.sort();
    items.dedup_by(|a, b| a.same_as(b));
    let collections = items.partition_point(|item| !item.is_unknown() && !item.is_null());
    if items.first().is_some_and(|first| first.depth() > 0) {
        items[..collections].sort_by_cached_key(|item| {
            let mut spelling = String::new();
            spell(item, &mut spelling);
            spelling
        });
    }
}

fn spell(value: &Value, out: &mut String) {
    match &value.data {
        Data::Null(_) => out.push('~'),
        Data::Unknown(_) => out.push('?'),
        Data::Bool(flag) => out.push(if *flag { 'T' } else { 'F' }),
        Data::Number(number) => _ = write!(out, "{number}"),
        Data::String(text) => _ = write!(out, "{text:?}"),
        Data::Sequence(sequence) => {
            out.push('[');
            for item in sequence.items() {
                spell(item, out);
                out.push(';');
            }
            out.push(']');
        }
        Data::Mapping(mapping) => {
            out.push('{');
            for (key, value) in mapping.entries() {
                _ = write!(out, "{key:?}:");
                spell(value, out);
                out.push(';');
            }
            out.push('}');
        }
    }
}
