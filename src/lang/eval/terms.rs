//! Builds [terms](crate::lang::term) during evaluation, if the scope has them: an unknown that is computed
//! from terms and known values alone becomes a term itself.

use std::sync::LazyLock;

use regex::Regex;

use super::Evaluator;
use super::failure::Evaluated;
use crate::lang::ast::{Accessor, AccessorKind, Call, Expr, ExprKind, UnaryOp};
use crate::lang::{Key, Marks, Recipe, Sort, Type, Value, functions};

/// Functions whose term is shown as the text that they give, and not as a call.
const TEXT_FUNCTIONS: [&str; 7] =
    ["chomp", "format", "indent", "join", "jsonencode", "trimspace", "yamlencode"];

#[derive(Default)]
pub(super) struct TermRecorder {
    /// A stack with the values of the subexpressions evaluated so far, innermost last.
    operands: Vec<Value>,
    /// Evaluation is inside an element of a sensitive collection, so operands are secret although unmarked.
    in_secret: bool,
}

impl Evaluator<'_> {
    pub(super) fn eval_to_term(&mut self, expr: &Expr) -> Evaluated {
        let start = self.operands().len();
        let result = self.eval_to_value(expr);
        let operands = self.terms.as_mut().map(|terms| terms.operands.split_off(start)).unwrap_or_default();
        if result.as_ref().is_ok_and(|value| value.is_unknown() || !value.is_definite()) {
            self.record_secrets(&operands);
        }
        let result = result.map(|value| match value.is_definite() {
            true => value,
            false => self.recipe(expr, operands).map_or(value.clone(), |recipe| recipe.fill(&value)),
        });
        self.record_operand(|| result.as_ref().map_or(Value::null(Type::Any), Value::clone));
        result
    }

    pub(super) fn operands(&self) -> &[Value] {
        self.terms.as_ref().map_or(&[], |terms| &terms.operands)
    }

    pub(super) fn is_in_secret(&self) -> bool {
        self.terms.as_ref().is_some_and(|terms| terms.in_secret)
    }

    fn record_secrets<'v>(&self, inputs: impl IntoIterator<Item = &'v Value>) {
        if let Some(audit) = self.scope.audit()
            && (self.is_in_secret() || inputs.into_iter().any(Value::holds_known_secret))
        {
            audit.met_secret.set(true);
        }
    }

    /// Records an input of the enclosing expression's term.
    pub(super) fn record_operand(&mut self, operand: impl FnOnce() -> Value) {
        if let Some(terms) = &mut self.terms {
            terms.operands.push(operand());
        }
    }

    /// Changes [`TermRecorder::in_secret`], and returns its old value.
    pub(super) fn set_in_secret(&mut self, change: impl FnOnce(bool) -> bool) -> bool {
        self.terms.as_mut().is_some_and(|terms| {
            let in_secret = change(terms.in_secret);
            std::mem::replace(&mut terms.in_secret, in_secret)
        })
    }

    /// Makes a term of `found`, the part that `key` picks from `whole`.
    pub(super) fn term_for_part(&self, found: Value, whole: &Value, key: &Key) -> Value {
        if self.terms.is_none() || found.is_definite() {
            return found;
        }
        let key = match key {
            Key::Attribute(name) => Value::from(&**name),
            Key::Index(index) => index.clone(),
        };
        if !whole.is_definite() || !key.is_definite() {
            return found;
        }
        self.record_secrets([whole, &key]);
        let source_text = self.operand_text(&key);
        let name = source_text.trim_matches('"');
        let is_name = key.as_str().is_some() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
        let step = if is_name { format!(".{name}") } else { format!("[{source_text}]") };
        Recipe::new(Sort::Expression, &(self.operand_text(whole) + &step), [whole, &key]).fill(&found)
    }

    /// An unknown for the key or the value (`role`) of an arbitrary element of `collection`.
    pub(super) fn any_element(&self, collection: &Value, role: &str) -> Value {
        if self.terms.is_none() || !collection.is_definite() {
            return Value::unknown(Type::Any);
        }
        // The depth tells the variables of two loops over one collection apart.
        let depth = Value::from(self.bindings.len() as i64);
        Recipe::new(Sort::Expression, role, [collection, &depth]).term(Type::Any)
    }

    pub(super) fn operand_text(&self, value: &Value) -> String {
        value.clone().marked(if self.is_in_secret() { &Marks::SENSITIVE } else { &Marks::NONE }).spelt()
    }

    /// How to make the term for `expr`. `None` if an operand is a plain unknown, which waits for an apply.
    fn recipe(&self, expr: &Expr, mut operands: Vec<Value>) -> Option<Recipe> {
        if let ExprKind::Template(_) = expr.kind {
            // The known parts are in the text already, so only the unknown operands count.
            let (text, holes) = (operands.pop()?, operands.pop()?);
            operands.retain(Value::has_unknown_shape);
            operands.push(holes);
            let is_definite = operands.iter().all(Value::is_definite);
            return is_definite
                .then(|| Recipe::new(Sort::Text, text.as_str().unwrap_or_default(), &operands));
        }
        if !operands.iter().all(Value::is_definite) {
            return None;
        }
        let parts: Vec<_> = operands.iter().take(8).map(|operand| self.operand_text(operand)).collect();
        let first = parts.first().map_or("", String::as_str);
        let (sort, text) = match &expr.kind {
            ExprKind::Call(call) => {
                let template = self.template_file(call, &operands);
                if self.scope.audit().is_some() && reads_unseen_file(call, &operands, template.as_ref()) {
                    return None;
                }
                operands.extend(template);
                let spread = if call.expand_last { "..." } else { "" };
                let run_on_term_texts =
                    self.run_on_term_texts(call, expr, &operands).map(|text| (Sort::Text, text));
                run_on_term_texts.unwrap_or((
                    Sort::Expression,
                    format!("{}({}{spread})", call.name.text, parts.join(", ")),
                ))
            }
            other => (Sort::Expression, source_text(other, first, &parts)),
        };
        operands.push(form(&expr.kind).into());
        Some(Recipe::new(sort, &text, &operands))
    }

    /// The text of the file of a `templatefile` call. The call does not read it while its variables are
    /// unknown, but an edit of the file must still change the term.
    fn template_file(&self, call: &Call, arguments: &[Value]) -> Option<Value> {
        let path = arguments.first().filter(|_| call.name.text.ends_with("templatefile"))?.as_str()?;
        let bytes = self.scope.files().read(path).ok()??;
        Some(String::from_utf8_lossy(&bytes).replace("\r\n", "\n").into())
    }

    fn run_on_term_texts(&self, call: &Call, expr: &Expr, arguments: &[Value]) -> Option<String> {
        if call.expand_last || !TEXT_FUNCTIONS.contains(&&*call.name.text) {
            return None;
        }
        let as_text = &mut |term: &Value| term.term_text().unwrap_or_default().into();
        let arguments: Vec<_> = arguments.iter().map(|argument| argument.map_unknowns(as_text)).collect();
        let result = functions::find(&call.name).ok()?.call(&arguments, call, &expr.span, self).ok()?;
        result.as_str().map(str::to_owned)
    }
}

/// Whether a call whose result is not known may read a file that has not been read yet.
fn reads_unseen_file(call: &Call, arguments: &[Value], template_file: Option<&Value>) -> bool {
    static FILE_CALL: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\b(template)?file\w*\s*\(").expect("the pattern is valid"));
    let reads = |template: Option<&Value>| {
        template.and_then(Value::as_str).is_none_or(|text| FILE_CALL.is_match(text))
    };
    let is_unrendered = arguments.iter().any(Value::is_unknown);
    match call.name.text.trim_start_matches("core::") {
        "templatefile" => is_unrendered && reads(template_file),
        "templatestring" => {
            is_unrendered && arguments.first().is_some_and(|text| !text.is_unknown() && reads(Some(text)))
        }
        name => name.starts_with("file"),
    }
}

/// How the term of an expression is shown, given the texts of its operands.
fn source_text(kind: &ExprKind, first: &str, parts: &[String]) -> String {
    match (kind, parts) {
        (ExprKind::Unary(UnaryOp::Not, _), _) => format!("!({first})"),
        (ExprKind::Unary(UnaryOp::Negate, _), _) => format!("-({first})"),
        (ExprKind::Binary(_, rest), [_, others @ ..]) => {
            let steps =
                rest.iter().zip(others).map(|((operator, _), part)| format!(" {} {part}", operator.symbol()));
            first.to_owned() + &steps.collect::<String>()
        }
        (ExprKind::Conditional(_), [condition, then, otherwise]) => {
            format!("{condition} ? {then} : {otherwise}")
        }
        (ExprKind::Conditional(_), _) => format!("{first} ? … : …"),
        (ExprKind::For(_), _) => format!("for … in {first}"),
        (ExprKind::Traversal(..), _) => format!("{first}{}", form(kind)),
        _ => format!("{{{}}}", parts.join(", ")),
    }
}

/// The part of an expression's syntax that decides its result, apart from its operands.
fn form(kind: &ExprKind) -> String {
    fn steps(accessors: &[Accessor]) -> String {
        let step = |kind: &AccessorKind| match kind {
            AccessorKind::Attribute(name) => format!(".{name}"),
            AccessorKind::Index(_) => "[…]".to_owned(),
            AccessorKind::Splat(each) => format!("[*]{}", steps(each)),
        };
        accessors.iter().map(|accessor| step(&accessor.kind)).collect()
    }
    match kind {
        // A reference's steps before a splat have gone into an operand.
        ExprKind::Traversal(base, accessors) => {
            let splat = accessors.iter().position(|one| matches!(one.kind, AccessorKind::Splat(_)));
            let splat = splat.filter(|_| matches!(base.kind, ExprKind::Variable(_)));
            steps(&accessors[splat.unwrap_or_default()..])
        }
        ExprKind::Call(call) => format!("{} {}", call.name.text, call.expand_last),
        ExprKind::Binary(_, rest) => rest.iter().map(|(operator, _)| operator.symbol()).collect(),
        ExprKind::For(each) => format!("{:?}", (each.key.is_some(), each.grouped, each.condition.is_some())),
        _ => String::new(),
    }
}
