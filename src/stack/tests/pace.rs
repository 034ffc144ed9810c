//! How long rollouts take on the simulated cluster's clock, and what they leave alone.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::time::Duration;

use itertools::Itertools;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use super::mishaps::{cluster, create};
use super::rig::{self, Listener, Rig, describe};
use super::watch::serving;
use crate::apply::Event;
use crate::graph::InstanceKey;
use crate::plan::Options;
use crate::sandbox::cluster::World;
use crate::sandbox::cluster::machine::{Kubelet, Plane};

/// A pool's name, its size and its `max_surge`.
type Pool = (&'static str, usize, usize);

fn config(pools: &[Pool], image: &str, version: &str, more: &str) -> String {
    let pool = |(name, count, surge): &Pool| {
        format!("{name} = {{ count = {count}, flavor = \"m1.small\", rollout = {{ max_surge = {surge} }} }}")
    };
    format!(
        r#"provider "openstack" {{ cloud = "sandbox-admin" }}
        module "cluster" {{
          source             = "kplan/openstack-cluster/v1"
          name               = "c"
          kubernetes_version = "{version}"
          image              = "debian-12-host"
          control_plane      = {{ count = 3, flavor = "m1.medium" }}
          worker_pools       = {{ for name, pool in {{ {} }} : name => merge(pool, {{ image = "{image}" }}) }}
          bastion            = {{ flavor = "m1.small" }}
          {more}
        }}"#,
        pools.iter().map(pool).join(", ")
    )
}

fn simulated(test: impl AsyncFnOnce(Rig) + Send) {
    rig::simulated(async || test(Rig::new(true).await).await);
}

fn look<T>(rig: &Rig, work: impl FnOnce(&mut World) -> T) -> T {
    rig.sandbox().clusters().look(|world| Ok(work(world))).unwrap()
}

/// What an apply came to.
#[derive(Default)]
struct Run {
    errors: String,
    /// By the key of a node, the first and the last moment of its turn.
    turns: BTreeMap<String, (i64, i64)>,
}

impl Run {
    fn seconds(&self) -> i64 {
        let (first, last) =
            self.turns.values().flat_map(|&(from, to)| [from, to]).minmax().into_option().unwrap();
        last - first
    }

    fn most_at_once(&self, prefix: &str) -> usize {
        let turns = || self.turns.iter().filter(|(key, _)| key.starts_with(prefix)).map(|(_, turn)| turn);
        turns().map(|(now, _)| turns().filter(|(from, to)| from <= now && now < to).count()).max().unwrap()
    }
}

/// `meddle` is called at every moment.
async fn apply(rig: &mut Rig, config: &str, mut meddle: impl FnMut(&mut World)) -> Run {
    rig.configure(config);
    let mut planned = rig.plan(Options::default()).await;
    assert!(!planned.plan.diagnostics.has_errors(), "{}", describe(&planned.plan.diagnostics));
    let (clusters, (listener, mut events)) = (rig.sandbox().clusters(), Listener::new());
    let (mut run, mut keys) = (Run::default(), BTreeMap::new());
    let mut apply = pin!(rig.apply(&mut planned, &listener));
    let errors = std::future::poll_fn(|context| {
        let progress = apply.as_mut().poll(context);
        let watch = |world: &mut World| {
            meddle(world);
            while let Ok(event) = events.try_recv() {
                let (Event::Started { step, .. } | Event::Succeeded { step, .. }) = event else { continue };
                if let Event::Started { key, .. } = event
                    && let InstanceKey::Name(name) = &key.address.key
                {
                    keys.insert(step, name.to_string());
                }
                if let Some(key) = keys.get(&step) {
                    run.turns.entry(key.clone()).or_insert((world.now, 0)).1 = world.now;
                }
            }
            Ok(())
        };
        clusters.look(watch).unwrap();
        progress
    });
    run.errors = describe(&errors.await);
    run
}

async fn build(rig: &mut Rig, pools: &[Pool]) {
    assert_eq!(apply(rig, &config(pools, "debian-12-host", "1.33.4", ""), |_| {}).await.errors, "");
    for number in 0..pools.iter().map(|pool| pool.1).sum() {
        let (name, template) = (format!("app-{number}"), json!({"metadata": {"labels": {"app": "any"}}}));
        let spec = json!({"replicas": 1, "template": template});
        look(rig, |world| {
            create(world, &json!({"kind": "Deployment", "metadata": {"name": name}, "spec": spec}))
        });
    }
    rig.sandbox().skip(Duration::from_secs(100)).unwrap();
}

/// Replaces all workers. Each boots up to two minutes late, and its pods take up to 90 seconds more to end: the same
/// in every call.
async fn replace_unevenly(rig: &mut Rig, pools: &[Pool], image: &str, shared: usize) -> Run {
    let mut dice = StdRng::seed_from_u64(1);
    let keys =
        pools.iter().flat_map(|(name, count, _)| (0..*count).map(move |number| format!("c-{name}-{number}")));
    let delays =
        BTreeMap::from_iter(keys.map(|key| (key, [120, 90].map(|most| dice.random_range(0..=most)))));
    let delay = |node: &str, kind: usize| delays[node.rsplit_once('-').unwrap().0][kind];
    let (mut seen, size) =
        (look(rig, |world| BTreeSet::from_iter(cluster(world).store.nodes.keys().cloned())), delays.len());
    let mut checked = 0;
    let meddle = |world: &mut World| {
        for kubelet in world.machines.values_mut().filter_map(|machine| machine.kubelet.as_mut()) {
            if !seen.contains(&kubelet.name) {
                seen.insert(kubelet.name.clone());
                kubelet.started_at += delay(&kubelet.name, 0);
            }
        }
        let ending = cluster(world).store.pods.iter_mut().filter(|one| one.pod.is_deleted);
        for one in ending.filter(|one| one.pod.name.starts_with("app-") && seen.insert(one.pod.uid.clone())) {
            one.since += delay(&one.pod.node, 1);
        }
        if std::mem::replace(&mut checked, world.revision) != world.revision {
            assert!(serving(world, false) >= size, "fewer workers serve than the plan said");
        }
    };
    let limits = format!("rollout = {{ max_surge = {shared} }}");
    let run = apply(rig, &config(pools, image, "1.33.4", &limits), meddle).await;
    assert_eq!((run.errors.as_str(), run.turns.len()), ("", size));
    run
}

/// The seconds of a rollout with these limits, the least that they allow, and those of batches that each wait for the
/// last, one pool after another. The last two follow from how long each node takes when it changes alone.
async fn race(mut rig: Rig, pools: &[Pool], shared: usize) -> [f64; 3] {
    build(&mut rig, pools).await;
    let singly = Vec::from_iter(pools.iter().map(|&(name, count, _)| (name, count, 1)));
    let alone = replace_unevenly(&mut rig, &singly, "fedora-coreos", 1).await;
    let run = replace_unevenly(&mut rig, pools, "debian-12-host", shared).await;
    assert_eq!((alone.most_at_once(""), run.most_at_once("")), (1, shared));
    let times = |name: &str| {
        let turns = alone.turns.iter().filter(|(key, _)| key.starts_with(name));
        Vec::from_iter(turns.map(|(_, (from, to))| (to - from) as f64))
    };
    let (mut least, mut lock_step) = (times("").iter().sum::<f64>() / shared as f64, 0.0);
    for &(name, _, surge) in pools {
        assert!(run.most_at_once(name) <= surge, "{name} has gone beyond its limit");
        least = least.max(times(name).iter().sum::<f64>() / surge as f64);
        lock_step +=
            times(name).chunks(surge).map(|batch| batch.iter().copied().fold(0.0, f64::max)).sum::<f64>();
    }
    [run.seconds() as f64, least, lock_step]
}

#[test]
fn pools_slide_side_by_side_within_their_limits_and_the_clusters() {
    simulated(async |rig| {
        let [took, least, lock_step] = race(rig, &[("a", 8, 2), ("b", 4, 2)], 3).await;
        assert!(took < 1.25 * least && took < 0.7 * lock_step, "{took} {least} {lock_step}");
    });
}

#[test]
#[ignore = "takes minutes"]
fn a_hundred_workers_roll_in_nearly_the_least_time() {
    simulated(async |rig| {
        let [took, least, lock_step] = race(rig, &[("a", 50, 4), ("b", 30, 3), ("c", 20, 2)], 6).await;
        println!("== {took:.0} s, at least {least:.0} s, in lock-step {lock_step:.0} s");
        assert!(took <= 1.05 * least);
    });
}

#[test]
fn no_turn_begins_after_one_has_failed() {
    simulated(async |mut rig| {
        let pools = [("a", 8, 2)];
        build(&mut rig, &pools).await;
        let old = look(&rig, |world| BTreeSet::from_iter(world.machines.keys().cloned()));
        let break_the_first = |world: &mut World| {
            let mut new = world.machines.iter_mut().filter(|(key, _)| !old.contains(*key));
            if let Some((_, machine)) =
                new.find(|(_, one)| one.kubelet.as_ref().is_some_and(|one| one.name.starts_with("c-a-0")))
            {
                (machine.job, machine.failure) = (None, Some("it is broken".into()));
            }
        };
        let run = apply(&mut rig, &config(&pools, "fedora-coreos", "1.33.4", ""), break_the_first).await;
        assert!(run.errors.contains("it is broken"), "{}", run.errors);
        assert_eq!(Vec::from_iter(run.turns.keys()), ["a-0", "a-1"]);
    });
}

#[test]
fn a_missing_package_shows_while_no_node_has_changed() {
    simulated(async |mut rig| {
        let pools = [("a", 2, 1)];
        build(&mut rig, &pools).await;
        let none_is_cordoned = |world: &mut World| {
            assert!(cluster(world).store.nodes.values().all(|node| !node.live.is_cordoned));
        };
        let run = apply(&mut rig, &config(&pools, "debian-12-host", "1.33.99", ""), none_is_cordoned).await;
        assert!(run.errors.contains("'kubeadm' was not found"), "{}", run.errors);
        let undone = apply(&mut rig, &config(&pools, "debian-12-host", "1.33.4", ""), none_is_cordoned).await;
        assert_eq!((undone.errors.as_str(), undone.turns.len()), ("", 0));
    });
}

#[test]
fn a_setting_restarts_only_what_reads_it() {
    simulated(async |mut rig| {
        let (pools, mut settings) = ([("a", 1, 1)], String::new());
        build(&mut rig, &pools).await;
        let starts = |world: &mut World| {
            let planes =
                world.machines.values().filter_map(|one| one.plane.as_ref().zip(one.kubelet.as_ref()));
            let start = |(plane, kubelet): (&Plane, &Kubelet)| {
                [plane.started_at.unwrap(), plane.api_starts_at, kubelet.started_at, plane.on_disk.not_after]
            };
            Vec::from_iter(planes.map(start))
        };
        // Of etcd, the API server and the kubelet, and whether the certificates are renewed.
        for (setting, restarts) in [
            ("", [false; 4]),
            ("scheduler_args = { v = 3 }", [false; 4]),
            ("api_server_args = { v = 3 }", [false, true, false, false]),
            ("config_patches = { KubeletConfiguration = { maxPods = 99 } }", [false, false, true, false]),
            ("etcd_args = { log-level = \"warn\" }", [true; 4]),
        ] {
            settings += &format!("{setting}\n");
            let more =
                format!("api = {{ extra_names = [\"k8s.example.org\"] }}\nkubernetes = {{\n{settings}}}");
            let before = look(&rig, starts);
            let run = apply(&mut rig, &config(&pools, "debian-12-host", "1.33.4", &more), |_| {}).await;
            assert!(run.errors.is_empty() && run.turns.contains_key("control-2"), "{}", run.errors);
            for (old, new) in before.iter().zip(look(&rig, starts)) {
                assert_eq!(std::array::from_fn(|at| old[at] != new[at]), restarts, "{setting}");
            }
            assert!(!rig.plan(Options::default()).await.plan.has_changes());
        }
    });
}
