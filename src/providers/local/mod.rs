//! The small providers that need no account: `local`, `random`, `http` and `cloudinit`.

mod cloudinit;
pub(super) mod content;
pub(crate) mod fetch;
mod file;
pub(super) mod http;
mod random;
mod value;

use async_trait::async_trait;
use aws_lc_rs::digest::{SHA256, digest};
use serde_json::Value as Json;

use super::{
    Attributes, Connector, Environment, Fields, Finding, Lifecycle, Marker, Object, Observed, Operation,
    Peer, Provider, Result, Session,
};
use crate::lang::{Marks, Type, Value};

pub fn providers() -> Vec<Provider> {
    vec![
        Provider::new("local", vec![file::definition(), value::definition()]),
        Provider::new("random", vec![random::definition()]),
        Provider::new("http", vec![http::definition()]),
        Provider::new("cloudinit", vec![cloudinit::definition()]),
    ]
}

struct Local {
    environment: Environment,
}

#[async_trait]
impl Connector for Local {
    async fn connect(_: &Attributes, environment: &Environment) -> Result<Self> {
        Ok(Self { environment: environment.clone() })
    }
}

#[async_trait]
impl Session for Local {
    async fn check(&self, peers: &[Peer<'_>]) -> Vec<Finding> {
        file::check(&self.environment, peers)
    }
}

/// The lifecycle of a type that this function makes, and that then exists in state alone.
struct Generated(fn(&Attributes, &Marker) -> Result<Attributes>);

#[async_trait]
impl Lifecycle for Generated {
    async fn create(&self, planned: &Attributes, operation: &Operation) -> Result<Object> {
        self.0(planned, &operation.marker).map(object)
    }

    async fn recover(&self, _: &Marker, _: &Object) -> Result<Option<Observed>> {
        Ok(None)
    }

    async fn read(&self, prior: &Object) -> Result<Option<Observed>> {
        Ok(Some(prior.clone().into()))
    }

    async fn update(&self, prior: &Object, planned: &Attributes, _: &Operation) -> Result<Object> {
        let attributes = prior.attributes.clone().into_iter().chain(planned.clone()).collect();
        Ok(Object { attributes, private: prior.private.clone() })
    }

    async fn delete(&self, _: &Object, _: &Operation) -> Result<()> {
        Ok(())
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
