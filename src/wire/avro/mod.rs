//! Flume's Avro RPC, as Avro's Netty transport carries it.
//!
//! `apache-avro` has no RPC layer, and its decoder is four times slower than slicing the frame, so
//! the encoding is written out here and checked against that crate in the tests.

mod ages;
mod binary;
mod events;
mod handshake;
mod requester;
mod responder;

#[cfg(test)]
mod tests;

pub use ages::{decode_ages, encode_ages};
pub use events::{put_event, put_events, read_event, read_own_events};
pub use requester::AvroRequester;
pub use responder::AvroResponder;

/// Keys in a call's metadata, which Java ignores.
const AGES: &[u8] = b"flumen.ages";
const ORIGINS: &[u8] = b"flumen.origins";
const STATUS_OK: i64 = 0;
const STATUS_FAILED: i64 = 1;
