//! Faults at random. A request's fate depends on the seed and on how many like it came before, and
//! so not on how parallel operations happen to interleave.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::*;

const FAILURES: [Fault; 13] = [
    Fault::Refuse(500),
    Fault::Refuse(503),
    Fault::Throttle(0),
    Fault::Conflict,
    Fault::Misroute,
    Fault::Reset,
    Fault::LoseReply,
    Fault::LoseReply,
    Fault::FailAfter(500),
    Fault::FailAfter(504),
    Fault::Truncate,
    Fault::Halve,
    Fault::ExpireToken,
];
const ODDITIES: [Fault; 4] =
    [Fault::Delay(Duration::from_millis(30)), Fault::Reorder, Fault::ShrinkPage, Fault::IgnoreFilters];

/// This share of all requests fails, and as many of the others get an odd answer.
pub fn weather(seed: u64, share: f64) -> impl FnMut(&Asked) -> Option<Fault> + Send + 'static {
    let mut seen = HashMap::<String, u32>::new();
    move |asked| {
        let words = asked.url.path().split('/').filter(|part| part.len() < 32 && !part.starts_with('t'));
        let shape = format!("{} {}", asked.method, String::from_iter(words));
        let mut hasher = DefaultHasher::new();
        (seed, &shape, *seen.entry(shape.clone()).and_modify(|count| *count += 1).or_default())
            .hash(&mut hasher);
        let mut dice = StdRng::seed_from_u64(hasher.finish());
        let faults = [&FAILURES[..], &ODDITIES].into_iter().find(|_| dice.random_bool(share))?;
        match faults[dice.random_range(0..faults.len())] {
            // At a login, a 404 is rightly taken for a wrong address.
            Fault::Misroute if asked.is_login() => Some(Fault::Refuse(502)),
            // Only its words say that this conflict passes, and the answer to a HEAD has none.
            Fault::Conflict if asked.method == "HEAD" => Some(Fault::Refuse(503)),
            fault => Some(fault),
        }
    }
}

/// Adds a kill at the write of this number, counted from 0.
pub fn with_kill(
    (mut number, kill): (usize, Fault),
    mut rule: impl FnMut(&Asked) -> Option<Fault> + Send + 'static,
) -> impl FnMut(&Asked) -> Option<Fault> + Send + 'static {
    move |asked| {
        let is_due = asked.is_write() && number == 0;
        number = number.wrapping_sub(asked.is_write().into());
        if is_due { Some(kill) } else { rule(asked) }
    }
}
