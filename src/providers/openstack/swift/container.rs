//! `openstack_container`. Swift has no document for one: all is in the headers.

use http::{HeaderMap, Method};

use crate::providers::deletion::{Cascade, Outgoing, is_released};
use crate::providers::openstack::api::escape;
use crate::providers::openstack::metadata::distinct_in_lower_case;
use crate::providers::openstack::prelude::*;

const KIND: &str = "openstack_container";
const META: &str = "x-container-meta-";
const MARKER: &str = "x-container-meta-kplan-marker";
const COUNT: &str = "x-container-object-count";
const POLICY: &str = "x-storage-policy";
/// Each attribute that is a list of grants, and its header.
const GRANTS: [(&str, &str); 2] =
    [("container_read", "x-container-read"), ("container_write", "x-container-write")];
const NOT_EMPTY: &str = "Empty it, or first apply `force_destroy = true` or `retain = true`.";

pub struct Container;

#[async_trait]
impl Resource for Container {
    fn schema(&self) -> Schema {
        let attributes = vec![
            Attribute::string("name", "The name, which is unique in the project.")
                .required()
                .canonical(name)
                .replaces(),
            Attribute::string_map("metadata", "Keys and values. Keys that others add are left alone.")
                .default_empty()
                .canonical(metadata),
            Attribute::string(
                "container_read",
                "Who else may read it, as in `PROJECT_ID:USER_ID,.r:*`. Grants that others add are left alone.",
            )
            .canonical(grants),
            Attribute::string("container_write", "Who else may write and delete its objects.").canonical(grants),
            Attribute::string("storage_policy", "Left out, the cloud's default.")
                .optional_computed()
                .equivalent(|held, asked| held.as_str().map(str::to_lowercase) == asked.as_str().map(str::to_lowercase))
                .replaces(),
            Attribute::bool("force_destroy", "Delete its objects with it. Otherwise only an empty one can be deleted.")
                .default(false),
            Attribute::bool(
                "retain",
                "A delete only forgets it, and leaves it in the cloud with its objects. A create takes over one of this name.",
            )
            .default(false),
            Attribute::string("endpoint", "The URL that its name follows, for the login that made it.").computed(),
            Attribute::string("ca_cert_pem", "The certificates of that login's `cacert`, if it had one.").computed(),
        ];
        Schema {
            deletion: Deletion { cascades: Some(contents), ..Default::default() },
            ..Schema::new(KIND, "A container for objects, in Swift or Ceph.", attributes)
                .refined_by(refine)
                .claiming(|one| Vec::from_iter(Claim::on(KIND, &[one.field("name")], "name", "this name")))
        }
    }

    fn collection(&self, _: &Attributes) -> Collection {
        Collection::new(Service::ObjectStore, "", "", "container")
    }

    async fn create(&self, cx: Context<'_>, planned: &Attributes, operation: &Operation) -> Result<Object> {
        let held = head(cx, planned.string("name")).await?;
        if held.is_some() && !planned.flag("retain") {
            return Err(taken().into());
        }
        let mut headers = changes(&held.unwrap_or_default(), &Attributes::new(), planned);
        headers.push((MARKER.into(), operation.marker.to_string()));
        headers.extend(planned.text("storage_policy").map(|policy| (POLICY.into(), policy.into())));
        write(cx, Method::PUT, headers, planned).await
    }

    async fn read(&self, cx: Context<'_>, known: &Object) -> Result<Option<Observed>> {
        head(cx, known.id()).await?.map(|held| observe(cx, known.id(), &held, &known.attributes)).transpose()
    }

    async fn update(&self, cx: Context<'_>, update: Update<'_>) -> Result<Object> {
        let held = head(cx, update.prior.id()).await?.unwrap_or_default();
        write(cx, Method::POST, changes(&held, &update.prior.attributes, update.planned), update.planned)
            .await
    }

    async fn delete(&self, cx: Context<'_>, prior: &Object, operation: &Operation) -> Result<()> {
        let name = prior.id();
        if prior.flag("retain") {
            operation.notice(format!("the container {name} stays in the cloud, with its objects"));
            return Ok(());
        }
        if is_released(prior, &contents_of(name)) {
            empty(cx, name).await?;
        }
        let deleted = cx.delete(Service::ObjectStore, escape(name)).optional().await;
        deleted.map(drop).map_err(|error| match error.has_status(409) {
            true => Error { message: format!("the container {name} is not empty"), ..error }.hint(NOT_EMPTY),
            false => error,
        })
    }

    async fn recover(&self, cx: Context<'_>, marker: &Marker, attempt: &Object) -> Result<Option<Observed>> {
        let name = attempt.string("name");
        let held = head(cx, name).await?.filter(|held| text(held, MARKER) == Some(&marker.to_string()));
        held.map(|held| observe(cx, name, &held, &attempt.attributes)).transpose()
    }

    fn import_id(&self) -> &'static str {
        "<name>"
    }

    async fn check(&self, cx: Context<'_>, peer: &Peer<'_>, plan: &[Peer<'_>]) -> Result<Vec<Problem>> {
        let adopts = peer.planned.is_some_and(|planned| planned.field("retain").as_bool() != Some(false));
        let Some(name) = peer.newly("name").and_then(Value::as_str).filter(|_| !adopts) else {
            return Ok(Vec::new());
        };
        let frees_it = |other: &Peer<'_>| {
            let goes = |old: &Value| {
                old.field("id").as_str() == Some(name) && old.field("retain").as_bool() != Some(true)
            };
            other.kind() == KIND && other.deletes() && other.prior.is_some_and(goes)
        };
        Ok(Vec::from_iter((!plan.iter().any(frees_it) && head(cx, name).await?.is_some()).then(taken)))
    }

    async fn check_delete(
        &self,
        cx: Context<'_>,
        peer: &Peer<'_>,
        _: &[Peer<'_>],
    ) -> Result<Option<Problem>> {
        let prior = peer.prior.unwrap_or(Value::NULL);
        if ["retain", "force_destroy"].iter().any(|name| prior.field(name).as_bool() == Some(true)) {
            return Ok(None);
        }
        let name = prior.field("id").as_str().unwrap_or_default();
        let holds_any =
            head(cx, name).await?.is_some_and(|held| text(&held, COUNT).is_some_and(|count| count != "0"));
        Ok(holds_any.then(|| Problem::general(format!("the container {name} is not empty")).hint(NOT_EMPTY)))
    }
}

fn taken() -> Problem {
    Problem::new("name", "the project has a container of this name already")
        .hint("Choose another name, or bring it in with an `import` block.")
}

async fn head(cloud: Context<'_>, name: &str) -> Result<Option<HeaderMap>> {
    let request = cloud.request(Service::ObjectStore, Method::HEAD, escape(name)).header("x-newest", "true");
    Ok(request.optional_response().await?.map(|response| response.into_parts().0.headers))
}

async fn write(
    cx: Context<'_>,
    method: Method,
    headers: Vec<(String, String)>,
    planned: &Attributes,
) -> Result<Object> {
    let name = planned.string("name");
    let request = cx.request(Service::ObjectStore, method, escape(name)).repeatable(true);
    headers.into_iter().fold(request, |request, (name, value)| request.header(&name, value)).send().await?;
    let held = head(cx, name).await?.ok_or_else(|| cx.collection(planned).not_found(name))?;
    Ok(observe(cx, name, &held, planned)?.object)
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    str::from_utf8(headers.get(name)?.as_bytes()).ok()
}

fn split(grants: &str) -> Vec<&str> {
    grants.split(',').map(str::trim).filter(|grant| !grant.is_empty()).collect()
}

fn pairs(attributes: &Attributes) -> impl Iterator<Item = (&String, &Json)> {
    attributes.at("metadata").as_object().into_iter().flatten()
}

/// The headers that take what is ours from `prior` to `planned`. An empty one removes.
fn changes(held: &HeaderMap, prior: &Attributes, planned: &Attributes) -> Vec<(String, String)> {
    let removed = pairs(prior).map(|(key, _)| (key, ""));
    let set = pairs(planned).map(|(key, value)| (key, value.as_str().unwrap_or_default()));
    let mut headers = removed
        .chain(set)
        .map(|(key, value)| (format!("{META}{}", key.to_lowercase()), value.into()))
        .collect_vec();
    for (attribute, header) in GRANTS.into_iter().filter(|(one, _)| prior.string(one) != planned.string(one))
    {
        let (mut grants, dropped) =
            (split(text(held, header).unwrap_or_default()), split(prior.string(attribute)));
        grants.retain(|grant| !dropped.contains(grant));
        grants.extend(split(planned.string(attribute)));
        headers.push((header.into(), grants.into_iter().unique().join(",")));
    }
    headers
}

fn observe(cx: Context<'_>, name: &str, held: &HeaderMap, known: &Attributes) -> Result<Observed> {
    let metadata = pairs(known).filter_map(|(key, _)| Some((key, text(held, &format!("{META}{key}"))?)));
    let mut observed = Observed::from(Object::from(known.clone()));
    observed.object.set_all(json!({
        "id": name, "name": name, "metadata": Json::from_iter(metadata), "storage_policy": text(held, POLICY),
        "force_destroy": known.flag("force_destroy"), "retain": known.flag("retain"),
    }));
    // These stay as they are, since a colleague's login may have others.
    if known.text("endpoint").is_none() {
        let endpoint = match cx.is_sandbox() {
            // The sandbox has another port in each run.
            true => format!("https://sandbox.invalid/object-store/v1/AUTH_{}", cx.scope().project_id),
            false => cx.session().endpoint(Service::ObjectStore)?,
        };
        observed.object.set_all(json!({"endpoint": endpoint, "ca_cert_pem": cx.scope().cacert_pem}));
    }
    for (attribute, header) in GRANTS {
        let (held, asked) = (split(text(held, header).unwrap_or_default()), split(known.string(attribute)));
        let own = asked.iter().filter(|grant| held.contains(grant)).join(",");
        let others = held.iter().filter(|grant| !asked.contains(grant)).join(",");
        observed.object.set(attribute, Some(own).filter(|own| !own.is_empty()));
        observed.notes.extend((!others.is_empty()).then(|| format!("Its `{attribute}` also has: {others}")));
    }
    Ok(observed)
}

async fn empty(cloud: Context<'_>, container: &str) -> Result<()> {
    let (container, mut marker) = (escape(container), String::new());
    loop {
        let path = format!("{container}?format=json&marker={}", escape(&marker));
        let page = cloud.get(Service::ObjectStore, path).optional().await?.unwrap_or_default();
        let names = page.as_array().into_iter().flatten().map(|object| object.string("name")).collect_vec();
        let Some(last) = names.last().filter(|last| **last > marker.as_str()) else { return Ok(()) };
        let deletes = names.iter().filter(|name| !is_step(name));
        let deletes =
            deletes.map(|name| cloud.delete(Service::ObjectStore, format!("{container}/{}", escape(name))));
        futures::future::try_join_all(deletes.map(|request| request.optional())).await?;
        marker = (*last).to_owned();
    }
}

/// In a URL, such a name would lead to the container or the account.
fn is_step(name: &str) -> bool {
    matches!(name, "" | "." | "..")
}

fn contents_of(container: &str) -> String {
    format!("{container}/")
}

fn contents(outgoing: &Outgoing<'_>) -> Vec<Cascade> {
    let id = contents_of(outgoing.value.field("id").as_str().unwrap_or_default());
    let is_emptied = outgoing.value.field("force_destroy").as_bool() == Some(true);
    Vec::from_iter(is_emptied.then(|| Cascade { id, what: "all of its objects".into(), lasting: true }))
}

fn refine(fields: &mut Fields) -> Vec<Problem> {
    let has_both = ["retain", "force_destroy"].iter().all(|name| field(fields, name).as_bool() == Some(true));
    Vec::from_iter(
        has_both.then(|| Problem::new("retain", "`retain` and `force_destroy` exclude each other")),
    )
}

fn name(value: &Value) -> Checked {
    let fits = |name: &str| {
        name.len() <= 256 && !is_step(name) && !name.contains(|c: char| c == '/' || c.is_control())
    };
    require_text(value, fits, "It must be 1 to 256 bytes on one line, with no `/`, and not `.` or `..`.")
}

fn metadata(map: &Value) -> Checked {
    for (key, value) in map.as_entries().unwrap_or_default() {
        let is_plain = is_alphanumeric_or("-", key) && !key.to_lowercase().starts_with("kplan-");
        if !(1..=128).contains(&key.len()) || !is_plain {
            return Err(format!(
                "The key {key:?} is not 1 to 128 letters, digits and `-`, or starts with `kplan-`."
            ));
        }
        let fits = |text: &str| {
            (1..=256).contains(&text.len()) && text.trim() == text && !text.contains(char::is_control)
        };
        if !value.as_str().is_some_and(fits) {
            return Err(format!(
                "The value of {key:?} is not 1 to 256 bytes on one line, with no space at either end."
            ));
        }
    }
    distinct_in_lower_case(map)
}

fn grants(value: &Value) -> Checked {
    let grants = split(value.as_str().unwrap_or_default());
    // Swift respells the other forms.
    let fits = |grant: &&str| {
        let is_usual = !grant.starts_with('.') || *grant == ".rlistings" || grant.starts_with(".r:");
        is_usual && !grant.contains(char::is_control)
    };
    let rule =
        "It must be grants such as `PROJECT_ID:USER_ID`, `.r:*` or `.rlistings`, with a comma between two.";
    require(!grants.is_empty() && grants.iter().all(fits), &grants.iter().unique().join(",").into(), rule)
}
