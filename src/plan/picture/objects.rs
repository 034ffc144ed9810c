//! A plan's objects, and how one finds those that another names.

use std::collections::{BTreeMap, HashMap};

use crate::graph::Mode;
use crate::lang::Value;
use crate::plan::{Action, Change, Plan};
use crate::providers::identity;

/// An object as it will be or, if it goes, as it was.
#[derive(Clone, Copy)]
pub(super) struct Object<'a> {
    pub change: &'a Change,
    pub value: &'a Value,
}

/// Values by an id or an address, which need not be known yet.
pub(super) struct Index<T>(HashMap<String, T>);

pub(super) struct Objects<'a> {
    /// Each list is sorted by address.
    by_kind: BTreeMap<&'a str, Vec<Object<'a>>>,
    by_id: HashMap<&'a str, Index<Object<'a>>>,
}

impl<T> Default for Index<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T> Index<T> {
    /// The first entry for a key stays.
    pub fn insert(&mut self, key: &Value, value: T) {
        if let Some(key) = identity(key) {
            self.0.entry(key.into_owned()).or_insert(value);
        }
    }

    pub fn get(&self, key: &Value) -> Option<&T> {
        self.0.get(&*identity(key)?)
    }
}

impl<T> Index<Vec<T>> {
    pub fn push(&mut self, key: &Value, value: T) {
        if let Some(key) = identity(key) {
            self.0.entry(key.into_owned()).or_default().push(value);
        }
    }

    pub fn all(&self, key: &Value) -> &[T] {
        self.get(key).map_or(&[], Vec::as_slice)
    }
}

impl<'a> Objects<'a> {
    pub fn of(plan: &'a Plan) -> Self {
        let mut changes: Vec<_> = plan.changes.iter().filter(|change| change.key.deposed.is_none()).collect();
        // What is managed comes before a look-up that finds the same thing.
        changes.sort_by_key(|change| (change.address().mode, change.address()));
        let mut objects = Self { by_kind: BTreeMap::new(), by_id: HashMap::new() };
        for change in changes {
            let Some(value) = change.after.as_ref().or(change.before.as_ref()) else { continue };
            let (object, kind) = (Object { change, value }, change.schema.name);
            let ids = objects.by_id.entry(kind).or_default();
            object.both("id").for_each(|id| ids.insert(id, object));
            if change.address().mode == Mode::Managed {
                objects.by_kind.entry(kind).or_default().push(object);
            }
        }
        objects
    }

    pub fn managed(&self, kind: &str) -> impl Iterator<Item = Object<'a>> + use<'_, 'a> {
        self.by_kind.get(kind).into_iter().flatten().copied()
    }

    /// Also among look-ups.
    pub fn find(&self, kind: &str, id: &Value) -> Option<Object<'a>> {
        self.by_id.get(kind)?.get(id).copied()
    }

    /// The managed objects of one kind, by what an attribute of theirs names.
    pub fn by(&self, kind: &str, attribute: &str) -> Index<Vec<Object<'a>>> {
        let mut index = Index::<Vec<_>>::default();
        self.managed(kind).for_each(|object| index.push(object.field(attribute), object));
        index
    }
}

impl<'a> Object<'a> {
    pub fn field(self, name: &str) -> &'a Value {
        self.value.field(name)
    }

    /// An attribute's value after the change, and then before it.
    pub fn both(self, name: &'static str) -> impl Iterator<Item = &'a Value> {
        self.change.after.iter().chain(&self.change.before).map(move |value| value.field(name))
    }

    pub fn text(self, name: &str) -> Option<String> {
        // Offline, an attribute that only the cloud can tell stands for itself, which says nothing.
        let is_hollow = |text: &str| {
            text.starts_with('‹') && !text.starts_with("‹var.") && text.ends_with(&format!(".{name}›"))
        };
        shown(self.value, name).filter(|text| !is_hollow(text))
    }

    pub fn name(self) -> String {
        self.text("name").unwrap_or_else(|| self.change.address().name.to_string())
    }

    pub fn changes(self) -> bool {
        !matches!(self.change.action, Action::Nothing | Action::Read | Action::Forget)
    }
}

/// An attribute that is known and no secret.
pub(super) fn shown(object: &Value, name: &str) -> Option<String> {
    let value = Some(object.field(name)).filter(|value| !value.marks.sensitive && !object.marks.sensitive)?;
    let text = value.as_str().map(str::to_owned).or_else(|| Some(value.as_number()?.to_string()));
    text.filter(|text| !text.is_empty())
}
