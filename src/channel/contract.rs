//! The promises that every type of channel keeps.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::poll;
use tempfile::TempDir;

use super::*;
use crate::status::Kind;
use crate::testing::{self, numbered, numbers};
use crate::wire::kafka::mock::MockKafka;

struct Subject {
    channel: Arc<Channel>,
    type_name: &'static str,
    checkpoints: Arc<Checkpoints>,
    directory: TempDir,
    _kafka: Option<MockKafka>,
}

impl Subject {
    async fn new(type_name: &'static str, capacity: usize) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let kafka = (type_name == "kafka").then(|| MockKafka::new(1));
        let plan = match &kafka {
            Some(kafka) => testing::plan(&kafka::TYPE, &kafka.settings()),
            None => plan(type_name, &directory, capacity),
        };
        let checkpoints = Checkpoints::new("a1", directory.path());
        let context = ChannelContext { checkpoints: checkpoints.clone(), ..testing::channel_context() };
        let channel = Channel::open(&*plan, testing::probe(Kind::Channel), &context);
        channel.serve(true);
        channel.queue.wait_until(|queue| queue.status().accepting).await;
        Self { channel, type_name, checkpoints, directory, _kafka: kafka }
    }

    fn share(&self, numbers: Range<u64>) -> (Arc<Channel>, Batch) {
        (self.channel.clone(), numbered(numbers))
    }

    async fn put(&self, numbers: Range<u64>) {
        put_all(&[self.share(numbers)]).await;
    }

    /// A Kafka channel may read one put back in parts.
    async fn await_queued(&self, count: u64) {
        while self.channel.status().accounts.queued < count {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    /// Leases exactly so many events, however the store hands them over.
    async fn take(&self, count: usize) -> Vec<Lease> {
        let mut leases = Vec::new();
        let mut missing = count;
        while missing > 0 {
            leases.push(self.channel.take(&BatchLimits::up_to(missing)).await);
            missing -= leases.last().unwrap().batch().len();
        }
        leases
    }

    async fn deliver(&self, count: usize) -> Vec<u64> {
        let leases = self.take(count).await;
        let delivered = leases.iter().flat_map(|lease| numbers(&lease.batch())).collect();
        for lease in leases {
            lease.settle(Fate::Delivered);
        }
        self.assert_accounts_balance();
        delivered
    }

    fn assert_accounts_balance(&self) {
        let accounts = self.channel.status().accounts;
        assert_eq!(
            accounts.accepted + accounts.recovered,
            accounts.taken() + accounts.held() + accounts.lost + accounts.sent
        );
    }
}

impl Drop for Subject {
    fn drop(&mut self) {
        self.channel.close();
        if let Some(checkpoint) = self.checkpoints.of(self.channel.probe()) {
            checkpoint.close().unwrap();
        }
    }
}

fn plan(type_name: &str, directory: &TempDir, capacity: usize) -> Arc<dyn ChannelPlan> {
    let path = directory.path().display();
    let (in_memory, overflow) = (capacity / 2, capacity - capacity / 2);
    let settings = format!(
        "capacity={capacity}\nmemoryCapacity={in_memory}\noverflowCapacity={overflow}\noverflowTimeout=0\n\
         checkpointDir={path}/checkpoint\ndataDirs={path}/data\nminimumRequiredSpace=1048576"
    );
    testing::plan(TYPES.iter().find(|row| row.name == type_name).unwrap(), &settings)
}

async fn put_all(shares: &[(Arc<Channel>, Batch)]) {
    let (receipt, stored) = Receipt::awaited(Stage::Stored);
    for reservation in reserve_all(shares, |_| ()).await {
        reservation.commit(Some(receipt.clone()));
    }
    receipt.resolve();
    stored.await.unwrap();
}

fn every_type(_: &&str) -> bool {
    true
}

/// A Kafka topic has no capacity.
fn bounded_types(name: &&str) -> bool {
    *name != "kafka"
}

/// Makes a test of each promise, which runs it against the rows of the table that it is for.
macro_rules! promises {
    ($(async fn $name:ident($type_name:ident in $types:ident) $body:block)*) => {$(
        #[tokio::test]
        async fn $name() {
            for $type_name in TYPES.iter().map(|row| row.name).filter($types) {
                println!("type {}", $type_name);
                tokio::time::timeout(Duration::from_secs(60), async $body).await.expect("a promise hung");
            }
        }
    )*};
}

promises! {
    async fn events_come_out_in_order_with_their_headers(type_name in every_type) {
        let subject = Subject::new(type_name, 100).await;
        let headers = crate::event::Headers::from_iter([("k", "v")]);
        let odd: Batch = [b"".as_slice(), b"\0\xff\n"].map(|body| crate::event::Event { headers: &headers, body }).into_iter().collect();
        for start in (0..90).step_by(10) {
            subject.put(start..start + 10).await;
        }
        put_all(&[(subject.channel.clone(), odd.clone())]).await;
        assert_eq!(subject.deliver(90).await, Vec::from_iter(0..90));
        assert_eq!(subject.take(2).await[0].batch(), odd);
    }

    async fn what_is_not_acknowledged_is_served_again_first(type_name in every_type) {
        let subject = Subject::new(type_name, 100).await;
        subject.put(0..10).await;
        subject.await_queued(10).await;
        let mut first = subject.take(6).await.remove(0);
        let second = subject.take(2).await;
        let retried = first.split_front(2);
        first.split_front(1).settle(Fate::Dirty);
        first.split_front(2).settle(Fate::Delivered);
        drop((second, first, retried));
        assert_eq!(subject.deliver(7).await, [0, 1, 5, 6, 7, 8, 9]);
        let status = subject.channel.status();
        assert_eq!((status.accounts.dirty, status.memory_bytes, status.oldest_event_at), (1, 0, None));
    }

    async fn an_empty_channel_admits_a_batch_above_its_capacity(type_name in bounded_types) {
        let subject = Subject::new(type_name, 10).await;
        subject.put(0..50).await;
        assert!(subject.channel.try_reserve(&numbered(0..1)).is_none());
        assert_eq!(subject.deliver(50).await.len(), 50);
    }

    async fn waiting_puts_are_served_in_turn(type_name in bounded_types) {
        let subject = Subject::new(type_name, 10).await;
        subject.put(0..8).await;
let mut large = pin!(subject.put(8..17));let mut small = pin!(subject.put(17..18));
        assert!(poll!(&mut large).is_pending() && poll!(&mut small).is_pending());
        assert_eq!(subject.channel.status().accounts.accepted, 8, "the small put must not overtake");
        let (delivered, (), ()) = tokio::join!(async { [subject.deliver(8).await, subject.deliver(10).await] }, small, large);
        assert_eq!(delivered.concat(), Vec::from_iter(0..18));
    }

    async fn a_full_channel_neither_duplicates_into_another_nor_holds_it_up(type_name in bounded_types) {
let roomy = Subject::new(type_name, 10).await;let full = Subject::new(type_name, 10).await;
        full.put(0..10).await;
        let shares = [roomy.share(10..20), full.share(10..20)];
        let mut both = pin!(put_all(&shares));
        assert!(poll!(&mut both).is_pending());
        roomy.put(0..10).await;
        assert_eq!(roomy.deliver(10).await, Vec::from_iter(0..10));
        full.deliver(10).await;
        both.await;
        assert_eq!(roomy.deliver(10).await, full.deliver(10).await);
        assert_eq!(roomy.channel.status().accounts.accepted, 20);
    }

    async fn lowering_the_capacity_below_the_backlog_loses_nothing(type_name in bounded_types) {
        let subject = Subject::new(type_name, 100).await;
        subject.put(0..80).await;
        subject.channel.reconfigure(&*plan(subject.type_name, &subject.directory, 10));
        assert!(subject.channel.try_reserve(&numbered(0..1)).is_none());
        assert_eq!(subject.deliver(80).await, Vec::from_iter(0..80));
        subject.put(0..1).await;
    }

    async fn a_put_is_safe_only_once_a_kill_cannot_lose_it(type_name in every_type) {
        let subject = Subject::new(type_name, 100).await;
        let (receipt, mut safe) = Receipt::awaited(Stage::Safe);
        subject.channel.try_reserve(&numbered(0..4)).unwrap().commit(Some(receipt));
        subject.deliver(3).await;
        if subject.channel.status().synced || subject.channel.status().shared.is_some() {
            safe.await.unwrap();
        } else {
            assert!(safe.try_recv().is_err());
            subject.deliver(1).await;
            safe.await.unwrap();
        }
        assert_eq!(subject.channel.status().at_risk, 0);
    }

    async fn a_take_respects_its_byte_limit_but_never_starves(type_name in every_type) {
        let subject = Subject::new(type_name, 100).await;
        put_all(&[(subject.channel.clone(), Batch::of_bodies([[0; 400]; 3]))]).await;
        subject.await_queued(3).await;
        let within = async |bytes| subject.channel.take(&BatchLimits { bytes, ..BatchLimits::up_to(9) }).await.batch().len();
        assert_eq!((within(900).await, within(1).await), (2, 1));
    }

    async fn a_take_stops_lingering_when_a_put_waits(type_name in bounded_types) {
        let subject = Subject::new(type_name, 10).await;
        subject.put(0..5).await;
        let lingering = BatchLimits { linger: Duration::from_secs(3600), ..BatchLimits::up_to(100) };
        let mut take = pin!(subject.channel.take(&lingering));
        assert!(poll!(&mut take).is_pending());
        tokio::join!(async { take.await.settle(Fate::Delivered) }, subject.put(5..15));
        assert_eq!(subject.channel.status().accounts.delivered, 5);
    }
}

#[tokio::test(start_paused = true)]
async fn a_take_stops_lingering_when_a_drain_waits() {
    let channel = Channel::open(&*in_memory(10), testing::probe(Kind::Channel), &testing::channel_context());
    channel.try_reserve(&Batch::of_bodies([[0]])).unwrap().commit(None);
    let lingering = BatchLimits { linger: Duration::from_secs(3600), ..BatchLimits::up_to(100) };
    let began = tokio::time::Instant::now();
    tokio::join!(async { channel.take(&lingering).await.settle(Fate::Delivered) }, channel.drained());
    assert_eq!(began.elapsed(), Duration::ZERO);
}

#[tokio::test]
async fn memory_is_bounded_in_bytes() {
    let plan = testing::plan(&memory::TYPE, "capacity=1000\nbyteCapacity=100000");
    let channel = Channel::open(&*plan, testing::probe(Kind::Channel), &testing::channel_context());
    let batch = Batch::of_bodies([[0; 30_000]]);
    let admitted = std::iter::from_fn(|| channel.try_reserve(&batch)).map(|room| room.commit(None)).count();
    assert_eq!((admitted, channel.status().at_risk), (2, 2));
}
