//! The order of a destroy, and one that does not finish.

use std::time::Duration;

use super::*;

fn slow_cloud() -> Cloud {
    let (latency, build_time) = (Duration::from_millis(40), Duration::from_millis(300));
    Cloud::sandbox_with(Options { latency, build_time, ..Options::default() })
}

/// The position of the first request that changes something whose path holds `part`.
fn first_write(cloud: &Cloud, since: usize, part: &str) -> Option<usize> {
    cloud.requests().iter().skip(since).position(|one| one.method != "GET" && one.path.contains(part))
}

#[test]
fn a_killed_destroy_finds_them_again_and_keeps_the_order() {
    for last in ["/servers/", "/floatingips/", "/loadbalancers/"] {
        let cloud = &slow_cloud();
        let (env, node) = cluster(cloud);
        let ssh = own_port();
        record_node(&env, &node, &ssh, json!({}));
        // With this name, nothing but the node shows whose they are.
        let made = Controller::on(cloud).expose("kubernetes", "web", &node);
        let since = cloud.requests().len();
        let mut destroy = env.spawn(&["destroy", "--auto-approve"]);
        destroy.wait_until(last, |_| first_write(cloud, since, last).is_some());
        assert_eq!(destroy.kill().says("Its Services could not be read").status, None);
        assert!(!env.state_list().iter().any(|address| address.starts_with("kubeadm_")));

        let left = made.iter().filter(|one| one.exists(cloud)).count();
        let again = env.destroy();
        assert!(listed(&again) <= left, "{}", *again);
        assert_only_these_exist(cloud, &[], &made);
        cloud.assert_empty();
        let at = |part| first_write(cloud, since, part).unwrap();
        let order =
            ["/servers/", "/ports/", "/floatingips/", "/loadbalancers/", "remove_router_interface"].map(at);
        assert!(order.is_sorted() && at("/loadbalancers/") < at("/subnets/"), "{order:?}");
        assert!(at("/ports/") < at("/security-groups/"));
    }
}

contract!(what_is_made_after_the_plan_is_found_by_the_next, |cloud| {
    let (env, node) = cluster(cloud);
    env.plan_with(&["--destroy", "--out", "saved"]).has_changes().never_says("left_behind");
    let controller = Controller::on(cloud);
    let late = controller.balancer(cloud.prefix(), "late", &node, json!({}));
    env.run(&["apply", "saved"]).fails().says("cannot delete module.n.openstack_subnet");
    assert!(env.state_list().iter().all(|address| address.starts_with("module.n.")));
    assert_eq!(listed(&env.destroy()), 1);
    assert!(!late.exists(cloud));
    cloud.assert_empty();
});

#[test]
fn a_destroy_that_is_given_up_costs_no_balancer() {
    let cloud = &Cloud::sandbox();
    let env = site(cloud, "node");
    // A group that another port is in cannot be deleted, and all the rest waits for this one.
    env.config(format!(
        "{CLUSTER}resource \"openstack_security_group\" \"g\" {{\nname = \"@prefix@-g\"\ndescription = kubeadm_cluster.k.id\n}}\n\
         output \"group\" {{ value = openstack_security_group.g.id }}"
    ));
    env.apply();
    let node = port_of(cloud, "node");
    let port = json!({"network_id": node["network_id"], "security_groups": [env.output("group")]});
    cloud.api().post("network", "ports", json!({"port": port}));
    let made = Controller::on(cloud).expose(cloud.prefix(), "web", &node);
    assert_eq!(listed(env.run(&["destroy", "--auto-approve"]).fails()), 3);
    let recorded = || env.state_list().iter().filter(|address| address.contains("left_behind")).count();
    assert_eq!(recorded(), 3);

    env.plan().has_no_changes().never_says("left_behind");
    assert_eq!(listed(&env.plan_with(&["--destroy"])), 3);
    env.apply();
    assert_eq!(recorded(), 0);
    assert_only_these_exist(cloud, &made, &[]);
}
