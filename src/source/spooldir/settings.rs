//! The settings, checked.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::config::{
    BatchSize, Checked, Count, Millis, NoEffect, Resource, Section, choice, key, nested, settings,
};
use crate::format::MultilineSettings;
use crate::format::records::{Coding, RecordFormat, RecordSettings, Records};
use crate::java::{Charset, OnBadBytes, Regex};
use crate::source::directories::DirectoryPattern;

settings! {
    pub struct Spooldir {
        /// The directory to read. `*` and `?` are wildcards within a name, and `**` stands for any depth.
        pub directories: DirectoryPattern = key("spoolDir"),
        /// Added to the name of a file that is done. Such names are never read.
        pub suffix: String = key("fileSuffix").default(".COMPLETED"),
        /// `never`, or `immediate` to delete a file that is done.
        pub delete: DeletePolicy = key("deletePolicy").default("never"),
        /// `rename`, or `tracker_dir` to leave a file alone and note it in `trackerDir`.
        pub tracking: TrackingPolicy = key("trackingPolicy").default("rename"),
        /// Where progress is kept, relative to `spoolDir`, or to its part before a wildcard, unless absolute.
        pub tracker_directory: PathBuf = key("trackerDir").default(".flumespool"),
        /// Adds a header with the file's absolute path.
        pub file_header: bool = key("fileHeader").default("false"),
        /// That header's name.
        pub file_header_key: String = key("fileHeaderKey").default("file"),
        /// Adds a header with the file's name.
        pub basename_header: bool = key("basenameHeader").default("false"),
        /// That header's name.
        pub basename_header_key: String = key("basenameHeaderKey").default("basename"),
        /// A regex that a file's whole name must match.
        pub include: Regex = key("includePattern").default("^.*$"),
        /// A regex for the whole names of files and directories to leave alone.
        pub ignore: Regex = key("ignorePattern").default("^$"),
        /// Also reads the directories below. Names that begin with a dot are always left alone.
        pub recursive: bool = key("recursiveDirectorySearch").default("false"),
        /// `oldest`, `youngest` or `random`.
        pub order: ConsumeOrder = key("consumeOrder").default("oldest"),
        /// Milliseconds between listings of the directory.
        pub poll_delay: Millis = key("pollDelay").default("500"),
        /// Milliseconds for which a file must be unchanged before it is read. It must also not be open for writing.
        pub settle_time: Millis = key("settleTime").default("2000"),
        /// Milliseconds for which a file must be unchanged to count as closed, where the system will not say, as for another user's file. Its whole lines are read meanwhile.
        pub close_timeout: Millis = key("closeTimeout").default("30000"),
        /// Milliseconds for which such a file is still looked at once it is done, and not really deleted. If it grows, it is read on.
        pub follow_time: Millis = key("followTime").default("3600000"),
        /// Most events in one put.
        pub batch_size: BatchSize = key("batchSize").default("100"),
        /// The source is woken when there is room.
        _max_backoff: NoEffect = key("maxBackoff"),
        /// The charset of the files. Without it, or one of the other two keys about charsets, bytes pass unchanged.
        input_charset: Option<Charset> = key("inputCharset").more_in_java(),
        /// For a bad byte, or a character that `deserializer.outputCharset` lacks. `FAIL`, the default, stops a file of lines there and sets a record aside. `REPLACE` puts U+FFFD or `?` for it, and `IGNORE` leaves it out.
        on_bad_bytes: Option<OnBadBytes> = key("decodeErrorPolicy"),
        /// Unpacks the files that are gzip, whatever their names.
        pub gzip: bool = key("gzip").default("false"),
        /// `LINE`, `CSV` or `JSON` for [records](records.md), `AVRO` for each datum of a container file, or `BLOB` for a whole file. Where all sinks cut rows, the default is `CSV` or `JSON`. Flume's class names work too.
        pub format: Format = key("deserializer").default("LINE").more_in_java(),
        record_settings: RecordSettings = nested(),
        /// For `AVRO`: `HASH` sets the header `flume.avro.schema.hash`, and `LITERAL` sets `flume.avro.schema.literal`.
        pub schema_header: SchemaHeader = key("deserializer.schemaType").default("HASH"),
        /// For `BLOB`: most bytes in an event. A longer file is split into several. Without it, a file of more than 100,000,000 bytes is a fault.
        pub max_blob_bytes: Option<Count<{ 1 << 30 }>> = key("deserializer.maxBlobLength"),
        pub multiline: MultilineSettings = nested(),
        /// Most characters in an event, unless lines are joined. A longer line is split into several. Without it, lines stay whole.
        pub max_line_length: Option<Count> = key("deserializer.maxLineLength"),
        /// If set, it overrides `deserializer.maxLineLength`.
        pub old_max_line_length: Option<Count> = key("bufferMaxLineLength"),
        /// The charset of the bodies. With `inputCharset`, the default is UTF-8, or for records `deserializer.charset`.
        output_charset: Option<Charset> = key("deserializer.outputCharset").more_in_java(),
        /// A longer line stops its file, with a fault that gives the offset. A longer record goes to the dirty log.
        pub max_line_bytes: Count<{ 1 << 30 }> = key("maxLineBytes").default("33554432"),
        /// Flume ignores it too.
        _buffer_max_lines: NoEffect = key("bufferMaxLines"),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeletePolicy {
    Never,
    Immediate,
}
choice!(DeletePolicy { "never" => Self::Never, "immediate" => Self::Immediate });

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TrackingPolicy {
    Rename,
    TrackerDir,
}
choice!(TrackingPolicy { "rename" => Self::Rename, "tracker_dir" => Self::TrackerDir });

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConsumeOrder {
    Oldest,
    Youngest,
    Random,
}
choice!(ConsumeOrder { "oldest" => Self::Oldest, "youngest" => Self::Youngest, "random" => Self::Random });

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Lines,
    Csv,
    Json,
    Avro,
    Blob,
}
choice!(Format {
    "LINE" | "org.apache.flume.serialization.LineDeserializer$Builder" => Self::Lines,
    "CSV" => Self::Csv,
    "JSON" => Self::Json,
    "AVRO" | "org.apache.flume.serialization.AvroEventDeserializer$Builder" => Self::Avro,
    "BLOB" | "org.apache.flume.sink.solr.morphline.BlobDeserializer$Builder" => Self::Blob,
});

#[derive(Clone, Copy, Debug)]
pub enum SchemaHeader {
    Hash,
    Literal,
}
choice!(SchemaHeader { "HASH" => Self::Hash, "LITERAL" => Self::Literal });

/// The keys that only some deserializers read.
const OWN_KEYS: [(&[Format], &str); 4] = [
    (&[Format::Lines], "deserializer.maxLineLength bufferMaxLineLength"),
    (
        &[Format::Lines, Format::Csv, Format::Json],
        "deserializer.outputCharset inputCharset decodeErrorPolicy multiline.start multiline.continuation",
    ),
    (&[Format::Avro], "deserializer.schemaType"),
    (&[Format::Blob], "deserializer.maxBlobLength"),
];

pub struct Plan {
    pub settings: Arc<Spooldir>,
    /// Present for `CSV` and `JSON`.
    pub records: Option<Records>,
}

impl Spooldir {
    /// What names are relative to.
    pub fn directory(&self) -> &Path {
        &self.directories.base
    }

    pub fn coding(&self) -> Coding {
        // A policy for bad bytes asks for decoding too.
        let input = self.input_charset.or(self.on_bad_bytes.map(|_| Charset::UTF_8));
        Coding {
            input,
            output: self.output_charset,
            on_bad_bytes: self.on_bad_bytes.unwrap_or(OnBadBytes::Fail),
        }
    }
}

pub fn check(section: &mut Section) -> Checked<Plan> {
    let mut spooldir: Spooldir = section.read()?;
    spooldir.multiline.check(section)?;
    for key in OWN_KEYS
        .iter()
        .filter(|(formats, _)| !formats.contains(&spooldir.format))
        .flat_map(|(_, keys)| keys.split(' '))
    {
        section.warn_if_set(key, "has no effect with this deserializer");
    }
    spooldir.max_line_length = spooldir.old_max_line_length.or(spooldir.max_line_length);
    let format = match spooldir.format {
        Format::Csv => RecordFormat::Csv,
        Format::Json => RecordFormat::Json,
        Format::Lines | Format::Avro | Format::Blob => RecordFormat::Line,
    };
    let records =
        spooldir.record_settings.check(section, format, spooldir.coding(), spooldir.max_line_bytes.0)?;
    spooldir.tracker_directory = spooldir.directory().join(&spooldir.tracker_directory);
    if let Some(other) = section.claim(Resource::positions(&spooldir.tracker_directory)) {
        section.warn(
            "trackerDir",
            format!("is that of `{other}` too; one of them uses a directory of its own in it"),
        );
    }
    Ok(Plan { settings: Arc::new(spooldir), records })
}
