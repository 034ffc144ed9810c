//! From a config, state and observations to a [`Plan`]. Pure: no async, no store, no network.

mod check;
mod conform;
pub mod contract;
mod decide;
pub mod digest;
mod inputs;
pub mod json;
pub mod leftovers;
mod logins;
mod look_up;
pub mod markdown;
mod model;
mod moves;
pub mod picture;
mod planner;
mod prior;
mod propose;
mod relate;
mod removals;
mod rollout;
mod secrets;
pub mod sketch;
pub mod text;
mod walk;

pub use check::tidy;
pub use inputs::{Config, Inputs, Observations, Options, PinUse, Question, Repin, Subject};
pub use look_up::{answered, any_query, laid_over, pin_after, pin_use};
pub use model::{Action, Change, Counts, OutputChange, Plan};
pub use planner::{Outcome, plan};
pub use prior::{History, is_recorded, schema_of, upgraded, value_of};
pub use propose::{Proposal, equivalent, ignoring, propose};
pub use rollout::{Rollout, Unit, Witness};
pub use secrets::{marked_by_schema, without_login};
pub use walk::{Evaluation, Instance};
