//! The file channel and the spillable channel. Both use the same log, and the spillable one
//! writes to it only when memory is full.
//!
//! `log` is the storage, with no threads and no clock. `store` runs it behind a queue. `flume` reads
//! what Flume left, and `import` moves that into the log. `offline` serves `flumen channel`. `saved`
//! keeps in a log what any channel has in memory at a stop.

mod flume;
mod import;
mod lock;
mod log;
pub mod offline;
pub mod saved;
mod saved_channels;
mod store;

#[cfg(test)]
mod origin_tests;
#[cfg(test)]
mod tests;

use std::any::Any;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use self::log::LogDirectories;
use self::log::SegmentLimits;
pub use self::saved_channels::SavedChannels;
use self::store::{FileStore, Plan, Spill, Tuning};
use super::memory::{ByteCapacity, MemoryStore, fit_transaction};
use super::{ChannelContext, ChannelPlan, Limits, Queue, Store};
use crate::config::{
    Checked, Count, Family, Hidden, Millis, NoEffect, Resource, Seconds, Section, Settings, Type, key,
    nested, settings,
};
use crate::status::Probe;

pub const FILE: Type<dyn ChannelPlan> = Type {
    name: "file",
    classes: &["org.apache.flume.channel.file.FileChannel"],
    about: "Syncs every put to disk before it is acknowledged. It imports a backlog that Flume left in its directories.",
    settings: FileChannel::SPECS,
    check: check_file,
};

pub const SPILLABLE: Type<dyn ChannelPlan> = Type {
    name: "SPILLABLEMEMORY",
    classes: &["org.apache.flume.channel.SpillableMemoryChannel"],
    about: "Keeps events in memory, and what does not fit in a file channel's log, all in order.",
    settings: Spillable::SPECS,
    check: check_spillable,
};

/// Of the puts that wait for a sync. They share it, so more would only add memory.
const INCOMING_BYTES: usize = 4 << 20;
/// Bounds what a start must scan, and the space that delivered events can hold on to.
const MAX_SEGMENT_BYTES: u64 = 64 << 20;

settings! {
    struct FileChannel {
        /// Most events held. Lowering it below the backlog loses nothing.
        capacity: Count = key("capacity").default("1000000").lenient(),
        /// Seconds that an RPC call waits for room before it is refused.
        keep_alive: Seconds = key("keep-alive").default("3").lenient(),
        on_disk: OnDisk = nested(),
    }
}

settings! {
    struct Spillable {
        /// Most events in memory; 0 sends everything to disk.
        memory_capacity: u64 = key("memoryCapacity").default("10000"),
        /// Most events on disk besides those; 0 never spills.
        overflow_capacity: u64 = key("overflowCapacity").default("100000000"),
        /// Seconds that a put waits for memory before it spills, or for room before it is refused.
        overflow_timeout: Seconds = key("overflowTimeout").default("3"),
        /// The percentage of memory that must be free again before spilling ends.
        deactivation_threshold: u16 = key("overflowDeactivationThreshold").default("5"),
        bytes: ByteCapacity = nested(),
        /// Memory is counted by what events really take.
        _average: NoEffect = key("avgEventSize"),
        /// `overflowCapacity` and `overflowTimeout` take their place.
        _overridden: NoEffect = key("capacity").also(&["keep-alive"]),
        on_disk: OnDisk = nested(),
    }
}

settings! {
    struct OnDisk {
        /// Holds the checkpoint. The default is `~/.flume/file-channel/checkpoint`.
        checkpoint_directory: Option<PathBuf> = key("checkpointDir"),
        /// A comma list of directories, which take the log's segments in turn. The default is `~/.flume/file-channel/data`.
        data_directories: Option<String> = key("dataDirs"),
        /// What the batch sizes of its sources and sinks are cut to. A peer's larger batch is accepted.
        transaction_capacity: Count = key("transactionCapacity").default("10000").lenient(),
        /// Most milliseconds between checkpoints. Under load there is one each second. A power cut can repeat what was delivered since the last.
        checkpoint_interval: Millis = key("checkpointInterval").default("30000").lenient(),
        /// A segment ends at this many bytes, or at 64 MiB if that is less.
        max_file_size: Count = key("maxFileSize").default("67108864").lenient(),
        /// Puts wait while no data directory has this many bytes free. Sinks go on draining.
        minimum_space: u64 = key("minimumRequiredSpace").default("524288000"),
        /// Keeps a second copy of the checkpoint.
        dual_checkpoints: bool = key("useDualCheckpoints").default("false"),
        /// Where that copy is kept.
        backup_directory: Option<PathBuf> = key("backupCheckpointDir"),
        /// Encryption is not supported. Any of these keys is an error, so that nothing is stored in the clear by mistake.
        encryption: Family<Hidden> = key("encryption.*"),
        /// Every put is synced; puts that come together share the sync.
        _sync: NoEffect = key("fsyncPerTransaction").also(&["fsyncInterval"]),
        /// The checkpoint is small, is always written at a stop, and no start replays the log.
        _replay: NoEffect = key("checkpointOnClose").also(&["compressBackupCheckpoint", "use-log-replay-v1", "use-fast-replay"]),
    }
}

impl OnDisk {
    fn check(&self, section: &mut Section) -> Checked<(LogDirectories, Tuning)> {
        if let Some(key) = self.encryption.0.keys().next() {
            let cause = "is set, but encryption is not supported, and events would be stored in the clear";
            return Err(section.error(&format!("encryption.{key}"), cause));
        }
        let backup = match (self.dual_checkpoints, &self.backup_directory) {
            (true, None) => return Err(section.missing("backupCheckpointDir")),
            (false, Some(_)) => {
                section.warn("backupCheckpointDir", "has no effect unless `useDualCheckpoints` is true");
                None
            }
            (_, backup) => backup.clone(),
        };
        let listed = self
            .data_directories
            .iter()
            .flat_map(|list| list.split(','))
            .map(str::trim)
            .filter(|path| !path.is_empty());
        let mut data: Vec<PathBuf> = listed.map(PathBuf::from).collect();
        if data.is_empty() {
            data.push(section.flume_home("file-channel/data"));
        }
        let checkpoint = self
            .checkpoint_directory
            .clone()
            .unwrap_or_else(|| section.flume_home("file-channel/checkpoint"));
        let layout = LogDirectories::new([checkpoint].into_iter().chain(backup), data);
        for directory in layout.directories() {
            if let Some(owner) = section.claim(Resource::Directory(directory.clone())) {
                let key = if layout.data.contains(&directory) { "dataDirs" } else { "checkpointDir" };
                return Err(section.error(
                    key,
                    format!(
                        "is {}, which `{owner}` uses too; give each channel its own",
                        directory.display()
                    ),
                ));
            }
        }
        let tuning = Tuning {
            checkpoint_interval: self.checkpoint_interval.0.max(Duration::from_secs(1)),
            segments: SegmentLimits {
                segment_bytes: MAX_SEGMENT_BYTES.min(self.max_file_size.0 as u64),
                reserved_bytes: self.minimum_space.max(1 << 20),
            },
            spill: None,
        };
        Ok((layout, tuning))
    }
}

fn check_file(section: &mut Section) -> Checked<Arc<dyn ChannelPlan>> {
    let FileChannel { capacity, keep_alive: Seconds(keep_alive), on_disk } = section.read()?;
    let (layout, tuning) = on_disk.check(section)?;
    Ok(Arc::new(Plan {
        limits: Limits {
            events: capacity.0 as u64,
            bytes: usize::MAX,
            incoming_bytes: INCOMING_BYTES,
            keep_alive,
        },
        transaction_capacity: fit_transaction(section, on_disk.transaction_capacity, capacity).0,
        layout: Some(layout),
        tuning,
    }))
}

fn check_spillable(section: &mut Section) -> Checked<Arc<dyn ChannelPlan>> {
    let settings: Spillable = section.read()?;
    let Spillable { memory_capacity: events, overflow_timeout: Seconds(wait), ref on_disk, .. } = settings;
    let overflow =
        if events == 0 && settings.overflow_capacity == 0 { 100_000_000 } else { settings.overflow_capacity };
    let (layout, tuning) = on_disk.check(section)?;
    let spill = Spill {
        events,
        bytes: settings.bytes.usable(),
        wait,
        resume_percent: settings.deactivation_threshold.min(100),
    };
    let bytes = if overflow == 0 { spill.bytes } else { usize::MAX };
    Ok(Arc::new(Plan {
        limits: Limits {
            events: events.saturating_add(overflow),
            bytes,
            incoming_bytes: INCOMING_BYTES,
            keep_alive: wait,
        },
        transaction_capacity: on_disk.transaction_capacity.0,
        layout: (overflow > 0).then_some(layout),
        tuning: Tuning { spill: (events > 0).then_some(spill), ..tuning },
    }))
}

/// Where a channel keeps its log, if it has one.
pub fn layout_of(plan: &dyn ChannelPlan) -> Option<LogDirectories> {
    (plan as &dyn Any).downcast_ref::<Plan>()?.layout.clone()
}

impl ChannelPlan for Plan {
    fn limits(&self) -> Limits {
        self.limits
    }

    fn may_spill(&self) -> bool {
        self.layout.is_some() && self.tuning.spill.is_some()
    }

    fn transaction_capacity(&self) -> usize {
        self.transaction_capacity
    }

    fn is_durable(&self) -> bool {
        self.tuning.spill.is_none()
    }

    fn keeps_origins(&self) -> bool {
        self.is_durable()
    }

    fn open(&self, queue: Arc<Queue>, probe: Arc<Probe>, _: &ChannelContext) -> Box<dyn Store> {
        match &self.layout {
            Some(layout) => Box::new(FileStore::open(layout.clone(), self.tuning, queue, probe)),
            None => Box::new(MemoryStore::open(queue, &probe)),
        }
    }
}
