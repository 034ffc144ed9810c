//! A look at a lab cluster that shares no code with kplan.

use super::{Hosts, Json, Run, TestEnv};

/// The real `kubectl`, with what `kplan kubeconfig` gives.
pub struct Kubectl<'a> {
    pub env: &'a TestEnv,
    program: &'a str,
}

impl<'a> Kubectl<'a> {
    pub fn new(env: &'a TestEnv, hosts: &'a Hosts) -> Self {
        env.run(&["kubeconfig", "--out", "kubeconfig"]).succeeds();
        Self { env, program: hosts.kubectl_path() }
    }

    /// The words of `line` are its arguments.
    pub fn run(&self, line: &str) -> Run {
        let mut command = self.env.command(self.program);
        command.args(["--kubeconfig", "kubeconfig"]).args(line.split(' '));
        self.env.start(command).wait()
    }

    pub fn get(&self, what: &str) -> Json {
        self.run(&format!("get {what} -o json")).json()
    }

    /// As in `host1 v1.33.4 True`, where the last word is whether it is Ready.
    pub fn nodes(&self) -> Vec<String> {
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
}
