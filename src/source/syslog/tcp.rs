//! Syslog over TCP, one message a line. A full channel makes the sender wait.

use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;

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
use crate::source::lines::{self, Connection, LineReader, Port};
use crate::source::listener::{self, Connections, Listener};
use crate::source::{Context, Source, require_single_byte_newline};
use crate::wire::tls::ServerTls;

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
    ports: Vec<Port<Reader>>,
}

struct Reader {
    stream: Stream,
    parser: Box<dyn Parser>,
    /// For every event from this port.
    headers: Headers,
}

fn check_one_port(section: &mut Section) -> Checked<Arc<dyn Source>> {
    let OnePort { port, stream, format } = section.read()?;
    let listener = Listener::new(&stream.common.host, port, &stream.connections);
    listener.claim(section)?;
    let parser = Box::new(Classic::check(format, stream.common.keep, section)?);
    let tls = stream.tls.check(section)?;
    let reader = Arc::new(Reader { stream, parser, headers: Headers::default() });
    Ok(Arc::new(Plan { ports: vec![Port { listener, tls, reader }] }))
}

fn check_many_ports(section: &mut Section) -> Checked<Arc<dyn Source>> {
    let ManyPorts {
        ports: Names(names), stream, port_header, charset, charsets: Family(mut charsets), ..
    } = section.read()?;
    let tls = stream.tls.check(section)?;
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
        let parser =
            Box::new(Multiport { keep: stream.common.keep, charset, zone: section.system().time_zone() });
        let headers = port_header.iter().map(|header| (header.as_str(), name.as_str())).collect();
        let reader = Arc::new(Reader { stream: stream.clone(), parser, headers });
        ports.push(Port { listener, tls: tls.clone(), reader });
    }
    for name in charsets.keys() {
        let key = format!("charset.port.{name}");
        section.warn(&key, "is for a port that `ports` does not list, and is ignored");
    }
    Ok(Arc::new(Plan { ports }))
}

#[async_trait]
impl Source for Plan {
    fn target(&self) -> String {
        self.ports.iter().map(|port| port.listener.endpoint().to_string()).collect::<Vec<_>>().join(" ")
    }

    async fn run(self: Arc<Self>, context: Context) -> Result<(), Fault> {
        lines::run(&self.ports, &context).await
    }
}

impl LineReader for Reader {
    type Memory = ();

    async fn serve(&self, connection: &mut Connection, (): &mut (), context: &Context) -> io::Result<()> {
        let sender =
            self.stream.common.sender_headers(connection.peer.ip()).await.with_all(self.headers.iter());
        let mut last_headers = Headers::default();
        while connection.read().await? {
            let mut batch = BatchBuilder::default();
            let mut rest = &connection.unparsed[..];
            let now = Timestamp::now();
            while let Some(piece) = next_piece(&mut rest, self.stream.event_size.0, connection.has_ended()) {
                self.parser.parse(piece, now).push(&sender, &mut last_headers, &mut batch);
            }
            let parsed = connection.unparsed.len() - rest.len();
            connection.unparsed.drain(..parsed);
            if batch.len() > 0 {
                context.put_or_overdraw(batch.finish(), None).await;
            }
        }
        Ok(())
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
