//! etcd's members, through its JSON gateway on the control planes that stay.

use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value as Json, json};
use tokio::time::timeout;

use super::Context;
use super::api;
use super::cluster::Cluster;
use super::node::Node;
use super::node_object;
use super::with_port;
use crate::net::ErrorKind;
use crate::providers::kubernetes::{Client, retry};
use crate::providers::{Environment, Error, Operation, ReadJson, Result};

const CLIENT_PORT: u16 = 2379;
const PEER_PORT: u16 = 2380;
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

/// A member that answers.
struct Responder {
    client: Client,
    id: Json,
    /// `None` while it has none.
    leader: Option<Json>,
}

async fn ask(environment: &Environment, cluster: &Cluster, node: &Node) -> Option<Responder> {
    let access = api::tunnel(environment, node, &cluster.etcd_ca(), CLIENT_PORT, "localhost").await.ok()?;
    let client = Client::new(access, environment).ok()?;
    let status =
        timeout(ANSWER_TIMEOUT, client.post("/v3/maintenance/status", &json!({}))).await.ok()?.ok()?;
    let leader = Some(status["leader"].clone()).filter(|leader| leader.is_string() && leader != "0");
    Some(Responder { client, id: status["header"]["member_id"].clone(), leader })
}

async fn ask_all(environment: &Environment, cluster: &Cluster, nodes: &[Node]) -> Vec<Responder> {
    join_all(nodes.iter().map(|node| ask(environment, cluster, node))).await.into_iter().flatten().collect()
}

pub async fn is_healthy(environment: &Environment, cluster: &Cluster, node: &Node) -> bool {
    ask(environment, cluster, node).await.is_some_and(|responder| responder.leader.is_some())
}

/// Whether members say that they have no leader. If none answers, that is not known.
pub async fn has_lost_quorum(environment: &Environment, cluster: &Cluster, nodes: &[Node]) -> bool {
    let answers = ask_all(environment, cluster, nodes).await;
    !answers.is_empty() && answers.iter().all(|responder| responder.leader.is_none())
}

/// Whether the `voters` that stay would have a quorum, with `healthy` of them answering.
pub fn keeps_quorum(voters: usize, healthy: usize) -> bool {
    healthy > voters / 2
}

pub fn peer_url(node: &Node) -> String {
    format!("https://{}", with_port(&node.address, PEER_PORT))
}

/// A member that never started has no name yet.
fn is_member_of(member: &Json, node: &Node) -> bool {
    member["name"] == node.name.as_str() || member.items("peerURLs").contains(&peer_url(node).into())
}

/// etcd as the control planes that stay see it.
struct View {
    /// Those that have a leader. There is one at least.
    responders: Vec<Responder>,
    members: Vec<Json>,
}

impl View {
    async fn of(environment: &Environment, cluster: &Cluster, others: &[Node]) -> Result<Self> {
        let mut responders = ask_all(environment, cluster, others).await;
        responders.retain(|responder| responder.leader.is_some());
        let first =
            responders.first().ok_or_else(|| Error::new("no other etcd member answers and has a leader"))?;
        let list = first.client.post("/v3/cluster/member/list", &json!({})).await?;
        Ok(Self { members: list.items("members").to_vec(), responders })
    }

    fn require_quorum_without(&self, member: &Json) -> Result<()> {
        let staying =
            self.members.iter().filter(|other| other["ID"] != member["ID"] && other["isLearner"] != true);
        let answers = |other: &&Json| self.responders.iter().any(|responder| responder.id == other["ID"]);
        let (voters, healthy) = (staying.clone().count(), staying.filter(answers).count());
        let message =
            format!("etcd would lose its quorum: of the {voters} members that would stay, {healthy} answer");
        let refusal = Error::new(message).hint("Repair or replace the control planes that are down first.");
        if keeps_quorum(voters, healthy) { Ok(()) } else { Err(refusal) }
    }

    async fn remove(&self, member: &Json) -> Result<()> {
        self.require_quorum_without(member)?;
        self.responders[0]
            .client
            .post("/v3/cluster/member/remove", &json!({"ID": member["ID"]}))
            .await
            .map(drop)
    }
}

/// etcd refuses for a few seconds after any member has joined or left.
async fn retry_any_error<F: Future<Output = Result<()>>>(
    operation: &Operation,
    attempt: impl Fn() -> F,
) -> Result<()> {
    retry(operation, || async { attempt().await.map_err(|error| error.of_kind(ErrorKind::Busy)) }).await
}

/// Makes sure that the others can do without `leaving`, and moves the leadership away from it.
pub async fn prepare_removal(cx: Context<'_>, others: &[Node], leaving: &Node) -> Result<()> {
    let attempt = || async {
        let view = View::of(cx.environment, cx.cluster, others).await?;
        let Some(member) = view.members.iter().find(|member| is_member_of(member, leaving)) else {
            return Ok(());
        };
        view.require_quorum_without(member)?;
        let new_leader = &view.responders[0];
        if new_leader.leader.as_ref() == Some(&member["ID"])
            && let Some(leader) = ask(cx.environment, cx.cluster, leaving).await
        {
            // Without it there is an election, which only takes longer.
            let _ = leader
                .client
                .post("/v3/maintenance/transfer-leadership", &json!({"targetID": new_leader.id}))
                .await;
        }
        Ok(())
    };
    retry_any_error(cx.operation, attempt).await
}

/// Takes the member of `leaving` out, if it has one and the others can do without it.
pub async fn remove_member(cx: Context<'_>, others: &[Node], leaving: &Node) -> Result<()> {
    cx.operation.waiting_for("etcd to let its member go");
    let attempt = || async {
        let view = View::of(cx.environment, cx.cluster, others).await?;
        match view.members.iter().find(|member| is_member_of(member, leaving)) {
            Some(member) => view.remove(member).await,
            None => Ok(()),
        }
    };
    retry_any_error(cx.operation, attempt).await
}

/// Takes out the members that neither state nor the cluster has a node for. They would fail a join.
pub async fn remove_stale_members(cx: Context<'_>, client: &Client, others: &[Node]) -> Result<()> {
    let known = cx.cluster.nodes(&cx.environment.inventory);
    let attempt = || async {
        let view = View::of(cx.environment, cx.cluster, others).await?;
        for member in
            view.members.iter().filter(|member| !known.iter().any(|node| is_member_of(member, node)))
        {
            // One that has never started has no name.
            let name = member.string("name");
            if name.is_empty() || client.get(&node_object::path(name)).await?.is_none() {
                view.remove(member).await?;
            }
        }
        Ok(())
    };
    retry_any_error(cx.operation, attempt).await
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
