//! String templates.

use super::budget::check_text;
use super::failure::{Evaluated, all};
use super::{Evaluator, required, within};
use crate::lang::ast::{Expr, TemplatePart};
use crate::lang::describe::composed;
use crate::lang::{Marks, Span, Type, Value};

struct Output<'a> {
    span: &'a Span,
    text: String,
    marks: Vec<Marks>,
    unknown: bool,
}

impl Output<'_> {
    fn depends_on(&mut self, value: &Value) {
        self.unknown |= value.has_unknown_shape();
        if !value.marks.is_empty() && self.marks.last() != Some(&value.marks) {
            self.marks.push(value.marks.clone());
        }
    }
}

impl Evaluator<'_> {
    pub(super) fn template(&mut self, parts: &[TemplatePart], span: &Span) -> Evaluated {
        let mut output = Output { span, text: String::new(), marks: Vec::new(), unknown: false };
        let outcome = self.render(parts, &mut output);
        let marks = output.marks.iter().collect();
        outcome.map_err(|failure| failure.marked(&marks))?;
        Ok(if output.unknown { Value::unknown(Type::String) } else { composed(&output.text) }.marked(&marks))
    }

    fn render(&mut self, parts: &[TemplatePart], output: &mut Output<'_>) -> Evaluated<()> {
        all(parts.iter().map(|part| self.render_part(part, output))).map(drop)
    }

    fn render_part(&mut self, part: &TemplatePart, output: &mut Output<'_>) -> Evaluated<()> {
        match part {
            TemplatePart::Literal(text) => self.write(text, output),
            TemplatePart::Interpolation(expr) => {
                let value = self.interpolation(expr)?;
                output.depends_on(&value);
                self.write(value.as_str().unwrap_or_default(), output)
            }
            TemplatePart::If { condition, then, otherwise } => {
                let decision = self.eval_as(condition, &Type::Bool, "condition")?;
                output.depends_on(&decision);
                match decision.as_bool() {
                    Some(first) => self.render(if first { then } else { otherwise }, output),
                    None => {
                        [then, otherwise].into_iter().try_for_each(|parts| self.note_parts(parts, output))
                    }
                }
            }
            TemplatePart::For { iteration, body } => {
                let collection = self.collection(iteration)?;
                output.depends_on(&collection);
                match collection.has_unknown_shape() {
                    true => self
                        .with_unknown_element(iteration, &collection, |this| this.note_parts(body, output)),
                    false => self.each_element(iteration, &collection, |this| this.render(body, output)),
                }
            }
        }
    }

    fn interpolation(&mut self, expr: &Expr) -> Evaluated {
        self.explaining(|this| {
            let value = this.eval(expr)?;
            required(&value, &Type::String, "value in a template", &expr.span).map_err(|mut failure| {
                let hint = match value.is_null() {
                    true => "Give a fallback, as in `x == null ? \"\" : x`.",
                    false => "Turn it into text with `join`, `jsonencode` or `yamlencode`.",
                };
                failure.diagnostics.0.iter_mut().for_each(|diagnostic| diagnostic.hint = Some(hint.into()));
                failure
            })
        })
    }

    /// Keeps the marks of parts that an unknown makes us skip.
    fn note_parts(&mut self, parts: &[TemplatePart], output: &mut Output<'_>) -> Evaluated<()> {
        let marks = self.possible_marks(|this| Ok(this.template(parts, output.span)?.marks))?;
        output.marks.push(marks);
        Ok(())
    }

    fn write(&self, text: &str, output: &mut Output<'_>) -> Evaluated<()> {
        within(check_text(output.text.len() + text.len()), output.span)?;
        within(self.budget.spend_on(text.len() as u64), output.span)?;
        output.text.push_str(text);
        Ok(())
    }
}
