//! Many writers at once: turns, batches and shared reads.

use std::time::Duration;

use kplan::sandbox::Options;

use super::*;

const THREE_BY_THREE: &str = r#"
variable "balancers" { default = 1 }
locals {
  fronts = { for pair in setproduct(range(var.balancers), [80, 443, 6443]) : join("-", pair) => pair }
  backs  = { for pair in setproduct(keys(local.fronts), range(3)) : join("-", pair) => pair }
}
resource "openstack_load_balancer" "b" {
  count         = var.balancers
  name          = "@prefix@-b${count.index}"
  vip_subnet_id = openstack_subnet.s.id
}
resource "openstack_lb_listener" "l" {
  for_each        = local.fronts
  loadbalancer_id = openstack_load_balancer.b[each.value[0]].id
  protocol        = "TCP"
  protocol_port   = each.value[1]
}
resource "openstack_lb_pool" "p" {
  for_each    = openstack_lb_listener.l
  listener_id = each.value.id
  protocol    = "TCP"
  lb_method   = "ROUND_ROBIN"
}
resource "openstack_lb_member" "m" {
  for_each      = local.backs
  pool_id       = openstack_lb_pool.p[each.value[0]].id
  address       = "10.40.0.20${each.value[1]}"
  protocol_port = local.fronts[each.value[0]][1]
}
output "balancer" { value = openstack_load_balancer.b[0].id }
"#;

fn three_by_three(cloud: &Cloud) -> TestEnv {
    let env = TestEnv::on(cloud);
    env.write("network.kp", NETWORK);
    env.config(THREE_BY_THREE);
    env
}

contract!(three_listeners_and_nine_members_apply_in_one_pass, |cloud| {
    let env = three_by_three(cloud);
    env.write("outside.kp", FLOATING_IP);
    env.apply_with(&["--parallelism", "64"]);
    let path = format!("loadbalancers/{}", env.output_str("balancer"));
    let mut found = Vec::new();
    for listener in read(cloud, &format!("{path}/status"))["loadbalancer"]["listeners"].as_array().unwrap() {
        let port = &read(cloud, &format!("listeners/{}", listener["id"].as_str().unwrap()))["protocol_port"];
        for member in listener["pools"][0]["members"].as_array().unwrap() {
            assert_fields(member, json!({"protocol_port": port, "provisioning_status": "ACTIVE"}));
            found.push(format!("{}:{port}", member["address"].as_str().unwrap()));
        }
    }
    found.sort();
    let expected = [0, 1, 2].map(|host| [443, 6443, 80].map(|port| format!("10.40.0.20{host}:{port}")));
    assert_eq!(found, expected.concat());
    let floating_ip = cloud.api().get("network", &format!("floatingips/{}", env.output_str("floating_ip")));
    let balancer = read(cloud, &path);
    let on_vip = json!({"port_id": balancer["vip_port_id"], "fixed_ip_address": balancer["vip_address"]});
    assert_fields(&floating_ip["floatingip"], on_vip);
    env.destroy();
    cloud.assert_empty();
});

#[test]
fn writers_never_collide_members_go_in_batches_and_balancers_do_not_wait_for_each_other() {
    let cloud =
        &Cloud::sandbox_with(Options { build_time: Duration::from_millis(400), ..Options::default() });
    let env = three_by_three(cloud);
    env.var("balancers", 2);
    env.apply_with(&["--parallelism", "64"]);
    let requests = cloud.requests();
    assert!(requests.iter().all(|request| request.status != 409), "{requests:#?}");
    let writes =
        || requests.iter().filter(|request| request.method != "GET" && request.path.contains("/lbaas/"));
    let to_members: Vec<_> = writes().filter(|request| request.path.contains("/members")).collect();
    assert!(
        to_members.iter().all(|request| request.path.ends_with("?additive_only=true")),
        "{to_members:#?}"
    );
    assert_eq!(to_members.len(), 6, "one request for each pool");

    // Had they taken turns, a whole listener would have been waited for between any two.
    let is_listener =
        |at: &usize| requests[*at].method == "POST" && requests[*at].path.ends_with("/listeners");
    let listeners: Vec<_> = (0..requests.len()).filter(is_listener).collect();
    let between = &requests[listeners[0]..listeners[1]];
    assert!(between.iter().all(|request| !request.path.contains("/listeners/")), "{between:#?}");

    env.plan().has_no_changes();
    let reads = cloud.requests().split_off(requests.len());
    let reads: Vec<_> = reads.iter().filter(|request| request.path.contains("/lbaas/")).collect();
    assert!(reads.len() <= 10, "32 objects need three lists, and one for each pool: {reads:#?}");
}

#[test]
fn a_member_of_someone_else_is_not_taken_over_and_fails_only_its_twin() {
    let cloud = &Cloud::sandbox();
    let env = TestEnv::on(cloud);
    tree(&env, &[]);
    env.apply();
    let at = Paths::of(&env);
    let members = format!("{}/members", at.pool);
    let theirs = json!({"member": {"address": "10.40.0.203", "protocol_port": 8080, "weight": 9}});
    let theirs = at.meddle(cloud, "POST", &members, theirs)["member"]["id"].take();
    env.edit("main.kp", "count         = 2", "count = 5");
    env.try_apply()
        .fails()
        .says("already has a member at 10.40.0.203, port 8080")
        .says(theirs.as_str().unwrap());
    assert_eq!(read(cloud, &members).as_array().unwrap().len(), 5);
    assert_fields(
        &read(cloud, &format!("{members}/{}", theirs.as_str().unwrap())),
        json!({"weight": 9, "tags": []}),
    );
    assert_eq!(env.state_list().iter().filter(|address| address.contains("member")).count(), 4);
}

#[test]
fn a_batch_that_is_refused_fails_only_the_member_at_fault() {
    let cloud = &Cloud::sandbox();
    let env = TestEnv::on(cloud);
    let subnet = r#"subnet_id = count.index == 0 ? null : "99999999-9999-4999-8999-999999999999""#;
    tree(&env, &[("# member", subnet)]);
    env.try_apply().fails().says("Subnet 99999999-9999-4999-8999-999999999999 not found");
    let state = env.state_list();
    assert_eq!(
        Vec::from_iter(state.iter().filter(|address| address.contains("member"))),
        ["openstack_lb_member.m[0]"]
    );
}
