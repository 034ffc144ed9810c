//! The generic create, read, update and recover of an object that is one document in a REST collection.

use serde_json::{Value as Json, json};

use super::api::{Collection, Marking, Service};
use super::resource::{Context, Found, Update};
use super::shared_list::TAGS;
use super::{parts, unmarked};
use crate::providers::{Attributes, Marker, Object, Observed, Operation, ReadJson, Result};

/// The key of the object's marker among the private notes.
pub const MARKER: &str = "marker";

pub async fn create(cx: Context<'_>, planned: &Attributes, operation: &Operation) -> Result<Object> {
    let body = body(cx, None, planned);
    let document = post(cx, &cx.collection(planned), body, planned, operation).await?;
    written(cx, document, None, planned).await
}

/// The writing half of [`create`]. Gives the document once it is ready.
pub async fn post(
    cx: Context<'_>,
    collection: &Collection,
    mut body: Attributes,
    planned: &Attributes,
    operation: &Operation,
) -> Result<Json> {
    drop_shared_tags(cx, collection, &mut body);
    let document = match collection.marking {
        Marking::None => unmarked::post(cx, collection, body, operation).await?,
        _ => cx.create(collection, body, &operation.marker).await?,
    };
    match collection.phases {
        Some(_) => cx.wait_ready(collection, collection.id_of(&document), operation).await,
        None => retag(cx, collection, document, &Attributes::new(), planned).await,
    }
}

pub async fn read(cx: Context<'_>, known: &Object) -> Result<Option<Observed>> {
    observe_if_found(cx, cx.read_unless_deleting(&cx.collection(&known.attributes), known.id()).await?, known)
        .await
}

pub async fn update(cx: Context<'_>, update: Update<'_>) -> Result<Object> {
    written(cx, put(cx, update).await?, Some(update.prior), update.planned).await
}

/// The writing half of [`update`]. Gives the document once it is ready.
pub async fn put(cx: Context<'_>, update: Update<'_>) -> Result<Json> {
    let Update { prior, planned, operation } = update;
    let (collection, body) = (cx.collection(&prior.attributes), changes(cx, update));
    if !body.is_empty() {
        cx.put(collection.service, collection.member(prior.id()), &collection.wrap(body)).send().await?;
    }
    let document = cx.wait_ready(&collection, prior.id(), operation).await?;
    retag(cx, &collection, document, &prior.attributes, planned).await
}

/// [`update`] for a Neutron object with fields that others write to as well. `amend` completes the
/// body from the document as it is just then.
pub async fn modify(
    cx: Context<'_>,
    update: Update<'_>,
    amend: impl Fn(&Json, &mut Attributes),
) -> Result<Object> {
    let Update { prior, planned, .. } = update;
    let (collection, body) = (cx.collection(&prior.attributes), changes(cx, update));
    let change = |document: &Json| {
        let mut body = body.clone();
        amend(document, &mut body);
        body
    };
    let modified = cx.modify(&collection, prior.id(), change).await?;
    let document = modified.ok_or_else(|| collection.not_found(prior.id()))?;
    let document = retag(cx, &collection, document, &prior.attributes, planned).await?;
    written(cx, document, Some(prior), planned).await
}

pub async fn recover(cx: Context<'_>, marker: &Marker, attempt: &Object) -> Result<Option<Observed>> {
    let collection = cx.collection(&attempt.attributes);
    if collection.marking == Marking::None {
        return unmarked::recover(cx, &collection, attempt).await;
    }
    let document = cx.list_marked(&collection, marker, attempt.string("description")).await?.pop();
    let mut found = observe_if_found(cx, document, attempt).await?;
    found.iter_mut().for_each(|found| marker.note_on(&mut found.object));
    Ok(found)
}

/// The fields for a create or update, without the marker.
pub fn body(cx: Context<'_>, prior: Option<&Object>, planned: &Attributes) -> Attributes {
    let mut body = cx.resource.mapping().encode(cx.schema, prior.map(|prior| &prior.attributes), planned);
    cx.resource.encode(prior, planned, &mut body);
    body
}

/// The body of an update.
pub fn changes(cx: Context<'_>, update: Update<'_>) -> Attributes {
    let collection = cx.collection(&update.prior.attributes);
    let mut body = body(cx, Some(update.prior), update.planned);
    drop_shared_tags(cx, &collection, &mut body);
    keep_marker(&collection, update.prior, &mut body);
    body
}

/// Puts the object's marker back into an update that overwrites the field which holds it.
pub fn keep_marker(collection: &Collection, prior: &Object, body: &mut Attributes) {
    let overwritten = collection.marking.field().is_some_and(|field| body.contains_key(field));
    if let Some(marker) = marker_of(prior).filter(|_| overwritten) {
        collection.marking.put(body, &marker);
    }
}

/// The marker that the object was created with. An imported one may have none.
pub fn marker_of(object: &Object) -> Option<Marker> {
    Marker::parse(object.private.string(MARKER))
}

/// A document as the engine sees it.
pub async fn observe(cx: Context<'_>, mut document: Json, known: &Object) -> Result<Observed> {
    let collection = cx.collection(&known.attributes);
    let mut private = known.private.clone();
    if let Some(marker) = collection.marking.take(&mut document) {
        private.insert(MARKER.into(), marker.to_string().into());
    }
    let mut attributes = cx.resource.mapping().decode(cx.schema, &document, &known.attributes);
    attributes.insert("id".into(), collection.id_of(&document).into());
    let object = Object { attributes, private };
    let mut observed = Observed { object, broken: collection.failure(&document), notes: Vec::new() };
    if shares_tags(cx, &collection) {
        TAGS.read(&document, known, &mut observed);
    }
    parts::note(&document, collection.parts, &mut observed);
    cx.resource.decode(cx, Found { document: &document, known }, &mut observed).await?;
    // Sets get their order, and nested blocks lose the fields that are not attributes.
    observed.object.attributes = cx.schema.value_of(&observed.object.attributes).to_stored_map();
    Ok(observed)
}

pub async fn observe_if_found(
    cx: Context<'_>,
    found: Option<Json>,
    known: &Object,
) -> Result<Option<Observed>> {
    let Some(document) = found else { return Ok(None) };
    observe(cx, document, known).await.map(Some)
}

/// The object to record after a write that has given this document.
pub async fn written(
    cx: Context<'_>,
    document: Json,
    prior: Option<&Object>,
    planned: &Attributes,
) -> Result<Object> {
    Ok(observe(cx, document, &expected(prior, planned)).await?.object)
}

/// What is known of an object just after a write.
pub fn expected(prior: Option<&Object>, planned: &Attributes) -> Object {
    Object {
        attributes: planned.clone(),
        private: prior.map(|prior| prior.private.clone()).unwrap_or_default(),
    }
}

/// What is known of an object that is being imported.
pub fn stub(id: &str, config: &Attributes) -> Object {
    let mut stub = Object::from(config.clone());
    stub.set("id", id);
    stub
}

fn shares_tags(cx: Context<'_>, collection: &Collection) -> bool {
    collection.service == Service::Network && cx.schema.block.attribute(TAGS.attribute).is_some()
}

/// Neutron takes tags only in a call of their own.
fn drop_shared_tags(cx: Context<'_>, collection: &Collection, body: &mut Attributes) {
    if shares_tags(cx, collection) {
        body.remove(TAGS.field);
    }
}

/// Gives the document with its tags as planned.
async fn retag(
    cx: Context<'_>,
    collection: &Collection,
    document: Json,
    prior: &Attributes,
    planned: &Attributes,
) -> Result<Json> {
    let Some(tags) = TAGS.merged(&document, prior, planned).filter(|_| shares_tags(cx, collection)) else {
        return Ok(document);
    };
    let id = collection.id_of(&document);
    // Neutron answers 500 to `If-Match` here, so a fresh document is all that guards others' tags.
    cx.put(collection.service, format!("{}/tags", collection.member(id)), &json!({ "tags": tags }))
        .send()
        .await?;
    cx.require(collection, id).await
}
