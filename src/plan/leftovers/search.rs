//! Finds the clusters that a plan deletes, and turns the objects that they leave behind into records.

use std::collections::{BTreeMap, BTreeSet};

use super::{FoundObject, LEFT_BEHIND, Sweep, is_leftover};
use crate::graph::{Address, InstanceKey, Mode};
use crate::lang::{Diagnostics, Value};
use crate::plan::{Action, Change, Inputs, Plan, schema_of};
use crate::providers::leftovers::{Holdings, LeftBehind, Leftover, Trace, short_id};
use crate::providers::{Component, Schema};
use crate::state::{ObjectKey, Record};

/// A cluster that a plan deletes, or that an earlier run has deleted before all that it left.
pub struct Search<'a> {
    pub trace: Trace,
    /// The cluster, while it has nodes that could be asked.
    pub running: Option<(&'a Address, &'a Record)>,
    plan: &'a Plan,
}

fn deletions(plan: &Plan) -> impl Iterator<Item = (&Change, &Record)> {
    let changes = plan.changes.iter().filter(|change| change.action.deletes());
    changes.filter_map(|change| Some((change, plan.record_of(change)?)))
}

fn schema_at<'a>(inputs: &Inputs, key: &ObjectKey) -> Option<&'a Schema> {
    inputs.config.catalog.schema(Mode::Managed, &key.address.kind)
}

/// Whether the object is a `kind`, and refers to a `target` whose id fits.
fn refers(
    schema: &Schema,
    record: &Record,
    [kind, target]: [Component; 2],
    fits: impl Fn(&str) -> bool,
) -> bool {
    let refers = |value: &Value| schema.view(value).reference(target).as_str().is_some_and(fits);
    schema.component == Some(kind) && refers(&schema.value_of(&record.object.attributes))
}

fn is_node_of(schema: &Schema, record: &Record, cluster_id: &str) -> bool {
    refers(schema, record, [Component::Node, Component::Cluster], |id| id == cluster_id)
}

/// The ids of all that the stack owns, which a search must not take for leftovers.
pub fn holdings(inputs: &Inputs, plan: &Plan) -> Holdings {
    let ids = |key: &ObjectKey, record: &Record| {
        let owns = schema_at(inputs, key).and_then(|schema| schema.deletion.owns);
        let owned = owns.into_iter().flat_map(|owns| owns(&record.object));
        Vec::from_iter(owned.chain([record.object.id().to_owned()]).filter(|_| !is_leftover(record)))
    };
    let forgotten = plan.changes.iter().filter(|change| change.action == Action::Forget);
    let forgotten =
        forgotten.filter_map(|change| Some(change.before.as_ref()?.field("id").as_str()?.to_owned()));
    let stored = plan.baseline.objects.iter().flat_map(|(key, record)| ids(key, record));
    Holdings {
        all: stored.chain(forgotten).collect(),
        to_delete: deletions(plan).flat_map(|(change, record)| ids(&change.key, record)).collect(),
    }
}

/// One for each cluster that the plan deletes.
pub fn searches<'a>(inputs: &Inputs, plan: &'a Plan) -> Vec<Search<'a>> {
    let holdings = std::cell::LazyCell::new(|| holdings(inputs, plan));
    let mut searches = BTreeMap::new();
    for (change, record) in deletions(plan) {
        let search = if change.schema.deletion.leaves_behind.is_some() {
            of_cluster(inputs, plan, &holdings, change, record)
        } else {
            let is_gone = |trace: &Trace| !holdings.all.contains(&trace.cluster_id);
            let trace = Trace::stored_in(&record.object).filter(is_gone);
            trace.map(|trace| Search { trace, running: None, plan })
        };
        searches.extend(search.map(|search| (search.trace.cluster_id.clone(), search)));
    }
    searches.into_values().collect()
}

fn of_cluster<'a>(
    inputs: &Inputs,
    plan: &'a Plan,
    holdings: &Holdings,
    change: &'a Change,
    cluster: &'a Record,
) -> Option<Search<'a>> {
    let nodes = inputs.state.objects.iter().filter(|(key, record)| {
        schema_at(inputs, key).is_some_and(|schema| is_node_of(schema, record, cluster.object.id()))
    });
    let nodes: Vec<_> = nodes.map(|(_, node)| node.object.id()).collect();
    // A node that is forgotten or left out goes on running, and its controller with it.
    if nodes.iter().any(|id| holdings.all.contains(*id) && !holdings.to_delete.contains(*id)) {
        return None;
    }
    let mut trace = change.schema.deletion.leaves_behind?(&inputs.state, holdings, cluster)?;
    trace.cluster = change.address().to_string();
    trace.replaced = change.action == Action::Replace || (change.key.deposed.is_some() && !plan.destroy);
    Some(Search { trace, running: (!nodes.is_empty()).then(|| (change.address(), cluster)), plan })
}

impl Search<'_> {
    pub fn into_sweep(mut self, inputs: &Inputs, left: LeftBehind) -> Result<Sweep, Diagnostics> {
        self.trace.found.extend(left.objects.iter().map(|one| one.object.id().to_owned()));
        let objects = left.objects.iter().map(|one| self.found_object(inputs, one, &left.objects));
        let mut objects: Vec<_> = objects.collect::<Result<_, _>>()?;
        objects.sort_by(|a, b| a.address.cmp(&b.address));
        let trace = &self.trace;
        let after = self.keys(|change, record| {
            is_node_of(change.schema, record, &trace.cluster_id) || trace.hosts.contains(record.object.id())
        });
        let mut carriers = self.keys(|_, record| record.object.id() == trace.cluster_id);
        carriers.extend(self.keys(|_, record| trace.subnets.contains(record.object.id())));
        let mut notes = left.notes;
        notes.sort();
        Ok(Sweep { trace: self.trace, objects, after, carriers, notes })
    }

    /// The keys of the deleted objects that fit, leftovers aside.
    fn keys(&self, fits: impl Fn(&Change, &Record) -> bool) -> Vec<ObjectKey> {
        let matching =
            deletions(self.plan).filter(|(change, record)| !is_leftover(record) && fits(change, record));
        matching.map(|(change, _)| change.key.clone()).collect()
    }

    /// An address in the cluster's module. The id tells apart two objects of one Service.
    fn address(&self, leftover: &Leftover) -> Address {
        Address {
            module: self.trace.cluster.parse().map(|cluster: Address| cluster.module).unwrap_or_default(),
            mode: Mode::Managed,
            kind: leftover.kind.into(),
            name: LEFT_BEHIND.into(),
            key: InstanceKey::Name(format!("{}/{}", leftover.service, short_id(leftover.object.id())).into()),
        }
    }

    fn found_object(
        &self,
        inputs: &Inputs,
        leftover: &Leftover,
        all: &[Leftover],
    ) -> Result<FoundObject, Diagnostics> {
        let is_used = |id: &str| leftover.uses.contains(id);
        let blocked = self.keys(|change, record| {
            is_used(record.object.id())
                || refers(change.schema, record, [Component::RouterInterface, Component::Subnet], is_used)
        });
        let others = all.iter().filter(|other| is_used(other.object.id())).map(|other| self.address(other));
        let dependencies: BTreeSet<_> = blocked.into_iter().map(|key| key.address).chain(others).collect();
        let address = self.address(leftover);
        let mut record = Record {
            provider: self.trace.provider.clone(),
            schema_version: schema_of(inputs.config.catalog, &address)?.version,
            object: leftover.object.clone(),
            dependencies: dependencies.into_iter().collect(),
            ..Record::default()
        };
        record.object.private.insert(LEFT_BEHIND.into(), true.into());
        let (cluster, service) = (&self.trace.cluster, &leftover.service);
        let cause = format!("the cloud controller of {cluster} made it, for the Service {service}");
        Ok(FoundObject { address, record, cause })
    }
}
