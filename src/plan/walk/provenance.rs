//! Traces an expression inside a module back to the arguments of the root's module call that feed it, so
//! that a review can point at the user's own line.

use std::sync::LazyLock;

use regex::Regex;

use super::{Frame, Instance};
use crate::config::Repetition;
use crate::lang::Span;

static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\b(var|local|each)\.([\w-]+)").expect("the pattern is valid"));

impl Instance {
    /// The arguments of the outermost module call that `span`, a part of this instance's block,
    /// names through variables and locals. None for an instance of the root module.
    pub fn inputs_behind(&self, span: &Span) -> Vec<Span> {
        let (mut frame, mut repetition, mut spans) = (&*self.frame, &self.resource.repetition, vec![span]);
        while let Some(caller) = &frame.caller {
            let inputs = variables_behind(frame, repetition, spans).into_iter();
            spans = inputs.filter_map(|name| Some(&caller.call.inputs.get(name)?.span)).collect();
            (frame, repetition) = (&*caller.frame, &caller.call.repetition);
        }
        // `each.value.flavor` draws on all that makes up the collection, but means one field of it.
        let field = span.text().rsplit('.').next().unwrap_or_default();
        if spans.iter().any(|input| input.text().contains(field)) {
            spans.retain(|input| input.text().contains(field));
        }
        if self.frame.caller.is_some() { spans.into_iter().cloned().collect() } else { Vec::new() }
    }
}

/// The nearest come first.
fn variables_behind<'a>(
    frame: &'a Frame,
    repetition: &'a Repetition,
    mut spans: Vec<&'a Span>,
) -> Vec<&'a str> {
    let (mut variables, mut next) = (Vec::new(), 0);
    while let Some(&span) = spans.get(next) {
        next += 1;
        for (_, [root, name]) in REFERENCE.captures_iter(span.text()).map(|found| found.extract()) {
            let behind = match (root, repetition) {
                ("local", _) => frame.module.locals.get(name).map(|local| &local.value.span),
                ("each", Repetition::ForEach(collection)) => Some(&collection.span),
                _ => None,
            };
            if let Some(behind) = behind.filter(|behind| !spans.contains(behind)) {
                spans.push(behind);
            }
            if root == "var" && !variables.contains(&name) {
                variables.push(name);
            }
        }
    }
    variables
}
