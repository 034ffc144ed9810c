//! Edits of state that touch no object.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Result, Stack};
use crate::graph::{Address, Selector};
use crate::lang::{Code, Diagnostic, did_you_mean};
use crate::state::{ObjectKey, Pin, Record, State, random_id};

fn addresses(state: &State) -> BTreeSet<&Address> {
    state.objects.keys().map(|key| &key.address).collect()
}

fn nothing_at(state: &State, selector: &Selector) -> Diagnostic {
    let hint = did_you_mean(&selector.to_string(), addresses(state).into_iter().map(Address::to_string));
    Code::UnknownName
        .error(format!("state has nothing at `{selector}`"))
        .hint(hint.unwrap_or("`kplan state list` shows what it has.".into()))
}

/// The stored addresses under any of `selectors`, or all. Each selector must name something.
pub fn matching(state: &State, selectors: &[Selector]) -> Result<Vec<Address>> {
    let all = addresses(state);
    if let Some(idle) =
        selectors.iter().find(|selector| !all.iter().any(|address| selector.contains(address)))
    {
        return Err(nothing_at(state, idle).into());
    }
    let selected = |address: &&Address| {
        selectors.is_empty() || selectors.iter().any(|selector| selector.contains(address))
    };
    Ok(all.into_iter().filter(selected).cloned().collect())
}

/// Drops the records at `addresses`, deposed and unfinished ones too.
pub fn forget(state: &mut State, addresses: &[Address]) {
    let addresses: BTreeSet<_> = addresses.iter().collect();
    let keys: Vec<_> = state.objects.keys().filter(|key| addresses.contains(&key.address)).cloned().collect();
    keys.iter().for_each(|key| crate::plan::forget(crate::providers::catalog(), state, key));
    state.intents.retain(|_, intent| !addresses.contains(&intent.address));
}

/// Renames as a `moved` block would. Returns the new address of each old one.
pub fn relocate(state: &mut State, from: &Selector, to: &Selector) -> Result<BTreeMap<Address, Address>> {
    from.can_become(to).map_err(|reason| Code::Usage.error(reason))?;
    let mut stored = addresses(state);
    stored.extend(state.intents.values().map(|intent| &intent.address));
    let moves: BTreeMap<_, _> =
        stored.iter().filter_map(|&old| Some((old.clone(), from.moved_to(to, old)?))).collect();
    if moves.is_empty() {
        return Err(nothing_at(state, from).into());
    }
    if let Some(taken) = moves.values().find(|new| stored.contains(new) && !moves.contains_key(new)) {
        return Err(Code::Conflict
            .error(format!("state has an object at {taken} already"))
            .hint("Move that one away first.")
            .into());
    }
    state.rename(&moves);
    Ok(moves)
}

impl Stack {
    /// Gives a new stack the records and pins that it takes over from another tool.
    pub fn inherit(
        &self,
        objects: BTreeMap<ObjectKey, Arc<Record>>,
        pins: BTreeMap<String, Pin>,
    ) -> Result<()> {
        let mut lock = self.read_lock()?;
        let stack_id = Some(lock.id.get_or_insert_with(random_id).clone());
        if !objects.is_empty() {
            let mut store = self.open_store("migrate", |_| {})?;
            let state = State { stack_id, objects, ..store.state().clone() };
            store.commit(store.state().mutations_to(&state))?;
            store.close()?;
        }
        lock.pins.extend(pins);
        self.write_lock(&lock)
    }
}
