//! The examples in `conf/` run as they are. `demo.conf` is what the console's tests run.

use std::io::Write;

use crate::support::*;

fn example(scratch: &Scratch, agent: &str, file: &str, port: u16) -> Process {
    let mut command = scratch.command(FLUMEN);
    command.args(["agent", "-n", agent, "-f", &format!("{}/conf/{file}", env!("CARGO_MANIFEST_DIR"))]);
    command.args(["-Dflume.root.logger=INFO,console", &format!("-Dport={port}")]);
    Process::spawn(agent, command)
}

#[test]
fn logs_are_tailed_to_the_collector() {
    let (scratch, port) = (Scratch::new(), free_port());
    scratch.write("logs/app.log", numbered(0..5000));
    let _edge = example(&scratch, "edge", "tail-to-collector.conf", port);
    let _collector = example(&scratch, "collector", "collector.conf", port);
    scratch.expect_output_in("archive", numbered(0..5000));
}

#[test]
fn a_typed_line_reaches_the_log() {
    let (scratch, port) = (Scratch::new(), free_port());
    let agent = example(&scratch, "a1", "netcat-to-log.conf", port);
    connect(port).write_all(b"Hi\n").unwrap();
    agent.expect_log("Event: { headers:{} body: 48 69 ");
}

#[test]
fn a_record_from_the_last_second_of_a_day_is_filed_under_that_day() {
    let scratch = Scratch::new();
    let [late, early, undated] = [
        r#"{"table":"orders","ts":1709683199}"#,
        r#"{"table":"orders","ts":1709683200}"#,
        r#"{"table":"notes"}"#,
    ];
    scratch.write("logs/shop/app.log", format!("{undated}\n{{\"cut\n{late}\n{early}\n"));
    let agent = example(&scratch, "a1", "json-by-day.conf", 0);
    scratch.expect_every_line(&["archive/orders/2024-03-05"], late);
    scratch.expect_every_line(&["archive/orders/2024-03-06"], early);
    wait_until("the undated record is filed", || scratch.files("archive/notes").len() == 1);
    wait_until("the cut line is counted", || scratch.status()["sources"][0]["counters"]["filtered"] == 1);
    agent.expect_log("`ts` is missing");
}
