//! Accepts TCP connections for a source, within a limit, and keeps one's failure from the others.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;

use super::Context;
use crate::config::{Checked, Count, Resource, Section, key, nested, settings};
use crate::fault::{Fault, FaultContext};
use crate::server::{self, Limit};
use crate::wire::stream::{self, Endpoint, Stream};
use crate::wire::tls::Tls;

settings! {
    pub struct Listener {
        /// The address or name to listen on, IPv6 included.
        bind: String = key("bind"),
        /// The port to listen on.
        port: u16 = key("port"),
        connections: Connections = nested(),
    }
}

settings! {
    pub struct Connections {
        /// Most connections at once. A further one is closed.
        pub limit: Count = key("maxConnections").default("10000"),
    }
}

pub fn claim_port(protocol: &str, endpoint: &Endpoint, key: &str, section: &mut Section) -> Checked<()> {
    let port = Resource::Port { protocol: protocol.to_string(), address: endpoint.to_string() };
    match section.claim(port) {
        Some(owner) if endpoint.port != 0 => {
            Err(section.error(key, format!("is {}, which `{owner}` listens on too", endpoint.port)))
        }
        _ => Ok(()),
    }
}

/// Sets up TLS, if there is any. Returns `None` at a stop, or if the peer only looked whether the port is open.
pub async fn open(
    socket: TcpStream,
    tls: Option<&Arc<Tls>>,
    limit: Duration,
    stop: &CancellationToken,
) -> io::Result<Option<Stream>> {
    let Some(tls) = tls else { return Ok(Some(Box::new(socket))) };
    let shake_hands = async {
        match socket.peek(&mut [0]).await {
            Ok(1) => tls.accept(Box::new(socket)).await.map(Some),
            _ => Ok(None),
        }
    };
    Ok(handshake(shake_hands, limit, stop).await?.flatten())
}

/// Returns `None` at a stop.
pub async fn handshake<T>(
    exchange: impl Future<Output = io::Result<T>>,
    limit: Duration,
    stop: &CancellationToken,
) -> io::Result<Option<T>> {
    // Boxed, so that a connection does not carry the memory of its handshake for life.
    match stop.run_until_cancelled(Box::pin(tokio::time::timeout(limit, exchange))).await {
        Some(Ok(opened)) => opened.map(Some),
        Some(Err(_)) => Err(io::Error::new(io::ErrorKind::TimedOut, "the peer stalled in the handshake")),
        None => Ok(None),
    }
}

impl Listener {
    pub fn new(bind: &str, port: u16, connections: &Connections) -> Self {
        Self { bind: bind.to_owned(), port, connections: connections.clone() }
    }

    pub fn endpoint(&self) -> Endpoint {
        Endpoint::new(&self.bind, self.port)
    }

    pub fn claim(&self, section: &mut Section) -> Checked<()> {
        claim_port("tcp", &self.endpoint(), "port", section)
    }

    /// Serves each connection on a task of its own. Those must end soon after `context.stop`.
    pub async fn run<F: Future<Output = io::Result<()>> + Send + 'static>(
        &self,
        context: &Context,
        serve: impl Fn(TcpStream, SocketAddr) -> F,
    ) -> Result<(), Fault> {
        self.accept(self.bind().await?, context, serve).await
    }

    pub async fn bind(&self) -> Result<TcpListener, Fault> {
        self.endpoint().listen().await.context("listen on", self.endpoint())
    }

    /// As [`Self::run`], once the port is bound.
    pub async fn accept<F: Future<Output = io::Result<()>> + Send + 'static>(
        &self,
        listener: TcpListener,
        context: &Context,
        serve: impl Fn(TcpStream, SocketAddr) -> F,
    ) -> Result<(), Fault> {
        let address = listener.local_addr().context("listen on", self.endpoint())?;
        context.started(format_args!("listening on {address}"));
        let serve_and_count = |socket, peer: SocketAddr| {
            let probe = context.probe.clone();
            probe.count(|counters| counters.connections_opened += 1);
            probe.inform(&format!("has a connection from {}", peer.ip().to_canonical()));
            let tuned = stream::tune(&socket);
            let served = serve(socket, peer);
            async move {
                if let Err(fault) = tuned.and(served.await).context("serve", peer) {
                    probe.incident(fault);
                }
                probe.count(|counters| counters.connections_closed += 1);
            }
        };
        let limit = Limit::Close(self.connections.limit.0);
        let report = |fault| context.probe.incident(fault);
        server::accept(listener, limit, context.stop.cancelled(), report, serve_and_count).await;
        Ok(())
    }
}
