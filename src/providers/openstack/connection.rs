//! Hands each call of the engine to the type that it is about.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock, Mutex};

use async_trait::async_trait;
use futures::future::{join_all, try_join_all};

use super::api::{Cloud, Collection, Lookup, locked};
use super::credentials::Credentials;
use super::resource::{Context, DataSource, Resource};
use super::{checks, data_sources, leftovers, magnum, neutron, resources};
use crate::providers::kubernetes::Access;
use crate::providers::leftovers::{Holdings, LeftBehind, Trace};
use crate::providers::{
    Answer, Attributes, Connection, Connector, Environment, Error, Finding, Marker, Object, Observed,
    Operation, Peer, Pinning, Result, Schema, Shared, Tenancy,
};

type Types<T> = LazyLock<BTreeMap<&'static str, (&'static T, Shared<Schema>)>>;

static RESOURCES: Types<dyn Resource> = LazyLock::new(|| by_name(resources(), Resource::schema));
static DATA_SOURCES: Types<dyn DataSource> = LazyLock::new(|| by_name(data_sources(), DataSource::schema));

fn by_name<T: ?Sized>(
    types: Vec<&'static T>,
    schema: fn(&T) -> Schema,
) -> BTreeMap<&'static str, (&'static T, Shared<Schema>)> {
    types.into_iter().map(|one| (one, Shared::new(schema(one)))).map(|entry| (entry.1.name, entry)).collect()
}

pub struct Login;

#[async_trait]
impl Connector for Login {
    async fn connect(&self, settings: &Attributes, environment: &Environment) -> Result<Arc<dyn Connection>> {
        let cloud = Cloud::connect(Credentials::find(settings, environment)?, &environment.stack_id).await?;
        Ok(Arc::new(OpenStack { cloud, environment: environment.clone(), managed: Mutex::default() }))
    }
}

pub struct OpenStack {
    pub cloud: Cloud,
    environment: Environment,
    managed: Mutex<BTreeSet<String>>,
}

impl OpenStack {
    pub fn resource(&self, kind: &str) -> Result<(&'static dyn Resource, Context<'_>)> {
        self.find(&RESOURCES, kind)
    }

    fn find<T: ?Sized>(&self, types: &'static Types<T>, kind: &str) -> Result<(&'static T, Context<'_>)> {
        let (found, schema) = types.get(kind).ok_or_else(|| Error::new(format!("unknown type `{kind}`")))?;
        Ok((
            found,
            Context { cloud: &self.cloud, schema, environment: &self.environment, managed: &self.managed },
        ))
    }

    async fn describe_marked(&self, collection: &Collection) -> Result<Vec<String>> {
        let documents = match self.cloud.list_stack(collection).await {
            // What we may not list, we could not have made.
            Err(error) if error.refused => Vec::new(),
            other => other?,
        };
        let describe = |document: &serde_json::Value| match document.text("name") {
            Some(name) => format!("{} {name} ({})", collection.noun, collection.id_of(document)),
            None => format!("{} {}", collection.noun, collection.id_of(document)),
        };
        Ok(documents.iter().map(describe).collect())
    }
}

#[async_trait]
impl Connection for OpenStack {
    fn tenancy(&self) -> Option<Tenancy> {
        let scope = self.cloud.scope();
        Some(Tenancy {
            project_id: scope.project_id.clone(),
            project_name: scope.project_name.clone(),
            region: scope.region.clone(),
        })
    }

    async fn marked_objects(&self) -> Result<Vec<String>> {
        let collections = RESOURCES.values().filter_map(|(resource, _)| resource.marked_in());
        let distinct: BTreeMap<_, _> =
            collections.map(|one| ((one.service, one.path.clone()), one)).collect();
        let mut found = try_join_all(distinct.values().map(|one| self.describe_marked(one))).await?.concat();
        found.sort();
        Ok(found)
    }

    async fn refresh(&self, objects: &[(&str, &Object)]) -> Vec<Result<Option<Observed>>> {
        locked(&self.managed).extend(objects.iter().map(|(_, object)| object.id().to_owned()));
        let reads = objects.iter().map(|(kind, object)| async move {
            let (resource, cx) = self.resource(kind)?;
            resource.read(cx, object).await
        });
        self.cloud.together(join_all(reads)).await
    }

    async fn recover(&self, kind: &str, marker: &Marker, attempt: &Object) -> Result<Option<Observed>> {
        let (resource, cx) = self.resource(kind)?;
        resource.recover(cx, marker, attempt).await
    }

    async fn import(&self, kind: &str, id: &str, config: &Attributes) -> Result<Option<Observed>> {
        locked(&self.managed).insert(id.to_owned());
        let (resource, cx) = self.resource(kind)?;
        resource.import(cx, id, config).await
    }

    async fn look_up(&self, kind: &str, query: &Attributes, pinning: Pinning<'_>) -> Result<Answer> {
        let (source, cx) = self.find(&DATA_SOURCES, kind)?;
        source.look_up(cx, query, pinning).await
    }

    async fn check(&self, peers: &[Peer<'_>]) -> Vec<Finding> {
        let (mut findings, more) =
            futures::join!(checks::run(self, peers), neutron::check(&self.cloud, peers));
        findings.extend(more);
        findings
    }

    async fn ailments(&self, kind: &str, objects: &[&Object]) -> Result<Vec<Option<String>>> {
        let (resource, cx) = self.resource(kind)?;
        try_join_all(objects.iter().map(|object| resource.ailment(cx, object))).await
    }

    async fn withdraw(&self, kind: &str, object: &Object, operation: &Operation) -> Result<()> {
        let (resource, cx) = self.resource(kind)?;
        resource.withdraw(cx, object, operation).await
    }

    async fn await_ready(&self, kind: &str, object: &Object, operation: &Operation) -> Result<()> {
        let (resource, cx) = self.resource(kind)?;
        resource.await_ready(cx, object, operation).await
    }

    async fn left_behind(&self, trace: &Trace, holdings: &Holdings) -> Result<LeftBehind> {
        leftovers::find(self, trace, holdings).await
    }

    async fn create(&self, kind: &str, planned: &Attributes, operation: &Operation) -> Result<Object> {
        let (resource, cx) = self.resource(kind)?;
        let made = resource.create(cx, planned, operation).await?;
        locked(&self.managed).insert(made.id().to_owned());
        Ok(made)
    }

    async fn update(
        &self,
        kind: &str,
        prior: &Object,
        planned: &Attributes,
        operation: &Operation,
    ) -> Result<Object> {
        let (resource, cx) = self.resource(kind)?;
        resource.update(cx, prior, planned, operation).await
    }

    async fn delete(&self, kind: &str, prior: &Object, operation: &Operation) -> Result<()> {
        let (resource, cx) = self.resource(kind)?;
        resource.delete(cx, prior, operation).await
    }

    async fn access(&self, _: &str, cluster: &Object) -> Result<Access> {
        magnum::access(&self.cloud, cluster.id()).await
    }
}
