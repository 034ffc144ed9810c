//! What is stored gives nothing away, and keys can be changed.

use super::*;

const SECRETS: &str = r#"
    variable "password" { sensitive = true }
    resource "tls_private_key" "ca" { algorithm = "ED25519" }
    resource "local_value" "password" { input = var.password }
    output "password" {
      value     = var.password
      sensitive = true
    }
"#;
const PASSWORD: &str = "correct-horse-battery";

fn holds(storage: &Storage, text: &str) -> bool {
    storage.objects().values().any(|object| object.contains(text))
}

fn is_age_file(env: &TestEnv, name: &str) -> bool {
    std::fs::read(env.path(name)).unwrap().starts_with(b"age-encryption.org/v1\n")
}

/// The wrapped data keys of all stored objects.
fn data_keys(storage: &Storage) -> std::collections::BTreeSet<String> {
    let keys = storage.objects().into_values().map(|text| {
        let content = &serde_json::from_str::<Json>(&text).unwrap()["content"];
        content["whole"]["key"]["age"]
            .as_str()
            .or(content["data"]["whole"]["key"]["age"].as_str())
            .map(str::to_owned)
    });
    keys.flatten().collect()
}

on_every_store!(no_secret_is_stored_unless_the_config_opts_out, |storage| {
    let team = Team::new(storage, SECRETS);
    let env = team.checkout();
    env.var("password", PASSWORD);
    let run = env.apply_with(&["-v"]);
    run.says("default/log/");
    for secret in [PASSWORD, "PRIVATE KEY", "AGE-SECRET-KEY", seaweed::SECRET_KEY] {
        assert!(!holds(&team.storage, secret) && !env.read("kplan.lock").contains(secret), "{secret}");
        run.never_says(secret);
    }
    assert!(!env.path(".kplan/stacks").exists());
    assert_eq!(env.output("password"), PASSWORD);

    env.write("state.kp", team.storage.block(r#"encryption = "none""#));
    env.run(&["state", "migrate", "--auto-approve"]).succeeds().says("in clear");
    assert!(holds(&team.storage, PASSWORD) && holds(&team.storage, "PRIVATE KEY"));

    env.write("state.kp", team.storage.block(&team.key.recipients()));
    env.run(&["state", "migrate", "--auto-approve"]).succeeds();
    assert!(!holds(&team.storage, PASSWORD) && !holds(&team.storage, "PRIVATE KEY"));
    env.plan().has_no_changes();
});

#[test]
fn without_a_usable_key_nothing_is_made_and_no_lock_stays() {
    let team = Team::new(Storage::s3(), NAMES);
    let env = team.checkout();
    env.set_env("KPLAN_STATE_KEY", &Key::new().secret);
    env.try_apply().fails().says("not encrypted to your key");
    env.set_env("KPLAN_STATE_KEY", "hunter2");
    env.try_apply().fails().says("not a secret age key").never_says("hunter2");
    env.write("state.kp", team.storage.block(""));
    env.try_apply().fails().says("must be encrypted").says("`encryption = \"none\"`");
    env.set_env("KPLAN_STATE_PASSPHRASE", "hunter2");
    env.try_apply().fails().says("fewer than 12 characters").never_says("hunter2");
    assert!(env.state_list().is_empty());
    env.run(&["state", "unlock"]).succeeds().says("not locked");
}

#[test]
fn a_recipient_is_exchanged_on_confirmation_and_the_history_with_it() {
    let (team, new) = (Team::new(Storage::s3(), NAMES), Key::new());
    let env = team.checkout();
    env.apply();
    let (names, old_keys) = (env.output("names"), data_keys(&team.storage));
    env.plan_with(&["--out", "p"]).has_no_changes();
    env.write("state.kp", team.storage.block(&new.recipients()));
    env.write("key.txt", format!("# created: today\r\n{}\r\n", new.secret));
    env.set_env("KPLAN_STATE_KEY_FILE", "key.txt");
    env.plan().has_no_changes().says("not yet kept as the config says").says(&new.public);
    env.run(&["state", "rm", "random_string.name[0]"]).fails().says("kplan state migrate");
    env.run(&["apply"]).fails().says("need approval");
    env.apply();
    // A plan from before must not let the old recipient back in.
    env.run(&["apply", "p"]).fails().says("not yet kept as the config says");

    env.unset_env("KPLAN_STATE_KEY");
    assert_eq!(env.output("names"), names);
    env.run(&["state", "history"]).succeeds().says("2 added");
    team.checkout().plan().fails().says("not encrypted to your key");
    let new_keys = data_keys(&team.storage);
    assert!(old_keys.len() == 1 && new_keys.len() == 1 && old_keys != new_keys);

    env.run(&["state", "rekey", "--auto-approve"]).succeeds();
    assert!(data_keys(&team.storage).is_disjoint(&new_keys));
    assert_eq!(env.output("names"), names);
}

#[test]
fn a_passphrase_is_changed_with_the_old_one_beside_it() {
    let env = TestEnv::with_config(format!("state \"local\" {{}}\n{NAMES}"));
    env.set_env("KPLAN_STATE_PASSPHRASE", "the first passphrase");
    env.try_apply().succeeds();
    assert_private(&env, ".kplan/encrypted/default/log/0000000001.json");
    assert_private(&env, ".kplan/encrypted/default/latest.json");
    env.set_env("KPLAN_STATE_PASSPHRASE", "the second passphrase");
    env.plan().fails().says("the passphrase is wrong").says("KPLAN_STATE_OLD_PASSPHRASE");
    env.set_env("KPLAN_STATE_OLD_PASSPHRASE", "the first passphrase");
    env.run(&["state", "migrate", "--auto-approve"]).succeeds().says("written anew");
    env.unset_env("KPLAN_STATE_OLD_PASSPHRASE");
    assert_eq!(env.state_list().len(), 2);
    env.unset_env("KPLAN_STATE_PASSPHRASE");
    env.plan().fails().says("it needs a passphrase");
}

#[test]
fn a_login_session_keeps_a_copy_of_the_key_that_only_the_passphrase_opens() {
    use std::os::unix::fs::PermissionsExt;
    let env = TestEnv::with_config(format!("state \"local\" {{}}\n{NAMES}"));
    let folder = env.path("session");
    let allow = |mode| std::fs::set_permissions(&folder, std::fs::Permissions::from_mode(mode)).unwrap();
    let copies = || Vec::from_iter(std::fs::read_dir(&folder).unwrap().map(|one| one.unwrap().path()));
    std::fs::create_dir(&folder).unwrap();
    env.set_env("XDG_RUNTIME_DIR", folder.to_str().unwrap());
    env.set_env("KPLAN_STATE_PASSPHRASE", "the first passphrase");
    allow(0o755);
    env.try_apply().succeeds();
    assert_eq!((env.state_list().len(), copies().len()), (2, 0));

    allow(0o700);
    env.state_list();
    let [copy] = &copies()[..] else { panic!("{:?}", copies()) };
    let (name, first) = (copy.to_str().unwrap(), std::fs::read(copy).unwrap());
    assert!(is_age_file(&env, name));
    assert_private(&env, name);
    // A copy that is written again has another salt.
    assert_eq!((env.state_list().len(), std::fs::read(copy).unwrap()), (2, first));
    env.set_env("KPLAN_STATE_PASSPHRASE", "another passphrase");
    env.plan().fails().says("the passphrase is wrong");
    env.set_env("KPLAN_STATE_PASSPHRASE", "the first passphrase");
    env.write(name, "damaged");
    assert!(env.state_list().len() == 2 && is_age_file(&env, name));
}

#[test]
fn a_saved_plan_is_encrypted_applies_anywhere_and_goes_stale() {
    let team = Team::new(Storage::s3(), NAMES);
    let (planner, applier) = (team.checkout(), team.checkout());
    planner.apply();
    planner.plan_with(&["--var", "names=3", "--out", "p"]).has_changes();
    assert!(is_age_file(&planner, "p"));
    assert_private(&planner, "p");
    // Taking the lock is no change.
    planner.apply();

    applier.write_bytes("p", std::fs::read(planner.path("p")).unwrap());
    applier.remove("state.kp");
    applier.run(&["apply", "p"]).succeeds().says("1 created");
    assert_eq!(planner.state_list().len(), 3);
    planner.run(&["apply", "p"]).fails().says("is stale");
    planner.unset_env("KPLAN_STATE_KEY");
    planner.run(&["show", "p"]).fails().says("it needs an age key");
}

#[test]
fn an_export_is_encrypted_unless_asked_otherwise() {
    let team = Team::new(Storage::s3(), NAMES);
    let env = team.checkout();
    env.apply();
    env.run(&["state", "export", "a"]).succeeds().says("is encrypted");
    env.run(&["state", "export", "b", "--unencrypted"]).succeeds().says("in clear");
    assert!(is_age_file(&env, "a") && env.read("b").contains(env.output("names")[0].as_str().unwrap()));
}
