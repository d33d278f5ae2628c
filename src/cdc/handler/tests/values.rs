//! A value reaches its reader as it was, or stops the Replicat.

use super::*;
use crate::cdc::trail::scribe::{ColumnSpec, DATE};

const LENIENT: &str = "format.inexactValueHandling=write";

fn one_row(columns: &[ColumnSpec], row: &[Field]) -> Scribe {
    let mut scribe = Scribe::new();
    scribe.define(1, "S.T", columns).insert(1, 3, row);
    scribe
}

/// The message without metadata, or why the Replicat stops.
fn message(scribe: &Scribe, settings: &str) -> Result<Vec<u8>, String> {
    match handle(scribe, ALL, &format!("gg.release=21.1;{settings}")) {
        (_, Some(error)) => Err(error),
        (batch, None) => Ok(batch.iter().next().unwrap().body.to_vec()),
    }
}

#[test]
fn a_number_that_a_double_would_change_stops_unless_rounding_is_asked_for() {
    let double = |number: f64| Ok([&[2][..], &number.to_le_bytes()].concat());
    let price = [134, 3, 2];
    assert_eq!(message(&one_row(&[("N", price)], &[Int(1010)]), "format=avro_row"), double(10.1));
    for (kind, field, nearest) in [
        (NUMBER, Text("9007199254740993"), 9007199254740992.0),
        (price, Int(9_999_999_999_999_999), 99999999999999.98),
    ] {
        let scribe = one_row(&[("N", kind)], &[field]);
        for format in ["avro_row", "avro_op"] {
            let error = message(&scribe, &format!("format={format}")).unwrap_err();
            let start = r#"the column N of S.T has a value that Avro's "double" would change; set `format.enableDecimalLogicalType`"#;
            assert!(error.starts_with(start), "{error}");
        }
        assert!(message(&scribe, "format=avro_row;format.enableDecimalLogicalType=true").is_ok());
        assert_eq!(message(&scribe, &format!("format=avro_row;{LENIENT}")), double(nearest));
    }
}

#[test]
fn a_timestamp_keeps_its_fraction_and_its_offset_or_stops() {
    let micros = |text, more: &str| {
        let settings = format!("format=avro_row;format.enableTimestampLogicalType=true;{more}");
        let body = message(&one_row(&[("D", DATE)], &[Date(text)]), &settings)?;
        let long = GenericDatumReader::builder(&apache_avro::Schema::Long).build().unwrap();
        let Ok(Value::Long(micros)) = long.read_value(&mut &body[1..]) else { panic!() };
        Ok::<_, String>(micros)
    };
    assert_eq!(micros("9999-12-31:23:59:59.000001000", ""), Ok(253_402_300_799_000_001));
    assert_eq!(micros("1969-12-31", ""), Ok(-86_400_000_000));
    assert!(micros("1970-01-01:00:00:00.000001001", "").unwrap_err().contains("would change"));
    assert_eq!(micros("1970-01-01:00:00:00.000001001", LENIENT), Ok(1));
    for text in ["1970-01-01:02:00:00+02:00", "0000-00-00"] {
        assert!(micros(text, "").unwrap_err().contains("`format.enableTimestampLogicalType`"));
    }
}

#[test]
fn a_character_that_the_encoding_lacks_stops() {
    let scribe = one_row(&[("A", VARCHAR), ("B", VARCHAR)], &[Text("é?"), Text("中")]);
    for format in ["delimitedtext", "json", "json_row", "xml"] {
        let error = message(&scribe, &format!("format={format};format.encoding=ISO-8859-1")).unwrap_err();
        assert!(error.starts_with("the column B of S.T holds a character that ISO-8859-1 lacks"), "{error}");
        assert!(message(&scribe, &format!("format={format};format.encoding=UTF-16")).is_ok());
    }
    assert_eq!(message(&scribe, &format!("format.encoding=ISO-8859-1;{LENIENT}")).unwrap(), b"\xe9?\x01?\n");
}

#[test]
fn an_xml_parser_gets_a_carriage_return_back() {
    let text = "a\r\nb]]\r>";
    let xml = String::from_utf8(message(&one_row(&[("A", VARCHAR)], &[Text(text)]), "format=xml").unwrap());
    let xml = xml.unwrap();
    let document = roxmltree::Document::parse(&xml).unwrap();
    assert_eq!(document.descendants().find(|node| node.has_tag_name("after")).unwrap().text(), Some(text));
}

#[test]
fn two_fields_of_one_name_are_refused_by_that_name() {
    let scribe = one_row(&[("op_type", VARCHAR), ("A$", VARCHAR), ("A", VARCHAR)], &[Text("x")]);
    let named = "format.includeColumnNames=true;format.includeMetaColumnNames=true";
    let cases = [
        ("format=json_row", Some("op_type")),
        ("format=json_row;format.metaColumnsTemplate=${optype[op]}", None),
        ("format=json_row;gg.release=21.1;gg.schemareplaceregex=[$]", Some("A")),
        ("format=json", None),
        ("format=json;gg.schemareplaceregex=[$]", Some("A in before")),
        ("format=json;format.afterObjectName=table", Some("table")),
        ("format=json;format.afterObjectName=before", Some("before")),
        ("format=json;format.metaColumnsTemplate=${optype[x]},${csn[x]}", Some("x")),
        ("format=json;format.flatten=true;format.metaColumnsTemplate=${optype[after.A]}", Some("after.A")),
        ("format=xml", None),
        ("format=xml;format.metaColumnsTemplate=${optype[numCols]}", Some("numCols")),
        ("format.includeColumnNames=true", None),
        (named, Some("op_type")),
    ];
    for (settings, name) in cases {
        let error = handle(&scribe, ALL, settings).1;
        let cause = error.as_deref().and_then(|error| error.split(';').next());
        let expected = name.map(|name| format!("a message of S.T would have two fields named {name}"));
        assert_eq!(cause, expected.as_deref(), "{settings}");
        assert_eq!(handle(&scribe, ALL, &format!("{settings};format.ambiguousTextHandling=write")).1, None);
    }
    let findings = check(ALL, "mode=op;topicMappingTemplate=t;metaHeadersTemplate=${optype[topic]}").1;
    assert!(findings[0].contains("has the name `topic`, which is taken"), "{findings:?}");
}
