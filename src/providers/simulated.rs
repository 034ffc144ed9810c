//! What the sandbox does for types that need a real host: it runs nothing, records them, and says so.

use std::sync::Arc;

use async_trait::async_trait;

use super::{
    Answer, Attribute, Attributes, Connection, Error, Finding, Marker, Object, Observed, Operation, Peer,
    Pinning, Problem, Result, catalog,
};
use crate::graph::Mode;
use crate::lang::{Path, Severity, Type};

/// Stands in for the connection of the provider `name`.
pub fn connection(name: &'static str) -> Arc<dyn Connection> {
    Arc::new(Simulated(name))
}

struct Simulated(&'static str);

/// `planned`, with a placeholder for each attribute that a real run would have filled in.
fn pretended(kind: &str, planned: &Attributes, id: String) -> Object {
    let placeholder = |attribute: &Attribute| match attribute.ty() {
        Type::String if attribute.name == "id" => id.as_str().into(),
        Type::String => "simulated".into(),
        Type::Number => 0.into(),
        Type::Bool => false.into(),
        _ => attribute.empty().to_stored(),
    };
    let attributes = catalog()
        .schema(Mode::Managed, kind)
        .iter()
        .flat_map(|schema| &schema.block.attributes)
        .map(|attribute| {
            (
                attribute.name.to_owned(),
                planned.get(attribute.name).cloned().unwrap_or_else(|| placeholder(attribute)),
            )
        })
        .collect();
    Object { attributes, private: Attributes::from_iter([("simulated".to_owned(), true.into())]) }
}

#[async_trait]
impl Connection for Simulated {
    async fn refresh(&self, objects: &[(&str, &Object)]) -> Vec<Result<Option<Observed>>> {
        objects.iter().map(|&(_, object)| Ok(Some(object.clone().into()))).collect()
    }

    async fn recover(&self, _kind: &str, _marker: &Marker, _attempt: &Object) -> Result<Option<Observed>> {
        Ok(None)
    }

    async fn import(&self, _kind: &str, _id: &str, _config: &Attributes) -> Result<Option<Observed>> {
        Err(Error::new("the sandbox has no hosts to import from"))
    }

    async fn look_up(&self, _kind: &str, _query: &Attributes, _pinning: Pinning<'_>) -> Result<Answer> {
        Ok(Answer::default())
    }

    async fn check(&self, peers: &[Peer<'_>]) -> Vec<Finding> {
        let is_own = |peer: &&Peer<'_>| {
            catalog().find(Mode::Managed, peer.kind()).is_some_and(|(provider, _)| provider.name == self.0)
        };
        let mut kinds: Vec<_> = peers
            .iter()
            .filter(is_own)
            .filter(|peer| peer.replaced || peer.prior != peer.planned)
            .map(Peer::kind)
            .collect();
        kinds.sort_unstable();
        kinds.dedup();
        let problem = Problem::new(Path::default(), format!("not run in the sandbox: {}", kinds.join(", ")))
            .detail("These need real hosts. They are planned, and recorded as simulated.");
        Vec::from_iter((!kinds.is_empty()).then_some(Finding {
            severity: Severity::Warning,
            peer: None,
            problem,
        }))
    }

    async fn create(&self, kind: &str, planned: &Attributes, operation: &Operation) -> Result<Object> {
        Ok(pretended(kind, planned, format!("simulated-{}", operation.marker.token)))
    }

    async fn update(
        &self,
        kind: &str,
        prior: &Object,
        planned: &Attributes,
        _: &Operation,
    ) -> Result<Object> {
        Ok(pretended(kind, planned, prior.id().to_owned()))
    }

    async fn delete(&self, _kind: &str, _prior: &Object, _: &Operation) -> Result<()> {
        Ok(())
    }
}
