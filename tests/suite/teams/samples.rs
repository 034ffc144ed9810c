//! What the first release with shared state wrote. Every later kplan must read it, so it is never edited.

use kplan::state::{Backend, LockFile};

use super::*;

/// A killed run's log and its history, a saved plan and an export, with the key to them.
fn sample() -> TestEnv {
    let env = TestEnv::new();
    let mut copy = env.command("cp");
    copy.arg("-R").arg(project_path("tests/samples/shared/.")).arg(".");
    env.start(copy).wait().succeeds();
    env.set_env("KPLAN_STATE_KEY_FILE", "key.txt");
    env.set_env("KPLAN_STATE_PASSPHRASE", "the passphrase of the samples");
    env
}

#[test]
fn a_log_opens_in_each_kind_of_encryption() {
    let env = sample();
    for stack in ["default", "passphrase", "clear"] {
        let plan = env.plan_with(&["--stack", stack, "--locked"]);
        plan.has_no_changes().never_says("not yet kept");
        env.run(&["state", "history", "--stack", stack]).succeeds().says("GitHub run 7 by octocat");
    }
    env.plan().says("is locked by");
    env.run(&["state", "unlock", "--auto-approve"]).succeeds();
    env.apply().says("No changes.");
    env.remove("store/default");
    env.plan().fails().says("is missing from store/default");
}

#[test]
fn an_encrypted_plan_and_an_export_open() {
    let env = sample();
    env.run(&["show", "plan.age"]).succeeds().says("\"second\" -> \"third\"");
    env.remove("store/default");
    env.run(&["state", "import", "export.age", "--auto-approve"]).succeeds();
    assert_eq!(env.output("value"), "first");
}

#[test]
fn the_lock_file_names_each_kind_of_place() {
    let stacks = LockFile::read(&project_path("tests/samples/shared/kplan.lock")).unwrap().stacks;
    let [prefix, cloud, region, endpoint] =
        ["p", "c", "r", "http://127.0.0.1:1"].map(|text| Some(text.to_owned()));
    let s3 = Backend::S3 {
        bucket: "b".into(),
        prefix: prefix.clone(),
        region: region.clone(),
        endpoint: endpoint.clone(),
    };
    let swift = Backend::Swift { container: "b".into(), prefix, cloud, region, endpoint };
    assert_eq!(["s3", "swift"].map(|stack| stacks[stack].state.clone().unwrap().backend), [s3, swift]);
}
