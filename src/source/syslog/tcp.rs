//! Syslog over TCP. A full channel makes the sender wait.

use std::io;
use std::sync::Arc;

use async_trait::async_trait;

use super::classic::{Classic, CustomFormat};
use super::multiport::Multiport;
use super::stream::{Reader, Stream};
use crate::config::{Checked, Family, Names, NoEffect, Section, Settings, Type, key, nested, settings};
use crate::event::Headers;
use crate::fault::Fault;
use crate::intercept::Arrival;
use crate::java::Charset;
use crate::source::lines::{self, Port};
use crate::source::listener::{self, Listener};
use crate::source::{Context, SampleInput, Source, TakeCut, require_single_byte_newline};
use crate::wire::budget::Budget;

pub const TCP: Type<dyn Source> = Type {
    name: "syslogtcp",
    classes: &["org.apache.flume.source.SyslogTcpSource"],
    about: "Takes syslog messages from TCP connections, as lines or behind a count of their bytes. A full channel makes the sender wait.",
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
        /// The charset of the messages. One with a bad byte is then marked `Invalid`, and not parsed.
        charset: Option<Charset> = key("charset.default").more_in_java(),
        /// The same for one port.
        charsets: Family<Charset> = key("charset.port.*").more_in_java(),
        /// A put is whatever has arrived, and connections share the agent's threads.
        _tuning: NoEffect = key("batchSize").also(&["numProcessors", "readBufferBytes", "readBufferSize"]),
    }
}

struct Plan {
    ports: Vec<Port<Reader>>,
    arrival: Arrival,
}

fn room_for_messages(stream: &Stream, section: &mut Section) -> Arc<Budget> {
    if stream.event_size.is_some() {
        for key in ["maxLineBytes", "maxUnfinishedBytes"] {
            section.warn_if_set(key, "has no effect beside `eventSize`");
        }
    }
    Budget::new(stream.max_unfinished_bytes.0)
}

fn check_one_port(section: &mut Section) -> Checked<Arc<dyn Source>> {
    let OnePort { port, stream, format } = section.read()?;
    let listener = Listener::new(&stream.common.host, port, &stream.connections);
    listener.claim(section)?;
    let parser = Box::new(Classic::check(format, stream.common.keep, section)?);
    let tls = stream.tls.check(section)?;
    let room = room_for_messages(&stream, section);
    let reader = Arc::new(Reader { stream, parser, headers: Headers::default(), room });
    Ok(Arc::new(Plan { ports: vec![Port { listener, tls, reader }], arrival: Arrival::OneByOne }))
}

fn check_many_ports(section: &mut Section) -> Checked<Arc<dyn Source>> {
    let ManyPorts {
        ports: Names(names), stream, port_header, charset, charsets: Family(mut charsets), ..
    } = section.read()?;
    let tls = stream.tls.check(section)?;
    let room = room_for_messages(&stream, section);
    let mut ports = Vec::new();
    for name in &names {
        let port = name
            .parse()
            .map_err(|_| section.error("ports", format!("lists `{name}`, which is not a port")))?;
        let listener = Listener::new(&stream.common.host, port, &stream.connections);
        listener::claim_port("tcp", &listener.endpoint(), "ports", section)?;
        let own = charsets.remove(name).map(|charset| (format!("charset.port.{name}"), Some(charset)));
        let (key, charset) = own.unwrap_or(("charset.default".into(), charset));
        if let Some(charset) = charset {
            require_single_byte_newline(section, &key, charset)?;
        }
        let parser =
            Box::new(Multiport { keep: stream.common.keep, charset, zone: section.system().time_zone() });
        let headers = port_header.iter().map(|header| (header.as_str(), name.as_str())).collect();
        let reader = Arc::new(Reader { stream: stream.clone(), parser, headers, room: room.clone() });
        ports.push(Port { listener, tls: tls.clone(), reader });
    }
    for name in charsets.keys() {
        let key = format!("charset.port.{name}");
        section.warn(&key, "is for a port that `ports` does not list, and is ignored");
    }
    Ok(Arc::new(Plan { ports, arrival: Arrival::AsList }))
}

#[async_trait]
impl Source for Plan {
    fn target(&self) -> String {
        self.ports.iter().map(|port| port.listener.endpoint().to_string()).collect::<Vec<_>>().join(" ")
    }

    fn arrival(&self) -> Arrival {
        self.arrival
    }

    fn read_sample(&self, input: SampleInput, take: TakeCut) -> io::Result<()> {
        match self.ports.first() {
            Some(port) => port.reader.read_sample(&input, take),
            None => Ok(()),
        }
    }

    async fn run(self: Arc<Self>, context: Context) -> Result<(), Fault> {
        lines::run(&self.ports, &context).await
    }
}
