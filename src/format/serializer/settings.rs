//! The serializer's keys, which the HDFS sink has as they are and file_roll under `sink.`.

use apache_avro::Codec;

use super::Text;
use super::file_format::{Datum, FileFormat};
use super::schema_urls::{SchemaUrls, UrlPrefixes};
use crate::config::{
    Checked, Count, Hidden, Invalid, Section, Setting, Settings, Spec, StrictBool, Value, choice, key,
    nested, settings,
};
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

/// What the settings name.
pub enum NamedSerializer {
    BuiltIn(FileFormat),
    Other(OtherSerializer),
}

/// A name that is not built in. It may be that of a Java class.
pub struct OtherSerializer {
    pub key: &'static str,
    pub name: String,
    pub holds_back: Option<bool>,
    why_unknown: String,
}

impl OtherSerializer {
    pub fn refuse(&self, section: &mut Section) -> Invalid {
        section.error(self.key, format!("is `{}`, which {}", excerpt(&self.name), self.why_unknown))
    }
}

/// The options of the built-in serializers. To a class the same keys mean whatever it makes of them, so they are not read.
#[derive(Clone, Debug)]
struct IfBuiltIn<T>(Option<T>);

macro_rules! serializer_settings {
    ($name:ident, $options:ident, $key:literal) => {
        settings! {
            pub struct $name {
                /// `TEXT`, `HEADER_AND_TEXT`, `AVRO_EVENT`, or `org.apache.flume.sink.hdfs.AvroEventSerializer$Builder` for bodies that are Avro already. Any other builder's class runs in Java, and gets the keys under this one.
                name: String = key($key).default("TEXT"),
                options: IfBuiltIn<$options> = nested(),
                /// Whether a Java serializer keeps events to itself past `flush()`. They are then delivered only when their file is closed, which is done within seconds. Without this, flumen finds out.
                holds_back: Option<StrictBool> = key(concat!($key, ".holdsBack")),
            }
        }

        impl Setting for IfBuiltIn<$options> {
            const NESTED: &'static [Spec] = $options::SPECS;

            fn read(section: &mut Section, spec: &Spec) -> Checked<Self> {
                // A name that a config filter has yet to give stands for the default.
                let is_built_in = |name: &str| name.starts_with('$') || Name::parse(name).is_ok();
                let is_read = section.text($key).is_none_or(is_built_in);
                is_read.then(|| $options::read(section, spec)).transpose().map(Self)
            }
        }

        settings! {
            struct $options {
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
            pub fn check(self, section: &mut Section) -> Checked<NamedSerializer> {
                let Self { name, options: IfBuiltIn(options), holds_back } = self;
                match Name::parse(&name) {
                    Ok(name) => {
                        warn_of_unused(section, $key, &["holdsBack"]);
                        options.ok_or(Invalid)?.check(section, name).map(NamedSerializer::BuiltIn)
                    }
                    Err(why_unknown) => {
                        let holds_back = holds_back.map(|StrictBool(holds_back)| holds_back);
                        Ok(NamedSerializer::Other(OtherSerializer { key: $key, name, holds_back, why_unknown }))
                    }
                }
            }
        }

        impl $options {
            fn check(self, section: &mut Section, name: Name) -> Checked<FileFormat> {
                let Self {
                    append_newline,
                    codec,
                    block_bytes: Count(block_bytes),
                    schema_url,
                    schema_prefixes,
                    checks_bodies: StrictBool(is_checked),
                } = self;
                let (datum, unused): (_, &[_]) = match name {
                    Name::Text | Name::HeaderAndText => {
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

serializer_settings!(SerializerSettings, Options, "serializer");
serializer_settings!(PrefixedSerializerSettings, PrefixedOptions, "sink.serializer");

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
