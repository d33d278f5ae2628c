//! The six agents, and the small disk that holds the collectors' channels.

use std::fs::{self, File};
use std::io::{self, Read};
use std::process::Stdio;

use serde_json::Value;

use super::logs::{self, Logs};
use super::stores::{Store, Stores};
use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Gateway,
    EdgeA,
    EdgeB,
    EdgeC,
    CollectorA,
    CollectorB,
}

impl Role {
    pub const EDGES: [Self; 3] = [Self::EdgeA, Self::EdgeB, Self::EdgeC];
    /// In the order in which they are dealt lines.
    pub const ENTRIES: [Self; 4] = [Self::EdgeA, Self::EdgeB, Self::EdgeC, Self::Gateway];
    const COLLECTORS: [Self; 2] = [Self::CollectorA, Self::CollectorB];
    const ALL: [Self; 6] =
        [Self::Gateway, Self::EdgeA, Self::EdgeB, Self::EdgeC, Self::CollectorA, Self::CollectorB];

    pub fn name(self) -> &'static str {
        ["gateway", "edge-a", "edge-b", "edge-c", "collector-a", "collector-b"][self as usize]
    }
}

/// How an agent is made to stop in order.
#[derive(Clone, Copy, Debug)]
pub enum Ending {
    Signal(Signal),
    CloseTerminal,
}

/// So that a stop has more to save than one batch that was on its way.
const BACKLOG: u64 = 200;

#[derive(Debug)]
pub struct Footprint {
    /// Resident, without the pages of the binary.
    pub memory: u64,
    pub handles: usize,
}

struct Agent {
    /// `CHANGING` stands where each reload puts another number.
    configuration: String,
    reloads: u32,
    process: Option<Process>,
}

impl Agent {
    fn text(&self) -> String {
        self.configuration.replace("CHANGING", &(100 + self.reloads % 2).to_string())
    }
}

pub struct Tiers<'a> {
    scratch: &'a Scratch,
    agents: [Agent; 6],
    /// The gateway runs here, under its own console.
    window: Option<Window>,
    /// Keeps the mount namespace in which `small/` is a tmpfs, through the kills of those who use it.
    disk: Process,
}

impl<'a> Tiers<'a> {
    pub fn start(scratch: &'a Scratch, stores: &Stores, gateway_port: u16) -> Self {
        let script = "mkdir small && mount -t tmpfs -o size=64m tmpfs small && echo ready && exec cat";
        let mut unshare = scratch.command("unshare");
        unshare.args(["--map-root-user", "--mount", "/bin/sh", "-c", script]).stdin(Stdio::piped());
        let disk = Process::spawn("disk", unshare);
        disk.expect_log("ready");
        let ports = [free_port(), free_port()];
        let agents = Role::ALL.map(|role| {
            let configuration = match role {
                Role::Gateway => gateway(gateway_port, ports[0]),
                Role::EdgeA => edge(role, ports[0]),
                Role::EdgeB => edge(role, ports[1]),
                Role::EdgeC => balancing_edge(role, ports),
                Role::CollectorA => collector(role, ports[0], stores),
                Role::CollectorB => collector(role, ports[1], stores),
            };
            Agent { configuration, reloads: 0, process: None }
        });
        let mut tiers = Self { scratch, agents, window: None, disk };
        for role in Role::ALL.into_iter().rev() {
            tiers.run(role);
        }
        tiers
    }

    pub fn run(&mut self, role: Role) {
        if role == Role::Gateway {
            self.scratch.write("gateway.conf", self.agents[role as usize].text());
            let line = "exec \"$0\" agent -n a1 -f gateway.conf --state-dir gateway.state --drain-timeout 1";
            self.window = Some(Window::open(self.scratch, line));
            return;
        }
        let (mut nsenter, agent) = (self.scratch.command("nsenter"), &mut self.agents[role as usize]);
        nsenter.args(["--user", "--preserve-credentials", "--mount", "--wd", "--target"]);
        nsenter.args([&self.disk.pid().to_string(), FLUMEN]);
        agent.process =
            Some(self.scratch.agent_through(nsenter, role.name(), &agent.text(), "--conf hadoop"));
    }

    fn process(&self, role: Role) -> &Process {
        self.agents[role as usize].process.as_ref().unwrap()
    }

    pub fn kill(&mut self, role: Role) {
        self.agents[role as usize].process = None;
    }

    pub fn signal(&self, role: Role, signal: Signal) {
        self.process(role).signal(signal);
    }

    /// Requires the exit status 0.
    pub fn end(&mut self, role: Role, ending: Ending) {
        if role == Role::Gateway {
            let mut window = self.window.take().unwrap();
            match ending {
                Ending::Signal(signal) => window.signal(signal),
                Ending::CloseTerminal => window.close(),
            }
            return window.expect_success();
        }
        let Ending::Signal(signal) = ending else { panic!("{role:?} has no terminal") };
        let mut process = self.agents[role as usize].process.take().unwrap();
        process.signal(signal);
        assert!(process.wait().success(), "{role:?}");
    }

    /// Requires that it reloads, and runs on.
    pub fn hang_up(&self, role: Role) {
        let reloads = || self.process(role).log().matches("a1 reloaded").count();
        let before = reloads();
        self.signal(role, Signal::HUP);
        wait_until("the hang-up has led to a reload", || reloads() > before);
    }

    pub fn wait_for_backlog(&self, role: Role) {
        let queued = || self.balanced_status(role)["channels"][0]["books"]["queued"].as_u64().unwrap();
        wait_until("events are queued", || queued() >= BACKLOG);
    }

    fn ctl(&self, role: Role, command: &str) -> (i32, String) {
        self.scratch.run(&format!("ctl {command} --state-dir {}.state", role.name()))
    }

    #[track_caller]
    fn order(&self, role: Role, command: &str) {
        let (status, said) = self.ctl(role, command);
        assert_eq!(status, 0, "{command} on {role:?}: {said}");
    }

    pub fn steer_sinks(&self, role: Role, verb: &str) {
        for sink in self.balanced_status(role)["sinks"].as_array().unwrap() {
            self.order(role, &format!("{verb} sink:{}", sink["name"].as_str().unwrap()));
        }
    }

    /// Restarts its source and every sink.
    pub fn reload(&mut self, role: Role) {
        let agent = &mut self.agents[role as usize];
        agent.reloads += 1;
        self.scratch.write(&format!("{}.conf", role.name()), agent.text());
        self.order(role, "reload");
    }

    fn ballast(&self) -> String {
        format!("/proc/{}/cwd/small/ballast", self.disk.pid())
    }

    pub fn fill_disk(&self) {
        let filled = io::copy(&mut io::repeat(0).take(1 << 30), &mut File::create(self.ballast()).unwrap());
        assert_eq!(filled.unwrap_err().kind(), io::ErrorKind::StorageFull);
    }

    pub fn free_disk(&self) {
        fs::remove_file(self.ballast()).unwrap();
    }

    /// Requires that the accounts balance, with nothing lost and nothing dirty.
    #[track_caller]
    pub fn balanced_status(&self, role: Role) -> Value {
        let status = wait_for(|| {
            let (_, said) = self.ctl(role, "status --json");
            serde_json::from_str::<Value>(&said)
                .ok()
                .filter(|status| status["channels"][0].is_object())
                .ok_or(said)
        });
        for channel in status["channels"].as_array().unwrap() {
            let sum =
                |keys: &[&str]| keys.iter().map(|key| channel["books"][key].as_u64().unwrap()).sum::<u64>();
            let sides =
                (sum(&["accepted", "recovered"]), sum(&["delivered", "repeats", "queued", "in_flight"]));
            assert!(sides.0 == sides.1 && sum(&["dirty", "lost"]) == 0, "{role:?}: {channel}");
        }
        status
    }

    /// Tier by tier, each in a snapshot that was taken after the tier before it had drained.
    pub fn wait_until_drained(&self, logs: &Logs) {
        for role in Role::ALL {
            let since = jiff::Timestamp::now();
            wait_for(|| {
                let status = self.balanced_status(role);
                let all =
                    |list: &Value, test: &dyn Fn(&Value) -> bool| list.as_array().unwrap().iter().all(test);
                let positions = &status["sources"][0]["positions"];
                let has_read_all = !Role::EDGES.contains(&role)
                    || all(positions, &|file| file["saved"] == file["end"])
                        && !all(positions, &|file| file["saved"] != logs.size(role));
                let is_empty =
                    |channel: &Value| channel["books"]["queued"] == 0 && channel["books"]["in_flight"] == 0;
                let is_fresh =
                    status["taken_at"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap() > since;
                let is_drained = is_fresh && has_read_all && all(&status["channels"], &is_empty);
                is_drained
                    .then_some(())
                    .ok_or_else(|| format!("{role:?} has not drained: {}", self.ctl(role, "status").1))
            });
        }
    }

    pub fn footprint(&self, role: Role) -> Footprint {
        let process = self.process(role);
        Footprint { memory: process.memory("RssAnon"), handles: process.open_files().len() }
    }

    pub fn stop(mut self) {
        for role in Role::COLLECTORS {
            let ledger = format!("{}.state/open-files/Hdfs", role.name());
            wait_until("every HDFS file is finished", || self.scratch.files(&ledger).is_empty());
        }
        for role in Role::ALL {
            self.end(role, Ending::Signal(Signal::TERM));
        }
    }
}

/// A memory channel behind a source that acknowledges, so that only what a stop saves stands between it and a loss.
fn gateway(port: u16, collector_port: u16) -> String {
    flow(&rpc_source("avro", port), MEMORY, &rpc_sink("avro", collector_port))
}

/// A memory channel, so that only the saved positions stand between a kill and a loss.
fn edge(role: Role, port: u16) -> String {
    let (name, log) = (role.name(), logs::path_of(role));
    let source =
        format!("type=TAILDIR;filegroups=g;filegroups.g={log};positionFile={name}.json;batchSize=CHANGING");
    flow(&source, MEMORY, &edge_sink(port))
}

fn edge_sink(port: u16) -> String {
    format!("{};channel=c1;batch-size=CHANGING", rpc_sink("avro", port))
}

fn balancing_edge(role: Role, ports: [u16; 2]) -> String {
    let group =
        "sinks=k1 k2;processor.type=load_balance;processor.backoff=true;processor.selector.maxTimeOut=2000";
    let rest = [keys("sinks.k2", &edge_sink(ports[1])), keys("sinkgroups.g", group)].concat();
    format!("{}a1.sinks=k1 k2\na1.sinkgroups=g\n{rest}", edge(role, ports[0]))
}

/// A file channel and a sink for each store, both named after it.
fn collector(role: Role, port: u16, stores: &Stores) -> String {
    let (agent, names) = (role.name(), Store::ALL.map(|store| format!("{store:?}")).join(" "));
    let source =
        keys("sources.r1", &format!("{};channels={names};maxConnections=CHANGING", rpc_source("avro", port)));
    let paths = Store::ALL.map(|store| {
        let home = format!("small/{agent}/{store:?}");
        let channel =
            format!("{FILE};checkpointDir={home}/checkpoint;dataDirs={home}/data;maxFileSize=262144");
        let batch = ["flumeBatchSize", "batchSize", "hdfs.batchSize", "datahub.batchSize"][store as usize];
        let sink = format!("{};channel={store:?};{batch}=CHANGING", stores.sink(store, agent));
        keys(&format!("channels.{store:?}"), &channel) + &keys(&format!("sinks.{store:?}"), &sink)
    });
    format!("a1.sources=r1\na1.channels={names}\na1.sinks={names}\n{source}{}", paths.concat())
}
