//! What is refused before anything is touched.

use super::*;

const OVN: [(&str, &str); 2] =
    [("# balancer", r#"loadbalancer_provider = "ovn""#), ("ROUND_ROBIN", "SOURCE_IP_PORT")];

#[test]
fn what_ovn_cannot_do_is_refused_for_a_new_balancer_and_for_one_of_others() {
    let cloud = &Cloud::sandbox();
    let env = TestEnv::on(cloud);
    let beyond = [
        OVN[0],
        (r#""TCP""#, r#""HTTP""#),
        ("# listener", "allowed_cidrs = [\"10.0.0.0/8\"]\ntimeout_client_data = 1000"),
        ("# pool", r#"persistence { type = "HTTP_COOKIE" }"#),
        ("# member", "monitor_port = 9000\nweight = 5"),
    ];
    tree(&env, &beyond);
    let run = env.try_apply();
    run.fails().says("ignores `timeout_client_data`").says("ignores `weight`");
    for what in [
        "HTTP as `protocol`",
        "`allowed_cidrs`",
        "ROUND_ROBIN as `lb_method`",
        "HTTP_COOKIE as `persistence`",
        "`monitor_port`",
        "HTTP as `type`",
    ] {
        run.says(&format!("the OVN provider does not support {what}"));
    }
    cloud.assert_empty();

    tree(&env, &OVN);
    env.apply().never_says("OVN provider");
    let at = Paths::of(&env);
    assert_eq!(read(cloud, &at.balancer)["provider"], "ovn");

    let other = TestEnv::on(cloud);
    other.config(format!(
        r#"resource "openstack_lb_member" "m" {{
          pool_id         = "{}"
          address         = "10.40.0.9"
          protocol_port   = 80
          monitor_address = "10.40.0.8"
        }}"#,
        id(&at.pool)
    ));
    other.plan().fails().says("the OVN provider does not support `monitor_address`");
}

#[test]
fn parts_that_do_not_fit_together_are_refused() {
    let cloud = &Cloud::sandbox();
    let env = TestEnv::on(cloud);
    let amphora = ("# balancer", r#"loadbalancer_provider = "amphora""#);
    let cases: [(&[_], _); 13] = [
        (&[amphora, OVN[1]], "the amphora provider does not support SOURCE_IP_PORT"),
        (&[("# balancer", r#"loadbalancer_provider = "amphor""#)], "no load balancer provider `amphor`"),
        (&[("vip_subnet_id = openstack_subnet.s.id", "")], "`vip_port_id` is needed"),
        (&[("protocol    = \"TCP\"", "protocol = \"UDP\"")], "a listener for TCP cannot have a pool for UDP"),
        (&[("type        = \"TCP\"", "type = \"UDP-CONNECT\"")], "cannot have a monitor of type UDP-CONNECT"),
        (&[("# monitor", r#"url_path = "/a""#)], "`url_path` needs the type HTTP or HTTPS"),
        (&[("\"TCP\"", "\"HTTP\""), ("# monitor", r#"domain_name = "a.org""#)], "needs `http_version = 1.1`"),
        (&[("\"TCP\"", "\"HTTP\""), ("# monitor", r#"expected_codes = "2xx""#)], "This is not a status"),
        (
            &[("# listener", "insert_headers = { X-Forwarded-For = true }")],
            "`insert_headers` needs the protocol HTTP",
        ),
        (&[("# pool", r#"persistence { type = "APP_COOKIE" }"#)], "APP_COOKIE needs `cookie_name`"),
        (&[("20${count.index}", "20")], "both claim this address and port in the pool"),
        (
            &[("# listener", "default_pool_id = \"99999999-9999-4999-8999-999999999999\"")],
            "both claim the default pool of this listener",
        ),
        (&[("# monitor", "count = 2"), (".h.id", ".h[0].id")], "both claim the health check of this pool"),
    ];
    for (edits, message) in cases {
        tree(&env, edits);
        env.plan().fails().says(message);
    }
}

#[test]
fn two_listeners_on_one_port_must_differ_in_transport() {
    let env = TestEnv::new();
    env.config(
        r#"resource "openstack_lb_listener" "l" {
          for_each        = toset(["TCP", "UDP"])
          loadbalancer_id = "99999999-9999-4999-8999-999999999999"
          protocol        = each.key
          protocol_port   = 53
        }"#,
    );
    env.run(&["validate"]).succeeds();
    env.edit("main.kp", "UDP", "HTTP");
    env.run(&["validate"]).fails().says("both claim this port of the load balancer");
}

#[test]
fn every_quota_of_octavia_is_checked() {
    let cloud = &Cloud::sandbox();
    let env = TestEnv::on(cloud);
    let limit = |quota: Json| {
        let path = format!("lbaas/quotas/{}", cloud.api().project_id);
        cloud.api_as(Account::Admin).put("load-balancer", &path, json!({"quota": quota}));
    };
    tree(&env, &[]);
    limit(json!({"load_balancer": 0, "listener": 0, "pool": 0, "member": 1, "health_monitor": 0}));
    let run = env.plan();
    for what in ["load balancers", "listeners", "pools", "pool members", "health monitors"] {
        run.fails().says(&format!("not enough quota for {what}"));
    }
    limit(json!({"load_balancer": 1, "listener": 1, "pool": 1, "member": 3, "health_monitor": 1}));
    env.apply();
    env.edit("main.kp", "count         = 2", "count = 4");
    env.plan().fails().says("needs 2 more; 2 in use, and the limit is 3");
}
