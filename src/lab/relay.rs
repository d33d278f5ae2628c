//! The network between two of the demo's tiers: a TCP relay on loopback that can be made to fail.

use std::future::pending;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::retry::Backoff;
use crate::server::{self, Limit};

/// About half of what the demo's traffic needs.
const SLOW_BYTES_PER_SECOND: f64 = 28_000.0;
const CONNECTIONS: Limit = Limit::Queue(64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Good,
    Slow,
    /// It accepts, and passes nothing on.
    Hung,
    /// Nothing listens.
    Down,
}

/// Relays to `port` for ever.
pub async fn run(
    listener: std::net::TcpListener,
    port: u16,
    mut condition: watch::Receiver<Condition>,
) -> io::Result<()> {
    let own = listener.local_addr()?;
    let target = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    listener.set_nonblocking(true)?;
    let mut listener = TcpListener::from_std(listener)?;
    loop {
        let for_connections = condition.clone();
        let serve = |client, _| pass_on(client, target, for_connections.clone());
        tokio::select! {
            () = server::accept(listener, CONNECTIONS, pending(), drop, serve) => {}
            _ = condition.wait_for(|now| *now == Condition::Down) => {}
        }
        condition.wait_for(|now| *now != Condition::Down).await.map_err(io::Error::other)?;
        // An outgoing connection may have been given the port for a moment.
        listener = until_ok(|| TcpListener::bind(own)).await;
    }
}

async fn until_ok<T, F: Future<Output = io::Result<T>>>(attempt: impl Fn() -> F) -> T {
    let mut backoff = Backoff::new(Duration::from_millis(50), Duration::from_millis(500));
    loop {
        if let Ok(value) = attempt().await {
            return value;
        }
        tokio::time::sleep(backoff.next_delay()).await;
    }
}

async fn pass_on(
    mut client: TcpStream,
    target: SocketAddr,
    mut condition: watch::Receiver<Condition>,
) -> io::Result<()> {
    // The agent starts its sinks a moment before its collectors listen.
    let mut server = until_ok(|| TcpStream::connect(target)).await;
    client.set_nodelay(true).and_then(|()| server.set_nodelay(true))?;
    let (mut from_client, mut to_client) = client.split();
    let (mut from_server, mut to_server) = server.split();
    let forward = async {
        let mut buffer = vec![0; 8 << 10];
        loop {
            let length = from_client.read(&mut buffer).await?;
            let now = *condition.wait_for(|now| *now != Condition::Hung).await.map_err(io::Error::other)?;
            if length == 0 {
                return Ok(());
            }
            if now == Condition::Slow {
                tokio::time::sleep(Duration::from_secs_f64(length as f64 / SLOW_BYTES_PER_SECOND)).await;
            }
            to_server.write_all(&buffer[..length]).await?;
        }
    };
    tokio::select! {
        ended = forward => ended,
        ended = tokio::io::copy(&mut from_server, &mut to_client) => ended.map(drop),
    }
}
