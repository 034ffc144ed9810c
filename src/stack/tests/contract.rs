//! One set of questions for the simulated cluster and for the lab's, which must answer alike.

use std::fs::File;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep};

use super::rig::{Listener, Rig, describe};
use crate::net::virtual_runtime;
use crate::plan::Options;
use crate::providers::kubeadm::site::{self, *};
use crate::sandbox::cluster::Fault;

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");
const ENDPOINT: &str = "198.18.1.11:6443";
const TOKEN: &str = "abcdef.0123456789abcdef";
const GUARDED: &str = r#"
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: web, image: "198.18.1.1:8443/lab/web:1", resources: {requests: {cpu: 10m, memory: 16Mi}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec:
  minAvailable: 1
  selector: {matchLabels: {app: web}, matchExpressions: [{key: tier, operator: NotIn, values: [a, b]}]}
"#;

fn lab(arguments: &[&str]) -> String {
    let output = Command::new(Path::new(PROJECT).join("lab/hosts")).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

async fn eventually(what: &str, holds: impl AsyncFn() -> Result<bool>) {
    let end = Instant::now() + Duration::from_secs(240);
    while holds().await != Ok(true) {
        assert!(Instant::now() < end, "gave up waiting for {what}: {:?}", holds().await);
        sleep(Duration::from_secs(1)).await;
    }
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, words: &str) {
    let error = result.err().unwrap_or_else(|| panic!("no refusal, where `{words}` was due"));
    assert!(format!("{error:?}").contains(words), "{error:?}");
}

/// Hosts 1 to 3 are control planes, 4 is a worker, and 5 is blank.
struct Subject {
    rig: Rig,
    environment: Environment,
    cluster: Cluster,
    nodes: Vec<Node>,
}

impl Subject {
    /// Without the path of the lab's key, it is simulated.
    async fn start(key: Option<&str>) -> Self {
        let mut rig = Rig::new(key.is_none()).await;
        let case = std::fs::read_to_string(Path::new(PROJECT).join("tests/cases/nodes/main.kp")).unwrap();
        rig.configure(&case);
        let values = format!(
            "ssh_key = {:?}\ncni = \"{PROJECT}/lab/nodes/cni.yaml\"\nworkers = {{ host4 = \"198.18.1.14\" }}\n\
             control_planes = {{ host1 = \"198.18.1.11\", host2 = \"198.18.1.12\", host3 = \"198.18.1.13\" }}",
            key.unwrap_or("key")
        );
        std::fs::write(rig.folder.path().join("default.kpvars"), values).unwrap();
        let mut planned = rig.plan(Options::default()).await;
        assert!(!planned.plan.diagnostics.has_errors(), "{}", describe(&planned.plan.diagnostics));
        let errors = rig.apply(&mut planned, &Listener::new().0).await;
        assert!(!errors.has_errors(), "{}", describe(&errors));
        let mut nodes = rig.nodes();
        let mut blank = Object::from(nodes[3].object.attributes.clone());
        blank.attributes["ssh"]["host"] = "198.18.1.15".into();
        blank.attributes["name"] = "host5".into();
        blank.attributes["address"] = "198.18.1.15".into();
        nodes.push(Node::of(&blank).unwrap());
        let provider = rig.records("kubeadm_cluster").next().unwrap().1.provider.clone();
        let environment = rig.connect(&provider).await.environment.clone();
        Self { cluster: rig.cluster(), rig, environment, nodes }
    }

    fn site(&self) -> &dyn Site {
        site::of(&self.environment)
    }

    async fn host(&self, number: usize) -> Result<Box<dyn Host>> {
        self.site().host(&self.environment, &self.nodes[number - 1], Wait::Briefly).await
    }

    async fn run(&self, number: usize, task: Task<'_>) -> Result<()> {
        self.host(number).await?.run(task).await
    }

    async fn etcd(&self, number: usize) -> Result<Box<dyn Etcd>> {
        self.site().etcd(&self.environment, &self.nodes[number - 1], &self.cluster.etcd_ca()).await
    }

    async fn api(&self) -> Result<Arc<dyn Kubernetes>> {
        self.site().api(&self.environment, Route::Tunnel(&self.nodes[0]), &self.cluster.ca()).await
    }

    async fn worker(&self) -> Result<LiveNode> {
        self.api().await?.node("host4").await?.ok_or_else(|| Error::new("it is not registered"))
    }

    /// In the namespace `default`, and not deleted.
    async fn pod(&self, prefix: &str) -> Result<Pod> {
        let pods = self.api().await?.pods(Scope::Namespace("default")).await?;
        let found = pods.into_iter().find(|pod| pod.name.starts_with(prefix) && !pod.is_deleted);
        found.ok_or_else(|| Error::new("there is no such pod"))
    }

    fn is_simulated(&self) -> bool {
        self.environment.simulated_site.is_some()
    }

    async fn join(&self, number: usize, name: &str, pin: &str) -> Result<()> {
        let discovery = json!({"apiServerEndpoint": ENDPOINT, "token": TOKEN, "caCertHashes": [pin]});
        let config = json!({
            "apiVersion": "kubeadm.k8s.io/v1beta4", "kind": "JoinConfiguration",
            "discovery": {"bootstrapToken": discovery}, "nodeRegistration": {"name": name},
        });
        let settings =
            Settings { config: config.to_string(), token: TOKEN.into(), files: Default::default() };
        self.run(number, Task::Join(Entry { owner: &self.cluster.id, membership: name, settings })).await
    }

    async fn kubeadm_refuses(&self) -> Result<()> {
        let (api, pin) = (self.api().await?, self.cluster.ca().public_key_hash().unwrap());
        api.add_token(TOKEN, "2100-01-01T00:00:00Z").await?;
        assert_refused(self.join(5, "host5", &pin).await, "kubeadm: command not found");
        self.run(5, Task::SetUp(Software { cluster: &self.cluster, node: &self.nodes[4] })).await?;
        let other = format!("sha256:{}", "0".repeat(64));
        assert_refused(self.join(5, "host5", &other).await, "none of the public keys");
        assert_refused(self.join(5, "host4", &pin).await, "already exists in the cluster");
        assert_refused(self.join(4, "again", &pin).await, "FileAvailable--etc-kubernetes-kubelet.conf");
        assert!(api.has_token(TOKEN).await?);
        api.delete_token(TOKEN).await?;
        assert!(!api.has_token(TOKEN).await?);

        let settings = Settings { config: String::new(), token: TOKEN.into(), files: Default::default() };
        let upgrade = self
            .run(2, Task::Upgrade { version: "1.34.3", is_first: true, steps_aside: false, settings })
            .await;
        assert_refused(upgrade, "higher than the kubeadm");
        Ok(())
    }

    async fn pods_are_evicted_within_their_budgets(&self) -> Result<()> {
        if !self.is_simulated() {
            lab(&["exec", "host4", "mkdir", "/srv/pv1"]);
        }
        let case = Path::new(PROJECT).join("tests/cases/faults/on-a-node/pods.yaml");
        let yaml = format!("{}---{GUARDED}", std::fs::read_to_string(case).unwrap().replace("NODE", "host4"));
        let api = self.api().await?;
        api.apply(&yaml, &[], &Operation::outside_apply()).await?;
        for name in ["bare", "db-0", "tolerant-", "web-"] {
            eventually(name, async || Ok(self.pod(name).await?.is_ready)).await;
        }
        assert_eq!(self.pod("bare").await?.owner, Owner::Nobody);
        let volumes = api.volumes().await?;
        assert_eq!(Vec::from_iter(volumes.iter().map(|one| one.host.as_deref())), [Some("host4")]);
        assert!(self.pod("db-0").await?.uses(&volumes[0]));
        let statics = api.pods(Scope::Node("host1")).await?;
        assert_eq!(statics.iter().filter(|pod| matches!(pod.owner, Owner::Kubelet { .. })).count(), 4);

        let seen = self.worker().await?;
        api.edit_node("host4", &NodeEdit { is_cordoned: Some(true), ..NodeEdit::default() }).await?;
        let late = NodeEdit { taints: Some((Vec::new(), seen.revision)), ..NodeEdit::default() };
        assert_refused(api.edit_node("host4", &late).await, "the object has been modified");
        let unschedulable = "node.kubernetes.io/unschedulable";
        eventually("the cordon's taint", async || Ok(self.worker().await?.has_taint(unschedulable))).await;
        let refusal = api.evict(&self.pod("web-").await?).await?.unwrap();
        assert!(refusal.contains("disruption budget web"), "{refusal}");
        let exhausted =
            ExhaustedBudget { name: "default/web".into(), nodes: [self.pod("web-").await?.node].into() };
        assert_eq!(api.exhausted_budgets().await?, [exhausted]);
        let requests = Resources { cpu: 10, memory: 16 << 20 };
        assert_eq!(self.pod("web-").await?.placement.requests, requests);
        assert!(self.worker().await?.allocatable.without(requests).is_some());

        let (tolerant, db) = (self.pod("tolerant-").await?, self.pod("db-0").await?);
        for pod in [&tolerant, &db] {
            assert_eq!(api.evict(pod).await?, None);
        }
        let is_back = async || self.pod("tolerant-").await.map(|new| new.uid != tolerant.uid && new.is_ready);
        eventually("the tolerant pod to come back", is_back).await;
        assert_eq!(self.pod("tolerant-").await?.node, "host4");
        eventually("a new db-0", async || Ok(self.pod("db-0").await?.uid != db.uid)).await;
        assert_eq!(api.evict(&db).await?, None);
        assert_eq!(self.pod("db-0").await?.node, "", "the namesake stays, and has no place");
        api.edit_node("host4", &NodeEdit { is_cordoned: Some(false), ..NodeEdit::default() }).await
    }

    async fn a_kubelet_is_missed_late_and_comes_back(&self) -> Result<()> {
        if self.is_simulated() {
            self.rig.sandbox().clusters().break_host(&self.nodes[3], Fault::Kubelet).await?;
        } else {
            lab(&["exec", "host4", "systemctl", "stop", "kubelet"]);
        }
        let stopped = Diagnosis { has_stopped_service: true, has_expired_kubelet: false, reaches_api: true };
        assert_eq!(self.host(4).await?.diagnose(ENDPOINT).await?, stopped);
        sleep(Duration::from_secs(20)).await;
        assert_eq!(self.worker().await?.readiness, Readiness::Ready);
        let is_missed =
            async || self.worker().await.map(|live| live.has_taint("node.kubernetes.io/unreachable"));
        eventually("the node to be missed", is_missed).await;
        assert_eq!(self.worker().await?.readiness, Readiness::Unknown);
        eventually("its pods to turn unready", async || Ok(!self.pod("web-").await?.is_ready)).await;

        let is_ready = async || Ok(self.worker().await?.readiness == Readiness::Ready);
        self.run(4, Task::RenewKubelet { name: "host4", authority: &self.cluster.ca() }).await?;
        self.run(4, Task::RestartServices).await?;
        eventually("a restart to bring it back", is_ready).await;

        self.api().await?.delete_node("host4").await?;
        sleep(Duration::from_secs(15)).await;
        assert_refused(self.worker().await, "not registered");
        self.run(4, Task::Reboot).await?;
        eventually("a reboot to register it", is_ready).await;
        Ok(())
    }

    async fn etcd_guards_its_quorum(&self) -> Result<()> {
        let mut ids = Vec::new();
        for number in 1..=3 {
            ids.push(self.etcd(number).await?.status().await?.id);
        }
        let first = self.etcd(1).await?;
        let members = first.members().await?;
        assert!(members.len() == 3 && members.iter().all(|one| !one.is_learner && ids.contains(&one.id)));
        let leader = first.status().await?.leader;
        let at = ids.iter().position(|&id| Some(id) == leader).unwrap();
        let next = (at + 1) % 3;
        assert_refused(self.etcd(next + 1).await?.move_leader(ids[next]).await, "not leader");
        self.etcd(at + 1).await?.move_leader(ids[next]).await?;
        eventually("the new leader", async || Ok(first.status().await?.leader == Some(ids[next]))).await;
        assert_refused(first.remove_member(2).await, "member not found");

        // A reset leaves its member in the list.
        self.run(3, Task::Reset { owner: &self.cluster.id }).await?;
        sleep(Duration::from_secs(10)).await;
        assert_eq!(first.members().await?.len(), 3);
        assert_refused(first.remove_member(ids[1]).await, "unhealthy cluster");
        first.remove_member(ids[2]).await?;

        self.run(2, Task::Reset { owner: &self.cluster.id }).await?;
        eventually("the quorum to be lost", async || Ok(first.status().await?.leader.is_none())).await;
        eventually("the API to be away", async || Ok(self.api().await.is_err())).await;
        let file = "/var/backups/kplan/contract.db";
        self.run(1, Task::Snapshot { file, authority: &self.cluster.etcd_ca() }).await?;
        assert!(self.host(1).await?.has_file(file).await?);
        assert_refused(
            self.run(2, Task::Snapshot { file, authority: &self.cluster.etcd_ca() }).await,
            "has no data",
        );
        Ok(())
    }
}

async fn check(key: Option<&str>) {
    let subject = Subject::start(key).await;
    subject.kubeadm_refuses().await.unwrap();
    subject.pods_are_evicted_within_their_budgets().await.unwrap();
    subject.a_kubelet_is_missed_late_and_comes_back().await.unwrap();
    subject.etcd_guards_its_quorum().await.unwrap();
}

#[test]
fn the_simulated_cluster() {
    virtual_runtime().unwrap().block_on(Box::pin(check(None)));
}

/// The lab's hosts, which one test has at a time.
struct LabHosts(File);

impl Drop for LabHosts {
    fn drop(&mut self) {
        (1..=5).for_each(|number| drop(lab(&["stop", &format!("host{number}")])));
        self.0.unlock().unwrap();
    }
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn the_labs_cluster() {
    let folder = std::env::var("KPLAN_LAB").unwrap_or("/var/lib/kplan-lab".into());
    let hosts = LabHosts(File::create(Path::new(&folder).join("hosts-in-use")).unwrap());
    hosts.0.lock().unwrap();
    let printed = lab(&["up", "5"]);
    let key = printed.lines().find_map(|line| line.strip_prefix("key=")).unwrap();
    Box::pin(check(Some(key))).await;
}
