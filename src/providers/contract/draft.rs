//! What a type sees of a change while it is planned, and what it can say about it.

use super::error::Hint;
use super::{Fields, identity};
use crate::lang::{Code, Diagnostic, Path, Span, Value};
use crate::state::Attributes;

/// Finds the first that is wanted of the resources and data sources that a config is computed from: as planned, or
/// at apply, as made.
pub type Upstream<'a> = &'a dyn Fn(&dyn Fn(&Value) -> bool) -> Option<Value>;

/// A change being planned.
pub struct Draft<'a> {
    /// `None` for a create, and for the second pass over a replacement.
    pub prior: Option<&'a Value>,
    /// The provider's own notes on the prior object.
    pub private: Option<&'a Attributes>,
    pub config: &'a Value,
    pub upstream: Upstream<'a>,
    /// Only what the config leaves to the provider may be changed. An unknown put here gets its
    /// symbol afterwards.
    pub planned: Fields,
    /// The changes that force a replacement, first filled from `forces_replacement`.
    pub replace: Vec<Path>,
    /// What the update disrupts, first filled from the attributes that change.
    pub disruption: Disruption,
    /// For a type that can [`Rotate`](super::Rotate): the phases that follow the update, each as a few sentences.
    pub phases: Vec<String>,
    pub problems: Vec<Problem>,
}

impl Draft<'_> {
    /// Whether an update gives the attribute another value, or may.
    pub fn changes(&self, name: &str) -> bool {
        self.prior.zip(self.planned.get(name)).is_some_and(|(prior, planned)| prior.field(name) != planned)
    }

    /// Makes an attribute unknown until the apply, unless the config sets it.
    pub fn recompute(&mut self, name: &str) {
        if let Some(value) = self.planned.get_mut(name).filter(|_| self.config.field(name).is_null()) {
            *value = Value::unknown(value.ty());
        }
    }

    /// The object whose `id` this attribute holds, if the config refers to it.
    pub fn referent(&self, attribute: &str) -> Option<Value> {
        let id = identity(self.config.field(attribute))?;
        (self.upstream)(&|other| identity(other.field("id")).is_some_and(|other| other == id))
    }
}

/// What a change costs the people who use the object, from least to most.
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

/// An error in a config. The engine finds the source line from the path.
#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub code: Code,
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
    pub key: String,
    pub path: Path,
    /// As in "the security groups of this port".
    pub what: &'static str,
}

impl Claim {
    /// The claim on what `parts` name together, among the claims of this `kind`. `None` while one of them
    /// has no [`identity`].
    pub fn on(kind: &str, parts: &[&Value], path: impl Into<Path>, what: &'static str) -> Option<Self> {
        let mut key = kind.to_owned();
        for part in parts {
            key.push(' ');
            match part.as_i64() {
                Some(number) => key += &number.to_string(),
                None if part.is_null() => key.push('-'),
                None => key += &identity(part)?,
            }
        }
        Some(Self { key, path: path.into(), what })
    }

    pub fn is_of(&self, kind: &str) -> bool {
        self.key.split(' ').next() == Some(kind)
    }
}

impl From<Problem> for Diagnostic {
    fn from(problem: Problem) -> Self {
        Self { detail: problem.detail, hint: problem.hint, ..problem.code.error(problem.headline) }
    }
}

impl Problem {
    pub fn at(self, span: &Span) -> Diagnostic {
        Diagnostic::from(self).at(span)
    }

    pub fn new(path: impl Into<Path>, headline: impl Into<String>) -> Self {
        Self {
            code: Code::InvalidValue,
            path: path.into(),
            headline: headline.into(),
            detail: None,
            hint: None,
        }
    }

    /// One that is about no attribute in particular.
    pub fn general(headline: impl Into<String>) -> Self {
        Self::new(Path::default(), headline)
    }

    #[must_use]
    pub fn coded(self, code: Code) -> Self {
        Self { code, ..self }
    }

    #[must_use]
    pub fn detail(self, text: impl Into<String>) -> Self {
        Self { detail: Some(text.into()), ..self }
    }

    #[must_use]
    pub fn hint(self, hint: impl Hint) -> Self {
        Self { hint: hint.text(), ..self }
    }
}
