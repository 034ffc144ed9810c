//! etcd's members, through its JSON gateway on the control planes that stay.

use futures::future::join_all;
use serde_json::{Value as Json, json};

use super::api::{self, insist};
use super::cluster::Cluster;
use super::node::Node;
use super::registration::items;
use super::with_port;
use crate::providers::kubernetes::Client;
use crate::providers::{Environment, Error, Operation, Result};

const CLIENT_PORT: u16 = 2379;
const PEER_PORT: u16 = 2380;

/// A member that answers and has a leader.
struct Survivor {
    client: Client,
    id: Json,
}

async fn survivor(environment: &Environment, cluster: &Cluster, node: &Node) -> Option<Survivor> {
    let access = api::tunnel(environment, node, &cluster.etcd_ca(), CLIENT_PORT, "localhost").await.ok()?;
    let client = Client::new(access, environment).ok()?;
    let status = client.post("/v3/maintenance/status", &json!({})).await.ok()?;
    (status["leader"].is_string() && status["leader"] != "0")
        .then(|| Survivor { client, id: status["header"]["member_id"].clone() })
}

/// Whether the `voters` that stay would have a quorum, with `healthy` of them answering.
pub fn keeps_quorum(voters: usize, healthy: usize) -> bool {
    healthy > voters / 2
}

/// Takes the member of `leaving` out, if it has one and the others can do without it.
pub async fn remove_member(
    environment: &Environment,
    cluster: &Cluster,
    others: &[Node],
    leaving: &Node,
    operation: &Operation,
) -> Result<()> {
    operation.waiting_for("etcd to let its member go");
    // A member that never started has no name yet.
    let peer_url = Json::from(format!("https://{}", with_port(&leaving.address, PEER_PORT)));
    let is_leaving = |member: &&Json| {
        member["name"] == leaving.name.as_str() || items(member, "/peerURLs").contains(&peer_url)
    };
    let attempt = || async {
        let survivors: Vec<_> = join_all(others.iter().map(|node| survivor(environment, cluster, node)))
            .await
            .into_iter()
            .flatten()
            .collect();
        let first =
            survivors.first().ok_or_else(|| Error::new("no other etcd member answers and has a leader"))?;
        let list = first.client.post("/v3/cluster/member/list", &json!({})).await?;
        let Some(member) = items(&list, "/members").iter().find(is_leaving) else { return Ok(()) };
        let staying: Vec<_> = items(&list, "/members")
            .iter()
            .filter(|other| other["ID"] != member["ID"] && other["isLearner"] != true)
            .collect();
        let healthy = staying
            .iter()
            .filter(|other| survivors.iter().any(|survivor| survivor.id == other["ID"]))
            .count();
        if !keeps_quorum(staying.len(), healthy) {
            let message = format!(
                "etcd would lose its quorum: of the {} members that would stay, {healthy} answer",
                staying.len()
            );
            return Err(Error::new(message)
                .hint("Mend or replace the control planes that are down first.".to_owned()));
        }
        first.client.post("/v3/cluster/member/remove", &json!({"ID": member["ID"]})).await.map(drop)
    };
    // etcd refuses for a few seconds after any member has joined or left.
    insist(operation, || async { attempt().await.map_err(|error| Error { refused: false, ..error }) }).await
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
