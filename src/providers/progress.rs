//! What a running operation says of itself.

pub enum Progress {
    /// Completes "waiting for …". It is shown live, and in the error after a timeout.
    Waiting(String),
    /// A line that stays printed.
    Notice(String),
    Transfer {
        done: u64,
        total: Option<u64>,
    },
}
