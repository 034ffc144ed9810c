//! What every HTTP client of kplan shares: how it is built, and when a request is sent again.

mod client;
mod retry;

pub use client::{Variables, builder, parse_url, root_cause, same_server_redirects};
pub use retry::{Backoff, ErrorKind, Pause, Policy, Retry, retry_after};
