//! The latest snapshot on disk, for watchers of an agent that is down.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde_json::Value;

use crate::files;
use crate::journal::{self, MAX_READ_BYTES};
use crate::status::Snapshot;

/// It is not synced: a power cut may cost it, and the next run does not need it.
pub fn write(path: &Path, snapshot: &Snapshot) -> io::Result<()> {
    let mut value = serde_json::to_value(Snapshot { timeline: Vec::new(), ..snapshot.clone() })?;
    remove_details(&mut value);
    let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
    packed.write_all(journal::encode(&value)?.as_bytes())?;
    let temporary = files::with_suffix(path, ".tmp");
    let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&temporary)?;
    file.write_all(&packed.finish()?)?;
    fs::rename(temporary, path)
}

/// Nothing, if it is absent or cannot be read.
pub fn read(path: &Path) -> Option<Snapshot> {
    let unpacked = GzDecoder::new(File::open(path).ok()?).take(MAX_READ_BYTES);
    journal::decode(BufReader::new(unpacked)).ok()?.pop()
}

/// They may quote an event, wherever in a snapshot they are.
fn remove_details(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.remove("detail");
            for field in fields.values_mut() {
                remove_details(field);
            }
        }
        Value::Array(items) => {
            for item in items {
                remove_details(item);
            }
        }
        _ => {}
    }
}
