//! Instances, their edges and the order of operations. No I/O.

mod address;
pub mod audit;
mod order;
pub mod rollout;
mod selector;

pub use address::{Address, InstanceKey, Mode, ModulePath, ModuleStep};
pub use order::{Item, Link, Moment, Order, Phase, Step, Strength, order, spread_create_first};
pub use selector::Selector;
