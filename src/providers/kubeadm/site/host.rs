//! What kplan asks of a node's host.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::{AddOn, Authority, Cluster, Environment, Node, Object, Result};
use crate::providers::kubeadm::config::Files;

#[async_trait]
pub trait Host: Send + Sync {
    /// It waits for a task that a killed run has left running.
    async fn facts(&self) -> Result<Facts>;

    /// Of a control plane's certificates on disk, the one that expires first.
    async fn certificates(&self) -> Result<Validity>;

    /// `endpoint` is where its kubelet reports.
    async fn diagnose(&self, endpoint: &str) -> Result<Diagnosis>;

    /// Whether updates have been installed that take effect only after one.
    async fn needs_reboot(&self) -> Result<bool>;

    /// Every change to a host passes here. A task does only what is missing, and runs to its end even if kplan
    /// goes away.
    async fn run(&self, task: Task<'_>) -> Result<()>;

    async fn has_file(&self, path: &str) -> Result<bool>;

    /// The bytes from `part * size` on. Fewer than `size` are the last.
    async fn read_part(&self, path: &str, part: usize, size: usize) -> Result<Vec<u8>>;

    async fn write_part(&self, path: &str, upload: Upload<'_>) -> Result<()>;

    /// Adds to a node's record the keys that the host has shown.
    fn record_keys(&self, environment: &Environment, node: &mut Object);
}

/// A file has its name only once it is whole.
pub enum Upload<'a> {
    Begin,
    Append(&'a [u8]),
    End,
}

#[derive(Debug, Default)]
pub struct Facts {
    pub addresses: Vec<String>,
    pub default_address: String,
    /// The id of the cluster that has run kubeadm here.
    pub owner: String,
    /// That of the [`Entry`] which has succeeded.
    pub membership: String,
    /// A file that kubeadm has left.
    pub used: Option<String>,
}

/// In seconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Validity {
    pub not_before: i64,
    pub not_after: i64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Diagnosis {
    /// The kubelet or the container runtime.
    pub has_stopped_service: bool,
    pub has_expired_kubelet: bool,
    pub reaches_api: bool,
}

pub enum Task<'a> {
    /// Installs and configures the kernel's settings, the container runtime, kubeadm and the kubelet.
    SetUp(Software<'a>),
    PullImages(Software<'a>),
    /// Downloads the packages and images of a version, and installs nothing.
    Fetch(Software<'a>),
    /// The same for [`Task::UpdateSystem`].
    FetchUpdates(Software<'a>),
    /// What an upgrade needs first. It leaves the kubelet as it is.
    InstallKubeadm(Software<'a>),
    /// Marks the host of an imported node as kplan's, if it is still in the cluster that it was found in.
    Claim(&'a Node),
    Authorize(&'a [String]),
    /// With the data that [`Task::Unpack`] has left, if `restores`.
    Init {
        entry: Entry<'a>,
        restores: bool,
    },
    Join(Entry<'a>),
    /// It does nothing to a host that another than `owner` has claimed, and neither does `StopApi`.
    Reset {
        owner: &'a str,
    },
    StopApi {
        owner: &'a str,
    },
    RestartApi,
    /// `kubeadm upgrade apply` on the first control plane, and `kubeadm upgrade node` on any other node.
    Upgrade {
        version: &'a str,
        is_first: bool,
        /// The clients of its API server first move to the other control planes, since its etcd will stop.
        steps_aside: bool,
        settings: Settings,
    },
    /// Writes anew the certificates and static pods of these readers.
    Reconfigure(Settings, Readers),
    ConfigureKubelet(Settings),
    /// Waits until the API server and etcd serve the certificates that are on disk.
    CheckServed,
    /// Stores the configuration in the cluster, and updates these add-ons.
    Publish {
        settings: Settings,
        add_ons: &'a [AddOn],
    },
    /// Makes the roles and bindings that the host's version of kubeadm needs.
    GrantRoles(Settings),
    /// Renews a control plane's certificates and restarts its static pods. It needs no API.
    RenewCertificates(Settings),
    /// Gives the kubelet a new client certificate from this authority.
    RenewKubelet {
        name: &'a str,
        authority: &'a Authority,
    },
    /// Gives the kubelet a certificate to serve, unless it has one from this authority. `bridge` follows it.
    CertifyKubelet {
        node: &'a Node,
        authority: &'a Authority,
        bridge: &'a str,
    },
    /// Has the kubelet trust these authorities and no others, and restarts it.
    Trust(&'a str),
    WriteFiles(Files),
    /// Installs the distribution's updates. Kubernetes' packages stay as they are.
    UpdateSystem(Software<'a>),
    /// The container runtime and the kubelet. Pods keep running.
    RestartServices,
    /// Returns before the host goes down.
    Reboot,
    /// Has the kubelet make its Node anew.
    RegisterAgain,
    /// Works with expired certificates, without a quorum, and from the disk if etcd does not answer.
    Snapshot {
        file: &'a str,
        authority: &'a Authority,
    },
    CopyData {
        folder: &'a str,
    },
    /// Makes the data of a new etcd with one member from a snapshot, whose file it removes.
    Unpack(Unpacking<'a>),
    RemoveFile(&'a str),
    Backups(super::TimerTask<'a>),
}

/// What is to be installed: that of this node of this cluster.
#[derive(Clone, Copy)]
pub struct Software<'a> {
    pub cluster: &'a Cluster,
    pub node: &'a Node,
}

/// What on a node reads a setting that has changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Readers {
    /// etcd does. Then all static pods restart, so all certificates are renewed.
    pub all: bool,
    /// The names in the API server's certificate, which it reads again as it runs.
    pub names: bool,
    pub kubelet: bool,
    pub api_server: bool,
    pub controller_manager: bool,
    pub scheduler: bool,
}

impl Readers {
    pub const ALL: Self = Self { kubelet: true, ..Self::PODS };
    pub const PODS: Self = Self {
        all: true,
        names: true,
        kubelet: false,
        api_server: true,
        controller_manager: true,
        scheduler: true,
    };

    /// The static pods that restart.
    pub fn pods(self) -> impl Iterator<Item = &'static str> {
        let pods = [
            ("etcd", self.all),
            ("kube-apiserver", self.api_server),
            ("kube-controller-manager", self.controller_manager),
            ("kube-scheduler", self.scheduler),
        ];
        pods.into_iter().filter_map(|(name, restarts)| restarts.then_some(name))
    }
}

/// What kubeadm reads.
#[derive(Clone)]
pub struct Settings {
    pub config: String,
    /// The bootstrap token in `config`, to be kept out of errors.
    pub token: String,
    pub files: Files,
}

/// A run of `kubeadm init` or `kubeadm join`.
pub struct Entry<'a> {
    pub owner: &'a str,
    pub membership: &'a str,
    pub settings: Settings,
}

pub struct Unpacking<'a> {
    pub file: &'a str,
    pub node: &'a Node,
    pub settings: Settings,
    /// The data is thrown away, and the host's own etcd is left alone.
    pub is_trial: bool,
}

impl Task<'_> {
    /// Completes "cannot …".
    pub fn description(&self) -> String {
        match self {
            Self::SetUp(Software { node, .. }) => {
                return format!("install and set up Kubernetes {}", node.version);
            }
            Self::InstallKubeadm(Software { node, .. }) => {
                return format!("install kubeadm {}", node.version);
            }
            Self::Fetch(Software { node, .. }) => return format!("download Kubernetes {}", node.version),
            Self::FetchUpdates(_) => "download the system's updates",
            Self::PullImages(_) => "pull the control plane's images",
            Self::Claim(_) => "mark it as kplan's",
            Self::Authorize(_) => "write the authorized keys",
            Self::Init { .. } => "run `kubeadm init`",
            Self::Join(_) => "run `kubeadm join`",
            Self::Reset { .. } => "run `kubeadm reset`",
            Self::StopApi { .. } => "stop its API server",
            Self::RestartApi => "restart its API server",
            Self::Upgrade { .. } => "run `kubeadm upgrade`",
            Self::Reconfigure(..) => "write the certificates and static pods",
            Self::ConfigureKubelet(_) => "write the kubelet's configuration",
            Self::CheckServed => "check the certificates that it serves",
            Self::Publish { .. } => "store the cluster's configuration",
            Self::GrantRoles(_) => "make kubeadm's roles and bindings",
            Self::RenewCertificates(_) => "renew its certificates",
            Self::RenewKubelet { .. } => "renew the kubelet's certificate",
            Self::CertifyKubelet { .. } => "write the kubelet's serving certificate",
            Self::Trust(_) => "restart the kubelet with the cluster's authorities",
            Self::WriteFiles(_) => "write the API server's keys",
            Self::UpdateSystem(_) => "install the system's updates",
            Self::RestartServices => "restart the container runtime and the kubelet",
            Self::Reboot => "reboot",
            Self::RegisterAgain => "register again",
            Self::Snapshot { .. } => "take a snapshot of etcd",
            Self::CopyData { .. } => "copy etcd's data",
            Self::Unpack(_) => "restore the snapshot",
            Self::Backups(task) => task.description(),
            Self::RemoveFile(_) => "remove the snapshot",
        }
        .to_owned()
    }
}
