//! A stored `kubeadm_node`: its settings, and the phase of its life.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value as Json;

use super::cluster::Flags;
use super::node_schema::parse_taint;
use super::site::Taint;
use super::version::Version;
use super::{CONTROL_PLANE, NODE, SERVER, read, with_port};
use crate::providers::rollout::is_down;
use crate::providers::{Attributes, Inventory, Object, Result, StoredObject};

/// The keys in `private` that hold the [`Phase`].
const JOINED: &str = "joined";
const FOUNDER: &str = "founder";
const CHANGING: &str = "changing";
const LEAVING: &str = "leaving";
/// On a node that a sandbox without simulated clusters has recorded.
pub const ONLY_RECORDED: &str = "simulated";
const PEER_PORT: u16 = 2380;

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Node {
    pub id: String,
    pub cluster_id: String,
    pub role: String,
    pub name: String,
    pub server_id: Option<String>,
    /// Empty until it is chosen.
    pub address: String,
    pub version: String,
    pub containerd_version: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<String>,
    pub kubelet_args: Flags,
    pub authorized_keys: Vec<String>,
    pub install_script: Option<String>,
    pub wait_for_ready: bool,
    pub reboot: Option<String>,
    pub host_settings: String,
    pub kubeadm_settings: String,
    pub backup_settings: String,
    #[serde(skip)]
    pub object: Object,
    #[serde(skip)]
    pub to_delete: bool,
    /// Its server is gone, or it is no longer in the cluster.
    #[serde(skip)]
    pub lost: bool,
}

/// A phase is on record before the step that could leave the node in it, so that a kill loses nothing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    /// kubeadm may have run on it, in part. A founder is the one to run `kubeadm init`.
    Joining {
        is_founder: bool,
    },
    Joined,
    /// Its host may be anywhere between the old settings and the new, and `kubeadm upgrade` may have begun.
    Changing {
        upgrade: Option<Version>,
    },
    /// Its removal has gone too far for it to serve again.
    Leaving,
}

impl Phase {
    pub fn of(private: &Attributes) -> Self {
        let has = |key| private.contains_key(key);
        match private.get(CHANGING) {
            _ if has(LEAVING) => Self::Leaving,
            _ if !has_joined(private) => Self::Joining { is_founder: has(FOUNDER) },
            Some(note) => Self::Changing { upgrade: note.as_str().and_then(Version::parse) },
            None => Self::Joined,
        }
    }

    /// What is added to `private` on entering it.
    pub fn notes(self) -> Attributes {
        let note = match self {
            Self::Joining { is_founder } => is_founder.then_some((FOUNDER, true.into())),
            Self::Joined => Some((JOINED, true.into())),
            Self::Changing { upgrade } => {
                Some((CHANGING, upgrade.map_or(true.into(), |version| version.to_string().into())))
            }
            Self::Leaving => Some((LEAVING, true.into())),
        };
        note.map(|(key, value)| (key.to_owned(), value)).into_iter().collect()
    }

    pub fn is_changing(self) -> bool {
        matches!(self, Self::Changing { .. })
    }
}

/// Whether it has been through a whole join, whatever came after.
pub fn has_joined(private: &Attributes) -> bool {
    private.contains_key(JOINED) || private.contains_key(ONLY_RECORDED)
}

impl Node {
    pub fn of(object: &Object) -> Result<Self> {
        Ok(Self { object: object.clone(), ..read(&object.attributes)? })
    }

    pub fn phase(&self) -> Phase {
        Phase::of(&self.object.private)
    }

    pub fn enter(&mut self, phase: Phase) {
        self.object.private.remove(CHANGING);
        self.object.private.extend(phase.notes());
    }

    pub fn is_control_plane(&self) -> bool {
        self.role == CONTROL_PLANE
    }

    pub fn has_joined(&self) -> bool {
        has_joined(&self.object.private)
    }

    pub fn is_down(&self) -> bool {
        is_down(&self.object)
    }

    /// The newest version that it may be running.
    pub fn furthest_version(&self) -> Option<Version> {
        let attempted = if let Phase::Changing { upgrade } = self.phase() { upgrade } else { None };
        Version::parse(&self.version).max(attempted)
    }

    /// What its host has on record once it has joined.
    pub fn membership(&self) -> String {
        format!("{} {}", self.name, self.id)
    }

    pub fn ssh(&self) -> &Json {
        self.object.attributes.get("ssh").unwrap_or(&Json::Null)
    }

    pub fn host(&self) -> &str {
        self.ssh()["host"].as_str().unwrap_or_default()
    }

    /// For a node that cannot be brought back.
    pub fn replacement_hint(&self, inventory: &Inventory) -> Option<String> {
        Some(format!("If it is dead for good, pass:\n{}", self.replacement_flag(inventory)?))
    }

    /// The server under it, if state has that.
    pub fn server(&self, inventory: &Inventory) -> Option<StoredObject> {
        inventory.find(SERVER, self.server_id.as_ref()?)
    }

    pub fn replacement_flag(&self, inventory: &Inventory) -> Option<String> {
        let whole = self.server(inventory).or_else(|| inventory.find(NODE, &self.id))?;
        Some(format!("--replace '{}'", whole.address))
    }

    /// Of its member of etcd.
    pub fn peer_url(&self) -> String {
        format!("https://{}", with_port(&self.address, PEER_PORT))
    }

    pub fn taint_objects(&self) -> Vec<Taint> {
        let parts =
            self.taints.iter().filter_map(|taint| parse_taint(taint)).map(|parts| parts.map(String::from));
        parts.map(|[key, value, effect]| Taint { key, value, effect, time_added: None }).collect()
    }

    /// Whether one of its `taints` has this key and effect.
    pub fn declares(&self, live: &Taint) -> bool {
        let mut own = self.taints.iter().filter_map(|taint| parse_taint(taint));
        own.any(|[key, _, effect]| live.key == key && live.effect == effect)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_phase_is_read_back_and_an_upgrade_that_was_cut_short_may_have_reached_its_version() {
        let mut node = Node { version: "1.33.4".into(), ..Node::default() };
        let phases = [
            (Phase::Joining { is_founder: false }, 33),
            (Phase::Joining { is_founder: true }, 33),
            (Phase::Joined, 33),
            (Phase::Changing { upgrade: None }, 33),
            (Phase::Changing { upgrade: Version::parse("1.34.3") }, 34),
            (Phase::Joined, 33),
            (Phase::Leaving, 33),
        ];
        for (phase, minor) in phases {
            node.enter(phase);
            assert_eq!((node.phase(), node.furthest_version().unwrap().minor), (phase, minor));
        }
    }
}
