//! Addresses of instances, and the order in which a plan's operations may run. No I/O.

mod address;
pub mod audit;
mod bundles;
mod order;
pub mod rollout;
mod rules;
mod selector;
pub mod window;

pub use address::{Address, InstanceKey, Mode, ModulePath, ModuleStep};
pub use order::{Item, Link, Order, Phase, Step, StepId, Strength, order, spread_create_first};
pub use selector::Selector;
