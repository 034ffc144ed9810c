//! The part of a schema that rollouts read, and the notes on whether an object is in service.
//!
//! A rollout replaces *units*. A unit is a machine with all that goes when it goes: its node, its load
//! balancer members and its attachments. Each of these types has a [`Role`], and *ties*: the attributes
//! that name another object of the same unit, as in `network.port_id`.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{Schema, identity};
use crate::lang::Value;
use crate::state::{Attributes, Object};

/// In `private`.
const DOWN: &str = "down";
const REPAIR: &str = "repair";
const NEEDED: &str = "needed";
const UNREACHED: &str = "unreached";
const MACHINE_GONE: &str = "machine_gone";
/// Nodes of one resource that differ in this label roll apart.
pub const POOL_LABEL: &str = "kplan/pool";
/// The kind of [`Claim`](super::Claim) that a node has on its host.
pub const HOST_CLAIM: &str = "host";

/// Only a [`Definition`](super::Definition) gives the two roles that serve, since it takes their health check.
#[derive(Clone, Copy)]
pub enum Role {
    /// A Kubernetes node, in the cluster that its `cluster_id` names. The function is given both. Its
    /// create is preceded by `prepare`; that and an update are followed by `await_ready`.
    Node(fn(&Value, &Value) -> NodeKind),
    /// What a node runs on. The function says whether it is meant to be switched off.
    Machine(fn(&Value) -> bool),
    /// A load balancer's member: the first of a unit to leave service, and the last to be seen healthy.
    Member,
    /// A port, volume, address or file, which has no health of its own.
    Attachment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NodeKind {
    /// A control plane that runs a member of etcd, and so counts for the quorum.
    EtcdMember,
    /// A control plane of a cluster with an external etcd.
    ControlPlane,
    Worker,
}

impl Schema {
    #[must_use]
    pub fn machine(self, is_off: fn(&Value) -> bool, ties: &'static [&'static str]) -> Self {
        self.with_role(Role::Machine(is_off), ties)
    }

    #[must_use]
    pub fn attachment(self, ties: &'static [&'static str]) -> Self {
        self.with_role(Role::Attachment, ties)
    }

    pub(super) fn with_role(mut self, role: Role, ties: &'static [&'static str]) -> Self {
        (self.capabilities.role, self.capabilities.ties) = (Some(role), ties);
        self
    }

    pub fn role(&self) -> Option<Role> {
        self.capabilities.role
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

    pub fn is_member(&self) -> bool {
        matches!(self.role(), Some(Role::Member))
    }

    /// The identities of what `own`, a value of this type, names in its ties.
    pub fn ties<'a>(&'a self, own: &'a Value) -> impl Iterator<Item = Cow<'a, str>> {
        let named = move |tie: &&'static str| tie.split('.').fold(vec![own], step_into);
        self.capabilities.ties.iter().flat_map(named).filter_map(identity)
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

/// Whether it was out of service, when it was last read.
pub fn is_down(object: &Object) -> bool {
    object.private.contains_key(DOWN)
}

pub fn set_down(object: &mut Object, down: bool) {
    set_flag(object, DOWN, down);
}

fn set_flag(object: &mut Object, key: &str, holds: bool) {
    match holds {
        true => object.private.insert(key.into(), true.into()),
        false => object.private.remove(key),
    };
}

/// Whether its cluster may have no quorum until it is back.
pub fn is_needed(object: &Object) -> bool {
    object.private.contains_key(NEEDED)
}

pub fn set_needed(object: &mut Object, needed: bool) {
    set_flag(object, NEEDED, needed);
}

/// Whether it is a control plane whose host did not answer, when it was last read.
pub fn is_unreached(object: &Object) -> bool {
    object.private.contains_key(UNREACHED)
}

pub fn set_unreached(object: &mut Object, unreached: bool) {
    set_flag(object, UNREACHED, unreached);
}

/// What a refresh says of a node that is down, and that `repair` may bring back.
#[derive(Serialize, Deserialize)]
pub struct Repair {
    /// What is wrong, and what will be done. It completes "because …".
    pub reason: String,
    /// Its cluster needs it back even to replace it.
    pub is_vital: bool,
}

pub fn repair_of(object: &Object) -> Option<Repair> {
    Repair::deserialize(object.private.get(REPAIR)?).ok()
}

pub fn set_repair(object: &mut Object, repair: Option<Repair>) {
    match repair {
        Some(repair) => object.private.insert(REPAIR.into(), serde_json::json!(repair)),
        None => object.private.remove(REPAIR),
    };
}

pub fn mark_repaired(object: &mut Object) {
    set_down(object, false);
    set_repair(object, None);
}

/// For a node, whether the machine under it has been deleted, with all that it held.
pub fn is_machine_gone(private: &Attributes) -> bool {
    private.contains_key(MACHINE_GONE)
}

pub fn mark_machine_gone(node: &mut Object) {
    set_down(node, true);
    node.private.insert(MACHINE_GONE.into(), true.into());
}
