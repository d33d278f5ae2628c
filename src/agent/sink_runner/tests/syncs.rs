//! Batches that are written, and not yet durable.

use std::path::Path;

use super::*;

#[tokio::test(start_paused = true)]
async fn room_and_the_window_come_back_at_written_and_receipts_at_durable() {
    let mut fixture = Fixture::connected(memory(4), 1).await;
    let mut safe = fixture.put(numbered(0..4), Stage::Safe).await;
    let reply = fixture.delivery(0..4).await;
    assert!(fixture.channel.try_reserve(&numbered([4])).is_none());
    let first = written(reply, Outcome::default());
    let mut later = fixture.put(numbered(4..8), Stage::Safe).await;
    let _second = fixture.write(4..8).await;
    fixture.idle().await;
    assert!(safe.try_recv().is_err());
    assert_eq!(
        (fixture.accounts(), fixture.channel.status().fill, fixture.channel.status().size()),
        ([0, 0, 8], 0.0, 0)
    );
    assert_eq!(
        (fixture.probe.read().phase, fixture.channel.status().oldest_event_at),
        (Phase::Running, None)
    );
    first.send(Ok(())).unwrap();
    fixture.idle().await;
    assert!(safe.try_recv().is_ok() && later.try_recv().is_err());
    assert_eq!(fixture.accounts(), [4, 0, 4]);
}

#[tokio::test(start_paused = true)]
async fn after_a_failed_or_missing_sync_the_written_events_are_served_again_but_not_the_dirty_ones() {
    for is_missing in [false, true] {
        let mut fixture = Fixture::connected(memory(4), 1).await;
        let mut safe = fixture.put(numbered(0..4), Stage::Safe).await;
        let first = written(fixture.delivery(0..4).await, rejecting(0));
        fixture.put(numbered(4..8), Stage::Safe).await;
        fixture.write(4..8).await.send(Ok(())).unwrap();
        fixture.idle().await;
        if is_missing {
            drop(first)
        } else {
            first.send(Err(fault())).unwrap()
        }
        fixture.flushed_at_once().await;
        fixture.close().await;
        fixture.connect().await;
        assert!(safe.try_recv().is_err() && fixture.channel.try_reserve(&numbered([8])).is_none());
        assert_eq!(fixture.accounts(), [0, 1, 7]);

        let durable = fixture.write(1..5).await;
        fixture.flushed_at_once().await;
        assert!(fixture.fault().is_some(), "only a sync shows that the trouble is over");
        durable.send(Ok(())).unwrap();
        fixture.deliver(5..8).await;
        fixture.idle().await;
        assert_eq!((fixture.fault(), fixture.accounts(), safe.await.unwrap().count), (None, [7, 1, 0], 1));
        assert_eq!(fixture.channel.status().memory_bytes, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_stays_unsynced_is_flushed_and_then_given_up() {
    let mut fixture = holding(0..4, 1).await;
    let _durable = fixture.write(0..4).await;
    let began = Instant::now();
    assert!(matches!(fixture.next().await, Call::Flush));
    assert_eq!((began.elapsed(), fixture.fault()), (FLUSH_AFTER, None));
    fixture.close().await;
    assert_eq!(began.elapsed(), FLUSH_AFTER + DEADLINE);
    assert!(fixture.fault().unwrap().starts_with("cannot sync the fake: no reply within"));
    fixture.connect().await;
    fixture.deliver(0..4).await;
}

#[tokio::test(start_paused = true)]
async fn what_waits_for_a_sync_is_flushed_at_half_of_its_bound_and_stops_the_flow_at_the_bound() {
    let mut fixture = Fixture::connected(memory(100), 1).await;
    let quarter = Batch::of_bodies([vec![0; unsynced::MAX_BYTES / 4]]);
    let mut pending = Vec::new();
    for count in 1..=4 {
        fixture.put(quarter.clone(), Stage::Safe).await;
        let Call::Deliver(_, reply) = fixture.next().await else { panic!("batch {count} is not delivered") };
        pending.push(written(reply, Outcome::default()));
        if count == 2 {
            fixture.flushed_at_once().await;
        }
    }
    fixture.put(numbered([7]), Stage::Safe).await;
    fixture.idle().await;
    pending.remove(0).send(Ok(())).unwrap();
    fixture.deliver([7]).await;
    pending.remove(0).send(Ok(())).unwrap();
    fixture.flushed_at_once().await;
}

#[tokio::test(start_paused = true)]
async fn a_sender_that_waits_and_a_drain_each_get_a_flush_and_wait_for_it() {
    let mut fixture = Fixture::connected(memory(100), 1).await;
    let mut delivered = fixture.put(numbered(0..4), Stage::Delivered).await;
    let durable = fixture.write(0..4).await;
    fixture.flushed_at_once().await;
    assert!(delivered.try_recv().is_err());
    durable.send(Ok(())).unwrap();
    delivered.await.unwrap();

    fixture.put(numbered(4..8), Stage::Stored).await;
    let durable = fixture.write(4..8).await;
    fixture.idle().await;
    let channel = fixture.channel.clone();
    let drain = tokio::spawn(async move { channel.drained().await });
    fixture.flushed_at_once().await;
    sleep(FLUSH_AFTER / 2).await;
    assert!(!drain.is_finished());
    durable.send(Ok(())).unwrap();
    drain.await.unwrap();
    assert_eq!(fixture.accounts(), [8, 0, 0]);
}

#[tokio::test(start_paused = true)]
async fn further_writes_do_not_hide_a_flush_that_hangs() {
    let mut fixture = Fixture::connected(memory(100), 1).await;
    let mut unsynced = Vec::new();
    let mut phases = Vec::new();
    for number in 0..2 {
        let awaited = fixture.put(numbered([number]), Stage::Delivered).await;
        unsynced.push((awaited, fixture.write([number]).await));
        fixture.flushed_at_once().await;
        fixture.idle().await;
        let reading = fixture.probe.read();
        phases.push((reading.phase, reading.phase_since));
    }
    assert_eq!(phases[1], (Phase::Writing, phases[0].1));
}

#[tokio::test(start_paused = true)]
async fn a_flush_does_not_hide_a_write_that_hangs() {
    let mut fixture = holding(0..8, 1).await;
    let _durable = fixture.write(0..4).await;
    let _reply = fixture.delivery(4..8).await;
    let since = fixture.probe.read().phase_since;
    sleep(FLUSH_AFTER).await;
    fixture.flushed_at_once().await;
    fixture.idle().await;
    assert_eq!(fixture.probe.read().phase_since, since);
}

fn file_channel(directory: &Path) -> Arc<Channel> {
    let settings = format!(
        "checkpointDir={0}/checkpoint\ndataDirs={0}/data\ncapacity=10\ntransactionCapacity=10",
        directory.display()
    );
    Channel::open(&*testing::plan(&channel::file::FILE, &settings), probe(Kind::Channel), &channel_context())
}

/// The channel has threads of its own, so this runs on the real clock.
#[tokio::test]
async fn a_file_channel_keeps_written_events_and_has_them_flushed_when_a_put_needs_their_room() {
    let directory = tempfile::tempdir().unwrap();
    let mut fixture = Fixture::connected(file_channel(directory.path()), 1).await;
    fixture.put(numbered(0..4), Stage::Safe).await;
    let first = fixture.write(0..4).await;
    fixture.idle().await;
    let puts = [(fixture.channel.clone(), numbered(4..11))];
    let sync = async {
        fixture.flushed_at_once().await;
        first.send(Ok(())).unwrap();
    };
    let (mut reservations, ()) = tokio::join!(channel::reserve_all(&puts, |_| ()), sync);
    reservations.remove(0).commit(None);

    let _unsynced = (fixture.write(4..8).await, fixture.write(8..11).await);
    // They take more than half of the room, so no put need wait.
    fixture.flushed_at_once().await;
    fixture.abandon.cancel();
    fixture.close().await;
    (&mut fixture.task).await.unwrap();
    fixture.channel.close();
    let reopened = file_channel(directory.path());
    let lease = reopened.take(&BatchLimits::up_to(100)).await;
    assert_eq!(numbers(&lease.batch()), Vec::from_iter(4..11));
    reopened.close();
}
