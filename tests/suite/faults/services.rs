//! `kill -9` before and after each write of a zone, a record set, a secret, an EC2 credential and a container.

use super::census::Census;
use super::design::Design;
use super::weather::with_kill;
use crate::support::*;

/// An apply, one that updates, one that replaces, and a destroy.
const STAGES: [(&str, u8); 4] = [("apply", 1), ("apply", 2), ("apply", 3), ("destroy", 3)];
/// Each choice of a [`Design`], and the number of its writes in all stages.
const WRITES: [(&str, usize); 4] = [("dns", 10), ("secret", 9), ("ec2", 6), ("container", 6)];

/// Goes through the stages, each with this kill. Gives how many of them it has hit.
fn live(cloud: &Cloud, choice: &'static str, kill: (usize, Fault)) -> usize {
    let env = TestEnv::on(cloud);
    let proxy = Proxy::before(&env);
    let hits = STAGES.map(|(command, edition)| {
        let wanted = Design::only(&[(choice, edition), ("label", edition)]).write_services(&env);
        proxy.set(with_kill(kill, |_| None));
        let first = proxy.run(&env, &[command, "--auto-approve", "--parallelism=1"]);
        let story = format!("{choice}: {command} {edition}, {kill:?}: {:?}", proxy.take_log().last());
        assert!(first.status.is_none_or(|status| status == 0), "{story}\n{first}");
        let next = if command == "apply" { env.apply() } else { env.destroy() };
        let lock: Json = serde_json::from_str(&env.read("kplan.lock")).unwrap();
        let words = [cloud.prefix(), lock["stacks"]["default"]["id"].as_str().unwrap()];
        let census =
            Census::of_services(cloud, |service| ["dns", "key-manager", "identity"].contains(&service));
        let found = census.mentioning(&words).lines(cloud.prefix());
        assert_eq!(found, if command == "apply" { wanted } else { Vec::new() }, "{story}\n{}", *next);
        first.status.is_none()
    });
    hits.iter().filter(|hit| **hit).count()
}

fn at_every_write(cloud: &Cloud) {
    for (choice, writes) in WRITES {
        for fault in [Fault::KillBefore, Fault::KillAfter] {
            let mut kills = 0;
            for at in 0..writes {
                kills += live(cloud, choice, (at, fault));
                if kills >= writes {
                    break;
                }
            }
            assert_eq!(kills, writes, "{choice}");
        }
    }
}

// A `contract!` would also run through TLS, where the proxy sees no request.
#[test]
fn at_every_write_on_the_sandbox() {
    at_every_write(&Cloud::sandbox());
}

#[test]
#[ignore = "needs the lab"]
fn long_at_every_write_on_the_lab() {
    at_every_write(&Cloud::lab_with_all(&[Extra::Designate, Extra::Barbican]));
}
