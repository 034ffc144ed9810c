//! Keys, host keys and bastions, as a user meets them.

use super::*;

const COMMAND: &str = r#"
    resource "ssh_command" "a" {
      command = "true"
      ssh     = local.login
    }
"#;

const FILE: &str = r#"
    resource "ssh_file" "a" {
      path    = "${var.folder}/a"
      content = var.text
      ssh     = local.login
    }
    variable "folder" {}
    variable "text" { default = "one" }
"#;

fn attempt(env: &TestEnv, sshd: &Sshd, attributes: &str) -> Run {
    log_in(env, sshd, attributes);
    env.config(COMMAND);
    if env.path(".kplan").exists() {
        env.destroy();
    }
    env.try_apply()
}

#[test]
#[ignore = "needs OpenSSH"]
fn keys_of_every_kind_and_form_log_in() {
    let (env, sshd) = served();
    for (name, options) in [
        ("ecdsa", &["-t", "ecdsa"][..]),
        ("sec1", &["-t", "ecdsa", "-m", "PEM"]),
        ("pkcs1", &["-t", "rsa", "-b", "2048", "-m", "PEM", "-N", "open sesame"]),
        ("locked", &["-N", "open sesame"]),
    ] {
        sshd.authorize(&keygen(&env, name, options));
        attempt(&env, &sshd, &format!(r#"private_key_file = "{name}", passphrase = "open sesame""#))
            .succeeds()
            .never_says("sesame");
    }
    attempt(&env, &sshd, r#"private_key = file("id")"#).succeeds().never_says("PRIVATE KEY");
    sshd.authorize(&keygen(&env, env.home().join(".ssh/id_ecdsa"), &["-t", "ecdsa"]));
    attempt(&env, &sshd, r#"private_key_file = "~/.ssh/id_ecdsa""#).succeeds();
    attempt(&env, &sshd, "").succeeds();
}

#[test]
#[ignore = "needs OpenSSH"]
fn the_agent_signs_for_keys_that_we_cannot_read() {
    let (env, sshd) = served();
    attempt(&env, &sshd, "").fails().says("there is no key to log in").says("SSH_AUTH_SOCK names no agent");
    let _agent = agent_with(&env, "id");
    let mut lock = env.command("ssh-keygen");
    lock.args(["-p", "-a", "1", "-N", "open sesame", "-f", "id"]);
    env.start(lock).wait().succeeds();
    attempt(&env, &sshd, "").succeeds();
    attempt(&env, &sshd, KEY).succeeds();
    attempt(&env, &sshd, "agent = false").fails().says("`ssh.agent` is false");
    new_key(&env, "other");
    attempt(&env, &sshd, r#"private_key_file = "other""#).fails().says("refused");
    attempt(&env, &sshd, r#"private_key_file = "other", agent = true"#).succeeds();
}

#[test]
#[ignore = "needs OpenSSH"]
fn each_way_of_not_getting_in_is_named() {
    let (env, sshd) = served();
    new_key(&env, "other");
    keygen(&env, "locked", &["-N", "open sesame"]);
    env.write("junk", "not a key");
    let (closed, _socket) = closed_port();
    let secret = env.read("id").lines().nth(2).unwrap().to_owned();
    for (attributes, message) in [
        (r#"private_key_file = "other""#, "refused the user `tester` with the key in other"),
        (r#"private_key_file = "id", user = "nobody""#, "refused the user `nobody`"),
        (r#"private_key_file = "absent""#, "cannot use the private key in absent: No such file"),
        (r#"private_key_file = "id.pub""#, "it is a public key"),
        (r#"private_key_file = "junk""#, "it is not an Ed25519, ECDSA or RSA key"),
        (r#"private_key_file = "locked""#, "Set `ssh.passphrase`"),
        (r#"private_key_file = "locked", passphrase = "barley""#, "the passphrase does not decrypt it"),
        (&*format!("{KEY}, port = {closed}"), &*format!("Nothing listens on port {closed}")),
        (r#"private_key_file = file("id")"#, "this is a key, not the path of one"),
        (r#"private_key_file = "id", private_key = file("id")"#, "there are two private keys"),
        (r#"host = "tester@localhost""#, "with no user, port or brackets"),
        (r#"host_key = "AAAA""#, "It must be a public key"),
        (r#"connect_timeout = "soon""#, "It must be a duration"),
    ] {
        log_in(&env, &sshd, attributes);
        env.config(COMMAND);
        env.try_apply().fails().says(message).never_says(&secret);
    }
    assert_eq!(sshd.behaviour().logins, 0);
}

#[test]
fn apply_waits_for_a_key_that_comes_late() {
    let (env, sshd) = served();
    let late = new_key(&env, "late");
    log_in(&env, &sshd, r#"private_key_file = "late", connect_timeout = "3m""#);
    env.config(COMMAND);
    let mut apply = env.spawn(&["apply", "--auto-approve"]);
    apply.wait_until("a second try", |_| sshd.behaviour().refusals > 1);
    sshd.authorize(&late);
    apply.wait().succeeds();
}

#[test]
fn a_given_host_key_is_enforced_whatever_its_type() {
    let (env, sshd) = served();
    let second = sshd.behaviour().host_keys[1].public_key().to_openssh().unwrap();
    attempt(&env, &sshd, &format!(r#"{KEY}, host_key = "{second} root@host""#)).succeeds();
    // No amount of waiting would help.
    attempt(&env, &sshd, &format!(r#"{KEY}, host_key = file("id.pub"), connect_timeout = "1h""#))
        .fails()
        .says(&format!("it shows {}, and `ssh.host_key` asks for", sshd.fingerprint()));
    assert_eq!(sshd.behaviour().logins, 1);
}

#[test]
fn recorded_keys_are_enforced_until_new_ones_are_given() {
    let (env, sshd) = served();
    let bastion = Sshd::start(&env.read("id.pub"));
    let through = |host_key: &str, bastion_key: &str| {
        let jump = format!(r#"host = "127.0.0.1", port = {}, host_key = {bastion_key}"#, bastion.port);
        log_in(&env, &sshd, &format!("{KEY}, host_key = {host_key}, bastion = {{ {jump} }}"));
    };
    let quoted = |server: &Sshd| format!("{:?}", server.fingerprint());
    env.config(FILE);
    env.var("folder", sshd.path("").display());
    through("null", "null");
    env.apply();
    assert!(bastion.behaviour().logins > 0 && bastion.behaviour().command_lines.is_empty());

    bastion.rebuild();
    env.plan().has_no_changes().says("the bastion 127.0.0.1").says("has another host key");
    env.var("text", "two");
    env.try_apply().fails().says(&format!("set `ssh.bastion.host_key` to {}", quoted(&bastion)));
    through("null", &quoted(&bastion));
    env.apply();

    sshd.rebuild();
    through("null", "null");
    let logins = sshd.behaviour().logins;
    env.var("text", "three");
    env.try_apply().fails().says(&format!("set `ssh.host_key` to {}", quoted(&sshd)));
    env.run(&["ssh", "ssh_file.a", "--", "true"]).fails().says("has another host key");
    assert_eq!(sshd.behaviour().logins, logins);
    through(&quoted(&sshd), "null");
    env.apply();
    through("null", "null");
    env.apply().never_says("another host key");
    assert_eq!(env.read(sshd.path("a")), "three");

    bastion.behaviour().forbids_forwarding = true;
    env.plan().has_no_changes().says("does not allow forwarding");
}

#[test]
fn a_colleague_plans_and_destroys_with_their_own_key() {
    let (env, sshd) = served();
    env.config(FILE);
    env.var("folder", sshd.path("").display());
    log_in(&env, &sshd, KEY);
    env.apply();
    env.remove("id");
    sshd.authorize(&new_key(&env, "theirs"));
    log_in(&env, &sshd, r#"private_key_file = "theirs""#);
    env.plan().has_no_changes().never_says("could not be read").never_says("theirs");
    env.run(&["ssh", "ssh_file.a", "--", "cat", "a"]).succeeds().says("one");
    env.destroy();
    assert!(!sshd.path("a").exists());
}

#[test]
fn a_host_that_does_not_answer_keeps_its_state() {
    let (env, sshd) = served();
    env.config(FILE);
    env.var("folder", sshd.path("").display());
    log_in(&env, &sshd, KEY);
    env.apply();
    let (silent, _listener) = silent_port();
    log_in(&env, &sshd, &format!("{KEY}, port = {silent}"));
    env.plan().has_no_changes().says("did not answer within 10s");
    let (closed, _socket) = closed_port();
    log_in(&env, &sshd, &format!("{KEY}, port = {closed}"));
    env.run(&["destroy", "--auto-approve"]).fails().says("kplan state rm");
    assert_eq!(env.state_list(), ["ssh_file.a"]);
}
