//! Which step must go before which, as far as that follows from the items alone.

use itertools::Itertools;
use petgraph::graph::NodeIndex;

use super::bundles::Bundle;
use super::order::{Edge, Item, Strength, apply, delete};
use crate::lang::SharedSet;

/// An edge between an item that uses another and that other one, if both meet their conditions.
struct Rule {
    strength: Strength,
    user: End,
    used: End,
    user_goes_first: bool,
}

type End = (fn(usize) -> NodeIndex, fn(&Item) -> bool);

const fn used_first(strength: Strength, used: End, user: End) -> Rule {
    Rule { strength, user, used, user_goes_first: false }
}

const fn user_first(strength: Strength, user: End, used: End) -> Rule {
    Rule { strength, user, used, user_goes_first: true }
}

fn always(_: &Item) -> bool {
    true
}

fn is_updated(item: &Item) -> bool {
    item.applies && !item.deletes
}

fn takes(item: &Item) -> bool {
    !item.takes_from.is_empty()
}

fn is_outlived(item: &Item) -> bool {
    item.deletes && (item.create_first || !item.applies)
}

const FOR_NEEDS: &[Rule] = &[
    used_first(Strength::Required, (apply, always), (apply, always)),
    // An old object that is replaced by creating first serves until its users have moved on.
    user_first(Strength::Required, (apply, |user| user.applies && !takes(user)), (delete, is_outlived)),
    // That gives way where a user must wait for a claim, such as a volume that the old object holds.
    user_first(Strength::Preferred, (apply, |user| user.applies && takes(user)), (delete, is_outlived)),
];

const FOR_OLD_NEEDS: &[Rule] = &[
    user_first(Strength::Expected, (delete, |user| user.deletes), (delete, |used| used.deletes)),
    user_first(Strength::Preferred, (delete, |user| user.deletes), (delete, |used| !used.deletes)),
    user_first(Strength::Preferred, (delete, |user| !user.deletes), (delete, always)),
    // The update is what ends the use of it.
    user_first(Strength::Expected, (apply, is_updated), (delete, is_outlived)),
    // What is deleted may be what stands in the way of the update.
    user_first(Strength::Preferred, (delete, |user| user.deletes && !user.applies), (apply, is_updated)),
];

impl Rule {
    fn bundle(&self, items: &[Item], users: &[usize], used: &[usize]) -> Option<Bundle> {
        let nodes = |(node, holds): End, all: &[usize]| {
            let nodes = Vec::from_iter(all.iter().filter(|&&at| holds(&items[at])).map(|&at| node(at)));
            (!nodes.is_empty()).then_some(nodes)
        };
        let (users, used) = (nodes(self.user, users)?, nodes(self.used, used)?);
        let (from, to) = if self.user_goes_first { (users, used) } else { (used, users) };
        Some(Bundle { strength: self.strength, from, to })
    }

    fn edge(&self, items: &[Item], user: usize, used: usize) -> Option<Edge> {
        let node = |(node, holds): End, at: usize| holds(&items[at]).then(|| node(at));
        let (user, used) = (node(self.user, user)?, node(self.used, used)?);
        Some(if self.user_goes_first { (self.strength, user, used) } else { (self.strength, used, user) })
    }
}

pub(super) fn edges(items: &[Item]) -> Vec<Edge> {
    use Strength::{Expected, Preferred, Required};
    let mut edges = Vec::new();
    for (at, item) in items.iter().enumerate() {
        for (rules, needs) in [(FOR_NEEDS, &item.needs), (FOR_OLD_NEEDS, &item.old_needs)] {
            let pairs = rules.iter().cartesian_product(needs.loose());
            edges.extend(pairs.filter_map(|(rule, &other)| rule.edge(items, at, other)));
        }
        edges.extend(item.implied.iter().map(|&other| (Expected, apply(other), apply(at))));
        edges.extend(item.yields_to.iter().map(|&other| (Preferred, apply(other), apply(at))));
        if item.applies && item.deletes {
            let (first, second) =
                if item.create_first { (apply(at), delete(at)) } else { (delete(at), apply(at)) };
            edges.push((Required, first, second));
        }
        let release = |other: usize| if items[other].deletes { delete(other) } else { apply(other) };
        edges.extend(item.takes_from.iter().map(|&other| (Expected, release(other), apply(at))));
        edges.extend(item.successor.map(|other| (Preferred, apply(other), delete(at))));
    }
    edges
}

/// What the rules make of the groups among the needs, old and new.
pub(super) fn bundles(items: &[Item]) -> Vec<Bundle> {
    let mut bundles = bundles_by(items, FOR_NEEDS, |item| &item.needs);
    bundles.extend(bundles_by(items, FOR_OLD_NEEDS, |item| &item.old_needs));
    bundles
}

fn bundles_by(items: &[Item], rules: &[Rule], needs: fn(&Item) -> &SharedSet<usize>) -> Vec<Bundle> {
    let uses =
        || items.iter().zip(0..).flat_map(|(item, at)| needs(item).groups().iter().map(move |one| (one, at)));
    let users = uses().map(|(group, at)| (group.identity(), at)).into_group_map();
    let groups = uses().map(|(group, _)| group).unique_by(|group| group.identity());
    let cases = groups.cartesian_product(rules);
    cases.filter_map(|(group, rule)| rule.bundle(items, &users[&group.identity()], group)).collect()
}
