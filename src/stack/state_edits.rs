//! Edits of state that change no real object: `state mv`, `state rm`, and the state after `kplan migrate`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::pins::Pins;
use super::{Result, Stack};
use crate::graph::{Address, Selector};
use crate::lang::{Code, Diagnostic, did_you_mean};
use crate::plan;
use crate::providers::catalog;
use crate::state::{ObjectKey, Record, State, Store, random_id};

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
    let is_unmatched = |selector: &&Selector| !all.iter().any(|address| selector.contains(address));
    if let Some(unmatched) = selectors.iter().find(is_unmatched) {
        return Err(nothing_at(state, unmatched).into());
    }
    let selected = |at: &&Address| selectors.is_empty() || selectors.iter().any(|one| one.contains(at));
    Ok(all.into_iter().filter(selected).cloned().collect())
}

fn relocate(state: &mut State, from: &Selector, to: &Selector) -> Result<BTreeMap<Address, Address>> {
    from.can_become(to).map_err(|reason| Code::Usage.error(reason))?;
    let mut stored = addresses(state);
    stored.extend(state.intents.values().map(|intent| &intent.address));
    let moves: BTreeMap<_, _> =
        stored.iter().filter_map(|&old| Some((old.clone(), from.moved_to(to, old)?))).collect();
    if moves.is_empty() {
        return Err(nothing_at(state, from).into());
    }
    if let Some(taken) = moves.values().find(|new| stored.contains(new) && !moves.contains_key(new)) {
        let error = Code::Conflict.error(format!("state has an object at {taken} already"));
        return Err(error.hint("Move that one away first.").into());
    }
    state.rename(&moves);
    Ok(moves)
}

impl Stack {
    /// Drops the records under `selectors`, deposed and unfinished ones too. Returns their addresses.
    pub async fn forget(&self, selectors: &[Selector]) -> Result<Vec<Address>> {
        let forget = |state: &mut State| {
            let addresses = BTreeSet::from_iter(matching(state, selectors)?);
            let keys =
                Vec::from_iter(state.objects.keys().filter(|key| addresses.contains(&key.address)).cloned());
            keys.iter().for_each(|key| plan::forget(catalog(), state, key));
            state.intents.retain(|_, intent| !addresses.contains(&intent.address));
            Ok(Vec::from_iter(addresses))
        };
        self.edit("state rm", forget).await
    }

    /// Renames as a `moved` block would. Returns the new address of each old one.
    pub async fn rename(&self, from: &Selector, to: &Selector) -> Result<BTreeMap<Address, Address>> {
        self.edit("state mv", |state| relocate(state, from, to)).await
    }

    /// Commits what `change` does to the state.
    async fn edit<T>(&self, command: &str, change: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        let edit = async |store: &mut Store| {
            self.require_own(store.state())?;
            let mut state = store.state().clone();
            let result = change(&mut state)?;
            store.commit(store.state().mutations_to(&state))?;
            Ok(result)
        };
        self.with_store(command, edit).await
    }

    /// Gives a new stack the records and pins that it takes over from another tool.
    pub fn seed(&self, objects: BTreeMap<ObjectKey, Arc<Record>>, pins: Pins) -> Result<()> {
        let mut lock = self.read_lock()?;
        let stack_id = Some(lock.id.get_or_insert_with(random_id).clone());
        if !objects.is_empty() {
            let mut store = self.open_store("migrate")?;
            let state = State { stack_id, objects, ..store.state().clone() };
            store.commit(store.state().mutations_to(&state))?;
            store.close()?;
        }
        lock.pins.extend(pins);
        self.write_lock(&lock)
    }
}
