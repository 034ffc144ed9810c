//! What is wrong with a cluster, or could be better, each with its remedy.

use chrono::{DateTime, TimeDelta, Utc};
use itertools::Itertools;

use super::reading::{OfNode, Reading};
use super::{Expiry, Finding, MemberStatus, Status};
use crate::lang::{abridged, duration};
use crate::providers::kubeadm::backups::{Backup, Backups};
use crate::providers::kubeadm::cluster::Cluster;
use crate::providers::kubeadm::site::{Diagnosis, Node, Readiness};
use crate::providers::kubeadm::steps::etcd::{is_member_of, keeps_quorum};
use crate::providers::{Health, Inventory, ReadJson, Result, StoredObject};

pub const CERTIFICATES: &str = "the control planes' certificates";
pub const AUTHORITIES: &str = "the CAs";
const MAX_LISTED: usize = 5;
/// etcd's own, unless `quota-backend-bytes` sets another.
const ETCD_QUOTA: u64 = 2 << 30;
const REPAIR: &str = "`kplan apply` repairs it.";

pub struct Judge<'a> {
    pub cluster: &'a Cluster,
    pub inventory: &'a Inventory,
    pub reading: &'a Reading,
    pub now: DateTime<Utc>,
    pub status: &'a mut Status,
}

fn list(names: impl IntoIterator<Item = impl ToString>) -> String {
    abridged(names, MAX_LISTED).join(", ")
}

impl Judge<'_> {
    pub fn judge(
        mut self,
        members: &[(String, Result<Health>)],
        credentials: &[StoredObject],
        backup: Option<Result<Option<Backup>>>,
    ) {
        // It comes first, since expired certificates are the cause of much that follows.
        self.expiries(credentials);
        if let Err(error) = &self.reading.api {
            let remedy = "See to what else is listed here. `kplan plan` shows what an apply would repair.";
            self.problem(format!("the API does not answer: {error}"), remedy);
        }
        self.nodes();
        self.etcd();
        self.balancer(members);
        self.add_ons();
        self.backups(backup);
        self.rotation();
        self.advise();
    }

    fn problem(&mut self, text: String, remedy: impl Into<String>) {
        self.status.problems.push(Finding::new(text.split_whitespace().join(" "), remedy));
    }

    /// The flags that replace those of these nodes whose hosts do not answer.
    fn replacement_flags<'a>(&self, nodes: impl Iterator<Item = &'a OfNode>) -> String {
        nodes
            .filter(|one| one.host.is_err())
            .filter_map(|one| one.node.replacement_flag(self.inventory))
            .join(" ")
    }

    fn nodes(&mut self) {
        let silent = Vec::from_iter(self.reading.nodes.iter().filter(|one| one.host.is_err()));
        if let Some((first, Err(error))) = silent.first().map(|one| (one, &one.host)) {
            let text = match silent.len() {
                1 => format!("the host of {} does not answer: {error}", first.node.name),
                _ => format!(
                    "the hosts of {} do not answer: {error}",
                    list(silent.iter().map(|one| &one.node.name))
                ),
            };
            let remedy = match self.reading.api {
                Ok(_) => format!(
                    "`kplan apply` starts or reboots a server of the stack once the cluster misses its node. If that is dead for good, pass: {}",
                    self.replacement_flags(silent.iter().copied())
                ),
                Err(_) => "Check the way there. With the API away, kplan reboots no server, but `openstack server reboot --hard` does.".to_owned(),
            };
            self.problem(text, remedy);
        }
        for one in &self.reading.nodes {
            let (name, live) = (&one.node.name, self.reading.live(&one.node));
            let logs = format!("See `kplan ssh {name} -- sudo journalctl -u kubelet`.");
            let (text, remedy) = match (&one.host, live.map(|live| &live.readiness)) {
                (Ok(Diagnosis { has_expired_kubelet: true, .. }), _) => {
                    (format!("the certificate of the kubelet on {name} has expired"), REPAIR.to_owned())
                }
                (Ok(Diagnosis { has_stopped_service: true, .. }), _) => (
                    format!("the kubelet or the container runtime on {name} has stopped"),
                    "`kplan apply` restarts both, once the cluster misses the node.".to_owned(),
                ),
                (Err(_), _) => continue,
                (_, None) if self.reading.api.is_ok() => (
                    format!("{name} is no longer in the cluster"),
                    "`kplan apply` has it join again.".to_owned(),
                ),
                (Ok(Diagnosis { reaches_api: false, .. }), Some(Readiness::Unknown)) => (
                    format!("{name} cannot reach the API"),
                    "See to its network, and to the balancer or name that is the cluster's endpoint."
                        .to_owned(),
                ),
                (_, Some(Readiness::Unknown)) => {
                    (format!("the kubelet on {name} has stopped reporting"), REPAIR.to_owned())
                }
                (_, Some(Readiness::NotReady(why))) => (format!("{name} is not Ready: {why}"), logs),
                _ => continue,
            };
            self.problem(text, remedy);
        }
    }

    fn etcd(&mut self) {
        let members =
            Vec::from_iter(self.reading.nodes.iter().filter_map(|one| Some((one, one.etcd.as_ref()?))));
        let answers = || members.iter().filter_map(|(_, answer)| answer.as_ref().ok());
        let has_quorum =
            keeps_quorum(members.len(), answers().filter(|(one, _)| one.leader.is_some()).count());
        let has_expired =
            self.status.expiries.iter().any(|one| one.what == CERTIFICATES && one.at <= self.now);
        let source = if self.cluster.backups.is_some() { "--backup latest" } else { "FILE" };
        let restore = format!(
            "kplan etcd restore {source} {}",
            self.replacement_flags(members.iter().map(|(one, _)| *one))
        );
        for (one, answer) in members.iter().filter(|_| !has_expired) {
            let fault = match answer {
                Err(_) => "does not answer",
                Ok((status, _)) if status.leader.is_none() => "has no leader",
                Ok(_) => continue,
            };
            let remedy = match has_quorum {
                true => {
                    let otherwise = one.node.replacement_hint(self.inventory).unwrap_or_default();
                    format!("`kplan apply` repairs a node that is down. {}", otherwise.replace('\n', " "))
                }
                false => format!("Bring the control planes back. If that fails: {}", restore.trim_end()),
            };
            self.problem(format!("the member of etcd on {} {fault}", one.node.name), remedy);
        }
        let known = self.cluster.nodes(self.inventory);
        let listed = answers().flat_map(|(_, listed)| listed).unique_by(|member| member.id);
        for member in listed.filter(|member| !known.iter().any(|node| is_member_of(member, node))) {
            let remedy =
                "Import its node. If that is gone, the next control plane that joins removes the member.";
            self.problem(
                format!("etcd has a member that state does not know: {}", member.peer_urls.join(", ")),
                remedy,
            );
        }
        let quota = self.cluster.etcd_args.get("quota-backend-bytes").and_then(|text| text.parse().ok());
        let quota = quota.filter(|&quota| quota > 0).unwrap_or(ETCD_QUOTA);
        let space = "Delete what the cluster does not need and run `etcdctl defrag`, or raise `quota-backend-bytes` in `etcd_args`.";
        if let Some(size) = answers().map(|(one, _)| one.size).max().filter(|&size| size > quota / 5 * 4) {
            self.problem(format!("etcd has used {}% of its quota", size / (quota / 100).max(1)), space);
        }
        for alarm in answers().flat_map(|(one, _)| &one.alarms).unique() {
            let remedy = if alarm == "NOSPACE" {
                space
            } else {
                "Replace the control plane whose member has raised it."
            };
            self.problem(
                format!("etcd has the alarm {alarm}"),
                format!("{remedy} Then run `etcdctl alarm disarm`."),
            );
        }
    }

    fn balancer(&mut self, members: &[(String, Result<Health>)]) {
        for (node, health) in members {
            let healthy = health.as_ref().ok().map(|health| *health == Health::Healthy);
            self.status.balancer.push(MemberStatus { node: node.clone(), healthy });
            if let Ok(Health::Unhealthy(why)) = health {
                let remedy =
                    "See to that control plane. `kplan apply` puts back a member that is disabled or gone.";
                self.problem(format!("the balancer sends nothing to {node}: {why}"), remedy);
            }
        }
        if let Some(error) = members.iter().find_map(|(_, health)| health.as_ref().err()) {
            self.problem(format!("the balancer could not be read: {error}"), "`kplan plan` tells more.");
        }
    }

    fn add_ons(&mut self) {
        let ailing = self.status.add_ons.iter().filter(|one| one.ready < one.pods).map(|one| {
            let (ready, pods) = (one.ready.unwrap_or_default(), one.pods.unwrap_or_default());
            let text = format!("{}/{} has {ready} of {pods} pods ready", one.namespace, one.name);
            Finding::new(text, format!("See `kubectl describe pods --namespace {}`.", one.namespace))
        });
        self.status.problems.extend(Vec::from_iter(ailing));
    }

    fn expiries(&mut self, credentials: &[StoredObject]) {
        let expiry = |StoredObject { address, record, .. }: &StoredObject| {
            let at = DateTime::parse_from_rfc3339(record.object.text("expires_at")?).ok()?;
            Some(Expiry { what: address.to_string(), at: at.to_utc() })
        };
        self.status.expiries.extend(credentials.iter().filter_map(expiry));
        // A `renew_before` that is longer than their life asks for one renewal only.
        let renewal = TimeDelta::seconds(self.cluster.renew_before().min(TimeDelta::days(60).num_seconds()));
        let near = self.status.expiries.iter().filter_map(|Expiry { what, at }| {
            let (notice, remedy) = match what.as_str() {
                CERTIFICATES => (renewal, "`kplan apply` renews them."),
                AUTHORITIES => (TimeDelta::days(180), "Raise `authorities` in `rotate`."),
                _ => (TimeDelta::days(30), "Give it a later `expires_at`."),
            };
            let text = match at.date_naive() {
                day if *at <= self.now => format!("{what} expired on {day}"),
                day => format!("the end of {what} comes on {day}"),
            };
            (*at - self.now <= notice).then(|| Finding::new(text, remedy))
        });
        self.status.problems.extend(Vec::from_iter(near));
    }

    fn backups(&mut self, newest: Option<Result<Option<Backup>>>) {
        let control_plane = self.reading.nodes.first().map_or("NODE", |one| &one.node.name);
        let logs = format!("See `kplan ssh {control_plane} -- sudo journalctl -u kplan-backup`.");
        let period = self.cluster.backups.as_ref().map(Backups::period).unwrap_or_default();
        match newest {
            None if self.cluster.external_etcd.is_some() => {}
            None => self.status.advice.push(Finding::new("the cluster takes no backups", "Set `backups`.")),
            Some(Err(error)) => {
                self.problem(
                    format!("the backups could not be read: {error}"),
                    "`kplan etcd backups` tells more.",
                );
            }
            Some(Ok(None)) => self
                .problem("there is no backup yet".into(), format!("The first takes a few minutes. {logs}")),
            Some(Ok(Some(backup))) => {
                // One is taken at some time in each period.
                let age = (self.now - backup.time).to_std().unwrap_or_default();
                if age > period.saturating_mul(2) {
                    let text = format!(
                        "the newest backup is stale: it is {} old, and one is due every {}",
                        duration::show(age),
                        duration::show(period)
                    );
                    self.problem(text, logs);
                }
                self.status.newest_backup = Some(backup);
            }
        }
    }

    fn rotation(&mut self) {
        match &self.cluster.rotation {
            Some(rotation) if rotation.is_held => {
                let remedy = "Once nothing needs them, unset `keep_old` in `rotate`.";
                self.status
                    .advice
                    .push(Finding::new("the keys from before the last rotation still work", remedy));
            }
            Some(rotation) => {
                let text = format!("a rotation is in phase {}", rotation.stage.title());
                self.problem(text, "Unless an apply is running, `kplan apply` goes on with it.");
            }
            None => {}
        }
    }

    fn advise(&mut self) {
        let Status { nodes, advice, lacks, end_of_support, .. } = &mut *self.status;
        let names = |holds: fn(&super::NodeStatus) -> bool| {
            list(nodes.iter().filter(|one| holds(one)).map(|one| &one.name))
        };
        let is_ending = |end: &_| *end - self.now.date_naive() <= TimeDelta::days(60);
        let support = end_of_support.filter(is_ending).map(|end| match end < self.now.date_naive() {
            true => format!("has ended on {end}"),
            false => format!("ends on {end}"),
        });
        let all = [
            (
                "a reboot is pending on",
                names(|one| one.reboot_pending == Some(true)),
                "Change the text of `reboot`.",
            ),
            ("no new pods go to", names(|one| one.cordoned), "If that is not meant, run `kubectl uncordon`."),
            (
                "upstream's support for this version",
                support.unwrap_or_default(),
                "Upgrade to the next minor version.",
            ),
            ("the cluster lacks", lacks.join(", "), "Set each to true in `hardening`."),
        ];
        let has_one_login =
            |node: &Node| node.ssh()["private_key"].is_string() && node.authorized_keys.is_empty();
        if self.reading.nodes.iter().any(|one| has_one_login(&one.node)) {
            let remedy =
                "Put a key of your own into `authorized_keys`, or `kplan state rebuild` cannot log in.";
            advice.push(Finding::new("the only key to the hosts would be lost with the state", remedy));
        }
        let due = all.into_iter().filter(|(_, rest, _)| !rest.is_empty());
        advice.extend(due.map(|(start, rest, remedy)| Finding::new(format!("{start} {rest}"), remedy)));
    }
}
