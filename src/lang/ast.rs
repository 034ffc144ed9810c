//! The syntax tree. Every node has the span of its source text.

use std::sync::Arc;

use super::{Number, Span};

#[derive(Clone, Debug)]
pub struct Name {
    pub text: Arc<str>,
    pub span: Span,
}

/// The inside of a file or a block. In a file without errors, no two attributes share a name.
#[derive(Clone, Debug, Default)]
pub struct Body {
    pub attributes: Vec<Attribute>,
    pub blocks: Vec<Block>,
}

impl Body {
    pub(super) fn append(&mut self, more: Body) {
        self.attributes.extend(more.attributes);
        self.blocks.extend(more.blocks);
    }
}

#[derive(Clone, Debug)]
pub struct Attribute {
    pub name: Name,
    pub value: Expr,
}

#[derive(Clone, Debug)]
pub struct Block {
    pub kind: Name,
    pub labels: Vec<Name>,
    pub body: Body,
    /// From the kind to the closing brace.
    pub span: Span,
}

impl Block {
    /// The span of the kind and the labels.
    pub fn header(&self) -> Span {
        self.kind.span.to(&self.labels.last().unwrap_or(&self.kind).span)
    }
}

#[derive(Clone, Debug)]
pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

impl Expr {
    /// As an object's key, `a.b` could be a reference or a name with a dot. Evaluating it is an error.
    pub fn is_ambiguous_key(&self) -> bool {
        let ExprKind::Traversal(base, accessors) = &self.kind else { return false };
        let is_fixed = |accessor: &Accessor| match &accessor.kind {
            AccessorKind::Attribute(_) => true,
            AccessorKind::Index(key) => matches!(
                key.kind,
                ExprKind::Null | ExprKind::Bool(_) | ExprKind::Number(_) | ExprKind::String(_)
            ),
            AccessorKind::Splat(_) => false,
        };
        matches!(base.kind, ExprKind::Variable(_)) && accessors.iter().all(is_fixed)
    }
}

#[derive(Clone, Debug)]
pub enum ExprKind {
    Null,
    Bool(bool),
    Number(Number),
    /// A quoted string or heredoc with no interpolation or directive. Also a bare object key.
    String(Arc<str>),
    /// Always gives a string. A template that is one interpolation and nothing else is `Group`.
    Template(Vec<TemplatePart>),
    Variable(Arc<str>),
    Tuple(Vec<Expr>),
    /// A key such as `a.b` parses, since it may name a provider; see [`Expr::is_ambiguous_key`].
    Object(Vec<(Expr, Expr)>),
    /// `(x)` or `"${x}"`.
    Group(Box<Expr>),
    /// A base and all the steps that follow it; never empty.
    Traversal(Box<Expr>, Vec<Accessor>),
    Call(Box<Call>),
    Unary(UnaryOp, Box<Expr>),
    /// Operators of equal precedence, applied from the left. It is flat so that a long sum is not a deep
    /// tree.
    Binary(Box<Expr>, Vec<(BinaryOp, Expr)>),
    Conditional(Box<Conditional>),
    For(Box<For>),
}

#[derive(Clone, Debug)]
pub struct Accessor {
    pub kind: AccessorKind,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum AccessorKind {
    Attribute(Arc<str>),
    /// `[key]`, or the older `.0`.
    Index(Expr),
    /// `[*]` or `.*`, with the steps that apply to each element.
    Splat(Vec<Accessor>),
}

#[derive(Clone, Debug)]
pub struct Call {
    pub name: Name,
    pub arguments: Vec<Expr>,
    /// The last argument is followed by `...`.
    pub expand_last: bool,
}

#[derive(Clone, Debug)]
pub struct Conditional {
    pub condition: Expr,
    pub then: Expr,
    pub otherwise: Expr,
}

/// `for key, value in collection`, in an expression or a template.
#[derive(Clone, Debug)]
pub struct Iteration {
    pub key: Option<Name>,
    pub value: Name,
    pub collection: Expr,
}

#[derive(Clone, Debug)]
pub struct For {
    pub iteration: Iteration,
    /// Present when the result is an object.
    pub key: Option<Expr>,
    pub value: Expr,
    /// The value is followed by `...`.
    pub grouped: bool,
    pub condition: Option<Expr>,
}

/// Literal text is final: escapes, `~` and heredoc indentation have been dealt with.
#[derive(Clone, Debug)]
pub enum TemplatePart {
    Literal(String),
    Interpolation(Expr),
    If { condition: Expr, then: Vec<TemplatePart>, otherwise: Vec<TemplatePart> },
    For { iteration: Box<Iteration>, body: Vec<TemplatePart> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnaryOp {
    Negate,
    Not,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BinaryOp {
    Or,
    And,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulo,
}

impl BinaryOp {
    /// The operators and their symbols, from the loosest binding to the tightest.
    pub(super) const PRECEDENCE: [&[(&str, Self)]; 6] = [
        &[("||", Self::Or)],
        &[("&&", Self::And)],
        &[("==", Self::Equal), ("!=", Self::NotEqual)],
        &[("<", Self::Less), ("<=", Self::LessOrEqual), (">", Self::Greater), (">=", Self::GreaterOrEqual)],
        &[("+", Self::Add), ("-", Self::Subtract)],
        &[("*", Self::Multiply), ("/", Self::Divide), ("%", Self::Modulo)],
    ];

    pub(super) fn symbol(self) -> &'static str {
        let mut all = Self::PRECEDENCE.into_iter().flatten();
        all.find(|(_, operator)| *operator == self).map_or("", |(symbol, _)| symbol)
    }
}
