//! etcd's members, through the control planes that stay.

use futures::future::join_all;
use tokio::time::sleep;

use super::{POLL, Run};
use crate::net::ErrorKind;
use crate::providers::kubeadm::cluster::Cluster;
use crate::providers::kubeadm::node::Node;
use crate::providers::kubeadm::site::{self, Etcd, Member, MemberStatus};
use crate::providers::{Environment, Error, Result};

/// A member that answers.
struct Responder {
    etcd: Box<dyn Etcd>,
    status: MemberStatus,
}

async fn ask(environment: &Environment, cluster: &Cluster, node: &Node) -> Option<Responder> {
    let etcd = site::of(environment).etcd(environment, node, &cluster.etcd_ca()).await.ok()?;
    Some(Responder { status: etcd.status().await.ok()?, etcd })
}

async fn ask_all(environment: &Environment, cluster: &Cluster, nodes: &[Node]) -> Vec<Responder> {
    join_all(nodes.iter().map(|node| ask(environment, cluster, node))).await.into_iter().flatten().collect()
}

pub async fn answers(environment: &Environment, cluster: &Cluster, node: &Node) -> bool {
    ask(environment, cluster, node).await.is_some()
}

pub async fn is_healthy(environment: &Environment, cluster: &Cluster, node: &Node) -> bool {
    ask(environment, cluster, node).await.is_some_and(|responder| responder.status.leader.is_some())
}

/// Whether members say that they have no leader. If none answers, that is not known.
pub async fn has_lost_quorum(environment: &Environment, cluster: &Cluster, nodes: &[Node]) -> bool {
    let answers = ask_all(environment, cluster, nodes).await;
    !answers.is_empty() && answers.iter().all(|responder| responder.status.leader.is_none())
}

/// Whether the `voters` that stay would have a quorum, with `healthy` of them answering.
pub fn keeps_quorum(voters: usize, healthy: usize) -> bool {
    healthy > voters / 2
}

pub fn is_member_of(member: &Member, node: &Node) -> bool {
    member.name == node.name || member.peer_urls.contains(&node.peer_url())
}

/// etcd refuses for a few seconds after any member has joined or left, so every error is worth a retry.
fn transient(error: Error) -> Error {
    error.of_kind(ErrorKind::Busy)
}

/// etcd as the other control planes see it.
struct View {
    /// Those that have a leader. There is one at least.
    responders: Vec<Responder>,
    members: Vec<Member>,
}

impl View {
    async fn of(run: &Run<'_>) -> Result<Self> {
        // One whose join is unfinished may have a vote already. It comes last, since it may be a learner too.
        let mut others = run.cx.cluster.nodes(&run.cx.environment.inventory);
        others.retain(|other| other.is_control_plane() && !other.has_joined() && other.id != run.node.id);
        let mut responders =
            ask_all(run.cx.environment, run.cx.cluster, &[run.others(), others].concat()).await;
        responders.retain(|responder| responder.status.leader.is_some());
        let none = || transient(Error::new("no other etcd member answers and has a leader"));
        let members = responders.first().ok_or_else(none)?.etcd.members().await.map_err(transient)?;
        Ok(Self { responders, members })
    }

    fn member_of(&self, node: &Node) -> Option<&Member> {
        self.members.iter().find(|member| is_member_of(member, node))
    }

    fn answers(&self, member: &Member) -> bool {
        self.responders.iter().any(|responder| responder.status.id == member.id)
    }

    fn require_quorum_without(&self, member: &Member) -> Result<()> {
        let staying = self.members.iter().filter(|other| other.id != member.id && !other.is_learner);
        let (voters, healthy) =
            (staying.clone().count(), staying.filter(|other| self.answers(other)).count());
        let message =
            format!("etcd would lose its quorum: of the {voters} members that would stay, {healthy} answer");
        let refusal = Error::new(message).hint("Repair or replace the control planes that are down first.");
        if keeps_quorum(voters, healthy) { Ok(()) } else { Err(transient(refusal)) }
    }

    async fn remove(&self, member: &Member) -> Result<()> {
        self.require_quorum_without(member)?;
        self.responders[0].etcd.remove_member(member.id).await.map_err(transient)
    }
}

impl Run<'_> {
    pub(super) async fn own_etcd(&self) -> Result<Box<dyn Etcd>> {
        site::of(self.cx.environment).etcd(self.cx.environment, self.node, &self.cx.cluster.etcd_ca()).await
    }

    /// Makes sure that the others can do without this node, and moves the leadership away from it.
    pub(super) async fn hand_over_leadership(&self) -> Result<()> {
        let view = View::of(self).await?;
        let Some(member) = view.member_of(self.node) else { return Ok(()) };
        view.require_quorum_without(member)?;
        let next = &view.responders[0].status;
        if next.leader == Some(member.id)
            && let Some(leader) = ask(self.cx.environment, self.cx.cluster, self.node).await
        {
            // Without it there is an election, which only takes longer.
            let _ = leader.etcd.move_leader(next.id).await;
        }
        Ok(())
    }

    /// Takes this node's member out, if it has one and the others can do without it.
    pub(super) async fn remove_member(&self) -> Result<()> {
        self.cx.operation.waiting_for("etcd to let its member go");
        let view = View::of(self).await?;
        match view.member_of(self.node) {
            Some(member) => view.remove(member).await,
            None => Ok(()),
        }
    }

    /// Takes out the members that neither state nor the cluster has a node for. They would fail a join.
    pub(super) async fn remove_stale_members(&self) -> Result<()> {
        let (known, view) = (self.cx.cluster.nodes(&self.cx.environment.inventory), View::of(self).await?);
        for member in
            view.members.iter().filter(|member| !known.iter().any(|node| is_member_of(member, node)))
        {
            if member.name.is_empty() || self.api().await?.node(&member.name).await?.is_none() {
                view.remove(member).await?;
            }
        }
        Ok(())
    }

    /// Before this node's member is away for a while, since another may have failed after the rollout's check. With
    /// fewer than three members there is no such quorum, and while etcd is down there is nothing to protect.
    pub(super) async fn await_quorum_of_others(&self) -> Result<()> {
        while let Ok(view) = View::of(self).await {
            let voters = || view.members.iter().filter(|member| !member.is_learner);
            if voters().count() < 3
                || keeps_quorum(voters().count(), voters().filter(|one| view.answers(one)).count())
            {
                break;
            }
            self.cx.operation.waiting_for("the other members of etcd to have a quorum without it");
            sleep(POLL).await;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::keeps_quorum;

    #[test]
    fn more_than_half_must_answer() {
        let holds = [(1, 1), (2, 2), (3, 2), (4, 3)]
            .map(|(voters, healthy)| (keeps_quorum(voters, healthy), keeps_quorum(voters, healthy - 1)));
        assert_eq!(holds, [(true, false); 4]);
        assert!(!keeps_quorum(0, 0));
    }
}
