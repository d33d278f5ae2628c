//! The task behind a producer: it hands events to a client in order, and acts on the reports.
//!
//! It works in rounds. Any error ends a round: nothing more is sent until every record has its report, and
//! then the oldest event that is not stored goes first. With idempotence a refusal also stops the client for
//! good, so no later record of that partition can pass the refused ones.
//!
//! A broker refuses a request as a whole. Its records are then suspects, and a second client sends each in a
//! round of its own, so that only those at fault are rejected. In transactions the first client does that too.

mod committing;
mod reports;
mod sending;
mod watch;

use std::collections::{HashMap, HashSet};
use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use futures_util::future::BoxFuture;
use rdkafka::error::RDKafkaErrorCode as Code;
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, sleep_until};

use super::backlog::{Backlog, Job};
use super::client::Client;
use super::identity::Identity;
use super::refusal::LoneRecord;
use super::topics::{Layout, Topics};
use super::transactions::Transactions;
use crate::fault::Fault;
use crate::wire::kafka::{ClientSettings, Encoder};

const WATCH_INTERVAL: Duration = Duration::from_millis(250);
/// After this long without a report, the cause is looked for.
const HELD_UP: Duration = Duration::from_secs(1);

/// What a producer tells its owner between answers.
pub enum News {
    Warning(String),
    /// Records are held up, and stay with the producer. It is told again for as long as that lasts.
    Stalled(Fault),
    Resumed,
}

pub enum Order {
    Send(Box<Job>),
    CommitSoon,
}

pub struct Dispatcher {
    settings: Arc<ClientSettings>,
    encoder: Arc<Encoder>,
    is_patient: Arc<AtomicBool>,
    tell: Box<dyn Fn(News) + Send + Sync>,
    is_idempotent: bool,
    places_by_key: bool,
    request_bytes: usize,

    backlog: Backlog,
    client: Option<Client>,
    /// As `client` knows them.
    topics: Topics,
    lookup: Option<BoxFuture<'static, (String, Option<Layout>)>>,
    lone_client: Option<Client>,
    /// As last looked up, by name.
    topic_ids: HashMap<String, u128>,

    transactions: Option<Transactions>,
    round: Round,
    /// A request has been too large, and no record has been since.
    suspects_request_size: bool,
    /// When the oldest batch last had a report, or began to wait.
    progress_at: Instant,
    stall_told_at: Option<Instant>,
    /// Fails every event that is yet to be sent.
    fault: Option<Fault>,
    /// The same for the events of one topic.
    topic_faults: HashMap<String, Fault>,
}

#[derive(Default)]
struct Round {
    number: u64,
    is_ending: bool,
    /// Its only record, if that is a suspect.
    lone: Option<LoneRecord>,
    /// The broker has refused a request for what it held.
    was_refused: bool,
    was_too_large: bool,
    refusal_of_idempotence: Option<Code>,
    /// The topics that have been deleted and made again.
    remade: HashSet<String>,
}

impl Dispatcher {
    pub fn new(
        settings: Arc<ClientSettings>,
        encoder: Arc<Encoder>,
        identity: Option<Arc<Identity>>,
        is_patient: Arc<AtomicBool>,
        tell: Box<dyn Fn(News) + Send + Sync>,
    ) -> Self {
        Self {
            is_idempotent: settings.is_idempotent(),
            places_by_key: settings.get("partitioner") != "random",
            request_bytes: settings.number("batch.size") as usize,
            settings,
            encoder,
            is_patient,
            tell,
            backlog: Backlog::default(),
            client: None,
            topics: Topics::default(),
            lookup: None,
            lone_client: None,
            topic_ids: HashMap::new(),
            transactions: identity.map(Transactions::new),
            round: Round::default(),
            suspects_request_size: false,
            progress_at: Instant::now(),
            stall_told_at: None,
            fault: None,
            topic_faults: HashMap::new(),
        }
    }

    pub async fn connect(&mut self) -> Result<(), Fault> {
        let mut changes = vec![
            ("enable.idempotence", self.is_idempotent.to_string()),
            ("batch.size", self.request_bytes.to_string()),
        ];
        changes.push(match &self.transactions {
            Some(transactions) => ("transactional.id", transactions.identity.id.clone()),
            None => ("enable.gapless.guarantee", self.is_idempotent.to_string()),
        });
        let client = Client::connect(self.settings.clone(), changes).await?;
        if let Some(transactions) = &mut self.transactions {
            transactions.take_over(&client).await?;
        }
        Arc::make_mut(&mut self.encoder).cluster_id = client.cluster_id();
        self.client = Some(client);
        Ok(())
    }

    async fn connect_lone(&mut self) -> Result<(), Fault> {
        let changes = vec![("enable.idempotence", self.is_idempotent.to_string()), ("linger.ms", "0".into())];
        self.lone_client = Some(Client::connect(self.settings.clone(), changes).await?);
        Ok(())
    }

    /// Records that are awaited count as unsent again, and so do those of the open transaction.
    fn disconnect(&mut self) {
        self.client = None;
        if self.round.lone.is_some() {
            self.lone_client = None;
        }
        self.topics = Topics::default();
        self.lookup = None;
        self.backlog.take_back_awaited();
        self.roll_back();
        self.round.is_ending = true;
    }

    /// librdkafka remembers the leaders' epochs of an earlier topic of the same name. It would take the new
    /// leaders for stale, and hold the records for ever, so the clients are replaced after this round.
    fn note_topic_id(&mut self, topic: &str, layout: &Layout) {
        if let Some(id) = layout.id
            && self.topic_ids.insert(topic.to_owned(), id).is_some_and(|earlier| earlier != id)
        {
            self.round.remade.insert(topic.to_owned());
            self.round.is_ending = true;
        }
    }

    /// The one that has the awaited records.
    fn busy_client(&self) -> Option<&Client> {
        let is_lone = self.round.lone.is_some() && self.transactions.is_none();
        if is_lone { self.lone_client.as_ref() } else { self.client.as_ref() }
    }

    pub async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Order>) {
        let mut ticks = tokio::time::interval(WATCH_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            self.read_reports();
            self.send_all().await;
            let awaited = self.backlog.oldest_awaiting().map(|job| job.awaited);
            let mut lookup = self.lookup.take();
            let client = self.busy_client();
            let reported = async {
                match client.zip(awaited) {
                    Some((client, count)) => client.has_reports(count).await,
                    None => pending().await,
                }
            };
            let looked_up = async {
                match &mut lookup {
                    Some(lookup) => lookup.await,
                    None => pending().await,
                }
            };
            let commit_at = self.transactions.as_ref().and_then(|transactions| transactions.open.due_at());
            let commit_is_due = async {
                // Otherwise the last report brings the commit.
                match commit_at.filter(|_| awaited.is_none()) {
                    Some(at) => sleep_until(at).await,
                    None => pending().await,
                }
            };
            let wake = tokio::select! {
                biased;
                _ = ticks.tick(), if awaited.is_some() => Wake::Tick,
                (topic, layout) = looked_up => Wake::LookedUp(topic, layout),
                () = reported => Wake::Reports,
                order = inbox.recv() => Wake::Order(order),
                () = commit_is_due => Wake::Commit,
            };
            self.lookup = lookup;
            match wake {
                Wake::Tick => self.watch().await,
                Wake::LookedUp(topic, layout) => {
                    self.lookup = None;
                    if let Some(layout) = &layout {
                        self.note_topic_id(&topic, layout);
                    }
                    self.topics.update(&topic, layout);
                    self.watch().await;
                }
                Wake::Reports | Wake::Commit => {}
                Wake::Order(Some(Order::Send(job))) => self.accept(*job),
                Wake::Order(Some(Order::CommitSoon)) => {
                    if let Some(transactions) = &mut self.transactions {
                        transactions.open.hurry();
                    }
                }
                Wake::Order(None) => return,
            }
        }
    }

    fn accept(&mut self, job: Job) {
        // No record is in doubt yet, so a fault can go to the owner, who may have another use for the events.
        if !self.backlog.is_awaiting() && self.client.as_ref().is_some_and(|client| client.health().is_down())
        {
            self.disconnect();
        }
        self.backlog.push(job);
    }
}

enum Wake {
    Tick,
    LookedUp(String, Option<Layout>),
    Reports,
    Order(Option<Order>),
    Commit,
}
