//! Accepts TCP connections for a source, within a limit, and keeps one's failure from the others.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::Context;
use crate::config::{Checked, Count, Resource, Section, key, nested, settings};
use crate::fault::{Fault, FaultContext};
use crate::wire::stream::{self, Endpoint, Stream};
use crate::wire::tls::Tls;

/// Accepting fails when handles run out, and trying again at once would only spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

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
    match section
        .claim(Resource::Port { protocol: protocol.to_string(), address: endpoint.to_string() })
        .filter(|_| endpoint.port != 0)
    {
        Some(owner) => {
            Err(section.error(key, format!("is {}, which `{owner}` listens on too", endpoint.port)))
        }
        None => Ok(()),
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
    // Boxed, so that a connection does not carry the memory of its handshake for life.
    let opened = stop.run_until_cancelled(Box::pin(tokio::time::timeout(limit, shake_hands))).await;
    let stalled = |_| io::Error::new(io::ErrorKind::TimedOut, "the peer stalled in the handshake");
    opened.map_or(Ok(None), |opened| opened.map_err(stalled)?)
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
    pub async fn run<F>(
        &self,
        context: &Context,
        serve: impl Fn(TcpStream, SocketAddr) -> F,
    ) -> Result<(), Fault>
    where
        F: Future<Output = io::Result<()>> + Send + 'static,
    {
        self.accept(self.bind().await?, context, serve).await
    }

    pub async fn bind(&self) -> Result<TcpListener, Fault> {
        self.endpoint().listen().await.context("listen on", self.endpoint())
    }

    /// As [`Self::run`], once the port is bound.
    pub async fn accept<F>(
        &self,
        listener: TcpListener,
        context: &Context,
        serve: impl Fn(TcpStream, SocketAddr) -> F,
    ) -> Result<(), Fault>
    where
        F: Future<Output = io::Result<()>> + Send + 'static,
    {
        let (endpoint, probe) = (self.endpoint(), &context.probe);
        context
            .started(format_args!("listening on {}", listener.local_addr().context("listen on", &endpoint)?));
        let mut connections = JoinSet::new();
        loop {
            let accepted = tokio::select! {
                biased;
                () = context.stop.cancelled() => break,
                Some(_) = connections.join_next() => continue,
                accepted = listener.accept() => accepted,
            };
            let (socket, peer) = match accepted.context("accept on", &endpoint) {
                Ok(accepted) => accepted,
                Err(fault) => {
                    probe.incident(fault);
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                    continue;
                }
            };
            if connections.len() >= self.connections.limit.0 {
                let cause = format!(
                    "{} connections are open, which is the limit (maxConnections)",
                    connections.len()
                );
                probe.incident(Fault::new("serve", peer, cause));
                continue;
            }
            probe.count(|counters| counters.connections_opened += 1);
            probe.inform(&format!("has a connection from {}", peer.ip().to_canonical()));
            let (tuned, served, probe) = (stream::tune(&socket), serve(socket, peer), probe.clone());
            connections.spawn(async move {
                if let Err(fault) = tuned.and(served.await).context("serve", peer) {
                    probe.incident(fault);
                }
                probe.count(|counters| counters.connections_closed += 1);
            });
        }
        drop(listener);
        while connections.join_next().await.is_some() {}
        Ok(())
    }
}
