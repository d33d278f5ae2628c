use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use async_trait::async_trait;

use super::datagrams::{Datagrams, Unpack};
use super::sample;
use super::{Context, SampleInput, Source, TakeCut};
use crate::config::{Settings, Type, key, nested, settings};
use crate::event::{BatchBuilder, Headers};
use crate::fault::Fault;
use crate::intercept::Arrival;

pub const TYPE: Type<dyn Source> = Type {
    name: "netcatudp",
    classes: &["org.apache.flume.source.NetcatUdpSource"],
    about: "Takes each line of a UDP datagram as an event.",
    settings: NetcatUdp::SPECS,
    check: |section| {
        let source: NetcatUdp = section.read()?;
        source.datagrams.claim(&source.bind, section)?;
        Ok(Arc::new(source))
    },
};

settings! {
    struct NetcatUdp {
        /// The address or name to listen on.
        bind: String = key("bind").default("0.0.0.0"),
        datagrams: Datagrams = nested(),
        /// The name of a header for the sender, as `/ADDRESS:PORT`.
        sender_header: Option<String> = key("remoteAddress").also(&["remoteAddressHeader"]),
    }
}

#[async_trait]
impl Source for NetcatUdp {
    fn target(&self) -> String {
        format!("udp {}", self.datagrams.endpoint(&self.bind))
    }

    fn arrival(&self) -> Arrival {
        Arrival::OneByOne
    }

    fn read_sample(&self, input: SampleInput, take: TakeCut) -> io::Result<()> {
        let headers = self.sender_headers((sample::SENDER, 0).into());
        input.read_whole_lines(take, |line, cuts| cuts.batch.push(&headers, line))
    }

    async fn run(self: Arc<Self>, context: Context) -> Result<(), Fault> {
        self.datagrams.run(&self.bind, &context, &*self).await
    }
}

impl NetcatUdp {
    fn sender_headers(&self, sender: SocketAddr) -> Headers {
        self.sender_header.iter().map(|name| (name.as_str(), format!("/{sender}"))).collect()
    }
}

impl Unpack for &NetcatUdp {
    async fn unpack(&mut self, datagram: &[u8], sender: SocketAddr, batch: &mut BatchBuilder) {
        let headers = self.sender_headers(sender);
        for line in datagram.strip_suffix(b"\n").unwrap_or(datagram).split(|&byte| byte == b'\n') {
            batch.push(&headers, line);
        }
    }
}
