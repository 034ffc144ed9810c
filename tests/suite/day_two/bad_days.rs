//! Expired certificates, stopped and stuck kubelets, data on a node, and an old snapshot, on the lab's bare hosts.

use std::time::Duration;

use super::{DEADLINE, stage};
use crate::support::*;

/// The hosts with these numbers, as a value of `control_planes` or `workers`.
fn pool(hosts: &Hosts, numbers: &[usize]) -> String {
    Json::from_iter(numbers.iter().map(|&number| (hosts.name(number), hosts.address(number)))).to_string()
}

fn config(hosts: &Hosts, control_planes: &[usize], workers: &[usize]) -> TestEnv {
    let env = TestEnv::new();
    env.set_deadline(DEADLINE);
    env.copy_case("nodes");
    env.var("ssh_key", hosts.key_path());
    env.var("cni", hosts.cni_path());
    env.var("control_planes", pool(hosts, control_planes));
    env.var("workers", pool(hosts, workers));
    env
}

fn cluster(hosts: &Hosts, control_planes: &[usize], workers: &[usize]) -> TestEnv {
    let env = config(hosts, control_planes, workers);
    stage(&env, "create", &[]);
    env
}

const SHORTEN: &str = r#"
cat >/tmp/short.yaml <<END
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.33.4
certificateValidityPeriod: 1m
END
kubeadm certs renew all --config /tmp/short.yaml
"#;
/// A connection that is open outlasts its certificates.
const RESTART: &str = "kill -KILL $(pidof etcd kube-apiserver kube-controller-manager kube-scheduler)";

#[test]
#[ignore = "needs the lab"]
fn three_expired_control_planes_recover_in_one_apply() {
    let hosts = Hosts::up(4);
    let env = cluster(&hosts, &[1, 2, 3], &[4]);
    let kubectl = Kubectl::new(&env, &hosts);
    (1..=3).for_each(|host| drop(hosts.exec(host, SHORTEN)));
    std::thread::sleep(Duration::from_secs(61));
    (1..=3).for_each(|host| drop(hosts.exec(host, RESTART)));
    eventually("etcd to start again", || {
        (1..=3).all(|host| hosts.try_exec(host, "ss -ltn | grep :2379").status.success())
    });
    kubectl.run("get nodes --request-timeout 5s").exits(1);

    env.set_deadline(Duration::from_secs(90));
    env.run(&["etcd", "snapshot", "etcd.db"]).succeeds();
    env.set_deadline(DEADLINE);
    env.plan().has_changes().says("its certificates have expired");
    stage(&env, "recover", &[]);
    assert_eq!(kubectl.nodes(), (1..=4).map(|host| format!("host{host} v1.33.4 True")).collect::<Vec<_>>());
    assert_eq!(kubectl.get("configmap greeting")["data"]["text"], "hello");
    for host in 1..=3 {
        hosts.exec(host, "openssl x509 -noout -checkend 30000000 -in /etc/kubernetes/pki/etcd/peer.crt");
    }

    kubectl.run("create configmap later").succeeds();
    env.run(&["etcd", "restore", "etcd.db", "--auto-approve"]).succeeds();
    kubectl.run("get configmap later").exits(1).says("NotFound");
    assert_eq!(kubectl.get("configmap greeting")["data"]["text"], "hello");
}

#[test]
#[ignore = "needs the lab"]
fn a_stopped_kubelet_is_repaired_and_what_is_on_a_node_needs_consent() {
    let hosts = Hosts::up(3);
    let env = cluster(&hosts, &[1], &[2, 3]);
    let kubectl = Kubectl::new(&env, &hosts);
    hosts.exec(3, "systemctl stop kubelet");
    eventually("the cluster to notice", || kubectl.nodes()[2].ends_with("Unknown"));
    env.plan().has_changes().says("its kubelet has stopped reporting").says("0 to replace");
    stage(&env, "repair", &[]);
    assert_eq!(kubectl.nodes()[2], "host3 v1.33.4 True");

    env.var("workers", pool(&hosts, &[2]));
    env.plan_with(&["--out", "early.plan"]).has_changes();
    hosts.exec(3, "mkdir /srv/pv1");
    let pods = std::fs::read_to_string(project_path("tests/cases/faults/on-a-node/pods.yaml")).unwrap();
    env.write("pods.yaml", pods.replace("NODE", "host3"));
    kubectl.run("apply -f pods.yaml").succeeds();
    kubectl.run("rollout status --timeout 120s statefulset/db deployment/tolerant").succeeds();
    kubectl.run("wait --for condition=Ready --timeout 120s pod/bare").succeeds();
    let assert_refused = |run: Run| {
        run.fails().says("the pod default/bare").says("the local volume local1");
        assert_eq!(kubectl.get("pod bare")["status"]["phase"], "Running");
    };
    assert_refused(env.run(&["apply", "early.plan"]));
    assert_refused(env.try_apply());

    stage(&env, "remove", &["--allow-delete", "kubeadm_node.worker[\"host3\"]"]);
    assert_eq!(kubectl.nodes(), ["host1 v1.33.4 True", "host2 v1.33.4 True"]);
    let events = kubectl.run("get events --field-selector reason=SuccessfulCreate").succeeds().stdout.clone();
    // It is evicted by the drain, and by the removal, and then goes with its Node.
    assert!((2..=4).contains(&events.matches("Created pod: tolerant-").count()), "{events}");
}

/// The kubelet's unit runs, and does nothing. A restart changes nothing, and a reboot empties `/run`.
const STICK: &str = r"
mkdir -p /run/systemd/system/kubelet.service.d
printf '[Service]\nExecStart=\nExecStart=/bin/sleep infinity\n' >/run/systemd/system/kubelet.service.d/zz-stuck.conf
systemctl daemon-reload
systemctl restart kubelet
";

#[test]
#[ignore = "needs the lab"]
fn a_stuck_host_is_rebooted_before_it_joins_under_a_new_name() {
    let hosts = Hosts::up(3);
    let env = cluster(&hosts, &[1], &[2, 3]);
    let kubectl = Kubectl::new(&env, &hosts);
    hosts.exec(3, STICK);
    eventually("the cluster to notice", || kubectl.nodes()[2].ends_with("Unknown"));
    let name = "name       = replace(each.key, \"host3\", \"renamed\")\n  labels";
    env.edit("main.kp", "name       = each.key\n  labels", name);
    assert!(stage(&env, "rename", &[]).contains("so it is rebooted"));
    assert_eq!(kubectl.nodes(), ["host1", "host2", "renamed"].map(|name| format!("{name} v1.33.4 True")));
}

#[test]
#[ignore = "needs the lab"]
fn the_secrets_of_a_snapshot_from_before_encryption_are_encrypted_by_its_restore() {
    const SECRET: &str = "a-value-that-only-the-secret-has";
    let hosts = Hosts::up(1);
    let env = config(&hosts, &[1], &[]);
    env.edit("main.kp", "cni_manifest =", "hardening = { secrets_encryption = false }\n  cni_manifest =");
    stage(&env, "create", &[]);
    let kubectl = Kubectl::new(&env, &hosts);
    let is_in_clear =
        || hosts.try_exec(1, &format!("grep -aq {SECRET} /var/lib/etcd/member/snap/db")).status.success();
    kubectl.run(&format!("create secret generic hidden --from-literal text={SECRET}")).succeeds();
    eventually("the Secret to reach the disk", is_in_clear);
    env.run(&["etcd", "snapshot", "etcd.db"]).succeeds();

    env.edit("main.kp", "secrets_encryption = false", "secrets_encryption = true");
    stage(&env, "encrypt", &[]);
    env.run(&["etcd", "restore", "etcd.db", "--auto-approve"]).succeeds();
    env.plan().has_no_changes();
    assert!(!is_in_clear());
    kubectl.run("get secret hidden -o go-template={{.data.text|base64decode}}").succeeds().says(SECRET);
}
