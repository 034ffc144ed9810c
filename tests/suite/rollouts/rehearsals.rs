//! Bad days on the simulated cluster, from the command line. Its clock and its hosts outlast each run.

use crate::support::*;

const SANDBOX: &[&str] = &["--sandbox"];

fn cluster() -> TestEnv {
    let env = TestEnv::new();
    env.copy_example("ha-cluster");
    env.apply_with(SANDBOX).never_says("Only simulated: kubeadm");
    env
}

#[test]
fn after_more_than_a_year_a_snapshot_works_and_one_apply_brings_the_cluster_back() {
    let env = cluster();
    env.run(&["sandbox", "wait", "400d"]).succeeds();
    env.run(&["etcd", "snapshot", "etcd.db", "--sandbox"]).succeeds();
    env.apply_with(SANDBOX).says("its certificates have expired").says("3 updated");
    env.plan_with(SANDBOX).has_no_changes().never_says("could not be read");
}

#[test]
fn an_upgrade_by_replacement_is_undone() {
    let env = cluster();
    env.var("image", "debian-12-host");
    env.edit("main.kp", "1.33.4", "1.34.3");
    env.apply_with(SANDBOX);
    env.run(&["etcd", "snapshot", "--before", "1.34.3", "etcd.db", "--sandbox"]).succeeds();
    env.run(&["etcd", "snapshot", "newer.db", "--sandbox"]).succeeds();
    env.edit("main.kp", "1.34.3", "1.33.4");
    env.plan_with(SANDBOX).fails().says("cannot go back").says("kplan etcd restore --sandbox FILE");
    env.run(&["etcd", "restore", "newer.db", "--sandbox", "--auto-approve"])
        .fails()
        .says("the snapshot is of Kubernetes 1.34, and the config has 1.33.4");
    env.run(&["etcd", "restore", "etcd.db", "--sandbox", "--auto-approve"])
        .succeeds()
        .says("downgrade Kubernetes 1.34.3 → 1.33.4")
        .never_says("0 of 0")
        .never_says("another cluster");
    env.plan_with(SANDBOX).has_no_changes();
}

#[test]
fn a_node_is_found_by_its_key_and_a_dead_one_is_replaced_only_when_asked() {
    let env = cluster();
    env.run(&["sandbox", "break", "general-0", "hung"]).succeeds();
    env.apply_with(SANDBOX).says("its server is rebooted").says("0 replaced");
    env.run(&["sandbox", "break", "general-0", "dead"]).succeeds();
    let server = "module.cluster.openstack_server.node[\"general-0\"]";
    env.run(&["apply", "--auto-approve", "--sandbox"]).fails().says(&format!("--replace '{server}'"));
    env.apply_with(&["--sandbox", "--replace", server]).says("2 replaced");
}
