//! Which histories run. `KPLAN_SEEDS=7..8` replays one seed.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::time::Instant;

use super::{End, History, WHILE, Weather};
use crate::net::virtual_runtime;
use crate::sandbox::cluster::Fault;
use crate::stack::tests::design::Design;
use crate::stack::tests::rig::simulated;

/// The seeds that fail. It prints the story of the first few.
fn failures(seeds: impl Iterator<Item = u64> + Send) -> Vec<u64> {
    let (seeds, failed) = (Mutex::new(seeds), Mutex::new(Vec::new()));
    let next = || seeds.lock().unwrap().next().filter(|_| failed.lock().unwrap().len() < 30);
    let work = || {
        while let Some(seed) = next() {
            let mut story = Vec::new();
            let live = async { History::new(seed, &mut story).await.run().await };
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| virtual_runtime().unwrap().block_on(live))) {
                let why =
                    panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
                eprintln!(
                    "== the story of seed {seed}\n{}\n== seed {seed} has failed: {}",
                    story.join("\n"),
                    why.unwrap_or("")
                );
                failed.lock().unwrap().push(seed);
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(2, usize::from) {
            std::thread::Builder::new().stack_size(64 << 20).spawn_scoped(scope, work).unwrap();
        }
    });
    failed.into_inner().unwrap()
}

#[test]
fn a_few_hundred_seeds() {
    assert_eq!(failures(0..200), [0; 0]);
}

/// Each has a rare history. A change to the dice, or to the number of a procedure's steps, gives it another.
#[test]
fn seeds_that_have_found_faults() {
    let secrets_in_clear_are_restored = [303, 1520];
    let a_stuck_host_joins_again = [6659, 7952];
    let a_kubelet_sticks_in_a_renewal = [7589, 2099];
    let a_kubelet_is_stuck_while_the_api_reboots = [2027];
    let a_member_dies_while_another_leaves = [3527, 2807];
    let seeds = itertools::chain!(
        secrets_in_clear_are_restored,
        a_stuck_host_joins_again,
        a_kubelet_sticks_in_a_renewal,
        a_kubelet_is_stuck_while_the_api_reboots,
        a_member_dies_while_another_leaves,
    );
    assert_eq!(failures(seeds), [0; 0]);
}

#[test]
fn a_node_that_is_renamed_on_a_stuck_host_is_repaired_first() {
    simulated(async || {
        let mut story = Vec::new();
        let mut history = History::new(0, &mut story).await;
        history.design.is_in_cloud = false;
        history.create().await;
        let worker = history.design.workers.get_mut(&0).unwrap();
        worker.name += 100;
        let host = Design::host(worker);
        history.world(|world, _| {
            world.machines.get_mut(&host).unwrap().fault = Some(Fault::Stuck);
            world.touch();
        });
        history.wait(WHILE);
        let mut planned = history.plan(Vec::new()).await;
        let (end, _) = history.apply(&mut planned, Weather::default(), false).await;
        assert!(end == End::Complete, "{}", history.story.join("\n"));
        history.assert_whole().await;
    });
}

#[test]
#[ignore = "takes long"]
fn many_seeds() {
    let range = std::env::var("KPLAN_SEEDS").unwrap_or("0..10000".into());
    let (first, end) = range.split_once("..").expect("KPLAN_SEEDS is a range such as 0..100");
    let (seeds, began) = (first.parse().unwrap()..end.parse().unwrap(), Instant::now());
    assert_eq!(failures(seeds.clone()), [0; 0]);
    eprintln!("== {:.1} histories a second", seeds.count() as f64 / began.elapsed().as_secs_f64());
}
