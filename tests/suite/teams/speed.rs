//! A plan with shared state asks for nothing twice, and asks what it can before it has the state.

use super::*;

const IMAGE: &str = r#"
    data "openstack_image" "node" { name = "debian-12-host" }
    resource "local_value" "image" { input = data.openstack_image.node.id }
"#;

fn requests_for(team: &Team, part: &str) -> usize {
    team.cloud.requests().iter().filter(|one| one.path.contains(part)).count()
}

#[test]
fn the_end_of_the_log_and_a_look_up_are_each_read_once() {
    let team = Team::new(Storage::swift(), IMAGE);
    let env = team.checkout();
    env.apply();
    let before = requests_for(&team, "/images");
    let run = env.plan_with(&["-v"]);
    run.has_no_changes();
    assert_eq!((run.stderr.matches("latest.json").count(), requests_for(&team, "/images")), (1, before + 1));
}

#[test]
fn an_early_look_up_does_not_stand_for_one_that_follows_a_pin_in_state() {
    let team = Team::new(Storage::swift(), IMAGE);
    team.checkout().apply();
    let before = requests_for(&team, "/images");
    // The lock file of a fresh checkout has no pin.
    team.checkout().plan().has_no_changes();
    assert_eq!(requests_for(&team, "/images"), before + 2);
}
