//! When a source stops, the unread rest of a deleted file goes past the channels' limits, since no start could find it.

use std::path::Path;

use tokio::runtime::Handle;

use super::Context;
use crate::event::Batch;
use crate::fault::Fault;
use crate::text;

/// For all such files of a source together.
const MAX_BYTES: u64 = 256 << 20;

pub struct Overdraft<'a> {
    context: &'a Context,
    bytes: u64,
}

impl<'a> Overdraft<'a> {
    pub fn new(context: &'a Context) -> Self {
        Self { context, bytes: 0 }
    }

    pub fn is_used_up(&self) -> bool {
        self.bytes >= MAX_BYTES
    }

    /// Puts events that were made of so many `bytes` of a file, or past the limit counts them as lost. Blocks.
    pub fn put(&mut self, batch: Batch, file: &Path, bytes: u64) {
        let probe = &self.context.probe;
        if self.is_used_up() {
            probe.count(|counters| counters.received += batch.len() as u64);
            let cause = format!("it is gone, and a stop keeps only {} of such files", text::bytes(MAX_BYTES));
            return probe.lost(batch.len() as u64, Fault::new("finish", file.display(), cause));
        }
        self.bytes += bytes;
        // Without a receipt, since nothing can read these again.
        Handle::current().block_on(self.context.put_or_overdraw(batch, None));
    }
}
