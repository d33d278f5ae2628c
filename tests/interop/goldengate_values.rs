//! Numbers from a real database, through a load and an Avro file, to Java's reader.

use serde_json::Value;

use crate::support::*;

/// A column's type, its Avro type, and two values as Java prints them, which SQL reads too.
const COLUMNS: &[(&str, &str, [&str; 2])] = &[
    ("BIGINT UNSIGNED PRIMARY KEY", "decimal(20,0)", ["18446744073709551614", "18446744073709551615"]),
    ("DECIMAL(12,2)", "decimal(12,2)", ["-9999999999.99", "12.50"]),
    ("DECIMAL(5,5) ZEROFILL", "decimal(5,5)", ["0.00001", "0.00000"]),
    ("DECIMAL", "decimal(10,0)", ["9999999999", "null"]),
    (
        "DECIMAL(65,30)",
        "decimal(65,30)",
        [
            "-99999999999999999999999999999999999.999999999999999999999999999999",
            "0.000000000000000000000000000001",
        ],
    ),
    ("BIGINT", "long", ["-9223372036854775808", "9223372036854775807"]),
    ("INT UNSIGNED", "long", ["4294967295", "0"]),
    ("BIT(63)", "long", ["9223372036854775807", "5"]),
    ("BIT(64)", "decimal(20,0)", ["18446744073709551615", "0"]),
    ("FLOAT", "double", ["1.2345678", "0.1"]),
    ("DOUBLE", "double", ["1.7976931348623157E308", "0.30000000000000004"]),
];

fn bodies_under(scratch: &Scratch, schema: &str) -> String {
    let url = format!("file://{}", scratch.path(schema).display());
    format!(
        "{ROLL};sink.serializer=org.apache.flume.sink.hdfs.AvroEventSerializer$Builder;sink.serializer.schemaURL={url}"
    )
}

fn read_by_java(scratch: &Scratch) -> String {
    let mut java = scratch.java("flume", SMALL_JVM);
    let output =
        java.arg(interop_file("peers/AvroFile.java")).arg(&scratch.files("out")[0]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn a_load_is_exact_in_avro(database: &Database) {
    let columns =
        Vec::from_iter(COLUMNS.iter().enumerate().map(|(index, (kind, ..))| format!("c{index} {kind}")));
    let rows = [0, 1].map(|row| Vec::from_iter(COLUMNS.iter().map(|(.., values)| values[row])));
    database.sql(&format!(
        "CREATE TABLE ledger ({}); INSERT INTO ledger VALUES ({}), ({})",
        columns.join(","),
        rows[0].join(","),
        rows[1].join(",")
    ));
    let scratch = Scratch::new();
    scratch.write("e.prm", "EXTRACT e\nEXTFILE il\nTABLE test.ledger;");
    let source = format!("mysql://root@127.0.0.1:{}", database.port);
    let output = database.command(&scratch, FLUMEN).args(["extract", "e.prm", "--source", &source]).output();
    assert!(output.as_ref().unwrap().status.success(), "{output:?}");

    let source = "type=trail;trail=il;untilEnd=true;format=avro_row;gg.release=21.1";
    let agent = scratch.agent("a", &flow(source, MEMORY, &bodies_under(&scratch, "dirdef/test.ledger.avsc")));
    agent.expect_log("source r1 finished");
    agent.stop();
    assert_eq!(read_by_java(&scratch), rows.map(|row| row.join("\t") + "\n").concat());

    let schema: Value = serde_json::from_str(&scratch.read("dirdef/test.ledger.avsc")).unwrap();
    for (field, (_, expected, _)) in schema["fields"].as_array().unwrap().iter().zip(COLUMNS) {
        let kind = &field["type"][1];
        let decimal = format!("decimal({},{})", kind["precision"], kind["scale"]);
        assert_eq!(kind.as_str().unwrap_or(&decimal), *expected);
    }
}

#[test]
fn a_load_from_mysql_is_exact_in_avro() {
    a_load_is_exact_in_avro(&Database::mysql_in("UTC"));
}

#[test]
fn a_load_from_mariadb_is_exact_in_avro() {
    a_load_is_exact_in_avro(&Database::mariadb());
}

#[test]
fn a_load_from_oceanbase_is_exact_in_avro() {
    a_load_is_exact_in_avro(&Database::oceanbase());
}

#[test]
fn java_reads_a_file_whose_misfits_were_set_aside() {
    let scratch = Scratch::new();
    let fields = r#"[{"name":"id","type":"long"},{"name":"name","type":"string"}]"#;
    scratch.write("s.avsc", format!(r#"{{"type":"record","name":"R","fields":{fields}}}"#));
    scratch.write("in/a.log", "\x02\x02a\n{\"id\":2,\"name\":\"tea\"}\n\x04\x02bc\n\x06\x02c\n");
    let agent = scratch.agent("a", &flow(TAIL, MEMORY, &bodies_under(&scratch, "s.avsc")));
    wait_until("two are delivered", || scratch.status()["sinks"][0]["counters"]["delivered"] == 2);
    agent.stop();
    assert_eq!(read_by_java(&scratch), "1\ta\n3\tc\n");
}
