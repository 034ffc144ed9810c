//! Works out what else the cloud deletes along with each deleted object, such as a server's volumes, or
//! drops in an update that prunes.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use super::prior::{schema_of, value_of};
use super::{Action, Change, Inputs, Plan};
use crate::lang::{Code, Diagnostic, Diagnostics, Value};
use crate::providers::deletion::{Cascade, Outgoing};
use crate::providers::{Component, Disruption, Schema, identity};
use crate::state::{ObjectKey, Record};

/// An object of the stack that the plan does not delete.
struct Survivor<'a> {
    key: &'a ObjectKey,
    schema: &'static Schema,
    value: Cow<'a, Value>,
    action: Action,
}

impl Survivor<'_> {
    /// The identities of what must not be deleted under it.
    fn uses(&self) -> impl Iterator<Item = Cow<'_, str>> {
        // A replacement deletes the old contents before it makes the new.
        let contents = self
            .schema
            .deletion
            .cascades
            .filter(|_| self.schema.deletion.prunes && self.action != Action::Replace);
        let outgoing = Outgoing { value: &self.value, private: &Default::default(), successor: None };
        let contents = contents.map(|contents| contents(&outgoing)).unwrap_or_default();
        let named = self.schema.ties(&self.value).chain(identity(self.value.field("id")));
        named.chain(contents.into_iter().map(|one| one.id.into()))
    }
}

/// Whether it is an update that deletes what it drops. That cannot be told until its new value is known.
fn prunes(change: &Change) -> bool {
    change.schema.deletion.prunes
        && change.action == Action::Update
        && change.after.as_ref().is_some_and(Value::is_wholly_known)
}

/// Gives each deletion its cascades, and refuses one that would take an object which is to stay.
pub(super) fn assign(plan: &mut Plan, inputs: &Inputs) -> Result<(), Diagnostics> {
    let deleted = plan.changes.iter().filter(|change| change.action.deletes());
    let deleted: BTreeMap<_, _> =
        deleted.filter_map(|change| Some((identity(change.before.as_ref()?.field("id"))?, change))).collect();
    if deleted.is_empty() && !plan.changes.iter().any(prunes) {
        return Ok(());
    }
    let survivors = survivors(plan, inputs)?;
    let errors: Vec<_> = survivors.iter().filter_map(|one| deleted_with_its_parent(one, &deleted)).collect();
    let in_use: BTreeSet<_> = survivors.iter().flat_map(Survivor::uses).collect();
    let cascades_of = |change: &Change| {
        let mut cascades = cascades(plan, change);
        cascades.retain(|one| !in_use.contains(one.id.as_str()));
        cascades.retain_mut(|one| {
            let Some(own) = deleted.get(one.id.as_str()) else { return true };
            // Its own change shows it, and needs the consent.
            (one.what, one.lasting) = (own.key.to_string(), false);
            own.schema.deletion.part_of.is_empty()
        });
        // What is in a cluster goes with the consent for that.
        let cluster = change
            .before
            .as_ref()
            .and_then(|before| identity(change.schema.view(before).reference(Component::Cluster)));
        if cluster.is_some_and(|id| deleted.get(&id).is_some_and(|cluster| cluster.schema.deletion.protected))
        {
            cascades.iter_mut().for_each(|one| one.lasting = false);
        }
        cascades
    };
    let all: Vec<_> = plan.changes.iter().map(cascades_of).collect();
    for (change, cascades) in plan.changes.iter_mut().zip(all) {
        if cascades.iter().any(|one| one.lasting) {
            change.disruption = Disruption::Data;
        }
        change.cascades = cascades;
    }
    plan.diagnostics.0.extend(errors);
    Ok(())
}

/// The objects that outlive the plan. Those that `--target` has left out are taken from state.
fn survivors<'a>(plan: &'a Plan, inputs: &Inputs) -> Result<Vec<Survivor<'a>>, Diagnostics> {
    let mut survivors = Vec::new();
    for change in &plan.changes {
        let value = if change.action == Action::Forget { &change.before } else { &change.after };
        let (key, schema) = (&change.key, change.schema);
        let value = value.as_ref().filter(|_| key.address.mode == crate::graph::Mode::Managed);
        survivors.extend(value.map(|value| Survivor {
            key,
            schema,
            value: Cow::Borrowed(value),
            action: change.action,
        }));
    }
    let planned: BTreeSet<_> = plan.changes.iter().map(|change| &change.key).collect();
    for (key, record) in plan.baseline.objects.iter().filter(|(key, _)| !planned.contains(key)) {
        let schema = schema_of(inputs.config.catalog, &key.address)?;
        survivors.push(Survivor {
            key,
            schema,
            value: Cow::Owned(value_of(schema, record)),
            action: Action::Nothing,
        });
    }
    Ok(survivors)
}

/// What the type says goes with this change's old object.
fn cascades(plan: &Plan, change: &Change) -> Vec<Cascade> {
    let record = plan.record_of(change).filter(|_| change.action.deletes() || prunes(change));
    let Some((cascades, record)) = change.schema.deletion.cascades.zip(record) else { return Vec::new() };
    let of = |stored: &Record| {
        let value = &value_of(change.schema, stored);
        cascades(&Outgoing { value, private: &record.object.private, successor: change.after.as_ref() })
    };
    let mut found = of(record);
    // If the object has drifted, only what also went with it as recorded counts. A delete-on-termination
    // flag that someone set in the cloud must not make kplan delete a volume.
    if let Some(asked) = change.history.recorded.as_deref().map(of) {
        found.retain(|one| asked.iter().any(|other| other.id == one.id));
    }
    found
}

/// The error for an object that is to stay, though it is part of one that the plan deletes.
fn deleted_with_its_parent(
    part: &Survivor<'_>,
    deleted: &BTreeMap<Cow<'_, str>, &Change>,
) -> Option<Diagnostic> {
    let whole = part
        .schema
        .deletion
        .part_of
        .iter()
        .find_map(|name| deleted.get(&identity(part.value.field(name))?))?;
    let (key, whole) = (part.key, &whole.key);
    let hint = match part.action == Action::Forget {
        true => format!("Forget {whole} too, or let both go."),
        false => {
            format!("Have its config refer to {whole}. With `--target`, add:\n--target '{}'", key.address)
        }
    };
    Some(
        Code::Conflict
            .error(format!("{key} is to stay, but the cloud would delete it with {whole}"))
            .hint(hint),
    )
}
