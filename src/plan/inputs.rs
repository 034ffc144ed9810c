//! The inputs of the planner, and the questions that it can ask for more. Equal inputs give an equal plan.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use crate::config::{Module, Variables};
use crate::graph::{Address, Selector};
use crate::lang::Files;
use crate::providers::{Answer, Attributes, Catalog, Error, Observed, Tenancy};
use crate::state::{ObjectKey, Pin, State};

/// A config that has passed its checks, with the values of its variables.
#[derive(Clone)]
pub struct Config {
    pub catalog: &'static Catalog,
    pub root: Arc<Module>,
    pub stack: String,
    pub variables: Variables,
    pub files: Rc<dyn Files>,
}

pub struct Inputs {
    pub config: Config,
    /// With every record in its type's current schema version.
    pub state: State,
    /// From the lock file, or else from state.
    pub pins: BTreeMap<String, Pin>,
    pub observations: Observations,
    pub options: Options,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub destroy: bool,
    /// Everything, when empty.
    pub targets: Vec<Selector>,
    pub replace: Vec<Selector>,
    pub allow_delete: Vec<Selector>,
    /// The data sources whose pins are being moved.
    pub repin: Option<Repin>,
    /// No stored object changes, so that the others' configs are computed from what exists.
    pub as_stored: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Repin {
    /// All of them, when empty.
    pub selected: Vec<Selector>,
    /// Another stack's pins, whose content to take. Otherwise the newest answers are taken.
    pub like: Option<BTreeMap<String, Pin>>,
}

/// What providers have said about the world.
#[derive(Clone, Debug, Default)]
pub struct Observations {
    pub tenancies: BTreeMap<String, Tenancy>,
    /// The stored objects that the refresh found changed; `None` for one that is gone.
    pub refreshed: BTreeMap<ObjectKey, Option<Observed>>,
    /// For each intent, what was found of it.
    pub recovered: BTreeMap<String, Option<Observed>>,
    pub answers: BTreeMap<Address, Result<Answer, Error>>,
    pub imports: BTreeMap<Address, Result<Option<Observed>, Error>>,
    /// What each cluster that the plan deletes would leave behind.
    pub sweeps: Vec<super::leftovers::Sweep>,
}

/// A look-up or an import that must be answered before the planner can finish.
#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    pub address: Address,
    pub provider: String,
    /// The known part of the config.
    pub config: Attributes,
    /// The whole config, which shows what in it is sensitive.
    pub marked: crate::lang::Value,
    pub about: Subject,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    LookUp(PinUse),
    /// The object with this id.
    Import(String),
}

/// An owned [`Pinning`](crate::providers::Pinning): whether a look-up asks afresh, or follows a pin's
/// answer.
#[derive(Clone, Debug, PartialEq)]
pub enum PinUse {
    Fresh,
    Held(Attributes),
    Like(Attributes),
}

impl PinUse {
    pub fn pinning(&self) -> crate::providers::Pinning<'_> {
        use crate::providers::Pinning;
        match self {
            Self::Fresh => Pinning::Fresh,
            Self::Held(answer) => Pinning::Held(answer),
            Self::Like(answer) => Pinning::Like(answer),
        }
    }
}

/// Whether any of `selectors` contains `address`.
pub(super) fn selects(selectors: &[Selector], address: &Address) -> bool {
    selectors.iter().any(|selector| selector.contains(address))
}
