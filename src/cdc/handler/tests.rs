mod values;

use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value;

use super::*;
use crate::cdc::params::Replicat;
use crate::cdc::trail::scribe::Field::{self, *};
use crate::cdc::trail::scribe::{INTEGER, NUMBER, STOCK, Scribe, VARCHAR};
use crate::cdc::trail::{Reader, Step, Trail};
use crate::config::Findings;
use crate::event::Batch;
use crate::testing::with_section;

const ALL: &str = "GETTRUNCATES\nMAP *.*.*, TARGET *.*.*;";
const ROW: &[Field] = &[Text("A-17"), Int(40), Int(1250), Date("2024-03-09:08:14:58"), Null];
/// Leaves out what differs from run to run.
const BARE: &str = "format.metaColumnsTemplate=${optype[op]}";

fn stock() -> Scribe {
    let mut scribe = Scribe::new();
    scribe.define(1, "SHOP.STOCK", STOCK);
    scribe
}

fn four_kinds() -> Scribe {
    let mut scribe = stock();
    scribe.insert(1, 0, ROW).update(134, 1, 2, &[Text("A-17"), Int(40)], &[Text("A-17"), Int(39)]);
    scribe.delete(1, 3, &[Text("A-17")]).change(100, b'A', 1, 3, &[]);
    scribe
}

/// Settings are separated by `;`.
fn check(parameters: &str, settings: &str) -> (Option<HandlerPlan>, Vec<String>) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("REPLICAT rstock\n{parameters}")).unwrap();
    let replicat = Arc::new(Replicat::read(file.path(), &mut Findings::default()));
    let kind = if settings.contains("topic") { HandlerType::Kafka } else { HandlerType::Flume };
    let (plan, findings) = with_section(
        &format!("goldengate.userexit.timestamp=utc\n{}", settings.replace(';', "\n")),
        |section| {
            let style = Style::check(section)?;
            let plan = HandlerPlan::check(
                section,
                HandlerContext { kind, replicat, style, max_request_bytes: None },
            )?;
            section.warn_of_unknown_keys();
            Ok::<_, crate::config::Invalid>(plan)
        },
    );
    (plan.ok(), findings.iter().map(|finding| finding.message.clone()).collect())
}

/// The events up to the end or the first error.
fn handle(scribe: &Scribe, parameters: &str, settings: &str) -> (Batch, Option<String>) {
    let (plan, findings) = check(parameters, settings);
    assert_eq!(findings, [""; 0]);
    let plan = Arc::new(plan.unwrap());
    let file = tempfile::Builder::new().suffix(".trail").tempfile().unwrap();
    std::fs::write(&file, &scribe.bytes).unwrap();
    let mut reader =
        Reader::open(&Trail::new(file.path()), Position::default(), plan.replicat.definitions.clone())
            .unwrap();
    let mut handler = Handler::new(plan);
    let error = loop {
        match reader.step().unwrap() {
            Step::Change(change) if let Err(error) = handler.handle(&change) => break Some(error),
            Step::End(_) => break None,
            _ => {}
        }
    };
    handler.flush(None);
    (handler.take().map(|output| output.batch).unwrap_or_default(), error)
}

/// With `NOW` for the time of formatting.
fn bodies(scribe: &Scribe, parameters: &str, settings: &str) -> Vec<String> {
    let (batch, error) = handle(scribe, parameters, settings);
    assert_eq!(error, None);
    let now = regex::Regex::new(r"\d{4}-\d\d-\d\dT[\d:]{8}\.\d{6}").unwrap();
    batch.iter().map(|event| now.replace_all(&String::from_utf8_lossy(event.body), "NOW").into()).collect()
}

fn headers(scribe: &Scribe, parameters: &str, settings: &str) -> Vec<String> {
    handle(scribe, parameters, settings).0.iter().map(|event| event.headers.to_string()).collect()
}

#[test]
fn delimited_text_tells_null_from_missing() {
    let lines = bodies(&four_kinds(), ALL, "format.fieldDelimiter=|;includeTokens=true");
    let position = format!("{:020}", stock().bytes.len());
    let tokens = "R=AAAQ2kAAEAAAACrAAA,L=5512,6=4.9.1";
    assert_eq!(
        lines[0],
        format!(
            "I|SHOP.STOCK|2024-03-09 08:15:00.000000|NOW|{position}|{tokens}|A-17|40|12.50|2024-03-09 08:14:58|NULL\n"
        )
    );
    assert_eq!(
        bodies(
            &four_kinds(),
            ALL,
            &format!(
                r"{BARE};format.fieldDelimiter=CDATA[ ];format.lineDelimiter=CDATA[];format.missingValueRepresentation=?;format.wrapStringsInQuotes=true"
            )
        )[1..],
        [r#"U "A-17" 39 ? ? ?"#, r#"D "A-17" ? ? ? ?"#, "T ? ? ? ? ?"]
    );
}

#[test]
fn json_has_the_layout_of_each_release() {
    let of = |settings: &str| bodies(&four_kinds(), ALL, &format!("format=json;{settings}"));
    let after = r#""after":{"SKU":"A-17","QTY":40,"PRICE":12.50,"SEEN":"2024-03-09 08:14:58","NOTE":null}"#;
    let start =
        r#""table":"SHOP.STOCK","op_type":"I","op_ts":"2024-03-09 08:15:00.000000","current_ts":"NOW""#;
    let whole = format!(r#"{{{start},"pos":"{:020}","primary_keys":["SKU"],{after}}}"#, stock().bytes.len());
    assert_eq!(of("format.includePrimaryKeys=true")[0], whole);
    assert_eq!(
        of("format.includePrimaryKeys=true;gg.release=12.3")[0],
        whole.replace("09 08:14", "09:08:14")
    );
    let update = r#"{"before":{"SKU":"A-17","QTY":40},"after":{"SKU":"A-17","QTY":39}}"#;
    assert_eq!(
        of("gg.release=21.1"),
        [&format!("{{{after}}}"), update, r#"{"before":{"SKU":"A-17"}}"#, "{}"]
    );
    assert_eq!(
        of(
            "gg.release=21.1;format.metaColumnsTemplate=${table[t]}, ${xid},${txind},${opseqno},${static[s].a.b},${token.L}"
        )[2],
        r#"{"t":"STOCK","xid":"4.9.2","txind":"WHOLE","opseqno":1,"s":"a.b","L":"5512","before":{"SKU":"A-17"}}"#
    );
}

#[test]
fn json_settings() {
    let of = |settings: &str| bodies(&four_kinds(), ALL, &format!("{BARE};{settings}"));
    assert_eq!(
        of("format=json_row;format.treatAllColumnsAsStrings=true")[1],
        r#"{"op":"U","SKU":"A-17","QTY":"39"}"#
    );
    assert_eq!(
        of("format=json;format.flatten=true;format.beforeObjectName=old;format.deleteOpKey=-")[2],
        r#"{"op":"-","old.SKU":"A-17"}"#
    );
    assert_eq!(
        of("format=json;format.prettyPrint=true")[2],
        "{\n    \"op\":\"D\",\n    \"before\":{\n        \"SKU\":\"A-17\"\n    }\n}"
    );
    assert_eq!(
        of(
            "format=json_row;format.omitNullValues=true;gg.format.timestamp=dd.MM.yy ss.SSSS;gg.contentreplaceregex=-(.);gg.contentreplacestring=$1$1"
        )[0],
        r#"{"op":"I","SKU":"A117","QTY":40,"PRICE":12.50,"SEEN":"09.03.24 58.0000"}"#
    );
}

#[test]
fn charsets_and_binary_columns() {
    let mut scribe = Scribe::new();
    scribe.define(1, "S.T", &[("A", VARCHAR), ("B", [64, 1, 0])]).insert(
        1,
        3,
        &[Bytes(b"\xd6\xd0"), Bytes(b"\xff\0")],
    );
    let parameters = format!("SOURCECHARSET GBK\n{ALL}");
    let settings = format!("{BARE};format.fieldDelimiter=,");
    assert_eq!(bodies(&scribe, &parameters, &settings), ["I,中,/wA=\n"]);
    let (batch, _) =
        handle(&scribe, &parameters, &format!("{settings};format.encoding=GBK;gg.binaryencoding=hex"));
    assert_eq!(batch.iter().next().unwrap().body, b"I,\xd6\xd0,FF00\n");
}

#[test]
fn text_that_would_be_read_as_something_else_stops_the_replicat() {
    let grouped = "mode=tx;EventMapsTo=tx";
    let quoted = "format.fieldDelimiter=,;format.wrapStringsInQuotes=true;format.ambiguousTextHandling=abend";
    let cases = [
        ("a,b", "format.fieldDelimiter=,", None),
        ("a,b", "format.fieldDelimiter=,;format.ambiguousTextHandling=abend", Some("the field delimiter")),
        ("a\u{1}b", "", Some("the field delimiter")),
        ("a\nb", grouped, Some("the line delimiter")),
        ("a\nb", "", None),
        ("NULL", "", Some("the text that stands for NULL")),
        ("NULL", quoted, None),
        ("a,b", quoted, None),
        ("a\",b", quoted, Some("the field delimiter")),
        ("a\u{1}b", "gg.contentreplaceregex=[^a-z]", None),
        ("a\u{1}b", "format=xml", Some("a character that XML cannot")),
    ];
    for (text, settings, flaw) in cases {
        let mut scribe = Scribe::new();
        scribe.define(1, "S.T", &[("A", VARCHAR), ("B", VARCHAR)]);
        scribe.insert(1, 3, &[Text("x"), Text("plain")]).insert(1, 3, &[Text("y"), Text(text)]);
        let (batch, error) = handle(&scribe, ALL, settings);
        let cause = error.as_deref().and_then(|error| error.split(';').next());
        assert_eq!(
            cause,
            flaw.map(|flaw| format!("the column B of S.T holds {flaw}")).as_deref(),
            "{settings}"
        );
        assert_eq!(batch.len(), if flaw.is_some() { 1 } else { 2 }, "{settings}");
        let settings = settings.replace(";format.ambiguousTextHandling=abend", "");
        assert_eq!(handle(&scribe, ALL, &format!("{settings};format.ambiguousTextHandling=write")).1, None);
    }
}

#[test]
fn xml_keeps_text_as_text() {
    let mut scribe = Scribe::new();
    scribe.define(1, "S.T", &[("A'<", VARCHAR), ("B", VARCHAR), ("C", VARCHAR)]).update(
        134,
        1,
        3,
        &[Missing, Text("x")],
        &[Text("]]>\u{1}"), Null],
    );
    let expected = "<operation op='U' numCols='3'>\n <col name='A&apos;&lt;' index='0'>\n   <before missing='true'/>\n   \
        <after><![CDATA[]]]]><![CDATA[>\u{fffd}]]></after>\n </col>\n <col name='B' index='1'>\n   <before><![CDATA[x]]></before>\n   \
        <after isNull='true'/>\n </col>\n <col name='C' index='2'>\n   <missing/>\n </col>\n</operation>\n";
    assert_eq!(
        bodies(&scribe, ALL, &format!("format=xml;format.ambiguousTextHandling=write;{BARE}")),
        [expected]
    );
    let whole = &bodies(&scribe, ALL, "format=xml;format.ambiguousTextHandling=write;includeTokens=true")[0];
    assert!(
        whole.starts_with(
            "<operation table='S.T' type='U' ts='2024-03-09 08:15:00.000000' current_ts='NOW' pos='"
        ),
        "{whole}"
    );
    assert!(whole.contains("<Name><![CDATA[L]]></Name>\n     <Value><![CDATA[5512]]></Value>"), "{whole}");
}

#[test]
fn an_update_of_a_key_is_handled_as_configured() {
    for code in [115, 135] {
        let mut scribe = stock();
        scribe.update(code, 1, 3, &[Text("old")], &[Text("new"), Int(1)]);
        let of = |settings: &str| bodies(&scribe, ALL, &format!("{BARE};{settings}"));
        assert!(handle(&scribe, ALL, "format=json_row").1.unwrap().contains("`format.pkUpdateHandling`"));
        assert_eq!(
            of("format=json_row;format.pkUpdateHandling=update"),
            [r#"{"op":"U","SKU":"new","QTY":1}"#]
        );
        assert_eq!(
            of("format=json_row;format.pkUpdateHandling=delete-insert"),
            [r#"{"op":"D","SKU":"old"}"#, r#"{"op":"I","SKU":"new","QTY":1}"#]
        );
        assert_eq!(of("format=json"), [r#"{"op":"U","before":{"SKU":"old"},"after":{"SKU":"new","QTY":1}}"#]);
    }
}

#[test]
fn filters_hold_for_the_maps_that_follow_and_each_map_delivers() {
    let parameters = "IGNOREINSERTS\nMAP shop.*, TARGET a.*;\nIGNOREUPDATES\nINSERTDELETES\nMAP shop.*, TARGET b.*, KEYCOLS (qty);";
    let settings =
        "format.fieldDelimiter=|;format.metaColumnsTemplate=${optype},${objectname},${primarykeycolumns}";
    assert_eq!(
        bodies(&four_kinds(), parameters, settings).concat(),
        "U|A.STOCK|SKU|A-17|39|||\nD|A.STOCK|SKU|A-17||||\nI|B.STOCK|QTY|A-17||||\n"
    );
}

#[test]
fn a_trail_without_definitions_needs_sourcedefs_and_has_before_images_of_their_own() {
    let mut scribe = Scribe::new();
    scribe.table_name = Some("S.T");
    let [before, after] = [1, 2].map(|number| scribe.image(&[Int(number)]));
    scribe.change(15, b'B', 0, 0, &before).change(15, b'A', 0, 2, &after);
    assert_eq!(
        handle(&scribe, ALL, "").1.unwrap(),
        "S.T is defined neither in the trail nor in a SOURCEDEFS file"
    );

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &file,
        "Definition for table S.T\nColumns: 1\nN 134 8 0 1 0 1 0 8 8 8 0 0 0 0 1 0 1 3\nEnd of definition\n",
    )
    .unwrap();
    let of = |scribe: &Scribe, more: &str| {
        bodies(
            scribe,
            &format!("SOURCEDEFS {} {more}\n{ALL}", file.path().display()),
            "format=json;gg.release=21.1",
        )
    };
    assert_eq!(of(&scribe, ""), [r#"{"after":{"N":0.2}}"#]);
    assert_eq!(of(&scribe, "\nGETUPDATEBEFORES"), [r#"{"before":{"N":0.1},"after":{"N":0.2}}"#]);

    let mut defined = Scribe::new();
    defined.define(1, "S.T", &[("OWN", INTEGER)]).insert(1, 3, &[Int(2)]);
    assert_eq!(
        [of(&defined, ""), of(&defined, "OVERRIDE")].concat(),
        [r#"{"after":{"OWN":2}}"#, r#"{"after":{"N":0.2}}"#]
    );
}

#[test]
fn whole_transactions_are_grouped_up_to_a_count_and_a_size() {
    let mut scribe = stock();
    for size in [2, 2, 5, 1, 1] {
        scribe.transaction(0..size, |scribe, place, _| _ = scribe.insert(1, place, &[Text("abc")]));
    }
    // Each operation is ten bytes.
    let settings = |more: &str| format!("mode=tx;EventMapsTo=tx;{BARE};{more}");
    let counts = |parameters: &str, more: &str| {
        let (batch, error) = handle(&scribe, &format!("{parameters}\n{ALL}"), &settings(more));
        assert!(
            batch
                .iter()
                .all(|event| event.headers.get("OP_COUNT") == Some(&(event.body.len() / 10).to_string()))
        );
        (
            Vec::from_iter(batch.iter().map(|event| event.body.len() / 10)),
            error.is_some_and(|error| error.contains("MAXTRANSOPS")),
        )
    };
    assert_eq!(counts("", ""), (vec![11], false));
    assert_eq!(counts("GROUPTRANSOPS 3", ""), (vec![4, 5, 2], false));
    assert_eq!(counts("", "maxEventBytes=60"), (vec![4, 6, 1], false));
    assert_eq!(counts("", "maxEventBytes=40"), (vec![4], true));
    assert_eq!(counts("MAXTRANSOPS 3", "maxEventBytes=40"), (vec![4, 3, 4], false));
    assert_eq!(
        headers(&scribe, &format!("GROUPTRANSOPS 3\n{ALL}"), &settings(""))[1],
        "{GG_TRANID=4.9.3, OP_COUNT=5}"
    );
    for mode in ["op", "tx"] {
        let each = headers(&scribe, ALL, &format!("mode={mode};headers.by=${{groupName}}"));
        assert_eq!(each, ["{SCHEMA_NAME=SHOP, TABLE_NAME=STOCK, by=RSTOCK}"; 11]);
    }
}

#[test]
fn a_schema_precedes_its_tables_first_operation_and_follows_a_changed_definition() {
    let mut scribe = stock();
    scribe
        .insert(1, 3, ROW)
        .define(1, "SHOP.STOCK", STOCK)
        .insert(1, 3, ROW)
        .define(1, "SHOP.STOCK", &STOCK[..2])
        .insert(1, 3, &ROW[..2]);
    let (batch, _) = handle(&scribe, ALL, "format=avro_row;PropagateSchema=true");
    let events = Vec::from_iter(batch.iter());
    assert_eq!(
        Vec::from_iter(events.iter().map(|event| event.headers.get("SCHEMA_EVENT").is_some())),
        [true, false, false, true, false]
    );
    let hashes = Vec::from_iter(events.iter().map(|event| event.headers.get("SCHEMA_HASH").unwrap()));
    assert!(hashes[0] == hashes[2] && hashes[3] == hashes[4] && hashes[0] != hashes[3]);
    let expected = format!(
        "{{GENERIC_WRAPPER=false, SCHEMA_EVENT=true, SCHEMA_HASH={}, SCHEMA_NAME=SHOP, TABLE_NAME=STOCK}}",
        hashes[0]
    );
    assert_eq!(events[0].headers.to_string(), expected);

    let (groups, _) = handle(&scribe, ALL, "format=avro_row;PropagateSchema=true;mode=tx;EventMapsTo=tx");
    let counts = Vec::from_iter(groups.iter().map(|event| event.headers.get("OP_COUNT")));
    assert_eq!(counts, [None, Some("2"), None, Some("1")]);
}

#[test]
fn avro_has_a_way_to_keep_every_digit() {
    let mut scribe = Scribe::new();
    scribe.define(1, "S.T$", &[("N", NUMBER)]).insert(1, 3, &[Text("12345678901234567890.5")]);
    assert!(handle(&scribe, ALL, "format=avro_row").1.unwrap().contains("`gg.schemareplaceregex`"));
    let settings = |more: &str| {
        format!("format=avro_row;gg.release=21.1;PropagateSchema=true;gg.schemareplaceregex=[$];{more}")
    };
    let value = |more: &str| {
        let (batch, _) = handle(&scribe, ALL, &settings(more));
        let [schema, mut datum] = [0, 1].map(|index| batch.iter().nth(index).unwrap().body);
        let schema = apache_avro::Schema::parse_reader(&mut { schema }).unwrap();
        let Value::Record(mut fields) =
            GenericDatumReader::builder(&schema).build().unwrap().read_value(&mut datum).unwrap()
        else {
            panic!()
        };
        let Value::Union(_, value) = fields.remove(0).1 else { panic!() };
        *value
    };
    assert_eq!(value("format.inexactValueHandling=write"), Value::Double(1.2345678901234567e19));
    assert_eq!(value("format.mapLargeNumbersAsStrings=true"), "12345678901234567890.5".into());
    let decimal = apache_avro::Decimal::new(1_234_567_890_123_456_789_050_i128.to_be_bytes()).unwrap();
    assert_eq!(
        value("format.enableDecimalLogicalType=true;format.oracleNumberScale=2"),
        Value::Decimal(decimal)
    );
    let rounding = settings("format.enableDecimalLogicalType=true;format.oracleNumberScale=0");
    assert!(handle(&scribe, ALL, &rounding).1.unwrap().contains("the column N of S.T has a value"));
}

#[test]
fn avro_rows_can_tell_null_from_missing_and_hold_timestamps() {
    let mut scribe = Scribe::new();
    scribe.define(1, "S.T", &[STOCK[3], STOCK[0], STOCK[4]]).insert(
        1,
        3,
        &[Date("1970-01-01:00:00:00.000005"), Null],
    );
    let settings = "format=avro_row;gg.release=21.1;format.includeIsMissingFields=true;format.enableTimestampLogicalType=true";
    assert_eq!(handle(&scribe, ALL, settings).0.iter().next().unwrap().body, [2, 10, 0, 0, 0, 0, 1]);
}

#[test]
fn a_wrapped_avro_operation_is_read_back_with_every_kind_of_metadata() {
    let settings = "format=avro_op;PropagateSchema=true;format.wrapMessageInGenericAvroMessage=true;\
        format.metaColumnsTemplate=${optype},${opseqno},${metadatachanged},${primarykeycolumns},${alltokens}";
    let (batch, _) = handle(&four_kinds(), ALL, &format!("{settings};format.mapLargeNumbersAsStrings=true"));
    let bodies = Vec::from_iter(batch.iter().map(|event| event.body));
    let read = |mut schema: &[u8], mut datum: &[u8]| {
        let schema = apache_avro::Schema::parse_reader(&mut schema).unwrap();
        let value = GenericDatumReader::builder(&schema).build().unwrap().read_value(&mut datum).unwrap();
        assert!(datum.is_empty());
        serde_json::Value::try_from(value).unwrap()
    };
    let wrapper = read(bodies[0], bodies[3]);
    assert_eq!(wrapper["table_name"], "SHOP.STOCK");
    let payload: Vec<u8> = serde_json::from_value(wrapper["payload"].clone()).unwrap();
    let update = read(bodies[1], &payload);
    let meta = ["optype", "opseqno", "metadatachanged", "primarykeycolumns"].map(|name| &update[name]);
    assert_eq!(serde_json::json!(meta), serde_json::json!(["U", 2, false, [STOCK[0].0]]));
    assert!(update["alltokens"].is_object());
    assert_eq!([&update["before"][STOCK[1].0], &update["after"][STOCK[1].0]], [40, 39]);
}

#[test]
fn templates_give_kafka_its_topics_and_keys() {
    let keys = |template: &str| {
        let (batch, _) = handle(
            &four_kinds(),
            ALL,
            &format!("mode=op;topicMappingTemplate=t;keyMappingTemplate={template}"),
        );
        Vec::from_iter(batch.iter().map(|event| event.headers.get("key").unwrap_or("none").to_owned()))
            .join(" ")
    };
    assert_eq!(
        keys("${primaryKeys}:${columnValue[shop.stock=qty]}:${opType}"),
        "A-17:40:INSERT A-17:39:UPDATE A-17::DELETE ::TRUNCATE"
    );
    assert_eq!(keys("${NULL}"), "none none none none");
    assert_eq!(
        keys("${substring[${xid},4]}${regex[${staticMap[A.B=x,SHOP.STOCK=aab]},a{1,2},-]}"),
        "1-b 1-b 2-b 3-b"
    );
    let settings = "mode=op;format=json;schemaTopicName=s;topicMappingTemplate=cdc.${toLowerCase[${schemaName}.${tablename}]};metaHeadersTemplate=${csn[c]}";
    assert_eq!(
        headers(&four_kinds(), ALL, settings)[..2],
        ["{key=SHOP.STOCK, topic=s}", "{c=5512, topic=cdc.shop.stock}"]
    );
    let schema: serde_json::Value = serde_json::from_str(&bodies(&four_kinds(), ALL, settings)[0]).unwrap();
    assert_eq!(
        schema["definitions"]["row"]["properties"]["QTY"]["type"],
        serde_json::json!(["integer", "null"])
    );
    assert_eq!(headers(&four_kinds(), ALL, "topicMappingTemplate=${groupName}"), ["{topic=RSTOCK}"]);
}

#[test]
fn mistakes_in_settings_are_named() {
    let cases = [
        ("topicMappingTemplate=${tableName}", "needs a single operation"),
        ("mode=op;topicMappingTemplate=${tabelName}", "did you mean `tableName`?"),
        ("mode=op;topicMappingTemplate=${toLowerCase[${tableName}}", "not closed"),
        (
            &format!("mode=op;topicMappingTemplate={}a{}", "${toLowerCase[".repeat(17), "]}".repeat(17)),
            "nests more than 16",
        ),
        ("format.metaColumnsTemplate=${optyp}", "did you mean `optype`?"),
        ("EventHeaderClass=com.example.Mine", "`headers.NAME = template`"),
        ("EventMapsTo=tx", "has no effect unless `mode` is `tx`"),
        ("format=json;format.pkUpdateHandling=update", "has no effect with this `format`"),
        ("format=json;gg.release=21.1;format.includePrimaryKeys=true", "has no effect where"),
        ("format=com.example.Mine", "is not one of delimitedtext, json"),
    ];
    for (settings, message) in cases {
        let findings = check(ALL, settings).1;
        assert!(findings.len() == 1 && findings[0].contains(message), "{findings:?}");
    }
}
