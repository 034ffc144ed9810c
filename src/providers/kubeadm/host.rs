//! Runs the steps of `host.sh` and `running.sh` on a node's host, over SSH.

use std::sync::Arc;

use super::cluster::Cluster;
use super::config::{self, Files};
use super::import::IMPORTED;
use super::node::Node;
use super::setup::{self, Inputs};
use super::token;
use crate::providers::ssh::{self, Host, Wait};
use crate::providers::{Environment, Error, Object, Operation, ReadJson, Result};

const RUNNING_STEPS: &str = include_str!("running.sh");

pub struct NodeHost<'a> {
    host: Arc<Host>,
    operation: &'a Operation,
}

/// What the `probe` step reports of a host.
#[derive(Default)]
pub struct Facts {
    addresses: Vec<String>,
    default_address: String,
    /// The id of the cluster that has run kubeadm here.
    pub owner: String,
    /// What [`NodeHost::init_or_join`] was given, once it has succeeded.
    pub membership: String,
    /// A file that kubeadm has left.
    used: Option<String>,
}

impl Facts {
    /// Refuses a host that holds any cluster but this one.
    pub fn require_free(&self, cluster: &Cluster, node: &Node) -> Result<()> {
        let Some(file) = self.used.as_ref().filter(|_| self.owner != cluster.id) else { return Ok(()) };
        let error =
            Error::new(format!("{} is part of another cluster: it has {file}", node.host())).at("ssh");
        Err(error
            .hint("kplan never resets such a host. If that cluster is of no use, run `kubeadm reset` there."))
    }

    pub fn has(&self, address: &str) -> bool {
        self.addresses.iter().any(|own| own == address)
    }

    pub fn address(&self, node: &Node) -> Result<String> {
        let choices = if node.address.is_empty() {
            vec![node.host(), &self.default_address]
        } else {
            vec![node.address.as_str()]
        };
        let found = choices.into_iter().find(|choice| self.has(choice));
        let lacks = || {
            Error::new(format!("{} has only these addresses: {}", node.host(), self.addresses.join(", ")))
                .at("address")
        };
        found.map(String::from).ok_or_else(lacks)
    }
}

/// Runs one line of bash that may call the scripts' functions, and gives its output. `what` completes "cannot …".
pub async fn call(host: &Host, what: &str, line: &str, inputs: &Inputs) -> Result<String> {
    host.run(&inputs.script(what, &format!("{RUNNING_STEPS}\n{line}"))).await
}

pub async fn probe(host: &Host) -> Result<Facts> {
    let mut facts = Facts::default();
    for line in host.run(&Inputs::default().script("look at the host", "probe")).await?.lines() {
        match line.split_once('=') {
            Some(("addresses", list)) => {
                facts.addresses = list.split_whitespace().map(String::from).collect()
            }
            Some(("default", address)) => facts.default_address = address.into(),
            Some(("owner", id)) => facts.owner = id.into(),
            Some(("joined", membership)) => facts.membership = membership.into(),
            Some(("used", file)) => facts.used = Some(file.into()),
            _ => {}
        }
    }
    Ok(facts)
}

impl<'a> NodeHost<'a> {
    pub async fn connect(
        environment: &Environment,
        node: &Node,
        operation: &'a Operation,
        wait: Wait<'_>,
    ) -> Result<Self> {
        let host = ssh::host_of(environment, &node.object, wait).await?;
        if let Some(authority) = node.object.private.at(IMPORTED).as_str() {
            let inputs = Inputs::default().var("authority", authority).var("owner", &node.cluster_id);
            call(&host, "mark it as kplan's", "claim", &inputs.var("membership", node.membership())).await?;
        }
        Ok(Self { host, operation })
    }

    pub fn record_keys(&self, object: &mut Object) {
        self.host.known_keys().record_in(object);
    }

    /// `what` completes "cannot …".
    pub async fn step(&self, what: &str, function: &str, inputs: &Inputs) -> Result<()> {
        self.operation.waiting_for(format!("the host to {what}"));
        call(&self.host, what, &format!("step {function}"), inputs).await.map(drop)
    }

    pub fn host(&self) -> &Host {
        &self.host
    }

    /// A step that runs kubeadm with the cluster's configuration, and the files that this names.
    pub async fn configured_step(
        &self,
        what: &str,
        function: &str,
        (cluster, node): (&Cluster, &Node),
        more: impl FnOnce(Inputs, &mut Files) -> Inputs,
    ) -> Result<()> {
        let mut files = config::files(cluster, node)?;
        let token = token::generate();
        let inputs =
            Inputs::default().var("config", config::init(cluster, node, &token)).secret("token", token);
        let inputs = more(inputs, &mut files);
        self.step(what, function, &inputs.files(files)).await
    }

    /// Waits for a step that a killed run has left running.
    pub async fn probe(&self) -> Result<Facts> {
        self.operation.waiting_for("the host to be idle");
        probe(&self.host).await
    }

    pub async fn set_up(&self, cluster: &Cluster, node: &Node) -> Result<()> {
        let inputs = set_up_inputs(cluster, node);
        self.step(&format!("install and set up Kubernetes {}", node.version), "set_up", &inputs).await?;
        if node.is_control_plane() && !node.has_joined() {
            self.step("pull the control plane's images", "pull_images", &inputs).await?;
        }
        Ok(())
    }

    /// What an upgrade needs, and leaves the kubelet as it is.
    pub async fn install_kubeadm(&self, cluster: &Cluster, node: &Node) -> Result<()> {
        let inputs = set_up_inputs(cluster, node);
        self.step(&format!("install kubeadm {}", node.version), "install_kubeadm", &inputs).await
    }

    pub async fn authorize(&self, keys: &[String]) -> Result<()> {
        self.step(
            "write the authorized keys",
            "authorize_keys",
            &Inputs::default().var("keys", keys.join("\n")),
        )
        .await
    }

    pub async fn reset(&self, cluster_id: &str) -> Result<()> {
        self.step("run `kubeadm reset`", "reset", &Inputs::default().var("owner", cluster_id)).await
    }

    pub async fn init_or_join(&self, entry: KubeadmRun<'_>) -> Result<()> {
        self.step(
            &format!("run `kubeadm {}`", entry.action.split(' ').next().unwrap_or_default()),
            "enter",
            &entry.inputs(),
        )
        .await
    }
}

fn set_up_inputs(cluster: &Cluster, node: &Node) -> Inputs {
    setup::set_up(cluster, &node.version, &node.kubelet_args, node.install_script.as_deref())
}

/// A run of `kubeadm init` or `kubeadm join`.
pub struct KubeadmRun<'a> {
    pub cluster_id: &'a str,
    /// kubeadm's arguments, but for the config.
    pub action: &'static str,
    pub membership: &'a str,
    pub config: String,
    pub token: &'a str,
    pub files: Files,
}

impl KubeadmRun<'_> {
    pub fn inputs(self) -> Inputs {
        Inputs::default()
            .var("owner", self.cluster_id)
            .var("action", self.action)
            .var("membership", self.membership)
            .var("config", self.config)
            .secret("token", self.token)
            .files(self.files)
    }
}
