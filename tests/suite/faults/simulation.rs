//! Random configs, edits, drift, faults and kills. `KPLAN_SEEDS=7..8` replays one seed of the long mode.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::census::{Census, Entry};
use super::consent::Ledger;
use super::design::{CONSENT, Design};
use super::scene;
use super::weather::{weather, with_kill};
use crate::support::*;

const ORPHAN_OR_TWIN: &str = "the cloud does not hold just what the config has";
const TOO_MANY_OUT: &str = "would have 2 out of service, and `max_unavailable` is 1";

struct Simulation<'a> {
    cloud: &'a Cloud,
    env: &'a TestEnv,
    proxy: &'a Proxy,
    dice: StdRng,
    /// What was there before.
    foreign: Census,
    /// Searches for a marker find nothing, which switches recovery off.
    blind: bool,
    ledger: Ledger,
    story: String,
}

fn simulate(seed: u64, blind: bool) {
    let (cloud, env, proxy) = scene();
    plant_lookalikes(&cloud);
    let (dice, foreign) = (StdRng::seed_from_u64(seed), Census::take(&cloud));
    let mut simulation = Simulation {
        cloud: &cloud,
        env: &env,
        proxy: &proxy,
        dice,
        foreign,
        blind,
        ledger: Ledger::default(),
        story: String::new(),
    };
    if let Err(panic) = catch_unwind(AssertUnwindSafe(|| simulation.run())) {
        if !blind {
            eprintln!("== seed {seed} has failed, after:\n{}== end of seed {seed}", simulation.story);
        }
        resume_unwind(panic);
    }
}

/// They have the names that the config uses, and the marker of another stack.
fn plant_lookalikes(cloud: &Cloud) {
    let (api, description) = (cloud.api(), "d0 [kplan:0123456789abcdef:0123456789abcdef]");
    let labelled = |name| json!({"name": cloud.name(name), "description": description});
    let network = api.post("network", "networks", json!({"network": labelled("n")}))["network"]["id"].take();
    api.post("network", "ports", json!({"port": {"name": cloud.name("vm0-0"), "network_id": network}}));
    api.post("network", "routers", json!({"router": labelled("r")}));
    api.post("network", "security-groups", json!({"security_group": labelled("g")}));
    api.post(
        "compute",
        "os-server-groups",
        json!({"server_group": {"name": cloud.name("sg"), "policy": "soft-affinity"}}),
    );
    api.upload_image(&cloud.name("i"), json!({}));
}

impl Simulation<'_> {
    fn run(&mut self) {
        let mut design = Design::random(&mut self.dice);
        for round in 0..self.dice.random_range(2..=3) {
            if round > 0 && self.dice.random_bool(0.8) {
                design.edit(&mut self.dice);
            }
            if round > 0 && self.dice.random_bool(0.5) {
                self.meddle();
            }
            self.story += &format!("{design:?}\n");
            self.leave_resize_for_later_if_told(&design);
            design.write(self.env);
            self.run_badly("apply");
        }
        let wanted = design.write(self.env);
        self.run_well("apply");
        assert_eq!(self.ours().lines(self.cloud.prefix()), wanted, "{ORPHAN_OR_TWIN}");
        self.env.plan().has_no_changes();
        if self.dice.random_bool(0.3) {
            self.meddle();
        }
        if !self.run_badly("destroy") {
            self.run_well("destroy");
        }
        assert_eq!(Vec::from_iter(self.ours().0.keys()), [""; 0], "{ORPHAN_OR_TWIN}");
    }

    /// A plan refuses to resize servers while their balancer's pool is replaced, and asks for two applies.
    fn leave_resize_for_later_if_told(&mut self, design: &Design) {
        let Some(before) = design.before_rolling_resize() else { return };
        design.write(self.env);
        if self.env.plan().stderr.contains(TOO_MANY_OUT) {
            before.write(self.env);
            self.run_well("apply");
        }
    }

    #[track_caller]
    fn ours(&self) -> Census {
        Census::take(self.cloud).since(&self.foreign)
    }

    fn command(
        &mut self,
        words: &[&str],
        consent: &[&str],
        mut rule: impl FnMut(&Asked) -> Option<Fault> + Send + 'static,
    ) -> Run {
        let blind = self.blind;
        self.proxy.set(move |asked| match asked.url.query() {
            Some(query) if blind && query.matches("%3A").count() > 1 => Some(Fault::EmptyList),
            _ => rule(asked),
        });
        self.ledger.before_run(&Census::take(self.cloud));
        let run = self.proxy.run(self.env, &[words, &["--auto-approve", "--format=json"], consent].concat());
        self.ledger.after_run(&run, !consent.is_empty() || words[0] == "destroy", &Census::take(self.cloud));
        let log = self
            .proxy
            .take_log()
            .into_iter()
            .filter(|line| !line.starts_with("GET") || line.split(' ').count() > 2);
        self.story += &format!(
            "{words:?} {consent:?}: {:?}\n{}--- requests\n{}\n",
            run.status,
            run.stderr,
            Vec::from_iter(log).join("\n")
        );
        run
    }

    fn run_well(&mut self, command: &str) {
        self.command(&[command], &CONSENT, |_| None).succeeds();
    }

    /// Whether it got to its end. It may be killed, or refused for want of consent, but no fault may make it fail.
    fn run_badly(&mut self, command: &str) -> bool {
        let dice = &mut self.dice;
        let weather = weather(dice.random(), *[0.0, 0.05, 0.2].choose(dice).unwrap());
        let last = *[4, 12, 40, 400].choose(dice).unwrap();
        let kill = (dice.random_range(0..last), *[Fault::KillBefore, Fault::KillAfter].choose(dice).unwrap());
        let parallelism = format!("--parallelism={}", [1, 3, 50].choose(dice).unwrap());
        let consent = if dice.random_bool(0.6) { &CONSENT[..] } else { &[] };
        let run = self.command(&[command, &parallelism], consent, with_kill(kill, weather));
        let is_refused = consent.is_empty() && run.stderr.contains("--allow-delete");
        assert!(run.status.is_none_or(|status| status == 0) || is_refused, "{run}");
        run.status == Some(0)
    }

    /// Deletes or changes one of the stack's objects by hand, unless the cloud refuses.
    fn meddle(&mut self) {
        let ours = self.ours();
        let has_name = |entry: &Entry| {
            entry.document["name"].as_str().is_some_and(|name| name.starts_with(self.cloud.prefix()))
        };
        let mut objects = Vec::from_iter(ours.0.iter().filter(|(_, entry)| {
            has_name(entry) || entry.kind == "floatingips" || entry.document["direction"] == "ingress"
        }));
        objects.sort_by_key(|(_, entry)| {
            (&entry.kind, ["name", "port_range_min"].map(|key| entry.document[key].to_string()))
        });
        let (pick, deletes) = (self.dice.random::<u32>() as usize, self.dice.random_bool(0.6));
        let Some((path, Entry { service, kind, .. })) = objects.get(pick % objects.len().max(1)) else {
            return;
        };
        let (method, path, body) = match kind.as_str() {
            "servers" if !deletes => ("POST", format!("{path}/action"), json!({"os-stop": null})),
            "ports" if !deletes => ("PUT", path.to_string(), json!({"port": {"security_groups": []}})),
            "routers" if !deletes => ("PUT", path.to_string(), json!({"router": {"routes": []}})),
            "floatingips" if !deletes => ("PUT", path.to_string(), json!({"floatingip": {"port_id": null}})),
            "networks" | "subnets" | "security_groups" | "listeners" | "pools" | "members" if !deletes => (
                "PUT",
                path.to_string(),
                json!({ kind.trim_end_matches('s'): {"name": self.cloud.name("renamed")} }),
            ),
            "loadbalancers" => ("DELETE", format!("{path}?cascade=true"), Json::Null),
            _ => ("DELETE", path.to_string(), Json::Null),
        };
        let api = self.cloud.api();
        let (status, _) = api.request(method, service, &path, body.clone());
        self.story += &format!("by hand: {method} {path} {body} {status}\n");
        if method == "DELETE" && status < 300 {
            api.wait_until_gone(service, path.split('?').next().unwrap());
        } else if status < 300 && kind == "servers" {
            api.wait_for_status(service, path.trim_end_matches("/action"), "SHUTOFF");
        }
    }
}

#[test]
fn a_few_seeds() {
    assert_eq!(failures(0..12, 6, |seed| simulate(seed, false)), [0; 0]);
}

#[test]
fn a_floating_ip_lets_go_of_a_deleted_port_while_its_subnet_is_replaced() {
    let (_cloud, env, _proxy) = scene();
    Design::only(&[("router", 1), ("floating", 2), ("port", 1)]).write(&env);
    env.apply();
    Design::only(&[("router", 1), ("floating", 2), ("range", 1)]).write(&env);
    env.apply().says("1 updated, 2 replaced, 1 deleted");
}

#[test]
fn an_attachment_takes_a_volume_from_a_server_that_is_replaced_by_creating_first() {
    let (cloud, env, _proxy) = scene();
    let before = Census::take(&cloud);
    for succession in [2, 1] {
        let choices = [("servers", 2), ("volume", 1), ("attachment", 2), ("succession", succession)];
        let wanted = Design::only(&choices).write(&env);
        env.apply().never_says("no order allows it");
        assert_eq!(Census::take(&cloud).since(&before).lines(cloud.prefix()), wanted);
    }
}

#[test]
fn a_rolling_resize_and_a_new_pool_for_its_members_take_two_applies() {
    let (_cloud, env, _proxy) = scene();
    let write = |balancer, flavor| {
        Design::only(&[("servers", 2), ("succession", 2), ("balancer", balancer), ("flavor", flavor)])
            .write(&env)
    };
    write(1, 0);
    env.apply();
    write(2, 1);
    env.try_apply().fails().says(TOO_MANY_OUT).says("is replaced, such as their balancer's pool");
    write(2, 0);
    env.apply().says("4 replaced");
    write(2, 1);
    env.apply().says("2 updated");
}

#[test]
#[ignore = "takes long"]
fn long_many_seeds() {
    let range = std::env::var("KPLAN_SEEDS").unwrap_or("0..10000".into());
    let (first, end) = range.split_once("..").expect("KPLAN_SEEDS is a range such as 0..100");
    let seeds = first.parse().unwrap()..end.parse().unwrap();
    let check = |seed| {
        simulate(seed, false);
        if seed % 100 == 99 {
            eprintln!("== seed {seed} has passed");
        }
    };
    assert_eq!(failures(seeds, 32, check), [0; 0]);
}

#[test]
fn without_markers_the_checks_fail() {
    let caught = (0..24).find(|&seed| {
        let panic = catch_unwind(|| simulate(seed, true)).err();
        panic.is_some_and(|panic| {
            panic.downcast_ref::<String>().is_some_and(|text| text.contains(ORPHAN_OR_TWIN))
        })
    });
    assert!(caught.is_some());
}
