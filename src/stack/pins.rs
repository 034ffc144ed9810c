//! Works out which pins are in effect, and moves them for `kplan update`.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::planning::PlanMode;
use super::{LOCK_FILE, PlanRequest, Result, Stack, git};
use crate::config::Module;
use crate::graph::Selector;
use crate::lang::{Code, Diagnostic, did_you_mean};
use crate::plan::{Options, Repin};
use crate::state::{Attributes, LockFile, Pin, StackLock, State};

pub(super) type Pins = BTreeMap<String, Pin>;

/// What `update` has done to one pin.
pub struct PinMove {
    pub name: String,
    pub from: Option<Attributes>,
    pub to: Option<Attributes>,
}

/// The lock file's pins, and then those of state.
pub(super) fn effective(lock: &StackLock, state: &State) -> Pins {
    let mut pins = lock.pins.clone();
    for (name, applied) in &state.pins {
        match lock.pins.get(name) {
            None => pins.insert(name.clone(), applied.clone()),
            // The applied pin is kept under another name, so that planning an edit of the query and then
            // undoing it leads back to it.
            Some(locked) if locked.query != applied.query => pins.insert(format!("~{name}"), applied.clone()),
            Some(_) => None,
        };
    }
    pins
}

/// For `--locked`: fails unless the lock file has every pin in `used`.
pub(super) fn require_locked(lock: &StackLock, used: &Pins) -> Result<()> {
    let mut missing = used.keys().filter(|name| lock.pins.get(*name) != used.get(*name)).peekable();
    match missing.peek() {
        None => Ok(()),
        Some(_) => Err(outdated_lock(format!("It has no pin for: {}.", missing.join(", "))).into()),
    }
}

pub(super) fn outdated_lock(detail: String) -> Diagnostic {
    Code::State
        .error(format!("{LOCK_FILE} is not up to date, and `--locked` forbids changing it"))
        .detail(detail)
        .hint(format!("Run `kplan plan` without `--locked`, and commit {LOCK_FILE}."))
}

/// The names of the pins of the git modules at or under `selectors`.
fn module_pin_names(root: &Module, selectors: &[Selector]) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for selector in selectors {
        let Selector::Module(path) = selector else { continue };
        let last = root.along(path).nth(path.0.len() - 1).zip(path.0.last());
        let Some(call) = last.and_then(|((_, caller), step)| caller.calls.get(&step.name)) else { continue };
        let inner = call.module.tree().into_iter().flat_map(|module| module.calls.values());
        names.extend(inner.chain([call]).filter_map(|call| Some(call.git.as_ref()?.pin_name())));
    }
    names
}

impl Stack {
    /// Moves the selected pins, or all, to the newest answers or to those of the stack `like`. It
    /// changes nothing but the lock file.
    pub async fn update(&self, selected: Vec<Selector>, like: Option<&str>) -> Result<Vec<PinMove>> {
        let (state, mut lock) = (self.read_state()?, self.read_lock()?);
        let like = like.map(|other| self.pins_of(other)).transpose()?;
        let before = effective(&lock, &state);
        let mut pins = before.clone();
        let moving: BTreeSet<_> = if selected.is_empty() {
            let all = before.iter().chain(like.iter().flatten());
            all.filter(|(_, pin)| pin.kind == git::KIND).map(|(name, _)| name.clone()).collect()
        } else {
            module_pin_names(&self.load(self.sources(), &before)?.config.root, &selected)
        };
        for name in moving {
            match &like {
                None => drop(pins.remove(&name)),
                Some(theirs) => pins.extend(theirs.get(&name).map(|pin| (name, pin.clone()))),
            }
        }
        let everything = selected.is_empty();
        let options = Options { repin: Some(Repin { selected, like }), ..Options::default() };
        let request = PlanRequest { options, no_refresh: true, locked: false };
        let used = self.plan_unchecked(state, &mut lock, pins, &request, PlanMode::PinsOnly).await?.pins;
        let mut moves = Vec::new();
        for (name, pin) in &used {
            let from = before.get(name).map(|old| old.answer.clone());
            if from.as_ref() != Some(&pin.answer) {
                moves.push(PinMove { name: name.clone(), from, to: Some(pin.answer.clone()) });
            }
        }
        let unused = lock.pins.extract_if(.., |name, _| everything && !used.contains_key(name));
        moves.extend(unused.map(|(name, pin)| PinMove { name, from: Some(pin.answer), to: None }));
        lock.pins.extend(used);
        self.write_lock(&lock)?;
        Ok(moves)
    }

    fn pins_of(&self, other: &str) -> Result<Pins> {
        let mut stacks = LockFile::read(&self.lock_path())?.stacks;
        let entry = stacks.remove(other).filter(|entry| !entry.pins.is_empty());
        let error = Code::UnknownName.error(format!("{LOCK_FILE} has no pins for the stack `{other}`"));
        Ok(entry.ok_or_else(|| error.maybe_hint(did_you_mean(other, stacks.keys())))?.pins)
    }
}
