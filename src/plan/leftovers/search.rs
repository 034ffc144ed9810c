//! Which clusters a plan deletes, and what becomes of the objects that are found of them.

use std::collections::{BTreeMap, BTreeSet};

use super::trace::{self, belongs_to, field, interfaces};
use super::{CLUSTER, LEFT_BEHIND, NODE, SERVER, Sweep, Swept, is_leftover, of_kind, stored_trace};
use crate::graph::{Address, InstanceKey, Mode};
use crate::lang::Diagnostics;
use crate::plan::{Action, Change, Inputs, Plan, schema_of};
use crate::providers::leftovers::{Holdings, LeftBehind, Leftover, Trace, short_id};
use crate::state::{ObjectKey, Record};

/// A cluster that a plan deletes, or that an earlier run has deleted before all that it left.
pub struct Search<'a> {
    pub trace: Trace,
    /// The cluster, while it has nodes that could be asked.
    pub running: Option<(&'a Address, &'a Record)>,
    plan: &'a Plan,
}

fn doomed(plan: &Plan) -> impl Iterator<Item = (&Change, &Record)> {
    let changes = plan.changes.iter().filter(|change| change.action.deletes());
    changes.filter_map(|change| Some((change, &**plan.baseline.objects.get(&change.key)?)))
}

pub fn holdings(plan: &Plan) -> Holdings {
    let ids = |key: &ObjectKey, record: &Record| {
        let owned = interfaces(record).filter(|one| &*key.address.kind == SERVER && one["owned"] == true);
        let ids = owned.filter_map(|one| one["port_id"].as_str()).chain([record.object.id()]);
        Vec::from_iter(ids.filter(|_| !is_leftover(record)).map(str::to_owned))
    };
    let forgotten = plan.changes.iter().filter(|change| change.action == Action::Forget);
    let forgotten =
        forgotten.filter_map(|change| Some(change.before.as_ref()?.field("id").as_str()?.to_owned()));
    Holdings {
        all: plan
            .baseline
            .objects
            .iter()
            .flat_map(|(key, record)| ids(key, record))
            .chain(forgotten)
            .collect(),
        doomed: doomed(plan).flat_map(|(change, record)| ids(&change.key, record)).collect(),
    }
}

/// None for an ordinary plan.
pub fn searches<'a>(inputs: &Inputs, plan: &'a Plan) -> Vec<Search<'a>> {
    let holdings = std::cell::LazyCell::new(|| holdings(plan));
    let mut searches = BTreeMap::new();
    for (change, record) in doomed(plan) {
        let search = if &*change.address().kind == CLUSTER {
            of_cluster(inputs, plan, &holdings, change, record)
        } else {
            let is_gone = |trace: &Trace| !holdings.all.contains(&trace.cluster_id);
            stored_trace(record).filter(is_gone).map(|trace| Search { trace, running: None, plan })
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
    let nodes = of_kind(&inputs.state, NODE).filter(|(_, node)| belongs_to(node, cluster.object.id()));
    let nodes: Vec<_> = nodes.map(|(_, node)| node.object.id()).collect();
    // A node that is forgotten or left out goes on running, and its controller with it.
    if nodes.iter().any(|id| holdings.all.contains(*id) && !holdings.doomed.contains(*id)) {
        return None;
    }
    let mut trace = trace::read(&inputs.state, holdings, cluster)?;
    trace.cluster = change.address().to_string();
    trace.replaced = change.action == Action::Replace || (change.key.deposed.is_some() && !plan.destroy);
    Some(Search { trace, running: (!nodes.is_empty()).then(|| (change.address(), cluster)), plan })
}

impl Search<'_> {
    pub fn into_sweep(mut self, inputs: &Inputs, left: LeftBehind) -> Result<Sweep, Diagnostics> {
        self.trace.found.extend(left.objects.iter().map(|one| one.object.id().to_owned()));
        let objects = left.objects.iter().map(|one| self.swept(inputs, one, &left.objects));
        let mut objects: Vec<_> = objects.collect::<Result<_, _>>()?;
        objects.sort_by(|a, b| a.address.cmp(&b.address));
        let trace = &self.trace;
        let is_node = |change: &Change, record: &Record| {
            &*change.address().kind == NODE && belongs_to(record, &trace.cluster_id)
        };
        let after =
            self.keys(|change, record| is_node(change, record) || trace.hosts.contains(record.object.id()));
        let mut carriers = self.keys(|_, record| record.object.id() == trace.cluster_id);
        carriers.extend(self.keys(|_, record| trace.subnets.contains(record.object.id())));
        let mut notes = left.notes;
        notes.sort();
        Ok(Sweep { trace: self.trace, objects, after, carriers, notes })
    }

    /// Of the config's objects that the plan deletes.
    fn keys(&self, fits: impl Fn(&Change, &Record) -> bool) -> Vec<ObjectKey> {
        let fitting =
            doomed(self.plan).filter(|(change, record)| !is_leftover(record) && fits(change, record));
        fitting.map(|(change, _)| change.key.clone()).collect()
    }

    /// Beside the cluster. The id keeps two for one Service apart.
    fn address(&self, leftover: &Leftover) -> Address {
        Address {
            module: self.trace.cluster.parse().map(|cluster: Address| cluster.module).unwrap_or_default(),
            mode: Mode::Managed,
            kind: leftover.kind.into(),
            name: LEFT_BEHIND.into(),
            key: InstanceKey::Name(format!("{}/{}", leftover.service, short_id(leftover.object.id())).into()),
        }
    }

    fn swept(&self, inputs: &Inputs, leftover: &Leftover, all: &[Leftover]) -> Result<Swept, Diagnostics> {
        let is_used = |id: &str| leftover.uses.contains(id);
        let blocked = self.keys(|change, record| {
            let is_interface = &*change.address().kind == "openstack_router_interface";
            is_used(record.object.id())
                || (is_interface && field(record, "subnet_id").as_str().is_some_and(is_used))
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
        Ok(Swept { address, record, cause })
    }
}
