//! `kill -9` at every request that changes something, and at random moments.

use std::sync::Mutex;
use std::time::Duration;

use super::census::Census;
use super::design::{CONSENT, Design};
use super::weather::with_kill;
use super::{failures, scene};
use crate::support::*;

const INFRA: &str = "floatingips in use,interfaces,networks ,ports master,ports worker-0-0,ports worker-1-0,\
    ports worker-2-0,routers ,security_group_rules 22,security_group_rules 30000,security_group_rules 6443,\
    security_group_rules null,security_group_rules null,security_groups master,security_groups node,\
    server_groups workers,servers master,servers worker-0,servers worker-1,servers worker-2,subnets ";

/// Writes the config of an edition, and gives the census that it makes. The second replaces nearly all.
type Edition = fn(&TestEnv, u8) -> Vec<String>;

fn infra(env: &TestEnv, edition: u8) -> Vec<String> {
    env.copy_case("infra");
    env.var("name", "@prefix@");
    if edition == 1 {
        env.edit("main.kp", "198.18.64.0/22", "198.18.68.0/22");
        env.edit("main.kp", "soft-anti-affinity", "soft-affinity");
    }
    INFRA.split(',').map(String::from).collect()
}

/// Goes through an apply, a replacement and a destroy, each with this kill. Gives the writes of each.
fn live(write: Edition, kill: (usize, Fault)) -> [(usize, bool); 3] {
    let (cloud, env, proxy) = scene();
    let before = Census::take(&cloud);
    [("apply", 0), ("apply", 1), ("destroy", 1)].map(|(command, edition)| {
        let wanted = write(&env, edition);
        proxy.take_log();
        proxy.set(with_kill(kill, |_| None));
        let first =
            proxy.run(&env, &[&[command, "--auto-approve", "--parallelism=1"][..], &CONSENT].concat());
        let log = proxy.take_log();
        let story = format!("{command} {edition}, {kill:?}: {:?}", log.last());
        assert!(first.status.is_none_or(|status| status == 0), "{story}\n{first}");
        let next = env.run(&[&[command, "--auto-approve"][..], &CONSENT].concat());
        assert_eq!(next.status, Some(0), "{story}\n{next}");
        let found = Census::take(&cloud).since(&before).lines(cloud.prefix());
        if command == "apply" {
            let plan = env.plan();
            assert_eq!((found, plan.status), (wanted, Some(0)), "{story}\n{next}\n{plan}");
        } else {
            assert_eq!((found, env.state_list()), (vec![], vec![]), "{story}\n{next}");
        }
        let writes = log.iter().filter(|line| !line.starts_with("GET") && !line.contains("/auth/tokens"));
        (writes.count(), first.status.is_none())
    })
}

fn kill_at_writes(write: Edition, step: usize) {
    let writes = live(write, (usize::MAX, Fault::KillBefore)).map(|(writes, _)| writes);
    let cases = (0..*writes.iter().max().unwrap())
        .step_by(step)
        .flat_map(|at| [(at, Fault::KillBefore), (at, Fault::KillAfter)]);
    let kills = Mutex::new(0);
    let failed = failures(cases, 6, |kill| {
        let killed = live(write, kill).iter().filter(|(_, killed)| *killed).count();
        *kills.lock().unwrap() += killed;
    });
    let kills = kills.into_inner().unwrap();
    eprintln!("== {kills} kills, at {writes:?} writes");
    assert_eq!(failed, []);
    assert!(writes.iter().all(|&count| count > 15));
    assert!(kills >= 2 * writes.iter().map(|count| count.div_ceil(step)).sum::<usize>());
}

#[test]
fn at_every_fifth_write_of_the_infra_case() {
    kill_at_writes(infra, 5);
}

#[test]
#[ignore = "takes long"]
fn long_at_every_write_of_the_infra_case() {
    kill_at_writes(infra, 1);
}

#[test]
#[ignore = "takes long"]
fn long_at_every_write_of_every_type() {
    kill_at_writes(|env, edition| Design::everything(edition).write(env), 1);
}

#[test]
#[ignore = "needs the lab"]
fn long_at_twenty_random_moments_on_the_lab() {
    let cloud = Cloud::lab();
    let env = TestEnv::on(&cloud);
    let mut kills = 0;
    while kills < 20 {
        for (command, edition) in [("apply", 0), ("apply", 1), ("destroy", 1)] {
            let wanted = infra(&env, edition);
            for _ in 0..4 {
                let mut run = env.spawn(&[command, "--auto-approve"]);
                while !run.has_ended() && !run.printed().contains("ing\n") {
                    std::thread::sleep(Duration::from_millis(10));
                }
                let moment = Duration::from_millis(rand::random_range(0..2500));
                std::thread::sleep(moment);
                let run = run.kill();
                eprintln!("== {command} {edition} after {moment:?}: {:?}", run.status);
                kills += usize::from(run.status.is_none());
            }
            // A run that is ahead of the killed one's requests can only ask for another run.
            std::thread::sleep(Duration::from_secs(5));
            let lock: Json = serde_json::from_str(&env.read("kplan.lock")).unwrap();
            let marks = [cloud.prefix(), lock["stacks"]["default"]["id"].as_str().unwrap()];
            let found = || Census::take(&cloud).mentioning(&marks).lines(cloud.prefix());
            if command == "apply" {
                env.apply();
                // The router's port bears neither mark.
                assert_eq!(found(), Vec::from_iter(wanted.into_iter().filter(|line| line != "interfaces")));
            } else {
                env.destroy();
                assert_eq!(found(), [""; 0]);
            }
        }
    }
    eprintln!("== {kills} kills");
}

#[test]
fn a_create_that_takes_effect_after_the_next_run_has_looked_is_still_found() {
    for (end, block) in [
        ("networks", "resource \"openstack_network\" \"a\" { name = \"@prefix@-a\" }"),
        (
            "os-server-groups",
            "resource \"openstack_server_group\" \"a\" {\nname = \"@prefix@-a\"\npolicies = [\"affinity\"]\n}",
        ),
    ] {
        let (cloud, env, proxy) = scene();
        env.config(format!(
            "{block}\nresource \"openstack_router\" \"b\" {{ depends_on = [{}.a] }}",
            block.split('"').nth(1).unwrap()
        ));
        proxy.once(Fault::KillBefore, Asked::is_write);
        assert_eq!(proxy.run(&env, &["apply", "--auto-approve"]).status, None);
        proxy.deliver_late(|asked| asked.is("POST", "routers"));
        env.try_apply().fails().says("has been carried out late");
        assert_eq!(cloud.objects().len(), 2, "{end}");
        env.apply().says("recovered").says("0 created, 0 updated, 0 replaced, 1 deleted");
        assert_eq!(cloud.objects().len(), 1, "{end}");
    }
}

#[test]
fn a_link_that_another_resource_has_made_since_is_no_late_create() {
    for is_killed_again in [false, true] {
        let (_cloud, env, proxy) = scene();
        let write =
            |floating| Design::only(&[("router", 1), ("port", 1), ("floating", floating)]).write(&env);
        write(1);
        env.apply();
        write(3);
        proxy.once(Fault::KillBefore, Asked::is_write);
        assert_eq!(proxy.run(&env, &["apply", "--auto-approve"]).status, None);
        write(2);
        if is_killed_again {
            let late = "resource \"openstack_router\" \"late\" { depends_on = [openstack_floating_ip.f] }";
            env.write("late.kp", late);
            proxy.once(Fault::KillBefore, |asked| asked.is("POST", "routers"));
            assert_eq!(proxy.run(&env, &["apply", "--auto-approve"]).status, None);
        }
        env.apply().says("0 replaced, 0 deleted");
        env.plan().has_no_changes();
    }
}

#[test]
fn a_second_signal_exits_at_once_and_loses_nothing() {
    for signal in ["INT", "TERM"] {
        let (cloud, env, proxy) = scene();
        env.config("resource \"openstack_network\" \"a\" { name = \"@prefix@-a\" }");
        // The reply never ends, and here nobody kills.
        proxy.once(Fault::KillAfter, Asked::is_write);
        let mut apply = env.spawn(&["apply", "--auto-approve"]);
        apply.wait_until("the network", |_| cloud.objects().len() == 1);
        apply.signal(signal);
        apply.wait_until("it to stop", |apply| apply.printed().contains("Stopping"));
        apply.signal(signal);
        apply.wait().fails().says("Left at once");
        env.unset_env("http_proxy");
        env.apply().says("recovered");
        assert_eq!(cloud.objects().len(), 1);
    }
}
