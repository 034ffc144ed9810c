//! Refreshes nodes and join tokens. If the cluster does not answer they are taken as recorded, so that
//! an outage never plans a replacement.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use serde_json::{Value as Json, json};
use tokio::sync::OnceCell;
use tokio::time::sleep;

use super::cluster::Cluster;
use super::node::{Node, Phase};
use super::node_schema::format_taint;
use super::rotation::Obstacles;
use super::session::Kubeadm;
use super::site::{
    self, Diagnosis, ExhaustedBudget, Host, Kubernetes, LiveNode, Owner, Pod, Readiness, Scope, Volume, Wait,
};
use super::steps::etcd;
use super::{api, certificates, containerd, holdings};
use crate::providers::rollout::{Repair, set_down, set_needed, set_repair, set_unreached};
use crate::providers::ssh::KnownKeys;
use crate::providers::{Environment, Memo, Object, Observed, ReadJson, Result, Shared};

/// In a control plane's `private`: the tag of its etcd's image.
pub const ETCD_TAG: &str = "etcd_tag";

/// In the `private` of a silent node, whose host does not reach the API.
pub const ISOLATED: &str = "isolated";

/// In seconds. A kubelet tries to report every ten.
const RETURN_PATIENCE: u32 = 30;

/// What a refresh has found of each cluster as a whole, by id.
pub type Survey = BTreeMap<String, Result<Shared<Sighting>, Outage>>;

/// What the checks of a plan need to know of a cluster that answers.
pub struct Sighting {
    pub nodes: Vec<LiveNode>,
    pub pods: Vec<Pod>,
    pub volumes: Vec<Volume>,
    pub budgets: Vec<ExhaustedBudget>,
    pub obstacles: Obstacles,
}

#[derive(Clone)]
pub struct Outage {
    pub cause: String,
    /// Members of its etcd say that they have no leader.
    pub lost_quorum: bool,
}

/// A cluster that answers.
struct Reading {
    api: Arc<dyn Kubernetes>,
    found: Shared<Sighting>,
    /// The pods that no controller owns, among which each node looks for its own.
    pods: Vec<Pod>,
}

impl Reading {
    /// A kubelet that runs and reaches the API may be about to report again, as just after a balancer is back.
    async fn await_return(&self, visit: &Visit<'_>, node: &Node) -> Option<LiveNode> {
        let sound = Diagnosis { reaches_api: true, ..Diagnosis::default() };
        visit.diagnose().await.filter(|found| *found == sound)?;
        for _ in 0..RETURN_PATIENCE {
            let live = self.api.node(&node.name).await.ok()??;
            if !live.has_stopped_reporting() {
                return Some(live);
            }
            sleep(Duration::from_secs(1)).await;
        }
        None
    }

    /// Whether the other control planes would have no quorum without this one.
    fn needs(&self, session: &Kubeadm, node: &Node) -> bool {
        let Ok(cluster) = session.cluster_of(&node.object) else { return false };
        let others = cluster.other_control_planes(&session.environment.inventory, node);
        let is_ready = |other: &&Node| {
            self.found.nodes.iter().any(|live| live.name == other.name && live.readiness == Readiness::Ready)
        };
        !etcd::keeps_quorum(others.len(), others.iter().filter(is_ready).count())
    }
}

/// Lets all objects of one cluster share one reading of it.
#[derive(Default)]
pub struct Readings(Memo<OnceCell<Result<Shared<Reading>, Outage>>>);

impl Readings {
    /// `None` if the object's cluster does not answer. One that is being restored has nothing true to say.
    async fn of(&self, environment: &Environment, object: &Object) -> Option<Shared<Reading>> {
        let id = Some(object.string("cluster_id"))
            .filter(|id| environment.inventory.snapshot_for(id).is_none())?;
        self.0.entry(id).get_or_init(|| read_cluster(environment, id)).await.clone().ok()
    }

    /// Ends a refresh, which closes its tunnels.
    pub fn finish(&self) -> Survey {
        let readings = self.0.take().into_iter().filter_map(|(id, cell)| Some((id, cell.get()?.clone())));
        readings.map(|(id, reading)| (id, reading.map(|reading| reading.found.clone()))).collect()
    }
}

async fn read_cluster(environment: &Environment, id: &str) -> Result<Shared<Reading>, Outage> {
    let cluster = Cluster::find(&environment.inventory, id);
    let api_nodes =
        cluster.as_ref().map(|cluster| cluster.control_planes(&environment.inventory)).unwrap_or_default();
    let read = async {
        let cluster = cluster.as_ref().map_err(Clone::clone)?;
        let api = api::reach(environment, cluster, &api_nodes).await?;
        let (nodes, pods, volumes, budgets) = futures::try_join!(
            api.nodes(),
            api.pods(Scope::Cluster),
            api.volumes(),
            api.exhausted_budgets()
        )?;
        let unowned = pods
            .iter()
            .filter(|pod| matches!(pod.owner, Owner::Nobody | Owner::Kubelet { .. }))
            .cloned()
            .collect();
        let obstacles = Obstacles::of(&cluster.nodes(&environment.inventory), &nodes, &pods);
        let found = Shared::new(Sighting { nodes, pods, volumes, budgets, obstacles });
        Result::<_>::Ok(Reading { api, found, pods: unowned })
    };
    let error = match read.await {
        Ok(reading) => return Ok(Shared::new(reading)),
        Err(error) => error,
    };
    let lost_quorum = match &cluster {
        Ok(cluster) if cluster.external_etcd.is_none() => {
            etcd::has_lost_quorum(environment, cluster, &api_nodes).await
        }
        _ => false,
    };
    Err(Outage { cause: error.message.split_whitespace().join(" "), lost_quorum })
}

/// What is wrong with a node that has joined, as far as a repair may mend it.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Ailment {
    Expired,
    ExpiredKubelet,
    /// The host answers, and so does the API from there.
    SilentKubelet,
    StoppedService,
    /// Only with a server that kplan can reboot.
    SilentHost,
}

impl Ailment {
    /// `diagnosis` is `None` if the host does not answer.
    fn of(readiness: &Readiness, diagnosis: Option<Diagnosis>, has_server: bool) -> Option<Self> {
        match (readiness, diagnosis) {
            (Readiness::Unknown, None) if has_server => Some(Self::SilentHost),
            (_, Some(diagnosis)) if diagnosis.has_expired_kubelet => Some(Self::ExpiredKubelet),
            (Readiness::Unknown, Some(diagnosis)) if diagnosis.reaches_api => Some(Self::SilentKubelet),
            (Readiness::NotReady(_), Some(diagnosis)) if diagnosis.has_stopped_service => {
                Some(Self::StoppedService)
            }
            _ => None,
        }
    }

    /// While the API is away. A kubelet renews its certificate through the API, so a long outage outlasts that.
    fn in_outage(diagnosis: Diagnosis, has_joined: bool) -> Option<Self> {
        match diagnosis {
            Diagnosis { has_expired_kubelet: true, .. } => Some(Self::ExpiredKubelet),
            Diagnosis { has_stopped_service: true, .. } if has_joined => Some(Self::StoppedService),
            _ => None,
        }
    }

    /// A control plane that `is_needed` is repaired even if it is to go, unless its host may be dead.
    fn repair(self, is_needed: bool) -> Repair {
        let reason = match self {
            Self::Expired => "its certificates have expired, so they are renewed before all else",
            Self::ExpiredKubelet => "the certificate of its kubelet has expired, so it gets a new one",
            Self::SilentKubelet => {
                "its kubelet has stopped reporting, so that is restarted, and the host is rebooted if need be"
            }
            Self::StoppedService => "its kubelet or its container runtime has stopped, so both are restarted",
            Self::SilentHost => {
                "its kubelet has stopped reporting and its host does not answer, so its server is rebooted"
            }
        };
        let is_vital = self == Self::Expired || (is_needed && self != Self::SilentHost);
        Repair { reason: reason.to_owned(), is_vital }
    }
}

pub async fn node(session: &Kubeadm, prior: &Object) -> Observed {
    let environment = &session.environment;
    let Ok(mut node) = Node::of(prior) else { return prior.clone().into() };
    let is_restored = environment.inventory.snapshot_for(&node.cluster_id).is_some();
    // Certificates are read over SSH, since the API does not answer once they have expired.
    let visit = Visit { session, node: node.clone(), host: OnceCell::new() };
    let certificates = async {
        (node.is_control_plane() && !is_restored).then(|| visit.host())?.await?.certificates().await.ok()
    };
    let (reading, certificates) = futures::join!(session.readings.of(environment, prior), certificates);
    certificates
        .into_iter()
        .for_each(|validity| certificates::record(environment, validity, &mut node.object));
    KnownKeys::follow_bastions(&environment.inventory, &mut node.object);
    // `None` if that is not known.
    let live = reading.as_ref().map(|reading| reading.found.nodes.iter().find(|live| live.name == node.name));
    let returned = match reading.as_ref().zip(live.flatten()) {
        Some((reading, live)) if live.has_stopped_reporting() => reading.await_return(&visit, &node).await,
        _ => None,
    };
    let live = live.map(|live| returned.as_ref().or(live));
    let mut observed = live.flatten().map_or(node.object.clone().into(), |live| as_it_is(&node, live));
    let object = &mut observed.object;
    if let Some(reading) = &reading {
        holdings::record(
            object,
            &holdings::on(&node.name, &reading.pods, &reading.found.volumes),
            reading.found.nodes.len() < 2,
        );
        object.private.extend(etcd_tag(&reading.pods, &node).map(|tag| (ETCD_TAG.to_owned(), tag.into())));
    }
    let broken = match node.phase() {
        _ if node.is_control_plane() && is_restored => {
            // If the restore is cut short, the next plan must not count on it.
            object.private.extend(Phase::Leaving.notes());
            Some("etcd is restored from a snapshot")
        }
        Phase::Leaving => Some("its removal did not finish"),
        Phase::Joining { .. } => None,
        Phase::Joined | Phase::Changing { .. } => {
            live.is_some_and(|live| live.is_none()).then_some("it is no longer in the cluster")
        }
    };
    // A join that kplan has not seen to its end may have succeeded, so such a node is examined too.
    let (has_expired, may_serve) = (certificates::have_expired(&object.private), broken.is_none());
    let (mut ailment, mut diagnosis) = (None, None);
    if may_serve && has_expired && certificates.is_some() {
        ailment = Some(Ailment::Expired);
    } else if let Some(live) = live.flatten().filter(|live| may_serve && live.readiness != Readiness::Ready) {
        diagnosis = visit.diagnose().await;
        ailment = Ailment::of(&live.readiness, diagnosis, node.server(&environment.inventory).is_some());
    } else if may_serve && reading.is_none() && !is_restored {
        diagnosis = visit.diagnose().await;
        ailment = diagnosis.and_then(|found| Ailment::in_outage(found, node.has_joined()));
    }
    let is_silent = match live {
        Some(live) => live.is_none_or(LiveNode::has_stopped_reporting),
        None => node.is_down() && diagnosis.is_none_or(|found| found.has_stopped_service),
    };
    set_down(object, !may_serve || !node.has_joined() || is_silent || has_expired || ailment.is_some());
    let is_needed =
        node.is_control_plane() && reading.as_ref().is_none_or(|reading| reading.needs(session, &node));
    // A member runs on without its kubelet.
    let may_lack_member = certificates.is_none() || (ailment.is_some() && (reading.is_none() || has_expired));
    set_needed(object, (is_needed || has_expired) && may_lack_member);
    set_unreached(object, is_silent && node.is_control_plane() && !is_restored && certificates.is_none());
    set_repair(object, ailment.map(|ailment| ailment.repair(is_needed)));
    object.private.remove(ISOLATED);
    object.private.extend(
        diagnosis.filter(|found| is_silent && !found.reaches_api).map(|_| (ISOLATED.to_owned(), true.into())),
    );
    observed.broken = broken.map(String::from);
    observed
}

/// A node's host during one refresh, which waits for a silent one only once.
struct Visit<'a> {
    session: &'a Kubeadm,
    node: Node,
    host: OnceCell<Option<Box<dyn Host>>>,
}

impl Visit<'_> {
    async fn host(&self) -> Option<&dyn Host> {
        let environment = &self.session.environment;
        let connect =
            || async { site::of(environment).host(environment, &self.node, Wait::Briefly).await.ok() };
        self.host.get_or_init(connect).await.as_deref()
    }

    async fn diagnose(&self) -> Option<Diagnosis> {
        let cluster = self.session.cluster_of(&self.node.object).ok()?;
        let endpoint = cluster.join_endpoint(&self.session.environment.inventory).ok()?;
        self.host().await?.diagnose(&endpoint).await.ok()
    }
}

/// kubeadm goes by the tag too.
fn etcd_tag<'a>(pods: &'a [Pod], node: &Node) -> Option<&'a str> {
    pods.iter().filter(|pod| pod.node == node.name).find_map(|pod| match &pod.owner {
        Owner::Kubelet { component, image, .. } if component == "etcd" => {
            image.split('@').next()?.rsplit(':').next()
        }
        _ => None,
    })
}

/// `node`, with what has become of the labels and taints that it declares.
pub fn as_it_is(node: &Node, live: &LiveNode) -> Observed {
    let labels = node.labels.keys().filter_map(|key| Some((key, live.labels.get(key)?.as_str())));
    let own = live.taints.iter().filter(|taint| node.declares(taint));
    let taints = own.map(|taint| format_taint([&taint.key, &taint.value, &taint.effect])).sorted();
    let mut observed = Observed::from(node.object.clone());
    observed.object.set_all(json!({"labels": Json::from_iter(labels), "taints": Json::from_iter(taints)}));
    observed.object.private.insert(containerd::RUNTIME.into(), live.runtime.as_str().into());
    if let Readiness::NotReady(why) = &live.readiness {
        observed.notes.push(format!("It is not Ready: {why}."));
    }
    if live.kubelet_version != node.version {
        observed.notes.push(format!("Its kubelet is {}, and not {}.", live.kubelet_version, node.version));
    }
    observed
}

pub async fn token(session: &Kubeadm, prior: &Object) -> Observed {
    let mut observed = Observed::from(prior.clone());
    if let Some(reading) = session.readings.of(&session.environment, prior).await
        && reading.api.has_token(prior.string("token")).await == Ok(false)
    {
        observed.notes.push("Its token has expired or was revoked. `--replace` makes a new one.".into());
    }
    observed
}
