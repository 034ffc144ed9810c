//! Folders of `.kp` files as declarations: what is declared, not yet what it evaluates to.

mod arguments;
mod builtin;
mod declare;
mod fields;

mod load;
mod module;
mod references;
mod resource;
mod source;
mod state_block;
pub mod terraform;
mod variables;

pub use arguments::Arguments;
pub use builtin::WithBuiltIns;

pub use load::{Checkouts, is_source_file, load};
pub use module::{
    Call, Import, Lifecycle, Module, Moved, Output, ProviderBlock, Removed, Repetition, Resource, Trigger,
    Validation, Variable,
};
pub use references::{Segment, segments};
pub use source::GitSource;
pub use terraform::kplan_type_for;
pub use variables::{Supplied, Variables, without_source};
