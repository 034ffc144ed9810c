//! Octavia.

use std::time::Duration;

use kplan::sandbox::Options;

use super::*;

#[test]
fn octavia_takes_one_change_at_a_time_in_the_sandbox() {
    // Long enough for a second request to find the first pending, on a busy machine too.
    one_change_at_a_time(&Cloud::sandbox_with(Options {
        build_time: Duration::from_secs(1),
        ..Options::default()
    }));
}

#[test]
#[ignore = "needs the lab"]
fn octavia_takes_one_change_at_a_time_in_the_lab() {
    one_change_at_a_time(&Cloud::lab());
}

fn one_change_at_a_time(cloud: &Cloud) {
    let (octavia, api) = (Service::of(cloud, "load-balancer"), cloud.api());
    let (_, subnet) = network(cloud, "10.43.0.0/24");
    let member = |host: u8| json!({"address": format!("10.43.0.{host}"), "protocol_port": 80});
    let mut weighty = member(201);
    weighty["weight"] = json!(5);
    let pool = json!({"name": "p", "protocol": "TCP", "lb_algorithm": "ROUND_ROBIN", "members": [weighty, member(202)]});
    let tree = json!({
        "name": cloud.name("b"), "vip_subnet_id": subnet["id"],
        "listeners": [{"protocol": "TCP", "protocol_port": 80, "allowed_cidrs": ["192.0.2.7/24"], "default_pool": pool}],
    });
    let (path, balancer) = octavia.make("lbaas/loadbalancers", "loadbalancer", tree);
    let listener = |port: u16| json!({"listener": {"loadbalancer_id": balancer["id"], "protocol": "HTTP", "protocol_port": port}});
    let settle = || api.wait_for_status("load-balancer", &path, "ACTIVE");
    octavia.refuses("POST lbaas/listeners", listener(81), 409, "immutable");
    octavia.refuses(&format!("DELETE {path}?cascade=true"), Json::Null, 409, "PENDING_CREATE");
    settle();
    assert_fields(
        &balancer["listeners"][0],
        json!({"allowed_cidrs": ["192.0.2.0/24"], "timeout_client_data": 50000}),
    );
    let vip = api.get("network", &format!("ports/{}", text(&balancer["vip_port_id"])));
    assert_fields(&vip["port"], json!({"device_owner": "Octavia", "admin_state_up": false}));

    let pool = &balancer["pools"][0]["id"];
    let members = format!("lbaas/pools/{}/members", text(pool));
    let monitor = |kind: &str, path: Option<&str>| {
        let mut monitor = json!({"pool_id": pool, "type": kind, "delay": 5, "timeout": 3, "max_retries": 2});
        path.into_iter().for_each(|path| monitor["url_path"] = json!(path));
        json!({"healthmonitor": monitor})
    };
    let pool = |method| json!({"pool": {"loadbalancer_id": balancer["id"], "protocol": "TCP", "lb_algorithm": method}});
    for (request, body, status, words) in [
        ("POST lbaas/listeners".into(), listener(80), 409, "already using"),
        ("POST lbaas/listeners".into(), listener(0), 400, "protocol_port"),
        (format!("POST {members}"), json!({"member": member(201)}), 409, "already using"),
        ("POST lbaas/healthmonitors".into(), monitor("TCP", Some("/")), 400, "not a valid option"),
        ("POST lbaas/healthmonitors".into(), monitor("UDP-CONNECT", None), 400, "only supported for pools"),
        ("POST lbaas/pools".into(), pool("SOURCE_IP_PORT"), 501, "does not support"),
        (
            format!("PUT {path}"),
            json!({"loadbalancer": {"vip_address": "10.43.0.9"}}),
            400,
            "Unknown attribute",
        ),
        (format!("DELETE {path}"), Json::Null, 400, "it has children"),
        (format!("GET lbaas/pools/{NO_SUCH_ID}/members"), Json::Null, 404, "not found"),
    ] {
        octavia.refuses(&request, body, status, words);
    }

    let batch = |query: &str, hosts: &[u8]| {
        let body = json!({"members": Vec::from_iter(hosts.iter().copied().map(member))});
        api.put("load-balancer", &format!("{members}{query}"), body);
        settle();
        let listed = api.get("load-balancer", &members)["members"].take();
        let described = |one: &Json| format!("{} {}", text(&one["address"]), one["weight"]);
        let mut held = Vec::from_iter(listed.as_array().unwrap().iter().map(described));
        held.sort();
        held
    };
    assert_eq!(batch("?additive_only=true", &[203]), ["10.43.0.201 5", "10.43.0.202 1", "10.43.0.203 1"]);
    assert_eq!(batch("", &[201]), ["10.43.0.201 1"]);
}
