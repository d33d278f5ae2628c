//! The promises of every source that can read again, on a memory channel.

use crate::support::*;

const SOURCES: [&str; 2] = [TAIL, "type=spooldir;spoolDir=in;settleTime=0"];

#[test]
fn a_kill_loses_nothing_that_was_only_in_memory() {
    for source in SOURCES {
        let scratch = Scratch::new();
        scratch.write("in/a.log", numbered(0..500));
        let agent = scratch.agent_with("a", &flow(source, MEMORY, &dead_sink()), WITH_METRICS);
        agent.expect_metric("CHANNEL.c1", "ChannelSize", 500);
        agent.kill();
        let _agent = scratch.agent("a", &flow(source, MEMORY, ROLL));
        scratch.expect_output(numbered(0..500));
    }
}

#[test]
fn kills_in_mid_flow_lose_nothing() {
    for source in SOURCES {
        let scratch = Scratch::new();
        for file in 0..20 {
            scratch.write(&format!("in/{file}.log"), numbered(file * 5000..(file + 1) * 5000))
        }
        let configuration = flow(&format!("{source};batchSize=7;writePosInterval=1"), "type=memory", ROLL);
        for round in 1..=4 {
            let _killed = scratch.agent("a", &configuration);
            wait_until("more is delivered", || scratch.output("out").len() > round * 200_000);
        }
        let _agent = scratch.agent("a", &configuration);
        scratch.expect_every_line(&["out"], &numbered(0..100_000));
    }
}

#[test]
fn a_stop_in_mid_flow_repeats_nothing() {
    for source in SOURCES {
        let scratch = Scratch::new();
        scratch.write("in/a.log", numbered(0..100_000));
        let configuration = flow(&format!("{source};batchSize=7"), "type=memory", ROLL);
        let agent = scratch.agent("a", &configuration);
        wait_until("something is delivered", || !scratch.output("out").is_empty());
        assert!(agent.stop().contains("stopped with 0 events left"));
        let _agent = scratch.agent("a", &configuration);
        scratch.expect_output(numbered(0..100_000));
    }
}

#[test]
fn a_reload_that_restarts_the_source_repeats_nothing_that_is_queued() {
    for source in SOURCES {
        let scratch = Scratch::new();
        scratch.write("in/a.log", numbered(0..500));
        let agent = scratch.agent_with("a", &flow(source, "type=memory", &dead_sink()), WITH_METRICS);
        agent.expect_metric("CHANNEL.c1", "ChannelSize", 100);
        scratch.write("a.conf", flow(&format!("{source};batchSize=50"), MEMORY, ROLL));
        agent.signal(Signal::HUP);
        scratch.expect_output(numbered(0..500));
        agent.stop();
        scratch.expect_output(numbered(0..500));
    }
}
