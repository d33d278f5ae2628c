//! Events, and the batches in which they cross every seam.

mod batch;
mod batch_origins;
mod copies;
mod headers;
mod ledger;
mod origin;
mod origin_bytes;
mod run_origin;
mod stamps;

#[cfg(test)]
mod ledger_tests;

pub use batch::{Batch, BatchBuilder, BatchView, Extent};
pub use copies::remove_copies;
pub use headers::Headers;
pub use ledger::{Ledger, SharedLedger};
pub use origin::{Origin, Place, StreamId};
pub use origin_bytes::encode_origins;
pub use run_origin::{OriginList, Places};
pub use stamps::Stamp;

/// The tags and lengths around an event in binary Thrift, which takes the most.
const FRAMING_BYTES: usize = 17;

/// One event, borrowed from its batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event<'a> {
    pub headers: &'a Headers,
    pub body: &'a [u8],
}

impl Event<'_> {
    /// The bytes of the body and of the headers' text.
    pub fn size(&self) -> usize {
        self.body.len() + self.headers.size()
    }

    /// At least what the event takes in Avro or Thrift, with its lengths and tags. Headers that events share in
    /// memory are written out for each of them.
    pub fn encoded_size(&self) -> usize {
        self.body.len() + self.headers.encoded_size() + FRAMING_BYTES
    }
}
