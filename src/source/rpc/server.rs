//! Listens for one of the two protocols, and sets up the layers between a socket and its frames.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use async_trait::async_trait;
use tokio::net::TcpStream;

use super::connection;
use super::ip_filter::IpRules;
use crate::config::{Count, Millis, NoEffect, key, nested, settings};
use crate::fault::{Fault, FaultContext};
use crate::source::listener::{self, Listener};
use crate::source::{Context, Source};
use crate::wire::avro::AvroResponder;
use crate::wire::budget::Budget;
use crate::wire::frame::FrameLimits;
use crate::wire::rpc::Responder;
use crate::wire::sasl::{self, Login};
use crate::wire::stream::{self, Compression, Stream};
use crate::wire::thrift::{Encoding, ThriftResponder};
use crate::wire::tls::{Peer, Tls};

/// Answers are a few bytes, so the level hardly matters; this is Flume's.
const DEFLATE_LEVEL: u16 = 6;
const TLS_HANDSHAKE: u8 = 0x16;

settings! {
    pub struct Common {
        pub listener: Listener = nested(),
        /// The largest frame, after inflating. A larger one closes its connection.
        max_frame_bytes: Count<{ 1 << 30 }> = key("maxFrameBytes").default("67108864"),
        /// Most bytes held for frames that are being read or wait for room, over all connections. The one that goes past it is closed.
        max_unfinished_bytes: Count<{ 1 << 40 }> = key("maxUnfinishedBytes").default("536870912"),
        /// Milliseconds that a peer may stall in the middle of a frame or a handshake.
        stall_timeout: Millis = key("stallTimeout").default("30000"),
        /// Connections share the agent's threads.
        _threads: NoEffect = key("threads"),
    }
}

pub struct Server {
    pub common: Common,
    pub tls: Option<Arc<Tls>>,
    pub protocol: Protocol,
}

pub enum Protocol {
    Avro { compression: Compression, rules: Option<IpRules> },
    Thrift { encoding: Encoding, login: Option<Login> },
}

#[async_trait]
impl Source for Server {
    fn takes_origins(&self) -> bool {
        matches!(self.protocol, Protocol::Avro { .. })
    }

    fn target(&self) -> String {
        self.common.listener.endpoint().to_string()
    }

    async fn run(self: Arc<Self>, context: Context) -> Result<(), Fault> {
        // A wrong password or keytab is a fault now, and not the first client's surprise.
        if let Some(tls) = &self.tls {
            tls.context().await?;
        }
        if let Protocol::Thrift { login: Some(login), .. } = &self.protocol {
            login.as_server().await.context("use the keytab", login.keytab.display())?;
        }
        let limits = FrameLimits {
            max_bytes: self.common.max_frame_bytes.0,
            stall: self.common.stall_timeout.0,
            unfinished: Budget::new(self.common.max_unfinished_bytes.0),
        };
        let serve = |socket, peer| self.clone().serve(socket, peer, limits.clone(), context.clone());
        self.common.listener.run(&context, serve).await
    }
}

impl Server {
    async fn serve(
        self: Arc<Self>,
        socket: TcpStream,
        peer: SocketAddr,
        limits: FrameLimits,
        context: Context,
    ) -> io::Result<()> {
        let connected_at = Instant::now();
        let own = context.probe.peers().own.get().cloned();
        let keeps_origins = context.probe.peers().keeps_origins.load(Ordering::Relaxed);
        let responder: Box<dyn Responder> = match &self.protocol {
            Protocol::Avro { rules: Some(rules), .. } if !rules.allow(peer.ip()).await => {
                return Err(io::Error::other("ipFilterRules deny it"));
            }
            Protocol::Avro { .. } => Box::new(AvroResponder::new(own, keeps_origins)),
            Protocol::Thrift { encoding, .. } => Box::new(ThriftResponder::new(*encoding, own)),
        };
        // A peer may connect long before it has anything to send, or only to see that the port is open.
        let mut first = [0];
        let Some(Ok(1)) = context.stop.run_until_cancelled(socket.peek(&mut first)).await else {
            return Ok(());
        };
        let open = self.open(Box::new(socket), first[0], &context);
        let Some(stream) = listener::handshake(open, limits.stall, context.stop.cancelled()).await? else {
            return Ok(());
        };
        connection::serve(stream, peer, connected_at, responder, limits, &context).await
    }

    async fn open(&self, socket: Stream, first_byte: u8, context: &Context) -> io::Result<Stream> {
        let deflate = |stream| stream::deflate(stream, DEFLATE_LEVEL);
        match &self.protocol {
            Protocol::Avro { compression: Compression::Deflate, .. } => match first_byte {
                0 => Err(io::Error::other(
                    "the peer does not compress, but `compression-type` is deflate here",
                )),
                TLS_HANDSHAKE if self.tls.is_none() => {
                    Err(io::Error::other("the peer speaks TLS, but `ssl` is off here"))
                }
                // Flume 1.10 swapped the two layers. The first byte shows which order a peer has.
                TLS_HANDSHAKE => self.accept_tls(socket).await.map(deflate),
                _ => self.accept_tls(deflate(socket)).await,
            },
            Protocol::Thrift { login: Some(login), .. } => {
                let mut stream = self.accept_tls(socket).await?;
                let principal = sasl::accept(&mut stream, login).await?;
                context.probe.inform(&format!("admitted {principal}"));
                Ok(stream)
            }
            _ => self.accept_tls(socket).await,
        }
    }

    async fn accept_tls(&self, stream: Stream) -> io::Result<Stream> {
        let Some(tls) = &self.tls else { return Ok(stream) };
        Ok(Box::new(tls.accept(stream, Peer::ReadsAnswers).await?))
    }
}
