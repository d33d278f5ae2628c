//! Flume's JMS source, from a real ActiveMQ.

use std::ops::Range;

use super::*;
use crate::support::*;

/// Starts the broker that keeps its queue in this directory, with these messages added.
fn broker(scratch: &Scratch, port: u16, numbers: Range<u64>) -> Process {
    let mut java = scratch.java("activemq", SMALL_JVM);
    java.arg(interop_file("peers/ActiveMqPeer.java")).arg(port.to_string());
    java.args([numbers.start.to_string(), numbers.end.to_string()]);
    let broker = Process::spawn("activemq", java);
    broker.expect_log("READY");
    broker
}

fn events(numbers: Range<u64>) -> String {
    numbers.map(|number| format!("{{number={number}}} message {number} 中\n")).collect()
}

#[test]
fn the_jms_source_empties_a_queue_and_comes_back_after_the_broker_is_killed() {
    let port = free_port();
    let source = format!(
        "type=jms;initialContextFactory=org.apache.activemq.jndi.ActiveMQInitialContextFactory;
        providerURL=tcp://127.0.0.1:{port};destinationType=QUEUE;destinationName=events;
        errorThreshold=0;maxBackoffSleep=200"
    );
    let configuration = flow(&source, MEMORY, &format!("{ROLL};sink.serializer=header_and_text"));
    let installation = Installation::new().jars("activemq").options("-DJndiAllowedProtocols=tcp");
    for (_, start) in Installation::PROGRAMS {
        let scratch = installation.scratch();
        let first = broker(&scratch, port, 0..250);
        let _agent = start(&installation, &scratch, &configuration);
        scratch.expect_output(events(0..250));
        first.expect_log("EMPTY");
        first.kill();

        let second = broker(&scratch, port, 250..500);
        scratch.expect_every_line(&["out"], &events(0..500));
        second.expect_log("EMPTY");
    }
}
