//! Writes events to a local file, and starts a new one at intervals.

use std::path::PathBuf;
use std::sync::Arc;

use super::SinkPlan;
use super::files::{FilePlan, Format, Limits, Naming, Series};
use crate::config::{BatchSize, Checked, Seconds, Section, Settings, Type, choice, key, nested, settings};
use crate::format::PrefixedSerializerSettings;
use crate::wire::hdfs::Login;

pub const TYPE: Type<dyn SinkPlan> = Type {
    name: "file_roll",
    classes: &["org.apache.flume.sink.RollingFileSink"],
    about: "Writes events to files in a local directory. They count as delivered once they are synced, within about a second.",
    settings: FileRoll::SPECS,
    check: |section| Ok(Arc::new(check(section)?)),
};

const WINDOW: usize = 16;

settings! {
    struct FileRoll {
        /// Where the files go. It is created if need be.
        directory: PathBuf = key("sink.directory"),
        /// Seconds between files; 0 never rolls.
        roll_interval: Seconds = key("sink.rollInterval").default("30"),
        /// Most events in one batch. Batches that are waiting share a write.
        batch_size: BatchSize = key("sink.batchSize").default("100"),
        serializer: PrefixedSerializerSettings = nested(),
        /// `DEFAULT` names files by the sink's start in epoch milliseconds, `ROLLTIME` by the local time of each.
        path_manager: PathManager = key("sink.pathManager").default("DEFAULT"),
        /// Begins each file name.
        prefix: Option<String> = key("sink.pathManager.prefix"),
        /// Ends each file name, after a dot.
        extension: Option<String> = key("sink.pathManager.extension"),
    }
}

#[derive(Clone, Copy, Debug)]
enum PathManager {
    StartTime,
    RollTime,
}

choice!(PathManager {
    "DEFAULT" | "org.apache.flume.formatter.output.DefaultPathManager$Builder" => Self::StartTime,
    "ROLLTIME" | "org.apache.flume.formatter.output.RollTimePathManager$Builder" => Self::RollTime,
});

fn check(section: &mut Section) -> Checked<FilePlan> {
    let settings: FileRoll = section.read()?;
    let serializer = settings.serializer.check(section)?;
    let format = Format::check(section, serializer, None)?;
    let system = section.system().clone();
    Ok(FilePlan {
        target: settings.directory.display().to_string(),
        naming: Naming::Series(Series {
            directory: settings.directory,
            prefix: settings.prefix.unwrap_or_default(),
            suffix: settings.extension.map(|extension| format!(".{extension}")).unwrap_or_default(),
            zone: matches!(settings.path_manager, PathManager::RollTime).then(|| system.time_zone()),
        }),
        limits: Limits {
            batch_size: settings.batch_size.0,
            // If events can be rejected the runner may give back later batches, which must not be written yet.
            window: if format.may_reject() { 1 } else { WINDOW },
            roll_interval: settings.roll_interval.unless_zero(),
            ..Limits::default()
        },
        format,
        login: Login::default(),
        system,
    })
}
