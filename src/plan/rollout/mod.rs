//! Rollouts: the changes that are made a few at a time, so that the rest go on serving.
//!
//! `pools` finds what belongs together, `units` says how each changes, and `review` reads the
//! finished order without trusting either batches or links.

mod pools;
mod review;
mod units;
mod wording;

use std::collections::BTreeSet;
use std::sync::Arc;

use pools::Pool;

use super::Plan;
use super::decide::Traits;
use crate::graph::rollout::{self, Way};
use crate::graph::{Item, Link, Phase, Strength};

/// The units of one pool, or of one cluster's control planes, in the order in which they change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rollout {
    /// As in "kubeadm_node.worker" or "the control planes of kubeadm_cluster.prod".
    pub name: String,
    /// The number in service before it, the least number at any time, and the number after it.
    pub before: usize,
    pub least: usize,
    pub after: usize,
    /// A batch starts when the one before it is healthy. Its units change side by side.
    pub batches: Vec<Vec<Unit>>,
}

/// An instance, with the changing things that belong to it alone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unit {
    /// The position of the instance's change.
    pub lead: usize,
    /// What is done, in order, as in "create openstack_server.worker[0]".
    pub steps: Vec<String>,
}

/// An object that must be healthy before another leaves service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Witness {
    pub change: usize,
    /// It is the object that the change leaves, and not the one that it finds.
    pub renewed: bool,
}

/// The pools of a plan, each with its batches, until the order is made.
pub(super) struct Arrangement {
    pools: Vec<(Pool, Vec<Vec<rollout::Unit>>)>,
    pub links: Vec<Link>,
}

impl Arrangement {
    /// Settles which replacements are created first. `contested` are those that cannot be.
    pub fn new(plan: &Plan, traits: &[Traits], contested: &BTreeSet<usize>, items: &mut [Item]) -> Self {
        let facts = units::Facts { plan, traits, contested };
        let batched = |pool: Pool| {
            let batches = rollout::batches(facts.units(&pool, items), pool.budget);
            (pool, batches)
        };
        let mut pools: Vec<_> = pools::find(plan, traits, items).into_iter().map(batched).collect();
        let ranks =
            |batches: &[Vec<rollout::Unit>]| Vec::from_iter(batches.iter().map(|batch| batch[0].way.rank()));
        // Control planes go first, and then the pools that add, so that pods have a place to go.
        pools.sort_by_cached_key(|(pool, batches)| {
            (pool.chain.clone(), pool.node_kind, ranks(batches).last().copied())
        });
        let mut links = Vec::new();
        for chain in pools.chunk_by_mut(|(one, _), (other, _)| one.chain == other.chain) {
            if chain.iter().flat_map(|(_, batches)| ranks(batches)).all(|way| way == Way::Add) {
                chain.iter_mut().for_each(|(_, batches)| batches.clear());
                continue;
            }
            links.extend(loosen(plan, chain, items));
            chain.iter().for_each(|(_, batches)| facts.settle_replacements(batches, items, &mut links));
            links.extend(rollout::links(chain.iter().flat_map(|(pool, batches)| {
                batches.iter().enumerate().map(|(at, batch)| (&batch[..], at == 0 || pool.budget.one_by_one))
            })));
        }
        Self { pools, links }
    }

    /// Once the plan has its order: writes down its rollouts, and refuses what is not safe.
    pub fn conclude(self, plan: &mut Plan, items: &[Item]) {
        let steps = wording::positions(&plan.order);
        let mut reviewer = review::Reviewer::new(plan, &steps);
        let rolling = || self.pools.iter().filter(|(_, batches)| !batches.is_empty());
        let mut rollouts = Vec::new();
        for (pool, batches) in rolling() {
            let service = reviewer.pool(pool);
            let unit = |unit: &rollout::Unit| Unit {
                lead: pool.members[unit.member].lead,
                steps: wording::steps(plan, &steps, pool, unit),
            };
            let batches = batches.iter().map(|batch| batch.iter().map(unit).collect()).collect();
            let (before, least, after) = (service.before, service.least, service.after);
            rollouts.push(Rollout { name: pool.name.clone(), before, least, after, batches });
        }
        reviewer.use_of_the_deleted(items, rolling().map(|(pool, _)| pool));
        let faults = reviewer.faults;
        plan.diagnostics.append(faults);
        plan.rollouts = rollouts;
        for (number, (pool, batches)) in rolling().enumerate() {
            annotate(plan, number, pool, batches);
        }
    }
}

/// The batches order a cluster's nodes now, in place of the edges between them.
fn loosen(plan: &Plan, chain: &[(Pool, Vec<Vec<rollout::Unit>>)], items: &mut [Item]) -> Vec<Link> {
    let members = chain.iter().flat_map(|(pool, _)| &pool.members);
    let leads: BTreeSet<_> = members.flat_map(|member| member.leads.iter().copied()).collect();
    // A node was made after its front, and yet goes after it.
    let is_ordered = |other: &usize| leads.contains(other) || plan.changes[*other].schema.is_member();
    leads.iter().for_each(|&lead| items[lead].needed.retain(|other| !is_ordered(other)));
    let mut links = Vec::new();
    for lead in chain.iter().flat_map(|(_, batches)| batches.iter().flatten()).filter_map(|unit| unit.new) {
        items[lead].implied.retain(|other| !leads.contains(other));
        // As a need, it would also keep the other's old object until this one has been made.
        let needs = items[lead].needs.extract_if(.., |other| leads.contains(other));
        links.extend(needs.map(|other| (Strength::Required, (other, Phase::Apply), (lead, Phase::Apply))));
    }
    links
}

/// Tells each change its batch, and each check who must be healthy by then.
fn annotate(plan: &mut Plan, number: usize, pool: &Pool, batches: &[Vec<rollout::Unit>]) {
    let witness = |renewed| move |&change: &usize| Witness { change, renewed };
    // What is deleted outside the batches may be gone by the time of any check.
    let paced: BTreeSet<_> =
        batches.iter().flatten().flat_map(|unit| unit.old.iter().chain(&unit.deleted_fronts)).collect();
    let lasts = |change: &&usize| paced.contains(*change) || !plan.changes[**change].action.deletes();
    let lasting = pool.members.iter().map(|member| member.healthy.iter().filter(lasts));
    let mut serving: Vec<Vec<_>> = lasting.map(|healthy| healthy.map(witness(false)).collect()).collect();
    for (at, batch) in batches.iter().enumerate() {
        let changing = || batch.iter().filter(|unit| unit.way != Way::Clear);
        changing().for_each(|unit| serving[unit.member].clear());
        let witnesses: Arc<[Witness]> = serving.concat().into();
        for unit in batch {
            unit.old.into_iter().for_each(|lead| plan.changes[lead].witnesses = witnesses.clone());
            for &change in unit.old.iter().chain(&unit.deleted_fronts).chain(&unit.deleted_parts) {
                plan.changes[change].batch = Some((number, at));
            }
        }
        for unit in changing() {
            let lead = unit.new.filter(|_| unit.awaited);
            serving[unit.member] = lead.iter().chain(&unit.awaited_fronts).map(witness(true)).collect();
        }
    }
}
