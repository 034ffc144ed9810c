//! The provider `ssh`: gets a host for each call of `ssh_file` and `ssh_command`.

use std::sync::Arc;

use async_trait::async_trait;
use futures::StreamExt;
use serde_json::Value as Json;

use super::{Host, KnownKeys, Login, Patience, command, file};
use crate::providers::local::{content, object, sha256, text, with};
use crate::providers::{
    Attributes, Connection, Connector, Environment, Error, Marker, Object, Observed, Operation, Provider,
    Result, Schema, simulated,
};

pub const PROVIDER: &str = "ssh";
const CONCURRENT_READS: usize = 64;

pub fn provider() -> Provider {
    Provider {
        name: PROVIDER,
        settings: Schema::without_id(PROVIDER, "This provider has no settings.", Vec::new()),
        resources: vec![command::schema(), file::schema()],
        data_sources: Vec::new(),
        implied_edges: |_| Vec::new(),
        precedence: |_| Vec::new(),
        sees_all: false,
        connector: Box::new(SshConnector),
    }
}

struct SshConnector;

struct Ssh(Environment);

#[async_trait]
impl Connector for SshConnector {
    async fn connect(
        &self,
        _settings: &Attributes,
        environment: &Environment,
    ) -> Result<Arc<dyn Connection>> {
        Ok(match environment.sandbox {
            Some(_) => simulated::connection(PROVIDER),
            None => Arc::new(Ssh(environment.clone())),
        })
    }
}

/// The host of an object's `ssh` block, which must show the keys that the object has recorded.
pub async fn host_of(
    environment: &Environment,
    object: &Object,
    patience: Patience<'_>,
) -> Result<Arc<Host>> {
    let login = Login::from_block(object.attributes.get("ssh").unwrap_or(&Json::Null))?;
    environment.hosts.connect(environment, &login, &KnownKeys::of(object), patience).await
}

/// `earlier` with these attributes, and with the keys that `host` has shown.
fn seen_on(host: &Host, earlier: &Object, attributes: Attributes) -> Object {
    let mut object = Object { attributes, private: earlier.private.clone() };
    host.known_keys().record_in(&mut object);
    object
}

impl Ssh {
    async fn read_file(&self, known: &Object) -> Result<Option<Observed>> {
        let host = host_of(&self.0, known, Patience::Brief).await?;
        let found = file::read(&host, &known.attributes).await?;
        Ok(found.map(|attributes| seen_on(&host, known, attributes).into()))
    }

    /// One host that is down, or has a new key, must not stop the plan that would mend it.
    async fn refresh_file(&self, prior: &Object) -> Result<Option<Observed>> {
        self.read_file(prior).await.or_else(|error| {
            let cause = error.message.split_whitespace().collect::<Vec<_>>().join(" ");
            let note = format!("It could not be read, so it is taken as recorded: {cause}.");
            Ok(Some(Observed {
                notes: [note].into_iter().chain(error.hint).collect(),
                ..prior.clone().into()
            }))
        })
    }
}

#[async_trait]
impl Connection for Ssh {
    async fn refresh(&self, objects: &[(&str, &Object)]) -> Vec<Result<Option<Observed>>> {
        let reads: Vec<_> = objects.iter().map(|(_, prior)| self.refresh_file(prior)).collect();
        futures::stream::iter(reads).buffered(CONCURRENT_READS).collect().await
    }

    /// A file is written atomically, and only after the host's keys are noted.
    async fn recover(&self, kind: &str, _marker: &Marker, attempt: &Object) -> Result<Option<Observed>> {
        if kind != file::KIND || attempt.private.is_empty() {
            return Ok(None);
        }
        let digest = content::bytes(&attempt.attributes).map(|bytes| sha256(&bytes));
        let is_ours =
            |found: &Observed| text(&found.object.attributes, "content_sha256") == digest.as_deref();
        // If the host is gone, so is the file. If it is only down, the file is written again.
        Ok(self.read_file(attempt).await.ok().flatten().filter(is_ours))
    }

    async fn import(&self, _kind: &str, id: &str, config: &Attributes) -> Result<Option<Observed>> {
        if !id.starts_with('/') {
            return Err(Error::new("the id must be the absolute path of the file"));
        }
        self.read_file(&object(with(config, [("path", id.into())]))).await
    }

    async fn create(&self, kind: &str, planned: &Attributes, operation: &Operation) -> Result<Object> {
        let mut wanted = object(planned.clone());
        let host = host_of(&self.0, &wanted, Patience::Boot(operation)).await?;
        let attributes = if kind == file::KIND {
            wanted.private.insert(content::USUAL_MODE.into(), content::READABLE.into());
            operation.note(seen_on(&host, &wanted, Attributes::new()).private).await?;
            operation.waiting_for("the file to be written");
            file::write(&host, planned).await?
        } else {
            operation.waiting_for("the command to end");
            command::run(&host, planned, &operation.marker).await?
        };
        Ok(seen_on(&host, &wanted, attributes))
    }

    async fn update(
        &self,
        kind: &str,
        prior: &Object,
        planned: &Attributes,
        operation: &Operation,
    ) -> Result<Object> {
        let wanted = Object { attributes: planned.clone(), private: prior.private.clone() };
        let given_key = |object: &Object| object.attributes.get("ssh").map(|login| login["host_key"].clone());
        if kind == command::KIND && given_key(prior) == given_key(&wanted) {
            return Ok(wanted);
        }
        let host = host_of(&self.0, &wanted, Patience::Boot(operation)).await?;
        if kind == command::KIND {
            return Ok(seen_on(&host, prior, wanted.attributes));
        }
        operation.waiting_for("the file to be written");
        Ok(seen_on(&host, prior, file::write(&host, planned).await?))
    }

    async fn delete(&self, kind: &str, prior: &Object, operation: &Operation) -> Result<()> {
        let script = match kind {
            file::KIND => file::delete_script(&prior.attributes),
            _ => match command::destroy_script(&prior.attributes) {
                Some(script) => script,
                None => return Ok(()),
            },
        };
        let host = host_of(&self.0, prior, Patience::Brief).await.map_err(|error| {
            let way_out = "If the host is gone for good, forget this resource with `kplan state rm`.";
            let hint = error.hint.as_ref().map_or(way_out.into(), |hint| format!("{hint} {way_out}"));
            error.hint(hint)
        })?;
        operation.waiting_for(format!("the host to {}", script.step));
        host.run(&script).await.map(drop)
    }
}
