//! The deadline of the operation that a script is part of. The host enforces it, so that it holds even
//! when kplan or the connection is gone.

use std::time::Duration;

use tokio::time::Instant;

tokio::task_local! {
    static DEADLINE: Instant;
}

/// Ends `work` after `limit`, and with it every script that it has started on a host. `None` if it came to that.
pub async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    let timed = tokio::time::timeout(limit, work);
    match Instant::now().checked_add(limit) {
        Some(deadline) => DEADLINE.scope(deadline, timed).await.ok(),
        None => timed.await.ok(),
    }
}

pub(super) fn time_left() -> Option<Duration> {
    DEADLINE.try_with(|deadline| deadline.saturating_duration_since(Instant::now())).ok()
}
