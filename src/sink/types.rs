//! Every type of sink.

use std::sync::Arc;

use super::{Sinks, datahub, file_roll, hdfs, http, kafka, logger, null, oceanbase, rpc};
use crate::config::Type;

/// The row of a type that never has several hosts.
macro_rules! single {
    ($row:path) => {
        Type {
            name: $row.name,
            classes: $row.classes,
            about: $row.about,
            settings: $row.settings,
            check: |section| Ok(Arc::new(Sinks::Single(($row.check)(section)?))),
        }
    };
}

pub const TYPES: &[Type<Sinks>] = &[
    rpc::AVRO,
    rpc::THRIFT,
    single!(datahub::TYPE),
    single!(file_roll::TYPE),
    single!(hdfs::TYPE),
    single!(http::TYPE),
    single!(kafka::TYPE),
    single!(logger::TYPE),
    single!(null::TYPE),
    oceanbase::TYPE,
];
