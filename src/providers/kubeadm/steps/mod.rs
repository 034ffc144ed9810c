//! Carries out the steps that [`procedures`](super::procedures) lists.

mod drain;
pub(super) mod etcd;
pub(super) mod health;
mod node_object;
pub(super) mod pods;
pub(super) mod publish;
mod repair;
mod restart;
mod restore;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use health::Wanted;
use tokio::sync::OnceCell;

use super::import::IMPORTED;
use super::node::{Node, Phase};
use super::procedures::{Origin, Step};
use super::site::{self, Entry, Host, Kubernetes, Readers, Settings, Software, Task, Wait};
use super::version::Version;
use super::{Context, api, config, token};
use crate::providers::kubernetes::retry;
use crate::providers::sha256::sha256;
use crate::providers::{NodeKind, Result, locked};

const POLL: Duration = Duration::from_secs(1);
/// A token is revoked after its join. This is for when kplan is killed first.
const TOKEN_TTL: Duration = Duration::from_secs(3600);

/// The procedures of one operation on one node.
pub struct Run<'a> {
    cx: Context<'a>,
    node: &'a Node,
    /// The node as it was, in an update.
    prior: Option<&'a Node>,
    host: OnceCell<Arc<dyn Host>>,
    /// Kept until a step fails.
    api: Mutex<Option<Arc<dyn Kubernetes>>>,
    token: String,
}

impl<'a> Run<'a> {
    pub fn new(
        cx: Context<'a>,
        node: &'a Node,
        prior: Option<&'a Node>,
        host: Option<Arc<dyn Host>>,
    ) -> Self {
        Self {
            cx,
            node,
            prior,
            host: OnceCell::new_with(host),
            api: Mutex::default(),
            token: token::generate(),
        }
    }

    /// A step that fails for a transient reason is begun again, perhaps through another control plane.
    pub async fn perform(&self, steps: Vec<Step>) -> Result<()> {
        for step in steps {
            tracing::debug!("{}: {step:?}", self.node.name);
            let attempt = || async { self.step(step).await.inspect_err(|_| drop(locked(&self.api).take())) };
            retry(self.cx.operation, attempt).await?;
        }
        Ok(())
    }

    async fn step(&self, step: Step) -> Result<()> {
        let (Context { environment, cluster, operation, .. }, node) = (self.cx, self.node);
        let (software, owner) = (Software { cluster, node }, &cluster.id);
        match step {
            Step::SetUp => self.run(Task::SetUp(software)).await,
            Step::PullImages => self.run(Task::PullImages(software)).await,
            Step::Fetch => self.run(Task::Fetch(software)).await,
            Step::FetchUpdates => self.run(Task::FetchUpdates(software)).await,
            Step::InstallKubeadm => self.run(Task::InstallKubeadm(software)).await,
            Step::Authorize if node.authorized_keys.is_empty() && self.prior.is_none() => Ok(()),
            Step::Authorize => self.run(Task::Authorize(&node.authorized_keys)).await,
            Step::Init => self.init().await,
            Step::Join => self.join().await,
            Step::Reset => self.run(Task::Reset { owner }).await,
            Step::StopApi => self.run(Task::StopApi { owner }).await,
            Step::UpgradeCluster => self.upgrade(true).await,
            Step::UpgradeNode => self.upgrade(false).await,
            Step::Reconfigure(readers) => self.reconfigure(readers).await,
            Step::ConfigureKubelet => self.run(Task::ConfigureKubelet(self.settings(node)?)).await,
            Step::CheckServed => self.run(Task::CheckServed).await,
            Step::GrantRoles => self.grant_roles().await,
            Step::RenewCertificates => self.run(Task::RenewCertificates(self.settings(node)?)).await,
            Step::RenewKubelet => {
                self.run(Task::RenewKubelet { name: &node.name, authority: &cluster.ca() }).await
            }
            Step::CertifyKubelet if !cluster.hardening.kubelet_certificates => Ok(()),
            Step::CertifyKubelet => {
                self.run(Task::CertifyKubelet { node, authority: &cluster.ca(), bridge: cluster.bridge() })
                    .await
            }
            Step::TrustAuthorities => self.trust_authorities().await,
            Step::LoadSecretsKeys => self.load_secrets_keys().await,
            Step::UpdateSystem => self.run(Task::UpdateSystem(software)).await,
            Step::Reboot => self.reboot().await,
            Step::RestartServices => self.run(Task::RestartServices).await,
            Step::RebootUnlessBack => self.reboot_unless_back().await,
            Step::UploadSnapshot => self.upload_snapshot().await,
            Step::TrySnapshot => self.unpack_snapshot(true).await,
            Step::UnpackSnapshot => self.unpack_snapshot(false).await,
            Step::KeepData => self.keep_data().await,
            Step::CarrySnapshot => self.carry_snapshot().await,
            Step::ScheduleBackups => self.schedule_backups().await,
            Step::AwaitQuorumOfOthers => self.await_quorum_of_others().await,
            Step::RemoveStaleMembers => self.remove_stale_members().await,
            Step::HandOverLeadership => self.hand_over_leadership().await,
            Step::RemoveMember => self.remove_member().await,
            Step::Compact => self.own_etcd().await?.compact().await,
            Step::Defragment => self.own_etcd().await?.defragment().await,
            Step::PublishAuthorities => self.api().await?.publish_authorities(&cluster.ca().cert_pem).await,
            Step::RenewTokenSecrets => self.api().await?.renew_token_secrets().await,
            Step::RewriteSecrets => self.api().await?.rewrite_secrets().await,
            Step::AwaitOtherControlPlanes => self.await_other_control_planes().await,
            Step::LeaveBalancers => self.set_traffic(false).await,
            Step::JoinBalancers => self.set_traffic(true).await,
            Step::AddToken => {
                self.api().await?.add_token(&self.token, &token::expiry(environment, TOKEN_TTL)).await
            }
            Step::RevokeToken => self.api().await?.delete_token(&self.token).await,
            Step::ReconcileNodes => self.reconcile_nodes().await,
            Step::RecordSettings => self.record_settings().await,
            Step::PublishConfig => self.publish_config().await,
            Step::PublishAddOns => self.publish_add_ons().await,
            Step::ApplyPodNetwork => publish::pod_network(&*self.api().await?, cluster, operation).await,
            Step::LabelAndTaint => node_object::label_and_taint(&*self.api().await?, self.prior, node).await,
            Step::AwaitEvicted => self.await_evicted().await,
            Step::Cordon => self.cordon().await,
            Step::RequireConsent => self.require_consent().await,
            Step::Evict => self.evict().await,
            Step::AwaitDetached => self.await_detached().await,
            Step::DeleteNode => node_object::delete(&*self.api().await?, &node.name).await,
            Step::AwaitReady => self.await_ready().await,
            Step::Uncordon => drain::uncordon(&*self.api().await?, &node.name).await,
            Step::AwaitBack => self.await_back().await,
            Step::AllowToSettle => self.allow_to_settle().await,
            Step::AwaitRestarted => self.wait(Wanted::Restarted(None)).await,
            Step::AwaitReconfigured(readers) => {
                self.wait(Wanted::Restarted(Some((&operation.marker.token, readers)))).await
            }
            // It would hide that an upgrade has begun.
            Step::NoteChanging if node.phase().is_changing() => Ok(()),
            Step::NoteChanging => self.note(Phase::Changing { upgrade: None }).await,
            Step::NoteUpgrading => {
                self.note(Phase::Changing { upgrade: Version::parse(&node.version) }).await
            }
            Step::NoteLeaving => self.note(Phase::Leaving).await,
        }
    }

    async fn note(&self, phase: Phase) -> Result<()> {
        self.cx.operation.note(phase.notes()).await
    }

    async fn host(&self) -> Result<&dyn Host> {
        Ok(&**self.host.get_or_try_init(|| connect(self.cx, self.node, Wait::Briefly)).await?)
    }

    async fn run(&self, task: Task<'_>) -> Result<()> {
        run_on(self.cx, self.host().await?, task).await
    }

    /// The other control planes that have joined.
    fn others(&self) -> Vec<Node> {
        self.cx.cluster.other_control_planes(&self.cx.environment.inventory, self.node)
    }

    async fn api(&self) -> Result<Arc<dyn Kubernetes>> {
        if let Some(api) = locked(&self.api).clone() {
            return Ok(api);
        }
        let Context { environment, cluster, .. } = self.cx;
        let api = api::reach(environment, cluster, &cluster.api_nodes_for(&environment.inventory, self.node))
            .await?;
        Ok(locked(&self.api).insert(api).clone())
    }

    /// The cluster's configuration and the files that it names, for the host of `node`.
    fn settings(&self, node: &Node) -> Result<Settings> {
        let (config, files) =
            (config::init(self.cx.cluster, node, &self.token), config::files(self.cx.cluster, node)?);
        Ok(Settings { config, token: self.token.clone(), files })
    }

    /// Until a node has joined, the settings may change, and then an earlier init is of no use.
    pub fn init_membership(&self) -> Result<String> {
        let (cluster, node) = (self.cx.cluster, self.node);
        let settings = format!("{}{:?}", config::init(cluster, node, ""), config::files(cluster, node)?);
        Ok(format!("{} {}", node.membership(), sha256(settings.as_bytes())))
    }

    async fn init(&self) -> Result<()> {
        let (membership, settings) = (&self.init_membership()?, self.settings(self.node)?);
        let entry = Entry { owner: &self.cx.cluster.id, membership, settings };
        self.run(Task::Init { entry, restores: self.cx.origin() == Origin::Snapshot }).await
    }

    async fn join(&self) -> Result<()> {
        let (cluster, node) = (self.cx.cluster, self.node);
        let endpoint = cluster.join_endpoint(&self.cx.environment.inventory)?;
        let settings = Settings {
            config: config::join(cluster, Some(node), &endpoint, &self.token),
            ..self.settings(node)?
        };
        let joined = self
            .run(Task::Join(Entry { owner: &cluster.id, membership: &node.membership(), settings }))
            .await;
        if joined.as_ref().is_err_and(|error| !error.kind.had_no_effect()) {
            // The join's own error is the one to show, and the token expires anyway.
            let _ = async { self.api().await?.delete_token(&self.token).await }.await;
        }
        joined
    }

    /// The phase also makes the token in the configuration.
    async fn grant_roles(&self) -> Result<()> {
        self.run(Task::GrantRoles(self.settings(self.node)?)).await?;
        self.api().await?.delete_token(&self.token).await
    }

    async fn upgrade(&self, is_first: bool) -> Result<()> {
        let steps_aside =
            self.cx.cluster.kind_of(self.node) == NodeKind::EtcdMember && !self.others().is_empty();
        // The files are in the forms that the old version reads, since kubeadm may roll back to it.
        let settings = self.settings(self.prior.unwrap_or(self.node))?;
        self.run(Task::Upgrade { version: &self.node.version, is_first, steps_aside, settings }).await
    }

    async fn reconfigure(&self, readers: Readers) -> Result<()> {
        let mut settings = self.settings(self.node)?;
        settings.files.extend(config::restart_patches(&self.cx.operation.marker.token));
        self.run(Task::Reconfigure(settings, readers)).await
    }
}

/// The host of a node on which kplan has work.
pub async fn connect(cx: Context<'_>, node: &Node, wait: Wait<'_>) -> Result<Arc<dyn Host>> {
    let host = site::of(cx.environment).host(cx.environment, node, wait).await?;
    if node.object.private.contains_key(IMPORTED) {
        host.run(Task::Claim(node)).await?;
    }
    Ok(host.into())
}

pub async fn run_on(cx: Context<'_>, host: &dyn Host, task: Task<'_>) -> Result<()> {
    cx.operation.waiting_for(format!("the host to {}", task.description()));
    host.run(task).await
}
