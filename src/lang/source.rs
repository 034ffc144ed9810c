//! Source files, and spans in them.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

/// Decoded text with LF line ends, under a name that is never an absolute path.
#[derive(Debug, PartialEq, Eq)]
pub struct SourceFile {
    pub name: String,
    pub text: String,
}

impl SourceFile {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Arc<Self> {
        Arc::new(Self { name: name.into(), text: text.into() })
    }
}

/// A range of bytes. It holds its file, so a diagnostic can be rendered with nothing else.
#[derive(Clone)]
pub struct Span {
    pub file: Arc<SourceFile>,
    start: u32,
    end: u32,
}

impl Span {
    pub fn new(file: &Arc<SourceFile>, range: Range<usize>) -> Self {
        let offset = |at: usize| u32::try_from(at).unwrap_or(u32::MAX);
        Self { file: file.clone(), start: offset(range.start), end: offset(range.end) }
    }

    pub fn range(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    pub fn text(&self) -> &str {
        self.file.text.get(self.range()).unwrap_or_default()
    }

    /// From the start of this span to the end of `last`.
    pub fn to(&self, last: &Span) -> Span {
        Span { file: self.file.clone(), start: self.start, end: last.end.max(self.end) }
    }

    pub fn contains(&self, inner: &Span) -> bool {
        self.file.name == inner.file.name && self.start <= inner.start && inner.end <= self.end
    }

    /// The line on which the span starts, counted from 1.
    pub fn line(&self) -> usize {
        1 + self.file.text.bytes().take(self.start as usize).filter(|&byte| byte == b'\n').count()
    }
}

impl PartialEq for Span {
    fn eq(&self, other: &Self) -> bool {
        self.range() == other.range() && self.file.name == other.file.name
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file.name, self.line())
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{:?}", self.file.name, self.range())
    }
}
