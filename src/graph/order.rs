//! Turns the changes of a plan into steps, each with the earlier steps that it must wait for.
//!
//! Each [`Item`] has two nodes in a graph: one that creates or updates it, and one that deletes its old
//! object. A node with nothing to do stays as a barrier, so that order passes through objects that do not
//! change. A rollout adds edges and further nodes through [`Link`]s. Where edges form a cycle, the weakest
//! is dropped.

use std::collections::{BTreeMap, BTreeSet};

use petgraph::Direction;
use petgraph::algo::{DfsSpace, has_path_connecting, kosaraju_scc, toposort};
use petgraph::graph::{DiGraph, EdgeReference, NodeIndex};
use petgraph::visit::EdgeRef;

use super::{bundles, rules};
use crate::lang::SharedSet;

/// What a plan does to one object. Each number is the position of another item.
#[derive(Clone, Debug, Default)]
pub struct Item {
    /// It is created, updated or read.
    pub applies: bool,
    /// An old object is deleted. With `applies`, this is a replacement.
    pub deletes: bool,
    pub create_first: bool,
    /// Its create has a [`Phase::Prepare`], which does not wait for `implied`.
    pub prepares: bool,
    /// It has a [`Phase::Await`]. Its dependents do not wait for that; only a rollout's links do.
    pub awaited: bool,
    /// What its config is computed from. These must form no cycle.
    pub needs: SharedSet<usize>,
    /// What its provider says must exist first.
    pub implied: Vec<usize>,
    /// What had better be applied first, though it does not depend on it.
    pub yields_to: Vec<usize>,
    /// What its old object was made from, as state has it.
    pub old_needs: SharedSet<usize>,
    /// The items that must first release a claim, such as an address, that this one takes.
    pub takes_from: Vec<usize>,
    /// For a deposed object, the item that has taken its place.
    pub successor: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// Brings back its object, which is down.
    Repair,
    /// Downloads what its update needs.
    Fetch,
    /// A barrier after all the downloads of a cluster.
    Fetched,
    /// The part of a create that can start early, such as installing packages.
    Prepare,
    Apply,
    /// Waits until the new or updated object is ready.
    Await,
    /// Checks that the rest of its pool is healthy, before its old object leaves service.
    Check,
    /// Takes its old object out of service, as by a drain.
    Withdraw,
    Delete,
    /// Takes all nodes of a cluster to its new keys.
    Rotate,
    /// The barriers around the turn of its unit, in a [window](super::window).
    Open,
    Close,
}

/// The position of an item, and one of its phases.
pub type StepId = (usize, Phase);

/// An edge that a rollout adds: the first step goes before the second. A repair, await, check or withdrawal exists
/// only if a link names it, or `awaited` is set.
pub type Link = (Strength, StepId, StepId);

#[derive(Clone, Debug)]
pub struct Step {
    pub item: usize,
    pub phase: Phase,
    /// There is nothing to do but wait.
    pub barrier: bool,
    /// Positions of the steps that must have succeeded; all are earlier.
    pub after: Vec<usize>,
}

#[derive(Clone, Debug, Default)]
pub struct Order {
    pub steps: Vec<Step>,
    /// Pairs of items where the first should go before the second, but cannot.
    pub unmet: Vec<(usize, usize)>,
    /// The positions of the barriers that belong to no item. Each only stands for the steps that it waits for.
    pub joins: BTreeSet<usize>,
    pub windows: super::window::Windows,
}

impl Order {
    /// A rotation restarts every node and ends the credentials of all that works in a cluster, so it waits for
    /// all other steps.
    pub fn rotate_last(&mut self, items: impl Iterator<Item = usize>) {
        let others = self.steps.len();
        let step = |item| Step { item, phase: Phase::Rotate, barrier: false, after: (0..others).collect() };
        self.steps.extend(items.map(step));
    }
}

/// How much an edge matters, strongest first. In a cycle, the weakest is dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strength {
    Required,
    /// Without it, more would be out of service than a rollout allows.
    Rolling,
    /// Without it, the cloud is likely to refuse an operation.
    Expected,
    /// Without it, more replacements would exist at once than a rollout allows.
    Pacing,
    Preferred,
}

pub(super) type Edge = (Strength, NodeIndex, NodeIndex);

pub(super) fn apply(item: usize) -> NodeIndex {
    NodeIndex::new(2 * item)
}

pub(super) fn delete(item: usize) -> NodeIndex {
    NodeIndex::new(2 * item + 1)
}

/// An old object that outlives the creation of its replacement keeps alive what it was made from,
/// so replacements there must be created first too. Returns each such item, with the one to blame.
pub fn spread_create_first(items: &mut [Item]) -> Vec<(usize, usize)> {
    let mut reached: Vec<_> =
        items.iter().map(|item| item.applies && item.deletes && item.create_first).collect();
    let mut pending: Vec<_> =
        (0..items.len()).filter(|&item| reached[item]).map(|item| (item, item)).collect();
    let (mut inherited, mut seen) = (Vec::new(), BTreeSet::new());
    while let Some((item, blamed)) = pending.pop() {
        let old_needs = items[item].old_needs.clone();
        let groups = old_needs.groups().iter().filter(|group| seen.insert(group.identity()));
        for &dependency in groups.flat_map(|group| group.iter()).chain(old_needs.loose()) {
            if items[dependency].deletes && !std::mem::replace(&mut reached[dependency], true) {
                pending.push((dependency, blamed));
                if items[dependency].applies {
                    items[dependency].create_first = true;
                    inherited.push((dependency, blamed));
                }
            }
        }
    }
    inherited
}

/// The step that each node of the graph stands for: two for each item, and then those that links add.
struct Nodes {
    step_ids: Vec<StepId>,
    added: BTreeMap<StepId, NodeIndex>,
}

impl Nodes {
    fn new(items: usize) -> Self {
        let step_ids = (0..items).flat_map(|item| [(item, Phase::Apply), (item, Phase::Delete)]).collect();
        Self { step_ids, added: BTreeMap::new() }
    }

    fn at(&mut self, step_id: StepId) -> NodeIndex {
        match step_id {
            (item, Phase::Prepare | Phase::Apply) => apply(item),
            (item, Phase::Delete) => delete(item),
            _ => *self.added.entry(step_id).or_insert_with(|| {
                self.step_ids.push(step_id);
                NodeIndex::new(self.step_ids.len() - 1)
            }),
        }
    }
}

fn graph_of<'a>(nodes: usize, edges: impl IntoIterator<Item = &'a Edge>) -> DiGraph<(), Strength> {
    let mut graph = DiGraph::new();
    for _ in 0..nodes {
        graph.add_node(());
    }
    graph.extend_with_edges(edges.into_iter().map(|&(strength, from, to)| (from, to, strength)));
    graph
}

/// For each node, a number that it shares with just those that are in a cycle with it.
pub(super) fn components(nodes: usize, edges: &[Edge]) -> Vec<usize> {
    let mut component = vec![0; nodes];
    for (number, nodes) in kosaraju_scc(&graph_of(nodes, edges)).iter().enumerate() {
        nodes.iter().for_each(|node| component[node.index()] = number);
    }
    component
}

/// Keeps as many edges as fit without a cycle, the strongest first. Returns the others too.
fn break_cycles(nodes: usize, edges: &[Edge]) -> (DiGraph<(), Strength>, Vec<Edge>) {
    let component = components(nodes, edges);
    let (safe, cyclic): (Vec<Edge>, Vec<Edge>) =
        edges.iter().partition(|(_, from, to)| component[from.index()] != component[to.index()]);
    // Only edges inside a component can close a cycle, so the others stay out of the searches.
    let mut graph = graph_of(nodes, []);
    let mut space = DfsSpace::new(&graph);
    let mut dropped = Vec::new();
    for (strength, from, to) in cyclic {
        match has_path_connecting(&graph, to, from, Some(&mut space)) {
            true => dropped.push((strength, from, to)),
            false => drop(graph.add_edge(from, to, strength)),
        }
    }
    graph.extend_with_edges(safe.into_iter().map(|(strength, from, to)| (from, to, strength)));
    (graph, dropped)
}

/// A rollout's link that is dropped is not reported in [`Order::unmet`]. [`super::audit`] finds out whether
/// that matters.
pub fn order(items: &[Item], links: &[Link]) -> Order {
    let (mut nodes, mut edges) = (Nodes::new(items.len()), rules::edges(items));
    edges.extend(links.iter().map(|&(strength, from, to)| (strength, nodes.at(from), nodes.at(to))));
    let waits = nodes.added.iter().filter(|((_, phase), _)| *phase == Phase::Await);
    edges.extend(waits.map(|(&(item, _), &node)| (Strength::Required, apply(item), node)));
    let joins = bundles::add(rules::bundles(items), nodes.step_ids.len(), &mut edges);
    edges.retain(|(_, from, to)| from != to);
    // Among equals the order of deletes holds, since a delete often frees what an update would have.
    let deletes = |node: NodeIndex| matches!(nodes.step_ids.get(node.index()), Some((_, Phase::Delete)));
    edges.sort_unstable_by_key(|&(strength, from, to)| (strength, !(deletes(from) && deletes(to)), from, to));
    edges.dedup();
    let (graph, dropped) = break_cycles(nodes.step_ids.len() + joins, &edges);
    let item_of = |node: NodeIndex| nodes.step_ids[node.index()].0;
    let missed = dropped
        .into_iter()
        .filter(|(strength, ..)| matches!(strength, Strength::Required | Strength::Expected));
    let unmet = missed.map(|(_, from, to)| (item_of(from), item_of(to))).collect();
    let sorted = toposort(&graph, None).expect("the cycles have been broken");
    let mut position = vec![0; sorted.len()];
    let (mut steps, mut joins) = (Vec::with_capacity(sorted.len()), BTreeSet::new());
    for node in sorted {
        let earlier = || graph.edges_directed(node, Direction::Incoming);
        let mut after: Vec<_> = earlier().map(|edge| position[edge.source().index()]).collect();
        let Some(&(at, phase)) = nodes.step_ids.get(node.index()) else {
            position[node.index()] = steps.len();
            joins.insert(steps.len());
            steps.push(Step { item: 0, phase: Phase::Apply, barrier: true, after });
            continue;
        };
        let item = &items[at];
        let step = |phase, acts: bool, after| Step { item: at, phase, barrier: !acts, after };
        if phase == Phase::Apply && item.prepares {
            let is_input = |edge: &EdgeReference<'_, Strength>| match edge.weight() {
                Strength::Required => true,
                Strength::Expected => !item.implied.iter().any(|&one| apply(one) == edge.source()),
                _ => false,
            };
            after.push(steps.len());
            let inputs = earlier().filter(is_input).map(|edge| position[edge.source().index()]);
            steps.push(step(Phase::Prepare, true, inputs.collect()));
        }
        position[node.index()] = steps.len();
        let acts = match phase {
            Phase::Apply => item.applies,
            Phase::Delete => item.deletes,
            Phase::Fetched | Phase::Open | Phase::Close => false,
            _ => true,
        };
        steps.push(step(phase, acts, after));
        if phase == Phase::Apply && item.awaited && !nodes.added.contains_key(&(at, Phase::Await)) {
            steps.push(step(Phase::Await, true, vec![position[node.index()]]));
        }
    }
    Order { steps, unmet, joins, ..Order::default() }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::Phase::{Apply, Delete};
    use super::*;
    use crate::lang::Group;

    fn order(items: &[Item]) -> Order {
        super::order(items, &[])
    }

    /// Whether `first` is sure to have ended when `second` starts.
    fn precedes(order: &Order, first: (usize, Phase), second: (usize, Phase)) -> bool {
        let find = |wanted| order.steps.iter().position(|step| (step.item, step.phase) == wanted).unwrap();
        crate::graph::audit::Auditor::new(order, |_| true).precedes(find(first), find(second))
    }

    fn item(applies: bool, deletes: bool, needs: &[usize], old_needs: &[usize]) -> Item {
        let [needs, old_needs] = [needs, old_needs].map(|all| all.iter().copied().collect());
        Item { applies, deletes, needs, old_needs, ..Item::default() }
    }

    #[test]
    fn a_user_lets_go_before_what_it_used_is_deleted() {
        let order = order(&[item(false, true, &[], &[]), item(true, false, &[], &[0])]);
        assert!(precedes(&order, (1, Apply), (0, Delete)));
    }

    #[test]
    fn a_deposed_object_stays_until_its_successor_is_made() {
        let deposed = Item { successor: Some(1), ..item(false, true, &[], &[]) };
        assert!(precedes(&order(&[deposed, item(true, false, &[], &[])]), (1, Apply), (0, Delete)));
    }

    #[test]
    fn creating_first_spreads_along_the_whole_chain() {
        let last = Item { create_first: true, ..item(true, true, &[1], &[1]) };
        let mut items = [item(true, true, &[], &[]), item(true, true, &[0], &[0]), last];
        assert_eq!(spread_create_first(&mut items), [(1, 2), (0, 2)]);
    }

    #[test]
    fn unrelated_items_do_not_wait_for_each_other() {
        let order =
            order(&[item(true, false, &[], &[]), item(true, false, &[], &[]), item(true, false, &[0], &[])]);
        assert!(precedes(&order, (0, Apply), (2, Apply)));
        assert!(!precedes(&order, (1, Apply), (2, Apply)));
    }

    #[test]
    fn preparing_skips_implied_edges_and_nothing_waits_for_ready() {
        let staged = |implied: &[usize]| Item {
            prepares: true,
            awaited: true,
            implied: implied.to_vec(),
            ..item(true, false, &[0], &[])
        };
        let order = order(&[item(true, false, &[], &[]), staged(&[]), staged(&[1])]);
        assert!(
            precedes(&order, (0, Apply), (2, Phase::Prepare))
                && !precedes(&order, (1, Apply), (2, Phase::Prepare))
        );
        assert!(
            precedes(&order, (1, Apply), (2, Apply)) && precedes(&order, (2, Phase::Prepare), (2, Apply))
        );
        assert!(
            precedes(&order, (2, Apply), (2, Phase::Await))
                && !precedes(&order, (1, Phase::Await), (2, Apply))
        );
    }

    #[test]
    fn an_order_that_cannot_be_had_is_reported() {
        // 1 was made from 0, which is replaced by deleting first; 2 can leave 1 only for the new 0.
        let order =
            order(&[item(true, true, &[], &[]), item(false, true, &[], &[0]), item(true, false, &[0], &[1])]);
        assert_eq!(order.unmet, [(2, 1)]);
        let order = self::order(&[
            item(true, true, &[], &[]),
            item(true, false, &[0], &[2]),
            item(false, true, &[], &[0]),
        ]);
        assert_eq!(order.unmet, [(1, 2)]);
    }

    #[test]
    fn edges_between_whole_blocks_are_their_sum() {
        let block = SharedSet::of([], [Group::new(0..500)]);
        let user = Item { needs: block.clone(), old_needs: block, ..item(true, true, &[], &[]) };
        let order = order(&[vec![item(true, true, &[], &[]); 500], vec![user; 500]].concat());
        assert_eq!(order.steps.iter().map(|step| step.after.len()).sum::<usize>(), 3000);
        assert!(precedes(&order, (499, Apply), (700, Apply)) && precedes(&order, (700, Delete), (3, Delete)));
    }

    #[test]
    fn a_join_is_not_taken_for_a_step_in_a_turn() {
        let user = Item { needs: SharedSet::of([], [Group::new(0..2)]), ..item(true, false, &[], &[]) };
        let items = [vec![item(true, false, &[], &[]); 2], vec![user; 2]].concat();
        let turn = [Phase::Open, Apply, Phase::Close].map(|phase| (0, phase));
        let links = turn.windows(2).map(|pair| (Strength::Pacing, pair[0], pair[1])).collect();
        let layout = crate::graph::window::Layout { widths: vec![1], turns: vec![(0, vec![0])], links };
        let order = super::order(&items, &layout.links);
        assert_eq!((order.joins.len(), layout.place(&order).map(|all| all.turns.len())), (1, Some(1)));
    }

    /// Items with any actions, and with groups among their needs. The old needs may form cycles.
    fn items_with_groups() -> impl Strategy<Value = Vec<Item>> {
        let groups = prop::collection::vec(prop::collection::vec(0..10usize, 1..5), 3);
        let items = prop::collection::vec((prop::array::uniform4(prop::bool::ANY), 0..3usize, 0..5usize), 10);
        (groups, items).prop_map(|(groups, items)| {
            let groups = Vec::from_iter(groups.into_iter().map(Group::new));
            let item = |(at, (flags, new, old)): (usize, ([bool; 4], usize, usize))| {
                let [applies, deletes, create_first, prepares] = flags;
                let earlier = groups.get(new).filter(|group| group.iter().all(|&other| other < at));
                let [needs, old_needs] =
                    [earlier, groups.get(old)].map(|one| SharedSet::of([], one.cloned()));
                Item { applies, deletes, create_first, prepares, needs, old_needs, ..Item::default() }
            };
            items.into_iter().enumerate().map(item).collect()
        })
    }

    /// For each step, those that it waits for, itself or through a join.
    fn waits(order: &Order) -> BTreeMap<StepId, BTreeSet<StepId>> {
        let id = |at: &usize| (order.steps[*at].item, order.steps[*at].phase);
        let behind =
            |at: &usize| if order.joins.contains(at) { order.steps[*at].after.clone() } else { vec![*at] };
        let own = (0..order.steps.len()).filter(|at| !order.joins.contains(at));
        own.map(|at| (id(&at), order.steps[at].after.iter().flat_map(behind).map(|at| id(&at)).collect()))
            .collect()
    }

    /// Items whose config has not changed its edges: each is kept, updated, replaced or created.
    fn stable_items() -> impl Strategy<Value = Vec<Item>> {
        prop::collection::vec((0..5u8, prop::collection::vec(any::<prop::sample::Index>(), 0..3)), 1..12)
            .prop_map(|all| {
                let mut items: Vec<Item> = Vec::new();
                let mut existed = Vec::new();
                for (at, (kind, picks)) in all.into_iter().enumerate() {
                    let needs: Vec<_> = picks.iter().filter(|_| at > 0).map(|pick| pick.index(at)).collect();
                    existed.push(kind != 4);
                    let old_needs: Vec<_> =
                        needs.iter().copied().filter(|&other| existed[at] && existed[other]).collect();
                    items.push(Item {
                        create_first: kind == 3,
                        ..item(kind > 0, kind == 2 || kind == 3, &needs, &old_needs)
                    });
                }
                items
            })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn groups_give_the_order_that_single_edges_give(mut items in items_with_groups()) {
            let mut plain = items.clone();
            for item in &mut plain {
                item.needs = item.needs.iter().copied().collect();
                item.old_needs = item.old_needs.iter().copied().collect();
            }
            prop_assert_eq!(spread_create_first(&mut items), spread_create_first(&mut plain));
            let (grouped, plain) = (order(&items), order(&plain));
            prop_assert_eq!((waits(&grouped), grouped.unmet), (waits(&plain), plain.unmet));
        }

        #[test]
        fn nothing_is_used_before_it_exists_or_deleted_before_its_users(mut items in stable_items()) {
            spread_create_first(&mut items);
            let order = order(&items);
            for (at, item) in items.iter().enumerate() {
                for &other in &item.needs {
                    prop_assert!(precedes(&order, (other, Apply), (at, Apply)));
                }
                if item.deletes {
                    prop_assert_eq!(precedes(&order, (at, Apply), (at, Delete)), item.create_first);
                    prop_assert_eq!(precedes(&order, (at, Delete), (at, Apply)), !item.create_first);
                }
                for &other in item.old_needs.iter().filter(|&&other| item.deletes && items[other].deletes) {
                    let reported = order.unmet.contains(&(at, other));
                    prop_assert!(precedes(&order, (at, Delete), (other, Delete)) || reported);
                }
            }
            prop_assert!(order.steps.iter().enumerate().all(|(at, step)| step.after.iter().all(|&earlier| earlier < at)));
        }
    }
}
