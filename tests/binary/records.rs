//! CSV and JSON files from spooldir into the columns of the DataHub emulator.

use crate::support::*;

const SPOOL: &str = "type=spooldir;spoolDir=in;settleTime=0;pollDelay=20";
const ROWS: &str = "serializer=DELIMITED;serializer.fieldnames=sku,name,city";

fn sink(hub: &Hub, settings: &str) -> String {
    hub.component(&format!("datahub.batchTimeout=0;{settings}"))
}

fn expect_done(scratch: &Scratch, name: &str) {
    wait_until(name, || scratch.path(&format!("in/{name}.COMPLETED")).exists());
}

fn dirty(scratch: &Scratch, key: &str) -> Vec<String> {
    let log = std::fs::read_to_string(scratch.path("a.state/dirty.jsonl")).unwrap_or_default();
    let value =
        |line| serde_json::from_str::<serde_json::Value>(line).unwrap()[key].as_str().unwrap().to_owned();
    log.lines().map(value).collect()
}

#[test]
fn each_input_gives_its_rows_with_no_further_setting() {
    for input in INPUTS {
        let scratch = Scratch::new();
        let hub = scratch.hub("lab/rows", INPUT_COLUMNS);
        scratch.write(&format!("in/{}", input.name), input.content);
        let agent = scratch.agent("a", &flow(SPOOL, MEMORY, &sink(&hub, &input.sink_settings())));
        expect_done(&scratch, input.name);
        assert_eq!(hub.expect_records(0), input.records(), "{}", input.name);
        wait_until("what was left out is counted", || {
            let source = &scratch.status()["sources"][0]["counters"];
            source["accepted"] == input.rows.len() && source["filtered"] == input.left_out
        });
        assert!(dirty(&scratch, "reason").is_empty() && !agent.stop().contains("WARN"), "{}", input.name);
    }
}

#[test]
fn records_keep_their_header_through_a_hop_and_a_file_channel() {
    let scratch = Scratch::new();
    let hub = scratch.hub("lab/rows", INPUT_COLUMNS);
    let port = free_port();
    let _collector = scratch.agent("b", &flow(&rpc_source("avro", port), FILE, &sink(&hub, ROWS)));
    let source = format!("{SPOOL};deserializer=CSV;deserializer.fieldnames=sku,name,city");
    scratch.write("in/.keep", "");
    let _agent = scratch.agent("a", &flow(&source, MEMORY, &rpc_sink("avro", port)));
    let mut expected = Vec::new();
    for input in INPUTS.iter().filter(|input| input.serializer == "DELIMITED" && input.charset == "UTF-8") {
        scratch.write(&format!("in/{}", input.name), input.content);
        expected.extend(input.records());
        assert_eq!(hub.expect_records(expected.len()), expected, "{}", input.name);
    }
}

#[test]
fn a_header_that_the_source_could_not_know_puts_nothing_in_a_wrong_column() {
    let scratch = Scratch::new();
    let hub = scratch.hub("lab/rows", INPUT_COLUMNS);
    let port = free_port();
    let collector = scratch.agent("b", &flow(&rpc_source("avro", port), MEMORY, &sink(&hub, ROWS)));
    scratch.write("in/a", "sku,name,city\nA1,Tea,Paris\nCity,SKU,Name\nLyon,A2,Jam\n");
    let agent =
        scratch.agent("a", &flow(&format!("{SPOOL};deserializer=CSV"), MEMORY, &rpc_sink("avro", port)));
    agent.expect_log("set `deserializer.fieldnames`");
    collector.expect_log("another order");
    assert_eq!(hub.expect_records(1), [r#"["A1","Tea","Paris"]"#]);
}

#[test]
fn a_bad_record_is_dirty_with_its_place_and_costs_no_other_row() {
    let cases = [
        (
            "DELIMITED",
            "A1,Tea,Paris\nA9,\"Nut,Nice\nA2,\"Jam\",Lyon\n",
            "A9,\"Nut,Nice",
            "offset 13 opens a quote in field 2",
        ),
        (
            "JSON",
            "{\"sku\":\"A1\",\"name\":\"Tea\",\"city\":\"Paris\"}\n{\"sku\":\n{\"sku\":\"A2\",\"name\":\"Jam\",\"city\":\"Lyon\"}",
            "{\"sku\":",
            "offset 41 is cut off",
        ),
    ];
    for (serializer, content, bad, reason) in cases {
        let scratch = Scratch::new();
        let hub = scratch.hub("lab/rows", INPUT_COLUMNS);
        scratch.write("in/a", content);
        let _agent =
            scratch.agent("a", &flow(SPOOL, MEMORY, &sink(&hub, &format!("{ROWS};serializer={serializer}"))));
        expect_done(&scratch, "a");
        assert_eq!(hub.expect_records(0), INPUTS[0].records());
        assert_eq!(dirty(&scratch, "body"), [bad]);
        assert!(dirty(&scratch, "reason")[0].contains(&format!("in/a, the record at {reason}")));
    }
}

#[test]
fn after_a_stop_in_mid_file_its_header_still_holds() {
    let scratch = Scratch::new();
    let hub = scratch.hub("lab/rows", INPUT_COLUMNS);
    let rows: String = (0..300).map(|number| format!("\"Rue\n{number}\";A{number};Tea\n")).collect();
    scratch.write("in/a", format!("sku,name,city\nCity;SKU;Name\n{rows}"));
    let source = format!("{SPOOL};deserializer=CSV;deserializer.fieldnames=sku,name,city");
    let agent = scratch.agent_with("a", &flow(&source, "type=memory", &dead_sink()), WITH_METRICS);
    agent.expect_metric("CHANNEL.c1", "ChannelSize", 100);
    agent.stop();
    let _agent = scratch.agent("a", &flow(SPOOL, MEMORY, &sink(&hub, ROWS)));
    expect_done(&scratch, "a");
    let expected = Vec::from_iter((0..300).map(|number| format!(r#"["A{number}","Tea","Rue\n{number}"]"#)));
    assert_eq!(hub.expect_records(0), expected);
}

#[test]
fn other_ways_to_save_a_file_give_the_same_rows() {
    let long = "长".repeat(3000);
    let utf_16: Vec<u8> =
        "\u{feff}city\tname\tsku\r\nParis\t茶\tA1\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let cases: [(&str, &str, &[u8], &str); 6] = [
        ("", "", &format!("A1,{long},Paris\n").into_bytes(), &long),
        ("", "", b"\xef\xbb\xbfsep=;\nA1;Tea, green;Paris\n", "Tea, green"),
        ("", "", b"sku, name, city\nA1, \"Tea, green\", Paris\n", "Tea, green"),
        ("inputCharset=UTF-16", "", &utf_16, "茶"),
        ("inputCharset=GBK", "serializer.charset=GBK", b"A1,\xb2\xe8,Paris\n", "茶"),
        ("", "serializer.quoted=false", b"name,sku,city\n\"Tea,A1,Paris\n", "\"Tea"),
    ];
    for (source, settings, content, name) in cases {
        let scratch = Scratch::new();
        let hub = scratch.hub("lab/rows", INPUT_COLUMNS);
        scratch.write("in/a", content);
        let sink = sink(&hub, &format!("{ROWS};{settings}"));
        let _agent = scratch.agent("a", &flow(&format!("{SPOOL};{source}"), MEMORY, &sink));
        expect_done(&scratch, "a");
        assert_eq!(hub.expect_records(0), [serde_json::json!(["A1", name, "Paris"]).to_string()]);
    }
}
