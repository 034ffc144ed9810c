//! Marks on a value: whether it is sensitive, and which resource instances it was computed from.

use std::collections::HashSet;
use std::sync::Arc;

/// Identifies a resource instance that a value was computed from. The origins on an instance's config are its
/// dependencies, which is why edges join instances and not blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Origin(pub u32);

/// Marks on a collection hold for all that is inside it, and pass to whatever is taken out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Marks {
    pub sensitive: bool,
    /// Sorted, distinct and not empty.
    origins: Option<Arc<[Origin]>>,
}

impl Marks {
    pub const NONE: Marks = Marks { sensitive: false, origins: None };
    pub const SENSITIVE: Marks = Marks { sensitive: true, origins: None };

    pub fn origin(origin: Origin) -> Self {
        Self { sensitive: false, origins: Some(Arc::from([origin])) }
    }

    pub fn origins(&self) -> &[Origin] {
        self.origins.as_deref().unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        !self.sensitive && self.origins.is_none()
    }

    /// The same without origins.
    pub fn sensitivity(&self) -> Marks {
        Self { sensitive: self.sensitive, origins: None }
    }

    /// The same origins, not sensitive.
    #[must_use]
    pub fn without_sensitivity(self) -> Marks {
        Self { sensitive: false, ..self }
    }

    /// Adds `other`. To join many marks, collect an iterator: a loop over this is quadratic.
    pub fn add(&mut self, other: &Marks) {
        self.sensitive |= other.sensitive;
        if self.origins.is_none() {
            self.origins.clone_from(&other.origins);
        } else if other.origins.is_some() && self.origins != other.origins {
            *self = [&*self, other].into_iter().collect();
        }
    }
}

impl<'a> FromIterator<&'a Marks> for Marks {
    fn from_iter<I: IntoIterator<Item = &'a Marks>>(all: I) -> Self {
        let mut sensitive = false;
        let mut origins = Vec::new();
        // Many values may share one long list of origins, which is then copied only once.
        let mut shared = HashSet::new();
        for marks in all {
            sensitive |= marks.sensitive;
            if marks.origins().len() <= 8 || shared.insert(marks.origins().as_ptr()) {
                origins.extend_from_slice(marks.origins());
            }
        }
        origins.sort_unstable();
        origins.dedup();
        Self { sensitive, origins: (!origins.is_empty()).then(|| origins.into()) }
    }
}
