//! The faults that the emulator can be told to have.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Service;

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

pub type InjectedFaults = BTreeSet<InjectedFault>;

impl Service {
    pub(super) fn inject(&self, trouble: InjectedFault) {
        if trouble == InjectedFault::SealedShard {
            for topic in self.store.lock().topics() {
                topic.seal_one();
            }
        } else {
            self.troubles.lock().insert(trouble);
        }
    }

    pub(super) fn heal(&self) {
        self.troubles.lock().clear();
    }

    pub(super) fn has(&self, trouble: InjectedFault) -> bool {
        self.troubles.lock().contains(&trouble)
    }
}
