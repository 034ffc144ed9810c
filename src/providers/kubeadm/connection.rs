//! Hands each call of the engine to the type that it is about.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;

use super::adopt::Adoptions;
use super::cluster::{self, Cluster, no_control_plane};
use super::node::{self, ADDRESS, Node};
use super::observe::{self, Outages};
use super::{CLUSTER, JOIN, NODE, PROVIDER, api, backup, checks, health, join, leave};
use crate::providers::kubernetes::Access;
use crate::providers::local::{object, with};
use crate::providers::{
    Attributes, Connection, Connector, Environment, Error, Finding, Marker, Object, Observed, Operation,
    Peer, Result, simulated,
};

const KUBECONFIG_VALIDITY: Duration = Duration::from_secs(12 * 3600);

pub struct KubeadmConnector;

struct Kubeadm {
    environment: Environment,
    /// In the sandbox, what stands in for all that needs a host.
    simulation: Option<Arc<dyn Connection>>,
    /// What the refresh has found, for the checks to report.
    outages: Mutex<Outages>,
    adoptions: Adoptions,
}

#[async_trait]
impl Connector for KubeadmConnector {
    async fn connect(
        &self,
        _settings: &Attributes,
        environment: &Environment,
    ) -> Result<Arc<dyn Connection>> {
        let simulation = environment.sandbox.as_ref().map(|_| simulated::connection(PROVIDER));
        Ok(Arc::new(Kubeadm {
            environment: environment.clone(),
            simulation,
            outages: Mutex::default(),
            adoptions: Adoptions::default(),
        }))
    }
}

#[async_trait]
impl Connection for Kubeadm {
    async fn refresh(&self, objects: &[(&str, &Object)]) -> Vec<Result<Option<Observed>>> {
        let (seen, outages) = observe::refresh(&self.environment, objects, self.simulation.is_some()).await;
        *self.outages.lock().unwrap_or_else(PoisonError::into_inner) = outages;
        seen.into_iter().map(|seen| Ok(Some(seen))).collect()
    }

    /// Notes are made before kubeadm or the API is called, so without them nothing has happened.
    async fn recover(&self, kind: &str, marker: &Marker, attempt: &Object) -> Result<Option<Observed>> {
        let mut private = attempt.private.clone();
        if let Some(address) = private.remove(ADDRESS).filter(|_| kind == NODE) {
            let attributes =
                with(&attempt.attributes, [(ADDRESS, address), ("id", marker.token.as_str().into())]);
            return Ok(Some(Object { attributes, private }.into()));
        }
        let broken = Some("its token may not have been registered".to_owned());
        Ok((kind == JOIN && !private.is_empty()).then(|| Observed { broken, ..object(private).into() }))
    }

    async fn import(&self, kind: &str, id: &str, config: &Attributes) -> Result<Option<Observed>> {
        match (kind, &self.simulation) {
            (_, Some(simulation)) => simulation.import(kind, id, config).await,
            (CLUSTER, None) => self.adoptions.cluster(&self.environment, id, config).await.map(Some),
            _ => self.adoptions.node(&self.environment, id, config).await,
        }
    }

    async fn check(&self, peers: &[Peer<'_>]) -> Vec<Finding> {
        let outages = self.outages.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let mut findings = self.adoptions.check(&self.environment, peers);
        // To the other checks, a cluster that is imported in part would look broken.
        if findings.is_empty() {
            findings = checks::run(&self.environment.inventory, &outages, peers);
        }
        if let Some(simulation) = &self.simulation {
            findings.extend(simulation.check(peers).await);
        }
        findings
    }

    async fn prepare(&self, _kind: &str, planned: &Attributes, operation: &Operation) -> Result<()> {
        if self.simulation.is_some() {
            Ok(())
        } else {
            node::prepare(&self.environment, planned, operation).await
        }
    }

    async fn create(&self, kind: &str, planned: &Attributes, operation: &Operation) -> Result<Object> {
        match (kind, &self.simulation) {
            (CLUSTER, _) => {
                let (planned, marker) = (planned.clone(), operation.marker.clone());
                let made = tokio::task::spawn_blocking(move || cluster::create(planned, &marker)).await;
                made.map_err(|cause| cause.to_string()).flatten().map_err(Error::new)
            }
            (_, Some(simulation)) => simulation.create(kind, planned, operation).await,
            (NODE, None) => node::create(&self.environment, planned, operation).await,
            _ => join::create(&self.environment, planned, operation).await,
        }
    }

    async fn ailments(&self, _kind: &str, objects: &[&Object]) -> Result<Vec<Option<String>>> {
        let nodes = objects.iter().map(|object| Node::of(object)).collect::<Result<Vec<_>>>()?;
        let Some(first) = nodes.first().filter(|_| self.simulation.is_none()) else {
            return Ok(vec![None; nodes.len()]);
        };
        health::ailments(
            &self.environment,
            &Cluster::find(&self.environment.inventory, &first.cluster_id)?,
            &nodes,
        )
        .await
    }

    async fn withdraw(&self, _kind: &str, object: &Object, operation: &Operation) -> Result<()> {
        match self.simulation {
            Some(_) => Ok(()),
            None => leave::withdraw(&self.environment, &Node::of(object)?, operation).await,
        }
    }

    async fn await_ready(&self, _kind: &str, object: &Object, operation: &Operation) -> Result<()> {
        match self.simulation {
            Some(_) => Ok(()),
            None => health::return_to_service(&self.environment, &Node::of(object)?, operation).await,
        }
    }

    async fn update(
        &self,
        kind: &str,
        prior: &Object,
        planned: &Attributes,
        operation: &Operation,
    ) -> Result<Object> {
        let updated = Object { attributes: planned.clone(), private: prior.private.clone() };
        let changes = |name: &str| prior.attributes.get(name) != planned.get(name);
        match (kind, &self.simulation) {
            (NODE, Some(simulation)) => return simulation.update(kind, prior, planned, operation).await,
            (NODE, None) => return node::update(&self.environment, prior, planned, operation).await,
            (CLUSTER, None) => {
                let (cluster, inventory) = (Cluster::of(&updated)?, &self.environment.inventory);
                if changes("version") {
                    backup::before_upgrade(&self.environment, &cluster, operation).await?;
                }
                let ways = cluster.control_planes(inventory);
                if changes("cni_manifest") && ways.iter().any(|node| !node.lost) {
                    let client = api::client(&self.environment, &cluster, &ways, operation).await?;
                    node::apply_cni(&client, &cluster, operation).await?;
                }
            }
            _ => {}
        }
        Ok(updated)
    }

    async fn delete(&self, kind: &str, prior: &Object, operation: &Operation) -> Result<()> {
        match kind {
            _ if self.simulation.is_some() => Ok(()),
            NODE => leave::delete(&self.environment, prior, operation).await,
            JOIN => join::delete(&self.environment, prior, operation).await,
            _ => Ok(()),
        }
    }

    async fn access(&self, _kind: &str, cluster: &Object) -> Result<Access> {
        let cluster = Cluster::of(cluster)?;
        api::reach(&self.environment, &cluster, &cluster.control_planes(&self.environment.inventory)).await
    }

    async fn user_access(&self, _kind: &str, cluster: &Object) -> Result<Access> {
        let cluster = Cluster::of(cluster)?;
        let server = cluster.url_through(
            cluster.control_planes(&self.environment.inventory).first().ok_or_else(no_control_plane)?,
        );
        let authority = cluster.ca();
        // Unlike `system:masters`, this group has its rights from a binding, which can be removed.
        let issued = authority
            .issue_client("kplan-admin", "kubeadm:cluster-admins", KUBECONFIG_VALIDITY)
            .map_err(Error::new)?;
        Ok(Access {
            server,
            ca_pem: authority.cert_pem,
            cert_pem: issued.cert_pem,
            key_pem: issued.key_pem,
            ..Access::default()
        })
    }
}
