//! The executor: parallelism, timeouts and interrupts.

use std::time::{Duration, Instant};

use kplan::sandbox::Options;

use crate::support::*;

fn networks(count: usize, latency: u64, extra: &str) -> (Cloud, TestEnv) {
    let cloud =
        Cloud::sandbox_with(Options { latency: Duration::from_millis(latency), ..Options::default() });
    let env = TestEnv::on(&cloud);
    env.config(format!("resource \"openstack_network\" \"n\" {{\ncount = {count}\nname = \"@prefix@-${{count.index}}\"\n{extra}\n}}\n"));
    (cloud, env)
}

#[test]
fn parallelism_is_the_most_that_run_at_once() {
    let most_at_once = |arguments: &[&str]| {
        let (_cloud, env) = networks(15, 20, "");
        let apply = env.apply_with(arguments);
        let running = apply.stderr.lines().scan(0, |running, line| {
            *running += i32::from(line.ends_with("creating")) - i32::from(line.contains("created in"));
            Some(*running)
        });
        running.max().unwrap()
    };
    assert_eq!((most_at_once(&[]), most_at_once(&["--parallelism", "4"])), (15, 4));
}

#[test]
fn a_create_that_times_out_leaves_no_orphan() {
    let (cloud, env) = networks(1, 300, r#"timeouts { create = "1ms" }"#);
    let began = Instant::now();
    env.try_apply().fails().says("timed out").says("timeouts { create");
    assert!(began.elapsed() < Duration::from_secs(60));
    env.edit("main.kp", "1ms", "5m");
    env.apply();
    assert_eq!(cloud.objects().len(), 1);
}

#[test]
fn an_interrupt_finishes_what_is_running_and_starts_nothing() {
    for signal in ["INT", "TERM"] {
        let (cloud, env) = networks(20, 100, "");
        let mut apply = env.spawn(&["apply", "--auto-approve", "--parallelism", "2"]);
        apply.wait_until("the first network", |run| run.printed().contains("created in"));
        apply.signal(signal);
        apply.wait().fails().says("Stopping").says("0 failed");
        assert!(cloud.objects().len() < 20);
        assert_eq!(env.state_list().len(), cloud.objects().len());
        env.plan().has_changes().never_says("recovered");
    }
}
