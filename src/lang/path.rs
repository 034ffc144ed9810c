//! A path of keys and indexes into a value, such as `network[0].port_id`.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
pub enum PathStep {
    Index(usize),
    /// An attribute of an object, or a key of a map.
    Key(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Path(pub Vec<PathStep>);

impl Path {
    pub fn key(&self, key: &str) -> Path {
        self.then(PathStep::Key(key.to_owned()))
    }

    pub fn index(&self, index: usize) -> Path {
        self.then(PathStep::Index(index))
    }

    pub fn join(&self, inner: &Path) -> Path {
        Path([&self.0[..], &inner.0].concat())
    }

    fn then(&self, step: PathStep) -> Path {
        Path(self.0.iter().cloned().chain([step]).collect())
    }
}

/// The path of a top-level attribute.
impl From<&str> for Path {
    fn from(attribute: &str) -> Self {
        Path::default().key(attribute)
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plain =
            |key: &str| !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
        self.0.iter().enumerate().try_for_each(|(position, step)| match step {
            PathStep::Index(index) => write!(f, "[{index}]"),
            PathStep::Key(key) if !plain(key) => write!(f, "[{key:?}]"),
            PathStep::Key(key) if position == 0 => f.write_str(key),
            PathStep::Key(key) => write!(f, ".{key}"),
        })
    }
}
