//! The language: syntax, values and evaluation. It knows nothing of providers or state.

pub mod ast;
mod constraint;
mod convert;
mod decode;
mod describe;
mod diagnostic;
mod eval;
mod functions;
mod json;
pub mod limits;
mod marks;
mod number;
mod path;
mod scope;
mod source;
mod stored;
mod syntax;
mod types;
mod unify;
mod value;

pub use constraint::TypeConstraint;
pub use convert::{ConvertError, convert};
pub use decode::{decode, decode_text};
pub use describe::quote;
pub use diagnostic::{Diagnostic, Diagnostics, Severity, did_you_mean, near_miss};
pub use eval::{NoScope, evaluate};
pub use functions::function_names;
pub use marks::{Marks, Origin};
pub use number::{ArithmeticError, Number};
pub use path::{Path, PathStep};
pub use scope::{Files, Key, Reference, Resolved, Scope, Step};
pub use source::{SourceFile, Span};
pub use syntax::{parse_expression, parse_file, parse_template};
pub use types::Type;
pub use unify::unify;
pub use value::{Data, Mapping, MappingKind, PathStepRef, Sequence, SequenceKind, Unknown, Value};
