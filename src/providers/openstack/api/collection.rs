//! A REST collection, and listing it.

use std::collections::HashSet;

use futures::future::{BoxFuture, try_join_all};
use serde_json::{Value as Json, json};
use url::form_urlencoded;

use super::{Cloud, Marking, Quota, Service};
use crate::net::ErrorKind;
use crate::providers::json::entries;
use crate::providers::{Attributes, Error, Marker, ReadJson, Result};

#[derive(Clone, Debug)]
pub struct Collection {
    pub service: Service,
    /// Below the service's root, as in `lbaas/pools/<id>/members`.
    pub path: String,
    /// Added to the path to list whole documents, as in `/detail`.
    pub detail: &'static str,
    /// Added to the query of every list, as is a page size where the usual one is small.
    pub query: &'static [(&'static str, &'static str)],
    /// The path below a document at which Barbican keeps more of its fields; empty when there is none.
    pub annex: &'static str,
    /// Gives each document that comes in the usual shape, with its id and its marker in fields.
    pub normalize: fn(&mut Json),
    /// The key around one document; empty when there is none.
    pub one: &'static str,
    /// The key around a list.
    pub many: &'static str,
    /// The field that holds the id.
    pub id: &'static str,
    /// For messages, as in "security group".
    pub noun: &'static str,
    pub marking: Marking,
    pub batching: Batching,
    /// Set when one request may create many: the field in which they must all agree.
    pub bulk_by: Option<&'static str>,
    /// Set when changes go on after the request that asked for them.
    pub phases: Option<Phases>,
    /// The fields that name what the cloud deletes with an object, each with a noun for those parts.
    /// A field holds an id, or a list of ids or of objects.
    pub parts: &'static [(&'static str, &'static str)],
    /// The quota in which each object counts once.
    pub quota: Option<Quota>,
}

/// How several objects are read with one request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Batching {
    /// They cannot be.
    None,
    /// The list takes `id` many times.
    Ids,
    /// The list can be narrowed to our stack by the marker. Others are read one by one.
    Stack,
    /// The whole list is short.
    All,
}

#[derive(Clone, Copy, Debug)]
pub struct Phases {
    pub field: &'static str,
    pub ready: &'static [&'static str],
    pub failed: &'static [&'static str],
}

impl Collection {
    /// With no marker and no batching. The key around a list is the end of the path.
    pub fn new(service: Service, path: &'static str, one: &'static str, noun: &'static str) -> Self {
        Self {
            service,
            path: path.to_owned(),
            detail: "",
            query: &[],
            annex: "",
            normalize: |_| {},
            one,
            many: path.rsplit('/').next().unwrap_or(path),
            id: "id",
            noun,
            marking: Marking::None,
            batching: Batching::None,
            bulk_by: None,
            phases: None,
            parts: &[],
            quota: None,
        }
    }

    pub(super) fn key(&self) -> String {
        format!("{}/{}", self.service.name(), self.path)
    }

    /// The path of one object.
    pub fn member(&self, id: &str) -> String {
        format!("{}/{}", self.path, escape(id))
    }

    pub fn id_of<'a>(&self, document: &'a Json) -> &'a str {
        document.string(self.id)
    }

    pub fn wrap(&self, body: Attributes) -> Json {
        if self.one.is_empty() { Json::Object(body) } else { json!({ self.one: body }) }
    }

    /// The document in an answer.
    pub fn open(&self, mut answer: Json) -> Result<Json> {
        let mut document =
            if self.one.is_empty() { Some(answer) } else { answer.get_mut(self.one).map(Json::take) };
        document.iter_mut().for_each(self.normalize);
        document.filter(|document| !self.id_of(document).is_empty()).ok_or_else(|| self.unexpected())
    }

    fn unexpected(&self) -> Error {
        Error::new(format!("{} answered with something other than a {}", self.service.name(), self.noun))
    }

    fn circular(&self) -> Error {
        Error::new(format!("{}'s list of {} goes round in a circle", self.service.name(), self.many))
    }

    /// An object that moves while a list is read can be on two pages. Zones and providers have no id.
    fn without_repeats(&self, mut documents: Vec<Json>) -> Vec<Json> {
        let mut seen = HashSet::new();
        documents.retain(|one| self.id_of(one).is_empty() || seen.insert(self.id_of(one).to_owned()));
        documents
    }

    /// Why the object is broken, if its phase says so.
    pub fn failure(&self, document: &Json) -> Option<String> {
        let phases = self.phases?;
        let phase = document.text(phases.field).filter(|phase| phases.failed.contains(phase))?;
        let reason = document["fault"].text("message").or(document.text("status_reason"));
        let reason = reason.map(|reason| format!(": {}", reason.trim())).unwrap_or_default();
        Some(format!("the {} is in {phase}{reason}", self.noun))
    }

    pub fn not_found(&self, id: &str) -> Error {
        Error::refused(format!("the {} {id} does not exist", self.noun))
    }
}

/// Text as one segment of a path.
pub fn escape(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}

const MAX_RESTARTS: usize = 10;

impl Cloud {
    /// Every page of a list. A service may ignore a filter, so check what comes back.
    pub fn list<'a>(
        &'a self,
        collection: &'a Collection,
        query: &'a [(&str, &str)],
    ) -> BoxFuture<'a, Result<Vec<Json>>> {
        Box::pin(async move {
            let pairs = query.iter().chain(collection.query);
            let mut query = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
            let (mut documents, mut asked) = (Vec::new(), HashSet::new());
            let (first, mut restarts) = (query.clone(), 0);
            loop {
                let is_repeat = !asked.insert(query.clone());
                let page = match is_repeat {
                    true => Err(collection.circular()),
                    false => self.page(collection, &query).await,
                };
                // A page follows an object, which may have been deleted since it was listed, or have
                // moved: Nova lists a server among the first until it is scheduled.
                let has_shifted = |error: &Error| {
                    is_repeat || (query != first && (error.has_status(400) || error.has_status(404)))
                };
                if restarts < MAX_RESTARTS && page.as_ref().is_err_and(has_shifted) {
                    (query, documents, asked, restarts) =
                        (first.clone(), Vec::new(), HashSet::new(), restarts + 1);
                    continue;
                }
                let (items, next) = page?;
                let more = next.filter(|_| !items.is_empty());
                documents.extend(items);
                let Some(next) = more else { return Ok(collection.without_repeats(documents)) };
                query = next;
            }
        })
    }

    /// One page of a list, and the query for the next.
    pub(super) async fn page(
        &self,
        collection: &Collection,
        query: &str,
    ) -> Result<(Vec<Json>, Option<String>)> {
        let separator = if query.is_empty() { "" } else { "?" };
        let path = format!("{}{}{separator}{query}", collection.path, collection.detail);
        let mut page = self.get(collection.service, path).send().await?;
        let next = next_query(&page, collection.many);
        match page.get_mut(collection.many).map(Json::take) {
            Some(Json::Array(mut items)) => {
                items.iter_mut().for_each(collection.normalize);
                try_join_all(items.iter_mut().map(|item| self.add_annex(collection, item))).await?;
                Ok((items, next))
            }
            _ => Err(collection.unexpected().of_kind(ErrorKind::Refused)),
        }
    }

    /// Adds the fields of [`Collection::annex`], unless the object has gone or its owner hides them.
    pub(super) async fn add_annex(&self, collection: &Collection, document: &mut Json) -> Result<()> {
        if collection.annex.is_empty() {
            return Ok(());
        }
        let path = format!("{}/{}", collection.member(collection.id_of(document)), collection.annex);
        let annex = match self.get(collection.service, path).optional().await {
            Err(error) if error.has_status(403) => None,
            answer => answer?,
        };
        if let Some(fields) = document.as_object_mut() {
            fields.extend(entries(annex.unwrap_or_default()));
        }
        Ok(())
    }

    /// The documents whose fields have these values, whether or not the service can filter by them.
    pub async fn list_where(&self, collection: &Collection, fields: &[(&str, &str)]) -> Result<Vec<Json>> {
        let mut documents = self.list(collection, fields).await?;
        documents.retain(|document| {
            fields.iter().all(|(field, wanted)| match &document[*field] {
                Json::String(text) => text == wanted,
                other => wanted.parse::<Json>().is_ok_and(|wanted| wanted == *other),
            })
        });
        Ok(documents)
    }

    /// What was created with this marker and, where that holds the marker, this description.
    pub async fn list_marked(
        &self,
        collection: &Collection,
        marker: &Marker,
        description: &str,
    ) -> Result<Vec<Json>> {
        // Keystone has no filter for a marker, and refuses one that it does not know.
        let filter = collection
            .marking
            .filter(marker, description)
            .filter(|_| collection.service != Service::Identity);
        let mut documents = self.list_filtered(collection, filter).await?;
        documents.retain(|document| collection.marking.find(document).as_ref() == Some(marker));
        Ok(documents)
    }

    /// Everything that bears a marker of our stack.
    pub async fn list_stack(&self, collection: &Collection) -> Result<Vec<Json>> {
        let project =
            (collection.service == Service::Network).then(|| ("project_id", self.scope().project_id.clone()));
        let filter = collection.marking.stack_filter(self.stack_id()).or(project);
        let mut documents = self.list_filtered(collection, filter).await?;
        documents.retain(|one| {
            collection.marking.find(one).is_some_and(|marker| marker.stack_id == self.stack_id())
        });
        Ok(documents)
    }

    async fn list_filtered(
        &self,
        collection: &Collection,
        filter: Option<(&str, String)>,
    ) -> Result<Vec<Json>> {
        self.list(collection, filter.as_ref().map(|(key, value)| (*key, value.as_str())).as_slice()).await
    }
}

/// Only the query of a `next` link is used: behind a proxy, its host and prefix are often wrong.
fn next_query(page: &Json, many: &str) -> Option<String> {
    let links = page.items(&format!("{many}_links"));
    let linked = links.iter().find(|link| link["rel"] == "next").and_then(|link| link.text("href"));
    let link = linked.or(page.text("next")).or(page["links"].text("next"))?;
    Some(link.split_once('?')?.1.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_style_of_next_link_is_followed() {
        for page in [
            json!({"images_links": [{"rel": "previous", "href": "x?a"}, {"rel": "next", "href": "http://inner/v2/images?marker=7"}]}),
            json!({"next": "/v2/images?marker=7"}),
            json!({"links": {"next": "https://h/v3/images?marker=7"}}),
        ] {
            assert_eq!(next_query(&page, "images").as_deref(), Some("marker=7"));
        }
        assert_eq!(next_query(&json!({"next": null}), "images"), None);
    }

    #[test]
    fn users_text_stays_one_segment() {
        assert_eq!(escape("a b/../c?d+é"), "a%20b%2F..%2Fc%3Fd%2B%C3%A9");
    }
}
