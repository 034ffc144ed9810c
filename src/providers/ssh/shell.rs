//! A command or a shell on a host, joined to a user's streams.

use russh::{ChannelMsg, ChannelReadHalf};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::watch;

use super::Host;
use super::host::exit_status;
use super::transport::SshSession;
use crate::providers::{Error, Result};

/// What a shell reports of a command whose reader has gone.
const BROKEN_PIPE: u32 = 141;

pub struct Window {
    /// As in `TERM`.
    pub kind: String,
    /// Columns and rows.
    pub size: watch::Receiver<(u16, u16)>,
}

pub struct Streams<I, O, E> {
    pub stdin: I,
    pub stdout: O,
    pub stderr: E,
}

impl Host {
    /// Runs `command`, or else a login shell, as the login's user, and gives its exit status. With
    /// a `window` it gets a terminal.
    pub async fn attach(
        &self,
        command: Option<&str>,
        window: Option<Window>,
        streams: Streams<impl AsyncRead + Unpin, impl AsyncWrite + Unpin, impl AsyncWrite + Unpin>,
    ) -> Result<u32> {
        let mut session = self.transport.session().await?;
        let SshSession { input, output, .. } = &mut session;
        if let Some(Window { kind, size }) = &window {
            let (columns, rows) = *size.borrow();
            let asked = input.request_pty(false, kind, columns.into(), rows.into(), 0, 0, &[]).await;
            asked.map_err(|_| self.transport.lost())?;
        }
        let started = match command {
            Some(command) => input.exec(true, command).await,
            None => input.request_shell(true).await,
        };
        started.map_err(|_| self.transport.lost())?;
        // A failure to send shows as the end of the output.
        let typing = async {
            let _ = input.data(streams.stdin).await;
            let _ = input.eof().await;
        };
        let resizing = async {
            let Some(Window { mut size, .. }) = window else { return };
            while size.changed().await.is_ok() {
                let (columns, rows) = *size.borrow_and_update();
                let _ = input.window_change(columns.into(), rows.into(), 0, 0).await;
            }
        };
        tokio::select! {
            status = self.relay(output, streams.stdout, streams.stderr) => status,
            (_, _, never) = async { tokio::join!(typing, resizing, std::future::pending()) } => never,
        }
    }

    async fn relay(
        &self,
        output: &mut ChannelReadHalf,
        mut stdout: impl AsyncWrite + Unpin,
        mut stderr: impl AsyncWrite + Unpin,
    ) -> Result<u32> {
        let mut status = None;
        while let Some(message) = output.wait().await {
            let (stream, data): (&mut (dyn AsyncWrite + Unpin), _) = match message {
                ChannelMsg::Data { data } => (&mut stdout, data),
                ChannelMsg::ExtendedData { data, .. } => (&mut stderr, data),
                ChannelMsg::Close => break,
                ChannelMsg::Failure => {
                    return Err(Error::new(format!("{} refused to run it", self.transport.address)));
                }
                other => {
                    status = exit_status(&other).or(status);
                    continue;
                }
            };
            match stream.write_all(&data).await.and(stream.flush().await) {
                Ok(()) => {}
                Err(cause) if cause.kind() == std::io::ErrorKind::BrokenPipe => return Ok(BROKEN_PIPE),
                Err(cause) => return Err(Error::new(format!("cannot write the output: {cause}"))),
            }
        }
        status.ok_or_else(|| self.transport.lost())
    }
}
