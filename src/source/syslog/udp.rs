//! Syslog over UDP.

use std::collections::HashMap;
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
use crate::source::datagrams::{Datagrams, Unpack};
use crate::source::{Context, Source};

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

    async fn run(self: Arc<Self>, context: Context) -> Result<(), Fault> {
        let receiver = Receiver { plan: &self, senders: HashMap::new(), last_headers: Headers::default() };
        self.datagrams.run(&self.common.host, &context, receiver).await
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
        let splits_lines = self.plan.framing == Framing::Lines;
        let messages = message_of(datagram).split(|&byte| splits_lines && byte == b'\n');
        for bytes in messages.filter(|bytes| !bytes.is_empty()) {
            let message = self.plan.parser.parse(Piece::whole(bytes), Timestamp::now());
            message.push(&self.senders[&sender.ip()], &mut self.last_headers, batch);
        }
    }
}
