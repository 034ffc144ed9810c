//! The attributes of `kubernetes_manifest`, and its planned view of each object.

use std::collections::BTreeMap;

use super::view;
use crate::lang::{Marks, Path, Type, Value};
use crate::providers::kubernetes::documents::parse;
use crate::providers::kubernetes::{cluster_id, namespace};
use crate::providers::local::http;
use crate::providers::{Attribute, Draft, Fields, Problem, Schema};

pub const KIND: &str = "kubernetes_manifest";

pub fn schema() -> Schema {
    let attributes = vec![
        cluster_id(),
        Attribute::string("content", "YAML or JSON with any number of objects. Plans show it as `objects`.")
            .summarised()
            .mistaken_for(&["manifest", "yaml_body", "file"]),
        Attribute::string(
            "url",
            "Where to fetch `content`. It is pinned by its hash and kept under `.kplan/`.",
        )
        .canonical(http::url),
        Attribute::string(
            "sha256",
            "The SHA-256 of what is at `url`. When it is set, anything else is an error.",
        )
        .canonical(http::digest),
        namespace("For the objects that need one and name none."),
        Attribute::bool("wait", "Wait for Deployments, StatefulSets, DaemonSets, Pods and Jobs.")
            .default(true)
            .mistaken_for(&["wait_for_rollout"]),
        Attribute::string_set(
            "ignore_fields",
            "Paths such as `spec.replicas`, set only when an object is created. A path runs through lists.",
        )
        .default_empty()
        .mistaken_for(&["computed_fields"]),
        Attribute::string_map(
            "objects",
            "Each object as YAML, without the data of Secrets and the schemas of CRDs.",
        )
        .computed(),
        Attribute::string_map(
            "secret_data",
            "The SHA-256 of each value of each Secret. These are sensitive.",
        )
        .computed(),
    ];
    let docs = "Kubernetes objects, kept as a text has them by server-side apply. One that leaves the text is \
                deleted, if kplan created it and no other manifest has it.";
    Schema {
        pinned_by: &["url", "sha256"],
        resumable: true,
        adjust: Some(plan_view),
        ..Schema::new(KIND, docs, attributes).refined_by(one_source)
    }
}

fn one_source(fields: &mut Fields) -> Vec<Problem> {
    let absent = |name: &str| fields.get(name).is_none_or(Value::is_null);
    let given = |name: &str| !absent(name) && fields.get(name).is_some_and(|value| !value.is_unknown());
    let problem = if absent("content") && absent("url") {
        Problem::new(Path::default(), "the manifest has no text")
    } else if given("content") && given("url") {
        Problem::new("url", "the manifest has two texts")
    } else if given("sha256") && absent("url") {
        Problem::new("sha256", "`sha256` needs `url`")
    } else {
        return Vec::new();
    };
    vec![problem.hint("Set either `content` or `url`. For a file, write `content = file(\"…\")`.".to_owned())]
}

fn plan_view(draft: &mut Draft<'_>) {
    let (content, url) = (draft.config.field("content"), draft.config.field("url"));
    let yaml = content.as_str().unwrap_or_default();
    let view = match parse(yaml) {
        Ok(documents) => view::of(&documents),
        Err(fault) => {
            // An error shows the line that it points at.
            let shown = if yaml.contains("Secret") { Path::default() } else { "content".into() };
            let path = if url.is_null() { shown } else { "url".into() };
            return draft.problems.push(Problem::new(path, "the manifest is not valid").detail(fault));
        }
    };
    let map =
        |entries: BTreeMap<String, String>, marks: &Marks| match content.is_unknown() || url.is_unknown() {
            true => Value::unknown(Type::map(Type::String)),
            false => Value::map(
                Type::String,
                entries.into_iter().map(|(key, text)| (key, Value::from(text).marked(marks))),
            ),
        };
    // Nothing says where in a sensitive text the secret is.
    draft.planned.insert("objects".into(), map(view.objects, &content.marks.sensitivity()));
    draft.planned.insert("secret_data".into(), map(view.secret_data, &Marks::SENSITIVE));
}
