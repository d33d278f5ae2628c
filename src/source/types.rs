//! Every type of source.

use super::{
    Source, datahub, exec, http, kafka, netcat, netcat_udp, rpc, seq, spooldir, stress, syslog, taildir,
    trail,
};
use crate::config::Type;

pub const TYPES: &[Type<dyn Source>] = &[
    rpc::AVRO,
    rpc::THRIFT,
    datahub::TYPE,
    exec::TYPE,
    http::TYPE,
    kafka::TYPE,
    netcat::TYPE,
    netcat_udp::TYPE,
    seq::TYPE,
    spooldir::TYPE,
    stress::TYPE,
    syslog::TCP,
    syslog::MULTIPORT,
    syslog::UDP,
    taildir::TYPE,
    trail::TYPE,
];
