//! Clusters, and their resize and upgrade actions.

use serde_json::{Value, json};

use super::conductor::{self, Job};
use super::node_groups::{self, DEFAULT_WORKER};
use super::{
    LABELS, SERVICE, certificates, check_flavors, choose, inherit_labels, label_differences, list,
    patched_fields, present, require_version, save, templates, timestamps, visible,
};
use crate::sandbox::cloud::{Cloud, Kind, Object, new_id};
use crate::sandbox::fields::{COUNT, Field, Mode, POSITIVE, TEXT, Type, check_wsme, field};
use crate::sandbox::json::{Json, plain};
use crate::sandbox::nova;
use crate::sandbox::reply::{ApiError, Reply, Result, refuse};
use crate::sandbox::request::{Caller, Request};

const MAX_PER_PROJECT: i64 = 20;
const FIELDS: &[Field] = &[
    field("cluster_template_id", TEXT).required(),
    field("name", Type::Text(242)).nullable(),
    field("keypair", Type::Name).nullable(),
    field("node_count", COUNT).nullable(),
    field("master_count", POSITIVE).nullable(),
    field("docker_volume_size", POSITIVE).nullable(),
    field("labels", LABELS).nullable(),
    field("merge_labels", Type::Flag).nullable(),
    field("flavor_id", Type::Name).nullable(),
    field("master_flavor_id", Type::Name).nullable(),
    field("create_timeout", COUNT).nullable(),
    field("discovery_url", TEXT).nullable(),
    field("fixed_network", Type::Name).nullable(),
    field("fixed_subnet", Type::Name).nullable(),
    field("floating_ip_enabled", Type::Flag).nullable(),
    field("master_lb_enabled", Type::Flag).nullable(),
];
const FROM_TEMPLATE: &[&str] = &[
    "docker_volume_size",
    "flavor_id",
    "master_flavor_id",
    "fixed_network",
    "fixed_subnet",
    "floating_ip_enabled",
    "master_lb_enabled",
];
const SUMMARY: &[&str] = &[
    "uuid",
    "name",
    "cluster_template_id",
    "keypair",
    "node_count",
    "master_count",
    "docker_volume_size",
    "labels",
    "flavor_id",
    "master_flavor_id",
    "create_timeout",
    "links",
    "stack_id",
    "status",
    "health_status",
    "merge_labels",
];
const NODE_GROUP: Field = field("nodegroup", Type::Name).nullable();
const RESIZE: &[Field] = &[
    field("node_count", COUNT).required(),
    field("nodes_to_remove", Type::List(&TEXT)).nullable(),
    NODE_GROUP,
];
const UPGRADE: &[Field] = &[
    field("cluster_template", Type::Name).required(),
    field("max_batch_size", POSITIVE).nullable(),
    NODE_GROUP,
];

pub fn find(cloud: &Cloud, caller: &Caller, wanted: &str) -> Result<Object> {
    choose(visible(cloud, caller, Kind::Cluster), "Cluster", wanted)
}

pub fn handle(cloud: &mut Cloud, request: &Request, path: &[&str]) -> Result<Reply> {
    let accepted = |id: &str| Reply::wrapped(202, "uuid", id);
    let (cluster, rest) = match (request.method.as_str(), path) {
        ("POST", []) => return create(cloud, request).map(|id| accepted(&id)),
        ("GET", [] | ["detail"]) => {
            visible(cloud, &request.caller, Kind::Cluster)
                .iter()
                .try_for_each(|cluster| check_showable(cloud, cluster))?;
            return list(
                cloud,
                request,
                "clusters",
                visible(cloud, &request.caller, Kind::Cluster),
                |cluster| {
                    let view = view(cloud, request, cluster);
                    if path.is_empty() { view.pick(SUMMARY) } else { view }
                },
            );
        }
        (_, [id, rest @ ..]) => (find(cloud, &request.caller, id)?, rest),
        _ => return Err(ApiError::no_route()),
    };
    match (request.method.as_str(), rest) {
        ("GET", []) => {
            check_showable(cloud, &cluster)?;
            return Ok(Reply::ok(view(cloud, request, &cluster).with(&faults(cloud, &cluster))));
        }
        (_, ["nodegroups", rest @ ..]) => return node_groups::handle(cloud, request, &cluster, rest),
        ("DELETE", []) => {
            conductor::enqueue(cloud, cluster.id(), Job::Delete);
            return Ok(Reply::empty(204));
        }
        ("PATCH", []) => patch(cloud, request, &cluster)?,
        ("POST", ["actions", "resize"]) => {
            require_version(request, 7, "resize")?;
            resize(cloud, &cluster, &check_wsme(RESIZE, &request.body, "cluster_resize_req", Mode::Create)?)?;
        }
        ("POST", ["actions", "upgrade"]) => {
            require_version(request, 8, "upgrade")?;
            let given = check_wsme(UPGRADE, &request.body, "cluster_upgrade_req", Mode::Create)?;
            if let Some(failure) = upgrade(cloud, &request.caller, &cluster, &given)? {
                return Ok(Reply::new(failure.status, (SERVICE.error_body)(&failure)));
            }
        }
        _ => return Err(ApiError::no_route()),
    }
    Ok(accepted(cluster.id()))
}

/// Magnum validates its own answers, and a cluster whose groups are gone fails that.
fn check_showable(cloud: &Cloud, cluster: &Value) -> Result<()> {
    if node_groups::of(cloud, cluster.id()).is_empty() {
        refuse!(
            400,
            "Invalid input for field/attribute master_count. Value: '0'. Value should be greater or equal to 1"
        );
    }
    Ok(())
}

fn view(cloud: &Cloud, request: &Request, cluster: &Value) -> Value {
    let template = cloud.get(Kind::Template, cluster.text("cluster_template_id")).unwrap_or_default();
    let groups = node_groups::of(cloud, cluster.id());
    let (masters, workers): (Vec<_>, Vec<_>) = groups.iter().partition(|group| group["role"] == "master");
    let count = |groups: &[&Object]| groups.iter().map(|group| group.int("node_count")).sum::<i64>();
    let addresses =
        |groups: &[&Object]| groups.iter().flat_map(|group| group.texts("node_addresses")).collect::<Value>();
    present(request, "clusters", cluster).with(&label_differences(&template, cluster)).with(&json!({
        "node_count": count(&workers), "master_count": count(&masters),
        "node_addresses": addresses(&workers), "master_addresses": addresses(&masters),
    }))
}

/// The reasons of a failed cluster's failed groups.
fn faults(cloud: &Cloud, cluster: &Value) -> Value {
    let has_failed = |object: &Value| object.text("status").ends_with("_FAILED");
    let failed = node_groups::of(cloud, cluster.id()).into_iter().filter(|group| has_failed(group));
    let faults: Value =
        failed.map(|group| (group.text("name").to_owned(), group["status_reason"].clone())).collect();
    if has_failed(cluster) { json!({"faults": faults}) } else { json!({}) }
}

fn create(cloud: &mut Cloud, request: &Request) -> Result<String> {
    let caller = &request.caller;
    let given = check_wsme(FIELDS, &request.body, "cluster", Mode::Create)?.without_nulls();
    let template = templates::find(cloud, caller, given.text("cluster_template_id"))?;
    let id = new_id();
    let mut cluster = template.pick(FROM_TEMPLATE).with(&timestamps(cloud)).with(&json!({
        "id": id, "name": format!("cluster-{id}"), "project_id": caller.project, "user_id": caller.user,
        "keypair": template["keypair_id"], "node_count": 1, "master_count": 1, "create_timeout": 60,
        "discovery_url": null, "stack_id": new_id(), "status": "CREATE_IN_PROGRESS", "status_reason": null,
        "health_status": null, "health_status_reason": {}, "api_address": null, "coe_version": null,
        "container_version": null,
    }));
    cluster.merge(&given);
    cluster
        .merge(&json!({"cluster_template_id": template.id(), "labels": inherit_labels(&template, &given)}));
    check(cloud, request, &cluster)?;
    if caller.restricted {
        // Keystone lets no restricted credential make the trust that a cluster needs.
        let reason = format!("Failed to create trustee or trust for Cluster: {id}");
        cluster.merge(&json!({"status": "CREATE_FAILED", "status_reason": reason}));
    }
    cluster.merge(&certificates::new_authority(cloud, cluster.text("name"))?);
    let groups = node_groups::defaults(cloud, &cluster, &template);
    conductor::enqueue(cloud, &id, Job::Create { cluster, groups });
    Ok(id)
}

fn check(cloud: &Cloud, request: &Request, cluster: &Value) -> Result<()> {
    let name = cluster.text("name");
    if !name.starts_with(|c: char| c.is_ascii_alphabetic())
        || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
    {
        refuse!(
            400,
            "Invalid input for field/attribute name. Value: '{name}'. Value should match the pattern \
             ^[a-zA-Z][a-zA-Z0-9_.-]*$"
        );
    }
    if cluster["node_count"] == 0 && request.minor < 10 {
        refuse!(400, "Resizing a nodegroup to zero is not supported in the provided microversion.");
    }
    if cloud.count(Kind::Cluster, "project_id", cluster.project()) >= MAX_PER_PROJECT {
        refuse!(
            403,
            "Resource limit exceeded: You have reached the maximum clusters per project, {MAX_PER_PROJECT}."
        );
    }
    check_flavors(cloud, cluster)?;
    if let Some(name) =
        cluster.given("keypair").filter(|name| nova::find_keypair(cloud, &request.caller, name).is_none())
    {
        refuse!(404, "Unable to find keypair {name}.");
    }
    if cluster.int("master_count") > 1 && !cluster.flag("master_lb_enabled") {
        refuse!(400, "master_count must be 1 when master_lb_enabled is False");
    }
    Ok(())
}

fn patch(cloud: &mut Cloud, request: &Request, cluster: &Value) -> Result<()> {
    let changes = patched_fields(cluster, &request.body)?;
    let is_fixed = |key: &str| !["node_count", "health_status", "health_status_reason"].contains(&key);
    if let Some((key, _)) = changes.entries().find(|(key, value)| is_fixed(key) && cluster[key] != **value) {
        refuse!(400, "cannot change cluster property(ies) {key}.");
    }
    save(cloud, Kind::Cluster, cluster.id(), changes.pick(&["health_status"]));
    if changes.get("node_count").is_some() {
        resize(cloud, cluster, &check_wsme(RESIZE, &changes.pick(&["node_count"]), "patch", Mode::Create)?)?;
    }
    Ok(())
}

/// A cluster has no servers of its own. So that `nodes_to_remove` can be rehearsed, any server whose
/// name starts with the cluster's counts as a node.
fn resize(cloud: &mut Cloud, cluster: &Value, given: &Value) -> Result<()> {
    let group = node_groups::find(cloud, cluster, given.given("nodegroup").unwrap_or(DEFAULT_WORKER))?;
    if group["role"] == "master" {
        refuse!(400, "Resizing a master nodegroup is not supported.");
    }
    let (count, least, most) =
        (given.int("node_count"), group.int("min_node_count"), group.int("max_node_count"));
    if count < least || (most > 0 && count > most) {
        refuse!(
            400,
            "Resizing {} outside the allowed range: min_node_count = {least}, max_node_count = {}",
            group.text("name"),
            plain(&group["max_node_count"])
        );
    }
    conductor::enqueue_change(cloud, &group, cluster.text("status"), json!({"node_count": count}));
    let is_node = |server: &Object| {
        server.project() == cluster.project() && server.text("name").starts_with(cluster.text("name"))
    };
    let named = given.texts("nodes_to_remove").filter_map(|id| cloud.get(Kind::Server, id));
    for server in named.filter(is_node).collect::<Vec<_>>() {
        nova::begin(cloud, &server, nova::Transition::Delete);
    }
    Ok(())
}

/// As in the lab, only `kube_tag` changes, and other node groups need upgrades of their own. A failure of
/// the driver is returned as `Ok`, so that the failed status is not rolled back.
fn upgrade(cloud: &mut Cloud, caller: &Caller, cluster: &Value, given: &Value) -> Result<Option<ApiError>> {
    const INVALID: &str = "Cluster Template is not valid for upgrade:";
    let template = templates::find(cloud, caller, given.text("cluster_template"))?;
    let group = node_groups::find(cloud, cluster, given.given("nodegroup").unwrap_or(DEFAULT_WORKER))?;
    if !group.flag("is_default") && cluster["cluster_template_id"] != template.id() {
        let current = templates::find(cloud, caller, cluster.text("cluster_template_id"))?;
        refuse!(
            409,
            "{INVALID} Nodegroup {} can be upgraded only to match cluster's template ({}).",
            group.text("name"),
            current.text("name")
        );
    }
    // Magnum cannot put its own default on the queue.
    if given.get("max_batch_size").is_none() {
        refuse!(500, "Circular reference detected");
    }
    if !cluster.text("status").ends_with("_COMPLETE") {
        refuse!(400, "Upgrading a cluster when status is {} is not supported.", cluster["status"]);
    }
    let Some(version) = template["labels"].given("kube_tag") else {
        let reason = format!("{INVALID} it has no kube_tag label");
        let failed = json!({"status": "UPDATE_FAILED", "status_reason": reason});
        save(cloud, Kind::NodeGroup, group.id(), failed.clone());
        save(cloud, Kind::Cluster, cluster.id(), failed);
        return Ok(Some(ApiError::new(409, reason)));
    };
    let labels = json!({"labels": group["labels"].clone().with(&json!({"kube_tag": version}))});
    if group.flag("is_default") {
        cloud.patch(
            Kind::Cluster,
            cluster.id(),
            &json!({"cluster_template_id": template.id()}).with(&labels),
        );
        for group in node_groups::of(cloud, cluster.id()).iter().filter(|group| group.flag("is_default")) {
            cloud.patch(Kind::NodeGroup, group.id(), &labels);
        }
    }
    conductor::run(cloud, cluster.id(), Job::ChangeGroup { group: group.id().to_owned(), changes: labels });
    Ok(None)
}
