//! `kplan ssh`: a shell or a command on a node.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use rustix::termios::{self, OptionalActions, Termios};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use super::Context;
use super::args::SshArgs;
use crate::lang::Code;
use crate::providers::ssh::{Streams, Window};
use crate::stack::{Result, Stack};

/// For a terminal that does not know its size.
const DEFAULT_SIZE: (u16, u16) = (80, 24);
/// As a shell reports an end by SIGTERM.
const TERMINATED: u32 = 143;

impl Context {
    pub(super) async fn ssh(&self, stack: &Stack, args: SshArgs) -> Result<ExitCode> {
        let host = stack.host(&args.node).await?;
        self.report_warnings();
        let command = (!args.command.is_empty()).then(|| args.command.join(" "));
        let wants_terminal = args.tty || (command.is_none() && io::stdin().is_terminal());
        let unusable = |cause: io::Error| Code::Io.error(format!("cannot set up the terminal: {cause}"));
        let window = wants_terminal.then(|| self.window()).transpose().map_err(unusable)?;
        // SIGTERM is caught, so that the terminal's mode is restored.
        let mut terminate = signal(SignalKind::terminate()).map_err(unusable)?;
        let is_interactive = wants_terminal && io::stdin().is_terminal();
        let _raw = is_interactive.then(RawMode::enter).transpose().map_err(unusable)?;
        let streams =
            Streams { stdin: tokio::io::stdin(), stdout: tokio::io::stdout(), stderr: tokio::io::stderr() };
        let status = tokio::select! {
            status = host.attach(command.as_deref(), window, streams) => status,
            _ = terminate.recv() => Ok(TERMINATED),
        };
        let status =
            status.map_err(|error| Code::Provider.error(error.to_string()).maybe_hint(error.hint))?;
        Ok(ExitCode::from(u8::try_from(status).unwrap_or(u8::MAX)))
    }

    fn window(&self) -> io::Result<Window> {
        let mut resizes = signal(SignalKind::window_change())?;
        let (sender, size) = watch::channel(size());
        tokio::spawn(
            async move { while resizes.recv().await.is_some() && sender.send(self::size()).is_ok() {} },
        );
        let kind = self.settings.environment.get("TERM").map_or("dumb", String::as_str);
        Ok(Window { kind: kind.to_owned(), size })
    }
}

fn size() -> (u16, u16) {
    let size = termios::tcgetwinsize(io::stdin()).ok().filter(|size| size.ws_col > 0);
    size.map_or(DEFAULT_SIZE, |size| (size.ws_col, size.ws_row))
}

/// While it lives, every key goes to the host, Ctrl-C included.
struct RawMode(Termios);

impl RawMode {
    fn enter() -> io::Result<Self> {
        let before = termios::tcgetattr(io::stdin())?;
        let mut raw = before.clone();
        raw.make_raw();
        termios::tcsetattr(io::stdin(), OptionalActions::Drain, &raw)?;
        Ok(Self(before))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        // The terminal may be gone.
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Drain, &self.0);
    }
}
