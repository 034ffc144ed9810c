//! Objects that have no instance any more, and the consent that losing something needs.

use std::collections::{BTreeMap, BTreeSet};

use super::inputs::selects;
use super::prior::{Prior, schema_of, value_of};
use super::{Action, Change, Inputs};
use crate::config::{Module, Removed, Repetition};
use crate::graph::{Address, InstanceKey, ModulePath};
use crate::lang::{Diagnostic, Diagnostics, Value};
use crate::state::{ObjectKey, State};

/// The changes for the stored objects that none of `kept` stands for.
pub(super) fn removals(
    inputs: &Inputs,
    prior: &mut Prior,
    kept: &[Change],
) -> Result<Vec<Change>, Diagnostics> {
    let kept: BTreeSet<_> = kept.iter().map(|change| &change.key).collect();
    let mut leaving: BTreeSet<_> = prior.state.objects.keys().filter(|key| !kept.contains(key)).collect();
    let options = &inputs.options;
    if !options.targets.is_empty() {
        leaving.retain(|key| selects(&options.targets, &key.address));
        if options.destroy {
            add_dependents(&prior.state, &mut leaving);
        }
    }
    // What a cluster leaves goes with it, whatever the targets are.
    let is_left = |key: &&ObjectKey| prior.history.get(key).is_some_and(|history| history.left_by.is_some());
    leaving.extend(prior.state.objects.keys().filter(is_left));
    let root = &inputs.config.root;
    let removal = |key: &ObjectKey| {
        let record = &prior.state.objects[key];
        let schema = schema_of(inputs.config.catalog, &key.address)?;
        let forget = removed_by(root, &key.address).is_some_and(|removed| !removed.destroy);
        let history = prior.history.remove(key).unwrap_or_default();
        let cause = history.left_by.clone().or_else(|| (!options.destroy).then(|| cause(root, key)));
        Ok(Change {
            action: if forget { Action::Forget } else { Action::Delete },
            before: Some(value_of(schema, record)),
            causes: cause.into_iter().collect(),
            disruption: if forget { Default::default() } else { schema.loss },
            history,
            timeouts: [None, None, record.delete_timeout.map(std::time::Duration::from_secs)],
            ..Change::new(key.clone(), schema, &record.provider)
        })
    };
    leaving.into_iter().map(removal).collect()
}

fn add_dependents<'a>(state: &'a State, keys: &mut BTreeSet<&'a ObjectKey>) {
    let mut dependents: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (key, record) in &state.objects {
        record.dependencies.iter().for_each(|dependency| dependents.entry(dependency).or_default().push(key));
    }
    let mut pending: Vec<_> = keys.iter().copied().collect();
    while let Some(key) = pending.pop() {
        pending.extend(
            dependents.get(&key.address).into_iter().flatten().filter(|dependent| keys.insert(dependent)),
        );
    }
}

fn removed_by<'a>(root: &'a Module, address: &'a Address) -> Option<&'a Removed> {
    root.along(&address.module).find_map(|(depth, module)| {
        let names_it = |removed: &&Removed| {
            removed.from.under(&ModulePath(address.module.0[..depth].to_vec())).contains(address)
        };
        module.removed.iter().find(names_it)
    })
}

fn cause(root: &Module, key: &ObjectKey) -> String {
    let address = &key.address;
    match (root.resource(address).map(|resource| &resource.repetition), &address.key) {
        _ if key.deposed.is_some() => "it is left over from a replacement that did not finish",
        _ if removed_by(root, address).is_some() => "a `removed` block names it",
        (None, _) => "it is no longer in the config",
        _ if address.module.0.iter().any(|step| step.key != InstanceKey::None) => {
            "the config no longer has this instance"
        }
        (Some(Repetition::Count(_)), InstanceKey::Index(_)) => "`count` no longer reaches it",
        (Some(Repetition::ForEach(_)), InstanceKey::Name(_)) => "`for_each` no longer has its key",
        _ => "the config no longer has this instance",
    }
    .to_owned()
}

/// Why `change` may not be applied, if it loses something without consent.
pub(super) fn refusal(inputs: &Inputs, change: &Change, allow_replace: bool) -> Option<Diagnostic> {
    if !change.action.deletes() || change.key.deposed.is_some() {
        return None;
    }
    let (root, options, address) = (&inputs.config.root, &inputs.options, change.address());
    let verb = if change.action == Action::Replace { "replaced" } else { "deleted" };
    let resource = root.resource(address);
    if let Some(span) = resource.and_then(|resource| resource.lifecycle.prevent_destroy.as_ref()) {
        let fault = Diagnostic::error(format!("{address} would be {verb}, which `prevent_destroy` forbids"));
        return Some(fault.at(span).hint("Undo the change, or remove `prevent_destroy` if you mean it."));
    }
    let (consented, hint) = match change.action {
        Action::Replace => (
            allow_replace || selects(&options.replace, address),
            format!(
                "If you mean it, add `lifecycle {{ allow_replace = true }}`, or pass:\n--replace '{address}'"
            ),
        ),
        _ => (
            options.destroy || selects(&options.allow_delete, address) || removed_by(root, address).is_some(),
            format!(
                "If you mean it, add `removed {{ from = {address} }}`, or pass:\n--allow-delete '{address}'"
            ),
        ),
    };
    (change.schema.protected && !consented).then(|| {
        let fault =
            Diagnostic::error(format!("{address} would be {verb}, and all that it holds would be lost"))
                .hint(hint);
        resource.iter().fold(fault, |fault, resource| {
            fault.at(change
                .forced_by
                .first()
                .map_or(&resource.header, |path| resource.arguments.value_span(path)))
        })
    })
}

/// Notes on deletes and creates that look like one object under two names.
pub(super) fn likely_renames(changes: &[Change]) -> Vec<(String, String)> {
    /// More pairs than this are no slip of the pen, and would take long to compare.
    const MOST_PAIRS: usize = 250_000;
    let with =
        |action| changes.iter().filter(move |change| change.action == action && change.key.deposed.is_none());
    let mut creates: Vec<_> = with(Action::Create).filter(|change| !change.history.gone).collect();
    if creates.len().saturating_mul(with(Action::Delete).count()) > MOST_PAIRS {
        return Vec::new();
    }
    let note = |old: &Change| {
        let alike = |new: &&Change| {
            new.address().kind == old.address().kind
                && new.after.as_ref().zip(old.before.as_ref()).is_some_and(|(new, old)| agrees(new, old))
        };
        let (from, to) = (old.address(), creates.remove(creates.iter().position(alike)?).address());
        Some((
            from.to_string(),
            format!(
                "It looks like {to}. To keep the object under that name, add:\nmoved {{\n  from = {from}\n  to   = {to}\n}}"
            ),
        ))
    };
    with(Action::Delete).filter_map(note).collect()
}

/// Whether all that is known of `new` is as in `old`, and that is something.
fn agrees(new: &Value, old: &Value) -> bool {
    let mut known = new.as_entries().unwrap_or_default().iter().filter(|(_, value)| value.is_wholly_known());
    known.clone().any(|(_, value)| !value.is_null()) && known.all(|(name, value)| old.field(name) == value)
}
