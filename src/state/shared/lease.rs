//! Taking the lock, and knowing whether it is still held.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Poll;
use std::time::{Duration, Instant, SystemTime};

use super::Log;
use super::log::{Entry, Header, Tip};
use crate::lang::duration;
use crate::state::{Error, Holder, Result, random_id};

/// A store tells the time to the second.
const CLOCK_STEP: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(500);
const MOST_CLAIMS: u32 = 50;

#[derive(Clone, Copy)]
pub(super) struct Moment(Instant, SystemTime);

impl Moment {
    pub fn now() -> Self {
        Self(Instant::now(), SystemTime::now())
    }

    /// The monotonic clock stands still while a laptop sleeps, and the other one can be set back.
    fn elapsed(self) -> Duration {
        self.0.elapsed().max(self.1.elapsed().unwrap_or_default())
    }
}

/// Once lost, it stays lost.
#[derive(Clone)]
pub(in crate::state) struct Lease {
    length: Duration,
    standing: Arc<Mutex<Standing>>,
}

/// When the last entry was sent, or why the lease is lost.
type Standing = std::result::Result<Moment, String>;

impl Lease {
    fn standing(&self) -> MutexGuard<'_, Standing> {
        self.standing.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn check(&self) -> Result<()> {
        let mut standing = self.standing();
        if standing.as_ref().is_ok_and(|sent| sent.elapsed() >= self.length) {
            *standing = Err(format!("its lease of {} was not renewed in time", duration::show(self.length)));
        }
        standing.as_ref().map(drop).map_err(|cause| {
            Error::told(
                format!("this command has lost its lock on the state, and has stopped: {cause}"),
                "Run it again. It will find whatever was being made.",
            )
        })
    }

    /// Takes the outcome of a write, and tells whether the lease still holds.
    pub(super) fn update(&self, outcome: Standing) -> Result<()> {
        let mut standing = self.standing();
        if standing.is_ok() {
            *standing = outcome;
        }
        drop(standing);
        self.check()
    }

    pub async fn lost(self) -> Error {
        let mut ticks = tokio::time::interval(PAUSE);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        std::future::poll_fn(|context| {
            while ticks.poll_tick(context).is_ready() {}
            self.check().err().map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}

pub(super) struct Acquired {
    pub lease: Lease,
    /// The last entry before ours, and our own last.
    pub before: Header,
    pub last: Header,
}

/// A holder is watched until it shows whether it is alive: by writing, or by letting its lease lapse.
pub(super) fn acquire(
    log: &Log,
    holder: &Holder,
    evicted: Option<&Holder>,
    announce: fn(&str),
) -> Result<Acquired> {
    let mut watch = Watch { began: Instant::now(), first: None, lapse: None, announce: Some(announce) };
    for _ in 0..MOST_CLAIMS {
        let (looked, before) = loop {
            let looked = Moment::now();
            match log.tip()? {
                None => break (looked, Header { log: random_id(), ..Header::default() }),
                Some(tip)
                    if tip.header.holder.as_ref() == evicted || watch.is_free(log, &tip, looked.0)? =>
                {
                    break (looked, tip.header);
                }
                Some(_) => {}
            }
        };
        if let Some(last) = claim(log, &before, holder)? {
            let lease = Lease { length: log.terms.lease, standing: Arc::new(Mutex::new(Ok(looked))) };
            return lease.check().map(|()| Acquired { lease, before, last });
        }
        std::thread::sleep(PAUSE.mul_f64(rand::random_range(0.1..1.0)));
    }
    Err(Error::told(
        format!("the lock on {} went to another command each time", log.name),
        "Try again later.",
    ))
}

/// Swift tests the condition when an upload starts, so two that overlap can both succeed, and the later
/// stays. Hence two entries (Lamport's splitter): all who get the second one in have written the first
/// before any of them reads it back, so they read the same, and one at most finds its own.
fn claim(log: &Log, before: &Header, holder: &Holder) -> Result<Option<Header>> {
    let header = Header {
        position: before.position + 1,
        run: random_id(),
        holder: Some(holder.clone()),
        lease_ms: u64::try_from(log.terms.lease.as_millis()).unwrap_or(u64::MAX),
        claim: true,
        ..before.clone()
    };
    let second = Entry {
        header: Header { position: header.position.saturating_add(1), ..header.clone() },
        data: None,
    };
    let first = Entry { header, data: None };
    let stands = || {
        Ok::<_, Error>(log.entry(first.header.position)?.is_some_and(|found| found.header == first.header))
    };
    if !log.append(&first)? {
        return Ok(None);
    }
    log.check_conditions(&first)?;
    // The first look only makes it rare that nobody wins, which costs a lease's wait.
    Ok((stands()? && log.append(&second)? && stands()?).then_some(second.header))
}

struct Watch {
    began: Instant,
    /// The position at which the lock was first seen held.
    first: Option<u64>,
    /// When the lease of the entry at this position is over.
    lapse: Option<(u64, Instant)>,
    announce: Option<fn(&str)>,
}

impl Watch {
    /// If not, it pauses, or gives up.
    fn is_free(&mut self, log: &Log, Tip { header, modified }: &Tip, looked: Instant) -> Result<bool> {
        let Some(holder) = &header.holder else { return Ok(true) };
        let is_alive = header.position > *self.first.get_or_insert(header.position) && !header.claim;
        if is_alive
            && self.began.elapsed() >= log.terms.patience
            && self.lapse.is_none_or(|(at, _)| at != header.position)
        {
            return Err(Error::told(
                format!("the state in {} is locked by {holder}", log.name),
                "That command is still running. Wait for it to end, or set `lock_timeout` in the `state` block.",
            ));
        }
        let lapse = match self.lapse {
            Some((position, lapse)) if position == header.position => lapse,
            _ => {
                let lease = Duration::from_millis(header.lease_ms) + CLOCK_STEP;
                let left = lease.saturating_sub(log.age(*modified)?);
                self.lapse.insert((header.position, Instant::now() + left)).1
            }
        };
        let left = lapse.saturating_duration_since(Instant::now());
        if let Some(announce) = self.announce.take_if(|_| !left.is_zero()) {
            let left = duration::show(left);
            announce(&format!("Waiting for the lock of {holder}. If that has died, it lapses in {left}."));
        }
        std::thread::sleep(left.min(PAUSE));
        Ok(looked >= lapse)
    }
}
