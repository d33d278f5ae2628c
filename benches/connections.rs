//! One collector with a thousand senders, each of which sends a batch of 100 in every round.

use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::measure::*;
use crate::shipping::{LARGE_MEMORY, roll_sink};
use crate::support::*;

const CONNECTIONS: u64 = 1000;
const ROUNDS: u64 = 10;
const BATCH: u64 = 100;

pub fn run() {
    compare(["events/s", "peak MB"], |contestant| {
        let [seconds, peak] = serve(contestant, CONNECTIONS);
        [(CONNECTIONS * ROUNDS * BATCH) as f64 / seconds, peak]
    });
}

/// Gives the seconds that it took, and the peak in MB.
pub fn serve(contestant: Contestant, connections: u64) -> [f64; 2] {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    let batch = format!("{}\n", "x".repeat(LINE_BYTES as usize - 1)).repeat(BATCH as usize);
    let (scratch, port) = (Scratch::new(), free_port());
    let configuration = flow(&rpc_source("avro", port), LARGE_MEMORY, &roll_sink());
    let collector = contestant.start(&scratch, "a", &configuration, LARGE_JVM);
    let mut clients: Vec<_> = (0..connections).map(|_| AvroClient::new(connect(port))).collect();
    let started = Instant::now();
    for _ in 0..ROUNDS {
        for client in clients.iter_mut() {
            client.send(&[], &batch).unwrap();
        }
        for client in clients.iter_mut() {
            assert!(client.answer().unwrap());
        }
    }
    let expected = connections * ROUNDS * BATCH * LINE_BYTES;
    let (ended, bytes) = reached(&scratch, expected, Duration::from_millis(2));
    assert_eq!(bytes, expected);
    [(ended - started).as_secs_f64(), megabytes(&[collector], "VmHWM")]
}
