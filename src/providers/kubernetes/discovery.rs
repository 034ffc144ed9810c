//! API discovery: the URL path under which a cluster serves an object.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::Value as Json;

use super::{Client, ObjectRef, segment};
use crate::providers::{ReadJson, Result, locked};

/// A client that remembers the kinds that it has found.
#[derive(Clone)]
pub struct Api {
    pub client: Client,
    kinds: Arc<Mutex<HashMap<(String, String), Served>>>,
}

#[derive(Clone)]
struct Served {
    plural: String,
    namespaced: bool,
}

/// An object with its URL path in one cluster.
#[derive(Clone, Debug)]
pub struct Location {
    /// With a namespace only if the kind has them.
    pub object: ObjectRef,
    pub path: String,
}

impl Location {
    /// Equal for one object under any version of its API.
    pub fn identity(&self) -> ObjectRef {
        ObjectRef { api_version: self.object.group().to_owned(), ..self.object.clone() }
    }
}

impl Api {
    pub fn new(client: Client) -> Self {
        Self { client, kinds: Arc::default() }
    }

    fn kinds(&self) -> MutexGuard<'_, HashMap<(String, String), Served>> {
        locked(&self.kinds)
    }

    /// `None` when the cluster does not serve the kind under this version.
    pub async fn locate(&self, object: &ObjectRef) -> Result<Option<Location>> {
        let version: Vec<_> = object.api_version.split('/').map(segment).collect();
        let root =
            format!("/{}/{}", if object.group().is_empty() { "api" } else { "apis" }, version.join("/"));
        let key = (object.api_version.clone(), object.kind.clone());
        if !self.kinds().contains_key(&key) {
            let listing = self.client.get(&root).await?.unwrap_or_default();
            let found = listing.items("resources").iter().filter_map(|resource| {
                let plural = resource["name"].as_str().filter(|name| !name.contains('/'))?.to_owned();
                let served = Served { plural, namespaced: resource["namespaced"] == true };
                Some(((object.api_version.clone(), resource["kind"].as_str()?.to_owned()), served))
            });
            self.kinds().extend(found);
        }
        Ok(self.kinds().get(&key).map(|served| {
            let namespace = served.namespaced.then(|| object.namespace.as_deref().unwrap_or("default"));
            let scope = namespace.map(|name| format!("/namespaces/{}", segment(name))).unwrap_or_default();
            Location {
                path: format!("{root}{scope}/{}/{}", segment(&served.plural), segment(&object.name)),
                object: ObjectRef { namespace: namespace.map(str::to_owned), ..object.clone() },
            }
        }))
    }

    /// An object outlives the version under which it was applied.
    pub async fn locate_in_any_version(&self, object: &ObjectRef) -> Result<Option<Location>> {
        let location = self.locate(object).await?;
        if location.is_some() || object.group().is_empty() {
            return Ok(location);
        }
        let group = self.client.get(&format!("/apis/{}", segment(object.group()))).await?.unwrap_or_default();
        for version in group.items("versions") {
            let api_version = version.string("groupVersion").to_owned();
            if let Some(location) = self.locate(&ObjectRef { api_version, ..object.clone() }).await? {
                return Ok(Some(location));
            }
        }
        Ok(None)
    }
}

/// The entry of `status.conditions` that has this type, or null.
pub fn condition<'a>(object: &'a Json, name: &str) -> &'a Json {
    object["status"].items("conditions").iter().find(|one| one["type"] == name).unwrap_or(&Json::Null)
}
