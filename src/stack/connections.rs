//! The connections to providers, each opened when it is first needed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::join_all;

use super::{Result, Stack, guards, observe};
use crate::apply::ConnectionMap;
use crate::graph::Address;
use crate::lang::{Code, Diagnostic, Diagnostics, Value};
use crate::plan::{Config, schema_of, tidy, value_of};
use crate::providers::kubeadm::rehearsal;
use crate::providers::{Connection, Environment, Error, Inventory, Secrets, Tenancy, catalog};
use crate::sandbox::Sandbox;
use crate::state::{Record, StackLock, State};

pub struct Connections {
    config: Config,
    settings: BTreeMap<String, Value>,
    pub(super) environment: Environment,
    /// Where each configuration is known to have made objects.
    expected: Vec<(String, Tenancy)>,
    pub(super) by_name: ConnectionMap,
    pub(super) answers_ahead: observe::ahead::Answers,
}

impl Stack {
    pub(super) async fn connections(
        &self,
        config: &Config,
        state: &State,
        lock: &StackLock,
        stack_id: &str,
    ) -> Result<Connections> {
        let sandbox = if self.settings.sandbox { Some(self.sandbox().await?) } else { None };
        // Providers may write there. A plan in a read-only checkout may not need that, so this may fail.
        let _ = self.prepare_data_folder();
        let in_use = state.providers();
        let stored = state.tenancies.clone().into_iter().filter(|(name, _)| in_use.contains(name.as_str()));
        let settings = config.provider_settings().map_err(tidy)?;
        Secrets::keep_from_log(observe::stored_values(state).chain(settings.values().cloned()));
        let connections = Connections {
            config: config.clone(),
            settings,
            environment: Environment {
                folder: self.settings.folder.clone(),
                data_folder: self.own_folder(),
                variables: self.settings.environment.clone(),
                sandbox: sandbox.map(Sandbox::clouds_yaml),
                simulated_site: sandbox.map(|sandbox| Arc::new(sandbox.clusters()) as _),
                stack_id: stack_id.to_owned(),
                logins: self.logins.clone(),
                ..Environment::default()
            },
            expected: stored.chain(lock.tenancies.clone()).collect(),
            by_name: ConnectionMap::new(),
            answers_ahead: self.answers_ahead.take(),
        };
        if let Some(clusters) = sandbox.map(Sandbox::clusters) {
            connections.inventory().load(state, []);
            rehearsal::start_recorded(&connections.environment, |authority| clusters.has_run(authority))
                .await;
        }
        Ok(connections)
    }

    /// Logs in to one provider configuration, for a command that works on what is in `state`.
    pub(super) async fn connect(&self, state: &State, provider: &str) -> Result<Connections> {
        let config = self.config_for(state)?;
        let stack_id = state.stack_id.clone().unwrap_or_default();
        let mut connections = self.connections(&config, state, &self.read_lock()?, &stack_id).await?;
        connections.inventory().load(&config.with_logins(state.clone()), []);
        connections.open([provider]).await?;
        Ok(connections)
    }
}

impl Connections {
    pub fn get(&self, provider: &str) -> Result<&Connection> {
        let connection = self.by_name.get(provider).map(|connection| &**connection);
        connection.ok_or_else(|| Code::Internal.error(format!("{provider} is not connected")).into())
    }

    /// The stored objects, with the login settings that the config has now.
    pub fn inventory(&self) -> &Inventory {
        &self.environment.inventory
    }

    pub(super) fn tenancies(&self) -> BTreeMap<String, Tenancy> {
        let all = self.by_name.iter();
        all.filter_map(|(name, one)| Some((name.clone(), one.session.project()?.tenancy()))).collect()
    }

    pub(super) async fn open<'a>(&mut self, names: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let missing: BTreeSet<_> =
            names.into_iter().filter(|name| !self.by_name.contains_key(*name)).collect();
        let results = join_all(missing.iter().map(|name| self.log_in(name))).await;
        let mut errors = Diagnostics::default();
        for (name, result) in missing.into_iter().zip(results) {
            self.by_name.extend(errors.keep(result).map(|connection| (name.to_owned(), connection)));
        }
        errors.or(())
    }

    async fn log_in(&self, name: &str) -> Result<Arc<Connection>> {
        let provider = self.config.catalog.provider(name).ok_or_else(|| {
            Code::UnknownName.error(format!("this kplan has no provider `{name}`")).hint("Use a newer one.")
        })?;
        let settings = match self.settings.get(name) {
            Some(settings) => settings.clone(),
            None if name == provider.name => provider.settings.value_of(&Default::default()),
            None => {
                let hint = "Put its `provider` block back until they are deleted or forgotten.";
                let headline = format!("the provider `{name}` is gone, but state has objects of it");
                return Err(Code::UnknownName.error(headline).hint(hint).into());
            }
        };
        let connection = provider.open(&settings.to_stored_map(), &self.environment).await;
        let connection = connection.map_err(|error| {
            let problem = Secrets::of([&settings]).explain(format!("cannot connect to `{name}`"), &error);
            // An excerpt of the block could show a password.
            let block = self.config.root.providers.get(name);
            let location =
                block.map(|block| format!("set up at {}", block.arguments.value_span(&problem.path)));
            Diagnostic { trace: location.into_iter().collect(), ..problem.into() }
        })?;
        let connection = Arc::new(connection);
        if let Some(found) = connection.session.project().map(|project| project.tenancy()) {
            for (_, expected) in self.expected.iter().filter(|(owner, _)| owner == name) {
                guards::same_tenancy(&self.config.stack, name, expected, &found)?;
            }
        }
        self.inventory().add_connection(name, &connection);
        Ok(connection)
    }
}

/// A provider's error that is about no one object.
pub(super) fn cloud_error(headline: impl Into<String>, error: Error) -> Diagnostic {
    Code::Provider.error(headline).detail(error.to_string()).maybe_hint(error.hint)
}

/// A provider's error about a stored object, without that object's secrets.
pub(super) fn provider_error(
    headline: String,
    address: &Address,
    record: &Record,
    error: &Error,
) -> Diagnostic {
    match schema_of(catalog(), address) {
        Ok(schema) => Secrets::of([&value_of(schema, record)]).explain(headline, error).into(),
        // Without the type, it is not known which parts of the error are secret.
        Err(_) => Code::Provider.error(headline),
    }
}
