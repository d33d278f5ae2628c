use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpListener;

use openssl::pkey::PKey;
use openssl::ssl::{SslAcceptor, SslMethod};

use crate::support::*;

const COLUMNS: &str = "--columns id:BIGINT,name:STRING";
const ROWS: &str =
    "serializer=DELIMITED;serializer.fieldnames=id,name;datahub.batchTimeout=0;datahub.retryInterval=0";

#[test]
fn the_printed_lines_and_the_example_run_as_they_are() {
    let scratch = Scratch::new();
    let hub = scratch.hub("lab/orders", "--columns id:BIGINT,item:STRING,price:DECIMAL");
    let printed = hub.process.log();
    assert!(!printed.contains(ACCESS_KEY));
    let start = |name, configuration: &str| {
        let mut command = scratch.command(FLUMEN);
        command.env("DATAHUB_ACCESS_KEY", ACCESS_KEY);
        scratch.agent_through(command, name, configuration, "")
    };
    scratch.write("orders.csv", "1,\"tea, green\",4.50\n");
    let example = include_str!("../../conf/datahub.conf").replace("11111", &hub.port.to_string());
    let agent = start("example", &example.replace("accessId = lab", &format!("accessId = {ACCESS_ID}")));
    scratch.expect_output("{\"id\":1,\"item\":\"tea, green\",\"price\":4.50}\n");
    assert!(!agent.stop().contains("WARN"));

    // The source feeds the sink, so a row goes round and round.
    hub.run_on("write", "[\"2\",\"\",null]\n");
    let _agent =
        start("pasted", &format!("{}{printed}a1.sinks.k1.datahub.batchTimeout=0\n", flow("", MEMORY, "")));
    assert_eq!(hub.expect_records(3)[1..3], [r#"["2","",null]"#; 2]);
}

#[test]
fn dirty_rows_reach_the_log_and_the_file_and_the_metrics_follow_the_guide() {
    let scratch = Scratch::new();
    let hub = scratch.hub("lab/rows", COLUMNS);
    scratch.write("in/a.log", "1,a\nx,b\n3,c\n");
    let sink = hub.component(&format!("{ROWS};datahub.batchSize=3;datahub.batchTimeout=1"));
    let agent = scratch.agent_with("a", &flow(TAIL, MEMORY, &sink), WITH_METRICS);
    agent.expect_metric("SINK.k1", "EventDrainSuccessCount", 2);
    agent.expect_metric("SINK.k1", "BatchEmptyCount", 2);
    let counts = ["EventDrainAttemptCount", "BatchCompleteCount", "BatchUnderflowCount"];
    assert_eq!(counts.map(|key| agent.metric("SINK.k1", key)), [2, 1, 0]);
    assert_eq!(hub.run("read"), "[\"1\",\"a\"]\n[\"3\",\"c\"]\n");
    assert_eq!(scratch.read("DataHub-Flume-dirty-file"), "x,b\n");
    let dirty: serde_json::Value = serde_json::from_str(&scratch.read("a.state/dirty.jsonl")).unwrap();
    assert_eq!(["field", "value", "body"].map(|key| &dirty[key]), ["id", "x", "x,b"]);
}

/// What a column of this type holds for each value, or the reason why its row is dirty.
fn stored_or_dirty(kind: &str, settings: &str, values: &[&str]) -> Vec<String> {
    let scratch = Scratch::new();
    let hub = scratch.hub("lab/rows", &format!("--columns id:BIGINT,name:{kind}"));
    scratch.write("rows", String::from_iter((0..).zip(values).map(|(id, value)| format!("{id},{value}\n"))));
    let configuration =
        flow("type=exec;command=tail -n +1 -f rows", MEMORY, &hub.component(&format!("{ROWS};{settings}")));
    let _agent = scratch.agent_after("export TZ=America/New_York", "a", &configuration);
    wait_for(|| {
        let mut fates = BTreeMap::new();
        for record in hub.run("read").lines() {
            let [id, value]: [Option<String>; 2] = serde_json::from_str(record).unwrap();
            fates.insert(id.unwrap().parse::<u32>().unwrap(), value.unwrap_or("NULL".into()));
        }
        for line in scratch.read("a.state/dirty.jsonl").lines() {
            let dirty: serde_json::Value = serde_json::from_str(line).map_err(|error| error.to_string())?;
            let id = dirty["body"].as_str().unwrap().split(',').next().unwrap();
            let cause = dirty["reason"].as_str().unwrap().split_once("): ").unwrap().1;
            fates.insert(id.parse().unwrap(), cause.to_owned());
        }
        (fates.len() == values.len()).then(|| fates.into_values().collect()).ok_or("rows are missing".into())
    })
}

#[track_caller]
fn expect_values(kind: &str, settings: &str, cases: &[(&str, &str)]) {
    let (values, expected): (Vec<_>, Vec<_>) = cases.iter().copied().unzip();
    assert_eq!(stored_or_dirty(kind, settings, &values), expected, "{kind}");
}

#[test]
fn a_date_is_its_instant_in_the_zone_of_the_agent() {
    let cases = [
        ("2024-03-01 10:00:00", "1709305200000000"),
        ("2024-07-01T10:00:00.25", "1719842400250000"),
        ("2024-03-01T10:00:00+08:00", "1709258400000000"),
        ("2024-03-01", "1709269200000000"),
        ("1709305200000000", "1709305200000000"),
        ("2024-03-10 02:30:00", "`2024-03-10 02:30:00` is a time that the clocks skip in America/New_York"),
        (
            "2024-11-03 01:30",
            "`2024-11-03 01:30` is a time that occurs twice in America/New_York, and has no offset",
        ),
        (
            "2024-03-01T10:00:00.1234567Z",
            "`2024-03-01T10:00:00.1234567Z` has a fraction finer than microseconds",
        ),
        ("03/04/05", "`03/04/05` is neither microseconds nor a date such as 2024-03-01 10:00:00"),
    ];
    expect_values("TIMESTAMP", "", &cases);
    let refused = "`2024-03-01` is not a whole number (it counts microseconds)";
    expect_values("TIMESTAMP", "datahub.parseDates=false", &[("2024-03-01", refused)]);
}

#[test]
fn an_empty_field_is_null_where_it_can_be_nothing_else() {
    for kind in ["BIGINT", "DOUBLE", "DECIMAL", "BOOLEAN", "TIMESTAMP"] {
        expect_values(kind, "", &[("", "NULL"), ("\"\"", "NULL"), (" ", "NULL")]);
    }
    expect_values("STRING", "", &[("", "")]);
    expect_values("BIGINT!", "", &[("", "the value is empty, and the column cannot be null")]);
    let refused = "the value is empty; datahub.emptyIsNull = true would make it null";
    expect_values("BIGINT", "datahub.emptyIsNull=false", &[("", refused)]);
}

#[test]
fn a_number_that_a_float_would_change_is_dirty() {
    let refused = |value| {
        format!("`{value}` has more digits than the type holds; datahub.roundFloats = true would round it")
    };
    expect_values("FLOAT", "", &[("0.1", "0.1"), ("16777217", &refused("16777217"))]);
    expect_values(
        "DOUBLE",
        "",
        &[("16777217", "16777217"), ("9007199254740993", &refused("9007199254740993"))],
    );
    expect_values("FLOAT", "datahub.roundFloats=true", &[("16777217", "16777217")]);
}

#[test]
fn a_stall_shows_the_row_in_the_verdict_and_a_reload_ends_it() {
    let scratch = Scratch::new();
    let hub = scratch.hub("lab/rows", COLUMNS);
    scratch.write("in/a.log", "1,a\nx,b\n3,c\n");
    let configuration = |continues| {
        flow(TAIL, MEMORY, &hub.component(&format!("{ROWS};datahub.dirtyDataContinue={continues}")))
    };
    let agent = scratch.agent("a", &configuration(false));
    let cause = "`x` is not a whole number, in the row `x,b`";
    wait_until("the verdict", || scratch.run("ctl status").1.contains(cause));
    assert_eq!(
        (hub.run("read").lines().count(), scratch.read("DataHub-Flume-dirty-file")),
        (1, String::new())
    );
    scratch.write("a.conf", configuration(true));
    agent.signal(Signal::HUP);
    assert_eq!(hub.expect_records(2), [r#"["1","a"]"#, r#"["3","c"]"#]);
}

#[test]
fn a_batch_outlasts_its_retries_in_every_fault_and_arrives_once() {
    let scratch = Scratch::new();
    let hub = scratch.hub("lab/blobs", "--shards 2");
    let sink =
        hub.component("serializer=BLOB;datahub.batchTimeout=0;datahub.retryTimes=1;datahub.retryInterval=0");
    let agent = scratch.agent("a", &flow(TAIL, MEMORY, &sink));
    let faults = [
        ("throttle", "throttling"),
        ("outage", "closed the connection"),
        ("partial-failure", "InternalServerError"),
        ("sealed-shard", "shards 1,2,3"),
    ];
    for (first, (fault, sign)) in (0..).step_by(50).zip(faults) {
        hub.run(&format!("inject {fault}"));
        scratch.append("in/a.log", numbered(first..first + 25));
        if fault == "sealed-shard" {
            // The first batch may have gone to the shard that is still active.
            hub.expect_records(first as usize + 25);
        }
        scratch.append("in/a.log", numbered(first + 25..first + 50));
        agent.expect_log(sign);
        hub.run("heal");
        hub.expect_records(first as usize + 50);
    }
    let mut records = hub.expect_records(200);
    records.sort();
    assert_eq!(records, Vec::from_iter(numbered(0..200).lines()));
}

#[test]
fn a_wrong_key_is_named_as_the_cause_and_never_shown() {
    let scratch = Scratch::new();
    let hub = scratch.hub("lab/rows", COLUMNS);
    let wrong = "datahub.accessKey=hush-hush";
    let configuration = flow(&hub.source(wrong), MEMORY, &hub.component(&format!("{ROWS};{wrong}")));
    let agent = scratch.agent_with("a", &configuration, WITH_METRICS);
    for component in ["sink k1 cannot", "source r1 cannot"] {
        assert!(agent.expect_log(component).contains("the access id or key is wrong"));
    }
    let shown = [agent.get("/metrics"), scratch.run("check -f a.conf --json").1, agent.stop()].concat();
    assert!(!shown.contains("hush"));
}

#[test]
fn the_emulator_forgets_its_oldest_records_and_a_source_says_what_it_missed() {
    let scratch = Scratch::new();
    let hub = scratch.hub("lab/blobs", "--memory 1");
    let configuration = flow(&hub.source(""), MEMORY, ROLL);
    hub.run_on("write", "first\n");
    let agent = scratch.agent("a", &configuration);
    scratch.expect_output("first\n");
    agent.stop();

    hub.run_on("write", &numbered(0..20_000));
    let kept = hub.run("read");
    assert!(kept.len() < 1 << 18 && kept.ends_with(&numbered(19_000..20_000)));
    let agent = scratch.agent("a", &configuration);
    agent.expect_log(&format!(": {} records expired unread", 20_000 - kept.lines().count()));
    scratch.expect_output(format!("first\n{kept}"));
}

#[test]
fn the_emulator_takes_csv_as_windows_saves_it() {
    let scratch = Scratch::new();
    let hub = scratch.hub("lab/rows", COLUMNS);
    hub.run_on("write", "\u{feff}1,NULL\r\n2,\"null\"\r\n");
    assert_eq!(hub.run("read"), "[\"1\",null]\n[\"2\",\"null\"]\n");
}

/// Answers every request with `reply`, over TLS with the certificate `hub.crt` for localhost.
fn serve_https(scratch: &Scratch, reply: String) -> u16 {
    scratch.certificate("hub", 1);
    let key = PKey::private_key_from_pem_passphrase(scratch.read("hub.pem").as_bytes(), b"testpass").unwrap();
    let mut acceptor = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls()).unwrap();
    acceptor.set_certificate_chain_file(scratch.path("hub.crt")).and(acceptor.set_private_key(&key)).unwrap();
    let (acceptor, listener) = (acceptor.build(), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten().filter_map(|socket| acceptor.accept(socket).ok()) {
            let _ = stream.read(&mut [0; 4096]).and_then(|_| stream.write_all(reply.as_bytes()));
        }
    });
    port
}

#[test]
fn https_needs_a_trusted_certificate_and_a_reply_has_a_limit() {
    let scratch = Scratch::new();
    let reply = "HTTP/1.1 200 OK\r\nContent-Encoding: lz4\r\nx-datahub-content-raw-size: 9000000000\r\nContent-Length: 1\r\n\r\nx";
    let port = serve_https(&scratch, reply.into());
    let sink = format!(
        "type=datahub;datahub.endPoint=https://localhost:{port};datahub.accessId=i;datahub.accessKey=k;datahub.project=p;datahub.topic=t;serializer=BLOB"
    );
    scratch.agent("a", &flow(TAIL, MEMORY, &sink)).expect_log("certificate is not trusted");
    scratch
        .agent("a", &flow(TAIL, MEMORY, &format!("{sink};datahub.trustAllCerts=true")))
        .expect_log("past the limit of 32 MiB");
    scratch
        .agent_after("export SSL_CERT_FILE=hub.crt", "a", &flow(TAIL, MEMORY, &sink))
        .expect_log("past the limit of 32 MiB");
    let misnamed = flow(TAIL, MEMORY, &sink.replace("localhost", "127.0.0.1"));
    scratch.agent_after("export SSL_CERT_FILE=hub.crt", "a", &misnamed).expect_log("mismatch");
}
