//! Kubernetes clusters: plans on the sandbox, and real clusters on the lab.

mod hosts;
mod module;
mod openstack;
mod refusals;
mod settings;

use crate::support::*;

/// The real `kubectl`, with what `kplan kubeconfig` gives.
struct Kubectl<'a> {
    env: &'a TestEnv,
    program: &'a str,
}

impl<'a> Kubectl<'a> {
    fn new(env: &'a TestEnv, hosts: &'a Hosts) -> Self {
        env.run(&["kubeconfig", "--out", "kubeconfig"]).succeeds();
        Self { env, program: hosts.kubectl_path() }
    }

    /// The words of `line` are its arguments.
    fn run(&self, line: &str) -> Run {
        let mut command = self.env.command(self.program);
        command.args(["--kubeconfig", "kubeconfig"]).args(line.split(' '));
        self.env.start(command).wait()
    }

    fn get(&self, what: &str) -> Json {
        self.run(&format!("get {what} -o json")).json()
    }

    /// As in `host1 v1.33.4 True`, where the last word is whether it is Ready.
    fn nodes(&self) -> Vec<String> {
        let describe = |node: &Json| {
            let ready = node["status"]["conditions"]
                .as_array()
                .unwrap()
                .iter()
                .find(|one| one["type"] == "Ready")
                .unwrap();
            [&node["metadata"]["name"], &node["status"]["nodeInfo"]["kubeletVersion"], &ready["status"]]
                .map(|word| word.as_str().unwrap())
                .join(" ")
        };
        self.get("nodes")["items"].as_array().unwrap().iter().map(describe).collect()
    }

    /// Starts two pods on two nodes behind the NodePort 30080, and returns their names.
    fn start_web(&self) -> Vec<String> {
        self.env.write("web.yaml", include_str!("../../../lab/nodes/web.yaml"));
        self.run("apply -f web.yaml").succeeds();
        self.run("rollout status --timeout 300s deployment/web").succeeds();
        let pods = self.get("pods -l app=web")["items"].as_array().unwrap().clone();
        assert_ne!(pods[0]["spec"]["nodeName"], pods[1]["spec"]["nodeName"]);
        pods.iter().map(|pod| pod["metadata"]["name"].as_str().unwrap().to_owned()).collect()
    }
}

/// Waits until each of `pods` has answered a `fetch` with its name.
#[track_caller]
fn all_answer(pods: &[String], fetch: impl Fn() -> String) {
    let mut silent = pods.to_vec();
    eventually("every pod to answer", || {
        let answer = fetch();
        silent.retain(|pod| pod != answer.trim());
        silent.is_empty()
    });
}
