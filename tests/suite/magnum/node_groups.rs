//! `magnum_node_group`.

use super::*;

const GROUP: &str = r#"
resource "magnum_node_group" "g" {
  name               = "batch"
  cluster_id         = magnum_cluster.c.id
  role               = "jobs"
  flavor_id          = "m1.large"
  image_id           = "fedora-coreos"
  docker_volume_size = 5
  labels             = { own = "group" }
  min_node_count     = 2
  max_node_count     = 4
}
"#;

contract!(a_node_group_is_scaled_imported_replaced_and_deleted, |cloud| {
    let (env, api) = (TestEnv::on(cloud), cloud.api());
    env.config(with_cluster("node_count = 0\nlabels = { auto_scaling_enabled = true }") + GROUP);
    env.apply();
    let id = env.output_str("cluster");
    let made = group(cloud, &id, "batch");
    let fields = ["role", "flavor_id", "image_id", "docker_volume_size", "status"];
    assert_eq!(
        json!(fields.map(|field| &made[field])),
        json!(["jobs", "m1.large", "fedora-coreos", 5, "CREATE_COMPLETE"])
    );
    assert_eq!([&made["labels"]["own"], &made["labels"]["shared"]], ["group", "template"]);
    assert_eq!(size(cloud, &id, "batch"), json!([2, 2, 4]));

    resize_by_hand(cloud, &id, "batch", 4);
    env.plan().has_no_changes().never_says("outside kplan");
    let template = cluster(cloud, &id)["cluster_template_id"].take();
    let all = [
        ("magnum_cluster_template.t", template.as_str().unwrap()),
        ("magnum_cluster.c", &id),
        ("magnum_node_group.g", &format!("{id}/batch")),
    ];
    assert_importable(cloud, &env, &all);

    // Without a maximum the count is ours again.
    env.edit("main.kp", "max_node_count     = 4", "node_count = 5");
    assert_eq!(actions(&env), ["magnum_node_group.g: update"]);
    env.apply();
    assert_eq!(size(cloud, &id, "batch"), json!([2, 5, null]));
    assert_eq!(size(cloud, &id, "default-worker"), json!([0, 0, null]));

    env.edit("main.kp", "m1.large", "m1.medium");
    assert_eq!(actions(&env), ["magnum_node_group.g: delete, create"]);
    env.apply();
    let new = group(cloud, &id, "batch");
    assert!(new["flavor_id"] == "m1.medium" && new["uuid"] != made["uuid"], "{new}");

    let path = format!("clusters/{id}/nodegroups/batch");
    api.delete(MAGNUM, &path);
    api.wait_until_gone(MAGNUM, &path);
    assert_eq!(actions(&env), ["magnum_node_group.g: create"]);
    env.destroy();
    cloud.assert_empty();
});

#[test]
fn groups_of_one_cluster_take_turns() {
    let cloud = &Cloud::sandbox();
    let env = TestEnv::on(cloud);
    let groups = r#"resource "magnum_node_group" "g" {
      count      = 4
      name       = "g${count.index}"
      cluster_id = magnum_cluster.c.id
      node_count = 1
    }"#;
    env.config(with_cluster("node_count = 1") + groups);
    env.apply();
    let id = env.output_str("cluster");
    resize_by_hand(cloud, &id, "g2", 7);
    assert_eq!(actions(&env), ["magnum_node_group.g[2]: update"]);
    // Magnum refuses an upgrade while anything else is in progress.
    env.edit("main.kp", "node_count = 1", "node_count = 2");
    env.edit("main.kp", "v1.27.8", "v1.28.9");
    env.apply();
    for name in ["default-worker", "g0", "g1", "g2", "g3"] {
        let group = group(cloud, &id, name);
        assert_eq!(
            [&group["node_count"], &group["labels"]["kube_tag"]],
            [&json!(2), &json!("v1.28.9")],
            "{name}"
        );
    }
    let refused = |request: &&kplan::sandbox::LoggedRequest| request.method != "GET" && request.status >= 400;
    assert_eq!(cloud.requests().iter().find(refused), None);
}

#[test]
fn a_group_that_missed_an_upgrade_catches_up() {
    let cloud = &Cloud::sandbox();
    let env = TestEnv::on(cloud);
    env.config(with_cluster("") + GROUP);
    env.apply();
    let id = env.output_str("cluster");
    env.edit("main.kp", "v1.27.8", "v1.28.9");
    env.apply_with(&["--target", "magnum_cluster.c"]);
    assert_eq!(group(cloud, &id, "batch")["labels"]["kube_tag"], "v1.27.8");
    env.apply().says("it has yet to be upgraded to v1.28.9");
    assert_eq!(group(cloud, &id, "batch")["labels"]["kube_tag"], "v1.28.9");
}
