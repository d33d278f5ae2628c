//! Three real Kafka brokers, as `KafkaPeer.java` runs them.

use std::io::Write;
use std::ops::Deref;

use super::{
    KafkaClient, Process, SMALL_JVM, Scratch, Signal, connect, free_port, interop_file, read_until_closed,
    wait_for,
};

/// The brokers are 1, 2 and 3, and any of them can stop. A topic that appears on first use has one
/// partition on all three. The groups' offsets stay available with two brokers away.
pub struct KafkaCluster {
    process: Option<Process>,
    home: Scratch,
    control: u16,
    client: KafkaClient,
}

impl Deref for KafkaCluster {
    type Target = KafkaClient;

    fn deref(&self) -> &KafkaClient {
        &self.client
    }
}

impl KafkaCluster {
    pub const BROKERS: [u8; 3] = [1, 2, 3];

    pub fn start() -> Self {
        let (home, controller) = (Scratch::new(), free_port());
        let common = format!(
            "controller.quorum.voters=0@127.0.0.1:{controller}
             controller.listener.names=CONTROLLER
             listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
             default.replication.factor=3
             offsets.topic.replication.factor=3
             offsets.topic.num.partitions=1
             transaction.state.log.num.partitions=1
             transaction.state.log.min.isr=1
             auto.leader.rebalance.enable=false
             group.initial.rebalance.delay.ms=0
             group.min.session.timeout.ms=1000
             broker.heartbeat.interval.ms=300
             broker.session.timeout.ms=5000
             replica.fetch.backoff.ms=100
             log.cleaner.dedupe.buffer.size=2097152
             log.index.size.max.bytes=1048576
             num.network.threads=1
             num.io.threads=2"
        );
        let write_node = |id: u8, role: &str, listener: String| {
            let own = format!("node.id={id}\nprocess.roles={role}\nlog.dirs=data{id}\nlisteners={listener}");
            home.write(&format!("{id}.properties"), format!("{own}\n{common}"));
        };
        write_node(0, "controller", format!("CONTROLLER://127.0.0.1:{controller}"));
        let addresses = Self::BROKERS.map(|_| format!("127.0.0.1:{}", free_port()));
        for (id, address) in Self::BROKERS.into_iter().zip(&addresses) {
            write_node(id, "broker", format!("PLAINTEXT://{address}"));
        }
        let mut cluster =
            Self { process: None, home, control: 0, client: KafkaClient::new(addresses.join(",")) };
        cluster.restart();
        cluster
    }

    /// As `kill -9` of every node.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// To every node.
    pub fn signal(&self, signal: Signal) {
        if let Some(process) = &self.process {
            process.signal(signal);
        }
    }

    /// Kills it if it runs, and waits until every node is back with its data.
    pub fn restart(&mut self) {
        self.kill();
        let options = format!("{SMALL_JVM} -Xmx768m -Dorg.slf4j.simpleLogger.defaultLogLevel=error");
        let mut java = self.home.java("kafka", &options);
        java.arg(interop_file("peers/KafkaPeer.java")).arg(self.address());
        let ready = self.process.insert(Process::spawn("brokers", java)).expect_log("READY");
        self.control = ready.rsplit(' ').next().unwrap().parse().unwrap();
    }

    #[track_caller]
    fn ask(&self, command: &[&str]) -> Vec<String> {
        let mut socket = connect(self.control);
        writeln!(socket, "{}", command.join("\t")).unwrap();
        let answer = read_until_closed(socket);
        let answer = answer.strip_prefix("ok\n").unwrap_or_else(|| panic!("{command:?}: {answer}"));
        answer.lines().map(String::from).collect()
    }

    /// The broker hands its partitions over first.
    pub fn stop_broker(&self, id: u8) {
        self.ask(&["stop", &id.to_string()]);
    }

    /// The broker drops its connections, and the controller misses it five seconds later.
    pub fn crash_broker(&self, id: u8) {
        self.ask(&["crash", &id.to_string()]);
    }

    pub fn start_broker(&self, id: u8) {
        self.ask(&["start", &id.to_string()]);
    }

    /// Waits until every replica is in sync. All brokers must be running.
    pub fn await_replicas(&self) {
        self.ask(&["await-replicas"]);
    }

    /// `replicas` has a word for each partition, with a digit for each of its brokers and the leader
    /// first, as in `"12 23 31"`. All have the same length. `settings` are the topic's, such as `"cleanup.policy=compact"`.
    pub fn place_topic(&self, name: &str, replicas: &str, settings: &[&str]) {
        self.ask(&[&["create", name, replicas], settings].concat());
    }

    /// `replicas` is as in `place_topic`, for the new partitions.
    pub fn add_partitions(&self, topic: &str, replicas: &str) {
        self.ask(&["grow", topic, replicas]);
    }

    pub fn configure_topic(&self, topic: &str, settings: &[&str]) {
        self.ask(&[&["configure", topic], settings].concat());
    }

    pub fn delete_topic(&self, topic: &str) {
        self.ask(&["delete", topic]);
    }

    /// Drops the records before an offset, as retention does.
    pub fn expire(&self, topic: &str, partition: i32, before: i64) {
        self.ask(&["expire", topic, &partition.to_string(), &before.to_string()]);
    }

    /// A planned change of leader, for each partition that has another replica in sync.
    pub fn move_leaders(&self, topic: &str) {
        self.ask(&["move-leaders", topic]);
    }

    /// What a client with this `client.id` may write to each broker, in bytes a second.
    pub fn set_quota(&self, client_id: &str, rate: Option<u32>) {
        self.ask(&["quota", client_id, &rate.map(|rate| rate.to_string()).unwrap_or_default()]);
    }

    pub fn topics(&self) -> Vec<String> {
        self.ask(&["topics"])
    }

    /// The leader of each partition, if it has one.
    pub fn leaders(&self, topic: &str) -> Vec<Option<u8>> {
        self.ask(&["leaders", topic]).iter().map(|id| id.parse().ok()).collect()
    }

    /// Waits until so many partitions have no leader.
    #[track_caller]
    pub fn expect_leaderless(&self, topic: &str, count: usize) {
        wait_for(|| {
            let leaders = self.leaders(topic);
            let leaderless = leaders.iter().filter(|leader| leader.is_none()).count();
            (leaderless == count).then_some(()).ok_or(format!("the leaders of {topic} are {leaders:?}"))
        });
    }

    /// The `client.id` of each member of a group that exists, and how many partitions it holds.
    pub fn members(&self, group: &str) -> Vec<(String, usize)> {
        let member = |line: &String| {
            let (client_id, held) = line.split_once('\t').unwrap();
            (client_id.to_owned(), held.parse().unwrap())
        };
        self.ask(&["members", group]).iter().map(member).collect()
    }
}
