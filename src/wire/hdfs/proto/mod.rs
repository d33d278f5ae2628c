//! The messages of Hadoop's `hdfs.proto`, with only the fields that we use. Its enums are numbers here.

pub mod data_node;
pub mod name_node;

use prost::Message;

/// A message that has no fields, or none that we read.
#[derive(Clone, PartialEq, Message)]
pub struct Empty {}

#[derive(Clone, PartialEq, Message)]
pub struct Block {
    #[prost(string, required, tag = "1")]
    pub pool: String,
    #[prost(uint64, required, tag = "2")]
    pub id: u64,
    /// Rises with each repair, which tells current replicas from stale ones.
    #[prost(uint64, required, tag = "3")]
    pub generation: u64,
    #[prost(uint64, required, tag = "4")]
    pub length: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Token {
    #[prost(bytes = "vec", required, tag = "1")]
    pub identifier: Vec<u8>,
    #[prost(bytes = "vec", required, tag = "2")]
    pub password: Vec<u8>,
    #[prost(string, required, tag = "3")]
    pub kind: String,
    #[prost(string, required, tag = "4")]
    pub service: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct NodeId {
    #[prost(string, required, tag = "1")]
    pub ip: String,
    #[prost(string, required, tag = "2")]
    pub host: String,
    #[prost(string, required, tag = "3")]
    pub uuid: String,
    #[prost(uint32, required, tag = "4")]
    pub port: u32,
    #[prost(uint32, required, tag = "5")]
    pub info_port: u32,
    #[prost(uint32, required, tag = "6")]
    pub ipc_port: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct Node {
    #[prost(message, required, tag = "1")]
    pub id: NodeId,
    #[prost(string, optional, tag = "8")]
    pub rack: Option<String>,
    #[prost(string, optional, tag = "14")]
    pub upgrade_domain: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct LocatedBlock {
    #[prost(message, required, tag = "1")]
    pub block: Block,
    #[prost(message, repeated, tag = "3")]
    pub nodes: Vec<Node>,
    #[prost(message, required, tag = "5")]
    pub token: Token,
    #[prost(int32, repeated, packed = "false", tag = "7")]
    pub storage_types: Vec<i32>,
    #[prost(string, repeated, tag = "8")]
    pub storage_ids: Vec<String>,
    /// In an erasure-coded file, the part of the block that each node has.
    #[prost(bytes = "vec", optional, tag = "9")]
    pub stripe_indexes: Option<Vec<u8>>,
    #[prost(message, repeated, tag = "10")]
    pub stripe_tokens: Vec<Token>,
}

#[derive(Clone, PartialEq, Message)]
pub struct LocatedBlocks {
    #[prost(message, repeated, tag = "2")]
    pub blocks: Vec<LocatedBlock>,
    #[prost(message, optional, tag = "6")]
    pub encryption: Option<Empty>,
    #[prost(message, optional, tag = "7")]
    pub erasure_coding: Option<ErasureCoding>,
}

/// Hadoop's own policies have only an id.
#[derive(Clone, PartialEq, Message)]
pub struct ErasureCoding {
    #[prost(message, optional, tag = "2")]
    pub schema: Option<ErasureSchema>,
    #[prost(uint32, optional, tag = "3")]
    pub cell_bytes: Option<u32>,
    #[prost(uint32, required, tag = "4")]
    pub id: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct ErasureSchema {
    #[prost(string, required, tag = "1")]
    pub codec: String,
    #[prost(uint32, required, tag = "2")]
    pub data_parts: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct FileStatus {
    #[prost(uint64, required, tag = "3")]
    pub length: u64,
    #[prost(uint32, required, tag = "10")]
    pub replication: u32,
    #[prost(uint64, required, tag = "11")]
    pub block_bytes: u64,
    #[prost(uint64, required, tag = "13")]
    pub id: u64,
    #[prost(message, optional, tag = "15")]
    pub encryption: Option<Empty>,
    #[prost(message, optional, tag = "17")]
    pub erasure_coding: Option<ErasureCoding>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ServerDefaults {
    #[prost(uint64, required, tag = "1")]
    pub block_bytes: u64,
    #[prost(uint32, required, tag = "2")]
    pub chunk_bytes: u32,
    #[prost(uint32, required, tag = "4")]
    pub replication: u32,
    #[prost(bool, required, tag = "6")]
    pub encrypts_transfer: bool,
    #[prost(int32, optional, tag = "8")]
    pub checksum_type: Option<i32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct EncryptionKey {
    #[prost(uint32, required, tag = "1")]
    pub id: u32,
    #[prost(string, required, tag = "2")]
    pub pool: String,
    #[prost(bytes = "vec", required, tag = "3")]
    pub nonce: Vec<u8>,
    #[prost(bytes = "vec", required, tag = "4")]
    pub key: Vec<u8>,
    #[prost(uint64, required, tag = "5")]
    pub expires_at: u64,
}

impl NodeId {
    /// As nodes name each other.
    pub fn address(&self) -> String {
        format!("{}:{}", self.ip, self.port)
    }
}
