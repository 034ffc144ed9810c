//! The calls that every resource type has.

use async_trait::async_trait;

use super::{Operation, Result};
use crate::state::{Attributes, Object};

/// Calls run concurrently and may be dropped at any await.
///
/// A `planned` value has every attribute that is known, null ones included, and lacks those that the
/// provider is to fill in. Every [`Object`] returned is read back from the real thing, in canonical
/// form, with no marker in it.
#[async_trait]
pub trait Lifecycle: Send + Sync {
    /// After an error, the engine calls `recover`, and keeps whatever that finds as tainted.
    async fn create(&self, planned: &Attributes, operation: &Operation) -> Result<Object>;

    /// Looks for what an unfinished create left. `attempt` holds its planned attributes and, as
    /// `private`, its last [`Operation::note`]. It changes nothing.
    async fn recover(&self, marker: &Marker, attempt: &Object) -> Result<Option<Observed>>;

    /// What has become of the object. `None` only when it is surely gone.
    async fn read(&self, prior: &Object) -> Result<Option<Observed>>;

    async fn update(&self, prior: &Object, planned: &Attributes, operation: &Operation) -> Result<Object>;

    /// Returns once the object is gone. One that was gone already is no error.
    async fn delete(&self, prior: &Object, operation: &Operation) -> Result<()>;
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Observed {
    pub object: Object,
    /// Why the object must be replaced, as in "the server is in ERROR: No valid host was found".
    pub broken: Option<String>,
    /// Sentences for the plan that change nothing, such as entries of others that are left alone.
    pub notes: Vec<String>,
}

impl From<Object> for Observed {
    fn from(object: Object) -> Self {
        Self { object, ..Self::default() }
    }
}

/// A tag that goes on every object at its creation, so that `recover` can find it after a kill.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Marker {
    /// 16 hex digits.
    pub stack_id: String,
    /// 16 hex digits, new for each operation.
    pub token: String,
}

impl Marker {
    const FOUND_BY: &str = "found_by";

    /// Notes on an object that `recover` has found it by this marker, perhaps while its request still ran.
    pub fn note_on(&self, object: &mut Object) {
        object.private.insert(Self::FOUND_BY.into(), self.token.as_str().into());
    }

    /// The token that [`Marker::note_on`] has left.
    pub fn noted_on(object: &Object) -> Option<&str> {
        object.private.get(Self::FOUND_BY)?.as_str()
    }
}
