//! A segment's name and header.

use std::io;
use std::path::{Path, PathBuf};

use bytes::{Buf, BufMut};

use super::disk::DiskFile;
use crate::files;

const MAGIC: &[u8; 8] = b"FLUMENLG";
const VERSION: u32 = 2;
pub const HEADER_BYTES: u64 = 16;

/// All that matters about a segment is in its name, which damage to its content cannot touch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Segment {
    pub path: PathBuf,
    pub log_id: u32,
    pub number: u64,
    /// The position of its first event.
    pub first: u64,
}

impl Segment {
    pub fn new(directory: &Path, log_id: u32, number: u64, first: u64) -> Self {
        Self {
            path: directory.join(format!("flumen-{log_id:08x}-{number:010}-{first}.log")),
            log_id,
            number,
            first,
        }
    }

    pub fn from_name(directory: &Path, name: &str) -> Option<Self> {
        let parts: Vec<_> = name.strip_prefix("flumen-")?.strip_suffix(".log")?.split('-').collect();
        let [log_id, number, first] = parts[..] else { return None };
        let counter = |text: &str| text.parse().ok().filter(|&count: &u64| count < 1 << 62);
        let log_id = u32::from_str_radix(log_id, 16).ok()?;
        Some(Self { path: directory.join(name), log_id, number: counter(number)?, first: counter(first)? })
    }

    pub fn directory(&self) -> &Path {
        files::parent(&self.path)
    }
}

pub fn put_header(out: &mut Vec<u8>) {
    out.put_slice(MAGIC);
    out.put_u32_le(VERSION);
    out.put_u32_le(crc32c::crc32c(&out[out.len() - 12..]));
}

/// Only an intact header can tell of a version. A damaged one costs nothing, since every record has its own checks.
pub fn check_version(file: &dyn DiskFile) -> io::Result<Option<u32>> {
    let header = file.read_at(0, HEADER_BYTES as usize)?;
    let Some((checked, mut checksum)) = header.split_at_checked(12).filter(|(_, rest)| rest.len() == 4)
    else {
        return Ok(None);
    };
    if checksum.get_u32_le() != crc32c::crc32c(checked) {
        return Ok(None);
    }
    match (&checked[8..]).get_u32_le() {
        version @ 1..=VERSION => Ok(Some(version)),
        version => Err(files::newer_version(version)),
    }
}
