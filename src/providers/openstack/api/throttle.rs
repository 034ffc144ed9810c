//! How many requests a service is sent at a time: half as many after a 429 or 503, and slowly more again.

use std::sync::Mutex;

use tokio::sync::{Semaphore, SemaphorePermit};

use super::locked;

const MAX_CONCURRENT: usize = 16;
/// More than one, so that a request that hangs does not stop all others.
const MIN_CONCURRENT: usize = 2;

pub(super) struct Throttle {
    permits: Semaphore,
    state: Mutex<State>,
}

struct State {
    limit: usize,
    /// Permits above the limit, which are dropped as they come up.
    excess: usize,
    /// Answers since the limit last changed.
    successes: usize,
    cuts: u64,
}

pub(super) struct Slot<'a> {
    throttle: &'a Throttle,
    _permit: Option<SemaphorePermit<'a>>,
    cuts: u64,
}

impl Default for Throttle {
    fn default() -> Self {
        Self {
            permits: Semaphore::new(MAX_CONCURRENT),
            state: State { limit: MAX_CONCURRENT, excess: 0, successes: 0, cuts: 0 }.into(),
        }
    }
}

impl Throttle {
    pub async fn slot(&self) -> Slot<'_> {
        loop {
            let permit = self.permits.acquire().await.ok();
            let mut state = locked(&self.state);
            if state.excess == 0 {
                return Slot { throttle: self, _permit: permit, cuts: state.cuts };
            }
            state.excess -= 1;
            permit.into_iter().for_each(SemaphorePermit::forget);
        }
    }
}

impl Slot<'_> {
    pub fn release(self, overloaded: bool) {
        let mut state = locked(&self.throttle.state);
        // A request that left before the last cut says nothing of the present limit.
        if self.cuts != state.cuts {
            return;
        }
        if overloaded {
            let limit = (state.limit / 2).max(MIN_CONCURRENT);
            *state = State {
                limit,
                excess: state.excess + state.limit - limit,
                successes: 0,
                cuts: state.cuts + 1,
            };
            return;
        }
        state.successes += 1;
        if state.successes >= state.limit && state.limit < MAX_CONCURRENT {
            (state.limit, state.successes) = (state.limit + 1, 0);
            self.throttle.permits.add_permits(1);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn all_slots(throttle: &Throttle) -> Vec<Slot<'_>> {
        std::iter::from_fn(|| throttle.slot().now_or_never()).collect()
    }

    #[test]
    fn each_refused_wave_halves_the_next_and_each_calm_one_adds_one() {
        let throttle = Throttle::default();
        let wave = |overloaded| all_slots(&throttle).into_iter().map(|slot| slot.release(overloaded)).count();
        let sizes = [false, true, true, true, true, false, false, false].map(wave);
        assert_eq!(sizes, [16, 16, 8, 4, 2, 2, 3, 4]);
        assert_eq!([false; 20].map(wave).last(), Some(&MAX_CONCURRENT));
    }
}
