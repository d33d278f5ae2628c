use crate::support::*;

/// An avro source that feeds `c1` and `c2`, which file_roll drains into `out` and `two`.
fn forked(port: u16, selector: &str, more: &str) -> String {
    let source = format!("{};channels=c1 c2;{selector}", rpc_source("avro", port));
    let second =
        [keys("channels.c2", MEMORY), keys("sinks.k2", &format!("{ROLL};channel=c2;sink.directory=two"))]
            .concat();
    format!("{}a1.channels=c1 c2\na1.sinks=k1 k2\n{second}{more}", flow(&source, MEMORY, ROLL))
}

fn stuck_second_channel() -> String {
    keys("channels.c2", "capacity=2;transactionCapacity=2;keep-alive=0") + &keys("sinks.k2", &dead_sink())
}

#[test]
fn a_retry_on_one_full_channel_never_duplicates_into_the_other() {
    let (scratch, port) = (Scratch::new(), free_port());
    let agent = scratch.agent_with("a", &forked(port, "", &stuck_second_channel()), WITH_METRICS);
    let mut client = AvroClient::new(connect(port));
    assert_eq!(["a\nb", "c", "c"].map(|lines| client.append(lines).unwrap()), [true, false, false]);
    assert_eq!(agent.metric("CHANNEL.c1", "EventPutSuccessCount"), 2);
}

#[test]
fn a_full_optional_channel_drops_and_holds_nothing_up() {
    let (scratch, port) = (Scratch::new(), free_port());
    let agent = scratch.agent("a", &forked(port, "selector.optional=c2", &stuck_second_channel()));
    let mut client = AvroClient::new(connect(port));
    assert_eq!(["a\nb", "c"].map(|lines| client.append(lines).unwrap()), [true, true]);
    scratch.expect_output("a\nb\nc\n");
    agent.expect_log("drops events for the optional channel c2");
}

#[test]
fn multiplexing_follows_the_header_and_reports_the_first_event_that_goes_nowhere() {
    let (scratch, port) = (Scratch::new(), free_port());
    let selector = "selector.type=multiplexing;selector.header=site;selector.mapping.north=c1;selector.mapping.south=c2;selector.optional.south=c1";
    let agent = scratch.agent("a", &forked(port, selector, ""));
    let mut client = AvroClient::new(connect(port));
    for site in ["east", "north", "North", "south"] {
        client.send(&[("site", site)], site).unwrap();
        assert!(client.answer().unwrap());
    }
    scratch.expect_output("north\nsouth\n");
    scratch.expect_output_in("two", "south\n");
    let log = agent.stop();
    assert!(log.contains("matches no mapping: its header `site` has another value") && !log.contains("east"));
}

#[test]
fn load_balancing_deals_events_in_turn() {
    let (scratch, port) = (Scratch::new(), free_port());
    let _agent = scratch.agent("a", &forked(port, "selector.type=load_balancing", ""));
    let mut client = AvroClient::new(connect(port));
    assert!(client.append("a\nb\nc").unwrap() && client.append("d\ne").unwrap());
    scratch.expect_output("a\nc\ne\n");
    scratch.expect_output_in("two", "b\nd\n");
}

#[test]
fn a_source_keeps_its_input_until_a_channel_that_needs_a_copy_is_fixed() {
    let scratch = Scratch::new();
    scratch.write("in/a.log", numbered(0..10));
    let configuration = |second_channel: &str| {
        flow("type=spooldir;spoolDir=in;channels=c1 c2", MEMORY, ROLL)
            + "a1.channels=c1 c2\na1.sinks=k1 k2\n"
            + &keys("channels.c2", second_channel)
            + &keys("sinks.k2", &format!("{ROLL};channel=c2;sink.directory=copy"))
    };
    let agent = scratch.agent("a", &configuration("type=memroy"));
    agent.expect_log("sink k1 started");
    assert_eq!(scratch.status()["sources"], serde_json::json!([]));
    agent.expect_log("names `c2`, which has an error, so the source is not started");
    scratch.write("a.conf", configuration(MEMORY));
    scratch.expect_output(numbered(0..10));
    scratch.expect_output_in("copy", numbered(0..10));
}
