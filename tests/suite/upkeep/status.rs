use super::*;

fn status(env: &TestEnv) -> Run {
    env.run(&["status", "--sandbox"])
}

#[test]
fn a_sound_cluster_of_the_module_fits_a_screen_and_nothing_is_written() {
    let env = TestEnv::new();
    env.copy_example("ha-cluster");
    env.edit("main.kp", "try(var.site.cni, {})", "{ name = \"custom\" }\nbackups = { container = \"etcd\" }");
    status(&env).fails().says("has no cluster");
    apply(&env);
    sandbox(&env, &["wait", "10m"]);
    let serial = || kplan::state::read(&env.path(".kplan/sandbox/stacks/default")).unwrap().serial;
    let (before, text) = (serial(), status(&env));
    text.succeeds()
        .says("No problems.")
        .says("the only key to the hosts")
        .says("general: 2 of 2 ready, 1.33.4")
        .says("supported until 2026-06-28");
    assert!(text.stdout.lines().count() <= 26, "{text}");
    let json = env.run(&["status", "--sandbox", "--format", "json"]).json();
    let cluster = &json["clusters"][0];
    let count = |list: &str, key: &str| {
        cluster[list].as_array().unwrap().iter().filter(|one| one[key] == true).count()
    };
    assert_eq!(
        [
            count("nodes", "ready"),
            count("etcd", "answers"),
            count("etcd", "leader"),
            count("balancer", "healthy")
        ],
        [5, 3, 1, 3]
    );
    assert!(cluster["newest_backup"]["name"].is_string() && json["needs_attention"] == false, "{json:#}");
    assert_eq!(serial(), before);
}

#[test]
fn a_stopped_kubelet_a_dead_member_and_a_stale_backup_are_named_with_their_remedies() {
    let env = running(
        "backups = { container = \"etcd\", every = \"1h\", endpoint = \"https://s3.example.org\", \
         s3 = { access_key_id = \"id\", secret_access_key = \"hunter2-hunter2\" } }",
    );
    sandbox(&env, &["break", "w0", "kubelet"]);
    sandbox(&env, &["break", "cp0", "dead"]);
    status(&env)
        .exits(2)
        .says("the kubelet or the container runtime on w0 has stopped `kplan apply --sandbox` restarts both")
        .says("the member of etcd on cp0 does not answer")
        .says("--replace 'kubeadm_node.cp[0]'")
        .never_says("stale");
    sandbox(&env, &["break", "cp1", "dead"]);
    sandbox(&env, &["wait", "3h"]);
    status(&env).exits(2).says("the newest backup is stale").says("kplan etcd restore").never_says("hunter2");
}

#[test]
fn certificates_near_their_end_and_unfinished_work_need_attention() {
    let env = running("");
    sandbox(&env, &["wait", "340d"]);
    status(&env).exits(2).says("the end of the control planes' certificates comes on");
    apply(&env);
    status(&env).succeeds();
    env.edit("main.kp", "# cluster", "api_server_args = { no-such-flag = 1 }");
    env.run(&["apply", "--sandbox", "--auto-approve"]).fails();
    status(&env).exits(2).says("an apply has not finished with kubeadm_node.cp[0]");
}
