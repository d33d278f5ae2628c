//! Keeps a source running: after a fault it backs off and starts the source again, for ever.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use jiff::Timestamp;

use crate::fault::Fault;
use crate::retry::Backoff;
use crate::source::{Context, Source};
use crate::status::Phase;

pub async fn run(source: Arc<dyn Source>, context: Context) {
    context.probe.enter(Phase::Starting);
    match context.stop.run_until_cancelled(context.outlet.start()).await {
        Some(()) => keep_running(source.clone(), &context).await,
        None => context.probe.enter(Phase::Stopped),
    }
    // A stop that comes right behind a reload must still read what waits in the inherited sockets.
    if context.sockets.are_waiting() {
        keep_running(source, &context).await;
    }
    context.outlet.close().await;
}

async fn keep_running(source: Arc<dyn Source>, context: &Context) {
    let Context { probe, stop, .. } = context;
    let mut backoff = Backoff::default();
    loop {
        let began = Timestamp::now();
        let ran = AssertUnwindSafe(source.clone().run(context.clone())).catch_unwind().await;
        let panicked = |_| Err(Fault::new("read", source.target(), "the source has a bug; see the log"));
        match ran.unwrap_or_else(panicked) {
            _ if stop.is_cancelled() => break,
            Ok(()) if !probe.run_fault().is_raised() => {
                probe.enter(Phase::Finished);
                return probe.announce("finished");
            }
            Ok(()) => return probe.enter(Phase::Failed),
            Err(fault) => probe.run_fault().raise(fault),
        }
        if probe.read().last_success >= Some(began) {
            backoff.reset();
        }
        let delay = backoff.next_delay();
        probe.enter(Phase::BackingOff { until: Timestamp::now() + delay });
        if stop.run_until_cancelled(tokio::time::sleep(delay)).await.is_none() {
            break;
        }
    }
    probe.enter(Phase::Stopped);
}
