//! A real trail, a real DEFGEN file, and real Avro schemas.

use serde_json::{Value, json};

use crate::support::*;

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../shared/goldengate-samples");

fn sample(name: &str) -> String {
    std::fs::read_to_string(format!("{SAMPLES}/{name}")).expect("the samples are beside the repository")
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn changes() -> Vec<Value> {
    json_lines(&sample("trail/tr000000000.records.jsonl"))
        .into_iter()
        .filter(|record| record["kind"] == "change")
        .collect()
}

/// Runs a trail source to its end, into `out/`.
fn deliver(scratch: &Scratch, prefix: &str, settings: &str) {
    let source =
        format!("type=trail;trail={prefix};untilEnd=true;goldengate.userexit.timestamp=utc;{settings}");
    let agent =
        scratch.agent("a", &flow(&source, MEMORY, &format!("{ROLL};sink.serializer.appendNewline=false")));
    agent.expect_log("source r1 finished");
    agent.stop();
}

/// With the time of formatting that the expectations have.
fn real_trail_as_text(settings: &str) -> String {
    let scratch = Scratch::new();
    deliver(&scratch, &format!("{SAMPLES}/trail/tr"), settings);
    with_current_ts(&scratch.output("out"), "2000-01-01T00:00:00.000000")
}

#[test]
fn the_real_trail_has_the_expected_records() {
    let (status, printed) = Scratch::new().run(&format!("trail dump --json {SAMPLES}/trail/tr000000000"));
    let (records, expected) = (json_lines(&printed), json_lines(&sample("trail/tr000000000.records.jsonl")));
    assert_eq!((status, records.len()), (0, expected.len()));
    for field in ["kind", "compatibility", "producer_version"] {
        assert_eq!(records[0][field], expected[0][field]);
    }
    for (record, mut expected) in records.into_iter().zip(expected) {
        if let Some(tokens) = expected["tokens"].as_object_mut() {
            tokens.remove("t");
            assert_eq!(record["kind"], expected["op"]);
            assert_eq!(record["time"], expected["op_ts"].as_str().unwrap().replace(' ', "T") + "Z");
        }
        if let Some(columns) = expected["columns"].as_array() {
            let keys = columns.iter().filter(|column| column["key"] == true).map(|column| &column["name"]);
            assert_eq!(record["keys"], json!(keys.collect::<Vec<_>>()));
        }
        for field in ["rba", "length", "table", "io_type", "before", "after", "tokens"] {
            assert_eq!(record[field], expected[field], "{field} of {record}");
        }
    }
}

#[test]
fn the_real_trail_gives_the_expected_json_and_delimited_text() {
    assert_eq!(
        real_trail_as_text(r"format=json;gg.release=12.3;format.jsonDelimiter=CDATA[\n]"),
        sample("trail/tr000000000.json-op.jsonl")
    );
    let text = real_trail_as_text("format.includeColumnNames=true");
    for table in ["TCUSTMER", "TCUSTORD"] {
        let lines: String = text.split_inclusive('\n').filter(|line| line.contains(table)).collect();
        assert_eq!(lines, sample(&format!("trail/tr000000000.{table}.delimited.txt")));
    }
}

#[test]
fn java_reads_the_real_trails_avro() {
    for (format, has_fingerprint) in [("avro_op", true), ("avro_row", false)] {
        let scratch = Scratch::new();
        let wrapping = format!(
            "format.wrapMessageInGenericAvroMessage=true;format.genericWrapperUseFingerprint={has_fingerprint}"
        );
        deliver(
            &scratch,
            &format!("{SAMPLES}/trail/tr"),
            &format!("format={format};includeTokens=true;{wrapping}"),
        );
        let mut java = scratch.java("flume", SMALL_JVM);
        let output = java
            .arg(interop_file("peers/AvroMessages.java"))
            .arg("dirdef")
            .arg(&scratch.files("out")[0])
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        let messages = json_lines(&String::from_utf8_lossy(&output.stdout));
        assert_eq!(messages.len(), 16);
        for (message, change) in messages.iter().zip(changes()) {
            assert_eq!(
                [&message["table"], &message["op_ts"], &message["tokens"]["R"]],
                [&change["table"], &change["op_ts"], &change["tokens"]["R"]]
            );
            let row = if change["op"] == "delete" { "before" } else { "after" };
            let images = if has_fingerprint {
                vec![(&message["before"], "before"), (&message["after"], "after")]
            } else {
                vec![(message, row)]
            };
            for (columns, image) in images {
                assert_same_columns(columns, &change[image]);
            }
        }
    }
}

fn assert_same_columns(avro: &Value, expected: &Value) {
    assert_eq!(avro.is_null(), expected.is_null());
    for (name, text) in
        expected.as_object().into_iter().flatten().map(|(name, value)| (name, value.as_str().unwrap()))
    {
        match &avro[name] {
            Value::Number(number) => assert_eq!(number.as_f64(), text.parse().ok()),
            other => assert_eq!(*other, text.replacen(':', " ", 1)),
        }
    }
    for (name, is_missing) in avro.as_object().into_iter().flatten() {
        name.strip_suffix("_isMissing").inspect(|column| assert_eq!(*is_missing, expected[column].is_null()));
    }
}

#[test]
fn a_schema_is_the_products_byte_for_byte_with_its_hash_code() {
    let (scratch, mut scribe) = (Scratch::new(), Scribe::new());
    let names = ["SERNO", "TABLE_OWNER", "TABLE_NAME", "VERSION", "EVENT_TIME", "DDL_TYPE", "DDL"];
    scratch.write(
        "tr000000000",
        scribe
            .define(1, "DBUS.META_SYNC_EVENT", &names.map(|name| (name, VARCHAR)))
            .insert(1, 3, &[Field::Null])
            .take(),
    );
    let agent = scratch
        .agent("a", &flow("type=trail;trail=tr;format=avro_op;PropagateSchema=true", MEMORY, "type=logger"));
    let hashes = sample("avro/hashes.tsv");
    let hash = hashes
        .lines()
        .find_map(|line| line.strip_prefix("DBUS.META_SYNC_EVENT.avsc\t")?.split('\t').next())
        .unwrap();
    agent.expect_log(&format!(
        "SCHEMA_EVENT=true, SCHEMA_HASH={hash}, SCHEMA_NAME=DBUS, TABLE_NAME=META_SYNC_EVENT"
    ));
    assert_eq!(scratch.read("dirdef/DBUS.META_SYNC_EVENT.avsc"), sample("avro/DBUS.META_SYNC_EVENT.avsc"));
}

#[test]
fn a_real_defgen_file_defines_a_trail_that_has_no_definitions() {
    let (scratch, mut scribe) = (Scratch::new(), Scribe::new());
    scribe.table_name = Some("GHA.T2");
    let row =
        [Field::Text("7"), Field::Date("2015-06-05:07:47:00.123456789"), Field::Text("Zoé"), Field::Null];
    scratch.write("tr000000", scribe.insert(0, 3, &row).take());
    scratch
        .write("r.prm", format!("REPLICAT r\nSOURCEDEFS {SAMPLES}/defgen/t2.def\nMAP gha.*, TARGET gha.*;"));
    deliver(
        &scratch,
        "tr",
        "parameterFile=r.prm;format=json_row;format.metaColumnsTemplate=${primarykeycolumns[keys]}",
    );
    scratch.expect_output(r#"{"keys":["ID","CREATED"],"ID":7,"CREATED":"2015-06-05 07:47:00.123456789","NOM":"Zoé","VILLE":null}"#);
}
