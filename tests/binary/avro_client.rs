//! `avro-client --dirname` marks a file as done only if all of it was sent.

use std::fs::File;
use std::io::Write;

use crate::support::*;

fn send_directory(scratch: &Scratch, port: u16) -> (i32, String) {
    connect(port);
    scratch.run(&format!("avro-client -H 127.0.0.1 -p {port} --dirname spool"))
}

#[test]
fn a_file_that_is_being_written_is_left_and_a_used_name_is_refused() {
    let (scratch, port) = (Scratch::new(), free_port());
    let _collector = scratch.agent("b", &flow(&rpc_source("avro", port), MEMORY, ROLL));
    scratch.write("spool/used", "again\n");
    scratch.write("spool/used.COMPLETED", "earlier\n");
    scratch.write("spool/whole", "whole\n");
    let mut writer = File::create(scratch.path("spool/open")).unwrap();
    writer.write_all(b"1\nhal").unwrap();

    let (status, printed) = send_directory(&scratch, port);
    assert!(status == 1 && printed.contains("spool/used: its name was used before"), "{printed}");
    assert!(printed.contains("spool/open is still being written"), "{printed}");
    assert_eq!(scratch.read("spool/used.COMPLETED"), "earlier\n");
    scratch.expect_output("whole\n");

    writer.write_all(b"f\n").unwrap();
    drop(writer);
    std::fs::remove_file(scratch.path("spool/used")).unwrap();
    // A process that another test starts may hold the writer's handle for a moment.
    wait_until("it is sent", || send_directory(&scratch, port) == (0, String::new()));
    scratch.expect_output("whole\n1\nhalf\n");
}

#[test]
fn a_file_that_grows_while_it_is_sent_is_not_marked_as_done() {
    let (scratch, port) = (Scratch::new(), free_port());
    let channel = "type=memory;capacity=100;transactionCapacity=100;keep-alive=80";
    let collector = scratch.agent_with("b", &flow(&rpc_source("avro", port), channel, ROLL), WITH_METRICS);
    wait_until("the sink is paused", || scratch.run("ctl pause k1").0 == 0);
    scratch.write("spool/a", numbered(0..300));
    std::thread::scope(|scope| {
        let sending = scope.spawn(|| {
            wait_for(|| {
                Some(send_directory(&scratch, port))
                    .filter(|(_, printed)| !printed.contains("later run"))
                    .ok_or("it is open".into())
            })
        });
        collector.expect_metric("CHANNEL.c1", "ChannelSize", 100);
        scratch.append("spool/a", "late\n");
        assert_eq!(scratch.run("ctl resume k1").0, 0);
        let (status, printed) = sending.join().unwrap();
        assert!(status == 1 && printed.contains("it changed while it was sent"), "{printed}");
    });
    assert_eq!(scratch.files("spool"), [scratch.path("spool/a")]);
}
