//! `kill -9` just after Neutron has made something, and before kplan has heard of it.

use std::time::Duration;

use kplan::sandbox::Options;

use super::*;

const REST: &str = r#"
resource "openstack_security_group" "g" {
  name = "@prefix@-g"
  rule { self = true }
}
resource "openstack_security_group_rule" "alone" {
  security_group_id = openstack_security_group.g.id
  protocol          = "tcp"
}
resource "openstack_router_route" "pods" {
  router_id        = openstack_router.r.id
  destination_cidr = "198.18.70.0/24"
  next_hop         = openstack_port.p.address
}
resource "openstack_port" "p" {
  network_id = openstack_network.n.id
  tags       = ["late"]
}
resource "openstack_floating_ip" "f" {}
resource "openstack_floating_ip_association" "a" {
  floating_ip = openstack_floating_ip.f.id
  port_id     = openstack_port.p.id
}
"#;

#[test]
fn every_type_is_found_again_with_no_twin() {
    let cloud = &Cloud::sandbox_with(Options { latency: Duration::from_millis(120), ..Options::default() });
    let env = TestEnv::on(cloud);
    env.config([NETWORK, ROUTER, REST].concat());
    let writes = || {
        let requests = cloud
            .requests()
            .into_iter()
            .filter(|one| one.method != "GET" && one.path.starts_with("/network"));
        requests.inspect(|one| assert!(one.status < 300, "{one:?}")).count()
    };
    // Ten objects, the group's rules and the port's tags.
    const WRITES: usize = 12;
    while writes() < WRITES {
        let before = writes();
        let mut apply = env.spawn(&["apply", "--auto-approve", "--parallelism", "1"]);
        apply.wait_until("the next write", |_| writes() > before);
        let _ = apply.kill();
    }
    env.apply();
    assert_eq!((writes(), env.state_list().len()), (WRITES, 10));
    env.destroy();
    let project = format!("project_id={}", cloud.api().project_id);
    let left = ["network", "port", "router", "floatingip", "security_group"]
        .map(|kind| list(cloud.api(), kind, &project).len());
    assert_eq!(left, [0, 0, 0, 0, 1], "only the default group stays");
}
