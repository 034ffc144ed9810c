//! A state is changed only by the folder, or the checkouts, that it belongs to.

use super::*;

const SHOP: &str = r#"
    resource "openstack_network" "a" { name = "shop" }
    resource "openstack_volume" "data" { size = 1 }
"#;
const DESTROY: &[&str] = &["destroy", "--auto-approve"];
const ADOPT: &[&str] = &["state", "adopt", "--auto-approve"];

fn applied_shop() -> (Team, TestEnv) {
    let team = Team::new(Storage::s3(), SHOP);
    let shop = team.checkout();
    shop.apply();
    (team, shop)
}

/// `cp -a`, into a folder that has nothing yet.
fn copy(from: &TestEnv, to: &TestEnv) {
    let mut command = from.command("cp");
    command.args(["-a", "."]).arg(to.folder());
    from.start(command).wait().succeeds();
}

#[test]
fn another_folder_with_the_same_place_changes_nothing() {
    let (team, shop) = applied_shop();
    let (writes, serial) = (team.writes(), history::serials(&shop).remove(0));
    let other = team.checkout();
    other.remove("kplan.lock");
    other.run(DESTROY).fails().says("is not known to be this folder's");
    other.config(r#"resource "openstack_network" "blog" {}"#);
    let commands: [&[&str]; 7] = [
        &["plan"],
        &["update"],
        &["apply", "--auto-approve", "--target", "openstack_network.blog"],
        DESTROY,
        &["state", "rm", "openstack_volume.data"],
        &["state", "restore", &serial, "--auto-approve"],
        &["state", "rekey", "--auto-approve"],
    ];
    for command in commands {
        other.run(command).fails().says("is not known to be this folder's").says("`prefix`");
    }
    other.write("kplan.lock", LOCK_FILE.replace("c0ffee", "decade"));
    for command in commands {
        other.run(command).fails().says("different deployments");
    }
    assert_eq!(team.writes(), writes);
    shop.plan().has_no_changes();
}

#[test]
fn a_checkout_without_the_lock_file_gets_it_back() {
    let (team, _shop) = applied_shop();
    let (same, edited) = (team.checkout(), team.checkout());
    same.remove("kplan.lock");
    same.plan().has_no_changes();
    assert!(same.read("kplan.lock").contains("00c0ffee00c0ffee"));

    edited.remove("kplan.lock");
    edited.edit("main.kp", "shop", "store");
    edited.try_apply().fails().says("kplan state adopt");
    edited.run(ADOPT).succeeds().says("openstack_volume.data");
    edited.apply().says("1 updated");
}

#[test]
fn a_job_cannot_start_a_shared_state_whose_id_nobody_has() {
    let team = Team::new(Storage::s3(), NAMES);
    let job = team.checkout();
    job.remove("kplan.lock");
    job.run(&["apply", "--auto-approve", "--locked"]).fails().says("has no id");
}

#[test]
fn a_copy_with_a_new_prefix_is_told_how_to_become_a_deployment() {
    let (team, shop) = applied_shop();
    let (staging, writes) = (team.checkout(), team.writes());
    copy(&shop, &staging);
    staging
        .write("state.kp", team.storage.block(&format!("prefix = \"staging\"\n{}", team.key.recipients())));
    staging.edit("main.kp", "shop", "staging");
    for run in [staging.plan(), staging.try_apply(), staging.run(DESTROY)] {
        run.fails().says("kplan state migrate").says("a deployment of its own, delete kplan.lock");
    }
    assert_eq!(team.writes(), writes);
    staging.remove("kplan.lock");
    staging.remove(".kplan");
    staging.apply().says("2 created");
    shop.plan().has_no_changes();
}

#[test]
fn a_copy_of_local_state_is_refused_while_its_original_is_there() {
    let team = Team::new(Storage::s3(), SHOP);
    let (shop, staging, successor) = (team.checkout(), team.checkout(), team.checkout());
    shop.remove("state.kp");
    shop.apply();
    copy(&shop, &staging);
    copy(&shop, &successor);
    // With its block, the copy would take the state to a shared place first.
    staging.try_apply().fails().says("the state here is a copy");
    assert!(team.headers().is_empty());
    staging.remove("state.kp");
    for run in [staging.plan(), staging.run(DESTROY)] {
        run.fails().says("the state here is a copy").says("a deployment of its own");
    }
    shop.plan().has_no_changes();
    staging.run(ADOPT).succeeds();
    staging.plan().has_no_changes();

    shop.remove(".kplan");
    successor.remove("state.kp");
    successor.plan().has_no_changes();
}
