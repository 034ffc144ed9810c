//! Instances, their edges and the order of operations. No I/O.

mod address;
mod selector;

pub use address::{Address, InstanceKey, Mode, ModulePath, ModuleStep};
pub use selector::Selector;
