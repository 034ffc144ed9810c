//! Stores that misbehave, and objects that are damaged.

use super::*;

fn on_both(check: fn(&Team, &TestEnv)) {
    for storage in [Storage::swift(), Storage::s3()] {
        let team = Team::new(storage, NAMES);
        check(&team, &team.checkout());
    }
}

#[test]
fn a_plan_needs_only_to_read() {
    on_both(|team, env| {
        env.apply();
        let writes = team.storage.contents().writes;
        team.storage.contents().read_only = true;
        let reader = team.checkout();
        reader.plan_with(&["--var", "names=3", "--out", "p"]).has_changes();
        reader.run(&["state", "history"]).succeeds();
        assert_eq!(team.storage.contents().writes, writes);
        reader.try_apply().fails().says("cannot write").says("To change it");
    });
}

#[test]
fn a_server_that_ignores_conditions_is_refused() {
    on_both(|team, env| {
        team.storage.contents().ignores_conditions = true;
        env.try_apply().fails().says("ignores `If-None-Match`");
        assert!(env.state_list().is_empty());
        env.run(&["state", "unlock"]).succeeds().says("not locked");
    });
}

#[test]
fn lost_replies_and_lists_that_lag_lose_nothing() {
    on_both(|team, env| {
        team.storage.contents().loses_replies = true;
        team.storage.contents().hides_lists = true;
        env.apply();
        env.apply_with(&["--var", "names=3"]).says("1 created");
        assert_eq!(team.checkout().state_list().len(), 3);
    });
}

#[test]
fn the_404_of_a_proxy_hides_nothing_of_the_state() {
    on_both(|team, env| {
        env.apply();
        env.var("names", 3);
        env.apply();
        team.storage.contents().misroutes = 1;
        env.plan().has_no_changes();
        team.storage.contents().misroutes = usize::MAX;
        env.plan().fails().says("404").never_says("is missing");
    });
}

#[test]
fn a_damaged_or_missing_entry_is_refused_and_the_hint_leads_out() {
    let team = Team::new(Storage::s3(), NAMES);
    let env = team.checkout();
    env.apply();
    env.var("names", 3);
    env.apply();
    let name = format!("default/log/{:010}.json", team.headers().last().unwrap()["base"].as_u64().unwrap());
    let (text, time) = team.storage.contents().objects.remove(&name).unwrap();
    env.plan().fails().says("is damaged");
    for (text, message) in [
        (text[..text.len() / 2].to_owned(), "is damaged"),
        (text.replacen("\"age\":\"Y", "\"age\":\"Z", 1), "is damaged"),
        (r#"{"format_version":3}"#.to_owned(), "newer kplan"),
    ] {
        team.storage.contents().objects.insert(name.clone(), (text, time));
        let before = team.storage.objects();
        env.plan().fails().says(message);
        env.try_apply().fails().says(message);
        assert!(team.storage.objects() == before);
    }
    team.storage.contents().objects.retain(|name, _| name.contains("/history/"));
    env.plan().fails().says("is missing from");
    env.run(&["state", "restore", &history::serials(&env)[0], "--auto-approve"]).succeeds();
    env.plan().has_no_changes();
}

#[test]
fn old_entries_are_pruned_and_a_long_apply_reads_back() {
    let team = Team::new(Storage::s3(), NAMES);
    let env = team.checkout();
    env.var("names", 110);
    env.apply_with(&["--parallelism", "1"]);
    let wholes = team.headers().iter().filter(|header| header["base"] == header["position"]).count();
    assert!(wholes >= 3, "{wholes}");
    // Nothing goes while a stale holder could still write in its place.
    assert_eq!(team.headers()[0]["position"], 1);

    team.storage.contents().clock_error = chrono::TimeDelta::minutes(3);
    env.apply();
    assert!(team.headers().len() < 10);
    team.storage.contents().hides_lists = true;
    assert_eq!(env.state_list().len(), 110);
}

#[test]
fn a_run_that_is_killed_after_a_pruning_leaves_a_log_that_reads() {
    let team = Team::on(Options { build_time: seconds(600), ..Options::default() }, Storage::s3(), NAMES);
    let env = team.checkout();
    env.apply();
    team.storage.contents().clock_error = chrono::TimeDelta::minutes(3);
    env.apply().says("No changes.");

    env.write("volume.kp", r#"resource "openstack_volume" "v" { size = 1 }"#);
    let mut apply = env.spawn(&["apply", "--auto-approve"]);
    apply.wait_until("the volume to be begun", |_| !team.writes().is_empty());
    assert_eq!(apply.kill().status, None);
    assert!(env.state_list().contains(&"random_string.name[1]".to_owned()));
}

#[test]
fn a_missing_bucket_and_missing_credentials_are_named() {
    let team = Team::new(Storage::s3(), NAMES);
    let env = team.checkout();
    env.edit("state.kp", "bucket = \"state\"", "bucket = \"other\"");
    env.plan().fails().says("NoSuchBucket").says("Create the bucket");
    env.set_env("AWS_ACCESS_KEY_ID", "“pasted”");
    env.plan().fails().says("stray character");
    env.unset_env("AWS_ACCESS_KEY_ID");
    env.plan().fails().says("there are no credentials");
}
