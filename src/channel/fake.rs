//! A channel in memory whose store opens and stores only as a test says.

use std::sync::Arc;

use tokio::sync::{mpsc, watch};

use super::{ChannelContext, ChannelPlan, Limits, Queue, Receipt, Store, in_memory};
use crate::event::Batch;
use crate::fault::Fault;
use crate::status::Probe;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum StoreMode {
    #[default]
    Stores,
    Opening,
    FailsToOpen,
    /// It admits puts, which wait until it stores again.
    CannotStore,
}

pub struct FakeChannel {
    pub capacity: usize,
    pub mode: watch::Receiver<StoreMode>,
}

impl ChannelPlan for FakeChannel {
    fn limits(&self) -> Limits {
        in_memory(self.capacity).limits()
    }

    fn transaction_capacity(&self) -> usize {
        self.capacity
    }

    fn open(&self, queue: Arc<Queue>, probe: Arc<Probe>, _: &ChannelContext) -> Box<dyn Store> {
        let (puts, mut waiting) = mpsc::unbounded_channel();
        let mut modes = self.mode.clone();
        tokio::spawn(async move {
            let fault = probe.fault_handle();
            loop {
                let mode = *modes.borrow_and_update();
                queue.set_accepting(matches!(mode, StoreMode::Stores | StoreMode::CannotStore));
                match mode {
                    StoreMode::Stores | StoreMode::Opening => fault.clear(),
                    _ => fault.raise(Fault::new("write to", "nowhere", "it is down")),
                }
                tokio::select! {
                    changed = modes.changed() => if changed.is_err() { return },
                    put = waiting.recv(), if mode == StoreMode::Stores => {
                        let Some((batch, receipt)) = put else { return };
                        queue.store_in_memory(batch, receipt);
                    }
                }
            }
        });
        Box::new(FakeStore(puts))
    }
}

struct FakeStore(mpsc::UnboundedSender<(Batch, Option<Receipt>)>);

impl Store for FakeStore {
    fn append(&self, batch: Batch, receipt: Option<Receipt>) {
        self.0.send((batch, receipt)).expect("the store lives as long as the test");
    }
}
