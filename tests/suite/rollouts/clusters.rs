//! The plans and the order of clusters' rollouts.

use super::assert_in_order;
use crate::support::*;

const SANDBOX: &[&str] = &["--sandbox"];

fn cluster() -> TestEnv {
    let env = TestEnv::new();
    env.copy_example("ha-cluster");
    env.apply_with(SANDBOX).never_says("Rollout");
    env
}

fn plan(env: &TestEnv) -> Run {
    env.plan_with(SANDBOX)
}

/// The lines of progress of one key, each given as `TYPE.NAME WORD`.
fn lines(key: &str, steps: &[&str]) -> Vec<String> {
    let line = |step: &&str| step.replacen(' ', &format!("[\"{key}\"]: "), 1);
    steps.iter().map(line).collect()
}

const NODES: [&str; 5] = ["control-0", "control-1", "control-2", "general-0", "general-1"];

#[test]
fn a_new_image_replaces_control_planes_one_by_one_and_then_workers() {
    let env = cluster();
    let bastion = || env.run(&["output", "cluster", "--json", "--sandbox"]).json()["bastion_address"].clone();
    let old_bastion = bastion();
    env.var("image", "debian-12-host");
    let apply = env.apply_with(SANDBOX);
    apply
        .says("Rollout of control: 3 in service, never fewer than 3")
        .says("Rollout of general: 2 in service, never fewer than 2")
        .never_says("no order allows")
        .never_says("replacements at once");
    let steps = |key: &&str| {
        let mut steps = vec![
            "server.node creating",
            "member.api created",
            "node.this creating",
            "node.this ready",
            "node.this checked",
            "member.api deleted",
            "node.this withdrawn",
            "node.this deleted",
            "server.node deleted",
        ];
        steps.retain(|step| key.starts_with("control") || !step.starts_with("member"));
        lines(key, &steps)
    };
    assert_in_order(&apply, &NODES.iter().flat_map(steps).collect::<Vec<_>>());
    // The way in keeps its address, and is back before a node needs it.
    assert_in_order(
        &apply,
        &[vec!["floating_ip.bastion[0]: updated".into()], lines("control-0", &["node.this creating"])]
            .concat(),
    );
    assert!(!old_bastion.is_null() && bastion() == old_bastion);
}

#[test]
fn a_resize_an_upgrade_and_new_settings_roll_in_place() {
    let env = cluster();
    env.edit("main.kp", "m1.medium", "m1.large");
    let resize = ["node.this withdrawn", "server.node updated", "node.this ready"];
    let apply = env.apply_with(SANDBOX);
    assert_in_order(
        apply.says("5 updated"),
        &NODES.iter().flat_map(|key| lines(key, &resize)).collect::<Vec<_>>(),
    );

    env.edit("main.kp", "1.33.4", "1.34.3");
    let upgrade = ["node.this withdrawn", "node.this updated", "node.this ready"];
    let mut all = vec!["kubeadm_cluster.this: updated".to_owned()];
    all.extend(NODES.iter().flat_map(|key| lines(key, &upgrade)));
    assert_in_order(env.apply_with(SANDBOX).says("(drains)").says("0 replaced"), &all);

    env.edit("main.kp", "bastion ", "kubernetes = { api_server_args = { v = 3 } }\nbastion ");
    env.apply_with(SANDBOX)
        .says("4 updated")
        .says("(restarts)")
        .says("never fewer than 2")
        .never_says("cordon");
}

#[test]
fn a_pool_may_lag_by_three_minor_versions_at_every_moment() {
    let env = TestEnv::new();
    env.copy_example("ha-cluster");
    env.edit("main.kp", "count = 2,", "count = 2, version = \"1.31.0\",");
    env.apply_with(SANDBOX);
    env.edit("main.kp", "1.33.4", "1.34.3");
    env.apply_with(SANDBOX).never_says("general-0\"]: updating");
    env.edit("main.kp", "1.34.3", "1.35.0");
    plan(&env).fails().says("at most 3 minor versions behind");
    env.edit("main.kp", "1.31.0", "1.35.0");
    plan(&env).fails().says("behind the control planes, which go first");
}

#[test]
fn a_node_is_added_before_the_named_one_goes_and_no_other_is_touched() {
    let env = cluster();
    env.edit("main.kp", "count = 3,", "count = 3, skip = [1],");
    let apply = env.apply_with(SANDBOX);
    apply
        .says("3 created, 0 updated, 0 replaced, 3 deleted")
        .never_says("[\"control-0")
        .never_says("[\"control-2");
    let order = [
        lines("control-3", &["node.this ready"]),
        lines("control-1", &["member.api deleting", "node.this withdrawing"]),
    ];
    assert_in_order(&apply, &order.concat());
}

#[test]
fn the_only_control_plane_can_be_replaced_only_by_a_surge() {
    let env = TestEnv::new();
    env.copy_example("ha-cluster");
    env.edit("main.kp", "count = 3,", "count = 1,");
    env.apply_with(SANDBOX);
    let replace = |address: &str| {
        env.plan_with(&["--sandbox", "--replace", &format!("module.cluster.{address}[\"control-0\"]")])
    };
    replace("openstack_server.node").has_changes().says("1 in service, never fewer than 1");
    replace("kubeadm_node.this").fails().says("would be left with no control plane");
    env.edit("main.kp", "1.33.4", "1.34.3");
    plan(&env).has_changes().says("is away while");
}

/// Deletes servers behind kplan's back.
fn lose(env: &TestEnv, keys: &[&str]) {
    let nodes = env.run(&["output", "cluster", "--json", "--sandbox"]).json()["nodes"].clone();
    let data_dir = Some(env.path(".kplan/sandbox/cloud"));
    let cloud = Cloud::sandbox_with(kplan::sandbox::Options { data_dir, ..Default::default() });
    for key in keys {
        let path = format!("servers/{}", nodes[key]["server_id"].as_str().unwrap());
        cloud.api().delete("compute", &path);
        cloud.api().wait_until_gone("compute", &path);
    }
}

#[test]
fn a_dead_member_goes_first_and_a_lost_quorum_is_refused() {
    let env = cluster();
    lose(&env, &["control-1", "general-0"]);
    let apply = env.apply_with(SANDBOX);
    apply.says("because the server under it is gone").says("2 in service, never fewer than 2, 3 at the end");
    assert_in_order(
        apply.never_says("withdrawing"),
        &lines("control-1", &["node.this deleted", "node.this creating"]),
    );

    lose(&env, &["control-0", "control-2"]);
    plan(&env).fails().says("has lost its quorum").says("kplan etcd restore --sandbox FILE");
    lose(&env, &["control-1"]);
    plan(&env).fails().says("Its control planes are gone");

    env.write("prod.db", "not a snapshot");
    let restore = || env.run(&["etcd", "restore", "prod.db", "--sandbox", "--auto-approve"]);
    restore().fails().says("is not a whole snapshot");
    let mut pages = [7; 1024];
    // By this number, etcd's database is told from other files.
    pages[16..20].copy_from_slice(&0xED0C_DAED_u32.to_le_bytes());
    env.write_bytes(
        "prod.db",
        [&pages, aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, &pages).as_ref()].concat(),
    );
    restore()
        .succeeds()
        .says("may be the snapshot of another cluster")
        .says("! Loses data:")
        .never_says("data is lost");
    plan(&env).has_no_changes();
    env.run(&["etcd", "snapshot", "--before", "1.34.3", "prod.db", "--sandbox"])
        .fails()
        .says("no snapshot from before");
    assert_eq!(std::fs::read(env.path("prod.db")).unwrap().len(), 1056);
}

#[test]
fn workers_that_wait_for_the_control_planes_do_not_hold_the_old_ones() {
    let config = r#"
        variable "net" { default = 1 }
        resource "kubeadm_cluster" "c" {
          name     = "c"
          version  = "1.33.4"
          endpoint = "api.example.org"
        }
        resource "kubeadm_node" "cp" {
          count      = 3
          cluster_id = kubeadm_cluster.c.id
          role       = "control_plane"
          name       = "cp${var.net}-${count.index}"
          ssh        = { host = "192.0.2.${var.net}${count.index}", user = "u" }
        }
        resource "kubeadm_node" "w" {
          count      = 2
          cluster_id = kubeadm_cluster.c.id
          role       = "worker"
          name       = "w${count.index}"
          ssh        = { host = "198.51.100.${var.net}${count.index}", user = "u" }
          depends_on = [kubeadm_node.cp]
        }
    "#;
    let env = TestEnv::with_config(config);
    env.apply_with(SANDBOX);
    let apply = env.apply_with(&["--sandbox", "--var", "net=2"]);
    let order = [
        "cp[0]: deleted",
        "cp[1]: creating",
        "cp[2]: deleted",
        "w[0]: deleted",
        "w[0]: ready",
        "w[1]: withdrawing",
    ];
    assert_in_order(apply.never_says("replacements at once"), &order.map(String::from));
}

#[test]
fn a_listener_that_is_replaced_is_not_newly_open() {
    let env = TestEnv::new();
    env.copy_example("ha-cluster");
    let openings = |more: &[&str]| {
        let plan = env.run(&[&["plan", "--sandbox", "--format", "json"], more].concat());
        plan.succeeds().json()["kplan"]["openings"].to_string()
    };
    assert!(openings(&[]).contains("port 6443"));
    env.apply_with(SANDBOX);
    assert!(!openings(&["--replace", "module.cluster.openstack_lb_listener.api[0]"]).contains("port 6443"));
}

#[test]
fn a_restore_resets_nothing_while_a_dead_server_is_in_its_way() {
    let env = cluster();
    env.run(&["etcd", "snapshot", "etcd.db", "--sandbox"]).succeeds();
    let restore = ["etcd", "restore", "etcd.db", "--sandbox", "--auto-approve"];
    let servers = [1, 2].map(|number| format!("module.cluster.openstack_server.node[\"control-{number}\"]"));
    let flags = servers.clone().map(|server| format!("--replace '{server}'"));
    env.run(&["sandbox", "break", "control-2", "dead"]).succeeds();
    env.run(&restore).fails().says(&flags[1]).says("left as it is").never_says("deleting");
    env.run(&["status", "--sandbox"]).exits(2).says("control: 2 of 3 ready");

    env.run(&["sandbox", "break", "control-1", "dead"]).succeeds();
    plan(&env).fails().says("The plan is refused.").never_says("matches its config");
    env.run(&["status", "--sandbox"]).says(&format!("etcd restore --sandbox FILE {}", flags.join(" ")));
    env.run(&restore).fails().says(&flags[0]).says(&flags[1]);
    env.run(&[&restore[..], &["--replace", &servers[0], "--replace", &servers[1]]].concat()).succeeds();
    plan(&env).has_no_changes();
}

#[test]
fn status_blames_expired_certificates_and_advises_no_restore() {
    let env = cluster();
    env.run(&["sandbox", "wait", "400d"]).succeeds();
    env.run(&["status", "--sandbox"]).exits(2).says("certificates expired on").never_says("etcd restore");
}
