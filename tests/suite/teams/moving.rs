//! State follows its block, and is never forked or mistaken for empty on the way.

use super::*;

const MIGRATE: &[&str] = &["state", "migrate", "--auto-approve"];

/// What git would carry over.
fn clone_of(team: &Team, env: &TestEnv) -> TestEnv {
    let clone = team.checkout();
    for name in ["state.kp", "kplan.lock"] {
        clone.write(name, env.read(name));
    }
    clone
}

fn applied_locally(team: &Team) -> TestEnv {
    let env = team.checkout();
    let block = env.read("state.kp");
    env.remove("state.kp");
    env.apply();
    env.write("state.kp", block);
    env
}

on_every_store!(state_moves_when_the_block_is_added_changed_and_removed, |storage| {
    let team = Team::new(storage, NAMES);
    let env = applied_locally(&team);
    let names = env.output("names");
    env.plan().has_no_changes().says("It is to be moved");
    env.run(&["apply"]).fails().says("need approval");
    assert!(team.headers().is_empty());
    env.apply().says("the copy has been checked");
    assert_eq!(team.checkout().output("names"), names);

    // As in CI: a fresh clone, in which only the lock file tells of the old place.
    let (behind, job) = (clone_of(&team, &env), clone_of(&team, &env));
    let block = team.storage.block(&format!("prefix = \"shop/new\"\n{}", team.key.recipients()));
    job.write("state.kp", &block);
    job.run(MIGRATE).succeeds().says("shop/new/default");
    job.apply_with(&["--locked"]);
    for run in [behind.plan(), behind.try_apply()] {
        run.fails().says("has been moved").says("shop/new/default");
    }
    env.write("state.kp", &block);
    env.plan().has_no_changes().never_says("moved");

    env.remove("state.kp");
    env.try_apply().fails().says("kplan state migrate");
    env.run(MIGRATE).succeeds();
    env.unset_env("KPLAN_STATE_KEY");
    env.apply();
    assert_eq!(env.output("names"), names);
    assert!(!env.read("kplan.lock").contains("shop/new"));
    job.plan().fails().says("has been moved");
});

#[test]
fn it_moves_between_kinds_of_store_and_back() {
    let (team, other) = (Team::new(Storage::s3(), NAMES), Storage::swift());
    let env = team.checkout();
    env.apply();
    let first = env.read("state.kp");
    env.write("state.kp", other.block(r#"encryption = "none""#));
    env.run(MIGRATE).succeeds();
    env.apply_with(&["--var", "names=3"]).says("1 created");
    env.write("state.kp", first);
    env.run(MIGRATE).succeeds().says("with 3 objects");
    assert_eq!(team.checkout().state_list().len(), 3);
}

#[test]
fn another_way_to_the_same_place_is_no_move() {
    let key = Key::new();
    let env =
        TestEnv::with_config(format!("state \"local\" {{\npath = \"a\"\n{}\n}}\n{NAMES}", key.recipients()));
    env.set_env("KPLAN_STATE_KEY", &key.secret);
    env.apply();
    env.edit("main.kp", "\"a\"", "\"./a\"");
    env.apply().says("No changes.").never_says("moved");
}

#[test]
fn a_state_that_is_in_the_way_is_not_overwritten() {
    let team = Team::new(Storage::s3(), NAMES);
    team.checkout().apply();
    let (env, before) = (applied_locally(&team), team.storage.objects());
    for run in [env.plan(), env.try_apply(), env.run(MIGRATE)] {
        run.fails().says("overwrites neither");
    }
    assert!(team.storage.objects() == before);
}

#[test]
fn a_move_that_fails_or_is_cut_short_is_made_again() {
    let team = Team::new(Storage::s3(), NAMES);
    let env = applied_locally(&team);
    let lock = env.read("kplan.lock");
    team.storage.contents().read_only = true;
    env.run(MIGRATE).fails().says("AccessDenied");
    team.storage.contents().read_only = false;
    env.run(MIGRATE).succeeds();

    // As after a kill between the copy and the note in the old place.
    env.remove(".kplan/stacks/default/moved");
    env.write("kplan.lock", &lock);
    env.run(MIGRATE).succeeds().says("with 2 objects");

    env.remove("state.kp");
    env.write("kplan.lock", &lock);
    env.plan().fails().says("has been moved");
    let serial = history::serials(&env).remove(0);
    env.run(&["state", "restore", &serial, "--auto-approve"]).fails().says("--force");
    env.run(&["state", "restore", &serial, "--auto-approve", "--force"]).succeeds();
    env.plan().has_no_changes();
}

#[test]
fn an_emptied_store_is_not_a_new_stack_and_an_export_refills_it() {
    let team = Team::new(Storage::s3(), NAMES);
    let env = team.checkout();
    env.apply();
    env.run(&["state", "export", "backup"]).succeeds();
    team.storage.contents().objects.clear();
    for run in [env.plan(), env.try_apply()] {
        run.fails().says("is missing from s3://state/default");
    }
    env.run(&["state", "import", "backup", "--auto-approve"]).succeeds();
    env.plan().has_no_changes();
}
