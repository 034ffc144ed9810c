//! ERROR, conflicts with other clients, and crashes.

use std::time::Duration;

use kplan::sandbox::Options;

use super::*;

fn slow_cloud() -> Cloud {
    Cloud::sandbox_with(Options { build_time: Duration::from_millis(600), ..Options::default() })
}

contract!(a_balancer_in_error_is_recorded_and_replaced, |cloud| {
    let env = TestEnv::on(cloud);
    tree(&env, &[("# balancer", r#"tags = ["lab_fail"]"#)]);
    env.try_apply().fails().says("the load balancer is in ERROR");
    assert!(env.state_list().contains(&"openstack_load_balancer.b".to_owned()));
    tree(&env, &[]);
    env.plan().has_changes().says("ERROR");
    env.apply();
    assert_eq!(cloud.objects().iter().filter(|line| line.starts_with("loadbalancers")).count(), 1);

    // Nothing can be deleted from it now but the whole.
    let at = Paths::of(&env);
    at.meddle(cloud, "PUT", &at.balancer, json!({"loadbalancer": {"tags": ["lab_fail"]}}));
    env.plan().has_changes().says("the load balancer is in ERROR");
    env.destroy();
    cloud.assert_empty();
});

#[test]
fn a_balancer_that_falls_into_error_is_rebuilt_with_its_parts_and_keeps_its_floating_ip() {
    let cloud = &Cloud::sandbox();
    let env = TestEnv::on(cloud);
    tree(&env, &[]);
    env.write("outside.kp", FLOATING_IP.replace("b[0]", "b"));
    env.apply();
    let (old, floating_ip) = (Paths::of(&env), format!("floatingips/{}", env.output_str("floating_ip")));
    old.meddle(cloud, "PUT", &old.balancer, json!({"loadbalancer": {"tags": ["lab_fail"]}}));
    env.apply();
    let new = Paths::of(&env);
    assert!(!cloud.api().exists("load-balancer", &format!("lbaas/{}", old.balancer)));
    assert_eq!(read(cloud, &new.members[1])["provisioning_status"], "ACTIVE");
    let port = cloud.api().get("network", &floating_ip)["floatingip"]["port_id"].take();
    assert_eq!(port, read(cloud, &new.balancer)["vip_port_id"]);
}

#[test]
fn a_busy_balancer_is_waited_for_and_a_duplicate_is_not() {
    let cloud = &slow_cloud();
    let env = TestEnv::on(cloud);
    tree(&env, &[]);
    env.apply();
    let at = Paths::of(&env);
    let extra = |port| {
        let balancer = "loadbalancer_id = openstack_load_balancer.b.id";
        format!(
            "resource \"openstack_lb_listener\" \"x\" {{\n{balancer}\nprotocol = \"TCP\"\nprotocol_port = {port}\n}}"
        )
    };
    let theirs =
        json!({"listener": {"loadbalancer_id": id(&at.balancer), "protocol": "HTTP", "protocol_port": 90}});
    env.write("extra.kp", extra(90));
    cloud.api().post("load-balancer", "lbaas/listeners", theirs);
    env.try_apply().fails().says("already using protocol HTTP and protocol_port 90");
    assert_eq!(cloud.requests().iter().filter(|request| request.status == 409).count(), 1);
    env.write("extra.kp", extra(91));
    env.apply();
}

#[test]
fn whatever_a_killed_apply_made_is_found_again() {
    for last in ["/loadbalancers", "/listeners", "/pools", "additive_only=true", "/healthmonitors"] {
        let cloud = &slow_cloud();
        let env = TestEnv::on(cloud);
        tree(&env, &[]);
        let writes =
            || cloud.requests().into_iter().filter(|one| one.method != "GET" && one.path.contains("/lbaas/"));
        let mut apply = env.spawn(&["apply", "--auto-approve"]);
        apply.wait_until(last, |_| writes().any(|request| request.path.ends_with(last)));
        assert_eq!(apply.kill().status, None);
        env.apply();
        assert_eq!(writes().count(), 5, "killed after {last}: {:#?}", Vec::from_iter(writes()));
        assert_eq!(read(cloud, &Paths::of(&env).pool)["members"].as_array().unwrap().len(), 2);
    }
}
