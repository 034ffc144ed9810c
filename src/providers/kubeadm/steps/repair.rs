//! The steps of a repair that go beyond a restart.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::MutexGuard;
use tokio::time::{Instant, sleep, timeout};

use super::health::Wanted;
use super::{POLL, Run, connect, etcd};
use crate::net::ErrorKind;
use crate::providers::kubeadm::node::Phase;
use crate::providers::kubeadm::site::{Host, Task, Wait};
use crate::providers::kubeadm::{Context, SERVER, api};
use crate::providers::{Error, NodeKind, ReadJson, Result};

/// How long each remedy is given to work: for SSH to answer, or the node to be back.
const PATIENCE: Duration = Duration::from_secs(120);
const BOOT_PATIENCE: Duration = Duration::from_secs(600);

impl Run<'_> {
    /// The host of a node that is down. One that stays silent is reset by its cloud.
    pub async fn wake(&self) -> Result<Arc<dyn Host>> {
        let Some(server) = self.node.server(&self.cx.environment.inventory) else {
            return connect(self.cx, self.node, Wait::ForBoot(self.cx.operation))
                .await
                .map_err(|error| self.give_up(error));
        };
        // Unless it is off, it may be booting.
        let patience =
            if server.record.object.string("power_state") == "shutoff" { Duration::ZERO } else { PATIENCE };
        match timeout(patience, connect(self.cx, self.node, Wait::ForBoot(self.cx.operation))).await {
            Ok(Err(error)) if error.kind == ErrorKind::Unreachable => {}
            Ok(result) => return result,
            Err(_) => {}
        }
        let _turn = self.take_turn_to_reboot().await?;
        let connection = self.cx.environment.inventory.connection_of(&server)?;
        self.cx.operation.notice("its host does not answer, so its server is rebooted".into());
        connection.machine(SERVER)?.reboot(&server.record.object, self.cx.operation).await?;
        connect(self.cx, self.node, Wait::ForBoot(self.cx.operation))
            .await
            .map_err(|error| self.give_up(error))
    }

    pub(super) async fn reboot_unless_back(&self) -> Result<()> {
        let is_changing = self.node.phase() != Phase::Joined;
        let Context { environment, cluster, .. } = self.cx;
        // A bad setting may keep its API server from starting, and so its kubelet from reporting. That its etcd
        // runs shows that the kubelet starts pods.
        if is_changing
            && self.node.is_control_plane()
            && api::of_node(environment, cluster, self.node).await.is_err()
            && etcd::answers(environment, cluster, self.node).await
        {
            return Ok(());
        }
        // While the API is away, nothing shows that the fault is this node's. Another repair may bring it back.
        let mut problem = self.problem_after(PATIENCE).await;
        if problem.is_err() && !is_changing {
            problem = self.problem_after(PATIENCE).await;
        }
        let Ok(Some(why)) = problem else { return Ok(()) };
        let _turn = self.take_turn_to_reboot().await?;
        self.cx.operation.notice(format!("a restart did not help ({why}), so it is rebooted"));
        self.run(Task::Reboot).await?;
        if is_changing {
            // The change that follows may be the remedy.
            let _ = self.problem_after(PATIENCE).await;
            return Ok(());
        }
        self.await_back().await
    }

    pub(super) async fn await_back(&self) -> Result<()> {
        match self.problem_after(BOOT_PATIENCE).await {
            Ok(None) => Ok(()),
            Ok(Some(why)) => Err(self.give_up(Error::new(format!("it is not back: {why}")))),
            Err(error) => Err(error.of_kind(ErrorKind::Failed)),
        }
    }

    /// A rollout counts on it next. What else it lacks to run pods may come only later in the apply.
    pub(super) async fn allow_to_settle(&self) -> Result<()> {
        timeout(PATIENCE, self.wait(Wanted::Ready)).await.unwrap_or(Ok(()))
    }

    /// Waits for the node to be back, and gives the last look at it.
    async fn problem_after(&self, patience: Duration) -> Result<Option<String>> {
        let (end, mut heartbeats) = (Instant::now() + patience, BTreeSet::new());
        loop {
            let problem = self.problem(Wanted::Back, &mut heartbeats).await;
            match &problem {
                Ok(Some(why)) if Instant::now() < end => {
                    self.cx.operation.waiting_for(format!("the node to be back ({why})"))
                }
                Err(error) if Instant::now() < end => {
                    self.cx.operation.waiting_for(format!("the API ({error})"))
                }
                _ => return problem,
            }
            sleep(POLL).await;
        }
    }

    /// A control plane whose kubelet is down may still have a member that counts, so those reboot one at a time.
    async fn take_turn_to_reboot(&self) -> Result<Option<MutexGuard<'_, ()>>> {
        if self.cx.cluster.kind_of(self.node) != NodeKind::EtcdMember {
            return Ok(None);
        }
        let turn = self.cx.session.reboots.lock().await;
        self.await_quorum_of_others().await.map(|()| Some(turn))
    }

    fn give_up(&self, error: Error) -> Error {
        let hint = self.node.replacement_hint(&self.cx.environment.inventory);
        error.of_kind(ErrorKind::Failed).hint(hint)
    }
}
