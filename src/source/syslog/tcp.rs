//! Syslog over TCP, one message a line. A full channel makes the sender wait.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

use super::classic::{Classic, CustomFormat};
use super::common::Common;
use super::message::{Parser, Piece};
use super::multiport::Multiport;
use crate::config::{
    Checked, Count, Family, Names, NoEffect, Section, Settings, Type, key, nested, settings,
};
use crate::event::{BatchBuilder, Headers};
use crate::fault::Fault;
use crate::java::Charset;
use crate::source::listener::{self, Connections, Listener};
use crate::source::{Context, Source, require_single_byte_newline};
use crate::wire::tls::{ServerTls, Tls};

pub const TCP: Type<dyn Source> = Type {
    name: "syslogtcp",
    classes: &["org.apache.flume.source.SyslogTcpSource"],
    about: "Takes each line from a TCP connection as a syslog message. A full channel makes the sender wait.",
    settings: OnePort::SPECS,
    check: check_one_port,
};

pub const MULTIPORT: Type<dyn Source> = Type {
    name: "multiport_syslogtcp",
    classes: &["org.apache.flume.source.MultiportSyslogTCPSource"],
    about: "As syslogtcp on several ports, with Flume's other parser and its header names.",
    settings: ManyPorts::SPECS,
    check: check_many_ports,
};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);
/// A connection's buffer grows from the first to the second while its reads fill it.
const READ_SIZES: [usize; 2] = [2 << 10, 64 << 10];

settings! {
    struct Stream {
        common: Common = nested(),
        /// Most bytes in an event. A longer line is cut into several, and the first is marked `Incomplete`.
        event_size: Count<{ 1 << 28 }> = key("eventSize").default("2500"),
        connections: Connections = nested(),
        tls: ServerTls = nested(),
    }
}

settings! {
    struct OnePort {
        /// The port to listen on.
        port: u16 = key("port"),
        stream: Stream = nested(),
        format: CustomFormat = nested(),
    }
}

settings! {
    struct ManyPorts {
        /// The ports to listen on, separated by blanks.
        ports: Names = key("ports"),
        stream: Stream = nested(),
        /// The name of a header for the port.
        port_header: Option<String> = key("portHeader"),
        /// The charset of the messages. One with a bad byte is marked `Invalid`.
        charset: Charset = key("charset.default").default("UTF-8"),
        /// The same for one port.
        charsets: Family<Charset> = key("charset.port.*"),
        /// A put is whatever has arrived, and connections share the agent's threads.
        _tuning: NoEffect = key("batchSize").also(&["numProcessors", "readBufferBytes", "readBufferSize"]),
    }
}

struct Plan {
    stream: Stream,
    tls: Option<Arc<Tls>>,
    ports: Vec<Arc<Port>>,
}

struct Port {
    listener: Listener,
    parser: Box<dyn Parser>,
    headers: Headers,
}

fn check_one_port(section: &mut Section) -> Checked<Arc<dyn Source>> {
    let OnePort { port, stream, format } = section.read()?;
    let listener = Listener::new(&stream.common.host, port, &stream.connections);
    listener.claim(section)?;
    let parser = Box::new(Classic::check(format, stream.common.keep, section)?);
    let ports = vec![Arc::new(Port { listener, parser, headers: Headers::default() })];
    Ok(Arc::new(Plan { tls: stream.tls.check(section)?, stream, ports }))
}

fn check_many_ports(section: &mut Section) -> Checked<Arc<dyn Source>> {
    let ManyPorts {
        ports: Names(names), stream, port_header, charset, charsets: Family(mut charsets), ..
    } = section.read()?;
    let mut ports = Vec::new();
    for name in &names {
        let port = name
            .parse()
            .map_err(|_| section.error("ports", format!("lists `{name}`, which is not a port")))?;
        let listener = Listener::new(&stream.common.host, port, &stream.connections);
        listener::claim_port("tcp", &listener.endpoint(), "ports", section)?;
        let own = charsets.remove(name).map(|charset| (format!("charset.port.{name}"), charset));
        let (key, charset) = own.unwrap_or(("charset.default".into(), charset));
        require_single_byte_newline(section, &key, charset)?;
        let parser = Box::new(Multiport { keep: stream.common.keep, charset });
        let headers = port_header.iter().map(|header| (header.as_str(), name.as_str())).collect();
        ports.push(Arc::new(Port { listener, parser, headers }));
    }
    for name in charsets.keys() {
        let key = format!("charset.port.{name}");
        section.warn(&key, "is for a port that `ports` does not list, and is ignored");
    }
    Ok(Arc::new(Plan { tls: stream.tls.check(section)?, stream, ports }))
}

#[async_trait]
impl Source for Plan {
    fn target(&self) -> String {
        self.ports.iter().map(|port| port.listener.endpoint().to_string()).collect::<Vec<_>>().join(" ")
    }

    async fn run(self: Arc<Self>, context: Context) -> Result<(), Fault> {
        if let Some(tls) = &self.tls {
            tls.context().await?;
        }
        // All are bound first, so that a port which is taken cannot cut off another's senders.
        let sockets =
            futures_util::future::try_join_all(self.ports.iter().map(|port| port.listener.bind())).await?;
        let (plan, context) = (&self, &context);
        let accepting = self.ports.iter().zip(sockets).map(|(port, socket)| {
            port.listener.accept(socket, context, move |socket, peer| {
                plan.clone().serve(port.clone(), socket, peer, context.clone())
            })
        });
        futures_util::future::try_join_all(accepting).await.map(drop)
    }
}

impl Plan {
    async fn serve(
        self: Arc<Self>,
        port: Arc<Port>,
        socket: TcpStream,
        peer: SocketAddr,
        context: Context,
    ) -> io::Result<()> {
        let opened = listener::open(socket, self.tls.as_ref(), HANDSHAKE_TIMEOUT, &context.stop).await?;
        let Some(mut stream) = opened else { return Ok(()) };
        let sender = self.stream.common.sender_headers(peer.ip()).await.with_all(port.headers.iter());
        let mut buffer = Vec::new();
        let mut read_size = READ_SIZES[0];
        let mut last_headers = Headers::default();
        loop {
            buffer.reserve(read_size);
            let read = context.stop.run_until_cancelled(stream.read_buf(&mut buffer)).await;
            let length = if let Some(Ok(length)) = read { length } else { 0 };
            if length >= read_size {
                read_size = (read_size * 2).min(READ_SIZES[1]);
            }
            let mut batch = BatchBuilder::default();
            let mut rest = &buffer[..];
            let now = Timestamp::now();
            while let Some(piece) = next_piece(&mut rest, self.stream.event_size.0, length == 0) {
                port.parser.parse(piece, now).push(&sender, &mut last_headers, &mut batch);
            }
            buffer.drain(..buffer.len() - rest.len());
            if batch.len() > 0 {
                context.put_or_overdraw(batch.finish(), None).await;
            }
            match read {
                Some(Ok(1..)) => {}
                Some(Err(error)) if error.kind() != io::ErrorKind::ConnectionReset => return Err(error),
                _ => return Ok(()),
            }
        }
    }
}

/// Takes the next line that is not blank, or its first `limit` bytes.
pub(super) fn next_piece<'a>(rest: &mut &'a [u8], limit: usize, has_ended: bool) -> Option<Piece<'a>> {
    *rest = &rest[rest.iter().take_while(|&&byte| byte == b'\n').count()..];
    let within = &rest[..rest.len().min(limit)];
    let end = memchr::memchr(b'\n', within);
    let is_cut = end.is_none() && within.len() == limit;
    let length = end.or((is_cut || has_ended).then_some(within.len())).filter(|&length| length > 0)?;
    let bytes;
    (bytes, *rest) = rest.split_at(length);
    Some(Piece { bytes, is_cut })
}
