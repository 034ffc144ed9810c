//! Answers the reads that kplan never makes but the `openstack` command line does.

use super::prelude::*;
use super::seed::{ACCOUNTS, REGION};

/// `service` is a path prefix, and `path` starts with the API's version.
pub fn answer(service: &str, cloud: &Cloud, request: &Request, path: &[&str]) -> Option<Reply> {
    let path = path.get(1..).filter(|_| request.method == "GET")?;
    let caller = &request.caller;
    let linked =
        |object: Value| object.with(&json!({"links": {"self": format!("{}{}", request.root, request.path)}}));
    let region = || linked(json!({"id": REGION, "description": "", "parent_region_id": null}));
    let (key, value) = match (service, path) {
        ("identity", ["regions"]) => ("regions", json!([region()])),
        ("identity", ["regions", REGION]) => ("region", region()),
        ("identity", ["domains", "default"]) => {
            ("domain", linked(json!({"id": "default", "name": "Default", "enabled": true})))
        }
        ("identity", ["users", id]) if caller.admin || caller.user == *id => {
            let account = ACCOUNTS.into_iter().find(|account| account.user_id() == *id)?;
            ("user", linked(json!({"id": id, "name": account.name, "domain_id": "default", "enabled": true})))
        }
        // The client finds a group here before it adds it to a server.
        ("compute", ["os-security-groups"]) if request.minor < 36 => {
            let groups = cloud.referring(Kind::SecurityGroup, "project_id", &caller.project);
            let views = groups.iter().map(|group| group.pick(&["id", "name", "description"]));
            ("security_groups", views.collect())
        }
        ("load-balancer", ["lbaas", "loadbalancers", id, "stats"]) => {
            cloud.get(Kind::Balancer, id).filter(|balancer| caller.owns(balancer))?;
            let counters =
                ["active_connections", "total_connections", "bytes_in", "bytes_out", "request_errors"];
            ("stats", counters.into_iter().map(|counter| (counter, 0)).collect())
        }
        _ => (always_empty_list(service, path)?, json!([])),
    };
    Some(Reply::show(key, value))
}

/// The key of a list that is always empty, since the sandbox cannot create such objects.
fn always_empty_list(service: &str, path: &[&str]) -> Option<&'static str> {
    Some(match (service, path.strip_suffix(&["detail"]).unwrap_or(path)) {
        ("network", ["subnetpools"]) => "subnetpools",
        ("image", ["images", _, "members"]) => "members",
        ("volume", ["snapshots"] | [_, "snapshots"]) => "snapshots",
        ("volume", ["backups"] | [_, "backups"]) => "backups",
        ("load-balancer", ["lbaas", "flavors"]) => "flavors",
        ("load-balancer", ["lbaas", "availabilityzones"]) => "availability_zones",
        ("load-balancer", ["lbaas", "l7policies"]) => "l7policies",
        _ => return None,
    })
}
