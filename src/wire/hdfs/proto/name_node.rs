//! The calls of `ClientNamenodeProtocol.proto`. Those of one shape share a type.

use prost::Message;

use super::{Block, EncryptionKey, FileStatus, LocatedBlock, LocatedBlocks, Node, NodeId, ServerDefaults};

pub const CREATE: u32 = 0x01;
pub const APPEND: u32 = 0x04;
pub const NEW_BLOCK: u32 = 0x20;
/// Overrides the erasure coding of a directory.
pub const SHOULD_REPLICATE: u32 = 0x80;

#[derive(Clone, PartialEq, Message)]
pub struct Path {
    #[prost(string, required, tag = "1")]
    pub path: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Holder {
    #[prost(string, required, tag = "1")]
    pub client: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct RecoverLease {
    #[prost(string, required, tag = "1")]
    pub path: String,
    #[prost(string, required, tag = "2")]
    pub client: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Permission {
    #[prost(uint32, required, tag = "1")]
    pub bits: u32,
}

/// It offers no version of the encryption protocol, so a NameNode refuses it in an encryption zone.
#[derive(Clone, PartialEq, Message)]
pub struct Create {
    #[prost(string, required, tag = "1")]
    pub path: String,
    #[prost(message, required, tag = "2")]
    pub masked: Permission,
    #[prost(string, required, tag = "3")]
    pub client: String,
    #[prost(uint32, required, tag = "4")]
    pub flags: u32,
    #[prost(bool, required, tag = "5")]
    pub makes_parents: bool,
    #[prost(uint32, required, tag = "6")]
    pub replication: u32,
    #[prost(uint64, required, tag = "7")]
    pub block_bytes: u64,
    #[prost(message, required, tag = "9")]
    pub unmasked: Permission,
}

#[derive(Clone, PartialEq, Message)]
pub struct Append {
    #[prost(string, required, tag = "1")]
    pub path: String,
    #[prost(string, required, tag = "2")]
    pub client: String,
    #[prost(uint32, required, tag = "3")]
    pub flags: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct MakeDirectories {
    #[prost(string, required, tag = "1")]
    pub path: String,
    #[prost(message, required, tag = "2")]
    pub masked: Permission,
    #[prost(bool, required, tag = "3")]
    pub makes_parents: bool,
    #[prost(message, required, tag = "4")]
    pub unmasked: Permission,
}

#[derive(Clone, PartialEq, Message)]
pub struct Rename {
    #[prost(string, required, tag = "1")]
    pub from: String,
    #[prost(string, required, tag = "2")]
    pub to: String,
    #[prost(bool, required, tag = "3")]
    pub overwrites: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct Delete {
    #[prost(string, required, tag = "1")]
    pub path: String,
    #[prost(bool, required, tag = "2")]
    pub is_recursive: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct Truncate {
    #[prost(string, required, tag = "1")]
    pub path: String,
    #[prost(uint64, required, tag = "2")]
    pub length: u64,
    #[prost(string, required, tag = "3")]
    pub client: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Locate {
    #[prost(string, required, tag = "1")]
    pub path: String,
    #[prost(uint64, required, tag = "2")]
    pub offset: u64,
    #[prost(uint64, required, tag = "3")]
    pub length: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct AddBlock {
    #[prost(string, required, tag = "1")]
    pub path: String,
    #[prost(string, required, tag = "2")]
    pub client: String,
    #[prost(message, optional, tag = "3")]
    pub previous: Option<Block>,
    #[prost(message, repeated, tag = "4")]
    pub excluded: Vec<Node>,
    #[prost(uint64, required, tag = "5")]
    pub file_id: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct AbandonBlock {
    #[prost(message, required, tag = "1")]
    pub block: Block,
    #[prost(string, required, tag = "2")]
    pub path: String,
    #[prost(string, required, tag = "3")]
    pub client: String,
    #[prost(uint64, required, tag = "4")]
    pub file_id: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct AddNode {
    #[prost(string, required, tag = "1")]
    pub path: String,
    #[prost(message, required, tag = "2")]
    pub block: Block,
    #[prost(message, repeated, tag = "3")]
    pub present: Vec<Node>,
    #[prost(message, repeated, tag = "4")]
    pub excluded: Vec<Node>,
    #[prost(uint32, required, tag = "5")]
    pub count: u32,
    #[prost(string, required, tag = "6")]
    pub client: String,
    #[prost(string, repeated, tag = "7")]
    pub storage_ids: Vec<String>,
    #[prost(uint64, required, tag = "8")]
    pub file_id: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct NextGeneration {
    #[prost(message, required, tag = "1")]
    pub block: Block,
    #[prost(string, required, tag = "2")]
    pub client: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct UpdatePipeline {
    #[prost(string, required, tag = "1")]
    pub client: String,
    #[prost(message, required, tag = "2")]
    pub old: Block,
    #[prost(message, required, tag = "3")]
    pub new: Block,
    #[prost(message, repeated, tag = "4")]
    pub nodes: Vec<NodeId>,
    #[prost(string, repeated, tag = "5")]
    pub storage_ids: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Fsync {
    #[prost(string, required, tag = "1")]
    pub path: String,
    #[prost(string, required, tag = "2")]
    pub client: String,
    #[prost(sint64, required, tag = "3")]
    pub last_block_length: i64,
    #[prost(uint64, required, tag = "4")]
    pub file_id: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Complete {
    #[prost(string, required, tag = "1")]
    pub path: String,
    #[prost(string, required, tag = "2")]
    pub client: String,
    #[prost(message, optional, tag = "3")]
    pub last: Option<Block>,
    #[prost(uint64, required, tag = "4")]
    pub file_id: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct DoneReply {
    #[prost(bool, required, tag = "1")]
    pub is_done: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct StatusReply {
    #[prost(message, optional, tag = "1")]
    pub status: Option<FileStatus>,
}

#[derive(Clone, PartialEq, Message)]
pub struct AppendReply {
    #[prost(message, optional, tag = "2")]
    pub status: Option<FileStatus>,
}

#[derive(Clone, PartialEq, Message)]
pub struct BlockReply {
    #[prost(message, required, tag = "1")]
    pub located: LocatedBlock,
}

#[derive(Clone, PartialEq, Message)]
pub struct LocateReply {
    #[prost(message, optional, tag = "1")]
    pub file: Option<LocatedBlocks>,
}

#[derive(Clone, PartialEq, Message)]
pub struct DefaultsReply {
    #[prost(message, required, tag = "1")]
    pub defaults: ServerDefaults,
}

#[derive(Clone, PartialEq, Message)]
pub struct KeyReply {
    #[prost(message, optional, tag = "1")]
    pub key: Option<EncryptionKey>,
}
