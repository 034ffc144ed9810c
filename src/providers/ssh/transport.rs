//! One logged-in SSH connection, and its channels.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use russh::client::{self, Config, Handle, Handler, Msg};
use russh::keys::{Algorithm, PublicKey, PublicKeyOrCertificate};
use russh::{ChannelOpenFailure, ChannelReadHalf, ChannelStream, ChannelWriteHalf, Preferred};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore};

use super::credentials::Credentials;
use super::host_keys::Expected;
use super::login::{Address, Hop};
use crate::net::ErrorKind;
use crate::providers::{Error, Result};

/// sshd allows ten. Forwarded connections do not count.
const SESSIONS: usize = 8;
const SESSION_TRIES: usize = 20;
const SESSION_PAUSE: Duration = Duration::from_millis(150);
const KEEPALIVE: Duration = Duration::from_secs(15);
const KEEPALIVES_MISSED: usize = 4;
const PING_TIMEOUT: Duration = Duration::from_secs(4);

pub(super) struct Transport {
    pub address: Address,
    pub key: PublicKey,
    /// The bastion, whose connection must last as long as this one.
    pub via: Option<Arc<Transport>>,
    /// Set once cloud-init is known to have finished.
    pub booted: OnceCell<()>,
    handle: Handle<KeyCheck>,
    sessions: Arc<Semaphore>,
    /// Each open session holds a clone.
    open: Arc<()>,
}

/// A channel for one command. It is closed when dropped, which russh's own is not.
pub(super) struct SshSession {
    pub output: ChannelReadHalf,
    pub input: Arc<ChannelWriteHalf<Msg>>,
    permit: Option<OwnedSemaphorePermit>,
    _open: Arc<()>,
}

struct KeyCheck {
    expected: Expected,
    shown: Arc<OnceLock<PublicKey>>,
}

impl Handler for KeyCheck {
    type Error = russh::Error;

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> Result<bool, Self::Error> {
        // Certificates are not among the algorithms that we offer.
        let PublicKeyOrCertificate::PublicKey { key, .. } = shown else { return Ok(false) };
        Ok(self.shown.get_or_init(|| key.clone()) == key && self.expected.allows(key))
    }
}

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

impl Transport {
    pub async fn open(
        hop: &Hop,
        credentials: &Credentials,
        expected: &Expected,
        via: Option<Arc<Transport>>,
    ) -> Result<Self> {
        tracing::debug!("ssh: connecting to {hop} as {}", hop.user);
        let stream: Box<dyn Stream> = match &via {
            Some(bastion) => Box::new(bastion.reach(&hop.address.host, hop.address.port).await?),
            None => Box::new(dial(hop).await?),
        };
        let shown = Arc::new(OnceLock::new());
        let check = KeyCheck { expected: expected.clone(), shown: shown.clone() };
        let handshake = client::connect_stream(config(expected.algorithm()).into(), stream, check).await;
        let (mut handle, key) = match (handshake, shown.get()) {
            (_, Some(key)) if !expected.allows(key) => {
                return Err(expected.mismatch(hop, key));
            }
            (Ok(handle), Some(key)) => (handle, key.clone()),
            (handshake, _) => {
                return Err(no_handshake(hop, handshake.err().unwrap_or(russh::Error::UnknownKey)));
            }
        };
        credentials.offer(&mut handle, &hop.user).await.map_err(|refused| {
            Error::new(format!("{hop} refused the user `{}` with {refused}", hop.user))
                .hint(format!(
                    "Check {}, which depends on the image, and that the public key is in that user's \
                 `authorized_keys`. A server gets it from its `key_pair`.",
                    hop.attribute("user")
                ))
                .of_kind(ErrorKind::Unreachable)
        })?;
        let sessions = Semaphore::new(SESSIONS).into();
        Ok(Self {
            address: hop.address.clone(),
            key,
            via,
            booted: OnceCell::new(),
            handle,
            sessions,
            open: Arc::default(),
        })
    }

    /// Asks the other end, since a host that was switched off has closed nothing.
    pub async fn is_alive(&self) -> bool {
        let answer = tokio::time::timeout(PING_TIMEOUT, self.handle.send_ping()).await;
        matches!(answer, Ok(Ok(()))) && !self.handle.is_closed()
    }

    /// A refusal means "not yet" while another session is open, as the host may allow fewer than
    /// we ask for, and for a moment afterwards, as sshd is late in counting one as closed.
    pub async fn session(&self) -> Result<SshSession> {
        let permit = self.sessions.clone().acquire_owned().await.ok();
        let mut tries_left = SESSION_TRIES;
        while tries_left > 0 {
            match self.handle.channel_open_session().await {
                Ok(channel) => {
                    let (output, input) = channel.split();
                    return Ok(SshSession { output, input: input.into(), permit, _open: self.open.clone() });
                }
                Err(russh::Error::ChannelOpenFailure(_)) => {}
                Err(_) => return Err(self.lost()),
            }
            tries_left = if Arc::strong_count(&self.open) > 1 { SESSION_TRIES } else { tries_left - 1 };
            tokio::time::sleep(SESSION_PAUSE).await;
        }
        let hint = "Check `MaxSessions` in its sshd_config.";
        Err(Error::new(format!("{} allows no session", self.address)).hint(hint))
    }

    /// A TCP connection made from the other end.
    pub async fn reach(&self, host: &str, port: u16) -> Result<ChannelStream<Msg>> {
        let own = &self.address;
        match self.handle.channel_open_direct_tcpip(host, port.into(), "127.0.0.1", 0).await {
            Ok(channel) => Ok(channel.into_stream()),
            Err(russh::Error::ChannelOpenFailure(ChannelOpenFailure::AdministrativelyProhibited)) => {
                let hint = "It needs `AllowTcpForwarding yes` in its sshd_config, and no `restrict` or \
                            `no-port-forwarding` on the key.";
                let message = format!("{own} does not allow forwarding to port {port} of {host}");
                Err(Error::new(message).hint(hint))
            }
            Err(russh::Error::ChannelOpenFailure(_)) => {
                let hint = "Check that something listens there, and that no security group or firewall is in the way.";
                let message = format!("{own} cannot connect to port {port} of {host}");
                Err(Error::new(message).hint(hint).of_kind(ErrorKind::Unreachable))
            }
            Err(_) => Err(self.lost().of_kind(ErrorKind::Unreachable)),
        }
    }

    pub fn lost(&self) -> Error {
        Error::new(format!("the SSH connection to {} was lost", self.address))
    }
}

async fn dial(hop: &Hop) -> Result<TcpStream> {
    let Address { host, port } = &hop.address;
    let stream = TcpStream::connect((host.as_str(), *port)).await.map_err(|cause| {
        let hint = match cause.kind() {
            io::ErrorKind::ConnectionRefused => {
                format!(
                    "Nothing listens on port {port}. Check that sshd runs, and {}.",
                    hop.attribute("port")
                )
            }
            _ => unreachable_hint(hop),
        };
        Error::new(format!("cannot connect to {hop}: {cause}")).hint(hint).of_kind(ErrorKind::Unreachable)
    })?;
    // Only speed depends on it.
    let _ = stream.set_nodelay(true);
    Ok(stream)
}

pub(super) fn unreachable_hint(hop: &Hop) -> String {
    format!(
        "Check {}, that the host is up, and that its security group or firewall lets you in on TCP port {}.",
        hop.attribute("host"),
        hop.address.port
    )
}

fn no_handshake(hop: &Hop, cause: russh::Error) -> Error {
    let error = Error::new(format!("the SSH handshake with {hop} failed: {cause}"));
    match cause {
        russh::Error::NoCommonAlgo { .. } => error,
        _ => error
            .hint(format!("Check that sshd is what listens on port {}.", hop.address.port))
            .of_kind(ErrorKind::Unreachable),
    }
}

fn config(host_key: Option<Algorithm>) -> Config {
    let mut keys = Preferred::DEFAULT.key.into_owned();
    let wanted = |offered: &Algorithm| match &host_key {
        Some(Algorithm::Rsa { .. }) => matches!(offered, Algorithm::Rsa { .. }),
        other => other.as_ref() == Some(offered),
    };
    keys.sort_by_key(|offered| !wanted(offered));
    Config {
        preferred: Preferred { key: keys.into(), ..Preferred::DEFAULT },
        keepalive_interval: Some(KEEPALIVE),
        keepalive_max: KEEPALIVES_MISSED,
        ..Config::default()
    }
}

impl Drop for SshSession {
    fn drop(&mut self) {
        let (input, permit) = (self.input.clone(), self.permit.take());
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move {
                let _ = input.close().await;
                drop(permit);
            });
        }
    }
}
