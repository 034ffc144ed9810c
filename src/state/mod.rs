//! What kplan remembers between runs. It knows nothing of resource types.

mod model;

pub use model::{Attributes, Intent, Mutation, Object, ObjectKey, Output, Pin, Record, State, Tenancy};
