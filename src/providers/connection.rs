//! The half of the resource contract that does I/O.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;

use super::leftovers::{Holdings, LeftBehind, Trace};
use super::{Attributes, Finding, Inventory, Object, Peer, Progress, Shared, Tenancy, kubernetes};
use crate::lang::Path;

pub type Result<T> = std::result::Result<T, Error>;

/// Everything outside the config that a provider may look at.
#[derive(Clone, Default)]
pub struct Environment {
    /// The root module's folder, against which relative paths are read.
    pub folder: PathBuf,
    /// Where a provider may keep files, such as fetched bodies. It may not exist yet.
    pub data_folder: PathBuf,
    /// The environment variables. A provider never reads the process's own.
    pub variables: BTreeMap<String, String>,
    /// The `clouds.yaml` of the sandbox, when that is in use. A provider then uses no other
    /// credentials and writes nothing outside `data_folder`.
    pub sandbox: Option<String>,
    pub stack_id: String,
    pub inventory: Shared<Inventory>,
    /// The SSH connections, which all providers of a run share.
    pub hosts: Shared<super::ssh::Hosts>,
}

#[async_trait]
pub trait Connector: Send + Sync {
    /// Logs in with the attributes of a `provider` block; all null when there is none.
    async fn connect(&self, settings: &Attributes, environment: &Environment) -> Result<Arc<dyn Connection>>;
}

/// One configuration of a provider. Calls run concurrently and may be dropped at any await.
///
/// `kind` is always one of the provider's own types. A `planned` value has every attribute that is
/// known, null ones included, and lacks those that the provider is to fill in. Every [`Object`]
/// returned is read back from the real thing, in canonical form, with no marker in it.
#[async_trait]
pub trait Connection: Send + Sync {
    /// Where objects are made, if that depends on credentials.
    fn tenancy(&self) -> Option<Tenancy> {
        None
    }

    /// A few words on each object that bears this stack's marker. Asked only when state is missing.
    async fn marked_objects(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// What has become of these objects, in their order. `None` only when one is surely gone.
    async fn refresh(&self, objects: &[(&str, &Object)]) -> Vec<Result<Option<Observed>>>;

    /// Looks for what an unfinished create left. `attempt` holds its planned attributes and, as
    /// `private`, its last [`Operation::note`]. It changes nothing.
    async fn recover(&self, kind: &str, marker: &Marker, attempt: &Object) -> Result<Option<Observed>>;

    /// Reads an object that something else made. `config` has the known part of its block, from
    /// which to take what cannot be read, and the spelling where there is a choice.
    async fn import(&self, kind: &str, _id: &str, _config: &Attributes) -> Result<Option<Observed>> {
        Err(Error::new(format!("{kind} cannot be imported")))
    }

    /// Reads a data source. The engine keeps what `query` sets, whatever the answer says of it.
    async fn look_up(&self, kind: &str, _query: &Attributes, _pinning: Pinning<'_>) -> Result<Answer> {
        Err(Error::new(format!("{kind} is not a data source")))
    }

    /// What the controllers of a cluster that is being deleted have made here. It changes nothing.
    async fn left_behind(&self, _trace: &Trace, _holdings: &Holdings) -> Result<LeftBehind> {
        Ok(LeftBehind::default())
    }

    /// Checks a plan against the real world before it is shown. It changes nothing.
    async fn check(&self, _peers: &[Peer<'_>]) -> Vec<Finding> {
        Vec::new()
    }

    /// For a staged type: the part of a create that waits for no implied edge. It must leave nothing
    /// that needs a record.
    async fn prepare(&self, _kind: &str, _planned: &Attributes, _operation: &Operation) -> Result<()> {
        Ok(())
    }

    /// For a node or a front: why each of these does not serve, as in "it is not Ready".
    async fn ailments(&self, _kind: &str, objects: &[&Object]) -> Result<Vec<Option<String>>> {
        Ok(vec![None; objects.len()])
    }

    /// For a node or a front: takes the object out of service, in a way that `await_ready` undoes.
    async fn withdraw(&self, _kind: &str, _object: &Object, _operation: &Operation) -> Result<()> {
        Ok(())
    }

    /// For a staged type or a front: returns once the object serves. Its dependents do not wait for
    /// this, since it may be waiting for them.
    async fn await_ready(&self, _kind: &str, _object: &Object, _operation: &Operation) -> Result<()> {
        Ok(())
    }

    /// A way into the API of a cluster, as its administrator.
    async fn access(&self, kind: &str, _cluster: &Object) -> Result<kubernetes::Access> {
        Err(Error::new(format!("{kind} is not a Kubernetes cluster")))
    }

    /// The same for a person: it works without kplan, and so through no tunnel.
    async fn user_access(&self, kind: &str, cluster: &Object) -> Result<kubernetes::Access> {
        self.access(kind, cluster).await
    }

    /// After an error, the engine calls `recover`, and keeps whatever that finds as tainted.
    async fn create(&self, kind: &str, planned: &Attributes, operation: &Operation) -> Result<Object>;

    async fn update(
        &self,
        kind: &str,
        prior: &Object,
        planned: &Attributes,
        operation: &Operation,
    ) -> Result<Object>;

    /// Returns once the object is gone. One that was gone already is no error.
    async fn delete(&self, kind: &str, prior: &Object, operation: &Operation) -> Result<()>;
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Observed {
    pub object: Object,
    /// Why the object must be replaced, as in "the server is in ERROR: No valid host was found".
    pub broken: Option<String>,
    /// Sentences for the plan that change nothing, such as entries of others that are left alone.
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
pub enum Pinning<'a> {
    /// There is no pin, or it is being moved.
    Fresh,
    /// Answer as this pin did, whatever has happened since, and note if something newer exists.
    Held(&'a Attributes),
    /// Find here what has the same content as this pin of another stack.
    Like(&'a Attributes),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Answer {
    pub attributes: Attributes,
    /// For a pinned type: the little that the lock file needs to give this answer again.
    pub pin: Option<Attributes>,
    pub notes: Vec<String>,
}

/// Goes on every object at its creation, so that it can be found again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Marker {
    /// 16 hex digits.
    pub stack_id: String,
    /// 16 hex digits, new for each operation.
    pub token: String,
}

impl Marker {
    const FOUND_BY: &str = "found_by";

    /// Notes on an object that `recover` has found it by this marker, perhaps while its request still ran.
    pub fn note_on(&self, object: &mut Object) {
        object.private.insert(Self::FOUND_BY.into(), self.token.as_str().into());
    }

    /// The token that [`Marker::note_on`] has left.
    pub fn noted_on(object: &Object) -> Option<&str> {
        object.private.get(Self::FOUND_BY)?.as_str()
    }
}

/// A running create, update or delete. The engine enforces its timeout.
pub struct Operation {
    pub marker: Marker,
    /// The whole stack is being destroyed.
    pub destroying: bool,
    pub reporter: Arc<dyn Reporter>,
}

#[async_trait]
pub trait Reporter: Send + Sync {
    fn progress(&self, progress: Progress);

    async fn note(&self, notes: Attributes) -> Result<()>;
}

impl Operation {
    pub fn waiting_for(&self, what: impl Into<String>) {
        self.reporter.progress(Progress::Waiting(what.into()));
    }

    /// Repeats a request for as long as it fails for a reason that may pass, up to `patience`.
    pub async fn retrying<T, F: Future<Output = Result<T>>>(
        &self,
        (patience, pause): (Duration, Duration),
        may_pass: fn(&Error) -> bool,
        request: impl Fn() -> F,
    ) -> Result<T> {
        let began = Instant::now();
        loop {
            match request().await {
                Err(error) if may_pass(&error) && began.elapsed() < patience => {
                    self.waiting_for(format!("another try, since {error}"));
                }
                result => return result,
            }
            tokio::time::sleep(pause).await;
        }
    }

    /// Makes `notes` durable for `recover`, in place of earlier ones. In an update or delete, only a resumable
    /// type has notes: they join the stored object's `private`, and leave it unfinished.
    pub async fn note(&self, notes: Attributes) -> Result<()> {
        self.reporter.note(notes).await
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Error {
    /// What failed, with the other side's own words and request id.
    pub message: String,
    pub hint: Option<String>,
    /// The attribute at fault, if one is.
    pub path: Option<Path>,
    /// The other side answered no, so nothing can still come of the request.
    pub refused: bool,
}

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), hint: None, path: None, refused: false }
    }

    #[must_use]
    pub fn hint(self, text: impl Into<Option<String>>) -> Self {
        Self { hint: text.into(), ..self }
    }

    #[must_use]
    pub fn at(self, path: impl Into<Path>) -> Self {
        Self { path: Some(path.into()), ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<Object> for Observed {
    fn from(object: Object) -> Self {
        Self { object, ..Self::default() }
    }
}
