//! Keeps secrets out of what providers and clouds say, which carries no marks.

use crate::lang::{Marks, Value};
use crate::providers::{Block, Error, Nesting, Problem, Shape};

/// Shorter texts turn up in messages by chance, and hiding them there would give them away.
const SHORTEST_HIDDEN: usize = 3;
/// A result that holds a secret of this length is taken to be made from it.
const SHORTEST_TRACED: usize = 8;

/// The sensitive texts inside some values, longest first.
#[derive(Clone, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn of<'a>(values: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut pending: Vec<_> = values.into_iter().map(|value| (value, false)).collect();
        let mut texts = Vec::new();
        while let Some((value, inherited)) = pending.pop() {
            let sensitive = inherited || value.marks.sensitive;
            if sensitive || value.holds_sensitive() {
                pending.extend(value.children().map(|child| (child, sensitive)));
                texts.extend(value.as_number().map(ToString::to_string));
                // A cloud may quote it with escapes, or cut it at a line.
                let spellings = |text: &str| {
                    let escaped = serde_json::Value::from(text).to_string().trim_matches('"').to_owned();
                    text.lines()
                        .map(|line| line.trim().to_owned())
                        .chain([text.to_owned(), escaped])
                        .collect::<Vec<_>>()
                };
                texts.extend(value.as_str().into_iter().flat_map(spellings));
            }
        }
        texts.retain(|text| text.len() >= SHORTEST_HIDDEN);
        texts.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        texts.dedup();
        Self(texts)
    }

    pub fn hide(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "(sensitive)"))
    }

    pub fn hide_in_problem(&self, problem: Problem) -> Problem {
        let hide = |text: Option<String>| text.map(|text| self.hide(&text));
        Problem {
            headline: self.hide(&problem.headline),
            detail: hide(problem.detail),
            hint: hide(problem.hint),
            ..problem
        }
    }

    /// A provider's error as a problem with this headline.
    pub fn explain(&self, headline: String, error: &Error) -> Problem {
        let problem = Problem::new(error.path.clone().unwrap_or_default(), "")
            .detail(&error.message)
            .hint(error.hint.clone());
        Problem { headline, ..self.hide_in_problem(problem) }
    }

    /// Marks each string in `value` that holds a secret.
    pub fn trace(&self, value: &Value) -> Value {
        let mut traced = self.0.iter().take_while(|secret| secret.len() >= SHORTEST_TRACED).peekable();
        match value.as_str() {
            _ if traced.peek().is_none() => value.clone(),
            Some(text) if traced.any(|secret| text.contains(secret)) => {
                value.clone().marked(&Marks::SENSITIVE)
            }
            _ => value.map_children(|_, child| self.trace(child)),
        }
    }
}

/// Marks the attributes that the schema calls sensitive.
pub fn marked_by_schema(block: &Block, value: &Value) -> Value {
    rewrite(block, value, |attribute| attribute.sensitive, &|value| match value.is_null() {
        true => value.clone(),
        false => value.clone().marked(&Marks::SENSITIVE),
    })
}

/// Blanks the attributes that say how we log in.
pub fn without_login(block: &Block, value: &Value) -> Value {
    rewrite(block, value, |attribute| attribute.login, &|value| Value::null(value.ty()))
}

type Selected = fn(&crate::providers::Attribute) -> bool;

/// Whether any attribute, at any depth, is selected.
pub(super) fn reaches(block: &Block, selected: Selected) -> bool {
    block
        .attributes
        .iter()
        .any(|one| selected(one) || matches!(&one.shape, Shape::Block(_, inner) if reaches(inner, selected)))
}

fn rewrite(block: &Block, value: &Value, selected: Selected, change: &dyn Fn(&Value) -> Value) -> Value {
    if !reaches(block, selected) {
        return value.clone();
    }
    value.map_children(|at, child| {
        match at.key().and_then(|name| block.attribute(name)).map(|one| (selected(one), &one.shape)) {
            Some((true, _)) => change(child),
            Some((_, Shape::Block(Nesting::Single, inner))) => rewrite(inner, child, selected, change),
            Some((_, Shape::Block(_, inner))) => {
                child.map_children(|_, element| rewrite(inner, element, selected, change))
            }
            _ => child.clone(),
        }
    })
}
