//! Runs each task as a function of `host.sh` or `running.sh`, over SSH.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use super::inputs::{self, Inputs};
use crate::providers::kubeadm::cluster::CA_VALIDITY;
use crate::providers::kubeadm::import::IMPORTED;
use crate::providers::kubeadm::node::Node;
use crate::providers::kubeadm::site::{
    AddOn, Diagnosis, Entry, Facts, Host, Readers, Settings, Software, Task, Unpacking, Upload, Validity,
};
use crate::providers::prelude::*;
use crate::providers::ssh;
use crate::providers::tls::pki;
use crate::state::random_id;

const RUNNING_STEPS: &str = include_str!("running.sh");
const HOUR: Duration = Duration::from_secs(3600);
/// What the cluster itself gives a kubelet.
const KUBELET_VALIDITY: Duration = Duration::from_secs(365 * 24 * 3600);

pub struct Shell(pub Arc<ssh::Host>);

impl Shell {
    /// Runs one line of bash that may call the scripts' functions, and gives its output. `what` completes "cannot …".
    async fn call(&self, what: &str, line: &str, inputs: &Inputs) -> Result<String> {
        self.0.run(&inputs.script(what, &format!("{RUNNING_STEPS}\n{}\n{line}", super::backups::STEPS))).await
    }

    /// Calls a function that only reads, and takes no inputs.
    pub async fn ask(&self, what: &str, function: &str) -> Result<String> {
        self.call(what, function, &Inputs::default()).await
    }

    /// Empty if there is none. The error has no output, which could be a part of a key.
    pub async fn read_file(&self, path: &str) -> Result<String> {
        let read = self.call("read a file", "read_file", &on_file(path)).await;
        read.map_err(|error| Error::new(format!("cannot read {path} on the host")).hint(error.hint))
    }
}

#[async_trait]
impl Host for Shell {
    async fn facts(&self) -> Result<Facts> {
        let mut facts = Facts::default();
        for line in self.ask("look at the host", "probe").await?.lines() {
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

    async fn certificates(&self) -> Result<Validity> {
        let text = self.ask("read its certificates", "certificates").await?;
        let all = pki::split(&text).filter_map(|one| pki::facts(one).ok());
        let first =
            all.min_by_key(|one| one.not_after).ok_or_else(|| Error::new("the host has no certificates"))?;
        Ok(Validity { not_before: first.not_before, not_after: first.not_after })
    }

    async fn diagnose(&self, endpoint: &str) -> Result<Diagnosis> {
        let inputs = Inputs::default().var("endpoint", endpoint);
        let printed = self.call("look at its services", "diagnose", &inputs).await?;
        let says = |word| printed.lines().any(|line| line == word);
        Ok(Diagnosis {
            has_stopped_service: says("stopped"),
            has_expired_kubelet: says("expired"),
            reaches_api: !says("isolated"),
        })
    }

    async fn needs_reboot(&self) -> Result<bool> {
        Ok(self.ask("look for a pending reboot", "needs_reboot").await?.trim() == "yes")
    }

    async fn run(&self, task: Task<'_>) -> Result<()> {
        let what = task.description();
        let (function, inputs) = function_of(task)?;
        self.call(&what, &format!("step {function}"), &inputs).await.map(drop)
    }

    async fn has_file(&self, path: &str) -> Result<bool> {
        Ok(self.call("look for the snapshot", "has_file", &on_file(path)).await?.trim() == "yes")
    }

    async fn read_part(&self, path: &str, part: usize, size: usize) -> Result<Vec<u8>> {
        let inputs = on_file(path).var("size", size.to_string()).var("part", part.to_string());
        let text = self.call("read the snapshot", "read_part", &inputs).await?;
        BASE64.decode(text.trim()).map_err(|_| Error::new("the host sent something else than the snapshot"))
    }

    async fn write_part(&self, path: &str, upload: Upload<'_>) -> Result<()> {
        let (function, inputs) = match upload {
            Upload::Begin => ("begin_file", on_file(path)),
            Upload::Append(bytes) => ("append_part", on_file(path).var("text", BASE64.encode(bytes))),
            Upload::End => ("end_file", on_file(path)),
        };
        self.call("write the snapshot", function, &inputs).await.map(drop)
    }

    fn record_keys(&self, environment: &Environment, node: &mut Object) {
        ssh::record_keys(environment, &self.0, node);
    }
}

/// The function that does a task, and its variables.
fn function_of(task: Task<'_>) -> Result<(&'static str, Inputs)> {
    let none = Inputs::default();
    Ok(match task {
        Task::SetUp(software) => ("set_up", inputs::set_up(software)),
        Task::PullImages(software) => ("pull_images", inputs::set_up(software)),
        Task::Fetch(software) => {
            let is_control_plane = software.node.is_control_plane().to_string();
            ("fetch_version", inputs::set_up(software).var("is_control_plane", is_control_plane))
        }
        Task::FetchUpdates(software) => ("fetch_updates", inputs::set_up(software)),
        Task::InstallKubeadm(software) => ("install_kubeadm", inputs::set_up(software)),
        Task::Claim(node) => ("claim", claim(node)),
        Task::Authorize(keys) => ("authorize_keys", none.var("keys", keys.join("\n"))),
        Task::Init { entry, restores: false } => ("enter", entering(entry, "init --skip-token-print")),
        Task::Init { entry, restores: true } => (
            "enter",
            entering(entry, "init --skip-token-print --ignore-preflight-errors DirAvailable--var-lib-etcd"),
        ),
        Task::Join(entry) => ("enter", entering(entry, "join")),
        Task::Reset { owner } => ("reset", none.var("owner", owner)),
        Task::StopApi { owner } => ("stop_api", none.var("owner", owner)),
        Task::RestartApi => ("restart_api", none),
        Task::Upgrade { version, is_first, steps_aside, settings } => {
            let action = if is_first { format!("apply --yes v{version}") } else { "node".to_owned() };
            let inputs = configured(settings).var("action", action).var("version", version);
            ("upgrade", inputs.var("steps_aside", steps_aside.to_string()))
        }
        Task::Reconfigure(settings, Readers { all: true, .. }) => ("reconfigure", configured(settings)),
        Task::Reconfigure(settings, readers) => {
            let inputs = configured(settings).var("names", readers.names.to_string());
            ("reconfigure_some", inputs.var("pods", readers.pods().join(" ")))
        }
        Task::ConfigureKubelet(settings) => ("update_kubelet_config", configured(settings)),
        Task::CheckServed => ("check_served", none),
        Task::Publish { settings, add_ons } => {
            let phase = |add_on: &AddOn| if *add_on == AddOn::CoreDns { "coredns" } else { "kube-proxy" };
            ("publish", configured(settings).var("add_ons", add_ons.iter().map(phase).join(" ")))
        }
        Task::GrantRoles(settings) => ("grant_roles", configured(settings)),
        Task::RenewCertificates(settings) => ("renew_certificates", configured(settings)),
        Task::RenewKubelet { name, authority } => {
            let issued =
                authority.issue_client(&format!("system:node:{name}"), "system:nodes", KUBELET_VALIDITY);
            let issued = issued.map_err(Error::new)?;
            ("renew_kubelet", none.secret("pem", issued.cert_pem + &issued.key_pem))
        }
        Task::CertifyKubelet { node, authority, bridge } => {
            let address = node.address.parse().map_err(|_| Error::new("the node has no address"))?;
            let issued = authority.issue_server(&node.name, address, CA_VALIDITY).map_err(Error::new)?;
            let signer = pki::split(&authority.cert_pem).next().unwrap_or_default();
            let inputs = none.var("name", &node.name).var("address", &node.address).var("signer", signer);
            let inputs = inputs.var("certificate", issued.cert_pem + bridge);
            ("certify_kubelet", inputs.secret("key", issued.key_pem))
        }
        Task::Trust(authorities) => ("trust", none.var("authorities", authorities)),
        Task::WriteFiles(files) => ("put_files", none.files(files)),
        Task::UpdateSystem(software) => ("update_system", inputs::set_up(software)),
        Task::RestartServices => ("restart_services", none),
        Task::Reboot => ("reboot_soon", none),
        Task::RegisterAgain => ("register_again", none),
        Task::Snapshot { file, authority } => {
            let issued = authority.issue_client("kplan", "", HOUR).map_err(Error::new)?;
            ("snapshot", on_file(file).secret("pem", issued.cert_pem + &issued.key_pem))
        }
        Task::CopyData { folder } => ("copy_data", on_file(folder)),
        Task::Unpack(Unpacking { file, node, settings, is_trial }) => {
            let inputs = configured(settings).var("file", file).var("owner", &node.cluster_id);
            let inputs =
                inputs.var("name", &node.name).var("peer", node.peer_url()).var("fresh", random_id());
            (if is_trial { "try_snapshot" } else { "unpack_snapshot" }, inputs)
        }
        Task::Backups(task) => super::backups::function_of(task),
        Task::RemoveFile(file) => ("remove_file", on_file(file)),
    })
}

fn on_file(path: &str) -> Inputs {
    Inputs::default().var("file", path)
}

fn configured(Settings { config, token, files }: Settings) -> Inputs {
    Inputs::default().var("config", config).secret("token", token).files(files)
}

/// `action` is kubeadm's arguments, but for the config.
fn entering(Entry { owner, membership, settings }: Entry<'_>, action: &str) -> Inputs {
    configured(settings).var("owner", owner).var("action", action).var("membership", membership)
}

fn claim(node: &Node) -> Inputs {
    let inputs = Inputs::default().var("authority", node.object.private.string(IMPORTED));
    inputs.var("owner", &node.cluster_id).var("membership", node.membership())
}

/// A script that installs and joins without kplan. `None` if a setting holds a NUL.
pub fn join_script(software: Software<'_>, entry: Entry<'_>) -> Option<String> {
    inputs::standalone(&[("set_up", inputs::set_up(software)), ("enter", entering(entry, "join"))])
}
