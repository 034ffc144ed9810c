//! What kplan makes of answers that are wrong, late or missing.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::census::Census;
use super::design::{CONSENT, Design};
use super::scene;
use super::weather::weather;
use crate::support::*;

const NETWORKS: &str = r#"
resource "openstack_network" "a" {
  count = 2
  name  = "@prefix@-a"
}
"#;

/// Every type is created, changed and destroyed, each time by one command.
fn live_in_a_storm(cloud: &Cloud, env: &TestEnv, proxy: &Proxy, seed: u64, census: impl Fn() -> Vec<String>) {
    for edition in [0, 1] {
        let wanted = Design::everything(edition).write(env);
        proxy.set(weather(seed + u64::from(edition), 0.2));
        env.apply_with(&CONSENT);
        assert_eq!(census(), wanted);
    }
    env.destroy();
    assert_eq!((census(), cloud.objects()), (vec![], vec![]));
    let log = proxy.take_log();
    let is_odd = |line: &str| ["Delay", "Reorder", "Shrink", "Ignore"].iter().any(|word| line.contains(word));
    let failed = log.iter().filter(|line| line.split(' ').count() > 2 && !is_odd(line)).count();
    eprintln!("== {failed} of {} requests failed", log.len());
    assert!(failed * 6 > log.len());
}

#[test]
fn with_a_fifth_of_all_requests_failing_one_apply_is_enough() {
    let failed = failures([10, 20].into_iter(), 2, |seed| {
        let (cloud, env, proxy) = scene();
        env.set_deadline(Duration::from_secs(600));
        let before = Census::take(&cloud);
        live_in_a_storm(&cloud, &env, &proxy, seed, || {
            Census::take(&cloud).since(&before).lines(cloud.prefix())
        });
    });
    assert_eq!(failed, [0; 0]);
}

#[test]
#[ignore = "needs the lab"]
fn long_with_a_fifth_of_the_labs_requests_failing_one_apply_is_enough() {
    let cloud = Cloud::lab_with_all(&[Extra::Designate, Extra::Barbican]);
    let env = TestEnv::on(&cloud);
    live_in_a_storm(&cloud, &env, &Proxy::before(&env), 30, additions(&cloud));
}

/// Gives the lines of a census of what has been added since this call.
fn additions(cloud: &Cloud) -> impl Fn() -> Vec<String> {
    let before = Census::take(cloud);
    move || {
        let mut census = Census::take(cloud);
        census.0.retain(|path, _| !before.0.contains_key(path));
        census.lines(cloud.prefix())
    }
}

/// A storm hits few creates, and each type has its own search for what such a request has made.
fn lose_the_reply_to_each_create(cloud: &Cloud) {
    let (env, census) = (TestEnv::on(cloud), additions(cloud));
    let (wanted, proxy) = (Design::everything(0).write(&env), Proxy::before(&env));
    let mut seen = HashSet::new();
    proxy.set(move |asked| {
        let is_create = asked.method == "POST" && !asked.is_login();
        (is_create && seen.insert(asked.url.path().to_owned())).then_some(Fault::LoseReply)
    });
    env.set_deadline(Duration::from_secs(600));
    env.apply();
    assert_eq!(census(), wanted);
    assert!(proxy.take_log().iter().any(|line| line.ends_with("/application_credentials LoseReply")));
    env.destroy();
}

#[test]
fn a_create_whose_reply_is_lost_is_found() {
    lose_the_reply_to_each_create(&Cloud::sandbox());
}

#[test]
#[ignore = "needs the lab"]
fn long_a_create_whose_reply_is_lost_is_found_on_the_lab() {
    lose_the_reply_to_each_create(&Cloud::lab_with_all(&[Extra::Designate, Extra::Barbican]));
}

#[test]
fn only_a_404_of_a_healthy_service_means_that_an_object_is_gone() {
    let (cloud, env, proxy) = scene();
    env.config(NETWORKS);
    env.apply();
    proxy.set(|_| Some(Fault::EmptyList));
    env.plan().has_no_changes();

    env.edit("main.kp", "count = 2", "count = 1");
    env.apply();
    proxy.once(Fault::Misroute, |asked| asked.url.path().contains("/networks/"));
    env.plan().has_no_changes();
    proxy.set(|asked| asked.url.path().contains("/network").then_some(Fault::Misroute));
    env.plan().fails().says("Neutron answers 404 to everything");
    env.run(&["destroy", "--auto-approve", "--no-refresh"]).fails().says("404 to everything");
    proxy.behave();

    // These are a real service's, with a request id.
    let wrong = cloud.simulation().auth_url().replace("identity/v3", "network/v2.0/v2.0");
    env.write(
        "provider.kp",
        format!("provider \"openstack\" {{ endpoint_overrides = {{ network = \"{wrong}\" }} }}"),
    );
    env.plan().fails().says("404 to everything").says("endpoint override");
    assert_eq!((env.state_list().len(), cloud.objects().len()), (1, 1));
}

#[test]
fn the_404_of_a_proxy_does_not_make_a_container_be_forgotten() {
    let (cloud, env, proxy) = scene();
    env.config(r#"resource "openstack_container" "c" { name = "@prefix@" }"#);
    env.apply();
    proxy.once(Fault::Misroute, |asked| asked.method == "HEAD");
    env.plan().has_no_changes();
    proxy.set(|asked| asked.url.path().contains("/object-store").then_some(Fault::Misroute));
    for refresh in [&[][..], &["--no-refresh"]] {
        let destroy = env.run(&[&["destroy", "--auto-approve"], refresh].concat());
        destroy.fails().says("Swift answers 404 to everything");
    }
    proxy.once(Fault::Misroute, |asked| asked.method == "DELETE");
    env.destroy();
    cloud.assert_empty();
}

#[test]
fn a_list_starts_again_when_the_marker_of_its_next_page_is_gone() {
    let (_cloud, env, proxy) = scene();
    env.config(NETWORKS);
    env.apply();
    let mut refusal = Some(Fault::Refuse(400));
    proxy.set(move |asked| {
        refusal.take_if(|_| asked.url.as_str().contains("marker=")).or(Some(Fault::ShrinkPage))
    });
    env.plan().has_no_changes();
    assert!(proxy.take_log().iter().any(|line| line.ends_with("Refuse(400)")));
}

/// Pages of one object, of which the first `times` later ones start at the top again.
fn rewind(proxy: &Proxy, size: usize, times: usize) {
    let mut left = 0..times;
    proxy.set(move |asked| {
        let is_due = asked.url.as_str().contains("marker=") && left.next().is_some();
        Some(if is_due { Fault::Rewind(size) } else { Fault::ShrinkPage })
    });
}

#[test]
fn a_list_starts_again_when_its_pages_go_round_in_a_circle() {
    let (_cloud, env, proxy) = scene();
    env.config(NETWORKS);
    env.apply();
    rewind(&proxy, 1, 2);
    env.plan().has_no_changes();
    assert_eq!(proxy.take_log().iter().filter(|line| line.ends_with("Rewind(1)")).count(), 2);
    rewind(&proxy, 1, usize::MAX);
    env.plan().fails().says("Neutron's list of networks goes round in a circle");
}

#[test]
fn an_object_that_is_on_two_pages_counts_once() {
    let (_cloud, env, proxy) = scene();
    env.config(r#"data "openstack_network" "n" { name = "public" }"#);
    rewind(&proxy, 9, 1);
    env.apply();
    assert!(proxy.take_log().iter().any(|line| line.ends_with("Rewind(9)")));
}

#[test]
fn tokens_that_expire_before_any_answer_are_replaced() {
    let (_cloud, env, proxy) = scene();
    env.config(NETWORKS);
    env.apply();
    let mut refusals = 0..3;
    proxy.set(move |asked| {
        (asked.is("GET", "networks") && refusals.next().is_some()).then_some(Fault::Refuse(401))
    });
    env.plan().has_no_changes();
    assert_eq!(proxy.take_log().iter().filter(|line| line.ends_with("Refuse(401)")).count(), 3);
}

#[test]
fn a_filter_that_is_ignored_makes_nothing_ours() {
    let (cloud, env, proxy) = scene();
    let description = "[kplan:0123456789abcdef:0123456789abcdef]";
    cloud.api().post(
        "network",
        "networks",
        json!({"network": {"name": cloud.name("a"), "description": description}}),
    );
    let before = Census::take(&cloud);
    env.config(NETWORKS);
    let mut first = Some(Fault::Refuse(500));
    proxy.set(move |asked| if asked.is_write() { first.take() } else { Some(Fault::IgnoreFilters) });
    env.apply();
    assert_eq!(Census::take(&cloud).since(&before).lines(cloud.prefix()), ["networks a"; 2]);
    env.destroy();
    assert_eq!(Census::take(&cloud).since(&before).0.len(), 0);
}

#[test]
fn retry_after_is_heeded_and_a_long_wait_says_what_it_is_for() {
    let (_cloud, env, proxy) = scene();
    env.config(NETWORKS);
    proxy.once(Fault::Throttle(6), Asked::is_write);
    let began = Instant::now();
    env.apply().says("Waiting for Neutron, which gives 429");
    assert!(began.elapsed() >= Duration::from_secs(6));
}

#[test]
fn what_a_failed_create_has_made_is_found_by_the_next_apply() {
    let (cloud, env, proxy) = scene();
    env.config(NETWORKS);
    // The request has its effect, but is said to have failed, and so does the search for what it has made.
    let mut has_failed = false;
    proxy.set(move |asked| {
        has_failed |= asked.is("POST", "/networks");
        has_failed.then_some(Fault::FailAfter(403))
    });
    env.run(&["apply", "--auto-approve", "--parallelism", "1"]).fails();
    assert_eq!(cloud.objects().len(), 2);
    proxy.behave();
    env.apply().says("It was recovered");
    assert_eq!(cloud.objects().len(), 2);
}

#[test]
fn an_outage_that_lasts_ends_the_apply_in_the_clouds_words() {
    let (cloud, env, proxy) = scene();
    env.config(NETWORKS);
    proxy.set(|asked| asked.is_write().then_some(Fault::Refuse(503)));
    env.try_apply().fails().says("Waiting for Neutron, which gives 503").says("Neutron answered 503");
    // The pauses grow to four seconds.
    assert!((10..60).contains(&proxy.take_log().iter().filter(|line| line.ends_with("Refuse(503)")).count()));
    proxy.behave();
    env.apply();
    assert_eq!(cloud.objects().len(), 2);
}
