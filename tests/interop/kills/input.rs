//! What the first source of a pipeline reads, and how lines get there.

use std::ops::Range;
use std::time::Duration;

use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use crate::support::*;

const TOPIC: &str = "kills";

pub struct Input<'a> {
    scratch: &'a Scratch,
    kind: Kind<'a>,
    next: u64,
    /// Whether all lines are the same, in place of numbered.
    pub is_monotonous: bool,
    pub owed: String,
    /// What an Avro client sent and got no answer for. It does not send that again.
    pub unanswered: String,
}

enum Kind<'a> {
    Taildir,
    Spooldir,
    Trail,
    DataHub(Hub<'a>),
    Kafka { producer: BaseProducer, source: String },
    AvroClient { port: u16, client: Option<AvroClient> },
}

impl<'a> Input<'a> {
    fn new(scratch: &'a Scratch, kind: Kind<'a>) -> Self {
        Self { scratch, kind, next: 0, is_monotonous: false, owed: String::new(), unanswered: String::new() }
    }

    /// Two logs.
    pub fn taildir(scratch: &'a Scratch) -> Self {
        Self::new(scratch, Kind::Taildir)
    }

    pub fn spooldir(scratch: &'a Scratch) -> Self {
        Self::new(scratch, Kind::Spooldir)
    }

    pub fn trail(scratch: &'a Scratch) -> Self {
        scratch.write("in/tr000000000", Scribe::of_lines().take());
        Self::new(scratch, Kind::Trail)
    }

    /// Two shards.
    pub fn datahub(scratch: &'a Scratch) -> Self {
        Self::new(scratch, Kind::DataHub(scratch.hub("lab/kills", "--shards 2 --memory 1024")))
    }

    /// Two partitions. The member has a fixed name, so that the group does not wait for the one that was killed.
    pub fn kafka(scratch: &'a Scratch, broker: &KafkaClient) -> Self {
        broker.create_topic(TOPIC, 2, &[]);
        let settings = format!(
            "kafka.topics={TOPIC};kafka.consumer.group.id={TOPIC};kafka.consumer.group.instance.id=only;
             kafka.consumer.auto.offset.reset=earliest"
        );
        let producer = broker.config().set("enable.idempotence", "true").create().unwrap();
        Self::new(scratch, Kind::Kafka { producer, source: broker.component(KAFKA_SOURCE, &settings) })
    }

    pub fn avro_client(scratch: &'a Scratch) -> Self {
        Self::new(scratch, Kind::AvroClient { port: free_port(), client: None })
    }

    pub fn source(&self) -> String {
        match &self.kind {
            Kind::Taildir => TAIL.to_owned(),
            Kind::Spooldir => "type=spooldir;spoolDir=in;settleTime=0;pollDelay=20".to_owned(),
            Kind::Trail => format!("type=trail;trail=in/tr;{AS_LINES}"),
            Kind::DataHub(hub) => hub.source("datahub.shard.ids=0,1;datahub.offsetCommitInterval=1"),
            Kind::Kafka { source, .. } => format!("{source};batchDurationMillis=20"),
            Kind::AvroClient { port, .. } => rpc_source("avro", *port),
        }
    }

    /// Whether lines can wait in it while the agent is down.
    pub fn keeps_lines(&self) -> bool {
        !matches!(self.kind, Kind::AvroClient { .. })
    }

    /// Gives their numbers.
    pub fn add(&mut self, count: u64) -> Range<u64> {
        let numbers = self.next..self.next + count;
        self.next = numbers.end;
        let lines = if self.is_monotonous {
            "the same line\n".repeat(count as usize)
        } else {
            numbered(numbers.clone())
        };
        match &mut self.kind {
            Kind::Taildir => {
                let (first, second) = lines.split_at(lines.len() / 2);
                self.scratch.append("in/a.log", first);
                self.scratch.append("in/b.log", second);
            }
            Kind::Spooldir => {
                self.scratch.write("in/.new", &lines);
                self.scratch.rename("in/.new", &format!("in/{:09}", numbers.start));
            }
            Kind::Trail => {
                let rows = numbers.start as u32..numbers.end as u32;
                self.scratch.append("in/tr000000000", Scribe::default().lines(rows).take());
            }
            Kind::DataHub(hub) => drop(hub.run_on("write", &lines)),
            Kind::Kafka { producer, .. } => {
                for (line, partition) in lines.lines().zip([0, 1].into_iter().cycle()) {
                    producer.send(BaseRecord::<(), _>::to(TOPIC).partition(partition).payload(line)).unwrap();
                }
                while producer.in_flight_count() > 0 {
                    producer.poll(Duration::from_millis(1));
                }
            }
            Kind::AvroClient { port, client } => {
                let client = client.get_or_insert_with(|| AvroClient::new(connect(*port)));
                assert!(client.append(&lines).unwrap());
            }
        }
        self.owed += &lines;
        numbers
    }

    /// Adds lines without waiting for the agent, which is about to be killed.
    pub fn add_before_kill(&mut self, count: u64) {
        let Kind::AvroClient { client, .. } = &mut self.kind else {
            self.add(count);
            return;
        };
        let lines = numbered(self.next..self.next + count);
        self.next += count;
        self.unanswered += &lines;
        client.take().unwrap().send(&[], &lines).unwrap();
    }
}
