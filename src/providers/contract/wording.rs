//! The part of a schema from which a plan's summary makes its sentences.
//!
//! In a sentence, `{subject}` stands for the objects, as in "the server web" or "3 servers".

use super::{Attribute, Schema};
use crate::lang::Value;

/// How the words in the names of types are written out.
const SPELLINGS: [(&str, &str); 5] =
    [("ca", "CA"), ("dns", "DNS"), ("ec2", "EC2"), ("ip", "IP"), ("lb", "balancer")];

#[derive(Default)]
pub struct Wording {
    /// What one object is called, if not as the type is without its provider.
    pub noun: Option<&'static str>,
    /// The sentence for a create that a plan is named after. `{NAME}` stands for the value of an attribute.
    pub created: Option<&'static str>,
    /// Whether an object has a root disk that goes with it, and that is not among its cascades.
    pub has_root_disk: Option<fn(&Value) -> bool>,
}

impl Schema {
    pub fn noun(&self) -> String {
        let spelt = |word: &'static str| {
            SPELLINGS.into_iter().find(|(short, _)| *short == word).map_or(word, |(_, long)| long)
        };
        let own = || Vec::from_iter(self.name.split('_').skip(1).map(spelt)).join(" ");
        self.wording.noun.map_or_else(own, String::from)
    }

    #[must_use]
    pub fn called(mut self, noun: &'static str) -> Self {
        self.wording.noun = Some(noun);
        self
    }

    /// See [`Wording::created`].
    #[must_use]
    pub fn created_as(mut self, sentence: &'static str) -> Self {
        self.wording.created = Some(sentence);
        self
    }
}

impl Attribute {
    /// The sentence for a change of it, in which `{old}` and `{new}` stand for its values. For a version, `{upgrade}`
    /// is that word or "downgrade".
    pub fn told(self, sentence: &'static str) -> Self {
        Self { told: Some(sentence), ..self }
    }

    /// Computed for kplan's own use, so that a short plan shows only a change of it.
    pub fn internal(self) -> Self {
        Self { internal: true, ..self.computed() }
    }

    /// Internal, and a digest of those attributes of an upstream object for which `covers` holds. A plan names
    /// them in its place.
    pub fn digest_of(self, covers: fn(&str) -> bool) -> Self {
        Self { digest_of: Some(covers), ..self.internal() }
    }

    /// For one that is summarised, and not known: whether this text with its known parts can hold no secret.
    pub fn shown_if(self, may_show: fn(&str) -> bool) -> Self {
        Self { shown_if: Some(may_show), ..self }
    }
}
