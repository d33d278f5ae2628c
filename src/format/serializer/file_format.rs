//! The formats that settings can name, and the serializer that each has for a file.

use super::schema_urls::SchemaUrls;
use super::{Avro, Serializer, Text};
use crate::event::Headers;
use crate::format::avro::Container;
use crate::format::{Codec, SequenceFile, ValueClass};

const SCHEMA_URL_HEADER: &str = "flume.avro.schema.url";
const SCHEMA_LITERAL_HEADER: &str = "flume.avro.schema.literal";

#[derive(Clone, Debug)]
pub enum FileFormat {
    Text(Text),
    Avro { datum: Datum, codec: apache_avro::Codec, block_bytes: usize },
    Sequence(ValueClass, Option<Codec>),
    Compressed(Box<FileFormat>, Codec),
}

/// What an Avro file holds for each event.
#[derive(Clone, Debug)]
pub enum Datum {
    Event,
    /// The body, which is encoded already, by a schema that the event or else the settings name.
    Body {
        urls: SchemaUrls,
        is_checked: bool,
    },
}

/// Where the schema of an event's body is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum SchemaSource<T = String> {
    Literal(T),
    /// One that the settings allow.
    UrlInHeader(T),
    /// Any other, which is read only if it is on the sink's own cluster.
    UnlistedUrl(T),
    UrlInSettings(T),
}

impl SchemaSource<&str> {
    pub fn owned(&self) -> SchemaSource {
        match *self {
            Self::Literal(text) => SchemaSource::Literal(text.to_owned()),
            Self::UrlInHeader(url) => SchemaSource::UrlInHeader(url.to_owned()),
            Self::UnlistedUrl(url) => SchemaSource::UnlistedUrl(url.to_owned()),
            Self::UrlInSettings(url) => SchemaSource::UrlInSettings(url.to_owned()),
        }
    }
}

impl FileFormat {
    /// `None` if the format needs no schema. Events can share a file only if this is the same
    /// for them. Fails with the reason if the event cannot be written at all.
    pub fn schema_source<'a>(
        &'a self,
        headers: &'a Headers,
    ) -> Result<Option<SchemaSource<&'a str>>, &'static str> {
        let urls = match self {
            Self::Avro { datum: Datum::Body { urls, .. }, .. } => urls,
            Self::Compressed(inner, _) => return inner.schema_source(headers),
            _ => return Ok(None),
        };
        let in_header = |url| {
            if urls.allows(url) { SchemaSource::UrlInHeader(url) } else { SchemaSource::UnlistedUrl(url) }
        };
        (headers.get(SCHEMA_URL_HEADER).map(in_header))
            .or_else(|| headers.get(SCHEMA_LITERAL_HEADER).map(SchemaSource::Literal))
            .or_else(|| urls.fallback.as_deref().map(SchemaSource::UrlInSettings))
            .map(Some)
            .ok_or(
                "no schema: there is no flume.avro.schema.url or .literal header, and no schemaURL setting",
            )
    }

    pub fn needs_schema(&self) -> bool {
        self.schema_source(&Headers::default()) != Ok(None)
    }

    /// Whether a body that does not fit its schema is to be kept out of the file.
    pub fn checks_bodies(&self) -> bool {
        match self {
            Self::Compressed(inner, _) => inner.checks_bodies(),
            _ => matches!(self, Self::Avro { datum: Datum::Body { is_checked: true, .. }, .. }),
        }
    }

    /// Whether it writes the time of each event, so that a `timestamp` header must be readable.
    pub fn writes_timestamps(&self) -> bool {
        matches!(self, Self::Sequence(..))
    }

    /// Whether a file can be cut after any line feed.
    pub fn is_lines(&self) -> bool {
        matches!(self, Self::Text(text) if text.append_newline)
    }

    /// What ends a file whose serializer is gone, as after a kill.
    pub fn trailer(&self) -> &'static [u8] {
        if let Self::Compressed(_, codec) = self { codec.trailer() } else { &[] }
    }

    /// `schema` is what [`Self::schema_source`] led to.
    pub fn serializer(&self, schema: Option<String>) -> Box<dyn Serializer> {
        match *self {
            Self::Text(text) => Box::new(text),
            Self::Avro { codec, block_bytes, .. } => {
                Box::new(Avro { container: Container::new(codec, block_bytes), body_schema: schema })
            }
            Self::Sequence(values, codec) => Box::new(SequenceFile::new(values, codec)),
            Self::Compressed(ref inner, codec) => codec.around(inner.serializer(schema)),
        }
    }
}

#[cfg(test)]
mod tests {
    use apache_avro::types::Value;
    use proptest::prelude::*;

    use super::*;
    use crate::event::{Batch, Event};
    use crate::format::{NamedSerializer, SerializerSettings};
    use crate::testing::{any_batch, seeded, with_section};

    fn serializer(settings: &str) -> FileFormat {
        let named = with_section(settings, |section| section.read::<SerializerSettings>()?.check(section));
        let Ok(NamedSerializer::BuiltIn(format)) = named.0 else { panic!("{settings}") };
        format
    }

    fn file(format: &FileFormat, schema: Option<&str>, batch: &Batch) -> Vec<u8> {
        let mut serializer = format.serializer(schema.map(String::from));
        let mut file = Vec::new();
        serializer.begin(&mut file).unwrap();
        serializer.write(&Vec::from_iter(batch.iter()), &mut file).unwrap();
        serializer.end(&mut file).unwrap();
        file
    }

    fn read(file: &[u8]) -> Vec<Value> {
        apache_avro::Reader::new(file).unwrap().map(Result::unwrap).collect()
    }

    #[test]
    fn text_with_and_without_headers() {
        let headers = Headers::from_iter([("b", "2"), ("a", "1")]);
        let batch = Batch::from_iter([Event { headers: &headers, body: b"x" }]);
        assert_eq!(file(&serializer("serializer.appendNewline=false"), None, &batch), b"x");
        assert_eq!(file(&serializer("serializer=header_and_text"), None, &batch), b"{a=1, b=2} x\n");
    }

    #[test]
    fn bodies_go_under_the_schema_that_a_header_or_else_the_settings_name() {
        let class = "serializer=org.apache.flume.sink.hdfs.AvroEventSerializer$Builder";
        let with_default = serializer(&format!("{class}\nserializer.schemaURL=file:///s"));
        let none = Headers::default();
        let literal = Headers::from_iter([(SCHEMA_LITERAL_HEADER, "l")]);
        let both = literal.with(SCHEMA_URL_HEADER, "u");
        assert_eq!(
            [&none, &literal, &both].map(|headers| with_default.schema_source(headers).unwrap().unwrap()),
            [
                SchemaSource::UrlInSettings("file:///s"),
                SchemaSource::Literal("l"),
                SchemaSource::UnlistedUrl("u")
            ]
        );
        assert!(serializer(class).schema_source(&none).is_err());
        let written = file(&with_default, Some(r#""long""#), &Batch::of_bodies([[2], [3]]));
        assert_eq!(read(&written), [Value::Long(1), Value::Long(-2)]);
    }

    #[test]
    fn a_compressed_file_has_its_head_in_the_first_piece_and_ends_with_the_trailer() {
        let compressed = |settings, codec| FileFormat::Compressed(Box::new(serializer(settings)), codec);
        let batch = Batch::of_bodies(["abc"]);
        let lzop = file(&compressed("", Codec::Lzop), None, &batch);
        assert_eq!(lzop, [&Codec::Lzop.head()[..], b"\0\0\0\x04\0\0\0\x04abc\n\0\0\0\0"].concat());
        let gzip = file(&compressed("serializer=avro_event", Codec::Gzip), None, &batch);
        let first_member = flate2::read::GzDecoder::new(&gzip[..]);
        assert_eq!(apache_avro::Reader::new(first_member).unwrap().map(Result::unwrap).count(), 1);
    }

    proptest! {
        #![proptest_config(seeded(24))]

        #[test]
        fn another_reader_gets_every_event_back(batch in any_batch(), codec in "null|deflate|snappy|bzip2") {
            let settings = format!("serializer=avro_event\nserializer.compressionCodec={codec}\nserializer.syncIntervalBytes=500");
            let expected = batch.iter().map(|event| {
                let headers = event.headers.iter().map(|(name, value)| (name.to_owned(), value.into()));
                Value::Record(vec![("headers".into(), Value::Map(headers.collect())), ("body".into(), Value::Bytes(event.body.into()))])
            });
            prop_assert_eq!(read(&file(&serializer(&settings), None, &batch)), expected.collect::<Vec<_>>());
        }
    }
}
