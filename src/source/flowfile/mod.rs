//! NiFi's FlowFiles as events, for `exec-sink`. Their sender keeps them until it hears that the sink
//! has delivered, so no configuration file can name these sources.

mod once;
mod posts;

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, timeout_at};

pub use self::once::Once;
pub use self::posts::Posts;
use super::Context;
use crate::event::{Batch, BatchView, Headers};
use crate::status::Probe;
use crate::text::{self, counted};
use crate::wire::flowfile;

const SIZE_HEADER: &str = "nifi.size";

/// How FlowFiles are taken in.
#[derive(Clone, Debug)]
pub struct FlowFileOptions {
    /// For FlowFiles that have no attribute of the same name.
    pub attributes: Headers,
    pub max_flowfile_bytes: usize,
    /// Of all that are held at once.
    pub max_total_bytes: usize,
    pub timeout: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("it is not a FlowFile v3 stream: {0}")]
    Malformed(std::io::Error),
    #[error("a FlowFile is larger than {} (--max-flowfile-bytes)", text::bytes(*.0 as u64))]
    TooLarge(usize),
    #[error("the sink rejected {} of {}: {reason}", count, counted(*total as u64, "FlowFile"))]
    Rejected { count: usize, total: usize, reason: String },
    /// The only one for which sending the same again can help.
    #[error("not delivered within {}: {cause}", text::duration(*timeout))]
    Late { timeout: Duration, cause: String },
}

impl FlowFileOptions {
    /// `shared` are attributes of everything in `bytes`, which is a v3 stream or else one content.
    pub fn events(&self, bytes: Vec<u8>, is_stream: bool, shared: &Headers) -> Result<Batch, Failure> {
        let flowfiles = match is_stream {
            true => flowfile::unpack(&bytes).map_err(Failure::Malformed)?,
            false => vec![(Headers::default(), 0..bytes.len())],
        };
        let mut view = BatchView::default();
        for (own, content) in flowfiles {
            if content.len() > self.max_flowfile_bytes {
                return Err(Failure::TooLarge(self.max_flowfile_bytes));
            }
            let size = content.len().to_string();
            let attributes = self.attributes.iter().chain(shared.iter()).chain(own.iter());
            view.push(&attributes.chain([(SIZE_HEADER, size.as_str())]).collect(), content);
        }
        Ok(view.finish(bytes))
    }

    /// After a failure, no event is tried again.
    async fn deliver(&self, batch: Batch, deadline: Instant, context: &Context) -> Result<(), Failure> {
        let channel = &context.outlet.channels()[0];
        let total = batch.len();
        let since = Timestamp::now();
        let (receipt, mut delivery_handle) = channel.delivery_handle();
        let delivery = async {
            context.outlet.admit(batch).await.commit(Some(receipt));
            delivery_handle.rejection().await
        };
        match timeout_at(deadline, delivery).await {
            Ok(None) => Ok(()),
            Ok(Some((count, reason))) => Err(Failure::Rejected { count, total, reason }),
            Err(_) => {
                let paused = context.probe.is_paused().then(|| format!("{} is paused", context.probe.name()));
                let cause = paused
                    .or_else(|| context.outlet.sinks().iter().find_map(|sink| blocking_fault(sink, since)))
                    .unwrap_or_else(|| "the sink is still at work".into());
                Err(Failure::Late { timeout: self.timeout, cause })
            }
        }
    }
}

/// What has kept a sink from delivering since this time, as far as it can tell.
fn blocking_fault(sink: &Probe, since: Timestamp) -> Option<String> {
    if sink.is_paused() {
        return Some(format!("{} is paused", sink.name()));
    }
    let mut reading = sink.read();
    // A sink with retries of its own raises no fault until they have run out.
    let passing = reading.last_fault.take().filter(|record| record.last_seen >= since);
    reading.faults.pop().or(passing).map(|record| format!("{} {}", sink.name(), record.fault))
}
