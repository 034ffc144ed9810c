//! `moved`, `removed`, `import`, `state mv` and `state rm`.

use crate::support::*;

fn random(name: &str, extra: &str) -> String {
    format!("resource \"random_string\" \"{name}\" {{\n  length = 12\n  {extra}\n}}\n")
}

fn moved(from: &str, to: &str) -> String {
    format!("moved {{\n  from = {from}\n  to = {to}\n}}\n")
}

fn result(env: &TestEnv, address: &str) -> String {
    let shown = env.run(&["state", "show", address]);
    shown.succeeds().stdout.lines().find(|line| line.contains("result")).unwrap().to_owned()
}

#[test]
fn an_object_follows_its_moves_into_counts_keys_and_modules() {
    let env = TestEnv::with_config(random("a", ""));
    env.apply();
    let first = result(&env, "random_string.a");

    env.config(random("b", ""));
    env.plan().has_changes().says("It looks like random_string.b").says("from = random_string.a");
    env.config(random("a", "count = 1"));
    env.apply().says("0 to create").says("1 to move");

    env.write(
        "m/main.kp",
        random("c", "for_each = toset([\"k\"])") + &moved("random_string.b", "random_string.c[\"k\"]"),
    );
    env.config(
        "module \"m\" { source = \"./m\" }\n".to_owned()
            + &moved("random_string.a[0]", "module.m.random_string.b"),
    );
    env.apply().says("moved from random_string.a[0]");
    env.config(
        "module \"n\" {\n source = \"./m\"\n count = 1\n}\n".to_owned() + &moved("module.m", "module.n[0]"),
    );
    env.apply();
    assert_eq!(env.state_list(), [r#"module.n[0].random_string.c["k"]"#]);
    assert_eq!(result(&env, "module.n"), first);
}

#[test]
fn a_move_that_cannot_be_made_changes_nothing() {
    let env = TestEnv::with_config(random("a", "") + &random("b", ""));
    env.apply();
    for (config, message) in [
        (random("b", "") + &moved("random_string.a", "random_string.b"), "would both be at random_string.b"),
        (random("a", "") + &random("c", "") + &moved("random_string.a", "random_string.c"), "still"),
        (moved("random_string.a", "local_value.a"), "cannot change an object's type"),
        (
            moved("random_string.a", "random_string.x") + &moved("random_string.x", "random_string.a"),
            "back to where it began",
        ),
    ] {
        env.config(config);
        env.try_apply().fails().says(message);
        assert_eq!(env.state_list(), ["random_string.a", "random_string.b"]);
    }
}

#[test]
fn removed_deletes_or_forgets() {
    let file = |name: &str| {
        format!("resource \"local_file\" \"{name}\" {{\n  filename = \"{name}\"\n  content = \"x\"\n}}\n")
    };
    let removals = "removed { from = local_file.gone }\nremoved {\n  from = local_file.kept\n  lifecycle { destroy = false }\n}\n";
    let env = TestEnv::with_config(file("gone") + &file("kept"));
    env.apply();
    env.config(file("kept") + removals);
    env.plan().fails().says("still");
    env.config(removals);
    env.apply().says("1 deleted, 1 forgotten");
    assert!(env.state_list().is_empty() && env.path("kept").exists() && !env.path("gone").exists());
}

#[test]
fn state_is_edited_without_touching_an_object() {
    let user = "resource \"local_value\" \"user\" { input = random_string.NAME[0].result }\n";
    let env = TestEnv::with_config(random("a", "count = 2") + &user.replace("NAME", "a"));
    env.apply();
    env.run(&["state", "mv", "random_string.a[0]", "random_string.a[1]"]).fails().says("already");
    env.run(&["state", "mv", "random_string.c", "random_string.b"])
        .fails()
        .says("nothing at `random_string.c`");
    env.run(&["state", "mv", "random_string.a", "random_string.b"])
        .succeeds()
        .says("Moved random_string.a[1] to random_string.b[1].");
    env.config(random("b", "count = 2") + &user.replace("NAME", "b"));
    env.plan().has_no_changes();
    env.plan_with(&["--destroy", "--target", "random_string.b[0]"])
        .has_changes()
        .says("local_value.user will be deleted");

    env.run(&["state", "rm", "random_string.b[1]", "random_string.x"]).fails();
    assert_eq!(env.state_list().len(), 3);
    env.run(&["state", "rm", "random_string.b[1]"]).succeeds();
    assert_eq!(env.run(&["state", "list", "random_string.b"]).succeeds().stdout, "random_string.b[0]\n");
}

#[test]
fn imports_repeat_and_refuse_what_is_missing_or_owned() {
    let cloud = Cloud::sandbox();
    let make = |name: &str| {
        cloud.api().post("network", "networks", json!({"network": {"name": cloud.name(name)}}))["network"]["id"].clone()
    };
    let (a, b) = (make("a"), make("b"));
    let env = TestEnv::on(&cloud);
    env.config(
        r#"
        variable "ids" { type = map(string) }
        import {
          for_each = var.ids
          to       = openstack_network.n[each.key]
          id       = each.value
        }
        resource "openstack_network" "n" {
          for_each = var.ids
          name     = "@prefix@-${each.key}"
        }
        "#,
    );
    env.var("ids", json!({"a": a, "b": a}));
    env.plan().fails().says("already");
    env.var("ids", json!({"a": a, "b": "0b2b7c1e-0000-4000-8000-000000000000"}));
    env.plan().fails().says("no object with the id");
    env.var("ids", json!({"a": a, "renamed": b}));
    env.apply().says("0 created, 1 updated, 0 replaced, 0 deleted, 2 imported");
    env.destroy();
    cloud.assert_empty();
}

fn forgetting(from: &str) -> String {
    format!("removed {{\n  from = {from}\n  lifecycle {{ destroy = false }}\n}}\n")
}

#[test]
fn of_two_removed_blocks_the_more_specific_wins_and_equals_must_agree() {
    let env = TestEnv::on(&Cloud::sandbox());
    env.copy_case("faults/removed-twice");
    env.edit("main.kp", "{ source = \"./m\" }", "{\n  source = \"./m\"\n  count = 1\n}");
    env.apply();
    for from in ["module.m.openstack_volume.v", "module.m[0]"] {
        env.config(format!("removed {{ from = {from} }}\n") + &forgetting("module.m.openstack_volume.v"));
        env.plan().fails().says("two `removed` blocks disagree about module.m[0].openstack_volume.v");
    }
    env.config(forgetting("module.m") + "removed { from = module.m.openstack_volume.v }");
    env.plan().has_changes().says("1 to delete");
    env.config(env.read("after.txt"));
    env.apply().says("0 deleted, 1 forgotten");
}

#[test]
fn a_block_that_just_misses_what_it_was_to_save_is_refused() {
    let env = TestEnv::with_config("module \"site\" { source = \"./site\" }");
    env.write("site/main.kp", "resource \"random_string\" \"token\" {\n  count = 1\n  length = 8\n}\n");
    env.apply();
    let refusal =
        "block has an address that just misses, and module.site.random_string.token[0] would be deleted";
    for from in [
        "module.site.random_string.tokn",
        "module.site.random_string.token[1]",
        "module.site.random_strng.token",
        "module.sit",
        "random_string.token",
    ] {
        env.config(forgetting(from));
        env.plan().fails().says(refusal).says("main.kp:2");
        env.config(forgetting(from) + "removed { from = module.site }");
        env.plan().fails().says(refusal);
    }
    env.plan_with(&["--allow-delete=module.site"]).has_changes();
    env.config(forgetting("module.site.random_string.long_gone"));
    env.plan().has_changes().says("1 to delete");
    env.config(
        "module \"place\" { source = \"./site\" }\nmoved {\n  from = module.sit\n  to = module.place\n}\n",
    );
    env.plan().fails().says(&format!("`moved` {refusal}"));
    env.edit("main.kp", "sit\n  to = module.place", "site\n  to = module.plase");
    env.plan().fails().says("just misses, and module.plase.random_string.token[0] would be deleted");
}
