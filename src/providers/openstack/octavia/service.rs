//! A member in a rollout: whether it gets traffic, and taking that away for a while.

use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;

use super::locking::BalancerLock;
use super::{member, members, pools};
use crate::providers::json::entries;
use crate::providers::openstack::connection::OpenStack;
use crate::providers::openstack::prelude::*;

pub const HEALTH: &str = "operating_status";
const ENABLED: &str = "admin_state_up";
const POLL: Duration = Duration::from_secs(1);

fn gets_traffic(member: &Json) -> bool {
    member[ENABLED] == true && ["ONLINE", "NO_MONITOR"].contains(&member.string(HEALTH))
}

async fn problem(cx: Context<'_>, member: &Object) -> Result<Option<String>> {
    let (pool, address) = (member.string("pool_id"), member.string("address"));
    let Some(live) = cx.read(&members(pool), member.id()).await? else {
        return Ok(Some(format!("the member at {address} is gone")));
    };
    let serves = match live.string(HEALTH) {
        "ONLINE" | "DRAINING" => true,
        // A new member says so until it is first checked.
        "NO_MONITOR" => !is_monitored(cx, pool).await?,
        _ => *member.at(ENABLED) == false,
    };
    Ok((!serves).then(|| format!("the member at {address} is {}", live.string(HEALTH))))
}

async fn is_monitored(cx: Context<'_>, pool: &str) -> Result<bool> {
    let pool = cx.read(&pools(), pool).await?.unwrap_or_default();
    let Some(monitor) = pool.text("healthmonitor_id") else { return Ok(false) };
    Ok(cx.read(&super::monitors(), monitor).await?.is_some_and(|monitor| monitor[ENABLED] == true))
}

pub struct Members(pub Arc<OpenStack>);

#[async_trait]
impl Serve for Members {
    async fn health(&self, objects: &[&Object]) -> Result<Vec<Health>> {
        let cx = self.0.context(member::KIND)?;
        let problems = try_join_all(objects.iter().map(|member| problem(cx, member))).await?;
        Ok(problems.into_iter().map(Health::unless).collect())
    }

    /// The last member that gets traffic keeps it, since no other could take it.
    async fn withdraw(&self, member: &Object, operation: &Operation) -> Result<()> {
        let cx = self.0.context(member::KIND)?;
        let listed = cx.list(&members(member.string("pool_id")), &[]).await?;
        match listed.iter().any(|other| other.id() != member.id() && gets_traffic(other)) {
            true => enable(cx, member, false, operation).await,
            false => Ok(()),
        }
    }

    async fn await_ready(&self, member: &Object, operation: &Operation) -> Result<()> {
        let cx = self.0.context(member::KIND)?;
        enable(cx, member, *member.at(ENABLED) != false, operation).await?;
        while let Some(why) = problem(cx, member).await? {
            operation.waiting_for(format!("the balancer's health check to pass ({why})"));
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    }
}

async fn enable(cx: Context<'_>, member: &Object, wanted: bool, operation: &Operation) -> Result<()> {
    let members = members(member.string("pool_id"));
    if cx.read(&members, member.id()).await?.is_some_and(|live| live[ENABLED] != wanted) {
        let lock = BalancerLock::take(cx, &member.attributes, operation).await?;
        lock.put(&members, member.id(), entries(json!({ ENABLED: wanted }))).await?;
    }
    Ok(())
}
