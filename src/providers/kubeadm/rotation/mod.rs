//! The rotation of a cluster's authorities, and of the key that encrypts its Secrets.
//!
//! The cluster's update only makes the new keys, and notes a [`Rotation`]. What a host is given follows from
//! that note, so a node can join, change or be repaired at any stage. The [`turns`] then take the nodes through
//! the stages, once all else in the plan is done.

mod checks;
pub(super) mod schema;
pub(super) mod turns;

use std::collections::{BTreeMap, BTreeSet};

pub(super) use checks::Obstacles;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::cluster::{self, CA_VALIDITY, Cluster};
use super::cluster_schema::{AUTHORITIES, SERVICE_ACCOUNT_KEY};
use super::secrets_keys::SECRETS_KEYS;
use crate::providers::tls::pki::Algorithm;
use crate::providers::{Attributes, Error, Object, ReadJson, Result};

/// In a cluster's `private`.
pub(super) const ROTATION: &str = "rotation";
/// Likewise: the certificate of each CA that the cluster has had before, by which its snapshots are known.
pub(super) const EARLIER_AUTHORITIES: &str = "earlier_authorities";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// Both are accepted, and the old keys are used.
    #[default]
    Trust,
    Issue,
    /// What was made with the old keys is made again: pods, tokens and stored Secrets.
    Move,
    Drop,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Rotation {
    pub stage: Stage,
    /// The old certificates and keys, by attribute. Empty unless the authorities are rotated.
    pub old: BTreeMap<String, String>,
    /// The new CA, signed by the old. With it, a server is accepted by clients that know only the old.
    pub bridge: String,
    pub has_secrets_key: bool,
    /// A restore has brought back an earlier CA's copies, with which pods may have started.
    pub has_restored_pods: bool,
    /// What this stage does once for the whole cluster has been done.
    pub is_open: bool,
    /// The ids of the nodes that are through this stage.
    pub done: BTreeSet<String>,
    /// The pods that were created until then, by the cluster's clock, have the old token.
    pub old_pods_until: Option<i64>,
    /// Only the last stage is left, and `keep_old` holds that back.
    pub is_held: bool,
}

/// The attribute `rotate`.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub struct Numbers {
    authorities: u64,
    secrets_key: u64,
    pub keep_old: bool,
}

impl Stage {
    pub const ALL: [Self; 4] = [Self::Trust, Self::Issue, Self::Move, Self::Drop];

    /// As in "2 of 4, issue anew".
    pub fn title(self) -> String {
        let name = ["trust both", "issue anew", "move over", "drop the old"][self as usize];
        format!("{} of {}, {name}", self as usize + 1, Self::ALL.len())
    }
}

impl Rotation {
    pub fn of(private: &Attributes) -> Result<Option<Self>> {
        cluster::noted(private, ROTATION)
    }

    pub fn has_authorities(&self) -> bool {
        !self.old.is_empty()
    }

    /// Whether this stage has work for the authorities.
    pub fn touches_authorities(&self, stage: Stage) -> bool {
        self.has_authorities() || (self.has_restored_pods && stage == Stage::Move)
    }

    fn enter(&mut self, stage: Stage) {
        (self.stage, self.is_open, self.is_held) = (stage, false, false);
        self.done.clear();
    }
}

/// Makes the new keys that `updated` asks for, and notes their rotation. It may take seconds.
pub(super) fn begin(prior: &Object, mut updated: Object, algorithm: Algorithm) -> Result<Object> {
    let (old, new) = (Cluster::of(prior)?, Cluster::of(&updated)?);
    let encrypts = new.hardening.secrets_encryption;
    let mut rotation = Rotation {
        has_secrets_key: new.rotate.secrets_key > old.rotate.secrets_key
            || encrypts != old.hardening.secrets_encryption,
        ..Rotation::default()
    };
    if new.rotate.authorities > old.rotate.authorities {
        let names = AUTHORITIES.into_iter().flat_map(|[certificate, key, ..]| [certificate, key]);
        rotation.old =
            names.chain([SERVICE_ACCOUNT_KEY]).map(|name| (name.into(), old.pem(name).into())).collect();
        let earlier =
            prior.private.items(EARLIER_AUTHORITIES).iter().cloned().chain([old.ca().cert_pem.into()]);
        updated.private.insert(EARLIER_AUTHORITIES.into(), earlier.collect());
        // With a name of its own, no verifier takes one for the other.
        let suffix = format!("-{}", new.rotate.authorities);
        cluster::generate_keys(&mut updated, &suffix, algorithm)?;
        let name = AUTHORITIES[0][2].to_owned() + &suffix;
        let bridge = old.ca().cross_sign(&name, &Cluster::of(&updated)?.ca(), CA_VALIDITY);
        rotation.bridge = bridge.map_err(|why| Error::new(why).at("rotate"))?;
    }
    if rotation.has_secrets_key && encrypts {
        let mut keys = new.secrets_keys;
        keys.add_later();
        updated.private.insert(SECRETS_KEYS.into(), json!(keys));
    }
    if rotation.has_authorities() || rotation.has_secrets_key {
        updated.private.insert(ROTATION.into(), json!(rotation));
    }
    Ok(updated)
}

/// The Secrets of a snapshot may be in clear, or encrypted with any earlier key. So a restore reads with all keys,
/// and ends with the last stages of a rotation. So does that of a snapshot which `has_earlier_ca`.
pub fn reopen_for_restore(cluster: &mut Object, has_earlier_ca: bool) -> Result<()> {
    let Cluster { rotation, mut secrets_keys, .. } = Cluster::of(cluster)?;
    let may_be_outdated = secrets_keys.read_with_all();
    if may_be_outdated || has_earlier_ca || rotation.is_some() {
        let mut rotation = rotation.unwrap_or(Rotation { stage: Stage::Move, ..Rotation::default() });
        rotation.enter(rotation.stage.min(Stage::Move));
        rotation.has_secrets_key |= may_be_outdated;
        rotation.has_restored_pods |= has_earlier_ca;
        rotation.old_pods_until = None;
        cluster.private.insert(ROTATION.into(), json!(rotation));
        cluster.private.entry(SECRETS_KEYS).and_modify(|stored| *stored = json!(secrets_keys));
    }
    Ok(())
}
