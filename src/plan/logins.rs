//! Replaces the SSH logins in state with those of today's config.
//!
//! A login is not part of an object. Whoever plans uses their own user, key and bastion, also to read and to
//! delete what someone else has made.

use std::cell::RefCell;
use std::sync::Arc;

use super::Config;
use super::check::StoredValues;
use super::secrets::reaches;
use super::walk::{Purpose, Visit, Visitor};
use crate::graph::Mode;
use crate::lang::{Diagnostics, Value};
use crate::providers::{Block, Nesting, Shape};
use crate::state::{ObjectKey, State};

/// The config of each stored instance that has a login, as far as state makes it known.
struct Collector<'a> {
    state: &'a State,
    configs: Vec<(ObjectKey, &'static Block, Value)>,
}

fn has_login(block: &Block) -> bool {
    reaches(block, |attribute| attribute.login)
}

impl Visitor for Collector<'_> {
    fn visit(&mut self, visit: &Visit<'_>) -> Result<Value, Diagnostics> {
        let block = &visit.instance.resource.schema.block;
        if has_login(block) {
            self.configs.push((visit.instance.address.clone().into(), block, visit.config.clone()));
        }
        StoredValues(self.state).visit(visit)
    }
}

impl Config {
    /// `state`, with today's logins in the place of the recorded ones. Errors are left to the plan.
    pub fn with_logins(&self, mut state: State) -> State {
        let kinds = state
            .objects
            .keys()
            .map(|key| &key.address)
            .chain(state.intents.values().map(|intent| &intent.address));
        let kinds: std::collections::BTreeSet<_> = kinds.map(|address| &address.kind).collect();
        if !kinds
            .iter()
            .filter_map(|kind| self.catalog.schema(Mode::Managed, kind))
            .any(|schema| has_login(&schema.block))
        {
            return state;
        }
        let collector = RefCell::new(Collector { state: &state, configs: Vec::new() });
        self.evaluation(Purpose::Validate).walk(&collector).everything();
        for (key, block, config) in collector.into_inner().configs {
            let intended = state
                .intents
                .values_mut()
                .filter(|intent| intent.address == key.address)
                .map(|intent| &mut intent.record);
            for record in state.objects.get_mut(&key).map(Arc::make_mut).into_iter().chain(intended) {
                let stored = Value::from_stored_map(&record.object.attributes, block.ty());
                let renewed = renewed(block, &stored, &config);
                let changed =
                    block.attributes.iter().filter(|one| renewed.field(one.name) != stored.field(one.name));
                record
                    .object
                    .attributes
                    .extend(changed.map(|one| (one.name.to_owned(), renewed.field(one.name).to_stored())));
            }
        }
        state
    }
}

fn renewed(block: &Block, stored: &Value, config: &Value) -> Value {
    stored.map_children(|at, old| {
        let Some(attribute) = at.key().and_then(|name| block.attribute(name)) else { return old.clone() };
        let new = config.field(attribute.name);
        match &attribute.shape {
            _ if attribute.login && new.is_wholly_known() => new.clone(),
            Shape::Block(Nesting::Single, inner)
                if new.depth() > 0 && (attribute.login || is_same_host(inner, old, new)) =>
            {
                renewed(inner, old, new)
            }
            _ => old.clone(),
        }
    })
}

/// A login for another host is of no use on the old one.
fn is_same_host(block: &Block, stored: &Value, config: &Value) -> bool {
    let mut host_attributes = block
        .attributes
        .iter()
        .filter(|one| !one.login)
        .map(|one| (stored.field(one.name), config.field(one.name)));
    host_attributes.all(|(old, new)| old == new || new.is_null() || new.is_unknown())
}
