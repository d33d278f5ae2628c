//! Alibaba Cloud DataHub: signed HTTP calls, with records in protobuf or JSON.
//!
//! `client` has the calls, `transport` carries one, and `settings` says where to. The other modules
//! are the formats, which the emulator uses too.

mod client;
mod compression;
mod dates;
mod error;
mod model;
pub mod records;
mod schema;
mod settings;
pub mod signature;
mod transport;
mod values;

#[cfg(test)]
mod captures;

pub use client::Client;
pub use compression::Compression;
pub use dates::microseconds_of_date;
pub use error::{Error, Refusal, code};
pub use model::{Assignment, Cursor, Member, Offset, Offsets, Seek, Shard, ShardId, ShardIds};
pub use records::{Record, RowBuilder};
pub use schema::{Column, ColumnType, Schema};
pub use settings::{Access, Name, ServiceUrl};
pub use transport::CALL_TIMEOUT;

/// The service's "4 MB", read the stricter way: decimal, and before compression.
pub const MAX_REQUEST_BYTES: usize = 4_000_000;
pub const MAX_PUT_RECORDS: usize = 10_000;
pub const MAX_READ_RECORDS: usize = 1_000;

pub const JSON: &str = "application/json";
pub const PROTOBUF: &str = "application/x-protobuf";
/// Says what a protobuf body asks for: `pub` or `sub`.
pub const ACTION_HEADER: &str = "x-datahub-request-action";
pub const REQUEST_ID_HEADER: &str = "x-datahub-request-id";
