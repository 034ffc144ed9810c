//! Puts the units of a rollout into batches, and the batches into an order.

use super::Phase::{Apply, Await, Check, Delete, Withdraw};
use super::Strength::{Pacing, Preferred, Rolling};
use super::{Link, Moment};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Amount {
    Count(usize),
    Percent(usize),
}

/// What a `rollout` block says.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    pub surge: Option<Amount>,
    pub unavailable: Option<Amount>,
}

/// The limits for a pool of a given size.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub surge: usize,
    /// Left out, one unit may be out of service, but only if it cannot surge.
    pub unavailable: Option<usize>,
    /// No two units change at once, not even to be added.
    pub one_by_one: bool,
}

/// How a unit changes. Batches come in this order, but for the three in the middle, which mix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Way {
    /// What is dead, or left from an earlier try, goes.
    Clear,
    Add,
    /// The new one serves before the old one goes.
    Surge,
    /// The old one goes first.
    Swap,
    InPlace,
    Remove,
}

/// All positions are those of items.
#[derive(Clone, Debug)]
pub struct Unit {
    pub way: Way,
    /// Its owner's number for it.
    pub member: usize,
    /// A surge may become a swap, if the budget has room only for that.
    pub may_swap: bool,
    /// The lead that serves now, or is to be cleared, and the one that will serve.
    pub old: Option<usize>,
    pub new: Option<usize>,
    /// The others are seen to be healthy before the old lead stops serving.
    pub checks: bool,
    /// The old lead is withdrawn.
    pub drains: bool,
    /// The new lead is waited for.
    pub awaited: bool,
    pub deleted_fronts: Vec<usize>,
    /// Fronts that stay, and are withdrawn for a while.
    pub paused_fronts: Vec<usize>,
    pub applied_fronts: Vec<usize>,
    pub awaited_fronts: Vec<usize>,
    pub deleted_parts: Vec<usize>,
    /// In place, only those whose update disrupts.
    pub applied_parts: Vec<usize>,
}

/// Moments that may run side by side. The order of the vital ones keeps the pool in service.
#[derive(Clone, Default)]
struct Stage {
    vital: Vec<Moment>,
    others: Vec<Moment>,
}

impl Amount {
    /// Reads `2` or `25%`.
    pub fn parse(text: &str) -> Option<Self> {
        match text.strip_suffix('%') {
            Some(share) => share.parse().ok().filter(|share| *share <= 100).map(Self::Percent),
            None => text.parse::<u32>().ok().map(|count| Self::Count(count as usize)),
        }
    }

    pub fn is_zero(self) -> bool {
        matches!(self, Self::Count(0) | Self::Percent(0))
    }
}

impl Limits {
    /// Shares round as in a Deployment: the surge up, and the unavailable down.
    pub fn budget(self, size: usize, one_by_one: bool) -> Budget {
        let surge = match self.surge.unwrap_or(Amount::Count(1)) {
            Amount::Count(count) => count,
            Amount::Percent(share) => (size * share).div_ceil(100),
        };
        let unavailable = self.unavailable.map(|amount| match amount {
            Amount::Count(count) => count,
            Amount::Percent(share) => (size * share / 100).max(usize::from(surge == 0)),
        });
        let most = if one_by_one { 1 } else { usize::MAX };
        Budget { surge: surge.min(most), unavailable: unavailable.map(|count| count.min(most)), one_by_one }
    }
}

impl Way {
    pub fn rank(self) -> Self {
        if matches!(self, Self::Swap | Self::InPlace) { Self::Surge } else { self }
    }
}

impl Unit {
    pub fn new(way: Way, member: usize) -> Self {
        Self {
            way,
            member,
            may_swap: false,
            old: None,
            new: None,
            checks: false,
            drains: false,
            awaited: false,
            deleted_fronts: Vec::new(),
            paused_fronts: Vec::new(),
            applied_fronts: Vec::new(),
            awaited_fronts: Vec::new(),
            deleted_parts: Vec::new(),
            applied_parts: Vec::new(),
        }
    }

    /// Everything that it does.
    pub fn moments(&self) -> Vec<Moment> {
        self.stages().into_iter().flat_map(|stage| [stage.vital, stage.others].concat()).collect()
    }

    fn stages(&self) -> Vec<Stage> {
        fn at<'a>(items: impl IntoIterator<Item = &'a usize>, phase: super::Phase) -> Vec<Moment> {
            items.into_iter().map(|&item| (item, phase)).collect()
        }
        let vital = |vital| Stage { vital, others: Vec::new() };
        let paused = if self.way == Way::Surge { &[][..] } else { &self.paused_fronts };
        let stop = [
            vital(at(&self.old.filter(|_| self.checks), Check)),
            vital([at(&self.deleted_fronts, Delete), at(paused, Withdraw)].concat()),
            vital(at(&self.old.filter(|_| self.drains), Withdraw)),
        ];
        let delete = [Stage { vital: at(&self.old, Delete), others: at(&self.deleted_parts, Delete) }];
        let (lead_ready, fronts_ready) =
            (vital(at(&self.new.filter(|_| self.awaited), Await)), vital(at(&self.awaited_fronts, Await)));
        let parts = at(self.applied_parts.iter().chain(&self.applied_fronts), Apply);
        let arrive =
            [Stage { vital: at(&self.new, Apply), others: parts }, lead_ready.clone(), fronts_ready.clone()];
        let mut stages = match self.way {
            Way::Add => arrive.to_vec(),
            Way::Surge => [&arrive[..], &stop, &delete].concat(),
            Way::Swap => [&stop[..], &delete, &arrive].concat(),
            Way::Clear | Way::Remove => [&stop[..], &delete].concat(),
            Way::InPlace => {
                let change = vital(at(self.applied_parts.iter().chain(&self.new), Apply));
                // An update of a front could put it back in service too soon.
                let fronts = Stage { vital: Vec::new(), others: at(&self.applied_fronts, Apply) };
                [&stop[..], &[change, lead_ready, fronts, fronts_ready]].concat()
            }
        };
        stages.retain(|stage| !stage.vital.is_empty() || !stage.others.is_empty());
        stages
    }
}

/// Fills each batch in the order of `units`, which are sorted by the rank of their way.
pub fn batches(units: Vec<Unit>, budget: Budget) -> Vec<Vec<Unit>> {
    let allowed = budget.unavailable.unwrap_or_default();
    let mut batches: Vec<Vec<Unit>> = Vec::new();
    for mut unit in units {
        if unit.way == Way::Surge && unit.may_swap && budget.surge == 0 {
            unit.way = Way::Swap;
        }
        let open =
            batches.last_mut().filter(|batch| !budget.one_by_one && batch[0].way.rank() == unit.way.rank());
        let fitting = open.and_then(|batch| {
            let surging = batch.iter().filter(|other| other.way == Way::Surge).count();
            let out = batch.len() - surging;
            let way = match unit.way {
                Way::Clear | Way::Add => Some(unit.way),
                Way::Surge if surging < budget.surge => Some(Way::Surge),
                Way::Surge => (unit.may_swap && out < allowed).then_some(Way::Swap),
                Way::Swap | Way::InPlace => (out < allowed.max(1)).then_some(unit.way),
                Way::Remove => (out < allowed.max(budget.surge)).then_some(unit.way),
            };
            way.map(|way| (batch, way))
        });
        match fitting {
            Some((batch, way)) => batch.push(Unit { way, ..unit }),
            None => batches.push(vec![unit]),
        }
    }
    batches
}

/// The order within each unit, and from each batch to the next. With the flag of a batch set, its
/// leads are not even made until those of the one before are ready or gone.
pub fn links<'a>(batches: impl IntoIterator<Item = (&'a [Unit], bool)>) -> Vec<Link> {
    let mut links = Vec::new();
    let mut join = |strength, earlier: &[Moment], later: &[Moment]| {
        links.extend(earlier.iter().flat_map(|&from| later.iter().map(move |&to| (strength, from, to))));
    };
    let (mut ended, mut settled) = (Stage::default(), Vec::new());
    for (batch, is_strict) in batches {
        let (mut ending, mut settling) = (Stage::default(), Vec::new());
        for unit in batch {
            let stages = unit.stages();
            let is_first =
                |phase| stages.first().is_some_and(|stage| stage.vital.iter().any(|one| one.1 == phase));
            if is_strict {
                join(Rolling, &settled, stages.first().map_or(&[], |stage| &stage.vital));
            }
            // The servers of additions need not wait, since they take no one's place.
            let mut last = if unit.way == Way::Add { Stage::default() } else { ended.clone() };
            if is_first(Apply) {
                last.others.append(&mut last.vital);
            }
            for stage in &stages {
                if stage.vital.iter().any(|one| one.1 == Check) {
                    join(Rolling, &ended.vital, &stage.vital);
                }
                join(Rolling, &last.vital, &stage.vital);
                join(Pacing, &last.vital, &stage.others);
                join(Pacing, &last.others, &[&stage.vital[..], &stage.others].concat());
                last.others.clone_from(&stage.others);
                if !stage.vital.is_empty() {
                    last.vital.clone_from(&stage.vital);
                }
            }
            if let Some(node) = unit.new.filter(|_| unit.awaited && unit.way != Way::InPlace) {
                unit.applied_fronts
                    .iter()
                    .for_each(|&front| join(Preferred, &[(front, Apply)], &[(node, Apply)]));
            }
            settling.extend(
                unit.new.filter(|_| unit.awaited).map_or(last.vital.clone(), |lead| vec![(lead, Await)]),
            );
            ending.vital.append(&mut last.vital);
            ending.others.append(&mut last.others);
        }
        if batch.iter().all(|unit| unit.way == Way::Add) {
            // Additions have not waited for all that came before, so the next batch must.
            ending.vital.append(&mut ended.vital);
        }
        (ended, settled) = (ending, settling);
    }
    links
}

#[cfg(test)]
mod tests;
