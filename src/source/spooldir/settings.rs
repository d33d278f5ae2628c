//! The settings, checked.

use std::path::{Path, PathBuf};

use crate::config::{
    BatchSize, Checked, Count, Millis, NoEffect, Resource, Section, choice, key, nested, settings,
};
use crate::format::MultilineSettings;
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
        /// Most events in one put.
        pub batch_size: BatchSize = key("batchSize").default("100"),
        /// The source is woken when there is room.
        _max_backoff: NoEffect = key("maxBackoff"),
        /// The charset of the files.
        pub input_charset: Charset = key("inputCharset").default("UTF-8"),
        /// `FAIL` stops a file at a bad byte, `REPLACE` puts U+FFFD for it, and `IGNORE` leaves it out.
        pub on_bad_bytes: OnBadBytes = key("decodeErrorPolicy").default("FAIL"),
        /// Unpacks the files that are gzip, whatever their names.
        pub gzip: bool = key("gzip").default("false"),
        /// `LINE`, `AVRO` for each datum of a container file, or `BLOB` for a whole file. Flume's class names work too.
        pub format: Format = key("deserializer").default("LINE"),
        /// For `AVRO`: `HASH` sets the header `flume.avro.schema.hash`, and `LITERAL` sets `flume.avro.schema.literal`.
        pub schema_header: SchemaHeader = key("deserializer.schemaType").default("HASH"),
        /// For `BLOB`: most bytes in an event. A longer file is split into several.
        pub max_blob_bytes: Count<{ 1 << 30 }> = key("deserializer.maxBlobLength").default("100000000"),
        pub multiline: MultilineSettings = nested(),
        /// Most characters in an event, unless lines are joined. A longer line is split into several, as in Flume.
        pub max_line_length: Count = key("deserializer.maxLineLength").default("2048"),
        /// If set, it overrides `deserializer.maxLineLength`.
        pub old_max_line_length: Option<Count> = key("bufferMaxLineLength"),
        /// The charset of the bodies.
        pub output_charset: Charset = key("deserializer.outputCharset").default("UTF-8"),
        /// A longer line stops its file, with a fault that gives the offset.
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
    Avro,
    Blob,
}
choice!(Format {
    "LINE" | "org.apache.flume.serialization.LineDeserializer$Builder" => Self::Lines,
    "AVRO" | "org.apache.flume.serialization.AvroEventDeserializer$Builder" => Self::Avro,
    "BLOB" | "org.apache.flume.sink.solr.morphline.BlobDeserializer$Builder" => Self::Blob,
});

#[derive(Clone, Copy, Debug)]
pub enum SchemaHeader {
    Hash,
    Literal,
}
choice!(SchemaHeader { "HASH" => Self::Hash, "LITERAL" => Self::Literal });

/// The keys that only one deserializer reads.
const OWN_KEYS: [(Format, &str); 3] = [
    (
        Format::Lines,
        "deserializer.maxLineLength deserializer.outputCharset inputCharset decodeErrorPolicy \
         multiline.start multiline.continuation",
    ),
    (Format::Avro, "deserializer.schemaType"),
    (Format::Blob, "deserializer.maxBlobLength"),
];

impl Spooldir {
    /// What names are relative to.
    pub fn directory(&self) -> &Path {
        &self.directories.base
    }
}

pub fn check(section: &mut Section) -> Checked<Spooldir> {
    let mut spooldir: Spooldir = section.read()?;
    spooldir.multiline.check(section)?;
    for key in
        OWN_KEYS.iter().filter(|(format, _)| *format != spooldir.format).flat_map(|(_, keys)| keys.split(' '))
    {
        section.warn_if_set(key, "has no effect with this deserializer");
    }
    spooldir.max_line_length = spooldir.old_max_line_length.unwrap_or(spooldir.max_line_length);
    spooldir.tracker_directory = spooldir.directory().join(&spooldir.tracker_directory);
    if let Some(other) = section.claim(Resource::positions(&spooldir.tracker_directory)) {
        section.warn(
            "trackerDir",
            format!("is that of `{other}` too; one of them uses a directory of its own in it"),
        );
    }
    Ok(spooldir)
}
