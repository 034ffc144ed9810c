//! The built-in functions.

use super::ast::{Call, Name};
use super::eval::Evaluator;
use super::eval::failure::Evaluated;
use super::{Diagnostic, Span, Value};

pub(super) enum Function {}

impl Function {
    pub fn call(&self, _: Vec<Value>, _: &Call, _: &Span, _: &Evaluator<'_>) -> Evaluated {
        match *self {}
    }
}

pub(super) fn find(name: &Name) -> Result<&'static Function, Diagnostic> {
    Err(Diagnostic::error(format!("there is no function `{}`", name.text)).at(&name.span))
}

/// Sorted.
pub fn function_names() -> Vec<&'static str> {
    vec!["can", "try"]
}
