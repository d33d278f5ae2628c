//! How to reach one host: the socket, its layers and the protocol on top.

use std::sync::Arc;
use std::time::Duration;

use tokio::io::BufWriter;

use crate::event::{Batch, Event};
use crate::fault::{Fault, FaultContext};
use crate::sink::Deadlines;
use crate::status::{Identity, Peers};
use crate::text;
use crate::wire::avro::AvroRequester;
use crate::wire::client::Connection;
use crate::wire::rpc::{MAX_HEADERS_PER_CALL, Requester};
use crate::wire::sasl::{self, Login};
use crate::wire::stream::{self, Endpoint, Stream};
use crate::wire::thrift::{Encoding, ThriftRequester};
use crate::wire::tls::Tls;

/// Gathers TLS records, which are small, into fewer writes.
const TLS_WRITE_BYTES: usize = 128 << 10;
/// Under a lower limit, a frame has no room to spare for what only a flumen reads.
const MIN_BYTES_FOR_NOTES: usize = 1024;

#[derive(Clone)]
pub struct HostPlan {
    pub endpoint: Endpoint,
    pub reset_interval: Option<Duration>,
    pub max_frame_bytes: usize,
    pub max_event_bytes: usize,
    pub batch_size: usize,
    pub deadlines: Deadlines,
    pub tls: Option<Arc<Tls>>,
    pub protocol: Protocol,
}

#[derive(Clone)]
pub enum Protocol {
    Avro {
        deflate: Option<Deflate>,
    },
    /// With Kerberos: our login, and the server's principal.
    Thrift {
        encoding: Encoding,
        kerberos: Option<(Login, String)>,
    },
}

impl Protocol {
    fn requester(&self, own: Option<Identity>, max_frame_bytes: usize) -> Box<dyn Requester> {
        match self {
            Self::Avro { .. } => Box::new(AvroRequester::new(own, max_frame_bytes)),
            Self::Thrift { encoding, .. } => Box::new(ThriftRequester::new(*encoding, own)),
        }
    }

    /// What the event adds to a frame.
    fn size_of(&self, event: Event) -> usize {
        let frame_bytes =
            |batch| self.requester(None, usize::MAX).encode(&batch).map_or(0, |frame| frame.len());
        frame_bytes(Batch::from_iter([event])).saturating_sub(frame_bytes(Batch::default()))
    }
}

#[derive(Clone, Copy)]
pub struct Deflate {
    pub level: u16,
    pub inside_tls: bool,
}

impl HostPlan {
    pub async fn connect(&self, peers: &Peers) -> Result<Connection, Fault> {
        let Self { endpoint, protocol, .. } = self;
        let tls = match &self.tls {
            Some(tls) => Some((tls, tls.context().await?)),
            None => None,
        };
        let (deflate, ticket) = match protocol {
            Protocol::Avro { deflate } => (*deflate, None),
            Protocol::Thrift { kerberos: None, .. } => (None, None),
            Protocol::Thrift { kerberos: Some((login, server)), .. } => {
                (None, Some(login.as_client(server).await.context("log in with", login.keytab.display())?))
            }
        };
        let layered = async {
            let deflated = |stream, inside_tls| match deflate {
                Some(deflate) if deflate.inside_tls == inside_tls => stream::deflate(stream, deflate.level),
                _ => stream,
            };
            let mut stream: Stream = deflated(Box::new(endpoint.connect().await?), false);
            if let Some((tls, context)) = &tls {
                stream = tls
                    .connect(
                        context,
                        &endpoint.host,
                        Box::new(BufWriter::with_capacity(TLS_WRITE_BYTES, stream)),
                    )
                    .await?;
            }
            if let Some(ticket) = ticket {
                sasl::offer(&mut stream, ticket).await?;
            }
            std::io::Result::Ok(deflated(stream, true))
        };
        let stream = layered.await.context("connect to", endpoint)?;
        let own = peers.own.get().filter(|_| self.max_event_bytes >= MIN_BYTES_FOR_NOTES);
        Ok(Connection::new(
            stream,
            protocol.requester(own.cloned(), self.max_frame_bytes),
            peers.downstream.clone(),
        ))
    }

    /// Why no call can hold the event, if none can.
    pub fn refusal(&self, event: Event) -> Option<String> {
        let headers = event.headers.iter().len();
        if headers > MAX_HEADERS_PER_CALL {
            return Some(format!(
                "an event of {headers} headers is past a call's limit of {MAX_HEADERS_PER_CALL}"
            ));
        }
        // The estimate is never too low, so only an event that it finds too large is measured.
        if event.encoded_size() <= self.max_event_bytes {
            return None;
        }
        let size = self.protocol.size_of(event);
        (size > self.max_event_bytes).then(|| {
            let (size, limit) = (text::bytes(size as u64), text::bytes(self.max_event_bytes as u64));
            format!("an event of {size} is past the frame limit of {limit} (maxFrameBytes)")
        })
    }
}
