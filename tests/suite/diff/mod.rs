//! `kplan diff`.

mod examples;
mod repository;
mod symbols;

use crate::support::*;

#[track_caller]
pub fn git(env: &TestEnv, arguments: &[&str]) -> String {
    let mut command = env.command("git");
    let output = command
        .args(["-c", "user.name=t", "-c", "user.email=t@example.com"])
        .args(arguments)
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

#[track_caller]
pub fn commit(env: &TestEnv) {
    git(env, &["init", "--quiet", "--initial-branch=main"]);
    git(env, &["add", "--all"]);
    git(env, &["commit", "--quiet", "--allow-empty", "--message=step"]);
}

fn committed(config: &str) -> TestEnv {
    let env = TestEnv::with_config(config);
    commit(&env);
    env
}

#[track_caller]
fn diff(env: &TestEnv, arguments: &[&str]) -> Run {
    env.run(&[&["diff", "HEAD", "--detailed-exitcode"], arguments].concat())
}

/// As in `delete/create openstack_subnet.a`, from the JSON of a plan or a diff.
fn actions(plan: &Json) -> Vec<String> {
    let line = |change: &Json| {
        let actions: Vec<_> =
            change["change"]["actions"].as_array().unwrap().iter().map(|one| one.as_str().unwrap()).collect();
        format!("{} {}", actions.join("/"), change["address"].as_str().unwrap())
    };
    let changes = plan["resource_changes"].as_array().into_iter().flatten();
    let mut lines: Vec<_> = changes.map(line).filter(|line| !line.starts_with("no-op")).collect();
    lines.sort();
    lines
}

#[track_caller]
fn changes(env: &TestEnv, arguments: &[&str]) -> Vec<String> {
    actions(&env.run(&[&["diff", "HEAD", "--format", "json"], arguments].concat()).json())
}

/// Writes a lock file with one pin.
fn pin(env: &TestEnv, name: &str, pin: Json) {
    let lock = json!({"format_version": 1, "revision": 0, "stacks": {"default": {"pins": {name: pin}}}});
    env.write("kplan.lock", lock.to_string());
}
