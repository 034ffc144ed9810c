//! Where `moved` blocks, and adding or removing `count`, take each stored object.

use std::collections::{BTreeMap, BTreeSet};

use crate::config::{Module, Moved, Repetition};
use crate::graph::{Address, InstanceKey, ModulePath};
use crate::lang::{Diagnostic, Diagnostics};
use crate::state::{ObjectKey, State};

/// The new address of each one that moves, among those in `state` and those of objects now `gone`.
pub(super) fn destinations<'a>(
    root: &Module,
    state: &'a State,
    gone: impl Iterator<Item = &'a ObjectKey>,
) -> Result<BTreeMap<Address, Address>, Diagnostics> {
    let stored: BTreeSet<_> = state.objects.keys().map(|key| &key.address).collect();
    let mut destinations = BTreeMap::new();
    let mut arrivals = BTreeMap::new();
    for address in stored.iter().copied().chain(gone.map(|key| &key.address)) {
        let (mut destination, last) = follow(root, address)?;
        if let Some(implied) = implied(root, &destination).filter(|implied| !stored.contains(implied)) {
            destination = implied;
        }
        if stored.contains(address)
            && let Some((other, other_last)) = arrivals.insert(destination.clone(), (address, last))
            && other != address
        {
            let fault = Diagnostic::error(format!("{other} and {address} would both be at {destination}"))
                .hint("Correct the `moved` block, or drop one of them from state with `kplan state rm`.");
            return Err(last
                .iter()
                .chain(&other_last)
                .fold(fault, |fault, moved| fault.at(&moved.span))
                .into());
        }
        if destination != *address {
            destinations.insert(address.clone(), destination);
        }
    }
    Ok(destinations)
}

/// Follows a chain of moves, each at most once. Returns the end, and the last move.
fn follow<'a>(root: &'a Module, start: &Address) -> Result<(Address, Option<&'a Moved>), Diagnostics> {
    let mut address = start.clone();
    let mut used: Vec<&Moved> = Vec::new();
    while let Some((moved, next)) = next_move(root, &address, &used) {
        used.push(moved);
        if next == *start {
            let fault = Diagnostic::error(format!("these moves take {start} back to where it began"));
            return Err(used.iter().fold(fault, |fault, moved| fault.at(&moved.span)).into());
        }
        address = next;
    }
    Ok((address, used.last().copied()))
}

fn next_move<'a>(root: &'a Module, address: &Address, used: &[&Moved]) -> Option<(&'a Moved, Address)> {
    let mut module = root;
    for depth in 0..=address.module.0.len() {
        for moved in
            module.moved.iter().filter(|moved| !used.iter().any(|earlier| std::ptr::eq(*earlier, *moved)))
        {
            let base = ModulePath(address.module.0[..depth].to_vec());
            let (from, to) = (moved.from.under(&base), moved.to.under(&base));
            // A module that moves into itself must not take along what has arrived already.
            let arrived = to.module().0.len() > from.module().0.len() && to.contains(address);
            if let Some(next) = from.moved_to(&to, address).filter(|_| !arrived) {
                return Some((moved, next));
            }
        }
        module = &module.calls.get(&address.module.0.get(depth)?.name)?.module;
    }
    None
}

fn implied(root: &Module, address: &Address) -> Option<Address> {
    if !matches!(address.key, InstanceKey::None | InstanceKey::Index(0)) {
        return None;
    }
    match (&root.resource(address)?.repetition, &address.key) {
        (Repetition::Count(_), InstanceKey::None) => Some(address.with_key(InstanceKey::Index(0))),
        (Repetition::Single, InstanceKey::Index(_)) => Some(address.with_key(InstanceKey::None)),
        _ => None,
    }
}
