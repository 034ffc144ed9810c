//! Checks the finished order of a plan for what a rollout must never do: have too many instances out of
//! service, lose etcd's quorum, or stop a machine under a running node.
//!
//! It takes the pools as given, but trusts neither batches nor links.

use std::collections::BTreeSet;

use super::pools::{Pool, Replica, disrupts_in_place};
use super::steps::Positions;
use crate::graph::audit::{Auditor, Availability, QuorumLoss, Slot};
use crate::graph::{Item, Phase};
use crate::lang::{Code, Diagnostics, Severity};
use crate::plan::{Action, Plan};
use crate::providers::{Disruption, NodeKind, Problem};

pub(super) struct SafetyCheck<'a> {
    plan: &'a Plan,
    positions: &'a Positions,
    /// The changes that belong to a pool that rolls.
    rolling: &'a BTreeSet<usize>,
    auditor: Auditor<'a>,
    pub errors: Diagnostics,
}

impl<'a> SafetyCheck<'a> {
    pub fn new(plan: &'a Plan, positions: &'a Positions, rolling: &'a BTreeSet<usize>) -> Self {
        let auditor = Auditor::new(&plan.order, |step| {
            !step.barrier && (rolling.contains(&step.item) || plan.changes[step.item].schema.is_node())
        });
        Self { plan, positions, rolling, auditor, errors: Diagnostics::default() }
    }

    fn step(&self, item: usize, phase: Phase) -> Option<usize> {
        self.positions.get(&(item, phase)).copied()
    }

    fn report(&mut self, change: usize, severity: Severity, problem: Problem) {
        self.errors.push(self.plan.diagnose(change, severity, problem));
    }

    /// Finds the steps at which an instance leaves and re-enters service. An update in place counts if it
    /// disrupts more than `tolerated`.
    fn slot(&self, pool: &Pool, replica: &Replica, tolerated: Disruption) -> Slot {
        let changes = &self.plan.changes;
        let disrupts = |&at: &usize| disrupts_in_place(&changes[at]) && changes[at].disruption > tolerated;
        let old = replica.current.first().copied();
        let leaves = old.and_then(|old| self.step(old, Phase::Delete));
        let mut stops = Vec::new();
        if leaves.is_some() || replica.current.iter().any(disrupts) {
            for &at in &replica.current {
                stops.extend(
                    [Phase::Withdraw, Phase::Delete].into_iter().filter_map(|phase| self.step(at, phase)),
                );
                stops.extend(self.step(at, Phase::Apply).filter(|_| disrupts(&at)));
            }
        }
        let staying = replica.items.iter().copied().filter(|&at| changes[at].after.is_some());
        // While a balancer has no healthy member, a node's rollout does not wait for one.
        let is_member = |&at: &usize| changes[at].schema.is_member();
        let awaits_members =
            pool.node_kind.is_none() || pool.replicas.iter().flat_map(|one| &one.healthy).any(is_member);
        let awaited = staying.clone().filter(|at| awaits_members || !is_member(at));
        let mut resumes: Vec<_> = awaited.filter_map(|at| self.step(at, Phase::Await)).collect();
        let is_vital = |&at: &usize| at == replica.lead || disrupts(&at);
        resumes.extend(staying.filter(is_vital).filter_map(|at| self.step(at, Phase::Apply)));
        if changes[replica.lead].after.is_none() || (stops.is_empty() && replica.is_up) {
            resumes.clear();
        } else if resumes.is_empty() && leaves.is_some() {
            // Its successor serves already.
            stops.clear();
        }
        let made = replica.items.iter().filter(|&&at| changes[at].action.creates());
        let enters = made.filter_map(|&at| self.step(at, Phase::Apply)).min();
        Slot { up: replica.is_up, taken: old.is_some(), stops, resumes, leaves, enters }
    }

    /// Checks a pool against its limits, and returns its availability.
    pub fn pool(&mut self, pool: &Pool) -> Availability {
        let slots = |tolerated| {
            Vec::from_iter(pool.replicas.iter().map(|replica| self.slot(pool, replica, tolerated)))
        };
        let (drained, restarted) = (slots(Disruption::Restart), slots(Disruption::Nothing));
        let blamed = pool.replicas.iter().zip(&restarted).find(|(_, slot)| !slot.stops.is_empty());
        let blamed = blamed.map_or(pool.replicas[0].lead, |(replica, _)| replica.lead);
        let service = self.auditor.service(&drained);
        let (name, allowed) = (&pool.name, pool.budget.unavailable.unwrap_or(1));
        let out = service.before.min(service.after).saturating_sub(service.least);
        if out > allowed {
            let hint = match allowed {
                0 => {
                    "Set `max_unavailable = 1`. Only a replacement with a fresh name, address and disks can do with 0."
                }
                _ => {
                    "Something that they all need is replaced, such as their balancer's pool, or is computed from \
                     several of them. Change that in an apply of its own."
                }
            };
            let error = Problem::general(format!(
                "{name} would have {out} out of service, and `max_unavailable` is {allowed}"
            ));
            self.report(blamed, Severity::Error, error.hint(hint.to_owned()));
        }
        let surge = self.auditor.surge(&drained);
        if surge > pool.budget.surge.max(1) {
            let error = Problem::general(format!("{name} may have {surge} replacements at once, which is more than `max_surge`"))
                .detail("Something is computed from several of the new ones, and an old one stays until that has changed.");
            self.report(blamed, Severity::Warning, error);
        }
        if !pool.budget.one_by_one {
            return service;
        }
        self.control_planes(pool, &restarted, blamed);
        self.auditor.service(&restarted)
    }

    /// Checks that control planes change one at a time, and keep their quorum.
    fn control_planes(&mut self, pool: &Pool, slots: &[Slot], blamed: usize) {
        let changes = &self.plan.changes;
        let leads = pool.replicas.iter().flat_map(|replica| &replica.leads);
        let turns = leads.flat_map(|&at| {
            let is_turn = changes[at].action.creates() || disrupts_in_place(&changes[at]);
            [self.step(at, Phase::Apply).filter(|_| is_turn), self.step(at, Phase::Delete)]
        });
        if let Some(pair) = self.auditor.overlap(turns.flatten().collect()) {
            let [one, other] = pair.map(|step| &changes[self.plan.order.steps[step].item].key);
            let headline =
                format!("{one} and {other} would change at once, and control planes go one at a time");
            let error = Problem::general(headline).hint("Take them in turn, with `--target`.".to_owned());
            self.report(blamed, Severity::Error, error);
        }
        let cluster = pool.cluster.as_ref().map_or("the cluster".to_owned(), ToString::to_string);
        let away = |lead: usize| {
            Problem::general(format!("the API of {cluster} is away while {} changes", changes[lead].key))
                .coded(Code::Outage)
                .detail("Pods keep running. It takes three control planes to change one without that.")
        };
        let Some(QuorumLoss { slot, healthy, voters }) = self.auditor.quorum_loss(slots) else {
            // Beside the one that it succeeds, it is one of two members.
            if let [only] = &pool.replicas[..]
                && disrupts_in_place(&changes[only.lead])
                && only.is_up
            {
                self.report(only.lead, Severity::Warning, away(only.lead));
            }
            return;
        };
        let (lead, is_whole) = (pool.replicas[slot].lead, slots.iter().all(|slot| slot.up || !slot.taken));
        let key = &changes[lead].key;
        if slots[slot].leaves.is_some() && healthy == 0 {
            let error = Problem::general(format!("{cluster} would be left with no control plane that works"))
                .detail("A cluster is initialised once. Its data is on its control planes, and a new one can only join the old ones.")
                .hint(format!(
                    "The only one can be replaced by one with another name and address, given a stable `endpoint`. \
                     To lose the cluster and make a new one, pass:\n--replace '{cluster}'"
                ));
            self.report(lead, Severity::Error, error);
        } else if is_whole
            && slots[slot].leaves.is_none()
            && (healthy == 0 || pool.node_kind == Some(NodeKind::EtcdMember))
        {
            self.report(lead, Severity::Warning, away(lead));
        } else if pool.node_kind == Some(NodeKind::EtcdMember) {
            let error = Problem::general(format!("{cluster} would lose its quorum while {key} changes"))
                .detail(format!("Of {voters} members of etcd, {healthy} would be healthy."))
                .hint("Repair or replace the control planes that are down first.".to_owned());
            self.report(lead, Severity::Error, error);
        }
    }

    /// Checks that no machine is deleted or rebooted under a node in service, and that nothing is deleted
    /// before a unit that still uses it.
    pub fn check_deletion_order(&mut self, items: &[Item]) {
        let (changes, rolling) = (&self.plan.changes, self.rolling);
        let users =
            changes.iter().enumerate().filter(|(at, one)| one.schema.is_node() || rolling.contains(at));
        for (user, change) in users.filter(|(_, change)| change.action != Action::Forget) {
            for &used in &items[user].old_needs {
                let values = change.before.as_ref().zip(changes[used].before.as_ref());
                let is_under = change.schema.is_node()
                    && changes[used].schema.is_machine()
                    && values.is_some_and(|(node, machine)| change.schema.is_tied(node, machine));
                let reboot =
                    self.step(used, Phase::Apply).filter(|_| is_under && disrupts_in_place(&changes[used]));
                let (deleted, left) = (self.step(used, Phase::Delete), self.step(user, Phase::Delete));
                let (end, release) = match (deleted, reboot) {
                    (Some(deleted), _) if is_under || (left.is_some() && rolling.contains(&user)) => {
                        (deleted, left)
                    }
                    (_, Some(reboot)) if rolling.contains(&user) || left.is_none() => {
                        (reboot, self.step(user, Phase::Withdraw).or(left))
                    }
                    _ => continue,
                };
                if !release.is_some_and(|release| self.auditor.precedes(release, end)) {
                    let verb = if deleted.is_some() { "deleted" } else { "rebooted" };
                    let hint = match release {
                        Some(_) => "Make these changes in two applies.".to_owned(),
                        None if self.plan.is_unfinished(user) => {
                            "Finish the last apply first, without this change.".to_owned()
                        }
                        None => format!("Plan the node with it:\n--target '{}'", change.address()),
                    };
                    let (target, key) = (&changes[used].key, &change.key);
                    let error =
                        Problem::general(format!("{target} would be {verb} while {key} still uses it"));
                    self.report(used, Severity::Error, error.hint(hint));
                }
            }
        }
    }
}
