//! What whole channels do with origins, on a real disk. The log's own part is in its simulation.

use std::fs;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tempfile::TempDir;

use super::{FILE, LogDirectories, SPILLABLE, SavedChannels, offline};
use crate::channel::{BatchLimits, Channel, ChannelContext, Fate, Receipt, Stage, reserve_all};
use crate::event::{Batch, Ledger, Origin, StreamId};
use crate::status::Kind;
use crate::testing::{self, numbered, numbered_from, numbers};

const SENDER: StreamId = StreamId::from_bytes([7; 16]);

/// Each event's number is its position, and the sender has passed all before them.
fn sent(positions: Range<u64>) -> Batch {
    numbered_from(SENDER, positions.start, positions)
}

/// As [`sent`], from a sender that may yet go back.
fn unconfirmed(positions: Range<u64>) -> Batch {
    numbered_from(SENDER, 0, positions)
}

struct Opened(Arc<Channel>);

impl Opened {
    /// A spillable channel if `in_memory` is above 0.
    async fn new(directory: &Path, in_memory: u64) -> Self {
        let path = directory.display();
        let settings = format!(
            "memoryCapacity={in_memory}\noverflowTimeout=0\n\
             checkpointDir={path}/checkpoint\ndataDirs={path}/data\nminimumRequiredSpace=1048576"
        );
        let plan = testing::plan(if in_memory > 0 { &SPILLABLE } else { &FILE }, &settings);
        let saved = Some(SavedChannels::find(directory, &[]).unwrap());
        let context = ChannelContext { saved, ..testing::channel_context() };
        let channel = Channel::open(&*plan, testing::probe(Kind::Channel), &context);
        channel.queue.wait_until(|queue| queue.status().accepting).await;
        Self(channel)
    }

    /// Without waiting in between, so that they may share a sync.
    async fn put(&self, batches: impl IntoIterator<Item = Batch>) {
        let (receipt, stored) = Receipt::awaited(Stage::Stored);
        for batch in batches {
            for reservation in reserve_all(&[(self.0.clone(), batch)], |_| ()).await {
                reservation.commit(Some(receipt.clone()));
            }
        }
        receipt.resolve();
        stored.await.unwrap();
    }

    /// All that it holds. They stay in it.
    async fn look(&self) -> Batch {
        let mut leases = Vec::new();
        let mut batch = Batch::default();
        while self.0.status().accounts.queued > 0 {
            leases.push(self.0.take(&BatchLimits::up_to(1000)).await);
            batch.append(&leases.last().unwrap().batch());
        }
        batch
    }
}

impl Drop for Opened {
    fn drop(&mut self) {
        self.0.close();
        self.0.save();
    }
}

fn origins(batch: &Batch) -> Vec<Origin> {
    batch.origins().map(Option::unwrap).collect()
}

fn copy_of_frozen(name: &str) -> TempDir {
    let copy = tempfile::tempdir().unwrap();
    let frozen = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/frozen").join(name);
    for directory in ["checkpoint", "data"] {
        fs::create_dir(copy.path().join(directory)).unwrap();
        for file in fs::read_dir(frozen.join(directory)).unwrap().map(Result::unwrap) {
            fs::copy(file.path(), copy.path().join(directory).join(file.file_name())).unwrap();
        }
    }
    copy
}

#[tokio::test]
async fn repeats_are_acknowledged_and_counted_and_events_have_one_origin_from_memory_or_disk() {
    let directory = tempfile::tempdir().unwrap();
    let channel = Opened::new(directory.path(), 0).await;
    channel.put([0..4, 2..6, 0..6].map(unconfirmed)).await;
    channel.put([numbered([6]), unconfirmed(5..6)]).await;
    let (accounts, from_memory) = (channel.0.status().accounts, channel.look().await);
    assert_eq!((accounts.accepted, accounts.repeats, numbers(&from_memory)), (16, 9, Vec::from_iter(0..7)));
    drop(channel);

    let channel = Opened::new(directory.path(), 0).await;
    channel.put([unconfirmed(0..6)]).await;
    assert_eq!(origins(&channel.look().await), origins(&from_memory));
    assert!(origins(&from_memory).iter().all(|origin| origin.stream != SENDER));
}

#[tokio::test]
async fn two_copies_of_an_event_in_one_batch_are_stored_once() {
    let directory = tempfile::tempdir().unwrap();
    let channel = Opened::new(directory.path(), 0).await;
    let twice = |first: Range<u64>, second: Range<u64>| {
        let mut batch = unconfirmed(first);
        batch.append(&numbered([100]));
        batch.append(&unconfirmed(second));
        batch
    };
    channel.put([twice(0..3, 1..5)]).await;
    // Compacting puts both copies in one list of places.
    channel.put([twice(5..8, 6..9).without_indexes([3]).compacted()]).await;
    assert_eq!(numbers(&channel.look().await), [0, 1, 2, 100, 3, 4, 5, 6, 7, 8]);
    assert_eq!(channel.0.status().accounts.repeats, 4);
}

#[tokio::test]
async fn spilled_and_saved_events_keep_their_origins_and_no_floor_passes_them() {
    let directory = tempfile::tempdir().unwrap();
    let channel = Opened::new(directory.path(), 5).await;
    for batch in [sent(0..2), sent(2..4), numbered([100]), sent(4..6), sent(6..8), numbered([101])] {
        channel.put([batch]).await;
    }
    drop(channel);

    let channel = Opened::new(directory.path(), 5).await;
    channel.put([sent(8..10)]).await;
    let served = channel.look().await;
    let mut target = Ledger::default();
    target.record(&served);
    assert_eq!(numbers(&served), [0, 1, 2, 3, 100, 4, 5, 6, 7, 101, 8, 9]);
    assert!(unconfirmed(0..10).without(&target.repeats(&unconfirmed(0..10))).is_empty());
    drop(channel);

    let again = Opened::new(directory.path(), 5).await.look().await;
    assert_eq!((again.len(), again.without(&target.repeats(&again)).len()), (12, 0));
}

#[tokio::test]
async fn the_fastest_sink_is_never_ten_thousand_events_ahead_of_the_saved_progress() {
    let directory = tempfile::tempdir().unwrap();
    let layout = LogDirectories::new([directory.path().join("checkpoint")], [directory.path().join("data")]);
    let channel = Opened::new(directory.path(), 0).await;
    channel.put([numbered(0..120_000)]).await;
    for delivered in (0..120_000).step_by(12_000) {
        let lease = channel.0.take(&BatchLimits::up_to(12_000)).await;
        let on_disk = offline::examine(&layout, None, &mut |_, _| true).unwrap().flumen.unwrap().events;
        assert!(on_disk < 120_000 - delivered + 10_000, "{on_disk} are left after {delivered}");
        assert_eq!(lease.events(), 12_000);
        lease.settle(Fate::Delivered);
    }
}

#[tokio::test]
async fn the_floor_follows_a_busy_sink_without_waiting_for_the_checkpoint_interval() {
    let directory = tempfile::tempdir().unwrap();
    let channel = Opened::new(directory.path(), 0).await;
    // One stays out, or the segment would be deleted, which takes a checkpoint too.
    channel.put([numbered(0..10_001)]).await;
    channel.0.take(&BatchLimits::up_to(10_000)).await.settle(Fate::Delivered);
    let _kept = channel.0.take(&BatchLimits::up_to(1)).await;
    let rises = async {
        loop {
            channel.put([numbered([0])]).await;
            let lease = channel.0.take(&BatchLimits::up_to(1)).await;
            if origins(&lease.batch())[0].floor == 10_000 {
                return;
            }
            lease.settle(Fate::Delivered);
        }
    };
    tokio::time::timeout(Duration::from_secs(25), rises).await.unwrap();
}

#[tokio::test]
async fn a_backlog_of_version_1_gets_an_origin_that_lasts_and_that_an_earlier_clone_does_not_share() {
    let [directory, clone] = ["file-channel-v1"; 2].map(copy_of_frozen);
    let first = origins(&Opened::new(directory.path(), 0).await.look().await);
    assert_eq!(first.len(), 2);
    assert_eq!(origins(&Opened::new(directory.path(), 0).await.look().await), first);
    assert_ne!(origins(&Opened::new(clone.path(), 0).await.look().await)[0].stream, first[0].stream);
}

#[tokio::test]
async fn a_backlog_whose_checkpoints_are_deleted_gets_other_origins_that_last() {
    let directory = tempfile::tempdir().unwrap();
    let streams = async || {
        let served = Opened::new(directory.path(), 0).await.look().await;
        Vec::from_iter(origins(&served).iter().map(|origin| origin.stream))
    };
    Opened::new(directory.path(), 0).await.put([numbered(0..1)]).await;
    let first = streams().await;
    std::fs::remove_dir_all(directory.path().join("checkpoint")).unwrap();
    assert_eq!(streams().await, first);
    std::fs::remove_dir_all(directory.path().join("checkpoint")).unwrap();
    std::fs::remove_file(directory.path().join("data/flumen.progress")).unwrap();
    let replayed = streams().await;
    assert!(replayed.len() == 1 && replayed != first);
    assert_eq!(streams().await, replayed);
}

/// Its sender's events 0 and 1 are in the snapshot alone, 2 and 3 in a record, and 4 was spilled with its origin.
#[tokio::test]
async fn the_frozen_sample_of_version_2_has_its_events_their_origins_and_its_ledger() {
    let directory = copy_of_frozen("file-channel-v2");
    let channel = Opened::new(directory.path(), 0).await;
    channel.put([unconfirmed(0..4)]).await;
    let served = channel.look().await;
    assert_eq!(numbers(&served), [2, 3, 4]);
    let [second, _, spilled] = origins(&served)[..] else { panic!() };
    assert_eq!(
        (second.stream.to_string().as_str(), second.place.range()),
        ("696b37b374ec485681fa81f0a279c5e5", 2..3)
    );
    assert_eq!((spilled.stream, spilled.place.range()), (SENDER, 4..5));
}
