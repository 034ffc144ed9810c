//! A port on loopback that leads to one that only the host can reach.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};

use super::Host;
use crate::providers::{Error, Result};

/// It stops, with all its connections, when dropped.
pub struct Tunnel {
    address: SocketAddr,
    server: JoinHandle<()>,
}

impl Host {
    /// `host` is resolved and dialled by this host.
    pub async fn forward(self: &Arc<Self>, host: &str, port: u16) -> Result<Tunnel> {
        drop(self.transport.reach(host, port).await?);
        let unbound = |cause| Error::new(format!("cannot listen on loopback: {cause}"));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(unbound)?;
        let address = listener.local_addr().map_err(unbound)?;
        let (transport, host) = (self.transport.clone(), host.to_owned());
        let server = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((mut near, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                let (transport, host) = (transport.clone(), host.clone());
                connections.spawn(async move {
                    // The client learns of any failure as its connection closes.
                    if let Ok(mut far) = transport.reach(&host, port).await {
                        let _ = near.set_nodelay(true);
                        let _ = tokio::io::copy_bidirectional(&mut near, &mut far).await;
                    }
                });
            }
        });
        Ok(Tunnel { address, server })
    }
}

impl Tunnel {
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        self.server.abort();
    }
}
