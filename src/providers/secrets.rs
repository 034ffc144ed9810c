//! Keeps secrets out of what providers and clouds say, which carries no marks.

use std::sync::Mutex;

use super::kubernetes::segment;
use super::{Error, Problem};
use crate::lang::{Code, Marks, Value};
use crate::providers::locked;

/// Shorter texts turn up in messages by chance, and hiding them there would give them away.
const MIN_HIDDEN: usize = 3;
/// A result that holds a secret of this length is taken to be made from it.
const MIN_TRACED: usize = 8;

/// Requests are logged far from the values that they were made of.
static UNLOGGED: Mutex<Secrets> = Mutex::new(Secrets(Vec::new()));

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
                // A cloud may quote it with escapes or as part of a URL, or cut it at a line.
                let spellings = |text: &str| {
                    let escaped = serde_json::Value::from(text).to_string().trim_matches('"').to_owned();
                    let in_query: String = url::form_urlencoded::byte_serialize(text.as_bytes()).collect();
                    let in_urls = [in_query.replace('+', "%20"), in_query, segment(text)];
                    text.lines()
                        .map(|line| line.trim().to_owned())
                        .chain([text.to_owned(), escaped])
                        .chain(in_urls.into_iter().filter(|_| text.len() >= MIN_HIDDEN))
                        .collect::<Vec<_>>()
                };
                texts.extend(value.as_str().into_iter().flat_map(spellings));
            }
        }
        Self::of_texts(texts)
    }

    pub fn of_texts(mut texts: Vec<String>) -> Self {
        texts.retain(|text| text.len() >= MIN_HIDDEN);
        texts.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        texts.dedup();
        Self(texts)
    }

    /// From now on, [`Secrets::hide_in_log`] hides the secrets in `values`.
    pub fn keep_from_log(values: impl IntoIterator<Item = Value>) {
        if tracing::enabled!(tracing::Level::DEBUG) {
            let mut known = locked(&UNLOGGED);
            let added = Self::of(&Vec::from_iter(values)).0;
            *known = Self::of_texts([std::mem::take(&mut known.0), added].concat());
        }
    }

    pub fn hide_in_log(line: &str) -> String {
        locked(&UNLOGGED).hide(line)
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
            .detail(error.to_string())
            .hint(error.hint.clone());
        Problem { code: Code::Provider, headline, ..self.hide_in_problem(problem) }
    }

    /// Marks each string in `value` that holds a secret.
    pub fn trace(&self, value: &Value) -> Value {
        let mut traced = self.0.iter().take_while(|secret| secret.len() >= MIN_TRACED).peekable();
        match value.as_str() {
            _ if traced.peek().is_none() => value.clone(),
            Some(text) if traced.any(|secret| text.contains(secret)) => {
                value.clone().marked(&Marks::SENSITIVE)
            }
            _ => value.map_children(|_, child| self.trace(child)),
        }
    }
}

pub fn sensitive_if(secret: bool, value: Value) -> Value {
    value.marked(if secret { &Marks::SENSITIVE } else { &Marks::NONE })
}
