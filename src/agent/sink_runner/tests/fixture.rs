//! A runner with a fake sink, whose calls a test receives and answers.

use super::*;

pub const DEADLINE: Duration = Duration::from_secs(20);
pub const MOMENT: Duration = Duration::from_millis(1);

/// Dropping a reply makes the call panic.
#[derive(Debug)]
pub enum Call {
    Prepare(oneshot::Sender<Result<(), Fault>>),
    Deliver(Batch, oneshot::Sender<Outcome>),
    Flush,
    Close(oneshot::Sender<()>),
}

pub type Durable = oneshot::Sender<Result<(), Fault>>;

#[derive(Clone)]
struct Fake {
    calls: mpsc::UnboundedSender<Call>,
    roll: Arc<Notify>,
    ledger: SharedLedger,
    window: usize,
}

impl Fake {
    fn call<T: Send + 'static>(
        &self,
        call: impl FnOnce(oneshot::Sender<T>) -> Call,
    ) -> BoxFuture<'static, T> {
        let (reply, answer) = oneshot::channel();
        self.calls.send(call(reply)).unwrap();
        Box::pin(async { answer.await.expect("the test wants a panic") })
    }
}

impl SinkPlan for Fake {
    fn target(&self) -> String {
        "the fake".into()
    }

    fn batch_limits(&self) -> BatchLimits {
        BatchLimits::up_to(4)
    }

    fn deadlines(&self) -> Deadlines {
        Deadlines { prepare: DEADLINE / 2, deliver: DEADLINE }
    }

    fn build(&self, _: SinkContext) -> Box<dyn Sink> {
        Box::new(self.clone())
    }
}

#[async_trait]
impl Sink for Fake {
    async fn prepare(&mut self) -> Result<(), Fault> {
        self.call(Call::Prepare).await
    }

    fn deliver(&mut self, batch: Batch) -> BoxFuture<'static, Outcome> {
        self.call(|reply| Call::Deliver(batch, reply))
    }

    fn ledger(&self) -> Option<SharedLedger> {
        Some(self.ledger.clone())
    }

    fn window(&self) -> usize {
        self.window
    }

    fn flush(&mut self) {
        self.calls.send(Call::Flush).unwrap();
    }

    async fn expired(&mut self) {
        self.roll.notified().await;
    }

    async fn close(&mut self) {
        self.call(Call::Close).await;
    }
}

pub struct Fixture {
    pub channel: Arc<Channel>,
    pub probe: Arc<Probe>,
    pub calls: mpsc::UnboundedReceiver<Call>,
    pub roll: Arc<Notify>,
    pub ledger: SharedLedger,
    pub commands: watch::Sender<RunnerCommand>,
    pub abandon: CancellationToken,
    pub handle: SinkHandle,
    pub task: JoinHandle<()>,
    pub directory: TempDir,
}

pub fn memory(capacity: usize) -> Arc<Channel> {
    Channel::open(&*in_memory(capacity), probe(Kind::Channel), &channel_context())
}

pub fn fault() -> Fault {
    Fault::new("deliver to", "the fake", "it is down")
}

pub fn rejecting(index: usize) -> Outcome {
    Outcome { rejected: vec![Rejection::new(index, "no good")], ..Outcome::default() }
}

pub fn written(reply: oneshot::Sender<Outcome>, outcome: Outcome) -> Durable {
    let (sender, durable) = oneshot::channel();
    reply.send(Outcome { durable: Some(durable), ..outcome }).unwrap();
    sender
}

impl Fixture {
    /// The first is the preferred one.
    pub fn group<const N: usize>(channel: Arc<Channel>, policy: Option<Policy>, window: usize) -> [Self; N] {
        Self::group_that(OnRejection::SetAside, channel, policy, window)
    }

    pub fn group_that<const N: usize>(
        on_rejection: OnRejection,
        channel: Arc<Channel>,
        policy: Option<Policy>,
        window: usize,
    ) -> [Self; N] {
        let mut fixtures = Vec::new();
        let mut members = Vec::new();
        let mut fakes = Vec::new();
        for rank in 0..N as i64 {
            let (sender, calls) = mpsc::unbounded_channel();
            let fake = Arc::new(Fake { calls: sender, roll: Arc::default(), ledger: Arc::default(), window });
            let component =
                Component::built_in(&format!("k{rank}"), "fake", fake.clone() as Arc<dyn SinkPlan>);
            members.push(Member { component, channel: "c".into(), priority: Some(-rank) });
            fakes.push((fake, calls));
        }
        let group_members =
            GroupMember::all(&GroupPlan { name: "g".into(), policy, on_rejection, members }, Arc::default());
        for ((fake, calls), group_member) in fakes.into_iter().zip(group_members) {
            let probe = probe(Kind::Sink);
            let directory = tempfile::tempdir().unwrap();
            let commands = watch::Sender::new(RunnerCommand::Run);
            let abandon = CancellationToken::new();
            let (handle, replays) = SinkHandle::new(fake.batch_limits());
            let runner = SinkRunner {
                is_only_sink: false,
                plan: fake.clone(),
                probe: probe.clone(),
                channel: channel.clone(),
                group_member,
                on_rejection,
                dirty: DirtyLog::new(directory.path().join("dirty"), 1),
                state_dir: PathBuf::new(),
                line_context: Arc::default(),
                commands: commands.subscribe(),
                handle: handle.clone(),
                replays,
            };
            let task = tokio::spawn(runner.run(abandon.clone()));
            let roll = fake.roll.clone();
            fixtures.push(Self {
                channel: channel.clone(),
                probe,
                calls,
                roll,
                ledger: fake.ledger.clone(),
                commands,
                abandon,
                handle,
                task,
                directory,
            });
        }
        fixtures.try_into().ok().unwrap()
    }

    pub async fn connected(channel: Arc<Channel>, window: usize) -> Self {
        let [mut fixture] = Self::group(channel, None, window);
        fixture.connect().await;
        fixture
    }

    /// The answer comes once the put is safe.
    pub async fn put(&self, batch: Batch, stage: Stage) -> oneshot::Receiver<crate::checkpoint::Rejections> {
        let (receipt, safe) = Receipt::awaited(stage);
        for reservation in channel::reserve_all(&[(self.channel.clone(), batch)], |_| ()).await {
            reservation.commit(Some(receipt.clone()));
        }
        receipt.resolve();
        safe
    }

    pub async fn next(&mut self) -> Call {
        timeout(DEADLINE * 10, self.calls.recv()).await.expect("a call").unwrap()
    }

    pub async fn prepare(&mut self) -> oneshot::Sender<Result<(), Fault>> {
        match self.next().await {
            Call::Prepare(reply) => reply,
            other => panic!("{other:?}"),
        }
    }

    pub async fn connect(&mut self) {
        self.prepare().await.send(Ok(())).unwrap();
    }

    pub async fn delivery(&mut self, expected: impl IntoIterator<Item = u64>) -> oneshot::Sender<Outcome> {
        let call = self.next().await;
        let Call::Deliver(batch, reply) = call else { panic!("{call:?}") };
        assert_eq!(numbers(&batch), Vec::from_iter(expected));
        reply
    }

    pub async fn deliver(&mut self, expected: impl IntoIterator<Item = u64>) {
        self.delivery(expected).await.send(Outcome::default()).unwrap();
    }

    pub async fn write(&mut self, expected: impl IntoIterator<Item = u64>) -> Durable {
        written(self.delivery(expected).await, Outcome::default())
    }

    pub async fn flushed_at_once(&mut self) {
        let began = Instant::now();
        let call = self.next().await;
        assert!(matches!(call, Call::Flush) && began.elapsed() < FLUSH_AFTER, "{call:?}");
    }

    pub async fn closing(&mut self) -> oneshot::Sender<()> {
        match self.next().await {
            Call::Close(reply) => reply,
            other => panic!("{other:?}"),
        }
    }

    pub async fn close(&mut self) {
        self.closing().await.send(()).unwrap();
    }

    /// On a paused clock, time moves only once every task has done all that it can.
    pub async fn idle(&mut self) {
        sleep(MOMENT).await;
        let call = self.calls.try_recv();
        assert!(call.is_err(), "{call:?}");
    }

    pub fn fault(&self) -> Option<String> {
        self.probe.read().faults.pop().map(|record| record.fault.to_string())
    }

    /// Delivered, dirty and held. The accounts must balance, and the sink's count must agree.
    pub fn accounts(&self) -> [u64; 3] {
        let accounts = self.channel.status().accounts;
        assert_eq!(accounts.accepted + accounts.recovered, accounts.taken() + accounts.held());
        assert_eq!(self.probe.read().counters.delivered, accounts.delivered);
        [accounts.delivered, accounts.dirty, accounts.held()]
    }

    pub fn dirty_bodies(&self) -> Vec<String> {
        let log = std::fs::read_to_string(self.directory.path().join("dirty")).unwrap_or_default();
        let restore = |line| serde_json::from_str::<DirtyEvent>(line).unwrap().restore().unwrap();
        log.lines().map(|line| String::from_utf8(restore(line).1).unwrap()).collect()
    }

    pub fn replay(&self, events: Range<u64>) -> JoinHandle<Result<u64, String>> {
        let handle = self.handle.clone();
        let probe = self.probe.clone();
        tokio::spawn(async move {
            Ok(handle.replay(&probe, numbered(events), true, crate::dirty::ReplayOrigin::Log).await?.count
                as u64)
        })
    }
}

pub async fn holding(events: Range<u64>, window: usize) -> Fixture {
    let fixture = Fixture::connected(memory(100), window).await;
    fixture.put(numbered(events), Stage::Safe).await;
    fixture
}
