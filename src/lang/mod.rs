//! The configuration language, which is HCL: syntax, values, evaluation, functions and the formatter. It
//! knows nothing of providers or state.

pub mod ast;
mod code;
mod constraint;
mod convert;
mod decode;
mod describe;
mod diagnostic;
pub mod duration;
mod eval;
mod format;
mod functions;
mod json;
pub mod limits;
mod marks;
mod number;
mod path;
mod scope;
mod set_order;
mod source;
mod stored;
mod syntax;
mod term;
mod types;
mod unify;
mod value;

pub use code::Code;
pub use constraint::TypeConstraint;
pub use convert::{ConvertError, convert};
pub use decode::{decode, decode_text};
pub use describe::{abridged, did_you_mean, near_miss, printable, quote};
pub use diagnostic::{Diagnostic, Diagnostics, ReferenceValue, Severity};
pub use eval::{Memo, NoScope, evaluate};
pub use format::{format, format_bytes};
pub use functions::clean_path;
pub use marks::{Marks, Origin};
pub use number::{ArithmeticError, Number};
pub use path::{Path, PathStep};
pub use scope::{Audit, Files, Key, Reference, Resolved, Scope, Step};
pub use source::{SourceFile, Span};
pub use syntax::{Lookalike, LookalikeKind, Parsed, lookalike, parse_expression, parse_file, parse_template};
pub use term::{Recipe, Sort};
pub use types::Type;
pub use unify::unify;
pub use value::{Data, KeySource, Mapping, MappingKind, PathStepRef, Sequence, SequenceKind, Unknown, Value};
