//! What a run has learnt of each service: whether its 404 can be believed, and when it was last reported as down.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::{Cloud, Service, errors, locked};
use crate::lang::duration;
use crate::net::{ErrorKind, Pause};
use crate::providers::{Error, Result};

/// A shorter outage is not reported.
const NOTICEABLE: Duration = Duration::from_secs(5);
const BETWEEN_NOTICES: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Health {
    answering: Mutex<BTreeSet<Service>>,
    reported: Mutex<BTreeMap<Service, Instant>>,
}

impl Health {
    pub fn has_answered(&self, service: Service) {
        locked(&self.answering).insert(service);
    }

    /// The service's own words are left out, since nothing here could take secrets out of them.
    pub fn report(&self, service: Service, error: &Error, pause: Pause) {
        let (so_far, left) = (pause.waited + error.retry_after.unwrap_or_default(), pause.left);
        let mut reported = locked(&self.reported);
        if so_far >= NOTICEABLE && reported.get(&service).is_none_or(|last| last.elapsed() >= BETWEEN_NOTICES)
        {
            reported.insert(service, Instant::now());
            let (name, left) = (service.name(), duration::show(Duration::from_secs(left.as_secs().max(1))));
            tracing::warn!(
                "Waiting for {name}, which gives {}, for up to {left} more.",
                errors::outcome(error)
            );
        }
    }
}

impl Cloud {
    /// Asks for a list that every user of the service may read.
    pub async fn probe(&self, service: Service) -> Result<()> {
        let Some(path) = service.facts().probe else { return Ok(()) };
        self.get(service, format!("{path}?limit=1")).send().await.map(drop)
    }

    /// A wrong endpoint, or a proxy that has lost its route, says 404 to everything. To believe that
    /// would be to forget objects that exist, and make them again.
    pub async fn confirm_not_found(&self, service: Service, not_found: &Error) -> Result<()> {
        let is_known =
            not_found.kind != ErrorKind::Misrouted && locked(&self.0.health.answering).contains(&service);
        if is_known {
            return Ok(());
        }
        match self.probe(service).await {
            Err(error) if error.has_status(404) => {
                let (name, endpoint) = (service.name(), self.session().endpoint(service)?);
                let error = Error::refused(format!("{name} answers 404 to everything at {endpoint}"));
                let hint = "Nothing is taken to be gone. Check any endpoint override, or try again later.";
                Err(error.hint(hint))
            }
            Err(error)
                if matches!(error.kind, ErrorKind::Unreachable | ErrorKind::Busy | ErrorKind::Uncertain) =>
            {
                Err(error)
            }
            // A refusal, too, shows that the service itself is answering.
            _ => Ok(()),
        }
    }
}
