//! Random pools, with random edges from outside, run in random orders and with random failures.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::graph::audit::{Auditor, Seat};
use crate::graph::{Item, Order, order};

/// The items of a unit, from its first.
const SERVER: usize = 0;
const FRONT: usize = 1;
const NODE: usize = 2;

#[derive(Clone, Debug)]
struct Case {
    /// `None` for a unit that does not change.
    ways: Vec<Option<Way>>,
    budget: Budget,
    /// Items outside the pool, each updated from these.
    outsiders: Vec<Vec<prop::sample::Index>>,
    /// Which of the ready steps starts or ends next, and whether it fails.
    dice: Vec<(prop::sample::Index, bool)>,
}

fn cases(most_outsiders: usize) -> impl Strategy<Value = Case> {
    let ways =
        [None, Some(Way::Add), Some(Way::Surge), Some(Way::Swap), Some(Way::InPlace), Some(Way::Remove)];
    let limits = (0..3usize, prop::option::of(1..3usize), any::<bool>());
    let index = any::<prop::sample::Index>;
    (
        prop::collection::vec(prop::sample::select(ways.to_vec()), 1..7),
        limits,
        prop::collection::vec(prop::collection::vec(index(), 1..5), 0..=most_outsiders),
        prop::collection::vec((index(), prop::bool::weighted(0.01)), 400),
    )
        .prop_map(|(ways, (surge, unavailable, one_by_one), outsiders, dice)| {
            let limits =
                Limits { surge: Some(Amount::Count(surge)), unavailable: unavailable.map(Amount::Count) };
            Case { budget: limits.budget(ways.len(), one_by_one), ways, outsiders, dice }
        })
}

fn unit(member: usize, way: Way) -> Unit {
    let [server, front, node] = [SERVER, FRONT, NODE].map(|part| 3 * member + part);
    let when = |holds: bool, item| Vec::from_iter(holds.then_some(item));
    let (arrives, deleted) = (way != Way::Remove, matches!(way, Way::Surge | Way::Swap | Way::Remove));
    Unit {
        may_swap: true,
        old: (way != Way::Add).then_some(node),
        new: arrives.then_some(node),
        checks: true,
        drains: true,
        awaited: true,
        deleted_fronts: when(deleted, front),
        paused_fronts: when(way == Way::InPlace, front),
        applied_fronts: when(arrives && way != Way::InPlace, front),
        awaited_fronts: when(arrives, front),
        deleted_parts: when(deleted, server),
        applied_parts: when(arrives, server),
        ..Unit::new(way, member)
    }
}

/// The order, and the way that each unit has been given.
fn arrange(case: &Case) -> (Order, Vec<Option<Way>>) {
    let mut units: Vec<_> =
        case.ways.iter().enumerate().filter_map(|(at, way)| Some(unit(at, (*way)?))).collect();
    units.sort_by_key(|unit| unit.way.rank());
    let batches = batches(units, case.budget);
    let mut ways = case.ways.clone();
    batches.iter().flatten().for_each(|unit| ways[unit.member] = Some(unit.way));
    let mut items = Vec::new();
    for (member, way) in ways.iter().enumerate() {
        for part in [SERVER, FRONT, NODE] {
            let server = Vec::from_iter((part != SERVER).then_some(3 * member));
            let is = |ways: &[Way]| way.is_some_and(|way| ways.contains(&way));
            items.push(Item {
                applies: is(&[Way::Add, Way::Surge, Way::Swap]) || (is(&[Way::InPlace]) && part == SERVER),
                deletes: is(&[Way::Surge, Way::Swap, Way::Remove]),
                create_first: is(&[Way::Surge]),
                needs: if is(&[Way::Remove]) { Vec::new() } else { server.clone() },
                needed: if is(&[Way::Add]) { Vec::new() } else { server },
                ..Item::default()
            });
        }
    }
    for picks in &case.outsiders {
        let mut needs: Vec<_> = picks.iter().map(|pick| pick.index(3 * ways.len())).collect();
        needs.retain(|item| ways[item / 3] != Some(Way::Remove));
        items.push(Item { applies: true, needed: needs.clone(), needs, ..Item::default() });
    }
    let links = links(batches.iter().map(|batch| (&batch[..], case.budget.one_by_one)));
    (order(&items, &links), ways)
}

fn seats(order: &Order, ways: &[Option<Way>]) -> Vec<Seat> {
    let seat = |(member, way): (usize, &Option<Way>)| {
        let own = order.steps.iter().enumerate().filter(|(_, step)| step.item / 3 == member && !step.barrier);
        let find = |wanted: &dyn Fn(usize, crate::graph::Phase) -> bool| -> Vec<usize> {
            own.clone().filter(|(_, step)| wanted(step.item % 3, step.phase)).map(|(at, _)| at).collect()
        };
        let in_place = *way == Some(Way::InPlace);
        Seat {
            up: *way != Some(Way::Add),
            taken: *way != Some(Way::Add),
            stops: find(&|_, phase| matches!(phase, Withdraw | Delete) || (in_place && phase == Apply)),
            resumes: find(&|_, phase| phase == Await),
            leaves: find(&|part, phase| (part, phase) == (SERVER, Delete)).pop(),
            enters: find(&|part, phase| (part, phase) == (SERVER, Apply) && !in_place).pop(),
        }
    };
    ways.iter().enumerate().map(seat).collect()
}

/// Runs the order as the executor may, and gives the least number in service at any time.
fn run(order: &Order, seats: &[Seat], dice: &[(prop::sample::Index, bool)]) -> usize {
    let count = order.steps.len();
    let (mut started, mut ended, mut succeeded) =
        (vec![false; count], vec![false; count], vec![false; count]);
    let mut least = usize::MAX;
    for (pick, fails) in dice {
        let serves = |seat: &&Seat| {
            let is_back = !seat.resumes.is_empty() && seat.resumes.iter().all(|&step| succeeded[step]);
            is_back || (seat.up && !seat.stops.iter().any(|&step| started[step]))
        };
        least = least.min(seats.iter().filter(serves).count());
        let can_move =
            |&at: &usize| !ended[at] && order.steps[at].after.iter().all(|&earlier| succeeded[earlier]);
        let movable: Vec<_> = (0..count).filter(can_move).collect();
        if movable.is_empty() {
            break;
        }
        let at = *pick.get(&movable);
        if std::mem::replace(&mut started[at], true) {
            (ended[at], succeeded[at]) = (true, !fails);
        }
    }
    least
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 1000, ..ProptestConfig::default() })]

    #[test]
    fn no_run_has_fewer_in_service_than_the_budget_or_the_audit_says(case in cases(2)) {
        let (order, ways) = arrange(&case);
        let seats = seats(&order, &ways);
        let service = Auditor::new(&order).service(&seats);
        prop_assert!(run(&order, &seats, &case.dice) >= service.least);
        let must_stop = ways.iter().any(|way| matches!(way, Some(Way::Swap | Way::InPlace)));
        let allowed = case.budget.unavailable.unwrap_or(usize::from(must_stop));
        // An outsider can leave no safe order, and then the audit must say so rather than hide it.
        if case.outsiders.is_empty() || !must_stop {
            prop_assert!(service.least + allowed >= service.before.min(service.after), "{service:?}");
        }
    }

    #[test]
    fn each_unit_keeps_its_own_order_and_the_surge_is_bounded(case in cases(0)) {
        let (order, ways) = arrange(&case);
        let (seats, mut auditor) = (seats(&order, &ways), Auditor::new(&order));
        prop_assert!(order.unmet.is_empty() && auditor.surge(&seats) <= case.budget.surge);
        let step = |item, phase| order.steps.iter().position(|step| (step.item, step.phase) == (item, phase)).unwrap();
        for (member, way) in ways.iter().enumerate() {
            let leave = [(NODE, Check), (FRONT, Delete), (NODE, Withdraw), (NODE, Delete), (SERVER, Delete)];
            let arrive = [(SERVER, Apply), (FRONT, Apply), (NODE, Apply), (NODE, Await), (FRONT, Await)];
            let in_place = [(NODE, Check), (FRONT, Withdraw), (NODE, Withdraw), (SERVER, Apply), (NODE, Await), (FRONT, Await)];
            let wanted = match way {
                Some(Way::Add) => arrive.to_vec(),
                Some(Way::Surge) => [arrive, leave].concat(),
                Some(Way::Swap) => [leave, arrive].concat(),
                Some(Way::InPlace) => in_place.to_vec(),
                Some(_) => leave.to_vec(),
                None => Vec::new(),
            };
            let steps: Vec<_> = wanted.into_iter().map(|(part, phase)| step(3 * member + part, phase)).collect();
            prop_assert!(steps.windows(2).all(|pair| auditor.precedes(pair[0], pair[1])), "{member}");
        }
        if case.budget.one_by_one {
            let is_membership = |&at: &usize| {
                let step = &order.steps[at];
                !step.barrier && step.item % 3 == NODE && matches!(step.phase, Apply | Delete)
            };
            prop_assert_eq!(auditor.overlap((0..order.steps.len()).filter(is_membership).collect()), None);
        }
    }
}

#[test]
fn the_audit_catches_an_order_without_links() {
    let replaced = Item { applies: true, deletes: true, ..Item::default() };
    let order = order(&[replaced.clone(), replaced.clone(), replaced], &[]);
    let step = |item, phase| order.steps.iter().position(|step| (step.item, step.phase) == (item, phase));
    let seat = |item| Seat {
        up: true,
        taken: true,
        stops: Vec::from_iter(step(item, Delete)),
        resumes: Vec::from_iter(step(item, Apply)),
        leaves: step(item, Delete),
        enters: step(item, Apply),
    };
    let (seats, mut auditor) = ([0, 1, 2].map(seat), Auditor::new(&order));
    assert_eq!(auditor.service(&seats).least, 0);
    assert_eq!(auditor.shortfall(&seats).map(|short| (short.healthy, short.voters)), Some((0, 2)));
    assert!(auditor.overlap(seats.iter().filter_map(|seat| seat.leaves).collect()).is_some());
}

#[test]
fn shares_round_towards_safety_and_never_to_a_standstill() {
    let budget = |surge, unavailable| {
        let budget =
            Limits { surge: Amount::parse(surge), unavailable: Amount::parse(unavailable) }.budget(10, false);
        (budget.surge, budget.unavailable)
    };
    assert_eq!(
        [budget("25%", "25%"), budget("0", "5%"), budget("", "")],
        [(3, Some(2)), (0, Some(1)), (1, None)]
    );
    assert_eq!(["-1", "1.5", "101%", "x"].map(Amount::parse), [None; 4]);
}
