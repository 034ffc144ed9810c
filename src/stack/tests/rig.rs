//! A stack in a temporary folder, driven as the command line would.

use std::cell::RefCell;
use std::collections::BTreeMap;

use tempfile::TempDir;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::watch;

use crate::apply::{Controls, DEFAULT_PARALLELISM, Event, Report};
use crate::lang::Diagnostics;
use crate::plan::{Options, Plan};
use crate::providers::kubeadm::site::{Cluster, Node};
use crate::sandbox::Sandbox;
use crate::stack::{ApplyUi, Connections, FurtherChanges, PlanRequest, Planned, Result, Settings, Stack};
use crate::state::{ObjectKey, Record, Store};

pub struct Rig {
    pub stack: Stack,
    pub store: Store,
    pub folder: TempDir,
}

/// Passes on the events of an apply.
pub struct Listener(UnboundedSender<Event>, RefCell<watch::Sender<bool>>);

impl Listener {
    pub fn new() -> (Self, UnboundedReceiver<Event>) {
        let (sender, receiver) = unbounded_channel();
        (Self(sender, RefCell::new(watch::channel(false).0)), receiver)
    }
}

impl ApplyUi for Listener {
    async fn run(&self, _: &Plan, apply: impl AsyncFnOnce(Controls) -> Result<Report>) -> Result<Report> {
        let stop = self.1.borrow().subscribe();
        apply(Controls { parallelism: DEFAULT_PARALLELISM, events: self.0.clone(), stop }).await
    }

    fn is_stopping(&self) -> bool {
        false
    }

    fn show_further(&self, _: &Plan) {}

    fn confirm_further(&self) -> Result<()> {
        Ok(())
    }
}

pub fn describe(errors: &Diagnostics) -> String {
    let line = |one: &crate::lang::Diagnostic| {
        format!("  {}: {}\n", one.headline, one.detail.as_deref().unwrap_or(""))
    };
    errors.0.iter().map(line).collect()
}

impl Rig {
    pub async fn new(is_simulated: bool) -> Self {
        // Each commit waits for the disk, so the folder is in memory where that can be had.
        let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let settings = Settings {
            folder: folder.path().to_owned(),
            name: "default".into(),
            sandbox: is_simulated,
            environment: BTreeMap::new(),
            variables: Vec::new(),
            notify: |_| {},
        };
        let stack = Stack::open(settings).unwrap();
        if is_simulated {
            assert!(stack.sandbox.set(Sandbox::start(Default::default()).await.unwrap()).is_ok());
        }
        Self { store: stack.open_store("test").unwrap(), stack, folder }
    }

    pub fn sandbox(&self) -> &Sandbox {
        self.stack.sandbox.get().unwrap()
    }

    pub fn configure(&self, text: &str) {
        std::fs::write(self.folder.path().join("main.kp"), text).unwrap();
    }

    pub async fn plan(&self, options: Options) -> Planned {
        let request = PlanRequest { options, ..PlanRequest::default() };
        let planned = self.stack.plan(self.store.state().clone(), &request).await;
        planned.unwrap_or_else(|errors| panic!("cannot plan:\n{}", describe(&errors)))
    }

    /// Gives the errors, of which there are none if it is complete.
    pub async fn apply(&mut self, planned: &mut Planned, listener: &Listener) -> Diagnostics {
        match self.stack.apply(planned, &mut self.store, FurtherChanges::Leave, listener).await {
            Ok((report, _)) => {
                assert_eq!(report.is_complete(), !report.errors.has_errors());
                report.errors
            }
            Err(errors) => errors,
        }
    }

    pub async fn connect(&self, provider: &str) -> Connections {
        self.stack.connect(self.store.state(), provider).await.unwrap()
    }

    pub fn records(&self, kind: &str) -> impl Iterator<Item = (&ObjectKey, &Record)> {
        let all = self.store.state().objects.iter();
        Vec::from_iter(
            all.filter(|(key, _)| &*key.address.kind == kind).map(|(key, record)| (key, &**record)),
        )
        .into_iter()
    }

    pub fn cluster(&self) -> Cluster {
        Cluster::of(&self.records("kubeadm_cluster").next().unwrap().1.object).unwrap()
    }

    pub fn nodes(&self) -> Vec<Node> {
        self.records("kubeadm_node").map(|(_, record)| Node::of(&record.object).unwrap()).collect()
    }
}

/// Runs a test on the simulated clock, with the stack that a debug build needs.
pub fn simulated(test: impl AsyncFnOnce() + Send) {
    let run = || crate::net::virtual_runtime().unwrap().block_on(test());
    std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(64 << 20).spawn_scoped(scope, run).unwrap().join().unwrap();
    });
}
