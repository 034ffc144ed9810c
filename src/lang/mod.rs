//! The language: syntax, values and evaluation. It knows nothing of providers or state.

pub mod ast;
mod diagnostic;
mod marks;
mod number;
mod path;
mod scope;
mod source;
mod stored;
mod types;
mod value;

pub use diagnostic::{Diagnostic, Diagnostics, Severity, did_you_mean, near_miss};
pub use marks::{Marks, Origin};
pub use number::Number;
pub use path::{Path, PathStep};
pub use scope::{Files, Key, Reference, Resolved, Scope, Step};
pub use source::{SourceFile, Span};
pub use types::Type;
pub use value::{Data, Mapping, MappingKind, PathStepRef, Sequence, SequenceKind, Unknown, Value};
