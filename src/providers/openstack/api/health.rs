//! What a run has learnt of each service: whether its word can be trusted, and when it is in trouble.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::{Cloud, Failure, Service, locked};
use crate::lang::duration;
use crate::providers::Error;

/// Shorter trouble passes without a word.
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
    pub fn report(&self, service: Service, failure: &Failure, so_far: Duration, left: Duration) {
        let mut reported = locked(&self.reported);
        if so_far >= NOTICEABLE && reported.get(&service).is_none_or(|last| last.elapsed() >= BETWEEN_NOTICES)
        {
            reported.insert(service, Instant::now());
            let (name, left) = (service.name(), duration::show(Duration::from_secs(left.as_secs().max(1))));
            tracing::warn!("Waiting for {name}, which gives {}, for up to {left} more.", failure.outcome());
        }
    }
}

impl Cloud {
    /// A wrong endpoint, or a proxy that has lost its route, says 404 to everything. To believe that
    /// would be to forget objects that exist, and make them again.
    pub(super) async fn vouch_for(&self, service: Service, not_found: &Failure) -> Result<(), Failure> {
        let is_known = !not_found.is_stray() && locked(&self.0.health.answering).contains(&service);
        let Some(path) = service.short_list().filter(|_| !is_known) else { return Ok(()) };
        match self.get(service, path).send().await {
            Err(failure) if failure.is(404) => {
                let (name, endpoint) = (service.name(), self.session().endpoint(service)?);
                let error = Error::new(format!("{name} answers 404 to everything at {endpoint}"));
                let hint = "Nothing is taken to be gone. Check any endpoint override, or try again later.";
                Err(error.hint(hint.to_owned()).into())
            }
            Err(failure) if failure.is_transient() => Err(failure),
            // A refusal is the service's own too.
            _ => Ok(()),
        }
    }
}
