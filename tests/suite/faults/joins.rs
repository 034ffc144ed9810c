//! `kill -9` in each step of a node's join, on the lab's bare hosts.

mod packages;

use std::time::Duration;

use crate::support::*;

/// What `-v --json` prints as each step begins.
const STEPS: [&str; 5] =
    ["install and set up", "POST @/secrets", "run `kubeadm join`", "DELETE @/secrets", "late: created"];

const NODE: &str = r#"
resource "kubeadm_node" "late" {
  cluster_id = kubeadm_cluster.main.id
  role       = "@role@"
  name       = "host2"
  ssh        = merge(local.login, { host = "198.18.1.12" })
}
"#;

fn has_begun(printed: &str, step: &str) -> bool {
    printed.lines().any(|line| step.split('@').all(|part| line.contains(part)))
}

#[test]
#[ignore = "needs the lab"]
fn long_the_next_apply_finishes_the_join() {
    let hosts = Hosts::up(2);
    let env = TestEnv::new();
    env.set_deadline(Duration::from_secs(900));
    env.copy_case("nodes");
    env.var("ssh_key", hosts.key_path());
    env.var("cni", hosts.cni_path());
    env.var("workers", "{}");
    env.apply();
    let kubectl = Kubectl::new(&env, &hosts);
    let worker = STEPS.map(|step| ("worker", step));
    for (role, step) in worker.into_iter().chain([("control_plane", "pull the"), ("control_plane", STEPS[2])])
    {
        env.write("late.kp", NODE.replace("@role@", role));
        let mut apply = env.spawn(&["apply", "--auto-approve", "-v", "--json"]);
        while !has_begun(&apply.printed(), step) {
            assert!(!apply.has_ended(), "{step}\n{}", apply.printed());
            std::thread::sleep(Duration::from_millis(2));
        }
        if step == STEPS[2] {
            eventually("kubeadm to run", || {
                hosts.try_exec(2, "test -e /etc/kubernetes/kplan/owner").status.success()
            });
        }
        assert_eq!(apply.kill().status, None, "{step}");
        eprintln!("== {role}, {step}\n{}", env.apply().stderr);
        assert_eq!(kubectl.nodes(), ["host1 v1.33.4 True", "host2 v1.33.4 True"], "{step}");
        env.remove("late.kp");
        env.apply();
        assert_eq!(kubectl.nodes(), ["host1 v1.33.4 True"], "{step}");
        hosts.exec(2, "test ! -e /etc/kubernetes/kubelet.conf");
    }
}
