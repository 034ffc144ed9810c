//! What a plan refuses, and the order that it keeps. The sandbox runs no host.

use crate::support::*;

const CLUSTER: &str = r#"
    variable "control_planes" { default = 1 }
    variable "first_host" { default = 10 }
    resource "kubeadm_cluster" "c" {
      name    = "c"
      version = "1.33.4"
      # cluster
    }
    resource "kubeadm_node" "cp" {
      count      = var.control_planes
      cluster_id = kubeadm_cluster.c.id
      role       = "control_plane"
      name       = "cp${count.index}"
      ssh        = { host = "192.0.2.${var.first_host + count.index}", user = "u" }
    }
    resource "kubeadm_node" "w" {
      count      = 2
      cluster_id = kubeadm_cluster.c.id
      role       = "worker"
      name       = "w${count.index}"
      ssh        = { host = "198.51.100.${count.index}", user = "u" }
      # worker
    }
"#;

fn cluster(cluster: &str, worker: &str) -> TestEnv {
    TestEnv::with_config(CLUSTER.replace("# cluster", cluster).replace("# worker", worker))
}

fn plan(env: &TestEnv) -> Run {
    env.plan_with(&["--sandbox"])
}

#[test]
fn a_cluster_that_could_not_work_is_refused_at_its_line() {
    for (settings, worker, message) in [
        (r#"pod_subnet = "10.96.0.0/16""#, "", "overlaps the Services' range"),
        (r#"pod_subnet = "198.51.100.0/24""#, "", "this address is in the pods' range"),
        (r#"endpoint = "https://api""#, "", "no `https://`"),
        (r#"ca_cert_pem = "x""#, "", "Give both"),
        ("ca_cert_pem = \"x\"\nca_key_pem = \"y\"", "", "this CA cannot be used"),
        (r#"api_server_args = { "--v" = 2 }"#, "", "without `--`"),
        (
            "oidc = [{ issuer_url = \"https://i\", client_id = \"c\" }]\napi_server_args = { oidc-client-id = \"c\" }",
            "",
            "beside `oidc`",
        ),
        (r#"insecure_registries = ["../../etc"]"#, "", "`HOST` or `HOST:PORT`"),
        (r#"patches = { "../etcd.yaml" = "" }"#, "", "one of these targets"),
        ("config_patches = { Kubelet = {} }", "", "KubeletConfiguration"),
        ("", r#"version = "1.33""#, "an exact version"),
        ("", r#"version = "1.29.1""#, "supports Kubernetes 1.31"),
        ("", r#"version = "1.34.0""#, "newer than its cluster"),
        ("", r#"taints = ["a=b"]"#, "KEY[=VALUE]:EFFECT"),
        ("", r#"labels = { a = "b c" }"#, "up to 63"),
        ("", r#"kubelet_args = { a = "b c" }"#, "space"),
        ("", r#"authorized_keys = ["nope"]"#, "one line of `authorized_keys`"),
    ] {
        plan(&cluster(settings, worker)).fails().says(message).says("main.kp:");
    }
    for (from, to, message) in [
        ("default = 1 ", "default = 3 ", "several control planes need a stable `endpoint`"),
        ("default = 1 ", "default = 0 ", "has no control plane"),
        ("\"w${count.index}\"", "\"w\"", "both claim this name"),
        ("100.${count.index}", "100.1", "both claim this host"),
        ("\"w${count.index}\"", "\"w.${count.index}\"\nserver_id = count.index", "Nova would turn this name"),
        ("kubeadm_cluster.c.id", "\"c\"", "does not refer to a `kubeadm_cluster`"),
    ] {
        let env = cluster("", "");
        env.edit("main.kp", from, to);
        plan(&env).fails().says(message).says("main.kp:");
    }
}

#[test]
fn the_subnet_under_a_node_is_found_by_its_edges() {
    let env = cluster("", "server_id = openstack_port.p[count.index].id");
    env.write(
        "network.kp",
        r#"
        resource "openstack_network" "n" {}
        resource "openstack_subnet" "s" {
          network_id = openstack_network.n.id
          cidr       = "10.100.0.0/24"
        }
        resource "openstack_port" "p" {
          count      = 2
          network_id = openstack_subnet.s.network_id
        }
        "#,
    );
    plan(&env).fails().says("overlaps the nodes' range 10.100.0.0/24").says("openstack_subnet.s");
}

#[test]
fn hosts_install_at_once_control_planes_join_in_turn_and_the_sandbox_says_it_ran_nothing() {
    let env = cluster(r#"endpoint = "api.example.org""#, "");
    env.var("control_planes", 3);
    let apply = env.apply_with(&["--sandbox"]);
    apply
        .says("not run in the sandbox")
        .says("no node becomes Ready without a pod network")
        .never_says("PRIVATE KEY");
    let at = |line: &str| apply.stderr.find(&format!("kubeadm_node.{line}")).unwrap();
    assert!(at("w[1]: preparing") < at("cp[0]: created") && at("cp[2]: preparing") < at("cp[0]: created"));
    assert!(at("cp[0]: created") < at("cp[1]: creating") && at("cp[1]: created") < at("cp[2]: creating"));
    assert!(at("cp[0]: created") < at("w[0]: creating") && at("w[0]: creating") < at("cp[2]: creating"));
    assert!(at("w[0]: created") < at("w[0]: ready"));
    assert!(env.run(&["kubeconfig", "--sandbox"]).succeeds().stdout.contains("https://api.example.org:6443"));
}

#[test]
fn a_running_cluster_is_never_lost_or_silently_left_behind_its_config() {
    let env = cluster("dns_domain = \"one.local\"", "server_id = \"old-${count.index}\"");
    env.apply_with(&["--sandbox"]);
    let applied = env.read("main.kp");
    for (from, to, message) in [
        ("one.local", "two.local", "`dns_domain` cannot be changed on a running cluster"),
        ("default = 10", "default = 11", "would be left with no control plane"),
        ("server_id", "version = \"1.32.1\"\nserver_id", "a running node cannot go back a minor version"),
        ("1.33.4", "1.35.0", "cannot skip a minor version"),
        ("1.33.4", "1.32.1", "cannot go back from 1.33 to 1.32"),
        (
            "dns_domain",
            "config_patches = { ClusterConfiguration = { networking = {} } }\ndns_domain",
            "`config_patches` cannot",
        ),
        ("dns_domain", "etcd_args = { data-dir = \"/srv/etcd\" }\ndns_domain", "but not `data-dir`"),
        ("dns_domain", "api_server_args = { etcd-prefix = \"/b\" }\ndns_domain", "but not `etcd-prefix`"),
        (&applied, "", "all that it holds would be lost"),
    ] {
        env.config(applied.replace(from, to));
        plan(&env).fails().says(message);
    }
    env.config(applied.replace("old-", "new-"));
    env.apply_with(&["--sandbox", "--target", "kubeadm_node.w[0]"]);
    env.apply_with(&["--sandbox"]).says("1 replaced");
    env.edit("main.kp", "dns_domain", "insecure_registries = [\"registry.example.org\"]\ndns_domain");
    env.apply_with(&["--sandbox"]).says("4 updated");
    env.edit("main.kp", "one.local", "two.local");
    env.apply_with(&["--sandbox", "--replace", "kubeadm_cluster.c"]).says("4 replaced");
}

#[test]
fn no_target_or_forgetting_gets_round_the_last_control_plane() {
    let env = cluster("", "");
    env.edit("main.kp", "\"control_plane\"", "\"control_plane\"\nserver_id = openstack_server.s.id");
    let server = r#"
        data "openstack_image" "i" { name = "fedora-coreos" }
        resource "openstack_network" "n" {}
        resource "openstack_subnet" "n" {
          network_id = openstack_network.n.id
          cidr       = "192.0.2.0/24"
        }
        resource "openstack_server" "s" {
          name        = "s"
          image_id    = data.openstack_image.i.id
          flavor_name = "m1.medium"
          network { subnet_id = openstack_subnet.n.id }
        }
    "#;
    env.write("server.kp", server);
    env.apply_with(&["--sandbox"]);
    for arguments in [
        ["--var", "control_planes=0", "--target", "kubeadm_node.cp[0]"],
        ["--destroy", "--no-refresh", "--target", "openstack_subnet.n"],
    ] {
        env.plan_with(&[&["--sandbox"][..], &arguments].concat())
            .fails()
            .says("would be left with no control plane");
    }
    let server_alone =
        |more: &[&str]| env.plan_with(&[&["--sandbox", "--target", "openstack_server.s"], more].concat());
    server_alone(&["--replace", "openstack_server.s"]).fails().says("while kubeadm_node.cp[0] still uses it");
    env.edit("server.kp", "m1.medium", "m1.large");
    server_alone(&[]).has_changes().says("cordon and drain kubeadm_node.cp[0]");
    env.write("server.kp", server);
    env.config("removed {\n  from = kubeadm_cluster.c\n  lifecycle { destroy = false }\n}\n");
    plan(&env).fails().says("its cluster is only forgotten");
}

#[test]
fn the_password_of_a_proxy_is_not_shown() {
    let env = cluster("https_proxy = \"http://me:hunter2@proxy.example.org:3128\"", "");
    env.apply_with(&["--sandbox"]).never_says("hunter2");
    env.run(&["state", "show", "--sandbox", "kubeadm_cluster.c"]).says("https_proxy").never_says("hunter2");
}

#[test]
fn a_renamed_block_does_not_reset_its_own_hosts() {
    let env = cluster("", "");
    env.apply_with(&["--sandbox"]);
    env.edit("main.kp", "\"kubeadm_node\" \"w\"", "\"kubeadm_node\" \"worker\"");
    plan(&env)
        .fails()
        .says("kubeadm_node.worker[0] is the running node kubeadm_node.w[0], whose host would be reset")
        .says("from = kubeadm_node.w to = kubeadm_node.worker }");
    env.write("moved.kp", "moved {\n  from = kubeadm_node.w\n  to = kubeadm_node.worker\n}\n");
    env.apply_with(&["--sandbox"]).says("0 deleted, 2 moved");
}

#[test]
fn a_cluster_whose_nodes_are_forgotten_is_not_initialised_again() {
    let by_command = |env: &TestEnv| {
        env.run(&["state", "rm", "--sandbox", "kubeadm_node.cp", "kubeadm_node.w"]).succeeds();
    };
    let by_blocks = |env: &TestEnv| {
        let forget = |name| {
            format!("removed {{\n  from = kubeadm_node.{name}\n  lifecycle {{ destroy = false }}\n}}\n")
        };
        env.config(
            CLUSTER.split("resource \"kubeadm_node\"").next().unwrap().to_owned()
                + &forget("cp")
                + &forget("w"),
        );
        env.apply_with(&["--sandbox"]).says("3 forgotten");
        env.config(CLUSTER);
    };
    for forget in [&by_command as &dyn Fn(&TestEnv), &by_blocks] {
        let env = cluster("", "");
        env.apply_with(&["--sandbox"]);
        forget(&env);
        plan(&env).fails().says("has run, but state has none of its nodes").says("kplan state restore");
        env.apply_with(&["--sandbox", "--replace=kubeadm_cluster.c"]);
    }
}
