//! How far each unfinished file is safe, and the marking of files that are done.
//!
//! Our own record covers every file that is under way, with checks of content. Flume's, which
//! knows of one file, is read and written too, so that users can switch both ways.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use apache_avro::types::Value;
use apache_avro::{Reader, Schema, Writer};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::listing::Stamp;
use super::{DeletePolicy, Spooldir, TrackingPolicy};
use crate::channel::Receipt;
use crate::fault::{Fault, FaultContext};
use crate::files;
use crate::source::frontier::{self, Frontier};
use crate::source::mark::Mark;
use crate::source::tracker::{Tracker, furthest_behind};
use crate::status::{Position, Probe};

const OWN_RECORD: &str = ".flumen-positions.json";
const FLUME_RECORD: &str = ".flumespool-main.meta";
const VERSION: u32 = 1;

static FLUME_SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
    let text = r#"{"type":"record","name":"TransferStateFileMeta","namespace":"org.apache.flume.serialization",
        "fields":[{"name":"offset","type":"long"}]}"#;
    Schema::parse_str(text).expect("a valid schema")
});

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    /// By path below the spool directory.
    #[serde(default)]
    files: BTreeMap<String, Mark>,
}

pub struct Progress {
    pub frontier: Frontier<Mark>,
    pub read: Mark,
    /// Unknown until the file is opened, and for gzip, whose offsets count unpacked bytes.
    pub end: Option<u64>,
    /// Set once all of the file, as it was with this stamp, has been put.
    pub read_whole: Option<Stamp>,
}

impl Progress {
    pub fn at(mark: Mark) -> Arc<Mutex<Self>> {
        Arc::new(Mutex::new(Self { frontier: Frontier::new(mark), read: mark, end: None, read_whole: None }))
    }
}

impl AsMut<Frontier<Mark>> for Progress {
    fn as_mut(&mut self) -> &mut Frontier<Mark> {
        &mut self.frontier
    }
}

pub struct SpoolTracker {
    pub settings: Mutex<Arc<Spooldir>>,
    /// By path below the spool directory.
    pub files: Mutex<BTreeMap<PathBuf, Arc<Mutex<Progress>>>>,
    /// Held by the one reader.
    pub reading: Mutex<()>,
    changed: Arc<Notify>,
    /// What was written last, so that an idle source writes nothing.
    saved: Mutex<Option<BTreeMap<String, Mark>>>,
}

impl SpoolTracker {
    /// A record that is empty or damaged counts as absent: the worst outcome is a file read twice.
    pub fn load(settings: &Arc<Spooldir>, probe: &Probe) -> Result<Self, Fault> {
        let read = |name| {
            let path = settings.tracker_directory.join(name);
            files::if_present(fs::read(&path)).context("read", path.display())
        };
        let warn = |name| {
            probe.warn(&format!(
                "found its {name} damaged; a file that was under way may be read from the start"
            ))
        };
        let own =
            read(OWN_RECORD)?.map(|bytes| files::parse_versioned::<Record>(&bytes, VERSION)).transpose();
        let own = own.context("read", settings.tracker_directory.join(OWN_RECORD).display())?;
        let own = own.and_then(|parsed| parsed.inspect_err(|_| warn(OWN_RECORD)).ok());
        let mut marks: BTreeMap<PathBuf, Mark> =
            own.into_iter().flat_map(|record| record.files).map(|(name, mark)| (name.into(), mark)).collect();
        match read(FLUME_RECORD)?.map(|bytes| read_flume_record(&bytes)) {
            Some(Some((path, offset))) => {
                if let (Ok(name), Ok(file)) = (path.strip_prefix(settings.directory()), File::open(&path)) {
                    let is_news = marks
                        .get(name)
                        .is_none_or(|own| own.offset < offset && own.holds(&file).unwrap_or(false));
                    let fits = file.metadata().is_ok_and(|metadata| offset <= metadata.len());
                    marks.extend(
                        Mark::at(&file, offset)
                            .ok()
                            .filter(|_| is_news && fits)
                            .map(|mark| (name.to_owned(), mark)),
                    );
                }
            }
            Some(None) => warn(FLUME_RECORD),
            None => {}
        }
        Ok(Self {
            settings: Mutex::new(settings.clone()),
            files: Mutex::new(marks.into_iter().map(|(name, mark)| (name, Progress::at(mark))).collect()),
            reading: Mutex::default(),
            changed: Arc::default(),
            saved: Mutex::default(),
        })
    }

    /// A receipt for the next put from a file, which ends at `end`.
    pub fn receipt(&self, progress: &Arc<Mutex<Progress>>, end: Mark) -> Receipt {
        frontier::receipt(progress, end, &self.changed)
    }

    /// Marks the files that are wholly safe. One that cannot be marked holds up no other.
    fn finish_files(&self, settings: &Spooldir) -> Result<(), Fault> {
        let whole_and_safe = |(name, progress): (&PathBuf, &Arc<Mutex<Progress>>)| {
            let progress = progress.lock();
            Some((name.clone(), progress.read_whole.filter(|_| progress.frontier.is_settled())?))
        };
        let done: Vec<_> = self.files.lock().iter().filter_map(whole_and_safe).collect();
        let mut result = Ok(());
        for (name, stamp) in done {
            let path = settings.directory().join(&name);
            let finish = || match files::if_present(fs::metadata(&path))? {
                // It has changed since, so the reader will come back to it.
                Some(metadata) if Stamp::of(&metadata) != stamp => Ok(false),
                Some(_) => settings.mark_as_done(&name).map(|()| true),
                None => Ok(true),
            };
            match finish().context("mark as done", path.display()) {
                Ok(true) => drop(self.files.lock().remove(&name)),
                Ok(false) => {}
                Err(fault) => result = Err(fault),
            }
        }
        result
    }
}

impl Spooldir {
    /// The file whose presence says that `name` is done, unless files that are done are deleted.
    pub fn done_marker(&self, name: &Path) -> Option<PathBuf> {
        let directory = match (self.delete, self.tracking) {
            (DeletePolicy::Immediate, _) => return None,
            (_, TrackingPolicy::Rename) => self.directory(),
            (_, TrackingPolicy::TrackerDir) => &self.tracker_directory,
        };
        Some(files::with_suffix(&directory.join(name), &self.suffix))
    }

    fn mark_as_done(&self, name: &Path) -> io::Result<()> {
        let path = self.directory().join(name);
        match self.done_marker(name) {
            None => fs::remove_file(path),
            Some(marker) if self.tracking == TrackingPolicy::TrackerDir => {
                fs::create_dir_all(files::parent(&marker))?;
                File::create(marker).map(drop)
            }
            Some(marker) if marker.exists() => {
                Err(io::Error::other(format!("{} exists already", marker.display())))
            }
            Some(marker) => fs::rename(path, marker),
        }
    }
}

impl Tracker for SpoolTracker {
    fn changed(&self) -> &Notify {
        &self.changed
    }

    fn save_interval(&self) -> Duration {
        Duration::from_millis(100)
    }

    fn save(&self) -> Result<(), Fault> {
        let mut saved = self.saved.lock();
        let settings = self.settings.lock().clone();
        let finished = self.finish_files(&settings);
        let marks: BTreeMap<_, _> = (self.files.lock().iter())
            .map(|(name, progress)| (name.to_string_lossy().into_owned(), *progress.lock().frontier.safe()))
            .filter(|(_, mark)| mark.offset > 0)
            .collect();
        if saved.as_ref() != Some(&marks) {
            let directory = &settings.tracker_directory;
            let write = || {
                // Flume's record has no check, so it goes first and can never outlive ours.
                let flume_record = directory.join(FLUME_RECORD);
                match marks.iter().max_by_key(|(_, mark)| mark.offset) {
                    Some((name, mark)) => files::replace(
                        &flume_record,
                        &flume_record_of(&settings.directory().join(name), mark.offset)?,
                    )?,
                    None => drop(files::if_present(fs::remove_file(flume_record))?),
                }
                files::replace(
                    &directory.join(OWN_RECORD),
                    &serde_json::to_vec(&Record { version: VERSION, files: marks.clone() })?,
                )
            };
            write().context("save positions in", directory.display())?;
            *saved = Some(marks);
        }
        finished
    }

    fn positions(&self) -> Vec<Position> {
        let files = self.files.lock();
        let lag = |progress: &Progress| {
            progress.end.unwrap_or(progress.read.offset).saturating_sub(progress.frontier.safe().offset)
        };
        furthest_behind(files.iter().map(|file| (lag(&file.1.lock()), file)), |(name, progress)| {
            let progress = progress.lock();
            let (input, saved) = (name.display().to_string(), progress.frontier.safe().offset);
            Position { input, saved, read: progress.read.offset, end: progress.end }
        })
    }
}

/// An Avro container whose metadata names the file, and whose last whole record has the offset.
fn read_flume_record(bytes: &[u8]) -> Option<(PathBuf, u64)> {
    let reader = Reader::new(bytes).ok()?;
    let path = PathBuf::from(str::from_utf8(reader.user_metadata().get("file")?).ok()?);
    let offset = match reader.map_while(Result::ok).last() {
        Some(Value::Record(fields)) => match fields.first()? {
            (_, Value::Long(offset)) => u64::try_from(*offset).ok()?,
            _ => return None,
        },
        _ => 0,
    };
    Some((path, offset))
}

fn flume_record_of(path: &Path, offset: u64) -> io::Result<Vec<u8>> {
    let write = || {
        let mut writer = Writer::new(&FLUME_SCHEMA, Vec::new())?;
        writer.add_user_metadata("file".into(), path.as_os_str().as_encoded_bytes())?;
        writer.append_value(Value::Record(vec![("offset".into(), Value::Long(offset as i64))]))?;
        writer.into_inner()
    };
    write().map_err(io::Error::other)
}
