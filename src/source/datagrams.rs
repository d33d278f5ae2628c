//! Receives UDP for a source. While the channel is full, datagrams wait in the socket's buffer. The
//! kernel drops what does not fit there, and its count becomes the source's.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::net::UdpSocket;

use super::Context;
use crate::config::{Checked, Count, Section, key, settings};
use crate::event::BatchBuilder;
use crate::fault::{Fault, FaultContext};
use crate::sys;
use crate::wire::stream::Endpoint;

const MAX_DATAGRAM_BYTES: usize = 65_535;
const BATCH_SIZE: usize = 100;
const COUNT_INTERVAL: Duration = Duration::from_millis(500);

settings! {
    pub struct Datagrams {
        /// The port to listen on.
        port: u16 = key("port"),
        /// Bytes of datagrams that can wait for room in the channel. The kernel cuts it to `net.core.rmem_max`.
        buffer_bytes: Count<{ 1 << 30 }> = key("receiveBufferBytes").default("8388608"),
    }
}

impl Datagrams {
    pub fn endpoint(&self, host: &str) -> Endpoint {
        Endpoint::new(host, self.port)
    }

    pub fn claim(&self, host: &str, section: &mut Section) -> Checked<()> {
        super::listener::claim_port("udp", &self.endpoint(host), "port", section)
    }

    pub async fn run(&self, host: &str, context: &Context, unpack: impl Unpack) -> Result<(), Fault> {
        let endpoint = self.endpoint(host);
        let socket = self.bind(&endpoint).await.context("listen on", &endpoint)?;
        context.started(format_args!(
            "listening on UDP {}",
            socket.local_addr().context("listen on", &endpoint)?
        ));
        let mut known_drops = 0;
        let mut count_drops = || {
            let total = sys::dropped_datagrams(&socket).unwrap_or(known_drops);
            let new = u64::from(total.wrapping_sub(std::mem::replace(&mut known_drops, total)));
            if new > 0 {
                context.probe.count(|counters| counters.lost += new);
                let cause = "datagrams came while the receive buffer was full, and are lost";
                context.probe.incident(Fault::new("keep up on", &endpoint, cause));
            }
        };
        let counting = async {
            loop {
                tokio::time::sleep(COUNT_INTERVAL).await;
                count_drops();
            }
        };
        let received = tokio::select! {
            received = self.receive(&socket, context, unpack) => received,
            never = counting => never,
        };
        count_drops();
        received.context("receive on", &endpoint)
    }

    async fn bind(&self, endpoint: &Endpoint) -> io::Result<UdpSocket> {
        let socket = UdpSocket::bind(endpoint.local_address().await?).await?;
        socket2::SockRef::from(&socket).set_recv_buffer_size(self.buffer_bytes.0)?;
        Ok(socket)
    }

    async fn receive(
        &self,
        socket: &UdpSocket,
        context: &Context,
        mut unpack: impl Unpack,
    ) -> io::Result<()> {
        let mut buffer = vec![0; MAX_DATAGRAM_BYTES];
        // At a stop what is waiting is still taken, but a sender cannot keep that going for ever.
        let mut left_at_stop = 2 * self.buffer_bytes.0;
        while left_at_stop > 0 {
            let is_stopping =
                context.stop.run_until_cancelled(socket.readable()).await.transpose()?.is_none();
            let mut batch = BatchBuilder::default();
            let mut taken = 0;
            // Datagrams count too, or a flood of those that hold no event would never let this yield.
            while batch.len().max(taken) < BATCH_SIZE {
                let (length, sender) = match socket.try_recv_from(&mut buffer) {
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                    received => received?,
                };
                taken += 1;
                // The kernel charges at least this much for a datagram.
                left_at_stop = left_at_stop.saturating_sub(if is_stopping { length.max(256) } else { 0 });
                unpack.unpack(&buffer[..length], sender, &mut batch).await;
            }
            if batch.len() > 0 {
                context.put_or_overdraw(batch.finish(), None).await;
            }
            if is_stopping && taken == 0 {
                break;
            }
            tokio::task::coop::consume_budget().await;
        }
        Ok(())
    }
}

/// Turns a datagram into events.
pub trait Unpack: Send {
    fn unpack(
        &mut self,
        datagram: &[u8],
        sender: SocketAddr,
        batch: &mut BatchBuilder,
    ) -> impl Future<Output = ()> + Send;
}
