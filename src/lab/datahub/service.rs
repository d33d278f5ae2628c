//! All that an emulator has: its options, its data, and the faults that it was told to show.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::store::Store;
use crate::config::Secret;

pub struct Options {
    /// 0 picks a free one.
    pub port: u16,
    pub access_id: String,
    pub access_key: Secret,
    /// Of all records. Beyond it the oldest expire.
    pub max_bytes: usize,
    /// Whether a request's `Date` must be near the present.
    pub checks_clock: bool,
}

impl Options {
    /// On a free port, with room for 64 MiB of records.
    pub fn new(access_id: &str, access_key: &str) -> Self {
        let access_id = access_id.to_owned();
        let access_key = access_key.to_owned().into();
        Self { port: 0, access_id, access_key, max_bytes: 64 << 20, checks_clock: true }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum InjectedFault {
    /// Every read and write of records is refused as past the rate limit
    Throttle,
    /// The first active shard of each topic is split, which seals it
    SealedShard,
    /// Every second record of a write fails
    PartialFailure,
    /// One malformed record fails its whole request, with no word of which it was
    AllOrNothing,
    /// Connections are closed without an answer
    Outage,
    /// The service's clock is an hour ahead
    SkewedClock,
}

pub struct Service {
    pub options: Options,
    pub store: Mutex<Store>,
    faults: Mutex<BTreeSet<InjectedFault>>,
}

impl Service {
    pub fn new(options: Options) -> Self {
        Self { store: Store::new(options.max_bytes).into(), options, faults: Mutex::default() }
    }

    pub fn inject(&self, fault: InjectedFault) {
        if fault == InjectedFault::SealedShard {
            for topic in self.store.lock().topics() {
                topic.seal_one();
            }
        } else {
            self.faults.lock().insert(fault);
        }
    }

    pub fn heal(&self) {
        self.faults.lock().clear();
    }

    pub fn has(&self, fault: InjectedFault) -> bool {
        self.faults.lock().contains(&fault)
    }
}
