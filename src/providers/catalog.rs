//! The providers and their types, by name.

use std::collections::BTreeMap;

use super::{Provider, Schema};
use crate::graph::Mode;

pub struct Catalog {
    providers: Vec<Provider>,
    /// The position of each type's provider, and of the type in it.
    types: [BTreeMap<&'static str, (usize, usize)>; 2],
}

impl Catalog {
    pub fn new(providers: Vec<Provider>) -> Self {
        let types = [Mode::Managed, Mode::Data].map(|mode| {
            let positions = providers.iter().enumerate().flat_map(|(owner, provider)| {
                provider.schemas(mode).iter().enumerate().map(move |(at, schema)| (schema.name, (owner, at)))
            });
            positions.collect()
        });
        Self { providers, types }
    }

    pub fn providers(&self) -> &[Provider] {
        &self.providers
    }

    /// The provider of a configuration such as `openstack` or `openstack.east`.
    pub fn provider(&self, configuration: &str) -> Option<&Provider> {
        let name = configuration.split('.').next()?;
        self.providers.iter().find(|provider| provider.name == name)
    }

    pub fn find(&self, mode: Mode, kind: &str) -> Option<(&Provider, &Schema)> {
        let &(owner, position) = self.types[mode as usize].get(kind)?;
        let provider = &self.providers[owner];
        Some((provider, &provider.schemas(mode)[position]))
    }

    pub fn schema(&self, mode: Mode, kind: &str) -> Option<&Schema> {
        self.find(mode, kind).map(|(_, schema)| schema)
    }

    /// Sorted.
    pub fn kinds(&self, mode: Mode) -> impl Iterator<Item = &'static str> + '_ {
        self.types[mode as usize].keys().copied()
    }
}
