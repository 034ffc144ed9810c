//! Reads an order for the worst that it allows. It knows nothing of batches, or of how the order
//! was made, so that a fault there shows here.

use std::collections::BTreeMap;

use super::Order;

/// One instance of a pool. All positions are those of steps.
#[derive(Clone, Debug, Default)]
pub struct Seat {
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

/// The numbers in service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Service {
    pub before: usize,
    pub least: usize,
    pub after: usize,
}

/// A step that leaves too few of a quorum's members.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shortfall {
    pub seat: usize,
    pub healthy: usize,
    pub voters: usize,
}

pub struct Auditor<'a> {
    order: &'a Order,
    /// For each step that has been asked about, those that are sure to have ended when it starts.
    ancestors: BTreeMap<usize, Vec<bool>>,
}

impl<'a> Auditor<'a> {
    pub fn new(order: &'a Order) -> Self {
        Self { order, ancestors: BTreeMap::new() }
    }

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

    fn is_back(&mut self, seat: &Seat, at: usize) -> bool {
        !seat.resumes.is_empty() && seat.resumes.iter().all(|&step| self.precedes(step, at))
    }

    /// Whether it is sure to serve while the step `at` runs.
    fn serves(&mut self, seat: &Seat, at: usize) -> bool {
        let is_safe = |auditor: &mut Self, stop: usize| {
            auditor.precedes(at, stop) || (seat.leaves.is_some() && auditor.is_back(seat, stop))
        };
        self.is_back(seat, at) || (seat.up && seat.stops.iter().all(|&stop| is_safe(self, stop)))
    }

    fn serving(&mut self, seats: &[Seat], at: usize) -> usize {
        seats.iter().filter(|seat| self.serves(seat, at)).count()
    }

    pub fn service(&mut self, seats: &[Seat]) -> Service {
        let before = seats.iter().filter(|seat| seat.up).count();
        let after = seats
            .iter()
            .filter(|seat| !seat.resumes.is_empty() || (seat.up && seat.stops.is_empty()))
            .count();
        let stops = seats.iter().flat_map(|seat| &seat.stops);
        let least = stops.map(|&stop| self.serving(seats, stop)).fold(before, usize::min);
        Service { before, least, after }
    }

    /// The most new objects that may exist beside the ones that they replace.
    pub fn surge(&mut self, seats: &[Seat]) -> usize {
        let mut spans: Vec<_> = seats.iter().filter_map(|seat| seat.enters.zip(seat.leaves)).collect();
        spans.retain(|&(enters, leaves)| !self.precedes(leaves, enters));
        let mut overlap = |at: usize| {
            spans
                .iter()
                .filter(|&&(enters, leaves)| !self.precedes(at, enters) && !self.precedes(leaves, at))
                .count()
        };
        spans.iter().map(|&(enters, _)| overlap(enters)).max().unwrap_or_default()
    }

    /// The first step at which no majority of the seats, as members of a quorum, is sure to be healthy.
    pub fn shortfall(&mut self, seats: &[Seat]) -> Option<Shortfall> {
        let stops = seats.iter().enumerate().filter(|(_, seat)| seat.up);
        let mut stops: Vec<_> =
            stops.flat_map(|(at, seat)| seat.stops.iter().map(move |&stop| (stop, at))).collect();
        stops.sort_unstable();
        stops.into_iter().find_map(|(stop, own)| {
            let healthy = self.serving(seats, stop);
            let is_silent_voter = |&(at, seat): &(usize, &Seat)| {
                let has_left = seat.leaves.is_some_and(|leaves| at == own || self.precedes(leaves, stop));
                seat.taken && !has_left && !self.serves(seat, stop)
            };
            let voters = healthy + seats.iter().enumerate().filter(is_silent_voter).count();
            (healthy <= voters / 2).then_some(Shortfall { seat: own, healthy, voters })
        })
    }

    /// Two of these steps that may run at once.
    pub fn overlap(&mut self, mut steps: Vec<usize>) -> Option<[usize; 2]> {
        steps.sort_unstable();
        steps.windows(2).map(|pair| [pair[0], pair[1]]).find(|&[first, second]| !self.precedes(first, second))
    }
}
