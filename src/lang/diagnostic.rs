//! Errors and warnings as data. The command line renders them.

use std::fmt;

use super::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Diagnostic {
    pub severity: Severity,
    /// One short line in lower case, with no full stop.
    pub headline: String,
    /// What happened and why, in whole sentences.
    pub detail: Option<String>,
    /// The places to underline, each with a few words or none. The first is the fault itself.
    pub labels: Vec<(Span, String)>,
    /// What references held, as in "`var.masters` is 2". Never a sensitive value.
    pub values: Vec<String>,
    /// How evaluation got here, innermost first.
    pub trace: Vec<String>,
    /// The remedy.
    pub hint: Option<String>,
}

impl Diagnostic {
    pub fn error(headline: impl Into<String>) -> Self {
        Self {
            severity: Severity::Error,
            headline: headline.into(),
            detail: None,
            labels: Vec::new(),
            values: Vec::new(),
            trace: Vec::new(),
            hint: None,
        }
    }

    pub fn warning(headline: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(headline) }
    }

    pub fn at(self, span: &Span) -> Self {
        self.label(span, "")
    }

    pub fn label(mut self, span: &Span, text: impl Into<String>) -> Self {
        self.labels.push((span.clone(), text.into()));
        self
    }

    pub fn detail(mut self, text: impl Into<String>) -> Self {
        self.detail = Some(text.into());
        self
    }

    pub fn hint(self, text: impl Into<String>) -> Self {
        self.maybe_hint(Some(text.into()))
    }

    pub fn maybe_hint(mut self, text: Option<String>) -> Self {
        self.hint = text.or(self.hint);
        self
    }

    pub fn span(&self) -> Option<&Span> {
        self.labels.first().map(|(span, _)| span)
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(span) = self.span() {
            write!(f, "{span}: ")?;
        }
        f.write_str(&self.headline)?;
        let mut lines = self.detail.iter().chain(&self.values).chain(&self.trace).chain(&self.hint);
        lines.try_for_each(|line| write!(f, "\n{line}"))
    }
}

/// The independent faults of one step. As an error, an empty list means that the cause has been
/// reported already, so that one mistake gives one message.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Diagnostics(pub Vec<Diagnostic>);

impl Diagnostics {
    pub fn already_reported() -> Self {
        Self::default()
    }

    pub fn push(&mut self, diagnostic: Diagnostic) {
        self.0.push(diagnostic);
    }

    pub fn append(&mut self, more: impl Into<Diagnostics>) {
        self.0.extend(more.into().0);
    }

    pub fn has_errors(&self) -> bool {
        self.0.iter().any(|diagnostic| diagnostic.severity == Severity::Error)
    }

    /// The value of `result`, or `None` after keeping its faults.
    pub fn keep<T>(&mut self, result: Result<T, Diagnostics>) -> Option<T> {
        result.map_err(|faults| self.append(faults)).ok()
    }

    /// `value`, unless an error has been collected.
    pub fn or<T>(self, value: T) -> Result<T, Diagnostics> {
        if self.has_errors() { Err(self) } else { Ok(value) }
    }

    /// Adds a step to the trace of every fault.
    pub fn within(mut self, step: impl Into<String>) -> Self {
        let step = step.into();
        self.0.iter_mut().for_each(|diagnostic| diagnostic.trace.push(step.clone()));
        self
    }
}

impl From<Diagnostic> for Diagnostics {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(vec![diagnostic])
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|diagnostic| writeln!(f, "{diagnostic}"))
    }
}

impl std::error::Error for Diagnostics {}

/// The candidate that `name` is most likely a slip for.
pub fn near_miss<S: AsRef<str>>(name: &str, candidates: impl IntoIterator<Item = S>) -> Option<S> {
    const LONGEST_NAME: usize = 200;
    if name.len() > LONGEST_NAME {
        return None;
    }
    let name = name.to_lowercase();
    let allowed = (name.chars().count() / 3).clamp(1, 4);
    candidates
        .into_iter()
        .filter(|candidate| candidate.as_ref().len() <= LONGEST_NAME)
        .map(|candidate| (strsim::osa_distance(&name, &candidate.as_ref().to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// [`near_miss`] as a hint.
pub fn did_you_mean<S: AsRef<str>>(name: &str, candidates: impl IntoIterator<Item = S>) -> Option<String> {
    near_miss(name, candidates).map(|found| format!("Did you mean `{}`?", found.as_ref()))
}
