//! The second opinion on every plan. It is told what belongs together, and reads the rest from the
//! changes and the steps of the order.

use std::collections::BTreeSet;

use super::pools::{Member, Pool, disrupts_in_place};
use super::wording::Positions;
use crate::graph::audit::{Auditor, Seat, Service, Shortfall};
use crate::graph::{Item, Phase};
use crate::lang::{Diagnostics, Path, Severity};
use crate::plan::{Action, Plan};
use crate::providers::{Disruption, NodeKind, Problem};

pub(super) struct Reviewer<'a> {
    plan: &'a Plan,
    positions: &'a Positions,
    auditor: Auditor<'a>,
    pub faults: Diagnostics,
}

fn problem(headline: String) -> Problem {
    Problem::new(Path::default(), headline)
}

impl<'a> Reviewer<'a> {
    pub fn new(plan: &'a Plan, positions: &'a Positions) -> Self {
        Self { plan, positions, auditor: Auditor::new(&plan.order), faults: Diagnostics::default() }
    }

    fn step(&self, item: usize, phase: Phase) -> Option<usize> {
        self.positions.get(&(item, phase)).copied()
    }

    fn report(&mut self, change: usize, severity: Severity, problem: Problem) {
        self.faults.push(self.plan.diagnose(change, severity, problem));
    }

    /// A change in place counts if it disrupts more than `tolerated`.
    fn seat(&self, member: &Member, tolerated: Disruption) -> Seat {
        let changes = &self.plan.changes;
        let disrupts = |&at: &usize| disrupts_in_place(&changes[at]) && changes[at].disruption > tolerated;
        let old = member.incumbent.first().copied();
        let leaves = old.and_then(|old| self.step(old, Phase::Delete));
        let mut stops = Vec::new();
        if leaves.is_some() || member.incumbent.iter().any(disrupts) {
            for &at in &member.incumbent {
                stops.extend(
                    [Phase::Withdraw, Phase::Delete].into_iter().filter_map(|phase| self.step(at, phase)),
                );
                stops.extend(self.step(at, Phase::Apply).filter(|_| disrupts(&at)));
            }
        }
        let staying = member.items.iter().copied().filter(|&at| changes[at].after.is_some());
        let mut resumes: Vec<_> = staying.clone().filter_map(|at| self.step(at, Phase::Await)).collect();
        let is_vital = |&at: &usize| at == member.lead || disrupts(&at);
        resumes.extend(staying.filter(is_vital).filter_map(|at| self.step(at, Phase::Apply)));
        if changes[member.lead].after.is_none() || (stops.is_empty() && member.is_up) {
            resumes.clear();
        } else if resumes.is_empty() && leaves.is_some() {
            // Its successor serves already.
            stops.clear();
        }
        let made = member.items.iter().filter(|&&at| changes[at].action.creates());
        let enters = made.filter_map(|&at| self.step(at, Phase::Apply)).min();
        Seat { up: member.is_up, taken: old.is_some(), stops, resumes, leaves, enters }
    }

    pub fn pool(&mut self, pool: &Pool) -> Service {
        let seats =
            |tolerated| Vec::from_iter(pool.members.iter().map(|member| self.seat(member, tolerated)));
        let (drained, restarted) = (seats(Disruption::Restart), seats(Disruption::Nothing));
        let blamed = pool.members.iter().zip(&restarted).find(|(_, seat)| !seat.stops.is_empty());
        let blamed = blamed.map_or(pool.members[0].lead, |(member, _)| member.lead);
        let service = self.auditor.service(&drained);
        let allowed = pool.budget.unavailable.unwrap_or(1);
        let out = service.before.min(service.after).saturating_sub(service.least);
        if out > allowed {
            let hint = match allowed {
                0 => {
                    "Set `max_unavailable = 1`. Only a replacement with a fresh name, address and disks can do with 0."
                }
                _ => {
                    "Something that they need is computed from several of them. Change that in an apply of its own."
                }
            };
            let fault = problem(format!(
                "{} would have {out} out of service, and `max_unavailable` is {allowed}",
                pool.name
            ));
            self.report(blamed, Severity::Error, fault.hint(hint.to_owned()));
        }
        let surge = self.auditor.surge(&drained);
        if surge > pool.budget.surge.max(1) {
            let fault = problem(format!("{} may have {surge} replacements at once, which is more than `max_surge`", pool.name))
                .detail("Something is computed from several of the new ones, and an old one stays until that has changed.");
            self.report(blamed, Severity::Warning, fault);
        }
        if !pool.budget.one_by_one {
            return service;
        }
        self.control_planes(pool, &restarted, blamed);
        self.auditor.service(&restarted)
    }

    fn control_planes(&mut self, pool: &Pool, seats: &[Seat], blamed: usize) {
        let changes = &self.plan.changes;
        let leads = pool.members.iter().flat_map(|member| &member.leads);
        let turns = leads.flat_map(|&at| {
            let is_turn = changes[at].action.creates() || disrupts_in_place(&changes[at]);
            [self.step(at, Phase::Apply).filter(|_| is_turn), self.step(at, Phase::Delete)]
        });
        if let Some(pair) = self.auditor.overlap(turns.flatten().collect()) {
            let [one, other] = pair.map(|step| &changes[self.plan.order.steps[step].item].key);
            let fault = problem(format!(
                "{one} and {other} would change at once, and control planes go one at a time"
            ));
            self.report(
                blamed,
                Severity::Error,
                fault.hint("Take them in turn, with `--target`.".to_owned()),
            );
        }
        let Some(Shortfall { seat, healthy, voters }) = self.auditor.shortfall(seats) else { return };
        let (lead, is_whole) = (pool.members[seat].lead, seats.iter().all(|seat| seat.up || !seat.taken));
        let cluster = pool.cluster.as_ref().map_or("the cluster".to_owned(), ToString::to_string);
        let key = &changes[lead].key;
        if seats[seat].leaves.is_some() && healthy == 0 {
            let fault = problem(format!("{cluster} would be left with no control plane that works"))
                .detail("A cluster is initialised once. Its data is on its control planes, and a new one can only join the old ones.")
                .hint(format!(
                    "The only one can be replaced by one with another name and address, given a stable `endpoint`. \
                     To lose the cluster and make a new one, pass:\n--replace '{cluster}'"
                ));
            self.report(lead, Severity::Error, fault);
        } else if is_whole
            && seats[seat].leaves.is_none()
            && (healthy == 0 || pool.node_kind == Some(NodeKind::EtcdMember))
        {
            let fault = problem(format!("the API of {cluster} is away while {key} changes"))
                .detail("Pods keep running. It takes three control planes to change one without that.");
            self.report(lead, Severity::Warning, fault);
        } else if pool.node_kind == Some(NodeKind::EtcdMember) {
            let fault = problem(format!("{cluster} would lose its quorum while {key} changes"))
                .detail(format!("Of {voters} members of etcd, {healthy} would be healthy."))
                .hint("Mend or replace the control planes that are down first.".to_owned());
            self.report(lead, Severity::Error, fault);
        }
    }

    /// No machine stops under a node that serves, and nothing goes before a unit that still needs it.
    pub fn use_of_the_deleted<'p>(&mut self, items: &[Item], pools: impl Iterator<Item = &'p Pool>) {
        let changes = &self.plan.changes;
        let rolling: BTreeSet<_> =
            pools.flat_map(|pool| &pool.members).flat_map(|member| &member.items).collect();
        for (user, change) in changes.iter().enumerate().filter(|(_, change)| change.action != Action::Forget)
        {
            for &used in &items[user].needed {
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
                        None => format!("Plan the node with it:\n--target '{}'", change.address()),
                    };
                    let fault = problem(format!(
                        "{} would be {verb} while {} still uses it",
                        changes[used].key, change.key
                    ));
                    self.report(used, Severity::Error, fault.hint(hint));
                }
            }
        }
    }
}
