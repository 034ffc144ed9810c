//! The types of a finished plan: its changes, their order, and the reasons for them.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;

use super::walk::{Evaluation, Instance};
use super::{Cause, History};
use crate::graph::rollout::Limits;
use crate::graph::{Address, Mode, Order};
use crate::lang::{Diagnostic, Diagnostics, Group, Origin, Path, PerGroup, Severity, SharedSet, Value};
use crate::providers::deletion::Cascade;
use crate::providers::rollout::is_down;
use crate::providers::{Catalog, Claim, Disruption, Peer, Problem, Schema, Secrets};
use crate::state::{Dependencies, ObjectKey, Pin, Record, State};

pub struct Plan {
    pub stack: String,
    pub destroy: bool,
    /// `--target` has left things out.
    pub partial: bool,
    /// One for each instance, at the position of its origin, and then those that have no config.
    pub changes: Vec<Change>,
    pub order: Order,
    /// In the order in which they start.
    pub rollouts: Vec<super::Rollout>,
    pub outputs: Vec<OutputChange>,
    /// State as it stands before the first operation: refreshed, with moves and imports made.
    pub baseline: State,
    /// The pins of data sources that the plan has used.
    pub pins: BTreeMap<String, Pin>,
    /// What a reviewer should know though it changes nothing, by subject.
    pub notes: Vec<(String, String)>,
    /// Sentences of the providers' checks for its summary, such as the use of quotas.
    pub facts: Vec<String>,
    /// The cluster that goes back to a snapshot.
    pub restores: Option<Address>,
    /// Warnings, and errors that leave the plan fit to be shown but not to be applied.
    pub diagnostics: Diagnostics,
    pub evaluation: Evaluation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Nothing,
    Create,
    /// A data source that cannot be read until apply.
    Read,
    Update,
    Replace,
    Delete,
    /// Dropped from state, and left in place.
    Forget,
}

pub struct Change {
    pub key: ObjectKey,
    pub schema: &'static Schema,
    pub provider: String,
    pub action: Action,
    /// A replacement is created before the old object is deleted.
    pub create_first: bool,
    pub before: Option<Value>,
    pub after: Option<Value>,
    /// The changes that force a replacement.
    pub forced_by: Vec<Path>,
    pub causes: Vec<Cause>,
    /// Its object is a node that is down, and is brought back before all else.
    pub repairs: bool,
    pub disruption: Disruption,
    /// The phases of a rotation, which follow everything else in the plan.
    pub phases: Vec<String>,
    pub history: History,
    /// The changes that its config is computed from.
    pub needs: SharedSet<usize>,
    /// The change whose `replace_triggered_by` has led to this one.
    pub triggered_by: Option<usize>,
    /// The managed instances that the object will depend on.
    pub dependencies: Dependencies,
    /// For create, update and delete, where the config sets them.
    pub timeouts: [Option<Duration>; 3],
    /// What a resource's own pinned look-up adds to its config.
    pub looked_up: Option<Value>,
    /// What the new object takes over from the old one, which stays on record until then.
    pub inherited: Vec<(Path, Value)>,
    /// What is deleted with the old object.
    pub cascades: Vec<Cascade>,
    /// For an old object that a rollout takes out of service.
    pub place: Option<crate::providers::Place>,
    /// The objects of its pool, which must be healthy before its old object leaves service.
    pub witnesses: Arc<[super::Witness]>,
    pub(super) annotations: Annotations,
}

/// What the planner's later steps need to know of a change, and a finished plan does not.
#[derive(Clone, Copy, Default)]
pub(super) struct Annotations {
    /// It rests on a question that has no answer yet.
    pub provisional: bool,
    pub pin_moved: bool,
    pub allow_replace: bool,
    /// What the config itself says of creating first.
    pub create_first: Option<bool>,
    pub rollout: Option<Limits>,
    /// A rollout drains its old object, and one waits for that to be healthy.
    pub is_drained: bool,
    pub is_witness: bool,
}

pub struct OutputChange {
    pub name: Arc<str>,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Counts {
    pub create: usize,
    pub update: usize,
    pub replace: usize,
    pub delete: usize,
    pub import: usize,
    #[serde(rename = "move")]
    pub moved: usize,
    pub forget: usize,
}

impl Action {
    pub fn name(self) -> &'static str {
        match self {
            Self::Nothing => "no-op",
            Self::Create => "create",
            Self::Read => "read",
            Self::Update => "update",
            Self::Replace => "replace",
            Self::Delete => "delete",
            Self::Forget => "forget",
        }
    }

    pub fn creates(self) -> bool {
        matches!(self, Self::Create | Self::Replace)
    }

    pub fn deletes(self) -> bool {
        matches!(self, Self::Delete | Self::Replace)
    }

    /// Whether it leaves a new value.
    pub fn applies(self) -> bool {
        self.creates() || matches!(self, Self::Update | Self::Read)
    }
}

impl Change {
    pub(super) fn new(key: ObjectKey, schema: &'static Schema, provider: &str) -> Self {
        Self {
            key,
            schema,
            provider: provider.to_owned(),
            action: Action::Nothing,
            create_first: false,
            before: None,
            after: None,
            forced_by: Vec::new(),
            causes: Vec::new(),
            repairs: false,
            disruption: Disruption::Nothing,
            phases: Vec::new(),
            history: History::default(),
            needs: SharedSet::new(),
            triggered_by: None,
            dependencies: Dependencies::new(),
            timeouts: [None; 3],
            looked_up: None,
            inherited: Vec::new(),
            cascades: Vec::new(),
            place: None,
            witnesses: Arc::default(),
            annotations: Annotations::default(),
        }
    }

    pub fn address(&self) -> &Address {
        &self.key.address
    }

    /// Its value before and after, if it has both.
    pub fn sides(&self) -> Option<(&Value, &Value)> {
        self.before.as_ref().zip(self.after.as_ref())
    }

    /// What it claims both before and after.
    pub fn kept_claims(&self) -> Vec<Claim> {
        let Some(((old, new), claims)) = self.sides().zip(self.schema.claims) else { return Vec::new() };
        let held = claims(old);
        claims(new).into_iter().filter(|claim| held.iter().any(|one| one.key == claim.key)).collect()
    }

    pub fn rotates(&self) -> bool {
        self.action == Action::Update && !self.phases.is_empty()
    }

    /// Whether a reviewer has anything to see.
    pub fn is_shown(&self) -> bool {
        self.action != Action::Nothing || self.history.moved_from.is_some() || self.history.imported.is_some()
    }

    pub fn secrets(&self) -> Secrets {
        Secrets::of(self.before.iter().chain(&self.after))
    }

    /// The record of an object that has this value and stands for this change's instance.
    pub fn record(&self, object: crate::state::Object, value: &Value) -> Record {
        Record {
            provider: self.provider.clone(),
            schema_version: self.schema.version,
            object,
            sensitive: value.sensitive_paths(),
            dependencies: self.dependencies.clone(),
            tainted: None,
            unfinished: false,
            delete_timeout: self.timeouts[2].map(|limit| limit.as_secs().max(1)),
        }
    }
}

impl OutputChange {
    /// Becoming sensitive, or ceasing to be, counts as a change.
    pub(super) fn differs(&self) -> bool {
        let secrecy = |value: &Option<Value>| value.as_ref().map(Value::holds_sensitive);
        self.before != self.after || secrecy(&self.before) != secrecy(&self.after)
    }
}

impl Plan {
    pub fn has_changes(&self) -> bool {
        !self.outputs.is_empty()
            || self.changes.iter().any(|change| change.is_shown() && change.action != Action::Read)
    }

    /// The changes that a reviewer sees, by address.
    pub fn shown(&self) -> Vec<&Change> {
        self.changes.iter().filter(|change| change.is_shown()).sorted_by_key(|change| &change.key).collect()
    }

    pub fn rotations(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(|change| change.rotates())
    }

    pub fn counts(&self) -> Counts {
        Counts::of(self.changes.iter())
    }

    /// The record of the object that a change finds.
    pub fn record_of(&self, change: &Change) -> Option<&Record> {
        self.baseline.objects.get(&change.key).map(Arc::as_ref)
    }

    pub fn is_tainted(&self, change: &Change) -> bool {
        self.record_of(change).is_some_and(|record| record.tainted.is_some())
    }

    pub(super) fn is_unfinished(&self, change: usize) -> bool {
        self.record_of(&self.changes[change]).is_some_and(|record| record.unfinished)
    }

    /// Whether it is down when the rollouts begin.
    pub(super) fn is_down(&self, change: usize) -> bool {
        let change = &self.changes[change];
        !change.repairs && self.record_of(change).is_some_and(|record| is_down(&record.object))
    }

    /// `None` for a change that has no config.
    pub fn instance(&self, change: usize) -> Option<Rc<Instance>> {
        self.evaluation.instance(Origin(change as u32))
    }

    /// For each provider configuration, the managed objects that its checks see, with the positions of their
    /// changes.
    pub fn peers(&self, catalog: &Catalog) -> BTreeMap<&str, (Vec<usize>, Vec<Peer<'_>>)> {
        let is_peer = |change: &Change| {
            change.address().mode == Mode::Managed
                && change.action != Action::Forget
                && (change.before.is_some() || change.after.is_some())
        };
        let managed = self.changes.iter().positions(is_peer).collect_vec();
        let sees_all = |name: &str| catalog.provider(name).is_some_and(|provider| provider.sees_all);
        let mut names: BTreeSet<_> =
            managed.iter().map(|&position| self.changes[position].provider.as_str()).collect();
        // Its objects may rest on those that change, though `--target` leaves them out.
        names.extend(self.baseline.providers().into_iter().filter(|name| sees_all(name)));
        let seen_by = |name| {
            let sees_all = sees_all(name);
            let mut positions = managed.clone();
            positions.retain(|&position| sees_all || self.changes[position].provider == name);
            let mapped = PerGroup::default();
            let peers = positions.iter().map(|&position| self.peer(position, &positions, &mapped)).collect();
            (name, (positions, peers))
        };
        names.into_iter().map(seen_by).collect()
    }

    fn peer(&self, position: usize, among: &[usize], mapped: &PerGroup<usize, Group<usize>>) -> Peer<'_> {
        let change = &self.changes[position];
        Peer {
            address: change.address(),
            prior: change.before.as_ref(),
            planned: change.after.as_ref(),
            replaced: change.action == Action::Replace,
            create_first: change.create_first,
            place: change.place,
            unfinished: self.is_unfinished(position),
            repaired: change.repairs,
            drained: change.annotations.is_drained,
            witness: change.annotations.is_witness,
            needs: change.needs.flat_map(mapped, |other| among.binary_search(other).ok()),
        }
    }

    /// The objects that it deletes or replaces.
    pub fn deleted_keys(&self) -> impl Iterator<Item = &ObjectKey> {
        self.changes.iter().filter(|change| change.action.deletes()).map(|change| &change.key)
    }

    /// Turns a provider's problem with a change into a diagnostic, without secrets and at its source
    /// location if it has one.
    pub fn diagnose(&self, change: usize, severity: Severity, problem: Problem) -> Diagnostic {
        let problem = self.changes[change].secrets().hide_in_problem(problem);
        match self.instance(change) {
            Some(instance) => instance.diagnose(severity, problem),
            None => Diagnostic { severity, ..problem.into() },
        }
    }
}

impl Counts {
    pub fn of<'a>(changes: impl Iterator<Item = &'a Change>) -> Self {
        let mut counts = Self::default();
        for change in changes {
            counts.import += usize::from(change.history.imported.is_some());
            counts.moved += usize::from(change.history.moved_from.is_some());
            match change.action {
                Action::Create => counts.create += 1,
                Action::Update => counts.update += 1,
                Action::Replace => counts.replace += 1,
                Action::Delete => counts.delete += 1,
                Action::Forget => counts.forget += 1,
                Action::Nothing | Action::Read => {}
            }
        }
        counts
    }

    /// Each count with its word: the first four always, and the others unless they are zero.
    pub fn listed(&self, words: [&'static str; 7]) -> impl Iterator<Item = (usize, &'static str)> {
        let counts =
            [self.create, self.update, self.replace, self.delete, self.import, self.moved, self.forget];
        let all = counts.into_iter().zip(words).enumerate();
        all.filter(|(position, (count, _))| *position < 4 || *count > 0).map(|(_, entry)| entry)
    }

    pub fn sentence(&self, words: [&'static str; 7]) -> String {
        self.listed(words).map(|(count, word)| format!("{count} {word}")).join(", ")
    }
}
