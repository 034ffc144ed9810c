//! Rollouts that go wrong, on the lab's bare hosts.

use super::{DEADLINE, stage, start_workload};
use crate::support::*;

#[test]
#[ignore = "needs the lab"]
fn what_goes_wrong_stops_the_rollout_and_undoing_the_edit_mends_it() {
    let hosts = Hosts::up(3);
    let env = TestEnv::new();
    env.set_deadline(DEADLINE);
    env.copy_case("nodes");
    env.var("ssh_key", hosts.key_path());
    // No pod network runs on host3, so that never becomes Ready.
    let avoid = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: \
                 [{matchExpressions: [{key: kubernetes.io/hostname, operator: NotIn, values: [host3]}]}]}}}";
    let cni = std::fs::read_to_string(hosts.cni_path()).unwrap();
    env.write("cni.yaml", cni.replace("hostNetwork: true", &format!("hostNetwork: true\n      {avoid}")));
    env.var("cni", "cni.yaml");
    stage(&env, "create", &[]);
    let kubectl = Kubectl::new(&env, &hosts);
    start_workload(&kubectl);
    let good = env.read("main.kp");
    let undo = |name| {
        env.config(&good);
        let apply = stage(&env, name, &[]);
        assert_eq!(kubectl.nodes(), ["host1 v1.33.4 True", "host2 v1.33.4 True"]);
        assert!(kubectl.get("node host2")["spec"]["unschedulable"].is_null());
        apply
    };

    let worker = "name       = each.key\n  labels     = { pool = \"general\" }\n  ssh        = merge(local.login, { host = each.value })";
    let moved = "name = \"host3\"\nssh = merge(local.login, { host = \"198.18.1.13\" })\ntimeouts { create = \"45s\" }";
    env.edit("main.kp", worker, moved);
    env.try_apply().fails().says("waiting for the node to be Ready").never_says("withdrawing");
    env.plan().has_changes().says("an earlier apply did not see it through");
    assert!(undo("undo a replacement").contains("0 replaced, 1 deleted"));

    env.edit("main.kp", worker, &format!("{worker}\nversion = \"1.33.3\""));
    env.try_apply().fails().says("cannot download Kubernetes 1.33.3");
    assert!(kubectl.get("node host2")["spec"]["unschedulable"].is_null());

    env.edit("main.kp", "version = \"1.33.3\"", "reboot = \"now\"\ntimeouts { update = \"15s\" }");
    env.try_apply().fails().says("the eviction of the pod default/web-").says("disruption budget web");
    assert_eq!(kubectl.get("node host2")["spec"]["unschedulable"], true);
    undo("undo a blocked drain");

    let control_plane = "role       = \"control_plane\"";
    env.edit("main.kp", control_plane, &format!("{control_plane}\ntimeouts {{ update = \"60s\" }}"));
    env.edit("main.kp", "  endpoint ", "  api_server_args = { no-such-flag = 1 }\n  endpoint ");
    env.try_apply().fails().says("timed out");
    undo("undo a bad flag");

    let settings = "extra_names = [\"api.example.org\"]\napi_server_args = { v = 1 }\n\
                    config_patches = { KubeletConfiguration = { maxPods = 77 } }\n  endpoint ";
    env.edit("main.kp", "  endpoint ", settings);
    stage(&env, "reconfigure", &[]);
    let served =
        "openssl s_client -connect 127.0.0.1:6443 </dev/null 2>/dev/null | openssl x509 -noout -text";
    assert!(hosts.exec(1, &format!("{served} || true")).contains("DNS:api.example.org"));
    assert!(hosts.exec(1, "tr '\\0' ' ' </proc/$(pidof kube-apiserver)/cmdline").contains(" --v=1"));
    assert!(kubectl.get("configmap kubeadm-config -n kube-system").to_string().contains("api.example.org"));
    eventually("the kubelet's setting", || kubectl.get("node host2")["status"]["capacity"]["pods"] == "77");

    // The control plane is there, and goes back in time.
    env.run(&["etcd", "snapshot", "etcd.db"]).succeeds();
    kubectl.run("delete configmap before").succeeds();
    env.run(&["etcd", "restore", "etcd.db", "--auto-approve"])
        .succeeds()
        .says("/var/backups/kplan/etcd-before-restore-");
    assert_eq!(kubectl.get("configmap before")["data"]["text"], "kept");
    env.plan().has_no_changes();

    kubectl.run("delete node host2").succeeds();
    assert!(stage(&env, "rejoin", &[]).contains("it is no longer in the cluster"));
    kubectl.run("rollout status --timeout 300s deployment/web").succeeds();
    hosts.stop(2);
    eventually("the cluster to notice", || kubectl.nodes()[1].ends_with("Unknown"));
    env.plan().has_no_changes().says("does not answer");
    hosts.start_stopped();
    stage(&env, "replace a dead node", &["--replace", "kubeadm_node.worker[\"host2\"]"]);
}
