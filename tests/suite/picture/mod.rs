//! `kplan graph`.

use crate::diff::commit;
use crate::support::*;

#[track_caller]
fn graph(env: &TestEnv, arguments: &[&str]) -> String {
    env.run(&[&["graph"], arguments].concat()).succeeds().stdout.clone()
}

/// The id of the box with this title, and its line.
#[track_caller]
fn find<'a>(picture: &'a str, title: &str) -> (&'a str, &'a str) {
    let is_it =
        |line: &&str| line.contains(&format!("<b>{title}</b>")) || line.contains(&format!("[\"{title}"));
    let line = picture.lines().find(is_it).unwrap_or_else(|| panic!("no {title} in\n{picture}")).trim();
    let id = line.trim_start_matches("subgraph ").split(|c: char| !c.is_alphanumeric()).next().unwrap();
    (id, line)
}

#[track_caller]
fn class<'a>(picture: &'a str, title: &str) -> &'a str {
    let id = find(picture, title).0;
    let classes = picture.lines().filter_map(|line| line.trim().strip_prefix("class ")?.split_once(' '));
    classes.into_iter().find(|(ids, _)| ids.split(',').any(|one| one == id)).unwrap().1
}

#[test]
fn a_cluster_is_drawn_with_no_cloud_or_state() {
    let env = TestEnv::new();
    env.copy_example("ha-cluster");
    let picture = graph(&env, &[]);
    let ((balancer, listens), (control, pool)) =
        (find(&picture, "balancer ha-api"), find(&picture, "control"));
    assert!(listens.contains("tcp 6443 from anywhere"), "{picture}");
    assert!(pool.contains("3 × m1.medium<br>control plane 1.33.4") && !pool.contains("open"), "{picture}");
    assert!(find(&picture, "ha-bastion").1.contains("tcp 22 from anywhere"), "{picture}");
    assert!(picture.contains(&format!("{balancer} -->|\"port 6443\"| {control}")), "{picture}");
    let inside = picture.split("subnet 10.0.0.0/22").nth(1).unwrap().split(" end\n").next().unwrap();
    assert!(inside.contains("<b>general</b><br>2 × m1.medium") && !inside.contains("router"), "{picture}");
    assert!(!picture.contains("to create") && !env.path(".kplan").exists());
}

#[test]
fn hosts_and_magnum_clusters_are_drawn() {
    for (example, title, text) in
        [("existing-hosts", "worker", "2 × host"), ("magnum", "large", "1 × m1.large")]
    {
        let env = TestEnv::new();
        env.copy_example(example);
        assert!(find(&graph(&env, &[]), title).1.contains(text), "{example}");
    }
    let env = TestEnv::with_config("resource \"local_value\" \"a\" {}\n");
    env.run(&["graph"]).fails().says("--deps");
}

#[test]
fn planned_changes_are_coloured() {
    let env = TestEnv::new();
    env.copy_case("infra");
    env.apply_with(&["--sandbox"]);
    commit(&env);
    env.edit("main.kp", "[22, 6443]", "[443, 6443]");
    env.edit("main.kp", "default = 3", "default = 2");
    for arguments in [&["--sandbox"][..], &["--diff", "HEAD"]] {
        let picture = graph(&env, arguments);
        let classes = ["demo-master", "worker", "router demo"].map(|title| class(&picture, title));
        assert_eq!(classes, ["update", "delete", "plain"], "{picture}");
        assert!(
            picture.contains("opens: tcp 443 from anywhere<br>closes: tcp 22 from anywhere"),
            "{picture}"
        );
        assert!(find(&picture, "worker").1.contains("1 to delete"), "{picture}");
    }
    assert_eq!(class(&graph(&env, &["--sandbox", "--no-plan"]), "worker"), "plain");
    env.plan_with(&["--sandbox", "--format", "markdown"]).has_changes().says("```mermaid");
}

#[test]
fn a_stack_whose_cloud_is_out_of_reach_is_still_drawn() {
    let cloud = Cloud::sandbox();
    let env = TestEnv::on(&cloud);
    env.config("resource \"openstack_network\" \"a\" { name = \"net\" }\n");
    env.apply();
    env.unset_env("OS_CLOUD");
    env.unset_env("OS_CLIENT_CONFIG_FILE");
    env.run(&["graph"]).succeeds().says("network net").says("no plan could be made");
}

#[test]
fn names_stay_text_and_secrets_stay_out() {
    let env = TestEnv::with_config(
        r#"
        resource "openstack_network" "a" {
          for_each = toset(["\"] --> x[<img src=y>`*$$*` &lt; \\N direction LR"])
          name     = each.key
        }
        resource "openstack_router" "r" { name = sensitive("hunter2") }
        "#,
    );
    let picture = graph(&env, &[]);
    let label = picture.split("<b>network ").nth(1).unwrap().split("</b>").next().unwrap();
    assert!(label.starts_with("#34;#93; --#62; x#91;#60;img"), "{picture}");
    assert!(
        !label.contains(['"', '<', '`', '*', '$', '&', '\\']) && !label.contains("direction"),
        "{picture}"
    );
    assert!(!picture.contains("hunter2") && !label.contains("#36;#36;"), "{picture}");
    let dot = graph(&env, &["--deps"]);
    assert!(dot.contains(r#"a[\"\\\"] --> x[<img src=y>`*$$*` &amp;lt; \\\\N direction LR\"]""#), "{dot}");
}

#[test]
fn a_huge_stack_is_cut_to_what_changes() {
    let env = TestEnv::with_config(
        "resource \"openstack_network\" \"a\" {\ncount = 300\nname = \"n${count.index}\"\n}\n",
    );
    commit(&env);
    env.edit("main.kp", "300", "299");
    let picture = graph(&env, &["--diff", "HEAD"]);
    assert_eq!(class(&picture, "network n299"), "deleteFrame");
    assert!(picture.contains("and 240 more") && picture.len() < 5000, "{picture}");
}

#[test]
fn dependencies_join_instances_and_leave_out_short_cuts() {
    let env = TestEnv::new();
    env.copy_case("infra");
    let dot = graph(&env, &["--deps"]);
    let has = |from: &str, to: &str| dot.contains(&format!("\"openstack_{from}\" -> \"openstack_{to}\""));
    assert!(
        has("network.cluster", "subnet.nodes") && has("server_group.workers", "server.worker[2]"),
        "{dot}"
    );
    // The provider adds this one.
    assert!(has("router_interface.nodes", "floating_ip.api"), "{dot}");
    assert!(!has("network.cluster", "port.master"), "{dot}");
}
