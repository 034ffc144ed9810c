//! The settings of `kubeadm_cluster` and `kubeadm_join`, on the lab's bare hosts.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use crate::support::*;

const TUNED: &str = r#"
    variable "ssh_key" {}
    variable "cni" {}
    resource "tls_private_key" "ca" { algorithm = "ECDSA" }
    resource "tls_ca" "own" {
      common_name     = "own"
      private_key_pem = tls_private_key.ca.private_key_pem
    }
    resource "kubeadm_cluster" "c" {
      name               = "tuned"
      version            = "1.34.3"
      pod_subnet         = "198.18.128.0/18"
      service_subnet     = "198.18.192.0/20"
      dns_domain         = "tuned.local"
      extra_names        = ["api.example.org"]
      package_repository = "https://198.18.1.1:8443"
      image_repository   = "198.18.1.1:8443/k8s"
      registry_mirrors   = { "registry.invalid" = ["http://198.18.1.1:8480"] }
      proxy_mode         = "nftables"
      cni_manifest       = file(var.cni)
      ca_cert_pem        = tls_ca.own.cert_pem
      ca_key_pem         = tls_private_key.ca.private_key_pem
      api_server_args    = { event-ttl = "2h" }
      config_patches     = { KubeletConfiguration = { maxPods = 66 } }
      patches            = { "kube-scheduler+merge.yaml" = yamlencode({ metadata = { labels = { patched = "yes" } } }) }

      oidc {
        issuer_url   = "https://127.0.0.1:1"
        client_id    = "k'8\"s $(x)"
        groups_claim = "groups"
      }
      webhook_authentication { url = "https://127.0.0.1:1/webhook" }
    }
    resource "kubeadm_node" "only" {
      cluster_id = kubeadm_cluster.c.id
      role       = "control_plane"
      name       = "only"
      taints     = []
      ssh        = { host = "198.18.1.11", user = "debian", private_key_file = var.ssh_key }
    }
    resource "kubeadm_join" "j" {
      cluster_id = kubeadm_cluster.c.id
      ttl        = "1h"
    }
    output "ca" { value = tls_ca.own.cert_pem }
    output "cloud_init" {
      value     = kubeadm_join.j.cloud_init
      sensitive = true
    }
"#;

#[test]
#[ignore = "needs the lab"]
fn settings_reach_the_components_and_a_machine_joins_by_itself() {
    let hosts = Hosts::up(2);
    let env = TestEnv::with_config(TUNED);
    env.var("ssh_key", hosts.key_path());
    env.var("cni", hosts.cni_path());
    env.set_deadline(Duration::from_secs(900));
    env.apply();
    let kubectl = Kubectl::new(&env, &hosts);
    assert_eq!(hosts.exec(1, "cat /etc/kubernetes/pki/ca.crt"), env.output_str("ca"));
    assert_eq!(kubectl.get("node only")["status"]["capacity"]["pods"], "66");
    kubectl
        .run("get pod -n kube-system kube-apiserver-only -o yaml")
        .says("--event-ttl=2h")
        .says("--authentication-config=")
        .says("webhook.json");
    kubectl.run("get pods -n kube-system -l patched=yes").says("kube-scheduler-only");
    kubectl.run("get configmaps -n kube-system -o yaml").says("mode: nftables").says("tuned.local");
    kubectl.run("get --raw /readyz --tls-server-name api.example.org").succeeds();
    assert!(hosts.exec(1, "cat /etc/kubernetes/pki/kplan/authentication.json").contains(r#"k'8\"s $(x)"#));

    // No such registry exists, so the image can only have come from its mirror.
    kubectl.run("run mirrored --image registry.invalid/lab/web:1").succeeds();
    kubectl.run("wait --for condition=Ready --timeout 180s pod/mirrored").succeeds();

    let encoded = BASE64.encode(env.output_str("cloud_init"));
    hosts.exec(2, &format!("base64 -d >/root/user-data <<<{encoded}; cloud-init schema -c /root/user-data"));
    let modules = "for module in write_files runcmd scripts_user; do cloud-init -f /root/user-data single --name $module --frequency always; done";
    hosts.exec(2, modules);
    eventually("the machine to be Ready", || kubectl.nodes() == ["host2 v1.34.3 True", "only v1.34.3 True"]);

    // A block for a host that is a node already is refused, and leaves no record that could reset it.
    let twin = r#"
        resource "kubeadm_node" "twin" {
          cluster_id = kubeadm_cluster.c.id
          role       = "worker"
          name       = "twin"
          ssh        = { host = "198.18.1.12", user = "debian", private_key_file = var.ssh_key }
        }
    "#;
    env.write("twin.kp", twin);
    env.try_apply().fails().says("is the node host2 of this cluster already");
    env.remove("twin.kp");
    env.plan().has_no_changes();

    let tokens = || {
        kubectl.get("secrets -n kube-system --field-selector type=bootstrap.kubernetes.io/token")["items"]
            .as_array()
            .unwrap()
            .len()
    };
    assert_eq!(tokens(), 1);
    env.run(&["destroy", "--auto-approve", "--target", "kubeadm_join.j"]).succeeds();
    assert_eq!(tokens(), 0);
}
