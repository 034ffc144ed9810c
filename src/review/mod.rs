//! Renders a [`Plan`](crate::plan::Plan) for people and programs to review. It decides nothing, and
//! knows a resource type only by its schema.

mod exposure;
pub mod json;
pub mod markdown;
mod origin;
pub mod picture;
pub mod text;

use std::collections::BTreeMap;

/// The values for each key, in the order in which they came.
fn grouped<K: Ord, V>(pairs: impl IntoIterator<Item = (K, V)>) -> BTreeMap<K, Vec<V>> {
    let mut groups = BTreeMap::<K, Vec<V>>::new();
    pairs.into_iter().for_each(|(key, value)| groups.entry(key).or_default().push(value));
    groups
}
