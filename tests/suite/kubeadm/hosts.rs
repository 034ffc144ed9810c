//! `cases/nodes` on the lab's bare hosts.

use std::time::Duration;

use super::all_answer;
use crate::support::*;

fn nodes_case(hosts: &Hosts) -> TestEnv {
    let env = TestEnv::new();
    env.copy_case("nodes");
    env.var("ssh_key", hosts.key_path());
    env.var("cni", hosts.cni_path());
    env.set_deadline(Duration::from_secs(900));
    env
}

#[test]
#[ignore = "needs the lab"]
fn bare_hosts_become_a_cluster_and_are_given_back() {
    let hosts = Hosts::up(2);
    let env = nodes_case(&hosts);
    env.apply().never_says("PRIVATE KEY");
    let kubectl = Kubectl::new(&env, &hosts);
    assert_eq!(kubectl.nodes(), ["host1 v1.33.4 True", "host2 v1.33.4 True"]);
    assert_eq!(kubectl.get("configmap greeting")["data"]["text"], "hello");
    assert_eq!(
        kubectl.get("secrets -n kube-system --field-selector type=bootstrap.kubernetes.io/token")["items"],
        json!([])
    );
    assert_eq!(hosts.exec(2, "apt-mark showhold"), "containerd\nkubeadm\nkubectl\nkubelet\n");
    assert_eq!(
        hosts.exec(2, "find /etc/kubernetes/pki -type f -printf '%P\\n' | sort"),
        "ca.crt\nkplan/node-record.json\n",
        "a worker holds none of the cluster's keys"
    );

    let pods = kubectl.start_web();
    all_answer(&pods, || kubectl.run("exec deployment/web -- timeout 5 wget -qO- http://web").stdout);

    // A colleague has the same key at another path, and the first one's path does not exist there.
    env.write("my-key", std::fs::read_to_string(hosts.key_path()).unwrap());
    env.var("ssh_key", "my-key");
    env.apply().says("No changes.").never_says("could not be read");
    std::fs::rename(env.path("my-key"), env.path("other-key")).unwrap();
    env.var("ssh_key", "other-key");
    env.plan().has_no_changes().never_says("could not be read");

    // Drift is repaired and changes are made in place, beside what others have set.
    kubectl.run("label node host2 pool- theirs=kept").succeeds();
    env.plan().has_changes().says("changed outside kplan: labels");
    let key = hosts.exec(1, "cat /etc/ssh/ssh_host_ed25519_key.pub");
    let more = format!(
        "\n  taints = [\"a=b:PreferNoSchedule\"]\n  kubelet_args = {{ max-pods = 77 }}\n  authorized_keys = [{}]",
        json!(key)
    );
    env.edit("main.kp", "{ pool = \"general\" }", &format!("{{ pool = \"general\" }}{more}"));
    env.apply().says("1 updated");
    let node = kubectl.get("node host2");
    assert_eq!(
        (&node["metadata"]["labels"]["pool"], &node["metadata"]["labels"]["theirs"]),
        (&json!("general"), &json!("kept"))
    );
    assert!(
        node["spec"]["taints"]
            .as_array()
            .unwrap()
            .contains(&json!({"key": "a", "value": "b", "effect": "PreferNoSchedule"}))
    );
    eventually("the kubelet's new flag", || kubectl.get("node host2")["status"]["capacity"]["pods"] == "77");
    assert!(hosts.exec(2, "cat ~debian/.ssh/authorized_keys").contains(key.trim()));

    let stranger = nodes_case(&hosts);
    stranger.try_apply().fails().says("is part of another cluster");

    // A node that leaves is drained and reset, and can join again.
    env.apply_with(&["--var", "workers={}"]).says("1 deleted");
    assert_eq!(kubectl.nodes(), ["host1 v1.33.4 True"]);
    assert!(!hosts.try_exec(2, "test -e /etc/kubernetes/kubelet.conf").status.success());
    let mut killed = env.spawn(&["apply", "--auto-approve"]);
    killed.wait_until("kubeadm to run", |_| {
        hosts.try_exec(2, "test -e /etc/kubernetes/kplan/owner").status.success()
    });
    assert_eq!(killed.kill().status, None);
    env.apply().says("recovered");
    assert_eq!(kubectl.nodes(), ["host1 v1.33.4 True", "host2 v1.33.4 True"]);

    env.destroy();
    for host in [1, 2] {
        assert_eq!(
            hosts.exec(
                host,
                "find /etc/kubernetes /var/lib/etcd -name '*.key' -o -name '*.conf' -o -name member || true"
            ),
            ""
        );
    }
}
