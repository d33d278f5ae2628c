//! A Replicat whose Flume handler cannot send an operation. The interop suite has Kafka's refusals.

use crate::support::*;

const MAP: &str = "MAP s.lines, TARGET s.lines;";
const RPC_FILE: &str = "dirprm/default-flume-rpc.properties";

struct Setup {
    scratch: Scratch,
    _collector: Process,
    /// The row that does not fit a frame, as it would arrive.
    large: String,
    /// How a message names it.
    operation: String,
}

/// Rows 0 to 2, one that is too large, and rows 3 to 2999. `client` is further lines of the RPC file.
fn setup(parameters: &str, handler: &str, client: impl Fn(u16) -> String) -> Setup {
    let (scratch, port) = (Scratch::new(), free_port());
    let large = "x".repeat(30_000);
    let mut scribe = Scribe::of_lines();
    let offset = scribe.lines(0..3).bytes.len();
    scratch.write("dirdat/tr000000000", scribe.insert(1, 3, &[Field::Text(&large)]).lines(3..3000).take());
    scratch.write_replicat(&format!("{MAP}\n{parameters}"), &format!("{AS_LINES};{handler}"), port);
    scratch.append(RPC_FILE, format!("maxFrameBytes=20000\n{}", client(port)));
    let collector = scratch.agent("collector", &flow(&rpc_source("avro", port), MEMORY, ROLL));
    let operation = format!("the INSERT on S.LINES at 0/{offset}");
    Setup { scratch, _collector: collector, large: format!("line {large}\n"), operation }
}

fn until_end(scratch: &Scratch) -> (i32, String) {
    // A stop that waited for the drain would outlast the test.
    scratch.run(&format!("{REPLICAT} --until-end --drain-timeout 3600"))
}

#[test]
fn until_end_fails_at_a_refused_operation_and_goes_on_from_it_once_the_cause_is_mended() {
    let Setup { scratch, large, operation, .. } = &setup("", "", |_| String::new());
    for is_first in [true, false] {
        let (status, printed) = until_end(scratch);
        assert_eq!(status, 1, "{printed}");
        assert!(printed.contains(&format!("flumen: cannot deliver {operation} to 127.0.0.1:")), "{printed}");
        assert!(printed.contains("(maxFrameBytes)") && printed.contains("skip queue --yes"), "{printed}");
        let counted = printed.lines().find_map(|line| Some(line.split_once("S.LINES: ")?.1));
        assert_eq!(counted, is_first.then_some("insert 3"), "{printed}");
        scratch.expect_output(numbered(0..3));
    }
    scratch.append(RPC_FILE, "maxFrameBytes=100000\n");
    let (status, printed) = until_end(scratch);
    assert!(status == 0 && printed.contains("S.LINES: insert 2998\n"), "{printed}");
    scratch.expect_output(numbered(0..3) + large + &numbered(3..3000));
}

#[test]
fn no_other_host_passes_it_and_a_skip_fails_until_end_while_the_dirty_log_has_it() {
    let balanced =
        |port| format!("client.type=default_loadbalance\nhosts=h1 h2\nhosts.h2=127.0.0.1:{port}\n");
    let Setup { scratch, operation, .. } = &setup("", "", balanced);
    let replicat = scratch.start(REPLICAT);
    for host in ["h1", "h2"] {
        replicat.expect_log(&format!("sink h.{host} cannot deliver {operation}"));
    }
    wait_until("the verdict says what to do", || {
        let (status, text) = scratch.run("ctl -n r status");
        status == 4 && text.contains(operation) && text.contains("skip it into the dirty log")
    });
    scratch.expect_output(numbered(0..3));

    wait_until("it is skipped", || scratch.run("ctl -n r skip queue --yes").0 == 0);
    scratch.expect_every_line(&["out"], &numbered(0..3000));
    replicat.stop();
    let (status, printed) = until_end(scratch);
    assert!(status == 1 && printed.contains("holds 1 event, which the target lacks"), "{printed}");

    let replicat = scratch.start(REPLICAT);
    wait_until("it is discarded", || scratch.run("ctl -n r dirty discard --yes").0 == 0);
    replicat.stop();
    assert_eq!(until_end(scratch).0, 0);
}

#[test]
fn reperror_has_it_set_aside_and_it_is_not_counted_as_sent() {
    let Setup { scratch, .. } = &setup("REPERROR (DEFAULT, DISCARD)", "", |_| String::new());
    let (status, printed) = until_end(scratch);
    assert!(status == 1 && printed.contains("S.LINES: insert 3000, dirty 1\n"), "{printed}");
    scratch.expect_output(numbered(0..3000));
}

#[test]
fn a_group_of_transactions_is_named_and_counted_as_a_whole() {
    let (parameters, handler) = ("GROUPTRANSOPS 4\nMAXTRANSOPS 100", "mode=tx;EventMapsTo=tx");
    let Setup { scratch, .. } = &setup(parameters, handler, |_| String::new());
    let (status, printed) = until_end(scratch);
    assert!(status == 1 && printed.contains("cannot deliver the group of 4 operations at 0/"), "{printed}");
    assert!(!printed.contains("S.LINES: insert"), "{printed}");

    scratch.append("dirprm/r.prm", "REPERROR DEFAULT DISCARD");
    let (status, printed) = until_end(scratch);
    assert!(status == 1 && printed.contains("S.LINES: insert 2997, dirty 4\n"), "{printed}");
}
