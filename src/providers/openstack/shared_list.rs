//! Lists that others write to as well, such as a port's address pairs or any object's tags.
//!
//! The attribute holds only the entries that are ours, which are those it held before. The others
//! are noted and left alone. With `exclusive`, all are ours, so that the plan shows them going.

use serde_json::Value as Json;

use crate::providers::{Attributes, Object, Observed, ReadJson};

/// The attribute that makes a resource the only owner of its shared lists.
pub const EXCLUSIVE: &str = "exclusive";

pub struct SharedList {
    pub attribute: &'static str,
    pub field: &'static str,
    /// As in "address pairs".
    pub plural: &'static str,
    /// An element of the attribute, as the cloud takes it.
    pub encode: fn(&Json) -> Json,
    /// An entry (second) of a document's list, as an element of the attribute in canonical form.
    pub decode: fn(&Json, &Json) -> Json,
    pub describe: fn(&Json) -> String,
}

pub const TAGS: SharedList = SharedList {
    attribute: "tags",
    field: "tags",
    plural: "tags",
    encode: Json::clone,
    decode: |_, tag| tag.clone(),
    describe: Json::to_string,
};

impl SharedList {
    /// Sets the attribute from a document.
    pub fn read(&self, document: &Json, known: &Object, observed: &mut Observed) {
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for entry in document.items(self.field) {
            match self.find(document, known.items(self.attribute), entry) {
                Some(element) => ours.push(element.clone()),
                None if known.flag(EXCLUSIVE) => ours.push((self.decode)(document, entry)),
                None => theirs.push((self.describe)(&(self.decode)(document, entry))),
            }
        }
        observed.object.set(self.attribute, ours);
        observed.notes.extend(left_alone(self.plural, theirs));
    }

    /// The whole list to write, unless the document has it already.
    pub fn merged(&self, document: &Json, prior: &Attributes, planned: &Attributes) -> Option<Json> {
        let (actual, wanted) = (document.items(self.field), planned.items(self.attribute));
        let stays = |entry: &&Json| {
            let is_in = |elements| self.find(document, elements, entry).is_some();
            is_in(wanted) || !(planned.flag(EXCLUSIVE) || is_in(prior.items(self.attribute)))
        };
        let is_missing = |element: &&Json| !actual.iter().any(|entry| self.same(document, element, entry));
        let added = wanted.iter().filter(is_missing).map(self.encode);
        let merged: Vec<_> = actual.iter().filter(stays).cloned().chain(added).collect();
        (merged != actual).then(|| merged.into())
    }

    /// Puts the list into the body of an update, if it has to change.
    pub fn write(&self, document: &Json, prior: &Object, planned: &Attributes, body: &mut Attributes) {
        body.remove(self.field);
        body.extend(self.merged(document, &prior.attributes, planned).map(|list| (self.field.into(), list)));
    }

    fn find<'a>(&self, document: &Json, elements: &'a [Json], entry: &Json) -> Option<&'a Json> {
        elements.iter().find(|element| self.same(document, element, entry))
    }

    fn same(&self, document: &Json, element: &Json, entry: &Json) -> bool {
        (self.decode)(document, &(self.encode)(element)) == (self.decode)(document, entry)
    }
}

/// The note on entries that others have added, if there are any.
pub fn left_alone(plural: &str, mut entries: Vec<String>) -> Option<String> {
    entries.sort();
    let listed = entries.join("; ");
    (!entries.is_empty()).then(|| {
        format!("Others have added {plural}, which are left alone unless `exclusive = true`: {listed}.")
    })
}
