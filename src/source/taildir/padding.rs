//! Where the data ends in a file that its writer has padded with NULs, to fill them in later.

use std::fs::{File, Metadata};
use std::io;
use std::time::{Duration, Instant, SystemTime};

use crate::files::read_at;

const BLOCK: usize = 64 << 10;
/// How long NULs with data behind them get to be filled in. Writes to a mapped file show in any order.
const GAP_WAIT: Duration = Duration::from_secs(1);
/// The least time between two searches of all the padding, unless the file's size changes.
const SEARCH_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Padding {
    /// All before it is data.
    end: u64,
    gap: Option<Gap>,
    last_search: Option<Search>,
    is_present: bool,
}

/// NULs that have data behind them.
struct Gap {
    data_end: u64,
    since: Instant,
}

struct Search {
    size: u64,
    modified: Option<SystemTime>,
    at: Instant,
}

impl Padding {
    /// As of the last look. Such a file can change without any notice, and must be polled.
    pub fn is_present(&self) -> bool {
        self.is_present
    }

    /// All before `read` is known to be data. `unit` is the number of bytes in a NUL.
    pub fn data_end(&mut self, file: &File, metadata: &Metadata, read: u64, unit: usize) -> io::Result<u64> {
        let size = metadata.len();
        self.is_present = size > read && ends_in_nul(file, size, unit)?;
        if !self.is_present {
            *self = Self::default();
            return Ok(size);
        }
        self.end = self.end.clamp(read, size);
        if let Some(gap) = self.gap.take_if(|gap| gap.since.elapsed() >= GAP_WAIT) {
            self.end = gap.data_end.clamp(self.end, size);
        }
        self.end = first_nul(file, self.end, size, unit)?;
        if self.gap.as_ref().is_none_or(|gap| gap.data_end <= self.end) {
            let until = if self.begin_search(metadata) { size } else { size.min(self.end + BLOCK as u64) };
            let data_end = last_data_end(file, self.end, until)?.next_multiple_of(unit as u64);
            self.gap = (data_end > self.end).then(|| Gap { data_end, since: Instant::now() });
        }
        Ok(self.end)
    }

    /// Data may lie behind a gap that is still being waited for.
    pub fn has_gap(&self) -> bool {
        self.gap.is_some()
    }

    fn begin_search(&mut self, metadata: &Metadata) -> bool {
        let now = Search { size: metadata.len(), modified: metadata.modified().ok(), at: Instant::now() };
        let is_due = self.last_search.as_ref().is_none_or(|last| {
            last.size != now.size || (last.modified != now.modified && now.at >= last.at + SEARCH_INTERVAL)
        });
        if is_due {
            self.last_search = Some(now);
        }
        is_due
    }
}

/// The end of the last data, whatever gaps lie before it.
pub fn end_without_padding(file: &File, unit: usize) -> io::Result<u64> {
    let size = file.metadata()?.len();
    if !ends_in_nul(file, size, unit)? {
        return Ok(size);
    }
    Ok(last_data_end(file, 0, size)?.next_multiple_of(unit as u64).min(size))
}

fn ends_in_nul(file: &File, size: u64, unit: usize) -> io::Result<bool> {
    let last = read_at(file, size.saturating_sub(unit as u64), unit)?;
    Ok(last.iter().all(|&byte| byte == 0))
}

fn first_nul(file: &File, mut at: u64, size: u64, unit: usize) -> io::Result<u64> {
    while at < size {
        let bytes = read_at(file, at, BLOCK.min((size - at) as usize))?;
        let found = match unit {
            1 => memchr::memchr(0, &bytes),
            _ => bytes.chunks(unit).position(|unit| unit.iter().all(|&byte| byte == 0)),
        };
        match found {
            Some(index) => return Ok(at + (index * unit) as u64),
            None if bytes.is_empty() => break,
            None => at += bytes.len() as u64,
        }
    }
    Ok(at)
}

/// The offset after the last byte between `from` and `until` that is not NUL, or else `from`.
fn last_data_end(file: &File, from: u64, until: u64) -> io::Result<u64> {
    static NULS: [u8; BLOCK] = [0; BLOCK];
    let mut end = from;
    let mut at = from;
    while at < until {
        at = match rustix::fs::seek(file, rustix::fs::SeekFrom::Data(at)) {
            Err(rustix::io::Errno::NXIO) => break,
            data => data.unwrap_or(at),
        };
        let bytes = read_at(file, at, BLOCK.min(until.saturating_sub(at) as usize))?;
        if bytes.is_empty() {
            break;
        }
        // The comparison is much quicker than the search.
        if bytes != NULS[..bytes.len()]
            && let Some(index) = bytes.iter().rposition(|&byte| byte != 0)
        {
            end = at + index as u64 + 1;
        }
        at += bytes.len() as u64;
    }
    Ok(end)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;

    #[test]
    fn nuls_with_data_behind_them_count_only_once_they_have_stayed() {
        let file = tempfile::tempfile().unwrap();
        file.set_len(1 << 20).unwrap();
        let end = |padding: &mut Padding| padding.data_end(&file, &file.metadata().unwrap(), 0, 1).unwrap();
        let mut padding = Padding::default();
        file.write_all_at(b"one\nt\0\0\nthree\n", 0).unwrap();
        assert_eq!((end(&mut padding), padding.has_gap()), (5, true));
        file.write_all_at(b"two", 4).unwrap();
        assert_eq!((end(&mut padding), padding.has_gap()), (14, false));

        file.write_all_at(b"a\0b\n", 14).unwrap();
        assert_eq!(end(&mut padding), 15);
        padding.gap.as_mut().unwrap().since -= GAP_WAIT;
        assert_eq!(end(&mut padding), 18);
    }
}
