//! Alibaba's own SDKs against the emulator, the sink and the source.

use std::collections::BTreeSet;

use crate::support::*;

const ROWS: &str = "1,数据 café,true,1254275.1144629316,1573206062763,12345678901234567890.123456789\n2,,false,0.5,null,1.10\n";

/// Every form on the wire that an SDK can send. Python's `deflate` compresses only replies.
fn forms(sdk: Sdk) -> &'static [&'static str] {
    match sdk {
        Sdk::Java => &["pb-none", "pb-lz4", "json-deflate"],
        Sdk::Python => &["json-none", "json-lz4", "pb-lz4", "pb-zlib", "json-deflate"],
    }
}

/// Makes each scenario a test with each SDK.
macro_rules! with_both_sdks {
    ($($scenario:ident,)*) => {
        mod java {
            $(#[test] fn $scenario() { super::$scenario(super::Sdk::Java) })*
        }
        mod python {
            $(#[test] fn $scenario() { super::$scenario(super::Sdk::Python) })*
        }
    };
}

with_both_sdks! {
    it_manages_projects_topics_shards_and_subscriptions_in_the_emulator,
    it_reads_what_the_sink_wrote,
    the_source_reads_what_it_wrote_and_follows_its_reset,
    it_shares_a_group_with_the_source,
}

fn hub(scratch: &Scratch, shards: u32) -> Hub<'_> {
    scratch.hub("lab/rows", &format!("--columns {GUIDE_COLUMNS} --shards {shards}"))
}

fn rows_in(printed: &str) -> String {
    printed.lines().filter_map(|line| Some(format!("{}\n", line.strip_prefix("row ")?))).collect()
}

#[track_caller]
fn run(hub: &Hub, sdk: Sdk, arguments: &str) -> String {
    let mut peer = hub.sdk(sdk, SMALL_JVM, arguments);
    assert!(peer.wait().success(), "{sdk:?} {arguments}");
    peer.log()
}

fn it_manages_projects_topics_shards_and_subscriptions_in_the_emulator(sdk: Sdk) {
    run(&hub(&Scratch::new(), 1), sdk, "pb-lz4 administer");
}

fn it_reads_what_the_sink_wrote(sdk: Sdk) {
    let scratch = Scratch::new();
    let hub = hub(&scratch, 1);
    scratch.write("in/a.log", ROWS.repeat(10));
    let sink = hub.component(&format!(
        "serializer=DELIMITED;serializer.fieldnames={GUIDE_NAMES};datahub.batchTimeout=0"
    ));
    let _agent = scratch.agent("a", &flow(TAIL, MEMORY, &sink));
    hub.expect_records(20);
    for form in forms(sdk) {
        assert_eq!(rows_in(&run(&hub, sdk, &format!("{form} read"))), ROWS.repeat(10), "{form}");
    }
}

fn the_source_reads_what_it_wrote_and_follows_its_reset(sdk: Sdk) {
    let forms = forms(sdk);
    let scratch = Scratch::new();
    let hub = hub(&scratch, 1);
    scratch.write("rows.csv", ROWS.repeat(10));
    let agent = scratch.agent("a", &flow(&hub.source(""), MEMORY, ROLL));
    for form in forms {
        run(&hub, sdk, &format!("{form} write rows.csv"));
    }
    scratch.expect_output(ROWS.repeat(10 * forms.len()));
    run(&hub, sdk, "json-none rewind");
    scratch.expect_output(ROWS.repeat(20 * forms.len()));
    agent.expect_log("follows a reset");
}

/// The SDK joins after the source, takes half of the shards, and leaves them to it again.
fn it_shares_a_group_with_the_source(sdk: Sdk) {
    let scratch = Scratch::new();
    let hub = hub(&scratch, 4);
    let rows = |numbers: std::ops::Range<u32>| {
        String::from_iter(numbers.map(|number| format!("{number},a,true,0.5,1,1\n")))
    };
    let lines = |text: &str| BTreeSet::from_iter(text.lines().map(String::from));
    hub.run_on("write", &rows(0..40));
    let agent = scratch.agent("a", &flow(&hub.source(""), MEMORY, ROLL));
    scratch.expect_every_line(&["out"], &rows(0..40));

    let mut peer = hub.sdk(sdk, SMALL_JVM, "pb-lz4 consume");
    agent.expect_shards("gave up", &["2", "3"]);
    hub.run_on("write", &rows(40..80));
    let ours = || lines(&String::from_utf8(scratch.output("out")).unwrap());
    wait_until("both have read their halves", || {
        ours().len() >= 60 && lines(&rows_in(&peer.log())).len() >= 20
    });
    let theirs = lines(&rows_in(&peer.log()));
    assert!(ours().is_disjoint(&theirs), "the SDK goes on from the source's commits");
    assert_eq!(&ours() | &theirs, lines(&rows(0..80)));

    scratch.write("leave", "");
    assert!(peer.wait().success());
    hub.run_on("write", &rows(80..120));
    scratch.expect_every_line(&["out"], &rows(80..120));
}
