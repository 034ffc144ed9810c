//! The executor, and what `lifecycle`, `timeouts` and the planning flags do.

use std::time::{Duration, Instant};

use kplan::sandbox::Options;

use crate::support::*;

/// The operations that succeeded, in order, as in `local_value.a created`.
fn operations(run: &Run) -> Vec<String> {
    let ended = run.stderr.lines().filter_map(|line| line.split_once(" in ")?.0.split_once(": "));
    ended.map(|(address, verb)| format!("{address} {verb}")).collect()
}

fn chain(lifecycle: &str) -> TestEnv {
    let env = TestEnv::with_config(format!(
        r#"
        resource "local_value" "base" {{ triggers_replace = "v1" }}
        resource "local_value" "middle" {{
          triggers_replace = local_value.base.id
          lifecycle {{ {lifecycle} }}
        }}
        resource "local_value" "top" {{ input = local_value.middle.id }}
        "#
    ));
    env.apply();
    env.edit("main.kp", "v1", "v2");
    env
}

#[test]
fn a_replacement_deletes_first_by_default() {
    let env = chain("");
    let apply = env.apply();
    apply.says("because local_value.base is replaced").says("# forces replacement");
    let expected = ["middle deleted", "base deleted", "base created", "middle created", "top updated"];
    assert_eq!(operations(&apply), expected.map(|one| format!("local_value.{one}")));
}

#[test]
fn create_before_destroy_spreads_to_what_the_old_object_needs() {
    let env = chain("create_before_destroy = true");
    let apply = env.apply();
    apply.says("because local_value.middle is and depends on it");
    let expected = ["base created", "middle created", "top updated", "middle deleted", "base deleted"];
    assert_eq!(operations(&apply), expected.map(|one| format!("local_value.{one}")));
}

#[test]
fn prevent_destroy_shows_the_plan_and_refuses_it() {
    let env = chain("prevent_destroy = true");
    for run in [env.try_apply(), env.run(&["destroy", "--auto-approve"]), env.plan_with(&["--out", "p"])] {
        run.fails()
            .says("local_value.middle will be")
            .says("`prevent_destroy` forbids")
            .never_says("deleting");
    }
    assert!(!env.path("p").exists());
}

#[test]
fn ignore_changes_keeps_the_old_value_but_not_in_a_replacement() {
    let env = TestEnv::with_config(
        r#"
        resource "local_value" "a" {
          input = { kept = "v1", other = "x" }
          lifecycle { ignore_changes = [input.kept] }
        }
        output "value" { value = local_value.a.output }
        "#,
    );
    env.apply();
    env.edit("main.kp", "v1", "v2");
    env.plan().has_no_changes();
    env.edit("main.kp", "\"x\"", "\"y\"");
    env.apply();
    assert_eq!(env.output("value"), json!({"kept": "v1", "other": "y"}));
    env.apply_with(&["--replace", "local_value.a"]).says("`--replace` asks for it");
    assert_eq!(env.output("value")["kept"], "v2");
    env.plan_with(&["--replace", "local_value.b"])
        .fails()
        .says("names nothing")
        .says("Did you mean `local_value.a`?");
}

/// Its file cannot be written while `blocker` is a file.
const FRAGILE: &str = r#"
    resource "local_value" "root" { input = "v1" }
    resource "local_file" "fragile" {
      filename = "blocker/${local_value.root.output}"
      content  = local_value.root.id
    }
    resource "local_value" "dependent" { input = local_file.fragile.content_sha256 }
    resource "local_value" "independent" { input = local_value.root.id }
    output "made" { value = local_value.independent.id }
    output "not_made" { value = local_file.fragile.filename }
"#;

#[test]
fn after_a_failure_independent_work_finishes_and_dependents_wait() {
    let env = TestEnv::with_config(FRAGILE);
    env.write("blocker", "");
    let failed = env.run(&["apply", "--auto-approve", "--parallelism", "1"]);
    failed
        .fails()
        .says("cannot create local_file.fragile")
        .says("main.kp:4")
        .says("2 created")
        .says("1 failed, 1 not done");
    assert_eq!(env.state_list(), ["local_value.independent", "local_value.root"]);
    assert_eq!(
        env.run(&["output", "--json"]).json().as_object().unwrap().keys().collect::<Vec<_>>(),
        ["made"]
    );
    env.remove("blocker");
    assert_eq!(operations(&env.apply()), ["local_file.fragile created", "local_value.dependent created"]);
}

#[test]
fn an_old_object_that_could_not_be_deleted_is_deleted_next_time() {
    let env = TestEnv::with_config(
        r#"
        resource "local_file" "old" {
          filename = "v1.txt"
          content  = "x"
          lifecycle { create_before_destroy = true }
        }
        resource "local_file" "user" {
          filename = "blocker/${local_file.old.filename}"
          content  = "x"
          lifecycle { create_before_destroy = true }
        }
        "#,
    );
    env.apply();
    env.edit("main.kp", "v1", "v2");
    env.write("blocker/v2.txt/in-the-way", "");
    env.try_apply().fails();
    assert!(env.path("v1.txt").exists() && env.path("v2.txt").exists());
    env.remove("blocker/v2.txt");
    env.apply().says("local_file.old (deposed 1) will be deleted");
    assert!(!env.path("v1.txt").exists() && !env.path("blocker/v1.txt").exists());
}

#[test]
fn a_trigger_is_not_forgotten_when_the_apply_fails_after_it() {
    let env = TestEnv::with_config(
        r#"
        resource "local_value" "version" { input = "v1" }
        resource "local_file" "gate" {
          filename = "${local_value.version.output}/f"
          content  = ""
        }
        resource "local_value" "follower" {
          depends_on = [local_file.gate]
          lifecycle {
            replace_triggered_by  = [local_value.version.input]
            create_before_destroy = true
          }
        }
        output "id" { value = local_value.follower.id }
        "#,
    );
    env.apply();
    let id = env.output("id");
    env.edit("main.kp", "v1", "v2");
    env.plan_with(&["--target", "local_value.version"])
        .has_changes()
        .says("may keep this trigger from ever firing");
    env.write("v2", "");
    env.try_apply().fails();
    env.remove("v2");
    env.apply().says("`replace_triggered_by` names it");
    assert_ne!(env.output("id"), id);
}

#[test]
fn a_count_that_needs_an_apply_says_what_to_target() {
    let env = TestEnv::with_config(
        r#"
        resource "random_string" "a" { length = 2 }
        resource "local_value" "b" { count = length(random_string.a.result) }
        "#,
    );
    env.plan().fails().says("`count` is not known until apply").says("--target 'random_string.a'");
    env.apply_with(&["--target", "random_string.a"]).says("Only what `--target` names");
    env.apply();
    assert_eq!(env.state_list().len(), 3);
}

fn networks(count: usize, latency: u64, extra: &str) -> (Cloud, TestEnv) {
    let cloud =
        Cloud::sandbox_with(Options { latency: Duration::from_millis(latency), ..Options::default() });
    let env = TestEnv::on(&cloud);
    env.config(format!("resource \"openstack_network\" \"n\" {{\ncount = {count}\nname = \"@prefix@-${{count.index}}\"\n{extra}\n}}\n"));
    (cloud, env)
}

#[test]
fn parallelism_is_the_most_that_run_at_once() {
    let most_at_once = |arguments: &[&str]| {
        let (_cloud, env) = networks(15, 20, "");
        let apply = env.apply_with(arguments);
        let running = apply.stderr.lines().scan(0, |running, line| {
            *running += i32::from(line.ends_with("creating")) - i32::from(line.contains("created in"));
            Some(*running)
        });
        running.max().unwrap()
    };
    assert_eq!((most_at_once(&[]), most_at_once(&["--parallelism", "4"])), (15, 4));
}

#[test]
fn a_create_that_times_out_leaves_no_orphan() {
    let (cloud, env) = networks(1, 300, r#"timeouts { create = "1ms" }"#);
    let began = Instant::now();
    env.try_apply().fails().says("timed out").says("timeouts { create");
    assert!(began.elapsed() < Duration::from_secs(60));
    env.edit("main.kp", "1ms", "5m");
    env.apply();
    assert_eq!(cloud.objects().len(), 1);
}

#[test]
fn an_interrupt_finishes_what_is_running_and_starts_nothing() {
    for signal in ["INT", "TERM"] {
        let (cloud, env) = networks(20, 100, "");
        let mut apply = env.spawn(&["apply", "--auto-approve", "--parallelism", "2"]);
        apply.wait_until("the first network", |run| run.printed().contains("created in"));
        apply.signal(signal);
        apply.wait().fails().says("Stopping").says("0 failed");
        assert!(cloud.objects().len() < 20);
        assert_eq!(env.state_list().len(), cloud.objects().len());
        env.plan().has_changes().never_says("recovered");
    }
}

#[test]
fn no_refresh_trusts_state() {
    let env = TestEnv::with_config(
        "resource \"local_file\" \"a\" {\n  filename = \"a\"\n  content = \"1\\n2\\n3\\n\"\n}\n",
    );
    env.apply();
    env.write("a", "1\nedited\n3\n");
    env.plan_with(&["--no-refresh"]).has_no_changes();
    env.plan().has_changes().says("changed outside kplan: content").says("1 - edited + 2 3");
}

#[test]
fn a_look_up_that_needs_a_new_object_waits_for_it() {
    let cloud = Cloud::sandbox();
    let env = TestEnv::on(&cloud);
    env.config(
        r#"
        resource "openstack_network" "a" { name = "@prefix@" }
        data "openstack_network" "found" { name = openstack_network.a.name }
        output "same" { value = data.openstack_network.found.id == openstack_network.a.id }
        "#,
    );
    env.apply().says("will be read during apply");
    assert_eq!(env.output("same"), true);
}
