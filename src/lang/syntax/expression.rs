//! Builds expressions: precedence, traversals, collections and calls.

use super::builder::{Builder, Built, syntax_error};
use super::{Pair, Pairs, Rule};
use crate::lang::ast::{
    Accessor, AccessorKind, BinaryOp, Call, Conditional, Expr, ExprKind, For, Iteration, Name, UnaryOp,
};
use crate::lang::{Code, Diagnostic, Span};

impl Builder<'_> {
    pub fn next_expression(&mut self, pairs: &mut Pairs) -> Built<Expr> {
        let pair = self.child(pairs)?;
        self.expression(pair)
    }

    pub fn expression(&mut self, pair: Pair) -> Built<Expr> {
        let span = self.span(&pair);
        let children: Vec<_> = pair.into_inner().collect();
        match children.as_slice() {
            [condition @ .., then, otherwise] if then.as_rule() == Rule::expression => {
                let kind = self.nested(&span, |this| this.conditional(condition, then, otherwise))?;
                Ok(Expr { kind, span })
            }
            run => self.binary(run),
        }
    }

    fn conditional(&mut self, condition: &[Pair], then: &Pair, otherwise: &Pair) -> Built<ExprKind> {
        Ok(ExprKind::Conditional(Box::new(Conditional {
            condition: self.binary(condition)?,
            then: self.expression(then.clone())?,
            otherwise: self.expression(otherwise.clone())?,
        })))
    }

    /// `run` alternates operands and operators.
    fn binary(&mut self, run: &[Pair]) -> Built<Expr> {
        let span = match run {
            [only] => return self.operand(self.span(only), only.clone().into_inner()),
            [first, .., last] => self.span(first).to(&self.span(last)),
            [] => return Err(self.mismatch()),
        };
        let kind = self.nested(&span, |this| this.split_at_loosest(run))?;
        Ok(Expr { kind, span })
    }

    fn split_at_loosest(&mut self, run: &[Pair]) -> Built<ExprKind> {
        for level in BinaryOp::PRECEDENCE {
            let operator = |pair: &Pair| level.iter().find(|(sign, _)| *sign == pair.as_str());
            let mut operands = run.split(|pair| operator(pair).is_some());
            let Some(first) = operands.next().filter(|first| first.len() < run.len()) else { continue };
            let first = self.binary(first)?;
            let mut rest = Vec::new();
            for ((_, operator), operand) in run.iter().filter_map(operator).zip(operands) {
                rest.push((*operator, self.binary(operand)?));
            }
            return Ok(ExprKind::Binary(Box::new(first), rest));
        }
        Err(self.mismatch())
    }

    /// `parts` are unary operators, a term and accessors; `whole` ends where they do.
    fn operand(&mut self, whole: Span, mut parts: Pairs) -> Built<Expr> {
        let first = self.child(&mut parts)?;
        if parts.peek().is_none() {
            return self.term(first);
        }
        let span = self.span(&first).to(&whole);
        let kind = self.nested(&span, |this| {
            if first.as_rule() == Rule::unary_operator {
                let operator = if first.as_str() == "-" { UnaryOp::Negate } else { UnaryOp::Not };
                Ok(ExprKind::Unary(operator, Box::new(this.operand(whole, parts)?)))
            } else {
                Ok(ExprKind::Traversal(Box::new(this.term(first)?), this.accessors(&mut parts, false)?))
            }
        })?;
        Ok(Expr { kind, span })
    }

    fn term(&mut self, pair: Pair) -> Built<Expr> {
        let span = self.span(&pair);
        let kind = match pair.as_rule() {
            Rule::quoted | Rule::heredoc => return self.template(pair.into_inner(), span),
            Rule::number => number(&span)?,
            Rule::identifier => match pair.as_str() {
                "null" => ExprKind::Null,
                "true" => ExprKind::Bool(true),
                "false" => ExprKind::Bool(false),
                _ => ExprKind::Variable(self.name(&pair).text),
            },
            _ => self.nested(&span, |this| this.bracketed(pair))?,
        };
        Ok(Expr { kind, span })
    }

    fn bracketed(&mut self, pair: Pair) -> Built<ExprKind> {
        match pair.as_rule() {
            Rule::group => self.next_expression(&mut pair.into_inner()).map(Box::new).map(ExprKind::Group),
            Rule::tuple => self.each(pair.into_inner(), Self::expression).map(ExprKind::Tuple),
            Rule::object => self.each(pair.into_inner(), Self::entry).map(ExprKind::Object),
            Rule::call => self.call(pair.into_inner()),
            _ => self.for_expression(pair),
        }
    }

    fn each<T>(&mut self, pairs: Pairs, build: fn(&mut Self, Pair) -> Built<T>) -> Built<Vec<T>> {
        let mut built = Vec::with_capacity(pairs.len());
        for pair in pairs {
            built.push(build(self, pair)?);
        }
        Ok(built)
    }

    fn entry(&mut self, pair: Pair) -> Built<(Expr, Expr)> {
        let mut children = pair.into_inner();
        let mut key = self.next_expression(&mut children)?;
        key.kind = match key.kind {
            ExprKind::Variable(name) => ExprKind::String(name),
            ExprKind::Null | ExprKind::Bool(_) => ExprKind::String(key.span.text().into()),
            computed => computed,
        };
        Ok((key, self.next_expression(&mut children)?))
    }

    fn call(&mut self, mut children: Pairs) -> Built<ExprKind> {
        let name = self.child(&mut children)?;
        let span = self.span(&name);
        let words: Vec<_> = name.into_inner().map(|word| self.name(&word).text).collect();
        let mut arguments = self.child(&mut children)?.into_inner();
        let expand_last = take_last(&mut arguments, Rule::spread).is_some();
        Ok(ExprKind::Call(Box::new(Call {
            name: Name { text: words.join("::").into(), span },
            arguments: self.each(arguments, Self::expression)?,
            expand_last,
        })))
    }

    fn for_expression(&mut self, pair: Pair) -> Built<ExprKind> {
        let (span, is_object) = (self.span(&pair), pair.as_rule() == Rule::object_for);
        let mut children = pair.into_inner();
        let condition = take_last(&mut children, Rule::condition);
        let grouped = take_last(&mut children, Rule::spread).is_some();
        let iteration = self.child(&mut children)?;
        check_for_result(&span, is_object, children.len() == 2, grouped)?;
        Ok(ExprKind::For(Box::new(For {
            iteration: self.iteration(iteration)?,
            key: is_object.then(|| self.next_expression(&mut children)).transpose()?,
            value: self.next_expression(&mut children)?,
            grouped,
            condition: condition.map(|pair| self.next_expression(&mut pair.into_inner())).transpose()?,
        })))
    }

    pub fn iteration(&mut self, pair: Pair) -> Built<Iteration> {
        let mut children = pair.into_inner();
        let key = if children.len() == 3 { children.next().map(|key| self.name(&key)) } else { None };
        let value = self.name(&self.child(&mut children)?);
        Ok(Iteration { key, value, collection: self.next_expression(&mut children)? })
    }

    /// `[*]` takes all the steps that follow it, and `.*` only those written with a dot.
    fn accessors(&mut self, pairs: &mut Pairs, dots_only: bool) -> Built<Vec<Accessor>> {
        let mut accessors = Vec::new();
        while let Some(pair) = pairs.peek() {
            let (rule, mut span) = (pair.as_rule(), self.span(&pair));
            if dots_only && matches!(rule, Rule::index | Rule::full_splat) {
                break;
            }
            pairs.next();
            let kind = match rule {
                Rule::member => AccessorKind::Attribute(self.name(&pair).text),
                Rule::legacy_index => AccessorKind::Index(legacy_index(&span)?),
                Rule::index => AccessorKind::Index(self.next_expression(&mut pair.into_inner())?),
                Rule::attribute_splat if dots_only => return Err(nested_splat(&span).into()),
                _ => {
                    let each =
                        self.nested(&span, |this| this.accessors(pairs, rule == Rule::attribute_splat))?;
                    span = each.last().map_or(span.clone(), |last| span.to(&last.span));
                    AccessorKind::Splat(each)
                }
            };
            accessors.push(Accessor { kind, span: with_leading_dot(span) });
        }
        Ok(accessors)
    }
}

fn take_last<'i>(pairs: &mut Pairs<'i>, rule: Rule) -> Option<Pair<'i>> {
    pairs.clone().next_back().filter(|last| last.as_rule() == rule).and_then(|_| pairs.next_back())
}

fn with_leading_dot(span: Span) -> Span {
    let range = span.range();
    match span.file.text.get(..range.start).and_then(|before| before.strip_suffix('.')) {
        Some(before) => Span::new(&span.file, before.len()..range.end),
        None => span,
    }
}

fn number(span: &Span) -> Built<ExprKind> {
    span.text().parse().map(ExprKind::Number).map_err(|reason| {
        let is_dotted = span.text().matches('.').count() > 1;
        Code::Syntax
            .error("invalid number")
            .label(span, reason)
            .maybe_hint(
                is_dotted.then(|| "An address or a version is a string: put it in double quotes.".into()),
            )
            .into()
    })
}

fn legacy_index(span: &Span) -> Built<Expr> {
    if span.text().contains('.') {
        return Err(Code::Syntax
            .error("indexes written with a dot cannot be chained")
            .label(span, "this reads as one number")
            .hint("Use brackets, as in `list[0][1]`.")
            .into());
    }
    Ok(Expr { kind: number(span)?, span: span.clone() })
}

fn nested_splat(span: &Span) -> Diagnostic {
    syntax_error(span, "`.*` cannot follow another `.*`").hint("Write both as `[*]`.")
}

fn check_for_result(span: &Span, is_object: bool, has_key: bool, grouped: bool) -> Built<()> {
    let (headline, hint) = match (is_object, has_key, grouped) {
        (true, false, _) => (
            "a `for` in braces needs a key for each value",
            "Write `key => value` after the colon, or use `[ ]` to make a list.",
        ),
        (false, true, _) => ("a `for` in square brackets cannot have keys", "Use `{ }` to make a map."),
        (false, _, true) => {
            ("a `for` in square brackets cannot group with `...`", "To join lists, use `flatten()`.")
        }
        _ => return Ok(()),
    };
    Err(syntax_error(span, headline).hint(hint).into())
}
