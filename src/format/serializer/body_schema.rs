//! Checks that a body is one datum of an Avro schema. A container has no marks between its datums, so a single
//! body that is not would make the rest of the file unreadable, or be read as other values.
//!
//! `apache-avro` can only decode, which allocates whatever a length or a count claims. This walk builds nothing.

use std::collections::HashMap;

use apache_avro::Schema;
use apache_avro::schema::{DecimalSchema, InnerDecimalSchema, Name, UuidSchema};
use serde::de::IgnoredAny;

use crate::fault::Reason;

/// Of records, arrays, maps and unions within each other. Only a schema that refers to itself comes near it.
const MAX_DEPTH: usize = 1000;
/// Of array items that take no bytes, such as nulls. A few bytes could make a reader allocate billions.
const MAX_EMPTY_ITEMS: u64 = 1_000_000;

const CUT_SHORT: &str = "it ends within a value";

/// A schema's text, and what its binary encoding consists of.
#[derive(Debug)]
pub struct BodySchema {
    pub text: String,
    nodes: Vec<Node>,
    root: usize,
}

/// A type, which refers to others by their places among the nodes. A logical type is its underlying one.
#[derive(Debug)]
enum Node {
    /// So many bytes of any value. Every other node takes at least one byte, which bounds the walk.
    Fixed(usize),
    Boolean,
    Int,
    Long,
    Bytes,
    String,
    Enum {
        symbols: usize,
    },
    Array(usize),
    Map(usize),
    Union(Vec<usize>),
    /// The fields that take bytes.
    Record(Vec<usize>),
}

impl BodySchema {
    pub fn parse(text: &str) -> Result<Self, String> {
        let schema = Schema::parse_str(text).map_err(|error| error.to_string())?;
        let mut builder = Builder::default();
        let root = builder.add(&schema)?;
        Ok(Self { text: text.to_owned(), nodes: builder.nodes, root })
    }

    pub fn check(&self, body: &[u8]) -> Result<(), Reason> {
        const MISFIT: &str = "the body does not fit its Avro schema";
        // Short JSON can fit by chance: `{"id":1,"name":"a"}` is the long -62 and a string of 17 bytes.
        if matches!(self.nodes[self.root], Node::Record(_)) && is_json_object(body) {
            return Err(format!("{MISFIT}: it is JSON text, and not Avro's binary encoding").into());
        }
        let mut walk = Walk { nodes: &self.nodes, rest: body, empty_items: 0 };
        let cause = match walk.value(self.root, 0) {
            Ok(()) if walk.rest.is_empty() => return Ok(()),
            Ok(()) => "bytes follow the datum",
            Err(cause) => cause,
        };
        let read = body.len() - walk.rest.len();
        let detail = format!("{MISFIT}: {cause}, after {read} of {} bytes", body.len());
        Err(Reason::with_detail(format!("{MISFIT}: {cause}"), detail))
    }
}

/// `{}` does not count, since two small numbers are encoded so.
fn is_json_object(body: &[u8]) -> bool {
    body.starts_with(b"{") && body.contains(&b':') && serde_json::from_slice::<IgnoredAny>(body).is_ok()
}

#[derive(Default)]
struct Builder<'a> {
    nodes: Vec<Node>,
    named: HashMap<&'a Name, usize>,
}

impl<'a> Builder<'a> {
    /// Gives the place of the schema's node.
    fn add(&mut self, schema: &'a Schema) -> Result<usize, String> {
        if let Schema::Ref { name } = schema {
            return self.named.get(name).copied().ok_or_else(|| format!("{name} is not defined"));
        }
        // The place is taken first, since a record's fields may refer to it.
        let place = self.nodes.len();
        self.nodes.push(Node::Record(Vec::new()));
        self.nodes[place] = match schema {
            Schema::Null | Schema::Ref { .. } => Node::Fixed(0),
            Schema::Float => Node::Fixed(4),
            Schema::Double => Node::Fixed(8),
            Schema::Boolean => Node::Boolean,
            Schema::Int | Schema::Date | Schema::TimeMillis => Node::Int,
            Schema::Long
            | Schema::TimeMicros
            | Schema::TimestampMillis
            | Schema::TimestampMicros
            | Schema::TimestampNanos
            | Schema::LocalTimestampMillis
            | Schema::LocalTimestampMicros
            | Schema::LocalTimestampNanos => Node::Long,
            Schema::Bytes
            | Schema::BigDecimal
            | Schema::Uuid(UuidSchema::Bytes)
            | Schema::Decimal(DecimalSchema { inner: InnerDecimalSchema::Bytes, .. }) => Node::Bytes,
            Schema::String | Schema::Uuid(UuidSchema::String) => Node::String,
            Schema::Fixed(fixed)
            | Schema::Duration(fixed)
            | Schema::Uuid(UuidSchema::Fixed(fixed))
            | Schema::Decimal(DecimalSchema { inner: InnerDecimalSchema::Fixed(fixed), .. }) => {
                self.named.insert(&fixed.name, place);
                Node::Fixed(fixed.size)
            }
            Schema::Enum(choice) => {
                self.named.insert(&choice.name, place);
                Node::Enum { symbols: choice.symbols.len() }
            }
            Schema::Array(array) => Node::Array(self.add(&array.items)?),
            Schema::Map(map) => Node::Map(self.add(&map.types)?),
            Schema::Union(union) => {
                Node::Union(union.variants().iter().map(|branch| self.add(branch)).collect::<Result<_, _>>()?)
            }
            Schema::Record(record) => {
                self.named.insert(&record.name, place);
                let mut fields = Vec::new();
                for field in &record.fields {
                    let field = self.add(&field.schema)?;
                    if !matches!(self.nodes[field], Node::Fixed(0)) {
                        fields.push(field);
                    }
                }
                if fields.is_empty() { Node::Fixed(0) } else { Node::Record(fields) }
            }
        };
        Ok(place)
    }
}

type Walked<T = ()> = Result<T, &'static str>;

struct Walk<'a> {
    nodes: &'a [Node],
    rest: &'a [u8],
    empty_items: u64,
}

impl<'a> Walk<'a> {
    fn value(&mut self, node: usize, depth: usize) -> Walked {
        if depth > MAX_DEPTH {
            return Err("it is nested more than 1,000 deep");
        }
        match &self.nodes[node] {
            Node::Fixed(size) => self.take(*size).map(drop),
            Node::Boolean if self.take(1)?[0] > 1 => Err("a boolean is neither 0 nor 1"),
            Node::Boolean => Ok(()),
            Node::Int => self.number(32).map(drop),
            Node::Long => self.number(64).map(drop),
            Node::Bytes => self.bytes().map(drop),
            Node::String => self.string(),
            Node::Enum { symbols } => self.index(*symbols, "an enum has no such symbol").map(drop),
            Node::Array(items) => self.blocks(*items, false, depth),
            Node::Map(values) => self.blocks(*values, true, depth),
            Node::Union(branches) => {
                let branch = self.index(branches.len(), "a union has no such branch")?;
                self.value(branches[branch], depth + 1)
            }
            Node::Record(fields) => {
                for &field in fields {
                    self.value(field, depth + 1)?;
                }
                Ok(())
            }
        }
    }

    /// The items of an array, or the entries of a map.
    fn blocks(&mut self, item: usize, has_keys: bool, depth: usize) -> Walked {
        loop {
            let count = self.number(64)?;
            if count == 0 {
                return Ok(());
            }
            // A reader that skips the block goes by this.
            let size = if count < 0 { Some(self.number(64)?) } else { None };
            let before = self.rest.len();
            if !has_keys && matches!(self.nodes[item], Node::Fixed(0)) {
                self.empty_items += count.unsigned_abs();
                if self.empty_items > MAX_EMPTY_ITEMS {
                    return Err("its arrays have more than 1,000,000 items that take no bytes");
                }
            } else {
                for _ in 0..count.unsigned_abs() {
                    if has_keys {
                        self.string()?;
                    }
                    self.value(item, depth + 1)?;
                }
            }
            if size.is_some_and(|size| size != (before - self.rest.len()) as i64) {
                return Err("a block does not have the size that it states");
            }
        }
    }

    fn take(&mut self, length: usize) -> Walked<&'a [u8]> {
        self.rest.split_off(..length).ok_or(CUT_SHORT)
    }

    /// An `int` has 32 bits, and a `long` 64.
    fn number(&mut self, bits: u32) -> Walked<i64> {
        let mut zigzag = 0_u64;
        for shift in (0..bits).step_by(7) {
            let byte = *self.rest.split_off_first().ok_or(CUT_SHORT)?;
            let part = u64::from(byte & 0x7f);
            if part >> (bits - shift).min(7) != 0 {
                break;
            }
            zigzag |= part << shift;
            if byte < 0x80 {
                return Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
            }
        }
        Err("a number is too large for its type")
    }

    fn index(&mut self, count: usize, otherwise: &'static str) -> Walked<usize> {
        usize::try_from(self.number(32)?).ok().filter(|&index| index < count).ok_or(otherwise)
    }

    fn bytes(&mut self) -> Walked<&'a [u8]> {
        let length = usize::try_from(self.number(64)?).map_err(|_| "a length is negative")?;
        self.take(length)
    }

    fn string(&mut self) -> Walked {
        str::from_utf8(self.bytes()?).map(drop).map_err(|_| "a string is not UTF-8")
    }
}

#[cfg(test)]
mod tests {
    use apache_avro::reader::datum::GenericDatumReader;
    use proptest::prelude::*;

    use super::*;
    use crate::format::avro::{put_blocks, put_bytes, put_long};

    const PAIR: &str = r#"{"type":"record","name":"R","fields":[{"name":"id","type":"long"},{"name":"name","type":"string"}]}"#;
    const LIST: &str = r#"{"type":"record","name":"a.L","fields":[{"name":"next","type":["null","L"]}]}"#;
    const EVERY_TYPE: &str = r#"{"type":"record","name":"R","namespace":"n","fields":[
        {"name":"a","type":{"type":"int","logicalType":"date"}},
        {"name":"b","type":{"type":"map","values":["null","string","long"]}},
        {"name":"c","type":{"type":"enum","name":"other.E","symbols":["X","Y"]}},
        {"name":"d","type":{"type":"array","items":"other.E"}},
        {"name":"e","type":{"type":"fixed","name":"F","size":2,"logicalType":"decimal","precision":4}},
        {"name":"f","type":"F"}, {"name":"g","type":"null"}, {"name":"h","type":"boolean"},
        {"name":"i","type":"float"}, {"name":"j","type":"double"}, {"name":"k","type":"bytes"}]}"#;

    fn cause(schema: &str, body: &[u8]) -> Option<String> {
        let reason = BodySchema::parse(schema).unwrap().check(body).err()?;
        Some(reason.as_str().split_once(": ").unwrap().1.to_owned())
    }

    #[test]
    fn each_way_not_to_fit_is_named() {
        let longs = r#"{"type":"array","items":"long"}"#;
        let cases: &[(&str, &[u8], Option<&str>)] = &[
            (PAIR, b"\x02\x02a", None),
            (PAIR, b"{\x02a", None),
            (PAIR, b"\x02\x02a\n", Some("bytes follow the datum")),
            (PAIR, b"\x02\x04a", Some(CUT_SHORT)),
            (PAIR, b"", Some(CUT_SHORT)),
            (PAIR, b"\x02\x01", Some("a length is negative")),
            (PAIR, b"\x02\x02\xff", Some("a string is not UTF-8")),
            (PAIR, br#"{"id":1,"name":"a"}"#, Some("it is JSON text, and not Avro's binary encoding")),
            (r#"{"type":"fixed","name":"F","size":7}"#, br#"{"a":1}"#, None),
            (r#""null""#, b"", None),
            (r#""boolean""#, b"\x02", Some("a boolean is neither 0 nor 1")),
            (r#""int""#, b"\xff\xff\xff\xff\x0f", None),
            (r#""int""#, b"\xff\xff\xff\xff\x1f", Some("a number is too large for its type")),
            (r#""long""#, b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", None),
            (
                r#""long""#,
                b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x02",
                Some("a number is too large for its type"),
            ),
            (r#"{"type":"enum","name":"E","symbols":["A"]}"#, b"\x02", Some("an enum has no such symbol")),
            (LIST, b"\x04", Some("a union has no such branch")),
            (longs, b"\x03\x04\x02\x02\x02\x02\x00", None),
            (longs, b"\x03\x06\x02\x02\x00", Some("a block does not have the size that it states")),
        ];
        for (schema, body, expected) in cases {
            assert_eq!(cause(schema, body).as_deref(), *expected, "{schema} {body:?}");
        }
    }

    #[test]
    fn a_small_body_or_schema_cannot_ask_for_much_work() {
        let list = |links| [vec![2; links], vec![0]].concat();
        assert_eq!(cause(LIST, &list(400)), None);
        assert!(cause(LIST, &list(1_000_000)).unwrap().contains("nested"));
        let endless =
            r#"{"type":"record","name":"R","fields":[{"name":"a","type":"R"},{"name":"b","type":"R"}]}"#;
        assert!(cause(endless, b"").unwrap().contains("nested"));

        // Each record holds the one before it twice, so the last has 2^60 nulls.
        let mut fields = vec![r#"{"name":"f0","type":{"type":"record","name":"R0","fields":[]}}"#.to_owned()];
        for level in 1..=60 {
            let inner = ["a", "b"].map(|name| format!(r#"{{"name":"{name}","type":"R{}"}}"#, level - 1));
            let record = format!(r#"{{"type":"record","name":"R{level}","fields":[{}]}}"#, inner.join(","));
            fields.push(format!(r#"{{"name":"f{level}","type":{record}}}"#));
        }
        let doubling = format!(r#"{{"type":"record","name":"All","fields":[{}]}}"#, fields.join(","));
        assert_eq!(cause(&doubling, b""), None);

        let mut many = Vec::new();
        put_blocks(&mut many, i64::MAX as usize, |_| {});
        assert!(cause(r#"{"type":"array","items":"null"}"#, &many).unwrap().contains("1,000,000 items"));
        assert_eq!(cause(r#"{"type":"map","values":"null"}"#, &many).as_deref(), Some(CUT_SHORT));
        assert_eq!(cause(r#""bytes""#, &many).as_deref(), Some(CUT_SHORT));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(512))]

        #[test]
        fn what_passes_another_reader_reads_to_its_end(day: i32, text: String, number: i64, damage: u64) {
            let mut body = Vec::new();
            put_long(&mut body, day.into());
            put_blocks(&mut body, 2, |out| {
                out.extend(b"\x02k\x02");
                put_bytes(out, text.as_bytes());
                out.extend(b"\x02l\x04");
                put_long(out, number);
            });
            body.extend(b"\x02\x04\x00\x02\x00aabb\x01ffffdddddddd\x02\xff");
            prop_assert_eq!(cause(EVERY_TYPE, &body), None);

            let damaged = crate::testing::damaged(&body, damage);
            if cause(EVERY_TYPE, &damaged).is_none() {
                let schema = Schema::parse_str(EVERY_TYPE).unwrap();
                let mut rest = &damaged[..];
                GenericDatumReader::builder(&schema).build().unwrap().read_value(&mut rest).unwrap();
                prop_assert!(rest.is_empty());
            }
        }
    }
}
