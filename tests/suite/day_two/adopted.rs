//! A cluster that was made by hand, on the lab's bare hosts.

use super::{DEADLINE, stage};
use crate::support::*;

const IMPORTS: &str = r#"
import {
  to = kubeadm_cluster.main
  id = "kubernetes"
}

import {
  to = kubeadm_node.worker["host2"]
  id = "host2"
}
"#;
const CONTROL_PLANE: &str = "import {\n  to = kubeadm_node.control_plane[\"host1\"]\n  id = \"host1\"\n}\n";
const TOKEN: &str = "abcdef.0123456789abcdef";
const KUBECTL: &str = "kubectl --kubeconfig /etc/kubernetes/admin.conf";

/// With the lab's own recipe, and a setting that no attribute covers.
fn make_by_hand(hosts: &Hosts) {
    let recipe = std::fs::read_to_string(project_path("lab/nodes/selftest-node.sh")).unwrap();
    let more = "apiServer: {extraArgs: [{name: v, value: '1'}]}\n---\n\
                apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nmaxPods: 77\nEND\n  kubeadm init";
    let recipe = recipe.replace("END\n  kubeadm init", more);
    let on = |host, call: &str| {
        let (apt, images) = (hosts.package_repository(), hosts.image_repository());
        let (first, own) = (hosts.address(1), hosts.address(host));
        let values = format!("APT={apt} IMAGES={images} ENDPOINT={first}:6443 TOKEN={TOKEN} ADDRESS={own}");
        hosts.exec(host, &format!("{values}\n{recipe}\ninstall_node 1.33.4\n{call}"));
    };
    let cni = std::fs::read_to_string(hosts.cni_path()).unwrap();
    on(1, &format!("init 1.33.4\n{KUBECTL} apply -f - <<'YAML'\n{cni}\nYAML"));
    on(2, "kubeadm join $ENDPOINT --token $TOKEN --discovery-token-unsafe-skip-ca-verification");
    hosts.exec(1, &format!("{KUBECTL} label node host2 pool=general"));
    hosts.exec(1, &format!("{KUBECTL} wait --for condition=Ready node --all --timeout 200s"));
}

#[test]
#[ignore = "needs the lab"]
fn a_cluster_is_imported_untouched_and_then_changes_like_any_other() {
    let hosts = Hosts::up(2);
    make_by_hand(&hosts);
    let env = TestEnv::new();
    env.set_deadline(DEADLINE);
    env.copy_case("nodes");
    env.var("ssh_key", hosts.key_path());
    env.var("cni", hosts.cni_path());
    let config = env.read("main.kp");
    env.config(config.split("resource \"kubernetes_manifest\"").next().unwrap());
    env.write("imports.kp", IMPORTS);
    env.plan().fails().says("there is no host to read it from");
    env.edit("main.kp", "\"demo\"", "\"kubernetes\"\nssh = merge(local.login, { host = \"198.18.1.12\" })");
    env.plan().fails().says("the host has no /etc/kubernetes/pki/ca.key");
    env.edit("main.kp", "{ host = \"198.18.1.12\" }", "{ host = \"198.18.1.11\" }");
    env.plan().fails().says("with all of its control planes").says("host1");
    env.write("imports.kp", format!("{IMPORTS}{CONTROL_PLANE}"));
    // What the config leaves out would be lost, so the plan shows it.
    env.plan().has_changes().says("maxPods").says("api_server_args").never_says("PRIVATE KEY");
    let settings =
        "api_server_args = { v = 1 }\nconfig_patches = { KubeletConfiguration = { maxPods = 77 } }";
    env.edit("main.kp", "  endpoint ", &format!("{settings}\n  endpoint "));
    let plan = env.plan();
    plan.says("3 to import").never_says("will be updated");
    assert_eq!(env.plan().stdout, plan.stdout);
    stage(&env, "import", &[]);
    hosts.exec(1, "test ! -e /etc/kubernetes/kplan");
    let kubectl = Kubectl::new(&env, &hosts);
    assert_eq!(kubectl.nodes(), ["host1 v1.33.4 True", "host2 v1.33.4 True"]);

    env.remove("imports.kp");
    env.var("kubernetes_version", "1.34.3");
    stage(&env, "upgrade", &["--replace", "kubeadm_node.worker[\"host2\"]"]);
    assert_eq!(kubectl.nodes(), ["host1 v1.34.3 True", "host2 v1.34.3 True"]);
    assert_eq!(kubectl.get("node host2")["status"]["capacity"]["pods"], "77");
    hosts.exec(1, "test -s /etc/containerd/config.toml.before-kplan");
    env.destroy();
    hosts.exec(1, "test ! -e /etc/kubernetes/pki/ca.crt");
}
