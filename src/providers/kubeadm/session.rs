//! The session that the three kubeadm types share.

use std::sync::Mutex;

use futures::future::{BoxFuture, join_all};

use super::import::Imports;
use super::observe::{Outages, Readings};
use super::{PROVIDER, checks};
use crate::graph::Mode;
use crate::providers::prelude::*;
use crate::providers::simulated::{Simulated, SimulatedSession};
use crate::providers::{catalog, locked};

pub struct Kubeadm {
    pub environment: Environment,
    /// What the running refresh has read of each cluster.
    pub readings: Readings,
    /// The clusters that the last refresh could not read, for the checks to report.
    outages: Mutex<Outages>,
    pub imports: Imports,
}

impl Kubeadm {
    /// In the sandbox, what stands in for the calls of this type that need a host. Keys are still made
    /// and plans still checked, so the provider is not simulated as a whole.
    pub fn simulation(&self, kind: &str) -> Option<Simulated> {
        self.environment.sandbox.as_ref().and(catalog().schema(Mode::Managed, kind)).map(Simulated)
    }
}

#[async_trait]
impl Connector for Kubeadm {
    async fn connect(_: &Attributes, environment: &Environment) -> Result<Self> {
        Ok(Self {
            environment: environment.clone(),
            readings: Readings::default(),
            outages: Mutex::default(),
            imports: Imports::default(),
        })
    }
}

#[async_trait]
impl Session for Kubeadm {
    async fn check(&self, peers: &[Peer<'_>]) -> Vec<Finding> {
        let mut findings = self.imports.check(&self.environment, peers);
        // To the other checks, a cluster that is imported in part would look broken.
        if findings.is_empty() {
            findings = checks::run(&self.environment.inventory, &locked(&self.outages), peers);
        }
        if self.environment.sandbox.is_some() {
            findings.extend(SimulatedSession(PROVIDER).check(peers).await);
        }
        findings
    }

    async fn refresh(&self, _: &[&Object], reads: Vec<BoxFuture<'_, Read>>) -> Vec<Read> {
        let results = join_all(reads).await;
        *locked(&self.outages) = self.readings.finish();
        results
    }
}
