//! The messages of `datatransfer.proto`.

use prost::Message;

use super::{Block, Node, Token};

pub const SUCCESS: i32 = 0;

#[derive(Clone, PartialEq, Message)]
pub struct BlockAccess {
    #[prost(message, required, tag = "1")]
    pub block: Block,
    #[prost(message, required, tag = "2")]
    pub token: Token,
}

#[derive(Clone, PartialEq, Message)]
pub struct Header {
    #[prost(message, required, tag = "1")]
    pub access: BlockAccess,
    #[prost(string, required, tag = "2")]
    pub client: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Checksum {
    #[prost(int32, required, tag = "1")]
    pub kind: i32,
    #[prost(uint32, required, tag = "2")]
    pub chunk_bytes: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct ReadBlock {
    #[prost(message, required, tag = "1")]
    pub header: Header,
    #[prost(uint64, required, tag = "2")]
    pub offset: u64,
    #[prost(uint64, required, tag = "3")]
    pub length: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct WriteBlock {
    #[prost(message, required, tag = "1")]
    pub header: Header,
    #[prost(message, repeated, tag = "2")]
    pub downstream: Vec<Node>,
    #[prost(int32, required, tag = "4")]
    pub stage: i32,
    #[prost(uint32, required, tag = "5")]
    pub pipeline_size: u32,
    #[prost(uint64, required, tag = "6")]
    pub least_received: u64,
    #[prost(uint64, required, tag = "7")]
    pub most_received: u64,
    #[prost(uint64, required, tag = "8")]
    pub new_generation: u64,
    #[prost(message, required, tag = "9")]
    pub checksum: Checksum,
    #[prost(int32, optional, tag = "11")]
    pub storage_type: Option<i32>,
    #[prost(int32, repeated, packed = "false", tag = "12")]
    pub downstream_storage_types: Vec<i32>,
    #[prost(string, optional, tag = "16")]
    pub storage_id: Option<String>,
    #[prost(string, repeated, tag = "17")]
    pub downstream_storage_ids: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TransferBlock {
    #[prost(message, required, tag = "1")]
    pub header: Header,
    #[prost(message, repeated, tag = "2")]
    pub targets: Vec<Node>,
    #[prost(int32, repeated, packed = "false", tag = "3")]
    pub storage_types: Vec<i32>,
    #[prost(string, repeated, tag = "4")]
    pub storage_ids: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Reply {
    #[prost(int32, required, tag = "1")]
    pub status: i32,
    #[prost(string, optional, tag = "2")]
    pub first_bad_link: Option<String>,
    #[prost(message, optional, tag = "4")]
    pub read: Option<ReadInfo>,
    #[prost(string, optional, tag = "5")]
    pub message: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ReadInfo {
    #[prost(message, required, tag = "1")]
    pub checksum: Checksum,
}

#[derive(Clone, PartialEq, Message)]
pub struct PacketHeader {
    #[prost(sfixed64, required, tag = "1")]
    pub offset: i64,
    #[prost(sfixed64, required, tag = "2")]
    pub sequence: i64,
    #[prost(bool, required, tag = "3")]
    pub is_last: bool,
    #[prost(sfixed32, required, tag = "4")]
    pub data_bytes: i32,
    #[prost(bool, optional, tag = "5")]
    pub syncs: Option<bool>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Ack {
    #[prost(sint64, required, tag = "1")]
    pub sequence: i64,
    /// In the order of the pipeline.
    #[prost(int32, repeated, packed = "false", tag = "2")]
    pub statuses: Vec<i32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct SaslMessage {
    #[prost(int32, required, tag = "1")]
    pub status: i32,
    #[prost(bytes = "vec", optional, tag = "2")]
    pub payload: Option<Vec<u8>>,
    #[prost(string, optional, tag = "3")]
    pub message: Option<String>,
    #[prost(message, repeated, tag = "4")]
    pub ciphers: Vec<CipherOption>,
    #[prost(message, optional, tag = "5")]
    pub secret: Option<HandshakeSecret>,
}

/// In and out are as the DataNode sees them.
#[derive(Clone, PartialEq, Message)]
pub struct CipherOption {
    #[prost(int32, required, tag = "1")]
    pub suite: i32,
    #[prost(bytes = "vec", optional, tag = "2")]
    pub in_key: Option<Vec<u8>>,
    #[prost(bytes = "vec", optional, tag = "3")]
    pub in_iv: Option<Vec<u8>>,
    #[prost(bytes = "vec", optional, tag = "4")]
    pub out_key: Option<Vec<u8>>,
    #[prost(bytes = "vec", optional, tag = "5")]
    pub out_iv: Option<Vec<u8>>,
}

#[derive(Clone, PartialEq, Message)]
pub struct HandshakeSecret {
    #[prost(bytes = "vec", required, tag = "1")]
    pub secret: Vec<u8>,
    #[prost(string, required, tag = "2")]
    pub pool: String,
}
