//! How cloud-provider-openstack names and describes what it makes.

use serde_json::Value as Json;

use crate::providers::ReadJson;

/// The Service of a cluster for which something was made.
#[derive(PartialEq)]
pub struct Owner<'a> {
    pub cluster: &'a str,
    /// `NAMESPACE/NAME`.
    pub service: String,
}

/// Reads a balancer's name or tag. Only the cluster's part can hold a `_`.
fn of_label(label: &str) -> Option<Owner<'_>> {
    let (rest, name) = label.strip_prefix("kube_service_")?.rsplit_once('_')?;
    let (cluster, namespace) = rest.rsplit_once('_')?;
    Some(Owner { cluster, service: format!("{namespace}/{name}") })
}

fn of_description<'a>(document: &'a Json, start: &str, middle: &str) -> Option<Owner<'a>> {
    let (service, cluster) = document.string("description").strip_prefix(start)?.split_once(middle)?;
    Some(Owner { cluster, service: service.to_owned() })
}

/// When a cluster gets a new name, so do its balancers, but their descriptions stay.
pub fn of_balancer(balancer: &Json) -> Option<Owner<'_>> {
    let described = as_created(balancer)?;
    of_label(balancer.string("name")).filter(|named| named.service == described.service)
}

/// A balancer's purpose under the name that its cluster had then.
pub fn as_created(balancer: &Json) -> Option<Owner<'_>> {
    of_description(balancer, "Kubernetes external service ", " from cluster ")
}

/// Each Service that has listeners on a balancer tags it, whoever has made it.
pub fn tenants(balancer: &Json) -> impl Iterator<Item = Owner<'_>> {
    balancer.strings("tags").into_iter().filter_map(of_label)
}

pub fn of_floating_ip(ip: &Json) -> Option<Owner<'_>> {
    of_description(ip, "Floating IP for Kubernetes external service ", " from cluster ")
}

pub fn of_group(group: &Json) -> Option<Owner<'_>> {
    of_description(group, "Security Group for ", " Service LoadBalancer in cluster ")
        .filter(|_| group.string("name").starts_with("lb-sg-"))
}

pub fn cluster_of_volume(volume: &Json) -> Option<&str> {
    volume["metadata"].text("cinder.csi.openstack.org/cluster")
}

/// The PersistentVolumeClaim, if the driver was told it.
pub fn claim_of_volume(volume: &Json) -> Option<String> {
    let part = |name: &str| volume["metadata"].text(&format!("csi.storage.k8s.io/pvc/{name}"));
    Some(format!("{}/{}", part("namespace")?, part("name")?))
}
