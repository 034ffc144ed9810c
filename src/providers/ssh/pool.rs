//! The connections of one run: one for each host, and one for each bastion.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::credentials::{Credentials, Keyring};
use super::link::{Link, unreachable_hint};
use super::login::{Address, Hop, Identity};
use super::{Host, KnownKeys, Login, Script};
use crate::lang::duration;
use crate::net::ErrorKind;
use crate::providers::{Environment, Error, Operation, Result, locked};

const BRIEF_ATTEMPT: Duration = Duration::from_secs(10);
const LONGEST_ATTEMPT: Duration = Duration::from_secs(30);
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// Where cloud-init is installed but was not started, `status --wait` may never return. Whether it
/// succeeded is not ours to judge: many images end with a harmless error.
const AWAIT_CLOUD_INIT: &str = "
if [ -d /run/cloud-init ] && [ ! -e /run/cloud-init/result.json ] && command -v cloud-init; then
  cloud-init status --wait
fi";

#[derive(Default)]
pub struct Hosts {
    links: Mutex<HashMap<Route, Slot>>,
    keyring: Keyring,
}

#[derive(Clone, Copy)]
pub enum Wait<'a> {
    /// One try of about ten seconds.
    Briefly,
    /// Tries until `connect_timeout` is over, then waits for cloud-init.
    ForBoot(&'a Operation),
}

/// Logins that are equal in this share a connection.
#[derive(PartialEq, Eq, Hash)]
struct Route {
    address: Address,
    via: Option<Address>,
    user: String,
    identity: Identity,
}

/// Locked while one caller connects, so that the others use what it gets.
type Slot = Arc<tokio::sync::Mutex<Option<Arc<Link>>>>;

impl Hosts {
    pub async fn connect(
        &self,
        environment: &Environment,
        login: &Login,
        known: &KnownKeys,
        wait: Wait<'_>,
    ) -> Result<Arc<Host>> {
        if environment.sandbox.is_some() {
            return Err(Error::new(format!("the sandbox connects to no host, so not to {}", login.host)));
        }
        let mut hops = Vec::new();
        for hop in login.bastion.iter().chain([&login.target]) {
            hops.push((hop, self.keyring.credentials(environment, hop).await?));
        }
        let Wait::ForBoot(operation) = wait else {
            return self.attempt(login, &hops, known, BRIEF_ATTEMPT).await;
        };
        operation.waiting_for(format!("SSH on {}", login.host));
        let start = Instant::now();
        loop {
            let left = login.connect_timeout.saturating_sub(start.elapsed());
            let error =
                match self.attempt(login, &hops, known, left.clamp(BRIEF_ATTEMPT, LONGEST_ATTEMPT)).await {
                    Ok(host) => match await_boot(&host, operation).await {
                        // cloud-init may end with a reboot.
                        Err(error) if !host.link.is_alive().await => error,
                        booted => return booted.map(|()| host),
                    },
                    // A host that is still booting fails like this.
                    Err(error) if error.kind == ErrorKind::Unreachable => error,
                    Err(error) => return Err(error),
                };
            if start.elapsed() >= login.connect_timeout {
                let waited = duration::show(login.connect_timeout);
                let message = format!("{}, and `ssh.connect_timeout` ({waited}) is over", error.message);
                return Err(Error { message, ..error });
            }
            operation.waiting_for(format!("SSH on {} ({error})", login.host));
            sleep((start.elapsed() / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
        }
    }

    /// Drops the connections to this host, as when a new server has taken its address.
    pub fn forget(&self, login: &Login) {
        let via = login.bastion.as_ref().map(|bastion| &bastion.address);
        self.links().retain(|route, _| route.address != login.target.address || route.via.as_ref() != via);
    }

    async fn attempt(
        &self,
        login: &Login,
        hops: &[(&Hop, Credentials)],
        known: &KnownKeys,
        limit: Duration,
    ) -> Result<Arc<Host>> {
        let mut via = None;
        for (hop, credentials) in hops {
            let silence = |_| {
                let error = Error::new(format!("{hop} did not answer within {}", duration::show(limit)));
                error.hint(unreachable_hint(hop)).of_kind(ErrorKind::Unreachable)
            };
            via = Some(timeout(limit, self.link(hop, credentials, known, via)).await.map_err(silence)??);
        }
        let link = via.ok_or_else(|| Error::new("the login names no host"))?;
        Ok(Arc::new(Host { link, sudo: login.sudo }))
    }

    async fn link(
        &self,
        hop: &Hop,
        credentials: &Credentials,
        known: &KnownKeys,
        via: Option<Arc<Link>>,
    ) -> Result<Arc<Link>> {
        let route = Route {
            address: hop.address.clone(),
            via: via.as_ref().map(|bastion| bastion.address.clone()),
            user: hop.user.clone(),
            identity: hop.identity.clone(),
        };
        let expected = known.expected(hop);
        let slot = self.links().entry(route).or_default().clone();
        let fits = |link: &Arc<Link>| {
            let [old, new] = [&link.via, &via].map(|via| via.as_ref().map(|bastion| &bastion.key));
            expected.allows(&link.key) && old == new
        };
        // Asked without the lock, or hundreds of callers would wait a round trip each.
        let cached = slot.lock().await.clone().filter(fits);
        if let Some(link) = &cached
            && link.is_alive().await
        {
            return Ok(link.clone());
        }
        let mut slot = slot.lock().await;
        slot.take_if(|link| cached.is_some_and(|dead| Arc::ptr_eq(link, &dead)));
        if let Some(newer) = slot.clone().filter(fits) {
            return Ok(newer);
        }
        Ok(slot.insert(Link::open(hop, credentials, &expected, via).await?.into()).clone())
    }

    fn links(&self) -> MutexGuard<'_, HashMap<Route, Slot>> {
        locked(&self.links)
    }
}

async fn await_boot(host: &Host, operation: &Operation) -> Result<()> {
    let wait = || async {
        operation.waiting_for(format!("cloud-init on {}", host.link.address));
        host.try_run(&Script::new("wait for cloud-init", AWAIT_CLOUD_INIT)).await.map(drop)
    };
    host.link.booted.get_or_try_init(wait).await.copied()
}
