//! The serializer's keys, which the HDFS sink has as they are and file_roll under `sink.`.

use apache_avro::Codec;

use super::Text;
use super::file_format::{Datum, FileFormat};
use super::schema_urls::{SchemaUrls, UrlPrefixes};
use crate::config::{Checked, Count, Hidden, Section, StrictBool, Value, choice, key, settings};
use crate::text::excerpt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Name {
    Text,
    HeaderAndText,
    AvroEvent,
    AvroBody,
}

choice!(Name {
    "TEXT" | "org.apache.flume.serialization.BodyTextEventSerializer$Builder" => Self::Text,
    "HEADER_AND_TEXT" | "org.apache.flume.serialization.HeaderAndBodyTextEventSerializer$Builder" => Self::HeaderAndText,
    "AVRO_EVENT" | "org.apache.flume.serialization.FlumeEventAvroEventSerializer$Builder" => Self::AvroEvent,
    "org.apache.flume.sink.hdfs.AvroEventSerializer$Builder" => Self::AvroBody,
});

macro_rules! serializer_settings {
    ($name:ident, $key:literal) => {
        settings! {
            pub struct $name {
                /// `TEXT`, `HEADER_AND_TEXT`, `AVRO_EVENT`, or `org.apache.flume.sink.hdfs.AvroEventSerializer$Builder` for bodies that are Avro already.
                name: String = key($key).default("TEXT"),
                /// Ends each event of text with a line feed.
                append_newline: bool = key(concat!($key, ".appendNewline")).default("true"),
                /// Of Avro's blocks: `null`, `deflate`, `snappy` or `bzip2`.
                codec: String = key(concat!($key, ".compressionCodec")).default("null"),
                /// Bytes at which an Avro block ends. It also ends with each write.
                block_bytes: Count<{ 1 << 30 }> = key(concat!($key, ".syncIntervalBytes")).default("2048000"),
                /// The schema of Avro bodies whose headers name none.
                schema_url: Option<Hidden> = key(concat!($key, ".schemaURL")),
                /// Prefixes of the further URLs that the header `flume.avro.schema.url` may name, separated by blanks.
                schema_prefixes: Option<UrlPrefixes> = key(concat!($key, ".allowedSchemaURLs")),
                /// An Avro body that is not one datum of its schema is dirty. With `false` it is written, and spoils its file.
                checks_bodies: StrictBool = key(concat!($key, ".checkBodies")).default("true"),
            }
        }

        impl $name {
            pub fn check(self, section: &mut Section) -> Checked<FileFormat> {
                let Self {
                    name,
                    append_newline,
                    codec,
                    block_bytes: Count(block_bytes),
                    schema_url,
                    schema_prefixes,
                    checks_bodies: StrictBool(is_checked),
                } = self;
                let (datum, unused): (_, &[_]) = match check_name(section, $key, &name)? {
                    name @ (Name::Text | Name::HeaderAndText) => {
                        warn_of_unused(
                            section,
                            $key,
                            &[
                                "compressionCodec",
                                "syncIntervalBytes",
                                "schemaURL",
                                "allowedSchemaURLs",
                                "checkBodies",
                            ],
                        );
                        let with_headers = name == Name::HeaderAndText;
                        return Ok(FileFormat::Text(Text { with_headers, append_newline }));
                    }
                    Name::AvroEvent => {
                        (Datum::Event, &["appendNewline", "schemaURL", "allowedSchemaURLs", "checkBodies"])
                    }
                    Name::AvroBody => {
                        let urls = SchemaUrls::check(section, schema_url, schema_prefixes);
                        (Datum::Body { urls, is_checked }, &["appendNewline"])
                    }
                };
                warn_of_unused(section, $key, unused);
                let codec = check_codec(section, concat!($key, ".compressionCodec"), &codec)?;
                Ok(FileFormat::Avro { datum, codec, block_bytes })
            }
        }
    };
}

serializer_settings!(SerializerSettings, "serializer");
serializer_settings!(PrefixedSerializerSettings, "sink.serializer");

fn check_name(section: &mut Section, key: &str, name: &str) -> Checked<Name> {
    Name::parse(name).map_err(|cause| {
        let class = if name.contains('.') { "is a Java class that flumen does not have, and " } else { "" };
        section.error(key, format!("is `{}`, which {class}{cause}", excerpt(name)))
    })
}

fn check_codec(section: &mut Section, key: &str, name: &str) -> Checked<Codec> {
    match name {
        "null" => Ok(Codec::Null),
        "deflate" => Ok(Codec::Deflate(Default::default())),
        "snappy" => Ok(Codec::Snappy),
        "bzip2" => Ok(Codec::Bzip2(Default::default())),
        "xz" | "zstandard" => {
            let cause = "flumen does not have; use deflate, snappy or bzip2";
            Err(section.error(key, format!("is `{name}`, which {cause}{}", section.java_hint())))
        }
        _ => {
            let cause = "is not deflate, snappy or bzip2, in lower case; as in Flume, nothing is compressed";
            section.warn(key, format!("is `{}`, which {cause}", excerpt(name)));
            Ok(Codec::Null)
        }
    }
}

fn warn_of_unused(section: &mut Section, key: &str, options: &[&str]) {
    for option in options.iter().map(|option| format!("{key}.{option}")) {
        section.warn_if_set(&option, "has no effect with this serializer");
    }
}
