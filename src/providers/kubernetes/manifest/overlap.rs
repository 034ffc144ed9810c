//! Objects that are in two manifests, or that move from one to another.

use std::collections::BTreeMap;

use super::{KIND, patches};
use crate::providers::kubernetes::ObjectRef;
use crate::providers::kubernetes::documents::{Document, parse};
use crate::providers::prelude::*;

/// The manifests that have each object, by its cluster, kind and name.
type Holders = BTreeMap<(String, String), Vec<Holder>>;

struct Holder {
    peer: usize,
    document: Document,
    object: ObjectRef,
}

impl Holder {
    /// Without the cluster, nothing says whether a kind has namespaces, but for the commonest.
    fn shares_with(&self, other: &Self) -> bool {
        let kind = &self.object.kind;
        let global = self.object.is_definition() || kind == "Namespace" || kind.starts_with("ClusterRole");
        self.peer != other.peer && (global || self.object.namespace == other.object.namespace)
    }
}

fn holders<'a>(peers: &[Peer<'a>], stage: fn(&Peer<'a>) -> Option<&'a Value>) -> Holders {
    let mut holders = Holders::new();
    for (peer, manifest) in peers.iter().enumerate().filter(|(_, peer)| peer.kind() == KIND) {
        let Some(manifest) = stage(manifest) else { continue };
        let [cluster, namespace] = ["cluster_id", "namespace"].map(|name| identity(manifest.field(name)));
        let Some((cluster, namespace)) = cluster.zip(namespace) else { continue };
        let [content, changes] =
            ["content", "patches"].map(|name| manifest.field(name).as_str().unwrap_or_default());
        for document in
            parse(content).and_then(|documents| patches::apply(documents, changes)).unwrap_or_default()
        {
            let object = document.reference(&namespace);
            let name = ObjectRef { namespace: None, ..object.clone() }.to_string();
            holders.entry((cluster.to_string(), name)).or_default().push(Holder { peer, document, object });
        }
    }
    holders
}

/// Each object that one manifest gives up and another takes anew: the old owner, the new one and its name.
fn handovers(peers: &[Peer<'_>], after: &Holders) -> Vec<(usize, usize, String)> {
    let before = holders(peers, |peer| peer.prior);
    let mut moves = Vec::new();
    for (old, new) in before.iter().filter_map(|(key, old)| Some((old, after.get(key)?))) {
        let outside = |all: &[Holder], one: &Holder| all.iter().all(|other| other.peer != one.peer);
        for old_owner in old.iter().filter(|old_owner| outside(new, old_owner)) {
            let new_owners =
                new.iter().filter(|new_owner| outside(old, new_owner) && new_owner.shares_with(old_owner));
            moves.extend(
                new_owners.map(|new_owner| {
                    (old_owner.peer, new_owner.peer, new_owner.document.written.to_string())
                }),
            );
        }
    }
    moves
}

/// The new owner is applied first, so that the old one finds the object shared and does not delete it.
pub fn handover_edges(peers: &[Peer<'_>]) -> Vec<(usize, usize)> {
    if peers.iter().all(|peer| peer.prior.is_none() || peer.prior == peer.planned) {
        return Vec::new();
    }
    let moves = handovers(peers, &holders(peers, |peer| peer.planned)).into_iter();
    moves
        .filter(|&(old_owner, ..)| !peers[old_owner].deletes())
        .map(|(old_owner, new_owner, _)| (old_owner, new_owner))
        .collect()
}

pub fn check(peers: &[Peer<'_>]) -> Vec<Finding> {
    let after = holders(peers, |peer| peer.planned);
    let mut findings = Vec::new();
    let mut moves = handovers(peers, &after);
    moves.sort();
    moves.dedup_by_key(|(old_owner, new_owner, _)| (*old_owner, *new_owner));
    for (old_owner, new_owner, object) in
        moves.into_iter().filter(|&(old_owner, ..)| peers[old_owner].deletes())
    {
        let headline =
            format!("{object} may be deleted with {}, and then made anew", peers[old_owner].address);
        let hint = "For a renamed block, write a `moved` block. Otherwise apply this one first, and remove that one later.";
        let problem = Problem::general(headline).hint(hint);
        findings.push(Finding::warning(new_owner, problem));
    }
    for all in after.values() {
        let pairs =
            all.iter().enumerate().flat_map(|(at, one)| all[..at].iter().map(move |other| (one, other)));
        for (one, other) in pairs.filter(|(one, other)| one.shares_with(other)) {
            let fields =
                one.document.body.as_object().into_iter().flatten().filter(|(key, _)| *key != "apiVersion");
            let Some(field) = conflict(fields, &other.document.body) else { continue };
            let headline = format!("two manifests disagree on `{field}` of {}", one.document.written);
            let problem = Problem::general(headline).detail(format!(
                "The other is {}. Each apply would undo the other's.",
                peers[other.peer].address
            ));
            findings.push(Finding::error(one.peer, problem));
        }
    }
    findings
}

/// A scalar that both state, with different values. Lists are passed over, since they may merge.
fn conflict<'a>(fields: impl IntoIterator<Item = (&'a String, &'a Json)>, other: &Json) -> Option<String> {
    fields.into_iter().find_map(|(key, value)| match (value, &other[key]) {
        (Json::Object(fields), other) => Some(format!("{key}.{}", conflict(fields, other)?)),
        (Json::Array(_) | Json::Null, _) | (_, Json::Null) => None,
        (value, other) => (value != other).then(|| key.clone()),
    })
}
