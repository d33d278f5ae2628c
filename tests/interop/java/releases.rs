//! Plug-ins on older releases of Flume.

use super::*;
use crate::support::*;

#[test]
fn a_plugin_built_on_flume_1_7_runs_on_that_release() {
    let source = format!(
        "{TAIL};interceptors=i;interceptors.i.type=old.Stamp$Builder;interceptors.i.headers.site=north"
    );
    let configuration = flow(&source, MEMORY, &format!("{ROLL};sink.serializer=header_and_text"));
    Installation::of(FLUME_1_7).plugin("old").same_on_both(&configuration, |scratch, _| {
        scratch.write("in/a.log", "one\ntwo\n");
        scratch.expect_output(
            "{site=north, timestamp=1500000000000} one\n{site=north, timestamp=1500000000000} two\n",
        );
    });
}

#[test]
fn every_extension_point_works_on_flume_1_6() {
    let port = free_port();
    let polled = "type=oldest.Polled;channels=even odd;selector.type=oldest.Parity;
        interceptors=i;interceptors.i.type=old.Stamp$Builder";
    let configuration = [
        "a1.sources=polled driven web\na1.channels=even odd\na1.sinks=printing files\n".to_owned(),
        keys("sources.polled", polled),
        keys("sources.driven", "type=oldest.Driven;channels=even"),
        keys("sources.web", &format!("{};handler=oldest.Query;channels=odd", rpc_source("http", port))),
        keys("channels.even", "type=memory;keep-alive=1"),
        keys("channels.odd", "type=memory;keep-alive=1"),
        keys("sinks.printing", "type=oldest.Printing;channel=even"),
        keys("sinks.files", &format!("{ROLL};sink.serializer=oldest.Brackets$Builder;channel=odd")),
    ];
    let installation = Installation::of(FLUME_1_6).plugin("old").plugin("oldest");
    installation.same_on_both(&configuration.concat(), |scratch, agent| {
        scratch.expect_output("[1][3]");
        assert_eq!(http_request(port, "POST /?text=web", "").0, 200);
        scratch.expect_output("[1][3][web]");
        for event in ["{timestamp=1500000000000} 0", "{timestamp=1500000000000} 2", "{} driven"] {
            agent.expect_log(&format!("took {event}"));
        }
    });
}
