//! Runs real processes in scratch directories, for the tests and the benchmark.
#![allow(dead_code, reason = "each test binary uses its own part")]

mod avro;
mod certificates;
mod ctl;
mod database;
mod datahub;
mod hadoop;
mod inputs;
mod kafka;
mod kafka_client;
mod kafka_cluster;
mod nifi;
mod nifi_processors;
mod peers;
mod process;
mod replicat;
mod scratch;
mod sshd;
mod tally;
mod terminal;
mod trail;
mod watchdog;
mod web;
mod window;

use std::net::{TcpListener, TcpStream};
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

#[allow(unused_imports, reason = "each test binary uses its own part")]
pub use self::{
    avro::*, database::*, datahub::*, hadoop::*, inputs::*, kafka::*, kafka_client::*, kafka_cluster::*,
    nifi::*, nifi_processors::*, peers::*, process::*, replicat::*, scratch::*, sshd::*, tally::*,
    terminal::*, trail::*, web::*, window::*,
};

pub const FLUMEN: &str = env!("CARGO_BIN_EXE_flumen");

/// Long enough for a JVM to start on a busy machine. A test that passes never waits it out.
const TEST_TIMEOUT: Duration = Duration::from_secs(90);

/// Waits until `probe` gives a value. Its last error is what a timeout reports.
#[track_caller]
pub fn wait_for<T>(mut probe: impl FnMut() -> Result<T, String>) -> T {
    let deadline = Instant::now() + TEST_TIMEOUT;
    loop {
        match probe() {
            Ok(value) => return value,
            Err(state) if Instant::now() > deadline => panic!("gave up waiting: {state}"),
            Err(_) => std::thread::sleep(Duration::from_millis(20)),
        }
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(|| condition().then_some(()).ok_or_else(|| what.to_owned()));
}

/// A port that nothing listens on. It is below the range that the kernel gives to outgoing
/// connections, so it stays free while a test has its server down.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let candidates = std::iter::repeat_with(|| {
        10_000 + ((std::process::id() * 331 + TAKEN.fetch_add(1, Ordering::Relaxed)) % 20_000) as u16
    });
    candidates.take(20_000).find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).expect("a free port")
}

#[track_caller]
pub fn connect(port: u16) -> TcpStream {
    let socket =
        wait_for(|| TcpStream::connect(("127.0.0.1", port)).map_err(|error| format!("port {port}: {error}")));
    socket.set_read_timeout(Some(TEST_TIMEOUT)).unwrap();
    socket
}

/// The number in an environment variable, if that is set.
pub fn number_from(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.parse().expect(variable))
}

/// One line for each number.
pub fn numbered(numbers: Range<u64>) -> String {
    numbers.map(|number| format!("line {number:09}\n")).collect()
}

/// An agent `a1` with one flow. Each argument is its component's settings, separated by `;`.
pub fn flow(source: &str, channel: &str, sink: &str) -> String {
    let (source, sink) = (format!("channels=c1;{source}"), format!("channel=c1;{sink}"));
    let components = [keys("sources.r1", &source), keys("channels.c1", channel), keys("sinks.k1", &sink)];
    format!("a1.sources=r1\na1.channels=c1\na1.sinks=k1\n{}", components.concat())
}

/// Settings separated by `;`, as the lines of a component of `a1`.
pub fn keys(component: &str, settings: &str) -> String {
    let settings = settings.split(';').map(str::trim).filter(|setting| !setting.is_empty());
    settings.map(|setting| format!("a1.{component}.{setting}\n")).collect()
}

/// Paths are relative to the scratch directory, in which agents run.
pub const TAIL: &str =
    r"type=TAILDIR;filegroups=g;filegroups.g=in/.*\\.log;positionFile=state/positions.json";
pub const MEMORY: &str = "type=memory;capacity=10000;transactionCapacity=1000";
pub const ROLL: &str = "type=file_roll;sink.directory=out;sink.rollInterval=0";

pub fn rpc_source(protocol: &str, port: u16) -> String {
    format!("type={protocol};bind=127.0.0.1;port={port}")
}

pub fn rpc_sink(protocol: &str, port: u16) -> String {
    format!("type={protocol};hostname=127.0.0.1;port={port}")
}

pub const FILE: &str =
    "type=file;checkpointDir=channel/checkpoint;dataDirs=channel/data;minimumRequiredSpace=1048576";

/// A sink whose peer is not there, so that events stay in the channel.
pub fn dead_sink() -> String {
    rpc_sink("avro", free_port())
}

/// A flow into `out/` whose events never become safe, because copies wait for a sink that is down. So each start
/// reads them all again.
pub fn never_safe(source: &str) -> String {
    let stuck = [keys("channels.c2", MEMORY), keys("sinks.k2", &format!("channel=c2;{}", dead_sink()))];
    flow(&format!("{source};channels=c1 c2"), MEMORY, ROLL)
        + "a1.channels=c1 c2\na1.sinks=k1 k2\n"
        + &stuck.concat()
}

/// Waits for the peer to close a connection, and gives what it sent before that.
#[track_caller]
pub fn read_until_closed(mut socket: TcpStream) -> String {
    let mut bytes = Vec::new();
    if let Err(error) = std::io::Read::read_to_end(&mut socket, &mut bytes) {
        assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
