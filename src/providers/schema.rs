//! The pure half of a resource type. Validation, diffing and the reference docs come from it.
//!
//! A value passes through named stages. The *config* is what the user wrote, converted, with
//! defaults and in canonical form. The *prior* is the stored object after refresh. The *planned*
//! value is the config with the rest taken from the prior, or unknown on a create. The *result* is
//! what the provider read back, and must agree with every known part of the planned value.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::cascade::{Cascade, Outgoing};
use super::service::Place;
use super::{Attributes, Object, Result};
use crate::lang::{Diagnostic, Path, Span, Type, Value, near_miss};
use crate::state::State;

pub struct Schema {
    pub name: &'static str,
    pub docs: &'static str,
    pub block: Block,
    /// Raised when stored objects need `upgrade`.
    pub version: u32,
    /// Brings an object stored under the given older version up to date.
    pub upgrade: Option<fn(u32, Object) -> Result<Object>>,
    /// What deleting or replacing an object disrupts.
    pub loss: Disruption,
    /// Deleting or replacing it, outside `destroy`, needs the user's consent.
    pub protected: bool,
    /// A replacement is created first, unless `lifecycle` says otherwise.
    pub create_first: bool,
    /// `create_first` gives way, rather than spread, to something it was made from that is deleted first.
    pub create_first_yields: bool,
    /// It exists in state alone: nothing to refresh, and no create can leave an orphan.
    pub state_only: bool,
    /// It is a Kubernetes cluster, to which its connection gives `access`.
    pub cluster: bool,
    /// A data source whose answer is kept in the lock file.
    pub pinned: bool,
    /// For a resource, the attributes that form a pinned look-up, unless the first is null. The
    /// answer fills in what the config leaves null.
    pub pinned_by: &'static [&'static str],
    /// A create that did not finish is finished by an update, and not replaced.
    pub resumable: bool,
    /// A create is preceded by `prepare`; it and an update are followed by `await_ready`.
    pub staged: bool,
    /// Set on a type whose objects can be part of a rollout's unit.
    pub place: Option<Place>,
    /// The limit for a create, update or delete, unless `timeouts` gives another.
    pub timeout: Duration,
    /// What an `import` block's `id` looks like. `None` if the type cannot be imported.
    pub import_id: Option<&'static str>,
    /// The last word on the planned value. It runs again at apply, with the inputs known.
    pub adjust: Option<fn(&mut Draft<'_>)>,
    /// What a planned or prior value holds that only one object can.
    pub claims: Option<fn(&Value) -> Vec<Claim>>,
    /// The attribute of a planned value that names a local file which a create reads, unless the plan
    /// has its checksum. A digest and a saved plan cover the file's bytes.
    pub upload: Option<fn(&Value) -> Option<&'static str>>,
    /// What deleting an object would take along. The planner leaves out what something else still needs.
    pub cascades: Option<fn(&Outgoing<'_>) -> Vec<Cascade>>,
    /// An update deletes those of its `cascades` that it drops, unless another object of the type takes them.
    pub prunes: bool,
    /// The attributes that name an object whose deletion deletes this one too.
    pub part_of: &'static [&'static str],
    pub inherits: Option<Inherits>,
    /// Leaves in state what must still be known once the record of this object is dropped.
    pub forgotten: Option<fn(&Object, &mut State)>,
}

/// Given a new object's config, what it takes over from the old one, such as an address or a volume.
/// Each value fills in what the config leaves null.
pub type Inherits = fn(&Predecessor<'_>, &Value) -> Vec<(Path, Value)>;

/// An object whose place a new one takes.
pub struct Predecessor<'a> {
    pub value: &'a Value,
    pub private: &'a Attributes,
    /// Someone else has deleted it, with all that it held.
    pub is_gone: bool,
    /// The config asks that it stay until the new one is made.
    pub overlaps: bool,
}

/// The attributes of one object, by name, with null for those not set.
pub type Fields = BTreeMap<Arc<str>, Value>;

/// See [`Block::refine`].
pub type Refine = fn(&mut Fields) -> Vec<Problem>;

/// See [`Attribute::canonical`].
pub type Canonical = fn(&Value) -> std::result::Result<Value, String>;

pub struct Block {
    pub attributes: Vec<Attribute>,
    /// Checks and canonical forms that span attributes. Any of the fields may be unknown: leave
    /// unknown what follows from them, since this runs again at apply.
    pub refine: Option<Refine>,
    ty: OnceLock<Type>,
}

pub struct Attribute {
    pub name: &'static str,
    pub docs: &'static str,
    pub shape: Shape,
    pub presence: Presence,
    pub sensitive: bool,
    /// A change, here or anywhere inside, replaces the object.
    pub forces_replacement: bool,
    /// What changing it in place disrupts.
    pub disruption: Disruption,
    /// It says how we log in, so it is never diffed, printed or digested.
    pub login: bool,
    /// Computed attributes stand for it, so it is itself never diffed, printed or digested.
    pub summarised: bool,
    /// It changes by itself, as a status does, which is not reported as drift.
    pub volatile: bool,
    /// Checks a wholly known, non-null config value and gives the spelling that the cloud would.
    /// The error is a sentence.
    pub canonical: Option<Canonical>,
    /// Whether a stored value (first) means the same as a config value that differs from it. Both
    /// are wholly known; either may be null.
    pub equivalent: Option<fn(&Value, &Value) -> bool>,
    /// The only strings allowed, when not empty.
    pub choices: &'static [&'static str],
    /// What Terraform calls it, for the hint on an unknown attribute.
    pub mistaken_for: &'static [&'static str],
}

pub enum Shape {
    Value(Type),
    /// Written as nested blocks or as an attribute. A list or set left out is empty, unless the
    /// attribute is optional and computed.
    Block(Nesting, Block),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Nesting {
    Single,
    /// Elements are matched with the prior ones by position.
    List,
    /// Elements have no identity, so nothing in them may be computed.
    Set,
}

pub enum Presence {
    Required,
    /// Null when left out.
    Optional,
    Default(Value),
    /// Left out, the provider chooses at creation and the choice is then kept.
    OptionalComputed,
    /// Never in the config. It keeps its prior value in an update, unless `adjust` says otherwise.
    Computed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Disruption {
    #[default]
    Nothing,
    /// A node's own services restart, and its pods keep running.
    Restart,
    /// A node's pods are moved off it.
    Drain,
    Reboot,
    Node,
    Data,
}

impl Disruption {
    /// Completes "this change …".
    pub fn effect(self) -> &'static str {
        match self {
            Self::Nothing => "",
            Self::Restart => "restarts",
            Self::Drain => "drains",
            Self::Reboot => "reboots",
            Self::Node => "loses a node",
            Self::Data => "loses data",
        }
    }
}

/// A fault in a config. The engine finds the source line from the path.
#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    /// Empty for the block as a whole.
    pub path: Path,
    /// One short line in lower case.
    pub headline: String,
    pub detail: Option<String>,
    pub hint: Option<String>,
}

/// Something that one object alone can hold: a cloud field, a unique name, an attachment. Two
/// claims with one key fail validation, and an object that gives one up goes before the one that
/// takes it.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    /// Build it with [`identity`](super::identity), which also names ids that are not known yet.
    pub key: String,
    pub path: Path,
    /// As in "the security groups of this port".
    pub what: &'static str,
}

/// A change being planned.
pub struct Draft<'a> {
    /// `None` for a create, and for the second pass over a replacement.
    pub prior: Option<&'a Value>,
    /// The provider's own notes on the prior object.
    pub private: Option<&'a Attributes>,
    pub config: &'a Value,
    /// The resources and data sources that the config is computed from: as planned, or at apply, as made.
    pub upstream: &'a [Value],
    /// Only what the config leaves to the provider may be changed. An unknown put here gets its
    /// symbol afterwards.
    pub planned: Fields,
    /// The changes that force a replacement, first filled from `forces_replacement`.
    pub replace: Vec<Path>,
    /// What the update disrupts, first filled from the attributes that change.
    pub disruption: Disruption,
    pub problems: Vec<Problem>,
}

impl<'a> Draft<'a> {
    /// The object whose `id` this attribute holds, if the config refers to it.
    pub fn referent(&self, attribute: &str) -> Option<&'a Value> {
        let id = super::identity(self.config.field(attribute))?;
        self.upstream.iter().find(|other| super::identity(other.field("id")).is_some_and(|other| other == id))
    }
}

impl Schema {
    /// A type with these attributes and a computed `id`, unless they have their own.
    pub fn new(name: &'static str, docs: &'static str, mut attributes: Vec<Attribute>) -> Self {
        if !attributes.iter().any(|attribute| attribute.name == "id") {
            attributes.push(Attribute::string("id", "The object's id.").computed());
        }
        Self::without_id(name, docs, attributes)
    }

    pub fn without_id(name: &'static str, docs: &'static str, attributes: Vec<Attribute>) -> Self {
        Self {
            name,
            docs,
            block: Block::new(attributes),
            version: 0,
            upgrade: None,
            loss: Disruption::Nothing,
            protected: false,
            create_first: false,
            create_first_yields: false,
            state_only: false,
            cluster: false,
            pinned: false,
            pinned_by: &[],
            resumable: false,
            staged: false,
            place: None,
            timeout: Duration::from_secs(600),
            import_id: None,
            adjust: None,
            claims: None,
            upload: None,
            cascades: None,
            prunes: false,
            part_of: &[],
            inherits: None,
            forgotten: None,
        }
    }

    #[must_use]
    pub fn refined_by(self, refine: Refine) -> Self {
        Self { block: self.block.refined_by(refine), ..self }
    }

    /// Stored attributes as a value of this type.
    pub fn value_of(&self, attributes: &Attributes) -> Value {
        Value::from_stored_map(attributes, self.block.ty())
    }
}

impl Block {
    pub fn new(attributes: Vec<Attribute>) -> Self {
        Self { attributes, refine: None, ty: OnceLock::new() }
    }

    #[must_use]
    pub fn refined_by(self, refine: Refine) -> Self {
        Self { refine: Some(refine), ..self }
    }

    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|attribute| attribute.name == name)
    }

    /// The hint for an attribute that this block lacks.
    pub fn suggest(&self, name: &str) -> Option<String> {
        self.meant_by(name).map(|meant| match meant.mistaken_for.contains(&name) {
            true => format!("kplan calls it `{}`: {}", meant.name, meant.docs),
            false => format!("Did you mean `{}`?", meant.name),
        })
    }

    /// The attribute that `name` is most likely a slip for.
    pub fn meant_by(&self, name: &str) -> Option<&Attribute> {
        let renamed = self.attributes.iter().find(|attribute| attribute.mistaken_for.contains(&name));
        let longer = || {
            let extends =
                |one: &&Attribute| one.name.strip_prefix(name).is_some_and(|rest| rest.starts_with('_'));
            self.attributes.iter().find(extends)
        };
        renamed
            .or_else(|| self.attribute(near_miss(name, self.attributes.iter().map(|one| one.name))?))
            .or_else(longer)
    }

    pub fn ty(&self) -> &Type {
        self.ty.get_or_init(|| Type::object(self.attributes.iter().map(|one| (one.name, one.ty()))))
    }
}

/// The constructors give an optional attribute that is updated in place.
impl Attribute {
    pub fn new(name: &'static str, ty: Type, docs: &'static str) -> Self {
        Self {
            name,
            docs,
            shape: Shape::Value(ty),
            presence: Presence::Optional,
            sensitive: false,
            forces_replacement: false,
            disruption: Disruption::Nothing,
            login: false,
            summarised: false,
            volatile: false,
            canonical: None,
            equivalent: None,
            choices: &[],
            mistaken_for: &[],
        }
    }

    pub fn string(name: &'static str, docs: &'static str) -> Self {
        Self::new(name, Type::String, docs)
    }

    pub fn bool(name: &'static str, docs: &'static str) -> Self {
        Self::new(name, Type::Bool, docs)
    }

    pub fn number(name: &'static str, docs: &'static str) -> Self {
        Self::new(name, Type::Number, docs)
    }

    pub fn string_list(name: &'static str, docs: &'static str) -> Self {
        Self::new(name, Type::list(Type::String), docs)
    }

    pub fn string_set(name: &'static str, docs: &'static str) -> Self {
        Self::new(name, Type::set(Type::String), docs)
    }

    pub fn string_map(name: &'static str, docs: &'static str) -> Self {
        Self::new(name, Type::map(Type::String), docs)
    }

    pub fn block(name: &'static str, nesting: Nesting, block: Block, docs: &'static str) -> Self {
        Self { shape: Shape::Block(nesting, block), ..Self::new(name, Type::Any, docs) }
    }

    pub fn required(self) -> Self {
        Self { presence: Presence::Required, ..self }
    }

    pub fn default(self, value: impl Into<Value>) -> Self {
        Self { presence: Presence::Default(value.into()), ..self }
    }

    /// For a list, set or map: left out, it is empty.
    pub fn default_empty(self) -> Self {
        let empty = self.empty();
        self.default(empty)
    }

    pub fn optional_computed(self) -> Self {
        Self { presence: Presence::OptionalComputed, ..self }
    }

    pub fn computed(self) -> Self {
        Self { presence: Presence::Computed, ..self }
    }

    /// Computed, and apt to change by itself.
    pub fn volatile(self) -> Self {
        Self { volatile: true, ..self.computed() }
    }

    pub fn sensitive(self) -> Self {
        Self { sensitive: true, ..self }
    }

    pub fn replaces(self) -> Self {
        Self { forces_replacement: true, ..self }
    }

    pub fn disrupts(self, disruption: Disruption) -> Self {
        Self { disruption, ..self }
    }

    pub fn login(self) -> Self {
        Self { login: true, ..self }
    }

    pub fn summarised(self) -> Self {
        Self { summarised: true, ..self }
    }

    pub fn canonical(self, canonical: Canonical) -> Self {
        Self { canonical: Some(canonical), ..self }
    }

    pub fn equivalent(self, equivalent: fn(&Value, &Value) -> bool) -> Self {
        Self { equivalent: Some(equivalent), ..self }
    }

    pub fn one_of(self, choices: &'static [&'static str]) -> Self {
        Self { choices, ..self }
    }

    pub fn mistaken_for(self, names: &'static [&'static str]) -> Self {
        Self { mistaken_for: names, ..self }
    }

    pub fn ty(&self) -> Type {
        match &self.shape {
            Shape::Value(ty) => ty.clone(),
            Shape::Block(Nesting::Single, block) => block.ty().clone(),
            Shape::Block(Nesting::List, block) => Type::list(block.ty().clone()),
            Shape::Block(Nesting::Set, block) => Type::set(block.ty().clone()),
        }
    }

    /// The empty list, set or map of this attribute's type; null for any other type.
    pub fn empty(&self) -> Value {
        match self.ty() {
            Type::List(element) => Value::list((*element).clone(), []),
            Type::Set(element) => Value::set((*element).clone(), []),
            Type::Map(element) => Value::map::<&str>((*element).clone(), []),
            other => Value::null(other),
        }
    }

    pub fn is_computed(&self) -> bool {
        matches!(self.presence, Presence::Computed | Presence::OptionalComputed)
    }
}

impl From<Problem> for Diagnostic {
    fn from(problem: Problem) -> Self {
        Self { detail: problem.detail, hint: problem.hint, ..Self::error(problem.headline) }
    }
}

impl Problem {
    pub fn at(self, span: &Span) -> Diagnostic {
        Diagnostic::from(self).at(span)
    }

    pub fn new(path: impl Into<Path>, headline: impl Into<String>) -> Self {
        Self { path: path.into(), headline: headline.into(), detail: None, hint: None }
    }

    #[must_use]
    pub fn detail(self, text: impl Into<String>) -> Self {
        Self { detail: Some(text.into()), ..self }
    }

    #[must_use]
    pub fn hint(self, text: impl Into<Option<String>>) -> Self {
        Self { hint: text.into(), ..self }
    }
}
