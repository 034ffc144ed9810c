//! Random edits, kills, faults and time, on the simulated cluster.

mod outcome;
mod seeds;

use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{RngExt, SeedableRng};

use super::design::Design;
use super::mishaps::{self, cluster};
use super::rig::{Listener, Rig, describe};
use super::watch::{Watch, has_expired_kubelet};
use crate::graph::Selector;
use crate::lang::{Code, Diagnostics};
use crate::plan::Options;
use crate::providers::{Operation, ReadJson};
use crate::sandbox::cluster::machine::Power;
use crate::sandbox::cluster::{Fault, World};
use crate::stack::{Planned, hosts};

const DAY: u64 = 24 * 3600;
/// Longer than a cluster takes to miss a node, and than any pod takes to start.
const WHILE: u64 = 100;
const MAX_APPLIES: usize = 6;

/// What happens to an apply, each after this many changes to the simulated hosts.
#[derive(Clone, Copy, Debug, Default)]
struct Weather {
    kill: Option<u64>,
    fault: Option<u64>,
    holding: Option<u64>,
}

#[derive(PartialEq)]
enum End {
    Complete,
    Failed,
    Killed,
}

struct History<'a> {
    rig: Rig,
    design: Design,
    dice: StdRng,
    story: &'a mut Vec<String>,
    /// The version from before the last upgrade, and its pinned etcd, while the way back must be there.
    way_back: Option<(&'static str, Option<&'static str>)>,
    bastion: Option<String>,
    has_restored: bool,
    /// A host broke during the last apply, or while the API was away, so the cluster may not have missed it yet.
    has_fresh_fault: bool,
}

fn says(diagnostics: &Diagnostics, words: &str) -> bool {
    diagnostics.0.iter().any(|one| one.headline.contains(words))
}

fn advises(diagnostics: &Diagnostics, words: &str) -> bool {
    diagnostics.0.iter().any(|one| one.hint.as_deref().is_some_and(|hint| hint.contains(words)))
}

fn lacking_consent(Planned { plan, .. }: &Planned) -> Option<Vec<Selector>> {
    let losing = plan.changes.iter().filter(|change| change.cascades.iter().any(|one| one.lasting));
    let is_refused = plan.diagnostics.0.iter().any(|one| one.code == Code::NotApproved);
    is_refused.then(|| losing.map(|change| Selector::Resource(change.address().clone())).collect())
}

impl<'a> History<'a> {
    async fn new(seed: u64, story: &'a mut Vec<String>) -> Self {
        let mut dice = StdRng::seed_from_u64(seed);
        let (rig, design) = (Rig::new(true).await, Design::random(&mut dice));
        Self {
            rig,
            design,
            dice,
            story,
            way_back: None,
            bastion: None,
            has_restored: false,
            has_fresh_fault: false,
        }
    }

    fn world<T>(&mut self, work: impl FnOnce(&mut World, &mut StdRng) -> T) -> T {
        self.rig.sandbox().clusters().look(|world| Ok(work(world, &mut self.dice))).unwrap()
    }

    fn wait(&mut self, seconds: u64) {
        self.rig.sandbox().skip(Duration::from_secs(seconds)).unwrap();
        self.has_fresh_fault = false;
    }

    async fn run(&mut self) {
        self.create().await;
        for _ in 0..self.dice.random_range(1..=3) {
            for _ in 0..self.dice.random_range(0..=2) {
                self.edit();
            }
            for _ in 0..*[0, 0, 1, 1, 2].choose(&mut self.dice).unwrap() {
                self.mishap().await;
            }
            let mut moment = |chance| {
                let last = *[6, 25, 80].choose(&mut self.dice).unwrap();
                self.dice.random_bool(chance).then(|| self.dice.random_range(1..last))
            };
            let weather = Weather { kill: moment(0.45), fault: moment(0.15), holding: moment(0.1) };
            self.operate(weather).await;
        }
        self.converge().await;
        if self.way_back.is_some() && self.dice.random_bool(0.5) {
            self.undo_upgrade().await;
        } else if !self.design.has_external_etcd && self.dice.random_bool(0.1) {
            self.snapshot(None).await;
            self.restore().await;
            self.converge().await;
        }
    }

    async fn create(&mut self) {
        self.story.push(format!("{:?}", self.design));
        self.rig.configure(&self.design.text());
        let mut planned = self.rig.plan(Options::default()).await;
        let errors = self.rig.apply(&mut planned, &Listener::new().0).await;
        assert!(!errors.has_errors(), "{}", describe(&errors));
        self.world(mishaps::start_workloads);
        self.wait(WHILE);
        self.bastion = self.address("bastion");
        assert_eq!(hosts::find(self.rig.store.state(), "general-0").is_ok(), self.design.is_in_cloud);
        if !self.design.has_external_etcd {
            self.snapshot(None).await;
        }
    }

    fn address(&self, name: &str) -> Option<String> {
        let found = self.rig.records("openstack_floating_ip").find(|(key, _)| &*key.address.name == name);
        found.map(|(_, record)| record.object.string("address").to_owned())
    }

    fn edit(&mut self) {
        let before = (self.design.version, self.design.etcd_tag);
        let is_upgraded = self.rig.nodes().iter().all(|node| node.version == before.0)
            && self.rig.cluster().version == before.0;
        self.design.edit(&mut self.dice, is_upgraded);
        if self.design.version != before.0 && !self.design.has_external_etcd {
            self.way_back = Some(before);
        }
    }

    async fn mishap(&mut self) {
        let story = match self.dice.random_range(0..11) {
            0..=2 => self.world(mishaps::break_host),
            3 | 4 => self.world(mishaps::add_holding),
            5 => {
                self.world(|world, _| mishaps::refuse_evictions(world, true));
                "the budget allows no eviction".to_owned()
            }
            6 => {
                self.world(|world, _| cluster(world).is_cloud_controller_down = true);
                "the cloud controller is down".to_owned()
            }
            7 | 8 if self.design.is_in_cloud => self.meddle().await,
            _ => {
                let days = *[2, 340, 370, 370, 800].choose(&mut self.dice).unwrap();
                self.wait(days * DAY);
                self.snapshot_if_it_can().await;
                format!("{days} days pass")
            }
        };
        self.story.push(story);
        self.wait(WHILE);
    }

    /// Stops or deletes a server behind kplan's back, or deletes the API's floating IP.
    async fn meddle(&mut self) -> String {
        let (kind, name) =
            *[("openstack_server", "node"), ("openstack_server", "node"), ("openstack_floating_ip", "api")]
                .choose(&mut self.dice)
                .unwrap();
        let records = self
            .rig
            .records(kind)
            .filter(|(key, record)| &*key.address.name == name && record.tainted.is_none());
        let Some((key, record)) = records.choose(&mut self.dice) else { return String::new() };
        let (connections, operation) = (self.rig.connect(&record.provider).await, Operation::outside_apply());
        let lifecycle = connections.get(&record.provider).unwrap().lifecycle(kind).unwrap();
        if name == "node" && self.dice.random_bool(0.6) {
            let mut planned = record.object.attributes.clone();
            planned.insert("power_state".into(), "shutoff".into());
            return format!(
                "{key} is stopped: {:?}",
                lifecycle.update(&record.object, &planned, &operation).await.err()
            );
        }
        lifecycle.delete(&record.object, &operation).await.unwrap();
        format!("{key} is deleted")
    }

    /// Plans as someone would who reads the errors.
    async fn plan(&mut self, replace: Vec<Selector>) -> Planned {
        // These are refused with no plan at all.
        let upkeep = self.design.upkeep;
        let stored =
            self.rig.records("kubeadm_cluster").next().unwrap().1.object.at("rotate").count("secrets_key");
        if self.rig.cluster().rotation.is_some()
            || (!upkeep.encrypts && u64::from(upkeep.secrets_key) > stored)
        {
            self.postpone_rotation();
        }
        self.rig.configure(&self.design.text());
        let planned = self.rig.plan(Options { replace: replace.clone(), ..Options::default() }).await;
        let errors = &planned.plan.diagnostics;
        if says(errors, "cannot be upgraded to 3.6") {
            self.story.push("etcd is too old".into());
            self.design.version = self.rig.cluster().version.leak();
            (self.design.etcd_tag, self.way_back) = (Some("3.5.26-0"), None);
            return Box::pin(self.plan(replace)).await;
        }
        if says(errors, "a rotation cannot begin") && self.postpone_rotation() {
            return Box::pin(self.plan(replace)).await;
        }
        if advises(errors, "Finish the last") {
            self.story.push("the new flavor must wait".into());
            self.design.flavor = 0;
            return Box::pin(self.plan(replace)).await;
        }
        let Some(allow_delete) = lacking_consent(&planned) else { return planned };
        self.rig.plan(Options { replace, allow_delete, ..Options::default() }).await
    }

    /// Takes back the edits that would begin one, and returns whether there were any.
    fn postpone_rotation(&mut self) -> bool {
        let (wanted, (_, record)) = (self.design.upkeep, self.rig.records("kubeadm_cluster").next().unwrap());
        let (upkeep, rotate) = (&mut self.design.upkeep, record.object.at("rotate"));
        (upkeep.authorities, upkeep.secrets_key) =
            (rotate.count("authorities") as u32, rotate.count("secrets_key") as u32);
        upkeep.encrypts = record.object.at("hardening").flag("secrets_encryption");
        self.story.push(format!("a rotation must wait: {wanted:?}"));
        *upkeep != wanted
    }

    /// One plan and one apply. With nothing in the way, that must be enough.
    async fn operate(&mut self, weather: Weather) {
        let is_booting = self.world(|world, _| {
            world.machines.values().any(|one| {
                one.kubelet.is_some() && matches!(one.power, Power::On(since) if since > world.now)
            })
        });
        let mut planned = self.plan(Vec::new()).await;
        let diagnostics = planned.plan.diagnostics.clone();
        let has_obstacle = self.world(|world, _| mishaps::has_obstacle(world));
        let (old_address, is_blind) = (self.address("api"), says(&diagnostics, "could not be read"));
        let is_sound = self.world(|world, _| {
            world
                .machines
                .values()
                .all(|one| one.fault.is_none() && (one.power == Power::Gone || one.is_up(world.now)))
        });
        let has_expired = self.world(|world, _| has_expired_kubelet(world));
        let had_fresh_fault = self.has_fresh_fault;
        let (end, was_disturbed) = self.apply(&mut planned, weather, false).await;
        self.has_fresh_fault |=
            (was_disturbed && weather.fault.is_some()) || (is_blind && (!is_sound || has_expired));
        if diagnostics.has_errors()
            || had_fresh_fault
            || is_booting
            || (is_blind && !planned.plan.has_changes())
            || end == End::Killed
            || was_disturbed
            || has_obstacle
            || (is_blind && (!is_sound || self.story.last().unwrap().contains("which the plan did not show")))
        {
            return;
        }
        assert!(end == End::Complete, "an apply failed with nothing in its way");
        if self.address("api") != old_address {
            assert!(
                !self.design.is_operator && says(&diagnostics, "no longer be at"),
                "the API has another address"
            );
        }
        // No one waits for a daemon that is up on no node, and an empty plan waits for nothing.
        let takes_all = planned.plan.rollouts.iter().any(|one| one.in_service.least == 0);
        if has_expired
            || ((takes_all || !planned.plan.has_changes()) && self.in_service() != self.design.size())
        {
            self.wait(WHILE);
        }
        assert_eq!(self.in_service(), self.design.size(), "not all nodes serve when the apply is complete");
    }

    /// Also returns whether a fault or a holding came during it.
    async fn apply(&mut self, planned: &mut Planned, mut weather: Weather, is_restore: bool) -> (End, bool) {
        let (plan, clusters) = (&planned.plan, self.rig.sandbox().clusters());
        self.story.push(format!("== {:?} {weather:?}\n{}", self.design, describe(&plan.diagnostics)));
        self.story.extend(
            plan.shown().iter().map(|one| format!("  {} {} {:?}", one.action.name(), one.key, one.causes)),
        );
        if plan.diagnostics.has_errors() {
            let steps = plan
                .rollouts
                .iter()
                .flat_map(|one| one.batches.iter().flatten())
                .flat_map(|unit| &unit.steps);
            self.story.extend(steps.map(|step| format!("  would {step}")));
            return (End::Failed, false);
        }
        let (mut watch, (listener, mut events)) = (Watch::new(plan, is_restore), Listener::new());
        let (first, mut checked, mut was_disturbed) =
            (clusters.look(|world| Ok(world.revision)).unwrap(), (0, 0), false);
        // No plan can count on a node whose fault it cannot see.
        let had_fault = self.has_fresh_fault;
        let is_hidden = had_fault || says(&plan.diagnostics, "could not be read");
        if is_hidden
            && self.world(|world, _| {
                world.machines.values().any(|one| one.fault.is_some())
                    || (had_fault && has_expired_kubelet(world))
            })
        {
            watch.note_fault(0);
        }
        let Self { rig, dice, story, .. } = self;
        let mut apply = pin!(rig.apply(planned, &listener));
        // Dropping the apply is a kill: state has what was committed, and the hosts go on with their tasks.
        let errors = std::future::poll_fn(|context| {
            let progress = apply.as_mut().poll(context);
            let is_killed = clusters.look(|world| {
                let logged = Logged(&mut watch, story);
                while let Ok(event) = events.try_recv() {
                    logged.0.hear(event, world);
                }
                if std::mem::replace(&mut checked, (world.now, world.revision)) != checked {
                    logged.0.check(world);
                }
                let changes = world.revision - first;
                if weather.fault.take_if(|at| *at <= changes).is_some() {
                    logged.0.log.push(mishaps::break_host(world, dice));
                    logged.0.note_fault(world.now);
                    was_disturbed = true;
                }
                if weather.holding.take_if(|at| *at <= changes).is_some() {
                    logged.0.log.push(mishaps::add_holding(world, dice));
                    was_disturbed = true;
                }
                Ok(weather.kill.is_some_and(|at| at <= changes))
            });
            if is_killed == Ok(true) && progress.is_pending() {
                Poll::Ready(None)
            } else {
                progress.map(Some)
            }
        })
        .await;
        story.append(&mut watch.log);
        story.push(errors.as_ref().map_or("killed".to_owned(), describe));
        (
            errors
                .map_or(End::Killed, |errors| if errors.has_errors() { End::Failed } else { End::Complete }),
            was_disturbed,
        )
    }

    /// The faults stop. Dead hosts are replaced, and a cluster that has lost its quorum is restored.
    async fn converge(&mut self) {
        self.story.push("the faults stop".into());
        self.design.upkeep.keep_old = false;
        for _ in 0..MAX_APPLIES {
            self.world(|world, _| mishaps::clear_obstacles(world));
            self.wait(WHILE);
            let replace = self.replace_dead_hosts();
            let mut planned = self.plan(replace).await;
            let diagnostics = &planned.plan.diagnostics;
            let has_lost_quorum = self.world(|world, _| cluster(world).serves_since.is_none());
            if !planned.plan.has_changes() && !diagnostics.has_errors() && !has_lost_quorum {
                return self.assert_whole().await;
            }
            if advises(diagnostics, "kplan etcd restore") || (has_lost_quorum && self.is_beyond_repair()) {
                self.way_back = None;
                self.restore().await;
            } else {
                self.apply(&mut planned, Weather::default(), false).await;
            }
        }
        panic!("the applies do not converge");
    }

    /// Whether too many members are dead or gone.
    fn is_beyond_repair(&mut self) -> bool {
        self.world(|world, _| {
            let is_there = |id: u64| {
                let mut own = world
                    .machines
                    .values()
                    .filter(|one| one.plane.as_ref().is_some_and(|plane| plane.member == id));
                own.any(|one| one.power != Power::Gone && !matches!(one.fault, Some(Fault::Dead)))
            };
            let ring = world.clusters.values().next().unwrap().ring.as_ref();
            ring.is_some_and(|ring| {
                ring.voters().filter(|&id| is_there(id)).count() <= ring.voters().count() / 2
            })
        })
    }

    /// In the cloud that takes `--replace`, and elsewhere another host.
    fn replace_dead_hosts(&mut self) -> Vec<Selector> {
        let dead = self.world(|world, _| {
            let dead = world
                .machines
                .iter()
                .filter(|(_, one)| one.fault == Some(Fault::Dead) && one.power != Power::Gone);
            Vec::from_iter(dead.map(|(key, _)| key.clone()))
        });
        self.design.relocate(true, |_, placement| dead.contains(&Design::host(placement)));
        let servers = self
            .rig
            .records("openstack_server")
            .filter(|(key, one)| key.deposed.is_none() && dead.iter().any(|id| id == one.object.id()));
        servers.map(|(key, _)| Selector::Resource(key.address.clone())).collect()
    }

    async fn snapshot(&mut self, before: Option<&str>) {
        let taken = self.rig.stack.snapshot_etcd(None, before, &self.rig.folder.path().join("etcd.db")).await;
        taken.unwrap_or_else(|errors| panic!("no snapshot from before {before:?}:\n{}", describe(&errors)));
    }

    /// Expired certificates must not be what keeps it from one.
    async fn snapshot_if_it_can(&mut self) {
        let runs = self.world(|world, _| {
            world.machines.values().filter(|one| one.plane.is_some()).all(|one| one.etcd_runs(world.now))
        });
        if runs && !self.design.has_external_etcd {
            self.snapshot(None).await;
        }
    }

    /// A restore that cannot work must leave the cluster as it is.
    async fn restore(&mut self) {
        let file = self.rig.folder.path().join("etcd.db");
        let cannot_work = self.design.version == "1.34.0" && self.design.etcd_tag.is_none();
        let planes = |world: &mut World| world.machines.values().filter(|one| one.plane.is_some()).count();
        let (before, state) = (self.world(|world, _| planes(world)), self.rig.store.state().clone());
        let any_answers = self
            .world(|world, _| world.machines.values().any(|one| one.plane.is_some() && one.is_up(world.now)));
        let replace = self.replace_dead_hosts();
        self.postpone_rotation();
        self.rig.configure(&self.design.text());
        let plan = async |allow_delete| {
            let options = Options { replace: replace.clone(), allow_delete, ..Options::default() };
            let planned = self.rig.stack.plan_restore(state.clone(), None, &file, false, options).await;
            planned.unwrap_or_else(|errors| panic!("cannot plan the restore:\n{}", describe(&errors)))
        };
        let mut planned = plan(Vec::new()).await;
        if let Some(allow_delete) = lacking_consent(&planned) {
            planned = plan(allow_delete).await;
        }
        self.story.push("restore".into());
        let kill = (!std::mem::replace(&mut self.has_restored, true) && self.dice.random_bool(0.4))
            .then(|| self.dice.random_range(1..60));
        self.apply(&mut planned, Weather { kill, ..Weather::default() }, true).await;
        if cannot_work {
            let is_untouched =
                before == self.world(|world, _| planes(world)) && state == *self.rig.store.state();
            assert!(is_untouched || !any_answers, "a restore that could not work has changed the cluster");
            self.design.etcd_tag = Some("3.6.5-0");
        }
    }

    async fn undo_upgrade(&mut self) {
        self.snapshot(Some(self.design.version)).await;
        (self.design.version, self.design.etcd_tag) = self.way_back.take().unwrap();
        self.design.etcd_tag =
            self.design.etcd_tag.or((self.design.version == "1.34.0").then_some("3.6.5-0"));
        self.restore().await;
        self.converge().await;
    }
}

/// Moves the log into the story if a check panics.
struct Logged<'a>(&'a mut Watch, &'a mut Vec<String>);

impl Drop for Logged<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.1.append(&mut self.0.log);
        }
    }
}
