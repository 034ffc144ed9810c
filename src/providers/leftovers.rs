//! What a cluster's controllers have made in a cloud, and would leave there when the cluster goes.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::Object;

/// What the cloud controller and the CSI driver call a cluster unless they are told.
pub const DEFAULT_NAME: &str = "kubernetes";
/// In the `private` of a cluster that is being deleted, of its subnets, and of its leftovers.
const TRACE: &str = "trace";
const ANNOTATION: &str = "loadbalancer.openstack.org";

/// How to know a cluster's objects. It is stored, and so outlives the nodes that it was read from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Trace {
    pub cluster_id: String,
    /// The cluster's address.
    pub cluster: String,
    /// The provider configuration of its servers.
    pub provider: String,
    /// What its cloud controller may call it.
    pub names: BTreeSet<String>,
    /// The same for its CSI driver.
    pub volume_names: BTreeSet<String>,
    /// Whether its cloud controller may have been left with [`DEFAULT_NAME`].
    pub by_default_name: bool,
    /// A new cluster takes its place, and takes over what bears a name that both have.
    pub replaced: bool,
    pub subnets: BTreeSet<String>,
    /// The ids of its servers and of their ports.
    pub hosts: BTreeSet<String>,
    /// The ids of what an earlier search has found.
    pub found: BTreeSet<String>,
    /// The public addresses that its Services have brought, or ask to keep.
    pub kept_addresses: BTreeSet<String>,
}

/// The ids of a stack's objects and of their parts.
#[derive(Clone, Debug, Default)]
pub struct Holdings {
    pub all: BTreeSet<String>,
    /// Those that the plan deletes.
    pub to_delete: BTreeSet<String>,
}

#[derive(Clone, Debug, Default)]
pub struct LeftBehind {
    pub objects: Vec<Leftover>,
    /// Sentences on what stays.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Leftover {
    pub kind: &'static str,
    /// The Service that it was made for, as `NAMESPACE/NAME`.
    pub service: String,
    pub object: Object,
    /// The ids of what it must be deleted before.
    pub uses: BTreeSet<String>,
}

impl Trace {
    pub fn stored_in(object: &Object) -> Option<Self> {
        Self::deserialize(object.private.get(TRACE)?).ok()
    }

    pub fn store_in(&self, object: &mut Object) {
        object.private.insert(TRACE.into(), serde_json::to_value(self).unwrap_or_default());
    }

    /// What the built-in module adds to a cluster's name, so that no other cluster has it.
    pub fn suffix(&self) -> String {
        format!("-{}", short_id(&self.cluster_id))
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.names.contains(name) && (!self.replaced || name.ends_with(&self.suffix()))
    }

    /// So many clusters have the default name that it counts only beside a tie to one of our nodes.
    pub fn may_be_named(&self, name: &str) -> bool {
        self.is_named(name) || (name == DEFAULT_NAME && self.by_default_name && !self.replaced)
    }
}

pub fn short_id(id: &str) -> &str {
    id.get(..8).unwrap_or(id)
}

impl Leftover {
    /// Only a floating IP has one.
    pub fn public_address(&self) -> Option<&str> {
        self.object.attributes.get("address")?.as_str()
    }
}

impl LeftBehind {
    /// Leaves the floating IPs with these addresses out, and says so.
    pub fn spare(&mut self, addresses: &BTreeSet<String>) {
        self.objects.retain(|one| {
            let kept = one.public_address().filter(|address| addresses.contains(*address));
            self.notes.extend(kept.map(|address| {
                format!("The floating IP {address} is kept: a Service names it, or asks to keep it.")
            }));
            kept.is_none()
        });
    }
}

/// [`Trace::kept_addresses`], from a list of Services. The cloud has no sign of either wish.
pub fn kept_addresses(services: &Json) -> BTreeSet<String> {
    let mut addresses = Vec::new();
    for service in services["items"].as_array().into_iter().flatten() {
        let annotation = |name: &str| &service["metadata"]["annotations"][format!("{ANNOTATION}/{name}")];
        addresses.push(&service["spec"]["loadBalancerIP"]);
        if annotation("keep-floatingip") == "true" {
            let ingress = service["status"]["loadBalancer"]["ingress"].as_array().into_iter().flatten();
            // A Service that shows a host name has its address in the annotation alone.
            addresses.extend(ingress.map(|one| &one["ip"]).chain([annotation("load-balancer-address")]));
        }
    }
    addresses.into_iter().filter_map(Json::as_str).map(str::to_owned).collect()
}
