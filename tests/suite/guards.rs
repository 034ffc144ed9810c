//! Missing state is not a new stack, and other credentials are not an empty cloud.

use crate::support::*;

const NETWORK: &str = r#"
    resource "openstack_network" "a" { name = "@prefix@" }
    output "id" { value = openstack_network.a.id }
"#;

fn clone_of(env: &TestEnv, cloud: &Cloud) -> TestEnv {
    let clone = TestEnv::on(cloud);
    ["main.kp", "kplan.lock"].into_iter().for_each(|name| clone.write(name, env.read(name)));
    clone
}

contract!(other_credentials_and_a_fresh_clone_give_errors_and_not_a_plan_to_create, |cloud| {
    let env = TestEnv::on(cloud);
    env.config(NETWORK);
    env.apply();
    let clone = clone_of(&env, cloud);
    for folder in [&env, &clone] {
        folder.use_account(Account::Small);
        for command in ["plan", "destroy"] {
            folder.run(&[command]).fails().says("are for another project").never_says("will be");
        }
        folder.use_account(Account::Member);
    }
    for run in [clone.plan(), clone.try_apply(), clone.run(&["destroy", "--auto-approve"])] {
        run.fails().says("its state is missing").says(&env.output_str("id")).never_says("will be");
    }
    clone.write("more.kp", "resource \"local_value\" \"z\" {}");
    clone.run(&["apply", "--auto-approve", "--target", "local_value.z"]).fails().says("its state is missing");
    assert_eq!(cloud.objects().len(), 1);
    env.destroy();
    cloud.assert_empty();
    clone.plan().has_changes();
});

#[test]
fn state_alone_guards_the_project_until_the_stack_is_empty() {
    let cloud = Cloud::sandbox();
    let env = TestEnv::on(&cloud);
    env.config(NETWORK);
    env.apply();
    let lock = env.read("kplan.lock");
    env.remove("kplan.lock");
    env.use_account(Account::Small);
    env.plan().fails().says("another project");
    env.use_account(Account::Member);
    env.apply();
    assert_eq!(env.read("kplan.lock"), lock);
    env.destroy();
    env.use_account(Account::Small);
    env.apply();
}

#[test]
fn lost_state_is_rebuilt_by_imports() {
    let cloud = Cloud::sandbox();
    let env = TestEnv::on(&cloud);
    env.config(NETWORK);
    env.apply();
    env.write(
        "import.kp",
        format!("import {{\n  to = openstack_network.a\n  id = {}\n}}\n", env.output("id")),
    );
    env.remove(".kplan");
    env.write("more.kp", r#"resource "openstack_network" "perhaps_a_twin" {}"#);
    env.plan().fails().says("its state is missing");
    env.remove("more.kp");
    env.apply().says("Warning").says("0 created").says("1 imported");
}

#[test]
fn the_lock_file_of_another_deployment_is_refused() {
    let (one, other) = (TestEnv::new(), TestEnv::new());
    for env in [&one, &other] {
        env.config(r#"resource "local_value" "a" {}"#);
        env.apply();
    }
    one.write("kplan.lock", other.read("kplan.lock"));
    one.plan().fails().says("different deployments");
}

#[test]
fn an_output_file_replaces_only_one_of_its_own_kind() {
    let env = TestEnv::with_config(r#"resource "local_value" "a" {}"#);
    env.apply();
    env.write("notes", "mine");
    env.write("plan", "");
    let (save, export) = (["plan", "--out"], ["state", "export"]);
    let write = |command: [&str; 2], file| env.run(&[command[0], command[1], file]);
    for _ in 0..2 {
        write(save, "plan").succeeds();
        write(export, "backup").succeeds();
    }
    let snapshot = ["etcd", "snapshot"];
    for (command, file) in [(save, "notes"), (save, "backup"), (export, "plan"), (snapshot, "backup")] {
        let before = env.read(file);
        write(command, file).fails().says("it is there already");
        assert_eq!(env.read(file), before);
    }
}

#[test]
fn a_dangling_link_is_no_empty_lock_file() {
    let env = TestEnv::with_config(r#"resource "local_value" "a" {}"#);
    std::os::unix::fs::symlink("../common/kplan.lock", env.path("kplan.lock")).unwrap();
    env.plan().fails().says("a link to a file that is not there");
}
