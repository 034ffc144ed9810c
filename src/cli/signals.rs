//! Ctrl-C and SIGTERM. Until this is asked for, they end the process, which is always safe.

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use super::terminal::Terminal;
use crate::lang::Diagnostic;
use crate::stack::Result;

/// Turns true at the first signal. The second ends the process.
pub fn stop_requests(terminal: Terminal) -> Result<watch::Receiver<bool>> {
    let listen =
        |kind| signal(kind).map_err(|cause| Diagnostic::error(format!("cannot listen for signals: {cause}")));
    let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    let (request, requests) = watch::channel(false);
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            if request.send_replace(true) {
                terminal.tell("\nLeft at once. The next run finds whatever was being made.\n");
                std::process::exit(1);
            }
        }
    });
    Ok(requests)
}
