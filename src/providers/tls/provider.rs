//! The provider `tls`, which needs no account and touches nothing but state.

use std::sync::Arc;

use async_trait::async_trait;

use super::{certificate, key};
use crate::providers::local::object;
use crate::providers::{
    Attributes, Connection, Connector, Environment, Error, Marker, Object, Observed, Operation, Provider,
    Result, Schema,
};

pub fn provider() -> Provider {
    Provider {
        name: "tls",
        settings: Schema::without_id("tls", "This provider has no settings.", Vec::new()),
        resources: vec![certificate::authority_schema(), certificate::leaf_schema(), key::schema()],
        data_sources: Vec::new(),
        implied_edges: |_| Vec::new(),
        precedence: |_| Vec::new(),
        sees_all: false,
        connector: Box::new(Tls),
    }
}

struct Tls;

#[async_trait]
impl Connector for Tls {
    async fn connect(&self, _settings: &Attributes, _: &Environment) -> Result<Arc<dyn Connection>> {
        Ok(Arc::new(Self))
    }
}

#[async_trait]
impl Connection for Tls {
    /// The clock is read here, so that the planner need not.
    async fn refresh(&self, objects: &[(&str, &Object)]) -> Vec<Result<Option<Observed>>> {
        let now = chrono::Utc::now().timestamp();
        let observe = |&(_, prior): &(&str, &Object)| {
            Ok(Some(Observed { broken: certificate::due(&prior.attributes, now), ..prior.clone().into() }))
        };
        objects.iter().map(observe).collect()
    }

    async fn recover(&self, _kind: &str, _marker: &Marker, _attempt: &Object) -> Result<Option<Observed>> {
        Ok(None)
    }

    async fn create(&self, kind: &str, planned: &Attributes, _: &Operation) -> Result<Object> {
        let (kind, planned) = (kind.to_owned(), planned.clone());
        let made = tokio::task::spawn_blocking(move || match &*kind {
            key::KIND => key::create(&planned),
            _ => certificate::create(&kind, &planned),
        });
        let made = made.await.unwrap_or_else(|cause| Err(cause.to_string()));
        made.map(object).map_err(|why| Error { refused: true, ..Error::new(why) })
    }

    async fn update(
        &self,
        _kind: &str,
        _prior: &Object,
        planned: &Attributes,
        _: &Operation,
    ) -> Result<Object> {
        Ok(object(planned.clone()))
    }

    async fn delete(&self, _kind: &str, _prior: &Object, _: &Operation) -> Result<()> {
        Ok(())
    }
}
