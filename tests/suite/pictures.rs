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
