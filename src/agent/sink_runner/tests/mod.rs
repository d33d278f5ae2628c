//! The runner over real channels, with a sink that each test plays itself, on a paused clock.

mod fixture;
mod stalls;
mod syncs;

use std::ops::Range;

use async_trait::async_trait;
use tempfile::TempDir;
use tokio::sync::{Notify, oneshot};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use self::fixture::*;
use super::unsynced::FLUSH_AFTER;
use super::*;
use crate::agent::plan::{Component, GroupPlan, Member};
use crate::channel::{self, BatchLimits, Receipt, Stage, in_memory};
use crate::dirty::DirtyEvent;
use crate::event::{Batch, SharedLedger, StreamId};
use crate::sink::{Deadlines, Policy, Rejection};
use crate::status::Kind;
use crate::testing::{self, channel_context, numbered, numbered_from, numbers, probe};

#[tokio::test(start_paused = true)]
async fn batches_fill_the_window_and_no_more() {
    let mut fixture = holding(0..10, 2).await;
    let first = fixture.delivery(0..4).await;
    let second = fixture.delivery(4..8).await;
    fixture.idle().await;
    first.send(Outcome::default()).unwrap();
    fixture.deliver(8..10).await;
    second.send(Outcome::default()).unwrap();
    fixture.idle().await;
    assert_eq!(fixture.accounts(), [10, 0, 0]);
    let counters = fixture.probe.read().counters;
    assert_eq!([counters.attempted, counters.batches_complete, counters.batches_underflow], [10, 2, 1]);
}

#[tokio::test(start_paused = true)]
async fn repeats_do_not_make_a_batch_short_and_alone_they_are_no_batch() {
    let mut fixture = Fixture::connected(memory(100), 1).await;
    let events = numbered_from(StreamId::random(), 0, 0..10);
    fixture.ledger.lock().record(&events.without_indexes(5..8));
    fixture.put(events, Stage::Safe).await;
    fixture.deliver(5..8).await;
    fixture.idle().await;
    assert_eq!((fixture.accounts(), fixture.channel.status().accounts.repeats), ([3, 0, 0], 7));
    let counters = fixture.probe.read().counters;
    assert_eq!([counters.attempted, counters.batches_complete, counters.batches_underflow], [3, 1, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_connect_a_delivery_and_a_close_that_hang_are_given_up_at_their_deadlines() {
    let [mut fixture] = Fixture::group(memory(100), None, 1);
    let _hung_connect = fixture.prepare().await;
    let began = Instant::now();
    let _hung_close = fixture.closing().await;
    assert_eq!(began.elapsed(), DEADLINE / 2);
    assert!(fixture.fault().unwrap().starts_with("cannot connect to the fake: no reply within"));
    fixture.connect().await;
    assert_eq!(began.elapsed().as_secs(), 15);

    fixture.put(numbered(0..4), Stage::Safe).await;
    let _hung_delivery = fixture.delivery(0..4).await;
    let began = Instant::now();
    assert_eq!(fixture.fault(), None);
    fixture.close().await;
    assert_eq!(began.elapsed(), DEADLINE);
    fixture.connect().await;
    let again = fixture.delivery(0..4).await;
    assert!(fixture.fault().unwrap().starts_with("cannot deliver to the fake: no reply within"));
    again.send(Outcome::default()).unwrap();
    fixture.idle().await;
    assert_eq!((fixture.fault(), fixture.accounts()), (None, [4, 0, 0]));
}

#[tokio::test(start_paused = true)]
async fn the_back_off_doubles_to_its_cap_ends_on_a_command_and_starts_over_after_a_success() {
    let mut fixture = holding(0..8, 1).await;
    let fail = async |fixture: &mut Fixture, events: Range<u64>| {
        fixture.delivery(events).await.send(Err(fault()).into()).unwrap();
        fixture.close().await;
        Instant::now()
    };
    for most in [250, 500, 1000, 2000, 4000, 5000, 5000] {
        let failed_at = fail(&mut fixture, 0..4).await;
        fixture.connect().await;
        assert!((most * 3 / 4..=most + 1).contains(&failed_at.elapsed().as_millis()), "{most}");
    }
    let failed_at = fail(&mut fixture, 0..4).await;
    fixture.idle().await;
    fixture.commands.send_replace(RunnerCommand::Run);
    fixture.connect().await;
    assert_eq!(failed_at.elapsed(), MOMENT);
    fixture.deliver(0..4).await;
    let failed_at = fail(&mut fixture, 4..8).await;
    fixture.connect().await;
    assert!(failed_at.elapsed().as_millis() <= 251);
}

#[tokio::test(start_paused = true)]
async fn each_event_of_a_batch_gets_its_own_fate_and_retries_come_first() {
    let mut fixture = holding(0..8, 2).await;
    let first = fixture.delivery(0..4).await;
    let _second = fixture.delivery(4..8).await;
    first.send(Outcome { retry: Some((vec![0..1, 3..9], fault())), ..rejecting(1) }).unwrap();
    fixture.close().await;
    assert_eq!((fixture.accounts(), fixture.dirty_bodies()), ([1, 1, 6], vec!["1".to_owned()]));
    assert_eq!(fixture.probe.read().counters.retried, 2);
    fixture.connect().await;
    fixture.deliver([0, 3, 4, 5]).await;
}

#[tokio::test(start_paused = true)]
async fn a_rejection_is_no_fault_until_the_dirty_log_is_full() {
    let mut fixture = holding(0..8, 1).await;
    fixture.delivery(0..4).await.send(rejecting(2)).unwrap();
    let second = fixture.delivery(4..8).await;
    assert_eq!((fixture.fault(), fixture.accounts()), (None, [3, 1, 4]));
    second.send(rejecting(2)).unwrap();
    fixture.close().await;
    assert!(fixture.fault().unwrap().contains("cap"));
    fixture.connect().await;
    let _again = fixture.delivery([6]).await;
    assert_eq!((fixture.accounts(), fixture.dirty_bodies()), ([6, 1, 1], vec!["2".to_owned()]));
}

#[tokio::test(start_paused = true)]
async fn a_pause_a_roll_and_a_stop_wait_for_what_is_in_flight_and_flush_it() {
    let mut fixture = holding(0..16, 1).await;
    for (first, command) in [(0, Some(RunnerCommand::Pause)), (4, None), (8, Some(RunnerCommand::Stop))] {
        let reply = fixture.delivery(first..first + 4).await;
        match command {
            Some(command) => drop(fixture.commands.send_replace(command)),
            None => fixture.roll.notify_one(),
        }
        fixture.idle().await;
        let durable = written(reply, Outcome::default());
        fixture.flushed_at_once().await;
        fixture.idle().await;
        assert_eq!(fixture.probe.read().phase, Phase::Writing);
        durable.send(Ok(())).unwrap();
        if command == Some(RunnerCommand::Pause) {
            fixture.idle().await;
            assert_eq!(fixture.probe.read().phase, Phase::Paused);
            fixture.commands.send_replace(RunnerCommand::Run);
        }
        if command != Some(RunnerCommand::Stop) {
            fixture.connect().await;
        }
    }
    fixture.close().await;
    (&mut fixture.task).await.unwrap();
    assert_eq!((fixture.probe.read().phase, fixture.accounts()), (Phase::Stopped, [12, 0, 4]));
}

#[tokio::test(start_paused = true)]
async fn abandoning_gives_back_all_that_the_close_does_not_make_durable() {
    let mut fixture = holding(0..12, 1).await;
    let first = fixture.write(0..4).await;
    let _second = fixture.write(4..8).await;
    let _third = fixture.delivery(8..12).await;
    fixture.abandon.cancel();
    fixture.flushed_at_once().await;
    let closed = fixture.closing().await;
    first.send(Ok(())).unwrap();
    closed.send(()).unwrap();
    (&mut fixture.task).await.unwrap();
    assert_eq!(fixture.accounts(), [4, 0, 8]);
    assert_eq!(numbers(&fixture.channel.take(&BatchLimits::up_to(100)).await.batch()), Vec::from_iter(4..12));
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_a_delivery_and_in_the_close_after_it_is_a_fault_and_loses_nothing() {
    let mut fixture = holding(0..4, 1).await;
    drop(fixture.delivery(0..4).await);
    drop(fixture.closing().await);
    fixture.connect().await;
    let again = fixture.delivery(0..4).await;
    assert!(fixture.fault().unwrap().contains("has a bug"));
    again.send(Outcome::default()).unwrap();
    fixture.idle().await;
    assert_eq!((fixture.fault(), fixture.accounts()), (None, [4, 0, 0]));
}

#[tokio::test(start_paused = true)]
async fn a_replay_goes_first_and_is_answered_once_it_is_durable() {
    let mut fixture = holding(0..8, 1).await;
    let first = fixture.delivery(0..4).await;
    let replay = fixture.replay(50..53);
    fixture.idle().await;
    first.send(Outcome::default()).unwrap();
    let durable = written(fixture.delivery(50..53).await, rejecting(1));
    fixture.flushed_at_once().await;
    fixture.idle().await;
    assert!(!replay.is_finished() && fixture.dirty_bodies().is_empty());
    durable.send(Ok(())).unwrap();
    assert_eq!((replay.await.unwrap(), fixture.dirty_bodies()), (Ok(1), vec!["51".to_owned()]));
    fixture.deliver(4..8).await;

    let replay = fixture.replay(60..61);
    fixture.write(60..61).await.send(Err(fault())).unwrap();
    assert!(replay.await.unwrap().unwrap_err().contains("it is down"));
    assert_eq!((fixture.probe.read().counters.replayed, fixture.accounts()), (2, [8, 0, 0]));
}

#[tokio::test(start_paused = true)]
async fn a_standby_takes_over_and_gives_way_once_a_trial_batch_is_durable() {
    let policy = Policy::Failover { max_penalty: Duration::from_secs(3) };
    let [mut preferred, mut standby] = Fixture::group(memory(100), Some(policy), 1);
    standby.connect().await;
    standby.put(numbered(0..4), Stage::Safe).await;
    standby.idle().await;
    preferred.connect().await;
    preferred.delivery(0..4).await.send(Err(fault()).into()).unwrap();
    standby.deliver(0..4).await;

    for most in [2000, 3000, 3000] {
        preferred.close().await;
        let failed_at = Instant::now();
        let reply = preferred.prepare().await;
        assert!((most * 3 / 4..=most + 1).contains(&failed_at.elapsed().as_millis()), "{most}");
        reply.send(Err(fault())).unwrap();
    }
    preferred.close().await;
    preferred.connect().await;
    preferred.idle().await;
    preferred.put(numbered(4..12), Stage::Safe).await;
    let trial = preferred.write(4..8).await;
    preferred.flushed_at_once().await;
    standby.deliver(8..12).await;
    trial.send(Ok(())).unwrap();
    preferred.idle().await;
    preferred.put(numbered(12..16), Stage::Safe).await;
    preferred.deliver(12..16).await;
    standby.idle().await;
    assert_eq!((preferred.fault(), preferred.channel.status().accounts.delivered), (None, 16));
}

#[tokio::test(start_paused = true)]
async fn a_sink_that_has_nothing_to_prove_itself_with_loses_its_fault_in_time() {
    let policy = Policy::Balance { order: channel::BalanceOrder::RoundRobin, max_penalty: None };
    let [mut failing, mut other] = Fixture::group(memory(100), Some(policy), 1);
    failing.connect().await;
    failing.put(numbered(0..4), Stage::Safe).await;
    let reply = failing.delivery(0..4).await;
    other.connect().await;
    reply.send(Err(fault()).into()).unwrap();
    other.deliver(0..4).await;
    failing.close().await;
    failing.connect().await;
    sleep(FAULT_EXPIRY - MOMENT).await;
    assert!(failing.fault().is_some());
    sleep(MOMENT * 3).await;
    assert_eq!(failing.fault(), None);
}
