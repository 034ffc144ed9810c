//! Installing Kubernetes from a repository whose key has expired, and while apt is busy.

use crate::support::*;

/// There are no images, so an apply ends after the install and starts no cluster.
const CONFIG: &str = r#"
    variable "ssh" { type = any }
    resource "kubeadm_cluster" "a" {
      name               = "a"
      version            = "1.33.4"
      package_repository = "http://127.0.0.1:8000"
      image_repository   = "127.0.0.1:1/none"
      # key
    }
    resource "kubeadm_node" "a" {
      cluster_id = kubeadm_cluster.a.id
      role       = "control_plane"
      name       = "a"
      ssh        = var.ssh
    }
"#;
const INSTALLED: &str = "cannot pull the control plane's images";

fn with_key(env: &TestEnv, key: &str) {
    env.write("Release.key", key);
    env.config(CONFIG.replace("# key", r#"package_key = file("Release.key")"#));
}

#[test]
#[ignore = "needs the lab"]
fn long_an_expired_key_gives_way_only_to_a_renewed_copy_or_to_package_key() {
    let hosts = Hosts::up(1);
    hosts.exec(1, &format!("mirror={}\n{}", hosts.package_repository(), include_str!("packages.sh")));
    let env = TestEnv::with_config(CONFIG);
    env.set_deadline(std::time::Duration::from_secs(900));
    let ssh = json!({"host": hosts.address(1), "user": hosts.user(), "private_key_file": hosts.key_path()});
    env.write("default.kpvars", format!("ssh = {ssh}"));
    let publish = |minor, key| {
        hosts.exec(1, &format!("cp /srv/keys/{key} /srv/packages/core:/stable:/v1.{minor}/deb/Release.key"))
    };
    let key = |name| hosts.exec(1, &format!("cat /srv/keys/{name}"));

    publish(34, "stranger");
    publish(35, "both");
    env.try_apply().fails().says("Kubernetes 1.33 has expired").says("set package_key");
    with_key(&env, &key("expired"));
    env.try_apply().fails().says("The key in package_key has expired");
    with_key(&env, &key("renewed"));
    env.try_apply().fails().says(INSTALLED);

    // As on a node that was installed before the key expired, and now needs another kubeadm.
    hosts.exec(1, "dpkg --purge --force-hold kubeadm; cp /srv/keys/expired /etc/apt/keyrings/kubernetes.asc");
    env.config(CONFIG);
    publish(37, "renewed");
    let hold = "import fcntl, sys, time; file = open(sys.argv[1], 'w'); fcntl.lockf(file, fcntl.LOCK_EX); \
                time.sleep(int(sys.argv[2]))";
    for (lock, seconds) in [("dpkg/lock-frontend", 10), ("apt/lists/lock", 35)] {
        hosts.exec(1, &format!("systemd-run python3 -c \"{hold}\" /var/lib/{lock} {seconds}"));
    }
    env.try_apply().fails().says(INSTALLED);
    assert_eq!(hosts.exec(1, "cat /etc/apt/keyrings/kubernetes.asc"), key("renewed"));
    assert_eq!(hosts.exec(1, "kubeadm version -o short"), "v1.33.4\n");
}

#[test]
fn a_new_package_key_touches_no_node() {
    let env = TestEnv::with_config(CONFIG);
    env.write("default.kpvars", r#"ssh = { host = "192.0.2.1", user = "debian" }"#);
    env.apply_with(&["--sandbox"]);
    for body in ["AAAA", "BBBB"] {
        with_key(
            &env,
            &format!("-----BEGIN PGP PUBLIC KEY BLOCK-----\n\n{body}\n-----END PGP PUBLIC KEY BLOCK-----\n"),
        );
        env.apply_with(&["--sandbox"]).says("1 updated").never_says("kubeadm_node");
    }
    with_key(&env, "https://pkgs.k8s.io/Release.key");
    env.plan_with(&["--sandbox"]).fails().says("the whole text of a public key");
}
