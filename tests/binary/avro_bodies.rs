//! A body goes into an Avro file only if it is one datum of its schema.

use apache_avro::types::Value;

use crate::support::*;

const SCHEMA: &str =
    r#"{"type":"record","name":"R","fields":[{"name":"id","type":"long"},{"name":"name","type":"string"}]}"#;
const BODIES: &str = "org.apache.flume.sink.hdfs.AvroEventSerializer$Builder";
/// The first happens to be a datum too, of other values.
const JSON: [&str; 2] = [r#"{"id":1,"name":"a"}"#, r#"{"id":1,"name":"tea"}"#];

/// The settings of both sinks that write files, for a schema in the scratch directory.
fn sinks(scratch: &Scratch) -> [(&'static str, String); 2] {
    scratch.write("s.avsc", SCHEMA);
    let root = scratch.root().display();
    let serializer = |key: &str| format!("{key}={BODIES};{key}.schemaURL=file://{root}/s.avsc");
    let hdfs =
        format!("hdfs.path=file://{root}/out;hdfs.fileType=DataStream;hdfs.rollCount=0;hdfs.rollSize=0");
    [
        ("file_roll", format!("sink.directory=out;{}", serializer("sink.serializer"))),
        ("hdfs", format!("{hdfs};{}", serializer("serializer"))),
    ]
}

fn stored(scratch: &Scratch) -> Vec<Value> {
    let read = |path| apache_avro::Reader::new(std::fs::File::open(path).unwrap()).unwrap();
    scratch.files("out").into_iter().flat_map(read).map(Result::unwrap).collect()
}

fn record(id: i64, name: &str) -> Value {
    Value::Record(vec![("id".into(), Value::Long(id)), ("name".into(), name.into())])
}

#[test]
fn an_agent_keeps_misfits_in_the_dirty_log_and_its_files_readable() {
    for which in 0..2 {
        let scratch = Scratch::new();
        let (sink_type, settings) = &sinks(&scratch)[which];
        scratch.write(
            "in/a.log",
            [JSON[0], "\x02\x02a", JSON[1], "\x04\x02bc", "\x04\x04b", "\x06\x02c\n"].join("\n"),
        );
        let agent = scratch.agent("a", &flow(TAIL, MEMORY, &format!("type={sink_type};{settings}")));
        wait_until("every event has its fate", || {
            let counters = &scratch.status()["sinks"][0]["counters"];
            counters["delivered"] == 2 && counters["dirty"] == 4
        });
        agent.stop();
        assert_eq!(stored(&scratch), [record(1, "a"), record(3, "c")]);
        let dirty = scratch.read("a.state/dirty.jsonl");
        for cause in
            ["it is JSON text", "bytes follow the datum, after 3 of 4 bytes", "it ends within a value"]
        {
            assert!(dirty.contains(cause), "{dirty}");
        }
    }
}

#[test]
fn exec_sink_fails_for_a_misfit_and_writes_no_file_unless_the_check_is_off() {
    for which in 0..2 {
        let scratch = Scratch::new();
        let (sink_type, settings) = &sinks(&scratch)[which];
        let run = |more: &str, body: &str| {
            let settings = keys("sinks.sink-1", &format!("{settings};{more}"));
            scratch.write("sink.properties", settings.replace("a1.", "tier1."));
            scratch.exec_sink(&format!("--sink-type {sink_type} --flume-configuration sink.properties"), body)
        };
        for body in JSON {
            let (status, said) = run("", body);
            assert!(status == 1 && said.contains("does not fit its Avro schema"), "{said}");
        }
        assert_eq!(scratch.files("out").len(), 0);
        assert_eq!((run("", "\x02\x02a").0, stored(&scratch)), (0, vec![record(1, "a")]));
        let unchecked = ["sink.serializer.checkBodies=false", "serializer.checkBodies=false"][which];
        assert_eq!(run(unchecked, JSON[1]), (0, String::new()));
    }
}
