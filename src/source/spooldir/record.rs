//! The files in the tracker directory that say how far each unfinished file is safe.
//!
//! Our own record covers every file that is under way, with checks of content. Flume's, which
//! knows of one file, is read and written too, so that users can switch both ways.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use apache_avro::types::Value;
use apache_avro::{Reader, Schema, Writer};
use serde::{Deserialize, Serialize};

use crate::fault::{Fault, FaultContext};
use crate::files;
use crate::source::mark::Mark;
use crate::status::Probe;

const OWN_RECORD: &str = ".flumen-positions.json";
const FLUME_RECORD: &str = ".flumespool-main.meta";
const VERSION: u32 = 1;

static FLUME_SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
    let text = r#"{"type":"record","name":"TransferStateFileMeta","namespace":"org.apache.flume.serialization",
        "fields":[{"name":"offset","type":"long"}]}"#;
    Schema::parse_str(text).expect("a valid schema")
});

/// By path below the spool directory.
pub type Marks = BTreeMap<String, Mark>;

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    #[serde(default)]
    files: Marks,
}

/// A record that is empty or damaged counts as absent: the worst outcome is a file read twice.
pub fn load(tracker_dir: &Path, spool_dir: &Path, probe: &Probe) -> Result<Marks, Fault> {
    let warn = |name| {
        probe.warn(&format!("found its {name} damaged; a file that was under way may be read from the start"))
    };
    let path = tracker_dir.join(OWN_RECORD);
    let own = files::read_versioned::<Record>(&path, VERSION).context("read", path.display())?;
    let own = own.and_then(|parsed| parsed.inspect_err(|_| warn(OWN_RECORD)).ok());
    let mut marks = own.map(|record| record.files).unwrap_or_default();

    let path = tracker_dir.join(FLUME_RECORD);
    let Some(bytes) = files::if_present(fs::read(&path)).context("read", path.display())? else {
        return Ok(marks);
    };
    let Some((path, offset)) = read_flume_record(&bytes) else {
        warn(FLUME_RECORD);
        return Ok(marks);
    };
    if let (Ok(name), Ok(file)) = (path.strip_prefix(spool_dir), File::open(&path)) {
        let name = name.to_string_lossy().into_owned();
        let is_ahead =
            marks.get(&name).is_none_or(|own| own.offset < offset && own.holds(&file).unwrap_or(false));
        let fits = file.metadata().is_ok_and(|metadata| offset <= metadata.len());
        if is_ahead
            && fits
            && let Ok(mark) = Mark::at(&file, offset)
        {
            marks.insert(name, mark);
        }
    }
    Ok(marks)
}

pub fn save(tracker_dir: &Path, spool_dir: &Path, marks: &Marks) -> io::Result<()> {
    // Flume's record has no check, so it goes first and can never outlive ours.
    let flume_record = tracker_dir.join(FLUME_RECORD);
    match marks.iter().max_by_key(|(_, mark)| mark.offset) {
        Some((name, mark)) => {
            files::replace(&flume_record, &flume_record_of(&spool_dir.join(name), mark.offset)?)?
        }
        None => drop(files::if_present(fs::remove_file(flume_record))?),
    }
    files::replace_json(&tracker_dir.join(OWN_RECORD), &Record { version: VERSION, files: marks.clone() })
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
