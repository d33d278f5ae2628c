//! The keys of the avro and thrift sources.

use std::path::PathBuf;
use std::sync::Arc;

use super::ip_filter::IpRules;
use super::server::{Common, Protocol, Server};
use crate::config::{Checked, Section, Settings, StrictBool, Type, key, nested, settings};
use crate::source::Source;
use crate::wire::sasl::Login;
use crate::wire::stream::Compression;
use crate::wire::thrift::Encoding;
use crate::wire::tls::ServerTls;

pub const AVRO: Type<dyn Source> = Type {
    name: "avro",
    classes: &["org.apache.flume.source.AvroSource"],
    about: "Receives events from Avro sinks and RPC clients, and answers once they are stored.",
    settings: Avro::SPECS,
    check: check_avro,
};

pub const THRIFT: Type<dyn Source> = Type {
    name: "thrift",
    classes: &["org.apache.flume.source.ThriftSource"],
    about: "Receives events from Thrift sinks and RPC clients, and answers once they are stored.",
    settings: Thrift::SPECS,
    check: check_thrift,
};

settings! {
    struct Avro {
        common: Common = nested(),
        /// `none` or `deflate`. It must match the peers.
        compression: Compression = key("compression-type").default("none").lenient(),
        /// Applies `ipFilterRules`.
        filter: StrictBool = key("ipFilter").default("false"),
        /// A comma list such as `allow:ip:10.*, deny:name:*`. The first match decides, and none allows.
        rules: Option<IpRules> = key("ipFilterRules"),
        tls: ServerTls = nested(),
    }
}

settings! {
    struct Thrift {
        common: Common = nested(),
        /// `compact` or `binary`. It must match the peers.
        encoding: Encoding = key("protocol").default("compact"),
        /// Admits only clients with a Kerberos ticket.
        kerberos: StrictBool = key("kerberos").default("false"),
        /// This source's principal. `_HOST` in it stands for the host's name.
        principal: Option<String> = key("agent-principal"),
        /// The keytab with that principal's key.
        keytab: Option<PathBuf> = key("agent-keytab"),
        tls: ServerTls = nested(),
    }
}

fn check_avro(section: &mut Section) -> Checked<Arc<dyn Source>> {
    let Avro { common, compression, filter: StrictBool(filter), rules, tls } = section.read()?;
    common.listener.claim(section)?;
    match (filter, &rules) {
        (true, None) => return Err(section.missing("ipFilterRules")),
        (false, Some(_)) => section.warn("ipFilterRules", "has no effect unless `ipFilter` is true"),
        _ => {}
    }
    let protocol = Protocol::Avro { compression, rules: rules.filter(|_| filter) };
    Ok(Arc::new(Server { common, tls: tls.check(section)?, protocol }))
}

fn check_thrift(section: &mut Section) -> Checked<Arc<dyn Source>> {
    let Thrift { common, encoding, kerberos: StrictBool(kerberos), principal, keytab, tls } =
        section.read()?;
    common.listener.claim(section)?;
    let login = Login::check(section, kerberos, ("agent-principal", principal), ("agent-keytab", keytab));
    let tls = tls.check(section)?;
    Ok(Arc::new(Server { common, tls, protocol: Protocol::Thrift { encoding, login: login? } }))
}
