//! YAML text as a list of objects. An error never quotes the text, which may hold a Secret.

use std::collections::HashMap;
use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use serde_saphyr::DuplicateKeyPolicy;
use serde_saphyr::granit_parser::Parser;

use crate::providers::Secrets;

/// The annotation on an object that kplan has created, and so may delete.
pub const CREATED: &str = "kplan/created";
/// What the server sets, and an exported object still has.
const SERVER_METADATA: [&str; 6] =
    ["creationTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid"];

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ObjectRef {
    pub api_version: String,
    pub kind: String,
    /// It means nothing for a kind that has no namespaces, which only the cluster can tell.
    pub namespace: Option<String>,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Document {
    /// As the text has it, so perhaps without a namespace.
    pub written: ObjectRef,
    pub body: Json,
}

impl ObjectRef {
    /// Empty for the core group.
    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.group() == group && self.kind == kind
    }

    pub fn is_definition(&self) -> bool {
        self.is("apiextensions.k8s.io", "CustomResourceDefinition")
    }

    /// Objects are applied by rising rank, and deleted by falling rank.
    pub(super) fn rank(&self) -> u8 {
        match (self.group(), self.kind.as_str()) {
            ("", "Namespace") => 0,
            _ if self.is_definition() => 1,
            ("", "Pod" | "ReplicationController") | ("apps" | "batch", _) => 3,
            // These would stop other requests until their workload runs.
            ("admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => 4,
            (
                "" | "rbac.authorization.k8s.io" | "scheduling.k8s.io" | "storage.k8s.io" | "node.k8s.io",
                _,
            ) => 2,
            _ => 5,
        }
    }
}

/// As in `Deployment shop/web`, with the group of a kind that is not Kubernetes' own.
impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.kind)?;
        if self.group().contains('.') && !self.group().ends_with(".k8s.io") {
            write!(f, ".{}", self.group())?;
        }
        match &self.namespace {
            Some(namespace) => write!(f, " {namespace}/{}", self.name),
            None => write!(f, " {}", self.name),
        }
    }
}

impl Document {
    pub fn reference(&self, default_namespace: &str) -> ObjectRef {
        let namespace = self.written.namespace.as_deref().unwrap_or(default_namespace);
        ObjectRef { namespace: Some(namespace.to_owned()), ..self.written.clone() }
    }

    /// A message without this object's data, if it is a Secret.
    pub fn redact(&self, message: &str) -> String {
        let data = self.body["data"].as_object().filter(|_| self.written.is("", "Secret"));
        let mut texts = Vec::new();
        for encoded in data.into_iter().flat_map(|data| data.values()).filter_map(Json::as_str) {
            let plain = String::from_utf8_lossy(&BASE64.decode(encoded).unwrap_or_default()).into_owned();
            texts.extend(plain.lines().map(|line| line.trim().to_owned()));
            texts.extend([encoded.to_owned(), Json::from(plain).to_string().trim_matches('"').to_owned()]);
        }
        Secrets::of_texts(texts).hide(message)
    }
}

/// The error is a sentence.
pub fn check_documents(yaml: &str) -> Result<(), String> {
    parse(yaml).map(drop)
}

/// The objects, in the order in which they are applied.
pub fn parse(yaml: &str) -> Result<Vec<Document>, String> {
    let mut documents = Vec::new();
    for (position, body) in read_yaml(yaml)?.into_iter().enumerate() {
        collect(body, &mut documents).map_err(|error| format!("In document {}, {error}.", position + 1))?;
    }
    let (mut unique, mut seen) = (Vec::<Document>::new(), HashMap::new());
    for document in documents {
        let first = *seen.entry(document.written.to_string()).or_insert(unique.len());
        match unique.get(first) {
            None => unique.push(document),
            Some(earlier) if *earlier == document => {}
            Some(_) => return Err(format!("{} is there twice, and the two differ.", document.written)),
        }
    }
    unique.sort_by_key(|document| document.written.rank());
    Ok(unique)
}

/// Every document that is not empty, read as Kubernetes' tools do: `0644` is octal, and `yes` true.
pub fn read_yaml(yaml: &str) -> Result<Vec<Json>, String> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: 100,
            max_documents: 100_000,
            max_nodes: 4_000_000,
            max_events: 16_000_000,
        },
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        legacy_octal_numbers: true,
        ignore_binary_tag_for_string: true,
    };
    serde_saphyr::from_multiple_with_options(yaml, options).map_err(|error| {
        let line = error.location().map(|at| format!(" at line {}", at.line())).unwrap_or_default();
        match Parser::new_from_str(yaml).find_map(Result::err) {
            Some(syntax) => format!("It is not YAML: {syntax}."),
            None if error.budget_breach().is_some() => format!("The YAML is too large or too deep{line}."),
            None => format!("The YAML{line} has no JSON form."),
        }
    })
}

fn collect(mut body: Json, documents: &mut Vec<Document>) -> Result<(), String> {
    if !body.is_object() {
        return Err("there is no object with `apiVersion`, `kind` and `metadata`".into());
    }
    let kind = name_at(&body, "/kind")?.ok_or("`kind` is missing")?;
    if let Some(items) = body.get_mut("items").filter(|_| kind.ends_with("List")) {
        let items = items.as_array_mut().map(std::mem::take).unwrap_or_default();
        return items.into_iter().try_for_each(|item| collect(item, documents));
    }
    let api_version = body["apiVersion"].as_str().filter(|text| text.splitn(2, '/').all(is_name));
    let api_version = api_version.ok_or("`apiVersion` must be like `v1` or `apps/v1`")?.to_owned();
    let name =
        name_at(&body, "/metadata/name")?.ok_or_else(|| format!("the {kind} has no `metadata.name`"))?;
    let written = ObjectRef { api_version, kind, namespace: name_at(&body, "/metadata/namespace")?, name };
    strip_server_fields(&written, &mut body).map_err(|error| format!("{error} of {written}"))?;
    documents.push(Document { written, body });
    Ok(())
}

fn is_name(text: &str) -> bool {
    !matches!(text, "" | "." | "..") && !text.contains(['/', '%']) && !text.contains(char::is_control)
}

fn name_at(body: &Json, pointer: &str) -> Result<Option<String>, String> {
    let field = pointer[1..].replace('/', ".");
    match body.pointer(pointer).unwrap_or(&Json::Null) {
        Json::Null => Ok(None),
        Json::String(text) if text.is_empty() => Ok(None),
        Json::String(text) if is_name(text) => Ok(Some(text.clone())),
        Json::String(_) => Err(format!("`{field}` is not a valid name")),
        _ => Err(format!("`{field}` must be a string; put it in quotes")),
    }
}

/// Drops what is not the author's to set.
fn strip_server_fields(written: &ObjectRef, body: &mut Json) -> Result<(), String> {
    for field in SERVER_METADATA {
        remove(body, "/metadata", field);
    }
    remove(body, "/metadata/annotations", CREATED);
    remove(body, "/metadata/annotations", "kubectl.kubernetes.io/last-applied-configuration");
    remove(body, "", "status");
    if written.is("rbac.authorization.k8s.io", "ClusterRole") && body["aggregationRule"].is_object() {
        remove(body, "", "rules");
    }
    for field in ["annotations", "labels"] {
        match &body["metadata"][field] {
            Json::Null => drop(remove(body, "/metadata", field)),
            Json::Object(_) => {}
            _ => return Err(format!("a mapping is needed as `metadata.{field}`")),
        }
    }
    if written.is("", "Secret") { fold_string_data(body) } else { Ok(()) }
}

/// The server does not track `stringData`, so a key that left it would stay in the Secret.
fn fold_string_data(secret: &mut Json) -> Result<(), String> {
    let mut data = serde_json::Map::new();
    for field in ["data", "stringData"] {
        let entries = match remove(secret, "", field) {
            None | Some(Json::Null) => continue,
            Some(Json::Object(entries)) => entries,
            Some(_) => return Err(format!("a mapping is needed as `{field}`")),
        };
        for (key, value) in entries {
            let needed = |what: &str| format!("{what} is needed as `{field}.{key}`");
            let text = value.as_str().or(value.is_null().then_some("")).ok_or_else(|| needed("a string"))?;
            let bytes = match field {
                "data" => BASE64.decode(text.replace(['\r', '\n'], "")).map_err(|_| needed("Base64"))?,
                _ => text.into(),
            };
            data.insert(key, BASE64.encode(bytes).into());
        }
    }
    if !data.is_empty() {
        secret["data"] = data.into();
    }
    Ok(())
}

pub fn remove(body: &mut Json, parent: &str, field: &str) -> Option<Json> {
    body.pointer_mut(parent)?.as_object_mut()?.remove(field)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const SECRET: &str = "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\n";

    #[test]
    fn lists_are_opened_and_what_others_need_comes_first() {
        let text = "
# nothing
---
{apiVersion: example.com/v1, kind: AllowList, metadata: {name: a, namespace: shop}}
---
apiVersion: v1
kind: List
items:
- {apiVersion: apps/v1, kind: Deployment, metadata: {name: web}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: web}}
- {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: d}}
---
---
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
";
        let names: Vec<_> = parse(text).unwrap().iter().map(|one| one.written.to_string()).collect();
        let expected = "Namespace shop,CustomResourceDefinition d,ConfigMap web,Deployment web,AllowList.example.com shop/a";
        assert_eq!(names.join(","), expected);
    }

    #[test]
    fn scalars_are_read_as_kubectl_reads_them() {
        let read =
            read_yaml("{mode: 0644, a: yes, b: '0644', c: =, d: 1.5, e: 2024-01-01, 80: x, f: 1, f: 2}");
        let expected = json!({"mode": 420, "a": true, "b": "0644", "c": "=", "d": 1.5, "e": "2024-01-01", "80": "x", "f": 2});
        assert_eq!(read.unwrap(), [expected]);
    }

    #[test]
    fn a_secret_has_only_data_which_no_message_shows() {
        let text = format!("{SECRET}data: {{a: b2xk, b: b2xk}}\nstringData: {{a: hunter2}}\nstatus: {{}}");
        let secret = parse(&text).unwrap().remove(0);
        assert_eq!(secret.body["data"], json!({"a": "aHVudGVyMg==", "b": "b2xk"}));
        assert_eq!(secret.body.as_object().unwrap().len(), 4);
        assert_eq!(secret.redact("bad hunter2, aHVudGVyMg=="), "bad (sensitive), (sensitive)");
    }

    #[test]
    fn an_error_is_named_and_the_text_is_not_quoted() {
        for (text, expected) in [
            ("hunter2".to_owned(), "In document 1, there is no object"),
            (format!("{SECRET}data: [hunter2"), "It is not YAML"),
            (format!("{SECRET}data: {{a: hunter2}}"), "Base64 is needed as `data.a` of Secret db"),
            (format!("{SECRET}stringData: {{a: [hunter2]}}"), "a string is needed as `stringData.a`"),
            (format!("{SECRET}stringData: {{[hunter2]: a}}"), "has no JSON form"),
            (format!("{SECRET}---\n{SECRET}type: a"), "Secret db is there twice"),
            (
                format!("{SECRET}---\napiVersion: v1\nkind: Pod"),
                "In document 2, the Pod has no `metadata.name`",
            ),
            (SECRET.replace("db", ".."), "`metadata.name` is not a valid name"),
            (SECRET.replace("db", "7"), "put it in quotes"),
            (SECRET.replace("v1", "a/b/c"), "`apiVersion` must be like"),
            (SECRET.replace("db", "db, annotations: 1"), "a mapping is needed as `metadata.annotations`"),
            ("[".repeat(200) + &"]".repeat(200), "too deep"),
        ] {
            let error = check_documents(&text).unwrap_err();
            assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
        }
    }
}
