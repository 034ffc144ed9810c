//! Renders string templates: interpolations, `%{ if }` and `%{ for }`.

use super::budget::check_text;
use super::failure::{Evaluated, all};
use super::{Evaluator, limit_at, required};
use crate::lang::ast::{Expr, TemplatePart};
use crate::lang::{Marks, Span, Type, Value};

struct Output<'a> {
    span: &'a Span,
    text: String,
    /// Where in `text` the terms and undecided directives start, since a literal can look like them.
    holes: Vec<usize>,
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
        let (output, marks) = self.rendered(parts, span)?;
        if !output.unknown {
            return Ok(Value::normalized(&output.text).marked(&marks));
        }
        self.record_operand(|| format!("{:?}", output.holes).into());
        self.record_operand(|| output.text.into());
        Ok(Value::unknown(Type::String).marked(&marks))
    }

    fn rendered<'s>(&mut self, parts: &[TemplatePart], span: &'s Span) -> Evaluated<(Output<'s>, Marks)> {
        let mut output =
            Output { span, text: String::new(), holes: Vec::new(), marks: Vec::new(), unknown: false };
        let outcome = self.render(parts, &mut output);
        let marks = output.marks.iter().collect();
        outcome.map_err(|failure| failure.marked(&marks))?;
        Ok((output, marks))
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
                output.holes.extend(value.as_term().map(|_| output.text.len()));
                self.write(value.as_str().or(value.term_text()).unwrap_or_default(), output)
            }
            TemplatePart::If { condition, then, otherwise } => {
                let decision = self.eval_as(condition, &Type::Bool, "condition")?;
                output.depends_on(&decision);
                match decision.as_bool() {
                    Some(first) => self.render(if first { then } else { otherwise }, output),
                    None => {
                        self.write_directive(|this| format!("if {}", this.operand_text(&decision)), output)?;
                        self.add_marks_of_parts(then, "else", output)?;
                        self.add_marks_of_parts(otherwise, "end", output)
                    }
                }
            }
            TemplatePart::For { iteration, body } => {
                let collection = self.collection(iteration)?;
                output.depends_on(&collection);
                match collection.has_unknown_shape() {
                    true => {
                        self.write_directive(
                            |this| format!("for … in {}", this.operand_text(&collection)),
                            output,
                        )?;
                        self.with_unknown_element(iteration, &collection, |this| {
                            this.add_marks_of_parts(body, "end", output)
                        })
                    }
                    false => self.each_element(iteration, &collection, |this| this.render(body, output)),
                }
            }
        }
    }

    fn interpolation(&mut self, expr: &Expr) -> Evaluated {
        self.with_reference_values(|this| {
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

    /// Renders parts that are skipped because of an unknown, for their marks and for the text of a term.
    fn add_marks_of_parts(
        &mut self,
        parts: &[TemplatePart],
        end: &str,
        output: &mut Output<'_>,
    ) -> Evaluated<()> {
        let (mut text, mut holes) = (String::new(), Vec::new());
        let marks = self.possible_marks(|this| {
            let (inner, marks) = this.rendered(parts, output.span)?;
            (text, holes) = (inner.text, inner.holes);
            Ok(marks)
        })?;
        output.marks.push(marks);
        if self.terms.is_some() {
            output.holes.extend(holes.iter().map(|hole| output.text.len() + hole));
            self.write(&text, output)?;
        }
        self.write_directive(|_| end.to_owned(), output)
    }

    /// Writes a directive that depends on an unknown into the text of a term.
    fn write_directive(&self, words: impl FnOnce(&Self) -> String, output: &mut Output<'_>) -> Evaluated<()> {
        if self.terms.is_none() {
            return Ok(());
        }
        output.holes.push(output.text.len());
        self.write(&format!("‹{}›", words(self)), output)
    }

    fn write(&self, text: &str, output: &mut Output<'_>) -> Evaluated<()> {
        limit_at(check_text(output.text.len() + text.len()), output.span)?;
        limit_at(self.budget.spend_on(text.len() as u64), output.span)?;
        output.text.push_str(text);
        Ok(())
    }
}
