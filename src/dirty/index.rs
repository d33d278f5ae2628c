//! The dirty log in groups. Only what was appended since the last look is read.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;

use super::event::DirtyEvent;
use crate::event::Event;
use crate::status::{DirtyGroup, DirtyPage, DirtySample, Sample};

/// Further groups are counted, and listed once these are dealt with.
const MAX_GROUPS: usize = 200;
const BROWSABLE: usize = 100;
const SHOWN_BYTES: usize = 256 << 10;
const REASON_BYTES: usize = 1000;

#[derive(Debug, Default)]
pub struct Index {
    inode: u64,
    /// The end of the last whole line that was read.
    pub length: u64,
    pub events: u64,
    /// With the offsets of their newest events.
    groups: Vec<(DirtyGroup, VecDeque<u64>)>,
}

impl Index {
    pub fn catch_up(&mut self, file: &File) -> io::Result<()> {
        let metadata = file.metadata()?;
        if metadata.ino() != self.inode || metadata.len() < self.length {
            *self = Self { inode: metadata.ino(), ..Self::default() };
        }
        let mut reader = BufReader::new(file);
        let mut line = Vec::new();
        reader.seek(SeekFrom::Start(self.length))?;
        while self.length < metadata.len()
            && reader.read_until(b'\n', &mut line)? > 0
            && line.ends_with(b"\n")
        {
            if let Some(event) = DirtyEvent::parse(&line) {
                self.add(event);
            }
            self.length += line.len() as u64;
            line.clear();
        }
        Ok(())
    }

    fn add(&mut self, mut event: DirtyEvent) {
        self.events += 1;
        let id = event.group();
        let at = self.groups.iter().position(|(group, _)| group.id == id).unwrap_or(self.groups.len());
        if at == self.groups.len() && at < MAX_GROUPS {
            let DirtyEvent { component, field, time: first_at, .. } = event;
            let group = DirtyGroup { id, component, field, first_at, ..DirtyGroup::default() };
            self.groups.push((group, VecDeque::new()));
        }
        let Some((group, offsets)) = self.groups.get_mut(at) else { return };
        if offsets.len() == BROWSABLE {
            offsets.pop_front();
        }
        offsets.push_back(self.length);
        event.reason.truncate(event.reason.floor_char_boundary(REASON_BYTES));
        group.reason = event.reason;
        group.last_at = event.time;
        group.browsable = offsets.len();
        group.count += 1;
    }

    /// The groups, and an event of the one that is named, or else of the first.
    pub fn page(&self, file: &File, group: Option<&str>, back: usize) -> io::Result<DirtyPage> {
        let named = self.groups.iter().find(|(other, _)| Some(other.id.as_str()) == group);
        let offsets = named.or(self.groups.first()).map(|(_, offsets)| offsets);
        let offset = offsets.and_then(|offsets| offsets.iter().rev().nth(back).or(offsets.front()));
        let event = offset.map_or(Ok(None), |offset| sample_at(file, *offset))?;
        Ok(DirtyPage { groups: self.groups.iter().map(|(group, _)| group.clone()).collect(), event })
    }
}

fn sample_at(file: &File, offset: u64) -> io::Result<Option<DirtySample>> {
    let mut reader = BufReader::new(file);
    let mut line = Vec::new();
    reader.seek(SeekFrom::Start(offset))?;
    reader.read_until(b'\n', &mut line)?;
    let Some(dirty) = DirtyEvent::parse(&line) else { return Ok(None) };
    let (headers, body) = dirty.restore()?;
    let event = Sample::of(Event { headers: &headers, body: &body }, dirty.time, SHOWN_BYTES);
    Ok(Some(DirtySample { reason: dirty.reason, field: dirty.field, value: dirty.value, event }))
}
