//! Computes how many instances of a pool are in service under the worst interleaving that an [`Order`]
//! allows.
//!
//! It reads only the finished order, and not the batches that it came from, so it also catches a mistake in
//! those.

use std::collections::BTreeMap;

use super::Order;

/// One instance of a pool, across its old and its new object. Each number is a position in [`Order::steps`].
#[derive(Clone, Debug, Default)]
pub struct Slot {
    /// It serves now.
    pub up: bool,
    /// It has an object now, serving or not.
    pub taken: bool,
    /// The steps after any of which what serves now may no longer serve.
    pub stops: Vec<usize>,
    /// The steps after all of which it serves anew.
    pub resumes: Vec<usize>,
    /// The step that deletes its object, and the one that makes another.
    pub leaves: Option<usize>,
    pub enters: Option<usize>,
}

/// How many instances are in service before a rollout, at its worst moment, and after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Availability {
    pub before: usize,
    pub least: usize,
    pub after: usize,
}

/// While this slot's instance is out of service, only `healthy` of the quorum's `voters` are sure to be up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QuorumLoss {
    pub slot: usize,
    pub healthy: usize,
    pub voters: usize,
}

pub struct Auditor<'a> {
    order: &'a Order,
    /// A cache: for each step, which others are sure to have ended when it starts.
    ancestors: BTreeMap<usize, Vec<bool>>,
}

impl<'a> Auditor<'a> {
    pub fn new(order: &'a Order) -> Self {
        Self { order, ancestors: BTreeMap::new() }
    }

    /// Whether the step `first` is sure to have ended when `second` starts.
    pub fn precedes(&mut self, first: usize, second: usize) -> bool {
        let steps = &self.order.steps;
        let ancestors = || {
            let mut seen = vec![false; second];
            let mut pending = vec![second];
            while let Some(at) = pending.pop() {
                pending.extend(
                    steps[at].after.iter().filter(|&&earlier| !std::mem::replace(&mut seen[earlier], true)),
                );
            }
            seen
        };
        first < second && self.ancestors.entry(second).or_insert_with(ancestors)[first]
    }

    /// Whether its new or updated object is sure to be in service when the step `at` starts.
    fn is_back(&mut self, slot: &Slot, at: usize) -> bool {
        !slot.resumes.is_empty() && slot.resumes.iter().all(|&step| self.precedes(step, at))
    }

    /// Whether it is sure to serve while the step `at` runs.
    fn serves(&mut self, slot: &Slot, at: usize) -> bool {
        let is_safe = |auditor: &mut Self, stop: usize| {
            auditor.precedes(at, stop) || (slot.leaves.is_some() && auditor.is_back(slot, stop))
        };
        self.is_back(slot, at) || (slot.up && slot.stops.iter().all(|&stop| is_safe(self, stop)))
    }

    fn serving(&mut self, slots: &[Slot], at: usize) -> usize {
        slots.iter().filter(|slot| self.serves(slot, at)).count()
    }

    /// The fewest in service is reached at a step that stops one, so only those steps are examined.
    pub fn service(&mut self, slots: &[Slot]) -> Availability {
        let before = slots.iter().filter(|slot| slot.up).count();
        let after = slots
            .iter()
            .filter(|slot| !slot.resumes.is_empty() || (slot.up && slot.stops.is_empty()))
            .count();
        let stops = slots.iter().flat_map(|slot| &slot.stops);
        let least = stops.map(|&stop| self.serving(slots, stop)).fold(before, usize::min);
        Availability { before, least, after }
    }

    /// The most new objects that may exist beside the ones that they replace.
    pub fn surge(&mut self, slots: &[Slot]) -> usize {
        let mut spans: Vec<_> = slots.iter().filter_map(|slot| slot.enters.zip(slot.leaves)).collect();
        spans.retain(|&(enters, leaves)| !self.precedes(leaves, enters));
        let mut overlap = |at: usize| {
            spans
                .iter()
                .filter(|&&(enters, leaves)| !self.precedes(at, enters) && !self.precedes(leaves, at))
                .count()
        };
        spans.iter().map(|&(enters, _)| overlap(enters)).max().unwrap_or_default()
    }

    /// The first step at which a majority of the slots, as members of a quorum, is not sure to be healthy.
    pub fn quorum_loss(&mut self, slots: &[Slot]) -> Option<QuorumLoss> {
        let stops = slots.iter().enumerate().filter(|(_, slot)| slot.up);
        let mut stops: Vec<_> =
            stops.flat_map(|(at, slot)| slot.stops.iter().map(move |&stop| (stop, at))).collect();
        stops.sort_unstable();
        stops.into_iter().find_map(|(stop, own)| {
            let healthy = self.serving(slots, stop);
            let is_silent_voter = |&(at, slot): &(usize, &Slot)| {
                let has_left = slot.leaves.is_some_and(|leaves| at == own || self.precedes(leaves, stop));
                slot.taken && !has_left && !self.serves(slot, stop)
            };
            let voters = healthy + slots.iter().enumerate().filter(is_silent_voter).count();
            (healthy <= voters / 2).then_some(QuorumLoss { slot: own, healthy, voters })
        })
    }

    /// Two of these steps that may run at once.
    pub fn overlap(&mut self, mut steps: Vec<usize>) -> Option<[usize; 2]> {
        steps.sort_unstable();
        steps.windows(2).map(|pair| [pair[0], pair[1]]).find(|&[first, second]| !self.precedes(first, second))
    }
}
