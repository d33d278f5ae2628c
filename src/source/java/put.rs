//! Stores what a Java source puts. Its thread waits for the answer, and then it may let its input go.

use std::sync::atomic::{AtomicUsize, Ordering};

use tokio_util::sync::CancellationToken;

use crate::checkpoint::{Receipt, Stage};
use crate::event::Batch;
use crate::intercept::Arrival;
use crate::jvm::{Encoder, Request};
use crate::source::Context;
use crate::source::loss::InHand;

/// How far a source that keeps putting after it was told to stop may go past its channels' limits.
const MAX_BYTES_AT_STOP: usize = 64 << 20;

/// Their peers send again what is not answered in time, so a put that waited for ever would be stored twice.
const SERVERS: [&str; 4] = [
    "org.apache.flume.source.AvroSource",
    "org.apache.flume.source.ThriftSource",
    "org.apache.flume.source.http.HTTPSource",
    "org.apache.flume.source.scribe.ScribeSource",
];

pub struct Puts<'a> {
    context: &'a Context,
    is_server: bool,
    bytes_at_stop: AtomicUsize,
    /// The source has stopped, or has had its time for that, so nobody needs an answer.
    pub unheard: CancellationToken,
}

impl<'a> Puts<'a> {
    pub fn new(context: &'a Context, class: &str) -> Self {
        Self {
            context,
            is_server: SERVERS.contains(&class),
            bytes_at_stop: AtomicUsize::new(0),
            unheard: CancellationToken::new(),
        }
    }

    /// The events get in even if the JVM ends meanwhile, since the source may be unable to read them again.
    pub async fn store(&self, batch: Batch, arrival: Arrival, request: Request) {
        let Context { probe, outlet, stop, .. } = self.context;
        let (receipt, stored) = Receipt::awaited(Stage::Stored);
        let weight = batch.weight();
        let is_excess = stop.is_cancelled()
            && self.bytes_at_stop.fetch_add(weight, Ordering::Relaxed) > MAX_BYTES_AT_STOP;
        let force_after = if is_excess { &self.unheard } else { stop };

        let in_hand = InHand::new(probe, batch.len());
        tokio::select! {
            biased;
            admitted = outlet.admit_with(batch, arrival, force_after.cancelled(), |_| {}) => admitted.commit(Some(receipt)),
            () = async { tokio::time::sleep(outlet.keep_alive()).await }, if self.is_server => {
                probe.count(|counters| counters.puts_refused += 1);
                drop(receipt);
            }
        }
        in_hand.pass_on();
        tokio::select! {
            biased;
            stored = stored => request.reply(Encoder::default().flag(stored.is_ok())),
            () = self.unheard.cancelled() => {}
        }
    }
}
