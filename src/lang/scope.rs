//! What the evaluator asks of its surroundings.

use std::cell::Cell;
use std::sync::Arc;

use super::{Diagnostics, Memo, Span, Value};

/// A name and the attributes and indexes that follow it, up to the first splat.
pub struct Reference<'a> {
    pub root: &'a str,
    pub span: &'a Span,
    pub steps: &'a [Step],
}

pub struct Step {
    pub key: Key,
    pub span: Span,
}

pub enum Key {
    Attribute(Arc<str>),
    /// Evaluated already; it may be unknown, null or marked.
    Index(Value),
}

/// The value after the first `steps_taken` steps. The evaluator takes the remaining ones, and adds
/// the marks of the indexes that the scope took.
pub struct Resolved {
    pub value: Value,
    pub steps_taken: usize,
}

pub trait Scope {
    /// Seeing the steps lets a scope give `server.w[3]` without building all of `server.w`.
    fn resolve(&self, reference: &Reference<'_>) -> Result<Resolved, Diagnostics>;

    fn files(&self) -> &dyn Files;

    /// What this scope shares with those that differ from it only in `count` and `each`. A value with
    /// unknowns is kept only while the number stays the same.
    fn memo(&self) -> Option<(&Memo, u64)> {
        None
    }

    /// Whether what is computed from terms is a term too.
    fn has_terms(&self) -> bool {
        false
    }

    /// Present where a term must pin down its value, since a review rests on it. What is read from a
    /// file whose name is a term is then no term.
    fn audit(&self) -> Option<&Audit> {
        None
    }
}

#[derive(Default)]
pub struct Audit {
    /// A secret has gone into the digest of a term, which may not bear its mark.
    pub met_secret: Cell<bool>,
}

/// The only way in which evaluation reaches the disk. Paths are as the user wrote them: relative
/// to the root folder, absolute, or under `~`. An error is a reason in plain words.
pub trait Files {
    /// `None` when nothing is there.
    fn read(&self, path: &str) -> Result<Option<Arc<[u8]>>, String>;

    /// The files in `folder` and, to `depth` levels of folders, under it: relative to it, with
    /// forward slashes, sorted. Empty when there is no such folder.
    fn list(&self, folder: &str, depth: usize) -> Result<Vec<String>, String>;

    /// The user's home folder, for `pathexpand`.
    fn home(&self) -> Result<String, String>;

    /// Whether the file or folder may well exist, but is not to be read. What comes of it is unknown.
    fn withholds(&self, _path: &str) -> bool {
        false
    }
}
