//! An error in a built-in module is about a value that the user has given it. This finds the line of that value.

use std::rc::Rc;

use itertools::Itertools;

use super::sources::leaves;
use crate::config::is_built_in;
use crate::lang::{Diagnostic, Diagnostics, Severity, Span};
use crate::plan::check::unknown_value;
use crate::plan::walk::{Tracer, Written};
use crate::plan::{Config, tidy};

/// More lines than these would not narrow anything down.
const MOST_LINES: usize = 4;

impl Config {
    /// [`tidy`], and the user's own lines for the errors in built-in modules. Those cost one more evaluation.
    pub fn tidy(&self, diagnostics: Diagnostics) -> Diagnostics {
        let mut diagnostics = tidy(diagnostics);
        let spans = Vec::from_iter(diagnostics.0.iter().filter_map(place_in_built_in).cloned());
        if spans.is_empty() {
            return diagnostics;
        }
        let tracer = Rc::new(Tracer::watching(spans));
        self.traced_by(tracer.clone()).walk(&unknown_value).everything();
        for error in &mut diagnostics.0 {
            let Some(span) = place_in_built_in(error) else { continue };
            let suppliers = suppliers(&tracer, span, error);
            for written in suppliers.iter().filter(|_| suppliers.len() <= MOST_LINES) {
                match written.expression() {
                    Some(span) => error.labels.push((span.clone(), "given here".to_owned())),
                    // A file of values may hold secrets, so it is not quoted.
                    None => error.trace.push(format!("given as {}", written.line())),
                }
            }
        }
        diagnostics
    }
}

fn place_in_built_in(error: &Diagnostic) -> Option<&Span> {
    let has_no_other = error.labels.iter().all(|(span, _)| is_built_in(&span.file.name));
    error.span().filter(|_| has_no_other && error.severity == Severity::Error)
}

/// The text that the message quotes, or else the scalars that the argument holds in every instance.
fn suppliers(tracer: &Tracer, span: &Span, error: &Diagnostic) -> Vec<Rc<Written>> {
    let said = [&error.headline].into_iter().chain(&error.detail);
    let quoted = Vec::from_iter(said.flat_map(|text| text.split('`').skip(1).step_by(2)));
    // A bare key may only happen to be the name of an attribute.
    let is_text = |one: &Written| one.expression().is_none_or(|span| span.text().starts_with('"'));
    let mut found = tracer.all_written();
    found.retain(|one| is_text(one) && quoted.iter().any(|&text| one.texts == [text]));
    if found.is_empty() {
        let held = tracer.values_at(span).into_iter().map(|value| {
            let (mut written, leaves) = (tracer.written(&value.deep_marks()), leaves(&value));
            written.retain(|one| leaves.iter().any(|leaf| one.texts == [leaf.as_str()]));
            written
        });
        let common = held.reduce(|mut common, next| {
            common.retain(|one| next.iter().any(|other| Rc::ptr_eq(one, other)));
            common
        });
        found = common.unwrap_or_default();
    }
    found.into_iter().unique_by(|one| one.line().place).collect()
}
