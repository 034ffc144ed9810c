//! Values: immutable, cheap to clone, possibly unknown at any depth, and marked.

mod keys;
mod marking;

use std::cmp::Ordering;
use std::sync::{Arc, OnceLock};

pub use self::keys::KeySource;
use super::syntax::normalized;
use super::{Marks, Number, PathStep, Type};

/// Equality and order look at the data alone: not at marks, nor at the kind of a collection or the
/// type of a null. Unknowns are equal when their symbols are; [`Value::same_as`] is stricter.
#[derive(Clone, Debug)]
pub struct Value {
    pub data: Data,
    pub marks: Marks,
}

#[derive(Clone, Debug)]
pub enum Data {
    Null(Type),
    Unknown(Arc<Unknown>),
    Bool(bool),
    Number(Arc<Number>),
    String(Arc<str>),
    Sequence(Arc<Sequence>),
    Mapping(Arc<Mapping>),
}

/// A value that is known only after apply. It may turn out null.
#[derive(Debug)]
pub struct Unknown {
    pub ty: Type,
    /// Names the value, as in `openstack_network.main.id`, while it is passed on unchanged. A computation on
    /// it gives an unknown without a symbol, unless the scope has [terms](super::term).
    pub symbol: Option<Arc<str>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SequenceKind {
    Tuple,
    List(Type),
    /// Distinct, in a fixed order. With unknowns inside, it may shrink and reorder at apply.
    Set(Type),
}

#[derive(Debug)]
pub struct Sequence {
    pub kind: SequenceKind,
    items: Vec<Value>,
    summary: Summary,
    inner_marks: OnceLock<Marks>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum MappingKind {
    Object,
    Map(Type),
}

#[derive(Clone, Debug)]
pub struct Mapping {
    pub kind: MappingKind,
    /// Sorted by key.
    entries: Vec<(Arc<str>, Value)>,
    /// Where each entry's key comes from. It is empty if all keys are computed.
    sources: Vec<KeySource>,
    summary: Summary,
    inner_marks: OnceLock<Marks>,
}

/// Cached facts about everything inside a collection.
#[derive(Clone, Copy, Debug, Default)]
struct Summary {
    unknown: bool,
    /// It has an unknown that is not a term.
    indefinite: bool,
    marked: bool,
    sensitive: bool,
    depth: u32,
    size: u64,
}

/// What one value counts for in [`Value::size`].
pub(super) const VALUE_SIZE: u64 = 32;

impl Summary {
    /// The size of a value with no elements is that of its type. Otherwise a loop could double a type without
    /// limit.
    fn of_type(ty: &Type) -> Self {
        Self { size: VALUE_SIZE * (1 + ty.inner_count()), ..Self::default() }
    }

    fn of<'a>(values: impl Iterator<Item = &'a Value>) -> Self {
        values.map(Value::summary).fold(Self { depth: 1, size: VALUE_SIZE, ..Self::default() }, |all, one| {
            Self {
                unknown: all.unknown || one.unknown,
                indefinite: all.indefinite || one.indefinite,
                marked: all.marked || one.marked,
                sensitive: all.sensitive || one.sensitive,
                depth: all.depth.max(one.depth.saturating_add(1)),
                size: all.size.saturating_add(one.size),
            }
        })
    }
}

impl Sequence {
    pub fn items(&self) -> &[Value] {
        &self.items
    }
}

impl Mapping {
    pub fn entries(&self) -> &[(Arc<str>, Value)] {
        &self.entries
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        Some(&self.entries[self.position(key)?].1)
    }

    fn position(&self, key: &str) -> Option<usize> {
        self.entries.binary_search_by(|(name, _)| (**name).cmp(key)).ok()
    }
}

static NULL: Value = Value { data: Data::Null(Type::Any), marks: Marks::NONE };

impl Value {
    pub const NULL: &'static Value = &NULL;

    pub fn null(ty: Type) -> Self {
        Data::Null(ty).into()
    }

    pub fn unknown(ty: Type) -> Self {
        Data::Unknown(Arc::new(Unknown { ty, symbol: None })).into()
    }

    pub fn symbol(ty: Type, symbol: impl Into<Arc<str>>) -> Self {
        Data::Unknown(Arc::new(Unknown { ty, symbol: Some(symbol.into()) })).into()
    }

    /// A string in Unicode's composed form, as all text in the language is.
    pub(super) fn normalized(text: &str) -> Self {
        Self::from(&*normalized(text))
    }

    pub fn tuple(items: impl IntoIterator<Item = Value>) -> Self {
        Self::sequence(SequenceKind::Tuple, items)
    }

    pub fn list(element: Type, items: impl IntoIterator<Item = Value>) -> Self {
        Self::sequence(SequenceKind::List(element), items)
    }

    pub fn set(element: Type, items: impl IntoIterator<Item = Value>) -> Self {
        Self::sequence(SequenceKind::Set(element), items)
    }

    /// The items must have the kind's element type already. A set takes over the marks of its
    /// items, since their order and number depend on all of them.
    pub fn sequence(kind: SequenceKind, items: impl IntoIterator<Item = Value>) -> Self {
        let mut items: Vec<_> = items.into_iter().collect();
        let mut marks = Marks::NONE;
        if matches!(kind, SequenceKind::Set(_)) {
            marks = Self::deep_marks_of(&items);
            items = items.iter().map(Value::unmarked).collect();
            super::set_order::sort_and_dedup(&mut items);
        }
        let mut summary = Summary::of(items.iter());
        if let (SequenceKind::List(element) | SequenceKind::Set(element), []) = (&kind, &items[..]) {
            summary.size = Summary::of_type(element).size;
        }
        let sequence = Sequence { kind, items, summary, inner_marks: OnceLock::new() };
        Self { data: Data::Sequence(Arc::new(sequence)), marks }
    }

    pub fn object<K: Into<Arc<str>>>(entries: impl IntoIterator<Item = (K, Value)>) -> Self {
        Self::mapping(MappingKind::Object, entries)
    }

    pub fn map<K: Into<Arc<str>>>(element: Type, entries: impl IntoIterator<Item = (K, Value)>) -> Self {
        Self::mapping(MappingKind::Map(element), entries)
    }

    /// Of two entries with one key, the later wins.
    pub fn mapping<K: Into<Arc<str>>>(
        kind: MappingKind,
        entries: impl IntoIterator<Item = (K, Value)>,
    ) -> Self {
        let mut entries: Vec<(Arc<str>, Value)> =
            entries.into_iter().map(|(key, value)| (key.into(), value)).collect();
        if !entries.is_sorted_by(|a, b| a.0 < b.0) {
            // The sort is stable, and `dedup_by` keeps the first of each key.
            entries.reverse();
            entries.sort_by(|a, b| a.0.cmp(&b.0));
            entries.dedup_by(|a, b| a.0 == b.0);
        }
        let mut summary = Summary::of(entries.iter().map(|(_, value)| value));
        summary.size = summary.size.saturating_add(entries.iter().map(|(key, _)| key.len() as u64).sum());
        if let (MappingKind::Map(element), []) = (&kind, &entries[..]) {
            summary.size = Summary::of_type(element).size;
        }
        let (sources, inner_marks) = Default::default();
        Data::Mapping(Arc::new(Mapping { kind, entries, sources, summary, inner_marks })).into()
    }

    pub fn ty(&self) -> Type {
        match &self.data {
            Data::Null(ty) => ty.clone(),
            Data::Unknown(unknown) => unknown.ty.clone(),
            Data::Bool(_) => Type::Bool,
            Data::Number(_) => Type::Number,
            Data::String(_) => Type::String,
            Data::Sequence(sequence) => match &sequence.kind {
                SequenceKind::Tuple => Type::Tuple(sequence.items.iter().map(Value::ty).collect()),
                SequenceKind::List(element) => Type::list(element.clone()),
                SequenceKind::Set(element) => Type::set(element.clone()),
            },
            Data::Mapping(mapping) => match &mapping.kind {
                MappingKind::Object => {
                    Type::object(mapping.entries.iter().map(|(key, value)| (key.clone(), value.ty())))
                }
                MappingKind::Map(element) => Type::map(element.clone()),
            },
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.data, Data::Null(_))
    }

    /// Whether the value itself is unknown. See also [`Value::is_wholly_known`].
    pub fn is_unknown(&self) -> bool {
        matches!(self.data, Data::Unknown(_))
    }

    pub fn is_wholly_known(&self) -> bool {
        !self.summary().unknown
    }

    pub fn is_set(&self) -> bool {
        matches!(&self.data, Data::Sequence(sequence) if matches!(sequence.kind, SequenceKind::Set(_)))
    }

    /// Whether the value, or anything inside it, is marked sensitive.
    pub fn holds_sensitive(&self) -> bool {
        self.summary().sensitive
    }

    /// Levels of nesting; 0 for anything but a collection.
    pub fn depth(&self) -> u32 {
        self.summary().depth
    }

    /// Roughly the bytes that it takes, counting shared parts each time.
    pub fn size(&self) -> u64 {
        self.summary().size
    }

    /// Whether each unknown in it is a term, so that nothing in it waits for an apply.
    pub fn is_definite(&self) -> bool {
        !self.summary().indefinite
    }

    fn summary(&self) -> Summary {
        let inner = match &self.data {
            Data::Sequence(sequence) => sequence.summary,
            Data::Mapping(mapping) => mapping.summary,
            Data::String(text) => Summary { size: VALUE_SIZE + text.len() as u64, ..Summary::default() },
            Data::Number(number) => Summary { size: VALUE_SIZE + number.size(), ..Summary::default() },
            Data::Bool(_) => Summary::of_type(&Type::Bool),
            Data::Null(ty) => Summary::of_type(ty),
            Data::Unknown(unknown) => Summary {
                unknown: true,
                indefinite: self.as_term().is_none(),
                ..Summary::of_type(&unknown.ty)
            },
        };
        Summary {
            marked: inner.marked || !self.marks.is_empty(),
            sensitive: inner.sensitive || self.marks.sensitive,
            ..inner
        }
    }

    pub fn as_bool(&self) -> Option<bool> {
        if let Data::Bool(flag) = self.data { Some(flag) } else { None }
    }

    pub fn as_number(&self) -> Option<&Number> {
        if let Data::Number(number) = &self.data { Some(number) } else { None }
    }

    pub fn as_i64(&self) -> Option<i64> {
        self.as_number()?.to_i64()
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Data::String(text) = &self.data { Some(text) } else { None }
    }

    pub fn as_symbol(&self) -> Option<&str> {
        let Data::Unknown(unknown) = &self.data else { return None };
        unknown.symbol.as_deref().filter(|symbol| super::term::has_identity(symbol))
    }

    /// The items of a tuple, list or set, without the collection's own marks.
    pub fn as_items(&self) -> Option<&[Value]> {
        if let Data::Sequence(sequence) = &self.data { Some(&sequence.items) } else { None }
    }

    /// The entries of an object or map, without the collection's own marks.
    pub fn as_entries(&self) -> Option<&[(Arc<str>, Value)]> {
        if let Data::Mapping(mapping) = &self.data { Some(&mapping.entries) } else { None }
    }

    /// The entry under `key`, without the collection's own marks.
    pub fn get(&self, key: &str) -> Option<&Value> {
        if let Data::Mapping(mapping) = &self.data { mapping.get(key) } else { None }
    }

    /// Like [`Value::get`], but null when there is no such entry.
    pub fn field(&self, key: &str) -> &Value {
        self.get(key).unwrap_or(&NULL)
    }

    /// The value at the end of `steps`, without the marks on the way; null if there is none. A path into an
    /// unknown gives that unknown.
    pub fn at(&self, steps: &[PathStep]) -> &Value {
        steps.iter().fold(self, |value, step| match step {
            _ if value.is_unknown() => value,
            PathStep::Key(key) => value.field(key),
            PathStep::Index(index) => value.as_items().and_then(|items| items.get(*index)).unwrap_or(&NULL),
        })
    }

    /// The value one step inside, if there is one.
    pub fn child(&self, step: PathStepRef<'_>) -> Option<&Value> {
        match step {
            PathStepRef::Key(key) => self.get(key),
            PathStepRef::Index(index) => self.as_items()?.get(index),
        }
    }

    /// The type of a known map's elements.
    pub fn map_element_type(&self) -> Option<&Type> {
        let Data::Mapping(mapping) = &self.data else { return None };
        if let MappingKind::Map(element) = &mapping.kind { Some(element) } else { None }
    }

    /// The entries of a known map or object. Any other value has none.
    pub fn entries(&self) -> &[(Arc<str>, Value)] {
        self.as_entries().unwrap_or_default()
    }

    /// The values directly inside, in order.
    pub fn children(&self) -> impl Iterator<Item = &Value> {
        self.as_items().unwrap_or_default().iter().chain(self.entries().iter().map(|(_, value)| value))
    }

    /// The same collection, marks included, with each value directly inside it exchanged.
    pub fn map_children(&self, mut exchange: impl FnMut(PathStepRef<'_>, &Value) -> Value) -> Value {
        match &self.data {
            Data::Sequence(sequence) => Self::sequence(
                sequence.kind.clone(),
                sequence.items.iter().enumerate().map(|(at, item)| exchange(PathStepRef::Index(at), item)),
            ),
            Data::Mapping(mapping) => {
                let entries = mapping.entries.iter();
                let entries =
                    entries.map(|(key, value)| (key.clone(), exchange(PathStepRef::Key(key), value)));
                let mut changed = Self::mapping(mapping.kind.clone(), entries);
                if let Data::Mapping(changed) = &mut changed.data {
                    Arc::make_mut(changed).sources.clone_from(&mapping.sources);
                }
                changed
            }
            _ => return self.clone(),
        }
        .marked(&self.marks)
    }

    /// Whether the two are sure to be equal, even once their unknowns are known.
    pub fn same_as(&self, other: &Value) -> bool {
        self == other && !self.holds_nameless_unknown()
    }

    fn holds_nameless_unknown(&self) -> bool {
        match &self.data {
            Data::Unknown(unknown) => unknown.symbol.is_none(),
            _ => !self.is_wholly_known() && self.children().any(Value::holds_nameless_unknown),
        }
    }
}

/// The key or index of a value in its collection.
#[derive(Clone, Copy)]
pub enum PathStepRef<'a> {
    Index(usize),
    Key(&'a str),
}

impl<'a> PathStepRef<'a> {
    pub fn key(self) -> Option<&'a str> {
        if let Self::Key(key) = self { Some(key) } else { None }
    }

    pub fn index(self) -> Option<usize> {
        if let Self::Index(index) = self { Some(index) } else { None }
    }
}

impl PartialEq<PathStep> for PathStepRef<'_> {
    fn eq(&self, other: &PathStep) -> bool {
        match (self, other) {
            (Self::Index(a), PathStep::Index(b)) => a == b,
            (Self::Key(a), PathStep::Key(b)) => a == b,
            _ => false,
        }
    }
}

impl Ord for Value {
    fn cmp(&self, other: &Self) -> Ordering {
        let rank = |data: &Data| match data {
            Data::Bool(_) => 0,
            Data::Number(_) => 1,
            Data::String(_) => 2,
            Data::Sequence(_) => 3,
            Data::Mapping(_) => 4,
            Data::Unknown(_) => 5,
            Data::Null(_) => 6,
        };
        match (&self.data, &other.data) {
            (Data::Bool(a), Data::Bool(b)) => a.cmp(b),
            (Data::Number(a), Data::Number(b)) => a.cmp(b),
            (Data::String(a), Data::String(b)) => a.cmp(b),
            (Data::Sequence(a), Data::Sequence(b)) => a.items.cmp(&b.items),
            (Data::Mapping(a), Data::Mapping(b)) => a.entries.cmp(&b.entries),
            (Data::Unknown(a), Data::Unknown(b)) => a.symbol.cmp(&b.symbol),
            (a, b) => rank(a).cmp(&rank(b)),
        }
    }
}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Value {}

impl From<Data> for Value {
    fn from(data: Data) -> Self {
        Self { data, marks: Marks::NONE }
    }
}

impl From<bool> for Value {
    fn from(flag: bool) -> Self {
        Data::Bool(flag).into()
    }
}

impl From<Number> for Value {
    fn from(number: Number) -> Self {
        Data::Number(Arc::new(number)).into()
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Number::from(number).into()
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Data::String(text.into()).into()
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Data::String(text.into()).into()
    }
}
