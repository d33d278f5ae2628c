//! Accepts the connections of one port, within its own limit and that on handles.

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use socket2::SockRef;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::handles::{self, Handle};
use crate::fault::Fault;
use crate::retry::Backoff;

/// How many connections the kernel holds for a port until they are accepted.
pub const BACKLOG: u32 = 1024;
/// A connection that waits is reported again and again, since its sender's lines are not read.
const REPORT_INTERVAL: Duration = Duration::from_secs(2);

/// How many connections may be open at once, and what becomes of a further one.
#[derive(Clone, Copy)]
pub enum Limit {
    /// It waits in the kernel's backlog.
    Queue(usize),
    Close(usize),
}

/// The connections of one port, each on a task of its own. Dropping it ends them.
#[derive(Default)]
pub struct OpenConnections(JoinSet<()>);

impl OpenConnections {
    pub fn spawn(&mut self, served: impl Future + Send + 'static) {
        let handle = Handle::take();
        self.0.spawn(async move {
            served.await;
            drop(handle);
        });
    }

    /// `report` gets each connection that could not be taken, or not at once.
    pub async fn accept_until<F: Future + Send + 'static>(
        &mut self,
        listener: &TcpListener,
        limit: Limit,
        stop: impl Future<Output = ()>,
        report: impl Fn(Fault),
        serve: impl Fn(TcpStream, SocketAddr) -> F,
    ) {
        let address = listener.local_addr().map_or_else(|_| "a port".into(), |address| address.to_string());
        let (Limit::Queue(most) | Limit::Close(most)) = limit;
        let mut stop = pin!(stop);
        let mut backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(1));
        loop {
            let accepted = tokio::select! {
                biased;
                () = &mut stop => return,
                Some(_) = self.0.join_next() => continue,
                accepted = listener.accept() => accepted,
            };
            let (socket, peer) = match accepted {
                Ok(accepted) => accepted,
                // This happens when handles run out, and trying again at once would only spin.
                Err(error) => {
                    report(Fault::io("accept on", &address, &error));
                    tokio::time::sleep(backoff.next_delay()).await;
                    continue;
                }
            };
            backoff.reset();
            if let Some(cause) = self.why_full(most) {
                let fault = Fault::new("serve", peer, cause);
                report(fault.clone());
                if let Limit::Close(_) = limit {
                    continue;
                }
                let room = async {
                    while tokio::time::timeout(REPORT_INTERVAL, self.room(most)).await.is_err() {
                        report(fault.clone());
                    }
                };
                tokio::select! {
                    () = room => {}
                    // It cannot go back into the backlog.
                    () = &mut stop => return self.spawn(serve(socket, peer)),
                }
            }
            self.spawn(serve(socket, peer));
        }
    }

    /// Serves the connections that wait in the backlog of a port that is about to close.
    pub async fn accept_waiting<F: Future + Send + 'static>(
        &mut self,
        listener: &TcpListener,
        serve: impl Fn(TcpStream, SocketAddr) -> F,
    ) {
        for _ in 0..=BACKLOG {
            while !handles::has_room(self.0.len()) && self.0.join_next().await.is_some() {}
            let accepted =
                accept_now(listener).and_then(|(socket, peer)| Ok((TcpStream::from_std(socket)?, peer)));
            let Ok((socket, peer)) = accepted else { return };
            self.spawn(serve(socket, peer));
        }
    }

    pub async fn closed(mut self) {
        while self.0.join_next().await.is_some() {}
    }

    fn why_full(&self, most: usize) -> Option<String> {
        if self.0.len() >= most {
            return Some(format!("{most} connections are open, which is the limit (maxConnections)"));
        }
        (!handles::has_room(self.0.len())).then(|| {
            format!(
                "connections have used up their share of {} file handles (ulimit -n)",
                handles::process_limit()
            )
        })
    }

    async fn room(&mut self, most: usize) {
        loop {
            let open = self.0.len();
            tokio::select! {
                Some(_) = self.0.join_next() => {}
                () = handles::room(open), if open < most => return,
            }
        }
    }
}

/// Asks the kernel itself, since tokio tries nothing until its poller has seen the connection.
pub fn accept_now(listener: &TcpListener) -> io::Result<(std::net::TcpStream, SocketAddr)> {
    let (socket, peer) = SockRef::from(listener).accept()?;
    socket.set_nonblocking(true)?;
    Ok((socket.into(), peer.as_socket().ok_or(io::ErrorKind::InvalidData)?))
}
