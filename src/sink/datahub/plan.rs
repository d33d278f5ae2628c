//! The sink's settings, under the plug-in's keys.

use std::path::PathBuf;
use std::sync::Arc;

use jiff::tz::TimeZone;

use crate::config::{
    BatchSize, Checked, Count, Seconds, Section, Settings, Type, choice, key, nested, settings,
};
use crate::format::fields::{FieldParser, FieldSettings, RowFormat};
use crate::sink::SinkPlan;
use crate::wire::datahub::{Access, ShardIds};

pub const TYPE: Type<dyn SinkPlan> = Type {
    name: "datahub",
    classes: &["com.aliyun.datahub.flume.sink.DatahubSink"],
    about: "Writes to a topic of Alibaba Cloud DataHub. See [DataHub](datahub.md).",
    settings: Datahub::SPECS,
    check,
};

settings! {
    pub struct Datahub {
        pub access: Access = nested(),
        /// The shards to write to. Without it, all that are active, through every split and merge.
        pub shards: Option<ShardIds> = key("datahub.shard.ids"),
        /// Most events in one batch.
        pub batch_size: BatchSize = key("datahub.batchSize").default("1000").lenient(),
        /// Most bytes of events in one batch. A batch is sent in several requests if it needs more than 4 MB.
        pub batch_bytes: Count<{ 1 << 30 }> = key("datahub.maxBufferSize").default("2097152").lenient(),
        /// Seconds to wait for a batch to fill.
        pub batch_timeout: Seconds = key("datahub.batchTimeout").default("5"),
        /// How often failed records are sent again before the fault is raised. They are kept either way.
        pub retries: u16 = key("datahub.retryTimes").default("3"),
        /// Seconds between those tries.
        pub retry_interval: Seconds = key("datahub.retryInterval").default("5"),
        /// Whether a dirty row is set aside. Otherwise the sink stalls on it.
        pub skips_dirty: bool = key("datahub.dirtyDataContinue").default("true"),
        /// Gets the body of each row that goes to the dirty log, one on each line.
        pub dirty_file: PathBuf = key("datahub.dirtyDataFile").default("DataHub-Flume-dirty-file"),
        /// The word for null, in any letter case. `""` makes an empty field null in a STRING column too.
        pub null_value: String = key("datahub.nullValue").default("null"),
        /// Whether an empty field is null in a column other than a STRING. Otherwise its row is dirty.
        pub empty_is_null: bool = key("datahub.emptyIsNull").default("true"),
        /// Whether a TIMESTAMP takes dates as well as microseconds. One without an offset is in the agent's zone.
        pub parses_dates: bool = key("datahub.parseDates").default("true"),
        /// Whether a FLOAT or DOUBLE takes a number with more digits than it can hold. Otherwise its row is dirty.
        pub rounds_floats: bool = key("datahub.roundFloats").default("false"),
        /// `DELIMITED`, `REGEX` or `JSON`, or `BLOB` for a blob topic.
        pub serializer: Serializer = key("serializer"),
        pub fields: FieldSettings = nested(),
    }
}

/// Nothing for blobs.
#[derive(Clone, Copy, Debug)]
pub struct Serializer(Option<RowFormat>);

choice!(Serializer {
    "DELIMITED" | "com.aliyun.datahub.flume.sink.serializer.DelimitedTextSerializer" => Self(Some(RowFormat::Delimited)),
    "REGEX" | "com.aliyun.datahub.flume.sink.serializer.RegexEventSerializer" => Self(Some(RowFormat::Regex)),
    "JSON" | "com.aliyun.datahub.flume.sink.serializer.JsonTextSerializer" => Self(Some(RowFormat::Json)),
    "BLOB" => Self(None),
});

#[derive(Clone)]
pub struct Plan {
    pub settings: Datahub,
    /// Absent for blobs.
    pub parser: Option<FieldParser>,
    /// One for each of the parser's fields. Empty for a field that is skipped.
    pub names: Vec<String>,
    pub zone: TimeZone,
}

fn check(section: &mut Section) -> Checked<Arc<dyn SinkPlan>> {
    let settings: Datahub = section.read()?;
    let (parser, names) = settings.fields.check(
        section,
        settings.serializer.0,
        &[
            "serializer.charset",
            "datahub.nullValue",
            "datahub.emptyIsNull",
            "datahub.parseDates",
            "datahub.roundFloats",
        ],
    )?;
    Ok(Arc::new(Plan { settings, parser, names, zone: section.system().time_zone() }))
}
