//! Indexes a plan's objects by component and id, so that a drawing can follow the references between them.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;

use crate::graph::Mode;
use crate::lang::Value;
use crate::plan::{Action, Change, Plan};
use crate::providers::{Component, Meaning, View, identity};

/// An object as it will be or, if it goes, as it was.
#[derive(Clone, Copy)]
pub(super) struct Object<'a> {
    pub change: &'a Change,
    pub view: View<'a>,
}

/// Values by an id or an address, which need not be known yet.
pub(super) struct Index<T>(HashMap<String, T>);

pub(super) struct Objects<'a> {
    /// Each list is sorted by address.
    by_kind: BTreeMap<Component, Vec<Object<'a>>>,
    by_id: HashMap<Component, Index<Object<'a>>>,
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
    pub fn grouping<'v>(pairs: impl Iterator<Item = (&'v Value, T)>) -> Self {
        Self(pairs.filter_map(|(key, value)| Some((identity(key)?.into_owned(), value))).into_group_map())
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
            let Some(kind) = change.schema.component else { continue };
            let object = Object { change, view: change.schema.view(value) };
            let ids = objects.by_id.entry(kind).or_default();
            object.ids().for_each(|id| ids.insert(id, object));
            if change.address().mode == Mode::Managed {
                objects.by_kind.entry(kind).or_default().push(object);
            }
        }
        objects
    }

    pub fn managed(&self, kind: Component) -> impl Iterator<Item = Object<'a>> + use<'_, 'a> {
        self.by_kind.get(&kind).into_iter().flatten().copied()
    }

    /// Also among look-ups.
    pub fn find(&self, kind: Component, id: &Value) -> Option<Object<'a>> {
        self.by_id.get(&kind)?.get(id).copied()
    }

    /// The object of this kind that `user` refers to.
    pub fn follow(&self, user: View<'_>, kind: Component) -> Option<Object<'a>> {
        self.find(kind, user.reference(kind))
    }

    /// The managed objects of one kind, by the id of the `target` that they refer to.
    pub fn by(&self, kind: Component, target: Component) -> Index<Vec<Object<'a>>> {
        Index::grouping(self.managed(kind).map(|object| (object.view.reference(target), object)))
    }

    /// By kind, and then by address.
    pub fn all_managed(&self) -> impl Iterator<Item = Object<'a>> {
        self.by_kind.values().flatten().copied()
    }
}

impl<'a> Object<'a> {
    pub fn id(self) -> &'a Value {
        self.view.value.field("id")
    }

    /// Its value after the change, and then before it.
    pub fn sides(self) -> impl Iterator<Item = View<'a>> {
        self.change.after.iter().chain(&self.change.before).map(move |value| self.change.schema.view(value))
    }

    pub fn ids(self) -> impl Iterator<Item = &'a Value> {
        self.sides().map(|side| side.value.field("id"))
    }

    /// An attribute's value after the change, and then before it.
    pub fn both(self, meaning: Meaning) -> impl Iterator<Item = &'a Value> {
        self.sides().map(move |side| side.get(meaning))
    }

    pub fn text(self, meaning: Meaning) -> Option<String> {
        self.text_of(self.view.name_of(meaning)?)
    }

    /// The name that the object has in the cloud.
    pub fn own_name(self) -> Option<String> {
        self.text_of("name")
    }

    fn text_of(self, attribute: &str) -> Option<String> {
        // Offline, an attribute that only the cloud can tell is a term that names itself, which says nothing.
        let names_itself = |text: &str| {
            text.starts_with('‹') && !text.starts_with("‹var.") && text.ends_with(&format!(".{attribute}›"))
        };
        shown(self.view.value, self.view.value.field(attribute)).filter(|text| !names_itself(text))
    }

    pub fn name(self) -> String {
        self.own_name().unwrap_or_else(|| self.change.address().name.to_string())
    }

    pub fn changes(self) -> bool {
        !matches!(self.change.action, Action::Nothing | Action::Read | Action::Forget)
    }
}

/// The text of `part`, an attribute or an entry of `whole`, if it is known and no secret.
pub(super) fn shown(whole: &Value, part: &Value) -> Option<String> {
    let value = Some(part).filter(|part| !part.marks.sensitive && !whole.marks.sensitive)?;
    let text = value.as_str().map(str::to_owned).or_else(|| Some(value.as_number()?.to_string()));
    text.filter(|text| !text.is_empty())
}
