//! Writes events to files in HDFS or on the local disk, under paths that the events decide.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;

use super::files::{FilePlan, Format, Limits, MAX_WINDOW, Naming, PathPattern, Scheme, directory_of};
use super::{Deadlines, SinkPlan};
use crate::config::{
    BatchSize, Checked, Count, NoEffect, Seconds, Section, Settings, Type, Value, choice, key, nested,
    settings,
};
use crate::format::{Calendar, Codec, FileFormat, Rounding, SerializerSettings, Template, ValueClass};
use crate::text::excerpt;
use crate::wire::hdfs::Login;
use crate::wire::keytab::Keytab;

/// Stands for no limit, and can still be added to a clock.
const A_YEAR: Duration = Duration::from_secs(365 * 86_400);

pub const TYPE: Type<dyn SinkPlan> = Type {
    name: "hdfs",
    classes: &["org.apache.flume.sink.hdfs.HDFSEventSink"],
    about: "Writes events to files in HDFS or on the local disk. An input is let go only once its events are synced.",
    settings: Hdfs::SPECS,
    check: |section| Ok(Arc::new(check(section)?)),
};

settings! {
    struct Hdfs {
        names: Names = nested(),
        limits: LimitSettings = nested(),
        content: Content = nested(),
        identity: Identity = nested(),
        /// Timers need no threads.
        _roll_timer_pool_size: NoEffect = key("hdfs.rollTimerPoolSize"),
        /// No `.crc` file is ever written beside a local file.
        _use_raw_local_file_system: NoEffect = key("hdfs.useRawLocalFileSystem"),
    }
}

settings! {
    struct Names {
        /// The directory, with escapes: `hdfs://...`, `file://...`, or a path in the default file system.
        path: String = key("hdfs.path"),
        /// Begins each file name, with escapes.
        file_prefix: Template = key("hdfs.filePrefix").default("FlumeData"),
        /// Ends each file name, in place of the codec's extension. No dot is added.
        file_suffix: Option<String> = key("hdfs.fileSuffix"),
        /// Goes before the name while the file is open.
        in_use_prefix: Option<String> = key("hdfs.inUsePrefix"),
        /// Goes after the name while the file is open.
        in_use_suffix: String = key("hdfs.inUseSuffix").default(".tmp"),
        /// Leaves `inUseSuffix` out.
        empty_in_use_suffix: bool = key("hdfs.emptyInUseSuffix").default("false"),
        /// Takes the time of the escapes from the agent's clock, and not from the `timestamp` header.
        use_local_time: bool = key("hdfs.useLocalTimeStamp").default("false"),
        /// The zone of the escapes. Without it, the agent's is used.
        time_zone: Option<String> = key("hdfs.timeZone"),
        /// Rounds the time of the escapes down.
        round: bool = key("hdfs.round").default("false"),
        /// `second`, `minute` or `hour`.
        round_unit: String = key("hdfs.roundUnit").default("second"),
        /// Rounds to a multiple of this, which is at most 60, or 24 for hours.
        round_value: String = key("hdfs.roundValue").default("1"),
    }
}

settings! {
    struct LimitSettings {
        /// Seconds after which a file is closed; 0 is never.
        roll_interval: Seconds = key("hdfs.rollInterval").default("30"),
        /// Bytes of bodies, before compression, after which a new file begins; 0 is no limit.
        roll_size: i64 = key("hdfs.rollSize").default("1024"),
        /// Events after which a new file begins; 0 is no limit.
        roll_count: i64 = key("hdfs.rollCount").default("10"),
        /// Seconds without an event after which a file is closed; 0 is never.
        idle_timeout: Seconds = key("hdfs.idleTimeout").default("0"),
        /// A file is closed when it loses a DataNode and has fewer than this left. Without it, the file's replication counts.
        min_replicas: Option<u32> = key("hdfs.minBlockReplicas"),
        /// Most open files. The one that was used longest ago is closed first.
        max_open_files: Count = key("hdfs.maxOpenFiles").default("5000"),
        /// Most events in one batch. Up to 32 batches share a sync.
        batch_size: BatchSize = key("hdfs.batchSize").default("100"),
        /// Most files that are written or closed at the same time, up to 64.
        threads: Count = key("hdfs.threadsPoolSize").default("10"),
        /// Milliseconds that a call to a cluster may take; 0 is no limit.
        call_timeout: i64 = key("hdfs.callTimeout").default("30000"),
        /// A file that cannot be closed is tried for so many `retryInterval`s, and then at the next start; 0 is for ever.
        close_tries: i64 = key("hdfs.closeTries").default("0"),
        /// Most seconds between those tries; 0 makes only one.
        retry_interval: Seconds = key("hdfs.retryInterval").default("180"),
    }
}

settings! {
    struct Content {
        /// `SequenceFile`, `DataStream` or `CompressedStream`.
        file_type: FileType = key("hdfs.fileType").default("SequenceFile"),
        /// `gzip`, `default`, `deflate`, `bzip2`, `snappy`, `lz4`, `lzo` or `lzop`, or the name of its class.
        codec: Option<Codec> = key("hdfs.codeC").more_in_java(),
        /// The values of a SequenceFile: `Writable` or `Text`.
        write_format: String = key("hdfs.writeFormat").default("Writable"),
        serializer: SerializerSettings = nested(),
    }
}

settings! {
    struct Identity {
        /// Logs in to Kerberos as this. `_HOST` stands for this host's name.
        principal: Option<String> = key("hdfs.kerberosPrincipal"),
        /// Holds the key of that principal.
        keytab: Option<PathBuf> = key("hdfs.kerberosKeytab"),
        /// Writes on behalf of this user.
        proxy_user: Option<String> = key("hdfs.proxyUser"),
    }
}

#[derive(Clone, Copy, Debug)]
enum FileType {
    Sequence,
    Data,
    Compressed,
}

choice!(FileType {
    "SequenceFile" => Self::Sequence,
    "DataStream" => Self::Data,
    "CompressedStream" => Self::Compressed,
});

impl LimitSettings {
    fn limits(self) -> Limits {
        let call_timeout = unless_off(self.call_timeout).map_or(A_YEAR, Duration::from_millis).min(A_YEAR);
        let slow_call = call_timeout.max(Duration::from_secs(30));
        let retries = unless_off(self.close_tries).and_then(|tries| (tries - 1).try_into().ok());
        Limits {
            batch_size: self.batch_size.0,
            window: MAX_WINDOW,
            piece_bytes: 1 << 20,
            roll_interval: self.roll_interval.unless_zero(),
            idle_timeout: self.idle_timeout.unless_zero(),
            roll_size: unless_off(self.roll_size).unwrap_or(u64::MAX),
            roll_count: unless_off(self.roll_count).unwrap_or(u64::MAX),
            min_replicas: self.min_replicas.map(|count| count as usize),
            max_open_files: self.max_open_files.0,
            files_at_once: self.threads.0.min(self.max_open_files.0).min(64),
            call_timeout,
            // Each call has its own limit, and one batch can make thousands of files.
            deadlines: Deadlines { prepare: slow_call * 2, deliver: slow_call * 60 },
            close_deadline: Duration::from_secs(60),
            retry_interval: self.retry_interval.unless_zero().unwrap_or(Duration::from_secs(60)),
            retry_for: self.retry_interval.0.saturating_mul(retries.unwrap_or(u32::MAX)),
            recovery_wait: (call_timeout * 4).clamp(Duration::from_secs(20), Duration::from_secs(600)),
            ..Limits::default()
        }
    }
}

fn unless_off(number: i64) -> Option<u64> {
    (number > 0).then_some(number as u64)
}

fn check(section: &mut Section) -> Checked<FilePlan> {
    let Hdfs { names, limits, content, identity, .. } = section.read()?;
    warn_of_small_files(section);
    let target = names.path.clone();
    let pattern = names.check(section, content.codec.map_or("", Codec::extension));
    let format = content.check(section);
    let login = identity.check(section);
    Ok(FilePlan {
        target,
        naming: Naming::Pattern(pattern?),
        format: format?,
        limits: limits.limits(),
        login: login?,
        system: section.system().clone(),
    })
}

fn warn_of_small_files(section: &mut Section) {
    let defaults = [("hdfs.rollCount", "10 events"), ("hdfs.rollSize", "1,024 bytes")];
    for (key, amount) in defaults {
        if section.text(key).is_none() {
            section.warn(key, format!("is not set, so a new file begins every {amount}; 0 turns that off"));
        }
    }
}

impl Names {
    fn check(self, section: &mut Section, extension: &str) -> Checked<PathPattern> {
        let split = Scheme::split(&self.path).and_then(|(scheme, path)| {
            let path = format!("{path}/");
            let directory = directory_of(Template::parse(&path)?.fixed_start()).to_owned();
            Ok((scheme, Template::parse(&path[directory.len()..])?, directory))
        });
        let (scheme, subdirectory, directory) = split.map_err(|cause| {
            section.error("hdfs.path", format!("is `{}`, which {cause}", excerpt(&self.path)))
        })?;
        if self.path.starts_with("%{") {
            section.warn(
                "hdfs.path",
                "begins with a header, so it is relative; no header can name a root or a host",
            );
        }
        for (key, template) in [("hdfs.path", &subdirectory), ("hdfs.filePrefix", &self.file_prefix)] {
            for letter in template.unknown_escapes() {
                section.warn(
                    key,
                    format!("has `%{letter}`, which is not an escape; as in Flume, it is left out"),
                );
            }
            if template.as_written().split('/').any(|part| part == "..") {
                return Err(section.error(key, "has `..` below the fixed directory, which no name may leave"));
            }
        }
        let calendar = Calendar { zone: self.zone(section), rounding: self.rounding(section)? };
        Ok(PathPattern {
            scheme,
            directory,
            subdirectory,
            prefix: self.file_prefix,
            suffix: self.file_suffix.unwrap_or_else(|| extension.into()),
            in_use_prefix: self.in_use_prefix.unwrap_or_default(),
            in_use_suffix: if self.empty_in_use_suffix { String::new() } else { self.in_use_suffix },
            calendar,
            use_local_time: self.use_local_time,
        })
    }

    fn zone(&self, section: &mut Section) -> TimeZone {
        let Some(id) = &self.time_zone else { return section.system().time_zone() };
        crate::java::time_zone(id).unwrap_or_else(|| {
            section.warn(
                "hdfs.timeZone",
                format!("is `{}`, which is not a zone; as in Flume, GMT is used", excerpt(id)),
            );
            TimeZone::UTC
        })
    }

    fn rounding(&self, section: &mut Section) -> Checked<Option<Rounding>> {
        if !self.round {
            if self.round_value != "1" || self.round_unit != "second" {
                section.warn("hdfs.round", "is not true, so roundUnit and roundValue have no effect");
            }
            return Ok(None);
        }
        let (rounding, most): (fn(i8) -> Rounding, _) = match self.round_unit.to_ascii_lowercase().as_str() {
            "second" => (Rounding::Seconds, 60),
            "minute" => (Rounding::Minutes, 60),
            "hour" => (Rounding::Hours, 24),
            _ => {
                let cause = "is not second, minute or hour; as in Flume, nothing is rounded";
                section.warn("hdfs.roundUnit", format!("is `{}`, which {cause}", excerpt(&self.round_unit)));
                return Ok(None);
            }
        };
        match self.round_value.parse() {
            Ok(step) if (1..=most).contains(&step) => Ok(Some(rounding(step))),
            _ => Err(section.error(
                "hdfs.roundValue",
                format!("is `{}`, which is not from 1 to {most}", excerpt(&self.round_value)),
            )),
        }
    }
}

impl Content {
    fn check(self, section: &mut Section) -> Checked<Format> {
        match (self.file_type, self.codec) {
            (FileType::Data, Some(_)) => Err(section
                .error("hdfs.codeC", "is set, but a DataStream is not compressed; use CompressedStream")),
            (FileType::Compressed, None) => Err(section.missing("hdfs.codeC")),
            (FileType::Data | FileType::Compressed, codec) => {
                let serializer = self.serializer.check(section)?;
                Format::check(section, serializer, codec)
            }
            (FileType::Sequence, Some(Codec::Lzop)) => Err(section.error(
                "hdfs.codeC",
                "is lzop, which a SequenceFile cannot hold; use lzo, or CompressedStream",
            )),
            (FileType::Sequence, codec) => {
                for key in section.entries().keys().filter(|key| key.starts_with("serializer")) {
                    section.warn(key, "has no effect, because hdfs.fileType is SequenceFile");
                }
                let values = ValueClass::parse(&self.write_format).map_err(|cause| {
                    section.error(
                        "hdfs.writeFormat",
                        format!("is `{}`, which {cause}{}", excerpt(&self.write_format), section.java_hint()),
                    )
                })?;
                Ok(Format::BuiltIn(FileFormat::Sequence(values, codec)))
            }
        }
    }
}

impl Identity {
    fn check(self, section: &mut Section) -> Checked<Login> {
        if let (Some(principal), Some(file)) = (&self.principal, &self.keytab) {
            section.watch("hdfs.kerberosKeytab", Keytab::new(principal.clone(), file.clone()));
        }
        match (self.principal, self.keytab) {
            (Some(_), None) => Err(section.missing("hdfs.kerberosKeytab")),
            (None, Some(_)) => Err(section.missing("hdfs.kerberosPrincipal")),
            (principal, keytab) => Ok(Login { kerberos: principal.zip(keytab), proxy_user: self.proxy_user }),
        }
    }
}
