//! The agent is killed under load, again and again, and every event that it acknowledged must arrive.

use std::net::TcpStream;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::support::*;

const BATCH: u64 = 20;

fn kill_under_load(rounds: u64) {
    let (scratch, port) = (Scratch::new(), free_port());
    let configuration = flow(
        &rpc_source("avro", port),
        &format!("{FILE};dataDirs=one,two;maxFileSize=20000;capacity=3000"),
        ROLL,
    );
    let (next, answers, mut acknowledged) = (AtomicU64::new(0), AtomicU64::new(0), String::new());
    let mut random = fastrand::Rng::with_seed(rounds);
    for _ in 0..rounds {
        let agent = scratch.agent("a", &configuration);
        let load = |socket: TcpStream| {
            let (mut client, mut acknowledged) = (AvroClient::new(socket), String::new());
            loop {
                let first = next.fetch_add(BATCH, Ordering::Relaxed);
                let lines = numbered(first..first + BATCH);
                match client.append(&lines) {
                    Ok(true) => acknowledged += &lines,
                    Ok(false) => {}
                    Err(_) => return acknowledged,
                }
                answers.fetch_add(1, Ordering::Relaxed);
            }
        };
        let enough = answers.load(Ordering::Relaxed) + random.u64(0..200);
        std::thread::scope(|scope| {
            let agent = agent;
            let senders = [(); 3].map(|()| connect(port)).map(|socket| scope.spawn(|| load(socket)));
            wait_until("the load has run", || answers.load(Ordering::Relaxed) >= enough);
            assert!(!agent.log().contains("ERROR"), "a kill is not damage");
            agent.kill();
            for sender in senders {
                acknowledged += &sender.join().unwrap();
            }
        });
    }
    let _agent = scratch.agent("a", &configuration);
    let delivered = scratch.expect_every_line(&["out"], &acknowledged).len();
    println!(
        "{rounds} kills: {} events acknowledged, none lost, {delivered} delivered",
        acknowledged.lines().count()
    );
    assert!(!acknowledged.is_empty());
}

#[test]
fn a_few_kills() {
    kill_under_load(5);
}

#[test]
#[ignore = "takes a minute or so: cargo test --test binary -- --ignored two_hundred"]
fn two_hundred_kills() {
    kill_under_load(200);
}
