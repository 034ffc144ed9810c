//! What each task does to a simulated host, and what kubeadm refuses.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::controllers::KUBELET_LIFE;
use super::etcd::Ring;
use super::machine::{Fault, Kubelet, Machine, Plane, Power};
use super::store::{Config, Store};
use super::trust::{Keys, Trust};
use super::world::{Cluster, DAY, World};
use super::{manifests, snapshot};
use crate::providers::kubeadm::site::{
    Authority, Entry, Files, Member, RESTART_ANNOTATION, Readiness, Settings, Software, Taint, Task,
    TimerTask, UNINITIALIZED, Unpacking, Validity, Version, pki,
};
use crate::sandbox::json::Json;

/// In seconds: how long kubeadm waits for a control plane.
const PATIENCE: i64 = 240;
/// A flag of the API server that keeps it from starting, here as anywhere.
const BAD_FLAG: &str = "no-such-flag";
/// The patch version that no repository has.
const MISSING_PATCH: &str = ".99";

/// A task that has begun. What it changes has been changed, and it ends when its goal is met.
#[derive(Serialize, Deserialize)]
pub struct Job {
    pub ends_at: i64,
    goal: Goal,
}

#[derive(Serialize, Deserialize)]
enum Goal {
    None,
    /// Its API server is ready.
    Serving,
    /// Its Node is there too. It then has this membership.
    Member(String),
}

pub enum Refusal {
    Final(String),
    /// kubeadm tries again for a while.
    ForNow(String),
}

/// How many seconds it takes at least, and its goal.
type Outcome = Result<(i64, Goal), Refusal>;

fn refuse<T>(words: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal::Final(words.into()))
}

fn takes(seconds: i64) -> Outcome {
    Ok((seconds, Goal::None))
}

/// The documents of a configuration.
struct Documents(Vec<Value>);

impl Documents {
    fn of(settings: &Settings) -> Self {
        Self(settings.config.lines().filter_map(|line| serde_json::from_str(line).ok()).collect())
    }

    fn get(&self, kind: &str) -> &Value {
        self.0.iter().find(|document| document["kind"] == kind).unwrap_or(&Value::Null)
    }

    fn config(&self) -> Config {
        let cluster = self.get("ClusterConfiguration");
        let life = crate::lang::duration::parse(cluster.text("certificateValidityPeriod"));
        Config {
            version: Version::parse(cluster.text("kubernetesVersion").trim_start_matches('v'))
                .unwrap_or_default(),
            endpoint: cluster.non_empty("controlPlaneEndpoint").map(String::from),
            has_external_etcd: cluster["etcd"]["external"].is_object(),
            etcd_tag: cluster["etcd"]["local"].non_empty("imageTag").map(String::from),
            certificate_life: life.map_or(365 * DAY, |life| life.as_secs().min(36_500 * DAY as u64) as i64),
            has_bad_flag: cluster["apiServer"].items("extraArgs").iter().any(|flag| flag["name"] == BAD_FLAG),
        }
    }
}

pub(super) fn file<'a>(files: &'a Files, ending: &str) -> &'a str {
    files.iter().find(|(path, _)| path.ends_with(ending)).map_or("", |(_, text)| text)
}

impl Config {
    /// Close to kubeadm's own table.
    fn etcd(&self) -> Option<String> {
        let usual = match (self.version.minor, self.version.patch) {
            (..=31, _) => "3.5.15-0",
            (32, _) => "3.5.16-0",
            (33, _) => "3.5.21-0",
            (34, ..=1) => "3.6.4-0",
            _ => "3.6.5-0",
        };
        (!self.has_external_etcd).then(|| self.etcd_tag.clone().unwrap_or(usual.to_owned()))
    }

    /// kubeadm deploys its own minor version, and the one before.
    fn check(&self, kubeadm: Option<Version>) -> Result<(), Refusal> {
        match kubeadm {
            None => refuse("kubeadm: command not found"),
            Some(own) if own.minor > self.version.minor + 1 => refuse(format!(
                "this version of kubeadm only supports deploying clusters with the control plane version >= 1.{}.0",
                own.minor - 1
            )),
            Some(_) => Ok(()),
        }
    }

    fn certificates(&self, now: i64) -> Validity {
        Validity { not_before: now - 300, not_after: now + self.certificate_life }
    }
}

/// Whether the members that joined under this tag are learners to etcd 3.6.
fn forgets_promotions(tag: &str) -> bool {
    let patch = tag.strip_prefix("3.5.").and_then(|rest| rest.split('-').next()?.parse::<u32>().ok());
    patch.is_some_and(|patch| patch < 20)
}

impl Machine {
    /// Writes the certificates and the manifests, upon which the kubelet restarts the pods.
    fn write_plane(&mut self, config: &Config, now: i64) -> &mut Plane {
        let plane = self.plane.get_or_insert_default();
        (plane.version, plane.etcd_tag, plane.on_disk) =
            (config.version, config.etcd(), config.certificates(now));
        (plane.has_api, plane.has_bad_flag, plane.is_outdated) = (true, config.has_bad_flag, true);
        plane
    }

    fn start_kubelet(
        &mut self,
        registration: &Value,
        (trusts, trust): (&str, Trust),
        endpoint: &str,
        now: i64,
    ) {
        let mut taints = Vec::<Taint>::deserialize(&registration["taints"]).unwrap_or_default();
        if registration.items("kubeletExtraArgs").iter().any(|flag| flag["name"] == "cloud-provider") {
            taints.push(Taint {
                key: UNINITIALIZED.into(),
                value: "true".into(),
                effect: "NoSchedule".into(),
                time_added: None,
            });
        }
        let (trusts, name, endpoint) =
            (trusts.to_owned(), registration.text("name").to_owned(), endpoint.to_owned());
        self.kubelet = Some(Kubelet {
            trusts,
            trust,
            name,
            endpoint,
            taints,
            expires_at: now + KUBELET_LIFE,
            ..Kubelet::default()
        });
        self.restart_kubelet(now + 3);
    }

    fn preflight(&self) -> Result<(), Refusal> {
        match self {
            Self { kubeadm: None, .. } => refuse("kubeadm: command not found"),
            Self { kubelet: Some(_), .. } => {
                refuse("[ERROR FileAvailable--etc-kubernetes-kubelet.conf]: it already exists")
            }
            Self { fault: Some(Fault::Runtime), .. } => {
                refuse("[ERROR CRI]: container runtime is not running")
            }
            _ => Ok(()),
        }
    }
}

fn member(name: &str, endpoint: &Value, is_learner: bool) -> Member {
    let address = endpoint.text("advertiseAddress");
    let host = if address.contains(':') { format!("[{address}]") } else { address.to_owned() };
    let name = if is_learner { String::new() } else { name.to_owned() };
    Member {
        id: rand::random::<u64>() | 1,
        name,
        peer_urls: vec![format!("https://{host}:2380")],
        is_learner,
    }
}

impl World {
    /// Begins a task on a machine that is up and idle.
    pub fn begin(&mut self, key: &str, task: &Task<'_>) -> Result<(), Refusal> {
        let (seconds, goal) = self.perform(key, task)?;
        let ends_at = self.now + seconds;
        let machine = self.machine(key);
        if let Task::Init { entry, .. } | Task::Join(entry) = task {
            let files = entry.settings.files.iter();
            machine.files.extend(files.map(|(path, text)| (path.clone(), BASE64.encode(text))));
        }
        (machine.job, machine.failure) = (Some(Job { ends_at, goal }), None);
        Ok(())
    }

    fn perform(&mut self, key: &str, task: &Task<'_>) -> Outcome {
        let (now, machine) = (self.now, self.machine(key));
        match task {
            Task::SetUp(Software { cluster, node }) => {
                let (version, flags) = (
                    Version::parse(&node.version),
                    format!("{:?}", (&cluster.kubelet_args, &node.kubelet_args)),
                );
                let installs = (machine.kubeadm, Some(machine.kubelet_package)) != (version, version);
                (machine.kubeadm, machine.kubelet_package) = (version, version.unwrap_or_default());
                machine.containerd = node.containerd_version.clone().or(machine.containerd.take());
                machine.fault.take_if(|fault| *fault == Fault::Runtime);
                if std::mem::take(&mut machine.is_restart_due)
                    | (std::mem::replace(&mut machine.kubelet_flags, flags.clone()) != flags)
                {
                    machine.restart_kubelet(now + 1);
                }
                return takes(if installs { 15 } else { 1 });
            }
            Task::InstallKubeadm(Software { node, .. }) => machine.kubeadm = Version::parse(&node.version),
            Task::Fetch(Software { node, .. }) if node.version.ends_with(MISSING_PATCH) => {
                return refuse(format!("E: Version '{}-*' for 'kubeadm' was not found", node.version));
            }
            Task::PullImages(_) | Task::Fetch(_) | Task::FetchUpdates(_) => return takes(10),
            Task::Claim(_) | Task::Authorize(_) | Task::CertifyKubelet { .. } | Task::CopyData { .. } => {}
            Task::Init { entry, restores } => return self.init(key, entry, *restores),
            Task::Join(entry) => return self.join(key, entry),
            Task::Reset { owner } | Task::StopApi { owner } if machine.owner != *owner => {}
            Task::Reset { .. } => {
                (machine.kubelet, machine.plane, machine.unpacked) = (None, None, None);
                (machine.owner, machine.membership) = Default::default();
                machine.set_timer(TimerTask::Remove, now);
                machine.files.retain(|path, _| !path.starts_with("/etc/kubernetes/pki/"));
                return takes(4);
            }
            Task::StopApi { .. } => machine.plane.iter_mut().for_each(|plane| plane.has_api = false),
            Task::RestartApi => machine.plane.iter_mut().for_each(|plane| plane.restart_api(now)),
            Task::WriteFiles(files) => {
                machine.plane.iter_mut().for_each(|plane| plane.keys.secrets = Trust::of_secrets(files));
            }
            Task::Upgrade { version, is_first, settings, .. } => {
                let outcome = self.upgrade(key, Version::parse(version).filter(|_| *is_first))?;
                self.write_keys(key, settings);
                return Ok(outcome);
            }
            Task::Reconfigure(settings, readers) => {
                let config = Documents::of(settings).config();
                config.check(machine.kubeadm)?;
                let patch: Value =
                    serde_json::from_str(file(&settings.files, "-kplan+merge.json")).unwrap_or_default();
                if readers.all {
                    self.rewrite_plane(key, &config);
                }
                self.write_keys(key, settings);
                if let Some(plane) =
                    self.machine(key).plane.as_mut().filter(|_| readers.pods().next().is_some())
                {
                    plane.restart_mark = patch["metadata"]["annotations"].text(RESTART_ANNOTATION).into();
                    if readers.api_server && !readers.all {
                        plane.has_bad_flag = config.has_bad_flag;
                        plane.restart_api(now);
                    }
                }
            }
            Task::ConfigureKubelet(_) => {
                self.administered_by(key)?;
                self.machine(key).restart_kubelet(now + 1);
            }
            Task::CheckServed => return Ok((0, Goal::Serving)),
            Task::Publish { settings, add_ons } => {
                let (config, kubeadm) = (Documents::of(settings).config(), machine.kubeadm);
                config.check(kubeadm)?;
                let store = &mut self.administered_by(key)?.store;
                store.add_ons = if add_ons.is_empty() { store.add_ons } else { config.version };
                store.config = config;
            }
            Task::GrantRoles(_) => {
                let kubeadm = machine.kubeadm.unwrap_or_default();
                let store = &mut self.administered_by(key)?.store;
                store.roles = store.roles.max(kubeadm);
            }
            Task::RenewCertificates(settings) => {
                let config = Documents::of(settings).config();
                config.check(machine.kubeadm)?;
                machine.plane.iter_mut().for_each(|plane| plane.on_disk = config.certificates(now));
                machine.stop_static_pods();
            }
            Task::RenewKubelet { authority, .. } => {
                if let Some(kubelet) = &mut machine.kubelet {
                    (kubelet.trust.shows, kubelet.expires_at) =
                        (Trust::of(&authority.cert_pem).shows, now + KUBELET_LIFE);
                }
            }
            Task::Trust(authorities) => {
                machine
                    .kubelet
                    .iter_mut()
                    .for_each(|kubelet| kubelet.trust.accepts = Trust::of(authorities).accepts);
                machine.restart_kubelet(now + 1);
            }
            Task::UpdateSystem(_) => {
                machine.needs_reboot = true;
                return takes(30);
            }
            Task::RestartServices => {
                machine.fault.take_if(|fault| *fault == Fault::Runtime);
                machine.restart_kubelet(now + 1);
            }
            Task::RegisterAgain => machine.restart_kubelet(now + 1),
            Task::Reboot => machine.boot(now),
            Task::Snapshot { file, .. } => self.take_snapshot(key, file)?,
            Task::Unpack(unpacking) => return unpack(machine, unpacking),
            Task::Backups(task) => machine.set_timer(*task, now),
            Task::RemoveFile(path) => drop(machine.files.remove(*path)),
        }
        takes(1)
    }

    /// The cluster of this machine, for a kubeadm there that needs its API.
    fn administered_by(&mut self, key: &str) -> Result<&mut Cluster, Refusal> {
        let Some(Kubelet { trusts, endpoint, .. }) = &self.machines[key].kubelet else {
            return refuse("open /etc/kubernetes/kubelet.conf: no such file or directory");
        };
        let silent = Refusal::ForNow(format!("dial tcp {endpoint}: connect: connection refused"));
        let reaches = self.api_at(trusts, endpoint).is_some();
        self.clusters.get_mut(trusts).filter(|_| reaches).ok_or(silent)
    }

    /// For a machine that has a kubelet.
    fn write_keys(&mut self, key: &str, settings: &Settings) {
        let Some(Machine { plane: Some(plane), kubelet: Some(kubelet), .. }) = self.machines.get_mut(key)
        else {
            return;
        };
        plane.keys = Keys::of(&settings.files);
        self.clusters
            .entry(kubelet.trusts.clone())
            .or_default()
            .authorities
            .extend(plane.keys.api.accepts.clone());
    }

    fn rewrite_plane(&mut self, key: &str, config: &Config) -> &mut Plane {
        let (now, old) = (self.now, &self.machines[key]);
        let ring = self
            .clusters
            .iter()
            .find(|(own, _)| old.trusts(own))
            .and_then(|(_, cluster)| cluster.ring.as_ref());
        let was_wrong =
            old.plane.as_ref().and_then(|plane| plane.etcd_tag.as_deref()).is_some_and(forgets_promotions);
        let has_learners = was_wrong && ring.is_some_and(|ring| ring.members.len() > 1);
        let plane = self.machine(key).write_plane(config, now);
        let is_3_6 = plane.etcd_tag.as_ref().is_some_and(|tag| tag.starts_with("3.6."));
        plane.has_bad_data = is_3_6 && (has_learners || plane.has_bad_data);
        plane
    }

    fn init(&mut self, key: &str, entry: &Entry<'_>, restores: bool) -> Outcome {
        let authority = file(&entry.settings.files, "/pki/ca.crt");
        let trusts = self.cluster_of(authority);
        let (documents, now, machine) = (Documents::of(&entry.settings), self.now, self.machine(key));
        let (own, config) = (documents.get("InitConfiguration"), documents.config());
        machine.owner = entry.owner.to_owned();
        machine.preflight()?;
        config.check(machine.kubeadm)?;
        if machine.unpacked.is_some() && !restores {
            return refuse("[ERROR DirAvailable--var-lib-etcd]: /var/lib/etcd is not empty");
        }
        let registration = &own["nodeRegistration"];
        let endpoint = config
            .endpoint
            .clone()
            .unwrap_or(format!("{}:6443", own["localAPIEndpoint"].text("advertiseAddress")));
        let founder = member(registration.text("name"), &own["localAPIEndpoint"], false);
        machine.start_kubelet(registration, (&trusts, Trust::of(authority)), &endpoint, now);
        machine.write_plane(&config, now).member = founder.id;
        let (restored, kubeadm) = (machine.unpacked.take(), machine.kubeadm.unwrap_or_default());
        self.write_keys(key, &entry.settings);
        let cluster = self.clusters.entry(trusts).or_default();
        if !config.has_external_etcd {
            (cluster.ring, cluster.store) = (Some(Ring::founded_by(founder)), restored.unwrap_or_default());
        }
        cluster.authority = authority.to_owned();
        let store: &mut Store = &mut cluster.store;
        // The kubelets start a snapshot's pods anew.
        store.pods.iter_mut().for_each(|one| one.trust = Trust::default());
        for document in
            manifests::built_in(documents.get("ClusterConfiguration")["proxy"]["disabled"] != true)
        {
            store.apply(&document, now);
        }
        store.tokens.insert(entry.settings.token.clone(), now + 60);
        (store.roles, store.add_ons, store.config) = (store.roles.max(kubeadm), config.version, config);
        Ok((18, Goal::Member(entry.membership.to_owned())))
    }

    fn join(&mut self, key: &str, entry: &Entry<'_>) -> Outcome {
        let (documents, now, machine) = (Documents::of(&entry.settings), self.now, self.machine(key));
        let own = documents.get("JoinConfiguration");
        let (discovery, registration) = (&own["discovery"]["bootstrapToken"], &own["nodeRegistration"]);
        let (endpoint, name, kubeadm) =
            (discovery.text("apiServerEndpoint"), registration.text("name"), machine.kubeadm);
        machine.owner = entry.owner.to_owned();
        machine.preflight()?;
        let is_pinned = |pem: &str| {
            let hash = Authority { cert_pem: pem.into(), key_pem: String::new() }.public_key_hash();
            hash.is_ok_and(|hash| discovery.lists("caCertHashes", &hash))
        };
        let pinned = self.clusters.iter().find(|(_, cluster)| pki::split(&cluster.authority).any(is_pinned));
        let Some((trusts, cluster)) = pinned else { return refuse("none of the public keys is pinned") };
        let (trusts, config) = (trusts.clone(), cluster.store.config.clone());
        let server = self.api_at(&trusts, endpoint).and_then(|own| self.machines[own].plane.as_ref());
        let Some(server) = server.filter(|_| cluster.store.tokens.contains_key(discovery.text("token")))
        else {
            return Err(Refusal::ForNow("couldn't validate the identity of the API Server".into()));
        };
        // The controller manager signs the kubelet's certificate.
        let trust = Trust { shows: server.loaded_keys.api.shows.clone(), ..Trust::of(&cluster.authority) };
        config.check(kubeadm)?;
        if cluster.store.nodes.get(name).is_some_and(|node| node.live.readiness == Readiness::Ready) {
            return refuse(format!(
                "a Node with name \"{name}\" and status \"Ready\" already exists in the cluster"
            ));
        }
        let local = &own["controlPlane"]["localAPIEndpoint"];
        if local.is_object() {
            if config.endpoint.is_none() {
                return refuse(
                    "unable to add a new control plane instance to a cluster that doesn't have a stable controlPlaneEndpoint address",
                );
            } else if self.cluster_of(file(&entry.settings.files, "/pki/ca.crt")) != trusts {
                return refuse("failure loading certificate for CA");
            }
            cluster
                .ring
                .iter()
                .try_for_each(|ring| ring.may_grow())
                .map_err(|words| Refusal::ForNow(words.into()))?;
            let learner = member(name, local, true);
            self.machine(key).write_plane(&config, now).member = learner.id;
            let ring = self.clusters.get_mut(&trusts).and_then(|cluster| cluster.ring.as_mut());
            ring.into_iter().for_each(|ring| ring.members.push(learner.clone()));
        }
        self.machine(key).start_kubelet(registration, (&trusts, trust), endpoint, now);
        self.write_keys(key, &entry.settings);
        Ok((8, Goal::Member(entry.membership.to_owned())))
    }

    /// Both forms take all but the version from the configuration in the cluster.
    fn upgrade(&mut self, key: &str, apply: Option<Version>) -> Outcome {
        let machine = self.machine(key);
        machine.is_restart_due = true;
        let (kubeadm, running) = (machine.kubeadm, machine.plane.as_ref().map(|plane| plane.version));
        let store = &mut self.administered_by(key)?.store;
        store.config.check(kubeadm)?;
        let Some(running) = running else { return takes(1) };
        if let Some(version) = apply {
            if kubeadm < Some(version) {
                return refuse(format!(
                    "Specified version to upgrade to \"v{version}\" is higher than the kubeadm version"
                ));
            } else if version.minor > running.minor + 1 {
                return refuse("kubeadm can upgrade only 1 minor version at a time");
            } else if store
                .nodes
                .values()
                .any(|node| node.live.is_control_plane() && node.live.readiness != Readiness::Ready)
            {
                return Err(Refusal::ForNow(
                    "[ERROR ControlPlaneNodesReady]: there are NotReady control-planes".into(),
                ));
            }
            (store.config.version, store.roles) = (version, store.roles.max(version));
        }
        let config = store.config.clone();
        self.rewrite_plane(key, &config);
        Ok((90, Goal::Serving))
    }

    fn take_snapshot(&mut self, key: &str, path: &str) -> Result<(), Refusal> {
        let machine = &self.machines[key];
        let has_data = machine.plane.as_ref().is_some_and(|plane| plane.etcd_tag.is_some());
        let Some((_, cluster)) = self.clusters.iter().find(|(own, _)| has_data && machine.trusts(own)) else {
            return refuse("etcd does not answer, and has no data on this host.");
        };
        let bytes = BASE64.encode(snapshot::write(cluster));
        self.machine(key).files.insert(path.to_owned(), bytes);
        Ok(())
    }

    pub fn finish_jobs(&mut self) {
        for (key, machine) in &mut self.machines {
            let (is_up, Some(job)) = (machine.is_up(self.now), &machine.job) else { continue };
            let cluster = machine
                .kubelet
                .as_ref()
                .and_then(|kubelet| Some((kubelet, self.clusters.get_mut(&kubelet.trusts)?)));
            let is_met = match (&job.goal, cluster) {
                (Goal::None, _) => true,
                (Goal::Serving, cluster) => cluster.is_some_and(|(_, cluster)| cluster.serving.contains(key)),
                (Goal::Member(_), None) => false,
                (Goal::Member(_), Some((kubelet, cluster))) => {
                    let member = machine.plane.as_ref().map(|plane| plane.member);
                    cluster
                        .ring
                        .iter_mut()
                        .zip(member)
                        .for_each(|(ring, id)| ring.promote(id, &kubelet.name));
                    cluster.store.nodes.contains_key(&kubelet.name) && !kubelet.registers
                }
            };
            // The only task that takes its host down is a reboot.
            let is_cut_off = !is_up && !matches!((&job.goal, machine.power), (Goal::None, Power::On(_)));
            machine.failure = match () {
                () if is_cut_off => Some("the connection was lost".into()),
                () if is_met && self.now >= job.ends_at => None,
                () if self.now >= job.ends_at + PATIENCE => {
                    Some("timed out waiting for the condition".into())
                }
                () => continue,
            };
            if let Some(Job { goal: Goal::Member(membership), .. }) =
                machine.job.take().filter(|_| machine.failure.is_none())
            {
                machine.membership = membership;
            }
        }
    }
}

fn unpack(machine: &mut Machine, Unpacking { file, node, settings, is_trial }: &Unpacking<'_>) -> Outcome {
    let config = Documents::of(settings).config();
    config.check(machine.kubeadm)?;
    let bytes = BASE64.decode(machine.files.remove(*file).unwrap_or_default()).unwrap_or_default();
    if let Some(tag) = config.etcd().filter(|tag| tag.starts_with("3.6.4")) {
        return refuse(format!("The image etcd:{tag} has no etcdutl, and its etcdctl cannot restore."));
    }
    if !is_trial {
        (machine.owner, machine.unpacked) = (node.cluster_id.clone(), Some(snapshot::read(&bytes)));
    }
    takes(5)
}
