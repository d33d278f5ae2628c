use std::sync::Arc;

use serde_json::json;

use super::TYPE;
use crate::event::Batch;
use crate::lab::datahub::{Emulator, InjectedFault};
use crate::sink::{Outcome, Sink};
use crate::status::{Kind, Probe};
use crate::testing::{self, numbered};

const NUMBERS: &str = "serializer=DELIMITED;serializer.fieldnames=n";

/// `settings` are separated by `;`.
fn sink(emulator: &Emulator, settings: &str) -> (Box<dyn Sink>, Arc<Probe>) {
    let settings = format!(
        "{}datahub.retryInterval=0\ndatahub.dirtyDataFile=/dev/null\n{}",
        emulator.settings(),
        settings.replace(';', "\n")
    );
    let probe = testing::probe(Kind::Sink);
    (
        testing::plan(&TYPE, &settings)
            .build(crate::sink::SinkContext { probe: probe.clone(), state_dir: "".into() }),
        probe,
    )
}

async fn deliver(emulator: &Emulator, settings: &str, bodies: &[impl AsRef<[u8]>]) -> Outcome {
    sink(emulator, settings).0.deliver(Batch::of_bodies(bodies)).await
}

fn assert_delivered(outcome: Outcome) {
    assert!(outcome.rejected.is_empty() && outcome.retry.is_none(), "{outcome:?}");
}

fn kept(outcome: Outcome) -> (Vec<usize>, String) {
    let (ranges, fault) = outcome.retry.unwrap();
    (ranges.into_iter().flatten().collect(), fault.cause_in_detail().to_owned())
}

fn sorted_numbers(emulator: &Emulator) -> Vec<u64> {
    let mut numbers: Vec<u64> = emulator.rows().concat().iter().map(|row| row.parse().unwrap()).collect();
    numbers.sort();
    numbers
}

#[tokio::test]
async fn every_type_arrives_in_every_form_on_the_wire() {
    let columns = "s:STRING,t:TINYINT,m:SMALLINT,i:INTEGER,b:BIGINT,ts:TIMESTAMP,o:BOOLEAN,f:FLOAT,d:DOUBLE,x:DECIMAL,j:JSON,u:STRING";
    let row = r#"{"S":"中 \"","t":-1,"m":2,"i":"3","b":4,"ts":5,"o":true,"f":0.5,"d":1e3,"x":12345678901234567.890,"j":{"a": 1}}"#;
    for protobuf in [true, false] {
        for compression in ["none", "LZ4", "DEFLATE"] {
            let emulator = Emulator::for_tests(columns, 1);
            let settings = format!(
                "serializer=JSON;serializer.fieldnames=j,x,d,f,o,ts,b,i,m,t,S;datahub.enablePb={protobuf};datahub.compressType={compression}"
            );
            assert_delivered(deliver(&emulator, &settings, &[row; 20]).await);
            assert_eq!(
                emulator.rows(),
                [[r#"中 "|-1|2|3|4|5|true|0.5|1E3|12345678901234567.890|{"a":1}|-"#; 20]]
            );
        }
    }
}

#[tokio::test]
async fn rows_are_read_as_the_guide_says() {
    let cases: [(&str, &[u8], &str); 8] = [
        ("serializer.fieldnames=a, ,b", b"x,skipped,7", "x|7"),
        ("serializer.delimiter=|", b"| NULL ", "|-"),
        ("serializer.delimiter=\"\\t\"", b"\xef\xbb\xbf x \t7\r", " x |7"),
        ("serializer.charset=GBK", b"\xd6\xd0,7", "中|7"),
        ("serializer.charset=UTF-16", b"\xff\xfex\0,\x007\0", "x|7"),
        ("", b"\"null\",\"7\"", "null|7"),
        ("datahub.nullValue=\"\"", b"null,", "null|-"),
        (
            "serializer=REGEX;serializer.regex=(.*)N=(.*);serializer.regexIgnoreCase=true",
            b"x\nyn=7",
            "x\ny|7",
        ),
    ];
    for (settings, body, stored) in cases {
        let emulator = Emulator::for_tests("a:STRING,b:BIGINT", 1);
        assert_delivered(
            deliver(
                &emulator,
                &format!("serializer=DELIMITED;serializer.fieldnames=a,b;{settings}"),
                &[body],
            )
            .await,
        );
        assert_eq!(emulator.rows(), [[stored]], "{settings}");
    }
}

#[tokio::test]
async fn a_dirty_row_names_column_value_and_reason_and_the_others_go_on() {
    let emulator = Emulator::for_tests("a:STRING!,b:TINYINT", 1);
    let bodies: [&[u8]; 6] = [b"x,1", b"x,200", b"\"x,y\",2", b"x\xff,3", b"null,4", b"y,5"];
    let outcome =
        deliver(&emulator, "serializer=DELIMITED;serializer.fieldnames=a,b;serializer.quoted=false", &bodies)
            .await;
    let said: Vec<_> = outcome
        .rejected
        .iter()
        .map(|one| (one.index, one.reason.in_detail(), one.field.as_deref(), one.value.as_deref()))
        .collect();
    let quotes =
        "the row has 3 fields, and not 2; the row has quoted fields, which need serializer.quoted = true";
    let expected = [
        (1, "column b (TINYINT): `200` is outside -128 to 127", Some("b"), Some("200")),
        (2, quotes, None, None),
        (3, "byte 2 of the row is not UTF-8", None, None),
        (4, "column a (STRING): it cannot be null", Some("a"), None),
    ];
    assert_eq!((said, outcome.retry), (expected.into(), None));
    assert_eq!(emulator.rows(), [["x|1", "y|5"]]);
}

#[tokio::test]
async fn without_dirty_data_continue_nothing_passes_a_dirty_row() {
    let emulator = Emulator::for_tests("n:BIGINT", 1);
    let outcome =
        deliver(&emulator, &format!("{NUMBERS};datahub.dirtyDataContinue=false"), &["1", "two", "3"]).await;
    assert!(outcome.rejected.is_empty());
    let (indexes, cause) = kept(outcome);
    assert!(indexes == [1, 2] && cause.contains("not a whole number, in the row `two`"), "{cause}");
    assert_eq!(emulator.rows(), [["1"]]);
}

#[tokio::test]
async fn only_failed_records_are_sent_again_and_what_is_left_is_kept() {
    let emulator = Emulator::for_tests("n:BIGINT", 2);
    emulator.inject(InjectedFault::PartialFailure);
    let (mut impatient, probe) = sink(&emulator, &format!("{NUMBERS};datahub.retryTimes=1"));
    assert_eq!(kept(impatient.deliver(numbered(0..8)).await).0, [3, 7]);
    assert_delivered(impatient.deliver(numbered([3, 7])).await);
    assert_eq!(sorted_numbers(&emulator), Vec::from_iter(0..8));

    emulator.inject(InjectedFault::Throttle);
    let (indexes, cause) = kept(impatient.deliver(numbered(8..10)).await);
    assert!(indexes == [0, 1] && cause.contains("throttling"), "{cause}");
    emulator.heal();
    assert_delivered(impatient.deliver(numbered(8..10)).await);
    let metrics = probe.read().counters.plugin_metrics;
    assert_eq!(
        ["EventDrainAttemptCount", "BatchUnderflowCount", "BatchCompleteCount"].map(|key| metrics[key]),
        [14, 3, 1]
    );
}

#[tokio::test]
async fn it_follows_a_split_a_merge_and_a_new_column_without_a_retry() {
    let emulator = Emulator::for_tests("n:BIGINT", 1);
    let (mut sink, _) = sink(&emulator, &format!("{NUMBERS};datahub.retryTimes=0"));
    assert_delivered(sink.deliver(numbered([0])).await);
    emulator.inject(InjectedFault::SealedShard);
    assert_delivered(sink.deliver(numbered([1])).await);
    let client = emulator.client();
    client.post("/shards", json!({"Action": "merge", "ShardId": "1", "AdjacentShardId": "2"})).await.unwrap();
    assert_delivered(sink.deliver(numbered([2])).await);
    client.post("", json!({"Action": "appendfield", "FieldName": "m", "FieldType": "STRING"})).await.unwrap();
    assert_delivered(sink.deliver(numbered([3])).await);
    assert_eq!(emulator.rows().concat(), ["0", "1", "2", "3|-"]);
    assert_eq!(emulator.rows()[3].len(), 2);
}

#[tokio::test]
async fn it_finds_the_shards_that_an_extension_adds() {
    let emulator = Emulator::for_tests("n:BIGINT", 1);
    emulator.make_extensible();
    let (mut sink, _) = sink(&emulator, NUMBERS);
    sink.prepare().await.unwrap();
    emulator.client().post("/shards", json!({"Action": "extend", "ShardNumber": 2})).await.unwrap();
    tokio::time::pause();
    tokio::time::advance(std::time::Duration::from_secs(60)).await;
    tokio::time::resume();
    for _ in 0..2 {
        assert_delivered(sink.deliver(numbered([7])).await);
    }
    assert_eq!(emulator.rows(), [["7"], ["7"]]);
}

#[tokio::test]
async fn chosen_shards_are_the_only_ones_and_a_sealed_choice_is_a_fault() {
    let emulator = Emulator::for_tests("n:BIGINT", 3);
    let (mut sink, _) = sink(&emulator, &format!("{NUMBERS};datahub.shard.ids=0"));
    for number in 0..3 {
        assert_delivered(sink.deliver(numbered([number])).await);
    }
    emulator.inject(InjectedFault::SealedShard);
    let (_, cause) = kept(sink.deliver(numbered([3])).await);
    assert!(cause.ends_with("sealed or missing 0; the active shards are 1,2,3,4"), "{cause}");
    assert_eq!(emulator.rows()[0], emulator.rows().concat());
}

#[tokio::test]
async fn a_large_batch_is_cut_into_requests_and_a_record_too_large_for_one_is_dirty() {
    for protobuf in [true, false] {
        let emulator = Emulator::for_tests("", 1);
        let bodies = [2_200_000, 4_000_000, 2_200_000].map(|size| vec![b'x'; size]);
        let outcome =
            deliver(&emulator, &format!("serializer=BLOB;datahub.enablePb={protobuf}"), &bodies).await;
        assert!(
            matches!(&outcome.rejected[..], [one] if one.index == 1 && one.reason.in_detail().contains("limit of 4000000"))
        );
        assert_eq!(Vec::from_iter(emulator.rows()[0].iter().map(String::len)), [2_200_000; 2]);
    }
}

#[tokio::test]
async fn each_mistake_has_its_own_message() {
    let emulator = Emulator::for_tests("n:BIGINT!,name:STRING", 1);
    let cause = async |settings: &str| {
        sink(&emulator, &format!("{NUMBERS};{settings}")).0.prepare().await.unwrap_err().cause
    };
    let cases = [
        ("datahub.accessKey=wrong", "the access id or key is wrong"),
        ("datahub.project=other", "the project does not exist"),
        ("datahub.topic=other", "the topic does not exist"),
        (
            "serializer.fieldnames=n,nmae",
            "no column `nmae`, which serializer.fieldnames names; did you mean `name`?",
        ),
        ("serializer.fieldnames=name", "`n` cannot be null"),
        ("serializer=BLOB", "it has columns"),
    ];
    for (settings, expected) in cases {
        let cause = cause(settings).await;
        assert!(cause.contains(expected), "{cause}");
    }
    emulator.inject(InjectedFault::SkewedClock);
    assert!(cause("").await.contains("minutes behind DataHub's"));
}

#[test]
fn mistakes_that_need_no_topic_are_found_by_the_check() {
    let access = "datahub.endPoint=http://127.0.0.1:1;datahub.accessId=i;datahub.accessKey=k;datahub.project=p;datahub.topic=t";
    let cases = [
        ("serializer=JSON", "`serializer.fieldnames` is required"),
        ("serializer=JSON;serializer.fieldnames=a,A", "`A` twice"),
        (
            "serializer=REGEX;serializer.fieldnames=a,b",
            "has 1 group, but `serializer.fieldnames` has 2 names",
        ),
        ("serializer=BLOB;serializer.delimiter=|", "no effect"),
    ];
    for (settings, expected) in cases {
        let (_, findings) =
            testing::with_section(&format!("{access};{settings}").replace(';', "\n"), TYPE.check);
        assert!(format!("{findings:?}").contains(expected), "{findings:?}");
    }
}

#[tokio::test]
async fn a_record_that_only_the_service_refuses_is_dirty_or_stalls_the_sink() {
    let emulator = Emulator::for_tests("n:DOUBLE", 1);
    let rows = ["1", "NaN", "3"];
    let outcome = deliver(&emulator, NUMBERS, &rows).await;
    assert!(
        matches!(&outcome.rejected[..], [one] if one.index == 1 && one.reason.in_detail().starts_with("DataHub refused it"))
    );
    assert!(outcome.retry.is_none());

    let (mut strict, _) = sink(&emulator, &format!("{NUMBERS};datahub.dirtyDataContinue=false"));
    assert_eq!(kept(strict.deliver(Batch::of_bodies(rows)).await).0, [1]);
    strict.close().await;
    assert_eq!(kept(strict.deliver(Batch::of_bodies(["NaN", "4"])).await).0, [0, 1]);
    assert_eq!(emulator.rows(), [["1", "3", "1", "3"]]);
}

#[tokio::test]
async fn a_record_that_spoils_a_whole_request_is_singled_out() {
    let emulator = Emulator::for_tests("n:DOUBLE", 1);
    emulator.inject(InjectedFault::AllOrNothing);
    let rows = Vec::from_iter(
        (0..40).map(|number| if number % 17 == 5 { "NaN".into() } else { number.to_string() }),
    );
    let outcome = deliver(&emulator, &format!("{NUMBERS};datahub.retryTimes=0"), &rows).await;
    assert_eq!(
        (Vec::from_iter(outcome.rejected.iter().map(|one| one.index)), outcome.retry),
        (vec![5, 22, 39], None)
    );
    assert_eq!(emulator.rows()[0], Vec::from_iter(rows.into_iter().filter(|row| row != "NaN")));
}

#[tokio::test]
async fn the_dirty_file_gets_a_row_once_however_often_the_dirty_log_refuses_it() {
    let emulator = Emulator::for_tests("n:BIGINT", 1);
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("dirty");
    let (mut sink, probe) = sink(&emulator, &format!("{NUMBERS};datahub.dirtyDataFile={}", path.display()));
    sink.deliver(Batch::of_bodies(["x", "1"])).await;
    sink.deliver(Batch::of_bodies(["x", "y"])).await;
    assert_eq!(std::fs::read_to_string(&path).unwrap(), "x\ny\n");
    probe.dirtied(2, "kept at last");
    sink.deliver(Batch::of_bodies(["x"])).await;
    assert_eq!(std::fs::read_to_string(&path).unwrap(), "x\ny\nx\n");
}
