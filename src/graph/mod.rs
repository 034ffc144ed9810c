//! Instances, their edges and the order of operations. No I/O.

mod address;
mod order;
mod selector;

pub use address::{Address, InstanceKey, Mode, ModulePath, ModuleStep};
pub use order::{Item, Order, Phase, Step, order, spread_create_first};
pub use selector::Selector;
