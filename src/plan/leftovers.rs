//! What a deleted cluster leaves in the cloud, as objects to delete.
//!
//! A first plan shows which clusters go. What is then found of each is an observation for a second
//! plan, in which it is a record with no config, and so an ordinary deletion. Such records are
//! never trusted: each later plan drops them, and looks again by the [`Trace`] that they carry.

mod search;
mod trace;

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::prior::Prior;
use crate::graph::Address;
use crate::providers::leftovers::Trace;
use crate::state::{ObjectKey, Record, State};

pub use search::{Search, holdings, searches};

const CLUSTER: &str = "kubeadm_cluster";
const NODE: &str = "kubeadm_node";
const SERVER: &str = "openstack_server";
/// A private note on a cluster that is being deleted, on its subnets, and on its leftovers.
const TRACE: &str = "trace";
/// A private note on a leftover, which tells it from an object of the config.
const LEFT_BEHIND: &str = "left_behind";

/// What one cluster leaves, and where that stands in the order of deletions.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sweep {
    trace: Trace,
    objects: Vec<Swept>,
    /// The nodes, servers and ports that must be gone first, or the controller would make it all again.
    after: Vec<ObjectKey>,
    /// The other objects that get the trace. A subnet outlives whatever is made on it meanwhile.
    carriers: Vec<ObjectKey>,
    notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Swept {
    address: Address,
    record: Record,
    cause: String,
}

fn stored_trace(record: &Record) -> Option<Trace> {
    Trace::deserialize(record.object.private.get(TRACE)?).ok()
}

fn is_leftover(record: &Record) -> bool {
    record.object.private.contains_key(LEFT_BEHIND)
}

fn of_kind<'a>(state: &'a State, kind: &'a str) -> impl Iterator<Item = (&'a ObjectKey, &'a Record)> {
    state
        .objects
        .iter()
        .filter(move |(key, _)| &*key.address.kind == kind)
        .map(|(key, record)| (key, &**record))
}

/// Puts what was found in the place of what an earlier run had found. `stored` is state unrefreshed.
pub(super) fn adopt(prior: &mut Prior, stored: &State, sweeps: &[Sweep]) {
    forget_earlier(prior, stored, sweeps);
    for sweep in sweeps {
        let addresses = || sweep.objects.iter().map(|one| one.address.clone());
        for one in &sweep.objects {
            prior.state.objects.insert(one.address.clone().into(), Arc::new(one.record.clone()));
            prior.history.entry(one.address.clone().into()).or_default().left_by = Some(one.cause.clone());
        }
        for key in &sweep.after {
            amend(&mut prior.state, key, |record| record.dependencies.extend(addresses()));
        }
        let carriers: Vec<_> =
            sweep.carriers.iter().cloned().chain(addresses().map(ObjectKey::from)).collect();
        let trace = serde_json::to_value(&sweep.trace).unwrap_or_default();
        for key in &carriers {
            amend(&mut prior.state, key, |record| {
                drop(record.object.private.insert(TRACE.into(), trace.clone()))
            });
        }
        if let Some(subject) = carriers.first() {
            prior.history.entry(subject.clone()).or_default().notes.extend(sweep.notes.iter().cloned());
        }
    }
}

fn amend(state: &mut State, key: &ObjectKey, change: impl FnOnce(&mut Record)) {
    if let Some(record) = state.objects.get_mut(key) {
        change(Arc::make_mut(record));
    }
}

/// While its cluster is there, a leftover may be in use: a destroy that failed may have been given up.
/// Without the cluster it stays, so that its deletion leads to a search.
fn forget_earlier(prior: &mut Prior, stored: &State, sweeps: &[Sweep]) {
    let clusters = of_kind(stored, CLUSTER).map(|(_, cluster)| cluster.object.id());
    let clusters: BTreeSet<_> = clusters.chain(sweeps.iter().map(|one| &*one.trace.cluster_id)).collect();
    let is_stale = |record: &Record| {
        is_leftover(record) && stored_trace(record).is_none_or(|trace| clusters.contains(&*trace.cluster_id))
    };
    // One that the refresh found gone is in `stored` alone, and one that has moved in `prior` alone.
    let all = stored.objects.iter().chain(&prior.state.objects);
    let stale: BTreeSet<_> =
        all.filter(|(_, record)| is_stale(record)).map(|(key, _)| key.address.clone()).collect();
    if stale.is_empty() {
        return;
    }
    prior.state.objects.retain(|key, _| !stale.contains(&key.address));
    prior.history.retain(|key, _| !stale.contains(&key.address));
    for record in prior.state.objects.values_mut() {
        if record.dependencies.iter().any(|address| stale.contains(address)) {
            Arc::make_mut(record).dependencies.retain(|address| !stale.contains(address));
        }
    }
}
