//! A sink that does its writing as it stops.

use super::*;
use crate::support::*;

#[test]
fn a_sink_that_has_committed_events_gets_the_time_to_write_them() {
    let installation = Installation::new().plugin("uploading");
    let scratch = installation.scratch();
    scratch.write("in/a.log", "one\ntwo\n");
    let agent = installation.flumen(&scratch, &flow(TAIL, MEMORY, "type=uploading.Uploads"));
    scratch.expect_figure("/channels/0/books/delivered", 2);
    let log = agent.stop();
    assert_eq!(scratch.read("uploaded"), "onetwo", "{log}");
}
