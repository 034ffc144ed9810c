//! Handles Ctrl-C, SIGTERM and SIGHUP for the commands that can stop gracefully. In other commands they end
//! the process, which is always safe.

use std::process::Command;

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use super::terminal::eprint;
use crate::lang::Code;
use crate::stack::Result;

/// Turns true at the first signal. The second ends the process.
pub fn stop_requests() -> Result<watch::Receiver<bool>> {
    let listen =
        |kind| signal(kind).map_err(|cause| Code::Io.error(format!("cannot listen for signals: {cause}")));
    let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    let (request, requests) = watch::channel(false);
    if !ignores_hangups() {
        // A terminal that closes sends it more than once, so it never counts as the second signal.
        let (mut hangup, request) = (listen(SignalKind::hangup())?, request.clone());
        tokio::spawn(async move {
            while hangup.recv().await.is_some() {
                request.send_replace(true);
            }
        });
    }
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            if request.send_replace(true) {
                eprint("\nLeft at once. The next run finds whatever was being made.\n");
                std::process::exit(1);
            }
        }
    });
    Ok(requests)
}

/// Whether SIGHUP is ignored, as under `nohup`. A handler would undo that. A child process inherits the
/// setting, so this sends the signal to one.
fn ignores_hangups() -> bool {
    Command::new("/bin/sh").args(["-c", "kill -s HUP $$"]).env_clear().status().is_ok_and(|end| end.success())
}
