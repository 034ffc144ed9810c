//! Objects as a plan shows and compares them.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use crate::providers::kubernetes::documents::{Document, remove};
use crate::providers::sha256::sha256;

#[derive(Default)]
pub struct View {
    /// YAML, by the object's name.
    pub objects: BTreeMap<String, String>,
    /// Digests, by the Secret's name and the key.
    pub secret_data: BTreeMap<String, String>,
}

pub fn of(documents: &[Document]) -> View {
    let mut view = View::default();
    for Document { written, body } in documents {
        let mut body = body.clone();
        // The name says as much.
        for (parent, field) in [("", "kind"), ("/metadata", "name"), ("/metadata", "namespace")] {
            remove(&mut body, parent, field);
        }
        if body["metadata"].as_object().is_some_and(|metadata| metadata.is_empty()) {
            remove(&mut body, "", "metadata");
        }
        if written.is("", "Secret") {
            for (key, value) in body.get_mut("data").and_then(Json::as_object_mut).into_iter().flatten() {
                view.secret_data.insert(format!("{written}: {key}"), digest(value));
                *value = "(sensitive)".into();
            }
        }
        if written.is_definition() {
            let versions = body.pointer_mut("/spec/versions").and_then(Json::as_array_mut);
            for schema in versions.into_iter().flatten().filter_map(|version| version.get_mut("schema")) {
                *schema = format!("(sha256 {})", &digest(schema)[..16]).into();
            }
        }
        body.sort_all_objects();
        view.objects
            .insert(written.to_string(), serde_saphyr::to_string(&body).unwrap_or_else(|_| body.to_string()));
    }
    view
}

fn digest(value: &mut Json) -> String {
    value.sort_all_objects();
    sha256(value.to_string().as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::providers::kubernetes::documents::parse;

    fn view(yaml: &str) -> View {
        of(&parse(yaml).unwrap())
    }

    #[test]
    fn a_secret_shows_its_keys_and_a_change_shows_in_their_digests() {
        let secret = |value: &str| {
            view(&format!(
                "{{apiVersion: v1, kind: Secret, metadata: {{name: db}}, stringData: {{pw: {value}}}}}"
            ))
        };
        let (old, new) = (secret("old"), secret("new"));
        assert_eq!(old.objects["Secret db"], "apiVersion: v1\ndata:\n  pw: (sensitive)\n");
        assert_eq!(old.objects, new.objects);
        assert_ne!(old.secret_data["Secret db: pw"], new.secret_data["Secret db: pw"]);
    }

    #[test]
    fn layout_is_no_change_and_a_schema_is_one_line() {
        let head =
            "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: a}\n";
        let shown = |schema: &str| view(&format!("{head}spec: {{versions: [{{schema: {schema}}}]}}")).objects;
        assert_eq!(shown("{a: 1, b: 2}"), shown("{b: 2,   'a': 1}"));
        assert_ne!(shown("{a: 1, b: 2}"), shown("{a: 1, b: 3}"));
        assert!(shown("{a: 1}")["CustomResourceDefinition a"].contains("schema: (sha256 "));
    }
}
