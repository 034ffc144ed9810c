//! What manifests and releases share: finding their cluster, and doing without it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::join_all;

use super::apply::patiently;
use super::cluster::{self, Cluster};
use super::{NAME, helm, manifest, text};
use crate::lang::Severity;
use crate::providers::{
    Answer, Attributes, Connection, Connector, Environment, Error, Finding, Marker, Object, Observed,
    Operation, Peer, Pinning, Problem, Result, simulated,
};

/// On a cluster that goes too: time for its controllers to release balancers and volumes.
const FAREWELL_LIMIT: Duration = Duration::from_secs(45);

pub struct KubernetesConnector;

struct Kubernetes(Environment);

#[async_trait]
impl Connector for KubernetesConnector {
    async fn connect(&self, _: &Attributes, environment: &Environment) -> Result<Arc<dyn Connection>> {
        Ok(match environment.sandbox {
            Some(_) => simulated::connection(NAME),
            None => Arc::new(Kubernetes(environment.clone())),
        })
    }
}

fn cluster_of(attributes: &Attributes) -> &str {
    text(attributes, "cluster_id")
}

/// A sick cluster must not stop the plan that mends it, so a failure is only noted.
async fn observe(cluster: &Result<Cluster>, kind: &str, prior: &Object) -> Option<Observed> {
    let seen = match cluster {
        Ok(cluster) if kind == manifest::KIND => manifest::observe(&cluster.api, prior).await.map(Some),
        Ok(cluster) => helm::observe(&cluster.api, prior).await,
        Err(error) => Err(error.clone()),
    };
    seen.unwrap_or_else(|error| {
        Some(Observed {
            notes: vec![format!("it is taken to be as recorded, since {error}")],
            ..prior.clone().into()
        })
    })
}

impl Kubernetes {
    async fn open(&self, attributes: &Attributes, operation: &Operation) -> Result<Cluster> {
        patiently(operation, || cluster::open(&self.0, cluster_of(attributes))).await
    }

    async fn write(
        &self,
        kind: &str,
        prior: Option<&Object>,
        planned: &Attributes,
        operation: &Operation,
    ) -> Result<Object> {
        let cluster = self.open(planned, operation).await?;
        match kind {
            manifest::KIND => manifest::write(&cluster.api, prior, planned, operation).await,
            _ => helm::write(&self.0, &cluster, prior, planned, operation).await,
        }
    }

    async fn remove(
        &self,
        cluster: &Cluster,
        kind: &str,
        prior: &Object,
        operation: &Operation,
    ) -> Result<()> {
        match kind {
            manifest::KIND => manifest::delete(&cluster.api, prior, operation).await,
            _ => helm::delete(&self.0, cluster, prior, operation).await,
        }
    }

    fn needs_helm(&self, peer: &Peer<'_>) -> bool {
        let cluster_stays = || {
            let id = peer.prior.and_then(|prior| prior.field("cluster_id").as_str());
            cluster::find(&self.0, id.unwrap_or_default()).is_ok_and(|cluster| !cluster.doomed)
        };
        let changes = peer.replaced || peer.unfinished || peer.prior != peer.planned;
        peer.kind() == helm::KIND && changes && (peer.planned.is_some() || cluster_stays())
    }
}

#[async_trait]
impl Connection for Kubernetes {
    async fn refresh(&self, objects: &[(&str, &Object)]) -> Vec<Result<Option<Observed>>> {
        let ids: BTreeSet<_> = objects.iter().map(|(_, object)| cluster_of(&object.attributes)).collect();
        let opened = join_all(ids.iter().map(|id| cluster::open(&self.0, id))).await;
        let clusters: BTreeMap<_, _> = ids.into_iter().zip(opened).collect();
        let reads = objects
            .iter()
            .map(|(kind, prior)| observe(&clusters[cluster_of(&prior.attributes)], kind, prior));
        join_all(reads).await.into_iter().map(Ok).collect()
    }

    /// Both types make a note before they change anything.
    async fn recover(&self, kind: &str, _: &Marker, attempt: &Object) -> Result<Option<Observed>> {
        let Some(id) = attempt.private.get("id") else { return Ok(None) };
        let mut attempt = attempt.clone();
        attempt.attributes.insert("id".into(), id.clone());
        Ok(observe(&cluster::open(&self.0, cluster_of(&attempt.attributes)).await, kind, &attempt).await)
    }

    async fn import(&self, _: &str, id: &str, config: &Attributes) -> Result<Option<Observed>> {
        if cluster_of(config).is_empty() {
            return Err(Error::new("its cluster does not exist yet"));
        }
        helm::import(&cluster::open(&self.0, cluster_of(config)).await?.api, id, config).await
    }

    async fn look_up(&self, kind: &str, query: &Attributes, pinning: Pinning<'_>) -> Result<Answer> {
        match kind {
            manifest::KIND => manifest::look_up(&self.0, query, pinning).await,
            _ => helm::look_up(&self.0, query, pinning).await,
        }
    }

    async fn check(&self, peers: &[Peer<'_>]) -> Vec<Finding> {
        let refusal = |position, error: Error| {
            let problem = Problem::new(error.path.unwrap_or_default(), error.message).hint(error.hint);
            Finding { severity: Severity::Error, peer: Some(position), problem }
        };
        let mut findings = manifest::check(peers);
        for (position, peer) in peers.iter().enumerate() {
            let id = peer.newly("cluster_id").and_then(|id| id.as_str());
            findings.extend(
                id.and_then(|id| cluster::find(&self.0, id).err()).map(|error| refusal(position, error)),
            );
        }
        if let Some(position) = peers.iter().position(|peer| self.needs_helm(peer)) {
            findings.extend(helm::Helm::find(&self.0).await.err().map(|error| refusal(position, error)));
        }
        findings
    }

    async fn create(&self, kind: &str, planned: &Attributes, operation: &Operation) -> Result<Object> {
        self.write(kind, None, planned, operation).await
    }

    async fn update(
        &self,
        kind: &str,
        prior: &Object,
        planned: &Attributes,
        operation: &Operation,
    ) -> Result<Object> {
        self.write(kind, Some(prior), planned, operation).await
    }

    async fn delete(&self, kind: &str, prior: &Object, operation: &Operation) -> Result<()> {
        let id = cluster_of(&prior.attributes);
        let Ok(cluster) = cluster::find(&self.0, id) else { return Ok(()) };
        if cluster.doomed {
            let farewell =
                async { self.remove(&cluster::open(&self.0, id).await?, kind, prior, operation).await };
            let _ = tokio::time::timeout(FAREWELL_LIMIT, farewell).await;
            return Ok(());
        }
        let hint = "To forget it and leave the cluster as it is, use `kplan state rm`.".to_owned();
        let cluster = self.open(&prior.attributes, operation).await.map_err(|error| error.hint(hint))?;
        self.remove(&cluster, kind, prior, operation).await
    }
}
