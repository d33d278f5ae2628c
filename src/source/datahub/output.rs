//! A record as an event.

use std::borrow::Cow;

use bytes::Bytes;

use crate::config::{NoEffect, Section, choice, key, settings};
use crate::event::Headers;
use crate::format::fields::unquote_setting;
use crate::java::{Charset, OnBadBytes, double_to_string};
use crate::wire::datahub::{Column, ColumnType, Record, Schema, ShardId};

settings! {
    pub struct Output {
        /// `DELIMITED` or `JSON`. A blob is the body as it is, with either or with `BLOB`.
        serializer: Serializer = key("serializer").default("DELIMITED"),
        /// For `DELIMITED`: what stands between the columns. Blanks go within double quotes, as in `"\t"`.
        delimiter: String = key("serializer.delimiter").default(","),
        /// For `DELIMITED`: by default a string is put in double quotes, as in CSV, if it holds the delimiter or a line end, begins with a quote, ends in an unpaired one, or reads `null`. `true` also quotes one with a quote inside, and `false` none.
        quoted: Option<bool> = key("serializer.quoted"),
        /// The charset of the bodies. A row with a character that it lacks goes to the dirty log.
        charset: Charset = key("serializer.charset").default("UTF-8"),
        /// The source writes every column, and null as `null`.
        _sink_keys: NoEffect = key("serializer.fieldnames").also(&["datahub.nullValue"]),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Serializer {
    Delimited,
    Json,
}

choice!(Serializer {
    "DELIMITED" | "BLOB" | "com.aliyun.datahub.flume.sink.serializer.DelimitedTextSerializer" => Self::Delimited,
    "JSON" | "com.aliyun.datahub.flume.sink.serializer.JsonTextSerializer" => Self::Json,
});

/// A body that cannot be given exactly: the nearest to it, and why.
pub type Inexact = (Vec<u8>, String);

impl Output {
    pub fn warn_of_unused_keys(&self, section: &mut Section) {
        if self.serializer == Serializer::Json {
            section.warn_if_set("serializer.delimiter", "has no effect with this serializer");
            section.warn_if_set("serializer.quoted", "has no effect with this serializer");
        }
    }

    /// A record from before a column was added is short, and has null there.
    pub fn body(&self, schema: &Schema, values: &[Option<Bytes>]) -> Result<Vec<u8>, Inexact> {
        let Schema::Tuple(columns) = schema else {
            return Ok(values.iter().flatten().next().map(|blob| blob.to_vec()).unwrap_or_default());
        };
        let mut row = String::with_capacity(128);
        let mut undecodable = None;
        for (place, column) in columns.iter().enumerate() {
            let text = values.get(place).and_then(Option::as_deref).map(String::from_utf8_lossy);
            if matches!(text, Some(Cow::Owned(_))) {
                undecodable = Some(column);
            }
            let text = text.as_deref().map(|text| as_java_prints(column.kind, text));
            match self.serializer {
                Serializer::Delimited => self.write_field(&mut row, place, text.as_deref()),
                Serializer::Json => write_member(&mut row, place, column, text.as_deref()),
            }
        }
        if self.serializer == Serializer::Json {
            row.push('}');
        }
        if let Some(column) = undecodable {
            return Err((row.into(), format!("column {} is not UTF-8", column.name)));
        }
        let is_exact =
            |bytes: &[u8]| self.charset.decode(bytes, OnBadBytes::Fail).is_ok_and(|text| text == row);
        match self.charset.encode(&row) {
            Cow::Borrowed(_) => Ok(row.into()),
            Cow::Owned(bytes) if is_exact(&bytes) => Ok(bytes),
            Cow::Owned(_) => {
                Err((row.into(), format!("the row has a character that {} lacks", self.charset.name())))
            }
        }
    }

    fn write_field(&self, row: &mut String, place: usize, text: Option<&str>) {
        let delimiter = unquote_setting(&self.delimiter);
        if place > 0 {
            row.push_str(delimiter);
        }
        let could_mislead = |text: &str| {
            text.contains(delimiter)
                || text.contains(['\n', '\r'])
                || text.trim_ascii_start().starts_with('"')
                || (text.trim_ascii_end().ends_with('"') && text.matches('"').count() % 2 == 1)
                || (self.quoted == Some(true) && text.contains('"'))
                || text.trim_ascii().eq_ignore_ascii_case("null")
        };
        match text {
            Some(text) if self.quoted != Some(false) && could_mislead(text) => {
                row.extend(["\"", &text.replace('"', "\"\""), "\""])
            }
            text => row.push_str(text.unwrap_or("null")),
        }
    }
}

fn write_member(row: &mut String, place: usize, column: &Column, text: Option<&str>) {
    let quote = |text: &str| serde_json::Value::from(text).to_string();
    // NaN, for one, can only be a string in JSON.
    let is_literal = |text: &str| {
        column.kind != ColumnType::String && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
    };
    row.extend([if place == 0 { "{" } else { "," }, &quote(&column.name), ":"]);
    match text {
        Some(text) if column.kind == ColumnType::Json || !is_literal(text) => row.push_str(&quote(text)),
        text => row.push_str(text.unwrap_or("null")),
    }
}

/// Each SDK spells numbers in its own way, and the plug-in's readers have only ever seen Java's.
fn as_java_prints(kind: ColumnType, text: &str) -> Cow<'_, str> {
    let printed = match kind {
        ColumnType::Double => {
            text.parse().ok().filter(|value: &f64| value.is_finite()).map(double_to_string).map(Cow::from)
        }
        ColumnType::Float => {
            text.parse().ok().filter(|value: &f32| value.is_finite()).map(double_to_string).map(Cow::from)
        }
        ColumnType::Boolean | ColumnType::Decimal => kind.accept(text).ok(),
        _ => None,
    };
    printed.unwrap_or(text.into())
}

/// The plug-in's headers. An attribute of the same name wins.
pub fn headers(shard: ShardId, record: &Record) -> Headers {
    let number = |number: Option<i64>| number.map(|number| number.to_string());
    let own = [
        ("Timestamp", number(record.system_time)),
        ("Sequence", number(record.sequence)),
        ("ShardId", Some(shard.to_string())),
        ("Cursor", record.cursor.clone()),
    ];
    let attributes = record.attributes().map(|(name, value)| (name, value.to_owned()));
    own.into_iter().filter_map(|(name, value)| Some((name, value?))).chain(attributes).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn body(settings: &str, values: &[Option<&'static str>]) -> Result<Vec<u8>, Inexact> {
        let output = crate::testing::with_section(settings, |section| section.read::<Output>()).0.unwrap();
        let schema = "s:STRING,d:DOUBLE,f:FLOAT,b:BOOLEAN,m:DECIMAL,n:BIGINT".parse().unwrap();
        output.body(&schema, &Vec::from_iter(values.iter().map(|value| value.map(Bytes::from))))
    }

    #[test]
    fn columns_print_as_the_plug_in_prints_them_and_a_short_record_is_padded() {
        let values = ["a,\"b", "1.e+10", "0.1", "True", "1.10"].map(Some);
        let text = |settings| String::from_utf8(body(settings, &values).unwrap()).unwrap();
        assert_eq!(text("serializer.delimiter=\"\\t\""), "a,\"b\t1.0E10\t0.1\ttrue\t1.10\tnull");
        assert_eq!(text("serializer.quoted=true"), "\"a,\"\"b\",1.0E10,0.1,true,1.10,null");
        assert_eq!(text("serializer=json"), r#"{"s":"a,\"b","d":1.0E10,"f":0.1,"b":true,"m":1.10,"n":null}"#);
        assert!(
            body("serializer=json", &[Some("7"), Some("NaN")])
                .unwrap()
                .starts_with(br#"{"s":"7","d":"NaN","#)
        );
    }

    #[test]
    fn by_default_only_a_string_that_would_be_misread_is_quoted() {
        let first = |settings, value| {
            let row = String::from_utf8(body(settings, &[Some(value)]).unwrap()).unwrap();
            row.strip_suffix(&",null".repeat(5)).unwrap().to_owned()
        };
        for value in ["tea, green", "two\nlines", "null"] {
            assert_eq!(first("", value), format!("\"{value}\""));
            assert_eq!(first("serializer.quoted=false", value), value);
        }
        assert_eq!(first("", r#""hi" there"#), r#""""hi"" there""#);
        assert_eq!(first("", r#"5" disk"#), r#"5" disk"#);
        assert_eq!(first("", r#"disk 5""#), r#""disk 5""""#);
        assert_eq!(first("", r#" "hi""#), r#"" ""hi""""#);
        assert_eq!(first("serializer.quoted=true", r#"5" disk"#), r#""5"" disk""#);
    }

    #[test]
    fn a_character_that_the_charset_lacks_spoils_the_row() {
        assert!(body("serializer.charset=GBK", &[Some("中")]).unwrap().starts_with(b"\xd6\xd0,"));
        let (kept, reason) = body("serializer.charset=GBK", &[Some("😀")]).unwrap_err();
        assert!(kept.starts_with("😀,".as_bytes()) && reason.contains("GBK lacks"));
    }
}
