//! The arguments of a resource, provider or state block. Nested blocks become attributes, so that `rule { …
//! }` and `rule = [{ … }]` are evaluated alike.

use super::block_reader::{declared_twice, invalid, refuse_labels};
use super::terraform;
use crate::lang::ast::{self, Attribute, Body, Expr, ExprKind};
use crate::lang::{Diagnostic, Diagnostics, Path, PathStep, Span};
use crate::providers::{Block, Nesting, Shape};

pub struct Arguments {
    pub attributes: Vec<Attribute>,
    header: Span,
}

impl Arguments {
    /// Names that the schema lacks are kept: the planner reports them with the other errors of the value.
    pub(super) fn new(body: Body, schema: &Block, header: &Span, errors: &mut Diagnostics) -> Self {
        Self { attributes: desugar(body, Some(schema), errors), header: header.clone() }
    }

    /// The span of the expression at `path`, or of the nearest enclosing one that is written out.
    pub fn value_span(&self, path: &Path) -> &Span {
        self.locate(path).1
    }

    /// Like [`Arguments::value_span`], for the attribute's name.
    pub fn name_span(&self, path: &Path) -> &Span {
        let (name, value) = self.locate(path);
        name.unwrap_or(value)
    }

    fn locate(&self, path: &Path) -> (Option<&Span>, &Span) {
        let named = |attribute: &&Attribute| matches!(path.0.first(), Some(PathStep::Key(key)) if **key == *attribute.name.text);
        let Some(attribute) = self.attributes.iter().find(named) else { return (None, &self.header) };
        let (mut name, mut expr) = (Some(&attribute.name.span), &attribute.value);
        for step in &path.0[1..] {
            match step_into(expr, step) {
                Some(inner) => (name, expr) = inner,
                None => return (None, &expr.span),
            }
        }
        (name, &expr.span)
    }
}

fn step_into<'a>(expr: &'a Expr, step: &PathStep) -> Option<(Option<&'a Span>, &'a Expr)> {
    match (&expr.kind, step) {
        (ExprKind::Group(inner), _) => step_into(inner, step),
        (ExprKind::For(repeated), _) => Some((None, &repeated.value)),
        (ExprKind::Tuple(items), PathStep::Index(index)) => Some((None, items.get(*index)?)),
        (ExprKind::Object(entries), PathStep::Key(wanted)) => entries
            .iter()
            .find(|(key, _)| matches!(&key.kind, ExprKind::String(name) if **name == **wanted))
            .map(|(key, value)| (Some(&key.span), value)),
        _ => None,
    }
}

fn desugar(body: Body, schema: Option<&Block>, errors: &mut Diagnostics) -> Vec<Attribute> {
    let mut attributes = body.attributes;
    let written_as_attributes = attributes.len();
    for block in body.blocks {
        let known = schema.and_then(|schema| schema.attribute(&block.kind.text));
        if let Some(error) = known.is_none().then(|| terraform_only(&block)).flatten() {
            errors.push(error);
            continue;
        }
        refuse_labels(&block, errors);
        let (nesting, inner) = match known.map(|attribute| &attribute.shape) {
            Some(Shape::Block(nesting, inner)) => (*nesting, Some(inner)),
            Some(Shape::Value(_)) => (Nesting::Single, None),
            None => (Nesting::List, None),
        };
        let name = block.kind.clone();
        let value = object(block, inner, errors);
        let earlier = attributes.iter_mut().enumerate().find(|(_, earlier)| earlier.name.text == name.text);
        match earlier {
            None if nesting == Nesting::Single => attributes.push(Attribute { name, value }),
            None => {
                let span = value.span.clone();
                attributes.push(Attribute { name, value: Expr { kind: ExprKind::Tuple(vec![value]), span } });
            }
            Some((position, earlier)) if position < written_as_attributes => errors.push(
                declared_twice(&format!("`{}`", name.text), &name.span, &earlier.name.span)
                    .hint("Write it as blocks or as one attribute, not both. `concat` joins two lists."),
            ),
            Some((_, Attribute { value: Expr { kind: ExprKind::Tuple(items), .. }, .. })) => {
                items.push(value)
            }
            Some((_, earlier)) => {
                errors.push(declared_twice(&format!("`{}`", name.text), &name.span, &earlier.name.span))
            }
        }
    }
    attributes
}

fn object(block: ast::Block, schema: Option<&Block>, errors: &mut Diagnostics) -> Expr {
    let entries = desugar(block.body, schema, errors).into_iter().map(|Attribute { name, value }| {
        (Expr { kind: ExprKind::String(name.text), span: name.span }, value)
    });
    Expr { kind: ExprKind::Object(entries.collect()), span: block.span }
}

fn terraform_only(block: &ast::Block) -> Option<Diagnostic> {
    let hint = match &*block.kind.text {
        "dynamic" => format!(
            "A nested block is an attribute in kplan, so `for` does this job:\n\
             {} = [for item in var.items : {{ name = item }}]",
            block.labels.first().map_or("rule", |label| &label.text)
        ),
        other => terraform::hint(other)?,
    };
    Some(invalid(&block.header(), format!("kplan has no `{}` block", block.kind.text)).hint(hint))
}
