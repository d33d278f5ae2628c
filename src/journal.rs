//! A file of records, one to a line, each with its own version and checksum. Records are appended, and when the file
//! has doubled it is written anew from memory.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::fault::{Fault, FaultContext};
use crate::files;

const VERSION: u32 = 1;
/// A small file may grow by this much, so that it is not rewritten all the time.
const SLACK_BYTES: u64 = 256 << 10;
/// No file of ours is that long.
pub const MAX_READ_BYTES: u64 = 64 << 20;

pub struct Journal {
    path: PathBuf,
    max_bytes: u64,
    /// As it was left. A file of another length lacks something, and is rewritten.
    length: Option<u64>,
    rewrite_at: u64,
    slack: u64,
    /// The last run may have left half a line.
    may_be_torn: bool,
}

impl Journal {
    /// Goes on with the file as it is.
    pub fn new(path: PathBuf, max_bytes: u64) -> Self {
        let length = fs::metadata(&path).map_or(0, |metadata| metadata.len());
        Self {
            length: Some(length),
            may_be_torn: length > 0,
            ..Self::replacing(path, max_bytes, SLACK_BYTES)
        }
    }

    /// The first save replaces the file. After that it may grow by `slack` more than it otherwise would.
    pub fn replacing(path: PathBuf, max_bytes: u64, slack: u64) -> Self {
        Self { path, max_bytes, length: None, rewrite_at: slack, slack, may_be_torn: false }
    }

    /// Appends `news`. If they are not known, or the file is not as it was left or has grown enough, it gets `all`.
    pub fn save<T: Serialize>(
        &mut self,
        news: Option<Vec<T>>,
        all: impl FnOnce() -> Vec<T>,
    ) -> Result<(), Fault> {
        let saved = match self.append(news) {
            Ok(false) => self.rewrite(all()),
            appended => appended.map(drop),
        };
        saved.context("write", self.path.display())
    }

    fn append<T: Serialize>(&mut self, news: Option<Vec<T>>) -> io::Result<bool> {
        let expected = self.length.take();
        // Also before a rewrite, which keeps the mode.
        let mut file = File::options().append(true).create(true).mode(0o600).open(&self.path)?;
        let length = file.metadata()?.len();
        let Some(news) = news.filter(|_| expected == Some(length)) else { return Ok(false) };
        let mut text = String::from(if std::mem::take(&mut self.may_be_torn) { "\n" } else { "" });
        for record in &news {
            text += &encode(record)?;
        }
        let grown = length + text.len() as u64;
        if grown > self.rewrite_at {
            return Ok(false);
        }
        file.write_all(text.as_bytes())?;
        self.length = Some(grown);
        Ok(true)
    }

    /// Keeps the last records that fit in half of the limit.
    fn rewrite<T: Serialize>(&mut self, records: Vec<T>) -> io::Result<()> {
        let mut lines = Vec::new();
        let mut length = 0;
        for record in records.into_iter().rev() {
            let line = encode(&record)?;
            if length + line.len() as u64 > self.max_bytes / 2 {
                break;
            }
            length += line.len() as u64;
            lines.push(line);
        }
        lines.reverse();
        if let Err(error) = files::replace(&self.path, lines.concat().as_bytes()) {
            let _ = fs::remove_file(files::with_suffix(&self.path, ".tmp"));
            return Err(error);
        }
        self.length = Some(length);
        self.rewrite_at = (2 * length + self.slack).min(self.max_bytes);
        self.may_be_torn = false;
        Ok(())
    }
}

pub fn encode(record: &impl Serialize) -> io::Result<String> {
    let json = serde_json::to_string(record)?;
    Ok(format!("{VERSION} {:08x} {json}\n", crc32c::crc32c_append(VERSION, json.as_bytes())))
}

/// Passes over damaged lines. A file that is absent has no records.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>, Fault> {
    let read = || match files::if_present(File::open(path))? {
        Some(file) => decode(BufReader::new(file.take(MAX_READ_BYTES))),
        None => Ok(Vec::new()),
    };
    read().context("read", path.display())
}

pub fn decode<T: DeserializeOwned>(lines: impl BufRead) -> io::Result<Vec<T>> {
    let mut records = Vec::new();
    for line in lines.split(b'\n') {
        match checked(&line?) {
            Some((VERSION, json)) => records.extend(serde_json::from_str(json).ok()),
            Some((version, _)) => {
                return Err(files::newer_version(version));
            }
            None => {}
        }
    }
    Ok(records)
}

fn checked(line: &[u8]) -> Option<(u32, &str)> {
    let (version, rest) = str::from_utf8(line).ok()?.split_once(' ')?;
    let (checksum, json) = rest.split_once(' ')?;
    let version = version.parse().ok()?;
    let is_whole = u32::from_str_radix(checksum, 16).ok()? == crc32c::crc32c_append(version, json.as_bytes());
    is_whole.then_some((version, json))
}
