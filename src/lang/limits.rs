//! Limits of the parser. All are far above real use. Those of evaluation are in `eval/budget.rs`.

/// The most bytes in one source file.
pub const MAX_SOURCE_BYTES: usize = 16 << 20;

/// The most levels in a syntax tree. Blocks, brackets, strings, template directives, conditionals,
/// operators and splats each add one, so that a recursive walk of any tree fits a small stack.
pub const MAX_NESTING: usize = 128;

/// The most syntax errors reported for one file.
pub const MAX_SYNTAX_ERRORS: usize = 20;
