use std::time::Duration;

use super::*;
use crate::channel::{BatchLimits, Channel, Fate, in_memory};
use crate::lab::datahub::Emulator;
use crate::source::contract;
use crate::status::{Kind, Position, ResetTarget};
use crate::testing;
use crate::wire::datahub::{Record, Schema};

const TEST_TIMEOUT: Duration = Duration::from_secs(90);

/// A running source on one shard of numbers, and its channel.
struct Fixture {
    emulator: Emulator,
    channel: Arc<Channel>,
    context: Context,
    _state: tempfile::TempDir,
}

impl Fixture {
    fn start(settings: &str) -> Self {
        let emulator = Emulator::for_tests("n:BIGINT", 1);
        let state = tempfile::tempdir().unwrap();
        let channel =
            Channel::open(&*in_memory(10), testing::probe(Kind::Channel), &testing::channel_context());
        let context = contract::context(channel.clone(), state.path());
        let keys = format!("datahub.subId=lab\ndatahub.batchSize=10\ndatahub.batchTimeout=0\n{settings}");
        tokio::spawn(testing::plan(&TYPE, &(emulator.settings() + &keys)).run(context.clone()));
        Self { emulator, channel, context, _state: state }
    }

    async fn write(&self, numbers: std::ops::Range<u64>) {
        let records = numbers.map(|number| Record::of_values([Some(number.to_string())])).collect();
        assert_eq!(self.emulator.client().put(records, &Schema::Blob).await.unwrap(), []);
    }

    /// Delivers the next events, and requires them to be these.
    async fn deliver(&self, numbers: std::ops::Range<u64>) {
        let mut delivered = Vec::new();
        let expected = Vec::from_iter(numbers);
        while delivered.len() < expected.len() {
            let batch_limits = BatchLimits::up_to(expected.len() - delivered.len());
            let lease = tokio::time::timeout(TEST_TIMEOUT, self.channel.take(&batch_limits)).await.unwrap();
            delivered.extend(testing::numbers(&lease.batch()));
            lease.settle(Fate::Delivered);
        }
        assert_eq!(delivered, expected);
    }

    async fn expect_position(&self, is_reached: impl Fn(&Position) -> bool) {
        let positions = || self.context.checkpoints.positions(&self.context.probe);
        let deadline = tokio::time::Instant::now() + TEST_TIMEOUT;
        while !positions().iter().any(&is_reached) {
            assert!(tokio::time::Instant::now() < deadline, "it stays at {:?}", positions());
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    /// Previews a reset and applies it. Gives the old and the new position.
    async fn reset(&self, target: ResetTarget) -> Result<(u64, u64), Fault> {
        let checkpoint = self.context.checkpoints.of(&self.context.probe).unwrap();
        let [preview, done] =
            blocking(move || [false, true].map(|applies| checkpoint.reset(target, applies))).await;
        let preview = preview?;
        assert_eq!(done?, preview);
        Ok((preview.inputs[0].from, preview.inputs[0].to))
    }
}

#[tokio::test]
async fn lag_shows_behind_a_full_channel_and_only_delivered_events_are_committed() {
    let fixture = Fixture::start("datahub.autoCommit=false");
    fixture.write(0..35).await;
    fixture.expect_position(|at| (at.saved, at.read, at.end) == (0, 10, Some(35))).await;
    fixture.deliver(0..10).await;
    fixture.expect_position(|at| (at.saved, at.read, at.end) == (10, 20, Some(35))).await;
}

#[tokio::test]
async fn records_that_expire_unread_are_counted_as_lost() {
    let fixture = Fixture::start("");
    fixture.write(0..35).await;
    let probe = &fixture.context.probe;
    // One page is in the channel, and the next waits for room.
    fixture.expect_position(|_| probe.read().counters.received == 20).await;
    fixture.emulator.expire(27);
    fixture.deliver(0..20).await;
    fixture.deliver(27..35).await;
    assert_eq!(probe.read().counters.lost, 7);
    assert_eq!(probe.read().last_loss.unwrap().fault.cause, "7 records expired unread");
}

#[tokio::test]
async fn a_reset_does_what_its_preview_said_and_can_be_undone() {
    let fixture = Fixture::start("datahub.offsetCommitTimeout=3600");
    fixture.expect_position(|at| (at.saved, at.read, at.end) == (0, 0, Some(0))).await;
    assert_eq!(
        fixture.reset(ResetTarget::Undo).await.unwrap_err().cause,
        "this agent has made no reset of it"
    );
    assert_eq!(fixture.reset(ResetTarget::Latest).await.unwrap(), (0, 0));
    fixture.write(0..35).await;
    fixture.deliver(0..10).await;
    fixture.expect_position(|at| at.read == 20).await;

    // What is in the channel is not skipped, and not safe either, so the undo goes back before it.
    assert_eq!(fixture.reset(ResetTarget::Latest).await.unwrap(), (20, 35));
    fixture.write(35..36).await;
    fixture.deliver(10..20).await;
    fixture.deliver(35..36).await;
    assert_eq!(fixture.reset(ResetTarget::Undo).await.unwrap(), (36, 10));
    fixture.deliver(10..36).await;
    assert_eq!(fixture.reset(ResetTarget::Oldest).await.unwrap(), (36, 0));
    fixture.deliver(0..36).await;
}

#[tokio::test]
async fn a_column_that_is_added_appears_without_a_restart() {
    let fixture = Fixture::start("");
    fixture.write(0..1).await;
    fixture.deliver(0..1).await;
    let client = fixture.emulator.client();
    client
        .post("", serde_json::json!({"Action": "appendfield", "FieldName": "m", "FieldType": "STRING"}))
        .await
        .unwrap();
    client.put(vec![Record::of_values([Some("1"), Some("new")])], &Schema::Blob).await.unwrap();
    assert_eq!(
        fixture.channel.take(&BatchLimits::up_to(1)).await.batch().iter().next().unwrap().body,
        b"1,new"
    );
}
