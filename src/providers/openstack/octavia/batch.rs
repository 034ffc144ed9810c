//! Writes the members of one pool that are ready together with one request.
//!
//! Each writer queues its member and waits for the balancer's lock. Whoever gets the lock first
//! sends all that are queued. A member that the batch does not deal with, for whatever reason, is
//! written alone by its own writer, which so gets an error that is about that member.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Mutex;
use std::time::Duration;

use tokio::sync::oneshot;

use super::locking::BalancerLock;
use super::members;
use crate::providers::locked;
use crate::providers::openstack::prelude::*;

/// Members that become ready at one moment arrive over this much time.
const BATCH_WINDOW: Duration = Duration::from_millis(100);
/// Keeps a request under Octavia's limit on a body, which is 112 KiB by default.
const MAX_BATCH: usize = 100;

/// By the pool's id.
static QUEUES: Mutex<BTreeMap<String, Vec<Entry>>> = Mutex::new(BTreeMap::new());

struct Entry {
    /// Every field, since a batch resets those that are left out.
    member: Attributes,
    /// `None` for a new member.
    id: Option<String>,
    written: oneshot::Sender<String>,
}

pub enum Outcome<'a> {
    /// With the member's id.
    Written(String),
    Alone(BalancerLock<'a>),
}

pub async fn join<'a>(
    cx: Context<'a>,
    planned: &Attributes,
    member: Attributes,
    operation: &'a Operation,
) -> Result<Outcome<'a>> {
    let pool = planned.string("pool_id");
    let (written, mut outcome) = oneshot::channel();
    let entry = Entry { member, id: planned.text("id").map(String::from), written };
    locked(&QUEUES).entry(pool.to_owned()).or_default().push(entry);
    let waiting = async {
        tokio::time::sleep(BATCH_WINDOW).await;
        BalancerLock::take(cx, planned, operation).await
    };
    let lock = tokio::select! {
        biased;
        Ok(id) = &mut outcome => return Ok(Outcome::Written(id)),
        lock = waiting => lock?,
    };
    lock.require_active()?;
    let mut queued = locked(&QUEUES).remove(pool).unwrap_or_default();
    queued.retain(|entry| !entry.written.is_closed());
    while queued.len() > 1 {
        let batch = queued.split_off(queued.len().saturating_sub(MAX_BATCH));
        send(cx, &lock, &members(pool), batch).await?;
    }
    Ok(outcome.try_recv().map_or(Outcome::Alone(lock), Outcome::Written))
}

async fn send(
    cx: Context<'_>,
    lock: &BalancerLock<'_>,
    members: &Collection,
    mut batch: Vec<Entry>,
) -> Result<()> {
    // Octavia matches by address and port, so a batch would take over a member of someone else's.
    let before = cx.list(members, &[]).await?;
    batch.retain(|entry| at_same_endpoint(&before, &entry.member).map(ReadJson::id) == entry.id.as_deref());
    if batch.is_empty() {
        return Ok(());
    }
    let body = json!({"members": Vec::from_iter(batch.iter().map(|entry| &entry.member))});
    match cx.put(members.service, format!("{}?additive_only=true", members.path), &body).send().await {
        Err(error) if error.kind.had_no_effect() => return Ok(()),
        sent => sent?,
    };
    lock.wait_applied().await?;
    let after = cx.list(members, &[]).await?;
    for entry in batch {
        if let Some(member) = at_same_endpoint(&after, &entry.member) {
            // Its writer may have been dropped.
            let _ = entry.written.send(member.id().to_owned());
        }
    }
    Ok(())
}

pub fn at_same_endpoint<'a>(listed: &'a [Json], member: &Attributes) -> Option<&'a Json> {
    let wanted = endpoint(member);
    listed.iter().find(|other| endpoint(*other) == wanted)
}

fn endpoint(member: &impl ReadJson) -> (Option<IpAddr>, u64) {
    (member.string("address").parse().ok(), member.count("protocol_port"))
}
