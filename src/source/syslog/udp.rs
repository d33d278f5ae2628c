//! Syslog over UDP.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;

use super::classic::{Classic, CustomFormat};
use super::common::Common;
use super::framing::message_of;
use super::message::{Parser, Piece};
use crate::config::{Checked, Section, Settings, Type, choice, key, nested, settings};
use crate::event::{BatchBuilder, Headers};
use crate::fault::Fault;
use crate::intercept::Arrival;
use crate::source::datagrams::{Datagrams, Unpack};
use crate::source::{Context, SampleInput, Source, TakeCut};

pub const TYPE: Type<dyn Source> = Type {
    name: "syslogudp",
    classes: &["org.apache.flume.source.SyslogUDPSource"],
    about: "Takes each UDP datagram as a syslog message.",
    settings: Udp::SPECS,
    check,
};

/// With more senders than this, their names are looked up anew.
const MAX_SENDERS: usize = 16_384;

settings! {
    struct Udp {
        datagrams: Datagrams = nested(),
        common: Common = nested(),
        format: CustomFormat = nested(),
        /// `datagram` makes one event of a datagram, and `lines` one of each of its lines.
        framing: Framing = key("framing").default("datagram"),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Framing {
    Datagram,
    Lines,
}

choice!(Framing { "datagram" => Self::Datagram, "lines" => Self::Lines });

struct Plan {
    datagrams: Datagrams,
    common: Common,
    parser: Classic,
    framing: Framing,
}

fn check(section: &mut Section) -> Checked<Arc<dyn Source>> {
    let Udp { datagrams, common, format, framing } = section.read()?;
    datagrams.claim(&common.host, section)?;
    Ok(Arc::new(Plan { parser: Classic::check(format, common.keep, section)?, datagrams, common, framing }))
}

#[async_trait]
impl Source for Plan {
    fn target(&self) -> String {
        format!("udp {}", self.datagrams.endpoint(&self.common.host))
    }

    fn arrival(&self) -> Arrival {
        Arrival::OneByOne
    }

    fn read_sample(&self, input: SampleInput, take: TakeCut) -> io::Result<()> {
        let sender = self.common.sample_headers();
        let mut last_headers = Headers::default();
        input.read_whole_lines(take, |line, cuts| {
            self.parse(line, &sender, &mut last_headers, &mut cuts.batch)
        })
    }

    async fn run(self: Arc<Self>, context: Context) -> Result<(), Fault> {
        let receiver = Receiver { plan: &self, senders: HashMap::new(), last_headers: Headers::default() };
        self.datagrams.run(&self.common.host, &context, receiver).await
    }
}

impl Plan {
    fn parse(&self, datagram: &[u8], sender: &Headers, last_headers: &mut Headers, batch: &mut BatchBuilder) {
        let splits_lines = self.framing == Framing::Lines;
        let messages = message_of(datagram).split(|&byte| splits_lines && byte == b'\n');
        for bytes in messages.filter(|bytes| !bytes.is_empty()) {
            self.parser.parse(Piece::whole(bytes), Timestamp::now()).push(sender, last_headers, batch);
        }
    }
}

struct Receiver<'a> {
    plan: &'a Plan,
    senders: HashMap<IpAddr, Headers>,
    last_headers: Headers,
}

impl Unpack for Receiver<'_> {
    async fn unpack(&mut self, datagram: &[u8], sender: SocketAddr, batch: &mut BatchBuilder) {
        if !self.senders.contains_key(&sender.ip()) {
            if self.senders.len() == MAX_SENDERS {
                self.senders.clear();
            }
            self.senders.insert(sender.ip(), self.plan.common.sender_headers(sender.ip()).await);
        }
        self.plan.parse(datagram, &self.senders[&sender.ip()], &mut self.last_headers, batch);
    }
}
