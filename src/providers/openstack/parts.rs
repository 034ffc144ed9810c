//! The objects that the cloud deletes with another one, whoever has made them.

use serde_json::Value as Json;

use crate::providers::deletion::{Cascade, Outgoing};
use crate::providers::{Observed, ReadJson};

/// In `private`: the noun for each part, by its id.
const PARTS: &str = "parts";

/// Notes the parts that a document has in the fields of [`super::api::Collection::parts`].
pub fn note(document: &Json, fields: &[(&str, &str)], observed: &mut Observed) {
    let parts = fields.iter().flat_map(|&(field, noun)| {
        let listed = document.items(field).iter().map(|part| part.as_str().unwrap_or(part.id()));
        listed.chain(document.text(field)).map(move |id| (id, noun))
    });
    observed.object.private.extend((!fields.is_empty()).then(|| (PARTS.into(), parts.collect())));
}

pub fn cascades(whole: &Outgoing<'_>) -> Vec<Cascade> {
    let parts = whole.private.get(PARTS).and_then(Json::as_object).into_iter().flatten();
    let cascade = |(id, noun): (&String, &Json)| Cascade {
        id: id.clone(),
        what: format!("the {} {id}, which is not this stack's", noun.as_str().unwrap_or_default()),
        lasting: false,
    };
    parts.map(cascade).collect()
}
