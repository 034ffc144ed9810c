//! The small providers that need no account: `local`, `random`, `http` and `cloudinit`.

mod cloudinit;
pub(super) mod content;
pub(crate) mod fetch;
mod file;
pub(super) mod http;
mod random;
mod value;

use std::sync::Arc;

use async_trait::async_trait;
use aws_lc_rs::digest::{SHA256, digest};
use serde_json::Value as Json;

use super::{
    Answer, Attributes, Connection, Connector, Environment, Error, Fields, Finding, Marker, Object, Observed,
    Operation, Peer, Pinning, Provider, Result, Schema,
};
use crate::lang::{Marks, Type, Value};

pub fn providers() -> Vec<Provider> {
    let provider = |name, resources, data_sources| Provider {
        name,
        settings: Schema::without_id(name, "This provider has no settings.", Vec::new()),
        resources,
        data_sources,
        implied_edges: |_| Vec::new(),
        precedence: |_| Vec::new(),
        sees_all: false,
        connector: Box::new(LocalConnector),
    };
    vec![
        provider("local", vec![file::schema(), value::schema()], vec![]),
        provider("random", vec![random::schema()], vec![]),
        provider("http", vec![], vec![http::schema()]),
        provider("cloudinit", vec![], vec![cloudinit::schema()]),
    ]
}

struct LocalConnector;

struct Local(Environment);

#[async_trait]
impl Connector for LocalConnector {
    async fn connect(
        &self,
        _settings: &Attributes,
        environment: &Environment,
    ) -> Result<Arc<dyn Connection>> {
        Ok(Arc::new(Local(environment.clone())))
    }
}

#[async_trait]
impl Connection for Local {
    async fn refresh(&self, objects: &[(&str, &Object)]) -> Vec<Result<Option<Observed>>> {
        let refresh = |&(kind, prior): &(&str, &Object)| match kind {
            file::KIND => Ok(file::read(&self.0, &prior.attributes)?
                .map(|attributes| Object { attributes, private: prior.private.clone() }.into())),
            _ => Ok(Some(prior.clone().into())),
        };
        objects.iter().map(refresh).collect()
    }

    async fn recover(&self, kind: &str, _marker: &Marker, attempt: &Object) -> Result<Option<Observed>> {
        Ok(match kind {
            file::KIND => file::recover(&self.0, &attempt.attributes)
                .map(|attributes| Object { attributes, private: file::notes() }.into()),
            _ => None,
        })
    }

    async fn import(&self, kind: &str, id: &str, config: &Attributes) -> Result<Option<Observed>> {
        match kind {
            file::KIND => Ok(file::import(&self.0, id, config)?.map(observed)),
            random::KIND => Ok(Some(observed(random::import(id, config)))),
            _ => Err(Error::new(format!("{kind} cannot be imported"))),
        }
    }

    async fn look_up(&self, kind: &str, query: &Attributes, pinning: Pinning<'_>) -> Result<Answer> {
        match kind {
            http::KIND => http::look_up(&self.0, query, pinning).await,
            _ => cloudinit::look_up(query),
        }
    }

    async fn check(&self, peers: &[Peer<'_>]) -> Vec<Finding> {
        file::check(&self.0, peers)
    }

    async fn create(&self, kind: &str, planned: &Attributes, operation: &Operation) -> Result<Object> {
        Ok(object(match kind {
            file::KIND => return file::create(&self.0, planned),
            random::KIND => random::create(planned)?,
            _ => value::create(planned, &operation.marker),
        }))
    }

    async fn update(
        &self,
        kind: &str,
        prior: &Object,
        planned: &Attributes,
        _: &Operation,
    ) -> Result<Object> {
        let attributes = match kind {
            file::KIND => file::write(&self.0, planned)?,
            _ => prior.attributes.clone().into_iter().chain(planned.clone()).collect(),
        };
        Ok(Object { attributes, private: prior.private.clone() })
    }

    async fn delete(&self, kind: &str, prior: &Object, _: &Operation) -> Result<()> {
        match kind {
            file::KIND => file::delete(&self.0, &prior.attributes),
            _ => Ok(()),
        }
    }
}

pub(super) fn object(attributes: Attributes) -> Object {
    Object { attributes, ..Object::default() }
}

pub(super) fn observed(attributes: Attributes) -> Observed {
    object(attributes).into()
}

/// `base` with these attributes set.
pub(super) fn with<const N: usize>(base: &Attributes, entries: [(&str, Json); N]) -> Attributes {
    base.clone().into_iter().chain(entries.map(|(name, value)| (name.to_owned(), value))).collect()
}

pub(super) fn text<'a>(attributes: &'a Attributes, name: &str) -> Option<&'a str> {
    attributes.get(name)?.as_str()
}

pub(super) fn field(fields: &Fields, name: &str) -> Value {
    fields.get(name).cloned().unwrap_or_else(|| Value::null(Type::Any))
}

pub(super) fn sensitive_if(secret: bool, value: Value) -> Value {
    value.marked(if secret { &Marks::SENSITIVE } else { &Marks::NONE })
}

pub(super) fn sha256(bytes: &[u8]) -> String {
    hex::encode(digest(&SHA256, bytes))
}

/// A canonical form for a whole number from `MIN` to `MAX`.
pub(super) fn between<const MIN: i64, const MAX: i64>(value: &Value) -> std::result::Result<Value, String> {
    match value.as_i64() {
        Some(number) if (MIN..=MAX).contains(&number) => Ok(value.clone()),
        _ => Err(format!("It must be a whole number from {MIN} to {MAX}.")),
    }
}
