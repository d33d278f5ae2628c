//! A Replicat's messages hold the values of the trail, or it stops and names the setting.

use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value;
use bigdecimal::num_bigint::BigInt;
use serde_json::json;

use crate::support::*;

const FROZEN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/frozen");
const AVRO: &str = "format=avro_row;format.metaColumnsTemplate=${optype}";

struct Run {
    scratch: Scratch,
    status: i32,
    printed: String,
}

fn replicate(trail: &[u8], parameters: &str, handler: &str) -> Run {
    let (scratch, port) = (Scratch::new(), free_port());
    scratch.write("dirdat/tr000000000", trail);
    scratch.write_replicat(&format!("{parameters}\nMAP *.*, TARGET *.*;"), handler, port);
    let sink = format!("{ROLL};sink.serializer.appendNewline=false");
    let collector = scratch.agent("collector", &flow(&rpc_source("avro", port), MEMORY, &sink));
    let (status, printed) = scratch.run(&format!("{REPLICAT} --until-end"));
    collector.stop();
    Run { scratch, status, printed }
}

fn frozen(load: &str) -> Vec<u8> {
    std::fs::read(format!("{FROZEN}/{load}/il000000000")).unwrap()
}

impl Run {
    /// The Avro type of each column, besides null.
    fn types(&self, table: &str) -> Vec<serde_json::Value> {
        let schema: serde_json::Value =
            serde_json::from_str(&self.scratch.read(&format!("dirdef/{table}.avsc"))).unwrap();
        schema["fields"].as_array().unwrap()[1..].iter().map(|field| field["type"][1].clone()).collect()
    }

    /// Each message's columns, with a decimal as its digits.
    fn rows(&self, table: &str) -> Vec<String> {
        let schema =
            apache_avro::Schema::parse_str(&self.scratch.read(&format!("dirdef/{table}.avsc"))).unwrap();
        let reader = GenericDatumReader::builder(&schema).build().unwrap();
        let output = self.scratch.output("out");
        let mut rest = &output[..];
        let mut rows = Vec::new();
        while !rest.is_empty() {
            let Value::Record(fields) = reader.read_value(&mut rest).unwrap() else { panic!() };
            let columns = fields.into_iter().skip(1).map(|(_, value)| match value {
                Value::Union(_, value) => match *value {
                    Value::Decimal(decimal) => BigInt::from(decimal).to_string(),
                    other => format!("{other:?}"),
                },
                other => panic!("{other:?}"),
            });
            rows.push(Vec::from_iter(columns).join(" "));
        }
        rows
    }
}

fn decimal(precision: u32, scale: u32) -> serde_json::Value {
    json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
}

#[test]
fn a_load_keeps_its_keys_apart_and_its_precision_and_scale() {
    let definitions = format!("SOURCEDEFS {FROZEN}/load-numbers-v1/il.def");
    for (parameters, more) in [
        ("", ""),
        (&*definitions, "format.enableDecimalLogicalType=true"),
        (&format!("{definitions} OVERRIDE"), ""),
    ] {
        let run = replicate(&frozen("load-numbers-v1"), parameters, &format!("{AVRO};{more}"));
        assert_eq!(run.status, 0, "{}", run.printed);
        assert_eq!(
            run.types("shop.ledger"),
            [decimal(20, 0), decimal(12, 2), json!("long"), json!("double")]
        );
        assert_eq!(
            run.rows("shop.ledger"),
            [
                "18446744073709551614 -999999999999 Long(257) Double(1e300)",
                "18446744073709551615 1250 Long(0) Double(0.30000000000000004)"
            ]
        );
    }
}

#[test]
fn settings_give_a_load_the_originals_types() {
    let run = |more: &str| replicate(&frozen("load-numbers-v1"), "", &format!("{AVRO};{more}"));
    let doubles = run("format.enableDecimalLogicalType=false");
    assert!(doubles.status == 1 && doubles.printed.contains("the column id of shop.ledger"));
    let rounded = run("format.useDeclaredNumberTypes=false;format.inexactValueHandling=write");
    assert_eq!((rounded.status, rounded.types("shop.ledger")), (0, vec![json!("double"); 4]));
    assert!(rounded.printed.contains("writes id of shop.ledger as a double"), "{}", rounded.printed);
    assert_eq!(
        run("format.mapLargeNumbersAsStrings=true").types("shop.ledger")[..2],
        [json!("string"), decimal(12, 2)]
    );
}

#[test]
fn a_load_that_states_no_types_keeps_its_schema() {
    let run = replicate(&frozen("load-v5"), "", AVRO);
    assert_eq!((run.status, &run.types("shop.stock")[2]), (0, &json!("double")));
    assert!(run.rows("shop.stock")[0].contains("Double(12.5)"));
}

#[test]
fn goldengates_trail_keeps_its_doubles_and_stops_at_a_value_that_one_would_change() {
    let mut scribe = Scribe::new();
    scribe.define(1, "S.T", &[("ID", NUMBER), ("PRICE", [134, 3, 2])]);
    for id in ["9007199254740992", "9007199254740993", "1"] {
        scribe.insert(1, 3, &[Field::Text(id), Field::Int(1010)]);
    }
    let run = replicate(&scribe.bytes, "", AVRO);
    assert_eq!((run.status, run.types("S.T")), (1, vec![json!("double"); 2]));
    assert_eq!(run.rows("S.T"), ["Double(9007199254740992.0) Double(10.1)"]);
    for text in ["the column ID of S.T", "`format.enableDecimalLogicalType`", "`format.inexactValueHandling`"]
    {
        assert!(run.printed.contains(text), "{}", run.printed);
    }
    let run = replicate(&scribe.bytes, "", &format!("{AVRO};format.mapLargeNumbersAsStrings=true"));
    assert_eq!((run.status, &*run.rows("S.T")[1]), (0, r#"String("9007199254740993") Double(10.1)"#));
}

#[test]
fn a_column_with_the_name_of_a_metadata_field_is_refused_by_name() {
    let mut scribe = Scribe::new();
    scribe.define(1, "S.T", &[("op_type", VARCHAR)]).insert(1, 3, &[Field::Text("sale")]);
    for format in ["json_row", "avro_row"] {
        let run = replicate(&scribe.bytes, "", &format!("format={format}"));
        assert!(run.status == 1 && run.printed.contains("op_type"), "{}", run.printed);
        assert_eq!(run.scratch.output("out"), b"");
    }
    let run = replicate(&scribe.bytes, "", "format=json_row;format.metaColumnsTemplate=${optype[op]}");
    assert_eq!(run.scratch.output("out"), br#"{"op":"I","op_type":"sale"}"#);
}
