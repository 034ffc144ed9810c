//! One writer per balancer. Any change to a part makes the whole balancer immutable until it is
//! done, so each writer first takes that balancer's lock.

use tokio::sync::OwnedMutexGuard;

use super::{STATUS, balancers, listeners, parent, pools};
use crate::providers::locked;
use crate::providers::openstack::prelude::*;

/// The right to change a balancer that has no change pending.
pub struct BalancerLock<'a> {
    cx: Context<'a>,
    operation: &'a Operation,
    id: String,
    /// As it was when the lock was taken. `None` if it is gone.
    balancer: Option<Json>,
    _lock: OwnedMutexGuard<()>,
}

impl<'a> BalancerLock<'a> {
    /// Waits for the balancer that an object with these attributes is, or is in.
    pub async fn take(cx: Context<'a>, object: &Attributes, operation: &'a Operation) -> Result<Self> {
        let id = balancer_of(cx, object).await?;
        operation.waiting_for("other changes to the load balancer");
        let lock = cx.lock(&balancers().member(&id)).await;
        let balancer = wait_idle(cx, &id).await?;
        Ok(Self { cx, operation, id, balancer, _lock: lock })
    }

    /// Refuses a balancer that takes no changes. Octavia would say "immutable", as it does of a busy one.
    pub fn require_active(&self) -> Result<()> {
        let refusal = match self.balancer.as_ref().map(|balancer| balancer.string(STATUS)) {
            Some("ACTIVE") => return Ok(()),
            Some(status) => {
                Error::refused(format!("the load balancer {} is in {status}, and takes no changes", self.id))
                    .hint("Replace it, or ask the cloud's operator to fail it over.")
            }
            None => Error::refused("the load balancer, listener or pool that it belongs to does not exist"),
        };
        Err(refusal)
    }

    /// Waits until what was just asked for has been done.
    pub async fn wait_applied(&self) -> Result<()> {
        self.operation.waiting_for("the load balancer to take the change");
        let balancer = wait_idle(self.cx, &self.id).await?.ok_or_else(|| balancers().not_found(&self.id))?;
        balancers().failure(&balancer).map_or(Ok(()), |why| Err(Error::refused(why)))
    }

    /// Creates a part, and gives its document once it is ready.
    pub async fn post(&self, collection: &Collection, body: Attributes) -> Result<Json> {
        self.require_active()?;
        let made = self.cx.create(collection, body, &self.operation.marker).await?;
        self.wait_applied().await?;
        self.cx.wait_ready(collection, made.id(), self.operation).await
    }

    /// Changes fields, and gives the document once it is ready.
    pub async fn put(&self, collection: &Collection, id: &str, body: Attributes) -> Result<Json> {
        if !body.is_empty() {
            self.require_active()?;
            self.cx.put(collection.service, collection.member(id), &collection.wrap(body)).send().await?;
            self.wait_applied().await?;
        }
        self.cx.wait_ready(collection, id, self.operation).await
    }

    /// Whether the parts are gone with the balancer, or will be. Nothing can be deleted from one in
    /// ERROR, but if it is ours, it is broken, and the plan deletes it with all that it holds.
    fn will_be_deleted(&self) -> bool {
        let is_ours = |balancer: &Json| {
            locked(self.cx.managed).contains(&self.id)
                || balancers()
                    .marking
                    .find(balancer)
                    .is_some_and(|marker| marker.stack_id == self.cx.stack_id())
        };
        self.balancer.as_ref().is_none_or(|balancer| balancer[STATUS] == "ERROR" && is_ours(balancer))
    }
}

/// Empty if what the object belongs to is gone.
async fn balancer_of(cx: Context<'_>, object: &Attributes) -> Result<String> {
    let above = match ["loadbalancer_id", "pool_id", "listener_id"].map(|name| object.text(name)) {
        [Some(id), ..] => return Ok(id.to_owned()),
        [_, Some(id), _] => cx.read(&pools(), id).await?,
        [.., Some(id)] => cx.read(&listeners(), id).await?,
        _ => return Ok(object.id().to_owned()),
    };
    Ok(parent(&above.unwrap_or_default(), "loadbalancers").to_owned())
}

async fn wait_idle(cx: Context<'_>, id: &str) -> Result<Option<Json>> {
    let is_pending = |balancer: &Json| balancer.string(STATUS).starts_with("PENDING_");
    cx.poll(&balancers(), id, |found| Ok((!found.as_ref().is_some_and(is_pending)).then_some(found))).await
}

pub async fn create(cx: Context<'_>, planned: &Attributes, operation: &Operation) -> Result<Object> {
    let body = lifecycle::body(cx, None, planned);
    let document =
        BalancerLock::take(cx, planned, operation).await?.post(&cx.collection(planned), body).await?;
    lifecycle::written(cx, document, None, planned).await
}

pub async fn update(cx: Context<'_>, update: Update<'_>) -> Result<Object> {
    let Update { prior, planned, operation } = update;
    let lock = BalancerLock::take(cx, planned, operation).await?;
    let document = lock.put(&cx.collection(planned), prior.id(), changes(cx, update)).await?;
    drop(lock);
    lifecycle::written(cx, document, Some(prior), planned).await
}

/// The body of an update.
pub fn changes(cx: Context<'_>, update: Update<'_>) -> Attributes {
    let mut body = lifecycle::changes(cx, update);
    // Octavia unsets with null, and checks the empty string as it would any value.
    for (_, value) in body.iter_mut().filter(|(field, _)| !["name", "description"].contains(&field.as_str()))
    {
        if *value == "" {
            *value = Json::Null;
        }
    }
    body
}

pub async fn delete(cx: Context<'_>, prior: &Object, operation: &Operation) -> Result<()> {
    let collection = &cx.collection(&prior.attributes);
    let lock = BalancerLock::take(cx, &prior.attributes, operation).await?;
    if lock.will_be_deleted() {
        return Ok(());
    }
    lock.require_active()?;
    if cx.delete(collection.service, collection.member(prior.id())).optional().await?.is_none() {
        return Ok(());
    }
    lock.wait_applied().await?;
    // The balancer is at rest, so a part that is still in ERROR will stay.
    cx.poll(collection, prior.id(), |left| match left {
        None => Ok(Some(())),
        Some(part) => collection.failure(&part).map_or(Ok(None), |why| Err(Error::new(why))),
    })
    .await
}
