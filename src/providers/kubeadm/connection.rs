//! Hands each call of the engine to the type that it is about.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::join_all;

use super::cluster::{self, Cluster, no_control_plane};
use super::node::{self, ADDRESS, Node};
use super::{CLUSTER, JOIN, NODE, PROVIDER, api, checks, join, leave, registration, token};
use crate::providers::kubernetes::{Access, Client};
use crate::providers::local::{object, text, with};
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
}

#[async_trait]
impl Connector for KubeadmConnector {
    async fn connect(
        &self,
        _settings: &Attributes,
        environment: &Environment,
    ) -> Result<Arc<dyn Connection>> {
        let simulation = environment.sandbox.as_ref().map(|_| simulated::connection(PROVIDER));
        Ok(Arc::new(Kubeadm { environment: environment.clone(), simulation }))
    }
}

impl Kubeadm {
    async fn reach(&self, cluster: &Cluster) -> Result<Access> {
        api::reach(&self.environment, cluster, &cluster.control_planes(&self.environment.inventory)).await
    }

    async fn client(&self, cluster_id: &str) -> Result<Client> {
        Client::new(
            self.reach(&Cluster::find(&self.environment.inventory, cluster_id)?).await?,
            &self.environment,
        )
    }

    async fn patient_client(&self, cluster: &Cluster, operation: &Operation) -> Result<Client> {
        api::client(
            &self.environment,
            cluster,
            &cluster.control_planes(&self.environment.inventory),
            operation,
        )
        .await
    }
}

fn cluster_id(object: &Object) -> &str {
    text(&object.attributes, "cluster_id").unwrap_or_default()
}

async fn observe(kind: &str, prior: &Object, client: &Result<Client>) -> Result<Observed> {
    let mut observed = Observed::from(prior.clone());
    if kind == JOIN {
        let path = token::path(text(&prior.attributes, "token").unwrap_or_default());
        if client.clone()?.get(&path).await?.is_none() {
            observed.notes.push("Its token has expired or was revoked. `--replace` makes a new one.".into());
        }
        return Ok(observed);
    }
    let node = Node::of(prior)?;
    if !node.has_joined() {
        return Ok(observed);
    }
    Ok(match client.clone()?.get(&registration::path(&node.name)).await? {
        Some(live) => registration::observe(&node, &live),
        None => Observed { broken: Some("it is no longer in the cluster".into()), ..observed },
    })
}

#[async_trait]
impl Connection for Kubeadm {
    async fn refresh(&self, objects: &[(&str, &Object)]) -> Vec<Result<Option<Observed>>> {
        if let Some(simulation) = &self.simulation {
            return simulation.refresh(objects).await;
        }
        let ids: BTreeSet<_> = objects.iter().map(|(_, object)| cluster_id(object)).collect();
        let clients: BTreeMap<_, _> =
            ids.iter().copied().zip(join_all(ids.iter().map(|id| self.client(id))).await).collect();
        let seen =
            join_all(objects.iter().map(|(kind, prior)| observe(kind, prior, &clients[cluster_id(prior)])))
                .await;
        let mut warned = BTreeSet::new();
        // Silence is never a reason to replace anything, and is worth one note for a cluster.
        let settle = |(&(_, prior), seen): (&(&str, &Object), Result<Observed>)| {
            Ok(Some(seen.unwrap_or_else(|error| {
                let cause = Vec::from_iter(error.message.split_whitespace()).join(" ");
                let note =
                    format!("Its cluster could not be read, so the nodes are taken as recorded: {cause}.");
                Observed {
                    notes: Vec::from_iter(warned.insert(cluster_id(prior).to_owned()).then_some(note)),
                    ..prior.clone().into()
                }
            })))
        };
        objects.iter().zip(seen).map(settle).collect()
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

    async fn check(&self, peers: &[Peer<'_>]) -> Vec<Finding> {
        let mut findings = checks::run(&self.environment.inventory, peers);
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

    async fn await_ready(&self, _kind: &str, object: &Object, operation: &Operation) -> Result<()> {
        let node = Node::of(object)?;
        if self.simulation.is_some() || !node.wait_for_ready {
            return Ok(());
        }
        let client = self
            .patient_client(&Cluster::find(&self.environment.inventory, &node.cluster_id)?, operation)
            .await?;
        registration::await_ready(&client, &node.name, operation).await
    }

    async fn update(
        &self,
        kind: &str,
        prior: &Object,
        planned: &Attributes,
        operation: &Operation,
    ) -> Result<Object> {
        let updated = Object { attributes: planned.clone(), private: prior.private.clone() };
        match kind {
            _ if self.simulation.is_some() => {}
            NODE => return node::update(&self.environment, prior, planned, operation).await,
            CLUSTER if prior.attributes.get("cni_manifest") != planned.get("cni_manifest") => {
                let cluster = Cluster::of(&updated)?;
                if !cluster.control_planes(&self.environment.inventory).is_empty() {
                    node::apply_cni(&self.patient_client(&cluster, operation).await?, &cluster, operation)
                        .await?;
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
        self.reach(&Cluster::of(cluster)?).await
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
