//! Reaching a cluster's API: through an SSH tunnel to a control plane, or else straight to its endpoint.

use std::sync::Arc;
use std::time::Duration;

use futures::future::select_ok;
use tokio::time::{sleep, timeout};

use super::cluster::{Cluster, no_control_plane};
use super::node::Node;
use super::{API_PORT, Context};
use crate::net::ErrorKind;
use crate::providers::kubernetes::{Access, Client, retry};
use crate::providers::ssh::{self, Wait};
use crate::providers::tls::pki::Authority;
use crate::providers::{Environment, Error, Result};

/// The user and the group that kplan acts as.
const ADMINISTRATOR: [&str; 2] = ["kplan", "system:masters"];
/// Longer than any apply.
const VALIDITY: Duration = Duration::from_secs(24 * 3600);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(15);
/// How long each route is tried alone, before the next is tried too.
const STAGGER: Duration = Duration::from_secs(2);
pub const POLL: Duration = Duration::from_secs(1);

/// Access to `server` with a new client certificate, which `authority` signs.
pub fn access(
    authority: &Authority,
    server: String,
    [user, group]: [&str; 2],
    validity: Duration,
) -> Result<Access> {
    let issued = authority.issue_client(user, group, validity).map_err(Error::new)?;
    Ok(Access {
        server,
        ca_pem: authority.cert_pem.clone(),
        cert_pem: issued.cert_pem,
        key_pem: issued.key_pem,
        ..Access::default()
    })
}

/// Access to a port on the loopback of a control plane, whose certificate there has `name`.
pub async fn tunnel(
    environment: &Environment,
    node: &Node,
    authority: &Authority,
    port: u16,
    name: &str,
) -> Result<Access> {
    let tunnel =
        ssh::host_of(environment, &node.object, Wait::Briefly).await?.forward("127.0.0.1", port).await?;
    let access = access(authority, format!("https://{}", tunnel.address()), ADMINISTRATOR, VALIDITY)?;
    Ok(Access { server_name: Some(name.into()), keep: Some(Arc::new(tunnel)), ..access })
}

async fn answering(environment: &Environment, access: Access) -> Result<Access> {
    let client = Client::new(access.clone(), environment)?;
    let silent = |_| Error::new("the Kubernetes API did not answer in time").of_kind(ErrorKind::Unreachable);
    timeout(ANSWER_TIMEOUT, client.get("/readyz")).await.map_err(silent)??;
    Ok(access)
}

/// Access to the API server of this control plane, if that is ready.
pub async fn reach_through(environment: &Environment, cluster: &Cluster, node: &Node) -> Result<Access> {
    answering(environment, tunnel(environment, node, &cluster.ca(), API_PORT, "kubernetes").await?).await
}

/// Uses the first route that answers: a tunnel to one of `through`, in their order, or else the endpoint.
pub async fn reach(environment: &Environment, cluster: &Cluster, through: &[Node]) -> Result<Access> {
    let first = through.first().ok_or_else(no_control_plane)?;
    let (authority, url) = (&cluster.ca(), &cluster.url_through(first));
    let first_error = &std::sync::OnceLock::new();
    let api_nodes = (0..=through.len()).map(|position| {
        Box::pin(async move {
            sleep(STAGGER * position as u32).await;
            let result = match through.get(position) {
                Some(node) => reach_through(environment, cluster, node).await,
                None => {
                    async {
                        answering(environment, access(authority, url.clone(), ADMINISTRATOR, VALIDITY)?).await
                    }
                    .await
                }
            };
            result.inspect_err(|error| drop((position == 0).then(|| first_error.set(error.clone()))))
        })
    });
    let last = match select_ok(api_nodes).await {
        Ok((access, _)) => return Ok(access),
        Err(last) => last,
    };
    // The error of the first route is the same in every plan, and is the one to repair. But unless the API
    // itself has refused, another route may soon work.
    let error = first_error.get().cloned().unwrap_or(last);
    Err(if error.status.is_none() { error.of_kind(ErrorKind::Unreachable) } else { error })
}

/// Retries until the API answers, which a plan cannot afford.
pub async fn client(cx: Context<'_>, through: &[Node]) -> Result<Client> {
    through.first().ok_or_else(no_control_plane)?;
    Client::new(retry(cx.operation, || reach(cx.environment, cx.cluster, through)).await?, cx.environment)
}
