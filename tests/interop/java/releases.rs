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
