//! Looks for the object of each instance, in rounds: what one round finds completes the configs of the next.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::try_join_all;
use itertools::Itertools;

use crate::graph::{Address, Mode};
use crate::lang::{Code, Diagnostics, Severity, Value};
use crate::net::ErrorKind;
use crate::plan::{Action, Change, Inputs, Plan, ignoring, laid_over, tidy};
use crate::providers::{Lost, Marker, Observed, ReadJson, catalog};
use crate::stack::planning::plan_with_answers;
use crate::stack::{Connections, Result};
use crate::state::Record;

pub struct Search {
    /// Its state has what has been found.
    pub inputs: Inputs,
    pub connections: Connections,
    pub notes: BTreeMap<Address, Vec<String>>,
    pub missing: BTreeSet<Address>,
    pub ignored: Ignored,
    /// A cluster was taken from the config, for want of a copy of its record.
    pub has_assumed: bool,
}

/// What such a cluster is taken to have where its block has `ignore_changes`, which the config need not tell.
#[derive(Clone, Copy, PartialEq)]
pub enum Ignored {
    AsConfigured,
    Unset,
}

/// The config of an instance, with the answer to its own look-up.
pub fn config_of(plan: &Plan, position: usize) -> Result<Value> {
    let change = &plan.changes[position];
    let instance = plan.instance(position);
    let instance = instance.ok_or_else(|| Code::Internal.error(format!("{} has no config", change.key)))?;
    Ok(laid_over(&plan.evaluation.final_config(&instance)?, change.looked_up.as_ref()))
}

impl Search {
    pub fn new(inputs: Inputs, connections: Connections) -> Self {
        let (notes, missing) = Default::default();
        Self { inputs, connections, notes, missing, ignored: Ignored::AsConfigured, has_assumed: false }
    }

    pub async fn plan(&mut self) -> Result<Box<Plan>> {
        self.connections.inventory().load(&self.inputs.state, []);
        let plan = plan_with_answers(&mut self.inputs, &mut self.connections).await?;
        // It also has what `import` blocks name.
        self.inputs.state = plan.baseline.clone();
        self.connections.inventory().load(&self.inputs.state, []);
        Ok(plan)
    }

    /// Gives the plan that creates only what is missing.
    pub async fn run(&mut self) -> Result<Box<Plan>> {
        loop {
            let plan = self.plan().await?;
            if !self.round(&plan).await? {
                return Ok(plan);
            }
        }
    }

    /// Goes on only until it has found objects with markers.
    pub async fn stack_ids(&mut self) -> Result<Vec<String>> {
        loop {
            let plan = self.plan().await?;
            let goes_on = self.round(&plan).await?;
            let records = self.inputs.state.objects.values();
            let markers = records.filter_map(|record| Marker::parse(record.object.private.string("marker")));
            let ids = Vec::from_iter(markers.map(|marker| marker.stack_id).sorted().dedup());
            if !goes_on || !ids.is_empty() {
                return Ok(ids);
            }
        }
    }

    /// Whether it has settled any instance. What is in a cluster or on a host comes last, since it needs the nodes.
    async fn round(&mut self, plan: &Plan) -> Result<bool> {
        Ok(self.look_for(plan, false).await? || self.look_for(plan, true).await?)
    }

    /// For each change, whether its config needs an object that has yet to be looked for.
    fn waiting(&self, plan: &Plan) -> Vec<bool> {
        let mut waits = Vec::new();
        // An instance comes after all that it needs.
        for change in &plan.changes {
            let holds_up = |&at: &usize| {
                let needed = &plan.changes[at];
                self.is_open(needed) || (needed.address().mode == Mode::Data && waits[at])
            };
            waits.push(change.needs.iter().any(holds_up));
        }
        waits
    }

    fn is_open(&self, change: &Change) -> bool {
        change.action == Action::Create && !self.missing.contains(change.address())
    }

    async fn look_for(&mut self, plan: &Plan, is_last: bool) -> Result<bool> {
        let (waits, peers) = (self.waiting(plan), plan.peers(catalog()));
        let is_due = |&at: &usize| {
            let (change, schema) = (&plan.changes[at], plan.changes[at].schema);
            let uses_cluster = change.needs.iter().any(|&other| plan.changes[other].schema.is_cluster());
            // Its record on the hosts may hold the secret of a credential that its config waits for.
            let goes_ahead = schema.is_cluster() && schema.state_only;
            let needs_nodes = !schema.is_node()
                && (uses_cluster || (schema.block.attribute("ssh").is_some() && !schema.is_cluster()));
            self.is_open(change) && (!waits[at] || goes_ahead) && is_last == needs_nodes
        };
        let due = Vec::from_iter((0..plan.changes.len()).filter(is_due));
        let ask = async |&at: &usize| -> Result<_> {
            let (change, mut config) = (&plan.changes[at], config_of(plan, at)?);
            let unsets = self.ignored == Ignored::Unset && change.schema.is_cluster();
            if let Some(instance) = plan.instance(at).filter(|_| unsets) {
                let blank = change.schema.value_of(&Default::default());
                config = ignoring(&instance.resource.lifecycle.ignore_changes, &config, &blank);
            }
            let calls = self.connections.get(&change.provider)?.rediscoverer(&change.address().kind);
            let own = peers
                .get(&*change.provider)
                .and_then(|(all, peers)| Some((all.binary_search(&at).ok()?, peers)));
            let Some((calls, (position, peers))) = calls.zip(own) else { return Ok(Ok(None)) };
            let lost = Lost {
                config: config.to_stored_map(),
                is_settled: config.is_wholly_known(),
                position,
                peers,
            };
            Ok(calls.rediscover(&lost).await)
        };
        let answers = try_join_all(due.iter().map(ask)).await?;

        let (mut has_settled, mut broken, mut errors) = (false, None, Diagnostics::default());
        for (at, answer) in due.into_iter().zip(answers) {
            let (change, address) = (&plan.changes[at], plan.changes[at].address());
            match answer {
                Ok(Some(found)) if found.broken.is_some() => drop(broken.get_or_insert((change, found))),
                Ok(Some(found)) => {
                    self.record(change, found)?;
                    has_settled = true;
                }
                Ok(None) => has_settled |= !waits[at] && self.missing.insert(address.clone()),
                // A cluster whose API is down needs its state for the repair.
                Err(error) if is_last && error.kind == ErrorKind::Unreachable => {
                    let note = format!("It could not be looked for: {}.", error.message);
                    self.notes.insert(address.clone(), vec![change.secrets().hide(&note)]);
                    has_settled |= self.missing.insert(address.clone());
                }
                Err(error) => {
                    let problem = change.secrets().explain(format!("cannot find {address} again"), &error);
                    errors.push(plan.diagnose(at, Severity::Error, problem));
                }
            }
        }
        tidy(errors).or(())?;
        match broken.filter(|_| !has_settled) {
            Some((change, found)) => self.record(change, found).map(|()| true),
            None => Ok(has_settled),
        }
    }

    fn record(&mut self, change: &Change, Observed { object, broken, notes }: Observed) -> Result<()> {
        let (address, objects) = (change.address(), &mut self.inputs.state.objects);
        let is_in_cloud = self.inputs.observations.tenancies.contains_key(&change.provider);
        let twin = objects.iter().find(|(key, record)| {
            key.address.kind == address.kind
                && record.provider == change.provider
                && record.object.id() == object.id()
        });
        if let Some((other, _)) = twin.filter(|_| is_in_cloud) {
            let error =
                Code::Conflict.error(format!("the object {} fits both {other} and {address}", object.id()));
            let hint = "Name it in an `import` block for the right one, and take the other out of the config for the rebuild.";
            return Err(error.hint(hint).into());
        }
        self.has_assumed |= change.schema.is_cluster() && !notes.is_empty();
        let why = broken.iter().map(|why| format!("The next apply replaces it, because {why}."));
        let secrets = change.secrets();
        self.notes
            .insert(address.clone(), notes.into_iter().chain(why).map(|note| secrets.hide(&note)).collect());
        let record = change.record(object, change.after.as_ref().unwrap_or(Value::NULL));
        objects.insert(change.key.clone(), Arc::new(Record { tainted: broken, ..record }));
        Ok(())
    }
}
