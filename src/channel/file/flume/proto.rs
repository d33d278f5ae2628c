//! The protobuf messages in Flume's files, with only the fields that are needed here.

use prost::Message;

/// Names a put: the number of its log in the high half, and its offset in the low one.
pub type Pointer = u64;

#[derive(Message)]
pub struct RecordHeader {
    #[prost(sfixed32, required, tag = "1")]
    pub kind: i32,
    #[prost(sfixed64, required, tag = "2")]
    pub transaction: i64,
    #[prost(sfixed64, required, tag = "3")]
    pub write_order: i64,
}

#[derive(Message)]
pub struct Put {
    #[prost(message, required, tag = "1")]
    pub event: Event,
    /// The zlib CRC-32 of the body alone. Very old writers left it out.
    #[prost(sfixed64, optional, tag = "2")]
    pub checksum: Option<i64>,
}

#[derive(Message)]
pub struct Event {
    #[prost(message, repeated, tag = "1")]
    pub headers: Vec<Header>,
    #[prost(bytes = "vec", required, tag = "2")]
    pub body: Vec<u8>,
}

#[derive(Message)]
pub struct Header {
    #[prost(string, required, tag = "1")]
    pub name: String,
    #[prost(string, optional, tag = "2")]
    pub value: Option<String>,
}

#[derive(Message)]
pub struct Take {
    #[prost(sfixed32, required, tag = "1")]
    pub log: i32,
    #[prost(sfixed32, required, tag = "2")]
    pub offset: i32,
}

#[derive(Message)]
pub struct Commit {
    /// 1 for puts, 2 for takes.
    #[prost(sfixed32, required, tag = "1")]
    pub kind: i32,
}

#[derive(Message)]
pub struct LogMeta {
    #[prost(bytes = "vec", optional, tag = "5")]
    pub encryption: Option<Vec<u8>>,
}

#[derive(Message)]
pub struct CheckpointMeta {
    #[prost(sfixed32, required, tag = "1")]
    pub version: i32,
    #[prost(sfixed64, required, tag = "2")]
    pub write_order: i64,
    #[prost(sfixed32, required, tag = "3")]
    pub queue_size: i32,
    #[prost(sfixed32, required, tag = "4")]
    pub queue_head: i32,
}
