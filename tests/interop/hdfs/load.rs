//! A log that grows for as long as a test waits for something.

use super::STREAM;
use crate::support::*;

/// Its name is also that of its agent, and of its directory in the cluster.
pub struct Load<'a> {
    scratch: &'a Scratch,
    name: &'a str,
    lines: u64,
}

impl<'a> Load<'a> {
    pub fn new(scratch: &'a Scratch, name: &'a str) -> Self {
        scratch.write(&format!("in/{name}"), "");
        Self { scratch, name, lines: 0 }
    }

    /// Starts an agent that writes text to one file, unless the settings say otherwise.
    pub fn start(&self, settings: &str) -> Process {
        let sink = format!("{NO_ROLLS};{STREAM};hdfs.path=hdfs://lake/{};{settings}", self.name);
        self.scratch.agent_with(self.name, &self.flow(&sink), &format!("--conf hadoop {WITH_METRICS}"))
    }

    pub fn add(&mut self, lines: u64) {
        self.scratch.append(&format!("in/{}", self.name), numbered(self.lines..self.lines + lines));
        self.lines += lines;
    }

    /// Adds lines, and waits until the agent, which must be the first, has delivered all.
    pub fn deliver(&mut self, agent: &Process, lines: u64) {
        self.add(lines);
        agent.expect_metric("SINK.k1", "EventDrainSuccessCount", self.lines);
    }

    /// The path of the newest file, and its last block.
    pub fn open_block(&self, cluster: &Cluster) -> (String, Block) {
        let path = format!("/{}/{}", self.name, cluster.list(&format!("/{}", self.name)).last().unwrap());
        let block = cluster.last_block(&path);
        (path, block)
    }

    /// Makes the sink fail once, and so connect again. It then has one line in a new file.
    pub fn force_a_reconnection(&mut self, agent: &Process, cluster: &Cluster) {
        cluster.ask(&["delete", &self.open_block(cluster).0]);
        self.deliver(agent, 1);
        agent.expect_log("cannot write to");
    }

    pub fn flow(&self, sink: &str) -> String {
        let name = self.name;
        flow(
            &format!("type=TAILDIR;filegroups=g;filegroups.g=in/{name};positionFile={name}.json"),
            MEMORY,
            sink,
        )
    }

    pub fn until(&mut self, what: &str, mut condition: impl FnMut() -> bool) {
        wait_until(what, || {
            self.add(200);
            condition()
        });
    }

    pub fn until_more_is_delivered(&mut self, agent: &Process) {
        let delivered = || agent.metric("SINK.k1", "EventDrainSuccessCount");
        let goal = delivered() + 5000;
        self.until("more is delivered", || delivered() >= goal);
    }

    /// Requires each line once and in order, with no fault on the way. Tells how many files there are.
    pub fn finish_exactly(mut self, agent: Process, cluster: &Cluster) -> usize {
        self.deliver(&agent, 0);
        let log = agent.stop();
        assert!(!log.contains("k1 cannot "), "{log}");
        let files = cluster.read(&format!("/{}", self.name));
        assert!(files.keys().all(|name| !name.ends_with(".tmp")), "{:?}", files.keys());
        assert!(
            String::from_iter(files.values().cloned()) == numbered(0..self.lines),
            "{} differs",
            self.name
        );
        files.len()
    }

    /// Requires that every line arrives once, that every file can be read, and that none is left in use.
    pub fn finish(self, agent: Process, cluster: &Cluster) {
        let (name, end) = (self.name, format!("\"pos\":{},", numbered(0..1).len() as u64 * self.lines));
        wait_until("all is delivered", || self.scratch.read(&format!("{name}.json")).contains(&end));
        let ledger = format!("{name}.state/open-files/k1");
        wait_until("the leftovers are finished", || self.scratch.files(&ledger).len() <= 1);
        agent.stop();
        let files = cluster.read(&format!("/{name}"));
        assert!(
            files.keys().all(|name| name.starts_with("FlumeData.") && !name.ends_with(".tmp")),
            "{:?}",
            files.keys()
        );
        let tally = Tally::of(&numbered(0..self.lines), "", &String::from_iter(files.into_values()));
        assert!(tally.is_exact(), "{tally}");
    }
}
