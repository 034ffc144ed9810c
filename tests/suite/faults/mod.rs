//! Kills, and a cloud that misbehaves, judged by the cloud's own inventory. `.ci/faults` runs the long ones.

mod census;
mod consent;
mod design;
mod joins;
mod kills;
mod requests;
mod simulation;
mod weather;

use std::sync::Mutex;

use crate::support::*;

/// A sandbox that builds quickly, and a folder whose runs reach it through a proxy.
pub fn scene() -> (Cloud, TestEnv, Proxy) {
    let build_time = std::time::Duration::from_millis(20);
    let cloud = Cloud::sandbox_with(kplan::sandbox::Options { build_time, ..Default::default() });
    let env = TestEnv::on(&cloud);
    let proxy = Proxy::before(&env);
    (cloud, env, proxy)
}

/// Runs the cases side by side, since each of them mostly waits. Gives those that have failed.
fn failures<T: Clone + Send>(
    cases: impl Iterator<Item = T> + Send,
    threads: usize,
    check: impl Fn(T) + Sync,
) -> Vec<T> {
    let (cases, failed) = (Mutex::new(cases), Mutex::new(Vec::new()));
    let next = || cases.lock().unwrap().next().filter(|_| failed.lock().unwrap().len() < 10);
    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                while let Some(case) = next() {
                    if std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| check(case.clone()))).is_err()
                    {
                        failed.lock().unwrap().push(case);
                    }
                }
            });
        }
    });
    failed.into_inner().unwrap()
}
