//! A site with its own proxy, CA, registries, etcd and logins, all on the third host.

use std::time::Duration;

use super::{Checks, INSTALL};
use crate::support::*;

const UNINITIALIZED: &str = "node.cloudprovider.kubernetes.io/uninitialized";

fn beside_the_site(hosts: &Hosts) -> TestEnv {
    hosts.exec(3, &format!("cat >/root/services.py <<'END'\n{}END", include_str!("services.py")));
    hosts.exec(3, include_str!("site.sh"));
    let env = TestEnv::with_config(include_str!("walled.kp"));
    for name in ["ca.crt", "client.crt", "client.key", "front-proxy.crt", "front-proxy.key", "accounts.key"] {
        env.write(name, hosts.exec(3, &format!("cat /root/{name}")));
    }
    env.write("install.sh", INSTALL);
    env.var("ssh_key", hosts.key_path());
    env.set_deadline(Duration::from_secs(400));
    env
}

#[test]
#[ignore = "needs the lab"]
fn a_cluster_lives_behind_a_proxy_with_its_site_s_etcd_keys_and_logins() {
    let hosts = Hosts::up(3);
    let env = beside_the_site(&hosts);
    // 60 is curl's word for a certificate that it does not trust.
    assert_eq!(hosts.try_exec(1, "curl -s https://198.18.1.13/keys").status.code(), Some(60));
    env.apply().never_says("hunter2").never_says("PRIVATE KEY");
    let kubectl = Kubectl::new(&env, &hosts);
    let mut checks = Checks::default();

    checks.that("apply need not wait for Ready", || {
        assert_eq!(kubectl.nodes(), ["host1 v1.33.4 False", "host2 v1.33.4 False"]);
        env.plan().has_no_changes().says("not Ready");
    });
    check_hosts(&mut checks, &hosts);
    check_keys(&mut checks, &hosts, &kubectl);
    check_logins(&mut checks, &hosts);
    checks.that("nodes wait for a cloud controller", || {
        for number in [1, 2] {
            let node = kubectl.get(&format!("node host{number}"));
            assert_eq!(node["spec"]["providerID"], format!("openstack:///id-of-host{number}"));
            assert_eq!(
                node["status"]["addresses"][0],
                json!({"type": "InternalIP", "address": hosts.address(number)})
            );
            assert!(node["spec"]["taints"].to_string().contains(UNINITIALIZED), "{node}");
        }
        kubectl.run(&format!("taint nodes --all {UNINITIALIZED}-")).succeeds();
    });
    checks.that("a pod network is added, changed and pruned", || {
        let cni = std::fs::read_to_string(hosts.cni_path()).unwrap();
        for name in ["old", "new"] {
            let mark = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": "default"}});
            env.var("cni", format!("{cni}\n---\n{mark}\n"));
            env.apply();
            assert_eq!(kubectl.nodes(), ["host1 v1.33.4 True", "host2 v1.33.4 True"]);
            kubectl.run(&format!("get configmap {name}")).succeeds();
        }
        kubectl.run("get configmap old").exits(1).says("NotFound");
    });
    check_registries(&mut checks, &kubectl);
    checks.that("a control plane without etcd leaves", || {
        env.apply_with(&["--var", "nodes={ host1 = \"198.18.1.11\" }"]).says("1 deleted");
        assert_eq!(kubectl.nodes(), ["host1 v1.33.4 True"]);
        assert_eq!(hosts.exec(2, "find /etc/kubernetes -name '*.key'"), "");
    });
    checks.all_held();
}

fn check_hosts(checks: &mut Checks, hosts: &Hosts) {
    checks.that("downloads go through the proxy", || {
        let log = hosts.exec(3, "cat /root/requests.log");
        for request in [
            "198.18.1.11 GET http://198.18.1.1:8480/debian/",
            "198.18.1.11 CONNECT packages.test:443 200",
            "198.18.1.11 CONNECT images.test:443 200",
            "198.18.1.12 GET http://198.18.1.1:8480/core:",
        ] {
            assert!(log.contains(request), "no {request} in\n{log}");
        }
        assert!(!log.contains("198.18.1.12 CONNECT packages.test"), "{log}");
    });
    checks
        .that("the install script runs once", || assert_eq!(hosts.exec(2, "cat /root/installs"), "1.33.4\n"));
    checks.that("only root can read a password", || {
        let readable =
            "find /etc /var/log /var/lib/apt -type f -perm -o+r -exec grep -l hunter2 {} + || true";
        assert_eq!(hosts.exec(1, readable), "");
    });
}

fn check_keys(checks: &mut Checks, hosts: &Hosts, kubectl: &Kubectl<'_>) {
    checks.that("the data is in the site's etcd", || {
        let etcdctl = "usr/local/bin/etcdctl --endpoints 198.18.1.13:2379 --cacert ca.crt --cert client.crt --key client.key";
        let keys = hosts.exec(3, &format!("cd /root; {etcdctl} get --prefix --keys-only /registry/minions"));
        assert_eq!(Vec::from_iter(keys.split_whitespace()), ["/registry/minions/host1", "/registry/minions/host2"]);
        for number in [1, 2] {
            hosts.exec(number, "test ! -e /etc/kubernetes/manifests/etcd.yaml");
        }
    });
    checks.that("the supplied front-proxy CA signs", || {
        let ca = kubectl.env.read("front-proxy.crt");
        for number in [1, 2] {
            hosts.exec(
                number,
                &format!("openssl verify -CAfile <(echo '{ca}') /etc/kubernetes/pki/front-proxy-client.crt"),
            );
        }
    });
    checks.that("the supplied key signs service accounts' tokens", || {
        let token = kubectl.run("create token default --audience test").succeeds().stdout.trim().to_owned();
        let decode = format!(
            "import jwt; print(jwt.decode('{token}', open(0).read(), ['ES256'], audience='test')['sub'])"
        );
        let subject =
            hosts.exec(3, &format!("openssl pkey -pubout -in /root/accounts.key | python3 -c \"{decode}\""));
        assert_eq!(subject, "system:serviceaccount:default:default\n");
    });
}

fn check_logins(checks: &mut Checks, hosts: &Hosts) {
    // kubectl would send its certificate too.
    let review = |number: usize, token: &str| -> Json {
        let url = format!(
            "https://{}:6443/apis/authentication.k8s.io/v1/selfsubjectreviews",
            hosts.address(number)
        );
        let curl = format!(
            "curl -sS --cacert /etc/kubernetes/pki/ca.crt --json '{{}}' -H 'Authorization: Bearer {token}' {url}"
        );
        serde_json::from_str(&hosts.exec(1, &curl)).unwrap()
    };
    let token = |audience: &str| hosts.exec(3, &format!("cat /root/{audience}.jwt"));
    for (what, good, bad, user, group) in [
        ("OIDC tokens are checked", token("kubernetes"), token("another"), "oidc:alice", "oidc:ops"),
        ("the webhook is asked", "known".into(), "unknown".into(), "bob", "hooked"),
    ] {
        checks.that(what, || {
            for number in [1, 2] {
                let answer = review(number, &good);
                let groups = [group, "system:authenticated"];
                assert_eq!(answer["kind"], "SelfSubjectReview", "{answer}");
                assert_fields(&answer["status"]["userInfo"], json!({"username": user, "groups": groups}));
                assert_eq!(review(number, &bad)["code"], 401);
            }
        });
    }
}

fn check_registries(checks: &mut Checks, kubectl: &Kubectl<'_>) {
    let cases = [
        ("a registry may have plain HTTP", "plain.test", "running"),
        ("a registry may have any certificate", "misnamed.test", "running"),
        ("a mirror may have a login", "registry.invalid", "running"),
        ("`no_proxy` is reached directly", "198.18.1.1:8443", "running"),
        ("other registries are verified", "unlisted.test", "x509"),
    ];
    checks.that("pods are made", || {
        for (number, (_, registry, _)) in cases.iter().enumerate() {
            kubectl.run(&format!("run pull-{number} --image {registry}/lab/web:1")).succeeds();
        }
    });
    for (number, (what, _, outcome)) in cases.into_iter().enumerate() {
        checks.that(what, || {
            let state = || {
                kubectl.get(&format!("pod pull-{number}"))["status"]["containerStatuses"][0]["state"]
                    .to_string()
            };
            eventually("the pull to end", || state().contains("running") || state().contains("Pull"));
            assert!(state().contains(outcome), "{}", state());
        });
    }
    checks.that("pods are deleted", || _ = kubectl.run("delete pods --all --now --wait=false").succeeds());
}
