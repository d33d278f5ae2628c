//! Every type of sink.

use super::{SinkPlan, datahub, file_roll, hdfs, http, kafka, logger, null, oceanbase, rpc};
use crate::config::Type;

pub const TYPES: &[Type<dyn SinkPlan>] = &[
    rpc::AVRO,
    rpc::THRIFT,
    datahub::TYPE,
    file_roll::TYPE,
    hdfs::TYPE,
    http::TYPE,
    kafka::TYPE,
    logger::TYPE,
    null::TYPE,
    oceanbase::TYPE,
];
