//! The calls of `kubeadm_node`. Each hands its work to the file for that part of a node's life.

use std::sync::Arc;

use super::cluster::Cluster;
use super::node::{self, ADDRESS, Node};
use super::session::Kubeadm;
use super::{NODE, health, node_schema, observe, removal};
use crate::providers::json::with;
use crate::providers::prelude::*;

pub fn definition() -> Definition<Kubeadm> {
    Definition::resource(node_schema::schema(), Nodes).importable("the Node's name", Nodes).node(
        node_schema::kind,
        &["server_id", "address", "ssh.host"],
        Nodes,
    )
}

struct Nodes(Arc<Kubeadm>);

#[async_trait]
impl Lifecycle for Nodes {
    async fn create(&self, planned: &Attributes, operation: &Operation) -> Result<Object> {
        match self.0.simulation(NODE) {
            Some(simulation) => simulation.create(planned, operation).await,
            None => node::create(&self.0.environment, planned, operation).await,
        }
    }

    /// The address is noted before kubeadm runs, so without that note nothing has happened.
    async fn recover(&self, marker: &Marker, attempt: &Object) -> Result<Option<Observed>> {
        let mut private = attempt.private.clone();
        let Some(address) = private.remove(ADDRESS) else { return Ok(None) };
        let attributes =
            with(&attempt.attributes, [(ADDRESS, address), ("id", marker.token.as_str().into())]);
        Ok(Some(Object { attributes, private }.into()))
    }

    async fn read(&self, prior: &Object) -> Result<Option<Observed>> {
        Ok(Some(observe::node(&self.0.environment, &self.0.readings, prior).await))
    }

    async fn update(&self, prior: &Object, planned: &Attributes, operation: &Operation) -> Result<Object> {
        match self.0.simulation(NODE) {
            Some(simulation) => simulation.update(prior, planned, operation).await,
            None => node::update(&self.0.environment, prior, planned, operation).await,
        }
    }

    async fn delete(&self, prior: &Object, operation: &Operation) -> Result<()> {
        match self.0.simulation(NODE) {
            Some(_) => Ok(()),
            None => removal::delete(&self.0.environment, prior, operation).await,
        }
    }
}

#[async_trait]
impl Import for Nodes {
    async fn import(&self, id: &str, config: &Attributes) -> Result<Option<Observed>> {
        match self.0.simulation(NODE) {
            Some(simulation) => simulation.import(id, config).await,
            None => self.0.imports.node(&self.0.environment, id, config).await,
        }
    }
}

#[async_trait]
impl Prepare for Nodes {
    async fn prepare(&self, planned: &Attributes, operation: &Operation) -> Result<()> {
        match self.0.simulation(NODE) {
            Some(_) => Ok(()),
            None => node::prepare(&self.0.environment, planned, operation).await,
        }
    }
}

#[async_trait]
impl Serve for Nodes {
    async fn health(&self, objects: &[&Object]) -> Result<Vec<Health>> {
        let nodes = objects.iter().map(|object| Node::of(object)).collect::<Result<Vec<_>>>()?;
        let Some(first) = nodes.first().filter(|_| self.0.simulation(NODE).is_none()) else {
            return Ok(vec![Health::Healthy; nodes.len()]);
        };
        let cluster = Cluster::find(&self.0.environment.inventory, &first.cluster_id)?;
        health::of_nodes(&self.0.environment, &cluster, &nodes).await
    }

    async fn withdraw(&self, object: &Object, operation: &Operation) -> Result<()> {
        match self.0.simulation(NODE) {
            Some(_) => Ok(()),
            None => removal::withdraw(&self.0.environment, &Node::of(object)?, operation).await,
        }
    }

    async fn await_ready(&self, object: &Object, operation: &Operation) -> Result<()> {
        match self.0.simulation(NODE) {
            Some(_) => Ok(()),
            None => health::return_to_service(&self.0.environment, &Node::of(object)?, operation).await,
        }
    }
}
