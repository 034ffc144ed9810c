//! What must hold at every moment of an apply. It reads the plan as printed, and the simulated world.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::mishaps::{SLOW, cluster};
use crate::apply::{Event, Verb};
use crate::graph::rollout::Strategy;
use crate::plan::{Action, Plan};
use crate::providers::kubeadm::site::{Owner, Readiness};
use crate::providers::{Disruption, Progress};
use crate::sandbox::cluster::World;
use crate::sandbox::cluster::machine::Power;
use crate::sandbox::cluster::world::Incident;

/// In seconds: how soon after a fault kplan must take it into account.
const REACTION: i64 = 15;

/// An operation on a node, by the node's address.
type Operation = (String, &'static str);

#[derive(Default)]
struct Pool {
    is_control_planes: bool,
    /// What the plan says: how many serve at first, and at least.
    before: usize,
    least: usize,
    /// Set when the first node is about to go.
    floor: Option<usize>,
    batches: Vec<BTreeSet<Operation>>,
    /// Of its widest batch, additions aside.
    width: usize,
    /// Some units surge and others do not, each in a window of their own.
    is_mixed: bool,
}

pub struct Watch {
    pools: Vec<Pool>,
    /// What the plan names as lost, and the nodes that keep their volumes through a replacement.
    named: BTreeSet<String>,
    staying: BTreeSet<String>,
    may_lose_quorum: bool,
    has_quorum: bool,
    reboots: bool,
    is_one_at_a_time: bool,
    watches_slow: Option<bool>,
    is_restore: bool,
    last_fault: Option<i64>,
    running: BTreeMap<usize, Operation>,
    done: BTreeSet<Operation>,
    pub log: Vec<String>,
}

/// How many nodes of one role can do their work.
pub fn serving(world: &mut World, is_control_plane: bool) -> usize {
    let (now, key) = (world.now, world.clusters.keys().next().unwrap());
    let (cluster, store) = (&world.clusters[key], &world.clusters[key].store);
    let serves = |(own, machine): &(&String, &crate::sandbox::cluster::machine::Machine)| {
        let Some(live) =
            machine.kubelet.as_ref().and_then(|one| store.nodes.get(&one.name)).map(|node| &node.live)
        else {
            return false;
        };
        let has_daemon = |owner: &Owner| {
            store
                .pods
                .iter()
                .any(|one| one.pod.node == live.name && one.pod.owner == *owner && one.pod.is_ready)
        };
        let mut daemons =
            store.workloads.iter().map(|one| &one.owner).filter(|owner| matches!(owner, Owner::DaemonSet(_)));
        match machine.plane {
            Some(_) => is_control_plane && cluster.serving.contains(*own) && !live.is_cordoned,
            None => {
                !is_control_plane
                    && machine.is_up(now)
                    && live.addresses == machine.addresses
                    && live.readiness == Readiness::Ready
                    && live.taints.is_empty()
                    && daemons.all(has_daemon)
            }
        }
    };
    world.machines.iter().filter(serves).count()
}

/// After a long outage, the cluster's objects still show such a node as it was.
pub fn has_expired_kubelet(world: &World) -> bool {
    let kubelets =
        world.machines.values().filter(|one| one.power != Power::Gone).filter_map(|one| one.kubelet.as_ref());
    kubelets.into_iter().any(|kubelet| kubelet.expires_at <= world.now)
}

fn slow_pods(world: &mut World) -> usize {
    let store = &cluster(world).store;
    let runs =
        |node: &String| store.nodes.get(node).is_some_and(|one| one.live.readiness == Readiness::Ready);
    store
        .pods
        .iter()
        .filter(|one| one.pod.name.starts_with(SLOW) && one.pod.is_ready && runs(&one.pod.node))
        .count()
}

impl Watch {
    pub fn new(plan: &Plan, is_restore: bool) -> Self {
        let pool = |rollout: &crate::plan::Rollout| {
            let operations = |unit: &crate::plan::Unit| {
                let lead = plan.changes[unit.lead].address().to_string();
                let verbs = unit.steps.iter().filter_map(|step| match step.verb {
                    "install" => Some("create"),
                    "cordon" => Some("withdraw"),
                    "remove" => Some("delete"),
                    "update" if step.to_string().contains(&format!("{lead} (")) => Some("update"),
                    _ => None,
                });
                Vec::from_iter(verbs.map(|verb| (lead.clone(), verb)))
            };
            let paced = || rollout.batches.iter().filter(|batch| batch[0].strategy > Strategy::Add);
            Pool {
                is_control_planes: rollout.name.starts_with("the control planes"),
                before: rollout.in_service.before,
                least: rollout.in_service.least,
                floor: None,
                width: paced().map(Vec::len).max().unwrap_or(1),
                is_mixed: paced()
                    .any(|batch| !batch.iter().map(|unit| unit.strategy == Strategy::Surge).all_equal()),
                batches: rollout
                    .batches
                    .iter()
                    .map(|batch| batch.iter().flat_map(operations).collect())
                    .collect(),
            }
        };
        let same = |change: &&crate::plan::Change| {
            change.action == Action::Replace
                && change.sides().is_some_and(|(old, new)| {
                    ["name", "ssh"].iter().all(|name| old.field(name) == new.field(name))
                })
        };
        let name =
            |change: &crate::plan::Change| Some(change.before.as_ref()?.field("name").as_str()?.to_owned());
        Self {
            pools: plan.rollouts.iter().map(pool).collect(),
            named: plan
                .changes
                .iter()
                .flat_map(|change| &change.cascades)
                .map(|one| one.id.clone())
                .collect(),
            staying: plan.changes.iter().filter(same).filter_map(name).collect(),
            may_lose_quorum: is_restore
                || plan.diagnostics.0.iter().any(|one| one.headline.contains("is away while")),
            has_quorum: false,
            reboots: plan.changes.iter().any(|change| change.disruption == Disruption::Reboot),
            is_one_at_a_time: plan.rollouts.iter().flat_map(|one| &one.batches).all(|batch| batch.len() == 1)
                && plan.order.windows.turns.is_empty(),
            watches_slow: None,
            is_restore,
            last_fault: None,
            running: BTreeMap::new(),
            done: BTreeSet::new(),
            log: Vec::new(),
        }
    }

    /// From now on, the plan's numbers no longer bind.
    pub fn note_fault(&mut self, now: i64) {
        self.last_fault = Some(now);
    }

    pub fn hear(&mut self, event: Event, world: &mut World) {
        let time = world.now % 10_000;
        match event {
            Event::Started { step, key, verb } => {
                let operation = (key.address.to_string(), verb.forms()[0]);
                self.log.push(format!("{time} {key}: {}", verb.forms()[1]));
                self.check_order(&operation);
                if matches!(verb, Verb::Check) {
                    self.set_floors(world);
                }
                if verb == Verb::Rotate {
                    let floor = Some(serving(world, true).saturating_sub(1));
                    self.pools = vec![Pool { is_control_planes: true, floor, ..Pool::default() }];
                    self.watches_slow = Some(slow_pods(world) == 2);
                }
                self.running.insert(step, operation);
            }
            Event::Succeeded { step, .. } => self.done.extend(self.running.remove(&step)),
            Event::Progress { step, progress: Progress::Notice(text) | Progress::Waiting(text) } => {
                let line = format!("  {}: {text}", self.running[&step].0);
                if !self.log.iter().rev().take(8).any(|earlier| earlier.ends_with(&line)) {
                    self.log.push(format!("{time} {line}"));
                }
            }
            _ => {}
        }
    }

    fn check_order(&self, operation: &Operation) {
        for pool in &self.pools {
            let Some(at) = pool.batches.iter().position(|batch| batch.contains(operation)) else { continue };
            // New workers take no one's place, and so wait for no one.
            let is_addition =
                pool.batches[at].iter().all(|(_, verb)| *verb == "create") && !pool.is_control_planes;
            let late = pool.batches[..at].iter().flatten().filter(|earlier| !self.done.contains(*earlier));
            let late = BTreeSet::from_iter(late.map(|(node, _)| node));
            // A unit may overtake only those that share its window.
            assert!(
                is_addition || late.len() < pool.width || pool.is_mixed,
                "{operation:?} began before {late:?} were done, against the plan"
            );
        }
    }

    /// A killed run may have left fewer in service than the plan can know.
    fn set_floors(&mut self, world: &mut World) {
        for pool in self.pools.iter_mut().filter(|pool| pool.floor.is_none()) {
            let is_new = |one: &&Operation| one.1 == "create" && self.done.contains(*one);
            let new = pool.batches.iter().flatten().filter(is_new).count();
            let shortfall = (pool.before + new).saturating_sub(serving(world, pool.is_control_planes));
            pool.floor = Some(pool.least.saturating_sub(shortfall));
        }
        self.watches_slow
            .get_or_insert(self.is_one_at_a_time && slow_pods(world) == 2 && !has_expired_kubelet(world));
    }

    pub fn check(&mut self, world: &mut World) {
        self.check_quorum(world);
        self.check_incidents(world);
        if self.last_fault.is_some() || self.is_restore {
            return;
        }
        for pool in self.pools.iter().filter(|pool| !(pool.is_control_planes && self.may_lose_quorum)) {
            let (count, floor) = (serving(world, pool.is_control_planes), pool.floor.unwrap_or_default());
            let role = if pool.is_control_planes { "control planes" } else { "workers" };
            assert!(count >= floor, "{count} {role} serve, and the plan said {floor}");
        }
        assert!(
            self.watches_slow != Some(true) || slow_pods(world) > 0,
            "a node went before the evicted pod served again"
        );
    }

    fn check_quorum(&mut self, world: &mut World) {
        let now = world.now;
        let has_quorum = cluster(world).ring.as_ref().is_none_or(|ring| ring.leader.is_some());
        // A server's reboot is the cloud's, and nothing looks at etcd again between the drain and that.
        let is_excused = self.last_fault.is_some_and(|time| now <= time + REACTION || self.reboots);
        let voters = cluster(world).ring.as_ref().map_or(0, |ring| ring.voters().count());
        // With fewer than three members, a repair's reboot cannot keep it.
        let is_rebooted = voters < 3 && self.running.values().any(|(_, verb)| *verb == "repair");
        let had_quorum = std::mem::replace(&mut self.has_quorum, has_quorum);
        assert!(
            has_quorum || !had_quorum || self.may_lose_quorum || is_excused || is_rebooted,
            "etcd has lost its quorum"
        );
    }

    fn check_incidents(&mut self, world: &mut World) {
        for incident in std::mem::take(&mut cluster(world).incidents) {
            let (id, node) = match &incident {
                Incident::LostPod { pod, node } => (format!("the pod {pod}"), node),

                Incident::StrandedVolume { volume, node } => (format!("the local volume {volume}"), node),
                Incident::RemovedWhileAttached { node } | Incident::DrainedUnderTraffic { node } => {
                    (String::new(), node)
                }
                Incident::Stranded { .. } | Incident::UnreadableSecrets => panic!("{incident:?}"),
            };
            let is_kept = matches!(incident, Incident::StrandedVolume { .. }) && self.staying.contains(node);
            let is_its = |machine: &&crate::sandbox::cluster::machine::Machine| {
                machine.kubelet.as_ref().is_some_and(|one| one.name == *node)
            };
            let was_lost = world.machines.values().filter(is_its).any(|machine| machine.power == Power::Gone);
            assert!(
                self.named.contains(&id) || is_kept || was_lost || self.is_restore,
                "{incident:?} was not in the plan"
            );
        }
    }
}
