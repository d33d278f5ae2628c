//! The settings of the RPC sinks, which are also those of an RPC client's properties file.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::host::{Deflate, HostPlan, Protocol};
use crate::channel::BalanceOrder;
use crate::config::{
    BatchSize, Checked, Count, Family, Millis, Names, NoEffect, Seconds, Section, Settings, StrictBool, Type,
    Value, choice, key, nested, settings,
};
use crate::sink::{Deadlines, Policy, SinkPlan, Sinks};
use crate::wire::sasl::Login;
use crate::wire::stream::{Compression, Endpoint};
use crate::wire::thrift::Encoding;
use crate::wire::tls::ClientTls;

pub const AVRO: Type<Sinks> = Type {
    name: "avro",
    classes: &["org.apache.flume.sink.AvroSink"],
    about: "Sends events to an Avro source. With `client.type` and `hosts` it sends to several, as a sink group would.",
    settings: AvroSink::SPECS,
    check: check_client,
};

pub const THRIFT: Type<Sinks> = Type {
    name: "thrift",
    classes: &["org.apache.flume.sink.ThriftSink"],
    about: "Sends events to a Thrift source.",
    settings: ThriftSink::SPECS,
    check: check_thrift,
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(20);
/// Room in a frame for the call around the events.
const CALL_OVERHEAD: usize = 4096;

settings! {
    struct AvroSink {
        client: Client = nested(),
        /// `none` or `deflate`. It must match the peer.
        compression: Compression = key("compression-type").default("none").lenient(),
        /// From 0 to 9.
        level: u16 = key("compression-level").default("6").lenient(),
        /// With both TLS and deflate, compresses inside TLS, as a peer older than Flume 1.10 needs.
        inside_tls: bool = key("compression-inside-ssl").default("false"),
        /// The largest frame that the peer takes. An event that cannot fit goes to the dirty log.
        max_frame_bytes: Count<{ 1 << 30 }> = key("maxFrameBytes").default("67108864"),
        /// For load balancing: `round_robin` or `random`.
        order: BalanceOrder = key("host-selector").default("round_robin"),
        /// For load balancing: a failed host rests for 2, 4, 8... seconds, as it always does under failover.
        backoff: bool = key("backoff").default("false"),
        /// The longest such rest, in milliseconds; 0 means 30000.
        max_backoff: Millis = key("maxBackoff").default("0"),
        /// Connections share the agent's threads.
        _workers: NoEffect = key("maxIoWorkers"),
    }
}

settings! {
    struct ThriftSink {
        client: Client = nested(),
        /// `compact` or `binary`. It must match the peer.
        encoding: Encoding = key("protocol").default("compact").lenient(),
        /// The largest frame that the peer takes; this is Flume's. An event that cannot fit goes to the dirty log.
        max_frame_bytes: Count<{ 1 << 30 }> = key("maxFrameBytes").default("16384000"),
        /// Logs in with Kerberos.
        kerberos: StrictBool = key("kerberos").default("false"),
        /// This sink's principal. `_HOST` in a principal stands for this host's name.
        principal: Option<String> = key("client-principal"),
        /// The keytab with that principal's key.
        keytab: Option<PathBuf> = key("client-keytab"),
        /// The source's principal.
        server_principal: Option<String> = key("server-principal"),
        /// There is one connection, which keeps events in order.
        _connections: NoEffect = key("maxConnections"),
    }
}

settings! {
    struct Client {
        /// The peer's name or address, IPv6 included. It is resolved for every connection.
        hostname: Option<String> = key("hostname"),
        /// The peer's port.
        port: Option<u16> = key("port"),
        /// `default` (Avro), `thrift`, or for Avro to several hosts `default_failover` or `default_loadbalance`.
        client_type: ClientType = key("client.type").default("default"),
        /// Names for hosts, in order of preference, in place of `hostname` and `port`.
        names: Option<Names> = key("hosts"),
        /// The `host:port` of each name.
        addresses: Family<Endpoint> = key("hosts.*"),
        /// Most events in one call.
        batch_size: BatchSize = key("batch-size").default("100").lenient(),
        /// Milliseconds for connecting, with TLS and Kerberos. Below 1000 means the default.
        connect_timeout: Millis = key("connect-timeout").default("20000").lenient(),
        /// Milliseconds for the answer to a call. Below 1000 means the default.
        request_timeout: Millis = key("request-timeout").default("20000").lenient(),
        /// Seconds after which the connection is made anew, between batches; 0 is never.
        reset_interval: Seconds = key("reset-connection-interval").also(&["connection-reset-interval"]).default("0"),
        /// An agent retries for ever. Only `avro-client` gives up, once every host has failed and so many tries are spent.
        _max_attempts: NoEffect = key("max-attempts"),
        tls: ClientTls = nested(),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum ClientType {
    Avro,
    Thrift,
    Failover,
    LoadBalance,
}

choice!(ClientType {
    "default" | "org.apache.flume.api.NettyAvroRpcClient" => Self::Avro,
    "thrift" | "org.apache.flume.api.ThriftRpcClient" => Self::Thrift,
    "default_failover" | "org.apache.flume.api.FailoverRpcClient" => Self::Failover,
    "default_loadbalance" | "org.apache.flume.api.LoadBalancingRpcClient" => Self::LoadBalance,
});

/// Checks an avro sink, or the keys of an RPC client's properties file.
pub fn check_client(section: &mut Section) -> Checked<Arc<Sinks>> {
    if section.text("client.type").is_some_and(|text| ClientType::parse(text) == Ok(ClientType::Thrift)) {
        return check_thrift(section);
    }
    let avro: AvroSink = section.read()?;
    if avro.level > 9 {
        section.warn("compression-level", "is above 9; 9 is used");
    }
    let deflate = (avro.compression == Compression::Deflate)
        .then_some(Deflate { level: avro.level.min(9), inside_tls: avro.inside_tls });
    let hosts = avro.client.hosts(section, &Protocol::Avro { deflate }, avro.max_frame_bytes.0)?;
    let longest = Policy::max_penalty(avro.max_backoff.0);
    let policy = match avro.client.client_type {
        ClientType::Failover => Policy::Failover { max_penalty: longest },
        ClientType::LoadBalance => {
            Policy::Balance { order: avro.order, max_penalty: avro.backoff.then_some(longest) }
        }
        ClientType::Avro | ClientType::Thrift => return Ok(only_the_first(section, hosts)),
    };
    Ok(Arc::new(Sinks::Group { policy, hosts }))
}

fn check_thrift(section: &mut Section) -> Checked<Arc<Sinks>> {
    let thrift: ThriftSink = section.read()?;
    if matches!(thrift.client.client_type, ClientType::Failover | ClientType::LoadBalance) {
        section.warn("client.type", "has no effect on a thrift sink; put several in a sink group");
    }
    let login = Login::check(
        section,
        thrift.kerberos.0,
        ("client-principal", thrift.principal),
        ("client-keytab", thrift.keytab),
    );
    let server = thrift
        .kerberos
        .0
        .then(|| thrift.server_principal.ok_or_else(|| section.missing("server-principal")))
        .transpose();
    let protocol = Protocol::Thrift { encoding: thrift.encoding, kerberos: login?.zip(server?) };
    let hosts = thrift.client.hosts(section, &protocol, thrift.max_frame_bytes.0)?;
    Ok(only_the_first(section, hosts))
}

fn only_the_first(section: &mut Section, mut hosts: Vec<(String, Arc<dyn SinkPlan>)>) -> Arc<Sinks> {
    if hosts.len() > 1 {
        section.warn("hosts", "names several hosts, but this `client.type` uses only the first");
    }
    Arc::new(Sinks::Single(hosts.swap_remove(0).1))
}

impl Client {
    /// Never empty.
    fn hosts(
        &self,
        section: &mut Section,
        protocol: &Protocol,
        max_frame_bytes: usize,
    ) -> Checked<Vec<(String, Arc<dyn SinkPlan>)>> {
        let endpoints = self.endpoints(section);
        let tls = self.tls.check(section)?;
        let timeout = |Millis(set): Millis| if set < Duration::from_secs(1) { DEFAULT_TIMEOUT } else { set };
        let plan = |endpoint| HostPlan {
            endpoint,
            reset_interval: self.reset_interval.unless_zero(),
            max_frame_bytes,
            max_event_bytes: max_frame_bytes - CALL_OVERHEAD.min(max_frame_bytes / 2),
            batch_size: self.batch_size.0,
            deadlines: Deadlines {
                prepare: timeout(self.connect_timeout),
                deliver: timeout(self.request_timeout),
            },
            tls: tls.clone(),
            protocol: protocol.clone(),
        };
        Ok(endpoints?.into_iter().map(|(name, endpoint)| (name, Arc::new(plan(endpoint)) as _)).collect())
    }

    fn endpoints(&self, section: &mut Section) -> Checked<Vec<(String, Endpoint)>> {
        let Some(Names(names)) = self.names.as_ref().filter(|names| !names.0.is_empty()) else {
            let host = self.hostname.as_ref().ok_or_else(|| section.missing("hostname"));
            let port = self.port.ok_or_else(|| section.missing("port"));
            return Ok(vec![("h1".to_owned(), Endpoint::new(host?, port?))]);
        };
        let address = |name: &String| match self.addresses.0.get(name) {
            Some(endpoint) => Ok((name.clone(), endpoint.clone())),
            None => Err(section.missing(&format!("hosts.{name}"))),
        };
        names.iter().map(address).collect()
    }
}
