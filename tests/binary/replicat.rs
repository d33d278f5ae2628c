//! `replicat`, the trail source and `trail dump`.

use serde_json::{Value, json};

use crate::support::*;

const FIRST: &str = "dirdat/tr000000000";
const MAP: &str = "MAP s.lines, TARGET s.lines;";
const FROZEN_LOAD: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/frozen/load-v5/il");

fn collector(scratch: &Scratch, port: u16) -> Process {
    scratch.agent("collector", &flow(&rpc_source("avro", port), MEMORY, ROLL))
}

/// The files of a Replicat that delivers lines, and the port that it sends them to.
fn with_files(trail: &mut Scribe) -> (Scratch, u16) {
    let (scratch, port) = (Scratch::new(), free_port());
    scratch.write_replicat(MAP, AS_LINES, port);
    scratch.write(FIRST, trail.take());
    (scratch, port)
}

fn source_status(scratch: &Scratch) -> Value {
    let status: Value = serde_json::from_str(&scratch.run("ctl -n r status --json").1).unwrap_or_default();
    status["sources"][0].clone()
}

#[test]
fn it_waits_for_its_collector_and_follows_a_growing_trail_commit_by_commit() {
    let (scratch, port) = with_files(Scribe::of_lines().lines(0..3).insert(2, 3, &[Field::Int(1)]));
    scratch.append("dirprm/r.prm", "REPORTCOUNT EVERY 7 RECORDS, RATE");
    let replicat = scratch.start(&format!("{REPLICAT} {WITH_METRICS}"));
    replicat.expect_log("Connection refused");
    let _collector = collector(&scratch, port);
    scratch.expect_output(numbered(0..3));

    let mut scribe = Scribe::default();
    let open =
        scribe.insert(1, 0, &[Field::Text("000000003")]).insert(1, 1, &[Field::Text("000000004")]).take();
    scratch.append(FIRST, &open[..open.len() - 9]);
    let size = scratch.path(FIRST).metadata().unwrap().len();
    wait_until("the lag shows", || source_status(&scratch)["positions"][0]["end"] == size);
    assert_eq!(replicat.metric("SOURCE.trail", "EventAcceptedCount"), 3);
    scratch.append(FIRST, &open[open.len() - 9..]);
    scratch.write("dirdat/tr000000001", Scribe::of_lines().insert(1, 2, &[Field::Text("000000005")]).take());
    scratch.expect_output(numbered(0..6));

    let counted =
        |table: &str, kind: &str, count: u64| format!("table=\"{table}\",kind=\"{kind}\"}} {count}\n");
    wait_until("the counts show", || replicat.get("/prometheus").contains(&counted("S.LINES", "insert", 6)));
    assert!(replicat.get("/prometheus").contains(&counted("S.OTHER", "skipped", 1)));
    replicat.expect_log("source trail has read 7 operations; ");
}

#[test]
fn stops_within_a_transaction_repeat_nothing_and_kills_lose_nothing() {
    const ROWS: u32 = 60_000;
    for is_killed in [false, true] {
        let scratch = Scratch::new();
        scratch.write(FIRST, Scribe::of_lines().lines(0..ROWS - 5).lines(ROWS - 5..ROWS).take());
        let configuration =
            flow(&format!("type=trail;trail=dirdat/tr;batchSize=7;{AS_LINES}"), "type=memory", ROLL);
        for round in 1..=2 {
            let agent = scratch.agent("a", &configuration);
            agent.expect_log("channel c1 started");
            wait_until("more is delivered", || scratch.output("out").len() > round * 100_000);
            if !is_killed {
                agent.stop();
            }
        }
        let _agent = scratch.agent("a", &configuration);
        match is_killed {
            true => drop(scratch.expect_every_line(&["out"], &numbered(0..ROWS.into()))),
            false => scratch.expect_output(numbered(0..ROWS.into())),
        }
    }
}

#[test]
fn until_end_reports_what_it_did_and_what_it_left_and_goes_on_from_there() {
    let (scratch, port) =
        with_files(Scribe::of_lines().lines(0..3).insert(1, 0, &[Field::Text("000000003")]));
    scratch.append("dirprm/r.prm", "MAP s.misspelt, TARGET s.x;");
    let _collector = collector(&scratch, port);
    let (status, printed) = scratch.run(&format!("{REPLICAT} --until-end"));
    assert_eq!(status, 0, "{printed}");
    for text in [
        "S.LINES: insert 3",
        "no operation has matched MAP s.misspelt at dirprm/r.prm:4",
        "its commit is not in the trail",
    ] {
        assert!(printed.contains(text), "{printed}");
    }

    let end = scratch.path(FIRST).metadata().unwrap().len();
    let commit = Scribe::default().insert(1, 2, &[Field::Text("000000004")]).take();
    scratch.append(FIRST, [&commit[..], &Scribe::default().change(99, b'A', 1, 3, &[]).take()].concat());
    let (status, printed) = scratch.run(&format!("{REPLICAT} --until-end"));
    let fault = format!(
        "flumen: cannot read {FIRST}: at offset {}, the record is of type 99",
        end + commit.len() as u64
    );
    assert!(status == 1 && printed.contains(&fault), "{printed}");
    scratch.expect_output(numbered(0..5));
}

#[test]
fn until_end_fails_if_it_is_stopped_early_or_the_load_has_not_finished() {
    let (scratch, port) = with_files(Scribe::of_lines().lines(0..3));
    let until_end = format!("{REPLICAT} --until-end");
    let mut replicat = scratch.start(&format!("{until_end} --drain-timeout 1"));
    replicat.expect_log("Connection refused");
    replicat.signal(Signal::TERM);
    assert_eq!(replicat.wait().code(), Some(1));
    replicat.expect_log("stopped before the whole trail was delivered");

    let _collector = collector(&scratch, port);
    scratch.write("dirdat/tr.unfinished", "");
    let (status, printed) = scratch.run(&until_end);
    assert!(status == 1 && printed.contains("its load has not finished"), "{printed}");
    scratch.expect_output(numbered(0..3));
}

#[test]
fn the_time_zone_in_bootoptions_holds_unless_the_command_line_has_one() {
    let (scratch, port) = with_files(Scribe::of_lines().lines(0..1));
    scratch.write_replicat(MAP, &format!("{AS_LINES};format.metaColumnsTemplate=${{timestamp}}"), port);
    let options =
        "jvm.bootoptions=-Xmx1g -Duser.timezone=Asia/Tokyo -Djavax.net.ssl.keyStorePassword=hunter2";
    let handlers = scratch.read("dirprm/r.props").replace("goldengate.userexit.timestamp=utc", options);
    scratch.write("dirprm/r.props", handlers);
    let _collector = collector(&scratch, port);
    for more in ["--state-dir a", "--state-dir b -Duser.timezone=Asia/Shanghai"] {
        let (status, printed) = scratch.run(&format!("{REPLICAT} --until-end {more}"));
        assert!(status == 0 && printed.contains("has no effect except for user.timezone, "), "{printed}");
        assert!(!printed.contains("hunter2"), "{printed}");
    }
    scratch.expect_output("2024-03-09 17:15:00.000000 000000000\n2024-03-09 16:15:00.000000 000000000\n");
}

#[test]
fn a_first_run_begins_where_it_is_told_to() {
    let mut scribe = Scribe::of_lines();
    let offset = scribe.lines(0..2).bytes.len();
    let (scratch, port) = with_files(scribe.lines(2..4));
    let _collector = collector(&scratch, port);
    let run = |offset: usize| scratch.run(&format!("{REPLICAT} --until-end --start-at 0/{offset}")).0;
    assert_eq!([run(offset + 1), run(offset), run(0)], [1, 0, 0]);
    scratch.expect_output(numbered(2..4));
}

#[test]
fn a_reset_moves_to_a_time_or_a_position_also_past_a_record_that_stops_the_reader() {
    let mut scribe = Scribe::of_lines();
    scribe.lines(0..2).time += 60_000_000;
    let after_unknown = scribe.lines(2..4).change(99, b'A', 1, 3, &[]).bytes.len();
    let (scratch, port) = with_files(scribe.lines(4..5));
    let (_collector, replicat) = (collector(&scratch, port), scratch.start(REPLICAT));
    replicat.expect_log("type 99");
    scratch.expect_output(numbered(0..4));
    let reset = |to: &str| scratch.run(&format!("ctl -n r reset trail --to {to} --confirm trail")).1;

    assert!(reset("0/9999").contains("no record begins at 0/9999"));
    assert!(reset(&format!("0/{after_unknown}")).contains("skips 1 record and replays 0"));
    scratch.expect_output(numbered(0..5));
    assert!(reset("2024-03-09T08:15:30Z").contains("skips 0 records and replays 4"));
    scratch.expect_output(numbered(0..5) + &numbered(2..4));
    assert!(reset("latest").contains("skips 2 records"));
    scratch.append(FIRST, Scribe::default().lines(5..6).take());
    scratch.expect_output(numbered(0..5) + &numbered(2..4) + &numbered(5..6));
}

#[test]
fn a_transaction_too_large_for_one_event_stalls_until_a_reload_splits_it() {
    let (scratch, port) = with_files(Scribe::of_lines().lines(0..4));
    scratch.write_replicat(MAP, &format!("{AS_LINES};mode=tx;EventMapsTo=tx;maxEventBytes=30"), port);
    let (_collector, replicat) = (collector(&scratch, port), scratch.start(REPLICAT));
    wait_until(
        "the verdict names the remedy",
        || matches!(scratch.run("ctl -n r status"), (4, text) if text.contains("MAXTRANSOPS")),
    );
    scratch.append("dirprm/r.prm", "MAXTRANSOPS 2");
    replicat.signal(Signal::HUP);
    scratch.expect_output("line 000000000line 000000001\nline 000000002line 000000003\n");
}

#[test]
fn a_schema_that_is_replaced_is_kept_if_that_is_asked_for() {
    let mut scribe = Scribe::of_lines();
    let (scratch, port) = with_files(scribe.lines(0..1).define(1, "S.LINES", &STOCK[..2]).lines(1..2));
    scratch.write_replicat(MAP, "format=avro_row;format.versionSchemas=true", port);
    let _collector = collector(&scratch, port);
    assert_eq!(scratch.run(&format!("{REPLICAT} --until-end")).0, 0);
    let kept = Vec::from_iter(
        scratch.files("dirdef/history").iter().map(|path| std::fs::read_to_string(path).unwrap()),
    );
    assert!(
        scratch.read("dirdef/S.LINES.avsc").contains("QTY") && kept.len() == 1 && !kept[0].contains("QTY")
    );
}

#[test]
fn each_handler_gets_the_whole_trail_over_failover_or_thrift() {
    let ((scratch, port), thrift_port) = (with_files(Scribe::of_lines().lines(0..50)), free_port());
    let first = scratch.read("dirprm/r.props").replace("handlerlist=h", "handlerlist=h, t");
    let second = first.replace("gg.handler.h.", "GG.Handler.t.");
    scratch.write(
        "dirprm/r.props",
        format!(
            "{first}{second}gg.handler.t.rpcclientpropertiesfile=t.rpc\ngg.classpath=lib/*:elsewhere/:\n"
        ),
    );
    scratch
        .write("elsewhere/t.rpc", format!("client.type=thrift\nhosts=h1\nhosts.h1=127.0.0.1:{thrift_port}"));
    let hosts = format!(
        "client.type=default_failover\nhosts=h1 h2\nhosts.h1=127.0.0.1:{}\nhosts.h2=127.0.0.1:{port}",
        free_port()
    );
    scratch.write("dirprm/default-flume-rpc.properties", hosts);
    let _avro = collector(&scratch, port);
    let _thrift = scratch.agent(
        "t",
        &flow(&rpc_source("thrift", thrift_port), MEMORY, &format!("{ROLL};sink.directory=thrift")),
    );
    assert_eq!(scratch.run(&format!("{REPLICAT} --until-end")).0, 0);
    for directory in &["out", "thrift"] {
        scratch.expect_output_in(directory, numbered(0..50));
    }
}

#[test]
fn the_console_shows_the_position_and_each_table() {
    let (scratch, port) = with_files(Scribe::of_lines().lines(0..1234).insert(2, 3, &[Field::Int(1)]));
    let _collector = collector(&scratch, port);
    let mut terminal = Terminal::open(&scratch, REPLICAT);
    terminal.expect("dirdat/tr");
    scratch.expect_output(numbered(0..1234));
    terminal.press("kk\r");
    terminal.expect("source trail");
    let screen = wait_for(|| {
        terminal.press("j");
        Some(terminal.screen()).filter(|screen| screen.contains("S.OTHER")).ok_or_else(|| terminal.screen())
    });
    assert!(screen.lines().any(|line| line.contains("S.LINES") && line.contains("1,234")), "{screen}");
}

#[test]
fn check_reads_all_the_files_and_names_file_and_line() {
    let scratch = Scratch::new();
    scratch.write_replicat(
        "TCPBUFSIZE 1\nMAP a.b, TARGET a.b, FILTER (x > 1);",
        "Format=json;format.prettyPrnt=true;RpcClientPropertiesFile=x.rpc",
        1,
    );
    scratch.append("dirprm/r.props", "gg.classpath=conf:/opt/lib/*\n");
    let expected = "dirprm/r.prm:3: warning: `TCPBUFSIZE` has no effect
dirprm/r.prm:4: error: `MAP` has `FILTER`, which is not supported
dirprm/r.props:5: warning: `gg.handler.h.format.prettyPrnt` is not a setting and is ignored; did you mean `format.prettyPrint`?
dirprm/r.props:6: error: `gg.handler.h.RpcClientPropertiesFile` names x.rpc, which is at none of these places: conf/x.rpc, dirprm/x.rpc
";
    assert_eq!(scratch.run("check -f dirprm/r.prm"), (1, format!("{expected}r: 2 errors, 2 warnings\n")));
    assert_eq!(scratch.run(REPLICAT), (1, format!("{expected}flumen: the replicat cannot start\n")));
}

#[test]
fn a_handler_that_is_listed_twice_and_a_directory_for_a_prefix_are_named() {
    let (scratch, _) = with_files(&mut Scribe::of_lines());
    scratch.write("dirprm/r.props", scratch.read("dirprm/r.props").replace("list=h", "list=h, h"));
    assert!(scratch.run("check -f dirprm/r.prm").1.contains("names `h` twice"));
    assert!(scratch.run("trail dump dirdat").1.contains("add the files' prefix, as in dirdat/tr"));
}

#[test]
fn extract_refuses_before_it_connects() {
    let (scratch, port) = (Scratch::new(), free_port());
    let extract = |statements: &str, user: &str| {
        scratch.write("e.prm", format!("EXTRACT e\n{statements}\nTABLE *.*;"));
        let (status, printed) =
            scratch.run(&format!("extract e.prm --source mysql://{user}@127.0.0.1:{port}"));
        assert_eq!(status, 1);
        printed
    };
    assert!(
        extract("RMTHOST elsewhere.invalid, MGRPORT 7809\nRMTFILE il", "u")
            .contains("e.prm:2: error: `RMTHOST` names elsewhere.invalid")
    );
    let printed = extract("EXTFILE il", "u:hunter2");
    assert!(printed.contains("--password-file") && !printed.contains("hunter2"), "{printed}");
    assert!(extract("EXTFILE il", "u").contains("Connection refused"));
    scratch.write("il000000000", "earlier");
    assert!(extract("EXTFILE il", "u").contains("il000000000 is there already"));
    assert!(extract("EXTFILE il, PURGE", "u").contains("Connection refused"));
    assert_eq!(scratch.read("il000000000"), "earlier");
    scratch.write("il.unfinished", "");
    assert!(extract("EXTFILE il, APPEND", "u").contains("its load has not finished"));
}

#[test]
fn dump_prints_for_people_and_as_json_and_says_where_a_file_is_cut() {
    let (scratch, mut scribe) = (Scratch::new(), Scribe::in_order(true));
    let offset = scribe.define(1, "C.S.T", &STOCK[..3]).bytes.len();
    let bytes = scribe
        .update(134, 1, 3, &[Field::Text("\u{1b}[2J")], &[Field::Missing, Field::Null, Field::Int(-5)])
        .take();
    scratch.write("tr000007", &bytes);
    let (status, printed) = scratch.run("trail dump tr000007");
    let update = format!(
        "7/{offset} update C.S.T 2024-03-09T08:15:00.000000Z (only) io_type=134\n  before  SKU=\"\\u001b[2J\"\n  after   QTY=null PRICE=\"-0.05\"\n"
    );
    assert!(status == 0 && printed.contains(&update), "{printed}");
    let record: Value =
        serde_json::from_str(scratch.run("trail dump --json tr").1.lines().last().unwrap()).unwrap();
    assert_eq!(
        (&record["pos"], &record["after"]),
        (&json!(format!("0000000007{offset:010}")), &json!({"QTY": null, "PRICE": "-0.05"}))
    );

    scratch.write("tr000007", &bytes[..offset + 20]);
    let (status, printed) = scratch.run("trail dump tr000007");
    assert!(
        status == 1
            && printed.contains(&format!("at offset {offset}, the file ends with 20 bytes of a record")),
        "{printed}"
    );
}

#[test]
fn dump_goes_on_past_a_record_that_it_cannot_read() {
    let mut scribe = Scribe::of_lines();
    let unknown = scribe.bytes.len();
    let next = scribe.change(99, b'A', 1, 3, &[]).bytes.len();
    let (status, printed) = with_files(scribe.lines(0..1)).0.run("trail dump dirdat/tr");
    let lines =
        format!("0/{unknown} unreadable the record is of type 99, which is not known\n0/{next} insert ");
    assert!(status == 1 && printed.contains(&lines), "{printed}");
    assert!(printed.contains(&format!("{FIRST}: at offset {unknown}, ")), "{printed}");
}

#[test]
fn the_examples_are_clean_and_deliver_the_frozen_load() {
    let (scratch, port) = (Scratch::new(), free_port());
    scratch.copy_goldengate_examples(":4141", &format!(":{port}"));
    for name in ["rflume", "ril", "eil"] {
        let (status, printed) = scratch.run(&format!("check -f dirprm/{name}.prm"));
        assert!(status == 0 && printed.ends_with("0 errors, 0 warnings\n"), "{printed}");
    }
    let _collector = collector(&scratch, port);
    assert_eq!(scratch.run(&format!("replicat dirprm/rflume.prm --exttrail {FROZEN_LOAD} --until-end")).0, 0);
    let row = r#""primary_keys":["id"],"after":{"id":-1,"name":"中","price":12.50,"seen":"2024-03-09 08:14:58","photo":"AP8=","note":null}}"#;
    wait_until("the row arrives", || String::from_utf8_lossy(&scratch.output("out")).contains(row));
    assert!(scratch.read("dirdef/shop.stock.schema.json").contains(r#""title":"shop.stock""#));
}
