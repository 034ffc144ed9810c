//! What a rollout needs to know of a type: its place in a unit, and whether an object serves.

use std::borrow::Cow;

use super::{Object, Schema, identity};
use crate::lang::Value;

/// In `private`.
const DOWN: &str = "down";
/// Nodes of one resource that differ in this label roll apart.
const POOL_LABEL: &str = "kplan/pool";

/// A type's place in a unit.
#[derive(Clone, Copy)]
pub struct Place {
    pub role: Role,
    /// The attributes that name another object of the same unit, as in `network.port_id`.
    pub ties: &'static [&'static str],
}

#[derive(Clone, Copy)]
pub enum Role {
    /// It always leads a unit, in the cluster that its `cluster_id` names. The function is given both.
    Node(fn(&Value, &Value) -> Standing),
    /// What a node runs on. The function says whether it is meant to be switched off.
    Machine(fn(&Value) -> bool),
    /// It sends traffic to the unit: the first to leave service, and the last to be seen healthy.
    Front,
    Fitting,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    /// A control plane that is one of a quorum.
    Voter,
    /// A control plane whose data is elsewhere.
    Leading,
    Worker,
}

impl Schema {
    #[must_use]
    pub fn in_unit(self, role: Role, ties: &'static [&'static str]) -> Self {
        Self { place: Some(Place { role, ties }), ..self }
    }

    pub fn role(&self) -> Option<Role> {
        self.place.map(|place| place.role)
    }

    pub fn is_node(&self) -> bool {
        matches!(self.role(), Some(Role::Node(_)))
    }

    pub fn is_machine(&self) -> bool {
        matches!(self.role(), Some(Role::Machine(_)))
    }

    pub fn is_switched_off(&self, value: &Value) -> bool {
        matches!(self.role(), Some(Role::Machine(is_off)) if is_off(value))
    }

    pub fn is_front(&self) -> bool {
        matches!(self.role(), Some(Role::Front))
    }

    /// The identities of what `own`, a value of this type, names in its ties.
    pub fn ties<'a>(&'a self, own: &'a Value) -> impl Iterator<Item = Cow<'a, str>> {
        let named = move |tie: &&'static str| tie.split('.').fold(vec![own], step_into);
        self.place.iter().flat_map(|place| place.ties).flat_map(named).filter_map(identity)
    }

    /// Whether `own` names `other` in one of its ties.
    pub fn is_tied(&self, own: &Value, other: &Value) -> bool {
        self.ties(own).any(|tie| holds(other, &tie))
    }
}

fn step_into<'a>(values: Vec<&'a Value>, name: &str) -> Vec<&'a Value> {
    let blocks = values.into_iter().flat_map(|value| value.as_items().unwrap_or(std::slice::from_ref(value)));
    blocks.map(|block| block.field(name)).collect()
}

/// The pool that a node's labels put it in.
pub fn pool_of(node: &Value) -> Option<&str> {
    node.field("labels").field(POOL_LABEL).as_str().filter(|_| !node.field("labels").holds_sensitive())
}

/// Whether a string with this [`identity`] is anywhere in `value`.
pub fn holds(value: &Value, wanted: &str) -> bool {
    !wanted.is_empty()
        && (identity(value).is_some_and(|own| own == wanted)
            || value.children().any(|child| holds(child, wanted)))
}

/// Whether it was seen not to serve, when it was last read.
pub fn is_down(object: &Object) -> bool {
    object.private.contains_key(DOWN)
}

pub fn set_down(object: &mut Object, down: bool) {
    match down {
        true => object.private.insert(DOWN.into(), true.into()),
        false => object.private.remove(DOWN),
    };
}
