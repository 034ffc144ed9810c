//! Finds where a parse went wrong.

use std::sync::Arc;

use super::{Pairs, Rule};
use crate::lang::{Diagnostic, SourceFile, Span};

pub struct Fault(Span);

impl Fault {
    pub fn find(file: &Arc<SourceFile>, pairs: &Pairs) -> Option<Self> {
        let start = pairs.clone().flatten().find(|pair| pair.as_rule() == Rule::fault)?.as_span().start();
        Some(Self(Span::new(file, start..start)))
    }

    pub fn explain(&self) -> Diagnostic {
        Diagnostic::error("invalid syntax").at(&self.0)
    }
}
